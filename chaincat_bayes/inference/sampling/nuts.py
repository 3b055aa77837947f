"""The No-U-Turn sampler (Hoffman and Gelman 2014), through nutpie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...adaptive.loop import Progress
from ...irt.maths import Floats
from .density import Density

_ARVIZ_NAMES = {"depth": "tree_depth", "maxdepth_reached": "reached_max_treedepth", "logp": "lp"}


class Effort(NamedTuple):
    tune: int
    draws: int  # as a multiple of those asked for
    target_accept: float


def run_chains(
    density: Density, effort: Effort, draws: int, chains: int, seed: int, progress: Progress | None
) -> tuple[Floats, xr.Dataset]:
    """The points by chain and draw, and their statistics."""
    # Most runs never get here, and nutpie loads all of ArviZ.
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    def report(states: Sequence[nutpie.ChainProgress]) -> None:
        if progress:
            progress(sum(s.finished_draws for s in states), sum(s.total_draws for s in states))

    size = len(density.shift)
    target = from_pyfunc(
        size,
        make_logp_fn=lambda: density,
        make_expand_fn=lambda *_: lambda point: {"point": point},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(size,)],
        expanded_names=["point"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-2, 2, size),
    )
    sampler = nutpie.sample(
        target,
        draws=draws * effort.draws,
        tune=effort.tune,
        target_accept=effort.target_accept,
        chains=chains,
        cores=min(chains, density.useful_cores()),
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
