"""Gradescope: the student responses of a bubble sheet, or any assignment's grades."""

import re
from collections.abc import Sequence

from ...data.text import as_number, heading
from ..tables.table import Table
from .layout import Export, Question, has, has_most, named_by_text, numbered_columns

# The heading is 1: Title (2.0 pts), which R makes X1..Title..2.0.pts.
_SCORE = re.compile(
    r"X?([\d.]+?)(?:: ?|\.\.)(.*?)(?: ?\(|\.\.)(\d[\d.,]*)[ .]pts?[).]", re.DOTALL | re.IGNORECASE
)


def recognises(headings: Sequence[str]) -> bool:
    return has(headings, r"question\d+score|x?\d.*pts?") and has_most(
        headings, "totalscore", "maxpoints", "status"
    )


def read(table: Table) -> Export:
    scores = numbered_columns(table, r"question(\d+)score")
    weights = numbered_columns(table, r"question(\d+)weight")
    chosen = numbered_columns(table, r"question(\d+)studentresponses?")
    if chosen and chosen.keys() != scores.keys():  # without its choices, a blank would be wrong
        raise KeyError("a question's responses")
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
