"""The tables of a calibration."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...checks.fit.findings import MOSTLY_ANSWERED, is_adaptive, item_flags
from ...checks.items.classical import (
    ThetaBins,
    item_rest_correlations,
    kr20,
    option_table,
    rest_scores,
)
from ...checks.items.keys import likely_keys
from ...data.bank import ERRORS
from ...data.credit import Credit, credits_of
from ...data.log import NOT_GIVEN
from ...data.responses import MISSING, Responses
from ...data.results import as_dataset
from ...data.text import folded
from ...fitting.items.invariance import as_group
from ...irt.maths import Ints
from ...readers.banks.bank import read_groups
from ...readers.sample import Sample
from ...readers.tables.table import Source
from ..models.known_items import ItemKnowledge
from ..tables import item_intervals
from .item_review import ENOUGH_TO_LINK, TOO_FEW, Review
from .sitting_fit import Fitted
from .whole_form import category_curves, form_tables

_FEWEST_WITH_A_MARK = 5


def content_groups(
    sample: Sample,
    given: ItemKnowledge,
    items: Sequence[str],
    groups: Source | Mapping[Any, Any] | None,
) -> dict[str, str]:
    """By item: from the user's table, or else from the anchors' bank and a course's pilot questions."""
    known = dict(zip(given.anchors, given.bank.groups, strict=False)) if given.bank else {}
    for item, group in sample.log.pilot.items() if sample.log else ():
        if group:
            known.setdefault(item, group)
    if groups is not None:
        known |= read_groups(groups, items, optional=list(known))
    # A bank with no groups gets none from its new items alone.
    if not known or (given.bank and not known.keys() & set(given.anchors)):
        return {}
    spelling = {folded(group): group for group in reversed(known.values())}  # the first counts
    return {item: spelling[folded(known[item])] if item in known else NOT_GIVEN for item in items}


def item_tables(
    read: Sample,
    sample: Sample,
    given: ItemKnowledge,
    review: Review,
    fitted: Fitted,
    group_of: dict[str, str],
    level: float,
) -> dict[str, xr.Dataset]:
    """`read` has every student, and `sample` those who were fitted."""
    bank = _bank(given, review, fitted.bank, group_of)
    checks = fitted.tree["checks"].to_dataset()
    responses = sample.responses.with_items(given.items)
    is_used = (responses.marks >= 0).any(axis=0) & ~np.isin(given.items, review.unused)
    # In an adaptive test the share right says little of a student, unless few items were left out.
    is_classical = not is_adaptive(checks) or (
        not sample.course and np.mean(responses.marks[:, is_used] >= 0) >= MOSTLY_ANSWERED
    )
    one_test = responses.marks.copy()
    if sample.first_test is not None:
        one_test[~sample.first_test] = MISSING
    rest = rest_scores(one_test) if is_classical else np.full(one_test.shape, np.nan)
    eap = np.broadcast_to(fitted.posteriors.mean[:, None], rest.shape)
    suspects = likely_keys(responses, rest if is_classical else eap)

    marks = read.responses.with_items(given.items).marks
    answers = pd.Series((marks >= 0).sum(axis=0), given.items)
    items = pd.DataFrame({"answers": answers})
    top_marks = responses.top_marks
    items["share_right"] = marks.clip(min=0).sum(axis=0) / (top_marks * answers.where(answers > 0))
    items = items.join(bank.drop(columns="model", errors="ignore")).assign(
        in_bank=items.index.isin(bank.index)
    )
    flags = _flags(review, checks, suspects, answers if given.bank else None)
    for item, column, credit in zip(
        given.items, marks.T, credits_of(responses.credits, given.items), strict=True
    ):
        flags[item] += _rare_marks(column, credit) if item in review.known.new else []
    items["flags"] = ["; ".join(flags[item]) for item in items.index]
    items["item_rest"] = item_rest_correlations(responses.marks, rest)
    items["misfit"] = checks["item_misfit"].to_series()
    items["misfit_p"] = checks["item_p"].to_series()
    if given.bank:
        items["role"] = "new"
        items.loc[list(given.anchors), "role"] = "old"
        items.loc[items.index.isin(review.known.anchors) & is_used, "role"] = "anchor"
    items = items.join(item_intervals(fitted.draws, fitted.bank.index, level).loc[bank.index])

    tables = {"bank": as_dataset(bank, "item"), "items": as_dataset(items, "item")}
    on_form = items["in_bank"].to_numpy() & is_used
    in_bank = one_test[:, on_form]
    of_form = fitted.draws[:, fitted.bank.index.get_indexer(items.index[on_form])]
    if is_classical:
        tables |= form_tables(in_bank, of_form, _against_m2(given, fitted), level)
    if is_classical and np.isfinite(classical := kr20(in_bank)):
        name = "KR-20" if in_bank.max() == 1 else "Cronbach's alpha"
        on_kr20 = (
            f"{name} is {classical:.2f}, for the {in_bank.shape[1]} items that are in the bank."
        )
        if (share_answered := np.mean(in_bank >= 0)) < MOSTLY_ANSWERED:
            on_kr20 += f" That is for one who sat them all. These sat {share_answered:.0%} of them."
        findings = [*checks["findings"].to_numpy(), on_kr20]
        findings_group = {"kr20": classical, "findings": ("finding", np.array(findings, object))}
        tables["checks"] = checks.drop_vars("findings").assign(findings_group)
    if of_form.point_estimate().top_marks.max() > 1:
        tables["categories"] = category_curves(of_form.point_estimate(), items.index[on_form])
    if responses.chosen:
        tables["options"] = option_table(responses, fitted.posteriors, rest)
    if review.drift:
        tables["drift"] = as_group(review.drift.table)
    if review.dif:
        tables["dif"] = as_group(review.dif_table)
        tables["cohort_curves"] = _cohort_curves(sample, fitted, list(bank.index))
    return tables


