"""Coordinates in which a posterior's Laplace approximation is a standard normal.

NUTS then needs a handful of gradients a draw, however correlated the parameters are. The change
of coordinates is linear, so the posterior is untouched: a poor approximation only costs time.
"""

import numpy as np
from scipy.optimize import minimize

from ..irt.maths import Floats
from .density import Density


def whiten_in_place(density: Density) -> None:
    """Shift a density to its mode, and scale it by a root of the covariance there.

    Pooled parameters must not be centred, or the mode shrinks their SD to nothing.
    """

    def loss(point: Floats) -> tuple[float, Floats]:
        value, gradient = density(point)
        # A finite wall lets the line search back away from an impossible point.
        return (-value, -gradient) if np.isfinite(value) else (1e12, np.zeros(len(point)))

    density.scale = np.eye(len(density.shift))
    start = np.zeros(len(density.shift))
    nudge = 1e-5
    mode = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 500}).x
    # Minus the Hessian, from differences of the gradient, and made symmetric.
    _, at_mode = density(mode)
    nudged = np.array([density(mode + nudge * unit)[1] for unit in np.eye(len(mode))])
    precision = (at_mode - nudged) / nudge
    curvatures, axes = np.linalg.eigh(np.nan_to_num(precision + precision.T) / 2)
    density.shift = density.shift + mode
    # The symmetric root keeps each coordinate near its own parameter, which suits diagonal tuning.
    density.scale = (axes / np.sqrt(np.maximum(curvatures, 0.05))) @ axes.T
