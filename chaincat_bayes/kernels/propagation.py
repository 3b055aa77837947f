"""Fit the hierarchical model to a class by expectation propagation (Minka 2001, UAI 17, 362).

Each test's likelihood is stood in for by the normal site that gives its theta the right mean and
variance, given all the other sites. The curve and the practice are then integrated exactly, the wiggle
on a grid, and the log spread and log step on a 3 by 3 Gauss-Hermite rule that follows their posterior.
The consistency is held at its posterior mean.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats, Ints
from ..irt.timeline import Timeline
from .class_effects import FIRST_COVARIATE, PRACTICE, EffectsPrior, EffectsSite, fit_effects
from .compiling import inlined, kernel, not_inlined
from .departures import Discrete, fit_departures
from .gaussian_class import (
    Moments,
    Students,
    add_moments,
    add_sites_at_zero,
    curve_column,
    departure_log_bayes_factors,
    design_times,
    expected_theta,
    sum_students_out,
    walk_links,
)
from .repeat_sites import INFORMATION, SCORE, RepeatEvidence, add_repeats, has_repeats, no_evidence
from .repeats import Memory
from .tilt import NestedGrids, tilt

TOLERANCE = 0.02  # on the largest change that a sweep would make to any mean or SD
_MOST_RECENTRINGS = 60
_WIDEST_CAVITY = 10.0
_FURTHEST_CAVITY = 4.0
_LARGE_CLASS = 60
_HELD = 1e-5  # the prior SD of an effect that is held at zero
# The three-point Gauss-Hermite rule has nodes at 0 and +-sqrt(3), with weights 4 to 1. Dividing by
# the normal density that it assumes gives an outer node exp(3/2) / 4 of the middle one's weight.
_OUTER_NODE = np.sqrt(3.0)
_LOG_OUTER_WEIGHT = 1.5 - np.log(4.0)


class Normals(NamedTuple):
    mean: Floats
    sd: Floats


class ClassPrior(NamedTuple):
    effects: EffectsPrior
    walk: Normals  # of the log spread and the log step
    departures: Discrete  # of their share
    consistency: Discrete


class Classes(NamedTuple):
    """The state of some classes, whose students stand one class after another."""

    first_student: Ints  # (class + 1,)
    students: Students
    theta: Normals  # (student, test) given all the answers so far
    departs: Floats  # (student,) the probability
    effects: Normals  # (class, effect), padded like a design
    gain: Normals  # (class, gain)
    rule: Normals  # (class, log spread or log step) the normal that the Gauss-Hermite rule assumes
    learns_practice: Ints  # (class,)
    # What the tests with repeats have said, kept from one fit to the next:
    within_tests: EffectsSite  # with a first axis for the class
    consistency_site: Floats  # (class, shift or precision)


@inlined
def _damping(iteration: int) -> float:
    """The share of an update to take. Whole ones usually do, but can overshoot for ever."""
    if iteration < 4:
        return 1.0
    return min(0.5, 10 / iteration)


@inlined
def _beyond_theta(students: Students, student: int, test: int, effects: Floats) -> float:
    """A site's x less theta, which is 0 for a test with no repeats."""
    x_less_own = design_times(students, student, test, effects)
    return x_less_own - expected_theta(students, student, test, effects)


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
def _move_design(students: Students, student: int, test: int, added: Floats, damping: float) -> None:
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
def _update_sites(
    grids: NestedGrids, state: Classes, memory: Memory, number: int, first_test: int, damping: float, renew: bool
) -> float:
    """Update a class's sites from `first_test` on. Gives the largest change of a whole move.

    What the repeats say of the effects is worked out again only if `renew`.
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


@kernel
def consistency_posterior(sites: Floats, prior: ClassPrior) -> Floats:
    """By class, the probabilities of the consistency's values, given the classes' sites."""
    values = prior.consistency.values
    found = np.empty((len(sites), len(values)))
    for number, (shift, precision) in enumerate(sites):
        log_weights = prior.consistency.log_weights + shift * values - precision * values**2 / 2
        weights = np.exp(log_weights - log_weights.max())
        found[number] = weights / weights.sum()
    return found


@inlined
def _recentre(log_density: Floats, prior: Normals, rule: Normals, damping: float) -> bool:
    """One Newton step, from differences between the rule's nodes. Gives whether it fitted already."""
    fitted = True
    for axis in range(2):
        low, middle, high = log_density[:, 1] if axis == 0 else log_density[1, :]
        distance = _OUTER_NODE * rule.sd[axis]
        gradient = (high - low) / (2 * distance)
        curvature = max((2 * middle - low - high) / distance**2, 0.5 / prior.sd[axis] ** 2)
        mean = rule.mean[axis] + min(max(gradient / curvature, -0.7), 0.7)
        reach = 10 * prior.sd[axis]
        mean = min(max(mean, prior.mean[axis] - reach), prior.mean[axis] + reach)
        sd = 1 / np.sqrt(curvature)
        fitted &= abs(mean - rule.mean[axis]) < 0.3 * sd and 0.85 < sd / rule.sd[axis] < 1.18
        rule.mean[axis] += damping * (mean - rule.mean[axis])
        rule.sd[axis] *= (sd / rule.sd[axis]) ** damping
    return fitted


