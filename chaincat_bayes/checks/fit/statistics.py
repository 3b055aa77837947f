"""The statistics of one response matrix, real or replicated, at one set of item values."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ...data.population import Population
from ...irt.items import ItemModel
from ...irt.maths import Floats, Ints, Tensor
from ...irt.quadrature import normal_weights
from ...kernels.likelihood.residuals import Bins, PairSums, pair_sums, posteriors_and_bins
from .curves import Curves
from .tetrachoric import correlation_matrix, middle_cuts, tetrachoric

BIN_EDGES = 0.9 * np.array([NormalDist().inv_cdf(k / 8) for k in range(1, 8)])
LEAST_TOGETHER = 10  # students; a pair with fewer has no statistics
COMPONENTS = 6


class Statistics(NamedTuple):
    """Of one matrix; or of several replicates, along a first axis."""

    eigenvalues: Floats  # of the tetrachoric correlations
    q3: Tensor  # by pair: the correlation of residuals (Yen 1984), in single precision
    srmsr: Floats  # the RMS of observed less implied correlations (Maydeu-Olivares 2013)
    item_misfit: Floats  # a chi-square of marks against their probabilities, over bins of theta
    bins: Bins
    eap: Floats
    person_fit: Floats  # l_z (Drasgow, Levine and Williams 1985)
    reliability: Floats


class Layout:
    """Who answered what. Replicated answers fill the same cells as the real ones."""

    def __init__(self, marks: Ints, nodes: Floats) -> None:
        self.nodes = nodes
        self.students, self.items = marks.shape
        self.student, self.item = map(np.ascontiguousarray, np.nonzero(marks >= 0))
        self.marks = marks[self.student, self.item]
        self._cuts = middle_cuts(marks)[self.item]
        self._is_complete = len(self.marks) == marks.size
        self._start = np.searchsorted(self.student, np.arange(self.students + 1))
        self._prior = normal_weights(nodes)
        answered = (marks >= 0).astype(np.float32)
        self.together: Floats = np.asarray(answered.T @ answered, float)
        first, second = np.nonzero(np.triu(self.together >= LEAST_TOGETHER, 1))
        self.pairs = (first, second)
        self._counts = self.together[self.pairs]
        self._pair_of = np.full(self.together.shape, len(first), np.int32)
        self._pair_of[second, first] = np.arange(len(first))

    def curves(self, items: ItemModel) -> Curves:
        return Curves(items, self._start, self.item)

    def replicated(
        self, items: ItemModel, population: Population, random: np.random.Generator
    ) -> Statistics:
        """Those of new students' answers."""
        curves = self.curves(items)
        return self.statistics(curves.draw_marks(random, population.draw(random)), items, curves)

    def passed(self, marks: Ints) -> Ints:
        """By answer, 1 if it reached its item's middle mark. That is right, for right or wrong."""
        return np.asarray(marks >= self._cuts, np.int8)

    def as_right_or_wrong(self) -> "Layout":
        """The same cells, marked by whether they were `passed`."""
        matrix = np.full((self.students, self.items), -1, np.int8)
        matrix[self.student, self.item] = self.passed(self.marks)
        return Layout(matrix, self.nodes)

    def statistics(self, marks: Ints, items: ItemModel, curves: Curves | None = None) -> Statistics:
        curves = curves or self.curves(items)
        table = items.table(self.nodes)
        eap, error_variance, bins = posteriors_and_bins(
            self._start, self.item, marks, table, self.items, self._prior, self.nodes, BIN_EDGES
        )
        residual = curves.residuals(marks, eap)

        passed = self.passed(marks)
        sums = self._pair_sums(passed, residual)
        means = self._means(sums)
        if items.outcomes == 2:
            first, second, both, *_ = means
            observed = _correlation(first, second, both, first, second)
        else:  # the marks then take the place of the residuals
            of_marks = self._pair_sums(passed, marks.astype(float))
            observed = _residual_correlation(self._means(of_marks))
        misses = observed - self._implied_correlations(table)
        return Statistics(
            eigenvalues=self._eigenvalues_of(sums),
            q3=_residual_correlation(means).astype(np.float32),
            srmsr=np.sqrt(np.nanmean(misses**2) if np.isfinite(misses).any() else np.nan),
            # The half steadies thin bins.
            item_misfit=((bins.right - bins.expected) ** 2 / (bins.variance + 0.5)).sum(axis=1),
            bins=bins,
            eap=eap,
            person_fit=curves.person_fit(marks, eap),
            reliability=np.asarray(reliability(eap, error_variance)),
        )

    def eigenvalues(self, marks: Ints) -> Floats:
        """That one of the `statistics` alone."""
        return self._eigenvalues_of(self._pair_sums(self.passed(marks), np.zeros(len(marks))))

    def _eigenvalues_of(self, sums: PairSums) -> Floats:
        tetrachorics = tetrachoric(
            self._counts, sums.first_mark, sums.second_mark, sums.mark_product
        )
        matrix = correlation_matrix(self.items, self.pairs, tetrachorics)
        return np.linalg.eigvalsh(matrix)[::-1][:COMPONENTS]

    def _means(self, sums: PairSums) -> PairSums:
        return PairSums(*(total / self._counts for total in sums))

    def _pair_sums(self, marks: Ints, residual: Floats) -> PairSums:
        if not self._is_complete:
            pairs = len(self._counts)
            by_pair = pair_sums(self._start, self.item, marks, residual, self._pair_of, pairs)
            return PairSums(*by_pair.T)
        # With no blanks they are products of matrices, which is ten times as quick.
        first, second = self.pairs
        right = marks.reshape(self.students, -1).astype(float)
        residuals = residual.reshape(self.students, -1)
        both_right = right.T @ right
        products = residuals.T @ residuals
        sums = residuals.sum(axis=0)
        return PairSums(
            *(both_right[first, first], both_right[second, second], both_right[first, second]),
            *(sums[first], sums[second], products[first, second]),
            *(products[first, first], products[second, second]),
        )

    def _implied_correlations(self, table: Floats) -> Floats:
        by_mark = table.reshape(self.items, -1, len(self.nodes))
        marks = np.arange(1, by_mark.shape[1] + 1)
        expected = marks @ by_mark  # by item and node
        mean = expected @ self._prior
        square = marks**2 @ by_mark @ self._prior
        product = (expected * self._prior) @ expected.T
        first, second = self.pairs
        return _correlation(
            mean[first], mean[second], product[self.pairs], square[first], square[second]
        )


def reliability(eap: Floats, error_variance: Floats) -> float:
    return float(eap.var() / (eap.var() + error_variance.mean()))


def _residual_correlation(means: PairSums) -> Floats:
    return _correlation(
        means.first_residual,
        means.second_residual,
        means.residual_product,
        means.first_residual_squared,
        means.second_residual_squared,
    )


def _correlation(x: Floats, y: Floats, xy: Floats, xx: Floats, yy: Floats) -> Floats:
    """From the means of two variables, of their product and of their squares."""
    spread = (xx - x * x) * (yy - y * y)
    return np.asarray((xy - x * y) / np.sqrt(np.where(spread > 1e-14, spread, np.nan)))
