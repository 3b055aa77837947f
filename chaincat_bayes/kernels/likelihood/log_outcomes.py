"""The probability of each answer in a log, as a function of `own`; and the gradient back.

It starts as the bank's chance of the mark, is conditioned on each earlier answer to the item as
irt/repeats.py says, and then allows for blanks as irt/blanks.py says. A blank's `chance` is that of the
answer's being wrong, had it been given.
"""

from typing import NamedTuple

import numpy as np

from ...irt.blanks import LEFT_BLANK, chance_of_blank, given_blank
from ...irt.maths import Floats, Ints
from ...irt.repeats import MOST_RECALLED, chance_of, given_earlier, odds_ratio
from ..jit.compiling import allocating, inlined, not_inlined
from ..jit.lanes import LANES, Lanes, clip, exp, larger, load, ramp, splat, store, total
from ..repeats import LEAST_LIKELIHOOD, MOST_LOG_ODDS, LogOdds, log_odds_at
from .rows import Rows, Spans

# Beyond the greatest log odds an answer's chance is flat, and so its gradient must be zero.
_OVER_FLOOR = float(np.exp(MOST_LOG_ODDS))
_NUDGE = 1e-7


class Parameters(NamedTuple):
    """The likelihood's parameters, each by cell. The same type holds its derivatives in them."""

    mean: Floats  # (cell, test) theta where `own` is 0
    fan: Floats  # (cell, test) what `own` is multiplied by
    omits_wrong: Floats  # (cell, test)
    omits_right: Floats  # (cell, test)
    effects: Floats  # (cell, effect)
    spread: Floats
    step: Floats
    departures: Floats
    consistency: Floats


class OutcomeTable(NamedTuple):
    """One cell's rows at their nodes, laid out by the `Spans`."""

    likelihood: Floats  # of the row's mark
    counts: Floats  # how many students gave it from the node, a posteriori
    chance: Floats  # given all the earlier meetings; in the next run given one fewer, and so on
    by_log_chance: Floats  # the log likelihood's derivative in the log of the first run
    odds_ratios: Floats  # (meeting,)
    log_ratios_by_consistency: Floats  # (meeting,) the derivatives of their logarithms
    earlier_rows: Ints  # (meeting,) of the row in hand


@allocating
def empty_table(rows: Rows, spans: Spans) -> OutcomeTable:
    """A table that is large enough for any one cell."""
    size = 0
    for end in rows.cell_starts:
        if end > 0:
            last = end - 1
            size = max(size, spans.start[last] + (1 + spans.meetings[last]) * spans.width[last])
    table = np.empty((4, size))
    by_meeting = np.empty((2, MOST_RECALLED))
    earlier_rows = np.full(MOST_RECALLED, 0)
    return OutcomeTable(
        table[0], table[1], table[2], table[3], by_meeting[0], by_meeting[1], earlier_rows
    )


@not_inlined
def fill_odds_ratios(consistency: float, table: OutcomeTable) -> None:
    for meeting in range(MOST_RECALLED):
        ratio = odds_ratio(consistency, meeting)
        nudged = odds_ratio(consistency - _NUDGE, meeting)
        table.odds_ratios[meeting] = ratio
        table.log_ratios_by_consistency[meeting] = np.log(ratio / nudged) / _NUDGE


@inlined
def _theta_by_own(rows: Rows, parameters: Parameters, cell: int, row: int) -> tuple[float, float]:
    """The intercept and slope of: base + weight (mean + fan own) + effects . predictors"""
    test = rows.test[row]
    intercept = rows.base[row] + rows.weight[row] * parameters.mean[cell, test]
    for effect in range(rows.predictors.shape[1]):
        intercept += parameters.effects[cell, effect] * rows.predictors[row, effect]
    return float(intercept), float(rows.weight[row] * parameters.fan[cell, test])


@inlined
def _own_at(nodes: Floats, node: int) -> Lanes:
    """LANES values from this node on. Padding may take a row past the last of the `nodes`."""
    return nodes[0] + (nodes[1] - nodes[0]) * (ramp() + node)


@inlined
def _agree(rows: Rows, row: int, other_row: int) -> bool:
    return bool((rows.mark[row] == 1) == (rows.mark[other_row] == 1))


@inlined
def _ratio_between(rows: Rows, row: int, earlier_row: int, ratio: float) -> float:
    """The odds ratio between two rows' own marks."""
    return ratio if _agree(rows, row, earlier_row) else 1 / ratio


@inlined
def _place_in(spans: Spans, earlier_row: int, row: int) -> int:
    """Where an earlier row's values at this row's first node are."""
    return int(spans.start[earlier_row] + spans.first[row] - spans.first[earlier_row])


