"""The hierarchical model's likelihood, with each student's path summed out on a lattice.

Given the class's curve, a student is a hidden Markov model, whose states are the nodes:

    theta[1] ~ N(curve[1], spread)
    theta[t] ~ N(theta[t-1] + curve[t] - curve[t-1], step * sqrt(gap[t-1]))

Forward-backward (Rabiner 1989, Proc. IEEE 77, 257) gives the likelihood and the posteriors. The
gradient is the posterior mean of the complete data's gradient (Fisher's identity).
"""

from typing import NamedTuple

import numpy as np

from ..irt.growth import Walk
from ..irt.maths import Floats, Ints
from .compiling import inlined, kernel
from .lanes import LANES, load, ramp, splat, store, total
from .outcomes import outcome_probabilities, table_gradient

_REACH = 12  # SDs; no move is longer
_ANSWERS_UNSCALED = 16  # so many probabilities above 1e-19 can be multiplied without underflow


class Lattice(NamedTuple):
    """A log on evenly spaced nodes, of which each student uses a window at each test."""

    nodes: Floats
    first: Ints  # (student, test) the window's first node
    width: Ints  # (student,), a multiple of LANES
    outcomes: Ints  # (student, test, position) 2 * item + mark, or -1
    gaps: Floats


class _Transitions(NamedTuple):
    """The walk on the nodes. A move of m nodes is in column len(nodes) + m, or reversed - m."""

    initial: Floats  # (node,)
    forward: Floats  # (gap, move) its probability
    reverse: Floats  # the same, reversed
    reverse_z2: Floats  # that, times the square of the move's z score
    least_move: Ints  # (gap,)
    greatest_move: Ints
    mean_z: Floats  # (gap,) near 0, but for the nodes' coarseness
    mean_z2: Floats  # near 1


class _Messages(NamedTuple):
    """One student's working rows, each (test, node of the window), and known only up to a factor."""

    likelihood: Floats  # p(test t | theta[t]); after `_backward`, p(tests t.. | theta[t])
    belief: Floats  # p(theta[t] | tests ..t); after `_backward`, p(theta[t] | all tests)


class _Expected(NamedTuple):
    """Posterior expectations, summed over students."""

    node: Floats  # (test,) of the node's number
    z2: Floats  # (gap,) of the move's squared z score
    initial_counts: Floats  # (node,)
    outcome_counts: Floats  # (outcome, node); no rows if the items are fixed


@kernel
def _transitions(walk: Walk, gaps: Floats, nodes: Floats) -> _Transitions:
    size = len(nodes)
    spacing = nodes[1] - nodes[0]
    z = (nodes - walk.curve[0]) / walk.spread
    density = np.exp(-0.5 * z * z) / (walk.spread * np.sqrt(2 * np.pi))
    found = _Transitions(
        initial=spacing * density * (np.abs(z) <= _REACH),
        forward=np.zeros((len(gaps), 2 * size + 1)),
        reverse=np.zeros((len(gaps), 2 * size + 1)),
        reverse_z2=np.zeros((len(gaps), 2 * size + 1)),
        least_move=np.empty(len(gaps), np.int64),
        greatest_move=np.empty(len(gaps), np.int64),
        mean_z=np.zeros(len(gaps)),
        mean_z2=np.zeros(len(gaps)),
    )
    for gap in range(len(gaps)):
        rise = (walk.curve[gap + 1] - walk.curve[gap]) / spacing
        sd = walk.step * np.sqrt(gaps[gap]) / spacing
        least = int(min(max(np.floor(rise - _REACH * sd), -size), size))
        greatest = int(min(max(np.floor(rise + _REACH * sd) + 1, -size), size))
        found.least_move[gap] = least
        found.greatest_move[gap] = greatest
        mass = 0.0
        for move in range(least, greatest + 1):
            found.forward[gap, size + move] = np.exp(-0.5 * ((move - rise) / sd) ** 2)
            mass += found.forward[gap, size + move]
        for move in range(least, greatest + 1):
            move_z = (move - rise) / sd
            probability = found.forward[gap, size + move] / mass
            found.forward[gap, size + move] = probability
            found.reverse[gap, size - move] = probability
            found.reverse_z2[gap, size - move] = probability * move_z**2
            found.mean_z[gap] += probability * move_z
            found.mean_z2[gap] += probability * move_z**2
    return found


