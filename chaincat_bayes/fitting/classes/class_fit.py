"""The hierarchical model's fast fit: a Laplace approximation to the likelihood that `track` samples.

Tests are added one at a time, and each fit starts from the last. Classes are fitted side by side.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from ...data.attendance import Attendance, Flags
from ...data.bank import Bank
from ...data.log import Answers, stacked
from ...irt.blanks import Omissions
from ...irt.cohorts import progress_through
from ...irt.growth import departing_step
from ...irt.hierarchical import HierarchicalPriors
from ...irt.maths import Floats, Ints
from ...irt.timeline import Timeline
from ...irt.topics import Offsets
from ..practice import PracticeEvidence
from ..recalled import ROUNDS, WIDE_STEP, RoughPaths
from .laplace import Posterior
from .likelihood import ClassLikelihood, ClassLog
from .linearise import by_differences, changes_along
from .newton import SPARE, only, overwrite, settle
from .with_topics import Slopes, topic_information

LARGE_CLASS = 100  # students at each test
_FIRST_SD = 0.3  # of the curve, where a fit starts afresh
_FIRST_REACH = 5.0  # of `own`, likewise
_FURTHEST_ANTICIPATED = 1.5  # in theta, from where a fit would otherwise start
_CLASSES_ABOUT_A_BANK = 2.0  # roughly, the SD of classes' means about its median difficulty
_Z, _Z_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)  # to average over a z score
_Z_WEIGHTS /= _Z_WEIGHTS.sum()


class Normals(NamedTuple):
    mean: Floats
    sd: Floats


def students_errors(variance: Floats, change_variance: Floats, normals: Floats) -> Floats:
    """Draws of the errors that are left given the class's parameters, by draw, student and test.

    There are two `normals` a student. An error turns evenly from the first towards the second, by the
    angle that gives the change from the first test to the last its variance.
    """
    sd = np.sqrt(variance)
    covariance = (variance[:, 0] + variance[:, -1] - change_variance) / 2
    correlation = np.clip(covariance / (sd[:, 0] * sd[:, -1]), -1, 1)
    angle = np.outer(np.arccos(correlation), progress_through(variance.shape[1]))
    at_first, across = np.split(normals[..., None], 2, axis=1)
    return np.asarray(sd * (at_first * np.cos(angle) + across * np.sin(angle)))


class ClassFit:
    """The posterior of some classes, given the tests that were added before the last `refit`.

    Args:
        in_class: Each student's class, in rising order.
        attendance: It is known only in hindsight, and gives effects for leaving and joining late.
        thorough: Whether to take no shortcut for a large class.
        left_blank: As a `Log` has them. Those of a test are used from when it is added.

    Attributes:
        learns_practice: By class, whether the answers can tell practice from growth.
    """

    def __init__(
        self,
        priors: HierarchicalPriors,
        bank: Bank,
        timeline: Timeline,
        in_class: Ints,
        attendance: Attendance | None = None,
        thorough: bool = False,
        left_blank: Ints | None = None,
    ) -> None:
        self.priors = priors
        self.topics = priors.topics(bank.groups, len(bank))
        self.in_class = in_class
        self.learns_practice = np.zeros(in_class[-1] + 1, bool)
        self._bank = bank
        self._timeline = timeline
        self._thorough = thorough
        self._practice_evidence = PracticeEvidence(in_class, len(bank))
        students = len(in_class)
        self._left_blank = left_blank
        self._tests: list[Answers] = []
        self._log = ClassLog(
            in_class,
            asked=np.zeros((students, 0, 1), np.int16),
            right=np.zeros((students, 0, 1), np.int8),
            left_blank=np.zeros((students, 0, 0), np.int16),
            tells_practice=np.zeros(students, bool),
            attendance=attendance.covariates(in_class) if attendance else np.zeros((students, 0)),
        )
        self._likelihood = self._new_likelihood()
        self._posterior = self._afresh(curve_points=1)
        self._ranges = (np.full(students, -_FIRST_REACH), np.full(students, _FIRST_REACH))

    @property
    def tests(self) -> int:
        return len(self._tests)

    @property
    def bank(self) -> Bank:
        return self._bank

    def anticipate(self, forecast: Normals, given_own_answers: Normals) -> None:
        """Before a test is added, move the next fit's start by what its students' posteriors show.

        It is one of Newton's steps in the curve's next point. A student's log likelihood has in that
        the slope (posterior mean - forecast mean) / v and the curvature (v - posterior variance) / v^2,
        where v is their forecast's variance. It often saves a pass over the whole log.
        """
        precision = forecast.sd**-2
        slope = (given_own_answers.mean - forecast.mean) * precision
        curvature = precision - (given_own_answers.sd * precision) ** 2
        by_class = self._log.sum_by_class
        prior_variance = self._rise.sd**2 if self.tests else self.priors.start.sd**2
        move = by_class(slope) / (np.maximum(by_class(curvature), 0) + 1 / prior_variance)
        mean = self._posterior.mean.copy()
        aim = mean[:, -1] + move if self.tests else move
        # Far from its forecast a class's curvature may be near 0, and the step then overshoots.
        is_near = abs(aim - mean[:, -1]) < _FURTHEST_ANTICIPATED
        # A small class's curve settles under a looser tolerance, so it would stop a step too soon.
        is_moved = is_near & (np.bincount(self.in_class) >= LARGE_CLASS)
        mean[is_moved, -1] = aim[is_moved]
        self._posterior = self._posterior._replace(mean=mean)

    def add(self, answers: Answers) -> None:
        """Take in the next test."""
        self._tests.append(answers)
        asked, right = stacked(self._tests)
        left_blank = asked[..., :0]
        if self._left_blank is not None:
            left_blank = self._left_blank[:, : self.tests]
        if self.priors.recalls:
            self._practice_evidence.add(answers.with_blanks(left_blank[:, -1]))
            self.learns_practice = self._practice_evidence.is_enough()
        self._log = self._log._replace(
            asked=asked,
            right=right,
            left_blank=left_blank,
            tells_practice=self.learns_practice[self.in_class],
        )

    def refit(self) -> None:
        """Fit the tests so far."""
        start = self._next_start()
        self._posterior, self._thetas = settle(
            self._likelihood, start, self._ranges, self._spacing(), self._are_large()
        )
        if self._likelihood.paths or self._may_change_much():
            self._fit_with_new_paths()
        self._ranges = (self._thetas.low, self._thetas.high)

    def _next_start(self) -> Posterior:
        """Move on to the likelihood of the tests so far, and give the place to start from."""
        others = slice(self._likelihood.terms.size, None)
        mean = self._posterior.mean[:, others]
        covariance = self._posterior.covariance[:, others, others]
        offsets = self.offsets_until(self.tests)
        last_paths = self._likelihood.paths
        self._likelihood = self._new_likelihood()
        start = self._afresh(curve_points=self.tests + 1)
        terms = self._likelihood.terms.size
        start.mean[:, :terms] = self._likelihood.terms.nearest(offsets)
        # The last fit is the start, unless several tests were added at once, or this one has blanks
        # and so brings further scalars.
        known = slice(terms, terms + mean.shape[1])
        if known.stop >= start.mean.shape[1] - 1:
            start.mean[:, known] = mean
            start.covariance[:, known, known] = covariance
            if last_paths:
                self._carry_on(last_paths, start)
        return start

    def _carry_on(self, last_paths: RoughPaths, start: Posterior) -> None:
        """Give paths from the last fit to the classes that had some.

        They serve, as an earlier theta's regression on today's `own` needs none of today's answers.
        """
        theta, variance, *_ = self._thetas
        paths = self._likelihood.rough_paths(start.mean, theta, variance, last_paths)
        paths.log_weight[~last_paths.changes_much] = 0
        self._likelihood = self._likelihood.with_paths(paths)

    def under(self, priors: HierarchicalPriors) -> Self:
        """The fit of the same tests under other priors. It starts from this one."""
        other = copy(self)
        other.priors = priors
        # The same step has another z score, if its prior has another median.
        mean = self._posterior.mean.copy()
        step = self._place_of("step")
        mean[:, step] = priors.step.z_score(self.priors.step.at(mean[:, step]))
        other._posterior = self._posterior._replace(mean=mean)
        other.refit()
        return other

    def _may_change_much(self) -> bool:
        """Whether there are repeats, and a step wide enough for `RoughPaths.changes_much`."""
        longest_gap = self._timeline.gaps[: self.tests - 1].max(initial=0)
        widest_step = self.quantiles("step", np.zeros(1)).max() * np.sqrt(longest_gap)
        return self._likelihood.has_repeats and bool(widest_step > WIDE_STEP)

    def _fit_with_new_paths(self) -> None:
        """Fit again each class whose paths' weights differ from those that it was fitted with."""
        for _ in range(ROUNDS):
            used = self._likelihood.paths
            theta, variance, *_ = self._thetas
            paths = self._likelihood.rough_paths(self._posterior.mean, theta, variance, used)
            rows = paths.weights_differ_from(used)
            if not rows.any():
                break
            classes = self._log.sum_by_class(rows) > 0
            if used:  # a class that is not fitted again keeps the paths that it was fitted by
                overwrite(paths, ~rows, only(used, ~rows))
            self._likelihood = self._likelihood.with_paths(paths)
            posterior, thetas = settle(
                self._likelihood.of_classes(classes),
                only(self._posterior, classes),
                (self._thetas.low[rows], self._thetas.high[rows]),
                self._spacing(),
                self._are_large(),
            )
            overwrite(self._posterior, classes, posterior)
            overwrite(self._thetas, rows, thetas)

    def _new_likelihood(self) -> ClassLikelihood:
        return ClassLikelihood(self._log, self._bank, self._timeline, self.priors)

    def _afresh(self, curve_points: int) -> Posterior:
        """The curve starts between the prior's mean and the bank's, in case those are far apart."""
        classes = len(self.learns_practice)
        prior = self.priors.start
        towards_bank = prior.sd**2 / (prior.sd**2 + _CLASSES_ABOUT_A_BANK**2)
        curve = towards_bank * (np.median(self._bank.b) - prior.mean)
        mean = [0.0] * self._first_of_curve + [curve] * curve_points
        variance = [1.0] * self._first_of_curve + [_FIRST_SD**2] * curve_points
        variance[: self._likelihood.terms.size] = [_FIRST_SD**2] * self._likelihood.terms.size
        return Posterior(np.tile(mean, (classes, 1)), np.tile(np.diag(variance), (classes, 1, 1)))

    @property
    def _first_of_curve(self) -> int:
        """Its place in the vector."""
        return self._likelihood.terms.size + len(self._likelihood.scalars)

    def _place_of(self, scalar: str) -> int:
        return self._likelihood.terms.size + list(self._likelihood.scalars).index(scalar)

    def _spacing(self, slopes: Floats | None = None) -> float:
        """The nodes are spaced for the narrowest posterior that the answers allow.

        At 1.8 of its SDs, 1.2 logits of the steepest item and 0.45 in theta, the sums over them move
        an estimate by about 0.01 at most.
        """
        slopes = self._bank.model.steepest if slopes is None else slopes
        at_most = np.append(slopes**2 / 4, 0)  # an answer's information: by item, and for no answer
        narrowest_sd = (1 + at_most[self._log.asked].sum(axis=(1, 2)).max()) ** -0.5
        return float(min(1.8 * narrowest_sd, 1.2 / slopes.max(), 0.45))

    def _are_large(self) -> bool:
        sitters = self._log.sum_by_class(self._log.asked[..., 0] >= 0)
        return not self._thorough and bool((sitters >= LARGE_CLASS).all())

    @property
    def paths(self) -> Normals:
        """Each student's posterior mean and SD at each test, given all the tests so far."""
        return Normals(self._thetas.mean, np.sqrt(self._thetas.variance))

    @property
    def skewness(self) -> Floats:
        """The skewness of each student's posterior at the last test."""
        return np.asarray(self._thetas.third_moment[:, -1] / self._thetas.variance[:, -1] ** 1.5)

    @property
    def departs(self) -> Floats:
        """By student, the probability that they depart from the class's pattern."""
        return self._thetas.departs

    @property
    def curve(self) -> Normals:
        """Each class's mean theta at each test, and its forecast for the next."""
        columns = slice(self._first_of_curve, None)
        mean = self.priors.start.mean + self._posterior.mean[:, columns]
        return Normals(mean, self._posterior.sd[:, columns])

    @property
    def offsets(self) -> Normals:
        """The topics' offsets, by class, test and topic."""
        terms = self._likelihood.terms
        mean, covariance = self._posterior
        root = np.linalg.cholesky(covariance[:, : terms.size, : terms.size])
        by_axis = terms.offsets(root.mT)
        return Normals(terms.offsets(mean[:, : terms.size]), np.linalg.norm(by_axis, axis=1))

    def as_offsets(self) -> Offsets:
        """Their means, for looking up those of some answers."""
        return Offsets(self.topics, self.offsets_until(self.tests), self.in_class)

    def offsets_until(self, tests: int) -> Floats:
        """Their means at so many tests. Past those that were fitted, they are forecast to stay."""
        terms = self._likelihood.terms
        fitted = terms.offsets(self._posterior.mean[:, : terms.size])
        return fitted[:, np.minimum(np.arange(tests), fitted.shape[1] - 1)]

    @property
    def omissions(self) -> Omissions:
        """The first class's."""
        parameters, _ = self._likelihood.parameters(self._posterior.mean)
        return parameters.omissions()

    @property
    def _rise(self) -> Normals:
        """By class, the curve's from the last test to the next."""
        mean, covariance = self._posterior
        variance = covariance[:, -1, -1] + covariance[:, -2, -2] - 2 * covariance[:, -1, -2]
        return Normals(mean[:, -1] - mean[:, -2], np.sqrt(variance))

    def forecast(self) -> Normals:
        """By student, the next theta: the last, plus the curve's rise, plus their own step."""
        thetas = self._thetas
        rise, rise_sd = (values[self.in_class] for values in self._rise)
        steps = self.quantiles("step", _Z)
        usual = (steps**2 @ _Z_WEIGHTS)[self.in_class]
        departing = (departing_step(steps) ** 2 @ _Z_WEIGHTS)[self.in_class]
        step_variance = (1 - thetas.departs) * usual + thetas.departs * departing

        variance = thetas.variance[:, -1] + 2 * thetas.with_next_rise + rise_sd**2
        variance += self._timeline.gaps[self.tests - 1] * step_variance
        return Normals(thetas.mean[:, -1] + rise, np.sqrt(variance))

    def quantiles(self, name: str, z: Floats) -> Floats:
        """A scalar's posterior quantiles, by class. A `z` of 1.645 asks for the 95th percentile."""
        place = self._place_of(name)
        mean = self._posterior.mean[:, place, None]
        return self._likelihood.scalars[name].at(mean + self._posterior.sd[:, place, None] * z)

    def estimate(self, name: str) -> Floats:
        """By class, a scalar's posterior mean. Practice is 0 unless it is learnt."""
        mean = self.quantiles(name, _Z) @ _Z_WEIGHTS
        return np.asarray(mean * self.learns_practice if name == "practice" else mean)

    def _along(self, first_weight: float = -1.0, last_weight: float = 1.0) -> Normals:
        """By class, the vector's expected move when a sum of the curve's ends rises by one SD.

        Also gives that SD.
        """
        covariance = self._posterior.covariance
        weights = np.zeros(covariance.shape[-1])
        np.add.at(weights, [self._first_of_curve, -2], [first_weight, last_weight])
        with_sum = covariance @ weights
        sd = np.sqrt(np.maximum(with_sum @ weights, 1e-12))
        return Normals(with_sum / sd[:, None], sd)

    def _widen_windows(self) -> None:
        low, high = self._ranges
        self._likelihood.set_windows(low - SPARE, high + SPARE, self._spacing())

    def curve_by_items(self, first_weight: float = -1.0, last_weight: float = 1.0) -> Floats:
        """For one class, the derivatives of a weighted sum of its curve's two ends, which by default is
        its gain. They are in the items' log slopes, and then in their intercepts.

        The derivative of a posterior mean is its covariance with the log likelihood's derivative.
        """
        move, sd = self._along(first_weight, last_weight)
        self._widen_windows()
        ahead = self._likelihood.gradient_in_items(self._posterior.mean + move)
        behind = self._likelihood.gradient_in_items(self._posterior.mean - move)
        return np.asarray(sd * (ahead - behind) / 2)

    def _axes_for_gain(self) -> Floats:
        """The posterior's axes. Those of the topics are merged into the one that moves the gain."""
        root = np.linalg.cholesky(self._posterior.covariance)[..., :-1]
        of_terms, others = np.split(root, [self._likelihood.terms.size], axis=-1)
        if not of_terms.size:
            return others
        in_gain = of_terms[:, -2] - of_terms[:, self._first_of_curve]
        direction = in_gain / np.maximum(np.linalg.norm(in_gain, axis=1, keepdims=True), 1e-12)
        return np.concatenate([np.matvec(of_terms, direction)[..., None], others], axis=-1)

    def draws(self, count: int) -> tuple[Floats, Floats]:
        """For one class, draws of its thetas by student and test, and its offsets by test and topic."""
        mean, covariance = self._posterior
        root = np.linalg.cholesky(covariance)
        self._widen_windows()
        _, averaged = by_differences(self._likelihood, mean, root, with_change=True)
        mix, _ = topic_information(self._likelihood, mean, averaged)
        slopes = Slopes.of(averaged, root, mix, self.in_class)

        random = np.random.default_rng(0)  # so that a report is the same on every run
        normals = random.standard_normal((count // 2, mean.shape[1] + 2 * len(self.in_class)))
        of_class, of_students = np.split(np.vstack([normals, -normals]), [mean.shape[1]], axis=1)
        moves = of_class @ root[0].T
        theta = self._thetas.mean + np.tensordot(
            moves @ slopes.to_axes[0].T, slopes.by_axis, (1, 2)
        )
        theta -= (moves @ slopes.to_mix[0].T)[:, None]
        theta += students_errors(averaged.variance, averaged.change_variance, of_students)
        terms = self._likelihood.terms
        return theta, terms.offsets((mean + moves)[:, : terms.size])

    def gain(self, counted: Flags) -> Normals:
        """By class, the `counted` students' mean of last theta minus first, given the items."""
        mean = self._posterior.mean
        # In a large class, only the direction in which the curve's gain changes matters.
        axes = self._along().mean[..., None] if self._are_large() else self._axes_for_gain()
        self._widen_windows()
        changes = changes_along(self._likelihood, mean, axes)

        by_class = self._log.sum_by_class
        weight = counted / by_class(counted)[self.in_class]
        # A large class's paths were taken one short step before its estimate, which a mean would show.
        theta = self._thetas.mean
        change = changes.mean if self._are_large() else theta[:, -1] - theta[:, 0]
        gain = by_class(weight * change)
        gain_by_axis = by_class(weight[:, None] * changes.by_axis)
        given_the_class = by_class(weight**2 * changes.variance)
        return Normals(gain, np.sqrt(given_the_class + np.vecdot(gain_by_axis, gain_by_axis)))
