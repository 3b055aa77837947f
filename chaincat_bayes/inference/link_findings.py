"""What a calibration found of its link to a bank, and of its cohorts, in sentences."""

import numpy as np
import xarray as xr

from ..data.errors import counted, listed
from ..data.log import NOT_GIVEN
from ..readers.sample import Sample
from .invariance import described, doubt_of_link
from .item_review import ENOUGH_TO_LINK, FEWEST_TO_LINK, TOO_FEW, Differences, Review
from .known_items import ItemKnowledge
from .tables import intervals


def link_findings(
    sample: Sample, given: ItemKnowledge, review: Review, fit: xr.DataTree, level: float
) -> list[str]:
    findings = []
    if review.drift:
        findings += _on_anchors(given, review.drift, fit) + _on_new_items(given, fit)
    if review.dif:
        findings += _on_cohorts(sample, review.dif, fit["posterior"].dataset["cohort_mean"], level)
    return findings


def _on_anchors(given: ItemKnowledge, drift: Differences, fit: xr.DataTree) -> list[str]:
    anchors = counted(int((fit["items"]["role"] == "anchor").sum()), "anchor")
    how = "taken as exact" if given.draws is None else "with their calibration's uncertainty"
    cohorts = fit["cohorts"].to_dataset().to_dataframe()
    places = [
        f"{'' if len(cohorts) == 1 else f'{name}, '}a mean of {row['mean']:z.2f} (SD "
        f"{row['mean_sd']:.2f}) and a spread of {row['spread']:.2f}"
        for name, row in cohorts.iterrows()
    ]
    shown = [places[0], places[-1]] if len(places) > 4 else places
    findings = [
        f"The old scale is kept by {anchors}, {how}. On it these students have: {'; '.join(shown)}."
    ]
    if drift.table.empty:
        return [*findings, "No anchor has enough answers to be checked for drift."]
    if drift.flagged.empty:
        return [*findings, f"None of the {len(drift.table)} anchors that were checked has drifted."]
    return [
        *findings,
        f"Drifted, and so estimated afresh and not used for the link: {described(drift.flagged)}. As "
        f"anchors they would have moved the scale by {np.mean(drift.all_alike - drift.freed):+z.2f}."
        + doubt_of_link(drift.table),
    ]


def _on_new_items(given: ItemKnowledge, fit: xr.DataTree) -> list[str]:
    items = fit["items"].to_dataset().to_dataframe()
    added = items.index[items.index.isin(given.new) & items["in_bank"]]
    findings = [f"New in the bank: {listed(added, 40)}." if len(added) else "No item was added."]
    short = items[items["flags"].str.contains(TOO_FEW)]
    for in_bank, outcome in [
        (False, f"to enter the bank, which takes {FEWEST_TO_LINK}"),
        (
            True,
            f"to be well known, which takes about {ENOUGH_TO_LINK}, although they are in the bank",
        ),
    ]:
        if len(these := short["answers"][short["in_bank"] == in_bank]):
            named = listed((f"{item} ({answers})" for item, answers in these.items()), 40)
            findings.append(f"These items have {TOO_FEW} {outcome}: {named}.")
    if "group" in items and len(ungrouped := items.index[items["group"] == NOT_GIVEN]):
        findings.append(
            f"The content group of {listed(ungrouped)} is {NOT_GIVEN}. Give it with --groups, before "
            "a design balances content."
        )
    return findings


def _on_cohorts(sample: Sample, dif: Differences, mean: xr.DataArray, level: float) -> list[str]:
    findings = []
    reference = f"{sample.by} {sample.cohorts[0]}"
    for place, name in enumerate(sample.cohorts):
        if place == 0 or name == NOT_GIVEN:
            continue
        gap, lower, upper = intervals({"": mean[..., place] - mean[..., 0]}, level).iloc[0]
        students = counted(int((sample.cohort == place).sum()), "student")
        findings.append(
            f"The mean of {sample.by} {name} ({students}) minus that of {reference} is {gap:z.2f} in "
            f"theta ({level:.0%} interval {lower:z.2f} to {upper:z.2f})."
        )
        compared = dif.table[dif.table["cohort"] == name]
        flagged = compared[compared["flagged"]]
        if compared.empty:
            findings[-1] += " It has too few answers for any item to be checked for DIF."
        elif flagged.empty:
            findings[-1] += f" None of the {len(compared)} items that were checked shows DIF."
        else:
            shift = dif.all_alike - dif.freed
            findings.append(
                f"DIF for {sample.by} {name}, against {reference}: {described(flagged)}. The gap above "
                "does not count such items. Were they taken as alike, it would be "
                f"{gap + shift[place] - shift[0]:z.2f}. The bank has their values for {reference}."
                + doubt_of_link(compared)
            )
    return findings
