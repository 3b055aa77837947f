"""Layouts of research data: counts of patterns, and the Item Response Warehouse."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...data.responses import MAX_CELLS, MAX_STUDENTS
from ...data.text import as_number, heading
from ..tables.table import HEADINGS, Table
from .layout import Export, has

_COUNTS = ("freq", "freqs", "frequency", "count", "counts", "n", "nobs")


def is_patterns(headings: Sequence[str]) -> bool:
    return bool(set(headings) & set(_COUNTS)) and not set(headings) & {
        *HEADINGS["student"],
        *HEADINGS["item"],
    }


def read_patterns(table: Table) -> Export | None:
    """Each row stands for as many students as its count says. None, if the column is no count."""
    column = str(table.find(*_COUNTS))
    counts = table.apply(column, as_number, float)
    table = table.without(*_COUNTS)
    is_sound = not ((counts % 1).any() or (counts < 0).any() or table.cells.duplicated().any())
    if not heading(column).startswith("freq"):  # it may number the rows, or be a total or an item
        right = sum(table.holds(each, "1") for each in table.cells)
        is_other = counts.max() <= 1 or (np.diff(counts) == 1).all() or (counts == right).all()
        if is_other or not is_sound or (table.cells.nunique() == len(counts)).any():
            return None
    elif not is_sound:
        raise table.error(
            f"column {column} seems to count the students who gave each pattern, but its numbers are "
            "not whole or a pattern has several rows. If each row is one student, add a column `id`."
        )
    if counts.sum() > min(MAX_STUDENTS, MAX_CELLS / table.cells.shape[1]):
        raise table.error(f"column {column} counts {counts.sum():,.0f} students, past the limit.")
    students = table.cells.iloc[np.repeat(np.arange(len(counts)), counts.astype(int))]
    remark = f"Each row stands for as many students as its {column} says."
    return Export(Table(table.name, students), remarks=[remark])


def is_warehouse(headings: Sequence[str]) -> bool:
    return has(headings, "id", "item", "resp", "date")


def read_warehouse(table: Table) -> Export:
    """A `date` is in seconds: since 1970, or since the first answer. Only gaps matter."""
    date = table.require("date")
    seconds = table.apply(date, as_number, float)
    if not (seconds == 0).any():
        return Export(table)
    days = pd.Series(pd.to_datetime(seconds // 86_400, unit="D").astype(str)).fillna("")
    cells = table.cells.assign(**{date: pd.Categorical(days)})
    return Export(
        Table(table.name, cells), remarks=[f"Column {date} counts from the first answer."]
    )
