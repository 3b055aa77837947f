"""The prior that learns from the whole class, and that model's view in hindsight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ..data.errors import ConvergenceError, InputError, check_number
from ..data.log import Answers
from ..kernels.belief import Belief, Grid, replay
from ..kernels.compiling import Floats
from ..kernels.gaussian_class import CurvePrior
from ..kernels.propagation import ClassState, cavities, propagate
from ..kernels.ranking import Items
from .grid import Extent, most_information, most_surprise, normal
from .priors import MEAN_RANGE, SD_RANGE, Calendar, Prior

MOST_SWEEPS = 400  # of expectation propagation
_SDS = (0.05, 2.5)  # a belief on the loop's grid is kept within these SDs,
_REACH = 12.0  # and within this of the prior's mean
_DRIFT_SD = 0.2
_WIGGLE_Z = np.arange(-2.5, 3.6, 0.5)


class ClassFit:
    """The hierarchical posterior of some classes, given the tests added so far."""

    def __init__(
        self, prior: "Hierarchical", calendar: Calendar, students: int, class_size: int
    ) -> None:
        bank, tests = calendar.bank, len(calendar.lengths)
        self.added, self._fitted, self._origin = 0, 0, prior.mean
        self.prior = prior
        self._items = Items(bank.a, bank.b - prior.mean, bank.c)
        self._timeline = calendar.timeline
        self._starts = np.append(np.arange(0, students, class_size), students)
        wiggles = prior.wiggle_prior[0] * np.exp(prior.wiggle_prior[1] * _WIGGLE_Z)
        self._curve_prior = CurvePrior(
            float(prior.mean_sd), float(prior.drift_sd or _DRIFT_SD), wiggles, -0.5 * _WIGGLE_Z**2
        )
        medians, log_sds = np.transpose([prior.spread_prior, prior.step_prior])
        self._walk_prior = np.array([np.log(medians), log_sds])
        classes, each = len(self._starts) - 1, (students, tests)
        self._state = ClassState(
            asked=np.full((*each, max(calendar.lengths)), -1, np.int16),
            right=np.zeros((*each, max(calendar.lengths)), np.int8),
            precision=np.zeros(each),
            shift=np.zeros(each),
            mean=np.zeros(each),
            sd=np.ones(each),
            rule=np.tile(self._walk_prior, (classes, 1, 1)),
            gain=np.zeros((classes, 2)),
            curve=np.zeros((classes, 2, tests)),
        )

    @classmethod
    def of(
        cls, prior: "Hierarchical", calendar: Calendar, tests: Sequence[Answers], class_size: int
    ) -> Self:
        """The fit to a whole course at once."""
        prior = replace(prior, drift_sd=prior.drift_sd_in_hindsight(len(tests)))
        fit = cls(prior, calendar, len(tests[0].asked), class_size)
        for answers in tests:
            fit.add(answers)
        fit.refit()
        return fit

    def in_hindsight(self, calendar: Calendar, tests: Sequence[Answers], class_size: int) -> Self:
        """This fit to a whole course, made again only if hindsight has another prior."""
        same = self.prior.drift_sd_in_hindsight(len(tests)) == self._curve_prior.drift_sd
        return self if same else self.of(self.prior, calendar, tests, class_size)

    def add(self, answers: Answers) -> None:
        length = answers.asked.shape[1]
        self._state.asked[:, self.added, :length] = answers.asked
        self._state.right[:, self.added, :length] = answers.right
        self.added += 1

    def refit(self) -> None:
        """Fit the tests so far, and forecast the next."""
        so_far = self._timeline.first(self.added)
        priors = (self._curve_prior, self._walk_prior)
        converged = propagate(
            self._items, self._state, self._starts, so_far, self._fitted, *priors, MOST_SWEEPS
        )
        if not converged:
            raise ConvergenceError(
                f"The hierarchical model's fast fit did not settle at test {self.added}. The answers "
                "may be too few, or mostly guesses. Use --prior filtered, or `track`."
            )
        self._fitted = self.added

    def answers(self, test: int) -> Answers:
        return Answers(self._state.asked[:, test].copy(), self._state.right[:, test].copy())

    def without_own_answers(self, test: int) -> tuple[Floats, Floats]:
        """Each student's mean and SD at a test, from everything but their own answers to it."""
        mean, sd = cavities(self._state, test)
        return self._origin + mean, sd

    @property
    def paths(self) -> tuple[Floats, Floats]:
        """Means and SDs by student and test."""
        return self._origin + self._state.mean, self._state.sd

    @property
    def curve(self) -> tuple[Floats, Floats]:
        """The class curve's means and SDs, by class and test."""
        return self._origin + self._state.curve[:, 0], self._state.curve[:, 1]

    @property
    def gain(self) -> tuple[Floats, Floats]:
        """Each class's gain and its SD, once every test has been added."""
        return self._state.gain[:, 0], self._state.gain[:, 1]


