"""The probability of each answer in a log, as a function of `own`; and the gradient back.

It starts as the bank's chance of the mark, is conditioned on each earlier answer to the item as
irt/repeats.py says, and then goes through log_blanks.py if its test has blanks. A blank's `chance` is
that of the answer's being wrong, had it been given.
"""

import numpy as np

from ...irt.blanks import LEFT_BLANK, PROPENSITIES, given_blank
from ...irt.maths import Floats
from ...irt.repeats import MOST_RECALLED, chance_of, given_earlier, odds_ratio
from ..jit.compiling import as_index, inlined, not_inlined
from ..jit.lanes import LANES, Lanes, add, clip, larger, load, splat, store, total
from ..repeats import LEAST_LIKELIHOOD, MOST_ODDS, LogOdds, odds_at
from .log_blanks import differentiate_with_blanks, tabulate_with_blanks
from .log_table import (
    OutcomeTable,
    Parameters,
    add_to_item,
    has_blanks,
    may_be_blank,
    own_at,
    theta_by_own,
)
from .rows import Rows, Spans

_NUDGE = 1e-7


@not_inlined
def fill_odds_ratios(consistency: float, table: OutcomeTable) -> None:
    for meeting in range(MOST_RECALLED):
        ratio = odds_ratio(consistency, meeting)
        nudged = odds_ratio(consistency - _NUDGE, meeting)
        log_ratio_by_consistency = np.log(ratio / nudged) / _NUDGE
        table.odds_ratios[meeting, 0] = ratio
        table.odds_ratios[meeting, 1] = 1 / ratio
        table.log_ratios_by_consistency[meeting, 0] = log_ratio_by_consistency
        table.log_ratios_by_consistency[meeting, 1] = -log_ratio_by_consistency


@inlined
def _differ(rows: Rows, row: int, other_row: int) -> int:
    """1 if only one of two rows is a right answer, and 0 if both or neither are."""
    return int((rows.mark[row] == 1) != (rows.mark[other_row] == 1))


@inlined
def _place_in(spans: Spans, earlier_row: int, row: int) -> int:
    """Where an earlier row's values at this row's first node are."""
    return int(spans.start[earlier_row] + spans.first[row] - spans.first[earlier_row])


@inlined
def _run_given(spans: Spans, row: int, meetings: int) -> int:
    """Where a row's chance starts, given only so many of its earlier meetings."""
    if meetings == spans.meetings[row]:
        return int(spans.start[row])
    return int(spans.interim_start[row] + meetings * spans.width[row])


@inlined
def _condition_on_earlier(rows: Rows, spans: Spans, row: int, table: OutcomeTable) -> None:
    """Fill in a row's chances, from the bank's own on."""
    width = spans.width[row]
    meetings = spans.meetings[row]
    earlier_row = row
    for meeting in range(meetings - 1, -1, -1):
        earlier_row = table.earlier_rows[as_index(meeting)] = as_index(rows.parent[earlier_row])
    for meeting in range(meetings):
        earlier_row = as_index(table.earlier_rows[meeting])
        ratio = table.odds_ratios[meeting, _differ(rows, row, earlier_row)]
        earlier = _place_in(spans, earlier_row, row)
        before = _run_given(spans, row, meeting)
        after = _run_given(spans, row, meeting + 1)
        is_after_blank = rows.mark[earlier_row] == LEFT_BLANK
        for node in range(0, width, LANES):
            chance = load(table.chance, before + node)
            given = given_earlier(chance, load(table.chance, earlier + node), ratio)
            if is_after_blank:
                given = given_blank(chance, given, load(table.silent, earlier + node))
            store(table.chance, after + node, larger(given, LEAST_LIKELIHOOD))


