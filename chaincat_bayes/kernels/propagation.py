"""Fit the hierarchical model to a class by expectation propagation (Minka 2001).

Each test's likelihood is stood in for by the normal site that gives its theta the right mean and
variance, given all the other sites. The curve is then integrated exactly, the wiggle on a grid, and
the spread and step on a 3 by 3 Gauss-Hermite rule that follows their posterior.
"""

from typing import NamedTuple

import numpy as np

from ..irt.timeline import Timeline
from .compiling import Floats, Ints, kernel, step
from .gaussian_class import CurvePrior, Sites, add_moments, class_curve, walk_links
from .ranking import Items
from .tilt import tilt

TOLERANCE = 0.02  # on the largest change that a sweep would make to any mean or SD
_MOST_RECENTRINGS = 60
_NODE = np.sqrt(3.0)
_WIDEST_CAVITY = 10.0
_FURTHEST_CAVITY = 4.0


class ClassState(NamedTuple):
    """One class, or several along a first axis of `rule`, `gain` and `curve`."""

    asked: Ints  # (student, test, position)
    right: Ints
    precision: Floats  # (student, test)
    shift: Floats
    mean: Floats  # (student, test) given all answers so far
    sd: Floats
    rule: Floats  # (class, centre or scale, log spread or log step)
    gain: Floats  # (class, mean or SD)
    curve: Floats  # (class, mean or SD, test)


@step
def _damping(iteration: int) -> float:
    """The share of a step to take. Whole steps usually do, but can overshoot for ever."""
    if iteration < 4:
        return 1.0
    return min(0.5, 10 / iteration)


@step
def cavity(mean: float, sd: float, precision: float, shift: float) -> tuple[float, float]:
    """The mean and SD of a theta without its own test's site.

    Averaging over the spread, step and wiggle can leave a theta wider than its own site. Dividing
    the site out would then give an improper cavity, or one that is hundreds of units away, and the
    sweeps would never settle. So the cavity's precision has a floor that keeps it near.
    """
    slope = shift - precision * mean  # of the log site, at the mean
    floor = max(1 / _WIDEST_CAVITY**2, abs(slope) / _FURTHEST_CAVITY)
    rest = max(1 / sd**2 - precision, floor)
    return mean - slope / rest, 1 / np.sqrt(rest)


@kernel
def cavities(state: ClassState, test: int) -> Floats:
    """Rows of every student's cavity mean and SD at one test."""
    found = np.empty((2, len(state.mean)))
    for k in range(len(state.mean)):
        found[0, k], found[1, k] = cavity(
            state.mean[k, test], state.sd[k, test], state.precision[k, test], state.shift[k, test]
        )
    return found


@step
def _refit_sites(
    items: Items, state: ClassState, students: range, tests: range, damping: float
) -> float:
    """Move the sites towards their fixed point, and give how far off it they were."""
    furthest = 0.0
    for k in students:
        for test in tests:
            if state.asked[k, test, 0] < 0:
                continue
            precision, shift = state.precision[k, test], state.shift[k, test]
            centre, width = cavity(state.mean[k, test], state.sd[k, test], precision, shift)
            _, moved, square, _ = tilt(
                items, state.asked[k, test], state.right[k, test], centre, width
            )
            # Guessing can make a test widen a belief, which no normal site can; it is then flat.
            slope = moved / width**2
            wanted = max(1 / (square - moved**2) - 1 / width**2, 0.1 * abs(slope))
            sd = 1 / np.sqrt(1 / width**2 + wanted)
            sd_now = 1 / np.sqrt(1 / width**2 + precision)
            off = max(abs(centre + moved - state.mean[k, test]), abs(sd - sd_now))
            furthest = max(furthest, off)
            state.precision[k, test] += damping * (wanted - precision)
            state.shift[k, test] += damping * (slope + wanted * (centre + moved) - shift)
    return furthest


