"""Google Forms: a quiz's CSV file, which has the marks, or its linked Sheet, which does not."""

from collections.abc import Sequence

from ...data.text import as_number, heading
from ..headers import plain_name
from ..tables import Table
from .layout import Export, Question, has, id_question, named_by_text


def is_quiz(headings: Sequence[str]) -> bool:
    return has(headings, "timestamp", "totalscore", r".+feedback\d*")


def read_quiz(table: Table) -> Export:
    """Each question is followed by its [Score], such as 1.00 / 1, and its [Feedback]."""
    columns = list(table.cells)
    places = [k for k, column in enumerate(columns) if "[Score]" in column]
    names = named_by_text([plain_name(columns[k - 1]) for k in places])
    questions = []
    for name, place in zip(names, places, strict=True):
        out_of = table.apply(
            columns[place], lambda text: as_number(text.partition("/")[2].strip()), float
        )
        possible = max(out_of[out_of >= 0], default=0.0)
        questions.append(Question(name, columns[place - 1], columns[place], possible))
    table = table.without(*(heading(column) for column in columns if "[Feedback]" in column))
    return Export(table, _ids(table), questions=questions, time=table.find("timestamp"))


def is_sheet(headings: Sequence[str]) -> bool:
    return headings[0] == "timestamp" and has(headings[1:3], "score|emailaddress|username")


def read_sheet(table: Table) -> Export:
    return Export(table, _ids(table), time=table.find("timestamp"))


def _ids(table: Table) -> list[str | None]:
    return [id_question(table), table.find("emailaddress", "username", "email")]
