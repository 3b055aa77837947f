"""Bring a course's answers, however they were saved, to one table with a row an answer."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.errors import InputError, listed
from ..data.responses import Responses
from ..data.text import folded, heading, natural_key
from .columns import split_columns, student_column
from .marking import Marker
from .matching import ONE_FILE_A_TEST
from .schedule import order_of_names, phases_in
from .sheets import MAX_CELLS
from .tables import HEADINGS, Source, Table, read_table

ROLES = ("student", "test", "item", "response")
_ANY_HEADING = [name for role in ROLES for name in HEADINGS[role]]
_ONE_TEST = "1"  # the name of a test that has none

type Sitting = Source | Responses
type Sittings = Sequence[Sitting] | Mapping[Any, Sitting]
type Options = Mapping[str, Any]  # those of `read_log`


class LongTable(NamedTuple):
    """A table with a row an answer, and the headings of its columns."""

    table: Table
    student: str
    test: str
    item: str
    response: str
    date: str | None
    order: Sequence[object] | None = None  # of the tests, if the source gives it
    remarks: tuple[str, ...] = ()


def from_one_table(source: Sitting, marker: Marker, options: Options) -> LongTable:
    """A long table; or a wide one, with a row for each student and test."""
    read = _read(source, "log")
    (table,) = _without_ignored([read], options)
    order = _order_of_categories(source, table.column("test", options.get("test_column")))
    if table.column("item", options.get("item_column")):
        student, test, item, response = (
            table.require(role, options.get(f"{role}_column"), nameable=True) for role in ROLES
        )
        date = table.column("date", options.get("date_column"))
        return LongTable(table, student, test, item, response, date, order)
    cells, remark = _melted(table, marker, options)
    table = Table(table.name, cells.astype("category"))
    date = table.column("date", options.get("date_column"))
    return LongTable(table, "student", "test", "item", "response", date, order, (remark,))


def from_a_file_for_each_test(sources: Sittings, marker: Marker, options: Options) -> LongTable:
    """Each may be wide or long. Their order is given, so they are undated unless told otherwise."""
    by_name = _named(sources, check_order=options.get("test_order") is None)
    tables = [_read(source, f"test {name}") for name, source in by_name.items()]
    parts = []
    remarks = []
    spellings: dict[str, str] = {}
    items: dict[object, str] = {}
    for name, table in zip(by_name, _without_ignored(tables, options), strict=True):
        cells, remark = _one_test(table, marker, options)
        # Files may head one column differently, as `Section` and `section`.
        cells.columns = [spellings.setdefault(heading(column), column) for column in cells]
        cells = cells.loc[:, ~cells.columns.duplicated()].assign(test=name)
        cells["item"] = cells["item"].map(_earlier_spellings(cells["item"], items))
        parts.append(cells.rename(index=lambda row, name=name: f"{row} of test {name}"))
        remarks.append(f"Test {name} is {table.name}. {remark}".strip())
    joined = pd.concat(part.astype(object) for part in parts).fillna("").astype("category")
    table = Table(listed((table.name for table in tables), 4), joined)
    date = options.get("date_column") and table.column("date", options["date_column"])
    return LongTable(table, "student", "test", "item", "response", date, [*by_name], (*remarks,))


def _earlier_spellings(names: pd.Series, known: dict[object, str]) -> dict[str, str]:
    """Each item's name as an earlier file had it, if that differs only as Q01 does from Q1."""
    keys = pd.Series({name: natural_key(folded(name)) for name in names.unique()})
    is_shared = keys.duplicated(keep=False)
    return {
        name: name if is_shared[name] else known.setdefault(key, name) for name, key in keys.items()
    }


def _read(source: Sitting, what: str) -> Table:
    if isinstance(source, Responses):
        marks = pd.DataFrame(source.marks, pd.Index(source.students, name="student"), source.items)
        source = marks.where(marks >= 0).join(
            source.background.drop(columns="student", errors="ignore")
        )
    return read_table(source, what, _ANY_HEADING)


def _without_ignored(tables: Sequence[Table], options: Options) -> list[Table]:
    named = options.get("ignore_columns") or ()
    names = [named] if isinstance(named, str) else list(named)
    for name in names:
        if not any(table.find(heading(name)) for table in tables):
            tables[0].require("ignore", name)
    ignored = set(map(heading, names))
    return [
        Table(table.name, table.cells.loc[:, ~table.cells.columns.map(heading).isin(ignored)])
        for table in tables
    ]


def _order_of_categories(source: Sitting, column: str | None) -> Sequence[object] | None:
    if not isinstance(source, pd.DataFrame) or column not in source:
        return None
    kind = source[column].dtype
    return list(kind.categories) if isinstance(kind, pd.CategoricalDtype) and kind.ordered else None


def _named(sources: Sittings, check_order: bool) -> dict[str, Sitting]:
    """The tests by name. That of ctest_pre.csv, beside ctest_post.csv, is `pre`."""
    if not sources:
        raise InputError("Give a log, or a response file for each test.")
    if isinstance(sources, Mapping):
        return {str(name): source for name, source in sources.items()}
    paths = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError(f"A file is given twice, among {listed(paths)}. Give one for each test.")
    names = _distinctive_parts(paths) if len(paths) == len(sources) else []
    if not all(names) or len(set(map(folded, names))) < len(sources):
        names = [str(number) for number in range(1, len(sources) + 1)]
    if check_order:
        _check_order(names)
    return dict(zip(names, sources, strict=True))


