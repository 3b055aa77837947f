"""Points for taking part, in the layouts that learning platforms import. No mark has a say in them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data.errors import check_choice, check_number
from ..data.text import heading
from ..readers.logs.log import stored_log
from ..readers.logs.roster import name_in
from ..store.record import Record


class _Layout(NamedTuple):
    columns: tuple[str, ...]  # that say who a student is
    ids: str  # the one that holds the course's ids, unless the roster had them under another
    points: str  # the heading, with the course's title and the points possible


_LAYOUTS = {
    "canvas": _Layout(
        ("Student", "ID", "SIS User ID", "SIS Login ID", "Section"), "SIS User ID", "{title}"
    ),
    "moodle": _Layout(("ID number", "Email address", "Username"), "ID number", "{title}"),
    "blackboard": _Layout(
        ("Last Name", "First Name", "Username", "Student ID"), "Username", "{title}"
    ),
    "brightspace": _Layout(
        ("OrgDefinedId", "Username"),
        "OrgDefinedId",
        "{title} Points Grade <Numeric MaxPoints:{possible:g}>",
    ),
}
PLATFORMS = tuple(_LAYOUTS)
_SAME_HEADINGS = {"email": "emailaddress", "surname": "lastname"}


def _plain(column: str) -> str:
    return _SAME_HEADINGS.get(heading(column), heading(column))


def _tests_finished(record: Record) -> list[int]:
    """By enrolled student. A rushed test does not count, even while it is still open."""
    rushed = stored_log(record, "The course").rushed
    counts = []
    for student in record.enrolled():
        is_finished = np.array([each.is_finished for each in record.sittings(student)], bool)
        if rushed is not None:
            is_finished &= ~rushed[student]
        counts.append(int(is_finished.sum()))
    return counts


def _who(record: Record, layout: _Layout) -> pd.DataFrame:
    """The layout's columns, from the roster's."""
    enrolled = record.enrolled()
    details = record.details()
    rosters = [{_plain(name): text for name, text in details[k].items()} for k in enrolled]
    table = pd.DataFrame(
        {column: [each.get(_plain(column), "") for each in rosters] for column in layout.columns}
    )
    by_heading = {_plain(column): column for column in layout.columns}
    id_heading = _plain(record.setting("id_heading"))
    # Canvas's Student holds names. Its ID is Canvas's own, which no plain roster's `id` is.
    is_from_canvas = any("sisloginid" in each or "section" in each for each in rosters)
    if id_heading == "student" or (id_heading == "id" and not is_from_canvas):
        id_heading = ""
    id_column = by_heading.get(id_heading, layout.ids)
    if id_heading in by_heading or not table[id_column].any():
        table[id_column] = list(enrolled.values())
    if "Student" in table:
        table["Student"] = [name_in(details[k]) or name for k, name in enrolled.items()]
    return table


def grades(record: Record, tests: int, platform: str | None, points: float) -> pd.DataFrame:
    check_number("points", points, 0.01, 1000)
    finished = np.array(_tests_finished(record), int)
    if platform is None:
        students = list(record.enrolled().values())
        return pd.DataFrame(
            {"student": students, "tests_finished": finished, "points": points * finished}
        )
    check_choice("for", platform.lower(), PLATFORMS)
    layout = _LAYOUTS[platform.lower()]
    table = _who(record, layout)
    column = layout.points.format(title=record.setting("title"), possible=points * tests)
    table.insert(len(table.columns), column, points * finished, allow_duplicates=True)
    if layout is _LAYOUTS["canvas"]:
        possible = pd.DataFrame([["Points Possible", "", "", "", "", points * tests]])
        return pd.concat([possible.set_axis(table.columns, axis=1), table], ignore_index=True)
    if layout is _LAYOUTS["brightspace"]:
        table["End-of-Line Indicator"] = "#"
    return table.loc[:, (table != "").any() | table.empty]
