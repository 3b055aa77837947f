"""Lay a log out for the hierarchical model's likelihood: its rows of answers, and its nodes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data.attendance import PATTERNS, Flags
from ..data.errors import InputError
from ..data.log import Answers
from ..irt.blanks import LEFT_BLANK, OMITS_BY_TEST
from ..irt.cohorts import EFFECTS
from ..irt.hierarchical import Circumstances, Effect, HierarchicalPriors, effects
from ..irt.maths import Floats, Ints, Tensor
from ..irt.topics import Topics
from ..kernels.jit.rows import padded
from ..kernels.likelihood.growth import Layout, Windows
from ..kernels.likelihood.rows import Rows, find_spans, previous_meetings
from .recalled import RoughPaths, with_recalled

_MAX_NUMBERS = 400_000_000
# The base of a recalled row is rounded to this, so that students share rows. That adds an error
# of about 0.07 to the earlier theta, and so of about 0.02 to the estimate of today's.
_BASE_GRAIN = 0.25
_TAKEN_NAMES = {*HierarchicalPriors._fields, *PATTERNS, *EFFECTS, *OMITS_BY_TEST}
_TAKEN_NAMES |= {"theta", "gain", "topic"}
_TAKEN_NAMES.remove("practice")


class Answered(NamedTuple):
    """Some students' answers, each by student, test and position."""

    asked: Ints  # the item, or -1
    marks: Ints  # 0, 1 or LEFT_BLANK
    previous: Ints  # the flat index of the student's previous answer to the item, or -1
    offset_row: Ints  # in `Parameters.topics`

    @classmethod
    def of(cls, asked: Ints, right: Ints, recalls: bool, left_blank: Ints | None = None) -> Self:
        """Unless it `recalls`, every answer is a first meeting. Blanks come after a test's answers."""
        asked, right = Answers(asked, right).with_blanks(left_blank)
        asked = asked.astype(np.int64)
        previous = np.full(asked.size, -1)
        if recalls and asked.size:
            previous = previous_meetings(asked.reshape(len(asked), -1))
        offset_row = np.zeros_like(asked)
        return cls(asked, right.astype(np.int64), previous.reshape(asked.shape), offset_row)

    def with_topics(self, topics: Topics, in_class: Ints) -> Self:
        """Each class has its own offsets for these topics."""
        first_rows = topics.size * in_class[:, None, None]
        return self._replace(offset_row=first_rows + topics.of_item[self.asked])

    @property
    def tests_with_blanks(self) -> Ints:
        return np.flatnonzero(((self.marks == LEFT_BLANK) & (self.asked >= 0)).any(axis=(0, 2)))

    def effects(
        self, item_names: Sequence[str], priors: HierarchicalPriors, tells_practice: Flags
    ) -> dict[str, Effect]:
        """The model's effects on these answers. `tells_practice` is by student."""
        _, tests, length = self.asked.shape
        circumstances = Circumstances(
            test=np.arange(tests)[:, None],
            position=np.arange(length),
            item=self.asked,
            met_before=self.previous >= 0,
            tells_practice=tells_practice[:, None, None],
            item_names=item_names,
        )
        found = effects(circumstances, priors)
        if taken := found.keys() & _TAKEN_NAMES:
            raise ValueError(f"The model has a variable {min(taken)} already. Rename that effect.")
        return found


def rows_by_student(
    answered: Answered, effects: Mapping[str, Effect], paths: RoughPaths | None = None
) -> Rows:
    """Each student is a cell, and each place in the log a row, even if it has no answer."""
    asked = answered.asked
    students, tests, length = asked.shape
    predictors = np.empty((*asked.shape, len(effects)))
    for column, effect in enumerate(effects.values()):
        predictors[..., column] = effect.predictor
    rows = Rows(
        item=asked.ravel(),
        mark=answered.marks.ravel(),
        test=np.tile(np.repeat(np.arange(tests), length), students),
        offset_row=answered.offset_row.ravel(),
        parent=answered.previous.ravel(),
        predictors=predictors.reshape(asked.size, len(effects)),
        base=np.zeros(asked.size),
        weight=np.ones(asked.size),
        cell_starts=np.arange(students + 1) * (tests * length),
        of_answer=np.where(asked >= 0, np.arange(asked.size).reshape(asked.shape), -1),
    )
    return rows if paths is None else with_recalled(rows, paths)