def _against_m2(given: ItemKnowledge, fitted: Fitted) -> str:
    """Any reason why the statistic's distribution is not known for this fit."""
    if given.bank:
        return "it is for items that are all estimated from these answers"
    return "it is for students of one mean and spread" if fitted.populations > 1 else ""


def _bank(
    given: ItemKnowledge, review: Review, fitted: pd.DataFrame, group_of: dict[str, str]
) -> pd.DataFrame:
    """The old items in their old order, and then the new. An item with DIF is the reference's."""
    kept = set(review.known.items)
    bank = fitted.loc[[item for item in given.items if item in kept]].copy()
    if (held := review.known.bank) and review.known.draws is None:
        # A fixed item has no spread in the draws, but is as uncertain as it was.
        bank.loc[list(held.items), bank.filter(regex=r"^b\d+_sd$").columns] = np.nan
        errors = np.full((3, len(held)), np.nan) if held.errors is None else held.errors
        for name, values in zip(ERRORS, errors, strict=True):
            if name in bank:
                bank.loc[list(held.items), name] = values
    return bank.assign(group=pd.Series(group_of)) if group_of else bank


def _flags(
    review: Review, checks: xr.Dataset, suspects: dict[str, str], answers: pd.Series | None
) -> dict[str, list[str]]:
    """Each item's flags. The numbers of `answers` are given only when linking to a bank."""
    flags: dict[str, list[str]] = defaultdict(list)
    for item, why in review.left_out.items():
        flags[item].append(why)
    for item, option in suspects.items():
        flags[item].append(f"probably miskeyed: option {option} fits better")
    for item, doubt in review.doubts.items():
        flags[item].append(doubt)
    for item in review.known.new:
        if answers is not None and answers[item] < ENOUGH_TO_LINK:
            flags[item].append(TOO_FEW)
    for item in review.drift.flagged["item"] if review.drift else ():
        flags[item].append("drifted")
    for item in review.changed:
        flags[item].append("changed during the course")
    for item, cohort in review.split:
        flags[item].append(f"DIF for {cohort}")
    for item, found in item_flags(checks).items():
        flags[item] += found
    return flags


def _rare_marks(marks: Ints, credit: Credit) -> list[str]:
    """Flags for the marks of an item with partial credit that too few earned to place a threshold."""
    counts = np.bincount(marks[marks >= 0], minlength=credit.top_mark + 1)
    is_rare = (counts < _FEWEST_WITH_A_MARK) & (credit.top_mark > 1)
    return [
        f"{f'only {count}' if count else 'nobody'} earned {points:.3g}"
        for points, count in zip(credit.levels[is_rare], counts[is_rare], strict=True)
    ]


def _cohort_curves(sample: Sample, fitted: Fitted, items: list[str]) -> xr.Dataset:
    """Each cohort's share right on each item, by theta."""
    bins = ThetaBins(fitted.posteriors)
    in_cohort = sample.cohort == np.arange(len(sample.cohorts))[:, None]
    responses = sample.responses.with_items(items)
    shares = [
        [bins.share(marks / top_mark, these & (marks >= 0)) for these in in_cohort]
        for marks, top_mark in zip(responses.marks.T, responses.top_marks, strict=True)
    ]
    coords = {"item": np.array(items, object), "cohort": np.array(sample.cohorts, object)}
    dims = ("item", "cohort", "theta")
    return xr.Dataset({"share_right": (dims, shares)}, coords | {"theta": bins.centres})


def aberrant_students(responses: Responses, fitted: Fitted) -> pd.DataFrame:
    """The students whose answers are unlikely, and why."""
    checks = fitted.tree["checks"].to_dataset()
    items = fitted.draws.point_estimate()
    rows = checks["aberrant"].to_numpy()
    probability = items.probability(checks["eap"].to_numpy()[rows, None])
    marks = responses.marks[pd.Index(responses.students).get_indexer(checks["student"][rows])]
    missed = ((marks == 0) & (probability > 0.7)).sum(axis=1)
    lucky = ((marks == items.top_marks) & (probability < 0.3)).sum(axis=1)
    why = [
        f"missed {easy} of the items that were easy for them, and got {hard} of the hard ones"
        for easy, hard in zip(missed, lucky, strict=True)
    ]
    return checks[["person_fit", "person_p"]].to_dataframe()[rows].assign(why=why)


def student_table(
    read: Sample,
    in_bank: Sequence[str],
    fit: xr.DataTree,
    aberrant: pd.DataFrame,
    removed: pd.DataFrame,
) -> pd.DataFrame:
    person_fit = ["person_fit", "person_p"]
    table = fit["students"].to_dataset().to_dataframe()
    table = table.join(fit["checks"].to_dataset()[person_fit].to_dataframe())
    table = table.reindex(read.responses.students)
    table.update(removed[person_fit])
    marks = read.responses.with_items(in_bank).marks
    table["answers"] = (marks >= 0).sum(axis=1)
    table["right"] = marks.clip(min=0).sum(axis=1)
    flags = pd.concat([
        "aberrant: " + aberrant["why"].astype(str),
        "removed as aberrant: " + removed["why"].astype(str),
    ])  # fmt: skip
    flags = flags.reindex(table.index).astype(object)
    flags = flags.mask(table["answers"] == 0, "answered no item of the bank")
    table["flags"] = flags.mask(~read.responses.present, "absent")
    return table.assign(cohort=np.array(read.cohorts, object)[read.cohort]) if read.by else table
