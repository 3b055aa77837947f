"""The fast fit of one class whose items are not all known."""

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
from ...irt.maths import Floats, Ints
from ...irt.repeats import times_met_before
from ...irt.timeline import Timeline
from ..classes.class_fit import ClassFit, Normals
from ..classes.likelihood import ClassLikelihood
from ..classes.newton import SPARE
from ..practice import PracticeEvidence
from ..recalled import ROUNDS, RoughPaths
from .item_prior import ItemPrior, as_logistic
from .joint import JointLikelihood
from .joint_posterior import JointDraws, JointPosterior, antithetic_normals
from .review import FirstAnswers, Review, review

_EXACT = 0.001  # the SD of a parameter that sets the scale
_WIDE_REACH = 5.5  # of `own`, while the mode is sought
_SEARCH_SPACING = 0.4
_ITEM_DRAWS = 1000


class Choices(NamedTuple):
    """What students chose, which tells a wrong key from a hard question."""

    option: Ints  # (student, item) at their first meeting, as `FirstAnswers` has it
    options: Ints  # (item,) how many it has, with all its right ones as one


class LearningFit(ClassFit):
    """A `ClassFit` of a bank that has something `to_learn`. Every SD includes the items' uncertainty.

    With no known item, the scale is the class's own: a mean of 0 and an SD of 1 at its first test.

    Attributes:
        items: As they are known so far.
        review: Of the items, once there are answers.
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
        if self.has_own_scale:
            # The topics' starts are confounded with the items' difficulties, so they are held at 0.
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
            for _ in range(ROUNDS if self._likelihood.has_repeats else 0):
                self._fit_windows(mode)
                paths = self._joint.rough_paths(mode)
                if not paths.changes_much.any():
                    break
                mode = self._find_mode(mode, paths)
            self._fit_windows(mode)
            self._joint_posterior = JointPosterior(self._joint, mode)
        self._posterior = self._joint_posterior.of_class
        self._thetas = self._joint_posterior.thetas
        self.items = LearntItems.of(self._bank, self.item_draws(_ITEM_DRAWS), self._faulty)

    def _new_likelihood(self, paths: RoughPaths | None = None) -> ClassLikelihood:
        return ClassLikelihood(
            self._log, self._bank, self._timeline, self.priors, paths, in_cells=True
        )

    def _mode_of_sound_items(self) -> Floats:
        """A first mode gives the thetas by which the items are reviewed."""
        settled = self._to_learn.set_aside
        self._faulty = np.zeros(len(self._bank)) if settled is None else settled.astype(float)
        self._guessing_z = 0.0
        mode = self._find_mode()
        if not self._likelihood.has_answers.any():
            return mode
        self.review = self._review(mode)
        self._guessing_z = self.review.guessing_z
        set_aside_before = self._faulty > SET_ASIDE_AT
        if settled is None:
            self._faulty = self.review.faulty
        has_same_items = np.array_equal(set_aside_before, self._faulty > SET_ASIDE_AT)
        return self._find_mode(mode if has_same_items else None)

    def _find_mode(self, start: Floats | None = None, paths: RoughPaths | None = None) -> Floats:
        set_aside = self._faulty > SET_ASIDE_AT
        asked, right = stacked([answers.without(set_aside) for answers in self._tests])
        self._log = self._log._replace(asked=asked, right=right)
        self._likelihood = self._new_likelihood(paths)
        _, test, _ = where = np.nonzero(asked >= 0)
        wave = np.full(len(self._bank), self.tests)
        np.minimum.at(wave, asked[where], test)
        answers = np.bincount(asked[where], minlength=len(self._bank))
        scale_test = int(wave.min()) if self.has_own_scale else None
        is_link = (wave[asked[where]] < test) | self._bank.is_known[asked[where]]
        unlinked = np.setdiff1d(test, test[is_link]).tolist()
        prior = ItemPrior.of(self._bank, answers, wave, unlinked)
        self._joint = JointLikelihood(self._likelihood, prior, scale_test)
        reach = np.full(len(asked), _WIDE_REACH)
        self._likelihood.set_windows(-reach, reach, _SEARCH_SPACING)
        return self._joint.mode(self._guessing_z, start)

    def _fit_windows(self, mode: Floats) -> None:
        """Narrow each student's window to their posterior, and space its nodes for these items."""
        found = self._joint(mode[None])
        spacing = self._spacing(self._joint.items_at(mode, np.zeros(2)).a)
        self._likelihood.set_windows(found.low[0] - SPARE, found.high[0] + SPARE, spacing)

    def _review(self, mode: Floats) -> Review:
        student, test, _ = where = np.nonzero(self._log.asked >= 0)
        item = self._log.asked[where].astype(np.int64)
        found = self._joint(mode[None])
        option = 1 - self._log.right[where]
        options = np.full(len(self._bank), 2)
        if self._choices:
            option, options = self._choices.option[student, item], self._choices.options
        offsets = self._joint.offsets_at(mode, found.scale[0])[test, self.topics.of_item[item]]
        theta = found.theta[0, student, test] + offsets
        answers = FirstAnswers(item, option, theta, found.variance[0, student, test])
        is_first = times_met_before(student, item) == 0
        answers = FirstAnswers(*(values[is_first] for values in answers))
        items = self._joint.items_at(mode, found.scale[0])
        return review(answers.left_out(items), options, self._bank, self._joint.items)

    def item_draws(self, count: int) -> Logistic:
        """Each parameter by draw and item."""
        if not self.tests:
            return _prior_draws(self._bank, count)
        return self._joint_posterior.item_draws(count)

    def joint_draws(self, count: int) -> JointDraws:
        return self._joint_posterior.draws(count)

    def gain(self, counted: Flags) -> Normals:
        return self._joint_posterior.gain(counted)


def _prior_draws(bank: Bank, count: int) -> Logistic:
    each = np.ones(len(bank), np.int64)
    prior = ItemPrior.of(bank, answers=each, wave=each)
    return as_logistic(prior.items(antithetic_normals(count // 2, prior.size)))


def before_any_answers(bank: Bank) -> LearntItems:
    """The prior of a bank that has something `to_learn`."""
    return LearntItems.of(bank, _prior_draws(bank, _ITEM_DRAWS), np.zeros(len(bank)))
