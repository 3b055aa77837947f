"""Choose the nodes and windows on which students' paths are summed out."""

import numpy as np

from ..data.errors import InputError
from ..data.log import Log
from ..kernels.compiling import Floats
from ..kernels.growth import Lattice, add_posteriors
from ..kernels.lanes import LANES, padded

_FINEST = 0.02
_NEGLIGIBLE = 1e-7  # of a theta's posterior, left outside its window
_MAX_NUMBERS = 400_000_000


def make_lattice(log: Log, low: Floats, high: Floats, spacing: float) -> Lattice:
    """Windows that reach from `low` to `high`, each (student, test)."""
    first = ((low - low.min()) / spacing).astype(np.int64)
    width = LANES * (((high - low).max(axis=1) / spacing + 1) // LANES + 1).astype(np.int64)
    if first.size * width.max() > _MAX_NUMBERS:
        raise InputError(f"{log.name} is too large to track. Take one class at a time.")
    nodes = low.min() + spacing * np.arange(padded(int((first.max(axis=1) + width).max())))
    asked, right = log.stacked()
    answers = np.where(asked >= 0, 2 * asked.astype(np.int32) + right, -1).astype(np.int32)
    return Lattice(nodes, first, width, answers, log.gaps)


def open_lattice(log: Log, centre: float, spacing: float) -> Lattice:
    """Windows that assume nothing of where a student is."""
    everywhere = np.full((len(log.students), len(log.tests)), float(centre))
    return make_lattice(log, everywhere - 10, everywhere + 10, spacing)


def posteriors(lattice: Lattice, points: Floats) -> Floats:
    """Each theta's posterior in its window, averaged over points in the parameters."""
    summed = np.zeros((*lattice.first.shape, lattice.width.max()))
    for point in points:
        add_posteriors(point, lattice, summed)
    return summed / len(points)


def fitted_lattice(log: Log, wide: Lattice, points: Floats, slack: float = 1.0) -> Lattice:
    """The smallest lattice that serves these points in the parameters. `slack` makes it larger."""
    weights, tests = posteriors(wide, points), len(log.tests)
    nodes, apart = wide.nodes[: weights.shape[-1]], wide.nodes[1] - wide.nodes[0]
    mean = weights @ nodes
    sd = np.sqrt(np.maximum(weights @ nodes**2 - mean**2, apart**2 / 4))
    below = np.cumsum(weights, axis=-1)
    low, high = (nodes[(below > share).argmax(axis=-1)] for share in (_NEGLIGIBLE, 1 - _NEGLIGIBLE))
    margin = apart + 2 * (slack - 1) * sd

    spread, step = np.quantile(points[:, tests : tests + 2], 0.1, axis=0)
    steepest = points[:, tests + 2 :].reshape(len(points), 3, -1)[:, 0].mean(axis=0).max()
    spacing = min(1.2 * step * np.sqrt(wide.gaps.min()), spread, 0.8 * sd.min(), 0.9 / steepest)
    return make_lattice(log, low - margin, high + margin, max(spacing, _FINEST) / slack)


def log_likelihoods(lattice: Lattice, points: Floats) -> Floats:
    scratch = np.zeros((*lattice.first.shape, lattice.width.max()))
    return np.array([add_posteriors(point, lattice, scratch) for point in points])
