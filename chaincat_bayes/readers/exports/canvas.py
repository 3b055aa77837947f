"""Canvas: the Student Analysis of a Classic Quiz or a New Quiz, and the gradebook as a roster."""

import re
from collections.abc import Sequence

import numpy as np

from ...data.attendance import Flags
from ...data.text import as_number, heading
from ..tables.headers import plain_name
from ..tables.table import Table, counts_of
from .layout import Export, Question, has, has_most, named_by_text

_QUESTION_ID = re.compile(r"^(\d+:|X\d+\.\.)")  # the second is R's spelling


def is_classic(headings: Sequence[str]) -> bool:
    own = ("ncorrect", "nincorrect", "score", "sisid", "sectionid", "submitted", "attempt")
    return has(headings, "ncorrect|nincorrect", r"x?\d+\D.*") and has_most(headings, *own)


def read_classic(table: Table) -> Export:
    """A question is headed `id: text`, and the next column by its points."""
    columns = list(table.cells)
    places = [k for k, column in enumerate(columns[:-1]) if _QUESTION_ID.match(column)]
    names = named_by_text([_QUESTION_ID.sub("", columns[k]) for k in places])
    questions = []
    for name, place in zip(names, places, strict=True):
        points = columns[place + 1]
        # pandas heads a second 1.0 as 1.0.1.
        possible = as_number(
            re.sub(r"(?<=\d)(\.\d+)\.\d+$", r"\1", plain_name(points).removeprefix("X"))
        )
        if np.isnan(possible):
            raise KeyError(points)
        # In a question group the heading is not what a right answer earns.
        earned = {
            as_number(text) for text in counts_of(table.columns[points]) if as_number(text) > 0
        }
        questions.append(
            Question(name, columns[place], points, min(earned) if len(earned) == 1 else possible)
        )
    return _export(table.without("sectionid", "sectionsisid"), questions)


def is_new(headings: Sequence[str]) -> bool:
    return has(headings, "itemid", "itemtype", "earnedpoints")


def read_new(table: Table) -> Export:
    """A question has the columns ItemID, ItemType, its text, EarnedPoints and Status."""
    columns = list(table.cells)
    places = [k for k, column in enumerate(columns) if heading(column).startswith("earnedpoints")]
    if not all(heading(columns[place - 2]).startswith("itemtype") for place in places):
        raise KeyError("ItemType")
    names = named_by_text([plain_name(columns[k - 1]) for k in places])
    questions = [
        Question(name, columns[place - 1], columns[place])
        for name, place in zip(names, places, strict=True)
    ]
    for place in places:
        status = columns[min(place + 1, len(columns) - 1)]
        if (is_pending := table.holds(status, "notgraded", "needsgrading", "pending")).any():
            table = table.emptied(is_pending, [columns[place]])
    spare = [
        column
        for column in columns
        if re.fullmatch(r"(itemid|itemtype|status)\d*", heading(column))
    ]
    table = table.without("sectionids", "sectionsisids", *map(heading, spare))
    return _export(table.renamed("sectionnames", "section"), questions)


def _is_test_student(table: Table, column: str | None) -> Flags:
    if column is None:
        return np.zeros(len(table.cells), bool)
    return table.apply(column, ("Test Student", "Student, Test").__contains__, bool)


def _export(table: Table, questions: list[Question]) -> Export:
    return Export(
        table,
        ids=[table.find("sisid"), table.find("id")],
        questions=questions,
        strangers={"the test student": _is_test_student(table, table.find("name"))},
        attempt=table.find("attempt"),
        time=table.find("submitted"),
    )


def is_gradebook(headings: Sequence[str]) -> bool:
    return has(headings, "student|lastname", "id", "sisuserid|sisloginid|currentscore|finalscore")


def read_gradebook(table: Table) -> Export:
    strangers = {
        "no student's": table.holds(table.find("id"), ""),  # as is that of the points possible
        "the test student": _is_test_student(table, table.find("student")),
    }
    ids = [table.find(name) for name in ("sisuserid", "sisloginid", "id")]
    return Export(table, ids, strangers=strangers)
