"""Sample the growth model, and check that the students' windows of nodes were large enough."""

import pymc as pm
import xarray as xr

from ...data.errors import ConvergenceError
from ...kernels.likelihood.growth import Layout
from ..models.growth.building import GrowthModel
from ..models.growth.model import Growth
from ..models.growth.windows import fitted_layout, is_accurate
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
    nearly_normal = not estimates_items or is_nearly_normal(
        growth.log.counts.sum(axis=1), known.new_model
    )
    items = len(growth.log.items) if estimates_items else 0
    for slack in (1.5, 2.2, 3.3):
        tree = sample_quickly(built.density, nearly_normal, **sampling, items=items)
        draws = growth.draws(tree["posterior"].to_dataset(), about=24)
        larger = fitted_layout(built.growth.wide_layout(0.15), draws, slack)
        if is_accurate(built.likelihood.layout, larger, draws):
            return tree, built.model, larger
        built.likelihood.move_to(larger)
    raise ConvergenceError(
        "The students' paths could not be integrated accurately. Check that the bank suits these "
        "students, and that the prior's mean is within about 5 of them.",
        tree,
    )
