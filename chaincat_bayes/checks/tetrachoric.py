"""Tetrachoric correlations, and the eigenvalues of their matrix."""

import numpy as np
from scipy.special import ndtri

from ..irt.maths import Floats

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(10)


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
    h = ndtri(first)
    k = ndtri(second)

    def density(angle: Floats) -> Floats:
        sine = np.sin(angle)
        return np.asarray(
            np.exp((2 * h * k * sine - h * h - k * k) / (2 - 2 * sine * sine)) / (2 * np.pi)
        )

    # P(both) - P(first) P(second) = the integral of `density` from 0 to asin(rho) (Genz 2004,
    # Statistics and Computing 14, 251). Newton's method solves that for the angle.
    angle = np.zeros_like(both)
    for _ in range(12):
        excess = angle / 2 * (_WEIGHTS @ density(np.outer(_POINTS + 1, angle / 2)))
        move = np.clip((both - first * second - excess) / (density(angle) + 1e-300), -0.4, 0.4)
        angle = np.clip(angle + move, -1.5, 1.5)
        if not abs(move).max(initial=0) > 1e-3:
            break
    return np.sin(angle)


def eigenvalues(items: int, pairs: tuple[np.ndarray, np.ndarray], correlations: Floats) -> Floats:
    """Largest first. A pair that nobody answered together gets what one factor would give it."""
    matrix = np.full((items, items), np.nan)
    matrix[pairs] = matrix[pairs[::-1]] = correlations
    known = np.isfinite(matrix)
    typical = np.nansum(matrix, axis=0) / np.maximum(known.sum(axis=0), 1)
    matrix = np.where(known, matrix, np.outer(typical, typical) / max(typical.mean(), 0.05))
    np.fill_diagonal(matrix, 1.0)
    return np.linalg.eigvalsh(matrix)[::-1]
