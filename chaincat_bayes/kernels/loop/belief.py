"""What is believed about students' theta, on a grid: start, condition, predict."""

from typing import NamedTuple

import numpy as np

from ...irt.maths import Floats, Ints
from ..jit.compiling import as_index, inlined, kernel, not_inlined, signed
from ..jit.lanes import (
    LANES,
    Lanes,
    exp,
    highest,
    larger,
    load,
    log,
    ramp,
    reaches,
    splat,
    store,
    total,
)
from ..repeats import LEAST_LIKELIHOOD, RECALLED_AT_ONCE, Memory, first_meeting, recall

_NEGLIGIBLE = 1e-14  # of a belief's greatest weight


class Grid(NamedTuple):
    """Evenly spaced nodes, and the probability of each answer at each of them."""

    origin: float  # theta at node 0
    spacing: float
    width: int  # nodes in one student's window, a multiple of LANES
    in_logs: bool  # probabilities and weights are logarithms, where their products could underflow
    probability: Floats  # (item, mark, node), where a wrong answer is 0 and a right one 1


class Belief(NamedTuple):
    """A prior or posterior for each student: unnormalised weights on a window of the grid."""

    first: Ints  # (student,) the node at which the window starts
    weights: Floats  # (student, width)
    mean: Floats  # (student,) the EAP


@inlined
def window_start(grid: Grid, student: int) -> int:
    """Where a student's weights start, counting through all students'."""
    return signed(student) * grid.width


@inlined
def outcome_row(grid: Grid, item: int, outcome: int) -> int:
    """Where an answer's probabilities start, counting through the whole table."""
    _, outcomes, nodes = grid.probability.shape
    return int((outcomes * item + outcome) * nodes)


