"""Check a calibration, or any answers against any bank; and compare item models."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize

from ..checks.findings import findings
from ..checks.predictive import check_fit
from ..data.errors import InputError, listed
from ..data.responses import Responses
from ..data.results import load, provenance, settle_seed
from ..data.text import folded
from ..kernels.compiling import Floats
from ..kernels.marginal import find_runs, log_likelihood
from ..readers.bank import BankSource, read_bank
from ..readers.responses import read_responses
from .screening import theta_nodes


def run_checks(
    responses: Responses, draws: Floats, seed: int, scale: tuple[float, float] = (0, 1)
) -> xr.Dataset:
    """`draws` is (draw, slope or intercept or guessing, item); `scale` is the class's mean and SD."""
    (mean, sd), draws = scale, _rescaled(draws, *scale)
    slope, intercept, _ = draws.mean(axis=0)
    checks = check_fit(responses, draws, theta_nodes(responses.marks, slope, intercept), seed)
    for name in ("eap", "curve_theta", "theta"):
        checks[name] = mean + sd * checks[name]
    for name in ("information", "information_band", "item_information"):
        checks[name] = checks[name] / sd**2
    checks.attrs |= {"class_mean": mean, "class_sd": sd}
    checks["findings"] = ("finding", np.array(findings(checks), object))
    return checks.assign_attrs(provenance("checks", {"responses": responses.name}, seed))


def check(
    source: Any, bank: BankSource | None = None, *, seed: int | None = None, **options: Any
) -> xr.Dataset:
    """The checks of dimensionality, local dependence, and item and person fit.

    `source` is a calibration, whose checks these are; or answers, which are checked at the values
    of `bank` if one is given, with the class's own mean and SD, and are
    otherwise calibrated first with these `options`.

    `findings` puts the result in words. By `statistic`, `observed` stands beside its `reference`,
    the central 90% of replicated data, and `p_value`, the share of replicates that are as large.
    The other variables are by item, pair, student or component; docs/calibration.md lists them.
    """
    if isinstance(source, str | os.PathLike) and Path(source).suffix == ".nc":
        source = load(source, groups=["checks"])
    if isinstance(source, xr.DataTree):
        if "checks" not in source.children or bank is not None or options:
            raise InputError("Give a calibration alone, or answers with a bank or options.")
        return source["checks"].to_dataset()
    if bank is None:
        from .calibration import calibrate

        return check(calibrate(source, seed=seed, **options))
    responses, bank = read_responses(source, **options), read_bank(bank)
    place = {folded(item): number for number, item in enumerate(bank.items)}
    known = np.array([folded(item) in place for item in responses.items])
    if known.sum() < 3:
        raise InputError(
            f"{responses.name} shares under three items with the bank ({listed(bank.items)})."
        )
    responses = responses.select(items=known)
    values = bank.parameters()[:, [place[folded(i)] for i in responses.items]]
    responses = responses.select(students=responses.present)
    return run_checks(
        responses, values[None].copy(), settle_seed(seed), _class_scale(responses, values)
    )


def _rescaled(parameters: Floats, mean: float, sd: float) -> Floats:
    """Items on the scale where a class of this mean and SD is N(0, 1)."""
    slope, intercept, guessing = np.moveaxis(parameters, -2, 0)
    return np.stack([slope * sd, intercept + slope * mean, guessing], axis=-2)


def _class_scale(responses: Responses, values: Floats) -> tuple[float, float]:
    """A class's mean and SD. Were they taken as the calibration sample's, any other would misfit."""
    runs, nodes = (
        find_runs(responses.marks),
        theta_nodes(responses.marks, *_rescaled(values, 0, 2)[:2]),
    )

    def loss(point: Floats) -> float:
        fit = log_likelihood(runs, nodes, _rescaled(values, point[0], np.exp(point[1])))[0]
        return float(0.5 * ((point / [3, 0.7]) ** 2).sum() - fit)

    mean, log_sd = minimize(loss, [0.0, 0.0], method="L-BFGS-B", bounds=[(-8, 8), (-2, 1.5)]).x
    return float(mean), float(np.exp(log_sd))


def compare_models(fits: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """Rank calibrations of the same answers by leaving out one student at a time (PSIS-LOO).

    `elpd_diff` is the distance below the best, and within two `diff_se` is `tied`. `parameters` is
    their effective number. `unreliable` counts students whose Pareto k is above 0.7.
    """
    observed = [fit["observed_data"].to_dataset() for fit in fits.values()]
    if not all(answers.equals(observed[0]) for answers in observed):
        raise InputError(
            "These calibrations are of different students or items, so cannot be compared."
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # counted in the table
        scores = [arviz_stats.loo(fit, pointwise=True, reff=1.0) for fit in fits.values()]
    pointwise = np.array([score.elpd_i for score in scores], float)
    gaps = pointwise - pointwise[pointwise.sum(axis=1).argmax()]
    table = pd.DataFrame(
        {"model": list(fits), "elpd": pointwise.sum(axis=1), "elpd_diff": gaps.sum(axis=1)}
    )
    table["diff_se"] = np.sqrt(gaps.shape[1] * gaps.var(axis=1, ddof=1))
    table["tied"] = -table["elpd_diff"] <= 2 * table["diff_se"]
    table["parameters"] = [float(score.p) for score in scores]
    table["unreliable"] = [int((score.pareto_k > 0.7).sum()) for score in scores]
    return table.sort_values("elpd", ascending=False, ignore_index=True)
