"""The fast fit of one class whose items are not all known.

It is Laplace's approximation at the joint mode. An item with few answers is so uncertain that the mode
is a poor stand-in for the mean. So each mean is taken to the second order (Lindley 1980), from how the
gradient and the thetas bend around the mode.
"""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ...data.attendance import Attendance, Flags
from ...data.bank import Bank
from ...data.learnt_items import SET_ASIDE_AT, LearntItems
from ...data.log import stacked
from ...irt.distributions import LogNormal, Normal
from ...irt.hierarchical import HierarchicalPriors
from ...irt.items import Logistic
from ...irt.maths import Floats, Ints, Tensor
from ...irt.repeats import times_met_before
from ...irt.timeline import Timeline
from ..classes.class_fit import ClassFit, Normals, students_errors
from ..classes.laplace import Posterior, Quadratic
from ..classes.newton import SPARE, Thetas
from ..practice import PracticeEvidence
from ..recalled import ROUNDS, RoughPaths
from .item_prior import ItemPrior
from .joint import JointLikelihood
from .review import FirstAnswers, Review, review

_EXACT = 0.001  # the SD of a parameter that sets the scale
_WIDE_REACH = 5.5  # of `own`, while the mode is sought
_SEARCH_SPACING = 0.4
_PAIRS = 32  # of opposite points around the mode
_RADIUS = 0.5  # of those, in posterior SDs
_VARIANCE_STEPS = 3
_ITEM_DRAWS = 1000


class Choices(NamedTuple):
    """What students chose, which tells a wrong key from a hard question."""

    option: Ints  # (student, item) at their first meeting, as `FirstAnswers` has it
    options: Ints  # (item,) how many it has, with all its right ones as one


class JointDraws(NamedTuple):
    items: Logistic  # each parameter by draw and item
    theta: Floats  # (draw, student, test)
    offsets: Floats  # (draw, test, topic)


def _opposite_normals(pairs: int, size: int, stream: int = 0) -> Floats:
    """The seed is fixed, so that a fit is the same on every run."""
    normals = np.random.default_rng(stream).standard_normal((pairs, size))
    return np.vstack([normals, -normals])


