"""From a table of the items' probabilities by node to a row for each outcome, and the gradient back.

An item has K outcomes, from 0. Its K - 1 rows of the table are the probabilities of outcomes 1 and up,
and outcome 0 has the rest. So for right and wrong answers the table is P(right) by item and node.
"""

import numpy as np

from ...irt.maths import Floats
from ..jit.compiling import allocating
from ..jit.lanes import LANES, larger, load, splat, store
from ..jit.rows import aligned_zeros

LEAST_PROBABILITY = 1e-30  # where a table has rounded to 0 or 1


@allocating
def outcome_probabilities(table: Floats, items: int) -> Floats:
    """By node: row K j + k for outcome k of item j, and a last row of ones."""
    rows, width = table.shape
    above_zero = rows // items
    table = np.ascontiguousarray(table)
    by_outcome = aligned_zeros(rows + items + 1, width)
    by_outcome[-1] = 1.0
    for item in range(items):
        zeroth = item * (above_zero + 1) * width
        for node in range(0, width, LANES):
            rest = splat(1.0)
            for row in range(above_zero):
                probability = load(table, (item * above_zero + row) * width + node)
                rest -= probability
                place = zeroth + (row + 1) * width + node
                store(by_outcome, place, larger(probability, LEAST_PROBABILITY))
            store(by_outcome, zeroth + node, larger(rest, LEAST_PROBABILITY))
    return by_outcome


@allocating
def table_gradient(by_outcome: Floats, expected_counts: Floats, items: int) -> Floats:
    """d log L / d P_k = n_k / P_k - n_0 / P_0, by row of the table and node (Bock and Aitkin 1981).

    `expected_counts` are the n: how many students gave each outcome from each node, a posteriori.
    """
    above_zero = (len(by_outcome) - 1) // items - 1
    width = by_outcome.shape[1]
    gradient = np.empty((items * above_zero, width))
    for item in range(items):
        zeroth = item * (above_zero + 1) * width
        for node in range(0, width, LANES):
            from_zeroth = load(expected_counts, zeroth + node) / load(by_outcome, zeroth + node)
            for row in range(above_zero):
                place = zeroth + (row + 1) * width + node
                from_own = load(expected_counts, place) / load(by_outcome, place)
                store(gradient, (item * above_zero + row) * width + node, from_own - from_zeroth)
    return gradient
