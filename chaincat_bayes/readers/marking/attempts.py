"""Open a table, whichever tool made it, and bring an export to one row a student."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...data.attendance import Flags
from ...data.errors import InputError, check_choice, counted, listed
from ...data.text import as_number, folded, heading, is_blank
from ...irt.maths import Floats, Ints
from ..exports import OF_ANSWERS, QUALTRICS, Format
from ..exports.foreign import EXPORT_IN_ENGLISH, may_be_translated, tool_behind
from ..exports.layout import Export
from ..exports.qualtrics import has_import_ids
from ..logs.schedule import read_days
from ..tables.table import HEADINGS, Source, Table, counts_of, read_table
from .marker import recoded
from .row_labels import SUMMARIES

_ROW_LABELS = ("rownames", "unnamed0")  # as R and pandas add them
_DAYS_BETWEEN_TESTS = 7
_ANY_HEADING = [name for role in ("student", "test", "item", "response") for name in HEADINGS[role]]


def open_export(
    source: Source,
    what: str,
    options: Mapping[str, Any],
    formats: Sequence[Format] = OF_ANSWERS,
    may_hold_several: bool = False,
) -> Export:
    """Any table. In a known format it has only the rows that count, and one column of `ids` or none.

    If it `may_hold_several` tests, and the class sat it again weeks later, it gets a column `test`.
    """
    attempt = options.get("attempt") or "first"
    check_choice("attempt", attempt, ["first", "last"])

    def format_of(names: Sequence[str]) -> Format | None:
        headings = [each for each in map(heading, names) if each and each not in _ROW_LABELS]
        return next((each for each in formats if headings and each.recognises(headings)), None)

    table = read_table(source, what, _ANY_HEADING, is_header=format_of, may_repeat=True)
    found = QUALTRICS if has_import_ids(table) else format_of(list(table.cells))
    if found:
        table = _with_na_emptied(table, has_key=options.get("key") is not None)
    export = found and _read_as(found, table.without(*_ROW_LABELS))
    if export is None and (tool := tool_behind(list(table.cells))):
        raise table.error(
            f"it seems to be {tool}, in another language or with its headings changed. "
            + EXPORT_IN_ENGLISH
        )
    if export is None or export.questions is None:
        with blaming_its_language(Export(table)):
            table.check_headings()
    if export is None:
        return Export(table)
    if not (export.ids or export.last_resort):
        return export

    export, left_out = _without_strangers(replace(export, is_typed=False))
    filled = [column for column in export.ids if column and export.table.filled(column).any()]
    export, on_ids = _with_ids(export, filled, options.get("student_column"))
    if export.ids and export.ids[0] != export.last_resort:
        if may_hold_several and not options.get("attempt"):
            export = _with_tests(export, options.get("test_column"))
        export, other_attempts = _one_attempt_each(export, attempt, options.get("test_column"))
        left_out += other_attempts
    if export.finished is not None and not export.finished.all():
        left_out.append(f"the answers in {export.table.rows(~export.finished)} (not finished)")
        answers = export.table.cells.columns.difference(about_students(export))
        export = replace(export, table=export.table.emptied(~export.finished, list(answers)))
    remarks = [*export.remarks, on_ids, f"Rows left out: {'; '.join(left_out) or 'none'}."]
    return replace(export, remarks=remarks)


@contextmanager
def blaming_its_language(export: Export) -> Iterator[None]:
    """A table that fails, and whose headings are all unknown, may be a translated export."""
    try:
        yield
    except InputError as error:
        if export.remarks or not may_be_translated(list(export.table.cells)):
            raise
        raise type(error)(
            f"{error} But if it is a quiz tool's export in another language, that is the cause. "
            + EXPORT_IN_ENGLISH
        ) from None


def _with_na_emptied(table: Table, has_key: bool) -> Table:
    """R writes NA in a column's empty cells. In one column alone, a key may have NA as an option."""
    emptied = {
        name: recoded(cells, {"NA": ""})
        for name, cells in table.columns.items()
        if "NA" in cells.categories and counts_of(cells).keys() & {"NA", ""} == {"NA"}
    }
    if not emptied or (has_key and len(emptied) == 1):
        return table
    return Table(table.name, pd.DataFrame(table.columns | emptied, table.cells.index))


def _read_as(found: Format, table: Table) -> Export | None:
    try:
        export = found.read(table)
        if export and export.questions is not None and not export.questions:
            raise KeyError("questions")
    except (KeyError, IndexError, StopIteration):
        raise table.error(
            f"it seems to be {found.name}, but some of its columns are lacking or moved. Export it "
            "again, and leave it as it comes."
        ) from None
    return export and replace(export, remarks=[f"Read as {found.name}.", *export.remarks])


def _rows(export: Export, kept: Flags) -> Export:
    if kept.all():
        return export
    finished = None if export.finished is None else export.finished[kept]
    return replace(export, table=export.table.where(kept), finished=finished)


