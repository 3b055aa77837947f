"""The theta at which an earlier answer is judged, when a repeat is conditioned on it.

Forward-backward knows only today's `own`, so the earlier theta must be a function of that. Where
students change little between tests, `own` is taken to have been the same. Where they change much, as
from a pre-test to a post-test, that would overstate each one's change. The earlier theta is then its
regression on today's `own`, from a rough fit:

    earlier theta = base + weight (the earlier test's mean + its fan * today's own)
"""

from typing import NamedTuple, Self

import numpy as np

from ..data.attendance import Flags
from ..irt.growth import smoother_weights
from ..irt.maths import Floats, Ints

ROUNDS = 2  # of fitting again, as the first rough fit overstates the step
# Students change much across a gap if its weight is this low, and their step across it this wide.
_LOW_WEIGHT = 0.7
WIDE_STEP = 0.25
# With paths the fitted step is smaller and the weight higher, so these pick about the same classes.
_LOW_WEIGHT_WITH_PATHS = 0.76
_WIDE_STEP_WITH_PATHS = 0.18
_NEARLY_THE_SAME = 0.03  # of two weights


class RoughPaths(NamedTuple):
    """Each is by student and test."""

    theta: Floats
    mean: Floats  # theta where `own` is 0
    fan: Floats
    log_weight: Floats  # from the first test to this one. It is 0 in a class that changes little

    @classmethod
    def of(
        cls,
        theta: Floats,
        variance: Floats,
        mean: Floats,
        fan: Floats,
        step_variance: Floats,
        sat: Flags,
        in_class: Ints,
        had_paths: Flags | bool = False,
    ) -> Self:
        """All are by student, in the order of their classes, and `step_variance` also by gap.

        `had_paths` is whether the rough fit itself used paths.
        Classmates get the same weights, so that they can share rows. Across a gap, those are the mean
        weights of the students who sat a test both before it and after it.
        """
        tests_sat = np.cumsum(sat, axis=1)
        spans_gap = (tests_sat[:, :-1] > 0) & (tests_sat[:, :-1] < tests_sat[:, -1:])
        weights = smoother_weights(variance / fan**2, step_variance)
        starts = np.searchsorted(in_class, np.arange(in_class[-1] + 1))
        summed = np.add.reduceat(weights * spans_gap, starts)
        counts = np.add.reduceat(spans_gap, starts, dtype=float)
        by_class = np.where(counts > 0, summed / np.maximum(counts, 1), 1)
        weights = by_class[in_class]
        low_weight = np.where(had_paths, _LOW_WEIGHT_WITH_PATHS, _LOW_WEIGHT)[..., None]
        wide_step = np.where(had_paths, _WIDE_STEP_WITH_PATHS, WIDE_STEP)[..., None]
        changes_much = ((weights < low_weight) & (step_variance > wide_step**2)).any(axis=1)
        weights[~changes_much] = 1
        log_weight = np.cumsum(np.log(np.insert(weights, 0, 1, axis=1)), axis=1)
        return cls(theta.copy(), mean, fan, log_weight)  # the next fit may overwrite its thetas

    @property
    def changes_much(self) -> Flags:
        """By student, whether their class does."""
        return np.asarray(self.log_weight[:, -1] < 0)

    def weights_differ_from(self, other: Self | None) -> Flags:
        """By student, whether any gap's weight differs from the `other`'s. With none, that is 1."""
        if other is None:
            return self.changes_much
        weights, others = np.exp(np.diff([self.log_weight, other.log_weight]))
        return np.asarray((abs(weights - others) > _NEARLY_THE_SAME).any(axis=1))
