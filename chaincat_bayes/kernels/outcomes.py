"""From a table of P(right) by item and node to a row for each outcome, and the gradient back."""

import numpy as np

from ..irt.maths import Floats
from .compiling import kernel
from .lanes import LANES, larger, load, splat, store

LEAST_PROBABILITY = 1e-30  # where a table has rounded to 0 or 1


@kernel
def aligned_zeros(rows: int, width: int) -> Floats:
    # A vector that straddles two cache lines takes twice as long to load.
    flat = np.zeros(rows * width + LANES)
    skip = -(np.int64(flat.ctypes.data) // 8) % LANES
    return flat[skip : skip + rows * width].reshape(rows, width)


@kernel
def outcome_probabilities(table: Floats) -> Floats:
    """By node: row 2 j for a wrong answer to item j, row 2 j + 1 for a right one, and a row of ones."""
    items, width = table.shape
    table = np.ascontiguousarray(table)
    by_outcome = aligned_zeros(2 * items + 1, width)
    by_outcome[-1] = 1.0
    floor = splat(LEAST_PROBABILITY)
    for item in range(items):
        for node in range(0, width, LANES):
            right = load(table, item * width + node)
            store(by_outcome, 2 * item * width + node, larger(1.0 - right, floor))
            store(by_outcome, (2 * item + 1) * width + node, larger(right, floor))
    return by_outcome


@kernel
def table_gradient(by_outcome: Floats, expected_counts: Floats) -> Floats:
    """d log L / d P = n_right / P - n_wrong / (1 - P), by item and node (Bock and Aitkin 1981).

    `expected_counts` are the n: how many students gave each outcome from each node, a posteriori.
    """
    items = len(by_outcome) // 2
    width = by_outcome.shape[1]
    gradient = np.empty((items, width))
    for item in range(items):
        for node in range(0, width, LANES):
            wrong = 2 * item * width + node
            right = wrong + width
            from_right = load(expected_counts, right) / load(by_outcome, right)
            from_wrong = load(expected_counts, wrong) / load(by_outcome, wrong)
            store(gradient, item * width + node, from_right - from_wrong)
    return gradient
