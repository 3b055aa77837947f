"""The hierarchical model's students, around their class's curve."""

from typing import NamedTuple

import numpy as np

from .maths import Floats, Tensor

DEPARTING_STEPS = 2.0  # a departing student's step is so many usual ones, and 0.5 more


def departing_step(step: Tensor) -> Tensor:
    """The step of a student who departs from the class's pattern. It is wide even if `step` is 0."""
    return DEPARTING_STEPS * step + 0.5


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
