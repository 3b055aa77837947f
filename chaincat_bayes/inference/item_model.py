"""The item response model with theta integrated out. models/two_pl.py is its textbook form."""

from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from ..checks.screening import quick_fit, theta_nodes
from ..data.errors import check_choice
from ..irt.items import Logistic
from ..irt.maths import Floats, Ints, Tensor
from ..readers.responses import ResponseSource, read_responses
from .marginal import marginal_responses
from .prior_set import PriorSet

MODELS = ("1pl", "2pl", "3pl")


@dataclass(frozen=True)
class ItemPriors(PriorSet):
    """Priors for logit = a * theta + intercept, each an unnamed PyMC distribution.

    Args:
        intercept: By default N(0, 3).
        log_slope_mean, log_slope_sd: Slopes are partially pooled, as log a ~ N(these two). In the
            1PL the one slope is exp(log_slope_mean).
        slope: A positive distribution, to have the slopes independent instead.
        guessing: The 3PL's `c`; by default Beta(3, 13).
    """

    intercept: TensorVariable = field(default_factory=lambda: pm.Normal.dist(0.0, 3.0))
    log_slope_mean: TensorVariable = field(default_factory=lambda: pm.Normal.dist(0.0, 0.7))
    log_slope_sd: TensorVariable = field(
        default_factory=lambda: pm.LogNormal.dist(np.log(0.35), 0.5)
    )
    slope: TensorVariable | None = None
    guessing: TensorVariable = field(default_factory=lambda: pm.Beta.dist(3.0, 13.0))


def partly_centred(
    name: str, sd: TensorVariable, noise: ArrayLike, mean: Tensor = 0.0, **shape: object
) -> TensorVariable:
    """N(mean, sd) values, about each of which the data have a standard error of roughly `noise`.

    The sampled variable is scaled by the width of the value's posterior, so it has no funnel,
    whether the data are weak or strong. `noise` affects only how well it samples.
    """
    width = (sd**-2 + pm.Data(f"{name}_noise", np.asarray(noise, float)) ** -2) ** -0.5
    return width * pm.Normal(name, mean / width, sd / width, **shape)


def log_slope_noise(answers: Ints, answers_each: float) -> Floats:
    """A rough standard error of each log slope, from the answers an item and a student.

    It is a rule of thumb, which falls as 1 / sqrt(answers) and rises as short tests blur theta.
    """
    return np.asarray(np.sqrt(10 * (1 + 6 / answers_each) / np.maximum(answers, 1)))


def item_variables(priors: ItemPriors, noise: Floats, model: str = "2pl") -> Logistic:
    """Add `a`, `intercept`, `b` and any `c` to the model in context."""
    intercept = priors.variable("intercept", "item")
    if model == "1pl":
        pooled = priors.slope is None
        common = pt.exp(priors.variable("log_slope_mean")) if pooled else priors.variable("slope")
        slope = pm.Deterministic("a", common * pt.ones_like(intercept), dims="item")
    elif priors.slope is not None:
        slope = priors.variable("slope", "item", called="a")
    else:
        mean = priors.variable("log_slope_mean")
        sd = priors.variable("log_slope_sd")
        offset = partly_centred("raw_slope", sd, noise, dims="item")
        slope = pm.Deterministic("a", pt.exp(mean + offset), dims="item")
    difficulty = pm.Deterministic("b", -intercept / slope, dims="item")
    guessing = priors.variable("guessing", "item", called="c") if model == "3pl" else 0.0
    return Logistic(slope, difficulty, guessing)


def build_item_model(
    responses: ResponseSource,
    *,
    model: str = "2pl",
    priors: ItemPriors | None = None,
    nodes: Floats | None = None,
) -> pm.Model:
    """The PyMC model that `calibrate` samples, with theta ~ N(0, 1) integrated out.

    Args:
        responses: Anything that `read_responses` takes.
        model: "1pl", "2pl" or "3pl".
        priors: The items' priors.
        nodes: As for `marginal_responses`, which also describes the observed variable.

    Returns:
        A model of `a`, `intercept`, `b` and any `c` by item, and of the observed `responses`.
    """
    check_choice("model", model, MODELS)
    responses = read_responses(responses)
    answered = responses.marks >= 0
    if nodes is None:
        nodes = nodes_for(responses.marks, model)
    noise = log_slope_noise(answered.sum(axis=0), answered.sum(axis=1).mean())
    with pm.Model(coords={"item": responses.items}) as built:
        items = item_variables(priors or ItemPriors(), noise, model)
        marginal_responses(responses, items, nodes=nodes)
    return built


def nodes_for(marks: Ints, model: str) -> Floats:
    # Allowing for guessing makes the slopes steeper than the quick 2PL's.
    return theta_nodes(marks, quick_fit(marks), sds_apart=0.8 if model == "3pl" else 1.1)
