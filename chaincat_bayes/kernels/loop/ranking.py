"""Find the most informative item without computing every item's information.

Theta is cut into narrow cells, and each cell lists the items from best to worst. Where two items
may swap places inside a cell the list says so, and those few are compared exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...irt.items import fisher_information
from ...irt.maths import Floats, Ints
from ..jit.compiling import inlined, kernel, signed

ITEM, RIVALS = 0, 1


class LogisticItems(NamedTuple):
    """`irt.Logistic` for the two tuned steps of the loop: this ranking, and simulees' answers."""

    a: Floats
    b: Floats
    c: Floats


class Ranking(NamedTuple):
    """The first and last cells stand for all theta outside the table, and rank nothing."""

    origin: float  # where cell 0 would start
    cells_per_unit: float
    pool_start: Ints  # (pool + 1,) a pool is a set of items to choose from; this is its columns
    # (cell, column, ITEM or RIVALS): the items, best first within each pool; and beside each, so as
    # to share its line of the cache, how many of the next columns may beat it.
    table: NDArray[np.uint16]
    ceiling: Floats  # (cell, column) no item from there on has more information


@inlined
def information_at(items: LogisticItems, item: int, theta: float) -> float:
    logit = items.a[item] * (theta - items.b[item])
    return float(fisher_information(items.a[item], logit, items.c[item]))


@kernel
def _rank_pool(
    items: LogisticItems, ranking: Ranking, start: int, order: Ints, bulge: float
) -> None:
    """`order` starts as the pool's items. `bulge` is the most that information exceeds its chord by."""
    size = len(order)
    cell_width = 1 / ranking.cells_per_unit
    left = np.empty(size)  # by rank, the information at the cell's left edge
    right = np.empty(size)  # and at its right edge
    best_after = np.empty(size)  # the greatest of `right` from this rank on
    for rank in range(size):
        right[rank] = information_at(items, order[rank], ranking.origin + cell_width)
    for cell in range(1, len(ranking.table) - 1):
        for rank in range(size):  # insertion sort, as the last cell's order is nearly right
            item = order[rank]
            value = right[rank]
            place = rank
            while place > 0 and left[place - 1] < value:
                order[place] = order[place - 1]
                left[place] = left[place - 1]
                place -= 1
            order[place] = item
            left[place] = value
        best = -np.inf
        for rank in range(size - 1, -1, -1):
            edge = ranking.origin + (cell + 1) * cell_width
            right[rank] = information_at(items, order[rank], edge)
            best = best_after[rank] = max(best, right[rank])
        for rank in range(size):
            last = rank
            while last + 1 < size and (
                left[last + 1] * bulge >= left[rank] or best_after[last + 1] * bulge >= right[rank]
            ):
                last += 1
            ranking.table[cell, start + rank, ITEM] = order[rank]
            ranking.table[cell, start + rank, RIVALS] = last - rank
            ranking.ceiling[cell, start + rank] = bulge * max(left[rank], best_after[rank])


def rank_items(
    items: LogisticItems, pools: Sequence[Ints], low: float, high: float, cells: int
) -> Ranking:
    """Rank each pool's items in `cells` cells from `low` to `high`."""
    pool_start = np.cumsum([0] + [len(pool) for pool in pools])
    everyone_after = np.concatenate([np.arange(len(pool))[::-1] for pool in pools])
    columns = np.column_stack([np.concatenate(pools), everyone_after]).astype(np.uint16)
    ranking = Ranking(
        origin=low - (high - low) / cells,
        cells_per_unit=cells / (high - low),
        pool_start=pool_start,
        table=np.tile(columns, (cells + 2, 1, 1)),
        ceiling=np.full((cells + 2, len(columns)), items.a.max() ** 2),
    )
    # Log information is concave with curvature at most 3/4 a^2, which bounds its rise over a chord.
    bulge = np.exp(0.75 * (items.a.max() / ranking.cells_per_unit) ** 2 / 8 + 1e-12)
    for start, pool in zip(pool_start, pools, strict=False):
        _rank_pool(items, ranking, int(start), np.array(pool, np.int64), bulge)
    return ranking


@inlined
def _cell(ranking: Ranking, theta: float) -> np.uint64:
    place = (theta - ranking.origin) * ranking.cells_per_unit
    return np.uint64(min(max(place, 0.0), len(ranking.table) - 1.0))


@inlined
def most_informative(
    items: LogisticItems, ranking: Ranking, pool: int, theta: float, free_from: Ints, test: int
) -> int:
    """The best item of a pool among those free at this test, or -1. The bank's order settles a tie."""
    cell = _cell(ranking, theta)
    column = np.uint64(ranking.pool_start[pool])
    while free_from[ranking.table[cell, column, ITEM]] > test:
        column += np.uint64(1)
        if column == np.uint64(ranking.pool_start[pool + 1]):
            return -1
    best = ranking.table[cell, column, ITEM]
    if ranking.table[cell, column, RIVALS]:
        most = information_at(items, best, theta)
        for ahead in range(ranking.table[cell, column, RIVALS]):
            rival = ranking.table[cell, column + np.uint64(ahead + 1), ITEM]
            if free_from[rival] <= test:
                information = information_at(items, rival, theta)
                if information > most or (information == most and rival < best):
                    best = rival
                    most = information
    return signed(best)


@inlined
def most_worthwhile(
    items: LogisticItems,
    ranking: Ranking,
    pool: int,
    theta: float,
    free_from: Ints,
    test: int,
    worth: Floats,
) -> int:
    """As `most_informative`, with each item's information multiplied by a worth of at most 1."""
    cell = _cell(ranking, theta)
    ceiling = ranking.ceiling[cell]
    columns = range(np.uint64(ranking.pool_start[pool]), np.uint64(ranking.pool_start[pool + 1]))
    # First find the highest ceiling on a merit, where a barred item's is -1. That item usually wins.
    best = -1
    most = runner_up = -1.0
    for column in columns:
        if ceiling[column] < most:
            runner_up = max(runner_up, ceiling[column])
            break
        item = ranking.table[cell, column, ITEM]
        is_free = 1.0 * (free_from[item] <= test)  # a number, as a branch would be mispredicted
        at_most = is_free * ceiling[column] * worth[item] + (is_free - 1)
        best = signed(item) if at_most > most else best
        runner_up = max(runner_up, min(most, at_most))
        most = max(most, at_most)
    if best < 0:
        return best
    most = information_at(items, best, theta) * worth[best]
    if most > runner_up:
        return best

    # Otherwise compute the merits of those that may still beat it.
    for column in columns:
        if ceiling[column] < most:
            break
        rival = signed(ranking.table[cell, column, ITEM])
        if (ceiling[column] * worth[rival] >= most) & (free_from[rival] <= test) & (rival != best):
            merit = information_at(items, rival, theta) * worth[rival]
            if merit > most or (merit == most and rival < best):
                best = rival
                most = merit
    return best
