"""From a posterior on evenly spaced nodes to the numbers that are reported."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..irt.items import ItemModel
from ..irt.maths import Floats, Ints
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


def summarise(
    weights: Floats, lowest: Floats | float, spacing: Floats | float, level: float
) -> Estimates:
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


def weighted_likelihood_estimates(items: ItemModel, asked: Ints, right: Ints) -> Floats:
    """By student, the theta that maximises likelihood * sqrt(information); NaN with no answers.

    Under the 2PL that is Warm's (1989) WLE. It leans on no prior, and is finite for a perfect score.
    """
    nodes = np.linspace(-6, 6, 241)
    by_item = items[..., None]
    log_probability = np.stack(by_item.log_probabilities(nodes), axis=1)  # (item, mark, node)
    item_information = by_item.information(nodes)
    log_likelihood, information = np.zeros((2, len(asked), len(nodes)))
    for item, mark in zip(asked.T, right.T, strict=True):
        answered = item >= 0
        log_likelihood[answered] += log_probability[item[answered], mark[answered]]
        information[answered] += item_information[item[answered]]
    weighted = log_likelihood + 0.5 * np.log(information + 1e-300)
    return np.where((asked >= 0).any(axis=1), nodes[weighted.argmax(axis=1)], np.nan)
