"""Students' posteriors, given each draw of the items."""

from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...adaptive.estimates import Estimates, summarise
from ...adaptive.loop import in_threads
from ...checks.items.screening import theta_nodes
from ...data.population import Population
from ...irt.maths import Floats, Ints
from ...irt.quadrature import normal_weights
from ...kernels.likelihood.marginal import draw_students
from ...kernels.likelihood.runs import find_runs
from ...readers.banks.posterior import item_draws

_ROUND = 25  # draws; the work goes in short rounds, so that Ctrl-C is heard


class StudentDraws(NamedTuple):
    theta: NDArray[np.float32]  # (chain, draw, student)
    log_likelihood: NDArray[np.float32]  # the same, with theta integrated out
    estimates: Estimates  # from the grids and not the draws, so equal answers get equal scores


def population_draws(draws: xr.Dataset) -> Floats:
    """By mean or SD, chain, draw and cohort. A calibration that has none is of N(0, 1) students."""
    if "cohort_mean" in draws:
        return np.array([draws["cohort_mean"], draws["cohort_spread"]])
    return np.multiply.outer([0.0, 1.0], np.ones((draws.sizes["chain"], draws.sizes["draw"], 1)))


def draw_thetas(
    marks: Ints, population: Population, posterior: xr.Dataset, seed: int, level: float
) -> StudentDraws:
    items = item_draws(posterior)
    nodes = theta_nodes(marks, items.point_estimate(), 0.9, population)
    priors = normal_weights(nodes, *population_draws(posterior)[..., None])
    cohorts = {k: np.flatnonzero(population.cohort == k) for k in np.unique(population.cohort)}
    runs = {k: find_runs(marks[students], items.outcomes) for k, students in cohorts.items()}
    chains = posterior.sizes["chain"]
    draws = posterior.sizes["draw"]
    theta = np.empty((chains, draws, len(marks)), np.float32)
    log_likelihood = np.empty_like(theta)
    summed = {k: np.zeros((chains, len(students), len(nodes))) for k, students in cohorts.items()}
    streams = np.random.default_rng(seed).spawn(chains)

    def fill(chain: int, in_round: Ints) -> None:
        tables = items[chain * draws + in_round].table(nodes)
        for k, students in cohorts.items():
            uniforms = streams[chain].random((len(in_round), len(students)))
            normals = streams[chain].standard_normal(uniforms.shape)
            for draw, table, uniform, normal in zip(
                in_round, tables, uniforms, normals, strict=True
            ):
                prior = priors[chain, draw, k]
                found = draw_students(
                    table, prior, nodes, runs[k], uniform, normal, summed[k][chain]
                )
                log_likelihood[chain, draw][students], theta[chain, draw][students] = found

    for start in range(0, draws, _ROUND):
        in_threads(partial(fill, in_round=np.arange(draws)[start : start + _ROUND]), range(chains))
    weights = np.empty((len(marks), len(nodes)))
    for k, students in cohorts.items():
        weights[students] = summed[k].sum(axis=0)
    estimates = summarise(weights, nodes[0], nodes[1] - nodes[0], level)
    return StudentDraws(theta, log_likelihood, estimates)
