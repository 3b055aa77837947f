"""The posterior of what a class shares, once its students are summed out.

The shared effects are the practice, each covariate's effect, and the curve, in that order. Given a
spread, a step and a wiggle they are jointly normal.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from .compiling import inlined, kernel, not_inlined
from .lanes import (
    LANES,
    Lanes,
    LanesArray,
    exp,
    highest,
    lanes_array,
    larger,
    load,
    log,
    splat,
    sqrt,
    total,
)

PRACTICE = 0
FIRST_COVARIATE = 1


class EffectsPrior(NamedTuple):
    mean: Floats  # of each effect before the curve
    sd: Floats
    first_sd: float  # of the curve, whose prior mean is 0
    drift_sd: float
    wiggles: Floats  # the values that the wiggle is summed over, a multiple of LANES in number
    log_weights: Floats


class EffectsSite(NamedTuple):
    """Evidence of the form exp(shift . effects - effects' precision effects / 2)."""

    shift: Floats
    precision: Floats  # only its lower half is read


class _GivenWiggles(NamedTuple):
    """The effects' normal posterior at each wiggle. A block has LANES wiggles, one to a lane."""

    log_weight: LanesArray  # (block,)
    mean: LanesArray  # (block, effect)
    inverse: LanesArray  # (block, effect, effect) L^-1, where the precision is L L'


# LAPACK would do the next two, but at a course's few tests its calls cost more than the arithmetic.


@not_inlined
def cholesky(matrix: LanesArray) -> Lanes:
    """Overwrite a matrix's lower half with its Cholesky factor. Gives half its log determinant."""
    half_log_determinant = splat(0.0)
    for column in range(len(matrix)):
        for row in range(column, len(matrix)):
            rest = matrix[row, column]
            for k in range(column):
                rest -= matrix[row, k] * matrix[column, k]
            if row == column:
                matrix[row, row] = sqrt(larger(rest, splat(1e-14)))
            else:
                matrix[row, column] = rest / matrix[column, column]
        half_log_determinant += log(matrix[column, column])
    return half_log_determinant


@inlined
def _invert_lower(lower: LanesArray, inverse: LanesArray) -> None:
    for row in range(len(lower)):
        inverse[row, row] = 1 / lower[row, row]
        for column in range(row):
            rest = splat(0.0)
            for k in range(column, row):
                rest -= lower[row, k] * inverse[k, column]
            inverse[row, column] = rest * inverse[row, row]


@inlined
def _add_curve_prior(
    prior: EffectsPrior, wiggle: Lanes, break_sd: Floats, links: LanesArray, precision: LanesArray
) -> Lanes:
    """Add the prior's to a precision's lower half. Gives half its log determinant, plus a constant.

    Given the drift, the curve is a walk with these `links` (see gaussian_class.py). Integrating the
    drift out takes u u' / drift_precision from its Q, where u[t] is the link into test t less the
    link out of it. The drift has no part in the link into the first test, which is added last.
    """
    tests = len(break_sd) + 1
    start = len(prior.mean)
    drift_precision = splat(1 / prior.drift_sd**2)
    log_determinant = splat(0.0)
    for test in range(1, tests):
        links[test] = 1 / (wiggle * wiggle + break_sd[test - 1] ** 2)
        drift_precision += links[test]
        log_determinant += log(links[test])
    for row in range(tests):
        u_row = (links[row] - links[row + 1]) / drift_precision
        for column in range(row + 1):
            precision[start + row, start + column] -= u_row * (links[column] - links[column + 1])
        precision[start + row, start + row] += links[row] + links[row + 1]
        if row:
            precision[start + row, start + row - 1] -= links[row]
    precision[start, start] += 1 / prior.first_sd**2
    return 0.5 * (log_determinant - log(drift_precision))


@kernel
def _given_wiggles(site: EffectsSite, prior: EffectsPrior, break_sd: Floats) -> _GivenWiggles:
    """Each mean is L'^-1 L^-1 shift."""
    effects = len(site.shift)
    count = len(prior.wiggles) // LANES
    found = _GivenWiggles(
        lanes_array((count,)), lanes_array((count, effects)), lanes_array((count, effects, effects))
    )
    factor = lanes_array((effects, effects))  # L
    curve_links = lanes_array((len(break_sd) + 2,))
    shift = site.shift.copy()
    for effect in range(len(prior.mean)):
        shift[effect] += prior.mean[effect] / prior.sd[effect] ** 2
    for block in range(count):
        for row in range(effects):
            for column in range(row + 1):
                factor[row, column] = splat(site.precision[row, column])
        for effect in range(len(prior.mean)):
            factor[effect, effect] += 1 / prior.sd[effect] ** 2
        wiggle = load(prior.wiggles, block * LANES)
        log_weight = load(prior.log_weights, block * LANES)
        log_weight += _add_curve_prior(prior, wiggle, break_sd, curve_links, factor)
        log_weight -= cholesky(factor)
        inverse = found.inverse[block]
        _invert_lower(factor, inverse)
        for row in range(effects):
            whitened = splat(0.0)  # a row of L^-1 shift
            for k in range(row + 1):
                whitened += inverse[row, k] * shift[k]
            log_weight += 0.5 * whitened * whitened
            for k in range(row + 1):
                found.mean[block, k] += inverse[row, k] * whitened
        found.log_weight[block] = log_weight
    return found


@kernel
def fit_effects(
    site: EffectsSite, prior: EffectsPrior, break_sd: Floats, mean: Floats, covariance: Floats
) -> float:
    """Fill in the effects' posterior mean and covariance, and give the log evidence plus a constant.

    They are those of a mixture over the wiggles.
    """
    given = _given_wiggles(site, prior, break_sd)
    count, effects = given.mean.shape
    peak = -np.inf
    for block in range(count):
        peak = max(peak, highest(given.log_weight[block]))
    weights = lanes_array((count,))
    mass = 0.0
    for block in range(count):
        weights[block] = exp(given.log_weight[block] - peak)
        mass += total(weights[block])

    for row in range(effects):
        sums = splat(0.0)
        for block in range(count):
            sums += weights[block] * given.mean[block, row]
        mean[row] = total(sums) / mass
        for column in range(row + 1):
            sums = splat(0.0)
            for block in range(count):
                apart = given.mean[block, row] - mean[row]
                added = apart * (given.mean[block, column] - mean[column])
                for k in range(row, effects):
                    added += given.inverse[block, k, row] * given.inverse[block, k, column]
                sums += weights[block] * added
            covariance[row, column] = covariance[column, row] = total(sums) / mass
    return float(peak + np.log(mass))
