"""Fit the hierarchical model to a class by expectation propagation (Minka 2001, UAI 17, 362).

Each test's likelihood is stood in for by the normal site that gives its theta the right mean and
variance, given all the other sites. The curve is then integrated exactly, the wiggle on a grid, and
the log spread and log step on a 3 by 3 Gauss-Hermite rule that follows their posterior.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats, Ints
from ..irt.timeline import Timeline
from .compiling import inlined, kernel
from .gaussian_class import CurvePrior, Moments, Sites, add_moments, class_curve, walk_links
from .tilt import NestedGrids, tilt

TOLERANCE = 0.02  # on the largest change that a sweep would make to any mean or SD
_MOST_RECENTRINGS = 60
_WIDEST_CAVITY = 10.0
_FURTHEST_CAVITY = 4.0
# The three-point Gauss-Hermite rule has nodes at 0 and +-sqrt(3), with weights 4 to 1. Dividing by
# the normal density that it assumes gives an outer node exp(3/2) / 4 of the middle one's weight.
_OUTER_NODE = np.sqrt(3.0)
_LOG_OUTER_WEIGHT = 1.5 - np.log(4.0)


class Normals(NamedTuple):
    mean: Floats
    sd: Floats


class Classes(NamedTuple):
    """The state of some classes, whose students stand one class after another."""

    first_student: Ints  # (class + 1,)
    asked: Ints  # (student, test, position)
    right: Ints
    sites: Sites  # (student, test)
    theta: Normals  # (student, test) given all the answers so far
    curve: Normals  # (class, test)
    gain: Normals  # (class,)
    rule: Normals  # (class, log spread or log step) the normal that the Gauss-Hermite rule assumes


@inlined
def _damping(iteration: int) -> float:
    """The share of an update to take. Whole ones usually do, but can overshoot for ever."""
    if iteration < 4:
        return 1.0
    return min(0.5, 10 / iteration)


@inlined
def _cavity(state: Classes, student: int, test: int) -> tuple[float, float]:
    """The mean and SD of a theta without its own test's site.

    Averaging over the spread, step and wiggle can leave a theta wider than its own site. Dividing
    the site out would then give an improper cavity, or one that is hundreds of units away, and the
    sweeps would never settle. So the cavity's precision has a floor that keeps it near.
    """
    mean = state.theta.mean[student, test]
    site_precision = state.sites.precision[student, test]
    slope = state.sites.shift[student, test] - site_precision * mean  # of the log site, at the mean
    floor = max(1 / _WIDEST_CAVITY**2, abs(slope) / _FURTHEST_CAVITY)
    precision = max(1 / state.theta.sd[student, test] ** 2 - site_precision, floor)
    return mean - slope / precision, 1 / np.sqrt(precision)


@kernel
def cavities(state: Classes, test: int) -> Normals:
    """Every student's cavity at one test."""
    students = len(state.asked)
    found = Normals(np.empty(students), np.empty(students))
    for student in range(students):
        found.mean[student], found.sd[student] = _cavity(state, student, test)
    return found


@inlined
def _matching_site(
    grids: NestedGrids, asked: Ints, right: Ints, mean: float, sd: float
) -> tuple[float, float]:
    """The precision and shift of the site that takes N(mean, sd) to the tilted mean and variance."""
    sd = max(sd, grids.least_sd)  # over so short a range, a likelihood is as good as normal
    tilted = tilt(grids, asked, right, mean, sd)
    slope = tilted.first / sd**2  # of the log site, at the tilted mean
    precision = 1 / (tilted.second - tilted.first**2) - 1 / sd**2
    # Guessing can make a test widen a belief, which no normal site can. Its site is then nearly flat.
    precision = max(precision, 0.1 * abs(slope))
    return precision, slope + precision * (mean + tilted.first)


@inlined
def _update_sites(
    grids: NestedGrids, state: Classes, students: range, tests: range, damping: float
) -> float:
    """Move the sites towards their fixed point. Gives the largest change that a whole move makes."""
    largest_change = 0.0
    for student in students:
        for test in tests:
            if state.asked[student, test, 0] < 0:
                continue
            mean, sd = _cavity(state, student, test)
            asked = state.asked[student, test]
            precision, shift = _matching_site(grids, asked, state.right[student, test], mean, sd)

            old_precision = state.sites.precision[student, test]
            old_variance = 1 / (1 / sd**2 + old_precision)
            new_variance = 1 / (1 / sd**2 + precision)
            new_mean = new_variance * (mean / sd**2 + shift)
            mean_change = abs(new_mean - state.theta.mean[student, test])
            sd_change = abs(np.sqrt(new_variance) - np.sqrt(old_variance))
            largest_change = max(largest_change, mean_change, sd_change)

            state.sites.precision[student, test] += damping * (precision - old_precision)
            state.sites.shift[student, test] += damping * (shift - state.sites.shift[student, test])
    return largest_change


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
    curve_mean: Floats
    curve_covariance: Floats