@kernel
def _integrate(
    sites: Sites, timeline: Timeline, prior: CurvePrior, walk_prior: Floats, rule: Floats
) -> tuple[Floats, Floats, Floats, bool]:
    """Means and mean squares of the thetas, the gain and the curve.

    It moves `rule` to the posterior of the spread and step, and also gives whether it got there.
    """
    tests = len(timeline.gaps) + 1
    curves, covariances = np.zeros((9, tests)), np.zeros((9, tests, tests))
    links, density, places = np.empty((9, tests + 1)), np.empty((3, 3)), np.empty(2)
    for attempt in range(_MOST_RECENTRINGS):
        for node in range(9):
            at, log_prior = (node // 3, node % 3), 0.0
            for axis in range(2):
                places[axis] = rule[0, axis] + rule[1, axis] * _NODE * (at[axis] - 1)
                log_prior -= 0.5 * ((places[axis] - walk_prior[0, axis]) / walk_prior[1, axis]) ** 2
            links[node] = walk_links(np.exp(places[0]), np.exp(places[1]), timeline.gaps)
            density[at] = log_prior + class_curve(
                links[node], sites, timeline, prior, curves[node], covariances[node]
            )
        centred = _recentre(density, walk_prior, rule, _damping(attempt))
        if centred:
            break
    # Against its own normal, the rule weighs each outer node e^1.5 / 4 times its middle one.
    weights, outer = np.empty(9), 1.5 - np.log(4.0)
    for node in range(9):
        outside = (node // 3 != 1) + (node % 3 != 1)
        weights[node] = np.exp(density[node // 3, node % 3] - density.max() + outer * outside)
    sums, gain, curve = np.zeros((2, len(sites.shift), tests)), np.zeros(2), np.zeros((2, tests))
    for node in range(9):
        weight = weights[node] / weights.sum()
        add_moments(links[node], sites, curves[node], covariances[node], weight, sums, gain)
        for test in range(tests):
            curve[0, test] += weight * curves[node, test]
            curve[1, test] += weight * (curves[node, test] ** 2 + covariances[node, test, test])
    return sums, gain, curve, centred


@step
def _recentre(density: Floats, walk_prior: Floats, rule: Floats, damping: float) -> bool:
    """One Newton step on the rule's own nodes. Gives whether the rule fitted already."""
    fitted = True
    for axis in range(2):
        low, high = (density[0, 1], density[2, 1]) if axis == 0 else (density[1, 0], density[1, 2])
        apart, centre, prior_sd = _NODE * rule[1, axis], rule[0, axis], walk_prior[1, axis]
        curvature = max((2 * density[1, 1] - low - high) / apart**2, 0.5 / prior_sd**2)
        move = min(max((high - low) / (2 * apart * curvature), -0.7), 0.7)
        limit, scale = 10 * prior_sd, 1 / np.sqrt(curvature)
        moved = min(max(centre + move, walk_prior[0, axis] - limit), walk_prior[0, axis] + limit)
        fitted &= abs(moved - centre) < 0.3 * scale and 0.85 < scale / rule[1, axis] < 1.18
        rule[0, axis] += damping * (moved - centre)
        rule[1, axis] *= (scale / rule[1, axis]) ** damping
    return fitted


@kernel
def propagate(
    items: Items,
    state: ClassState,
    class_start: Ints,
    timeline: Timeline,
    fresh: int,
    prior: CurvePrior,
    walk_prior: Floats,
    most_sweeps: int,
) -> bool:
    """Refit each class over the timeline's tests, and give whether every class converged.

    Tests from `fresh` on have no sites yet. `walk_prior` has the means, then the SDs, of log
    spread and log step.
    """
    tests = len(timeline.gaps) + 1
    for number in range(len(class_start) - 1):
        start, stop = class_start[number], class_start[number + 1]
        sites, students = (
            Sites(state.precision[start:stop], state.shift[start:stop]),
            range(start, stop),
        )
        _refit_sites(items, state, students, range(fresh, tests), 1.0)
        for sweep in range(most_sweeps):
            sums, gain, curve, centred = _integrate(
                sites, timeline, prior, walk_prior, state.rule[number]
            )
            for test in range(tests):
                for k in students:
                    mean, square = sums[0, k - start, test], sums[1, k - start, test]
                    state.mean[k, test], state.sd[k, test] = mean, np.sqrt(square - mean**2)
                state.curve[number, 0, test] = curve[0, test]
                state.curve[number, 1, test] = np.sqrt(curve[1, test] - curve[0, test] ** 2)
            state.gain[number, 0] = gain[0]
            state.gain[number, 1] = np.sqrt(max(gain[1] - gain[0] ** 2, 0.0))
            change = _refit_sites(items, state, students, range(tests), _damping(sweep))
            if change < TOLERANCE and centred:
                break
        else:
            return False
    return True
