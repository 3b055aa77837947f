"""The hierarchical model for one class, when each test's evidence is a normal curve in theta.

Such a curve, a site, is exp(shift * theta - precision * theta^2 / 2). Given the spread and the
step, everything is then jointly normal. A random walk's precision matrix is tridiagonal and is
kept as its links: one over the first value's variance, then one over each step's.
"""

from typing import NamedTuple

import numpy as np

from ..irt.timeline import Timeline
from .compiling import Floats, kernel, step
from .lanes import LANES, larger, load, ramp, splat, store, total


class Sites(NamedTuple):
    precision: Floats  # (student, test), zero where a test was not sat
    shift: Floats


class CurvePrior(NamedTuple):
    first_sd: float
    drift_sd: float
    wiggles: Floats  # the values that the wiggle is summed over
    log_weights: Floats


@kernel
def walk_links(first_sd: float, step_sd: float, gaps: Floats) -> Floats:
    """The links of a walk over one test more than `gaps`, and a zero to end them."""
    links = np.zeros(len(gaps) + 2)
    links[0] = 1 / first_sd**2
    for test in range(len(gaps)):
        links[test + 1] = 1 / (step_sd**2 * gaps[test])
    return links


@step
def _walk_times(links: Floats, values: Floats, out: Floats) -> None:
    """A walk's precision matrix times a matrix."""
    tests = len(values)
    for test in range(tests):
        before, after = max(test - 1, 0), min(test + 1, tests - 1)
        for k in range(values.shape[1]):
            rise = values[test, k] - (values[before, k] if test else 0.0)
            out[test, k] = links[test] * rise + links[test + 1] * (
                values[test, k] - values[after, k]
            )


@step
def _cholesky(matrix: Floats) -> float:
    """Overwrite a matrix with its lower root, and give half its log determinant."""
    half_log = 0.0
    for row in range(len(matrix)):
        for column in range(row + 1):
            rest = matrix[row, column]
            for k in range(column):
                rest -= matrix[row, k] * matrix[column, k]
            if column < row:
                matrix[row, column], matrix[column, row] = rest / matrix[column, column], 0.0
            else:
                matrix[row, row] = np.sqrt(max(rest, 1e-14))
        half_log += np.log(matrix[row, row])
    return half_log


@step
def _invert_lower(root: Floats, inverse: Floats) -> None:
    for row in range(len(root)):
        inverse[row, row] = 1 / root[row, row]
        for column in range(row):
            rest = 0.0
            for k in range(column, row):
                rest -= root[row, k] * inverse[k, column]
            inverse[row, column] = rest * inverse[row, row]


@step
def _smooth(links: Floats, precision: Floats, shift: Floats, path: Floats) -> float:
    """One student's path, were the class's curve zero; and the log evidence, but for a constant.

    The rows of `path` become its means, its variances, how much each value leans on the next, and
    each one's variance given the next.
    """
    mean, variance, lean, given_next = path[0], path[1], path[2], path[3]
    evidence, scale, carried, leaning = 0.0, 1.0, 0.0, 0.0
    for test in range(len(mean)):
        variance[test] = 1 / (links[test] * (1 - leaning) + links[test + 1] + precision[test])
        given_next[test], carried = variance[test], shift[test] + leaning * carried
        mean[test], leaning = carried * variance[test], links[test + 1] * variance[test]
        lean[test], scale = leaning, scale * links[test] * variance[test]
        evidence += carried * mean[test]
        if not 1e-100 < scale < 1e100:
            evidence, scale = evidence + np.log(scale), 1.0
    for test in range(len(mean) - 2, -1, -1):
        mean[test] += lean[test] * mean[test + 1]
        variance[test] += lean[test] ** 2 * variance[test + 1]
    return float(0.5 * (evidence + np.log(scale)))


@step
def _sum_students(
    links: Floats, sites: Sites, path: Floats, means: Floats, covariances: Floats
) -> float:
    evidence = 0.0
    for student in range(len(sites.shift)):
        evidence += _smooth(links, sites.precision[student], sites.shift[student], path)
        for test in range(len(means)):
            means[test, 0] += path[0, test]
            covariance = path[1, test]
            covariances[test, test] += covariance
            for earlier in range(test - 1, -1, -1):
                covariance *= path[2, earlier]
                covariances[test, earlier] += covariance
    for test in range(len(means)):
        for earlier in range(test):
            covariances[earlier, test] = covariances[test, earlier]
    return evidence


