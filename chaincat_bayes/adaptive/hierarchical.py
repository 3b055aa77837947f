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
from ..fitting.classes.class_fit import ClassFit, Normals
from ..fitting.learning.learning_fit import LearningFit
from ..irt.distributions import Beta, LogNormal, Normal, Zero
from ..irt.hierarchical import HierarchicalPriors
from ..irt.repeats import Habits
from ..kernels.jit.rows import padded
from ..kernels.loop.belief import Belief, Grid
from ..kernels.repeats import Memory, link_meetings
from .grid import (
    Extent,
    greatest_loss,
    make_grid,
    narrowest_posterior,
    normal,
    posterior_sd,
    reach_of_test,
    skewed,
)
from .memory import add_to_history, empty_history, make_memory
from .priors import MEAN_RANGE, SD_RANGE, Calendar, Forecaster, Prior

_LEAST_SD = 0.05  # of a belief on the loop's grid
_GREATEST_SD = 2.5
_REACH = 12.0  # a forecast's mean is kept within this of the prior's. The grid reaches twice as far
_DRIFT_SD = 0.2
_STEP_PRIOR = (0.12, 0.75)
_TOPIC_STEP_PRIOR = (0.1, 0.9)
_OFFSET_SD = 0.7
_LOG_NORMAL_PRIORS = (
    *("spread_prior", "step_prior", "wiggle_prior", "fan_prior"),
    *("topic_spread_prior", "topic_step_prior"),
)
_MAY_BE_NONE = ("step_prior", "topic_step_prior")
_SDS_SHOWN = 9.0  # of an estimate, on each side


