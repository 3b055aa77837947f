"""The selection rules. Each gives an item's merit for a student, and the highest is asked."""

from typing import NamedTuple

import numpy as np

from .belief import Belief, Grid, load_plain, log_peak
from .compiling import Floats, Ints, side_step, step
from .lanes import LANES, ramp, splat, total
from .ranking import Items, information
from .streams import MERIT_SLOTS, uniform

RULES = ("information", "weighted-information", "variance", "random")


class Candidate(NamedTuple):
    """An item as one student might meet it."""

    item: int
    theta: float
    window: int  # where the student's weights start
    row: int  # where the item's chances of a wrong answer start, in that window
    peak: float
    draw: float


@step
def at_the_estimate(grid: Grid, belief: Belief, items: Items, candidate: Candidate) -> float:
    return information(items, candidate.item, candidate.theta)


@step
def over_the_posterior(grid: Grid, belief: Belief, items: Items, candidate: Candidate) -> float:
    """Information, weighted by the posterior."""
    guessing, sums = items.c[candidate.item], splat(0.0)
    for node in range(0, grid.width, LANES):
        weight = load_plain(grid, belief.weights, candidate.window + node, candidate.peak)
        wrong = load_plain(grid, grid.chance, candidate.row + node, 0.0)
        right = load_plain(grid, grid.chance, candidate.row + grid.chance.shape[2] + node, 0.0)
        known = right - splat(guessing)
        sums = sums + weight * wrong * known * (known / (right + splat(1e-300)))
    return float(total(sums) * (items.a[candidate.item] / (1 - guessing)) ** 2)


@step
def variance_removed(grid: Grid, belief: Belief, items: Items, candidate: Candidate) -> float:
    """The variance of the next EAP. The rest of today's variance is the expected posterior one."""
    wrongs, rights, wrong_moments, right_moments = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
    for node in range(0, grid.width, LANES):
        weight, index = (
            load_plain(grid, belief.weights, candidate.window + node, candidate.peak),
            ramp() + splat(node),
        )
        wrong = weight * load_plain(grid, grid.chance, candidate.row + node, 0.0)
        right = weight * load_plain(
            grid, grid.chance, candidate.row + grid.chance.shape[2] + node, 0.0
        )
        wrongs, wrong_moments = wrongs + wrong, wrong_moments + wrong * index
        rights, right_moments = rights + right, right_moments + right * index
    mass = total(wrongs) + total(rights)
    if not (total(wrongs) > 0 and total(rights) > 0):
        return 0.0
    apart = total(right_moments) / total(rights) - total(wrong_moments) / total(wrongs)
    return float(apart**2 * (total(wrongs) / mass) * (total(rights) / mass))


@step
def by_lot(grid: Grid, belief: Belief, items: Items, candidate: Candidate) -> float:
    return candidate.draw


@step
def _merit(rule: int, grid: Grid, belief: Belief, items: Items, candidate: Candidate) -> float:
    """In the order of `RULES`."""
    if rule == 0:
        return at_the_estimate(grid, belief, items, candidate)
    if rule == 1:
        return over_the_posterior(grid, belief, items, candidate)
    if rule == 2:
        return variance_removed(grid, belief, items, candidate)
    return by_lot(grid, belief, items, candidate)


@side_step
def among_the_best(
    rule: int,
    best_of: int,
    grid: Grid,
    belief: Belief,
    items: Items,
    pool: Ints,
    free_from: Ints,
    merits: Floats,
    student: int,
    key: np.uint64,
    test: int,
    position: int,
) -> int:
    """One of a pool's `best_of` best free items, at random; or -1. The pool is in the bank's order."""
    window, free = int(np.int64(student)) * grid.width, 0
    peak, lots = log_peak(grid, belief.weights, window), MERIT_SLOTS + (position << 14)
    for place in range(len(pool)):
        item, merits[place] = int(np.int64(pool[place])), -1.0
        if free_from[item] <= test:
            row, draw = (
                2 * item * grid.chance.shape[2] + belief.first[student],
                uniform(key, test, lots + item),
            )
            candidate = Candidate(item, belief.mean[student], window, row, peak, draw)
            merits[place], free = _merit(rule, grid, belief, items, candidate), free + 1
    best = 0
    for _ in range(1 + int(uniform(key, test, lots + len(items.a)) * min(best_of, free))):
        best = 0
        for place in range(len(pool)):
            best = place if merits[place] > merits[best] else best
        merits[best] = -1.0
    return int(np.int64(pool[best])) if free else -1
