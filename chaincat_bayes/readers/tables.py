"""One form for every table that comes in: named columns of text that know their row numbers."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..data.errors import InputError, flag, listed
from ..data.text import as_number, cell_text, folded, heading, is_blank, unguarded
from .sheets import HEAD_ROWS, read_sheet

type Source = str | os.PathLike[str] | pd.DataFrame

ROW_NAMES = "(row names)"  # R and pandas write these under an empty heading

# The headings that each role goes by, best first.
HEADINGS = {
    "student": [
        *(
            "student",
            "studentid",
            "id",
            "studentnumber",
            "studentno",
            "idnumber",
            "sid",
            "userid",
            "personid",
        ),
        *("participantid", "participant", "person", "respondent", "examinee", "subjectid", "user"),
        *("username", "email", "emailaddress", "responseid", "studentname", "fullname", "name"),
    ],
    "item": ["item", "itemid", "itemname", "question", "questionid"],
    "response": ["response", "resp", "correct", "answer", "score"],
    "test": ["test", "wave", "occasion", "week", "quiz", "timepoint"],
    "class": [
        *("class", "section", "classid", "sectionid", "classnumber", "sectionnumber", "sectionno"),
        *("classname", "sectionname", "classsection", "coursesection"),
    ],
    "date": ["date", "testdate", "timestamp", "datetime", "submitted"],
    "rt": ["rt", "responsetime", "seconds", "latency"],
    "key": ["key", "answerkey", "correctanswer", "answer", "correct"],
    "group": ["group", "content", "contentgroup", "contentarea", "topic"],
}


@dataclass(frozen=True)
class Table:
    name: str
    cells: pd.DataFrame  # categorical text; the index holds row numbers for messages

    def error(self, message: str) -> InputError:
        return InputError(f"{self.name}: {message}")

    def rows(self, where: ArrayLike) -> str:
        numbers = self.cells.index[np.asarray(where)].unique()
        return f"row{'s' if len(numbers) > 1 else ''} {listed(numbers)}"

    def find(self, *headings: str) -> str | None:
        """The column with the first of these headings that is present."""
        present = {heading(column): column for column in self.cells.columns[::-1]}
        return next((present[name] for name in headings if name in present), None)

    def column(self, role: str, named: str | None = None) -> str | None:
        """The column that plays a role, by its usual headings or by the user's word."""
        if named is None:
            return self.find(*HEADINGS.get(role, [role]))
        if (found := self.find(heading(named))) is None:
            raise self.error(
                f"{flag(role + '_column')} names {named!r}, but the columns are "
                f"{listed(self.cells.columns, 12)}."
            )
        return found

    def require(self, role: str, named: str | None = None, *, nameable: bool = False) -> str:
        if (found := self.column(role, named)) is None:
            option = f", or name it with {flag(role + '_column')}" if nameable else ""
            raise self.error(
                f"no column {role!r} among {listed(self.cells.columns, 12)}. Add that heading{option}."
            )
        return found

    def apply(
        self, column: str, function: Callable[[str], object], dtype: type = object
    ) -> NDArray[Any]:
        """A function of each cell, computed once for each distinct text."""
        values = self.cells[column].cat
        return np.array([function(text) for text in values.categories], dtype)[values.codes]

    def labels(self, column: str) -> NDArray[np.object_]:
        """A column of names, none of them empty."""
        if (empty := self.apply(column, lambda text: not text, bool)).any():
            raise self.error(
                f"column {column} is empty in {self.rows(empty)}. Fill or delete them."
            )
        return self.apply(column, str)

    def check_ids(self, column: str) -> None:
        mangled = self.apply(
            column, lambda text: bool(re.fullmatch(r"\d[.,]\d+E\+\d+", text)), bool
        )
        if mangled.any():
            raise self.error(
                f"a spreadsheet has rounded the id in {self.rows(mangled)} to "
                f"{self.cells[column][mangled].iloc[0]}. Export it again with column {column} as text."
            )

    def unique_labels(self, column: str) -> NDArray[np.object_]:
        labels = self.labels(column)
        if (again := pd.Index(labels).duplicated()).any():
            first = labels[again][0]
            raise self.error(
                f"{first} is in column {column} more than once, in {self.rows(labels == first)}. "
                "Keep one row for it."
            )
        return labels

    def numbers(self, column: str, blank: float = np.nan) -> NDArray[np.float64]:
        values = self.apply(
            column, lambda text: blank if is_blank(text) else as_number(text), float
        )
        if (bad := ~np.isfinite(values)).any():
            raise self.error(
                f"column {column} needs a number in {self.rows(bad)}, "
                f"not {self.cells[column][bad].iloc[0][:40]!r}."
            )
        return values


