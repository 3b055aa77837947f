"""The moments of students' thetas and of the class's gains. The notation is gaussian_class.py's."""

from typing import NamedTuple

from ..irt.maths import Floats
from .class_effects import cholesky
from .class_students import DEPARTING, USUAL, Blocks, curve_column, offset_of
from .compiling import inlined, kernel, not_inlined
from .gaussian_class import Path, empty_path, filter_path, own_shifts
from .lanes import LANES, Lanes, LanesArray, highest, lane, lanes_array, splat, total


class Moments(NamedTuple):
    """Sums of weighted means and mean squares, from which a mixture's means and SDs follow."""

    mean: Floats
    square: Floats


class _Workspace(NamedTuple):
    """For `add_moments`, where effects = their mean + root z, and z is standard normal."""

    effects: Floats
    root: LanesArray  # (effect, z), alike in every lane
    path: Path
    shifts: LanesArray  # (test,)
    mean: LanesArray  # (test,) of one block's thetas
    variance: LanesArray  # (test,) given z: the diagonal of C
    loadings: LanesArray  # (test, z) of those thetas on z
    gain_loadings: LanesArray  # (gain, z). This and the next two are sums over the blocks
    gains: LanesArray  # (gain,) their means
    gain_variances: LanesArray  # (gain,) given z


@kernel
def add_moments(
    links: Floats,
    blocks: Blocks,
    effects: Floats,
    covariance: Floats,
    weight: float,
    thetas: Moments,
    gains: Moments,
) -> None:
    """Add the weighted moments of every theta, and of the class's gains, under normal effects."""
    _, tests, size = blocks.design.shape
    root = lanes_array((size, size))
    for row in range(size):
        for column in range(row + 1):
            root[row, column] = splat(covariance[row, column])
    cholesky(root)
    count = len(gains.mean)
    work = _Workspace(
        effects,
        root,
        empty_path(tests),
        shifts=lanes_array((tests,)),
        mean=lanes_array((tests,)),
        variance=lanes_array((tests,)),
        loadings=lanes_array((tests, size)),
        gain_loadings=lanes_array((count, size)),
        gains=lanes_array((count,)),
        gain_variances=lanes_array((count,)),
    )
    _add_students(links, blocks, weight, thetas, work)
    for gain in range(count):
        mean = total(work.gains[gain])
        variance = total(work.gain_variances[gain])
        for z in range(size):
            variance += total(work.gain_loadings[gain, z]) ** 2
        gains.mean[gain] += weight * mean
        gains.square[gain] += weight * (mean**2 + variance)


@inlined
def _smooth(blocks: Blocks, block: int, work: _Workspace) -> None:
    """The smoother of Rauch, Tung and Striebel (1965), on a filtered path."""
    path = work.path
    offset = offset_of(blocks.covariates[block], work.effects, splat(0.0))
    own = variance = splat(0.0)
    for test in range(len(work.mean) - 1, -1, -1):
        gain = path.smoother_gain[test]
        own = path.shift[test] * path.variance_given_next[test] + gain * own
        variance = path.variance_given_next[test] + gain * gain * variance
        work.mean[test] = work.effects[curve_column(blocks, test)] + offset + own
        work.variance[test] = variance


@inlined
def _find_loadings(blocks: Blocks, block: int, work: _Workspace) -> None:
    """Theta's loadings on z: the curve's and the offset's, less C P D root. The path is filtered."""
    tests, size = work.loadings.shape
    path = work.path
    for z in range(size):
        carried = splat(0.0)
        for test in range(tests):  # forward elimination
            design = blocks.design[block, test]
            on_z = splat(0.0)
            for effect in range(z, curve_column(blocks, test) + 1):  # the root is triangular
                on_z += design[effect] * work.root[effect, z]
            carried += blocks.precision[block, test] * on_z
            work.loadings[test, z] = carried * path.variance_given_next[test]
            carried *= path.smoother_gain[test]
        of_offset = offset_of(blocks.covariates[block], work.root[:, z], splat(0.0))
        for test in range(tests - 1, -1, -1):  # back substitution; the last gain is 0
            carried = work.loadings[test, z] + path.smoother_gain[test] * carried
            work.loadings[test, z] = work.root[curve_column(blocks, test), z] + of_offset - carried


@inlined
def _add_thetas(student: Lanes, weight: Lanes, work: _Workspace, thetas: Moments) -> None:
    tests, size = work.loadings.shape
    for test in range(tests):
        mean = work.mean[test]
        square = mean * mean + work.variance[test]
        for z in range(size):
            square += work.loadings[test, z] * work.loadings[test, z]
        for k in range(LANES):
            row = int(lane(student, k))
            thetas.mean[row, test] += lane(weight * mean, k)
            thetas.square[row, test] += lane(weight * square, k)


@inlined
def _variance_of_rise(work: _Workspace) -> Lanes:
    """Of the last `own` less the first."""
    first_with_last = work.variance[-1]
    for test in range(len(work.variance) - 1):
        first_with_last *= work.path.smoother_gain[test]
    return work.variance[0] + work.variance[-1] - 2 * first_with_last


@not_inlined
def _add_students(
    links: Floats, blocks: Blocks, weight: float, thetas: Moments, work: _Workspace
) -> None:
    for block in range(len(blocks.student)):
        own_shifts(blocks, block, work.effects, work.shifts)
        in_gain = blocks.in_gain[block]
        rise_mean = rise_square = splat(0.0)
        for kind in (USUAL, DEPARTING):
            share = blocks.share[block, kind]
            if highest(share) == 0:
                continue
            filter_path(links[kind], blocks.precision[block], work.shifts, work.path)
            _smooth(blocks, block, work)
            _find_loadings(blocks, block, work)
            _add_thetas(blocks.student[block], weight * share, work, thetas)

            rise = work.mean[-1] - work.mean[0]
            rise_mean += share * rise
            rise_square += share * (rise * rise + _variance_of_rise(work))
            for z in range(len(work.root)):
                loading = share * (work.loadings[-1, z] - work.loadings[0, z])
                for gain in range(len(in_gain)):
                    work.gain_loadings[gain, z] += in_gain[gain] * loading
        rise_variance = rise_square - rise_mean * rise_mean
        for gain in range(len(in_gain)):
            work.gains[gain] += in_gain[gain] * rise_mean
            work.gain_variances[gain] += in_gain[gain] * in_gain[gain] * rise_variance
