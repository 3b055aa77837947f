"""Read one sitting's answers, wide or long."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict, Unpack, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..data.errors import InputError, SeveralTestsError, listed
from ..data.responses import MAX_CELLS, MISSING, Responses
from ..data.text import folded, heading, natural_key
from ..irt.maths import Ints
from .columns import split_columns, student_column
from .long_form import background_columns, first_rows, mark_rows, numbered, numbered_students
from .marking import KeySource, Marker
from .tables import HEADINGS, Source, Table, read_table

MAX_STUDENTS = 500_000
MAX_ITEMS = 2_000

type ResponseSource = Responses | Source | NDArray[Any] | xr.DataArray


class AnswerOptions(TypedDict, total=False):
    """How to read answers. Columns with the usual headings need no naming."""

    key: KeySource | None  # `item,key`, when the answers are chosen options
    missing: Iterable[object]  # codes that stand for a blank
    blank: str  # "skip" (the default) or "wrong"
    student_column: str | None
    item_column: str | None
    response_column: str | None


class ResponseOptions(AnswerOptions, total=False):
    ignore_columns: Iterable[str]
    background_columns: Iterable[str]


def make_marker(options: AnswerOptions, known: Iterable[str]) -> Marker:
    if unknown := options.keys() - set(known):
        raise TypeError(f"Unknown option {listed(sorted(unknown))}; there are {listed(known, 20)}.")
    return Marker(options.get("key"), options.get("missing", ()), options.get("blank", "skip"))


def read_responses(source: ResponseSource, **options: Unpack[ResponseOptions]) -> Responses:
    """Read one sitting's answers.

    Args:
        source: A CSV, TSV or xlsx file or a DataFrame, either wide (a row a student) or long
            (`student,item,response`); or a (student, item) array.
        key: A table `item,key`, if the answers are chosen options and not 1 and 0.
        missing: Codes that stand for a blank.
        blank: "skip", the default, or "wrong".
        student_column, item_column, response_column: Columns whose headings are not recognised.
        ignore_columns: Columns that are no items.
        background_columns: Columns that are about the student, although they look like answers.

    Returns:
        The responses. Their `notes()` say which columns were items, and which were left out.
    """
    if isinstance(source, Responses):
        if any(value is not None for value in options.values()):
            raise InputError(
                "These responses are read already. Give the options to read_responses."
            )
        return source
    marker = make_marker(options, ResponseOptions.__annotations__)
    headings = HEADINGS["student"] + HEADINGS["item"] + HEADINGS["response"]
    table = read_table(_as_source(source), "responses", headings)
    item = table.column("item", options.get("item_column"))
    if item and table.column("response", options.get("response_column")):
        return _from_long(table, marker, options)
    return _from_wide(table, marker, options)


def _as_source(source: ResponseSource | xr.Dataset) -> Source:
    if isinstance(source, xr.Dataset) and len(source.data_vars) == 1:
        (source,) = source.data_vars.values()
    if not isinstance(source, np.ndarray | list | xr.DataArray):
        return cast(Source, source)
    if np.ndim(source) != 2:
        raise InputError("An array of responses needs two dimensions: student, then item.")
    if isinstance(source, xr.DataArray):
        by_item = source.dims[0] == "item" or source.dims[1] == "student"
        return (source.T if by_item else source).to_pandas().rename_axis(index="student")
    return pd.DataFrame(source).rename(columns=lambda place: str(place + 1))


def _check_size(table: Table, students: int, items: int) -> None:
    if students > MAX_STUDENTS or items > MAX_ITEMS or students * items > MAX_CELLS:
        raise table.error(
            f"{students:,} students by {items:,} items is past the limits of {MAX_STUDENTS:,} "
            f"students, {MAX_ITEMS:,} items and {MAX_CELLS:,} cells. Use a sample."
        )


def _check_one_test(table: Table) -> None:
    if (test := table.column("test")) and table.cells[test].nunique() > 1:
        raise SeveralTestsError(
            f"{table.name}: column {test} holds several tests, between which students change. Give "
            "the rows of one test."
        )


def _from_wide(table: Table, marker: Marker, options: ResponseOptions) -> Responses:
    _check_size(table, *table.cells.shape)
    ids = student_column(table, options.get("student_column"), marker)
    named = options.get("ignore_columns", ())
    ignored = [
        table.require("ignore", name) for name in ([named] if isinstance(named, str) else named)
    ]
    others = [column for column in table.cells.columns if column not in (ids, *ignored)]
    if ids and table.cells[ids].duplicated().any():
        _check_one_test(table)
    about_students = set(map(heading, options.get("background_columns", ())))
    candidates = [column for column in others if heading(column) not in about_students]
    items, left_out = split_columns(table, candidates, marker)
    left_out |= {column: "about the student" for column in others if column not in candidates}
    if not items:
        raise table.error(
            f"none of its columns ({listed(table.cells.columns)}) holds answers. Give one column an "
            "item, or the three columns student, item and response."
        )
    key = {}
    chosen = {}
    if marker.key is None:
        marks = np.column_stack([marker.scores(table, item) for item in items])
    else:
        key = {item: marker.key.right_options(item, marker.options(table, item)) for item in items}
        marker.check_key_fits(table, set().union(*(marker.options(table, i) for i in items)), key)
        chosen = {item: pd.Categorical(table.apply(item, marker.chosen)) for item in items}
        marks = np.column_stack([marker.mark(np.asarray(chosen[i]), key[i]) for i in items])
    blanks = np.column_stack([marker.blanks(table, item) for item in items])
    marks[blanks.all(axis=1)] = MISSING
    students = tuple(table.unique_labels(ids) if ids else map(str, range(1, len(marks) + 1)))
    left_out |= dict.fromkeys(ignored, "as asked")
    blank_count = int(blanks[~blanks.all(axis=1)].sum())
    background = background_columns(table.cells[list(left_out)], np.arange(len(marks)), students)
    return Responses(
        table.name, students, tuple(items), marks, blank_count, left_out, key, chosen, background
    )


def _in_natural_order(
    codes: NDArray[np.intp], names: Sequence[str]
) -> tuple[Ints, tuple[str, ...]]:
    order = sorted(range(len(names)), key=lambda place: natural_key(folded(names[place])))
    return np.argsort(order)[codes], tuple(names[place] for place in order)


def _from_long(table: Table, marker: Marker, options: ResponseOptions) -> Responses:
    ids = table.require("student", options.get("student_column"), nameable=True)
    item = table.require("item", options.get("item_column"))
    response = table.require("response", options.get("response_column"))
    _check_one_test(table)
    student_of, students = _in_natural_order(*numbered_students(table, ids))
    item_of, items = _in_natural_order(*numbered(table, item))
    _check_size(table, len(students), len(items))
    row_marks, key = mark_rows(table, response, item_of, items, marker)
    blanks = marker.blanks(table, response)
    present = np.isin(student_of, student_of[~blanks])
    rows = present & first_rows(table, [ids, item], student_of * len(items) + item_of, row_marks)
    marks = np.full((len(students), len(items)), MISSING, np.int8)
    marks[student_of[rows], item_of[rows]] = row_marks[rows]
    chosen = {}
    if key:
        option_of, offered = pd.factorize(table.apply(response, marker.chosen))
        codes = np.full(marks.shape, -1, np.int32)
        codes[student_of[rows], item_of[rows]] = option_of[rows]
        chosen = {
            name: pd.Categorical.from_codes(codes[:, k], offered) for k, name in enumerate(items)
        }
    unused = [column for column in table.cells.columns if column not in (ids, item, response)]
    left_out = dict.fromkeys(unused, "not needed")
    blank_count = int((blanks & present).sum())
    background = background_columns(table.cells[unused], student_of, students)
    return Responses(
        table.name, students, items, marks, blank_count, left_out, key, chosen, background
    )
