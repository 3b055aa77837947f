"""Lay a log out for the hierarchical model's likelihood: its rows of answers, and its nodes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data.attendance import PATTERNS, Flags
from ..data.errors import InputError
from ..data.log import Answers, Log
from ..irt.blanks import LEFT_BLANK, OMITS_BY_TEST
from ..irt.cohorts import EFFECTS
from ..irt.hierarchical import Circumstances, Effect, HierarchicalPriors, effects
from ..irt.maths import Floats, Ints, Tensor
from ..irt.topics import Topics
from ..kernels.jit.rows import padded
from ..kernels.likelihood.growth import Layout, Windows
from ..kernels.likelihood.rows import Rows, find_spans, previous_meetings, with_recalled
from .recalled import RoughPaths

_MAX_NUMBERS = 400_000_000
# The base of a recalled row is rounded to this, so that students share rows. That adds an error
# of about 0.07 to the earlier theta, and so of about 0.02 to the estimate of today's.
_BASE_GRAIN = 0.25
_TAKEN_NAMES = {*HierarchicalPriors._fields, *PATTERNS, *EFFECTS, *OMITS_BY_TEST}
_TAKEN_NAMES |= {"theta", "gain", "topic"}
_TAKEN_NAMES.remove("practice")


class Answered(NamedTuple):
    """Some students' answers, each by student, test and place.

    With partial credit, an answer has a place for each step that it reached (irt/partial_credit.py).
    The first steps keep the answers' positions, and the further steps come after them all.
    """

    asked: Ints  # the step, or -1
    marks: Ints  # 0, 1 or LEFT_BLANK
    previous: Ints  # the flat index of the student's previous answer to the step, or -1
    offset_row: Ints  # in `Parameters.topics`
    item: Ints  # of the step, or -1
    position: Ints  # of the answer

    @classmethod
    def of(
        cls,
        asked: Ints,
        right: Ints,
        recalls: bool,
        left_blank: Ints | None = None,
        top_marks: Ints | None = None,
    ) -> Self:
        """Unless it `recalls`, every answer is a first meeting. Blanks come after a test's answers.

        `top_marks` is by item, if there may be partial credit.
        """
        top_marks = np.ones(1, np.int64) if top_marks is None else top_marks
        item, marks = Answers(asked, right).with_blanks(left_blank, blank_mark(top_marks))
        item = item.astype(np.int64)
        steps: Ints = item
        position: Ints = np.broadcast_to(np.arange(item.shape[-1]), item.shape)
        if top_marks.max() > 1:
            steps, marks, position = _in_steps(item, marks, top_marks)
            item = np.where(steps >= 0, steps % len(top_marks), -1)
        previous = np.full(steps.size, -1)
        if recalls and steps.size:
            previous = previous_meetings(steps.reshape(len(steps), -1))
        by_place = previous.reshape(steps.shape)
        return cls(steps, marks.astype(np.int64), by_place, np.zeros_like(steps), item, position)

    @classmethod
    def in_log(cls, log: Log, recalls: bool = True) -> Self:
        return cls.of(*log.stacked(), recalls, log.left_blank, log.top_marks)

    def with_topics(self, topics: Topics, in_class: Ints) -> Self:
        """Each class has its own offsets for these topics."""
        first_rows = topics.size * in_class[:, None, None]
        return self._replace(offset_row=first_rows + topics.of_item[self.item])

    @property
    def met_before(self) -> Flags:
        """Whether the item was, even if this step of it was not reached then."""
        was_reached = self.previous >= 0
        if self.position.max(initial=0) == self.asked.shape[-1] - 1:  # there are no further steps
            return was_reached
        return np.take_along_axis(was_reached, self.position, axis=-1)

    @property
    def tests_with_blanks(self) -> Ints:
        _, tests, length = self.asked.shape
        blanks = np.flatnonzero((self.marks == LEFT_BLANK) & (self.asked >= 0))
        return np.unique(blanks // length % tests)

    def effects(
        self, item_names: Sequence[str], priors: HierarchicalPriors, tells_practice: Flags
    ) -> dict[str, Effect]:
        """The model's effects on these answers. `tells_practice` is by student."""
        circumstances = Circumstances(
            test=np.arange(self.asked.shape[1])[:, None],
            position=self.position,
            item=self.item,
            met_before=self.met_before,
            tells_practice=tells_practice[:, None, None],
            item_names=item_names,
        )
        found = effects(circumstances, priors)
        if taken := found.keys() & _TAKEN_NAMES:
            raise ValueError(f"The model has a variable {min(taken)} already. Rename that effect.")
        return found


def blank_mark(top_marks: Ints) -> int:
    """What stands for a blank among the items' own marks. With no partial credit it is LEFT_BLANK."""
    return int(top_marks.max()) + 1


def _in_steps(item: Ints, marks: Ints, top_marks: Ints) -> tuple[Ints, Ints, Ints]:
    """The steps that these answers reached, their marks, and the positions of their answers.

    Marks of 2 and 0 on two items with a top mark of 3 give the first step of each, and then the first
    item's second and third. Those have the marks 1, 0, 1, 0 and the positions 0, 1, 0, 0.
    """
    length = item.shape[-1]
    is_blank = marks == blank_mark(top_marks)
    last_reached = np.where((item < 0) | is_blank, 0, np.minimum(marks, top_marks[item] - 1))
    further = range(1, top_marks.max())
    is_reached = np.concatenate([step <= last_reached for step in further], axis=-1)
    # A place in `is_reached` is (step - 1) length + position. The sort keeps those that were reached.
    most_reached = is_reached.sum(axis=-1).max(initial=0)
    reached_first = np.argsort(~is_reached, axis=-1, kind="stable")[..., :most_reached]
    first_steps = np.broadcast_to(np.arange(length), item.shape)
    step, position = np.divmod(np.append(first_steps, length + reached_first, axis=-1), length)

    item, marks, is_blank, last_reached = (
        np.take_along_axis(values, position, axis=-1)
        for values in (item, marks, is_blank, last_reached)
    )
    steps = np.where((item >= 0) & (step <= last_reached), step * len(top_marks) + item, -1)
    return steps, np.where(is_blank, LEFT_BLANK, marks > step), position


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
    return rows if paths is None else with_recalled(rows, *paths)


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
        max(4 * spans.interim_start.max(initial=0), rows.of_answer[..., 0].size * width.max())
        > _MAX_NUMBERS
    ):
        raise InputError("This log is too large for one fit. Take fewer classes at a time.")
    return Layout(Windows(nodes, first, width, gaps, by_cell, cell_starts), rows, spans)
