"""Which prior predicts a class best, and what its answers say of the paper's sigma."""

from typing import Unpack

import numpy as np
import xarray as xr

from ..adaptive.logged_course import LoggedCourse
from ..adaptive.loop import Progress
from ..adaptive.normal_priors import Chained
from ..data.bank import Bank
from ..data.errors import check_level
from ..data.log import Log
from ..data.results import as_dataset, evenly_spread, provenance, settings, settle_seed
from ..readers.banks.bank import BankSource, GroupsSource, groups_of, read_bank
from ..readers.logs.log import LogOptions, LogSource, bank_for, read_with_columns
from ..studies.ranking import Rivals, rank_priors, with_rivals
from .growth.track import track
from .models.chained_model import SIGMAS, SigmaPriors, build_chain_model, sigma_on_grid
from .sampling.density import Density
from .sampling.sample import SamplingOptions, sample_quickly
from .tables import intervals

_SWEPT = np.arange(10, 151, 2) / 100


def compare(
    log: LogSource,
    bank: BankSource | None = None,
    *,
    rivals: Rivals = (),
    groups: GroupsSource | None = None,
    priors: SigmaPriors | None = None,
    draws: int | None = None,
    chains: int = 4,
    seed: int | None = None,
    level: float = 0.9,
    progress: Progress | None = None,
    **reading: Unpack[LogOptions],
) -> xr.DataTree:
    """Rank the priors on one log, and set the posterior of the chain's sigma beside other values.

    Args:
        log, bank, rivals: As for `rank_priors`. With no bank, `track` estimates one from this log,
            so the ranking is not wholly out of sample.
        groups: The items' topics, as for `track`.
        priors: Of the chain's two SDs.
        draws: In each chain, on the first try. By default, enough to pass the checks of `sample`.
        chains, seed, progress: As for `sample`.
        level: The probability in the central intervals.
        **reading: The options of `read_log`.

    Returns:
        An ArviZ tree. `comparison` is that of `rank_priors`, and `posterior` is that of
        `build_chain_model`. The table `sigma` has `sigma` and `first_sigma`; their means by
        integration on a grid; the `paper`'s 0.3; `rmse_best`, the sigma whose estimates lie nearest
        the hierarchical model's paths; and `hierarchical_implied`, the RMS of that model's
        theta[t] - EAP[t-1]. They need not agree: the posterior aims at predicting answers, and the
        others at estimating theta. `repeats` is that of `track`, and so is any `bank`.
    """
    check_level(level)
    seed = settle_seed(seed)
    priors = priors or SigmaPriors()
    log = read_with_columns(log, bank, None, (), reading)
    known = None if bank is None and log.known_bank is None else bank_for(log, bank)
    with_rivals(rivals)  # refuses a bad one before any sampling
    sampling = SamplingOptions(draws=draws, chains=chains, seed=seed, progress=progress)
    # The rivals take the items as exact, so the paths that they are set against must do so too.
    growth = track(log, known and known.with_errors(None), groups=groups, level=level, **sampling)
    bank = known or read_bank(growth)
    bank = bank.with_groups(groups_of(bank.items, bank, groups))
    notes = [*log.within(bank).notes(), *settings(growth)["model_findings"]]
    log = log.without_rushed().on(bank)
    ranking = rank_priors(log, bank, rivals=rivals, progress=progress)
    model = build_chain_model(log, bank, priors=priors)
    drawn = sample_quickly(Density(model, dense=True), nearly_normal=True, **sampling)
    posterior = drawn["posterior"].to_dataset()
    fitted = Chained(*(float(posterior[name].mean().clip(0.01, 10)) for name in SIGMAS))
    others, errors = _against_paths(log, bank, growth["posterior"].to_dataset()["theta"], fitted)

    table = intervals({name: posterior[name] for name in SIGMAS} | others, level)
    on_grid = sigma_on_grid(log, bank, priors, posterior)
    for name in SIGMAS:
        table.loc[f"{name}_on_grid", "estimate"] = float((on_grid * on_grid[name]).sum())
    table.loc["paper", "estimate"] = Chained().sigma
    used = {"priors": priors.described(), "level": level, "draws": draws, "notes": notes}
    used |= {"log": log.name, "bank": bank.name, "synthetic_bank": bank.synthetic}
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs=provenance("comparison", used, seed)),
            "posterior": posterior,
            "sample_stats": drawn["sample_stats"].to_dataset(),
            "comparison": ranking,
            "sigma": as_dataset(table, "quantity"),
            "sweep": errors.to_dataset(name="rmse"),
            "repeats": growth["repeats"].to_dataset(),
            "curve": growth["posterior"].to_dataset()[["curve"]],
            "scores": growth["scores"].to_dataset(),
            **({} if known else {"bank": growth["bank"].to_dataset()}),
        }
    )


def _against_paths(
    log: Log, bank: Bank, theta: xr.DataArray, fitted: Chained
) -> tuple[dict[str, np.ndarray], xr.DataArray]:
    """Draws of the two sigmas that the hierarchical paths suggest, and the RMSE by sigma."""
    paths = theta.to_numpy().reshape(-1, *log.counts.shape)
    sat = log.counts > 0
    paths = paths[evenly_spread(len(paths), 400)].astype(float)
    linked = sat & (np.cumsum(sat, axis=1) > 1)  # the tests that start from an earlier EAP
    before = np.roll(LoggedCourse(log, bank, fitted).predictions().eap, 1, axis=1)
    squares = (paths - before)[:, linked] ** 2 if linked.any() else np.full((1, 1), np.nan)

    courses = (LoggedCourse(log, bank, Chained(sigma)) for sigma in _SWEPT)
    eaps = np.array([course.predictions().eap[sat] for course in courses])
    truth = paths[:, sat]
    # By draw and sigma, the sum of (truth - EAP)^2, multiplied out so that no larger array is needed.
    sums = (truth**2).sum(axis=1)[:, None] - 2 * truth @ eaps.T + (eaps**2).sum(axis=1)
    errors = xr.DataArray(np.sqrt(sums / sat.sum()).mean(axis=0), {"sigma": _SWEPT}, "sigma")
    found = {
        "rmse_best": _SWEPT[sums.argmin(axis=1)],
        "hierarchical_implied": squares.mean(axis=1) ** 0.5,
    }
    return found, errors
