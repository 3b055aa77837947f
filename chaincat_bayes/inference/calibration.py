"""From a response matrix to a bank."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.loop import Progress
from ..data.bank import read_groups
from ..data.errors import InputError, check_choice, check_level, listed
from ..data.responses import ResponseOptions, Responses, ResponseSource, read_responses
from ..data.results import provenance, settle_seed
from ..data.tables import Source
from ..data.text import folded
from ..kernels.marginal import find_runs, log_likelihood
from .item_model import MODELS, ItemPriors, build_item_model
from .sampling import sample, thinning
from .screening import quick_fit, theta_nodes, unusable_items
from .students import draw_thetas, parameter_draws
from .tables import as_dataset, bank_table

MIN_ITEMS = 3


def calibrate(
    responses: ResponseSource,
    *,
    groups: Source | Mapping[Any, Any] | None = None,
    exclude: Iterable[str] = (),
    model: str = "2pl",
    priors: ItemPriors | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    level: float = 0.9,
    progress: Progress | None = None,
    **reading: Unpack[ResponseOptions],
) -> xr.DataTree:
    """Fit item parameters to one sitting's answers, which are read as by `read_responses`.

    Reversed and constant items, and those in `exclude`, stay out of the fit and the bank. `groups`
    is a table `item,group`. `ConvergenceError` is raised if the draws fail their checks.

    The result is an ArviZ tree. `posterior` has `a`, `b`, `intercept` and each student's `theta`;
    `log_likelihood` is by student, with theta integrated out, so `az.loo` leaves out one student.
    `bank`, `items` and `students` are the summary tables, and the tree itself serves as a bank.
    """
    check_level(level)
    check_choice("model", model, MODELS)
    read, seed, priors = (
        read_responses(responses, **reading),
        settle_seed(seed),
        priors or ItemPriors(),
    )
    flags = _flags(read, [exclude] if isinstance(exclude, str) else list(exclude))
    usable = read.select(items=flags == "")
    usable = usable.select(students=usable.present)
    group_of = None if groups is None else read_groups(groups, usable.items)

    tree = _fit(usable, model, priors, draws=draws, chains=chains, seed=seed, progress=progress)
    posterior = tree["posterior"].to_dataset()
    bank = bank_table(posterior, group_of)

    kept = thinning(posterior, len(usable.students))
    posterior = posterior.isel(kept)
    students = draw_thetas(usable.marks, posterior, seed, level)
    ids, each = {"student": np.array(usable.students, object)}, ("chain", "draw", "student")
    observed = np.where(usable.marks < 0, np.float32("nan"), usable.marks.astype(np.float32))
    scores = pd.DataFrame(students.estimates._asdict(), index=usable.students)
    settings = {"model": model, "priors": priors.described(), "level": level, "draws": draws}
    settings |= {"chains": chains, "responses": read.name, "notes": read.notes()}
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs=provenance("calibration", settings, seed)),
            "posterior": posterior.assign_coords(ids).assign(theta=(each, students.theta)),
            "log_likelihood": xr.Dataset(
                {"responses": (each, students.log_likelihood)},
                coords={"chain": posterior["chain"], "draw": posterior["draw"], **ids},
            ),
            "sample_stats": tree["sample_stats"].to_dataset().isel(kept),
            "observed_data": xr.Dataset(
                {"responses": (("student", "item"), observed)},
                coords={**ids, "item": posterior["item"]},
            ),
            "bank": as_dataset(bank, "item"),
            "items": as_dataset(_item_table(read, flags, bank), "item"),
            "students": as_dataset(_student_table(read, flags == "", scores), "student"),
        }
    )


def _flags(read: Responses, exclude: list[str]) -> Any:
    names = [folded(item) for item in read.items]
    if unknown := [item for item in exclude if folded(str(item)) not in names]:
        raise InputError(
            f"{read.name} has no item {listed(unknown)} to exclude; it has {listed(read.items)}."
        )
    flags = np.full(len(names), "excluded", object)
    wanted = ~np.isin(names, [folded(str(item)) for item in exclude])
    flags[wanted] = unusable_items(read.marks[:, wanted])
    if (flags == "").sum() < MIN_ITEMS:
        lost = listed(f"{item} ({why})" for item, why in zip(read.items, flags, strict=True) if why)
        raise InputError(
            f"{read.name}: calibration needs {MIN_ITEMS} usable items, and there are "
            f"{(flags == '').sum()}. " + (f"Left out: {lost}. Check the scoring." if lost else "")
        )
    return flags


def _fit(usable: Responses, model: str, priors: ItemPriors, **sampling: Any) -> xr.DataTree:
    """Sample, and do so again on finer nodes if the items prove sharper than they first looked."""
    marks, runs = usable.marks, find_runs(usable.marks)
    nodes = theta_nodes(marks, *quick_fit(marks), sds_apart=1.1)
    while True:
        tree = sample(build_item_model(usable, model=model, priors=priors, nodes=nodes), **sampling)
        typical = parameter_draws(tree["posterior"].to_dataset()).mean(axis=(0, 1))
        finer = np.linspace(nodes[0], nodes[-1], 2 * len(nodes))
        coarse, fine = (log_likelihood(runs, points, typical)[0] for points in (nodes, finer))
        if not abs(coarse - fine) > 0.05:
            return tree
        nodes = finer


def _item_table(read: Responses, flags: Any, bank: pd.DataFrame) -> pd.DataFrame:
    answers = (read.marks >= 0).sum(axis=0)
    share_right = (read.marks == 1).sum(axis=0) / np.where(answers, answers, np.nan)
    table = pd.DataFrame({"answers": answers, "share_right": share_right}, index=read.items)
    return table.join(bank).assign(in_bank=flags == "", flags=flags)


def _student_table(read: Responses, in_bank: Any, scores: pd.DataFrame) -> pd.DataFrame:
    marks = read.marks[:, in_bank]
    table = scores.reindex(read.students)
    table["answers"], table["right"] = (marks >= 0).sum(axis=1), (marks == 1).sum(axis=1)
    unscored = np.where(table["answers"] == 0, "answered no item of the bank", "")
    return table.assign(flags=np.where(read.present, unscored, "absent"))
