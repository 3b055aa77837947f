"""The hierarchical model's class-level unknowns and their priors, for `score` and `track` alike.

    P(right) = P_j(theta[i, t] + topic[t, group(j)] + the sum over `effects` of effect * predictor)
    theta[i, t] = curve[t] + fan[t] own[i, t]

irt/growth.py has `own` and the fan, irt/topics.py the topics' offsets, irt/repeats.py how an answer
depends on earlier ones to its item, irt/blanks.py what a blank means, and irt/cohorts.py what classes,
covariates and attendance add.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .distributions import Beta, LogNormal, Normal, Zero
from .maths import Floats, Ints
from .topics import Topics


class HierarchicalPriors(NamedTuple):
    """`Hierarchical.priors` fills them in from the user's options."""

    start: Normal  # the curve at the first test
    drift: Normal  # its mean rise from one test to the next
    wiggle: LogNormal  # the SD of those rises
    spread: LogNormal  # the SD of `own` at the first test
    step: LogNormal  # the SD of its change from one test to the next
    fan: LogNormal  # what `own` is multiplied by at the last test
    topic_spread: LogNormal  # the SD of the topics' offsets at the first test
    topic_step: LogNormal  # the SD of their changes from one test to the next
    has_topics: bool  # whether content groups get such offsets
    departures: Beta | Zero  # the share of students who have a far wider step
    consistency: Beta | Zero
    practice: Normal
    offset: Normal  # how far those who left, or who joined late, lie from the rest
    omits: Beta  # each rate at which answers are left blank. irt/blanks.py has the next four
    omits_by_easiness: Normal
    omits_by_theta: Normal
    omits_sd: LogNormal
    omits_lucky: Beta

    @property
    def recalls(self) -> bool:
        """Whether a repeat depends on the earlier answers to its item."""
        return not isinstance(self.consistency, Zero)

    def topics(self, groups: Sequence[str], items: int) -> Topics:
        return Topics.of(groups if self.has_topics else (), items)

    def curve_covariance(self, rise_variance: Floats) -> Floats:
        """By test and test, with the drift integrated out. The variances have a last axis of gaps."""
        gaps = rise_variance.shape[-1]
        is_before = np.arange(gaps) < np.arange(gaps + 1)[:, None]
        wandered = (is_before * rise_variance[..., None, :]) @ is_before.T
        drifted = self.drift.sd**2 * np.outer(range(gaps + 1), range(gaps + 1))
        return np.asarray(self.start.sd**2 + drifted + wandered)


class Circumstances(NamedTuple):
    """What an effect may depend on. Each array broadcasts to (student, test, position)."""

    test: Ints  # from 0
    position: Ints  # among the student's answers to the test, from 0, in the log's order
    item: Ints  # its place in `item_names`, or -1 for no answer
    met_before: NDArray[np.bool_]
    tells_practice: NDArray[np.bool_]  # whether the class's answers can tell practice from growth
    item_names: Sequence[str]

    def is_item(self, *names: str) -> NDArray[np.bool_]:
        return np.append(np.isin(self.item_names, names), False)[self.item]


class Effect(NamedTuple):
    """A class-level unknown. It makes an answer easier by effect * predictor, in units of theta."""

    predictor: NDArray[np.generic]
    prior: Normal


def effects(answer: Circumstances, priors: HierarchicalPriors) -> dict[str, Effect]:
    """By name. To add one to both `score` and `track`, add a line here.

    An effect is no part of a student's theta, and so is not counted in the gain.
    """
    return {
        "practice": Effect(answer.met_before & answer.tells_practice, priors.practice),
    }
