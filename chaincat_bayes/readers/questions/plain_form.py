"""Questions as the one table that every part of the package reads back unchanged."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ...data.questions.question import Question
from ..tables.table import Source
from .sources import questions_in
from .table import IMAGE_HEADINGS, joined_choices, questions_for, read_groups


def plain_form(
    items: Sequence[str], questions: Sequence[Question], keys: Sequence[str], groups: Sequence[str]
) -> pd.DataFrame:
    """A question whose choices hold a bar has them in the columns A, B, C, ... It has no images."""
    rows = []
    for item, question, key, group in zip(items, questions, keys, groups, strict=True):
        texts = list(question.choices.values())
        choices = joined_choices(texts) if any(texts) else str(len(texts))
        row = {"item": item, "key": "|".join(key), "text": question.text}
        row |= {"choices": choices or "", "group": group}
        rows.append(row if choices else row | question.choices)
    return pd.DataFrame(rows).fillna("")


def read_questions(source: Source) -> pd.DataFrame:
    """Read a table of questions, or a file of GIFT, Aiken, Moodle XML or Canvas's QTI.

    It warns of each question that is left out. docs/questions.md has the formats.

    Returns:
        The table `item,key,text,choices,group`, which a course takes. A plain table's `image`, `alt`
        and `difficulty` are kept.
    """
    table = questions_in(source)
    items = list(table.unique_labels(table.require("item")))
    questions, keys = questions_for(table, items)
    found = plain_form(items, questions, keys, read_groups(table, items))
    if any(question.image for question in questions):
        folder = Path(table.name).parent
        column = str(table.find(*IMAGE_HEADINGS))
        found["image"] = table.apply(column, lambda name: name and str((folder / name).resolve()))
        found["alt"] = [question.image_text for question in questions]
    if difficulty := table.find("difficulty"):
        found["difficulty"] = table.apply(difficulty, str)
    return found