@inlined
def fill_normal(grid: Grid, belief: Belief, sd: Floats) -> None:
    """Make each belief a normal around its `mean`, in a window centred there."""
    last_start = grid.probability.shape[2] - grid.width
    nodes_per_unit = 1 / grid.spacing
    floor = exp(splat(-np.inf))  # it is taken off: a true zero multiplies quickly, a near one not
    for student in range(len(sd)):
        centre = (belief.mean[student] - grid.origin) * nodes_per_unit
        first = min(max(int(centre + 1.0) - grid.width // 2, 0), last_start)
        belief.first[student] = first
        deviation = ramp() + (first - centre)
        curvature = -0.5 * (grid.spacing / sd[student]) ** 2
        for node in range(student * grid.width, (student + 1) * grid.width, LANES):
            log_weight = curvature * deviation * deviation
            store(belief.weights, node, log_weight if grid.in_logs else exp(log_weight) - floor)
            deviation += LANES


@inlined
def log_peak(grid: Grid, belief: Belief, student: int) -> float:
    """What to take from a window's logarithms so that their exponentials do not vanish."""
    if not grid.in_logs:
        return 0.0
    window = window_start(grid, student)
    peaks = splat(-np.inf)
    for node in range(0, grid.width, LANES):
        peaks = larger(peaks, load(belief.weights, window + node))
    return float(highest(peaks))


@inlined
def load_plain(grid: Grid, values: Floats, offset: int, peak: float) -> Lanes:
    """Weights or probabilities, out of logarithms if they are in them."""
    return exp(load(values, offset) - peak) if grid.in_logs else load(values, offset)


@not_inlined
def precision_of(grid: Grid, belief: Belief, student: int) -> float:
    """One over the variance of a student's theta."""
    window = window_start(grid, student)
    centre = (belief.mean[student] - grid.origin) / grid.spacing - belief.first[student]
    peak = log_peak(grid, belief, student)
    masses = squares = splat(0.0)
    for node in range(0, grid.width, LANES):
        weight = load_plain(grid, belief.weights, window + node, peak)
        deviation = ramp() + (node - centre)
        masses += weight
        squares += weight * deviation * deviation
    return float(total(masses) / (total(squares) * grid.spacing**2))


@inlined
def _log_mass(grid: Grid, belief: Belief, student: int) -> float:
    window = window_start(grid, student)
    peak = log_peak(grid, belief, student)
    masses = splat(0.0)
    for node in range(0, grid.width, LANES):
        masses += load_plain(grid, belief.weights, window + node, peak)
    return float(peak + np.log(total(masses)))


@inlined
def _update_eap(grid: Grid, belief: Belief, student: int) -> None:
    window = window_start(grid, student)
    peak = log_peak(grid, belief, student)
    masses = first_moments = splat(0.0)
    index = ramp()
    for node in range(0, grid.width, LANES):
        weight = load_plain(grid, belief.weights, window + node, peak)
        masses += weight
        first_moments += weight * index
        index += LANES
    mean_node = belief.first[student] + total(first_moments) / total(masses)
    belief.mean[student] = grid.origin + grid.spacing * mean_node


@inlined
def fill_skewed(grid: Grid, belief: Belief, sd: Floats, skewness: Floats) -> None:
    """As `fill_normal`, but with a shifted gamma (Pearson's type III), which has this skewness too.

    With h half the skewness, the log density at z is (1 / h^2 - 1) log(1 + h z) - z / h.
    """
    fill_normal(grid, belief, sd)
    for student in range(len(sd)):
        half = min(max(skewness[student] / 2, -0.4), 0.4)
        lowest = grid.origin + grid.spacing * belief.first[student] - belief.mean[student]
        for node in range(0, grid.width if abs(half) > 0.001 else 0, LANES):
            z = (lowest + grid.spacing * (ramp() + node)) * (1 / sd[student])
            log_weight = (1 / half**2 - 1) * log(1 + half * z) - z * (1 / half)
            weight = log_weight if grid.in_logs else exp(larger(log_weight, -100.0))
            store(belief.weights, student * grid.width + node, weight)
        _update_eap(grid, belief, student)


@inlined
def condition(grid: Grid, belief: Belief, student: int, item: int, right: int) -> None:
    """Bayes's rule for one answer: weights *= P(answer | theta). Also updates the EAP."""
    first = belief.first[student]
    window = window_start(grid, student)
    row = outcome_row(grid, item, right) + first
    if grid.in_logs:
        for node in range(0, grid.width, LANES):
            log_weight = load(belief.weights, window + node) + load(grid.probability, row + node)
            store(belief.weights, window + node, log_weight)
        _update_eap(grid, belief, student)
        return
    masses = first_moments = splat(0.0)  # the usual case finds the EAP in the same pass
    index = ramp()
    for node in range(0, grid.width, LANES):
        weight = load(belief.weights, window + node) * load(grid.probability, row + node)
        store(belief.weights, window + node, weight)
        masses += weight
        first_moments += weight * index
        index += LANES
    mean_node = first + total(first_moments) / total(masses)
    belief.mean[student] = grid.origin + grid.spacing * mean_node


@inlined
def _times(grid: Grid, weight: Lanes, likelihood: Lanes) -> Lanes:
    return weight + likelihood if grid.in_logs else weight * likelihood


@inlined
def _multiply(grid: Grid, belief: Belief, place: int, likelihood: Lanes) -> None:
    store(belief.weights, place, _times(grid, load(belief.weights, place), likelihood))


@not_inlined
def _condition_on_recalled(
    grid: Grid,
    belief: Belief,
    memory: Memory,
    student: int,
    item: int,
    first_place: int,
    right: int,
) -> None:
    """Where the weights are negligible the bank's curve stands in, as it costs far less."""
    first = belief.first[student]
    window = window_start(grid, student)
    row = outcome_row(grid, item, right) + first
    eap_node = int((belief.mean[student] - grid.origin) / grid.spacing) - first
    near_peak = belief.weights[student, min(max(eap_node, 0), grid.width - 1)]
    least = near_peak + np.log(_NEGLIGIBLE) if grid.in_logs else near_peak * _NEGLIGIBLE
    low = 0
    high = grid.width
    while low < high and not reaches(load(belief.weights, window + low), least):
        _multiply(grid, belief, window + low, load(grid.probability, row + low))
        low += LANES
    while low < high and not reaches(load(belief.weights, window + high - LANES), least):
        high -= LANES
        _multiply(grid, belief, window + high, load(grid.probability, row + high))

    for start in range(low, high, RECALLED_AT_ONCE):
        count = min(high - start, RECALLED_AT_ONCE)
        for node in range(0, count, LANES):
            store(memory.thetas, node, grid.origin + grid.spacing * (ramp() + first + start + node))
        for step in range(min(signed(right) + 1, memory.items.top_marks[item])):
            found = recall(memory, student, item, step, first_place, signed(right), count)
            for node in range(0, count, LANES):
                likelihood = larger(load(memory.chances[found], node), LEAST_LIKELIHOOD)
                likelihood = log(likelihood) if grid.in_logs else likelihood
                _multiply(grid, belief, window + start + node, likelihood)
    _update_eap(grid, belief, student)


@inlined
def condition_with_memory(
    grid: Grid, belief: Belief, memory: Memory | None, student: int, item: int, right: int
) -> None:
    """`condition`, given the item's topic and any earlier answers to it, if there is a `memory`."""
    if memory is not None:
        first_place = first_meeting(memory, signed(student), item)
        offset = memory.offsets[memory.in_class[student], memory.test, memory.topic_of_item[item]]
        if first_place >= 0 or offset != 0:
            _condition_on_recalled(
                grid, belief, memory, signed(student), signed(item), first_place, right
            )
            return
    condition(grid, belief, student, item, right)


@inlined
def condition_on_answers(
    grid: Grid,
    belief: Belief,
    asked: Ints,
    right: Ints,
    memory: Memory | None,
    log_predictive: Floats | None,
) -> None:
    """Take in recorded answers, each (student, position). Item -1 is no answer.

    `log_predictive`, if given, gets the log probability of the answers up to each position.
    """
    for student in range(asked.shape[0]):
        if log_predictive is not None:
            log_mass_before = _log_mass(grid, belief, student)
        for position in range(asked.shape[1]):
            item = asked[student, position]
            if item >= 0:
                condition_with_memory(grid, belief, memory, student, item, right[student, position])
            if log_predictive is not None:
                log_mass = _log_mass(grid, belief, student)
                log_predictive[student, position] = log_mass - log_mass_before


@kernel
def convolve(weights: Floats, log_moves: Floats, in_logs: bool) -> Floats:
    """Predict across a random step: out(y) = sum over x of weights(x) P(move y - x), by row.

    `log_moves` are the log probabilities of moving -reach..reach nodes.
    """
    reach = len(log_moves) // 2
    even_reach = reach + reach % 2
    students, width = weights.shape
    moves = np.full(len(log_moves) + 2 * LANES, -np.inf)  # padded, as they are read LANES at a time
    moves[LANES:-LANES] = log_moves
    if not in_logs:
        moves = np.exp(moves)
    out = np.empty_like(weights)
    for student in range(students):
        row = weights[student]
        for node in range(0, width, LANES):
            sources = range(max(node - even_reach, 0), min(node + LANES + even_reach, width))
            from_node_0 = LANES + reach + node  # the column of the move from node 0 to this one
            place = student * width + node
            masses = splat(0.0)
            if in_logs:
                peaks = splat(-np.inf)
                for source in sources:
                    peaks = larger(peaks, row[source] + load(moves, from_node_0 - source))
                for source in sources:
                    masses += exp(row[source] + load(moves, from_node_0 - source) - peaks)
                store(out, place, masses)
                for k in range(node, node + LANES):
                    out[student, k] = np.log(out[student, k])
                store(out, place, peaks + load(out, place))
            else:
                from_odd = splat(0.0)  # two sums keep the processor busy
                for source in range(as_index(sources.start), sources.stop, 2):
                    masses += row[source] * load(moves, from_node_0 - source)
                    from_odd += row[source + 1] * load(moves, from_node_0 - source - 1)
                store(out, place, masses + from_odd)
    return out