@kernel
def _messages(lattice: Lattice) -> _Messages:
    shape = (lattice.first.shape[1], lattice.width.max())
    return _Messages(np.zeros(shape), np.zeros(shape))


@kernel
def _nothing_expected(lattice: Lattice, outcomes: int) -> _Expected:
    tests = lattice.first.shape[1]
    size = len(lattice.nodes)
    return _Expected(
        np.zeros(tests), np.zeros(tests - 1), np.zeros(size), np.zeros((outcomes, size))
    )


@inlined
def _test_likelihood(
    lattice: Lattice, by_outcome: Floats, student: int, test: int, out: Floats
) -> float:
    """out = one test's likelihood in the student's window / exp(log_scale). Gives log_scale."""
    outcomes = lattice.outcomes[student, test]
    log_scale = 0.0
    rescale = 1.0
    for start in range(0, len(outcomes), _ANSWERS_UNSCALED):
        masses = splat(0.0)
        for node in range(0, lattice.width[student], LANES):
            product = load(out, node) * rescale if start else splat(1.0)
            column = lattice.first[student, test] + node
            for outcome in outcomes[start : start + _ANSWERS_UNSCALED]:
                if outcome >= 0:
                    product *= load(by_outcome, outcome * len(lattice.nodes) + column)
            store(out, node, product)
            masses += product
        if start + _ANSWERS_UNSCALED < len(outcomes):
            log_scale += np.log(total(masses))
            rescale = 1 / total(masses)
    return log_scale


@inlined
def _forward(
    lattice: Lattice, moves: _Transitions, by_outcome: Floats, student: int, messages: _Messages
) -> float:
    """Filter one student, and give their log likelihood.

    belief[t](y) = likelihood[t](y) * sum over x of belief[t-1](x) P(move from x to y)
    """
    width = lattice.width[student]
    first = lattice.first[student]
    size = len(lattice.nodes)
    log_likelihood = 0.0
    product = 1.0  # of the tests' predictive probabilities, since the last logarithm
    normaliser = 1.0
    for test in range(len(first)):
        likelihood = messages.likelihood[test]
        log_likelihood += _test_likelihood(lattice, by_outcome, student, test, likelihood)
        masses = splat(0.0)
        for node in range(0, width, LANES):
            if test == 0:
                predicted = load(moves.initial, first[0] + node)
            else:
                predicted = splat(0.0)
                before = messages.belief[test - 1]
                forward = moves.forward[test - 1]
                move = first[test] + node - first[test - 1]  # from the last window's first node
                lowest = max(move - moves.greatest_move[test - 1], 0)
                highest = min(move + LANES - moves.least_move[test - 1], width)
                for source in range(lowest, highest):
                    predicted += before[np.uint64(source)] * load(forward, size + move - source)
            weight = predicted * normaliser * load(likelihood, node)
            store(messages.belief[test], node, weight)
            masses += weight
        mass = total(masses)
        normaliser = 1 / mass
        product *= mass
        if product < 1e-100:
            log_likelihood += np.log(product)
            product = 1.0
    return float(log_likelihood + np.log(product))


