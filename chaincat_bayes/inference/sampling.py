"""The one function that samples, and that vouches for what it returns."""

import time
import timeit
from collections.abc import Sequence
from typing import Any, NamedTuple

import arviz_stats
import numba
import numpy as np
import nutpie
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc
from threadpoolctl import threadpool_limits

from ..adaptive.loop import Progress
from ..data.errors import ConvergenceError, check_count
from ..data.results import settle_seed
from ..kernels.compiling import Floats
from .density import Density
from .whitening import whiten_in_place

MAX_RHAT = 1.01
MIN_ESS = 400


class Effort(NamedTuple):
    tune: int
    draws: int  # as a multiple of those asked for
    target_accept: float


EFFORTS = (Effort(200, 1, 0.85), Effort(600, 2, 0.95), Effort(1500, 4, 0.99))


def sample(
    model: Any,
    *,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    whiten: bool = True,
    efforts: Sequence[Effort] = EFFORTS,
    progress: Progress | None = None,
) -> xr.DataTree:
    """Draw from a PyMC model by NUTS until the draws pass every check.

    The checks are R-hat at most 1.01, bulk and tail ESS of at least 400, and no divergence. After
    a failure it tries again with more tuning, more draws and, if need be, smaller steps. If that
    is not enough it raises `ConvergenceError`, whose `draws` are those of the last try.

    `whiten` samples in the coordinates of the Laplace approximation, which suits models whose
    students are integrated out. The diagnostics are the attributes of `sample_stats`. Variables
    named `raw_*` are checked, but left out of the result.
    """
    check_count("draws", draws, 10, 100_000)
    check_count("chains", chains, 2, 64)
    seeds = np.random.SeedSequence(settle_seed(seed)).generate_state(len(efforts))
    density, began = Density(model, dense=whiten), time.process_time()
    with threadpool_limits(1):  # each chain has a core already
        if density.dense:
            whiten_in_place(density)
        seconds = 0.0
        target_accept, diverged = efforts[0].target_accept, False
        for attempt, effort in enumerate(efforts):
            # Smaller steps are costly, and cure nothing but divergences.
            target_accept = effort.target_accept if diverged else target_accept
            effort = effort._replace(target_accept=target_accept)
            points, statistics = _run(density, effort, draws, chains, int(seeds[attempt]), progress)
            posterior = density.posterior(points)
            seconds += time.process_time() - began
            tree = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics})
            found = diagnose(tree)
            tree["posterior"] = posterior[
                [name for name in posterior if not str(name).startswith("raw_")]
            ]
            tree["sample_stats"].attrs = found | {"attempts": attempt + 1, "cpu_seconds": seconds}
            if not (faults := _faults(found)):
                return tree
            began, diverged = time.process_time(), found["divergences"] > 0
    raise ConvergenceError(
        f"The posterior failed its checks after {len(efforts)} tries: {'; '.join(faults)}. "
        "Try more --draws, firmer priors, or a simpler model.",
        tree,
    )


def _target(density: Density) -> Any:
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


def _run(
    density: Density, effort: Effort, draws: int, chains: int, seed: int, progress: Progress | None
) -> tuple[Floats, xr.Dataset]:
    def report(states: Any) -> None:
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
    return trace["posterior"]["point"].to_numpy(), statistics[numeric]


def thinning(posterior: xr.Dataset, numbers_a_draw: int) -> dict[str, slice]:
    """Which draws to keep, so that an array of students' draws stays within 100 MB if it can."""
    per_chain = max(100, 25_000_000 // (posterior.sizes["chain"] * numbers_a_draw))
    return {"draw": slice(None, None, -(-posterior.sizes["draw"] // per_chain))}


def diagnose(tree: xr.DataTree) -> dict[str, Any]:
    """The worst R-hat and ESS of any parameter, whose they are, and the number of divergences."""
    posterior = tree["posterior"].to_dataset()
    varying = posterior.std(["chain", "draw"]) != 0  # an anchor is fixed, and has no diagnostics
    found: dict[str, Any] = {"divergences": int(tree["sample_stats"]["diverging"].sum())}
    with np.errstate(invalid="ignore", divide="ignore"):
        measures = {
            "rhat": arviz_stats.rhat(posterior),
            "ess_bulk": arviz_stats.ess(posterior, method="bulk"),
            "ess_tail": arviz_stats.ess(posterior, method="tail", prob=(0.05, 0.95)),
        }
    for measure, values in measures.items():
        sign = 1 if measure == "rhat" else -1
        badness = (sign * values).fillna(np.inf).where(varying, -np.inf).max()
        name = max(badness, key=lambda variable: float(badness[variable]))
        found |= {measure: sign * float(badness[name]), f"{measure}_of": name}
    return found


def _faults(found: dict[str, Any]) -> list[str]:
    faults = [f"{found['divergences']} divergences"] if found["divergences"] else []
    if not found["rhat"] <= MAX_RHAT:
        faults.append(f"R-hat of {found['rhat_of']} is {found['rhat']:.3f}, above {MAX_RHAT}")
    for kind in ("bulk", "tail"):
        if not (size := found[f"ess_{kind}"]) >= MIN_ESS:
            faults.append(f"{kind} ESS of {found[f'ess_{kind}_of']} is {size:.0f}, below {MIN_ESS}")
    return faults
