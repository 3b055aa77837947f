"""The prior that learns from the whole class, and that model's view in hindsight."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from ..data.attendance import Attendance
from ..data.bank import Bank
from ..data.errors import InputError, check_number
from ..data.log import Answers
from ..irt.growth import OFFSET_SD, departures_prior
from ..irt.maths import Floats
from ..irt.repeats import MOST_CONSISTENCY
from ..kernels.belief import Belief, Grid, condition_on_answers
from ..kernels.class_effects import EffectsPrior
from ..kernels.class_state import ClassPrior, Normals
from ..kernels.departures import Discrete
from ..kernels.lanes import padded
from ..kernels.repeats import Memory
from .class_fit import LEAST_SD, ClassFit
from .grid import Extent, greatest_loss, make_grid, narrowest_posterior, normal, reach_of_test
from .priors import MEAN_RANGE, SD_RANGE, Calendar, Chain, Prior

_GREATEST_SD = 2.5  # of a belief on the loop's grid,
_REACH = 12.0  # whose mean is kept within this of the prior's mean
_DRIFT_SD = 0.2
_STEP_PRIOR = (0.12, 0.75)
_WIGGLE_Z = np.arange(-3.5, 4.1, 0.5)  # z scores of the log wiggles, in two whole sets of lanes
_CONSISTENCIES = np.arange(0.0025, MOST_CONSISTENCY, 0.005)


@dataclass(frozen=True)
class Hierarchical(Prior):
    """Students walk at random around a class curve, and all of it is learnt from earlier tests.

        theta[i, t] = curve[t] + own[i, t]
        own[i, 1] ~ N(0, spread)       own[i, t] - own[i, t-1] ~ N(0, step)
        curve[1] ~ N(mean, mean_sd)    curve[t] - curve[t-1] ~ N(drift, wiggle)
        drift ~ N(0, drift_sd)

    It is a dynamic item response model (Wang, Berger and Burdick 2013, Annals of Applied Statistics
    7, 126). A repeated answer depends on the student's earlier answers to its item, by a `consistency`
    and a `practice` that are learnt too. docs/models.md has those, and how dates enter.

    Args:
        mean, mean_sd: The prior of the class's first mean.
        drift_sd: By default 0.2, and wider in hindsight on a course of under six tests.
        spread_prior, step_prior, wiggle_prior: Log-normal priors, as (median, SD of the log). By
            default the step's is (0.12, 0.75), and higher in hindsight on a course of under nine tests.
        consistency_prior: A beta prior, as (alpha, beta).
        practice_prior: A normal prior, as (mean, SD).
        memory: Whether to allow for repeats. If not, every answer counts as a first meeting.
        departures: The prior mean of the share of students who depart from the class's pattern,
            with a far wider step.
    """

    mean: float = 0.0
    mean_sd: float = 1.0
    drift_sd: float | None = None
    spread_prior: Sequence[float] = (1.0, 0.5)
    step_prior: Sequence[float] | None = None
    wiggle_prior: Sequence[float] = (0.12, 0.85)
    consistency_prior: Sequence[float] = (1.0, 2.0)
    practice_prior: Sequence[float] = (0.05, 0.2)
    memory: bool = True
    departures: float = 0.02
    name: ClassVar[str] = "hierarchical"
    couples_classmates: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("mean", self.mean, *MEAN_RANGE)
        check_number("mean_sd", self.mean_sd, 0.001, SD_RANGE[1])
        if self.drift_sd is not None:
            check_number("drift_sd", self.drift_sd, 0.001, SD_RANGE[1])
        for name in ("spread_prior", "step_prior", "wiggle_prior"):
            if name != "step_prior" or self.step_prior is not None:
                self._check_pair(name, "a median, and the SD of the log", (0.001, 3), (0.001, 3))
        self._check_pair("consistency_prior", "a beta's alpha and beta", (0.5, 1e4), (0.5, 1e4))
        self._check_pair("practice_prior", "a mean and an SD", (-3, 3), (0.001, 3))
        check_number("departures", self.departures, 0, 0.5)
        if not isinstance(self.memory, bool):
            raise InputError(f"memory must be true or false, not {self.memory!r}.")

    def _check_pair(self, name: str, meaning: str, *ranges: tuple[float, float]) -> None:
        pair = getattr(self, name)
        if np.shape(pair) != (2,):
            raise InputError(f"{name} must be two numbers: {meaning}.")
        for value, allowed in zip(pair, ranges, strict=True):
            check_number(name, value, *allowed)
        vars(self)[name] = tuple(map(float, pair))

    @property
    def recalls_answers(self) -> bool:
        return self.memory

    def drift_sd_in_hindsight(self, tests: int) -> float:
        """A course may bring a gain of 1 in however few tests; 0.2 would shrink a pre-post gain."""
        return self.drift_sd or max(_DRIFT_SD, 1 / max(tests - 1, 1))

    def step_prior_in_hindsight(self, tests: int) -> Sequence[float]:
        """Likewise, students' gains may differ by 0.33 in however few tests."""
        median, log_sd = _STEP_PRIOR
        return self.step_prior or (max(median, 0.33 / np.sqrt(max(tests - 1, 1))), log_sd)

    def extent(self, calendar: Calendar) -> Extent:
        return _extent(calendar.bank, max(calendar.lengths), self.mean, LEAST_SD)

    def start(self, calendar: Calendar, grid: Grid, students: int, class_size: int) -> Chain:
        prior = self._class_prior(*self._as_of_priors(), covariates=0)
        fit = ClassFit(prior, self.mean, self.memory, calendar, students, class_size)
        return HierarchicalChain(fit, calendar, grid)

    def in_hindsight(
        self,
        calendar: Calendar,
        tests: Sequence[Answers],
        class_size: int,
        as_of_last_test: ClassFit | None = None,
    ) -> ClassFit:
        """The fit to a whole course at once: the smoothed posterior.

        The fit `as_of_last_test` under this prior is used again, if its model is the same.
        """
        priors = (self.drift_sd_in_hindsight(len(tests)), self.step_prior_in_hindsight(len(tests)))
        attendance = Attendance.of(np.column_stack([test.asked[:, 0] >= 0 for test in tests]))
        if as_of_last_test and attendance.followed.all() and priors == self._as_of_priors():
            return as_of_last_test
        prior = self._class_prior(*priors, covariates=2)
        students = len(tests[0].asked)
        fit = ClassFit(prior, self.mean, self.memory, calendar, students, class_size, attendance)
        for answers in tests:
            fit.add(answers)
        fit.refit()
        return fit

    def _as_of_priors(self) -> tuple[float, Sequence[float]]:
        """The drift's SD and the step's prior, while the number of tests must not matter."""
        return self.drift_sd or _DRIFT_SD, self.step_prior or _STEP_PRIOR

    def _class_prior(
        self, drift_sd: float, step_prior: Sequence[float], covariates: int
    ) -> ClassPrior:
        median_wiggle, log_wiggle_sd = self.wiggle_prior
        practice_mean, practice_sd = self.practice_prior
        effects = EffectsPrior(
            mean=np.array([practice_mean] + [0.0] * covariates),
            sd=np.array([practice_sd] + [OFFSET_SD] * covariates),
            first_sd=float(self.mean_sd),
            drift_sd=float(drift_sd),
            wiggles=median_wiggle * np.exp(log_wiggle_sd * _WIGGLE_Z),
            log_weights=-0.5 * _WIGGLE_Z**2,
        )
        medians, log_sds = np.transpose([self.spread_prior, step_prior]).copy()
        departures = Discrete(np.zeros(1), np.zeros(1))
        if self.departures:
            shares = np.geomspace(self.departures / 20, min(20 * self.departures, 0.9), 14)
            log_weights = _log_beta(shares, *departures_prior(self.departures)) + np.log(shares)
            departures = Discrete(shares, log_weights)
        consistency = Discrete(_CONSISTENCIES, _log_beta(_CONSISTENCIES, *self.consistency_prior))
        return ClassPrior(effects, Normals(np.log(medians), log_sds), departures, consistency)


