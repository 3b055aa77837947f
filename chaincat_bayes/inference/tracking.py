"""The full posterior of a class's growth."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from ..adaptive.hierarchical import Hierarchical
from ..adaptive.loop import Progress, in_threads
from ..adaptive.priors import Chained
from ..adaptive.scoring import score
from ..data.bank import chance_right
from ..data.errors import ConvergenceError, check_level
from ..data.results import as_dataset, provenance, settle_seed
from ..kernels.compiling import Floats
from ..kernels.growth import Lattice, draw_paths
from ..kernels.summaries import describe, soft_steps
from ..readers.bank import BankSource, read_bank
from ..readers.log import LogOptions, LogSource, read_log
from .growth_model import Growth, read_growth
from .item_model import ItemPriors
from .lattice import fitted_lattice, log_likelihoods, posteriors
from .sampling import sample, thinning
from .tables import bank_table, intervals

_LATTICE_ERROR = 0.1  # the SD, over draws, of the log likelihood's error


def track(
    log: LogSource,
    bank: BankSource | None = None,
    *,
    prior: Hierarchical | None = None,
    item_priors: ItemPriors | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    level: float = 0.9,
    progress: Progress | None = None,
    **reading: Unpack[LogOptions],
) -> xr.DataTree:
    """Every student's path and the class's gain, in hindsight, under the hierarchical model.

    A bank table fixes the items; a calibration keeps their uncertainty. With no bank they are
    estimated too, with the first test's class at N(0, 1), which needs tests that share items.
    A course file brings its own bank. All the log's students count as one class.

    The result is an ArviZ tree. `posterior` has `theta`, `curve`, `spread`, `step`, `wiggle`,
    `drift` and `gain`; `log_likelihood` is by student. `scores` and `gain` are the summary tables.
    The gain is the mean over these students of last theta minus first: in `theta`; as `cohens_d`,
    over the pooled SD of the two; in points of expected `percent_correct` on the whole bank; and
    as Hake's `normalised` gain, those points over the points that were left to gain.
    """
    check_level(level)
    growth, seed = (
        read_growth(read_log(log, **reading), bank, prior, item_priors),
        settle_seed(seed),
    )
    log, known = growth.log, growth.known
    tree, lattice = _fit(growth, draws=draws, chains=chains, seed=seed, progress=progress)
    posterior = tree["posterior"].to_dataset()
    groups = {}
    if known.bank is None:
        groups["bank"] = as_dataset(bank_table(posterior), "item")

    kept = thinning(posterior, lattice.first.size)
    posterior = posterior.isel(kept).assign_coords(student=np.array(log.students, object))
    points = growth.points(posterior)
    theta, log_likelihood, gains = _draw_students(lattice, points, seed)
    posterior["theta"] = (("chain", "draw", "student", "test"), theta)
    gain = intervals(gains, level)
    defined = {name: values for name, values in gains.items() if np.isfinite(values).all()}
    posterior["gain"] = (("chain", "draw", "measure"), np.stack(list(defined.values()), axis=-1))
    posterior["measure"] = list(defined)

    used = known.bank or read_bank(xr.DataTree.from_dict(groups))
    scores = score(log, used, prior=Chained()).drop_attrs()
    scores = scores.assign(_summaries(lattice, points, level) | {"chained_theta": scores["theta"]})
    settings = growth.prior.settings() | {"items": known.kind, "level": level, "draws": draws}
    settings |= {"bank": known.bank and known.bank.name, "synthetic_bank": used.synthetic}
    notes = log.notes() + (["They are tracked as one class."] if log.classes else [])
    by_student = posterior["theta"].isel(test=0, drop=True).copy(data=log_likelihood)
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs=provenance("track", settings | {"notes": notes}, seed)),
            "posterior": posterior,
            "log_likelihood": by_student.to_dataset(name="responses"),
            "sample_stats": tree["sample_stats"].to_dataset().isel(kept),
            "scores": scores,
            "gain": as_dataset(gain, "measure"),
            **groups,
        }
    )


def _spread_out(points: Floats, count: int) -> Floats:
    flat = points.reshape(-1, points.shape[-1])
    return flat[:: max(len(flat) // count, 1)]


def _fit(growth: Growth, **sampling: Any) -> tuple[xr.DataTree, Lattice]:
    """Sample, and again on a larger lattice until one that is larger still would change nothing."""
    lattice = growth.pilot_lattice()
    for slack in (1.5, 2.2, 3.3):
        tree = sample(growth.model(lattice), **sampling)
        points = _spread_out(growth.points(tree["posterior"].to_dataset()), 24)
        larger = fitted_lattice(growth.log, growth.wide_lattice(0.1), points, slack)
        error = log_likelihoods(lattice, points) - log_likelihoods(larger, points)
        if error.std() < _LATTICE_ERROR:
            return tree, lattice
        lattice = larger
    raise ConvergenceError(
        "The students' paths could not be integrated accurately. Check that the bank suits these "
        "students, and that the prior's mean is within about 5 of them.",
        tree,
    )


def _draw_students(
    lattice: Lattice, points: Floats, seed: int
) -> tuple[Any, Any, dict[str, Floats]]:
    """Paths, log likelihoods and gains, each by chain and draw."""
    shape, (students, tests) = points.shape[:2], lattice.first.shape
    theta, log_likelihood = (
        np.empty((*shape, students, tests), np.float32),
        np.empty((*shape, students), np.float32),
    )
    percent, coarse = (
        np.empty((*shape, 2)),
        np.arange(lattice.nodes[0] - 1, lattice.nodes[-1] + 1, 0.05),
    )

    def fill(at: tuple[int, ...]) -> None:
        theta[at], log_likelihood[at] = draw_paths(
            points[at], lattice, np.random.default_rng([seed, *at])
        )
        slope, intercept, guessing = points[at][tests + 2 :].reshape(3, -1)
        chance = chance_right(coarse[:, None] * slope + intercept, guessing)
        percent[at] = 100 * np.interp(theta[at][:, [0, -1]], coarse, chance.mean(axis=1)).mean(
            axis=0
        )

    in_threads(fill, np.ndindex(*shape))
    ends = theta[..., [0, -1]].astype(float)
    rise, points_gained = np.diff(ends.mean(axis=2))[..., 0], np.diff(percent)[..., 0]
    pooled_sd = np.sqrt(ends.var(axis=2, ddof=1).mean(axis=-1)) if students > 1 else np.nan
    pooled_sd = np.maximum(pooled_sd, np.diff(lattice.nodes)[0] / 2)  # two may draw the same node
    gains = {"theta": rise, "cohens_d": rise / pooled_sd, "percent_correct": points_gained}
    return theta, log_likelihood, gains | {"normalised": points_gained / (100 - percent[..., 0])}


def _summaries(lattice: Lattice, points: Floats, level: float) -> dict[str, Any]:
    """From the grids and not the draws, so that equal answers get equal scores."""
    weights = posteriors(lattice, _spread_out(points, 1000))
    flat, spacing = weights.reshape(-1, weights.shape[-1]), lattice.nodes[1] - lattice.nodes[0]
    found = spacing * describe(flat, soft_steps(flat.shape[1]), level).reshape(
        4, *lattice.first.shape
    )
    found[[0, 2, 3]] += lattice.nodes[lattice.first]
    return {
        name: (("student", "test"), found[k])
        for k, name in enumerate(("theta", "sd", "lower", "upper"))
    }
