"""Brightspace: a quiz's attempt details, and the gradebook as a roster."""

from collections.abc import Sequence

import pandas as pd

from ..tables.table import Table
from .layout import Export, by_question, first_of_each, has, has_most

_OF_ANSWERS = (
    *("section", "q", "qtype", "qtitle", "qtext", "bonus", "difficulty"),
    *("answer", "answermatch", "score", "outof"),
)


def is_quiz(headings: Sequence[str]) -> bool:
    return has_most(headings, "attempt", "q", "qtype", "qtitle", "qtext", "answermatch", "outof")


def read_quiz(table: Table) -> Export:
    """It has a row for each attempt, question and option. `Section #` is a part of the quiz."""
    ids = [table.find("orgdefinedid"), table.find("username")]
    attempt = table.require("attempt")
    by_attempt = table.cells.groupby([*filter(None, ids), attempt], sort=False)
    people, row = first_of_each(table.without(*_OF_ANSWERS), by_attempt.ngroup())
    found = {name: table.find(name) for name in _OF_ANSWERS}
    if not all(found[name] for name in ("q", "qtext", "answer", "answermatch", "score", "outof")):
        raise KeyError("a column of the answers")
    rows = pd.DataFrame({name: table.cells[c] if c else "" for name, c in found.items()})
    rows = rows.astype(object).assign(row=row)

    is_checked = table.holds(found["answermatch"], "checked")
    is_choice = is_checked | table.holds(found["answermatch"], "unchecked")
    # Any other kind of question has the student's own text in one of the two columns.
    typed = (rows["answer"] + " " + rows["answermatch"]).str.strip()
    rows["chosen"] = rows["answer"].where(is_checked, typed.mask(is_choice, ""))
    question = ["row", "section", "q"]
    answers = rows.drop_duplicates(question).set_index(question)
    answers["chosen"] = rows[rows["chosen"] != ""].groupby(question)["chosen"].agg("; ".join)
    answers = answers.reset_index().rename(columns={"score": "points", "outof": "possible"})
    answers["place"] = answers.groupby("row").cumcount()
    answers["text"] = answers["qtitle"] + " " + answers["qtext"]

    wide, questions = by_question(people, answers)
    is_open = wide.holds(wide.find("attemptend"), "")
    return Export(wide, ids, questions=questions, finished=~is_open, attempt=attempt)


def is_gradebook(headings: Sequence[str]) -> bool:
    return has(headings, "orgdefinedid|username", "endoflineindicator")


def read_gradebook(table: Table) -> Export:
    """It puts # before each id."""
    ids = [table.find("orgdefinedid"), table.find("username")]
    cells = table.without("endoflineindicator").cells.copy()
    for column in filter(None, ids):
        cells[column] = pd.Categorical(table.apply(column, lambda text: text.removeprefix("#")))
    return Export(Table(table.name, cells), ids)