def _log_beta(values: Floats, alpha: float, beta: float) -> Floats:
    """The log density, but for a constant."""
    return (alpha - 1) * np.log(values) + (beta - 1) * np.log1p(-values)


def _extent(bank: Bank, length: int, centre: float, least_sd: float) -> Extent:
    furthest = (centre - _REACH, centre + _REACH)
    return Extent(
        low=centre - 2 * _REACH,
        high=centre + 2 * _REACH,
        narrowest=narrowest_posterior(bank, length, least_sd),
        half_window=_REACH,
        greatest_loss=max(greatest_loss(bank, length, theta) for theta in furthest),
    )


@lru_cache(maxsize=8)  # every class of a simulation asks for the same few
def _grid(bank: Bank, length: int, centre: float, least_sd: float) -> Grid:
    return make_grid(bank, _extent(bank, length, centre, least_sd))


class HierarchicalChain(Chain):
    """Its SDs are learnt, so it takes for each belief the smallest grid that will do."""

    def __init__(self, fit: ClassFit, calendar: Calendar, grid: Grid) -> None:
        self.fit = fit
        self._bank = calendar.bank
        self._length = max(calendar.lengths)
        self.grid = grid

    def forecast(self) -> Belief:
        return self._cavities_on_grid(self.fit.tests_added)

    def memory(self) -> Memory | None:
        return self.fit.memory(self.fit.tests_added)

    def update(self, answers: Answers, posterior: Belief) -> Belief:
        test = self.fit.tests_added
        self.fit.add(answers)
        self.fit.refit()
        # The latest test enters by its exact likelihood, which keeps the skew of a perfect score.
        belief = self._cavities_on_grid(test)
        condition_on_answers(self.grid, belief, *answers, self.fit.memory(test), None)
        return belief

    def _cavities_on_grid(self, test: int) -> Belief:
        mean, sd = self.fit.cavities(test)
        mean = np.clip(mean, self.fit.centre - _REACH, self.fit.centre + _REACH)
        sd = np.clip(sd, LEAST_SD, _GREATEST_SD)
        half_octaves = np.floor(2 * np.log2(sd.min() / LEAST_SD))  # so that a few grids serve
        least_sd = LEAST_SD * 2 ** (half_octaves / 2)
        grid = _grid(self._bank, self._length, self.fit.centre, least_sd)
        reach = reach_of_test(self._bank, self._length, sd.max())
        self.grid = grid._replace(width=min(grid.width, padded(int(2 * reach / grid.spacing) + 1)))
        return normal(self.grid, mean, sd)
