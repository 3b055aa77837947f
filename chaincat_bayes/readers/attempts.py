"""Open a table, whichever tool made it, and bring an export to one row a student."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..data.attendance import Flags
from ..data.errors import InputError, check_choice, counted, listed
from ..data.text import as_number, folded, heading, is_blank
from ..irt.maths import Floats
from .exports import OF_ANSWERS, QUALTRICS, Format
from .exports.layout import Export
from .exports.qualtrics import has_import_ids
from .schedule import read_days
from .tables import HEADINGS, Source, Table, read_table

_ANY_HEADING = [name for role in ("student", "test", "item", "response") for name in HEADINGS[role]]


def open_export(
    source: Source,
    what: str,
    student_column: str | None = None,
    attempt: str | None = None,
    formats: Sequence[Format] = OF_ANSWERS,
) -> Export:
    """Any table. In a known format it has only the rows that count, and one column of `ids` or none."""
    check_choice("attempt", attempt or "first", ["first", "last"])

    def format_of(names: Sequence[str]) -> Format | None:
        headings = [heading(name) for name in names if name]
        return next((each for each in formats if headings and each.recognises(headings)), None)

    table = read_table(source, what, _ANY_HEADING, is_header=format_of, may_repeat=True)
    found = QUALTRICS if has_import_ids(table) else format_of(list(table.cells))
    if found is None:
        table.check_headings()
        return Export(table)
    try:
        export = found.read(table)
    except (KeyError, IndexError):
        raise table.error(
            f"it seems to be {found.name}, but lacks some of its columns. Export it again, and leave "
            "it as it comes."
        ) from None
    if export.questions is None:
        table.check_headings()
    export = replace(export, remarks=[f"Read as {found.name}.", *export.remarks])
    return _one_row_each(export, student_column, attempt or "first")


def _rows(export: Export, kept: Flags) -> Export:
    if kept.all():
        return export
    finished = None if export.finished is None else export.finished[kept]
    return replace(export, table=export.table.where(kept), finished=finished)


def _one_row_each(export: Export, named: str | None, which: str) -> Export:
    table = export.table
    left_out = [
        f"{table.rows(rows)} ({why})" for why, rows in export.strangers.items() if rows.any()
    ]
    is_stranger = np.logical_or.reduce(
        [np.zeros(len(table.cells), bool), *export.strangers.values()]
    )
    export = _rows(export, ~is_stranger)
    if export.table.cells.empty:
        raise table.error("it has no student's row.")
    if not (export.ids or export.last_resort):
        return export

    export = replace(export, is_typed=False)
    witnesses = [column for column in export.ids if column and export.table.filled(column).any()]
    export, on_ids = _with_ids(export, witnesses, named)
    table = export.table
    finished = np.ones(len(table.cells), bool) if export.finished is None else export.finished
    counts = np.ones(len(finished), bool)
    by_order = ""
    if export.ids and not table.column("test"):
        student = pd.Series(table.apply(str(export.ids[0]), folded))
        if (again := student.duplicated(keep=False).to_numpy()).any():
            _check_one_person(
                table.where(again), student[again], [*witnesses, table.find("lastname")]
            )
            order, by_order = _order(export, again)
            ranks = pd.DataFrame(
                {"open": ~finished[again], "order": order, "row": student.index[again]}
            )
            ranked = ranks.sort_values(list(ranks), ascending=[True, *[which == "first"] * 2])[
                "row"
            ]
            counts[ranked[student[ranked].duplicated().to_numpy()]] = False
    if not counts.all():
        left_out.append(
            f"{table.rows(~counts)} (other attempts: the {which} finished one{by_order} counts)"
        )
    if (is_absent := counts & ~finished).any():
        left_out.append(f"the answers in {table.rows(is_absent)} (not finished)")
        answers = [c for c in table.cells if c not in about_students(export)]
        export = replace(export, table=table.emptied(is_absent, answers))
    remarks = [*export.remarks, on_ids, f"Rows left out: {'; '.join(left_out) or 'none'}."]
    return replace(_rows(export, counts), remarks=remarks)


def about_students(export: Export) -> list[str]:
    """The columns that are known to hold no answers."""
    if export.questions is None:
        return [*filter(None, export.ids), *export.about]
    answers = {column for question in export.questions for column in question[1:]}
    return [column for column in export.table.cells if column not in answers]


def _with_ids(export: Export, filled: list[str], named: str | None) -> tuple[Export, str]:
    """The best column that most rows have. A row that lacks it goes by the next."""
    table = export.table
    has_most = (column for column in filled if table.filled(column).mean() >= 0.5)
    column = table.column("student", named) if named else next(has_most, export.last_resort)
    if column is None:
        return replace(export, ids=[]), "No column identifies the students, so they are numbered."
    remark = f"Students go by the column {column}."
    table.check_ids(column)
    lacking = table.apply(column, is_blank, bool)
    if lacking.any():
        ids = table.apply(column, str)
        for other in filter(None, [*filled, export.last_resort]):
            if (these := lacking & ~table.apply(other, is_blank, bool)).any():
                ids[these] = table.apply(other, str)[these]
                lacking &= ~these
                remark += f" For {counted(int(these.sum()), 'row')} with none, {other} serves."
        if lacking.any():
            raise table.error(
                f"column {column} is empty in {table.rows(lacking)}. Fill or delete them."
            )
        table = Table(table.name, table.cells.assign(**{column: pd.Categorical(ids)}))
    return replace(export, table=table, ids=[column], about=[*export.about, *filled]), remark


def _check_one_person(table: Table, student: pd.Series, witnesses: Sequence[str | None]) -> None:
    for column in filter(None, witnesses):
        values = pd.Series(table.apply(column, folded), student.index).replace("", None)
        if (differs := values.groupby(student).transform("nunique") > 1).any():
            rows = student == student[differs].iloc[0]
            raise table.error(
                f"{table.rows(rows)} have one id, but differ in {column} "
                f"({listed(values[rows].unique())}). Correct the ids, or match by another column with "
                "--student-column."
            )


def _order(export: Export, rows: Flags) -> tuple[Floats, str]:
    """Of these rows' attempts; and words for the summary, if only the file's order shows it."""
    table = export.table.where(rows)
    if export.attempt:
        return table.apply(export.attempt, as_number, float), ""
    if export.time:
        try:
            return read_days(table, export.time), ""
        except InputError:
            pass
    return np.zeros(rows.sum()), " in the file's order"
