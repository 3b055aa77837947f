"""A course's answers, test by test."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..irt.timeline import Timeline, timeline
from .bank import Bank, BankSource, read_bank
from .course_file import CourseFile
from .course_record import Record
from .errors import InputError, counted, flag, listed
from .files import is_database
from .long_form import first_rows, mark_rows, numbered, numbered_students
from .responses import AnswerOptions, make_marker
from .schedule import days_of, order_tests
from .tables import HEADINGS, Source, Table, read_table
from .text import as_number, folded

MAX_TESTS = 200
MAX_SITTINGS = 20_000_000

type LogSource = Log | Source


class LogOptions(AnswerOptions, total=False):
    test_column: str | None
    date_column: str | None
    test_order: Sequence[object] | None


class Answers(NamedTuple):
    """One test's answers, each (student, position). Item -1 pads a short or missed test."""

    asked: NDArray[np.integer[Any]]  # int16
    right: NDArray[np.integer[Any]]  # int8

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.asarray((self.asked >= 0).sum(axis=1))

    def with_a_newcomer(self) -> "Answers":
        """One more student, who has no answers and so changes nothing for the rest."""
        spare = ((0, 1), (0, 0))
        return Answers(np.pad(self.asked, spare, constant_values=-1), np.pad(self.right, spare))


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    name: str
    students: tuple[str, ...]
    tests: tuple[str, ...]  # in the order sat
    items: tuple[str, ...]
    answers: tuple[Answers, ...]  # one a test
    days: NDArray[np.float64]  # each test's date in days since 1970; NaN if undated
    blanks: int = 0
    classes: tuple[str, ...] = ()  # each student's, if the log holds several
    bank: Bank | None = None  # a course file brings its own bank,
    design: dict[str, Any] | None = None  # and its design's options

    def __repr__(self) -> str:
        return f"<Log: {' '.join(self.notes())}>"

    @property
    def counts(self) -> NDArray[np.intp]:
        """The number of answers, (student, test)."""
        return np.column_stack([answers.counts for answers in self.answers])

    @property
    def timeline(self) -> Timeline:
        return timeline(self.days)

    @property
    def gaps(self) -> NDArray[np.float64]:
        """From each test to the next, the variance of a student's change, in ordinary steps."""
        return self.timeline.gaps

    @property
    def test_labels(self) -> list[int] | list[str]:
        """The tests' names for a result: numbers if that is what they are, as in a simulation."""
        plain = all(re.fullmatch(r"0|[1-9][0-9]{0,9}", name) for name in self.tests)
        return [int(name) for name in self.tests] if plain else list(self.tests)

    def class_members(self) -> list[NDArray[np.integer[Any]]]:
        everyone = pd.Series(range(len(self.students)))
        return list(
            everyone.groupby(np.array(self.classes or [""] * len(everyone))).indices.values()
        )

    def stacked(self) -> Answers:
        """All the answers as (student, test, position)."""
        shape = (len(self.students), len(self.tests), max(t.asked.shape[1] for t in self.answers))
        whole = Answers(np.full(shape, -1, np.int16), np.zeros(shape, np.int8))
        for test, (asked, right) in enumerate(self.answers):
            whole.asked[:, test, : asked.shape[1]], whole.right[:, test, : asked.shape[1]] = (
                asked,
                right,
            )
        return whole

    def notes(self) -> list[str]:
        """What was read, in sentences."""
        counts, right = (
            self.counts,
            sum(int(test.right[test.asked >= 0].sum()) for test in self.answers),
        )
        lopsided = counts.sum() >= 50 and not 0.05 < right / counts.sum() < 0.95
        return [
            *["Nearly all answers are alike: the items cannot measure this class."] * int(lopsided),
            f"{counted(len(self.students), 'student')}, {counted(int(counts.sum()), 'answer')}, "
            f"{self.blanks:,} blank, {counted(int((counts == 0).sum()), 'missed test')}.",
            f"{counted(len(self.tests), 'test')}, in this order: {listed(self.tests, 20)}.",
            *(
                [f"{len(set(self.classes)):,} classes, by the column class."]
                if self.classes
                else []
            ),
        ]

    def between(self, start: int, stop: int) -> "Log":
        """These tests alone."""
        kept = slice(start, stop)
        return replace(
            self, tests=self.tests[kept], answers=self.answers[kept], days=self.days[kept]
        )

    def as_sat(self) -> "Log":
        """Without the tests at either end that nobody sat, to which a gain could only be guessed."""
        sat = np.flatnonzero(self.counts.any(axis=0))
        return self.between(int(sat[0]), int(sat[-1]) + 1)

    def bank_from(self, source: BankSource | None) -> Bank:
        """The bank that was given, or else a course's own."""
        if source is None and self.bank is None:
            raise InputError(f"{self.name} is no course file, so it needs a --bank.")
        return read_bank(self.bank if source is None else source)

    def on(self, bank: Bank) -> "Log":
        """The same log with its items numbered as the bank's."""
        place = {folded(item): number for number, item in enumerate(bank.items)}
        if unknown := [item for item in self.items if folded(item) not in place]:
            raise InputError(
                f"{self.name}: the bank ({bank.name}) has no item {listed(unknown)}. "
                "Use the bank that these tests were given from, or delete those rows."
            )
        renumbered = np.array([*(place[folded(item)] for item in self.items), -1], np.int16)
        answers = tuple(Answers(renumbered[test.asked], test.right) for test in self.answers)
        return replace(self, items=bank.items, answers=answers)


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
