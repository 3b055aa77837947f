"""The prior that learns from the whole class, and that model's view in hindsight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ..data.errors import ConvergenceError, InputError, check_number
from ..data.log import Answers
from ..kernels.belief import Belief, Grid, condition_on_answers
from ..kernels.gaussian_class import CurvePrior, Sites
from ..kernels.propagation import Classes, Normals, cavities, propagate
from .grid import Extent, greatest_loss, narrowest_posterior, nested_grids, normal
from .priors import MEAN_RANGE, SD_RANGE, Calendar, Chain, Prior

MOST_SWEEPS = 400  # of expectation propagation
_SD_LIMITS = (0.05, 2.5)  # a belief on the loop's grid is kept within these SDs,
_REACH = 12.0  # and within this of the prior's mean
_DRIFT_SD = 0.2
_WIGGLE_Z = np.arange(-2.5, 3.6, 0.5)  # the z scores of the log wiggles that are summed over


@dataclass(frozen=True)
class Hierarchical(Prior):
    """Students walk at random around a class curve, and all of it is learnt from earlier tests.

        theta[i, t] = curve[t] + own[i, t]
        own[i, 1] ~ N(0, spread)       own[i, t] - own[i, t-1] ~ N(0, step)
        curve[1] ~ N(mean, mean_sd)    curve[t] - curve[t-1] ~ N(drift, wiggle)
        drift ~ N(0, drift_sd)

    It is a dynamic item response model (Wang, Berger and Burdick 2013, Annals of Applied Statistics
    7, 126). A break between dated tests widens both kinds of change: see docs/models.md.

    Args:
        mean, mean_sd: The prior of the class's first mean.
        drift_sd: By default 0.2, and wider in hindsight on a course of under six tests.
        spread_prior, step_prior, wiggle_prior: Log-normal priors, as (median, SD of the log).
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
        if self.drift_sd is not None:
            check_number("drift_sd", self.drift_sd, 0.001, SD_RANGE[1])
        for name in ("spread_prior", "step_prior", "wiggle_prior"):
            pair = getattr(self, name)
            if np.shape(pair) != (2,):
                raise InputError(f"{name} must be two numbers: a median, and the SD of the log.")
            for value in pair:
                check_number(name, value, 0.001, 3)
            vars(self)[name] = tuple(map(float, pair))

    def drift_sd_in_hindsight(self, tests: int) -> float:
        """A course may bring a gain of 1 in however few tests; 0.2 would shrink a pre-post gain."""
        return self.drift_sd or max(_DRIFT_SD, 1 / max(tests - 1, 1))

    def extent(self, calendar: Calendar) -> Extent:
        bank = calendar.bank
        length = max(calendar.lengths)
        furthest = (self.mean - _REACH, self.mean + _REACH)
        return Extent(
            low=self.mean - 2 * _REACH,
            high=self.mean + 2 * _REACH,
            narrowest=narrowest_posterior(bank, length, _SD_LIMITS[0]),
            half_window=_REACH,
            greatest_loss=max(greatest_loss(bank, length, theta) for theta in furthest),
        )

    def start(self, calendar: Calendar, grid: Grid, students: int, class_size: int) -> Chain:
        return HierarchicalChain(ClassFit(self, calendar, students, class_size), grid)


