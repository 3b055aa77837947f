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

from ..checks.findings import findings
from ..checks.predictive import check_fit
from ..data.bank import BankSource, read_bank
from ..data.errors import InputError, listed
from ..data.responses import Responses, read_responses
from ..data.results import load, provenance, settle_seed
from ..data.text import folded
from ..kernels.compiling import Floats
from .screening import theta_nodes


def run_checks(responses: Responses, draws: Floats, seed: int) -> xr.Dataset:
    """`draws` is (draw, slope or intercept or guessing, item)."""
    slope, intercept, _ = draws.mean(axis=0)
    checks = check_fit(responses, draws, theta_nodes(responses.marks, slope, intercept), seed)
    checks["findings"] = ("finding", np.array(findings(checks), object))
    return checks.assign_attrs(provenance("checks", {"responses": responses.name}, seed))


def check(
    source: Any, bank: BankSource | None = None, *, seed: int | None = None, **options: Any
) -> xr.Dataset:
    """The checks of dimensionality, local dependence, and item and person fit.

    `source` is a calibration, whose checks these are; or answers, which are checked at the values
    of `bank` if one is given, and are otherwise calibrated first with these `options`.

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
    values = np.stack([bank.a, -bank.a * bank.b, bank.c])[
        :, [place[folded(i)] for i in responses.items]
    ]
    return run_checks(
        responses.select(students=responses.present), values[None].copy(), settle_seed(seed)
    )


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
