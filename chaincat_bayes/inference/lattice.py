"""Choose the nodes and windows on which students' paths are summed out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..adaptive.estimates import summarise
from ..adaptive.memory import log_odds_table
from ..data.errors import InputError
from ..irt.growth import departing_step
from ..irt.items import ItemModel
from ..irt.maths import Floats, Ints
from ..irt.quadrature import node_spacing
from ..irt.repeats import Habits, earlier_meetings
from ..kernels.growth import Walks, Windows, add_posteriors
from ..kernels.lanes import LANES, padded
from ..kernels.log_outcomes import Outcomes, tabulate

_FINEST = 0.02
_NEGLIGIBLE = 1e-4  # of a theta's posterior, left outside its window
_LATTICE_ERROR = 0.1  # the SD, over draws, of the log likelihood's error
_MAX_NUMBERS = 400_000_000
_CUBIC_MARGIN = 3  # the nodes that `add_posteriors` adds to a window


class Answered(NamedTuple):
    """A log as a lattice needs it."""

    name: str
    asked: Ints  # (student, test, position)
    right: Ints
    gaps: Floats
    cell: Ints  # (student,) which row of the means is theirs
    cohort: Ints  # (student,) and which spread
    recalls: bool  # whether a repeat depends on the earlier answers


class Lattice(NamedTuple):
    answered: Answered
    windows: Windows
    outcomes: Outcomes

    @property
    def spacing(self) -> float:
        return float(self.windows.nodes[1] - self.windows.nodes[0])

    def with_marks(self, right: Ints) -> "Lattice":
        nodes, first, width, *_ = self.windows
        return _laid_out(self.answered._replace(right=right), nodes, first, width)


class GrowthDraw(NamedTuple):
    """One draw of everything but the students."""

    mean: Floats  # (cell, test) theta less `own`
    spread: Floats  # (cohort,)
    step: float
    departures: float
    habits: Habits
    items: ItemModel
    item_nodes: Floats  # where their log odds are tabulated

    def kernel_inputs(self, lattice: Lattice) -> tuple[Walks, Windows, Floats]:
        steps = np.array([self.step, departing_step(self.step)])
        walks = Walks(self.spread, steps, self.departures)
        items = log_odds_table(self.items, self.item_nodes)
        found = tabulate(lattice.outcomes, lattice.windows.nodes, items, self.mean, self.habits)
        return walks, lattice.windows, found.likelihood


def _distinct_outcomes(answered: Answered) -> tuple[Ints, Ints]:
    """Each answer's row, in the order of `np.nonzero`; and the first five fields of `Outcomes`."""
    student, test, _ = where = np.nonzero(answered.asked >= 0)
    item = answered.asked[where]
    earlier = earlier_meetings(student, item)[: None if answered.recalls else 0]
    times_met = (earlier >= 0).sum(axis=0)
    row = np.empty(len(item), np.int64)
    rows = np.empty((0, 5), np.int64)
    for times in range(len(earlier) + 1):
        these = times_met == times
        parent = row[earlier[times - 1, these]] if times else np.full(these.sum(), -1)
        fields = [item, answered.right[where], test, answered.cell[student]]
        keys = np.column_stack([*(field[these] for field in fields), parent])
        distinct, number = np.unique(keys, axis=0, return_inverse=True)
        row[these] = len(rows) + number
        rows = np.vstack([rows, distinct])
    by_cell = np.argsort(rows[:, 3], kind="stable")
    new_number = np.append(np.argsort(by_cell), -1)  # no parent stays -1
    rows[:, 4] = new_number[rows[:, 4]]
    return new_number[row], rows[by_cell].T.copy()


