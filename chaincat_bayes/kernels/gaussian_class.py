"""The hierarchical model's students, when each test's evidence is a normal curve.

Such a curve, a site, is exp(shift * x - precision * x^2 / 2), where x = own + design . effects. The
effects are those of class_effects.py. For a test with no repeats, x is theta. So this is a linear
mixed model, and with P the diagonal of a student's precisions, h their shifts and D their designs,

    own | effects ~ N(C (h - P D effects), C),   where C = (Q + P)^-1.

Q is the random walk's precision matrix. It is tridiagonal, and is kept as the walk's `links`: one over
the first value's variance, then one over each step's, and a zero. So

    Q[t, t] = links[t] + links[t + 1]        Q[t, t - 1] = -links[t]

A student counts in part as a usual one and in part as one who departs, each kind with its own links.
"""

from typing import NamedTuple

import numpy as np

from ..irt.growth import departing_step
from ..irt.maths import Floats
from .class_effects import FIRST_COVARIATE, EffectsSite, cholesky
from .compiling import inlined, kernel
from .lanes import LANES, load, splat, store, total

USUAL, DEPARTING = 0, 1


class Students(NamedTuple):
    """Their sites may have tests to come. A precision is zero where a test was not sat."""

    precision: Floats  # (student, test)
    shift: Floats
    design: Floats  # (student, test, effect), padded to a multiple of LANES
    covariates: Floats  # (student, covariate)
    departing: Floats  # (student,) how far each counts as one who departs, from 0 to 1
    in_gain: Floats  # (student, gain) each one's weight in each of the class's mean gains


class Moments(NamedTuple):
    """Sums of weighted means and mean squares, from which a mixture's means and SDs follow."""

    mean: Floats
    square: Floats


class _Path(NamedTuple):
    """One student's `own`, by test."""

    shift: Floats  # after `_filter`, the shift from the tests so far
    mean: Floats
    variance: Floats  # the diagonal of C
    smoother_gain: Floats  # the regression of own[t] on own[t + 1]
    variance_given_next: Floats


@kernel
def _empty_path(tests: int) -> _Path:
    rows = np.empty((5, tests))
    return _Path(rows[0], rows[1], rows[2], rows[3], rows[4])


@kernel
def walk_links(spread: float, step: float, gaps: Floats) -> Floats:
    """By kind of student, the links of a walk over one test more than `gaps`."""
    links = np.zeros((2, len(gaps) + 2))
    links[:, 0] = 1 / spread**2
    for test in range(len(gaps)):
        links[USUAL, test + 1] = 1 / (step**2 * gaps[test])
        links[DEPARTING, test + 1] = 1 / (departing_step(step) ** 2 * gaps[test])
    return links


@inlined
def curve_column(students: Students, test: int) -> int:
    """The effect that is the curve at a test. That test's design has no later column."""
    return int(FIRST_COVARIATE + students.covariates.shape[1] + test)


@inlined
def design_row(students: Students, student: int, test: int) -> int:
    """Where a sitting's design starts, counting through all of them."""
    return int((student * students.design.shape[1] + test) * students.design.shape[2])


@inlined
def expected_theta(students: Students, student: int, test: int, effects: Floats) -> float:
    """Theta less `own`."""
    theta = effects[curve_column(students, test)]
    for k in range(students.covariates.shape[1]):
        theta += students.covariates[student, k] * effects[FIRST_COVARIATE + k]
    return float(theta)


@inlined
def design_times(students: Students, student: int, test: int, effects: Floats) -> float:
    """x less `own`. `effects` is padded like a design."""
    row = design_row(students, student, test)
    sums = splat(0.0)
    for column in range(0, curve_column(students, test) + 1, LANES):
        sums += load(students.design, row + column) * load(effects, column)
    return float(total(sums))


@inlined
def add_outer(
    site: EffectsSite, vectors: Floats, start: int, size: int, shift: float, precision: float
) -> None:
    """Add shift * v and precision * v v' to a site, for the v of this size at `start` in `vectors`."""
    width = site.precision.shape[1]
    for column in range(0, size, LANES):
        part = load(vectors, start + column)
        store(site.shift, column, load(site.shift, column) + shift * part)
        part *= precision
        for row in range(column, size):
            place = row * width + column
            entry = vectors.flat[start + row]
            store(site.precision, place, load(site.precision, place) + entry * part)


@inlined
def _share(students: Students, student: int, kind: int) -> float:
    departing = students.departing[student]
    return float(departing if kind == DEPARTING else 1 - departing)


