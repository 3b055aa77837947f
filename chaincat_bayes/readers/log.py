"""Read a course's answers from a long table or a course file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..data.bank import Bank
from ..data.course_file import CourseFile
from ..data.course_record import Record
from ..data.errors import InputError, flag, listed
from ..data.files import FilePath, is_database
from ..data.log import MAX_TESTS, Answers, Log
from ..data.text import as_number
from ..irt.maths import Floats, Ints
from .bank import BankSource, read_bank
from .long_form import background_columns, first_rows, mark_rows, numbered, numbered_students
from .responses import AnswerOptions, make_marker
from .schedule import days_of, order_tests
from .tables import HEADINGS, Source, Table, read_table
from .times import as_duration, rushed_sittings, seconds_between, time_notes

MAX_SITTINGS = 20_000_000

type LogSource = Log | Source


class LogOptions(AnswerOptions, total=False):
    test_column: str | None
    date_column: str | None
    test_order: Sequence[object] | None
    keep_rushed: bool | None


def read_log(source: LogSource, **options: Unpack[LogOptions]) -> Log:
    """Read a course's answers.

    Args:
        source: A long table `student,test,item,response`, as a file or DataFrame; or a course file.
            The table may also have a `date`, a `position` within the test, a `class`, which
            keeps classes apart under the hierarchical prior, and each answer's time: `rt`, or the
            moment that it was `answered_at`.
        **options: Those of `read_responses`; `test_column` and `date_column`; `test_order`, for
            tests whose names and dates do not show their order; and `keep_rushed`, to let rushed
            sittings count in estimates.

    Returns:
        The log. Its `notes()` say what was read.
    """
    if options.pop("keep_rushed", None):
        return replace(read_log(source, **options), rushed=None)
    if isinstance(source, Log) or is_database(source):
        if given := [flag(name) for name, value in options.items() if value is not None]:
            raise InputError(
                f"{listed(given)} is for a table, not for a course or a log that is read."
            )
        return source if isinstance(source, Log) else _read_course(cast(FilePath, source))
    marker = make_marker(options, LogOptions.__annotations__)
    roles = ("student", "test", "item", "response")
    table = read_table(source, "log", [name for role in roles for name in HEADINGS[role]])
    ids = table.require("student", options.get("student_column"), nameable=True)
    test = table.require("test", options.get("test_column"), nameable=True)
    item = table.require("item", options.get("item_column"), nameable=True)
    response = table.require("response", options.get("response_column"), nameable=True)
    student_of, students = numbered_students(table, ids)
    test_of, tests = numbered(table, test)
    item_of, items = numbered(table, item)
    if len(tests) > MAX_TESTS or len(students) * len(tests) > MAX_SITTINGS or len(items) > 10_000:
        raise table.error(
            f"{len(students):,} students, {len(tests):,} tests and {len(items):,} items are past the "
            f"limits of {MAX_TESTS} tests, 10,000 items and {MAX_SITTINGS:,} students times tests. "
            f"Check that column {test} names the test."
        )
    stated = options.get("test_order")
    if stated is None:
        stated = _order_of_categories(source, test)
    dates = table.column("date", options.get("date_column"))
    order, days = order_tests(table, test, test_of, tests, dates, stated)

    marks, _ = mark_rows(table, response, item_of, items, marker)
    sitting = student_of * len(tests) + test_of
    blanks = marker.blanks(table, response)
    is_kept = first_rows(table, [ids, test, item], sitting * len(items) + item_of, marks)
    is_kept &= np.isin(sitting, sitting[~blanks])  # a test of blanks alone was not sat
    kept = np.flatnonzero(is_kept)
    if position := table.find("position"):
        kept = kept[np.argsort(table.apply(position, as_number, float)[kept], kind="stable")]
    answers = []
    for place in order:
        rows = kept[test_of[kept] == place]
        answers.append(by_student(len(students), student_of[rows], item_of[rows], marks[rows]))

    in_order = tuple(tests[place] for place in order)
    rushed = None
    notes: tuple[str, ...] = ()
    if (seconds := _seconds(table, kept, sitting[kept])) is not None:
        when = np.argsort(order)[test_of[kept]]
        shape = (len(students), len(order))
        rushed = rushed_sittings(student_of[kept], when, item_of[kept], seconds, shape)
        notes = time_notes(in_order, when, seconds, table.column("rt") or "")

    others = table.cells.drop(columns=[ids, test, item, response])
    background = background_columns(others, student_of, students)
    details = others.drop(columns=background.columns).assign(
        student=pd.Categorical.from_codes(student_of, students),
        test=pd.Categorical.from_codes(test_of, tests),
        item=pd.Categorical.from_codes(item_of, items),
    )
    if marker.key:
        details["choice"] = table.cells[response]
    return Log(
        table.name,
        students=tuple(students),
        tests=in_order,
        items=tuple(items),
        answers=tuple(answers),
        days=days,
        rushed=rushed,
        time_notes=notes,
        details=details.iloc[kept].reset_index(drop=True),
        background=background,
        blanks=int(blanks.sum()),
        classes=_classes(table, student_of, students),
    )


def _seconds(table: Table, rows: Ints, sitting: Ints) -> Floats | None:
    """The time that each of these answers took, or NaN; None if the table has no times."""
    if column := table.column("rt"):
        return table.apply(column, as_duration, float)[rows]
    if column := table.find("answeredat"):
        return seconds_between(table.cells[column].iloc[rows].astype(str), sitting)
    return None


def _order_of_categories(source: Source, column: str) -> Sequence[object] | None:
    if not isinstance(source, pd.DataFrame) or column not in source:
        return None
    kind = source[column].dtype
    return list(kind.categories) if isinstance(kind, pd.CategoricalDtype) and kind.ordered else None


def stored_log(record: Record, name: str) -> Log:
    """A course's answers, with every student enrolled and every test opened."""
    rows = record.answers()
    students = record.students()
    dates = record.dates()
    bank = record.bank()
    tests = tuple(str(test + 1) for test in range(len(dates)))
    answers = []
    for test in range(len(tests)):
        sat = rows[rows["test"] == test]
        answers.append(by_student(len(students), *sat[["student", "item", "mark"]].to_numpy().T))
    details = {
        "student": pd.Categorical.from_codes(rows["student"], students),
        "test": pd.Categorical.from_codes(rows["test"], tests),
        "item": pd.Categorical.from_codes(rows["item"], bank.items),
        "choice": rows["choice"],
        "answered_at": rows["at"],
    }
    student, test_of, item = rows[["student", "test", "item"]].to_numpy().T
    seconds = seconds_between(rows["at"], student * len(tests) + test_of)
    return Log(
        name,
        students,
        tests,
        items=bank.items,
        answers=tuple(answers),
        days=days_of(dates),
        rushed=rushed_sittings(student, test_of, item, seconds, (len(students), len(tests))),
        time_notes=time_notes(tests, test_of, seconds),
        details=pd.DataFrame(details),
        background=pd.DataFrame(record.details(), pd.Index(students, name="student")).fillna(""),
        bank=bank,
        design=record.setting("design"),
    )


