"""Read a course's answers from a long table or a course file."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..data.bank import Bank
from ..data.course_file import CourseFile
from ..data.course_record import Record
from ..data.errors import InputError, flag, listed
from ..data.files import is_database
from ..data.log import MAX_TESTS, Answers, Log
from ..data.text import as_number
from .bank import BankSource, read_bank
from .long_form import first_rows, mark_rows, numbered, numbered_students
from .responses import AnswerOptions, make_marker
from .schedule import days_of, order_tests
from .tables import HEADINGS, Source, Table, read_table

MAX_SITTINGS = 20_000_000

type LogSource = Log | Source


class LogOptions(AnswerOptions, total=False):
    test_column: str | None
    date_column: str | None
    test_order: Sequence[object] | None


def read_log(source: LogSource, **options: Unpack[LogOptions]) -> Log:
    """Read a long table `student,test,item,response`, with a `date` if uneven; or a course file.

    A column `class` keeps classes apart for the hierarchical prior. The options are those of
    `read_responses`, with `test_column`, `date_column`, and `test_order` for tests whose names and
    dates do not show their order.
    """
    if isinstance(source, Log) or is_database(source):
        if given := [flag(name) for name, value in options.items() if value is not None]:
            raise InputError(
                f"{listed(given)} is for a table, not for a course or a log that is read."
            )
        return source if isinstance(source, Log) else _read_course(source)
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
    if stated is None and isinstance(source, pd.DataFrame) and test in source:
        stated = source[test].cat.categories if getattr(source[test].dtype, "ordered", 0) else None
    dates = table.column("date", options.get("date_column"))
    order, days = order_tests(table, test, test_of, tests, dates, stated)
    marks, _ = mark_rows(table, response, item_of, items, marker)
    sitting, blanks = student_of * len(tests) + test_of, marker.blanks(table, response)
    rows = first_rows(table, [ids, test, item], sitting * len(items) + item_of, marks)
    rows &= np.isin(sitting, sitting[~blanks])  # a test of blanks alone was not sat
    kept, position = np.flatnonzero(rows), table.find("position")
    if position:
        kept = kept[np.argsort(table.apply(position, as_number, float)[kept], kind="stable")]
    answers = tuple(
        by_student(len(students), student_of[sat], item_of[sat], marks[sat])
        for sat in (kept[test_of[kept] == place] for place in order)
    )
    ordered, classes = tuple(tests[place] for place in order), _classes(table, student_of, students)
    return Log(
        table.name,
        tuple(students),
        ordered,
        tuple(items),
        answers,
        days,
        int(blanks.sum()),
        classes,
    )


def stored_log(record: Record, name: str) -> Log:
    """A course's answers, with every student enrolled and every test opened."""
    rows = record.answers()
    students = record.students()
    dates = record.dates()
    bank = record.bank()
    answers = []
    for test in range(len(dates)):
        sat = rows[rows["test"] == test]
        answers.append(by_student(len(students), *sat[["student", "item", "mark"]].to_numpy().T))
    return Log(
        name,
        students,
        tests=tuple(str(test + 1) for test in range(len(dates))),
        items=bank.items,
        answers=tuple(answers),
        days=days_of(dates),
        bank=bank,
        design=record.setting("design"),
    )


def _read_course(path: Any) -> Log:
    with CourseFile(path).reading() as record:
        log = stored_log(record, os.fspath(path))
    if not (sat := [test for test, answers in enumerate(log.answers) if answers.counts.any()]):
        raise InputError(f"{log.name} holds no answers yet.")
    return log.between(0, sat[-1] + 1)  # a test that has only just opened is no part of the record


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
    answers.asked[student, position], answers.right[student, position] = item, mark
    return answers


def bank_for(log: Log, source: BankSource | None) -> Bank:
    """The bank that was given, or else a course's own."""
    if source is not None:
        return read_bank(source)
    if log.bank is None:
        raise InputError(f"{log.name} is no course file, so it needs a --bank.")
    return log.bank
