"""Expectation propagation's step for one test: divide its site out, take its answers in, match."""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats, Ints
from .class_effects import FIRST_COVARIATE, EffectsSite
from .class_state import TOLERANCE, Normals
from .class_students import Students, curve_column, design_times
from .compiling import inlined, kernel, not_inlined
from .lanes import LANES, Lanes, load, store, total
from .repeat_sites import INFORMATION, SCORE, RepeatEvidence, add_repeats, has_repeats, no_evidence
from .repeat_tilt import Normal, tilt_at_nodes, tilt_on_grid
from .repeats import NORMAL_WEIGHTS, Memory, Tape
from .tilt import NestedGrids

_WIDEST_CAVITY = 10.0
_FURTHEST_CAVITY = 4.0


class Sites(NamedTuple):
    """All that updating one class's sites takes. The first five may hold other classes too."""

    grids: NestedGrids
    students: Students
    theta: Normals
    matched_at: Normals
    memory: Memory
    members: range  # of the students
    effects: Floats  # the class's means
    within_tests: EffectsSite
    consistency_site: Floats


@inlined
def _beyond_theta(students: Students, student: int, test: int, effects: Floats) -> float:
    """A site's x less theta, which is 0 for a test with no repeats."""
    beyond = design_times(students, student, test, effects) - effects[curve_column(students, test)]
    for k in range(students.covariates.shape[1]):
        beyond -= students.covariates[student, k] * effects[FIRST_COVARIATE + k]
    return float(beyond)


@inlined
def _cavity(students: Students, theta: Normals, student: int, test: int, beyond: float) -> Normal:
    """A theta without its own test's site, whose x is `beyond` it by so much.

    Averaging over the spread, step and wiggle can leave a theta wider than its own site. Dividing
    the site out would then give an improper cavity, or one that is hundreds of units away, and the
    sweeps would never settle. So the cavity's precision has a floor that keeps it near.
    """
    mean = theta.mean[student, test]
    site_precision = students.precision[student, test]
    slope = students.shift[student, test] - site_precision * (mean + beyond)  # of the log site
    floor = max(1 / _WIDEST_CAVITY**2, abs(slope) / _FURTHEST_CAVITY)
    variance = 1 / max(1 / theta.sd[student, test] ** 2 - site_precision, floor)
    return Normal(mean - slope * variance, np.sqrt(variance))


@inlined
def fill_cavities(
    students: Students, theta: Normals, effects: Floats, in_class: Ints, test: int, found: Normals
) -> None:
    """Every student's cavity at one test. `effects` are by class."""
    for student in range(len(in_class)):
        beyond = _beyond_theta(students, student, test, effects[in_class[student]])
        found.mean[student], found.sd[student] = _cavity(students, theta, student, test, beyond)


@inlined
def _move_design(
    students: Students, student: int, test: int, added: Floats, damping: float
) -> None:
    """Towards theta's own design, plus `added`."""
    design = students.design[student, test]
    for column in range(0, curve_column(students, test) + 1, LANES):
        old = load(design, column)
        store(design, column, old + damping * (load(added, column) - old))
    design[curve_column(students, test)] += damping
    for k in range(students.covariates.shape[1]):
        design[FIRST_COVARIATE + k] += damping * students.covariates[student, k]


@inlined
def _tilted(
    grids: NestedGrids, memory: Memory, student: int, cavity: Normal, guess: Normal, tape: Tape
) -> tuple[Normal, Lanes]:
    """The tilted distribution. A test with repeats is left on the tape, at nodes of these weights."""
    recalls = has_repeats(memory, student)
    if recalls:
        tilted, weights, will_do = tilt_at_nodes(grids, memory, student, cavity, guess, tape)
        if will_do:
            return tilted, weights
    tilted = tilt_on_grid(grids, memory, student, cavity)
    if (
        recalls
    ):  # only for the tape: the nodes may still be too few, so their weights are a normal's
        tilt_at_nodes(grids, memory, student, cavity, tilted, tape)
    return tilted, load(NORMAL_WEIGHTS, 0)


@not_inlined
def _update_test(
    sites: Sites, test: int, damping: float, renew: bool, evidence: RepeatEvidence
) -> float:
    """Move the sites of a test towards their fixed point. Gives the largest change of a whole move."""
    grids, students, theta, matched_at, now, members, effects, _, _ = sites
    memory = Memory(test, *now[1:])
    curve_start = curve_column(students, test) - test
    largest_change = 0.0
    for student in members:
        if memory.history.asked[student, test * memory.history.length] < 0:
            continue
        beyond = _beyond_theta(students, student, test, effects)
        mean, sd = _cavity(students, theta, student, test, beyond)
        sd = max(sd, grids.least_sd)  # over so short a range, a likelihood is as good as normal
        drift = abs(mean - matched_at.mean[student, test]) + abs(sd - matched_at.sd[student, test])
        if not renew and drift < TOLERANCE:  # a site's change is less than its cavity's
            continue
        matched_at.mean[student, test] = mean
        matched_at.sd[student, test] = sd
        guess = Normal(theta.mean[student, test], theta.sd[student, test])
        tilted, weights = _tilted(grids, memory, student, Normal(mean, sd), guess, evidence.tape)

        # The site that takes the cavity to the tilted mean and variance:
        cavity_precision = 1 / sd**2
        slope = (tilted.mean - mean) * cavity_precision  # of the log site, at the tilted mean
        precision = 1 / tilted.sd**2 - cavity_precision
        # Guessing can make a test widen a belief, which no normal site can. It is then nearly flat.
        precision = max(precision, 0.1 * abs(slope))
        if renew and has_repeats(memory, student):
            added = add_repeats(memory, student, weights, effects, curve_start, evidence)
            _move_design(students, student, test, evidence.regression, damping)
            beyond += damping * (added - beyond)
        shift = slope + precision * (tilted.mean + beyond)
        old_precision = students.precision[student, test]
        students.precision[student, test] += damping * (precision - old_precision)
        students.shift[student, test] += damping * (shift - students.shift[student, test])

        old_sd = 1 / np.sqrt(cavity_precision + old_precision)
        new_sd = 1 / np.sqrt(cavity_precision + precision)
        change = max(abs(tilted.mean - guess.mean), abs(new_sd - old_sd))
        largest_change = max(largest_change, change)
    return largest_change


@kernel
def update_sites(sites: Sites, first_test: int, damping: float, renew: bool) -> float:
    """Update a class's sites from `first_test` on. Gives the largest change of a whole move.

    Unless `renew`, what the repeats say of the effects is kept, as is a site whose cavity is still.
    """
    memory = sites.memory
    width = len(sites.effects)
    evidence = no_evidence(memory.history.length, memory.test, width)
    largest_change = 0.0
    for test in range(first_test, memory.test):
        largest_change = max(largest_change, _update_test(sites, test, damping, renew, evidence))

    kept = 1 - damping if renew and first_test == 0 else 1.0  # of the earlier evidence
    consistency = memory.consistency[memory.in_class[sites.members.start]]
    information = total(evidence.consistency[INFORMATION])
    pull = total(evidence.consistency[SCORE]) + information * consistency
    sites.consistency_site[0] = kept * sites.consistency_site[0] + damping * pull
    sites.consistency_site[1] = kept * sites.consistency_site[1] + damping * information
    shift, precision = sites.within_tests
    for row in range(width):
        added = evidence.within_tests.shift[row] + total(evidence.scores[row])
        shift[row] = kept * shift[row] + damping * added
        for column in range(row + 1):
            added = evidence.within_tests.precision[row, column]
            precision[row, column] = kept * precision[row, column] + damping * added
    return largest_change
