"""What is believed about students' theta, on a grid: start, condition, predict."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import Floats, Ints, kernel, side_step, step
from .lanes import LANES, exp, highest, larger, load, ramp, splat, store, total


class Grid(NamedTuple):
    """Evenly spaced nodes, and the chance of each answer at each of them."""

    origin: float  # theta at node 0
    spacing: float
    width: int  # nodes in one student's window, a multiple of LANES
    in_logs: bool  # chances and weights are logarithms, where their products could underflow
    chance: Floats  # (item, wrong or right, node)


class Belief(NamedTuple):
    """One window of the grid a student, with unnormalised weights."""

    first: Ints  # (student,) the node at which the window starts
    weights: Floats  # (student, width)
    mean: Floats  # (student,) the EAP


@step
def fill_normal(grid: Grid, belief: Belief, sd: Floats) -> None:
    """Make each belief a normal around its `mean`, in a window centred there."""
    last_start, per_spacing = grid.chance.shape[2] - grid.width, 1 / grid.spacing
    floor = exp(splat(-np.inf))  # a true zero multiplies quickly, and a near one does not
    for student in range(len(sd)):
        centre = (belief.mean[student] - grid.origin) * per_spacing
        first = min(max(int(centre + 1.0) - grid.width // 2, 0), last_start)
        belief.first[student] = first
        distance = ramp() + splat(first - centre)
        curvature = splat(-0.5 * (grid.spacing / sd[student]) ** 2)
        for node in range(student * grid.width, (student + 1) * grid.width, LANES):
            log_weight = curvature * distance * distance
            store(belief.weights, node, log_weight if grid.in_logs else exp(log_weight) - floor)
            distance = distance + splat(LANES)


@step
def log_peak(grid: Grid, weights: Floats, window: int) -> float:
    """What to take from a window's logarithms so that their exponentials do not vanish."""
    peaks = splat(-np.inf if grid.in_logs else 0.0)
    for node in range(0, grid.width if grid.in_logs else 0, LANES):
        peaks = larger(peaks, load(weights, window + node))
    return float(highest(peaks))


@step
def load_plain(grid: Grid, values: Floats, offset: int, peak: float) -> Any:
    """Weights or chances, out of logarithms if they are in them."""
    return exp(load(values, offset) - splat(peak)) if grid.in_logs else load(values, offset)


@side_step
def precision_of(grid: Grid, belief: Belief, student: int) -> float:
    window = int(np.int64(student)) * grid.width
    centre = (belief.mean[student] - grid.origin) / grid.spacing - belief.first[student]
    peak, masses, squares = log_peak(grid, belief.weights, window), splat(0.0), splat(0.0)
    for node in range(0, grid.width, LANES):
        weight, apart = (
            load_plain(grid, belief.weights, window + node, peak),
            ramp() + splat(node - centre),
        )
        masses, squares = masses + weight, squares + weight * apart * apart
    return float(total(masses) / (total(squares) * grid.spacing**2))


@step
def condition(grid: Grid, belief: Belief, student: int, item: int, right: int) -> None:
    """Take one answer into a student's belief and its mean."""
    first = belief.first[student]
    window = int(np.int64(student)) * grid.width
    row = (2 * item + right) * grid.chance.shape[2] + first
    mass, moment, index = splat(0.0), splat(0.0), ramp()
    if grid.in_logs:
        for node in range(0, grid.width, LANES):
            log_weight = load(belief.weights, window + node) + load(grid.chance, row + node)
            store(belief.weights, window + node, log_weight)
        peak = splat(log_peak(grid, belief.weights, window))
        for node in range(0, grid.width, LANES):
            weight = exp(load(belief.weights, window + node) - peak)
            mass, moment, index = mass + weight, moment + weight * index, index + splat(LANES)
    else:
        for node in range(0, grid.width, LANES):
            weight = load(belief.weights, window + node) * load(grid.chance, row + node)
            store(belief.weights, window + node, weight)
            mass, moment, index = mass + weight, moment + weight * index, index + splat(LANES)
    belief.mean[student] = grid.origin + grid.spacing * (first + total(moment) / total(mass))


@step
def replay(grid: Grid, belief: Belief, asked: Ints, right: Ints) -> None:
    """Take in recorded answers, each (student, position); item -1 is no answer."""
    for student in range(asked.shape[0]):
        for position in range(asked.shape[1]):
            if asked[student, position] >= 0:
                condition(grid, belief, student, asked[student, position], right[student, position])


@kernel
def widen(weights: Floats, log_taps: Floats, in_logs: bool) -> Floats:
    """Convolve each row with a random step, given as log chances of moving -r..r nodes."""
    reach, width = len(log_taps) // 2, weights.shape[1]
    taps = np.full(len(log_taps) + 2 * LANES, -np.inf)
    taps[LANES:-LANES] = log_taps
    taps = taps if in_logs else np.exp(taps)
    widened = np.empty_like(weights)
    for student in range(len(weights)):
        row = weights[student]
        for node in range(0, width, LANES):
            sources = range(max(node - reach, 0), min(node + LANES + reach, width))
            centre, mass, peak = LANES + reach + node, splat(0.0), splat(-np.inf)
            if in_logs:
                for k in sources:
                    peak = larger(peak, splat(row[k]) + load(taps, centre - k))
                for k in sources:
                    mass = mass + exp(splat(row[k]) + load(taps, centre - k) - peak)
                store(widened, student * width + node, mass)
                for k in range(node, node + LANES):
                    widened[student, k] = np.log(widened[student, k])
                mass = peak + load(widened, student * width + node)
            else:
                for k in sources:
                    mass = mass + splat(row[np.uint64(k)]) * load(taps, centre - k)
            store(widened, student * width + node, mass)
    return widened