@kernel
def class_curve(
    links: Floats,
    sites: Sites,
    timeline: Timeline,
    prior: CurvePrior,
    mean: Floats,
    covariance: Floats,
) -> float:
    """The log evidence for a spread and step. Fills in the mean and covariance of the curve."""
    tests = len(mean)
    work, pull = np.zeros((3, tests, tests)), np.zeros((3, tests, 1))
    evidence = _sum_students(links, sites, np.empty((4, tests)), pull[0], work[0])
    # With the students summed out, the curve has a site of its own: `pull` and `firmness`.
    _walk_times(links, pull[0], pull[1])
    _walk_times(links, work[0], work[1])
    for row in range(tests):
        for column in range(tests):
            work[0, row, column] = len(sites.shift) * (row == column) - work[1, column, row]
    _walk_times(links, work[0], work[1])
    root, firmness, inverse, whitened, given = (
        work[0],
        work[1],
        work[2],
        pull[0, :, 0],
        pull[2, :, 0],
    )

    log_total = -np.inf
    walk = np.zeros(tests + 1)  # the curve's links, given the drift
    walk[0] = 1 / prior.first_sd**2
    for node, wiggle in enumerate(prior.wiggles):
        log_weight = prior.log_weights[node]
        drift_precision = 1 / prior.drift_sd**2  # given the curve
        for test in range(1, tests):
            walk[test] = 1 / (wiggle**2 + timeline.break_sd[test - 1] ** 2)
            drift_precision += walk[test]
            log_weight += 0.5 * np.log(walk[test])
        for row in range(tests):
            for column in range(row + 1):
                # Integrating out the drift takes u u' / drift_precision from the walk's precision.
                shared = _drift_loading(walk, row) * _drift_loading(walk, column) / drift_precision
                root[row, column] = firmness[row, column] - walk[row] * (column == row - 1) - shared
            root[row, row] += walk[row] + walk[row + 1]
        log_weight -= _cholesky(root) + 0.5 * np.log(drift_precision)
        _invert_lower(root, inverse)
        for row in range(tests):
            whitened[row] = 0.0
            for k in range(row + 1):
                whitened[row] += inverse[row, k] * pull[1, k, 0]
            log_weight += 0.5 * whitened[row] ** 2
        log_total = np.logaddexp(log_total, log_weight)
        _mix_in(np.exp(log_weight - log_total), inverse, whitened, given, mean, covariance)
    return float(evidence + log_total)


@step
def _drift_loading(walk: Floats, test: int) -> float:
    """u[test]: the precision of the rise into a test, less that of the rise out of it."""
    return float((walk[test] if test else 0.0) - walk[test + 1])


@step
def _mix_in(
    share: float, inverse: Floats, whitened: Floats, apart: Floats, mean: Floats, covariance: Floats
) -> None:
    """Give one more normal its share in a mixture's mean and covariance."""
    for row in range(len(mean)):
        apart[row] = -mean[row]
        for k in range(row, len(mean)):
            apart[row] += inverse[k, row] * whitened[k]
        mean[row] += share * apart[row]
        for column in range(row + 1):
            own = (1 - share) * apart[row] * apart[column]
            for k in range(row, len(mean)):
                own += inverse[k, row] * inverse[k, column]
            covariance[row, column] += share * (own - covariance[row, column])
            covariance[column, row] = covariance[row, column]


@kernel
def add_moments(
    links: Floats,
    sites: Sites,
    curve: Floats,
    covariance: Floats,
    weight: float,
    sums: Floats,
    gain: Floats,
) -> None:
    """Add the weighted mean and mean square of every theta to `sums`, and the gain's to `gain`."""
    students, tests = sites.shift.shape[0], len(curve)
    root = covariance.copy()
    _cholesky(root)
    # Column 0 carries the curve's mean into a student's path, and the others its uncertainty.
    columns = np.zeros((tests, LANES * (tests // LANES + 1)))
    forces = np.empty_like(columns)
    for test in range(tests):
        columns[test, 0] = curve[test]
        for k in range(tests):
            columns[test, k + 1] = root[test, k]
    _walk_times(links, columns, forces)
    rises = np.zeros(columns.shape[1])
    own = _add_students(links, sites, forces, weight, sums, rises, np.empty((4, tests)), columns)
    gain[0] += weight * rises[0] / students
    gain[1] += weight * (own + (rises * rises).sum()) / students**2


@step
def _add_students(
    links: Floats,
    sites: Sites,
    forces: Floats,
    weight: float,
    sums: Floats,
    rises: Floats,
    path: Floats,
    moved: Floats,
) -> float:
    """Gives the summed variance of the students' own gains."""
    (tests, width), own = forces.shape, 0.0
    mean, variance, lean, given_next = path[0], path[1], path[2], path[3]
    for student in range(len(sites.shift)):
        _smooth(links, sites.precision[student], sites.shift[student], path)
        for column in range(0, width, LANES):
            only_first = larger(splat(1.0 - column) - ramp(), splat(0.0))
            carried = splat(0.0)
            for test in range(tests):
                carried = carried + load(forces, test * width + column)
                store(moved, test * width + column, carried * splat(given_next[test]))
                carried = carried * splat(lean[test])
            for test in range(
                tests - 1, -1, -1
            ):  # the last test leans on none, so this starts at 0
                place = test * width + column
                carried = load(moved, place) + splat(lean[test]) * carried
                value = carried + only_first * splat(mean[test])
                store(moved, place, value)
                sums[1, student, test] += weight * total(value * value)
            rise = load(moved, (tests - 1) * width + column) - load(moved, column)
            store(rises, column, load(rises, column) + rise)
        first_with_last = variance[-1]
        for test in range(tests):
            sums[0, student, test] += weight * moved[test, 0]
            sums[1, student, test] += weight * variance[test]
            first_with_last *= lean[test] if test < tests - 1 else 1.0
        own += variance[0] + variance[-1] - 2 * first_with_last
    return own
