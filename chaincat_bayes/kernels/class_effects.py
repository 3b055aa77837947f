"""The posterior of what a class shares, once its students are summed out.

The shared effects are the practice, each covariate's effect, and the curve, in that order. Given a
spread, a step and a wiggle they are jointly normal.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from .compiling import inlined, kernel

PRACTICE = 0
FIRST_COVARIATE = 1


class EffectsPrior(NamedTuple):
    mean: Floats  # of each effect before the curve
    sd: Floats
    first_sd: float  # of the curve, whose prior mean is 0
    drift_sd: float
    wiggles: Floats  # the values that the wiggle is summed over
    log_weights: Floats


class EffectsSite(NamedTuple):
    """Evidence of the form exp(shift . effects - effects' precision effects / 2)."""

    shift: Floats
    precision: Floats  # only its lower half is read


# LAPACK would do the next two, but at a course's few tests its calls cost more than the arithmetic.


@inlined
def cholesky(matrix: Floats) -> float:
    """Overwrite a matrix with its lower Cholesky factor, and give half its log determinant."""
    half_log_determinant = 0.0
    for row in range(len(matrix)):
        for column in range(row + 1):
            rest = matrix[row, column]
            for k in range(column):
                rest -= matrix[row, k] * matrix[column, k]
            if column < row:
                matrix[row, column] = rest / matrix[column, column]
                matrix[column, row] = 0.0
            else:
                matrix[row, row] = np.sqrt(max(rest, 1e-14))
        half_log_determinant += np.log(matrix[row, row])
    return half_log_determinant


@inlined
def _invert_lower(lower: Floats, inverse: Floats) -> None:
    for row in range(len(lower)):
        inverse[row, row] = 1 / lower[row, row]
        for column in range(row):
            rest = 0.0
            for k in range(column, row):
                rest -= lower[row, k] * inverse[k, column]
            inverse[row, column] = rest * inverse[row, row]


@inlined
def _add_curve_prior(
    prior: EffectsPrior, wiggle: float, break_sd: Floats, links: Floats, precision: Floats
) -> float:
    """Add the prior's to a precision's lower half. Gives half its log determinant, plus a constant.

    Given the drift, the curve is a walk with these `links` (see gaussian_class.py). Integrating the
    drift out takes u u' / drift_precision from its Q, where u[t] is the link into test t less the
    link out of it.
    """
    tests = len(break_sd) + 1
    start = len(prior.mean)
    links[0] = 1 / prior.first_sd**2
    drift_precision = 1 / prior.drift_sd**2
    log_determinant = 0.0
    for test in range(1, tests):
        links[test] = 1 / (wiggle**2 + break_sd[test - 1] ** 2)
        drift_precision += links[test]
        log_determinant += np.log(links[test])
    for row in range(tests):
        u_row = (links[row] if row else 0.0) - links[row + 1]
        for column in range(row + 1):
            u_column = (links[column] if column else 0.0) - links[column + 1]
            precision[start + row, start + column] -= u_row / drift_precision * u_column
        precision[start + row, start + row] += links[row] + links[row + 1]
        if row:
            precision[start + row, start + row - 1] -= links[row]
    return float(0.5 * (log_determinant - np.log(drift_precision)))


@kernel
def fit_effects(
    site: EffectsSite, prior: EffectsPrior, break_sd: Floats, mean: Floats, covariance: Floats
) -> float:
    """Fill in the effects' posterior mean and covariance, and give the log evidence plus a constant.

    For each wiggle they are normal, with a precision L L' and a mean L'^-1 L^-1 shift.
    """
    effects = len(mean)
    factor = np.empty((effects, effects))  # L
    inverse = np.empty((effects, effects))
    whitened = np.empty(effects)  # L^-1 shift
    curve_links = np.zeros(len(break_sd) + 2)
    scratch = np.empty(effects)
    shift = site.shift.copy()
    for effect in range(len(prior.mean)):
        shift[effect] += prior.mean[effect] / prior.sd[effect] ** 2
    log_total = -np.inf
    for node, wiggle in enumerate(prior.wiggles):
        for row in range(effects):
            for column in range(row + 1):
                factor[row, column] = site.precision[row, column]
        for effect in range(len(prior.mean)):
            factor[effect, effect] += 1 / prior.sd[effect] ** 2
        log_weight = prior.log_weights[node]
        log_weight += _add_curve_prior(prior, wiggle, break_sd, curve_links, factor)
        log_weight -= cholesky(factor)
        _invert_lower(factor, inverse)
        for row in range(effects):
            whitened[row] = 0.0
            for k in range(row + 1):
                whitened[row] += inverse[row, k] * shift[k]
            log_weight += 0.5 * whitened[row] ** 2
        log_total = np.logaddexp(log_total, log_weight)
        _mix_in(np.exp(log_weight - log_total), inverse, whitened, scratch, mean, covariance)
    return float(log_total)


@inlined
def _mix_in(
    share: float, inverse: Floats, whitened: Floats, apart: Floats, mean: Floats, covariance: Floats
) -> None:
    """Give N(inverse' whitened, inverse' inverse) its share in a mixture's mean and covariance.

    mean += share * apart
    covariance += share * (its covariance + (1 - share) apart apart' - covariance)
    """
    effects = len(mean)
    for row in range(effects):
        apart[row] = -mean[row]
        for k in range(row, effects):
            apart[row] += inverse[k, row] * whitened[k]
        mean[row] += share * apart[row]
        for column in range(row + 1):
            added = (1 - share) * apart[row] * apart[column]
            for k in range(row, effects):
                added += inverse[k, row] * inverse[k, column]
            covariance[row, column] += share * (added - covariance[row, column])
            covariance[column, row] = covariance[row, column]
