"""What a calibration found of its link to a bank, and of its cohorts, in sentences."""

import xarray as xr

from ...data.errors import counted, listed, spelt
from ...data.log import NOT_GIVEN
from ...fitting.items.invariance import described
from ...readers.sample import Sample
from ..models.known_items import ItemKnowledge
from ..tables import intervals
from .item_review import ENOUGH_TO_LINK, FEWEST_TO_LINK, TOO_FEW, Differences, Review


def link_findings(
    sample: Sample, given: ItemKnowledge, review: Review, fit: xr.DataTree, level: float
) -> list[str]:
    findings = []
    if review.drift:
        findings += _on_anchors(given, review.drift, review.unused, fit) + _on_new_items(given, fit)
    if review.changed:
        findings.append(
            f"{listed(review.changed, 20)} changed during the course, as when it teaches to an item. "
            "So only the answers in its first third count for them. `chaincat track` says by how much."
        )
    if sample.log and sample.log.bank and fit["items"]["flags"].str.contains("miskeyed").any():
        findings.append("`chaincat course rekey` corrects a key. Then calibrate again.")
    if sample.is_by_booklet:
        findings.append(_on_booklets(fit, has_anchors=given.bank is not None))
    if review.dif:
        findings += _on_cohorts(sample, review.dif, fit["posterior"].dataset["cohort_mean"], level)
    return list(map(spelt, findings))


def _on_booklets(fit: xr.DataTree, has_anchors: bool) -> str:
    booklets = fit["cohorts"].to_dataset().to_dataframe()
    said = f"The {len(booklets)} booklets may have gone to unequal groups, so each has its own mean"
    remedy = "If earlier answers chose the booklets, say --by none."
    if has_anchors:
        return f"{said} and spread. {remedy}"
    means = listed((f"{mean:z.2f} for {name}" for name, mean in booklets["mean"].items()), 20)
    scale = f"The scale is that of booklet {booklets.index[0]}, and the means are {means}."
    return f"{said} and spread. {scale} {remedy}"


def _on_anchors(
    given: ItemKnowledge, drift: Differences, unused: list[str], fit: xr.DataTree
) -> list[str]:
    anchors = counted(int((fit["items"]["role"] == "anchor").sum()), "anchor")
    how = "taken as exact" if given.draws is None else "with their calibration's uncertainty"
    cohorts = fit["cohorts"].to_dataset().to_dataframe()
    places = [
        f"{'' if len(cohorts) == 1 else f'{name}, '}a mean of {row['mean']:z.2f} (SD "
        f"{row['mean_sd']:z.2f}) and a spread of {row['spread']:z.2f}"
        for name, row in cohorts.iterrows()
    ]
    shown = [places[0], places[-1]] if len(places) > 4 else places
    findings = [
        f"The old scale is kept by {anchors}, {how}. On it these students have: {'; '.join(shown)}."
    ]
    if drift.table.empty:
        return [*findings, "Too few anchors have enough answers to be checked for drift."]
    if drift.flagged.empty:
        checked = f"None of the {len(drift.table)} anchors that were checked has drifted."
        return [*findings, checked + drift.doubt]
    findings.append(
        f"Drifted, and so not used for the link: {described(drift.flagged)}. As anchors they would "
        f"have moved the scale by {drift.pull:+z.2f}.{drift.doubt}"
    )
    if given.draws is None and given.bank and given.bank.errors is None:
        findings[-1] += " The bank gives no a_sd and b_sd, so its own error may be the cause."
    if afresh := [item for item in drift.flagged["item"] if item not in unused]:
        findings.append(f"The bank has new values for {listed(afresh, 20)}.")
    if unused:
        findings.append(
            f"The bank keeps its old values for {listed(unused, 20)}, as these answers cannot give "
            "new ones. Check the key, and that it is the same question."
        )
    return findings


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


def _on_cohorts(
    sample: Sample, by_cohort: dict[str, Differences], mean: xr.DataArray, level: float
) -> list[str]:
    findings = []
    reference = f"{sample.by} {sample.cohorts[0]}"
    for name, dif in by_cohort.items():
        place = sample.cohorts.index(name)
        gap, lower, upper = intervals({"": mean[..., place] - mean[..., 0]}, level).iloc[0]
        students = counted(int((sample.cohort == place).sum()), "student")
        findings.append(
            f"The mean of {sample.by} {name} ({students}) minus that of {reference} is {gap:z.2f} in "
            f"theta ({level:.0%} interval {lower:z.2f} to {upper:z.2f})."
        )
        if dif.table.empty:
            findings[-1] += " It has too few answers for any item to be checked for DIF."
        elif dif.flagged.empty:
            findings[-1] += f" None of the {len(dif.table)} items that were checked shows DIF."
            findings[-1] += dif.doubt
        else:
            findings.append(
                f"DIF for {sample.by} {name}, against {reference}: {described(dif.flagged)}. The gap "
                "above does not count such items. Were they taken as alike, it would be "
                f"{gap + dif.pull:z.2f}. The bank has their values for {reference}.{dif.doubt}"
            )
    return findings
