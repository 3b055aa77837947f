"""Choose the nodes and windows on which `track` sums the students' paths out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...adaptive.estimates import summarise
from ...fitting.item_tables import log_odds_of
from ...fitting.layout import cell_of, make_layout, spacing_of
from ...irt.items import ItemModel
from ...irt.maths import Floats
from ...irt.quadrature import node_spacing
from ...kernels.jit.rows import padded
from ...kernels.likelihood.growth import Layout
from ...kernels.likelihood.log_outcomes import Parameters
from ...kernels.likelihood.paths import add_posteriors
from ...kernels.repeats import LogOdds

_FINEST = 0.02
_NEGLIGIBLE = 1e-4  # of a theta's posterior, left outside its window
_LAYOUT_ERROR = 0.1  # the SD, over draws, of the log likelihood's error
_CUBIC_MARGIN = 3  # the nodes that `add_posteriors` adds to a window


class GrowthDraw(NamedTuple):
    """One draw of everything but the students."""

    parameters: Parameters
    items: ItemModel

    @property
    def log_odds(self) -> LogOdds:
        return log_odds_of(self.items)


class Smoothed(NamedTuple):
    weights: Floats  # (student, test, node) each posterior, averaged over the draws
    lowest: Floats  # (student, test) the value at its first node
    departs: Floats  # (student,) the probability
    log_likelihood: Floats  # (draw,)


def smooth(layout: Layout, draws: Sequence[GrowthDraw], of_theta: bool = False) -> Smoothed:
    """The posteriors of `own`, or of theta."""
    windows = layout.windows
    cell = cell_of(layout)
    spacing = spacing_of(layout)
    means = np.array([draw.parameters.mean for draw in draws]) * of_theta
    least = means.min(axis=0)
    moved_by = (means - least) / spacing
    nodes = windows.width.max() + int(moved_by.max()) + _CUBIC_MARGIN
    summed = np.zeros((*layout.rows.of_answer.shape[:2], padded(nodes)))
    departs = np.zeros(len(cell))
    log_likelihood = [
        add_posteriors(layout, draw.log_odds, draw.parameters, moved, summed, departs)
        for draw, moved in zip(draws, moved_by, strict=True)
    ]
    lowest = windows.nodes[windows.first, None] - spacing + least[cell]
    return Smoothed(summed / len(draws), lowest, departs / len(draws), np.array(log_likelihood))


def fitted_layout(wide: Layout, draws: Sequence[GrowthDraw], slack: float = 1.0) -> Layout:
    """The smallest layout that serves these draws. `slack` makes it larger and finer."""
    apart = spacing_of(wide)
    weights, lowest, *_ = smooth(wide, draws)
    below = np.cumsum(weights, axis=-1)
    low = lowest + apart * (below > _NEGLIGIBLE).argmax(axis=-1)
    high = lowest + apart * (below > 1 - _NEGLIGIBLE).argmax(axis=-1)
    one_draw = smooth(wide, draws[:1]).weights
    sd = np.maximum(summarise(one_draw, 0.0, apart, 0.9).sd, apart / 2)
    margin = 2 * (slack - 1) * sd

    spread = np.quantile([draw.parameters.spread.min() for draw in draws], 0.1)
    steepest = np.mean([draw.items.a for draw in draws], axis=0).max()
    # A step keeps its variance on any nodes, so only the posteriors set the spacing.
    spacing = node_spacing(min(spread, sd.min()), steepest, sds_apart=1.4)
    ends = ((low - margin).min(axis=1), (high + margin).max(axis=1))
    spacing = max(spacing, _FINEST) / slack
    return make_layout(wide.rows, cell_of(wide), wide.windows.gaps, *ends, spacing)


def is_accurate(layout: Layout, larger: Layout, draws: Sequence[GrowthDraw]) -> bool:
    """Whether the larger layout would weigh these draws in nearly the same way."""
    error = smooth(layout, draws).log_likelihood - smooth(larger, draws).log_likelihood
    return bool(error.std() < _LAYOUT_ERROR)
