"""Means, SDs and quantiles of weights on evenly spaced nodes, all measured in nodes.

The nodes are about one SD apart. Sums over them give moments almost exactly, but a cumulative sum
would be a coarse staircase. So the distribution function is that of the band-limited curve
through the weights: each node contributes a sine integral where the staircase has a step.
"""

from functools import lru_cache

import numpy as np

from .compiling import Floats, kernel, step
from .lanes import LANES, load, ramp, splat, total

_PARTS = 64  # the sine integral is tabulated at this many points between two nodes


@lru_cache(maxsize=8)
def soft_steps(width: int) -> Floats:
    """Entry [part, width + d]: the share of a node d places ahead that lies below part / 64."""
    middles = (np.arange(4 * (width + 1) * _PARTS) + 0.5) / (4 * _PARTS)
    integral = np.concatenate([[0.0], np.cumsum(np.sinc(middles)) / (4 * _PARTS)])[::4]
    ahead = np.arange(_PARTS + 1)[:, None] - _PARTS * np.arange(-width, width)
    return np.ascontiguousarray(0.5 + np.sign(ahead) * integral[np.abs(ahead)])


@step
def moments(weights: Floats, row: int) -> tuple[float, float, float]:
    """One row's total weight, mean and SD."""
    width = weights.shape[1]
    masses, firsts, seconds, index = splat(0.0), splat(0.0), splat(0.0), ramp()
    for node in range(row * width, (row + 1) * width, LANES):
        weight = load(weights, node)
        masses, firsts = masses + weight, firsts + weight * index
        seconds, index = seconds + weight * index * index, index + splat(LANES)
    mass = total(masses)
    mean = total(firsts) / mass
    return mass, mean, np.sqrt(max(total(seconds) / mass - mean * mean, 0.0))


@step
def weight_below(weights: Floats, row: int, steps: Floats, point: float) -> float:
    """How much of one row's weight lies below a point."""
    width = weights.shape[1]
    fine = min(max(point, 0.0), width - 1.0) * _PARTS
    whole = int(fine)
    between = splat(fine - whole)
    start = (whole % _PARTS) * 2 * width + width - whole // _PARTS
    below = splat(0.0)
    for node in range(0, width, LANES):
        before, after = load(steps, start + node), load(steps, start + 2 * width + node)
        below = below + load(weights, row * width + node) * (before + between * (after - before))
    return float(total(below))


@kernel
def describe(weights: Floats, steps: Floats, level: float) -> Floats:
    """Rows of means, SDs, and lower and upper ends of the central intervals."""
    described = np.empty((4, len(weights)))
    for row in range(len(weights)):
        mass, described[0, row], described[1, row] = moments(weights, row)
        for end, share in ((2, (1 - level) / 2), (3, (1 + level) / 2)):
            low, high = 0.0, weights.shape[1] - 1.0
            while high - low > 1e-6:
                middle = (low + high) / 2
                if weight_below(weights, row, steps, middle) < share * mass:
                    low = middle
                else:
                    high = middle
            described[end, row] = low
    return described