def _distinct(keys: Floats) -> tuple[Ints, Ints]:
    """The first place of each distinct row, and each row's number among those.

    `np.unique` gives the same along an axis, but takes three times as long.
    """
    order = np.lexsort(keys.T[::-1])
    is_first = np.append(True, np.diff(keys[order], axis=0).any(axis=1))
    number = np.empty_like(order)
    number[order] = np.cumsum(is_first) - 1
    return order[is_first], number


def rows_by_cell(
    answered: Answered, effects: Mapping[str, Effect], cell: Ints, paths: RoughPaths | None = None
) -> Rows:
    """Answers share a row if they are alike in cell, item, mark, test, predictors and history."""
    alone = rows_by_student(answered, effects, paths)
    base = _BASE_GRAIN * np.round(alone.base / _BASE_GRAIN) + 0.0  # adding 0 turns -0 to 0
    cell_of_answer = np.repeat(cell, np.diff(alone.cell_starts))
    row = np.full(len(alone.item) + 1, -1)  # by answer; the spare last one is for no parent
    examples = np.empty(0, np.int64)  # by row, one of its answers
    these = np.flatnonzero((alone.item >= 0) & (alone.parent < 0))
    while len(these):  # first meetings, then second meetings, and so on
        keys = [
            cell_of_answer,
            alone.item,
            alone.mark,
            alone.test,
            row[alone.parent],
            alone.predictors,
            base,
            alone.weight,
        ]
        first, number = _distinct(np.column_stack([key[these] for key in keys]))
        row[these] = len(examples) + number
        examples = np.concatenate([examples, these[first]])
        these = np.flatnonzero(np.isin(alone.parent, these))

    order = np.argsort(cell_of_answer[examples], kind="stable")
    examples = examples[order]
    row = np.append(np.argsort(order), -1)[row]
    return Rows(
        item=alone.item[examples],
        mark=alone.mark[examples],
        test=alone.test[examples],
        offset_row=alone.offset_row[examples],
        parent=row[alone.parent[examples]],
        predictors=alone.predictors[examples],
        base=base[examples],
        weight=alone.weight[examples],
        cell_starts=np.searchsorted(cell_of_answer[examples], np.arange(cell.max() + 2)),
        of_answer=row[alone.of_answer],
    )


def as_rows(offsets: Tensor) -> Tensor:
    """Topics' offsets by class, test and topic, as `Parameters.topics` has them."""
    return offsets.swapaxes(-1, -2).reshape((-1, offsets.shape[-2]))


def by_class(rows: Floats, classes: int) -> Floats:
    """The inverse of `as_rows`."""
    return rows.reshape(classes, -1, rows.shape[-1]).mT


def spacing_of(layout: Layout) -> float:
    return float(layout.windows.nodes[1] - layout.windows.nodes[0])


def cell_of(layout: Layout) -> Ints:
    """Each student's cell."""
    sizes = np.diff(layout.windows.cell_starts)
    return np.repeat(np.arange(len(sizes)), sizes)[np.argsort(layout.windows.by_cell)]


def as_arrays(layout: Layout) -> list[NDArray[Any]]:
    """A layout's arrays in one list, as `growth_likelihood` takes them."""
    return [array for part in layout for array in part]


def make_layout(
    rows: Rows, cell: Ints, gaps: Floats, low: Floats, high: Floats, spacing: float
) -> Layout:
    """With windows of `own` that reach from `low` to `high`. Those and `cell` are by student."""
    width = padded(((high - low) / spacing).astype(np.int64) + 2)
    first = np.round((low + high) / (2 * spacing) - (width - 1) / 2).astype(np.int64)
    nodes = spacing * np.arange(first.min(), (first + width).max())
    first -= first.min()
    by_cell = np.argsort(cell, kind="stable")
    cell_starts = np.searchsorted(cell[by_cell], np.arange(len(rows.cell_starts)))
    spans = find_spans(rows, first, width)
    if (
        max(4 * spans.start.max(initial=0), rows.of_answer[..., 0].size * width.max())
        > _MAX_NUMBERS
    ):
        raise InputError("This log is too large for one fit. Take fewer classes at a time.")
    return Layout(Windows(nodes, first, width, gaps, by_cell, cell_starts), rows, spans)
