"""Priors whose forecasts are normal, the paper's among them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..data.errors import InputError, check_number
from ..data.log import Answers
from ..irt.maths import Floats
from ..kernels.loop.belief import Belief, Grid
from .grid import (
    TAIL,
    Extent,
    furthest_mode,
    greatest_loss,
    narrowest_posterior,
    normal,
    posterior_sd,
    reach_of_test,
)
from .priors import MEAN_RANGE, SD_RANGE, Calendar, Forecaster, Prior

type Forecast = tuple[ArrayLike, ArrayLike]  # a mean and an SD: numbers, or one for each student

_REACH = 8.0  # a new prior's means may lie this far from its first


@dataclass(frozen=True)
class LastTest:
    """What a `NormalPrior` knows when it forecasts. Arrays have one value a student.

    Attributes:
        number: The test that has just ended, from 1.
        gap: The time to the next test in ordinary steps: 1, or up to 9 across a break.
        forecast_mean, forecast_sd: What this test started from.
        theta, sd: The EAP and posterior SD after it. For an absent student they are the forecast.
        sat: Whether the student answered anything.
    """

    number: int
    gap: float
    forecast_mean: Floats
    forecast_sd: Floats
    _answers: Answers
    _grid: Grid
    _posterior: Belief

    @property
    def theta(self) -> Floats:
        return self._posterior.mean

    @cached_property
    def sd(self) -> Floats:
        return posterior_sd(self._grid, self._posterior)

    @property
    def sat(self) -> NDArray[np.bool_]:
        return np.asarray(self._answers.asked[:, 0] >= 0)


class NormalPrior(Prior):
    """A prior under which each test starts from a normal. A subclass defines `next_forecast`.

    If it pools students, set `couples_classmates = True`, and it is given one class at a time.

    Attributes:
        sd_range: The least and greatest SD that it will forecast. A wider range is slower.
    """

    sd_range: ClassVar[tuple[float, float]] = (0.05, 3.0)

    def first_forecast(self) -> tuple[float, float]:
        """The mean and SD for the first test."""
        return 0.0, 1.0

    @abstractmethod
    def next_forecast(self, last: LastTest) -> Forecast:
        """The mean and SD for the next test: numbers, or arrays with one value a student."""

    def extent(self, calendar: Calendar) -> Extent:
        mean, _ = self.first_forecast()
        return _extent(calendar, [mean - _REACH, mean + _REACH], self.sd_range)

    def start(self, calendar: Calendar, grid: Grid, students: int, class_size: int) -> Forecaster:
        return _NormalForecaster(self, calendar, grid, students, class_size)


class _NormalForecaster(Forecaster):
    def __init__(
        self, prior: NormalPrior, calendar: Calendar, grid: Grid, students: int, class_size: int
    ) -> None:
        self.grid = grid
        self._prior = prior
        self._gaps = calendar.timeline.gaps
        self._tests_done = 0
        together = class_size if prior.couples_classmates else students
        self._classes = [slice(start, start + together) for start in range(0, students, together)]
        mean, sd = prior.first_forecast()
        self._mean = np.full(students, mean, float)
        self._sd = np.full(students, sd, float)

    def forecast(self) -> Belief:
        self._check_fits_grid()
        return normal(self.grid, self._mean, self._sd)

    def update(self, answers: Answers, posterior: Belief) -> Belief:
        self._tests_done += 1
        if self._tests_done > len(self._gaps):
            return posterior
        for rows in self._classes:
            last = LastTest(
                self._tests_done,
                float(self._gaps[self._tests_done - 1]),
                self._mean[rows].copy(),
                self._sd[rows].copy(),
                Answers(answers.asked[rows], answers.right[rows]),
                self.grid,
                Belief(posterior.first[rows], posterior.weights[rows], posterior.mean[rows].copy()),
            )
            forecast = self._prior.next_forecast(last)
            if not isinstance(forecast, tuple | list) or len(forecast) != 2:
                raise InputError(f"{self._prior.name}.next_forecast must return a mean and an SD.")
            self._mean[rows], self._sd[rows] = forecast
        return posterior

    def _check_fits_grid(self) -> None:
        grid = self.grid
        reach = (TAIL - 0.5) * self._sd.max()
        highest_node = grid.origin + grid.spacing * grid.probability.shape[2]
        is_inside = (
            grid.origin <= self._mean.min() - reach and self._mean.max() + reach <= highest_node
        )
        if not (is_inside and self._sd.min() >= grid.spacing):
            raise InputError(
                f"For test {self._tests_done + 1}, the prior {self._prior.name} forecast means from "
                f"{self._mean.min():.3g} to {self._mean.max():.3g} and SDs from {self._sd.min():.3g} "
                f"to {self._sd.max():.3g}. Its means must stay within {_REACH:g} of its first, and "
                f"its SDs within its sd_range of {self._prior.sd_range}."
            )


def _extent(calendar: Calendar, means: Sequence[float], sds: Sequence[float]) -> Extent:
    """The grid for one test that starts from any normal within these means and SDs."""
    bank = calendar.bank
    length = max(calendar.lengths)
    widest = max(sds)
    return Extent(
        low=furthest_mode(bank, length, min(means), widest, -1) - TAIL * widest,
        high=furthest_mode(bank, length, max(means), widest, 1) + TAIL * widest,
        narrowest=narrowest_posterior(bank, length, min(sds)),
        half_window=np.inf,
        greatest_loss=max(greatest_loss(bank, length, mean) for mean in means),
    )


@dataclass(frozen=True)
class Independent(NormalPrior):
    """Every test starts from N(mean, sigma), as in an ordinary adaptive test.

    Args:
        sigma: The prior's SD.
        mean: Its mean.
    """

    sigma: float = 1.0
    mean: float = 0.0
    name: ClassVar[str] = "independent"

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma, *SD_RANGE)
        check_number("mean", self.mean, *MEAN_RANGE)

    def first_forecast(self) -> tuple[float, float]:
        return self.mean, self.sigma

    def next_forecast(self, last: LastTest) -> Forecast:
        return self.mean, self.sigma

    def extent(self, calendar: Calendar) -> Extent:
        if type(self) is not Independent:  # a subclass may forecast anything
            return super().extent(calendar)
        return _extent(calendar, [self.mean], [self.sigma])


@dataclass(frozen=True)
class Chained(NormalPrior):
    """The paper's rule (arXiv:2410.18531): each test starts from N(last EAP, sigma).

    Args:
        sigma: The SD around the last EAP.
        first_sigma: The SD until a student has sat a test. By default it is `sigma`.
        mean: The mean until then.
    """

    sigma: float = 0.3
    first_sigma: float | None = None
    mean: float = 0.0
    name: ClassVar[str] = "chained"

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma, *SD_RANGE)
        if self.first_sigma is not None:
            check_number("first_sigma", self.first_sigma, *SD_RANGE)
        check_number("mean", self.mean, *MEAN_RANGE)

    def first_forecast(self) -> tuple[float, float]:
        return self.mean, self.first_sigma or self.sigma

    def next_forecast(self, last: LastTest) -> Forecast:
        if self.first_sigma is None:
            return last.theta, self.sigma
        return last.theta, np.where(last.sat, self.sigma, last.forecast_sd)

    def extent(self, calendar: Calendar) -> Extent:
        """Far smaller than a new prior's, as the chain's reach and its windows are known."""
        if type(self) is not Chained:  # a subclass may forecast anything
            return super().extent(calendar)
        bank = calendar.bank
        length = max(calendar.lengths)
        sds = [self.sigma, self.first_sigma or self.sigma]
        widest = max(sds)
        lowest = highest = self.mean
        for _ in calendar.lengths[1:]:  # an EAP is within one SD of its mode
            lowest = furthest_mode(bank, length, lowest, widest, -1) - widest
            highest = furthest_mode(bank, length, highest, widest, 1) + widest

        def loss_from(centre: float) -> float:
            """Answers are at least as likely as if theta had stayed, or jumped back to the start."""
            jump = 0.5 * ((centre - self.mean) / min(sds)) ** 2
            stayed = greatest_loss(bank, length, centre)
            return min(stayed, greatest_loss(bank, length, self.mean) + jump)

        return _extent(calendar, [lowest, highest], sds)._replace(
            half_window=reach_of_test(bank, length, widest),
            greatest_loss=max(loss_from(lowest), loss_from(highest)),
        )