class _RuleNodes(NamedTuple):
    """The class at each (log spread, log step) of the rule, which are the first two axes."""

    log_density: Floats
    links: Floats
    effects: Floats  # padded like a design
    covariance: Floats
    departs: Floats  # (log step, student) the probability, at the middle spread
    departing_share: Floats  # (log step,)


@kernel
def _is_large(students: Students) -> bool:
    """Whether a class shows its spread so well that averaging over it would change no theta."""
    count = 0
    for precision in students.precision:
        count += precision.sum() > 0
    return count >= _LARGE_CLASS


@kernel
def _fit_rule(
    students: Students,
    within_tests: EffectsSite,
    timeline: Timeline,
    effects_prior: EffectsPrior,
    walk_prior: Normals,
    departures: Discrete,
    rule: Normals,
) -> tuple[_RuleNodes, bool]:
    """Move the rule to the posterior of the spread and step. Also gives whether it got there."""
    tests = len(timeline.gaps) + 1
    effects = curve_column(students, tests)
    nodes = _RuleNodes(
        log_density=np.full((3, 3), -np.inf),
        links=np.empty((3, 3, 2, tests + 1)),
        effects=np.zeros((3, 3, students.design.shape[2])),
        covariance=np.zeros((3, 3, effects, effects)),
        departs=np.empty((3, len(students.shift))),
        departing_share=np.empty(3),
    )
    at_zero = EffectsSite(within_tests.shift.copy(), within_tests.precision.copy())
    add_sites_at_zero(students, tests, at_zero)
    is_large = _is_large(students)
    for attempt in range(_MOST_RECENTRINGS):
        for i, j in np.ndindex(3, 3):
            if i != 1 and j != 1 and is_large:  # these serve only to average over the spread
                continue
            log_spread = rule.mean[0] + rule.sd[0] * _OUTER_NODE * (i - 1)
            log_step = rule.mean[1] + rule.sd[1] * _OUTER_NODE * (j - 1)
            spread_z = (log_spread - walk_prior.mean[0]) / walk_prior.sd[0]
            step_z = (log_step - walk_prior.mean[1]) / walk_prior.sd[1]
            links = walk_links(np.exp(log_spread), np.exp(log_step), timeline.gaps)
            site = EffectsSite(at_zero.shift.copy(), at_zero.precision.copy())
            log_evidence = sum_students_out(links, students, site)
            posterior = (nodes.effects[i, j, :effects], nodes.covariance[i, j])
            log_evidence += fit_effects(site, effects_prior, timeline.break_sd, *posterior)
            nodes.links[i, j] = links
            nodes.log_density[i, j] = log_evidence - 0.5 * (spread_z**2 + step_z**2)
        for j in range(3):
            # Each student has counted as so much of each kind. The true mixture takes the place of that.
            log_factors = departure_log_bayes_factors(nodes.links[1, j], students, nodes.effects[1, j])
            log_evidence, nodes.departing_share[j], departs = fit_departures(log_factors, departures)
            for student in range(len(departs)):
                log_evidence -= students.departing[student] * log_factors[student]
                nodes.departs[j, student] = departs[student]
            for i in range(3):
                nodes.log_density[i, j] += log_evidence
        if _recentre(nodes.log_density, walk_prior, rule, _damping(attempt)):
            return nodes, True
    return nodes, False


@kernel
def _no_moments(shape: tuple[int, ...]) -> Moments:
    return Moments(np.zeros(shape), np.zeros(shape))


@kernel
def _set_normals(moments: Moments, mean: Floats, sd: Floats) -> None:
    for at in np.ndindex(moments.mean.shape):
        mean[at] = moments.mean[at]
        sd[at] = np.sqrt(max(moments.square[at] - moments.mean[at] ** 2, 0.0))


