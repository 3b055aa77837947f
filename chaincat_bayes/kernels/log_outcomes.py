"""The probability of every answer in a log, as a function of `own`; and the gradient back.

A cell is the students who have the same expected theta. Those of them who answered an item alike at the
same tests share a row. So the same form twice has six rows an item and cell, however many sat it.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats, Ints
from ..irt.repeats import Habits, Leaning, Meeting, after_answer, meet, meet_first
from .compiling import inlined, kernel, not_inlined
from .lanes import LANES, Lanes, load, splat, store, total
from .repeats import LogOdds, likelihood_of, log_odds_at, step_back

_BLOCK = 20_000  # values


class Outcomes(NamedTuple):
    """The distinct answers, each with its history. Arrays are by row.

    Rows go cell by cell, and parents come first.
    """

    item: Ints
    mark: Ints
    test: Ints
    cell: Ints
    parent: Ints  # the row of the previous meeting with the item, or -1
    first: Ints  # the first node that any of its students needs
    width: Ints  # the number of nodes, a multiple of LANES
    start: Ints  # where its values start, counting through all rows'
    leaning_start: Ints  # the same among the rows that are parents, or -1


class Tabulated(NamedTuple):
    likelihood: Floats  # of each row's mark, at each of its nodes
    sharpening: Floats
    leaning: Leaning  # after the answer, for the rows that are parents


class Gradient(NamedTuple):
    mean: Floats  # (cell, test)
    habits: Floats  # consistency and practice
    table: Floats  # (item, node); no rows if the items are fixed


@kernel
def block_ends(rows: Outcomes) -> Ints:
    """0, and the row after each block. A block is whole cells, and is small enough for the cache."""
    ends = [0]
    for row in range(1, len(rows.cell)):
        if rows.cell[row] != rows.cell[row - 1] and rows.start[row] - rows.start[ends[-1]] > _BLOCK:
            ends.append(row)
    ends.append(len(rows.cell))
    return np.array(ends)


@kernel
def rows_between(rows: Outcomes, first_row: int, end: int) -> Outcomes:
    """A block, numbered and laid out from 0."""
    these = slice(first_row, end)
    leaning_start = rows.leaning_start[these].copy()
    is_parent = leaning_start >= 0
    if is_parent.any():
        leaning_start[is_parent] -= leaning_start[is_parent][0]
    return Outcomes(
        rows.item[these].copy(),
        rows.mark[these].copy(),
        rows.test[these].copy(),
        rows.cell[these].copy(),
        np.maximum(rows.parent[these] - first_row, -1),
        rows.first[these].copy(),
        rows.width[these].copy(),
        rows.start[these] - rows.start[first_row],
        leaning_start,
    )


@kernel
def _no_leanings(rows: Outcomes) -> Leaning:
    size = np.where(rows.leaning_start >= 0, rows.width, 0).sum()
    return Leaning(np.zeros(size), np.zeros(size))


@inlined
def _parents_leaning(rows: Outcomes, row: int) -> int:
    """Where the parent's leaning at this row's first node is, or -1 for a first meeting."""
    parent = rows.parent[row]
    return int(
        rows.leaning_start[parent] + rows.first[row] - rows.first[parent] if parent >= 0 else -1
    )


@inlined
def _load_leaning(leanings: Leaning, place: int) -> Leaning:
    return Leaning(load(leanings.mean, place), load(leanings.variance, place))


@inlined
def _store_leaning(leanings: Leaning, place: int, leaning: Leaning) -> None:
    store(leanings.mean, place, leaning.mean)
    store(leanings.variance, place, leaning.variance)


@not_inlined
def _tabulate(
    rows: Outcomes, nodes: Floats, items: LogOdds, mean: Floats, habits: Habits, found: Tabulated
) -> None:
    for row in range(len(rows.item)):
        before = _parents_leaning(rows, row)
        shift = mean[rows.cell[row], rows.test[row]] + habits.practice * (before >= 0)
        for node in range(0, rows.width[row], LANES):
            theta = load(nodes, rows.first[row] + node) + shift
            log_odds, _ = log_odds_at(items, rows.item[row], theta)
            if before >= 0:
                leaning = _load_leaning(found.leaning, before + node)
                meeting = meet(log_odds, leaning, habits.consistency)
            else:
                leaning = Leaning(splat(0.0), splat(habits.consistency))
                meeting = meet_first(log_odds)
            store(found.likelihood, rows.start[row] + node, likelihood_of(meeting, rows.mark[row]))
            store(found.sharpening, rows.start[row] + node, meeting.sharpening)
            if rows.leaning_start[row] >= 0:
                after = after_answer(leaning, meeting, rows.mark[row])
                _store_leaning(found.leaning, rows.leaning_start[row] + node, after)


@kernel
def tabulate(
    rows: Outcomes, nodes: Floats, items: LogOdds, mean: Floats, habits: Habits
) -> Tabulated:
    """At theta = own + `mean`, which is by cell and test. The `nodes` are of own."""
    size = rows.start[-1] + rows.width[-1]
    found = Tabulated(np.empty(size), np.empty(size), _no_leanings(rows))
    _tabulate(rows, nodes, items, mean, habits, found)
    return found


@inlined
def _add_to_table(
    items: LogOdds, item: int, theta: Lanes, by_log_odds: Lanes, table: Floats, scratch: Floats
) -> None:
    """Share each lane's derivative between the two nodes that its log odds came from."""
    position = (theta - items.origin) * (1 / items.spacing)
    if table.shape[1] == 2:
        table[item, 0] += total(by_log_odds * (1.0 - position))
        table[item, 1] += total(by_log_odds * position)
        return
    store(scratch, 0, position)
    store(scratch, LANES, by_log_odds)
    for lane in range(LANES):
        node = min(max(int(np.floor(scratch[lane])), 0), table.shape[1] - 2)
        table[item, node] += scratch[LANES + lane] * (node + 1 - scratch[lane])
        table[item, node + 1] += scratch[LANES + lane] * (scratch[lane] - node)