def _read_course(path: FilePath) -> Log:
    with CourseFile(path).reading() as record:
        log = stored_log(record, os.fspath(path))
    if log.details.empty:
        raise InputError(f"{log.name} holds no answers yet.")
    return log.up_to_last_answer()


def _classes(table: Table, student_of: NDArray[np.intp], students: list[str]) -> tuple[str, ...]:
    if (column := table.find("class")) is None or table.cells[column].nunique() < 2:
        return ()
    class_of, names = numbered(table, column)
    first = class_of[np.unique(student_of, return_index=True)[1]]
    if (moved := first[student_of] != class_of).any():
        raise table.error(
            f"student {students[student_of[moved][0]]} changes class, in {table.rows(moved)}. "
            "Give each student one class and an id of their own, or delete that column."
        )
    return tuple(names[place] for place in first)


def by_student(
    students: int, student: NDArray[np.intp], item: NDArray[np.intp], mark: NDArray[np.int8]
) -> Answers:
    """One test's rows, laid out by student and position."""
    position = pd.Series(student).groupby(student).cumcount().to_numpy()
    shape = (students, position.max(initial=0) + 1)
    answers = Answers(np.full(shape, -1, np.int16), np.zeros(shape, np.int8))
    answers.asked[student, position] = item
    answers.right[student, position] = mark
    return answers


def bank_for(log: Log, source: BankSource | None) -> Bank:
    """The bank that was given, or else a course's own."""
    if source is not None:
        return read_bank(source)
    if log.bank is None:
        raise InputError(f"{log.name} is no course file, so it needs a --bank.")
    return log.bank