@inlined
def _filter(links: Floats, precision: Floats, shift: Floats, path: _Path) -> tuple[float, float]:
    """An information filter. Gives two numbers, such that first + log(second) = h' C h + log |Q| |C|.

    The logarithm is left to the caller, who may not need it.
    """
    evidence = 0.0
    determinant = 1.0  # |Q| |C|, since the last logarithm
    filtered_shift = 0.0
    gain = 0.0
    for test in range(len(path.mean)):
        variance = 1 / (links[test] * (1 - gain) + links[test + 1] + precision[test])
        filtered_shift = shift[test] + gain * filtered_shift
        gain = links[test + 1] * variance
        path.shift[test] = filtered_shift
        path.variance_given_next[test] = variance
        path.smoother_gain[test] = gain
        evidence += filtered_shift**2 * variance
        determinant *= links[test] * variance
        if not 1e-100 < determinant < 1e100:
            evidence += np.log(determinant)
            determinant = 1.0
    return evidence, determinant


@inlined
def _log_evidence(links: Floats, precision: Floats, shift: Floats, path: _Path) -> float:
    """(h' C h + log |Q| + log |C|) / 2. It leaves the path filtered."""
    evidence, determinant = _filter(links, precision, shift, path)
    return float(0.5 * (evidence + np.log(determinant)))


@inlined
def _smooth(path: _Path) -> None:
    """The smoother of Rauch, Tung and Striebel (1965), on a filtered path."""
    mean = variance = 0.0
    for test in range(len(path.mean) - 1, -1, -1):
        gain = path.smoother_gain[test]
        mean = path.shift[test] * path.variance_given_next[test] + gain * mean
        variance = path.variance_given_next[test] + gain**2 * variance
        path.mean[test] = mean
        path.variance[test] = variance


@inlined
def add_sites_at_zero(students: Students, tests: int, site: EffectsSite) -> None:
    """Add what the sites would say of the effects were every `own` zero: D' h and D' P D."""
    for student in range(len(students.shift)):
        for test in range(tests):
            row = design_row(students, student, test)
            size = curve_column(students, test) + 1
            shift = students.shift[student, test]
            add_outer(site, students.design, row, size, shift, students.precision[student, test])


@kernel
def sum_students_out(links: Floats, students: Students, site: EffectsSite) -> float:
    """Take D' P C h and D' P C P D from a site that has `add_sites_at_zero`. Gives the log evidence."""
    path = _empty_path(links.shape[1] - 1)
    return _sum_out(links, students, site, path, np.empty(students.design.shape[2]))


@inlined
def _sum_out(
    links: Floats, students: Students, site: EffectsSite, path: _Path, carried: Floats
) -> float:
    """`carried` is the rows of P D, filtered as the shifts are."""
    evidence = 0.0
    for student in range(len(students.shift)):
        precision = students.precision[student]
        for kind in (USUAL, DEPARTING):
            share = _share(students, student, kind)
            if share == 0:
                continue
            evidence += share * _log_evidence(links[kind], precision, students.shift[student], path)
            for column in range(0, len(carried), LANES):
                store(carried, column, splat(0.0))
            gain = 0.0
            for test in range(len(path.mean)):
                row = design_row(students, student, test)
                size = curve_column(students, test) + 1
                for column in range(0, size, LANES):
                    added = precision[test] * load(students.design, row + column)
                    store(carried, column, gain * load(carried, column) + added)
                weight = -share * path.variance_given_next[test]
                add_outer(site, carried, 0, size, weight * path.shift[test], weight)
                gain = path.smoother_gain[test]
    return evidence


@inlined
def _own_shifts(students: Students, student: int, effects: Floats, out: Floats) -> None:
    """out = h - P D effects."""
    for test in range(len(out)):
        explained = design_times(students, student, test, effects)
        out[test] = students.shift[student, test] - students.precision[student, test] * explained


@kernel
def departure_log_bayes_factors(links: Floats, students: Students, effects: Floats) -> Floats:
    """How much likelier each student's sites are if they depart than if they do not."""
    path = _empty_path(links.shape[1] - 1)
    shifts = np.empty(len(path.mean))
    found = np.empty(len(students.shift))
    for student in range(len(found)):
        _own_shifts(students, student, effects, shifts)
        usual = _log_evidence(links[USUAL], students.precision[student], shifts, path)
        departing = _log_evidence(links[DEPARTING], students.precision[student], shifts, path)
        found[student] = departing - usual
    return found


class _Workspace(NamedTuple):
    """For `add_moments`, where effects = their mean + root z, and z is standard normal."""

    effects: Floats
    root: Floats  # (effect, z)
    path: _Path
    shifts: Floats  # (test,)
    loadings: Floats  # (test, z) of one student's thetas on z
    gain_loadings: Floats  # (gain, z)
    gains: Floats  # (gain,) their means
    gain_variances: Floats  # (gain,) given z