class ClassFit:
    """The hierarchical posterior of some classes, given the tests added so far.

    Its kernels measure theta from the prior's mean.
    """

    def __init__(
        self, prior: Hierarchical, calendar: Calendar, students: int, class_size: int
    ) -> None:
        self.prior = prior
        self.tests_added = 0
        self._tests_fitted = 0
        self._timeline = calendar.timeline
        longest = max(calendar.lengths)
        self._grids = nested_grids(calendar.bank, longest, prior.mean, _SD_LIMITS[0])
        median_wiggle, log_wiggle_sd = prior.wiggle_prior
        self._curve_prior = CurvePrior(
            first_sd=float(prior.mean_sd),
            drift_sd=float(prior.drift_sd or _DRIFT_SD),
            wiggles=median_wiggle * np.exp(log_wiggle_sd * _WIGGLE_Z),
            log_weights=-0.5 * _WIGGLE_Z**2,
        )
        medians, log_sds = np.transpose([prior.spread_prior, prior.step_prior]).copy()
        self._walk_prior = Normals(np.log(medians), log_sds)

        first_student = np.append(np.arange(0, students, class_size), students)
        classes = len(first_student) - 1
        tests = len(calendar.lengths)
        self._state = Classes(
            first_student,
            asked=np.full((students, tests, longest), -1, np.int16),
            right=np.zeros((students, tests, longest), np.int8),
            sites=Sites(np.zeros((students, tests)), np.zeros((students, tests))),
            theta=Normals(np.zeros((students, tests)), np.ones((students, tests))),
            curve=Normals(np.zeros((classes, tests)), np.zeros((classes, tests))),
            gain=Normals(np.zeros(classes), np.zeros(classes)),
            # The Gauss-Hermite rule of each class starts at the prior.
            rule=Normals(np.tile(np.log(medians), (classes, 1)), np.tile(log_sds, (classes, 1))),
        )

    @classmethod
    def in_hindsight(
        cls, prior: Hierarchical, calendar: Calendar, tests: Sequence[Answers], class_size: int
    ) -> Self:
        """The fit to a whole course at once: the smoothed posterior."""
        prior = replace(prior, drift_sd=prior.drift_sd_in_hindsight(len(tests)))
        fit = cls(prior, calendar, len(tests[0].asked), class_size)
        for answers in tests:
            fit.add(answers)
        fit.refit()
        return fit

    @property
    def serves_in_hindsight(self) -> bool:
        """Whether hindsight on the tests so far would have the same prior as this fit."""
        return self.prior.drift_sd_in_hindsight(self.tests_added) == self._curve_prior.drift_sd

    def add(self, answers: Answers) -> None:
        length = answers.asked.shape[1]
        self._state.asked[:, self.tests_added, :length] = answers.asked
        self._state.right[:, self.tests_added, :length] = answers.right
        self.tests_added += 1

    def refit(self) -> None:
        """Fit the tests so far, and forecast the next."""
        converged = propagate(
            self._grids,
            self._state,
            self._timeline.first(self.tests_added),
            self._tests_fitted,
            self._curve_prior,
            self._walk_prior,
            MOST_SWEEPS,
        )
        if not converged:
            raise ConvergenceError(
                f"The hierarchical model's fast fit did not settle at test {self.tests_added}. The "
                "answers may be too few, or mostly guesses. Use --prior filtered, or `track`."
            )
        self._tests_fitted = self.tests_added

    def cavities(self, test: int) -> Normals:
        """Each student's theta at a test, from everything but their own answers to it."""
        return self._on_banks_scale(cavities(self._state, test))

    @property
    def paths(self) -> Normals:
        """By student and test."""
        return self._on_banks_scale(self._state.theta)

    @property
    def curve(self) -> Normals:
        """By class and test."""
        return self._on_banks_scale(self._state.curve)

    @property
    def gain(self) -> Normals:
        """By class, once every test has been added."""
        return self._state.gain

    def _on_banks_scale(self, normals: Normals) -> Normals:
        return Normals(self.prior.mean + normals.mean, normals.sd)


class HierarchicalChain(Chain):
    def __init__(self, fit: ClassFit, grid: Grid) -> None:
        self.fit = fit
        self.grid = grid

    def forecast(self) -> Belief:
        return self._cavities_on_grid(self.fit.tests_added)

    def update(self, answers: Answers, posterior: Belief) -> Belief:
        self.fit.add(answers)
        self.fit.refit()
        # The latest test enters by its exact likelihood, which keeps the skew of a perfect score.
        belief = self._cavities_on_grid(self.fit.tests_added - 1)
        condition_on_answers(self.grid, belief, answers.asked, answers.right, None)
        return belief

    def _cavities_on_grid(self, test: int) -> Belief:
        mean, sd = self.fit.cavities(test)
        centre = self.fit.prior.mean
        mean = np.clip(mean, centre - _REACH, centre + _REACH)
        return normal(self.grid, mean, np.clip(sd, *_SD_LIMITS))
