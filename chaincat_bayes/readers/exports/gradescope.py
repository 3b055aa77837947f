"""Gradescope: the student responses of a bubble sheet, or any assignment's grades."""

import re
from collections.abc import Sequence

from ...data.text import as_number, heading
from ..tables import Table
from .layout import Export, Question, has, named_by_text, numbered_columns

_SCORE = re.compile(r"([\d.]+): ?(.*?) ?\(([\d.,]+) pts?\)", re.DOTALL | re.IGNORECASE)


def recognises(headings: Sequence[str]) -> bool:
    return has(headings, "totalscore", "maxpoints", "status", r"question1score|\d.*pts?")


def read(table: Table) -> Export:
    scores = numbered_columns(table, r"question(\d+)score")
    weights = numbered_columns(table, r"question(\d+)weight")
    chosen = numbered_columns(table, r"question(\d+)studentresponses?")
    questions = [Question(f"Q{k}", chosen.get(k), scores[k], weights.get(k)) for k in scores]

    matches = list(filter(None, map(_SCORE.fullmatch, table.cells)))
    titles = [
        f"Q{match[1]}" if re.fullmatch(r"(q|question)?\d*", heading(match[2])) else match[2]
        for match in matches
    ]
    for name, match in zip(named_by_text(titles), matches, strict=True):
        questions.append(Question(name, points=match[0], possible=as_number(match[3])))

    table = table.without(*(f"question{number}correctresponse" for number in scores))
    return Export(
        table.renamed("sections", "section"),
        ids=[table.find("sid", "studentid"), table.find("email")],
        questions=questions,
        blanks=["--"],
        finished=~table.holds(table.find("status"), "missing"),
        version=table.find("version"),
    )
