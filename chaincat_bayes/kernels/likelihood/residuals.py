"""The passes over a response matrix that the checks of fit need.

Answers come one student after another, in the items' order. `start` has each student's first, and then
the end.
"""

from typing import NamedTuple

import numpy as np

from ...irt.maths import Floats, Ints
from ..jit.compiling import inlined, kernel
from ..jit.lanes import LANES, add, load, splat, store, total
from ..jit.rows import aligned_zeros
from ..summaries import moments
from .outcomes import outcome_probabilities

_ANSWERS_UNSCALED = 16  # so many probabilities can be multiplied without underflow


class Bins(NamedTuple):
    """Sums over an item's answers, by (item, bin) of the EAP from the student's other answers."""

    answers: Floats
    right: Floats  # the marks
    expected: Floats  # the mean mark, given the student's other answers
    variance: Floats  # and its variance
    theta: Floats


class PairSums(NamedTuple):
    """By pair of an item and a later one: sums over the students who answered both."""

    first_mark: Floats
    second_mark: Floats
    mark_product: Floats
    first_residual: Floats
    second_residual: Floats
    residual_product: Floats
    first_residual_squared: Floats
    second_residual_squared: Floats


@inlined
def _joint(outcomes: Ints, prior: Floats, by_outcome: Floats, joint: Floats) -> float:
    """joint = prior * likelihood, up to a factor. Gives its sum."""
    width = len(prior)
    mass = 1.0
    for start in range(0, len(outcomes), _ANSWERS_UNSCALED):
        masses = splat(0.0)
        for node in range(0, width, LANES):
            product = load(joint, node) * (1 / mass) if start else load(prior, node)
            for outcome in outcomes[start : start + _ANSWERS_UNSCALED]:
                product *= load(by_outcome, outcome * width + node)
            store(joint, node, product)
            masses += product
        mass = total(masses)
    return mass


@inlined
def _mark_sums(joint: Floats, reciprocal: Floats, by_node: Floats) -> tuple[float, float]:
    """The expected mark and its square `by_node`, summed over the weights joint * reciprocal."""
    marks = squares = splat(0.0)
    for node in range(0, len(joint), LANES):
        weights = load(joint, node) * load(reciprocal, node)
        marks += weights * load(by_node, node)
        squares += weights * load(by_node, len(joint) + node)
    return total(marks), total(squares)


@kernel
def posteriors_and_bins(
    start: Ints,
    item_of: Ints,
    marks: Ints,
    table: Floats,
    items: int,
    prior: Floats,
    nodes: Floats,
    edges: Floats,
) -> tuple[Floats, Floats, Bins]:
    """Each student's EAP and posterior variance, and the items' empirical curves.

    `item_of` and `marks` are by answer, and `table` is that of so many `items`.
    """
    width = table.shape[1]
    categories = len(table) // items + 1
    outcomes = categories * item_of + marks
    by_outcome = outcome_probabilities(table, items)
    reciprocal = 1 / by_outcome
    mark_moments = np.zeros((items, 2, width))
    for outcome, chances in enumerate(by_outcome[:-1]):  # the last row is of no item
        item, mark = divmod(outcome, categories)
        mark_moments[item, 0] += mark * chances
        mark_moments[item, 1] += mark**2 * chances
    joint = np.empty((1, width))
    spacing = nodes[1] - nodes[0]
    eap = np.empty(len(start) - 1)
    variance = np.empty(len(start) - 1)
    shape = (items, len(edges) + 1)
    bins = Bins(np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape))
    for student in range(len(eap)):
        own = outcomes[start[student] : start[student + 1]]
        mass = _joint(own, prior, by_outcome, joint[0])
        _, mean_node, sd_in_nodes = moments(joint, 0)
        eap[student] = nodes[0] + spacing * mean_node
        variance[student] = (spacing * sd_in_nodes) ** 2
        for outcome in own:
            # Dividing out one answer leaves the posterior given the others.
            masses = splat(0.0)
            first_moments = splat(0.0)
            for node in range(0, width, LANES):
                without = load(joint, node) * load(reciprocal, outcome * width + node)
                masses += without
                first_moments += without * load(nodes, node)
            rest_eap = total(first_moments) / total(masses)
            item, mark = divmod(outcome, categories)
            if categories == 2:
                of_outcome = mass / total(masses)
                expected = expected_square = of_outcome if mark else 1 - of_outcome
            else:
                sums = _mark_sums(joint[0], reciprocal[outcome], mark_moments[item])
                expected, expected_square = sums[0] / total(masses), sums[1] / total(masses)
            place = 0
            for edge in edges:
                place += rest_eap > edge
            bins.answers[item, place] += 1
            bins.right[item, place] += mark
            bins.expected[item, place] += expected
            bins.variance[item, place] += expected_square - expected**2
            bins.theta[item, place] += rest_eap
    return eap, variance, bins


@kernel
def pair_sums(
    start: Ints, item_of: Ints, marks: Ints, residuals: Floats, pair_of: Ints, pairs: int
) -> Floats:
    """The eight `PairSums` by pair: one vector multiplication for each student and pair.

    `pair_of` is by item and earlier item. Unwanted pairs have the number `pairs`, which is a spare row.
    """
    as_first = np.ones((len(pair_of), LANES))
    as_second = np.ones(LANES)
    sums = aligned_zeros(pairs + 1, LANES)
    for student in range(len(start) - 1):
        own = item_of[start[student] : start[student + 1]]
        for place in range(len(own)):
            mark = marks[start[student] + place]
            residual = residuals[start[student] + place]
            # Each sum is of a factor from the first item times one from the second, in this order.
            as_first[place, 0] = as_first[place, 2] = as_second[1] = as_second[2] = mark
            as_first[place, 3] = as_first[place, 5] = as_second[4] = as_second[5] = residual
            as_first[place, 6] = as_second[7] = residual**2
            second = load(as_second, 0)
            pair_with = pair_of[own[place]]
            for earlier in range(np.uint64(place)):
                pair = pair_with[np.uint64(own[earlier])]
                add(sums, pair * LANES, load(as_first, earlier * LANES) * second)
    return sums[:pairs]


@inlined
def _between_nodes(curves: Floats, row: int, position: float) -> float:
    node = np.uint64(position)
    below = curves[np.uint64(row), node]
    return float(below + (position - node) * (curves[np.uint64(row), node + np.uint64(1)] - below))


@kernel
def residuals_at(
    start: Ints, item_of: Ints, marks: Ints, expected: Floats, position: Floats
) -> Floats:
    """By answer. The `expected` marks are by item and node, and a student's `position` is in nodes."""
    residuals = np.empty(len(marks))
    for student in range(len(position)):
        for answer in range(np.uint64(start[student]), np.uint64(start[student + 1])):
            mean_mark = _between_nodes(expected, item_of[answer], position[student])
            residuals[answer] = marks[answer] - mean_mark
    return residuals


@kernel
def standardised_sums(
    start: Ints, item_of: Ints, marks: Ints, centred: Floats, variances: Floats, position: Floats
) -> Floats:
    """By student, the sum of their answers' `centred` values, over its SD.

    Those have a row for each mark and item, and their `variances` one for each item.
    """
    z = np.empty(len(position))
    for student in range(len(position)):
        surplus = variance = 0.0
        for answer in range(np.uint64(start[student]), np.uint64(start[student + 1])):
            item = item_of[answer]
            row = marks[answer] * len(variances) + item
            surplus += _between_nodes(centred, row, position[student])
            variance += _between_nodes(variances, item, position[student])
        z[student] = surplus / np.sqrt(max(variance, 1e-12))
    return z
