"""Sum each student's path out of the hierarchical model, by the forward-backward algorithm.

The hidden state is `own`, theta less its cell's mean, on evenly spaced nodes. Each student is a
mixture of two kinds, the usual and the departing, which differ in their step. The gradient is the
posterior mean of the complete data's (Fisher's identity).
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats, Ints, Tensor
from ..irt.quadrature import width_on_nodes
from ..irt.repeats import Habits
from .compiling import inlined, kernel, not_inlined
from .lanes import LANES, Lanes, load, splat, store, total
from .log_outcomes import Gradient, Outcomes, block_ends, differentiate, rows_between, tabulate
from .repeats import LogOdds

_REACH = 6  # SDs; no move is longer
_ANSWERS_UNSCALED = 16  # so many probabilities above 1e-19 can be multiplied without underflow
_NEGLIGIBLE = 1e-5  # the probability of a kind that is left out of a student's posterior


class Windows(NamedTuple):
    """A log on evenly spaced nodes of `own`, of which each student uses a window."""

    nodes: Floats
    first: Ints  # (student,) the window's first node
    width: Ints  # (student,), a multiple of LANES
    starts: (
        Ints  # (student, test, position) where an answer's likelihood in the window starts, or -1
    )
    gaps: Floats
    cohort: Ints  # (student,) which of the spreads is theirs


class Walks(NamedTuple):
    spread: Floats  # (cohort,)
    steps: Floats  # (kind,) the usual and the departing
    departures: float


class _Transitions(NamedTuple):
    """The walks on the nodes. A move of m nodes is in the column of the widest window, plus m."""

    initial: Floats  # (cohort, node)
    initial_score: Floats  # the derivative of its logarithm in the spread
    moves: Floats  # (kind, gap, move) its probability
    by_log_step: Floats  # its derivative in the log of the step
    reach: Ints  # (kind, gap)
    log_shares: Floats  # (kind,)


class _Messages(NamedTuple):
    """One student's working rows, by node of the window."""

    likelihood: Floats  # (test, node) p(test t | own[t]), up to a factor
    filtered: Floats  # (kind, test, node) p(own[t] | tests ..t), up to a factor
    later: Floats  # (2, node) p(tests t.. | own[t]) up to a factor, for this t and the last
    smoothed: Floats  # (test, node) p(own[t] | all tests)
    shares: Floats  # (kind,) their posterior probabilities


