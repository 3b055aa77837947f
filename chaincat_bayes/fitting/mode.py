"""The mode of a log density, and its curvature there."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from ..irt.maths import Floats

type LogDensity = Callable[[Floats], tuple[float, Floats]]  # its value and gradient at a point


def find_mode(
    log_density: LogDensity,
    start: Floats,
    unit: Floats | float = 1.0,
    steps: int = 1000,
    flat: float = 1e-3,
) -> Floats:
    """By L-BFGS. `unit` is a rough posterior SD for each parameter; 0 holds one at its start.

    The search ends when no gradient, in those units, is steeper than `flat`.
    """

    def loss(scaled: Floats) -> tuple[float, Floats]:
        with np.errstate(all="ignore"):
            value, gradient = log_density(start + scaled * unit)
        if np.isfinite(value + gradient.sum()):
            return -value, -gradient * unit
        return 1e12, np.zeros_like(start)  # a finite wall lets the line search back away

    options = {"maxiter": steps, "ftol": 1e-12, "gtol": flat}
    with threadpool_limits(1):
        found = minimize(loss, np.zeros_like(start), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(start + found.x * unit)


def curvature(log_density: LogDensity, point: Floats, nudges: Floats) -> Floats:
    """Minus the Hessian, from the changes in the gradient when each parameter is nudged."""
    with threadpool_limits(1):
        _, at_point = log_density(point)
        nudged = np.array([log_density(point + nudge)[1] for nudge in np.diag(nudges)])
    by_nudge = np.nan_to_num((at_point - nudged) / nudges[:, None])
    return np.asarray(by_nudge + by_nudge.T) / 2
