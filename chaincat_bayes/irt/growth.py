"""The hierarchical model's students, around their class's curve."""

from typing import NamedTuple

import numpy as np

from .maths import Floats, Tensor

DEPARTING_STEPS = 2.0  # a departing student's step is so many usual ones, and 0.5 more


def departing_step(step: Tensor) -> Tensor:
    """The step of a student who departs from the class's pattern. It is wide even if `step` is 0."""
    return DEPARTING_STEPS * step + 0.5


def fan_by_test(fan: Tensor, progress: Tensor) -> Tensor:
    """What `own` is multiplied by in theta, with a last axis for the tests.

    It runs from 1 at the first test to `fan` at a progress of 1. So the slope of a student's gain on
    their start is fan - 1, which is negative where the weakest catch up.
    """
    return 1 + (fan[..., None] - 1) * progress


def smoother_weights(variance: Floats, step_variance: Floats) -> Floats:
    """By student and gap, the slope of `own` before the gap on `own` after it, given the earlier tests.

    It is near 1 where students change little beside their error of measurement. `variance` is the
    smoothed one, by student and test. The slope w is the gain of the Kalman smoother, which satisfies
    variance[t] = w step_variance + w^2 variance[t + 1].
    """
    before = variance[:, :-1]
    after = variance[:, 1:]
    root = np.sqrt(step_variance**2 + 4 * before * after)
    return np.asarray(np.minimum(2 * before / (step_variance + root), 1))


class Walk(NamedTuple):
    """own[1] ~ N(0, spread) and own[t] - own[t-1] ~ N(0, step), but for a share of `departures`."""

    spread: float | Floats  # one for all, or one a student
    step: float
    departures: float

    def draw(self, random: np.random.Generator, students: int, gaps: Floats) -> Floats:
        """`own`, by student and test."""
        departs = random.random((students, 1)) < self.departures
        steps = np.where(departs, departing_step(self.step), self.step) * np.sqrt(gaps)
        sds = np.column_stack([np.full(students, self.spread), steps])
        return np.cumsum(random.normal(0, sds), axis=1)
