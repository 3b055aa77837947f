"""The parameters of a log's likelihood, and the table of its answers by node."""

from typing import NamedTuple

import numpy as np

from ...irt.blanks import PROPENSITIES, Omissions
from ...irt.maths import Floats, Ints
from ...irt.repeats import MOST_RECALLED
from ..jit.compiling import allocating, as_index, inlined
from ..jit.lanes import Lanes, exp, ramp, scatter_add, total
from ..jit.rows import aligned_empty
from ..repeats import LogOdds, place_in_table
from .rows import Rows, Spans


class Parameters(NamedTuple):
    """The likelihood's parameters, by cell. The same type holds its derivatives in them."""

    mean: Floats  # (cell, test) theta where `own` is 0
    fan: Floats  # (cell, test) what `own` is multiplied by
    omits_unknown: Floats  # (cell, test) 0 at a test with no blanks
    omits_known: Floats  # (cell, test)
    omitting: Floats  # (cell, 4) those that OMITS_SHARED names in irt/blanks.py
    effects: Floats  # (cell, effect)
    spread: Floats
    step: Floats
    departures: Floats
    consistency: Floats
    topics: Floats  # (any, test) the offsets of one class's topics, then of the next class's

    def omissions(self, cell: int = 0) -> Omissions:
        return Omissions(self.omits_unknown[cell], self.omits_known[cell], *self.omitting[cell])


class OutcomeTable(NamedTuple):
    """One cell's rows at their nodes, laid out by the `Spans`."""

    chance: Floats  # given all the earlier meetings; in the interim runs given none, one and so on
    by_log_chance: Floats  # the log likelihood's derivative in the log of the chance given all
    # At a test with no blanks, `chance` and `by_log_chance` serve in place of the next two.
    likelihood: Floats  # (propensity, place) of the row's mark
    counts: Floats  # (propensity, place) how many students gave it from the node, a posteriori
    silent: Floats  # of a blank, as for `given_blank`
    by_silent: Floats
    propensity_ratios: Floats  # (propensity,) what each multiplies the odds of a blank by
    odds_ratios: Floats  # (meeting, whether the two marks differ)
    log_ratios_by_consistency: Floats  # likewise, the derivatives of their logarithms
    earlier_rows: Ints  # (meeting,) of the row in hand


@allocating
def empty_table(rows: Rows, spans: Spans, parameters: Parameters) -> OutcomeTable:
    """A table that is large enough for any one cell."""
    size = with_interim = 0
    for end in rows.cell_starts:
        if end > 0:
            last = end - 1
            size = max(size, spans.start[last] + spans.width[last])
            interim = spans.meetings[last] * spans.width[last]
            with_interim = max(with_interim, spans.interim_start[last] + interim)
    propensities = len(PROPENSITIES) if parameters.omits_unknown.max() > 0 else 0
    # The allocator keeps one block of up to 32 MB for the next call. Several, or a larger one, would
    # go back to the system each time, and that takes longer than filling them in.
    others = 2 * propensities + 3
    block = aligned_empty(1, with_interim + others * size)[0]
    by_place = block[with_interim:].reshape(others, size)
    return OutcomeTable(
        block[:with_interim],
        by_place[0],
        by_place[1 : 1 + propensities],
        by_place[1 + propensities : 1 + 2 * propensities],
        by_place[-2],
        by_place[-1],
        np.empty(len(PROPENSITIES)),
        np.empty((MOST_RECALLED, 2)),
        np.empty((MOST_RECALLED, 2)),
        np.full(MOST_RECALLED, 0),
    )


@inlined
def has_blanks(parameters: Parameters, cell: int, test: int) -> bool:
    """If so, the test's likelihood is summed over the propensities."""
    return bool(parameters.omits_unknown[cell, as_index(test)] > 0)


@inlined
def may_be_blank(rows: Rows, items: LogOdds, parameters: Parameters, cell: int, row: int) -> bool:
    """Only an item's first step can be left blank, as a student who reached the next has answered."""
    is_first_step = 0 <= rows.item[row] < len(items.top_marks)
    return bool(is_first_step and has_blanks(parameters, cell, rows.test[row]))


@inlined
def theta_by_own(rows: Rows, parameters: Parameters, cell: int, row: int) -> tuple[float, float]:
    """The intercept and slope of: base + weight (mean + fan own) + topic + effects . predictors"""
    test = as_index(rows.test[row])
    intercept = rows.base[row] + rows.weight[row] * parameters.mean[cell, test]
    intercept += parameters.topics[as_index(rows.offset_row[row]), test]
    for effect in range(rows.predictors.shape[1]):
        intercept += parameters.effects[cell, effect] * rows.predictors[row, effect]
    return float(intercept), float(rows.weight[row] * parameters.fan[cell, test])


@inlined
def own_at(nodes: Floats, node: int) -> Lanes:
    """LANES values from this node on. Padding may take a row past the last of the `nodes`."""
    return nodes[0] + (nodes[1] - nodes[0]) * (ramp() + node)


@inlined
def add_to_item(
    items: LogOdds, item: int, theta: Lanes, by_log_odds: Lanes, by_items: Floats
) -> None:
    """The chain rule, through log odds = log(c + exp(a theta + intercept)) - log(1 - c).

    For items that are looked up, `by_items` is the gradient in their table.
    """
    if not len(items.logistic):
        node, offset, bend, _ = place_in_table(items, theta)
        first = item * items.table.shape[1]
        scatter_add(by_items, node - 1, first, by_log_odds * (bend - 0.5 * offset))
        scatter_add(by_items, node, first, by_log_odds * (1 - 2 * bend))
        scatter_add(by_items, node + 1, first, by_log_odds * (bend + 0.5 * offset))
        return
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
