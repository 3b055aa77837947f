"""The one place that samples, and that vouches for what it returns."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TypedDict

import numpy as np
import pymc as pm
import xarray as xr
from arviz_base import dict_to_dataset
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants
from threadpoolctl import threadpool_limits

from ...adaptive.loop import Progress
from ...data.convergence import MAX_RHAT, MIN_ESS, Diagnostics, diagnose, faults
from ...data.errors import ConvergenceError, check_count
from ...irt.maths import Floats
from .density import Density
from .nuts import Effort, run_chains
from .split_hmc import RoughGradients, SplitChains
from .whitening import whiten_in_place


class SamplingOptions(TypedDict):
    draws: int | None
    chains: int
    seed: int
    progress: Progress | None


_PRIOR_DRAWS = 400
_NEAR_RHAT = 1.03
NUTS_DRAWS = 1000
_USUAL_DRAWS = 1200  # of split HMC, in all the chains
_MOST_GROWTH = 5  # times its first draws
_ESS_MARGIN = 1.25
EFFORTS = (Effort(200, 1, 0.85), Effort(600, 2, 0.95), Effort(1500, 4, 0.99))


def check_sampling(draws: int | None, chains: int) -> None:
    if draws is not None:
        check_count("draws", draws, 10, 100_000)
    check_count("chains", chains, 2, 64)


def sample_quickly(
    density: Density,
    nearly_normal: bool,
    draws: int | None,
    chains: int,
    seed: int,
    progress: Progress | None,
    items: int = 0,
    roughen: Callable[[], RoughGradients | None] | None = None,
) -> xr.DataTree:
    """Draws of one of this package's models, which pass the checks of `by_nuts`.

    If the posterior should be `nearly_normal`, split HMC goes first, and draws until the checks pass
    with a margin. NUTS takes over if it cannot. The more `items` are estimated, the more it draws, as a
    bank's draws must give its covariance too, to serve as a prior later. If `roughen` gives rough
    gradients of the whitened density, those are tried before its own.
    """
    began = time.process_time()
    tree = None
    if nearly_normal and density.dense:
        with threadpool_limits(1):  # each chain has a core already
            whiten_in_place(density)
            length = draws or max(_draws_for(items) // chains, 150)
            if roughen and (rough := roughen()):
                tree = _by_split_hmc(density, length, chains, seed, progress, rough)
            if tree is None:
                tree = _by_split_hmc(density, length, chains, seed, progress)
    if tree is None:
        tree = by_nuts(density, draws or NUTS_DRAWS, chains, seed, progress, EFFORTS)
    tree["sample_stats"].attrs["cpu_seconds"] = time.process_time() - began
    return tree


def _draws_for(items: int) -> int:
    return int(np.clip(10 * items, _USUAL_DRAWS, 4000))


def _diagnosed(
    density: Density, points: Floats, statistics: xr.Dataset, **more: object
) -> xr.DataTree:
    groups = density.groups(points)
    statistics.attrs = diagnose(groups["posterior"], int(statistics["diverging"].sum())) | more
    return xr.DataTree.from_dict(
        groups | {"sample_stats": statistics} | _constant_data(density.model)
    )


def _shortfall(found: Diagnostics) -> float:
    """About how many times as many draws the checks need. R-hat's excess falls as 1 / draws."""
    least_ess = max(min(found["ess_bulk"], found["ess_tail"]), 1)
    return float(max(_ESS_MARGIN * MIN_ESS / least_ess, (found["rhat"] - 1) / (MAX_RHAT - 1)))


def _by_split_hmc(
    density: Density,
    length: int,
    chains: int,
    seed: int,
    progress: Progress | None,
    rough: RoughGradients | None = None,
) -> xr.DataTree | None:
    running = SplitChains(density, chains, seed, rough)
    if not running.tune():
        return None
    longest = _MOST_GROWTH * length
    while length <= longest:
        points, statistics = running.extend(length, progress)
        if statistics["diverging"].any():
            return None
        tree = _diagnosed(density, points, statistics, sampler="split HMC", attempts=1)
        shortfall = _shortfall(tree["sample_stats"].attrs)
        if shortfall <= 1:
            return tree
        length = int(length * np.clip(1.1 * shortfall, 1.25, 1.5))
    return None


