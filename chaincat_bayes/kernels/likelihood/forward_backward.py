"""One student's path, by the forward-backward algorithm. It knows nothing of items.

The hidden state is `own`, on a window of evenly spaced nodes. A student is a mixture of two kinds, the
usual and the departing, which differ in their step. Each test enters as a likelihood by node.
"""

from typing import NamedTuple

import numpy as np

from ...irt.growth import departing_step
from ...irt.maths import Floats, Ints
from ...irt.quadrature import width_on_nodes
from ..jit.compiling import allocating, inlined, not_inlined, signed
from ..jit.lanes import LANES, Lanes, add, load, ramp, smaller, splat, store, total
from ..jit.rows import aligned_empty, aligned_zeros, padded

USUAL, DEPARTING = 0, 1
# Most windows have this many nodes. The loops over them are unrolled where it is a constant.
_COMMON_WIDTH = 2 * LANES
_REACH = 6  # SDs; no move is longer
_GREATEST_MESSAGE = 1e250  # a greater one is for a node that the earlier tests have ruled out
_NEGLIGIBLE = 1e-5  # the probability of a kind that is left out of a student's posterior


class Transitions(NamedTuple):
    """The walk of `own` on the nodes.

    A move's probability depends only on its length. So the transition matrix is block Toeplitz: cut
    into squares of LANES nodes, it has one square all along each diagonal. Only that one is kept.
    """

    initial: Floats  # (node,) its probability at the first test
    initial_by_log_sd: Floats  # the derivative of that in the log of the spread
    moves: Floats  # (kind, gap, diagonal, from node, to node) their probabilities
    moves_by_log_sd: Floats  # the derivative of that in the log of the kind's step
    reach: Ints  # (kind, gap) the longest move, rounded up to a multiple of LANES
    stands_for: Ints  # (gap,) the first in its run of equal gaps, which alone has its moves
    log_shares: Floats  # (kind,)
    by_length: Floats  # (2, move) room for the probabilities, and their derivatives, of one gap


class Messages(NamedTuple):
    """One student's working rows, by node of their window."""

    likelihood: Floats  # (test, node) p(test t | own[t]), up to a factor
    filtered: Floats  # (kind, test, node) p(own[t] | tests ..t), up to a factor
    normalisers: Floats  # (kind, test) one over that factor
    later: Floats  # (2, node) p(tests t.. | own[t]) over p(tests t.. | tests before t), for two t
    smoothed: Floats  # (test, node) p(own[t] | all tests)
    shares: Floats  # (kind,) their posterior probabilities
    by_log_step: Floats  # (kind,) the log likelihood's derivative in the log of the kind's step


