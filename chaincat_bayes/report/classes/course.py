"""The instructor's report on a class."""

import numpy as np
import pandas as pd
import xarray as xr
from markupsafe import Markup

from ...data.errors import listed
from ...data.questions.formulas import as_html
from ...data.results import settings, table_of
from ...data.sitting_state import State
from ..drawing.curve import plot_curve
from ..drawing.page import Section
from .class_gain import ClassGain
from .scores import flagged_sections, paths_section
from .this_week import not_done, sittings_of, this_week, to_help

_CLEAR = 2  # standard errors


def verdict(summary: xr.Dataset) -> list[str]:
    lines = this_week(summary) if "state" in summary else []  # no upgrade can recover states
    if "theta" not in summary:
        return [*lines, *settings(summary)["findings"]]
    lines.append(ClassGain.of_summary(summary).headline())
    topics = _topics(summary)
    if len(weak := topics["topic"][topics["reading"] == "weaker"]):
        lines.append(f"The class is weaker than its level suggests in: {listed(weak)}.")
    return lines


def sections(summary: xr.Dataset) -> list[Section]:
    people = _people_sections(summary) if "state" in summary else []
    if "theta" not in summary:
        return [*people, _participation_section(summary)]
    level = settings(summary)["level"]
    gain = ClassGain.of_summary(summary)
    return [
        *people,
        Section(
            "The class's curve and gain",
            f"The band is the curve's {level:.0%} interval. Theta is on the bank's scale, where the "
            "students who calibrated it have a mean of 0 and an SD of 1.",
            plot_curve,
            points=gain.findings,
        ),
        *_topic_sections(summary),
        _participation_section(summary),
        *([] if people else flagged_sections(gain)),
        paths_section(summary, level),
    ]


def _name_first(table: pd.DataFrame) -> pd.DataFrame:
    """Put the students' names first, or drop that column if the roster had none."""
    if not table["name"].astype(bool).any():
        return table.drop(columns="name")
    others = table.columns.drop(["name", "student"])
    return table[["name", "student", *others]].rename(columns={"student": "id"})


def _people_sections(summary: xr.Dataset) -> list[Section]:
    found = []
    if len(waiting := not_done(sittings_of(summary))):
        columns = ["student", "name", "test", "state", "answered"]
        found.append(
            Section("Who has not started or finished", table=_name_first(waiting[columns]))
        )
    if len(students := to_help(summary)):
        text = (
            "The lowest comes first. Low is probably at the Beginning level, or in the class's lowest "
            "quarter and not clearly Proficient. Falling behind is against the rest of the class. "
            "Short tests can mislead, so take each as a reason to ask."
        )
        table = _name_first(students.drop(columns="theta"))
        found.append(Section("Who may need help", text, table=table))
    return found


def _participation_section(summary: xr.Dataset) -> Section:
    if "state" not in summary:
        columns = ["date", "open", "finished", "unfinished", "not_started"]
        return Section("Participation", table=table_of(summary[columns]))
    table = pd.DataFrame({"test": summary["given"], "date": summary["given_date"]})
    for state in State:
        count = (summary["state"] == state.value).sum("student").to_numpy()
        if count.any() or state == State.FINISHED:
            table["joined later" if state == State.NOT_ENROLLED else state.value] = count
    return Section("Participation", table=table)


def _topics(summary: xr.Dataset) -> pd.DataFrame:
    """The largest shortfall comes first."""
    groups = table_of(summary[["answers", "share_right", "share_expected", "share_se"]])
    shortfall = groups["share_expected"] - groups["share_right"]
    z = shortfall / groups["share_se"]
    table = pd.DataFrame(
        {
            "topic": groups["group"],
            "reading": np.select([z > _CLEAR, z < -_CLEAR], ["weaker", "stronger"], "as expected"),
            "shortfall, points": (100 * shortfall).round().astype(int),
            "% right": (100 * groups["share_right"]).round().astype(int),
            "% expected": (100 * groups["share_expected"]).round().astype(int),
            "answers": groups["answers"],
        }
    )
    return table.iloc[np.argsort(-shortfall.to_numpy(), kind="stable")]


def _topic_sections(summary: xr.Dataset) -> list[Section]:
    topics = _topics(summary)
    text = (
        "Students get questions that suit them, so the percent right says little alone. The shortfall "
        "is how far it lies below what their overall level leads us to expect. A topic is called "
        "weaker or stronger only if that is over two standard errors."
    )
    found = [Section("Topics", text, table=topics)] if len(topics) > 1 else []
    if summary.sizes.get("wrong"):
        text = "Each student counts once a question, with their latest answer."
        found.append(
            Section("Wrong options chosen most", text, points=_wrong_options(summary, topics))
        )
    return found


def _wrong_options(summary: xr.Dataset, topics: pd.DataFrame) -> list[str]:
    """A line for each common wrong option, in the order of the topics."""
    table = table_of(summary[[name for name in summary if str(name).startswith("wrong_")]])
    table = table.rename(columns=lambda name: name.removeprefix("wrong_"))
    place = pd.Index(topics["topic"]).get_indexer(table["group"])
    line = Markup("<b>{topic}{item}.</b> {question}<br>{students} of {of} chose {choice}{text}")
    return [
        line.format(
            topic=f"{row.group}, " if len(topics) > 1 else "",
            item=row.item,
            question=as_html(row.question),
            students=row.students,
            of=row.of,
            choice=row.choice,
            text=": " + as_html(row.text) if row.text else "",
        )
        for row in table.iloc[np.argsort(place, kind="stable")].itertuples()
    ]