@inlined
def _condition_on_earlier(
    rows: Rows, spans: Spans, omits_right: Floats, row: int, table: OutcomeTable
) -> None:
    """Fill in a row's chances, from the bank's own on. `omits_right` is by test."""
    width = spans.width[row]
    meetings = spans.meetings[row]
    earlier_row = row
    for meeting in range(meetings - 1, -1, -1):
        earlier_row = table.earlier_rows[meeting] = rows.parent[earlier_row]
    for meeting in range(meetings):
        earlier_row = table.earlier_rows[meeting]
        ratio = _ratio_between(rows, row, earlier_row, table.odds_ratios[meeting])
        earlier = _place_in(spans, earlier_row, row)
        before = spans.start[row] + (meetings - meeting) * width
        is_after_blank = rows.mark[earlier_row] == LEFT_BLANK
        for node in range(0, width, LANES):
            chance = load(table.chance, before + node)
            given = given_earlier(chance, load(table.chance, earlier + node), ratio)
            if is_after_blank:
                of_blank = load(table.likelihood, earlier + node)
                given = given_blank(chance, given, omits_right[rows.test[earlier_row]] / of_blank)
            store(table.chance, before - width + node, given)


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
    for row in range(rows.cell_starts[cell], rows.cell_starts[cell + 1]):
        test = rows.test[row]
        item = rows.item[row]
        mark = rows.mark[row]
        start = spans.start[row]
        width = spans.width[row]
        at_zero, by_own = _theta_by_own(rows, parameters, cell, row)
        of_bank = start + spans.meetings[row] * width
        for node in range(0, width, LANES):
            own = _own_at(nodes, spans.first[row] + node)
            log_odds, _ = log_odds_at(items, item, at_zero + by_own * own)
            store(table.chance, of_bank + node, chance_of(mark == 1, log_odds))
        _condition_on_earlier(rows, spans, parameters.omits_right[cell], row, table)

        omits_wrong = parameters.omits_wrong[cell, test]
        omits_right = parameters.omits_right[cell, test]
        answered = 1 - (omits_right if mark else omits_wrong)
        for place in range(start, start + width, LANES):
            chance = load(table.chance, place)
            if mark == LEFT_BLANK:
                likelihood = chance_of_blank(chance, omits_wrong, omits_right)
            else:
                likelihood = answered * chance
            store(table.likelihood, place, larger(likelihood, LEAST_LIKELIHOOD))
            store(table.counts, place, splat(0.0))
            store(table.by_log_chance, place, splat(0.0))


@inlined
def _add(values: Floats, place: int, added: Lanes) -> None:
    store(values, place, load(values, place) + added)


@inlined
def _back_through_blanks(
    rows: Rows,
    spans: Spans,
    parameters: Parameters,
    cell: int,
    row: int,
    table: OutcomeTable,
    gradient: Parameters,
) -> None:
    """From a row's counts to its `by_log_chance`, and to the gradient in the rates of blanks."""
    test = rows.test[row]
    mark = rows.mark[row]
    places = range(spans.start[row], spans.start[row] + spans.width[row], LANES)
    omits_wrong = parameters.omits_wrong[cell, test]
    omits_right = parameters.omits_right[cell, test]
    if mark == LEFT_BLANK:
        by_omits_wrong = by_omits_right = splat(0.0)
        for place in places:
            chance = load(table.chance, place)
            by_likelihood = load(table.counts, place) / load(table.likelihood, place)
            _add(table.by_log_chance, place, by_likelihood * (omits_wrong - omits_right) * chance)
            by_omits_wrong += by_likelihood * chance
            by_omits_right += by_likelihood * (1 - chance)
        gradient.omits_wrong[cell, test] += total(by_omits_wrong)
        gradient.omits_right[cell, test] += total(by_omits_right)
        return
    counts = splat(0.0)
    for place in places:
        _add(table.by_log_chance, place, load(table.counts, place))
        counts += load(table.counts, place)
    if mark == 1 and omits_right > 0:
        gradient.omits_right[cell, test] -= total(counts) / (1 - omits_right)
    elif mark == 0 and omits_wrong > 0:
        gradient.omits_wrong[cell, test] -= total(counts) / (1 - omits_wrong)


