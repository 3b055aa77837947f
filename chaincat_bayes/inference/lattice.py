"""Choose the nodes and windows on which students' paths are summed out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..adaptive.estimates import summarise
from ..data.errors import InputError
from ..data.log import Log
from ..irt.growth import Walk
from ..irt.items import ItemModel
from ..irt.maths import Floats, Ints
from ..irt.quadrature import node_spacing
from ..kernels.growth import Lattice, add_posteriors
from ..kernels.lanes import LANES, padded

_FINEST = 0.02
_NEGLIGIBLE = 1e-7  # of a theta's posterior, left outside its window
_MAX_NUMBERS = 400_000_000


class GrowthDraw(NamedTuple):
    """One draw of everything but the students."""

    walk: Walk
    items: ItemModel


def outcomes_of(asked: Ints, right: Ints) -> Ints:
    """Each answer's row in the kernels' tables: 2 * item + mark, or -1 for no answer."""
    return np.where(asked >= 0, 2 * asked.astype(np.int32) + right, -1).astype(np.int32)


def make_lattice(log: Log, low: Floats, high: Floats, spacing: float) -> Lattice:
    """Windows that reach from `low` to `high`, each (student, test)."""
    first = ((low - low.min()) / spacing).astype(np.int64)
    longest_window = (high - low).max(axis=1) / spacing + 1  # in nodes, by student
    width = LANES * (longest_window // LANES + 1).astype(np.int64)
    if first.size * width.max() > _MAX_NUMBERS:
        raise InputError(f"{log.name} is too large to track. Take one class at a time.")
    last_node = int((first.max(axis=1) + width).max())
    nodes = low.min() + spacing * np.arange(padded(last_node))
    return Lattice(nodes, first, width, outcomes_of(*log.stacked()), log.gaps)


def open_lattice(log: Log, centre: float, spacing: float) -> Lattice:
    """Windows that assume nothing of where a student is."""
    everywhere = np.full((len(log.students), len(log.tests)), float(centre))
    return make_lattice(log, everywhere - 10, everywhere + 10, spacing)


def smooth(lattice: Lattice, draws: Sequence[GrowthDraw]) -> tuple[Floats, Floats]:
    """Each theta's posterior in its window, averaged over the draws; and each draw's log likelihood."""
    summed = np.zeros((*lattice.first.shape, lattice.width.max()))
    log_likelihood = [
        add_posteriors(walk, items.table(lattice.nodes), lattice, summed) for walk, items in draws
    ]
    return summed / len(draws), np.array(log_likelihood)


def fitted_lattice(
    log: Log, wide: Lattice, draws: Sequence[GrowthDraw], slack: float = 1.0
) -> Lattice:
    """The smallest lattice that serves these draws. `slack` makes it larger and finer."""
    weights, _ = smooth(wide, draws)
    nodes = wide.nodes[: weights.shape[-1]]
    wide_spacing = nodes[1] - nodes[0]
    sd = np.maximum(summarise(weights, nodes[0], wide_spacing, 0.9).sd, wide_spacing / 2)
    below = np.cumsum(weights, axis=-1)
    low = nodes[(below > _NEGLIGIBLE).argmax(axis=-1)]
    high = nodes[(below > 1 - _NEGLIGIBLE).argmax(axis=-1)]
    margin = wide_spacing + 2 * (slack - 1) * sd

    spread = np.quantile([draw.walk.spread for draw in draws], 0.1)
    step = np.quantile([draw.walk.step for draw in draws], 0.1) * np.sqrt(wide.gaps.min())
    steepest = np.mean([draw.items.a for draw in draws], axis=0).max()
    # A step's probabilities are normalised on the nodes, so it can bear coarser ones than a posterior.
    spacing = node_spacing(min(1.5 * step, spread, sd.min()), steepest, sds_apart=0.8)
    return make_lattice(log, low - margin, high + margin, max(spacing, _FINEST) / slack)