@kernel
def _average_over_rule(nodes: _RuleNodes, students: Students, state: Classes, number: int) -> None:
    """Set one class's thetas, effects and gains to the mixture over the rule's nodes."""
    weights = np.zeros((3, 3))
    is_large = _is_large(students)
    for i, j in np.ndindex(3, 3):
        if i != 1 and is_large:
            continue
        log_weight = nodes.log_density[i, j] + _LOG_OUTER_WEIGHT * ((i != 1) + (j != 1))
        weights[i, j] = np.exp(log_weight - nodes.log_density.max())
    weights /= weights.sum()

    thetas = _no_moments((len(students.shift), nodes.links.shape[-1] - 1))
    effects = _no_moments((nodes.covariance.shape[-1],))
    gains = _no_moments((students.in_gain.shape[1],))
    for i, j in np.ndindex(3, 3):
        weight = float(weights[i, j])
        if weight == 0:
            continue
        mean = nodes.effects[i, j]
        covariance = nodes.covariance[i, j]
        add_moments(nodes.links[i, j], students, mean, covariance, weight, thetas, gains)
        for effect in range(len(covariance)):
            effects.mean[effect] += weight * mean[effect]
            effects.square[effect] += weight * (mean[effect] ** 2 + covariance[effect, effect])

    first = state.first_student[number]
    _set_normals(thetas, state.theta.mean[first:], state.theta.sd[first:])
    _set_normals(effects, state.effects.mean[number], state.effects.sd[number])
    _set_normals(gains, state.gain.mean[number], state.gain.sd[number])


@kernel
def _update_departures(nodes: _RuleNodes, students: Students, departs: Floats, damping: float) -> float:
    """Gives the largest change of a whole move, in how far a student counts as departing."""
    share = nodes.departing_share[1]
    largest_change = 0.0
    for student, probability in enumerate(nodes.departs[1]):
        departs[student] = probability
        # Most students' answers speak against a departure. Counting them as usual halves the work.
        change = max(probability - share, 0.0) / (1 - share) - students.departing[student]
        students.departing[student] += damping * change
        largest_change = max(largest_change, abs(change))
    return largest_change


@kernel
def _members(students: Students, rows: slice) -> Students:
    return Students(
        students.precision[rows],
        students.shift[rows],
        students.design[rows],
        students.covariates[rows],
        students.departing[rows],
        students.in_gain[rows],
    )


@kernel
def _effects_prior(prior: EffectsPrior, learns_practice: bool) -> EffectsPrior:
    mean = prior.mean.copy()
    sd = prior.sd.copy()
    if not learns_practice:
        mean[PRACTICE] = 0.0
        sd[PRACTICE] = _HELD
    return EffectsPrior(mean, sd, *prior[2:])


@kernel
def _update_memory(state: Classes, prior: ClassPrior, number: int, memory: Memory) -> float:
    """Set a class's curve, practice and consistency. Gives the largest change that repeats feel."""
    effects = state.effects.mean[number]
    curve = memory.curve[number]
    weights = consistency_posterior(state.consistency_site[number : number + 1], prior)[0]
    consistency = (weights * prior.consistency.values).sum()
    change = max(abs(consistency - memory.consistency[number]), abs(effects[PRACTICE] - memory.practice[number]))
    memory.consistency[number] = consistency
    memory.practice[number] = effects[PRACTICE]
    for test in range(len(curve)):
        now = effects[curve_column(state.students, test)]
        if test < memory.test:
            change = max(change, abs(now - curve[test]))
        curve[test] = now
    return float(change)


@kernel
def propagate(
    grids: NestedGrids,
    state: Classes,
    memory: Memory,
    timeline: Timeline,
    first_new_test: int,
    prior: ClassPrior,
    most_sweeps: int,
) -> bool:
    """Refit each class to the tests before the memory's, and give whether every class converged.

    Those from `first_new_test` on have no sites yet. The timeline may run a test further, to forecast.
    """
    for number in range(len(state.first_student) - 1):
        rows = slice(state.first_student[number], state.first_student[number + 1])
        students = _members(state.students, rows)
        within_tests = EffectsSite(state.within_tests.shift[number], state.within_tests.precision[number])
        rule = Normals(state.rule.mean[number], state.rule.sd[number])
        effects_prior = _effects_prior(prior.effects, state.learns_practice[number])
        _update_sites(grids, state, memory, number, first_new_test, 1.0, True)
        for sweep in range(most_sweeps):
            damping = _damping(sweep)
            nodes, centred = _fit_rule(students, within_tests, timeline, effects_prior, prior.walk, prior.departures, rule)
            departed = _update_departures(nodes, students, state.departs[rows], damping)
            _average_over_rule(nodes, students, state, number)
            moved = _update_memory(state, prior, number, memory)
            renew = sweep == 0 or moved > TOLERANCE or damping < 1
            change = _update_sites(grids, state, memory, number, 0, damping, renew)
            if max(change, moved) < TOLERANCE and departed < 0.25 and centred:
                break
        else:
            return False
    return True