@inlined
def _elasticities(
    chance: Lanes, earlier_chance: Lanes, ratio: float, given: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """The derivatives of log `given_earlier` in the logarithms of its three arguments.

    They come from its quadratic, (ratio - 1) earlier_chance given^2 - total given + ratio chance = 0.
    """
    total = 1 + (ratio - 1) * (chance + earlier_chance)
    root = total - 2 * (ratio - 1) * earlier_chance * given
    over_root = 1 / root
    chance_over_given = (total + root) * (0.5 / ratio)
    return (
        chance_over_given * (ratio - (ratio - 1) * given) * over_root,
        (ratio - 1) * earlier_chance * (given - 1) * over_root,
        ratio * (1 - given) * (chance_over_given - earlier_chance) * over_root,
    )


@inlined
def _back_through_earlier(
    rows: Rows,
    spans: Spans,
    omits_right: Floats,
    row: int,
    table: OutcomeTable,
    by_omits_right: Floats,
) -> Lanes:
    """Undo `_condition_on_earlier`, so that the row's `by_log_chance` is in the bank's own chance.

    It adds to the earlier rows' derivatives, and gives terms that sum to that in the consistency.
    """
    start = spans.start[row]
    width = spans.width[row]
    by_consistency = splat(0.0)
    earlier_row = row
    for meeting in range(spans.meetings[row] - 1, -1, -1):
        earlier_row = rows.parent[earlier_row]
        ratio = _ratio_between(rows, row, earlier_row, table.odds_ratios[meeting])
        log_ratio_by_consistency = table.log_ratios_by_consistency[meeting]
        if not _agree(rows, row, earlier_row):
            log_ratio_by_consistency *= -1
        earlier = _place_in(spans, earlier_row, row)
        before = start + (spans.meetings[row] - meeting) * width
        is_after_blank = rows.mark[earlier_row] == LEFT_BLANK
        for node in range(0, width, LANES):
            chance = load(table.chance, before + node)
            earlier_chance = load(table.chance, earlier + node)
            given = load(table.chance, before - width + node)
            by_log_given = load(table.by_log_chance, start + node)
            directly = splat(0.0)
            if is_after_blank:
                # What `given_blank` stored is (1 - silent) given + silent chance.
                test = rows.test[earlier_row]
                over_likelihood = 1 / load(table.likelihood, earlier + node)
                silent = omits_right[test] * over_likelihood
                by_stored = by_log_given / given
                given = given_earlier(chance, earlier_chance, ratio)
                by_silent = by_stored * (chance - given)
                by_omits_right[test] += total(by_silent * over_likelihood)
                _add(table.counts, earlier + node, -by_silent * silent)
                by_log_given = by_stored * (1 - silent) * given
                directly = by_stored * silent * chance
            of_chance, of_earlier, of_ratio = _elasticities(chance, earlier_chance, ratio, given)
            store(table.by_log_chance, start + node, by_log_given * of_chance + directly)
            _add(table.by_log_chance, earlier + node, by_log_given * of_earlier)
            by_consistency += by_log_given * of_ratio * log_ratio_by_consistency
    return by_consistency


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
    by_consistency = splat(0.0)
    for row in range(rows.cell_starts[cell + 1] - 1, rows.cell_starts[cell] - 1, -1):
        _back_through_blanks(rows, spans, parameters, cell, row, table, gradient)
        by_consistency += _back_through_earlier(
            rows, spans, parameters.omits_right[cell], row, table, gradient.omits_right[cell]
        )

        test = rows.test[row]
        item = rows.item[row]
        start = spans.start[row]
        of_bank = start + spans.meetings[row] * spans.width[row]
        sign = 1.0 if rows.mark[row] == 1 else -1.0
        at_zero, by_own = _theta_by_own(rows, parameters, cell, row)
        by_theta = by_fan = splat(0.0)
        for node in range(0, spans.width[row], LANES):
            own = _own_at(nodes, spans.first[row] + node)
            theta = at_zero + by_own * own
            _, slope = log_odds_at(items, item, theta)
            chance = load(table.chance, of_bank + node)
            is_above_floor = clip(chance * _OVER_FLOOR - 1.0, 0.0, 1.0)
            by_log_chance = load(table.by_log_chance, start + node) * is_above_floor
            by_log_odds = by_log_chance * sign * (1 - chance)
            by_theta += by_log_odds * slope
            by_fan += by_log_odds * slope * own
            if len(by_items):
                _add_to_item(items, item, theta, by_log_odds, by_items)
        by_shift = total(by_theta)
        gradient.mean[cell, test] += by_shift * rows.weight[row]
        gradient.fan[cell, test] += total(by_fan) * rows.weight[row]
        for effect in range(rows.predictors.shape[1]):
            gradient.effects[cell, effect] += by_shift * rows.predictors[row, effect]
    gradient.consistency[cell] += total(by_consistency)
