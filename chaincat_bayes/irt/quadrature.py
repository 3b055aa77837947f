"""Integrals over theta, as sums over evenly spaced nodes."""

from .maths import Tensor, exp


def node_spacing(narrowest_sd: float, steepest_slope: float, sds_apart: float = 0.9) -> float:
    """How far apart the nodes may be, for posteriors and item curves as sharp as these.

    The trapezoid rule's relative error is about exp(-2 pi^2 (sd / spacing)^2) for a normal density
    and exp(-2 pi^2 / (a spacing)) for a logistic curve (Trefethen and Weideman 2014, SIAM Review
    56, 385). At 0.9 both are under 1e-9.
    """
    return sds_apart * min(narrowest_sd, 1 / steepest_slope, 0.55)


def normal_weights(nodes: Tensor, mean: Tensor = 0.0, sd: Tensor = 1.0) -> Tensor:
    """A normal population's share at each node. A column of means or SDs gives a row a cohort."""
    density = exp(-0.5 * ((nodes - mean) / sd) ** 2)
    return density / density.sum(axis=-1, keepdims=True)
