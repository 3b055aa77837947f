"""The moments of students' thetas and of the class's gains. The notation is gaussian_class.py's.

theta | effects ~ N(C h + slopes . effects, C),   slopes = theta's own design - C P D
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from .class_effects import FIRST_COVARIATE
from .class_state import Normals
from .class_students import Blocks, effects_at
from .compiling import inlined, kernel, not_inlined
from .gaussian_class import Paths, filter_designs, filter_paths
from .lanes import LANES, Lanes, LanesArray, lane, lanes_array, larger, splat, sqrt, total


class Moments(NamedTuple):
    """Sums of weighted means and mean squares, from which a mixture's means and SDs follow."""

    mean: Floats | LanesArray
    square: Floats | LanesArray


class Smoothed(NamedTuple):
    """The thetas of one kind of student, by test and block."""

    mean: LanesArray
    variance: LanesArray  # given the effects: the diagonal of C
    slopes: LanesArray  # (test, effect, block)


@kernel
def empty_smoothed(tests: int, effects: int, count: int) -> Smoothed:
    by_test = (tests, count)
    return Smoothed(
        lanes_array(by_test), lanes_array(by_test), lanes_array((tests, effects, count))
    )


@inlined
def _smooth(blocks: Blocks, count: int, effects: Floats, paths: Paths, thetas: Smoothed) -> None:
    """The smoother of Rauch, Tung and Striebel (1965), on filtered paths and designs."""
    tests = len(thetas.mean)
    for test in range(tests - 1, -1, -1):
        later = min(test + 1, tests - 1)  # the last test's gain is 0
        gain = paths.smoother_gain[test]
        variance = paths.variance_given_next[test]
        for block in range(count):
            mean = paths.mean_given_next[test, block] + gain[block] * thetas.mean[later, block]
            thetas.mean[test, block] = mean
            added = gain[block] * gain[block] * thetas.variance[later, block]
            thetas.variance[test, block] = variance[block] + added
        for effect in range(len(effects)):
            for block in range(count):
                carried = gain[block] * thetas.slopes[later, effect, block]
                own = variance[block] * paths.design[test, effect, block]
                thetas.slopes[test, effect, block] = carried - own

    for test in range(tests):  # from `own` to theta
        slopes = thetas.slopes[test]
        for block in range(count):
            slopes[effects_at(blocks, test) - 1, block] += 1.0
            for k in range(len(blocks.covariates)):
                slopes[FIRST_COVARIATE + k, block] += blocks.covariates[k, block]
        for effect in range(len(effects)):
            for block in range(count):
                thetas.mean[test, block] += slopes[effect, block] * effects[effect]


@inlined
def _add_thetas(
    smoothed: Smoothed, share: LanesArray, covariance: Floats, weight: float, thetas: Moments
) -> None:
    """Var(theta) = C + slopes' Cov(effects) slopes."""
    for test in range(len(smoothed.mean)):
        slopes = smoothed.slopes[test]
        for block in range(len(share)):
            mean = smoothed.mean[test, block]
            square = mean * mean + smoothed.variance[test, block]
            for row in range(len(slopes)):
                half = 0.5 * covariance[row, row] * slopes[row, block]
                for column in range(row):
                    half += covariance[row, column] * slopes[column, block]
                square += 2 * half * slopes[row, block]
            thetas.mean[test, block] += weight * share[block] * mean
            thetas.square[test, block] += weight * share[block] * square


@inlined
def _variance_of_rise(paths: Paths, smoothed: Smoothed, block: int) -> Lanes:
    """Of the last theta less the first, given the effects."""
    first_with_last = smoothed.variance[-1, block]
    for test in range(len(smoothed.variance) - 1):
        first_with_last *= paths.smoother_gain[test, block]
    return smoothed.variance[0, block] + smoothed.variance[-1, block] - 2 * first_with_last


@not_inlined
def _add_students(
    links: Floats,
    blocks: Blocks,
    paths: Paths,
    smoothed: Smoothed,
    effects: Floats,
    covariance: Floats,
    weight: float,
    thetas: Moments,
    rises: Moments,
    gain_slopes: Floats,
) -> None:
    """`rises` are by block, given the effects. `gain_slopes` are by gain and effect."""
    for kind in range(2):
        count = blocks.in_use[kind]
        share = blocks.share[kind][:count]
        filter_paths(links[kind], blocks.precision, blocks.shift, count, paths)
        filter_designs(blocks, count, paths)
        _smooth(blocks, count, effects, paths, smoothed)
        _add_thetas(smoothed, share, covariance, weight, thetas)
        for block in range(count):
            rise = smoothed.mean[-1, block] - smoothed.mean[0, block]
            square = rise * rise + _variance_of_rise(paths, smoothed, block)
            rises.mean[block] += share[block] * rise
            rises.square[block] += share[block] * square
        for gain in range(len(gain_slopes)):
            for effect in range(len(effects)):
                sums = splat(0.0)
                for block in range(count):
                    slope = smoothed.slopes[-1, effect, block] - smoothed.slopes[0, effect, block]
                    sums += blocks.in_gain[gain, block] * share[block] * slope
                gain_slopes[gain, effect] += total(sums)


@kernel
def add_moments(
    links: Floats,
    blocks: Blocks,
    paths: Paths,
    smoothed: Smoothed,
    effects: Floats,
    covariance: Floats,
    weight: float,
    thetas: Moments,
    gains: Moments,
) -> None:
    """Add the weighted moments of the class's gains, and by test and block those of its thetas."""
    count = len(blocks.student)
    rises = Moments(lanes_array((count,)), lanes_array((count,)))
    slopes = np.zeros((len(gains.mean), len(effects)))
    _add_students(
        links, blocks, paths, smoothed, effects, covariance, weight, thetas, rises, slopes
    )
    for gain in range(len(gains.mean)):
        mean = variance = 0.0
        for block in range(count):
            in_gain = blocks.in_gain[gain, block]
            rise = rises.mean[block]
            mean += total(in_gain * rise)
            variance += total(in_gain * in_gain * (rises.square[block] - rise * rise))
        for row in range(len(effects)):
            for column in range(len(effects)):
                variance += slopes[gain, row] * covariance[row, column] * slopes[gain, column]
        gains.mean[gain] += weight * mean
        gains.square[gain] += weight * (mean**2 + variance)


@inlined
def set_normals(moments: Moments, normals: Normals) -> None:
    for k in range(len(moments.mean)):
        normals.mean[k] = moments.mean[k]
        normals.sd[k] = np.sqrt(max(float(moments.square[k] - moments.mean[k] ** 2), 0.0))


@inlined
def set_thetas(moments: Moments, seated: LanesArray, thetas: Normals) -> None:
    """From blocks back to students."""
    for test in range(len(moments.mean)):
        for block in range(len(seated)):
            mean = moments.mean[test, block]
            sd = sqrt(larger(moments.square[test, block] - mean * mean, 0.0))
            for k in range(min(LANES, len(thetas.mean) - block * LANES)):
                student = int(lane(seated[block], k))
                thetas.mean[student, test] = lane(mean, k)
                thetas.sd[student, test] = lane(sd, k)
