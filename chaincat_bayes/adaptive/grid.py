"""Plan a grid that is fine and wide enough for any answers that a course could bring."""

from typing import NamedTuple

import numpy as np

from ..data.bank import Bank
from ..data.errors import InputError
from ..kernels.belief import Belief, Grid, fill_normal
from ..kernels.compiling import Floats
from ..kernels.lanes import LANES, padded
from ..kernels.summaries import describe, soft_steps

TAIL = 4.75  # SDs; what lies further out moves no mean or SD by 0.0001
SAFE_LOG = 600.0  # floats reach down to exp(-708)
MAX_TABLE = 100_000_000  # numbers in the table of chances


class Extent(NamedTuple):
    """What a prior asks of the grid."""

    low: float
    high: float
    narrowest: float  # the least SD of anything that will be integrated
    half_window: float  # how far from its prior's mean a belief can reach
    surprise: float  # the most that minus the log probability of one belief's answers can be


class Estimates(NamedTuple):
    theta: Floats
    sd: Floats
    lower: Floats
    upper: Floats


def _sum_of_largest(values: Floats, count: int) -> float:
    return float(np.sort(values)[len(values) - min(count, len(values)) :].sum())


def most_information(bank: Bank, length: int) -> float:
    """The most that one test can add to a belief's precision."""
    return _sum_of_largest(bank.a**2 / 4, length)


def steepest_pull(bank: Bank, length: int) -> float:
    """The steepest that one test's log likelihood can be."""
    return _sum_of_largest(bank.a, length)


def most_surprise(bank: Bank, length: int, theta: float) -> float:
    """The most that minus one test's log likelihood can be at a given theta."""
    return _sum_of_largest(bank.a * abs(theta - bank.b) + np.log(2 / (1 - bank.c)), length)


def furthest_mode(
    bank: Bank, length: int, mean: float, sd: float, side: int, tests: int = 1
) -> float:
    """A bound on where all-right (side 1) or all-wrong (side -1) tests move a normal's mode."""
    near, far = 0.0, sd**2 * tests * steepest_pull(bank, length)
    while far - near > sd / 4:
        shift = (near + far) / 2
        beyond = side * bank.a * (mean + side * shift - bank.b)
        pull = tests * _sum_of_largest(bank.a * (1 - np.tanh(beyond / 2)) / 2, length)
        near, far = (shift, far) if shift < sd**2 * pull else (near, shift)
    return mean + side * far


def make_grid(bank: Bank, extent: Extent) -> Grid:
    # Sums over even nodes converge very fast once these are closer than the integrand's SD and
    # than the steepest item's own scale.
    spacing = min(0.9 * extent.narrowest, 0.9 / bank.a.max(), 0.5)
    nodes = padded(int((extent.high - extent.low) / spacing) + 2)
    width = min(nodes, padded(int(min(2 * extent.half_window / spacing, nodes)) + 1))
    if 2 * len(bank) * nodes > MAX_TABLE or nodes > 100_000:
        raise InputError(
            f"Accurate estimates would need {nodes:,} grid points, {spacing:.2g} apart, for each of "
            f"{len(bank):,} items. Use prior SDs that are nearer to 1, or fewer items or tests."
        )
    return grid_on(
        bank, float(extent.low), float(spacing), nodes, width, bool(extent.surprise > SAFE_LOG)
    )


def grid_on(
    bank: Bank, origin: float, spacing: float, nodes: int, width: int, in_logs: bool
) -> Grid:
    logit = bank.a[:, None] * (origin + spacing * np.arange(nodes) - bank.b[:, None])
    guessing = bank.c[:, None]
    log_wrong = np.log1p(-guessing) - np.logaddexp(0, logit)
    with np.errstate(divide="ignore"):
        log_right = np.logaddexp(np.log(guessing), log_wrong + logit)
    chance = np.stack([log_wrong, log_right], axis=1)
    return Grid(origin, spacing, width, in_logs, chance if in_logs else np.exp(chance))


def normal(grid: Grid, mean: Floats, sd: Floats) -> Belief:
    """A normal belief for each student."""
    size = len(mean) * grid.width
    flat = np.empty(size + LANES)
    skip = -(flat.ctypes.data // 8) % LANES  # start on a cache line, for whole-vector loads
    weights = flat[skip : skip + size].reshape(len(mean), grid.width)
    belief = Belief(np.empty(len(mean), np.int64), weights, np.array(mean, float))
    fill_normal(grid, belief, sd)
    return belief


def plain_weights(grid: Grid, belief: Belief) -> Floats:
    """A belief's weights, out of logarithms if they were in them."""
    if not grid.in_logs:
        return belief.weights
    return np.asarray(np.exp(belief.weights - belief.weights.max(axis=1, keepdims=True)))


def log_mass(grid: Grid, belief: Belief) -> Floats:
    """The log of each belief's total weight. An answer lowers it by the answer's log probability."""
    removed = belief.weights.max(axis=1) if grid.in_logs else 0.0
    return np.asarray(removed + np.log(plain_weights(grid, belief).sum(axis=1)))


def estimates(grid: Grid, belief: Belief, level: float) -> Estimates:
    """Each student's EAP, posterior SD and central interval."""
    _, sd, lower, upper = grid.spacing * describe(
        plain_weights(grid, belief), soft_steps(grid.width), level
    )
    start = grid.origin + grid.spacing * belief.first
    return Estimates(belief.mean.copy(), sd, start + lower, start + upper)