def _check_order(names: Sequence[str]) -> None:
    """A shell's *.csv puts post before pre, which would turn a gain into a loss."""
    remedy = "Give them in the order in which they were sat, or state it with --test-order."
    implied = order_of_names(names)
    if implied and implied != sorted(implied):
        raise InputError(
            f"The files come in the order {listed(names, 20)}, but their names suggest "
            f"{listed((names[place] for place in implied), 20)}. {remedy}"
        )
    phases = [max(found) for found in map(phases_in, names) if found]
    if not implied and phases != sorted(set(phases)):
        raise InputError(
            f"The files {listed(names, 20)} do not go from one pre-test to one post-test. "
            f"{ONE_FILE_A_TEST} {remedy}"
        )


def _distinctive_parts(paths: Sequence[str]) -> list[str]:
    """Each path without the words that all of them begin or end with."""
    stems = [re.sub(r"\.[a-z]{3,4}(?=#|$)", "", path, flags=re.IGNORECASE) for path in paths]
    if len(set(map(os.path.basename, stems))) == len(stems):
        stems = [os.path.basename(stem) for stem in stems]
    words = [re.split(r"[\W_]+", stem) for stem in stems]
    for end in (0, -1):
        while all(words) and len({each[end] for each in words}) == 1:
            for each in words:
                each.pop(end)
    return [" ".join(each) for each in words]


def _one_test(table: Table, marker: Marker, options: Options) -> tuple[pd.DataFrame, str]:
    test = table.column("test", options.get("test_column"))
    if test and table.cells[test].nunique() > 1:
        raise table.error(
            f"column {test} holds several tests. Give such a table alone, or else a file for each "
            "test. If the column means something else, leave it out with --ignore-column."
        )
    if not table.column("item", options.get("item_column")):
        return _melted(table, marker, options)
    roles = {
        table.require(role, options.get(f"{role}_column"), nameable=True): role
        for role in ("student", "item", "response")
    }
    return _by_role(table.cells, roles), ""


def _by_role(cells: pd.DataFrame, roles: Mapping[str, str]) -> pd.DataFrame:
    """With these columns renamed, and without any other that has such a name."""
    kept = [column for column in cells if column in roles or heading(column) not in ROLES]
    return cells[kept].rename(columns=roles)


def _melted(table: Table, marker: Marker, options: Options) -> tuple[pd.DataFrame, str]:
    """A wide table as a long one, and a sentence on which columns were items."""
    student = student_column(table, options.get("student_column"), marker)
    if student is None:
        raise table.error(
            f"no column of ids among {listed(table.cells.columns, 12)}, so its students cannot be "
            "matched across tests. Add one headed `student`, or name it with --student-column."
        )
    table = Table(table.name, table.cells.drop_duplicates())
    test = table.column("test", options.get("test_column"))
    test_of = table.labels(test) if test else np.full(len(table.cells), _ONE_TEST, object)
    _check_one_row_each(table, student, test_of)
    named = [options.get("class_column"), options.get("date_column")]
    background = {
        heading(name) for name in [*named, *options.get("background_columns", ())] if name
    }
    others = [column for column in table.cells if column not in (student, test)]
    candidates = [column for column in others if heading(column) not in background]
    items, _ = split_columns(table, candidates, marker, has_every_item=False)
    left_out = [column for column in others if column not in items]
    if len(table.cells) * len(items) * (len(left_out) + len(ROLES)) > MAX_CELLS:
        raise table.error(f"with a row an answer, it would pass the limit of {MAX_CELLS:,} cells.")
    if marker.key is None:
        for item in items:  # refuses a stray value while its column is still known
            marker.scores(table, item)

    # An item that nobody answered in a test was not on it, even if blanks count as wrong.
    answered = pd.DataFrame({item: ~marker.blanks(table, item) for item in items})
    if not answered.any(axis=None):
        raise table.error(
            f"none of its columns ({listed(table.cells.columns)}) holds answers. Give one column an "
            "item; or, if a row is one answer, name its item with --item-column."
        )
    row, column = np.nonzero(answered.groupby(test_of).transform("any").to_numpy())
    cells = _by_role(table.cells[[student, *left_out]], {student: "student"}).iloc[row]
    cells = cells.assign(
        test=test_of[row],
        item=np.array(items, object)[column],
        response=table.cells[items].to_numpy()[row, column],
    )
    remark = f"Items: {listed(items, 60)}. Other columns: {listed(left_out, 40) or 'none'}."
    unnumbered = [item for item in items if not re.search(r"\d", item)]
    if marker.key is None and 0 < len(unnumbered) < len(items) / 2:
        remark += f" If {listed(unnumbered)} should be no item, say --ignore-column."
    return cells, remark


def _check_one_row_each(table: Table, student: str, test_of: np.ndarray) -> None:
    sittings = pd.DataFrame({"student": table.labels(student), "test": test_of})
    if (again := sittings.duplicated()).any():
        first = sittings[again].iloc[0]
        raise table.error(
            f"student {first['student']} has {table.rows((sittings == first).all(axis=1))} for one "
            "test. Keep one. If the rows are different tests, name that column with --test-column; if "
            "a row is one answer, name its item with --item-column."
        )