@kernel
def _fit_rule(
    sites: Sites, timeline: Timeline, curve_prior: CurvePrior, walk_prior: Normals, rule: Normals
) -> tuple[_RuleNodes, bool]:
    """Move the rule to the posterior of the spread and step. Also gives whether it got there."""
    tests = len(timeline.gaps) + 1
    nodes = _RuleNodes(
        log_density=np.empty((3, 3)),
        links=np.empty((3, 3, tests + 1)),
        curve_mean=np.zeros((3, 3, tests)),
        curve_covariance=np.zeros((3, 3, tests, tests)),
    )
    for attempt in range(_MOST_RECENTRINGS):
        for i, j in np.ndindex(3, 3):
            log_spread = rule.mean[0] + rule.sd[0] * _OUTER_NODE * (i - 1)
            log_step = rule.mean[1] + rule.sd[1] * _OUTER_NODE * (j - 1)
            spread_z = (log_spread - walk_prior.mean[0]) / walk_prior.sd[0]
            step_z = (log_step - walk_prior.mean[1]) / walk_prior.sd[1]
            links = walk_links(np.exp(log_spread), np.exp(log_step), timeline.gaps)
            curve = (nodes.curve_mean[i, j], nodes.curve_covariance[i, j])
            log_evidence = class_curve(links, sites, timeline, curve_prior, *curve)
            nodes.links[i, j] = links
            nodes.log_density[i, j] = log_evidence - 0.5 * (spread_z**2 + step_z**2)
        if _recentre(nodes.log_density, walk_prior, rule, _damping(attempt)):
            return nodes, True
    return nodes, False


@kernel
def _average_over_rule(nodes: _RuleNodes, sites: Sites, state: Classes, number: int) -> None:
    """Set one class's thetas, curve and gain to the mixture over the rule's nodes."""
    students = len(sites.shift)
    tests = nodes.curve_mean.shape[-1]
    weights = np.empty((3, 3))
    for i, j in np.ndindex(3, 3):
        log_weight = nodes.log_density[i, j] + _LOG_OUTER_WEIGHT * ((i != 1) + (j != 1))
        weights[i, j] = np.exp(log_weight - nodes.log_density.max())
    weights /= weights.sum()

    thetas = Moments(np.zeros((students, tests)), np.zeros((students, tests)))
    curve = Moments(np.zeros(tests), np.zeros(tests))
    gain_mean = gain_square = 0.0
    for i, j in np.ndindex(3, 3):
        weight = float(weights[i, j])
        mean = nodes.curve_mean[i, j]
        covariance = nodes.curve_covariance[i, j]
        gain, square = add_moments(nodes.links[i, j], sites, mean, covariance, weight, thetas)
        gain_mean += weight * gain
        gain_square += weight * square
        for test in range(tests):
            curve.mean[test] += weight * mean[test]
            curve.square[test] += weight * (mean[test] ** 2 + covariance[test, test])

    first = state.first_student[number]
    for test in range(tests):
        for k in range(students):
            variance = thetas.square[k, test] - thetas.mean[k, test] ** 2
            state.theta.mean[first + k, test] = thetas.mean[k, test]
            state.theta.sd[first + k, test] = np.sqrt(variance)
        state.curve.mean[number, test] = curve.mean[test]
        state.curve.sd[number, test] = np.sqrt(curve.square[test] - curve.mean[test] ** 2)
    state.gain.mean[number] = gain_mean
    state.gain.sd[number] = np.sqrt(max(gain_square - gain_mean**2, 0.0))


@kernel
def propagate(
    grids: NestedGrids,
    state: Classes,
    timeline: Timeline,
    first_new_test: int,
    curve_prior: CurvePrior,
    walk_prior: Normals,
    most_sweeps: int,
) -> bool:
    """Refit each class over the timeline's tests, and give whether every class converged.

    Tests from `first_new_test` on have no sites yet. `walk_prior` is of log spread and log step.
    """
    tests = len(timeline.gaps) + 1
    for number in range(len(state.first_student) - 1):
        start = state.first_student[number]
        stop = state.first_student[number + 1]
        sites = Sites(state.sites.precision[start:stop], state.sites.shift[start:stop])
        rule = Normals(state.rule.mean[number], state.rule.sd[number])
        _update_sites(grids, state, range(start, stop), range(first_new_test, tests), 1.0)
        for sweep in range(most_sweeps):
            nodes, centred = _fit_rule(sites, timeline, curve_prior, walk_prior, rule)
            _average_over_rule(nodes, sites, state, number)
            change = _update_sites(grids, state, range(start, stop), range(tests), _damping(sweep))
            if change < TOLERANCE and centred:
                break
        else:
            return False
    return True
