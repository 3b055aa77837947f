"""The item response model with theta integrated out. models/two_pl.py is its textbook form."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..data.errors import check_choice
from ..kernels.compiling import Floats, Ints
from ..kernels.complete import fused_marginal
from ..kernels.marginal import find_runs
from ..readers.responses import ResponseSource, read_responses
from .fused import Fused
from .prior_set import PriorSet
from .screening import quick_fit, theta_nodes

MODELS = ("1pl", "2pl", "3pl")


@dataclass(frozen=True)
class ItemPriors(PriorSet):
    """Priors for logit = a * theta + intercept, each an unnamed PyMC distribution.

    Slopes are partially pooled: log a ~ N(log_slope_mean, log_slope_sd). Give `slope`, a positive
    distribution, to have them independent instead. In the 1PL the one slope is exp(log_slope_mean),
    or has the prior `slope`. `guessing` is for the 3PL.
    """

    intercept: Any = field(default_factory=lambda: pm.Normal.dist(0.0, 3.0))
    log_slope_mean: Any = field(default_factory=lambda: pm.Normal.dist(0.0, 0.7))
    log_slope_sd: Any = field(default_factory=lambda: pm.LogNormal.dist(np.log(0.35), 0.5))
    slope: Any = None
    guessing: Any = field(default_factory=lambda: pm.Beta.dist(3.0, 13.0))


def partly_centred(name: str, sd: Any, noise: Any, **shape: Any) -> Any:
    """N(0, sd) values, about each of which the data have a standard error of roughly `noise`.

    The sampled variable is scaled by the width of the value's posterior, so it has no funnel
    whether the prior or the data prove the firmer. `noise` affects only how well it samples.
    """
    width = (sd**-2 + pytensor.shared(np.asarray(noise, float)) ** -2) ** -0.5
    return width * pm.Normal(name, 0.0, sd / width, **shape)


def log_slope_noise(answers: Ints, answers_each: float) -> Floats:
    """A rough standard error of each log slope, from the answers an item and a student."""
    return np.asarray(np.sqrt(10 * (1 + 6 / answers_each) / np.maximum(answers, 1)))


def item_parameters(priors: ItemPriors, noise: Floats, model: str = "2pl") -> Any:
    """Add `a`, `intercept` and `b` to the model in context; give rows of slope, intercept, guess."""
    intercept = priors.variable("intercept", "item")
    if model == "1pl":
        pooled = priors.slope is None
        common = pt.exp(priors.variable("log_slope_mean")) if pooled else priors.variable("slope")
        slope = pm.Deterministic("a", common * pt.ones_like(intercept), dims="item")
    elif priors.slope is not None:
        slope = priors.variable("slope", "item", called="a")
    else:
        mean, sd = priors.variable("log_slope_mean"), priors.variable("log_slope_sd")
        offset = partly_centred("raw_slope", sd, noise, dims="item")
        slope = pm.Deterministic("a", pt.exp(mean + offset), dims="item")
    pm.Deterministic("b", -intercept / slope, dims="item")
    guessing = (
        priors.variable("guessing", "item", called="c") if model == "3pl" else pt.zeros_like(slope)
    )
    return pt.stack([slope, intercept, guessing])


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
    if nodes is None:
        nodes = theta_nodes(marks, *quick_fit(marks), sds_apart=1.1)
    noise = log_slope_noise((marks >= 0).sum(axis=0), (marks >= 0).sum(axis=1).mean())
    has_shortcut = model != "3pl" and (marks >= 0).all()
    right = marks.sum(axis=0, dtype=float) if has_shortcut else np.empty(0)
    with pm.Model(coords={"item": responses.items}) as built:
        parameters = item_parameters(priors or ItemPriors(), noise, model)
        pm.Potential(
            "responses", Fused(fused_marginal)(parameters, nodes, right, *find_runs(marks))[0]
        )
    return built
