"""The item response model with theta integrated out. models/two_pl.py is its textbook form."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..data.errors import check_choice
from ..data.responses import ResponseSource, read_responses
from ..kernels.compiling import Floats, Ints
from ..kernels.marginal import find_runs, fused_marginal
from .fused import Fused
from .prior_set import PriorSet
from .screening import quick_fit, theta_nodes

MODELS = ("2pl",)


@dataclass(frozen=True)
class ItemPriors(PriorSet):
    """Priors for logit = a * theta + intercept, each an unnamed PyMC distribution.

    Slopes are partially pooled: log a ~ N(log_slope_mean, log_slope_sd). Give `slope`, a positive
    distribution, to have them independent instead.
    """

    intercept: Any = field(default_factory=lambda: pm.Normal.dist(0.0, 3.0))
    log_slope_mean: Any = field(default_factory=lambda: pm.Normal.dist(0.0, 0.7))
    log_slope_sd: Any = field(default_factory=lambda: pm.LogNormal.dist(np.log(0.35), 0.5))
    slope: Any = None


def uncentring(marks: Ints, slope: Floats) -> Floats:
    """How far to take each log slope from centred (0) to non-centred (1), so as to leave no funnel.

    It is a rough weight of the pooled prior against the item's own answers. It changes the
    sampler's coordinates only, and not the posterior.
    """
    answered = marks >= 0
    reliability = 1 / (1 + 6 / answered.sum(axis=1).mean())
    noise = 10 / (reliability * np.maximum(answered.sum(axis=0), 1))
    least_spread = np.log(np.maximum(slope, 0.2)).var() * np.exp(-4 / np.sqrt(len(slope)))
    return np.asarray(noise / (noise + max(least_spread - noise.mean(), 0.03)))


def item_parameters(priors: ItemPriors, uncentred: Floats) -> Any:
    """Add `a`, `intercept` and `b` to the model in context; give rows of slope, intercept, guess."""
    if priors.slope is not None:
        slope = priors.variable("slope", "item", called="a")
    else:
        mean, sd = priors.variable("log_slope_mean"), priors.variable("log_slope_sd")
        share = pytensor.shared(uncentred)
        offset = pm.Normal("slope_offset", 0.0, sd ** (1 - share), dims="item")
        slope = pm.Deterministic("a", pt.exp(mean + sd**share * offset), dims="item")
    intercept = priors.variable("intercept", "item")
    pm.Deterministic("b", -intercept / slope, dims="item")
    return pt.stack([slope, intercept, pt.zeros_like(slope)])


def build_item_model(
    responses: ResponseSource,
    *,
    model: str = "2pl",
    priors: ItemPriors | None = None,
    nodes: Floats | None = None,
) -> Any:
    """The `pm.Model` of the items alone, with theta ~ N(0, 1) summed out over evenly spaced nodes."""
    check_choice("model", model, MODELS)
    responses = read_responses(responses)
    marks = responses.marks
    slope, intercept = quick_fit(marks)
    if nodes is None:
        nodes = theta_nodes(marks, slope, intercept, sds_apart=1.1)
    with pm.Model(coords={"item": responses.items}) as built:
        parameters = item_parameters(priors or ItemPriors(), uncentring(marks, slope))
        pm.Potential("responses", Fused(fused_marginal)(parameters, nodes, *find_runs(marks))[0])
    return built
