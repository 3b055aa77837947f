"""The distribution of theta among the students of one sitting."""

from typing import NamedTuple, Self

import numpy as np

from ..irt.maths import Floats, Ints
from ..irt.quadrature import normal_weights

# The prior of a cohort whose place on the scale is learnt: mean ~ N(0, 2), and log SD ~ N(0, 0.5).
MEAN_SD = 2.0
LOG_SPREAD_SD = 0.5


class Population(NamedTuple):
    """Each cohort is normal."""

    cohort: Ints  # (student,)
    mean: Floats  # (cohort,)
    sd: Floats  # (cohort,)

    @classmethod
    def normal(cls, students: int, mean: float = 0.0, sd: float = 1.0) -> Self:
        return cls(np.zeros(students, np.int64), np.array([mean]), np.array([sd]))

    def weights(self, nodes: Floats) -> Floats:
        """Each cohort's share of its students at each node."""
        return np.asarray(normal_weights(nodes, self.mean[:, None], self.sd[:, None]))

    def pooled(self) -> tuple[float, float]:
        """The mean and SD of all the students together."""
        means = self.mean[self.cohort]
        variance = means.var() + np.mean(self.sd[self.cohort] ** 2)
        return float(means.mean()), float(np.sqrt(variance))

    def standardised(self) -> Self:
        """On the scale where those are 0 and 1."""
        mean, sd = self.pooled()
        return self._replace(mean=(self.mean - mean) / sd, sd=self.sd / sd)

    def draw(self, random: np.random.Generator) -> Floats:
        """A theta for each student."""
        return random.normal(self.mean[self.cohort], self.sd[self.cohort])
