"""Choose the nodes and windows on which `track` sums the students' paths out."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ....adaptive.estimates import summarise
from ....data.log import Log
from ....data.results import evenly_spread
from ....fitting.item_tables import log_odds_of
from ....fitting.layout import cell_of, make_layout, spacing_of
from ....fitting.recalled import RoughPaths
from ....irt.items import ItemModel
from ....irt.maths import Floats
from ....irt.quadrature import node_spacing
from ....kernels.jit.rows import padded
from ....kernels.likelihood.growth import Layout, Students, without_gradient
from ....kernels.likelihood.log_table import Parameters
from ....kernels.likelihood.paths import add_posteriors
from ....kernels.repeats import LogOdds

_FINEST = 0.02
_FINE = 0.15  # the spacing at which posteriors are measured
_WIDENING = 1.5  # how far past a window they are sought
_SMOOTHING_ERROR = 0.004  # in theta
_NEGLIGIBLE = 1e-4  # of a theta's posterior, left outside its window
_LAYOUT_ERROR = 0.1  # the SD, over draws, of the log likelihood's error
_CUBIC_MARGIN = 3  # the nodes past a window's last that `add_posteriors` may need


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
    spacing: Floats  # (student, test) of its nodes
    departs: Floats  # (student,) the probability


def smooth(layout: Layout, draws: Sequence[GrowthDraw], of_theta: bool = False) -> Smoothed:
    """The posteriors of `own`, or of theta."""
    windows = layout.windows
    cell = cell_of(layout)
    own_spacing = spacing_of(layout)
    first_own = windows.nodes[windows.first, None]
    ones = np.ones(layout.rows.of_answer.shape[:2])

    def fan_of(draw: GrowthDraw) -> Floats:
        return draw.parameters.fan[cell] if of_theta else ones

    def first_of(draw: GrowthDraw) -> Floats:
        """The value at each window's first node."""
        return np.asarray(draw.parameters.mean[cell] * of_theta + fan_of(draw) * first_own)

    mean_fan = reduce(np.add, map(fan_of, draws)) / len(draws)
    spacing = own_spacing * mean_fan
    lowest = reduce(np.minimum, map(first_of, draws)) - 1.001 * spacing

    def moved(draw: GrowthDraw) -> tuple[Floats, Floats]:
        """Where a draw's first nodes lie among the common nodes, and how far apart its nodes are."""
        return (first_of(draw) - lowest) / spacing, fan_of(draw) / mean_fan

    last = windows.width[:, None] - 1
    furthest = max((first + stretch * last).max() for first, stretch in map(moved, draws))
    summed = np.zeros((*ones.shape, padded(int(furthest) + _CUBIC_MARGIN)))
    departs = np.zeros(len(cell))
    for draw in draws:
        add_posteriors(layout, draw.log_odds, draw.parameters, *moved(draw), summed, departs)
    count = len(draws)
    return Smoothed(summed / count, lowest, spacing, departs / count)


def rough_paths(layout: Layout, draw: GrowthDraw) -> RoughPaths:
    """The students' paths given one draw. All of them count as one class."""
    weights, lowest, spacing, *_ = smooth(layout, [draw], of_theta=True)
    theta, sd, *_ = summarise(weights, lowest, spacing, 0.9)
    cell = cell_of(layout)
    parameters = draw.parameters
    step_variance = np.outer(parameters.step[cell] ** 2, layout.windows.gaps)
    sat = layout.rows.of_answer[..., 0] >= 0
    mean, fan = parameters.mean[cell], parameters.fan[cell]
    return RoughPaths.of(theta, sd**2, mean, fan, step_variance, sat, np.zeros_like(cell))


def draws_for_windows(log: Log) -> int:
    """In a large study a student's window varies little from draw to draw, so fewer will do."""
    return int(np.clip(200_000 // log.counts.size, 8, 24))


def enough_to_smooth(draws: Sequence[GrowthDraw], log: Log) -> Sequence[GrowthDraw]:
    """In a large class a student's posterior varies little from draw to draw, so fewer will do.

    How much it varies is judged by the class's mean. More than 250 draws are for small logs only.
    """
    greatest_sd = np.std([draw.parameters.mean for draw in draws], axis=0).max()
    needed = int(np.clip((greatest_sd / _SMOOTHING_ERROR) ** 2, 50, 250))
    count = max(needed, 200_000 // log.counts.size)
    return [draws[number] for number in evenly_spread(len(draws), count)]


def _widened(layout: Layout) -> Layout:
    """With fine nodes, and with windows that reach well past this layout's."""
    nodes, first, width, gaps, *_ = layout.windows
    low = nodes[first] - _WIDENING
    high = nodes[first + width - 1] + _WIDENING
    return make_layout(layout.rows, cell_of(layout), gaps, low, high, _FINE)


def fitted_layouts(rough: Layout, draws: Sequence[GrowthDraw], *slacks: float) -> list[Layout]:
    """A slack of 1 gives the smallest layout that serves these draws. More is larger and finer.

    The posteriors are sought in and around the windows of the `rough` layout.
    """
    wide = _widened(rough)
    apart = spacing_of(wide)
    weights, lowest, *_ = smooth(wide, draws)
    below = np.cumsum(weights, axis=-1)
    low = lowest + apart * (below > _NEGLIGIBLE).argmax(axis=-1)
    high = lowest + apart * (below > 1 - _NEGLIGIBLE).argmax(axis=-1)
    one_draw = smooth(wide, draws[:1]).weights if len(draws) > 1 else weights
    sd = np.maximum(summarise(one_draw, 0.0, apart, 0.9).sd, apart / 2)

    spread = np.quantile([draw.parameters.spread.min() for draw in draws], 0.1)
    steepest = np.mean(
        [draw.items.steepest * draw.parameters.fan.max() for draw in draws], axis=0
    ).max()
    # A step keeps its variance on any nodes, so only the posteriors set the spacing.
    spacing = max(node_spacing(min(spread, sd.min()), steepest, sds_apart=1.4), _FINEST)

    def layout(slack: float) -> Layout:
        margin = 2 * (slack - 1) * sd
        ends = ((low - margin).min(axis=1), (high + margin).max(axis=1))
        return make_layout(wide.rows, cell_of(wide), wide.windows.gaps, *ends, spacing / slack)

    return list(map(layout, slacks))


def _log_likelihood(layout: Layout, draw: GrowthDraw) -> float:
    found = Students.empty(len(layout.windows.first))
    without_gradient(layout, draw.log_odds, draw.parameters, found)
    return float(found.log_likelihood.sum())


def is_accurate(layout: Layout, larger: Layout, draws: Sequence[GrowthDraw]) -> bool:
    """Whether the larger layout would weigh these draws in nearly the same way."""
    errors = [_log_likelihood(layout, draw) - _log_likelihood(larger, draw) for draw in draws]
    return bool(np.std(errors) < _LAYOUT_ERROR)