@inlined
def tabulate(
    rows: Rows,
    spans: Spans,
    nodes: Floats,
    items: LogOdds,
    parameters: Parameters,
    cell: int,
    table: OutcomeTable,
) -> None:
    """Fill in a cell's likelihoods, and set their derivatives to zero. The `nodes` are of `own`."""
    cells_rows = range(as_index(rows.cell_starts[cell]), rows.cell_starts[cell + 1])
    for row in cells_rows:
        start = spans.start[row]
        width = spans.width[row]
        at_zero, by_own = theta_by_own(rows, parameters, cell, row)
        of_bank = _run_given(spans, row, 0)
        item = rows.item[row]
        is_right = rows.mark[row] == 1
        theta = at_zero + by_own * own_at(nodes, spans.first[row])
        stride = by_own * LANES * (nodes[1] - nodes[0])
        for node in range(0, width, LANES):
            odds, _ = odds_at(items, item, theta)
            store(table.chance, of_bank + node, chance_of(is_right, odds))
            store(table.by_log_chance, start + node, splat(0.0))
            theta += stride

    for row in cells_rows:
        places = range(spans.start[row], spans.start[row] + spans.width[row], LANES)
        _condition_on_earlier(rows, spans, row, table)
        if may_be_blank(rows, items, parameters, cell, row):
            tabulate_with_blanks(rows, spans, nodes, items, parameters, cell, row, table)
        elif has_blanks(parameters, cell, rows.test[row]):  # this is an item's later step
            for propensity in range(len(PROPENSITIES)):
                for place in places:
                    store(table.likelihood[propensity], place, load(table.chance, place))
                    store(table.counts[propensity], place, splat(0.0))
        elif rows.mark[row] == LEFT_BLANK:  # the parameters say that this cannot happen
            for place in places:
                store(table.chance, place, splat(LEAST_LIKELIHOOD))
                store(table.silent, place, splat(0.0))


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
def _back_through_earlier(rows: Rows, spans: Spans, row: int, table: OutcomeTable) -> Lanes:
    """Undo `_condition_on_earlier`, so that the row's `by_log_chance` is in the bank's own chance.

    It adds to the earlier rows' derivatives, and gives terms that sum to that in the consistency.
    """
    start = spans.start[row]
    width = spans.width[row]
    by_consistency = splat(0.0)
    earlier_row = row
    for meeting in range(spans.meetings[row] - 1, -1, -1):
        earlier_row = as_index(rows.parent[earlier_row])
        pair = (as_index(meeting), _differ(rows, row, earlier_row))
        ratio = table.odds_ratios[pair]
        log_ratio_by_consistency = table.log_ratios_by_consistency[pair]
        earlier = _place_in(spans, earlier_row, row)
        before = _run_given(spans, row, meeting)
        after = _run_given(spans, row, meeting + 1)
        is_after_blank = rows.mark[earlier_row] == LEFT_BLANK
        for node in range(0, width, LANES):
            chance = load(table.chance, before + node)
            earlier_chance = load(table.chance, earlier + node)
            given = load(table.chance, after + node)
            by_log_given = load(table.by_log_chance, start + node)
            directly = splat(0.0)
            if is_after_blank:
                # What `given_blank` stored is (1 - silent) given + silent chance.
                silent = load(table.silent, earlier + node)
                by_stored = by_log_given / given
                given = given_earlier(chance, earlier_chance, ratio)
                add(table.by_silent, earlier + node, by_stored * (chance - given))
                by_log_given = by_stored * (1 - silent) * given
                directly = by_stored * silent * chance
            of_chance, of_earlier, of_ratio = _elasticities(chance, earlier_chance, ratio, given)
            store(table.by_log_chance, start + node, by_log_given * of_chance + directly)
            add(table.by_log_chance, earlier + node, by_log_given * of_earlier)
            by_consistency += by_log_given * of_ratio * log_ratio_by_consistency
    return by_consistency


@inlined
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

    `by_items` is that in logistic items' parameters, or in the table of any others. It has no rows if
    the items are fixed.
    """
    by_consistency = splat(0.0)
    stride = LANES * (nodes[1] - nodes[0])
    for number in range(rows.cell_starts[cell + 1] - 1, rows.cell_starts[cell] - 1, -1):
        row = as_index(number)
        test = as_index(rows.test[row])
        item = rows.item[row]
        start = spans.start[row]
        by_shift = by_fan_of_test = 0.0
        if may_be_blank(rows, items, parameters, cell, row):
            by_shift, by_fan_of_test = differentiate_with_blanks(
                rows, spans, nodes, items, parameters, cell, row, table, gradient, by_items
            )
        elif has_blanks(parameters, cell, test):
            for propensity in range(len(PROPENSITIES)):
                for place in range(start, start + spans.width[row], LANES):
                    add(table.by_log_chance, place, load(table.counts[propensity], place))
        by_consistency += _back_through_earlier(rows, spans, row, table)

        of_bank = _run_given(spans, row, 0)
        sign = 2.0 * (rows.mark[row] == 1) - 1.0
        at_zero, by_own = theta_by_own(rows, parameters, cell, row)
        by_theta = by_fan = splat(0.0)
        own = own_at(nodes, spans.first[row])
        for node in range(0, spans.width[row], LANES):
            theta = at_zero + by_own * own
            _, slope = odds_at(items, item, theta)
            chance = load(table.chance, of_bank + node)
            # Beyond the greatest odds an answer's chance is flat, and so its gradient must be zero.
            is_above_floor = clip(chance * MOST_ODDS - 1.0, 0.0, 1.0)
            by_log_chance = load(table.by_log_chance, start + node) * is_above_floor
            by_log_odds = by_log_chance * sign * (1 - chance)
            by_theta += by_log_odds * slope
            by_fan += by_log_odds * slope * own
            if len(by_items):
                add_to_item(items, item, theta, by_log_odds, by_items)
            own += stride
        by_shift += total(by_theta)
        by_fan_of_test += total(by_fan)
        gradient.mean[cell, test] += by_shift * rows.weight[row]
        gradient.fan[cell, test] += by_fan_of_test * rows.weight[row]
        gradient.topics[as_index(rows.offset_row[row]), test] += by_shift
        for effect in range(rows.predictors.shape[1]):
            gradient.effects[cell, effect] += by_shift * rows.predictors[row, effect]
    gradient.consistency[cell] += total(by_consistency)