@kernel
def _initial(spreads: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """N(0, spread) as probabilities on the nodes, by cohort; and their scores.

    They sum to 1 over the nodes continued without end. As a plain density, a spread far below the
    spacing would give the node nearest 0 a probability over 1, and draw the sampler to it.
    """
    spacing = nodes[1] - nodes[0]
    nearest = nodes[0] - spacing * np.round(nodes[0] / spacing)
    probability = np.empty((len(spreads), len(nodes)))
    score = np.empty_like(probability)
    for cohort, spread in enumerate(spreads):
        reach = int(min(_REACH * spread / spacing + 2, 10_000))
        every_node = nearest + spacing * np.arange(-reach, reach + 1.0)
        every_square = np.minimum((every_node**2 - nearest**2) / spread**2, 200.0)
        weights = np.exp(-0.5 * every_square)
        square = np.minimum((nodes**2 - nearest**2) / spread**2, 200.0)
        probability[cohort] = np.exp(-0.5 * square) / weights.sum()
        score[cohort] = (square - (weights * every_square).sum() / weights.sum()) / spread
    return probability, score


@kernel
def _transitions(walks: Walks, windows: Windows) -> _Transitions:
    spacing = windows.nodes[1] - windows.nodes[0]
    widest = windows.width.max()
    gaps = windows.gaps
    initial, initial_score = _initial(walks.spread, windows.nodes)
    found = _Transitions(
        initial=initial,
        initial_score=initial_score,
        moves=np.zeros((2, len(gaps), 2 * widest + 1)),
        by_log_step=np.zeros((2, len(gaps), 2 * widest + 1)),
        reach=np.empty((2, len(gaps)), np.int64),
        log_shares=np.log(np.array([1 - walks.departures, walks.departures])),
    )
    for kind, gap in np.ndindex(2, len(gaps)):
        sd = walks.steps[kind] * np.sqrt(gaps[gap]) / spacing
        width = width_on_nodes(sd)
        reach = int(min(_REACH * width + 1, 10_000))
        squares = np.arange(-reach, reach + 1.0) ** 2
        probability = np.exp(-0.5 * np.minimum(squares / width**2, 200.0))
        probability /= probability.sum()
        # This is an exponential family in m^2, whose mean is sd^2. For a normal the score is z^2 - 1.
        excess = squares - (probability * squares).sum()
        score = 2 * sd**2 * excess / (probability * excess**2).sum()
        found.reach[kind, gap] = min(reach, int(widest))
        for move in range(-found.reach[kind, gap], found.reach[kind, gap] + 1):
            found.moves[kind, gap, widest + move] = probability[reach + move]
            found.by_log_step[kind, gap, widest + move] = (
                probability[reach + move] * score[reach + move]
            )
    return found


@kernel
def _messages(windows: Windows) -> _Messages:
    tests = len(windows.gaps) + 1
    widest = windows.width.max()
    return _Messages(
        likelihood=np.zeros((tests, widest)),
        filtered=np.zeros((2, tests, widest)),
        later=np.zeros((2, widest)),
        smoothed=np.zeros((tests, widest)),
        shares=np.zeros(2),
    )


@inlined
def _test_likelihood(starts: Ints, outcomes: Floats, width: int, out: Floats) -> float:
    """out = one test's likelihood in the student's window / exp(log_scale). Gives log_scale."""
    log_scale = 0.0
    rescale = 1.0
    for position in range(0, len(starts), _ANSWERS_UNSCALED):
        masses = splat(0.0)
        for node in range(0, width, LANES):
            product = load(out, node) * rescale if position else splat(1.0)
            for start in starts[position : position + _ANSWERS_UNSCALED]:
                if start >= 0:
                    product *= load(outcomes, start + node)
            store(out, node, product)
            masses += product
        if position + _ANSWERS_UNSCALED < len(starts):
            log_scale += np.log(total(masses))
            rescale = 1 / total(masses)
    return log_scale


@inlined
def _moved(weights: Floats, moves: Floats, reach: int, width: int, node: int) -> Lanes:
    """The sum over x of weights(x) moves(y - x), for the LANES values of y from `node` on."""
    from_node_0 = len(moves) // 2 + node
    # Four sums keep the processor busy, and a multiple of four nodes can always be read.
    first = second = third = fourth = splat(0.0)
    for source in range(max(node - reach, 0) // 4 * 4, min(node + LANES + reach, width), 4):
        first += weights[np.uint64(source)] * load(moves, from_node_0 - source)
        second += weights[np.uint64(source + 1)] * load(moves, from_node_0 - source - 1)
        third += weights[np.uint64(source + 2)] * load(moves, from_node_0 - source - 2)
        fourth += weights[np.uint64(source + 3)] * load(moves, from_node_0 - source - 3)
    return (first + second) + (third + fourth)


@inlined
def _first_place(windows: Windows, student: int) -> int:
    """Where a student's window starts, counting through a table by cohort and node."""
    return int(windows.cohort[student] * len(windows.nodes) + windows.first[student])


@inlined
def _filter(walk: _Transitions, kind: int, first: int, width: int, messages: _Messages) -> float:
    """Filter a student as one kind, and give their log likelihood. `first` is from `_first_place`.

    filtered[t](y) = likelihood[t](y) * sum over x of filtered[t-1](x) P(move from x to y)
    """
    filtered = messages.filtered[kind]
    log_likelihood = 0.0
    product = 1.0  # of the tests' predictive probabilities, since the last logarithm
    normaliser = 1.0
    for test in range(len(filtered)):
        masses = splat(0.0)
        for node in range(0, width, LANES):
            if test == 0:
                predicted = load(walk.initial, first + node)
            else:
                moves = walk.moves[kind, test - 1]
                predicted = _moved(
                    filtered[test - 1], moves, walk.reach[kind, test - 1], width, node
                )
            weight = predicted * normaliser * load(messages.likelihood[test], node)
            store(filtered[test], node, weight)
            masses += weight
        mass = total(masses)
        normaliser = 1 / mass
        product *= mass
        if product < 1e-100:
            log_likelihood += np.log(product)
            product = 1.0
    return float(log_likelihood + np.log(product))


@not_inlined
def _forward(
    windows: Windows, walk: _Transitions, outcomes: Floats, student: int, messages: _Messages
) -> float:
    """Filter a student as each kind, and set the kinds' shares. Gives their log likelihood."""
    first = _first_place(windows, student)
    width = windows.width[student]
    log_scale = 0.0
    for test, starts in enumerate(windows.starts[student]):
        log_scale += _test_likelihood(starts, outcomes, width, messages.likelihood[test])
    usual = walk.log_shares[0] + _filter(walk, 0, first, width, messages)
    departing = -np.inf
    if walk.log_shares[1] > -np.inf:
        departing = walk.log_shares[1] + _filter(walk, 1, first, width, messages)
    either = np.logaddexp(usual, departing)
    messages.shares[0] = np.exp(usual - either)
    messages.shares[1] = np.exp(departing - either)
    return float(log_scale + either)


@inlined
def _smooth(walk: _Transitions, kind: int, width: int, messages: _Messages) -> float:
    """Add one kind's share to `smoothed`. Gives its log likelihood's derivative in the log step.

    later[t](x) = likelihood[t](x) * sum over y of P(move from x to y) later[t+1](y)
    """
    last = len(messages.smoothed) - 1
    by_log_step = 0.0
    rescale = 1.0
    for test in range(last, -1, -1):
        belief = messages.filtered[kind, test]
        after = messages.later[(test + 1) % 2]
        masses = scores = later_sums = splat(0.0)
        for node in range(0, width, LANES):
            ahead = splat(1.0)
            if test < last:
                reach = walk.reach[kind, test]
                ahead = rescale * _moved(after, walk.moves[kind, test], reach, width, node)
                ahead_by_step = _moved(after, walk.by_log_step[kind, test], reach, width, node)
                scores += load(belief, node) * ahead_by_step
            later = load(messages.likelihood[test], node) * ahead
            store(messages.later[test % 2], node, later)
            store(belief, node, load(belief, node) * ahead)
            later_sums += later
            masses += load(belief, node)
        normaliser = 1 / total(masses)
        for node in range(0, width, LANES):
            added = load(belief, node) * (normaliser * messages.shares[kind])
            store(messages.smoothed[test], node, load(messages.smoothed[test], node) + added)
        if test < last:
            by_log_step += total(scores) * normaliser * rescale
        rescale = 1 / total(later_sums)
    return by_log_step


@not_inlined
def _backward(walk: _Transitions, width: int, messages: _Messages, by_log_step: Floats) -> None:
    """Smooth a filtered student, and add to each kind's `by_log_step`."""
    for test in range(len(messages.smoothed)):
        for node in range(0, width, LANES):
            store(messages.smoothed[test], node, splat(0.0))
    for kind in range(2):
        if messages.shares[kind] > _NEGLIGIBLE:
            by_log_step[kind] += messages.shares[kind] * _smooth(walk, kind, width, messages)


@not_inlined
def _add_counts(
    windows: Windows, student: int, smoothed: Floats, initial_counts: Floats, counts: Floats
) -> None:
    first = _first_place(windows, student)
    for node in range(0, windows.width[student], LANES):
        store(
            initial_counts, first + node, load(initial_counts, first + node) + load(smoothed, node)
        )
    for test, starts in enumerate(windows.starts[student]):
        for start in starts:
            for node in range(0, windows.width[student] if start >= 0 else 0, LANES):
                store(counts, start + node, load(counts, start + node) + load(smoothed[test], node))


class _Expected(NamedTuple):
    """Posterior expectations, summed over students."""

    initial_counts: Floats  # (cohort, node) at the first test
    by_log_step: Floats  # (kind,)
    kinds: Floats  # (kind,) the number of students


@not_inlined
def _expectation_step(
    windows: Windows,
    walk: _Transitions,
    outcomes: Floats,
    messages: _Messages,
    log_likelihood: Floats,
    counts: Floats,
    expected: _Expected,
) -> None:
    """`counts` are laid out as the `outcomes` are."""
    for student, width in enumerate(windows.width):
        log_likelihood[student] = _forward(windows, walk, outcomes, student, messages)
        _backward(walk, width, messages, expected.by_log_step)
        _add_counts(windows, student, messages.smoothed, expected.initial_counts, counts)
        for kind in range(2):
            expected.kinds[kind] += messages.shares[kind]


@kernel
def _students_within(windows: Windows, students: Ints, first_start: int) -> Windows:
    """Some students, for outcomes that are laid out from `first_start` on."""
    starts = windows.starts[students]
    return Windows(
        windows.nodes,
        windows.first[students],
        windows.width[students],
        np.maximum(starts - first_start, -1),
        windows.gaps,
        windows.cohort[students],
    )


@kernel
def _block_by_block(
    windows: Windows,
    rows: Outcomes,
    walk: _Transitions,
    items: LogOdds,
    mean: Floats,
    habits: Habits,
    expected: _Expected,
    gradient: Gradient,
) -> Floats:
    """Add to `expected` and `gradient`, and give each student's log likelihood.

    A few cells are taken at a time, so that their outcomes stay in the processor's cache.
    """
    ends = block_ends(rows)
    later_starts = rows.start[ends[1:-1]]
    block_of = np.zeros(len(windows.width), np.int64)
    for student in range(len(block_of) if len(ends) > 2 else 0):
        block_of[student] = np.searchsorted(later_starts, windows.starts[student].max(), "right")
    log_likelihood = np.empty(len(block_of))
    messages = _messages(windows)
    for block in range(len(ends) - 1):
        students = np.flatnonzero(block_of == block)
        own_rows, own_windows = rows, windows
        if len(ends) > 2:
            own_rows = rows_between(rows, ends[block], ends[block + 1])
            own_windows = _students_within(windows, students, rows.start[ends[block]])
        of_block = (own_rows, windows.nodes, items, mean, habits)
        outcomes = tabulate(*of_block)
        counts = np.zeros(len(outcomes.likelihood))
        own = np.empty(len(students))
        _expectation_step(own_windows, walk, outcomes.likelihood, messages, own, counts, expected)
        differentiate(*of_block, outcomes, counts, gradient)
        log_likelihood[students] = own
    return log_likelihood


@kernel
def growth_likelihood(
    mean: Floats,
    spread: Floats,
    steps: Floats,
    departures: Floats,
    habits: Floats,
    table: Floats,
    table_nodes: Floats,
    items_free: Ints,
    *lattice: Tensor,
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats, Floats]:
    """Each student's log likelihood, and the gradients of their sum in the first six arguments.

    `mean` is theta's, by cell and test. `table` is the log odds by item and node; its gradient is
    left at zero unless `items_free`. `lattice` is the arrays of the `Windows`, then of the `Outcomes`.
    Numbers come as arrays, as PyTensor passes them.
    """
    windows = Windows(*lattice[:6])
    rows = Outcomes(*lattice[6:])
    items = LogOdds(table_nodes[0], table_nodes[1] - table_nodes[0], np.ascontiguousarray(table))
    walks = Walks(spread, steps, departures.item())
    log_likelihood = np.full(len(windows.width), -np.inf)
    by_table = np.zeros(table.shape)
    gradient = Gradient(
        np.zeros(mean.shape), np.zeros(2), by_table[: len(table) * items_free.item()]
    )
    by_spread = np.zeros(len(spread))
    by_departures = 0.0
    by_steps = np.zeros(2)
    is_finite = np.isfinite(mean.sum() + spread.sum() + steps.sum() + habits.sum())
    if is_finite and min(steps[0], spread.min()) > 1e-6:
        initial_counts = np.zeros((len(spread), len(windows.nodes)))
        expected = _Expected(initial_counts, np.zeros(2), np.zeros(2))
        walk = _transitions(walks, windows)
        log_likelihood = _block_by_block(
            windows, rows, walk, items, mean, Habits(habits[0], habits[1]), expected, gradient
        )
        if np.isfinite(log_likelihood.sum() + expected.by_log_step.sum() + initial_counts.sum()):
            by_spread = (initial_counts * walk.initial_score).sum(axis=1)
            by_steps = expected.by_log_step / steps
            usual, departing = expected.kinds
            by_departures = departing / max(walks.departures, 1e-300) - usual / (
                1 - walks.departures
            )
        else:
            log_likelihood[:] = -np.inf
            gradient.mean[:] = gradient.habits[:] = by_table[:] = 0
    return (
        log_likelihood,
        gradient.mean,
        by_spread,
        by_steps,
        np.array(by_departures),
        gradient.habits,
        by_table,
    )


@kernel
def add_posteriors(
    walks: Walks,
    windows: Windows,
    outcomes: Floats,
    moved_by: Floats,
    summed: Floats,
    departs: Floats,
) -> float:
    """Add each posterior to `summed`, (student, test, node), and each P(departing) to `departs`.

    A posterior is first moved up by `moved_by` + 1 nodes, which is by student and test. Cubic
    interpolation does so without changing its first three moments. Gives the log likelihood.
    """
    walk = _transitions(walks, windows)
    messages = _messages(windows)
    log_likelihood = 0.0
    unused = np.zeros(2)
    for student, width in enumerate(windows.width):
        log_likelihood += _forward(windows, walk, outcomes, student, messages)
        _backward(walk, width, messages, unused)
        departs[student] += messages.shares[1]
        for test in range(summed.shape[1]):
            whole = int(moved_by[student, test])
            x = moved_by[student, test] - whole
            lagrange = (
                -x * (x - 1) * (x - 2) / 6,
                (x + 1) * (x - 1) * (x - 2) / 2,
                -(x + 1) * x * (x - 2) / 2,
                (x + 1) * x * (x - 1) / 6,
            )
            for k, share in enumerate(lagrange):
                for node in range(width):
                    summed[student, test, whole + k + node] += share * messages.smoothed[test, node]
    return log_likelihood


@kernel
def draw_paths(
    walks: Walks, windows: Windows, outcomes: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each student's `own`, by forward filtering and backward sampling; and their log likelihoods."""
    walk = _transitions(walks, windows)
    messages = _messages(windows)
    students, tests, _ = windows.starts.shape
    paths = np.empty((students, tests))
    log_likelihood = np.empty(students)
    widest = windows.width.max()
    cumulative = np.empty(widest)
    for student, width in enumerate(windows.width):
        log_likelihood[student] = _forward(windows, walk, outcomes, student, messages)
        kind = int(random.random() < messages.shares[1])
        drawn = 0  # the node of the next test
        for test in range(tests - 1, -1, -1):
            mass = 0.0
            for node in range(width):
                weight = messages.filtered[kind, test, node]
                if test < tests - 1:
                    weight *= walk.moves[kind, test, widest + drawn - node]
                mass += weight
                cumulative[node] = mass
            target = random.random() * mass
            drawn = 0
            for node in range(width - 1):
                drawn += cumulative[node] < target
            paths[student, test] = windows.nodes[windows.first[student] + drawn]
    return paths, log_likelihood
