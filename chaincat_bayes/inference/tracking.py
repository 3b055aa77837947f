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
from ..checks.class_findings import Interval, class_findings, repeats_table, students_table
from ..data.attendance import Flags
from ..data.bank import Bank
from ..data.errors import ConvergenceError, check_level
from ..data.log import Log
from ..data.results import as_dataset, provenance, settle_seed
from ..irt.maths import Floats
from ..irt.repeats import Habits
from ..kernels.growth import draw_paths
from ..readers.bank import BankSource, read_bank
from ..readers.log import LogOptions, LogSource, read_log
from .growth_model import Growth, read_growth
from .item_model import ItemPriors
from .lattice import GrowthDraw, Lattice, Smoothed, fitted_lattice, is_accurate, smooth
from .sampling import SamplingOptions, prior_group, sample, thinning
from .tables import bank_table, intervals


def track(
    log: LogSource,
    bank: BankSource | None = None,
    *,
    prior: Hierarchical | None = None,
    item_priors: ItemPriors | None = None,
    draws: int = 500,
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
        An ArviZ tree. `posterior` has `theta`, `curve`, `spread`, `step`, `wiggle`, `drift`,
        `departures` and `gain`; `consistency` and `practice`, if the log can tell them; and the
        `offset` of any students who left or joined late. `log_likelihood` is by student. `scores`,
        `gain`, `everyones_gain`, `repeats` and `students` are the summary tables, and
        `settings(fit)["findings"]` are in words.

        The gain is the followed students' mean of last theta minus first: in `theta`; as `cohens_d`,
        over the pooled SD of the two; in points of expected `percent_correct` on the whole bank; and
        as Hake's (1998) `normalised` gain, those points over the points that were left to gain.
        `everyones_gain` extrapolates it to all the students.

    Raises:
        ConvergenceError: If the draws fail their checks.
    """
    check_level(level)
    recorded = read_log(log, **reading)
    growth = read_growth(recorded, bank, prior, item_priors)
    seed = settle_seed(seed)
    log = growth.log
    known = growth.known
    sampling = SamplingOptions(draws=draws, chains=chains, seed=seed, progress=progress)
    tree, lattice, larger = _fit(growth, sampling)
    posterior = tree["posterior"].to_dataset()
    groups = prior_group(growth.model(lattice), seed)
    if known.bank is None:
        groups["bank"] = as_dataset(bank_table(posterior), "item")
    used_bank = known.bank or read_bank(xr.DataTree.from_dict(groups))

    kept = thinning(posterior, log.counts.size)
    posterior = posterior.isel(kept).assign_coords(student=np.array(log.students, object))
    students = _draw_students(larger, growth.draws(posterior), seed)
    by_chain = (posterior.sizes["chain"], posterior.sizes["draw"], -1)
    theta = students.theta.reshape(*by_chain, len(log.tests))
    posterior["theta"] = (("chain", "draw", "student", "test"), theta)
    log_likelihood = posterior["theta"].isel(test=0, drop=True)
    log_likelihood = log_likelihood.copy(data=students.log_likelihood.reshape(by_chain))
    in_headline = growth.attendance.in_headline(np.zeros(len(log.students), int))
    gains = _gains(students, in_headline, larger.spacing)
    everyones_gains = _gains(students, np.ones_like(in_headline), larger.spacing)
    defined = {name: values for name, values in gains.items() if np.isfinite(values).all()}
    by_measure = np.column_stack(list(defined.values())).reshape(by_chain)
    posterior["gain"] = (("chain", "draw", "measure"), by_measure)
    posterior["measure"] = list(defined)

    log_prior = tree["log_prior"].to_dataset().isel(kept)
    # The model sums the drift out, but its prior is one that the user chose.
    log_prior["drift"] = posterior["drift"].copy(
        data=norm.logpdf(posterior["drift"], 0, growth.drift_sd)
    )
    # In a large class a student's posterior varies little from draw to draw, so fewer will do.
    enough = max(250, 200_000 // log.counts.size)
    smoothed = smooth(larger, growth.draws(posterior, about=enough), of_theta=True)
    scores = _scores(log, used_bank, smoothed, larger.spacing, level)
    by_student = students_table(recorded, growth.attendance, smoothed.departs)
    habits = {
        name: _interval(posterior[name], level) for name in Habits._fields if name in posterior
    }
    repeats = repeats_table(log, **habits)
    patterns = posterior.indexes.get("pattern", [])
    offsets = {name: _interval(posterior["offset"].sel(pattern=name), level) for name in patterns}
    paths = (scores["theta"].to_numpy(), scores["sd"].to_numpy())
    findings = class_findings(recorded, log, used_bank, paths, repeats, offsets, by_student)
    settings = growth.prior.settings() | {
        "items": known.kind,
        "item_model": type(used_bank.model).__name__,
        "level": level,
        "draws": draws,
        "bank": known.bank and known.bank.name,
        "synthetic_bank": used_bank.synthetic,
        "findings": findings,
        "notes": recorded.notes() + (["They are tracked as one class."] if log.classes else []),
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
            "everyones_gain": as_dataset(intervals(everyones_gains, level), "measure"),
            "repeats": as_dataset(repeats, "quantity"),
            "students": as_dataset(by_student, "student"),
            **_data_groups(log, tree["constant_data"].to_dataset()),
            **groups,
        }
    )


def _interval(draws: xr.DataArray, level: float) -> Interval:
    estimate, lower, upper = intervals({"": draws}, level).iloc[0]
    return estimate, lower, upper


def _fit(growth: Growth, sampling: SamplingOptions) -> tuple[xr.DataTree, Lattice, Lattice]:
    """Sample, and again on a larger lattice until one larger still would change nothing. Gives both."""
    lattice = growth.pilot_lattice()
    for slack in (1.5, 2.2, 3.3):
        tree = sample(growth.model(lattice), **sampling)
        draws = growth.draws(tree["posterior"].to_dataset(), about=24)
        larger = fitted_lattice(growth.wide_lattice(0.15), draws, slack)
        if is_accurate(lattice, larger, draws):
            return tree, lattice, larger
        lattice = larger
    raise ConvergenceError(
        "The students' paths could not be integrated accurately. Check that the bank suits these "
        "students, and that the prior's mean is within about 5 of them.",
        tree,
    )


class _StudentDraws(NamedTuple):
    theta: NDArray[np.float32]  # (draw, student, test)
    log_likelihood: NDArray[np.float32]  # (draw, student)
    percent_correct: NDArray[np.float32]  # (draw, student, first or last test) on the whole bank


def _draw_students(lattice: Lattice, draws: Sequence[GrowthDraw], seed: int) -> _StudentDraws:
    students, tests, _ = lattice.answered.asked.shape
    found = _StudentDraws(
        theta=np.empty((len(draws), students, tests), np.float32),
        log_likelihood=np.empty((len(draws), students), np.float32),
        percent_correct=np.empty((len(draws), students, 2), np.float32),
    )

    def fill(number: int) -> None:
        draw = draws[number]
        random = np.random.default_rng([seed, number])
        # Sliding the nodes by a uniform share of their spacing makes the draws continuous.
        nodes = lattice.windows.nodes + (random.random() - 0.5) * lattice.spacing
        slid = lattice._replace(windows=lattice.windows._replace(nodes=nodes))
        own, found.log_likelihood[number] = draw_paths(*draw.kernel_inputs(slid), random)
        theta = own + draw.mean[lattice.answered.cohort]
        found.theta[number] = theta
        ends = theta[:, [0, -1]]
        thetas = np.linspace(ends.min(), ends.max(), 128)
        share_right = draw.items.table(thetas).mean(axis=0)
        found.percent_correct[number] = 100 * np.interp(ends, thetas, share_right)

    in_threads(fill, range(len(draws)))
    return found


def _gains(students: _StudentDraws, these: Flags, spacing: float) -> dict[str, Floats]:
    """Draws of these students' mean gain, by measure."""
    first = students.theta[:, these, 0].astype(float)
    last = students.theta[:, these, -1].astype(float)
    rise = (last - first).mean(axis=1)
    pooled_sd = np.full(len(rise), np.nan)
    if first.shape[1] > 1:
        pooled_sd = np.sqrt((first.var(axis=1, ddof=1) + last.var(axis=1, ddof=1)) / 2)
    before, after = students.percent_correct[:, these].mean(axis=1, dtype=float).T
    return {
        "theta": rise,
        "cohens_d": rise
        / np.maximum(pooled_sd, spacing / 2),  # two students may draw the same node
        "percent_correct": after - before,
        "normalised": (after - before) / (100 - before),
    }


def _scores(log: Log, bank: Bank, smoothed: Smoothed, spacing: float, level: float) -> xr.Dataset:
    """The table of `score`, in hindsight, with the paper's estimate beside it.

    It comes from the grids and not the draws, so that equal answers get equal scores.
    """
    scores = score(log, bank, prior=Chained()).drop_attrs()
    scores["chained_theta"] = scores["theta"]
    estimates = summarise(smoothed.weights, smoothed.lowest, spacing, level)
    for name, values in estimates._asdict().items():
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
