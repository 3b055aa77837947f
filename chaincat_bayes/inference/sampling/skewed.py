"""A map from a standard normal to something like a posterior, one coordinate at a time.

    point = centre + warp(mean + sd z)        warp(y) = 2 sinh(arcsinh(y / 2) + skew)

The warp is Jones and Pewsey's (2009, Biometrika 96, 761). It stretches one side and shrinks the other,
as a variance's posterior needs, and reaches every point. A poor map only costs time.
"""

from typing import NamedTuple, Self

import numpy as np

from ...irt.maths import Floats

_BEND = 2.0  # beyond so many SDs the warp is nearly straight
_SKEWS = np.linspace(-0.6, 0.6, 25)


class _Warp(NamedTuple):
    """The hyperbolic functions of its skews."""

    cosh: Floats
    sinh: Floats

    @classmethod
    def of(cls, skew: Floats) -> Self:
        return cls(np.cosh(skew), np.sinh(skew))

    def at(self, y: Floats) -> Floats:
        return y * self.cosh + np.sqrt(_BEND**2 + y * y) * self.sinh

    def undone(self, warped: Floats) -> Floats:
        return _Warp(self.cosh, -self.sinh).at(warped)

    def slope_and_gradient(self, y: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """Its slope at y, and the gradient of the log density of y, which includes the Jacobian.

        `gradient` is that of the log density at warp(y).
        """
        square = _BEND**2 + y * y
        sinh_over_root = self.sinh / np.sqrt(square)
        slope = self.cosh + y * sinh_over_root
        second_derivative = _BEND**2 * sinh_over_root / square
        return slope, gradient * slope + second_derivative / slope


class SkewedNormal(NamedTuple):
    centre: Floats
    warp: _Warp
    mean: Floats
    sd: Floats

    @classmethod
    def standard(cls, size: int) -> Self:
        return cls(np.zeros(size), _Warp.of(np.zeros(size)), np.zeros(size), np.ones(size))

    @classmethod
    def nearest(cls, points: Floats, gradients: Floats) -> Self:
        """The one whose log density has most nearly these gradients at these draws.

        Of a normal, sd^4 = var(y) / var(gradient) and mean = y + sd^2 gradient, in any sample. So a few
        draws are enough. Each coordinate then takes the skew that leaves the least misfit.
        """
        centre = np.median(points, axis=0)
        tries = []
        for warp in map(_Warp.of, _SKEWS[:, None]):
            y = warp.undone(points - centre)
            _, in_y = warp.slope_and_gradient(y, gradients)
            sd = (y.var(axis=0) / in_y.var(axis=0)) ** 0.25
            mean = y.mean(axis=0) + sd**2 * in_y.mean(axis=0)
            misfit = np.mean((sd * in_y + (y - mean) / sd) ** 2, axis=0)
            tries.append((misfit, mean, sd))
        misfits, means, sds = np.stack(tries, axis=1)
        best = misfits.argmin(axis=0)
        each = np.arange(len(centre))
        return cls(centre, _Warp.of(_SKEWS[best]), means[best, each], sds[best, each])

    def point_at(self, z: Floats) -> Floats:
        return self.centre + self.warp.at(self.mean + self.sd * z)

    def z_of(self, point: Floats) -> Floats:
        return (self.warp.undone(point - self.centre) - self.mean) / self.sd

    def in_z(self, z: Floats, log_density: float, gradient: Floats) -> tuple[float, Floats]:
        """The log density of z, less a constant, and its gradient, given those at `point_at(z)`."""
        slope, in_y = self.warp.slope_and_gradient(self.mean + self.sd * z, gradient)
        return log_density + float(np.log(slope).sum()), self.sd * in_y
