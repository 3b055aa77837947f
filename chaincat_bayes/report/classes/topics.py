"""What `track` and the class report say of the topics, in words. It needs no Matplotlib."""

import numpy as np
import pandas as pd
import xarray as xr

from ...checks.classes.reteach import BEHIND, UNNAMED
from ...checks.classes.topics import tables_in
from ...data.bank import NO_TOPIC
from ...data.errors import listed
from ...data.results import Result, settings, table_of

_ENDS = ["estimate", "lower", "upper"]
_MOST_NAMED = 3
_READINGS = {"low": "low", "below_bank": "behind", "slipping": "slipping"}


def topic_files(result: Result) -> dict[str, pd.DataFrame]:
    """By file name; none if it has no topics."""
    tables = tables_in(result)
    if not tables:
        return {}
    curves = table_of(tables["topics"], "group", "test", "measure").dropna()
    return {"topics": curves[["group", "test", "measure", *_ENDS]]}


def lowest_first(result: Result) -> xr.Dataset | None:
    """The table `topic_standing`. A topic that has not been asked comes last."""
    if not (tables := tables_in(result)):
        return None
    now = tables["topic_standing"]
    return now.isel(group=np.argsort(now["estimate"].sel(measure="now").to_numpy(), kind="stable"))


def _points(topic: xr.Dataset, measure: str) -> float:
    return float(topic["estimate"].sel(measure=measure))


def _with_interval(topic: xr.Dataset, measure: str, sign: str = "") -> str:
    estimate, lower, upper = (float(topic[end].sel(measure=measure)) for end in _ENDS)
    return "" if np.isnan(estimate) else f"{estimate:{sign}z.0f} ({lower:z.0f} to {upper:z.0f})"


def _each(table: xr.Dataset) -> list[xr.Dataset]:
    return [table.isel(group=place) for place in range(table.sizes["group"])]


def _standing(topic: xr.Dataset) -> str:
    now = _points(topic, "now")
    others = now - _points(topic, "against_others")
    said = f"{now:.0f}% right, against {others:.0f}% in the other topics."
    of_bank = now - _points(topic, "against_bank")
    if np.isnan(of_bank):
        return said
    said += f" The bank's own students, if as able overall, would get {of_bank:.0f}% in it"
    if of_bank - now < BEHIND:
        return f"{said}, so it may be that its questions are hard for everybody."
    return f"{said}."


def on_the_gain(result: Result) -> list[str]:
    """Which topics the gain rests on, if that is not all of them."""
    if not (tables := tables_in(result)):
        return []
    table = tables["topic_standing"]
    first_test = str(tables["topics"]["test"][0].item())
    last_test = table["last_test"].item()
    if first_test == last_test or table["spans"].all():
        return []

    def when(topic: xr.Dataset) -> str:
        first = topic["first_test"].item()
        if not first:
            return "not asked"
        return "not asked lately" if first == first_test else f"from test {first}"

    others = [
        f"{topic['group'].item() or NO_TOPIC} ({when(topic)})"
        for topic in _each(table)
        if not topic["spans"]
    ]
    rests = "No topic was asked from the first test to the end."
    if table["spans"].any():
        gain, lower, upper = (float(table[f"spanned_gain_{end}"]) for end in _ENDS)
        spanned = listed(
            (name or NO_TOPIC for name in table["group"].to_numpy()[table["spans"]]), 20
        )
        rests = f"The gain rests on the topics that were asked throughout: {spanned}."
        rests += f" In those alone it is {gain:z.2f}"
        rests += f" ({lower:z.2f} to {upper:z.2f})."
    return [
        f"{rests} That leaves out {listed(others, 20)}. A topic is taken to have moved like the rest "
        "while it was not asked, so the figures for the whole bank may be too high or too low."
    ]


def advice(result: Result) -> list[str]:
    """What to reteach, by where the class stands at the last test."""
    table = lowest_first(result)
    if table is None:
        return []
    topics = [topic for topic in _each(table) if topic["group"].item() not in UNNAMED]
    low = [topic for topic in topics if topic["low"]]
    at_last = f"at test {table['last_test'].item()}"
    if settings(result).get("by"):
        at_last += " in all the cohorts together"
    first = f"Low {at_last}, and the first to teach or reteach"
    lines = [
        f"{'Also low' if place else first}: {topic['group'].item()}, at {_standing(topic)}"
        for place, topic in enumerate(low[:_MOST_NAMED])
    ]
    if others := [topic["group"].item() for topic in low[_MOST_NAMED:]]:
        lines.append(f"Low too: {listed(others)}.")
    asked = [topic for topic in topics if topic["first_test"].item()]
    if not low and len(asked) > 1:
        lowest, *_, highest = (
            f"{_points(topic, 'now'):.0f}% right in {topic['group'].item()}" for topic in asked
        )
        lines.append(
            f"No one topic is clearly lower than the others {at_last}. They run from {lowest} to "
            f"{highest}."
        )
    behind = [
        f"{topic['group'].item()} ({_points(topic, 'now'):.0f}% right, where they would get "
        f"{_points(topic, 'now') - _points(topic, 'against_bank'):.0f}%)"
        for topic in topics
        if topic["below_bank"] and not topic["low"]
    ]
    if behind:
        lines.append(f"Not low, but behind the bank's own students: {listed(behind)}.")
    slipping = [
        f"{topic['group'].item()} (by {-_points(topic, 'since_peak'):.0f} points since test "
        f"{topic['peak_test'].item()})"
        for topic in topics
        if topic["slipping"] and settings(result).get("is_linked", True)
    ]
    return lines + ([f"Slipping: {listed(slipping)}."] if slipping else [])


def standing_table(table: xr.Dataset) -> pd.DataFrame:
    """The table `topic_standing`, to be read."""
    rows = []
    for topic in _each(table):
        first = topic["first_test"].item()
        readings = [words for name, words in _READINGS.items() if topic[name]]
        has_risen = first not in ("", table["last_test"].item())
        rows.append(
            {
                "topic": topic["group"].item() or NO_TOPIC,
                "% right": _with_interval(topic, "now"),
                "remark": "; ".join(readings) if first else "not asked yet",
                "rise": _with_interval(topic, "rise", "+") if has_risen else "",
                "against bank": _with_interval(topic, "against_bank", "+"),
            }
        )
    found = pd.DataFrame(rows)
    return found.loc[:, (found != "").any()]
