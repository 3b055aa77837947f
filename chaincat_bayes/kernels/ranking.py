"""Find the most informative item without computing every item's information.

Theta is cut into narrow cells, and each cell lists the items from best to worst. Where two items
may swap places inside a cell the list says so, and those few are compared exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .compiling import Floats, Ints, kernel, step


class Items(NamedTuple):
    a: Floats
    b: Floats
    c: Floats


class Ranking(NamedTuple):
    """The first and last cells stand for all theta outside the table, and rank nothing."""

    origin: float  # where cell 0 would start
    cells_per_unit: float
    pool_start: Ints  # (pool + 1,) a pool is a set of items to choose from; this is its columns
    # (cell, column, 2): the items, best first within each pool; and beside each, so as to share its
    # line of the cache, how many of the next columns may beat it.
    table: NDArray[np.uint16]


@step
def information(items: Items, item: int, theta: float) -> float:
    """An item's Fisher information."""
    a, c = items.a[item], items.c[item]
    odds = np.exp(min(max(a * (theta - items.b[item]), -230.0), 230.0))
    return float((1 - c) * (a * odds) ** 2 / ((1 + odds) ** 2 * (c + odds)))


@kernel
def _rank_pool(items: Items, ranking: Ranking, start: int, stop: int) -> None:
    size, cell_width = stop - start, 1 / ranking.cells_per_unit
    order = ranking.table[0, start:stop, 0].copy()
    # Log information is concave with curvature at most 3/4 a^2, which bounds its rise over a chord.
    bulge = np.exp(0.75 * (items.a.max() * cell_width) ** 2 / 8 + 1e-12)
    left, right, best_after = np.empty(size), np.empty(size), np.empty(size)
    for rank in range(size):
        right[rank] = information(items, order[rank], ranking.origin + cell_width)
    for cell in range(1, len(ranking.table) - 1):
        for rank in range(size):  # insertion sort, as the last cell's order is nearly right
            item, value, place = order[rank], right[rank], rank
            while place > 0 and left[place - 1] < value:
                order[place], left[place] = order[place - 1], left[place - 1]
                place -= 1
            order[place], left[place] = item, value
        best = -np.inf
        for rank in range(size - 1, -1, -1):
            edge = ranking.origin + (cell + 1) * cell_width
            right[rank] = information(items, order[rank], edge)
            best = best_after[rank] = max(best, right[rank])
        for rank in range(size):
            last = rank
            while last + 1 < size and (
                left[last + 1] * bulge >= left[rank] or best_after[last + 1] * bulge >= right[rank]
            ):
                last += 1
            ranking.table[cell, start + rank, 0] = order[rank]
            ranking.table[cell, start + rank, 1] = last - rank


def rank_items(items: Items, pools: Sequence[Ints], low: float, high: float, cells: int) -> Ranking:
    """Rank each pool's items in `cells` cells from `low` to `high`."""
    pool_start = np.cumsum([0] + [len(pool) for pool in pools])
    everyone_after = np.concatenate([np.arange(len(pool))[::-1] for pool in pools])
    columns = np.column_stack([np.concatenate(pools), everyone_after]).astype(np.uint16)
    ranking = Ranking(
        origin=low - (high - low) / cells,
        cells_per_unit=cells / (high - low),
        pool_start=pool_start,
        table=np.tile(columns, (cells + 2, 1, 1)),
    )
    for pool in range(len(pools)):
        _rank_pool(items, ranking, pool_start[pool], pool_start[pool + 1])
    return ranking


@step
def most_informative(
    items: Items, ranking: Ranking, pool: int, theta: float, free_from: Ints, test: int
) -> int:
    """The best item of a pool among those free at this test, or -1. The bank's order settles a tie."""
    place = (theta - ranking.origin) * ranking.cells_per_unit
    cell = np.uint64(min(max(place, 0.0), len(ranking.table) - 1.0))
    column = np.uint64(ranking.pool_start[pool])
    while free_from[ranking.table[cell, column, 0]] > test:
        column += np.uint64(1)
        if column == np.uint64(ranking.pool_start[pool + 1]):
            return -1
    best = ranking.table[cell, column, 0]
    if ranking.table[cell, column, 1]:
        most = information(items, best, theta)
        for ahead in range(ranking.table[cell, column, 1]):
            rival = ranking.table[cell, column + np.uint64(ahead + 1), 0]
            if free_from[rival] <= test:
                worth = information(items, rival, theta)
                if worth > most or (worth == most and rival < best):
                    best, most = rival, worth
    return int(np.int64(best))
