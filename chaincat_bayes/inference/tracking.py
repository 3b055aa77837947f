"""The full posterior of a class's growth."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.stats import norm

from ..adaptive.estimates import summarise
from ..adaptive.hierarchical import Hierarchical
from ..adaptive.loop import Progress, in_threads
from ..adaptive.normal_priors import Chained
from ..adaptive.scoring import score
from ..data.bank import Bank
from ..data.errors import ConvergenceError, check_level
from ..data.log import Log
from ..data.results import as_dataset, provenance, settle_seed
from ..irt.maths import Floats
from ..kernels.growth import Lattice, draw_paths
from ..readers.bank import BankSource, read_bank
from ..readers.log import LogOptions, LogSource, read_log
from .growth_model import Growth, read_growth
from .item_model import ItemPriors
from .lattice import GrowthDraw, fitted_lattice, smooth
from .sampling import SamplingOptions, prior_group, sample, thinning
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
    """Every student's path and the class's gain in hindsight: the smoothed posterior, by NUTS.

    The model is that of `Hierarchical`. All the log's students count as one class.

    Args:
        log: Anything that `read_log` takes.
        bank: A table fixes the items, and a calibration keeps their uncertainty. A course file brings
            its own. With none, a 2PL is estimated too, with the first test's class at N(0, 1); the
            tests must then share items.
        prior: The growth model's priors.
        item_priors: The items' priors, if there is no bank.
        draws, chains, seed, progress: As for `sample`.
        level: The probability in the central intervals.
        **reading: The options of `read_log`.

    Returns:
        An ArviZ tree. `posterior` has `theta`, `curve`, `spread`, `step`, `wiggle`, `drift` and
        `gain`; `log_likelihood` is by student. `scores` and `gain` are the summary tables. The gain
        is the mean over these students of last theta minus first: in `theta`; as `cohens_d`, over the
        pooled SD of the two; in points of expected `percent_correct` on the whole bank; and as Hake's
        (1998) `normalised` gain, those points over the points that were left to gain.

    Raises:
        ConvergenceError: If the draws fail their checks.
    """
    check_level(level)
    growth = read_growth(read_log(log, **reading), bank, prior, item_priors)
    seed = settle_seed(seed)
    log = growth.log
    known = growth.known
    sampling = SamplingOptions(draws=draws, chains=chains, seed=seed, progress=progress)
    tree, lattice = _fit(growth, sampling)
    posterior = tree["posterior"].to_dataset()
    groups = prior_group(growth.model(lattice), seed)
    if known.bank is None:
        groups["bank"] = as_dataset(bank_table(posterior), "item")
    used_bank = known.bank or read_bank(xr.DataTree.from_dict(groups))

    kept = thinning(posterior, lattice.first.size)
    posterior = posterior.isel(kept).assign_coords(student=np.array(log.students, object))
    students = _draw_students(lattice, growth.draws(posterior), seed)
    by_chain = (posterior.sizes["chain"], posterior.sizes["draw"], -1)
    theta = students.theta.reshape(*by_chain, len(log.tests))
    posterior["theta"] = (("chain", "draw", "student", "test"), theta)
    log_likelihood = posterior["theta"].isel(test=0, drop=True)
    log_likelihood = log_likelihood.copy(data=students.log_likelihood.reshape(by_chain))
    gains = _gains(students, lattice.nodes[1] - lattice.nodes[0])
    defined = {name: values for name, values in gains.items() if np.isfinite(values).all()}
    by_measure = np.column_stack(list(defined.values())).reshape(by_chain)
    posterior["gain"] = (("chain", "draw", "measure"), by_measure)
    posterior["measure"] = list(defined)

    log_prior = tree["log_prior"].to_dataset().isel(kept)
    # The model sums the drift out, but its prior is one that the user chose.
    log_prior["drift"] = posterior["drift"].copy(
        data=norm.logpdf(posterior["drift"], 0, growth.drift_sd)
    )
    scores = _scores(log, used_bank, lattice, growth.draws(posterior, about=1000), level)
    settings = growth.prior.settings() | {
        "items": known.kind,
        "item_model": type(used_bank.model).__name__,
        "level": level,
        "draws": draws,
        "bank": known.bank and known.bank.name,
        "synthetic_bank": used_bank.synthetic,
        "notes": log.notes() + (["They are tracked as one class."] if log.classes else []),
    }
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs=provenance("track", settings, seed)),
            "posterior": posterior,
            "log_likelihood": log_likelihood.to_dataset(name="responses"),
            "log_prior": log_prior,
            "sample_stats": tree["sample_stats"].to_dataset().isel(kept),
            "scores": scores,
            "gain": as_dataset(intervals(gains, level), "measure"),
            **_data_groups(log, tree["constant_data"].to_dataset()),
            **groups,
        }
    )


def _fit(growth: Growth, sampling: SamplingOptions) -> tuple[xr.DataTree, Lattice]:
    """Sample, and again on a larger lattice until one that is larger still would change nothing."""
    lattice = growth.pilot_lattice()
    for slack in (1.5, 2.2, 3.3):
        tree = sample(growth.model(lattice), **sampling)
        draws = growth.draws(tree["posterior"].to_dataset(), about=24)
        larger = fitted_lattice(growth.log, growth.wide_lattice(0.1), draws, slack)
        _, on_lattice = smooth(lattice, draws)
        _, on_larger = smooth(larger, draws)
        if (on_lattice - on_larger).std() < _LATTICE_ERROR:
            return tree, lattice
        lattice = larger
    raise ConvergenceError(
        "The students' paths could not be integrated accurately. Check that the bank suits these "
        "students, and that the prior's mean is within about 5 of them.",
        tree,
    )


class _StudentDraws(NamedTuple):
    theta: NDArray[np.float32]  # (draw, student, test)
    log_likelihood: NDArray[np.float32]  # (draw, student)
    percent_correct: (
        Floats  # (draw, first or last test) the class's mean, expected on the whole bank
    )


def _draw_students(lattice: Lattice, draws: Sequence[GrowthDraw], seed: int) -> _StudentDraws:
    found = _StudentDraws(
        theta=np.empty((len(draws), *lattice.first.shape), np.float32),
        log_likelihood=np.empty((len(draws), len(lattice.first)), np.float32),
        percent_correct=np.empty((len(draws), 2)),
    )
    spacing = lattice.nodes[1] - lattice.nodes[0]

    def fill(number: int) -> None:
        walk, items = draws[number]
        random = np.random.default_rng([seed, number])
        # Sliding the nodes by a uniform share of their spacing makes the draws continuous.
        nodes = lattice.nodes + (random.random() - 0.5) * spacing
        table = items.table(nodes)
        paths, found.log_likelihood[number] = draw_paths(
            walk, table, lattice._replace(nodes=nodes), random
        )
        found.theta[number] = paths
        share_right = np.interp(paths[:, [0, -1]], nodes, table.mean(axis=0))
        found.percent_correct[number] = 100 * share_right.mean(axis=0)

    in_threads(fill, range(len(draws)))
    return found


def _gains(students: _StudentDraws, spacing: float) -> dict[str, Floats]:
    """Draws of the class's gain, by measure."""
    first = students.theta[..., 0].astype(float)
    last = students.theta[..., -1].astype(float)
    rise = (last - first).mean(axis=1)
    pooled_sd = np.full(len(rise), np.nan)
    if first.shape[1] > 1:
        pooled_sd = np.sqrt((first.var(axis=1, ddof=1) + last.var(axis=1, ddof=1)) / 2)
    before, after = students.percent_correct.T
    return {
        "theta": rise,
        "cohens_d": rise
        / np.maximum(pooled_sd, spacing / 2),  # two students may draw the same node
        "percent_correct": after - before,
        "normalised": (after - before) / (100 - before),
    }


def _scores(
    log: Log, bank: Bank, lattice: Lattice, draws: Sequence[GrowthDraw], level: float
) -> xr.Dataset:
    """The table of `score`, in hindsight, with the paper's estimate beside it.

    It comes from the grids and not the draws, so that equal answers get equal scores.
    """
    scores = score(log, bank, prior=Chained()).drop_attrs()
    scores["chained_theta"] = scores["theta"]
    weights, _ = smooth(lattice, draws)
    spacing = lattice.nodes[1] - lattice.nodes[0]
    for name, values in (
        summarise(weights, lattice.nodes[lattice.first], spacing, level)._asdict().items()
    ):
        scores[name] = (("student", "test"), values)
    return scores


def _data_groups(log: Log, constants: xr.Dataset) -> dict[str, xr.Dataset]:
    """What `predictive` needs of the log."""
    asked, right = log.stacked()
    dims = ("student", "test", "position")
    coords = {"student": np.array(log.students, object), "test": log.test_labels}
    marks = np.where(asked >= 0, right, np.nan).astype(np.float32)
    return {
        "observed_data": xr.Dataset({"responses": (dims, marks)}, coords),
        "constant_data": constants.assign(asked=(dims, asked), gaps=("gap", log.gaps)),
    }
