"""Microsoft Forms: a quiz's workbook. Its ID only counts the rows."""

from collections.abc import Sequence

from ...data.text import heading
from ..headers import plain_name
from ..tables import Table
from .layout import Export, Question, has, id_question, named_by_text


def recognises(headings: Sequence[str]) -> bool:
    return list(headings[:3]) == ["id", "starttime", "completiontime"] and has(headings, "email")


def read(table: Table) -> Export:
    """In a quiz, each question is followed by `Points - ...` and `Feedback - ...`."""
    columns = list(table.cells)
    places = [k for k, column in enumerate(columns) if column.startswith("Points - ")]
    names = named_by_text([plain_name(columns[k - 1]) for k in places])
    questions = [
        Question(name, columns[place - 1], columns[place])
        for name, place in zip(names, places, strict=True)
    ]
    feedback = (heading(column) for column in columns if column.startswith("Feedback - "))
    table = table.without("id", "quizfeedback", *feedback)
    email = table.find("email")
    is_anonymous = table.holds(email, "anonymous").any()
    return Export(
        table,
        ids=[id_question(table), None if is_anonymous else email],
        questions=questions or None,
        about=columns[:3],
        time=table.find("completiontime"),
    )
