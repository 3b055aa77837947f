"""Coordinates in which a posterior's Laplace approximation is a standard normal.

NUTS then needs a handful of gradients a draw, however correlated the parameters are. The change
of coordinates is linear, so the posterior is untouched: a poor approximation only costs time.
"""

import numpy as np
from scipy.optimize import minimize

from ..kernels.compiling import Floats
from .density import Density


def whiten_in_place(density: Density) -> None:
    """Shift a new density to its mode, and scale it by a root of the covariance there.

    Variables named `*_sd` are held at their start: a joint mode shrinks a pooling SD to nothing.
    """
    held = np.strings.endswith(density.names, "_sd")

    def loss(point: Floats) -> tuple[float, Floats]:
        value, gradient = density(point)
        return -value, np.where(held, 0.0, -gradient)

    start = np.zeros(len(held))
    mode = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 500}).x
    at_mode, nudge = density(mode)[1], 1e-5
    precision = np.array([at_mode - density(mode + nudge * unit)[1] for unit in np.eye(len(mode))])
    precision = np.nan_to_num(precision + precision.T) / (2 * nudge)
    precision[held, :] = precision[:, held] = 0.0
    precision[held, held] = 0.3**-2  # a fair SD for the log of an SD; tuning does the rest
    curvatures, axes = np.linalg.eigh(precision)
    # The symmetric root keeps each coordinate near its own parameter, which suits diagonal tuning.
    density.shift = density.shift + mode
    density.scale = (axes / np.sqrt(np.maximum(curvatures, 0.05))) @ axes.T
