"""The bifactor fit that `calibrate --model bifactor` adds beside its bank."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr

from ...checks.items.subscores import WHOLE_TEST, subscore_tables
from ...data.errors import ConvergenceError, InputError
from ...data.responses import Responses
from ...data.results import as_dataset, evenly_spread
from ...irt.bifactor import Bifactor, Nodes
from ...irt.maths import Floats
from ...kernels.likelihood.bifactor import bifactor_likelihood
from ..models.bifactor import BifactorLikelihood, bifactor_model, memberships, with_a_factor
from ..models.item_priors import ItemPriors
from ..sampling.density import Density
from ..sampling.sample import SamplingOptions, sample_quickly
from ..tables import intervals

BIFACTOR = "bifactor"
_NODES = (Nodes.of(20, 16), Nodes.of(32, 32), Nodes.of(64, 48))  # each is checked against the next
_NODES_ERROR = 0.1  # the SD, over draws, of the log likelihood's error
_CHECKED_DRAWS = 20
_SCORED_DRAWS = 40


def check_groups(groups: Sequence[str]) -> None:
    if len(set(groups)) < 2 or not with_a_factor(groups):
        raise InputError(
            "--model bifactor needs --groups: a table item,group that puts the bank's items in two "
            "groups or more. A group needs two items to get a factor. It may be a topic or a testlet."
        )


def _log_likelihoods(
    likelihood: BifactorLikelihood, nodes: Nodes, responses: Responses, draws: Sequence[Bifactor]
) -> Floats:
    data = BifactorLikelihood(likelihood.students, likelihood.group, nodes).data(responses.marks)
    tables = (items.table(*nodes.pairs) for items in draws)
    return np.array([bifactor_likelihood(table, *data)[0].sum() for table in tables])


def _some(draws: Bifactor, count: int) -> list[Bifactor]:
    places = evenly_spread(len(draws.slope), count)
    return [Bifactor(*(values[place] for values in draws)) for place in places]


def fit_bifactor(
    responses: Responses,
    group_of: Mapping[str, str],
    one_dimension: xr.DataTree,
    priors: ItemPriors,
    level: float,
    sampling: SamplingOptions,
) -> dict[str, xr.Dataset]:
    """The tables and draws that it adds to a calibration, which is `one_dimension`."""
    # The kernel shares runs of neighbouring answers, so it is quickest with a group's items together.
    number, _ = pd.factorize(pd.Series(group_of))
    items = [list(group_of)[place] for place in np.argsort(number, kind="stable")]
    groups = [group_of[item] for item in items]
    responses = responses.with_items(items)
    checks = one_dimension["checks"].to_dataset()
    q3 = (checks["q3"] - checks["q3_expected"]).reindex(item=items, other_item=items).to_numpy()
    for nodes, finer in pairwise(_NODES):
        model, likelihood = bifactor_model(responses, groups, q3, priors, nodes)
        tree = sample_quickly(Density(model, dense=True), nearly_normal=True, **sampling)
        posterior = tree["posterior"].to_dataset().rename(a="slope").drop_vars("b")
        draws = Bifactor(
            *(posterior[name].values.reshape(-1, len(items)) for name in Bifactor._fields)
        )
        checked = _some(draws, _CHECKED_DRAWS)
        coarse, fine = (
            _log_likelihoods(likelihood, each, responses, checked) for each in (nodes, finer)
        )
        if np.std(coarse - fine) < _NODES_ERROR:
            break
    else:
        raise ConvergenceError(
            "The bifactor model's slopes are too steep to integrate over, as when some items nearly "
            "repeat each other. Leave out one of each such pair with --exclude.",
            tree,
        )

    means = Bifactor(*(values.mean(axis=0) for values in draws))
    (log_likelihood,) = _log_likelihoods(likelihood, finer, responses, [means])
    loadings = {"group": groups, **means._asdict()}
    loadings |= {f"{name}_sd": values.std(axis=0) for name, values in draws._asdict().items()}
    names = with_a_factor(groups)
    total = one_dimension["students"]["theta"].to_series()[list(responses.students)].to_numpy()
    scored = _some(draws, _SCORED_DRAWS)
    return {
        "bifactor_posterior": posterior.assign_attrs(tree["sample_stats"].attrs),
        "loadings": as_dataset(pd.DataFrame(loadings, items), "item"),
        "bifactor": _indices(draws, groups, names, level).assign(log_likelihood=log_likelihood),
        **subscore_tables(responses, groups, names, scored, finer, total),
    }


def _indices(draws: Bifactor, groups: Sequence[str], names: list[str], level: float) -> xr.Dataset:
    indices = draws.indices(memberships(groups))
    tables = {
        name: intervals({measure: values[:, place] for measure, values in indices.items()}, level)
        for place, name in enumerate([WHOLE_TEST, *names])
    }
    by_group = [as_dataset(table, "measure") for table in tables.values()]
    return xr.concat(by_group, pd.Index(list(tables), object, name="group"))