@dataclass(frozen=True)
class Hierarchical(Prior):
    """Students walk at random around a class curve, and all of it is learnt from earlier tests.

        theta[i, t] = curve[t] + fan[t] own[i, t]
        own[i, 1] ~ N(0, spread)       own[i, t] - own[i, t-1] ~ N(0, step)
        curve[1] ~ N(mean, mean_sd)    curve[t] - curve[t-1] ~ N(drift, wiggle)
        drift ~ N(0, drift_sd)

    It is a dynamic item response model (Wang, Berger and Burdick 2013, Annals of Applied Statistics
    7, 126). A repeated answer depends on the student's earlier answers to its item, by a `consistency`
    and a `practice` that are learnt too. If the items have content groups, the class has a curve for
    each. docs/models.md has those, and how blanks and dates enter.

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
        fan_prior: A log-normal prior of the fan at the last test, which is learnt only in hindsight. It
            is 1 at the first, and falls if the weakest catch up.
        topics: Whether each content group has a curve of its own.
        topic_spread_prior, topic_step_prior: Log-normal priors of how far those lie from the class's at
            first, and move from it between tests. The step's is (0.1, 0.9), and higher in hindsight on
            a course of under nine tests.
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
    fan_prior: Sequence[float] = (1.0, 0.25)
    topics: bool = True
    topic_spread_prior: Sequence[float] = (0.25, 0.7)
    topic_step_prior: Sequence[float] | None = None
    name: ClassVar[str] = "hierarchical"
    couples_classmates: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("mean", self.mean, *MEAN_RANGE)
        check_number("mean_sd", self.mean_sd, 0.001, SD_RANGE[1])
        if self.drift_sd is not None:
            check_number("drift_sd", self.drift_sd, 0.001, SD_RANGE[1])
        for name in _LOG_NORMAL_PRIORS:
            if name not in _MAY_BE_NONE or getattr(self, name) is not None:
                self._check_pair(name, "a median, and the SD of the log", (0.001, 3), (0.001, 3))
        self._check_pair("consistency_prior", "a beta's alpha and beta", (0.5, 1e4), (0.5, 1e4))
        self._check_pair("practice_prior", "a mean and an SD", (-3, 3), (0.001, 3))
        check_number("departures", self.departures, 0, 0.5)
        for name in ("memory", "topics"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}.")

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

    def priors(self, in_hindsight_on: int | None = None) -> HierarchicalPriors:
        """Those as of a test, or else those in hindsight on a course of so many tests.

        However few its tests, a course may bring a gain of 1, students' gains may differ by 0.33, and
        topics' by 0.28. Only hindsight may allow for that, as no estimate as of a test may depend on
        the later ones. So it is for the fan, which opens over the whole course.
        """
        drift_sd = _DRIFT_SD
        median_step, log_step_sd = _STEP_PRIOR
        median_topic_step, log_topic_step_sd = _TOPIC_STEP_PRIOR
        fan = LogNormal(1.0, 0.0)
        if in_hindsight_on is not None:
            gaps = max(in_hindsight_on - 1, 1)
            drift_sd = max(drift_sd, 1 / gaps)
            median_step = max(median_step, 0.33 / gaps**0.5)
            median_topic_step = max(median_topic_step, 0.28 / gaps**0.5)
            fan = LogNormal(*self.fan_prior)
        return HierarchicalPriors(
            start=Normal(self.mean, self.mean_sd),
            drift=Normal(0.0, self.drift_sd or drift_sd),
            wiggle=LogNormal(*self.wiggle_prior),
            spread=LogNormal(*self.spread_prior),
            step=LogNormal(*self.step_prior or (median_step, log_step_sd)),
            fan=fan,
            topic_spread=LogNormal(*self.topic_spread_prior),
            topic_step=LogNormal(*self.topic_step_prior or (median_topic_step, log_topic_step_sd)),
            has_topics=self.topics,
            departures=Beta(1.0, 1 / self.departures - 1) if self.departures else Zero(),
            consistency=Beta(*self.consistency_prior) if self.memory else Zero(),
            practice=Normal(*self.practice_prior),
            offset=Normal(0.0, _OFFSET_SD),
            omits=Beta(1.0, 9.0),
            omits_by_easiness=Normal(0.0, 0.5),
            omits_by_theta=Normal(0.0, 1.0),
            omits_sd=LogNormal(0.7, 0.7),
            omits_lucky=Beta(2.0, 1.0),
        )

    def extent(self, calendar: Calendar) -> Extent:
        return _extent(calendar.bank, max(calendar.lengths), self.mean, _LEAST_SD)

    def start(self, calendar: Calendar, grid: Grid, students: int, class_size: int) -> Forecaster:
        bank, _, timeline, left_blank = calendar
        if bank.to_learn:  # the students are then one class
            learning = LearningFit(self.priors(), bank, timeline, students, left_blank=left_blank)
            return LearningForecaster(learning, calendar, grid)
        in_class = np.arange(students) // class_size
        fit = ClassFit(self.priors(), bank, timeline, in_class, left_blank=left_blank)
        return HierarchicalForecaster(fit, calendar, grid)

    def in_hindsight(
        self,
        calendar: Calendar,
        tests: Sequence[Answers],
        class_size: int,
        as_of_last_test: ClassFit | None = None,
        thorough: bool = False,
    ) -> ClassFit:
        """The fit to a whole course at once: the smoothed posterior.

        It starts from the fit `as_of_last_test` under this prior, if no offsets must be added.
        """
        priors = self.priors(in_hindsight_on=len(tests))
        attendance = Attendance.of(np.column_stack([test.asked[:, 0] >= 0 for test in tests]))
        bank, _, timeline, left_blank = calendar
        students = len(tests[0].asked)
        fit: ClassFit
        if bank.to_learn:
            fit = LearningFit(priors, bank, timeline, students, attendance, left_blank)
        elif as_of_last_test and attendance.followed.all():
            return as_of_last_test.under(priors)
        else:
            in_class = np.arange(students) // class_size
            fit = ClassFit(priors, bank, timeline, in_class, attendance, thorough, left_blank)
        for answers in tests:
            fit.add(answers)
        fit.refit()
        return fit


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


class HierarchicalForecaster(Forecaster):
    """Its SDs are learnt, so it takes for each belief the smallest grid that will do."""

    def __init__(self, fit: ClassFit, calendar: Calendar, grid: Grid) -> None:
        self.fit = fit
        self._bank = calendar.bank
        self._length = max(calendar.lengths)
        self._history = empty_history(len(fit.in_class), len(calendar.lengths), self._length)
        self.grid = grid

    def forecast(self) -> Belief:
        each = np.ones(len(self.fit.in_class))
        at_first = Normals(self.fit.priors.start.mean * each, each)
        mean, sd = self._within_reach(self.fit.forecast() if self.fit.tests else at_first, _REACH)
        self._choose_grid(sd.min(), reach_of_test(self._bank, self._length, sd.max()))
        self._forecast = Normals(mean, sd)
        return normal(self.grid, mean, sd)

    def memory(self) -> Memory | None:
        fit = self.fit
        if not (fit.priors.recalls or fit.topics.names):
            return None
        consistency, practice = map(fit.estimate, Habits._fields)
        return make_memory(
            self._bank,
            fit.tests,
            self._history,
            fit.in_class,
            fit.curve.mean,
            fit.offsets_until(fit.tests + 1),
            consistency,
            practice,
        )

    def take_in(self, *tests: Answers) -> None:
        """Add some tests, and fit once."""
        for answers in tests:
            places = add_to_history(self._history, self.fit.tests, answers)
            link_meetings(self._history, len(self._bank), places.start)
            self.fit.add(answers)
        self.fit.refit()

    def update(self, answers: Answers, posterior: Belief) -> Belief:
        given_own_answers = Normals(posterior.mean, posterior_sd(self.grid, posterior))
        self.fit.anticipate(self._forecast, given_own_answers)
        self.take_in(answers)
        paths = self.fit.paths
        mean, sd = self._within_reach(Normals(paths.mean[:, -1], paths.sd[:, -1]), 2 * _REACH)
        self._choose_grid(sd.min(), _SDS_SHOWN * sd.max())
        return skewed(self.grid, mean, sd, self.fit.skewness)

    def _within_reach(self, thetas: Normals, reach: float) -> Normals:
        centre = self.fit.priors.start.mean
        mean = np.clip(thetas.mean, centre - reach, centre + reach)
        return Normals(mean, np.clip(thetas.sd, _LEAST_SD, _GREATEST_SD))

    def _choose_grid(self, least_sd: float, reach: float) -> None:
        half_octaves = np.floor(2 * np.log2(least_sd / _LEAST_SD))  # so that a few grids serve
        least_sd = _LEAST_SD * 2 ** (half_octaves / 2)
        grid = _grid(self._bank, self._length, self.fit.priors.start.mean, least_sd)
        self.grid = grid._replace(width=min(grid.width, padded(int(2 * reach / grid.spacing) + 1)))


class LearningForecaster(HierarchicalForecaster):
    """Each test is judged by the items as they were known when it began."""

    fit: LearningFit

    def __init__(self, fit: LearningFit, calendar: Calendar, grid: Grid) -> None:
        super().__init__(fit, calendar._replace(bank=fit.items.predictive()), grid)

    @property
    def predictive(self) -> Bank:
        return self._bank

    def take_in(self, *tests: Answers) -> None:
        super().take_in(*tests)
        self._bank = self.fit.items.predictive()