@kernel
def add_moments(
    links: Floats,
    students: Students,
    effects: Floats,
    covariance: Floats,
    weight: float,
    thetas: Moments,
    gains: Moments,
) -> None:
    """Add the weighted moments of every theta, and of the class's gains, under normal effects."""
    tests = links.shape[1] - 1
    size = len(covariance)
    width = students.design.shape[2]
    lower = covariance.copy()
    cholesky(lower)
    root = np.zeros((size, width))
    for at in np.ndindex(size, size):
        root[at] = lower[at]
    count = len(gains.mean)
    work = _Workspace(
        effects,
        root,
        _empty_path(tests),
        shifts=np.empty(tests),
        loadings=np.empty((tests, width)),
        gain_loadings=np.zeros((count, width)),
        gains=np.zeros(count),
        gain_variances=np.zeros(count),
    )
    _add_students(links, students, weight, thetas, work)
    for gain in range(count):
        variance = work.gain_variances[gain] + (work.gain_loadings[gain] ** 2).sum()
        gains.mean[gain] += weight * work.gains[gain]
        gains.square[gain] += weight * (work.gains[gain] ** 2 + variance)


@inlined
def _find_loadings(students: Students, student: int, work: _Workspace) -> None:
    """Theta's loadings on z: those of `expected_theta`, less C P D root. The path is filtered."""
    tests, width = work.loadings.shape
    path = work.path
    for column in range(0, len(work.root), LANES):
        carried = splat(0.0)
        for test in range(tests):  # forward elimination
            on_z = splat(0.0)
            for effect in range(column, curve_column(students, test) + 1):  # the root is triangular
                on_z += students.design[student, test, effect] * load(
                    work.root, effect * width + column
                )
            carried += students.precision[student, test] * on_z
            store(work.loadings, test * width + column, carried * path.variance_given_next[test])
            carried *= path.smoother_gain[test]
        of_covariates = splat(0.0)
        for k in range(students.covariates.shape[1]):
            of_covariate = load(work.root, (FIRST_COVARIATE + k) * width + column)
            of_covariates += students.covariates[student, k] * of_covariate
        for test in range(tests - 1, -1, -1):  # back substitution; the last gain is 0
            place = test * width + column
            carried = load(work.loadings, place) + path.smoother_gain[test] * carried
            of_curve = load(work.root, curve_column(students, test) * width + column)
            store(work.loadings, place, of_curve + of_covariates - carried)


@inlined
def _add_students(
    links: Floats, students: Students, weight: float, thetas: Moments, work: _Workspace
) -> None:
    tests, width = work.loadings.shape
    path = work.path
    for student in range(len(students.shift)):
        _own_shifts(students, student, work.effects, work.shifts)
        in_gain = students.in_gain[student]
        rise_mean = rise_square = 0.0
        for kind in (USUAL, DEPARTING):
            share = _share(students, student, kind)
            if share == 0:
                continue
            _filter(links[kind], students.precision[student], work.shifts, path)
            _smooth(path)
            _find_loadings(students, student, work)
            for test in range(tests):
                path.mean[test] += expected_theta(students, student, test, work.effects)
                squares = splat(0.0)
                for column in range(0, len(work.root), LANES):
                    loading = load(work.loadings, test * width + column)
                    squares += loading * loading
                square = path.mean[test] ** 2 + path.variance[test] + total(squares)
                thetas.mean[student, test] += weight * share * path.mean[test]
                thetas.square[student, test] += weight * share * square

            rise = path.mean[-1] - path.mean[0]
            rise_mean += share * rise
            rise_square += share * (rise**2 + _variance_of_rise(path))
            for column in range(0, len(work.root), LANES):
                last = load(work.loadings, (tests - 1) * width + column)
                loading = share * (last - load(work.loadings, column))
                for gain in range(len(in_gain)):
                    summed = load(work.gain_loadings, gain * width + column)
                    store(
                        work.gain_loadings, gain * width + column, summed + in_gain[gain] * loading
                    )
        for gain in range(len(in_gain)):
            work.gains[gain] += in_gain[gain] * rise_mean
            work.gain_variances[gain] += in_gain[gain] ** 2 * (rise_square - rise_mean**2)


@inlined
def _variance_of_rise(path: _Path) -> float:
    """Of the last `own` less the first."""
    first_with_last = path.variance[-1]
    for test in range(len(path.mean) - 1):
        first_with_last *= path.smoother_gain[test]
    return float(path.variance[0] + path.variance[-1] - 2 * first_with_last)
