"""Moodle: a quiz's Grades report, or its Responses report."""

import re
from collections.abc import Sequence

import pandas as pd

from ...data.text import as_number
from ..tables.table import Table
from .layout import Export, Question, by_question, has, has_most, numbered_columns

# R turns the spaces and the slash of Q. 1 /1.00 into dots.
_GRADE = re.compile(r"Q[. ]*(\d+)(?: ?/ ?|\.\.)([\d.,]+)", re.IGNORECASE)
_FINISHED = ("finished", "submitted")
_UNFINISHED = ("inprogress", "overdue", "neversubmitted", "abandoned", "notstarted", "")


def recognises(headings: Sequence[str]) -> bool:
    own = ("state|status", r"grade\d+", "started(on)?", "completed", "timetaken|duration")
    return has(headings, r"q\d{4,}|response\d+") and has_most(headings, *own)


def read(table: Table) -> Export:
    graded = filter(None, map(_GRADE.fullmatch, table.cells))
    questions = [
        Question(f"Q{match[1]}", points=match[0], possible=as_number(match[2])) for match in graded
    ]
    if not questions:
        table, questions = _responses(table)
    state = table.find("state", "status")
    if state is None:  # without it, an unfinished attempt would pass for a poor one
        raise KeyError("state")
    if (unknown := ~table.holds(state, *_FINISHED, *_UNFINISHED)).any():
        raise table.error(
            f"column {state} does not say whether the attempt in {table.rows(unknown)} is Finished. "
            "Export it with Moodle in English."
        )
    return Export(
        table,
        ids=[table.find(name) for name in ("idnumber", "emailaddress", "username")],
        questions=questions,
        blanks=["-"],
        strangers={"an average": ~table.filled(state)},
        finished=table.holds(state, *_FINISHED),
        time=table.find("startedon", "started"),
        total=next(iter(numbered_columns(table, r"grade(\d+)").values()), None),
    )


def _stem(text: str) -> str:
    """A question's text ends with `: one; two; three`, in the order in which this student saw them."""
    stem, *rest = re.split(r":\s(?!.*:\s)", text, maxsplit=1, flags=re.DOTALL)
    return (stem if rest and ";" in rest[0] else text).strip().strip("-")


def _responses(table: Table) -> tuple[Table, list[Question]]:
    texts = numbered_columns(table, r"question(\d+)")
    chosen = numbered_columns(table, r"response(\d+)")
    right = numbered_columns(table, r"rightanswer(\d+)")
    stems = {place: table.apply(column, _stem) for place, column in texts.items()}
    if all(len(set(own) - {""}) <= 1 for own in stems.values()):
        questions = [Question(f"Q{k}", chosen[k], right_answer=right.get(k)) for k in chosen]
        return Table(table.name, table.cells.drop(columns=list(texts.values()))), questions

    # Some places hold a question that is drawn at random.
    parts = []
    for place, column in chosen.items():
        part = pd.DataFrame({"place": place, "text": stems[place], "chosen": table.cells[column]})
        parts.append(part.assign(right_answer=table.cells[right[place]]) if right else part)
    answers = pd.concat(parts).reset_index(names="row").query("text != ''")
    people = table.cells.drop(columns=[*texts.values(), *chosen.values(), *right.values()])
    return by_question(Table(table.name, people), answers)
