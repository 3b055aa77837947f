"""The statistics of one response matrix, real or replicated, at one set of item values."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ..kernels.compiling import Floats, Ints
from ..kernels.residuals import residuals
from .tetrachoric import eigenvalues, tetrachoric

BIN_EDGES = 0.9 * np.array([NormalDist().inv_cdf(k / 8) for k in range(1, 8)])
LEAST_TOGETHER = 10  # students; a pair with fewer has no statistics
COMPONENTS = 6


class Statistics(NamedTuple):
    eigenvalues: Floats
    q3: Floats  # by pair
    srmsr: float
    item_misfit: Floats  # a chi-square of marks against their chances, over bins of theta
    curves: Floats  # as in `Residuals`
    eap: Floats
    person_fit: Floats
    reliability: float


class Layout:
    """Who answered what. Replicated answers fill the same cells as the real ones."""

    def __init__(self, marks: Ints, nodes: Floats) -> None:
        self.nodes, (self.students, self.items) = nodes, marks.shape
        self.student, self.item = np.nonzero(marks >= 0)
        self.marks = marks[self.student, self.item]
        self._start = np.searchsorted(self.student, np.arange(self.students + 1))
        answered = (marks >= 0).astype(np.float32)
        self.together: Floats = np.asarray(answered.T @ answered, float)
        self.pairs: Any = np.nonzero(np.triu(self.together >= LEAST_TOGETHER, 1))

    def replicate(self, parameters: Floats, random: np.random.Generator) -> Ints:
        """The marks of new students from N(0, 1)."""
        slope, intercept, guessing = parameters[:, self.item]
        known = expit(
            slope * np.take(random.standard_normal(self.students), self.student) + intercept
        )
        return np.asarray(random.random(len(known)) < guessing + (1 - guessing) * known)

    def statistics(self, marks: Ints, parameters: Floats) -> Statistics:
        answers = (2 * self.item + marks).astype(np.uint32)
        found = residuals(self._start, answers, self.nodes, parameters, BIN_EDGES)
        count, sums = self.together[self.pairs].astype(float), found.pairs[self.pairs].T
        first, second, both = sums[:3] / count
        gaps = _correlation(first, second, both, first, second) - self._implied(parameters)
        _, right, expected, variance, _ = np.moveaxis(found.curves, -1, 0)
        eap, error_variance, person_fit = found.students
        return Statistics(
            eigenvalues(self.items, self.pairs, tetrachoric(count, *sums[:3]))[:COMPONENTS],
            _correlation(*(sums[3:] / count)),
            float(np.sqrt(np.nanmean(gaps**2))) if np.isfinite(gaps).any() else np.nan,
            ((right - expected) ** 2 / (variance + 0.5)).sum(axis=1),  # the half steadies thin bins
            found.curves,
            eap,
            person_fit,
            float(eap.var() / (eap.var() + error_variance.mean())),
        )

    def _implied(self, parameters: Floats) -> Floats:
        """The correlations between marks that the model implies."""
        slope, intercept, guessing = parameters
        chance = guessing + (1 - guessing) * expit(self.nodes[:, None] * slope + intercept)
        weights = np.exp(-0.5 * self.nodes**2) / np.exp(-0.5 * self.nodes**2).sum()
        first, second = ((weights @ chance)[side] for side in self.pairs)
        return _correlation(first, second, (chance.T * weights @ chance)[self.pairs], first, second)


def _correlation(x: Floats, y: Floats, xy: Floats, xx: Floats, yy: Floats) -> Floats:
    """From the means of two variables, of their product and of their squares."""
    spread = (xx - x * x) * (yy - y * y)
    return np.asarray((xy - x * y) / np.sqrt(np.where(spread > 1e-14, spread, np.nan)))
