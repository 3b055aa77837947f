"""ZipGrade: the full CSV file, with student responses."""

from collections.abc import Sequence

from ...data.text import as_number
from ..tables.table import Table
from .layout import Export, Question, has, numbered_columns


def recognises(headings: Sequence[str]) -> bool:
    return has(headings, r"stu\d+", r"(pri)?key\d+|mark\d+", r"points\d+")


def read(table: Table) -> Export:
    """Question n has the columns Stu n, PriKey n, Points n and Mark n."""
    chosen = numbered_columns(table, r"stu(\d+)")
    points = numbered_columns(table, r"points(\d+)")
    keys = numbered_columns(table, r"(?:pri)?key(\d+)")
    questions = [
        Question(f"Q{k}", chosen[k], points[k], _possible(table, chosen[k], points[k], keys.get(k)))
        for k in sorted(chosen.keys() | points.keys())
    ]
    spare = (f"{word}{number}" for word in ("prikey", "key", "mark") for number in chosen)
    table = table.without(*spare).renamed("quizclass", "class")
    ids = [table.find("studentid", "zipgradeid"), table.find("customid", "externalid")]
    if ids[0]:  # a sheet with no number has 0
        table = table.emptied(table.holds(ids[0], "0"), [ids[0]])
    return Export(table, ids, questions=questions, version=table.find("keyversion"))


def _possible(table: Table, chosen: str, points: str, key: str | None) -> float | None:
    """A question is worth nothing if its key was chosen, and yet nobody earned anything."""
    if key is None or (table.apply(points, as_number, float) > 0).any():
        return None
    chose_key = (table.apply(chosen, str) == table.apply(key, str)) & table.filled(key)
    return 0.0 if chose_key.any() or not table.filled(key).any() else None
