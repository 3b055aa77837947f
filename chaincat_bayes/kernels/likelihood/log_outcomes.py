"""The probability of each answer in a log, as a function of `own`; and the gradient back.

A cell is some students who share all their parameters. Those of them who answered an item alike, at
the same tests, share a row. So the same form twice has six rows an item and cell, however many sat it.
"""

from typing import NamedTuple

import numpy as np

from ...irt.maths import Floats, Ints
from ...irt.repeats import Leaning, Meeting, after_answer, meet, meet_first
from ..jit.compiling import allocating, inlined, kernel, not_inlined
from ..jit.lanes import LANES, Lanes, clip, exp, load, padded, ramp, splat, store, total
from ..repeats import MOST_LOG_ODDS, LogOdds, likelihood_of, log_odds_at, step_back

# Beyond the greatest log odds an answer's likelihood is flat, and so its gradient must be zero.
_OVER_FLOOR = float(np.exp(MOST_LOG_ODDS))


class Parameters(NamedTuple):
    """The likelihood's parameters, each by cell. The same type holds its derivatives in them."""

    mean: Floats  # (cell, test) theta less `own`
    effects: Floats  # (cell, effect)
    spread: Floats
    step: Floats
    departures: Floats
    consistency: Floats


class Rows(NamedTuple):
    """Answers, each with its history. They go cell by cell, and a parent comes before its children."""

    item: Ints
    mark: Ints
    test: Ints
    parent: Ints  # the row of the previous meeting with the item, or -1
    predictors: Floats  # (row, effect)
    cell_starts: Ints  # (cell + 1,) the first row of each
    of_answer: Ints  # (student, test, position) its row, or -1


class Spans(NamedTuple):
    """The nodes at which each row is needed, and its place in its cell's table."""

    first: Ints
    width: Ints  # a multiple of LANES
    start: Ints
    is_parent: Ints


class OutcomeTable(NamedTuple):
    """One cell's rows at their nodes, laid out by the `Spans`."""

    likelihood: Floats  # of the row's mark
    counts: Floats  # how many students gave it from the node, a posteriori
    sharpening: Floats
    leaning: Leaning  # after the answer, for the rows that are parents
    by_leaning: Leaning  # the log likelihood's derivatives in that


@kernel
def previous_meetings(asked: Ints) -> Ints:
    """For each answer, that of the same student and item before it, or -1.

    `asked` is by student and place. Answers are counted through the whole of it.
    """
    students, places = asked.shape
    previous = np.full(students * places, -1)
    latest = np.full(asked.max() + 1, -1)
    for student in range(students):
        for place, item in enumerate(asked[student]):
            if item >= 0:
                if latest[item] >= student * places:
                    previous[student * places + place] = latest[item]
                latest[item] = student * places + place
    return previous


@kernel
def find_spans(rows: Rows, first: Ints, width: Ints) -> Spans:
    """A row spans the windows of all its students, which start at `first`."""
    count = len(rows.item)
    low = np.full(count, np.iinfo(np.int32).max)
    end = np.full(count, 0)
    for student in range(len(first)):
        for row in rows.of_answer[student].flat:
            if row >= 0:
                low[row] = min(low[row], first[student])
                end[row] = max(end[row], first[student] + width[student])
    spans = Spans(low, np.full(count, 0), np.full(count, 0), np.full(count, 0))
    for row in range(count - 1, -1, -1):
        spans.width[row] = padded(max(end[row] - low[row], 0))
        parent = rows.parent[row]
        if parent >= 0:  # padding may have made the child reach further than its parent
            end[parent] = max(end[parent], low[row] + spans.width[row])
            spans.is_parent[parent] = 1
    for cell in range(len(rows.cell_starts) - 1):
        for row in range(rows.cell_starts[cell] + 1, rows.cell_starts[cell + 1]):
            spans.start[row] = spans.start[row - 1] + spans.width[row - 1]
    return spans


@allocating
def empty_table(rows: Rows, spans: Spans) -> OutcomeTable:
    """A table that is large enough for any one cell."""
    size = 0
    for end in rows.cell_starts:
        if end > 0:
            size = max(size, spans.start[end - 1] + spans.width[end - 1])
    table = np.empty((7, size))
    return OutcomeTable(
        table[0], table[1], table[2], Leaning(table[3], table[4]), Leaning(table[5], table[6])
    )


@inlined
def _theta_at_first_node(
    rows: Rows, spans: Spans, nodes: Floats, parameters: Parameters, cell: int, row: int
) -> float:
    """own + mean + effects . predictors"""
    theta = nodes[0] + (nodes[1] - nodes[0]) * spans.first[row]
    theta += parameters.mean[cell, rows.test[row]]
    for effect in range(rows.predictors.shape[1]):
        theta += parameters.effects[cell, effect] * rows.predictors[row, effect]
    return float(theta)


@inlined
def _place_in_parent(rows: Rows, spans: Spans, row: int) -> int:
    """Where the parent's values at this row's first node are, or -1 for a first meeting."""
    parent = rows.parent[row]
    return int(spans.start[parent] + spans.first[row] - spans.first[parent] if parent >= 0 else -1)


@inlined
def _load_leaning(leanings: Leaning, place: int) -> Leaning:
    return Leaning(load(leanings.mean, place), load(leanings.variance, place))


