"""The hierarchical model for one class, when each test's evidence is a normal curve in theta.

Such a curve, a site, is exp(shift * theta - precision * theta^2 / 2). Given the spread, the step and
the wiggle, everything is then jointly normal.

A random walk has a tridiagonal precision matrix, Q below. It is kept as the walk's `links`: one over
the first value's variance, then one over each step's, and a zero. So

    Q[t, t] = links[t] + links[t + 1]        Q[t, t - 1] = -links[t]

With P the diagonal of a student's site precisions and h their shifts, their path given the curve is

    theta | curve ~ N(C (h + Q curve), C),   where C = (Q + P)^-1.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from ..irt.timeline import Timeline
from .compiling import inlined, kernel
from .lanes import LANES, larger, load, ramp, splat, store, total


class Sites(NamedTuple):
    precision: Floats  # (student, test), zero where a test was not sat; it may have tests to come
    shift: Floats


class CurvePrior(NamedTuple):
    first_sd: float
    drift_sd: float
    wiggles: Floats  # the values that the wiggle is summed over
    log_weights: Floats


class Moments(NamedTuple):
    """Sums of weighted means and mean squares, from which a mixture's means and SDs follow."""

    mean: Floats
    square: Floats


class _Path(NamedTuple):
    """One student's posterior by test, were the class's curve zero."""

    mean: Floats  # C h
    variance: Floats  # the diagonal of C
    smoother_gain: Floats  # the regression of theta[t] on theta[t + 1]
    variance_given_next: Floats


@kernel
def _empty_path(tests: int) -> _Path:
    rows = np.empty((4, tests))
    return _Path(rows[0], rows[1], rows[2], rows[3])


@kernel
def walk_links(first_sd: float, step_sd: float, gaps: Floats) -> Floats:
    """The links of a walk over one test more than `gaps`."""
    links = np.zeros(len(gaps) + 2)
    links[0] = 1 / first_sd**2
    for test in range(len(gaps)):
        links[test + 1] = 1 / (step_sd**2 * gaps[test])
    return links


@inlined
def _precision_times(links: Floats, matrix: Floats, out: Floats) -> None:
    """out = Q matrix."""
    tests, columns = matrix.shape
    for test in range(tests):
        after = min(test + 1, tests - 1)
        for k in range(columns):
            rise_into = matrix[test, k] - (matrix[test - 1, k] if test else 0.0)
            rise_out = matrix[after, k] - matrix[test, k]
            out[test, k] = links[test] * rise_into - links[test + 1] * rise_out


# LAPACK would do the next two, but at a course's few tests its calls cost more than the arithmetic.


@inlined
def _cholesky(matrix: Floats) -> float:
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
def _smooth(links: Floats, precision: Floats, shift: Floats, path: _Path) -> float:
    """An information filter, then the smoother of Rauch, Tung and Striebel (1965).

    Gives the student's log evidence, (h' C h + log |Q| + log |C|) / 2.
    """
    evidence = 0.0
    determinant = 1.0  # |Q| |C|, since the last logarithm
    filtered_shift = 0.0
    gain = 0.0
    for test in range(len(path.mean)):
        variance = 1 / (links[test] * (1 - gain) + links[test + 1] + precision[test])
        filtered_shift = shift[test] + gain * filtered_shift
        gain = links[test + 1] * variance
        path.mean[test] = filtered_shift * variance
        path.variance[test] = variance
        path.variance_given_next[test] = variance
        path.smoother_gain[test] = gain
        evidence += filtered_shift**2 * variance
        determinant *= links[test] * variance
        if not 1e-100 < determinant < 1e100:
            evidence += np.log(determinant)
            determinant = 1.0
    for test in range(len(path.mean) - 2, -1, -1):
        path.mean[test] += path.smoother_gain[test] * path.mean[test + 1]
        path.variance[test] += path.smoother_gain[test] ** 2 * path.variance[test + 1]
    return float(0.5 * (evidence + np.log(determinant)))


@inlined
def _sum_students(
    links: Floats, sites: Sites, path: _Path, means: Floats, covariances: Floats
) -> float:
    """Add up the students' C h, as a column, and C. Gives the sum of their log evidence."""
    evidence = 0.0
    tests = len(means)
    for student in range(len(sites.shift)):
        evidence += _smooth(links, sites.precision[student], sites.shift[student], path)
        for test in range(tests):
            means[test, 0] += path.mean[test]
            covariance = path.variance[test]
            covariances[test, test] += covariance
            for earlier in range(test - 1, -1, -1):
                covariance *= path.smoother_gain[earlier]
                covariances[test, earlier] += covariance
    for test in range(tests):
        for earlier in range(test):
            covariances[earlier, test] = covariances[test, earlier]
    return evidence


@kernel
def _curve_site(links: Floats, sites: Sites) -> tuple[float, Floats, Floats]:
    """With the students summed out: their log evidence, and the curve's own site.

    shift = Q sum(C h)        precision = n Q - Q sum(C) Q
    """
    students = len(sites.shift)
    tests = len(links) - 1
    means = np.zeros((tests, 1))
    covariances = np.zeros((tests, tests))
    evidence = _sum_students(links, sites, _empty_path(tests), means, covariances)
    shift = np.empty((tests, 1))
    _precision_times(links, means, shift)
    precision = np.empty((tests, tests))
    _precision_times(links, covariances, precision)
    remainder = covariances  # its room is reused, for n I - sum(C) Q
    for row in range(tests):
        for column in range(tests):
            remainder[row, column] = students * (row == column) - precision[column, row]
    _precision_times(links, remainder, precision)
    return evidence, shift.ravel(), precision