@dataclass(frozen=True)
class Hierarchical(Prior[ClassFit]):
    """Students walk at random around a class curve, and all of it is learnt from earlier tests.

        theta[i, t] = curve[t] + own[i, t]
        own[i, 1] ~ N(0, spread)       own[i, t] - own[i, t-1] ~ N(0, step)
        curve[1] ~ N(mean, mean_sd)    curve[t] - curve[t-1] ~ N(drift, wiggle)
        drift ~ N(0, drift_sd)

    Long gaps between dated tests widen both kinds of change: see irt/timeline.py.
    The spread, step and wiggle have log-normal priors, each given as (median, SD of the log).
    `drift_sd` is by default 0.2, and wider in hindsight on a course of under six tests.
    """

    mean: float = 0.0
    mean_sd: float = 1.0
    drift_sd: float | None = None
    spread_prior: Sequence[float] = (1.0, 0.5)
    step_prior: Sequence[float] = (0.2, 0.5)
    wiggle_prior: Sequence[float] = (0.12, 0.85)
    name: ClassVar[str] = "hierarchical"
    couples_classmates: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_number("mean", self.mean, *MEAN_RANGE)
        check_number("mean_sd", self.mean_sd, 0.001, SD_RANGE[1])
        check_number(
            "drift_sd", _DRIFT_SD if self.drift_sd is None else self.drift_sd, 0.001, SD_RANGE[1]
        )
        for name in ("spread_prior", "step_prior", "wiggle_prior"):
            if np.shape(pair := getattr(self, name)) != (2,):
                raise InputError(f"{name} must be two numbers: a median, and the SD of the log.")
            for value in pair:
                check_number(name, value, 0.001, 3)
            vars(self)[name] = tuple(map(float, pair))

    def drift_sd_in_hindsight(self, tests: int) -> float:
        """A course may bring a gain of 1 in however few tests; 0.2 would shrink a pre-post gain."""
        return self.drift_sd or max(_DRIFT_SD, 1 / max(tests - 1, 1))

    def extent(self, calendar: Calendar) -> Extent:
        bank, length = calendar.bank, max(calendar.lengths)
        narrowest = (_SDS[0] ** -2 + most_information(bank, length)) ** -0.5
        surprise = max(most_surprise(bank, length, self.mean + side * _REACH) for side in (-1, 1))
        return Extent(self.mean - 2 * _REACH, self.mean + 2 * _REACH, narrowest, _REACH, surprise)

    def begin(self, calendar: Calendar, students: int, class_size: int) -> ClassFit:
        return ClassFit(self, calendar, students, class_size)

    def forecast(self, grid: Grid, history: ClassFit) -> Belief:
        return self._on_grid(grid, *history.without_own_answers(history.added))

    def update(self, grid: Grid, history: ClassFit, answers: Answers, end: Belief) -> ClassFit:
        history.add(answers)
        history.refit()
        return history

    def as_of(self, grid: Grid, history: ClassFit, end: Belief) -> Belief:
        # The latest test enters by its exact likelihood, which keeps the skew of a perfect score.
        belief = self._on_grid(grid, *history.without_own_answers(history.added - 1))
        replay(grid, belief, *history.answers(history.added - 1))
        return belief

    def _on_grid(self, grid: Grid, mean: Floats, sd: Floats) -> Belief:
        return normal(
            grid, np.clip(mean, self.mean - _REACH, self.mean + _REACH), np.clip(sd, *_SDS)
        )
