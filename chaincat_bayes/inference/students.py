"""Students' posteriors, given each draw of the items."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..adaptive.grid import Estimates
from ..adaptive.loop import in_threads
from ..kernels.compiling import Floats, Ints
from ..kernels.marginal import draw_students, find_runs
from ..kernels.summaries import describe, soft_steps
from .screening import theta_nodes


class StudentDraws(NamedTuple):
    theta: NDArray[np.float32]  # (chain, draw, student)
    log_likelihood: NDArray[np.float32]  # the same, with theta integrated out
    estimates: Estimates  # from the grids and not the draws, so equal answers get equal scores


def parameter_draws(posterior: xr.Dataset) -> Floats:
    """The items' draws as (chain, draw, [slope, intercept, guessing], item)."""
    rows = [posterior["a"], posterior["intercept"], posterior.get("c", 0 * posterior["a"])]
    return np.stack([row.transpose("chain", "draw", "item") for row in rows], axis=2)


def draw_thetas(marks: Ints, posterior: xr.Dataset, seed: int, level: float) -> StudentDraws:
    parameters, runs = parameter_draws(posterior), find_runs(marks)
    slope, intercept, _ = parameters.mean(axis=(0, 1))
    nodes = theta_nodes(marks, slope, intercept, sds_apart=0.9)
    chains, draws = parameters.shape[:2]
    theta, log_likelihood = (np.empty((chains, draws, len(marks)), np.float32) for _ in range(2))
    summed = np.zeros((chains, len(marks), len(nodes)))
    streams = np.random.default_rng(seed).spawn(chains)

    for start in range(0, draws, 25):  # in short rounds, so that Ctrl-C is heard

        def fill(chain: int, start: int = start) -> None:
            for draw in range(start, min(start + 25, draws)):
                log_likelihood[chain, draw], theta[chain, draw] = draw_students(
                    runs, nodes, parameters[chain, draw], streams[chain], summed[chain]
                )

        in_threads(fill, range(chains))
    mean, sd, lower, upper = (nodes[1] - nodes[0]) * describe(
        summed.sum(axis=0), soft_steps(len(nodes)), level
    )
    estimates = Estimates(nodes[0] + mean, sd, nodes[0] + lower, nodes[0] + upper)
    return StudentDraws(theta, log_likelihood, estimates)