def _laid_out(answered: Answered, nodes: Floats, first: Ints, width: Ints) -> Lattice:
    row, (item, mark, test, cell, parent) = _distinct_outcomes(answered)
    student, *_ = where = np.nonzero(answered.asked >= 0)
    # A row spans the windows of all its students.
    row_first = np.full(len(item), len(nodes))
    row_end = np.zeros(len(item), np.int64)
    np.minimum.at(row_first, row, first[student])
    np.maximum.at(row_end, row, (first + width)[student])
    row_width = padded(row_end - row_first)
    for child in np.flatnonzero(parent >= 0)[
        ::-1
    ]:  # and its children's, which padding can lengthen
        needed = row_first[child] + row_width[child] - row_first[parent[child]]
        row_width[parent[child]] = max(row_width[parent[child]], padded(needed))
    if max(4 * row_width.sum(), answered.asked[..., 0].size * width.max()) > _MAX_NUMBERS:
        raise InputError(f"{answered.name} is too large to track. Take fewer classes at a time.")
    start = np.cumsum(row_width) - row_width
    is_parent = np.isin(np.arange(len(item)), parent)
    leaning_start = np.where(is_parent, np.cumsum(row_width * is_parent) - row_width, -1)
    outcomes = Outcomes(item, mark, test, cell, parent, row_first, row_width, start, leaning_start)

    starts = np.full(answered.asked.shape, -1)
    starts[where] = start[row] + first[student] - row_first[row]
    windows = Windows(nodes, first, width, starts, answered.gaps, answered.cohort)
    return Lattice(answered, windows, outcomes)


def make_lattice(answered: Answered, low: Floats, high: Floats, spacing: float) -> Lattice:
    """Windows of `own` that reach from `low` to `high`, each by student."""
    width = padded(((high - low) / spacing).astype(np.int64) + 2)
    start = (low + high - spacing * (width - 1)) / 2
    first = np.round((start - start.min()) / spacing).astype(np.int64)
    spare = LANES * len(answered.gaps) + LANES  # for the rows' padding
    nodes = start.min() + spacing * np.arange((first + width).max() + spare)
    return _laid_out(answered, nodes, first, width)


def open_lattice(answered: Answered, spacing: float) -> Lattice:
    """Windows that assume nothing of where a student is."""
    reach = np.full(len(answered.asked), 9.0)
    return make_lattice(answered, -reach, reach, spacing)


class Smoothed(NamedTuple):
    weights: Floats  # (student, test, node) each posterior, averaged over the draws
    lowest: Floats  # (student, test) the value at its first node
    departs: Floats  # (student,) the probability
    log_likelihood: Floats  # (draw,)


def smooth(lattice: Lattice, draws: Sequence[GrowthDraw], of_theta: bool = False) -> Smoothed:
    """The posteriors of `own`, or of theta."""
    windows = lattice.windows
    cell = lattice.answered.cell
    means = np.array([draw.mean for draw in draws]) * of_theta
    least = means.min(axis=0)
    moved_by = (means - least) / lattice.spacing
    nodes = windows.width.max() + int(moved_by.max()) + _CUBIC_MARGIN
    summed = np.zeros((*windows.starts.shape[:2], padded(nodes)))
    departs = np.zeros(len(cell))
    log_likelihood = [
        add_posteriors(*draw.kernel_inputs(lattice), moved[cell], summed, departs)
        for draw, moved in zip(draws, moved_by, strict=True)
    ]
    lowest = windows.nodes[windows.first, None] - lattice.spacing + least[cell]
    return Smoothed(summed / len(draws), lowest, departs / len(draws), np.array(log_likelihood))


def fitted_lattice(wide: Lattice, draws: Sequence[GrowthDraw], slack: float = 1.0) -> Lattice:
    """The smallest lattice that serves these draws. `slack` makes it larger and finer."""
    weights, lowest, *_ = smooth(wide, draws)
    below = np.cumsum(weights, axis=-1)
    low = lowest + wide.spacing * (below > _NEGLIGIBLE).argmax(axis=-1)
    high = lowest + wide.spacing * (below > 1 - _NEGLIGIBLE).argmax(axis=-1)
    one_draw = smooth(wide, draws[:1]).weights
    sd = np.maximum(summarise(one_draw, 0.0, wide.spacing, 0.9).sd, wide.spacing / 2)
    margin = 2 * (slack - 1) * sd

    spread = np.quantile([draw.spread.min() for draw in draws], 0.1)
    steepest = np.mean([draw.items.a for draw in draws], axis=0).max()
    # A step keeps its variance on any nodes, so only the posteriors set the spacing.
    spacing = node_spacing(min(spread, sd.min()), steepest, sds_apart=1.4)
    ends = ((low - margin).min(axis=1), (high + margin).max(axis=1))
    return make_lattice(wide.answered, *ends, max(spacing, _FINEST) / slack)


def is_accurate(lattice: Lattice, larger: Lattice, draws: Sequence[GrowthDraw]) -> bool:
    """Whether the larger lattice would weigh these draws in nearly the same way."""
    error = smooth(lattice, draws).log_likelihood - smooth(larger, draws).log_likelihood
    return bool(error.std() < _LATTICE_ERROR)