@allocating
def empty_transitions(nodes: int, gaps: int, widest: int) -> Transitions:
    diagonals = 2 * (widest // LANES) - 1
    shape = (2, gaps, diagonals, LANES, LANES)
    return Transitions(
        initial=np.zeros(nodes),
        initial_by_log_sd=np.zeros(nodes),
        moves=aligned_empty(2 * gaps * diagonals, LANES * LANES).reshape(shape),
        moves_by_log_sd=aligned_empty(2 * gaps * diagonals, LANES * LANES).reshape(shape),
        reach=np.full((2, gaps), 0),
        stands_for=np.full(gaps, 0),
        log_shares=np.zeros(2),
        by_length=np.empty((2, 2 * widest + 1)),
    )


@allocating
def empty_messages(tests: int, widest: int) -> Messages:
    return Messages(
        likelihood=aligned_zeros(tests, widest),
        filtered=aligned_zeros(2 * tests, widest).reshape(2, tests, widest),
        normalisers=np.zeros((2, tests)),
        later=aligned_zeros(2, widest),
        smoothed=aligned_zeros(tests, widest),
        shares=np.zeros(2),
        by_log_step=np.zeros(2),
    )


@not_inlined
def _fill_normal(
    sd: float, lowest: float, sds_reached: float, probability: Floats, by_log_sd: Floats
) -> int:
    """N(0, sd) at `lowest` and the nodes after it, all measured in nodes. Gives how far it reaches.

    It keeps its variance however far apart the nodes are, and sums to 1 over nodes without end.
    """
    width = width_on_nodes(sd)
    reach = int(min(sds_reached * width + 1, 10_000))
    mass = 1.0
    second = fourth = 0.0
    for node in range(1, int(min(_REACH * width + 2, 10_000))):
        both_sides = 2 * np.exp(-0.5 * (node / width) ** 2)
        mass += both_sides
        second += both_sides * node**2
        fourth += both_sides * node**4
    mean_square = second / mass
    variance_of_squares = fourth / mass - mean_square**2
    for node in range(len(probability)):
        square = (lowest + node) ** 2
        probability[node] = by_log_sd[node] = 0.0
        if square <= reach**2:
            probability[node] = np.exp(-0.5 * min(square / width**2, 200.0)) / mass
            # This is an exponential family in the square. For a normal the score is z^2 - 1.
            score = 2 * sd**2 * (square - mean_square) / variance_of_squares
            by_log_sd[node] = probability[node] * score
    return reach


@not_inlined
def _fill_moves(sd: float, kind: int, gap: int, walk: Transitions) -> None:
    """Those of one kind across one gap. Their `sd` is in nodes."""
    probability = walk.by_length[0]
    by_log_sd = walk.by_length[1]
    widest = len(probability) // 2
    reach = _fill_normal(sd, float(-widest), float(_REACH), probability, by_log_sd)
    walk.reach[kind, gap] = padded(reach)
    for node in range(LANES - widest, widest, LANES):
        for source in range(LANES):
            place = moves_from(walk, kind, gap, source, node)
            store(walk.moves, place, load(probability, widest + node - source))
            store(walk.moves_by_log_sd, place, load(by_log_sd, widest + node - source))


@not_inlined
def fill_transitions(
    spread: float, step: float, departures: float, nodes: Floats, gaps: Floats, walk: Transitions
) -> None:
    spacing = nodes[1] - nodes[0]
    _fill_normal(spread / spacing, nodes[0] / spacing, np.inf, walk.initial, walk.initial_by_log_sd)
    walk.log_shares[USUAL] = np.log(1 - departures)
    walk.log_shares[DEPARTING] = np.log(departures)
    for gap in range(len(gaps)):
        is_as_before = gap > 0 and gaps[gap] == gaps[gap - 1]
        walk.stands_for[gap] = walk.stands_for[gap - 1] if is_as_before else gap
        if not is_as_before:
            for kind, kinds_step in enumerate((step, departing_step(step))):
                _fill_moves(kinds_step * np.sqrt(gaps[gap]) / spacing, kind, gap, walk)


@inlined
def moves_from(walk: Transitions, kind: int, gap: int, source: int, node: int) -> int:
    """The flat offset in `walk.moves` of the moves from `source` to the LANES nodes from `node` on.

    `node` is a multiple of LANES, and may be negative.
    """
    _, gaps, diagonals, _, _ = walk.moves.shape
    middle = (kind * gaps + walk.stands_for[np.uint64(gap)]) * diagonals + diagonals // 2
    lane = source % LANES
    return int((middle * LANES + node - (source - lane) + lane) * LANES)


@inlined
def _across_gap(
    weights: Floats, walk: Transitions, kind: int, gap: int, width: int, node: int
) -> tuple[Lanes, Lanes]:
    """The sum over x of weights(x) P(move from x to y), and its derivative in the log of the step.

    They are for the LANES values of y from `node` on. Moves are symmetric, so it serves both passes.
    """
    reach = width if width == _COMMON_WIDTH else walk.reach[kind, walk.stands_for[gap]]
    # Two sums of each keep the processor busy.
    even = odd = even_by_step = odd_by_step = splat(0.0)
    for first in range(max(node - reach, 0), min(node + LANES + reach, width), LANES):
        square = moves_from(walk, kind, gap, first, node)
        for lane in range(0, LANES, 2):
            place = square + lane * LANES
            weight = weights[np.uint64(first + lane)]
            next_weight = weights[np.uint64(first + lane + 1)]
            even += weight * load(walk.moves, place)
            odd += next_weight * load(walk.moves, place + LANES)
            even_by_step += weight * load(walk.moves_by_log_sd, place)
            odd_by_step += next_weight * load(walk.moves_by_log_sd, place + LANES)
    return even + odd, even_by_step + odd_by_step


@inlined
def _filter(
    walk: Transitions, kind: int, test: int, first: int, width: int, messages: Messages
) -> None:
    """Take a student of one kind through one test.

    filtered[t](y) = likelihood[t](y) * sum over x of filtered[t-1](x) P(move from x to y)
    """
    filtered = messages.filtered[kind]
    masses = splat(0.0)
    for node in range(0, width, LANES):
        if test == 0:
            predicted = load(walk.initial, first + node)
        else:
            predicted, _ = _across_gap(filtered[test - 1], walk, kind, test - 1, width, node)
            predicted *= messages.normalisers[kind, test - 1]
        weight = predicted * load(messages.likelihood[test], node)
        store(filtered[test], node, weight)
        masses += weight
    messages.normalisers[kind, test] = 1 / total(masses)


@inlined
def _filter_kinds(walk: Transitions, first: int, width: int, messages: Messages) -> None:
    """The two kinds alternate at each test. They are independent, so the processor overlaps them."""
    for test in range(len(messages.likelihood)):
        for kind in range(2):
            if walk.log_shares[kind] > -np.inf:
                _filter(walk, kind, test, first, width, messages)


@inlined
def _log_likelihood(normalisers: Floats) -> float:
    """Each normaliser is one over a test's predictive probability."""
    log_likelihood = 0.0
    product = 1.0  # of the normalisers since the last logarithm
    for normaliser in normalisers:
        if not normaliser < 1e300:
            return -np.inf
        if normaliser > 1e100 or product > 1e100:
            log_likelihood -= np.log(product)
            product = 1.0
        product *= normaliser
    return float(log_likelihood - np.log(product))


@inlined
def forward(walk: Transitions, first: int, width: int, messages: Messages) -> float:
    """Filter a student as each kind, and set the kinds' shares. Gives their log likelihood.

    Their window has `width` nodes, from node `first` on.
    """
    if width == _COMMON_WIDTH:
        _filter_kinds(walk, first, signed(_COMMON_WIDTH), messages)
    else:
        _filter_kinds(walk, first, width, messages)
    log_joint = messages.shares
    for kind in range(2):
        log_joint[kind] = walk.log_shares[kind]
        if log_joint[kind] > -np.inf:
            log_joint[kind] += _log_likelihood(messages.normalisers[kind])
    log_likelihood = np.logaddexp(log_joint[USUAL], log_joint[DEPARTING])
    for kind in range(2):
        messages.shares[kind] = np.exp(log_joint[kind] - log_likelihood)
    return float(log_likelihood)


@inlined
def _smooth(walk: Transitions, kind: int, width: int, messages: Messages) -> float:
    """Add one kind's share to `smoothed`. Gives its share of the derivative in the log step.

    ahead[t](x) = sum over y of P(move from x to y) later[t+1](y)
    later[t](x) = normaliser[t] likelihood[t](x) ahead[t](x)

    With the filter's own normalisers, the posteriors need no other. At the last test `ahead` is the
    kind's share, which so weights the whole pass.
    """
    last = len(messages.smoothed) - 1
    by_log_step = splat(0.0)
    for test in range(last, -1, -1):
        normaliser = messages.normalisers[kind, test]
        after = messages.later[(test + 1) % 2]
        for node in range(0, width, LANES):
            belief = normaliser * load(messages.filtered[kind, test], node)
            ahead = splat(messages.shares[kind])
            if test < last:
                ahead, by_step = _across_gap(after, walk, kind, test, width, node)
                by_log_step += belief * by_step
            later = normaliser * load(messages.likelihood[test], node) * ahead
            store(messages.later[test % 2], node, smaller(later, _GREATEST_MESSAGE))
            add(messages.smoothed[test], node, belief * ahead)
    return float(total(by_log_step))


@inlined
def backward(walk: Transitions, width: int, messages: Messages) -> None:
    """After `forward`, fill in `smoothed` and `by_log_step`."""
    for test in range(len(messages.smoothed)):
        for node in range(0, width, LANES):
            store(messages.smoothed[test], node, splat(0.0))
    for kind in range(2):
        if not messages.shares[kind] > _NEGLIGIBLE:
            messages.by_log_step[kind] = 0.0
        elif width == _COMMON_WIDTH:
            messages.by_log_step[kind] = _smooth(walk, kind, signed(_COMMON_WIDTH), messages)
        else:
            messages.by_log_step[kind] = _smooth(walk, kind, width, messages)


@inlined
def central_moments(weights: Floats, width: int) -> tuple[float, float, float]:
    """The mean, variance and third central moment of a node's number, under some weights."""
    masses = firsts = seconds = thirds = splat(0.0)
    for node in range(0, width, LANES):
        number = ramp() + node
        weight = load(weights, node)
        masses += weight
        firsts += weight * number
        seconds += weight * number * number
        thirds += weight * number * number * number
    normaliser = 1 / total(masses)
    mean = total(firsts) * normaliser
    variance = total(seconds) * normaliser - mean**2
    return mean, max(variance, 0.0), total(thirds) * normaliser - 3 * mean * variance - mean**3


@not_inlined
def variance_of_change(
    walk: Transitions, first: int, width: int, fan: float, messages: Messages
) -> float:
    """After `backward`, the variance of `fan` * the last node - the first. It spoils `messages`.

    Weighting each path by x, its first node's number from 1, moves the last node's mean by
    Cov(first, last) / E[x].
    """
    first_mean, first_variance, _ = central_moments(messages.smoothed[0], width)
    last_mean, last_variance, _ = central_moments(messages.smoothed[-1], width)
    for node in range(width):
        messages.likelihood[0, node] *= node + 1
    forward(walk, first, width, messages)
    moved = -last_mean
    for kind in range(2):
        if messages.shares[kind] > 0:
            moved += messages.shares[kind] * central_moments(messages.filtered[kind, -1], width)[0]
    covariance = (first_mean + 1) * moved
    return max(first_variance + fan**2 * last_variance - 2 * fan * covariance, 0.0)
