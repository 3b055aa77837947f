"""From a response matrix to a bank."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

from ..adaptive.loop import Progress
from ..checks.findings import item_flags
from ..checks.keys import likely_keys
from ..checks.population import run_checks
from ..checks.screening import screen_items, standard_normal_likelihood
from ..data.errors import InputError, check_choice, check_level, counted, listed
from ..data.responses import Responses
from ..data.results import as_dataset, provenance, settle_seed
from ..data.text import folded
from ..irt.items import ItemModel
from ..kernels.runs import find_runs
from ..readers.bank import read_groups
from ..readers.posterior import item_draws
from ..readers.responses import ResponseOptions, ResponseSource, read_responses
from ..readers.tables import Source
from . import model_comparison
from .item_model import MODELS, ItemPriors, build_item_model, nodes_for
from .sampling import SamplingOptions, prior_group, sample, thinning
from .students import draw_thetas
from .tables import bank_table

MIN_ITEMS = 3


def calibrate(
    responses: ResponseSource,
    *,
    groups: Source | Mapping[Any, Any] | None = None,
    exclude: Iterable[str] = (),
    model: str = "2pl",
    priors: ItemPriors | None = None,
    drop_aberrant: bool = False,
    compare_models: bool = False,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    level: float = 0.9,
    progress: Progress | None = None,
    **reading: Unpack[ResponseOptions],
) -> xr.DataTree:
    """Fit item parameters to one sitting's answers, with theta ~ N(0, 1) integrated out.

    It samples the marginal posterior of the items (Bock and Aitkin 1981), and then runs `check`.
    Reversed and constant items stay out of the fit and the bank.

    Args:
        responses: Anything that `read_responses` takes.
        groups: Content groups, as a table `item,group` or a dict.
        exclude: Items to leave out.
        model: "1pl", "2pl" or "3pl".
        priors: The items' priors.
        drop_aberrant: Refit once, without the students whose answers are unlikely.
        compare_models: Also fit the other two models, and rank all three in the group `models`.
        draws, chains, seed, progress: As for `sample`.
        level: The probability in the students' central intervals.
        **reading: The options of `read_responses`.

    Returns:
        An ArviZ tree, which also serves as a bank. `posterior` has `a`, `b`, `intercept` and each
        student's `theta`. `log_likelihood` is by student, so `az.loo` leaves out one student. `bank`,
        `items` and `students` are the summary tables, and `checks` is as `check` gives it.

    Raises:
        ConvergenceError: If the draws fail their checks.
    """
    check_level(level)
    check_choice("model", model, MODELS)
    read = read_responses(responses, **reading)
    seed = settle_seed(seed)
    priors = priors or ItemPriors()
    excluded = [exclude] if isinstance(exclude, str) else list(exclude)
    sampling = SamplingOptions(draws=draws, chains=chains, seed=seed, progress=progress)
    removed = pd.DataFrame({"person_fit": [], "person_p": [], "why": []})
    for may_remove in [True, False] if drop_aberrant else [False]:
        kept = read.select(students=~pd.Index(read.students).isin(removed.index))
        reasons, doubtful = _reasons_to_leave_out(kept, excluded)
        usable = kept.select(items=reasons == "")
        usable = usable.select(students=usable.present)
        group_of = None if groups is None else read_groups(groups, usable.items)
        fit = _fit(usable, model, priors, level, sampling)
        items = item_draws(fit["posterior"].to_dataset())
        checks = run_checks(usable, items, seed)
        aberrant = _aberrant(usable, checks, items.point_estimate())
        if not may_remove or aberrant.empty:
            break
        removed = aberrant

    bank = fit["bank"].to_dataset().to_dataframe()
    if group_of:
        bank["group"] = group_of
    students = fit["students"].to_dataset().to_dataframe()
    students = students.join(checks[["person_fit", "person_p"]].to_dataframe())
    students = students.reindex(read.students)
    students.update(removed[["person_fit", "person_p"]])
    student_flags = pd.concat([
        "aberrant: " + aberrant["why"].astype(str),
        "removed as aberrant: " + removed["why"].astype(str),
    ])  # fmt: skip
    students = _student_table(read, reasons == "", students, student_flags)
    flags = item_flags(checks)
    flags |= {item: ["may be reversed", *flags[item]] for item in doubtful}
    fit["students"] = as_dataset(students, "student")
    fit["items"] = as_dataset(_item_table(read, reasons, bank, flags), "item")
    fit["bank"] = as_dataset(bank, "item")
    fit["checks"] = checks
    if compare_models:
        fits = {m: fit if m == model else _fit(usable, m, priors, level, sampling) for m in MODELS}
        fit["models"] = as_dataset(
            model_comparison.compare_models(fits).set_index("model"), "model"
        )
    settings = {"model": model, "priors": priors.described(), "level": level, "draws": draws}
    settings |= {"chains": chains, "exclude": excluded, "drop_aberrant": drop_aberrant}
    settings |= {"responses": read.name, "notes": read.notes()}
    fit.attrs = provenance("calibration", settings, seed)
    return fit


def _reasons_to_leave_out(
    read: Responses, exclude: list[str]
) -> tuple[NDArray[np.object_], list[str]]:
    """For each item, why it stays out of the bank, or the empty text; and the doubtful items."""
    names = [folded(item) for item in read.items]
    if unknown := [item for item in exclude if folded(str(item)) not in names]:
        raise InputError(
            f"{read.name} has no item {listed(unknown)} to exclude; it has {listed(read.items)}."
        )
    reasons = np.full(len(names), "excluded", object)
    wanted = ~np.isin(names, [folded(str(item)) for item in exclude])
    reasons[wanted], doubtful = screen_items(read.marks[:, wanted])
    if (reasons == "").sum() < MIN_ITEMS:
        lost = listed(
            f"{item} ({why})" for item, why in zip(read.items, reasons, strict=True) if why
        )
        raise InputError(
            f"{read.name}: calibration needs {MIN_ITEMS} usable items, and there are "
            f"{(reasons == '').sum()}. " + (f"Left out: {lost}. Check the scoring." if lost else "")
        )
    return reasons, [read.items[place] for place in np.flatnonzero(wanted)[doubtful]]


def _sample_items(
    usable: Responses, model: str, priors: ItemPriors, sampling: SamplingOptions
) -> tuple[xr.DataTree, pm.Model]:
    """Sample, and do so again on finer nodes if the items prove sharper than they first looked."""
    runs = find_runs(usable.marks)
    nodes = nodes_for(usable.marks, model)
    while True:
        built = build_item_model(usable, model=model, priors=priors, nodes=nodes)
        tree = sample(built, **sampling)
        items = item_draws(tree["posterior"].to_dataset()).point_estimate()
        finer = np.linspace(nodes[0], nodes[-1], 2 * len(nodes))
        on_nodes, _ = standard_normal_likelihood(runs, items.table(nodes), nodes)
        on_finer, _ = standard_normal_likelihood(runs, items.table(finer), finer)
        if not abs(on_nodes - on_finer) > 0.05:
            return tree, built
        nodes = finer


def _fit(
    usable: Responses, model: str, priors: ItemPriors, level: float, sampling: SamplingOptions
) -> xr.DataTree:
    """The draws of items and students, with their summaries."""
    tree, built = _sample_items(usable, model, priors, sampling)
    every_draw = tree["posterior"].to_dataset()
    kept = thinning(every_draw, len(usable.students))
    posterior = every_draw.isel(kept).assign_coords(student=np.array(usable.students, object))
    students = draw_thetas(usable.marks, posterior, sampling["seed"], level)
    posterior["theta"] = (("chain", "draw", "student"), students.theta)
    log_likelihood = posterior["theta"].copy(data=students.log_likelihood)
    marks = xr.DataArray(usable.marks.astype(np.float32), [posterior["student"], posterior["item"]])
    scores = pd.DataFrame(students.estimates._asdict(), usable.students)
    return xr.DataTree.from_dict(
        {
            "posterior": posterior,
            "log_likelihood": log_likelihood.to_dataset(name="responses"),
            "log_prior": tree["log_prior"].to_dataset().isel(kept),
            "sample_stats": tree["sample_stats"].to_dataset().isel(kept),
            "observed_data": marks.where(marks >= 0).to_dataset(name="responses"),
            "constant_data": tree.get("constant_data"),
            "bank": as_dataset(bank_table(every_draw), "item"),
            "students": as_dataset(scores, "student"),
            **prior_group(built, sampling["seed"]),
        }
    )


def _aberrant(usable: Responses, checks: xr.Dataset, items: ItemModel) -> pd.DataFrame:
    """The students whose answers are unlikely, and why."""
    rows = checks["aberrant"].to_numpy()
    probability = items.probability(checks["eap"].to_numpy()[rows, None])
    marks = usable.marks[rows]
    missed = ((marks == 0) & (probability > 0.7)).sum(axis=1)
    lucky = ((marks == 1) & (probability < 0.3)).sum(axis=1)
    why = [
        f"missed {counted(easy, 'item')} that were easy for them, and got {hard} that were hard"
        for easy, hard in zip(missed, lucky, strict=True)
    ]
    return checks[["person_fit", "person_p"]].to_dataframe()[rows].assign(why=why)


def _item_table(
    read: Responses, reasons: NDArray[np.object_], bank: pd.DataFrame, found: dict[str, list[str]]
) -> pd.DataFrame:
    answers = (read.marks >= 0).sum(axis=0)
    suspects = likely_keys(read)
    share_right = (read.marks == 1).sum(axis=0) / np.where(answers, answers, np.nan)
    table = pd.DataFrame({"answers": answers, "share_right": share_right}, index=read.items)
    keys = {
        item: f"probably miskeyed: option {option} fits better" for item, option in suspects.items()
    }
    flags = [
        "; ".join(filter(None, [reason, keys.get(item), *found.get(item, [])]))
        for item, reason in zip(read.items, reasons, strict=True)
    ]
    return table.join(bank).assign(in_bank=reasons == "", flags=flags)


def _student_table(
    read: Responses, in_bank: NDArray[np.bool_], table: pd.DataFrame, flags: pd.Series
) -> pd.DataFrame:
    marks = read.marks[:, in_bank]
    table = table.assign(
        answers=(marks >= 0).sum(axis=1), right=(marks == 1).sum(axis=1), flags=flags
    )
    table["flags"] = (
        table["flags"].astype(object).mask(table["answers"] == 0, "answered no item of the bank")
    )
    table["flags"] = table["flags"].mask(~read.present, "absent")
    return table
