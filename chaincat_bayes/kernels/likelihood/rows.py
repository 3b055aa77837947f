"""A log's answers as rows, and the nodes at which each is needed.

A cell is some students who share all their parameters. Those of them who answered an item alike, at
the same tests, share a row. So the same form twice has few rows an item, however many sat it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...irt.maths import Floats, Ints
from ...irt.repeats import MOST_RECALLED
from ..jit.compiling import kernel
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

    A row has one run of `width` places there, and one more for each of its earlier `meetings`.
    """

    first: Ints
    width: Ints  # a multiple of LANES
    start: Ints
    meetings: Ints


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


class Copies(NamedTuple):
    """Some rows, numbered anew with copies among them."""

    copied: Ints  # by new row, the old one that it is or stands for
    parent: Ints  # by new row
    cell_starts: Ints
    new_number: Ints  # by old row, with a last -1 for no row
    places: Ints  # by copy, its new row
    cell: Ints  # by copy
    recalled_by: Ints  # by copy, the old row of the repeat that it serves


@kernel
def copy_earlier_rows(parent: Ints, cell_starts: Ints, is_wanted: NDArray[np.bool_]) -> Copies:
    """In each cell that `is_wanted`, put copies of a repeat's earlier rows just before it."""
    earlier = np.full(len(parent), 0)  # how many copies each row needs
    for cell in range(len(is_wanted)):
        for row in range(cell_starts[cell], cell_starts[cell + 1]):
            if is_wanted[cell] and parent[row] >= 0:
                earlier[row] = earlier[parent[row]] + 1
    new_number = np.append(np.cumsum(earlier + 1) - 1, -1)
    copied, new_parent = np.empty((2, len(parent) + earlier.sum()), np.int64)
    places, cell_of_copy, recalled_by = np.empty((3, earlier.sum()), np.int64)
    copies = 0
    for cell in range(len(is_wanted)):
        for row in range(cell_starts[cell], cell_starts[cell + 1]):
            place = new_number[row]
            copied[place] = row
            new_parent[place] = new_number[parent[row]]
            for _ in range(earlier[row]):
                new_parent[place] = place - 1
                place -= 1
                copied[place] = parent[copied[place + 1]]
                new_parent[place] = -1
                places[copies] = place
                cell_of_copy[copies] = cell
                recalled_by[copies] = row
                copies += 1
    new_starts = new_number[cell_starts - 1] + 1
    return Copies(copied, new_parent, new_starts, new_number, places, cell_of_copy, recalled_by)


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
    for row in range(count - 1, -1, -1):
        widths[row] = padded(max(end[row] - low[row], 0))
        parent = rows.parent[row]
        low[parent] = min(low[parent], low[row])
        end[parent] = max(end[parent], low[row] + widths[row])
    meetings[-1] = -1
    for cell in range(len(rows.cell_starts) - 1):
        start = 0
        for row in range(rows.cell_starts[cell], rows.cell_starts[cell + 1]):
            meetings[row] = meetings[rows.parent[row]] + 1
            starts[row] = start
            start += (1 + meetings[row]) * widths[row]
    return Spans(low[:-1], widths[:-1], starts[:-1], meetings[:-1])
