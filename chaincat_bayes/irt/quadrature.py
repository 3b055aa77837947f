"""Integrals over theta, as sums over evenly spaced nodes."""

import math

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


def width_on_nodes(sd: float) -> float:
    """The SD of the normal curve which, taken at the whole numbers, has this SD.

    Taken at nodes that are further apart than its SD, a normal loses variance. Bisection restores it.
    """
    low = sd
    high = sd + 0.5
    for _ in range(0 if sd > 1.5 else 36):
        width = (low + high) / 2
        mass = 0.5  # of half the curve
        second_moment = 0.0
        for node in range(1, int(9 * width) + 2):
            weight = math.exp(-0.5 * (node / width) ** 2)
            mass += weight
            second_moment += weight * node**2
        if second_moment < sd**2 * mass:
            low = width
        else:
            high = width
    return low
