"""Tetrachoric correlations, and their matrix."""

import numpy as np
from scipy.special import ndtri

from ...irt.maths import Floats, Ints
from ...kernels.bivariate import correlations_of
from ...kernels.jit.rows import padded


def middle_cuts(marks: Ints) -> Ints:
    """By item, the mark that most nearly half of its students reached. It is 1 for right or wrong.

    A tetrachoric correlation of reaching it estimates what the marks' polychoric correlation does.
    """
    answers = (marks >= 0).sum(axis=0)
    reached = [(marks >= mark).sum(axis=0) for mark in range(1, marks.max(initial=1) + 1)]
    return np.asarray(1 + abs(2 * np.array(reached) - answers).argmin(axis=0))


def tetrachoric(count: Floats, first: Floats, second: Floats, both: Floats) -> Floats:
    """From how many students answered a pair, and got the first, the second and both right."""
    empty_cell = (
        np.minimum.reduce([both, first - both, second - both, count - first - second + both]) < 0.5
    )
    extra = 0.5 * empty_cell  # or the correlation would be exactly 1 or -1
    count = count + 4 * extra
    first = (first + 2 * extra) / count
    second = (second + 2 * extra) / count
    both = (both + extra) / count
    by_pair = np.zeros((3, padded(len(both))))
    by_pair[:, : len(both)] = both - first * second, ndtri(first), ndtri(second)
    return correlations_of(*by_pair)[: len(both)]


def correlation_matrix(items: int, pairs: tuple[np.ndarray, ...], correlations: Floats) -> Floats:
    """A pair that nobody answered together gets what one factor would give it."""
    matrix = np.full((items, items), np.nan)
    matrix[pairs] = matrix[pairs[::-1]] = correlations
    known = np.isfinite(matrix)
    typical = np.nansum(matrix, axis=0) / np.maximum(known.sum(axis=0), 1)
    matrix = np.where(known, matrix, np.outer(typical, typical) / max(typical.mean(), 0.05))
    np.fill_diagonal(matrix, 1.0)
    return matrix
