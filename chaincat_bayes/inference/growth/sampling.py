"""Sample the growth model, and check that the students' windows of nodes were large enough."""

import math
from functools import partial

import pymc as pm
import xarray as xr

from ...data.errors import ConvergenceError
from ...irt.distributions import Normal
from ...kernels.likelihood.growth import Layout
from ..models.growth.building import GrowthModel
from ..models.growth.expansion import rough_gradients
from ..models.growth.means import COVARIATE_SD
from ..models.growth.model import Growth
from ..models.growth.windows import draws_for_windows, fitted_layouts, is_accurate
from ..models.item_priors import is_nearly_normal
from ..sampling.sample import SamplingOptions, sample_quickly


def sample_growth(
    growth: Growth, sampling: SamplingOptions
) -> tuple[xr.DataTree, pm.Model, Layout]:
    """Sample, and again with wider and finer windows until those would change nothing.

    Returns the draws, the model, and the larger layout that the draws were checked on.
    """
    built = GrowthModel(growth)
    built.fit_layout()
    known = growth.known
    estimates_items = known.bank is None or bool(known.new)
    nearly_normal = not estimates_items or is_nearly_normal(growth.log.counts.sum(axis=1))
    items = len(growth.log.items) if estimates_items else 0
    roughen = partial(rough_gradients, built.likelihood, built.density)
    for slack in (1.5, 2.2, 3.3):
        tree = sample_quickly(
            built.density, nearly_normal, **sampling, items=items, roughen=roughen
        )
        posterior = tree["posterior"].to_dataset()
        draws = growth.draws(posterior, most=24)
        some = growth.draws(posterior, most=draws_for_windows(growth.log))
        (larger,) = fitted_layouts(built.likelihood.layout, some, slack)
        if is_accurate(built.likelihood.layout, larger, draws):
            tree["log_prior"].attrs |= _hidden_priors(growth, posterior)
            return tree, built.model, larger
        built.likelihood.move_to(larger)
    raise ConvergenceError(
        "The students' paths could not be integrated accurately. Check that the bank suits these "
        "students, and that the prior's mean is within about 5 of them.",
        tree,
    )


def _hidden_priors(growth: Growth, posterior: xr.Dataset) -> dict[str, str]:
    """In words, those that PyMC cannot print: they are of variables named `raw_*`, or hold data."""
    priors = growth.priors
    normal = {"drift": priors.drift, "offset": priors.offset}
    normal |= dict.fromkeys(["start_effect", "gain_effect"], Normal(0, COVARIATE_SD))
    if growth.known.bank or growth.students.by:
        normal["start"] = priors.start
    in_words = {name: f"Normal({mean:.3g}, {sd:.3g})" for name, (mean, sd) in normal.items()}
    for name, (median, log_sd) in {"step": priors.step, "topic_step": priors.topic_step}.items():
        in_words[name] = f"LogNormal({math.log(median):.3g}, {log_sd:.3g})"
    return {name: words for name, words in in_words.items() if name in posterior}