@inlined
def _store_leaning(leanings: Leaning, place: int, leaning: Leaning) -> None:
    store(leanings.mean, place, leaning.mean)
    store(leanings.variance, place, leaning.variance)


@not_inlined
def tabulate(
    rows: Rows,
    spans: Spans,
    nodes: Floats,
    items: LogOdds,
    parameters: Parameters,
    cell: int,
    table: OutcomeTable,
) -> None:
    """Fill in a cell's likelihoods, and set its counts to zero. The `nodes` are of `own`."""
    spacing = nodes[1] - nodes[0]
    consistency = parameters.consistency[cell]
    for row in range(rows.cell_starts[cell], rows.cell_starts[cell + 1]):
        before = _place_in_parent(rows, spans, row)
        lowest = _theta_at_first_node(rows, spans, nodes, parameters, cell, row)
        item = rows.item[row]
        mark = rows.mark[row]
        start = spans.start[row]
        is_parent = spans.is_parent[row]
        for node in range(0, spans.width[row], LANES):
            log_odds, _ = log_odds_at(items, item, lowest + spacing * (ramp() + node))
            if before >= 0:
                leaning = _load_leaning(table.leaning, before + node)
                meeting = meet(log_odds, leaning, consistency)
            else:
                leaning = Leaning(splat(0.0), splat(consistency))
                meeting = meet_first(log_odds)
            store(table.likelihood, start + node, likelihood_of(meeting, mark))
            store(table.sharpening, start + node, meeting.sharpening)
            store(table.counts, start + node, splat(0.0))
            if is_parent:
                _store_leaning(table.leaning, start + node, after_answer(leaning, meeting, mark))
                _store_leaning(table.by_leaning, start + node, Leaning(splat(0.0), splat(0.0)))


@inlined
def _add_to_item(
    items: LogOdds, item: int, theta: Lanes, by_log_odds: Lanes, by_items: Floats
) -> None:
    """The chain rule, through log odds = log(c + exp(a theta + intercept)) - log(1 - c)."""
    a = items.logistic[item, 0]
    guessing = items.logistic[item, 2]
    by_logit = by_log_odds
    if guessing > 0:
        odds = exp(a * theta + items.logistic[item, 1])
        by_sum = by_log_odds / (guessing + odds)
        by_logit = by_sum * odds
        by_items[item, 2] += total(by_sum + by_log_odds * (1 / (1 - guessing)))
    by_items[item, 0] += total(by_logit * theta)
    by_items[item, 1] += total(by_logit)


@not_inlined
def differentiate(
    rows: Rows,
    spans: Spans,
    nodes: Floats,
    items: LogOdds,
    parameters: Parameters,
    cell: int,
    table: OutcomeTable,
    gradient: Parameters,
    by_items: Floats,
) -> None:
    """Add the gradient of a cell's sum of counts * log likelihood (Bock and Aitkin 1981).

    `by_items` is that in logistic items' parameters. It has no rows if the items are fixed.
    """
    spacing = nodes[1] - nodes[0]
    consistency = parameters.consistency[cell]
    by_consistency = splat(0.0)
    for row in range(rows.cell_starts[cell + 1] - 1, rows.cell_starts[cell] - 1, -1):
        before = _place_in_parent(rows, spans, row)
        lowest = _theta_at_first_node(rows, spans, nodes, parameters, cell, row)
        item = rows.item[row]
        mark = rows.mark[row]
        start = spans.start[row]
        is_parent = spans.is_parent[row]
        by_theta = splat(0.0)
        for node in range(0, spans.width[row], LANES):
            theta = lowest + spacing * (ramp() + node)
            log_odds, slope = log_odds_at(items, item, theta)
            likelihood = load(table.likelihood, start + node)
            right = likelihood if mark else 1.0 - likelihood
            is_above_floor = clip(likelihood * _OVER_FLOOR - 1.0, 0.0, 1.0)
            by_log_odds = load(table.counts, start + node) * (mark - right) * is_above_floor
            if before >= 0 or is_parent:
                leaning = Leaning(splat(0.0), splat(consistency))
                if before >= 0:
                    leaning = _load_leaning(table.leaning, before + node)
                by_after = Leaning(splat(0.0), splat(0.0))
                if is_parent:
                    by_after = _load_leaning(table.by_leaning, start + node)
                sharpening = load(table.sharpening, start + node)
                logit = (log_odds + leaning.mean) * sharpening
                meeting = Meeting(right, 1.0 - right, logit, sharpening)
                by_log_odds, by_before, directly = step_back(
                    meeting, leaning.variance, mark, by_log_odds, by_after
                )
                by_consistency += directly
                if before >= 0:
                    mean, variance = _load_leaning(table.by_leaning, before + node)
                    summed = Leaning(mean + by_before.mean, variance + by_before.variance)
                    _store_leaning(table.by_leaning, before + node, summed)
                else:
                    by_consistency += by_before.variance  # a leaning starts with that variance
            by_theta += by_log_odds * slope
            if len(by_items):
                _add_to_item(items, item, theta, by_log_odds, by_items)
        by_shift = total(by_theta)
        gradient.mean[cell, rows.test[row]] += by_shift
        for effect in range(rows.predictors.shape[1]):
            gradient.effects[cell, effect] += by_shift * rows.predictors[row, effect]
    gradient.consistency[cell] += total(by_consistency)