class LearningFit(ClassFit):
    """A `ClassFit` of a bank that has something `to_learn`. Every SD includes the items' uncertainty.

    With no known item, the scale is the class's own: a mean of 0 and an SD of 1 at its first test.

    Attributes:
        items: As they are known so far.
        review: Of the items, unless the bank says which are set aside.
    """

    def __init__(
        self,
        priors: HierarchicalPriors,
        bank: Bank,
        timeline: Timeline,
        students: int,
        attendance: Attendance | None = None,
        left_blank: Ints | None = None,
        choices: Choices | None = None,
    ) -> None:
        assert bank.to_learn
        self._to_learn = bank.to_learn
        self.has_own_scale = bank.to_learn.known is None
        if self.has_own_scale:  # the items' difficulties take up where the topics start, too
            priors = priors._replace(
                start=Normal(0.0, _EXACT),
                spread=LogNormal(1.0, 0.0),
                topic_spread=LogNormal(_EXACT, 0.0),
            )
        in_class = np.zeros(students, np.int64)
        super().__init__(priors, bank, timeline, in_class, attendance, True, left_blank)
        self._practice_evidence = PracticeEvidence(in_class, len(bank), bank.is_known)
        self._choices = choices
        self.review: Review | None = None
        self.items = before_any_answers(bank)

    @property
    def bank(self) -> Bank:
        """With the items' posterior means."""
        return self.items.bank

    def refit(self) -> None:
        """Each fit starts afresh, so it does not depend on how many came before it."""
        with threadpool_limits(1):
            mode = self._mode_of_sound_items()
            self._spread_out(mode)
            for _ in range(ROUNDS if self._likelihood.has_repeats else 0):
                paths = self._rough_paths()
                if not paths.changes_much.any():
                    break
                mode = self._find_mode(paths, mode)
                self._spread_out(mode)

    def _mode_of_sound_items(self) -> Floats:
        if (set_aside := self._to_learn.set_aside) is not None:
            self._faulty = set_aside.astype(float)
            return self._find_mode()
        self._faulty = np.zeros(len(self._bank))
        mode = self._find_mode()
        if not self._likelihood.has_answers.any():
            return mode
        self.review = self._review(mode)
        self._faulty = self.review.faulty
        return self._find_mode() if (self._faulty > SET_ASIDE_AT).any() else mode

    def _find_mode(self, paths: RoughPaths | None = None, start: Floats | None = None) -> Floats:
        set_aside = self._faulty > SET_ASIDE_AT
        asked, right = stacked([answers.without(set_aside) for answers in self._tests])
        self._log = self._log._replace(asked=asked, right=right)
        self._likelihood = self._new_likelihood(paths)
        _, test, _ = where = np.nonzero(asked >= 0)
        wave = np.full(len(self._bank), self.tests)
        np.minimum.at(wave, asked[where], test)
        answers = np.bincount(asked[where], minlength=len(self._bank))
        scale_test = int(wave.min()) if self.has_own_scale else None
        prior = ItemPrior.of(self._bank, answers, wave)
        self._joint = JointLikelihood(self._likelihood, prior, scale_test)
        reach = np.full(len(asked), _WIDE_REACH)
        self._likelihood.set_windows(-reach, reach, _SEARCH_SPACING)
        return self._joint.mode(start)

    def _items_at(self, vectors: Floats, scale: Floats) -> Logistic:
        """On the scale that is reported. `scale` is as `AtPoints` has it."""
        items = _as_logistic(self._joint.items.items(vectors[..., : self._joint.items.size]))
        origin: Tensor = scale[..., :1]
        unit: Tensor = np.exp(scale[..., 1:])
        return items.standardised(origin, unit)

    def _offsets_at(self, vectors: Floats, scale: Floats) -> Floats:
        terms = self._likelihood.terms
        offsets = terms.offsets(vectors[..., self._joint.items.size :][..., : terms.size])
        return np.asarray(offsets / np.exp(scale[..., 1, None, None]))

    def _review(self, mode: Floats) -> Review:
        student, test, _ = where = np.nonzero(self._log.asked >= 0)
        item = self._log.asked[where].astype(np.int64)
        found = self._joint(mode[None])
        option = 1 - self._log.right[where]
        options = np.full(len(self._bank), 2)
        if self._choices:
            option, options = self._choices.option[student, item], self._choices.options
        offsets = self._offsets_at(mode, found.scale[0])[test, self.topics.of_item[item]]
        theta = found.theta[0, student, test] + offsets
        answers = FirstAnswers(item, option, theta, found.variance[0, student, test])
        is_first = times_met_before(student, item) == 0
        answers = FirstAnswers(*(values[is_first] for values in answers))
        items = self._items_at(mode, found.scale[0])
        return review(answers.left_out(items), options, float(items.c.mean()))

    def _spread_out(self, mode: Floats) -> None:
        """From the mode to the posterior."""
        joint = self._joint
        at_mode = joint(mode[None])
        spacing = self._spacing(self._items_at(mode, np.zeros(2)).a)
        self._likelihood.set_windows(at_mode.low[0] - SPARE, at_mode.high[0] + SPARE, spacing)
        at_mode = joint(mode[None])
        curvature, self._scale_slopes, theta_slopes, variance_slopes = joint.derivatives(mode)

        quadratic = Quadratic(mode[None], at_mode.gradient, curvature[None])
        variances = np.ones(joint.items.size)
        for _ in range(_VARIANCE_STEPS):
            variances = joint.items.variances(variances, joint.posterior(quadratic, variances))
        (covariance,) = joint.posterior(quadratic, variances).covariance
        signs = np.sign(_opposite_normals(_PAIRS, joint.size))
        around = joint(mode + _RADIUS * signs @ np.linalg.cholesky(covariance).T, with_change=True)

        def expected(name: str) -> Floats:
            """The mean under N(mode, covariance), to the second order."""
            (at_centre,) = getattr(at_mode, name)
            bend = getattr(around, name).mean(axis=0) - at_centre
            return np.asarray(at_centre + bend / _RADIUS**2)

        posterior = joint.posterior(
            quadratic._replace(gradient=expected("gradient")[None]), variances
        )
        others = slice(joint.items.size, None)
        self._posterior = Posterior(
            posterior.mean[:, others], posterior.covariance[:, others, others]
        )
        self._mean = posterior.mean[0]
        self._root = np.linalg.cholesky(posterior.covariance[0])
        self._scale = expected("scale") + self._scale_slopes @ (self._mean - mode)
        self._by_axis = theta_slopes @ self._root
        log_ratio = np.clip(variance_slopes @ (self._mean - mode), -1, 1)
        self._given_vector = around.variance.mean(axis=0) * np.exp(log_ratio)
        self._change_variance = around.change_variance.mean(axis=0)
        self._thetas = Thetas(
            mean=expected("theta") + theta_slopes @ (self._mean - mode),
            variance=self._given_vector + np.vecdot(self._by_axis, self._by_axis),
            third_moment=around.third_moment.mean(axis=0),
            departs=around.departs.mean(axis=0),
            with_next_rise=self._by_axis[:, -1] @ (self._root[-1] - self._root[-2]),
            low=at_mode.low[0],
            high=at_mode.high[0],
        )
        self.items = LearntItems.of(self._bank, self.item_draws(_ITEM_DRAWS), self._faulty)

    def _vectors(self, normals: Floats) -> tuple[Floats, Floats]:
        """Draws of the joint vector, and their scales."""
        moves = normals @ self._root.T
        return self._mean + moves, self._scale + moves @ self._scale_slopes.T

    def item_draws(self, count: int) -> Logistic:
        """Each parameter by draw and item."""
        if not self.tests:
            return _prior_draws(self._bank, count)
        return self._items_at(*self._vectors(_opposite_normals(count // 2, self._joint.size)))

    def joint_draws(self, count: int) -> JointDraws:
        normals = _opposite_normals(count // 2, self._joint.size)
        vectors, scales = self._vectors(normals)
        of_students = _opposite_normals(count // 2, 2 * len(self.in_class), stream=1)
        theta = self._thetas.mean + np.moveaxis(self._by_axis @ normals.T, -1, 0)
        theta += students_errors(self._given_vector, self._change_variance, of_students)
        return JointDraws(self._items_at(vectors, scales), theta, self._offsets_at(vectors, scales))

    def _variance_of_log_unit(self) -> float:
        """What the students' own errors leave unknown of their first SD, given the vector."""
        if (test := self._joint.scale_test) is None:
            return 0.0
        at_first = (self._likelihood.has_answers, test)
        theta = self._thetas.mean[at_first]
        variance = self._given_vector[at_first]
        return float(np.mean(theta**2 * variance + variance**2 / 2) / len(theta))

    def gain(self, counted: Flags) -> Normals:
        """The `counted` students' mean of last theta minus first, as one class's."""
        weight = counted / counted.sum()
        gain = weight @ (self._thetas.mean[:, -1] - self._thetas.mean[:, 0])
        by_axis = weight @ (self._by_axis[:, -1] - self._by_axis[:, 0])
        variance = weight**2 @ self._change_variance + by_axis @ by_axis
        variance += gain**2 * self._variance_of_log_unit()
        return Normals(np.array([gain]), np.sqrt([variance]))


def _as_logistic(by_parameter: Floats) -> Logistic:
    slope, intercept, guessing = np.moveaxis(by_parameter, -1, 0)
    return Logistic(slope, -intercept / slope, guessing)


def _prior_draws(bank: Bank, count: int) -> Logistic:
    each = np.ones(len(bank), np.int64)
    prior = ItemPrior.of(bank, answers=each, wave=each)
    return _as_logistic(prior.items(_opposite_normals(count // 2, prior.size)))


def before_any_answers(bank: Bank) -> LearntItems:
    """The prior of a bank that has something `to_learn`."""
    return LearntItems.of(bank, _prior_draws(bank, _ITEM_DRAWS), np.zeros(len(bank)))