def read_table(source: Source, what: str, headings: Sequence[str] = ()) -> Table:
    """Read a file or DataFrame. `headings` tell the header from any title rows above it."""
    if isinstance(source, pd.DataFrame):
        name = f"The {what} table"
        cells = _from_frame(source)
    elif isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        cells = _below_header(name, _as_text(read_sheet(name), unguarded), headings)
    else:
        raise InputError(f"The {what} must be a file or a DataFrame, not {type(source).__name__}.")
    if cells.empty:
        raise InputError(f"{name} has no rows of data. Check that it is the {what} table.")
    if len(again := cells.columns[cells.columns.map(folded).duplicated()]):
        raise InputError(f"{name}: more than one column is headed {again[0]!r}. Rename one.")
    return Table(name, cells)


def read_pairs(source: Source | Mapping[Any, Any], role: str) -> tuple[Table, str, str]:
    """A table of `item` and one value, with the names of those two columns."""
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["item", role]).explode(role)
    table = read_table(source, role, HEADINGS["item"] + HEADINGS[role])
    item = table.column("item") or table.find(heading(ROW_NAMES)) or table.require("item")
    return table, item, table.require(role)


def _as_text(cells: pd.DataFrame, finish: Callable[[str], str] = str) -> pd.DataFrame:
    columns = {}
    for place in range(cells.shape[1]):
        codes, values = pd.factorize(cells.iloc[:, place], use_na_sentinel=False)
        merged, texts = pd.factorize(np.array([finish(cell_text(v)) for v in values], object))
        columns[place] = pd.Categorical.from_codes(merged[codes], pd.Index(texts, dtype=object))
    return pd.DataFrame(columns, index=cells.index)


def _from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        names = [n if n and n not in frame.columns else ROW_NAMES for n in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    cells = _as_text(frame).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return cells.set_axis([cell_text(name) for name in frame.columns], axis=1)


def _below_header(name: str, cells: pd.DataFrame, headings: Sequence[str]) -> pd.DataFrame:
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if cells.empty:
        return cells
    head = cells.iloc[:HEAD_ROWS].to_numpy()
    at = _header_row(head, headings)
    names = list(head[at])
    # A Qualtrics export puts the questions' text, then their import ids, under the header.
    skipped = 2 if at + 2 < len(head) and "ImportId" in "".join(head[at + 2]) else 0
    body = cells.iloc[at + 1 + skipped :]
    body = body[~(body == names).all(axis=1)]  # the header again, where files were joined
    used = (body != "").any(axis=0).to_numpy() | (head[at] != "")
    body = body.loc[:, used]
    names = list(head[at][used])
    if all(text in ("0", "1", "") for text in names[1:]) and len(set(names)) < len(names) > 2:
        raise InputError(f"{name}: row {cells.index[at]} holds answers. Add a header row above it.")
    names[0] = names[0] or ROW_NAMES
    if "" in names and len(body):
        rows = body.index[body.iloc[:, names.index("")] != ""]
        raise InputError(
            f"{name}: column {body.columns[names.index('')] + 1} has no heading, but has a value in "
            f"row {listed(rows, 3)}. Add a heading, or look for an extra delimiter in that row."
        )
    return _as_text(body).set_axis(names, axis=1)


def _header_row(head: NDArray[np.object_], headings: Sequence[str]) -> int:
    widths = (head != "").sum(axis=1)
    known = np.array([sum(heading(text) in headings for text in row) for row in head[:20]])
    if known.max() >= 2:
        return int(known.argmax())
    return int(np.argmax(widths >= min(widths.max(), max(2, 0.7 * widths.max()))))