@inlined
def _backward(
    lattice: Lattice, moves: _Transitions, student: int, messages: _Messages, expected: _Expected
) -> None:
    """Smooth a filtered student, and add to the expected nodes and squared z scores.

    later[t](x) = sum over y of P(move from x to y) likelihood[t+1](y) later[t+1](y)
    """
    width = lattice.width[student]
    first = lattice.first[student]
    size = len(lattice.nodes)
    last = len(first) - 1
    rescale = 1.0
    for test in range(last, -1, -1):
        likelihood = messages.likelihood[test]
        belief = messages.belief[test]
        masses = splat(0.0)
        node_sums = splat(0.0)
        z2_sums = splat(0.0)
        likelihood_sums = splat(0.0)
        for node in range(0, width, LANES):
            later = splat(1.0 if test == last else 0.0)
            later_z2 = splat(0.0)
            if test < last:
                after = messages.likelihood[test + 1]
                reverse = moves.reverse[test]
                reverse_z2 = moves.reverse_z2[test]
                move = first[test + 1] - first[test] - node  # to the next window's first node
                lowest = max(moves.least_move[test] - move, 0)
                highest = min(moves.greatest_move[test] - move + LANES, width)
                for target in range(lowest, highest):
                    later += after[np.uint64(target)] * load(reverse, size - move - target)
                    later_z2 += after[np.uint64(target)] * load(reverse_z2, size - move - target)
            later *= rescale
            filtered = load(belief, node)
            smoothed = filtered * later
            store(belief, node, smoothed)
            store(likelihood, node, load(likelihood, node) * later)
            masses += smoothed
            node_sums += smoothed * (ramp() + float(first[test] + node))
            z2_sums += filtered * later_z2
            likelihood_sums += load(likelihood, node)
        normaliser = 1 / total(masses)
        for node in range(0, width, LANES):
            store(belief, node, load(belief, node) * normaliser)
        expected.node[test] += total(node_sums) * normaliser
        if test < last:
            expected.z2[test] += total(z2_sums) * normaliser * rescale
        rescale = 1 / total(likelihood_sums)


@inlined
def _add_counts(lattice: Lattice, student: int, posterior: Floats, expected: _Expected) -> None:
    first = lattice.first[student]
    initial = expected.initial_counts
    counts = expected.outcome_counts
    for node in range(0, lattice.width[student], LANES):
        store(initial, first[0] + node, load(initial, first[0] + node) + load(posterior[0], node))
        if len(counts) == 0:
            continue
        for test in range(len(first)):
            for outcome in lattice.outcomes[student, test]:
                if outcome >= 0:
                    place = outcome * len(lattice.nodes) + first[test] + node
                    store(counts, place, load(counts, place) + load(posterior[test], node))


@inlined
def _expectation_step(
    lattice: Lattice,
    moves: _Transitions,
    by_outcome: Floats,
    messages: _Messages,
    log_likelihood: Floats,
    expected: _Expected,
) -> None:
    for student in range(len(log_likelihood)):
        log_likelihood[student] = _forward(lattice, moves, by_outcome, student, messages)
        _backward(lattice, moves, student, messages, expected)
        _add_counts(lattice, student, messages.belief, expected)


@kernel
def _walk_gradient(
    walk: Walk, lattice: Lattice, moves: _Transitions, expected: _Expected
) -> tuple[Floats, float, float]:
    """For a normal, d log p / d mean = z / sd, and d log p / d sd = (z^2 - 1) / sd."""
    students = len(lattice.width)
    spacing = lattice.nodes[1] - lattice.nodes[0]
    by_curve = np.zeros(len(walk.curve))
    z = (lattice.nodes - walk.curve[0]) / walk.spread
    by_curve[0] = (expected.initial_counts * z).sum() / walk.spread
    by_spread = (expected.initial_counts * (z * z - 1)).sum() / walk.spread
    by_step = 0.0
    for gap in range(len(lattice.gaps)):
        sd = walk.step * np.sqrt(lattice.gaps[gap])
        rise = walk.curve[gap + 1] - walk.curve[gap]
        summed_z = (spacing * (expected.node[gap + 1] - expected.node[gap]) - students * rise) / sd
        by_rise = (summed_z - students * moves.mean_z[gap]) / sd
        by_curve[gap + 1] += by_rise
        by_curve[gap] -= by_rise
        by_step += (expected.z2[gap] - students * moves.mean_z2[gap]) / walk.step
    return by_curve, by_spread, by_step