@inlined
def _add_curve_prior(
    prior: CurvePrior, wiggle: float, break_sd: Floats, links: Floats, precision: Floats
) -> float:
    """Add the prior's to a precision's lower half. Gives half its log determinant, plus a constant.

    Given the drift, the curve is a walk with these `links`. Integrating the drift out takes
    u u' / drift_precision from its Q, where u[t] is the link into test t less the link out of it.
    """
    tests = len(precision)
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
            precision[row, column] -= u_row / drift_precision * u_column
        precision[row, row] += links[row] + links[row + 1]
        if row:
            precision[row, row - 1] -= links[row]
    return float(0.5 * (log_determinant - np.log(drift_precision)))


@kernel
def class_curve(
    links: Floats,
    sites: Sites,
    timeline: Timeline,
    prior: CurvePrior,
    mean: Floats,
    covariance: Floats,
) -> float:
    """The log evidence for a spread and step. Fills in the mean and covariance of the curve.

    For each wiggle the curve is normal, with a precision L L' and a mean L'^-1 L^-1 shift.
    """
    tests = len(mean)
    evidence, site_shift, site_precision = _curve_site(links, sites)
    factor = np.empty((tests, tests))  # L
    inverse = np.empty((tests, tests))
    whitened = np.empty(tests)  # L^-1 shift
    curve_links = np.zeros(tests + 1)
    scratch = np.empty(tests)
    log_total = -np.inf
    for node, wiggle in enumerate(prior.wiggles):
        for row in range(tests):
            for column in range(row + 1):
                factor[row, column] = site_precision[row, column]
        log_weight = prior.log_weights[node]
        log_weight += _add_curve_prior(prior, wiggle, timeline.break_sd, curve_links, factor)
        log_weight -= _cholesky(factor)
        _invert_lower(factor, inverse)
        for row in range(tests):
            whitened[row] = 0.0
            for k in range(row + 1):
                whitened[row] += inverse[row, k] * site_shift[k]
            log_weight += 0.5 * whitened[row] ** 2
        log_total = np.logaddexp(log_total, log_weight)
        _mix_in(np.exp(log_weight - log_total), inverse, whitened, scratch, mean, covariance)
    return float(evidence + log_total)


@inlined
def _mix_in(
    share: float, inverse: Floats, whitened: Floats, apart: Floats, mean: Floats, covariance: Floats
) -> None:
    """Give N(inverse' whitened, inverse' inverse) its share in a mixture's mean and covariance.

    mean += share * apart
    covariance += share * (its covariance + (1 - share) apart apart' - covariance)
    """
    tests = len(mean)
    for row in range(tests):
        apart[row] = -mean[row]
        for k in range(row, tests):
            apart[row] += inverse[k, row] * whitened[k]
        mean[row] += share * apart[row]
        for column in range(row + 1):
            added = (1 - share) * apart[row] * apart[column]
            for k in range(row, tests):
                added += inverse[k, row] * inverse[k, column]
            covariance[row, column] += share * (added - covariance[row, column])
            covariance[column, row] = covariance[row, column]


@kernel
def add_moments(
    links: Floats,
    sites: Sites,
    curve: Floats,
    covariance: Floats,
    weight: float,
    thetas: Moments,
) -> tuple[float, float]:
    """Add every theta's weighted moments to `thetas`. Gives the class gain's mean and mean square.

    Write curve = mean + R z, with z standard normal. A path is then C h + C Q [mean, R] (1, z), plus
    noise of covariance C. So column 0 of C Q [mean, R] joins its mean, and the others its variance.
    """
    students, tests = thetas.mean.shape
    root = covariance.copy()
    _cholesky(root)
    columns = np.zeros((tests, LANES * (tests // LANES + 1)))
    for test in range(tests):
        columns[test, 0] = curve[test]
        for k in range(tests):
            columns[test, k + 1] = root[test, k]
    right_sides = np.empty_like(columns)
    _precision_times(links, columns, right_sides)
    summed_gains = np.zeros(columns.shape[1])
    path = _empty_path(tests)
    own_variance = _add_students(
        links, sites, right_sides, weight, thetas, summed_gains, path, columns
    )
    return summed_gains[0] / students, (own_variance + (summed_gains**2).sum()) / students**2


@inlined
def _add_students(
    links: Floats,
    sites: Sites,
    right_sides: Floats,
    weight: float,
    thetas: Moments,
    summed_gains: Floats,
    path: _Path,
    solution: Floats,
) -> float:
    """Find each student's C right_sides. Gives the sum of their gains' variances, given the curve."""
    tests, width = right_sides.shape
    own_variance = 0.0
    for student in range(len(sites.shift)):
        _smooth(links, sites.precision[student], sites.shift[student], path)
        for column in range(0, width, LANES):
            is_column_0 = larger(1.0 - column - ramp(), splat(0.0))
            carried = splat(0.0)
            for test in range(tests):  # forward elimination
                carried += load(right_sides, test * width + column)
                store(solution, test * width + column, carried * path.variance_given_next[test])
                carried *= path.smoother_gain[test]
            for test in range(tests - 1, -1, -1):  # back substitution; the last gain is 0
                place = test * width + column
                carried = load(solution, place) + path.smoother_gain[test] * carried
                value = carried + is_column_0 * path.mean[test]
                store(solution, place, value)
                thetas.square[student, test] += weight * total(value * value)
            gain = load(solution, (tests - 1) * width + column) - load(solution, column)
            store(summed_gains, column, load(summed_gains, column) + gain)
        for test in range(tests):
            thetas.mean[student, test] += weight * solution[test, 0]
            thetas.square[student, test] += weight * path.variance[test]
        first_with_last = path.variance[-1]
        for test in range(tests - 1):
            first_with_last *= path.smoother_gain[test]
        own_variance += path.variance[0] + path.variance[-1] - 2 * first_with_last
    return own_variance