@not_inlined
def _differentiate(
    rows: Outcomes,
    nodes: Floats,
    items: LogOdds,
    mean: Floats,
    habits: Habits,
    tabulated: Tabulated,
    counts: Floats,
    by_leanings: Leaning,
    gradient: Gradient,
    scratch: Floats,
) -> None:
    by_consistency = by_practice = splat(0.0)
    for row in range(len(rows.item) - 1, -1, -1):
        before = _parents_leaning(rows, row)
        shift = mean[rows.cell[row], rows.test[row]] + habits.practice * (before >= 0)
        mark = rows.mark[row]
        by_shift = splat(0.0)
        for node in range(0, rows.width[row], LANES):
            theta = load(nodes, rows.first[row] + node) + shift
            log_odds, slope = log_odds_at(items, rows.item[row], theta)
            leaning = Leaning(splat(0.0), splat(habits.consistency))
            if before >= 0:
                leaning = _load_leaning(tabulated.leaning, before + node)
            likelihood = load(tabulated.likelihood, rows.start[row] + node)
            sharpening = load(tabulated.sharpening, rows.start[row] + node)
            right = likelihood if mark else 1.0 - likelihood
            meeting = Meeting(
                right, 1.0 - right, (log_odds + leaning.mean) * sharpening, sharpening
            )

            by_logit = load(counts, rows.start[row] + node) * (mark - right)
            by_after = Leaning(splat(0.0), splat(0.0))
            if rows.leaning_start[row] >= 0:
                by_after = _load_leaning(by_leanings, rows.leaning_start[row] + node)
            by_log_odds, by_before, directly = step_back(
                meeting, leaning.variance, mark, by_logit, by_after
            )
            by_consistency += directly
            by_shift += by_log_odds * slope
            if before >= 0:
                siblings = _load_leaning(by_leanings, before + node)
                summed = Leaning(
                    siblings.mean + by_before.mean, siblings.variance + by_before.variance
                )
                _store_leaning(by_leanings, before + node, summed)
            else:
                by_consistency += by_before.variance  # a leaning starts with that variance
            if len(gradient.table):
                _add_to_table(items, rows.item[row], theta, by_log_odds, gradient.table, scratch)
        gradient.mean[rows.cell[row], rows.test[row]] += total(by_shift)
        if before >= 0:
            by_practice += by_shift
    gradient.habits[0] += total(by_consistency)
    gradient.habits[1] += total(by_practice)


@kernel
def differentiate(
    rows: Outcomes,
    nodes: Floats,
    items: LogOdds,
    mean: Floats,
    habits: Habits,
    tabulated: Tabulated,
    counts: Floats,
    gradient: Gradient,
) -> None:
    """Add the gradient of the sum of counts * log likelihood (Bock and Aitkin 1981).

    `counts` are how many students gave each outcome from each node, a posteriori.
    """
    by_leanings = _no_leanings(rows)
    scratch = np.empty(2 * LANES)
    _differentiate(
        rows, nodes, items, mean, habits, tabulated, counts, by_leanings, gradient, scratch
    )
