"""Means, SDs and quantiles of weights on evenly spaced nodes, all measured in nodes.

The nodes are about one SD apart. Sums over them give moments almost exactly, but a cumulative sum
would be a coarse staircase. So the distribution function is that of the band-limited curve through
the weights (Whittaker-Shannon interpolation):

    F(x) = sum over nodes k of weight[k] * (1/2 + Si(pi (x - k)) / pi)
"""

from functools import lru_cache

import numpy as np

from ..irt.maths import Floats
from .jit.compiling import inlined, kernel
from .jit.lanes import LANES, load, ramp, splat, total

_PARTS = 64  # the sine integral is tabulated at this many points between two nodes


@lru_cache(maxsize=32)
def sine_integrals(width: int) -> Floats:
    """Entry [part, width + k] is 1/2 + Si(pi (x - k)) / pi, at x = part / 64."""
    # By the midpoint rule, as importing scipy.special.sici would slow every short command.
    middles = (np.arange(4 * (width + 1) * _PARTS) + 0.5) / (4 * _PARTS)
    integral = np.concatenate([[0.0], np.cumsum(np.sinc(middles)) / (4 * _PARTS)])[::4]
    distance = np.arange(_PARTS + 1)[:, None] - _PARTS * np.arange(-width, width)
    return np.ascontiguousarray(0.5 + np.sign(distance) * integral[np.abs(distance)])


@inlined
def moments(weights: Floats, row: int) -> tuple[float, float, float]:
    """One row's total weight, mean and SD."""
    width = weights.shape[1]
    masses = first_moments = second_moments = splat(0.0)
    index = ramp()
    for node in range(row * width, (row + 1) * width, LANES):
        weight = load(weights, node)
        masses += weight
        first_moments += weight * index
        second_moments += weight * index * index
        index += LANES
    mass = total(masses)
    mean = total(first_moments) / mass
    return mass, mean, np.sqrt(max(total(second_moments) / mass - mean * mean, 0.0))


@inlined
def node_at(weights: Floats, width: int, target: float) -> int:
    """The first node by which the weights sum to `target`. It finds the vector, and then the lane."""
    first = 0
    so_far = below = 0.0
    for node in range(0, width - LANES, LANES):
        so_far += total(load(weights, node))
        first += LANES * (so_far < target)
        below = so_far if so_far < target else below
    found = first
    for lane in range(LANES - 1):
        below += weights[np.uint64(first + lane)]
        found += below < target
    return found


@inlined
def weight_below(weights: Floats, row: int, integrals: Floats, point: float) -> float:
    """F(point) for one row, interpolating linearly between two rows of `sine_integrals`."""
    width = weights.shape[1]
    in_parts = min(max(point, 0.0), width - 1.0) * _PARTS
    whole = int(in_parts)
    fraction = in_parts - whole
    start = (whole % _PARTS) * 2 * width + width - whole // _PARTS
    below = splat(0.0)
    for node in range(0, width, LANES):
        before = load(integrals, start + node)
        after = load(integrals, start + 2 * width + node)
        below += load(weights, row * width + node) * (before + fraction * (after - before))
    return float(total(below))


@inlined
def _quantile(weights: Floats, row: int, integrals: Floats, weight: float) -> float:
    """The point that has so much weight below it, by bisection."""
    low = 0.0
    high = weights.shape[1] - 1.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        if weight_below(weights, row, integrals, middle) < weight:
            low = middle
        else:
            high = middle
    return low


@kernel
def means_and_sds(weights: Floats) -> tuple[Floats, Floats]:
    mean = np.empty(len(weights))
    sd = np.empty(len(weights))
    for row in range(len(weights)):
        _, mean[row], sd[row] = moments(weights, row)
    return mean, sd


@kernel
def quantiles(weights: Floats, integrals: Floats, probability: float) -> Floats:
    found = np.empty(len(weights))
    for row in range(len(weights)):
        found[row] = _quantile(weights, row, integrals, probability * weights[row].sum())
    return found