def _without_strangers(export: Export) -> tuple[Export, list[str]]:
    """Drop the rows that are no student's. Also returns words that say which."""
    table = export.table
    is_summary = table.apply(table.cells.columns[0], lambda text: text.lower() in SUMMARIES, bool)
    is_stranger = np.zeros(len(is_summary), bool)
    words = []
    for why, rows in [*export.strangers.items(), ("a summary", is_summary)]:
        if (rows & ~is_stranger).any():
            words.append(f"{table.rows(rows & ~is_stranger)} ({why})")
        is_stranger |= rows
    if is_stranger.all():
        kinds = " or ".join(why for why, rows in export.strangers.items() if rows.any())
        raise table.error(
            f"it has no student's row: all {len(is_stranger):,} are {kinds or 'summaries'}."
        )
    return _rows(export, ~is_stranger), words


def _with_tests(export: Export, named: str | None) -> Export:
    """One quiz may have served as several tests. The user may also ask for a test an attempt."""
    table = export.table
    student = pd.Series(table.apply(str(export.ids[0]), folded))
    is_asked = named is not None and heading(named) == "attempt" and not table.find("attempt")
    if not is_asked and (named or table.column("test") or not student.duplicated().any()):
        return export
    is_finished = np.ones(len(student), bool) if export.finished is None else export.finished
    test = _tests_by_date(export, student, is_finished)
    remark = (
        f"The class sat it at times {_DAYS_BETWEEN_TESTS} days or more apart, so each is a test."
    )
    remarks = [remark + " For one test, say --attempt with first or last."]
    if test is None and is_asked:
        order, _ = _order(export, np.ones(len(student), bool))
        turn = pd.Series(order).where(is_finished).groupby(student).rank(method="first")
        test = turn.fillna(1).to_numpy(int)
        remarks = []
    if test is None:
        return export
    cells = table.cells.assign(**{named or "test": pd.Categorical(test.astype(str))})
    return replace(export, table=Table(table.name, cells), remarks=[*export.remarks, *remarks])


def _tests_by_date(export: Export, student: pd.Series, is_finished: Flags) -> Ints | None:
    """By row, if there are several periods in each of which most of the same students sat it."""
    try:
        days = read_days(export.table, export.time) if export.time else np.full(1, np.nan)
    except InputError:
        return None
    if not np.isfinite(days).all():
        return None
    in_order = np.sort(days)
    starts = in_order[np.diff(in_order, prepend=-np.inf) >= _DAYS_BETWEEN_TESTS]
    period = np.searchsorted(starts, days, "right") - 1
    sat = pd.crosstab(student[is_finished], period[is_finished]) > 0
    sat = sat.loc[:, sat.mean() >= 0.4]  # in any other period, only a few made it up
    if sat.shape[1] < 2 or (sat.sum(axis=1) > 1).sum() < sat.sum().min() / 2:
        return None
    return np.maximum(np.searchsorted(sat.columns, period, "right"), 1)


def _one_attempt_each(export: Export, which: str, test: str | None) -> tuple[Export, list[str]]:
    """At each test, the first or last finished one if there is any. And words on the rows that went."""
    table = export.table
    attempts = pd.DataFrame({"student": table.apply(str(export.ids[0]), folded)})
    test = table.column("test", test)
    attempts["test"] = table.apply(test, folded) if test else ""
    again = attempts.duplicated(keep=False).to_numpy()
    if not again.any():
        return export, []
    attempts = attempts[again]
    names = [table.find(name) for name in ("lastname", "surname", "firstname", "name")]
    _check_one_person(table.where(again), attempts["student"], [*export.witnesses, *names])
    attempts["is_open"] = False if export.finished is None else ~export.finished[again]
    attempts["order"], how = _order(export, again)
    attempts["row"] = attempts.index
    is_first = which == "first"
    ranked = attempts.sort_values(["is_open", "order", "row"], ascending=[True, is_first, is_first])
    is_other = np.isin(np.arange(len(again)), ranked["row"][ranked.duplicated(["student", "test"])])
    words = f"{table.rows(is_other)} (other attempts: the {which} finished one{how} counts)"
    return _rows(export, ~is_other), [words]


def about_students(export: Export) -> list[str]:
    """The columns that are known to hold no answers."""
    if export.questions is None:
        return [*filter(None, export.ids), *export.witnesses, *export.about]
    answers = {column for question in export.questions for column in question[1:]}
    return [column for column in export.table.cells if column not in answers]


def _with_ids(export: Export, filled: list[str], named: str | None) -> tuple[Export, str]:
    """The best column that most rows have. A row that lacks it goes by the next."""
    table = export.table
    has_most = (column for column in filled if table.filled(column).mean() >= 0.5)
    column = table.column("student", named) if named else next(has_most, export.last_resort)
    if column is None:
        return replace(export, ids=[]), "It has no column of student numbers or emails."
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
    return replace(export, table=table, ids=[column], witnesses=filled), remark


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
