"""The compiled selection rules. Each gives an item's merit for a student; the highest is asked."""

from enum import IntEnum

import numpy as np

from ...irt.maths import Floats
from ...irt.repeats import chance_of
from ..jit.compiling import inlined, signed
from ..jit.lanes import LANES, larger, load, padded, ramp, splat, store, total
from ..repeats import Memory, log_odds_at, recall
from .belief import Belief, Grid, load_plain, outcome_row, window_start

# Only new items tell practice from growth, and only they are right whatever form memory takes. So a
# repeat must be clearly the more informative to be asked.
_CAUTION = 0.85
# The Gauss-Hermite rule over which a repeat's worth is averaged. Any padding has no weight.
_ORDER = 8
_NORMAL_NODES, _NORMAL_WEIGHTS = (
    np.pad(values, (0, padded(_ORDER) - _ORDER))
    for values in np.polynomial.hermite_e.hermegauss(_ORDER)
)


class Criterion(IntEnum):
    INFORMATION = 0
    WEIGHTED_INFORMATION = 1
    VARIANCE = 2
    RANDOM = 3
    GIVEN = 4  # the caller has worked out the merits


@inlined
def posterior_weighted_information(
    grid: Grid, belief: Belief, student: int, information: Floats, peak: float
) -> float:
    """The integral of I(theta) p(theta), up to a factor (van der Linden 1998, Psychometrika 63, 201).

    `information` is the item's, at each node of the grid.
    """
    window = window_start(grid, student)
    sums = splat(0.0)
    for node in range(0, grid.width, LANES):
        weight = load_plain(grid, belief.weights, window + node, peak)
        sums += weight * load(information, belief.first[student] + node)
    return float(total(sums))


@inlined
def expected_variance_reduction(
    grid: Grid, belief: Belief, student: int, item: int, peak: float
) -> float:
    """Var(theta) - E[Var(theta | answer)] = P(right) P(wrong) (EAP if right - EAP if wrong)^2.

    Its greatest value gives the least expected posterior variance (van der Linden 1998). In nodes.
    """
    window = window_start(grid, student)
    wrong_row = outcome_row(grid, item, 0) + belief.first[student]
    right_row = outcome_row(grid, item, 1) + belief.first[student]
    wrong_masses = right_masses = wrong_moments = right_moments = splat(0.0)
    for node in range(0, grid.width, LANES):
        weight = load_plain(grid, belief.weights, window + node, peak)
        wrong = weight * load_plain(grid, grid.probability, wrong_row + node, 0.0)
        right = weight * load_plain(grid, grid.probability, right_row + node, 0.0)
        wrong_masses += wrong
        right_masses += right
        wrong_moments += wrong * (ramp() + float(node))
        right_moments += right * (ramp() + float(node))
    wrong_mass = total(wrong_masses)
    right_mass = total(right_masses)
    if not (wrong_mass > 0 and right_mass > 0):
        return 0.0
    mass = wrong_mass + right_mass
    apart = total(right_moments) / right_mass - total(wrong_moments) / wrong_mass
    return float(apart**2 * (wrong_mass / mass) * (right_mass / mass))


@inlined
def worth_of_repeat(memory: Memory, student: int, first: int, mean: float, sd: float) -> float:
    """A repeat's Fisher information as a share of a first meeting's, each averaged over N(mean, sd).

    The information is P'^2 / (P (1 - P)). It is less for a repeat, as part of what the answer says of
    theta has been said already.
    """
    nudge = 0.005
    count = len(_NORMAL_NODES)
    for node in range(0, count, LANES):
        theta = mean + sd * load(_NORMAL_NODES, node)
        store(memory.thetas, node, theta - nudge)
        store(memory.thetas, count + node, theta + nudge)
    item = signed(memory.history.asked[student, first])
    chances = memory.chances[recall(memory, student, item, first, signed(1), 2 * count)]

    offset = memory.offsets[memory.in_class[student], memory.test, memory.topic_of_item[item]]
    at_first = again = splat(0.0)
    for node in range(0, count, LANES):
        weights = load(_NORMAL_WEIGHTS, node)
        theta = load(memory.thetas, node) + (nudge + offset)
        log_odds, slope = log_odds_at(memory.items, item, theta)
        right = chance_of(1, log_odds)
        at_first += weights * right * (1 - right) * slope * slope

        below = load(chances, node)
        above = load(chances, count + node)
        right = (below + above) * 0.5
        slope = (above - below) * (0.5 / nudge)
        again += weights * slope * slope / larger(right * (1 - right), 1e-12)
    return float(_CAUTION * min(total(again) / max(total(at_first), 1e-300), 1.0))


@inlined
def randomesque(merits: Floats, free: int, best_of: int, draw: float) -> int:
    """The place of one of the `best_of` highest merits, at random (Kingsbury and Zara 1989).

    `free` of the merits are finite, and the barred items' are -inf. A tie goes to the first.
    """
    best = 0
    for _ in range(1 + int(draw * min(best_of, free))):
        best = 0
        for place in range(len(merits)):
            if merits[place] > merits[best]:
                best = place
        merits[best] = -np.inf
    return best
