"""ZipGrade: the full CSV file, with student responses."""

from collections.abc import Sequence

from ..tables import Table
from .layout import Export, Question, has, numbered_columns


def recognises(headings: Sequence[str]) -> bool:
    return has(headings, "stu1", "(pri)?key1", "points1")


def read(table: Table) -> Export:
    """Question n has the columns Stu n, PriKey n, Points n and Mark n."""
    chosen = numbered_columns(table, r"stu(\d+)")
    points = numbered_columns(table, r"points(\d+)")
    questions = [Question(f"Q{number}", chosen[number], points[number]) for number in chosen]
    spare = (f"{word}{number}" for word in ("prikey", "key", "mark") for number in chosen)
    table = table.without(*spare).renamed("quizclass", "class")
    ids = [table.find("studentid", "zipgradeid"), table.find("customid", "externalid")]
    if ids[0]:  # a sheet with no number has 0
        table = table.emptied(table.holds(ids[0], "0"), [ids[0]])
    return Export(table, ids, questions=questions, version=table.find("keyversion"))
