"""Students' posteriors, given each draw of the items."""

from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..adaptive.estimates import Estimates, summarise
from ..adaptive.loop import in_threads
from ..checks.screening import theta_nodes
from ..irt.maths import Ints
from ..irt.quadrature import normal_weights
from ..kernels.marginal import draw_students
from ..kernels.runs import find_runs
from ..readers.posterior import item_draws

_ROUND = 25  # draws; the work goes in short rounds, so that Ctrl-C is heard


class StudentDraws(NamedTuple):
    theta: NDArray[np.float32]  # (chain, draw, student)
    log_likelihood: NDArray[np.float32]  # the same, with theta integrated out
    estimates: Estimates  # from the grids and not the draws, so equal answers get equal scores


def draw_thetas(marks: Ints, posterior: xr.Dataset, seed: int, level: float) -> StudentDraws:
    items = item_draws(posterior)
    runs = find_runs(marks)
    nodes = theta_nodes(marks, items.point_estimate(), sds_apart=0.9)
    prior = normal_weights(nodes)
    chains = posterior.sizes["chain"]
    draws = posterior.sizes["draw"]
    theta = np.empty((chains, draws, len(marks)), np.float32)
    log_likelihood = np.empty_like(theta)
    summed = np.zeros((chains, len(marks), len(nodes)))
    streams = np.random.default_rng(seed).spawn(chains)

    def fill(chain: int, in_round: Ints) -> None:
        tables = items[chain * draws + in_round].table(nodes)
        for draw, table in zip(in_round, tables, strict=True):
            log_likelihood[chain, draw], theta[chain, draw] = draw_students(
                table, prior, nodes, runs, streams[chain], summed[chain]
            )

    for start in range(0, draws, _ROUND):
        in_threads(partial(fill, in_round=np.arange(draws)[start : start + _ROUND]), range(chains))
    estimates = summarise(summed.sum(axis=0), nodes[0], nodes[1] - nodes[0], level)
    return StudentDraws(theta, log_likelihood, estimates)
