"""From a response matrix to a bank."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.loop import Progress
from ..checks.findings import item_flags
from ..checks.keys import likely_keys
from ..data.bank import chance_right
from ..data.errors import InputError, check_choice, check_level, counted, listed
from ..data.responses import Responses
from ..data.results import as_dataset, provenance, settle_seed
from ..data.text import folded
from ..kernels.marginal import find_runs, log_likelihood
from ..readers.bank import read_groups
from ..readers.responses import ResponseOptions, ResponseSource, read_responses
from ..readers.tables import Source
from . import checking
from .item_model import MODELS, ItemPriors, build_item_model
from .sampling import sample, thinning
from .screening import quick_fit, screen_items, theta_nodes
from .students import draw_thetas, parameter_draws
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
    """Fit item parameters to one sitting's answers, which are read as by `read_responses`.

    `model` is "1pl", "2pl" or "3pl"; `compare_models` also fits the others and ranks all three.
    Reversed and constant items, and those in `exclude`, stay out of the fit and the bank. `groups`
    is a table `item,group`. `drop_aberrant` refits without students whose answers are unlikely.
    `ConvergenceError` is raised if the draws fail their checks.

    The result is an ArviZ tree. `posterior` has `a`, `b`, `intercept` and each student's `theta`;
    `log_likelihood` is by student, with theta integrated out, so `az.loo` leaves out one student.
    `bank`, `items` and `students` are the summary tables, `checks` is as `check` gives it, and the
    tree itself serves as a bank.
    """
    check_level(level)
    check_choice("model", model, MODELS)
    read, seed, priors = (
        read_responses(responses, **reading),
        settle_seed(seed),
        priors or ItemPriors(),
    )
    excluded = [exclude] if isinstance(exclude, str) else list(exclude)
    sampling = {"draws": draws, "chains": chains, "seed": seed, "progress": progress}
    aberrant = pd.DataFrame({"person_fit": [], "person_p": [], "why": []})
    for last_round in [False] * drop_aberrant + [True]:
        kept = read.select(students=~pd.Index(read.students).isin(aberrant.index))
        reasons, doubtful = _reasons_to_leave_out(kept, excluded)
        usable = kept.select(items=reasons == "")
        usable = usable.select(students=usable.present)
        group_of = None if groups is None else read_groups(groups, usable.items)
        fit = _fit(usable, model, priors, level, sampling)
        parameters = np.concatenate(parameter_draws(fit["posterior"].to_dataset()))
        checks = checking.run_checks(usable, parameters, seed)
        if last_round or (aberrant := _aberrant(usable, checks, parameters)).empty:
            break

    bank = fit["bank"].to_dataset().to_dataframe()
    bank = bank.assign(group=group_of) if group_of else bank
    students = fit["students"].to_dataset().to_dataframe()
    students = students.join(checks[["person_fit", "person_p"]].to_dataframe()).reindex(
        read.students
    )
    students.update(aberrant[["person_fit", "person_p"]])
    flags = pd.concat([
        "aberrant: " + _aberrant(usable, checks, parameters)["why"].astype(str),
        "removed as aberrant: " + aberrant["why"].astype(str),
    ])  # fmt: skip
    fit["students"] = as_dataset(_student_table(read, reasons == "", students, flags), "student")
    found = item_flags(checks)
    found |= {item: ["may be reversed", *found[item]] for item in doubtful}
    fit["items"] = as_dataset(_item_table(read, reasons, bank, found), "item")
    fit["bank"], fit["checks"] = as_dataset(bank, "item"), checks
    if compare_models:
        fits = {m: fit if m == model else _fit(usable, m, priors, level, sampling) for m in MODELS}
        fit["models"] = as_dataset(checking.compare_models(fits).set_index("model"), "model")
    settings = {"model": model, "priors": priors.described(), "level": level, "draws": draws}
    settings |= {"chains": chains, "exclude": excluded, "drop_aberrant": drop_aberrant}
    fit.attrs = provenance(
        "calibration", settings | {"responses": read.name, "notes": read.notes()}, seed
    )
    return fit


def _reasons_to_leave_out(read: Responses, exclude: list[str]) -> tuple[Any, list[str]]:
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
    usable: Responses, model: str, priors: ItemPriors, sampling: dict[str, Any]
) -> xr.DataTree:
    """Sample, and do so again on finer nodes if the items prove sharper than they first looked."""
    marks, runs = usable.marks, find_runs(usable.marks)
    # Allowing for guessing makes the slopes steeper.
    nodes = theta_nodes(marks, *quick_fit(marks), sds_apart=0.8 if model == "3pl" else 1.1)
    while True:
        tree = sample(build_item_model(usable, model=model, priors=priors, nodes=nodes), **sampling)
        typical = parameter_draws(tree["posterior"].to_dataset()).mean(axis=(0, 1))
        finer = np.linspace(nodes[0], nodes[-1], 2 * len(nodes))
        coarse, fine = (log_likelihood(runs, points, typical)[0] for points in (nodes, finer))
        if not abs(coarse - fine) > 0.05:
            return tree
        nodes = finer


def _fit(
    usable: Responses, model: str, priors: ItemPriors, level: float, sampling: dict[str, Any]
) -> xr.DataTree:
    """The draws of items and students, with their summaries."""
    tree = _sample_items(usable, model, priors, sampling)
    every_draw = tree["posterior"].to_dataset()
    kept = thinning(every_draw, len(usable.students))
    posterior = every_draw.isel(kept).assign_coords(student=np.array(usable.students, object))
    students = draw_thetas(usable.marks, posterior, sampling["seed"], level)
    posterior["theta"] = (("chain", "draw", "student"), students.theta)
    observed = np.where(usable.marks < 0, np.float32("nan"), usable.marks.astype(np.float32))
    cells = {dim: posterior[dim] for dim in ("student", "item")}
    return xr.DataTree.from_dict(
        {
            "posterior": posterior,
            "log_likelihood": posterior["theta"]
            .copy(data=students.log_likelihood)
            .to_dataset(name="responses"),
            "sample_stats": tree["sample_stats"].to_dataset().isel(kept),
            "observed_data": xr.DataArray(observed, cells, list(cells)).to_dataset(
                name="responses"
            ),
            "bank": as_dataset(bank_table(every_draw), "item"),
            "students": as_dataset(
                pd.DataFrame(students.estimates._asdict(), usable.students), "student"
            ),
        }
    )


def _aberrant(usable: Responses, checks: xr.Dataset, parameters: Any) -> pd.DataFrame:
    """The students whose answers are unlikely, and why."""
    rows, (slope, intercept, guessing) = checks["aberrant"].to_numpy(), parameters.mean(axis=0)
    table = checks[["person_fit", "person_p"]].to_dataframe()[rows]
    chance = chance_right(checks["eap"].to_numpy()[rows, None] * slope + intercept, guessing)
    marks = usable.marks[rows]
    missed, lucky = (
        ((marks == 0) & (chance > 0.7)).sum(axis=1),
        ((marks == 1) & (chance < 0.3)).sum(axis=1),
    )
    why = [
        f"missed {counted(easy, 'item')} that were easy for them, and got {hard} that were hard"
        for easy, hard in zip(missed, lucky, strict=True)
    ]
    return table.assign(why=why)


def _item_table(
    read: Responses, reasons: Any, bank: pd.DataFrame, found: dict[str, list[str]]
) -> pd.DataFrame:
    answers, suspects = (read.marks >= 0).sum(axis=0), likely_keys(read)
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
    read: Responses, in_bank: Any, table: pd.DataFrame, flags: pd.Series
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
