"""Coordinates in which a posterior's Laplace approximation is a standard normal.

NUTS then needs a handful of gradients a draw, however correlated the parameters are. The change
of coordinates is linear, so the posterior is untouched: a poor approximation only costs time.
"""

import numpy as np

from ...fitting.mode import curvature, find_mode
from ...irt.maths import Floats
from .density import Density

_ROUNDS = 4
_STEPS_A_ROUND = 500
_NEAR = 0.2  # in posterior SDs a parameter: a mode that moves less has the same curvature
_FLAT = 0.03  # a gradient that is near enough to a mode for its curvature
_WEAK = 0.05  # a smaller curvature at the mode may hold only there
_LEAST_CURVATURE = 1e-6


def whiten_in_place(density: Density) -> None:
    """Shift a density to its mode, and scale it by a root of the covariance there.

    A large study fixes some directions a thousand times as tightly as others, and a search then
    stalls. So each round searches in the coordinates that the last one found. Pooled parameters must
    not be centred, or the mode shrinks their SD to nothing. A density that is too large to be `dense`
    is left as it is.
    """
    if not density.dense:
        return
    for _ in range(_ROUNDS):
        moved = climb(density)
        if density.is_whitened and moved < _NEAR:
            return
        _rescale(density)
        density.is_whitened = True


def finish_climb(density: Density) -> None:
    """From near the mode, go on to it in coordinates that suit the curvature there."""
    if density.dense:
        _rescale(density)
        climb(density)


def _rescale(density: Density) -> None:
    curvatures, axes = np.linalg.eigh(_precision(density))
    for weak in np.flatnonzero(curvatures < _WEAK):
        curvatures[weak] = _curvature_along(density, axes[:, weak])
    # The symmetric root keeps each coordinate near its own parameter, which suits diagonal tuning.
    density.scale = (axes / np.sqrt(curvatures)) @ axes.T


def climb(density: Density, steps: int = _STEPS_A_ROUND) -> float:
    """Shift a density towards its mode. Gives the RMS move, in its own coordinates."""
    top = find_mode(density, np.zeros(len(density.shift)), steps=steps, flat=_FLAT)
    density.shift = density.shift + density.scaled(top)
    return float(np.sqrt(np.mean(top**2)))


def _curvature_along(density: Density, axis: Floats) -> float:
    """That of the normal which falls as far as the density does, over a long step each way."""
    step = np.linalg.solve(density.scale, axis / np.sqrt(_WEAK))
    behind, centre, ahead = (density(side * step)[0] for side in (-1, 0, 1))
    curvature = _WEAK * (2 * centre - behind - ahead)
    return max(curvature, _LEAST_CURVATURE) if 0 < curvature < _WEAK else _WEAK


def _precision(density: Density) -> Floats:
    """Minus the Hessian in the model's own parameters, from differences of the gradient."""
    # No nudge moves a parameter by more than this.
    nudges = np.minimum(1e-4 / np.diag(density.scale), 0.05)
    unscale = np.linalg.inv(density.scale)
    return np.asarray(unscale @ curvature(density, np.zeros(len(nudges)), nudges) @ unscale)
