"""The tetrachoric correlation, from the covariance of two marks and their normal thresholds.

With thresholds h and k, the covariance is the integral of the bivariate normal density at (h, k), over
correlations from 0 to rho. The integrand is smooth in t = tan(arcsin(rho) / 2), and Newton's method
solves for that.
"""

import numpy as np

from ..irt.maths import Floats
from .jit.compiling import inlined, kernel
from .jit.lanes import LANES, Lanes, clip, exp, load, reaches, splat, store

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_MOST_STEPS = 12
_LONGEST_STEP = 0.2
_SETTLED = 5e-4
_GREATEST = 0.93  # that is a correlation of 0.997


@inlined
def _correlation(t: Lanes) -> Lanes:
    return 2 * t / (1 + t * t)


@inlined
def _covariance_by_t(t: Lanes, h: Lanes, k: Lanes) -> Lanes:
    rho = _correlation(t)
    exponent = (2 * h * k * rho - h * h - k * k) / (2 - 2 * rho * rho)
    return exp(exponent) / (np.pi * (1 + t * t))


@kernel
def correlations_of(covariances: Floats, first: Floats, second: Floats) -> Floats:
    """`first` and `second` are the thresholds. All are by pair, and padded to a multiple of LANES."""
    correlations = np.empty(len(covariances))
    for pair in range(0, len(covariances), LANES):
        covariance = load(covariances, pair)
        h = load(first, pair)
        k = load(second, pair)
        t = clip(covariance / _covariance_by_t(splat(0.0), h, k), -_LONGEST_STEP, _LONGEST_STEP)
        for _ in range(_MOST_STEPS):
            integral = splat(0.0)
            for point in range(len(_POINTS)):
                integral += _WEIGHTS[point] * _covariance_by_t(t * (_POINTS[point] + 1) * 0.5, h, k)
            step = (covariance - integral * t * 0.5) / _covariance_by_t(t, h, k)
            t = clip(t + clip(step, -_LONGEST_STEP, _LONGEST_STEP), -_GREATEST, _GREATEST)
            if not reaches(step * step, _SETTLED**2):
                break
        store(correlations, pair, _correlation(t))
    return correlations
