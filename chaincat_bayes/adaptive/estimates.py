"""From a posterior on evenly spaced nodes to the numbers that are reported."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from ..kernels.summaries import means_and_sds, quantiles, sine_integrals


class Estimate(NamedTuple):
    """One student's theta.

    Attributes:
        theta: The posterior mean, or EAP (Bock and Mislevy 1982).
        sd: The posterior SD.
        lower, upper: The ends of the central posterior interval.
    """

    theta: float
    sd: float
    lower: float
    upper: float


class Estimates(NamedTuple):
    """The same, for many."""

    theta: Floats
    sd: Floats
    lower: Floats
    upper: Floats

    def only(self) -> Estimate:
        return Estimate(*(values.item() for values in self))


def summarise(weights: Floats, lowest: Floats | float, spacing: float, level: float) -> Estimates:
    """`weights` are unnormalised, with a last axis for the nodes. The first node is at `lowest`."""
    rows = weights.reshape(-1, weights.shape[-1])
    integrals = sine_integrals(rows.shape[1])
    mean, sd = means_and_sds(rows)
    lower = quantiles(rows, integrals, (1 - level) / 2)
    upper = quantiles(rows, integrals, (1 + level) / 2)
    mean, sd, lower, upper = spacing * np.reshape(
        [mean, sd, lower, upper], (4, *weights.shape[:-1])
    )
    return Estimates(lowest + mean, sd, lowest + lower, lowest + upper)


def normal_estimates(mean: Floats, sd: Floats, level: float) -> Estimates:
    z = NormalDist().inv_cdf((1 + level) / 2)
    return Estimates(mean, sd, mean - z * sd, mean + z * sd)
