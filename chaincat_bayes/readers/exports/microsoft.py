"""Microsoft Forms: a quiz's workbook. Its ID only counts the rows."""

from collections.abc import Sequence

from ..tables.headers import plain_name
from ..tables.table import Table
from .layout import Export, Question, columns_about, has, has_most, id_question, named_by_text


def recognises(headings: Sequence[str]) -> bool:
    times = ("starttime", "completiontime")
    is_quiz = has(headings, "points.+", "feedback.+") and has(headings, "|".join(times))
    return is_quiz or (
        has(headings, "completiontime") and has_most(headings, "id", *times, "email", "name")
    )


def read(table: Table) -> Export:
    """In a quiz, each question also has `Points - ...` and `Feedback - ...`."""
    points = columns_about(table, r"Points(?:[ _]*[-_][ _]*|\.\.\.)(.+)")
    names = named_by_text(list(map(plain_name, points)))
    questions = [
        Question(name, *columns) for name, columns in zip(names, points.items(), strict=True)
    ]
    feedback = columns_about(table, r"Feedback(?:\s*-\s*|\.\.\.)(.+)")
    table = Table(table.name, table.cells.drop(columns=list(feedback.values())))
    table = table.without("id", "quizfeedback")
    email = table.find("email")
    is_anonymous = table.holds(email, "anonymous").any()
    return Export(
        table,
        ids=[id_question(table), None if is_anonymous else email],
        questions=questions or None,
        about=list(filter(None, map(table.find, ("starttime", "completiontime")))),
        time=table.find("completiontime"),
    )
