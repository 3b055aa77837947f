"""The measures in which a gain is reported."""

import numpy as np

from .items import ItemModel
from .maths import Floats, Tensor


def percent_correct(items: ItemModel, theta: Floats) -> Floats:
    """As expected on all the items: the test characteristic curve."""
    nodes = np.linspace(theta.min(), theta.max(), 256)
    return np.asarray(100 * np.interp(theta, nodes, items.table(nodes).mean(axis=0)))


def normalised_gain(before: Tensor, after: Tensor) -> Tensor:
    """Hake's (1998) g, from mean percents correct: the points gained over those left to gain."""
    return (after - before) / (100 - before)


def pooled_sd(first_variance: Tensor, last_variance: Tensor) -> Tensor:
    """What Cohen's d divides a gain by."""
    return ((first_variance + last_variance) / 2) ** 0.5


def gain_measures(rise: Tensor, sd: Tensor, before: Tensor, after: Tensor) -> dict[str, Tensor]:
    """From the rise in mean theta, its `pooled_sd`, and the mean percents correct."""
    return {
        "theta": rise,
        "cohens_d": rise / sd,
        "percent_correct": after - before,
        "normalised": normalised_gain(before, after),
    }
