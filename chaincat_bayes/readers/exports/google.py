"""Google Forms: a quiz's CSV file, which has the marks, or its linked Sheet, which does not."""

from collections.abc import Sequence

from ...data.text import as_number
from ..tables.headers import plain_name
from ..tables.table import Table
from .layout import Export, Question, columns_about, has, id_question, named_by_text


def is_quiz(headings: Sequence[str]) -> bool:
    return has(headings, "timestamp|totalscore", r".+score\d*", r".+feedback\d*")


def read_quiz(table: Table) -> Export:
    """Each question is followed by its [Score], such as 1.00 / 1, and its [Feedback]."""
    scores = columns_about(table, r"(.*?)(?:\s*\[Score\]|\.\.Score\.)")
    questions = []
    for name, chosen in zip(named_by_text(list(map(plain_name, scores))), scores, strict=True):
        out_of = table.apply(scores[chosen], _points_possible, float)
        questions.append(
            Question(name, chosen, scores[chosen], max(out_of[out_of >= 0], default=0.0))
        )
    feedback = columns_about(table, r"(.*?)(?:\s*\[Feedback\]|\.\.Feedback\.)")
    table = Table(table.name, table.cells.drop(columns=list(feedback.values())))
    return Export(
        table, _ids(table), table.find("name"), questions=questions, time=table.find("timestamp")
    )


def _points_possible(score: str) -> float:
    return as_number(score.partition("/")[2].strip())


def is_sheet(headings: Sequence[str]) -> bool:
    return (
        headings[0] == "timestamp"
        and "score" in headings[1:3]
        and not has(headings, "item|question")
    )


def read_sheet(table: Table) -> Export:
    return Export(table, _ids(table), table.find("name"), time=table.find("timestamp"))


def _ids(table: Table) -> list[str | None]:
    return [id_question(table), table.find("emailaddress", "username", "email")]
