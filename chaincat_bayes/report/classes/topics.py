"""What `track` and the class report say of the topics, in words. It needs no Matplotlib."""

import numpy as np
import pandas as pd
import xarray as xr

from ...checks.topics import tables_in
from ...data.errors import listed
from ...data.results import Result, table_of

_ENDS = ["estimate", "lower", "upper"]
_MOST_NAMED = 3
_READINGS = {"low": "low", "below_bank": "behind the bank's students", "slipping": "slipping"}


def topic_files(result: Result) -> dict[str, pd.DataFrame]:
    """By file name; none if it has no topics."""
    tables = tables_in(result)
    if not tables:
        return {}
    curves = table_of(tables["topics"], "group", "test", "measure").dropna()
    return {"topics": curves[["group", "test", "measure", *_ENDS]]}


def lowest_first(result: Result) -> xr.Dataset | None:
    """The table `topics_now`. A topic that has not been asked comes last."""
    if not (tables := tables_in(result)):
        return None
    now = tables["topics_now"]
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
    if topic["below_bank"]:
        return f"{said} The bank's students of this level would get {of_bank:.0f}%."
    if np.isnan(of_bank):
        return said
    return (
        f"{said} The bank's students of this level would get {of_bank:.0f}%, so it may be that its "
        "questions are hard for everybody."
    )


def advice(result: Result) -> list[str]:
    """What to reteach, by where the class stands at the last test."""
    table = lowest_first(result)
    if table is None:
        return []
    topics = _each(table)
    low = [topic for topic in topics if topic["low"]]
    lines = [
        f"{'Also low' if place else 'Lowest now, and so the first to teach or reteach'}: "
        f"{topic['group'].item()}, at {_standing(topic)}"
        for place, topic in enumerate(low[:_MOST_NAMED])
    ]
    if not low:
        lines.append("No topic is clearly lower than the others now.")
    behind = [
        f"{topic['group'].item()} ({_points(topic, 'now'):.0f}% right, and they would get "
        f"{_points(topic, 'now') - _points(topic, 'against_bank'):.0f}%)"
        for topic in topics
        if topic["below_bank"] and not topic["low"]
    ]
    if behind:
        lines.append(f"Not low, but behind the bank's students of this level: {listed(behind)}.")
    slipping = [
        f"{topic['group'].item()} (by {-_points(topic, 'since_peak'):.0f} points since test "
        f"{topic['peak_test'].item()})"
        for topic in topics
        if topic["slipping"]
    ]
    return lines + ([f"Slipping: {listed(slipping)}."] if slipping else [])


def standing_table(table: xr.Dataset) -> pd.DataFrame:
    """The table `topics_now`, to be read."""
    rows = []
    for topic in _each(table):
        first = topic["first_test"].item()
        readings = [words for name, words in _READINGS.items() if topic[name]]
        has_risen = first and _with_interval(topic, "rise") != "0 (0 to 0)"
        rows.append(
            {
                "topic": topic["group"].item(),
                "% right now": _with_interval(topic, "now"),
                "reading": "; ".join(readings) if first else "not asked yet",
                "rise, points": _with_interval(topic, "rise", "+") if has_risen else "",
                "since test": first if has_risen else "",
                "against the bank's students": _with_interval(topic, "against_bank", "+"),
                "answers": int(topic["answers"]),
            }
        )
    found = pd.DataFrame(rows)
    return found.loc[:, (found != "").any()]
