"""The prior that keeps the whole last posterior: a random walk, filtered on the grid."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from ..data.errors import check_number
from ..data.log import Answers
from ..irt.maths import Floats
from ..irt.quadrature import width_on_nodes
from ..kernels.loop.belief import Belief, Grid, convolve
from .grid import (
    TAIL,
    Extent,
    furthest_mode,
    greatest_loss,
    greatest_score,
    narrowest_posterior,
    normal,
)
from .priors import MEAN_RANGE, SD_RANGE, Calendar, Forecaster, Prior


@dataclass(frozen=True)
class Filtered(Prior):
    """theta[1] ~ N(mean, first_sigma) and theta[t] ~ N(theta[t-1], step), filtered exactly.

    It is a grid filter (Kitagawa 1987, JASA 82, 1032), so unlike `Chained` it remembers how uncertain
    the last estimate was.

    Args:
        step: The SD of a student's change from one test to the next. A break widens it.
        first_sigma: The first test's SD.
        mean: The first test's mean.
    """

    step: float = 0.25
    first_sigma: float = 1.0
    mean: float = 0.0
    name: ClassVar[str] = "filtered"

    def __post_init__(self) -> None:
        check_number("step", self.step, 0, SD_RANGE[1])
        check_number("first_sigma", self.first_sigma, *SD_RANGE)
        check_number("mean", self.mean, *MEAN_RANGE)

    def step_sds(self, calendar: Calendar) -> Floats:
        return self.step * np.sqrt(calendar.timeline.gaps)

    def extent(self, calendar: Calendar) -> Extent:
        bank = calendar.bank
        lengths = calendar.lengths
        steps = self.step_sds(calendar)
        sd = self.first_sigma
        narrowest = np.inf
        for length, step in zip(lengths, [*steps, 0.0], strict=True):
            sd = narrowest_posterior(bank, length, sd)
            # A step is integrated against the posterior, unless it is too small to have a shape.
            narrowest = min(narrowest, max(sd * step / np.hypot(sd, step), sd / 8) if step else sd)
            sd = np.hypot(sd, step)
        widest = float(np.sqrt(self.first_sigma**2 + (steps**2).sum()))
        lowest_mode = furthest_mode(bank, max(lengths), self.mean, widest, -1, len(lengths))
        highest_mode = furthest_mode(bank, max(lengths), self.mean, widest, 1, len(lengths))
        return Extent(
            low=lowest_mode - TAIL * widest,
            high=highest_mode + TAIL * widest,
            narrowest=narrowest,
            half_window=np.inf,
            greatest_loss=sum(greatest_loss(bank, length, self.mean) for length in lengths),
        )

    def start(self, calendar: Calendar, grid: Grid, students: int, class_size: int) -> Forecaster:
        return _FilteredForecaster(self, calendar, grid, students)


class _FilteredForecaster(Forecaster):
    def __init__(self, prior: Filtered, calendar: Calendar, grid: Grid, students: int) -> None:
        self.grid = grid
        self._prior = prior
        self._students = students
        self._step_sds = prior.step_sds(calendar)
        self._greatest_score = sum(greatest_score(calendar.bank, n) for n in calendar.lengths)
        self._tests_done = 0
        self._posterior: Belief | None = None

    def forecast(self) -> Belief:
        grid = self.grid
        if self._posterior is None:
            mean = np.full(self._students, self._prior.mean, float)
            return normal(grid, mean, np.full(self._students, self._prior.first_sigma, float))
        step = self._step_sds[self._tests_done - 1]
        reach = step**2 * self._greatest_score + 6 * step  # later answers can drag a step this far
        if not grid.in_logs:
            reach = min(reach, 37 * step)  # past 37 SDs its probability is no longer a float
        nodes = min(int(reach / grid.spacing) + 1, grid.width - 1)
        log_moves = _log_moves(step / grid.spacing, nodes)
        weights = convolve(self._posterior.weights, log_moves, grid.in_logs)
        return Belief(self._posterior.first, weights, self._posterior.mean.copy())

    def update(self, answers: Answers, posterior: Belief) -> Belief:
        self._tests_done += 1
        self._posterior = posterior
        return posterior


@lru_cache(maxsize=256)
def _log_moves(sd: float, reach: int) -> Floats:
    """Log probabilities of a move by -reach..reach nodes: a normal, with its variance kept exact."""
    if sd < 1e-6:
        return np.zeros(1)
    log_weights = -0.5 * (np.arange(-reach, reach + 1.0) / width_on_nodes(sd)) ** 2
    return np.asarray(log_weights - np.log(np.exp(log_weights).sum()))
