"""Expectation propagation's step for one test: divide its site out, take its answers in, match."""

import numpy as np

from ..irt.maths import Floats, Ints
from .class_effects import FIRST_COVARIATE
from .class_state import TOLERANCE, Classes, Normals
from .class_students import Students, curve_column, design_times, offset_of
from .compiling import inlined, kernel, not_inlined
from .repeat_sites import INFORMATION, SCORE, RepeatEvidence, add_repeats, has_repeats, no_evidence
from .repeats import Memory
from .tilt import NestedGrids, tilt

_WIDEST_CAVITY = 10.0
_FURTHEST_CAVITY = 4.0


@inlined
def _beyond_theta(students: Students, student: int, test: int, effects: Floats) -> float:
    """A site's x less theta, which is 0 for a test with no repeats."""
    x_less_own = design_times(students, student, test, effects)
    offset = offset_of(students.covariates[student], effects, 0.0)
    return float(x_less_own - effects[curve_column(students, test)] - offset)


@inlined
def _cavity(state: Classes, student: int, test: int, effects: Floats) -> tuple[float, float]:
    """The mean and SD of a theta without its own test's site.

    Averaging over the spread, step and wiggle can leave a theta wider than its own site. Dividing
    the site out would then give an improper cavity, or one that is hundreds of units away, and the
    sweeps would never settle. So the cavity's precision has a floor that keeps it near.
    """
    students = state.students
    mean = state.theta.mean[student, test]
    x = mean + _beyond_theta(students, student, test, effects)
    site_precision = students.precision[student, test]
    slope = students.shift[student, test] - site_precision * x  # of the log site, at the mean
    floor = max(1 / _WIDEST_CAVITY**2, abs(slope) / _FURTHEST_CAVITY)
    precision = max(1 / state.theta.sd[student, test] ** 2 - site_precision, floor)
    return mean - slope / precision, 1 / np.sqrt(precision)


@kernel
def cavities(state: Classes, in_class: Ints, test: int) -> Normals:
    """Every student's cavity at one test."""
    found = Normals(np.empty(len(in_class)), np.empty(len(in_class)))
    for student, number in enumerate(in_class):
        effects = state.effects.mean[number]
        found.mean[student], found.sd[student] = _cavity(state, student, test, effects)
    return found


@inlined
def _move_design(
    students: Students, student: int, test: int, added: Floats, damping: float
) -> None:
    """Towards theta's own design, plus `added`."""
    design = students.design[student, test]
    for effect in range(curve_column(students, test) + 1):
        design[effect] += damping * (added[effect] - design[effect])
    design[curve_column(students, test)] += damping
    for k in range(students.covariates.shape[1]):
        design[FIRST_COVARIATE + k] += damping * students.covariates[student, k]


@inlined
def _update_site(
    grids: NestedGrids,
    state: Classes,
    memory: Memory,
    student: int,
    damping: float,
    renew: bool,
    evidence: RepeatEvidence,
) -> float:
    """Move the site of the memory's test towards its fixed point. Gives a whole move's change."""
    students = state.students
    test = memory.test
    effects = state.effects.mean[memory.in_class[student]]
    places = slice(test * memory.history.length, (test + 1) * memory.history.length)
    asked = memory.history.asked[student, places]
    if asked[0] < 0:
        return 0.0
    mean, sd = _cavity(state, student, test, effects)
    sd = max(sd, grids.least_sd)  # over so short a range, a likelihood is as good as normal
    last = state.matched_at
    drift = abs(mean - last.mean[student, test]) + abs(sd - last.sd[student, test])
    if drift < TOLERANCE and not renew:  # a site's change is less than its cavity's
        return 0.0
    last.mean[student, test] = mean
    last.sd[student, test] = sd
    tilted = tilt(grids, asked, memory.history.right[student, places], mean, sd, memory, student)
    tilted_mean = mean + tilted.first
    tilted_variance = tilted.second - tilted.first**2

    # The site that takes the cavity to the tilted mean and variance:
    slope = tilted.first / sd**2  # of the log site, at the tilted mean
    precision = 1 / tilted_variance - 1 / sd**2
    # Guessing can make a test widen a belief, which no normal site can. Its site is then nearly flat.
    precision = max(precision, 0.1 * abs(slope))
    if renew and has_repeats(memory, student):
        curve_start = curve_column(students, 0)
        tilted_sd = np.sqrt(tilted_variance)
        add_repeats(memory, student, tilted_mean, tilted_sd, effects, curve_start, evidence)
        _move_design(students, student, test, evidence.regression, damping)
    shift = slope + precision * (tilted_mean + _beyond_theta(students, student, test, effects))

    old_precision = students.precision[student, test]
    students.precision[student, test] += damping * (precision - old_precision)
    students.shift[student, test] += damping * (shift - students.shift[student, test])
    old_sd = 1 / np.sqrt(1 / sd**2 + old_precision)
    new_sd = 1 / np.sqrt(1 / sd**2 + precision)
    return float(max(abs(tilted_mean - state.theta.mean[student, test]), abs(new_sd - old_sd)))


@not_inlined
def _update_test(
    grids: NestedGrids,
    state: Classes,
    memory: Memory,
    members: range,
    damping: float,
    renew: bool,
    evidence: RepeatEvidence,
) -> float:
    largest_change = 0.0
    for student in members:
        change = _update_site(grids, state, memory, student, damping, renew, evidence)
        largest_change = max(largest_change, change)
    return largest_change


@inlined
def _blend(values: Floats, kept: float, added: Floats, share: float) -> None:
    for k in range(len(values)):
        values[k] = kept * values[k] + share * added[k]


@kernel
def update_sites(
    grids: NestedGrids,
    state: Classes,
    memory: Memory,
    number: int,
    first_test: int,
    damping: float,
    renew: bool,
) -> float:
    """Update a class's sites from `first_test` on. Gives the largest change of a whole move.

    Unless `renew`, what the repeats say of the effects is kept, as is a site whose cavity is still.
    """
    members = range(state.first_student[number], state.first_student[number + 1])
    evidence = no_evidence(memory.test, state.students.design.shape[2])
    largest_change = 0.0
    for test in range(first_test, memory.test):
        then = Memory(test, *memory[1:])
        change = _update_test(grids, state, then, members, damping, renew, evidence)
        largest_change = max(largest_change, change)

    kept = 1 - damping if renew and first_test == 0 else 1.0  # of the earlier evidence
    information = evidence.consistency[INFORMATION]
    pull = evidence.consistency[SCORE] + information * memory.consistency[number]
    site = state.consistency_site[number]
    site[0] = kept * site[0] + damping * pull
    site[1] = kept * site[1] + damping * information
    _blend(state.within_tests.shift[number], kept, evidence.within_tests.shift, damping)
    for row, added in enumerate(evidence.within_tests.precision):
        _blend(state.within_tests.precision[number, row], kept, added, damping)
    return largest_change