@kernel
def growth_likelihood(
    curve: Floats,
    spread: Floats,
    step: Floats,
    table: Floats,
    items_free: Ints,
    nodes: Floats,
    first: Ints,
    width: Ints,
    outcomes: Ints,
    gaps: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Each student's log likelihood, and the gradients of their sum in the first four arguments.

    `table` is P(right) by item and node. Its gradient is left at zero unless `items_free`. The last
    five arguments are the `Lattice`. Numbers come as arrays, as PyTensor passes them.
    """
    lattice = Lattice(nodes, first, width, outcomes, gaps)
    walk = Walk(curve, spread.item(), step.item())
    log_likelihood = np.full(len(width), -np.inf)
    by_curve = np.zeros(len(curve))
    by_spread = by_step = 0.0
    by_table = np.zeros(table.shape)
    if np.isfinite(curve.sum() + walk.spread + walk.step) and walk.step > 0:
        moves = _transitions(walk, gaps, nodes)
        by_outcome = outcome_probabilities(table)
        expected = _nothing_expected(lattice, len(by_outcome) if items_free.item() else 0)
        _expectation_step(lattice, moves, by_outcome, _messages(lattice), log_likelihood, expected)
        if np.isfinite(log_likelihood.sum() + expected.node.sum() + expected.z2.sum()):
            by_curve, by_spread, by_step = _walk_gradient(walk, lattice, moves, expected)
            if items_free.item():
                by_table = table_gradient(by_outcome, expected.outcome_counts)
        else:
            log_likelihood[:] = -np.inf
    return log_likelihood, by_curve, np.array(by_spread), np.array(by_step), by_table


@kernel
def add_posteriors(walk: Walk, table: Floats, lattice: Lattice, summed: Floats) -> float:
    """Add each window's posterior to `summed`, (student, test, node). Gives the log likelihood."""
    moves = _transitions(walk, lattice.gaps, lattice.nodes)
    by_outcome = outcome_probabilities(table)
    messages = _messages(lattice)
    unused = _nothing_expected(lattice, 0)
    log_likelihood = 0.0
    for student in range(len(summed)):
        log_likelihood += _forward(lattice, moves, by_outcome, student, messages)
        _backward(lattice, moves, student, messages, unused)
        for test in range(summed.shape[1]):
            for node in range(lattice.width[student]):
                summed[student, test, node] += messages.belief[test, node]
    return log_likelihood


@kernel
def draw_paths(
    walk: Walk, table: Floats, lattice: Lattice, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """A path for each student, by forward filtering and backward sampling; and their likelihoods."""
    moves = _transitions(walk, lattice.gaps, lattice.nodes)
    by_outcome = outcome_probabilities(table)
    messages = _messages(lattice)
    students, tests = lattice.first.shape
    paths = np.empty((students, tests))
    log_likelihood = np.empty(students)
    cumulative = np.empty(lattice.width.max())
    for student in range(students):
        log_likelihood[student] = _forward(lattice, moves, by_outcome, student, messages)
        width = lattice.width[student]
        drawn = 0  # the node of the next test
        for test in range(tests - 1, -1, -1):
            first = lattice.first[student, test]
            mass = 0.0
            for k in range(width):
                weight = messages.belief[test, k]
                if test < tests - 1:
                    weight *= moves.forward[test, len(lattice.nodes) + drawn - first - k]
                mass += weight
                cumulative[k] = mass
            target = random.random() * mass
            drawn = first
            for k in range(width - 1):
                drawn += cumulative[k] < target
            paths[student, test] = lattice.nodes[drawn]
    return paths, log_likelihood
