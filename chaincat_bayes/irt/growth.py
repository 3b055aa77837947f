"""The hierarchical model's students, given their class's curve."""

from typing import NamedTuple

import numpy as np

from .maths import Floats


class Walk(NamedTuple):
    curve: Floats  # (test,)
    spread: float
    step: float

    def draw_paths(self, random: np.random.Generator, students: int, gaps: Floats) -> Floats:
        """theta[i, t] = curve[t] + own[i, t], where own is a random walk. By student and test."""
        sds = np.append(self.spread, self.step * np.sqrt(gaps))
        return self.curve + np.cumsum(random.normal(0, sds, (students, len(sds))), axis=1)
