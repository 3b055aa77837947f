"""The one function that samples, and that vouches for what it returns."""

import time
import timeit
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numba
import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from arviz_base import dict_to_dataset
from nutpie.compiled_pyfunc import PyFuncModel, from_pyfunc
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants
from threadpoolctl import threadpool_limits

from ..adaptive.loop import Progress
from ..data.convergence import diagnose, faults
from ..data.errors import ConvergenceError, check_count
from ..data.results import settle_seed
from ..irt.maths import Floats
from .density import Density
from .split_hmc import run_split_chains
from .whitening import whiten_in_place


class SamplingOptions(TypedDict):
    draws: int
    chains: int
    seed: int
    progress: Progress | None


class Effort(NamedTuple):
    tune: int
    draws: int  # as a multiple of those asked for
    target_accept: float
    nearly_normal: bool = False  # use split_hmc.py, and not NUTS


_PRIOR_DRAWS = 400
_NEAR_RHAT = 1.03
_ARVIZ_NAMES = {"depth": "tree_depth", "maxdepth_reached": "reached_max_treedepth", "logp": "lp"}
EFFORTS = (Effort(200, 1, 0.85), Effort(600, 2, 0.95), Effort(1500, 4, 0.99))


def sample(
    model: pm.Model,
    *,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    whiten: bool = True,
    efforts: Sequence[Effort] = EFFORTS,
    progress: Progress | None = None,
) -> xr.DataTree:
    """Draw from a PyMC model by NUTS (Hoffman and Gelman 2014), until the draws pass every check.

    The checks are R-hat at most 1.01, bulk and tail ESS of at least 400, and no divergence. After a
    failure it tries again with more tuning, more draws and, if need be, smaller steps.

    Args:
        model: Any model of continuous parameters.
        draws: In each chain, on the first try.
        chains: At least two.
        seed: By default a fresh one.
        whiten: Sample in the coordinates of the Laplace approximation, which suits models whose
            students are integrated out. Turn it off for a model with a theta for each student.
        efforts: The tries.
        progress: Called with the draws done and the draws in all.

    Returns:
        An ArviZ tree of `posterior`, `sample_stats`, whose attributes are the diagnostics, and
        `log_prior`. That is for `az.psense`, and leaves out variables named `raw_*`.

    Raises:
        ConvergenceError: If the last try fails too. It holds that try's `draws`.
    """
    check_sampling(draws, chains)
    density = Density(model, dense=whiten)
    return sample_density(density, draws, chains, seed, progress, efforts)


def check_sampling(draws: int, chains: int) -> None:
    check_count("draws", draws, 10, 100_000)
    check_count("chains", chains, 2, 64)


def sample_density(
    density: Density,
    draws: int,
    chains: int,
    seed: int | None,
    progress: Progress | None,
    efforts: Sequence[Effort] = EFFORTS,
) -> xr.DataTree:
    """`sample`, for a model that is compiled already."""
    seeds = np.random.SeedSequence(settle_seed(seed)).generate_state(len(efforts))
    began = time.process_time()
    with threadpool_limits(1):  # each chain has a core already
        if density.dense:
            whiten_in_place(density)
        seconds = 0.0
        target_accept = efforts[0].target_accept
        diverged = False
        near_miss: tuple[Floats, xr.Dataset] | None = None
        for attempt, effort in enumerate(efforts):
            if diverged:  # smaller steps are costly, and cure nothing else
                target_accept = effort.target_accept
            effort = efforts[0] if near_miss else effort._replace(target_accept=target_accept)
            points, statistics = run_chains(
                density, effort, draws, chains, int(seeds[attempt]), progress
            )
            if near_miss:
                points = np.concatenate([near_miss[0], points], axis=1)
                statistics = xr.concat([near_miss[1], statistics], "draw")
                statistics["draw"] = range(points.shape[1])
            groups = density.groups(points)
            seconds += time.process_time() - began
            found = diagnose(groups["posterior"], int(statistics["diverging"].sum()))
            statistics.attrs = found | {"attempts": attempt + 1, "cpu_seconds": seconds}
            tree = xr.DataTree.from_dict(
                groups | {"sample_stats": statistics} | _constant_data(density.model)
            )
            if not faults(found):
                return tree
            diverged = found["divergences"] > 0
            # A first try that was only too short is kept, and as many draws are added to it.
            is_near = attempt == 0 and not diverged and found["rhat"] < _NEAR_RHAT
            near_miss = (points, statistics) if is_near else None
            began = time.process_time()
    raise ConvergenceError(
        f"The posterior failed its checks after {len(efforts)} tries: {'; '.join(faults(found))}. "
        "Try more --draws, firmer priors, or a simpler model.",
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


def _target(density: Density) -> PyFuncModel:
    size = len(density.shift)
    return from_pyfunc(
        size,
        make_logp_fn=lambda: density,
        make_expand_fn=lambda *_: lambda point: {"point": point},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(size,)],
        expanded_names=["point"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-2, 2, size),
    )


def _useful_cores(density: Density) -> int:
    """Chains take turns at the GIL between gradients, so very quick gradients are best run alone."""
    point = np.zeros(len(density.shift))
    seconds = min(timeit.repeat(lambda: density(point), number=1, repeat=10))
    return int(np.clip(seconds / 100e-6, 1, numba.config.NUMBA_NUM_THREADS))


def run_chains(
    density: Density, effort: Effort, draws: int, chains: int, seed: int, progress: Progress | None
) -> tuple[Floats, xr.Dataset]:
    if effort.nearly_normal:
        tuning = (effort.tune, effort.target_accept)
        return run_split_chains(density, *tuning, draws * effort.draws, chains, seed, progress)

    def report(states: Sequence[nutpie.ChainProgress]) -> None:
        if progress:
            progress(sum(s.finished_draws for s in states), sum(s.total_draws for s in states))

    sampler = nutpie.sample(
        _target(density),
        draws=draws * effort.draws,
        tune=effort.tune,
        target_accept=effort.target_accept,
        chains=chains,
        cores=min(chains, _useful_cores(density)),
        seed=seed,
        save_warmup=False,
        progress_bar=False,
        progress_callback=report if progress else None,
        blocking=False,  # a blocking call would answer Ctrl-C with half a posterior
    )
    try:
        trace = sampler.wait()
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    statistics = trace["sample_stats"].to_dataset().drop_attrs()
    numeric = [name for name, values in statistics.items() if values.dtype.kind in "biuf"]
    return trace["posterior"]["point"].to_numpy(), statistics[numeric].rename(_ARVIZ_NAMES)


def thinning(posterior: xr.Dataset, numbers_a_draw: int) -> dict[str, slice]:
    """Which draws to keep, so that an array of students' draws stays within 100 MB if it can."""
    per_chain = max(100, 25_000_000 // (posterior.sizes["chain"] * numbers_a_draw))
    return {"draw": slice(None, None, -(-posterior.sizes["draw"] // per_chain))}
