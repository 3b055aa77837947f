"""A log's answers as rows, and the nodes at which each is needed.

A cell is some students who share all their parameters. Those of them who answered an item alike, at
the same tests, share a row. So the same form twice has few rows an item, however many sat it.
"""

from typing import NamedTuple

import numpy as np

from ...irt.maths import Floats, Ints
from ...irt.repeats import MOST_RECALLED
from ..jit.compiling import allocating, as_index, inlined, kernel
from ..jit.lanes import padded


class Rows(NamedTuple):
    """Answers, each with its history. They go cell by cell, and a parent comes before its children.

    A row is judged at `base` + `weight` * theta. That is theta itself, but for a row that only stands
    for an earlier answer as a later test recalls it: see fitting/recalled.py.
    """

    item: Ints  # with partial credit, the step
    mark: Ints  # 0, 1 or LEFT_BLANK
    test: Ints
    offset_row: Ints  # in `Parameters.topics`
    parent: Ints  # the row of the previous meeting with the item, or -1
    predictors: Floats  # (row, effect)
    base: Floats
    weight: Floats
    cell_starts: Ints  # (cell + 1,) the first row of each
    of_answer: Ints  # (student, test, position) its row, or -1


class Spans(NamedTuple):
    """The nodes at which each row is needed, and its place in its cell's table.

    A row has a run of `width` places there, from `start`. Its chance is also needed as it was before
    each of its earlier `meetings` was allowed for. Those runs come after all the others.
    """

    first: Ints
    width: Ints  # a multiple of LANES
    start: Ints
    meetings: Ints
    interim_start: Ints


@kernel
def previous_meetings(asked: Ints) -> Ints:
    """For each answer, the last that is recalled of the same student and item, or -1.

    `asked` is by student and place. Answers are counted through the whole of it.
    """
    students, places = asked.shape
    previous = np.full(students * places, -1)
    latest = np.full(asked.max() + 1, -1)
    times_met = np.full(asked.max() + 1, 0)
    for student in range(students):
        for place, item in enumerate(asked[student]):
            if item < 0:
                continue
            answer = student * places + place
            last = latest[item]
            is_repeat = last >= student * places
            previous[answer] = last if is_repeat else -1
            times_met[item] = is_repeat * times_met[item] + 1
            if times_met[item] <= MOST_RECALLED:
                latest[item] = answer
    return previous


@allocating
def _empty_rows(count: int, cell_starts: Ints, of_answer: Ints, effects: int) -> Rows:
    item, mark, test, offset_row, parent = np.empty((5, count), np.int64)
    base, weight = np.empty((2, count))
    predictors = np.empty((count, effects))
    return Rows(
        item, mark, test, offset_row, parent, predictors, base, weight, cell_starts, of_answer
    )


@inlined
def _copy_row(rows: Rows, row: int, copies: Rows, place: int) -> None:
    """All but its parent, base and weight."""
    copies.item[place] = rows.item[row]
    copies.mark[place] = rows.mark[row]
    copies.test[place] = rows.test[row]
    copies.offset_row[place] = rows.offset_row[row]
    for effect in range(rows.predictors.shape[1]):
        copies.predictors[place, effect] = rows.predictors[row, effect]


@kernel
def with_recalled(rows: Rows, theta: Floats, mean: Floats, fan: Floats, log_weight: Floats) -> Rows:
    """Just before each repeat of a student who changes much, put copies of its earlier rows.

    Each student must be a cell. The other arguments are the fields of `RoughPaths` in
    fitting/recalled.py, which explains the regression.
    """
    own = (theta - mean) / fan
    earlier = np.full(len(rows.parent), 0)  # how many copies each row needs
    for student in np.flatnonzero(log_weight[:, -1] < 0):
        for row in range(rows.cell_starts[student], rows.cell_starts[student + 1]):
            earlier[row] = earlier[rows.parent[row]] + 1 if rows.parent[row] >= 0 else 0
    new_number = np.append(np.cumsum(earlier + 1) - 1, -1)  # row -1, which is none, stays so
    cell_starts = new_number[rows.cell_starts - 1] + 1
    of_answer = new_number[rows.of_answer.ravel()].reshape(rows.of_answer.shape)
    found = _empty_rows(cell_starts[-1], cell_starts, of_answer, rows.predictors.shape[1])
    weights = np.empty((theta.shape[1], theta.shape[1]))  # by this test and the earlier one
    for cell in range(len(theta)):
        # Classmates have the same weights.
        if cell == 0 or (log_weight[cell] != log_weight[cell - 1]).any():
            weights = np.exp(log_weight[cell].reshape(-1, 1) - log_weight[cell])
        for row in range(as_index(rows.cell_starts[cell]), rows.cell_starts[cell + 1]):
            place = as_index(new_number[row])
            _copy_row(rows, row, found, place)
            found.parent[place] = new_number[rows.parent[row]]
            found.base[place] = 0.0
            found.weight[place] = 1.0
            recalled = row
            for _ in range(earlier[row]):
                found.parent[place] = place - 1
                place = as_index(place - 1)
                recalled = as_index(rows.parent[recalled])
                _copy_row(rows, recalled, found, place)
                found.parent[place] = -1
                then = as_index(rows.test[recalled])
                now = as_index(rows.test[row])
                weight = weights[now, then]
                if_unchanged = mean[cell, then] + fan[cell, then] * own[cell, now]
                found.base[place] = theta[cell, then] - weight * if_unchanged
                found.weight[place] = weight
    return found


@kernel
def find_spans(rows: Rows, first: Ints, width: Ints) -> Spans:
    """A row spans the windows of all its students, which start at `first`, and its children."""
    # A spare last row stands for row -1, which is none. That saves a branch that is hard to predict.
    count = len(rows.item)
    low = np.full(count + 1, np.iinfo(np.int32).max)
    end = np.full(count + 1, 0)
    for student in range(len(first)):
        for row in rows.of_answer[student].flat:
            low[row] = min(low[row], first[student])
            end[row] = max(end[row], first[student] + width[student])
    widths = np.empty_like(end)
    starts = np.empty_like(end)
    meetings = np.empty_like(end)
    interim_starts = np.empty_like(end)
    for row in range(count - 1, -1, -1):
        widths[row] = padded(max(end[row] - low[row], 0))
        parent = rows.parent[row]
        low[parent] = min(low[parent], low[row])
        end[parent] = max(end[parent], low[row] + widths[row])
    meetings[-1] = -1
    for cell in range(len(rows.cell_starts) - 1):
        start = 0
        cells_rows = range(rows.cell_starts[cell], rows.cell_starts[cell + 1])
        for row in cells_rows:
            starts[row] = start
            start += widths[row]
        for row in cells_rows:
            meetings[row] = meetings[rows.parent[row]] + 1
            interim_starts[row] = start
            start += meetings[row] * widths[row]
    return Spans(low[:-1], widths[:-1], starts[:-1], meetings[:-1], interim_starts[:-1])