def by_nuts(
    density: Density,
    draws: int,
    chains: int,
    seed: int,
    progress: Progress | None,
    efforts: Sequence[Effort],
) -> xr.DataTree:
    """Draw until R-hat, ESS and divergences pass, with more effort at each try."""
    seeds = np.random.SeedSequence(seed).generate_state(len(efforts))
    began = time.process_time()
    target_accept = efforts[0].target_accept
    near_miss: tuple[Floats, xr.Dataset] | None = None
    with threadpool_limits(1):
        whiten_in_place(density)
        for attempt, effort in enumerate(efforts):
            effort = efforts[0] if near_miss else effort._replace(target_accept=target_accept)
            points, statistics = run_chains(
                density, effort, draws, chains, int(seeds[attempt]), progress
            )
            if near_miss:
                points = np.concatenate([near_miss[0], points], axis=1)
                statistics = xr.concat([near_miss[1], statistics], "draw")
                statistics["draw"] = range(points.shape[1])
            cost = {"attempts": attempt + 1, "cpu_seconds": time.process_time() - began}
            tree = _diagnosed(density, points, statistics, sampler="NUTS", **cost)
            found = tree["sample_stats"].attrs
            if not faults(found):
                return tree
            if found["divergences"]:  # smaller steps are costly, and cure nothing else
                target_accept = efforts[min(attempt + 1, len(efforts) - 1)].target_accept
            # A first try that was only too short is kept, and as many draws are added to it.
            is_near = attempt == 0 and not found["divergences"] and found["rhat"] < _NEAR_RHAT
            near_miss = (points, statistics) if is_near else None
    more_draws = "" if found["divergences"] else "more --draws, "
    raise ConvergenceError(
        f"The posterior failed its checks after {len(efforts)} tries: {'; '.join(faults(found))}. "
        f"Try {more_draws}firmer priors or a simpler model.",
        tree,
    )


def _constant_data(model: pm.Model) -> dict[str, xr.Dataset]:
    """The model's `pm.Data`, by which PyMC's predictive tools can tell that nothing has changed."""
    coords, dims = coords_and_dims_for_inferencedata(model)
    data = dict_to_dataset(find_constants(model), sample_dims=[], coords=coords, dims=dims)
    return {"constant_data": data.drop_attrs()} if len(data) else {}


def prior_group(model: pm.Model, seed: int) -> dict[str, xr.Dataset]:
    """ArviZ's `prior`. A result keeps it, as a file cannot hold the priors themselves."""
    names = [v.name for v in model.unobserved_RVs if not v.name.startswith("raw_")]
    try:
        # Compiling would take longer than drawing.
        drawn = pm.draw([model[name] for name in names], _PRIOR_DRAWS, seed, mode="FAST_COMPILE")
    except NotImplementedError:  # an improper prior has no draws
        return {}
    variables = {
        name: (("chain", "draw", *model.named_vars_to_dims.get(name, ())), values[None])
        for name, values in zip(names, drawn, strict=True)
    }
    prior = xr.Dataset(variables, {"chain": [0], "draw": range(_PRIOR_DRAWS)})
    labels = {dim: list(model.coords[dim]) for dim in prior.dims if dim in model.coords}
    return {"prior": prior.assign_coords(labels)}


def thinning(posterior: xr.Dataset, numbers_a_draw: int, items: int = 0) -> dict[str, slice]:
    """Which draws to keep, so that an array of students' draws stays within 100 MB if it can.

    A bank of many `items` needs several times the usual draws for its covariance. Students do not,
    so they get only the first of those. Consecutive draws also keep ArviZ's check of the energy valid.
    """
    per_chain = max(100, 25_000_000 // (posterior.sizes["chain"] * numbers_a_draw))
    needed = math.ceil(posterior.sizes["draw"] / (_draws_for(items) // _USUAL_DRAWS))
    return {"draw": slice(None, needed, math.ceil(needed / per_chain))}
