"""Coordinates for a small positive parameter, in which NUTS meets no wall."""

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable


class Softplus(Transform):
    """x = knee * log(1 + exp(y)): logarithmic below the knee, and linear above it.

    Data often say no more of a step or a share than that it is below some value. On the log scale that
    bound is a wall, at which the sampler diverges. A `share` is 1 - exp(-x), so that it stays below 1.
    """

    name = "softplus"

    def __init__(self, knee: float, share: bool = False) -> None:
        self.knee = knee
        self.share = share

    def forward(self, value: TensorVariable, *_: TensorVariable) -> TensorVariable:
        in_knees = (-pt.log1p(-value) if self.share else value) / self.knee
        return in_knees + pt.log1mexp(-in_knees)

    def backward(self, value: TensorVariable, *_: TensorVariable) -> TensorVariable:
        x = self.knee * pt.softplus(value)
        return -pt.expm1(-x) if self.share else x

    def log_jac_det(self, value: TensorVariable, *_: TensorVariable) -> TensorVariable:
        of_x = pt.log(self.knee) - pt.softplus(-value)
        return of_x - self.knee * pt.softplus(value) if self.share else of_x
