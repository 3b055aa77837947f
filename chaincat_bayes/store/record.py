"""Every query on a course's tables. Students, items, tests and positions are numbers from 0."""

import datetime
import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..data.bank import Bank
from ..data.questions.question import Question
from ..data.results import as_json
from ..data.sitting_state import StoredSitting
from .migrations import unguarded

NEWCOMER = -1  # the student whose forecast serves anyone who enrols after a test has opened


_TESTS_OPENED = "(SELECT count(*) FROM tests)"
_CUT_BY_MAIL = "-_"  # mail programs take these, at the end of a link, for punctuation


class GridShape(NamedTuple):
    """The nodes that a test's forecasts are on."""

    origin: float
    spacing: float
    nodes: int
    width: int
    in_logs: bool


class StoredForecast(NamedTuple):
    first_node: int
    mean: float
    weights: NDArray[np.float64]


class StoredMemory(NamedTuple):
    """What the class had shown of its repeats when a test opened."""

    consistency: float
    practice: float
    curve: list[float]  # up to and including that test


class Shown(NamedTuple):
    """An item that a student was shown. Its mark is None until they answer."""

    item: int
    mark: int | None


class Unfinished(NamedTuple):
    """Where a student stands in an open test. The item is None until they start it."""

    test: int
    position: int
    item: int | None


class Start(NamedTuple):
    """A student's start of a test, or their return to it."""

    test: int
    is_make_up: bool


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def _new_token() -> str:
    token = secrets.token_urlsafe(24)
    return _new_token() if token[-1] in _CUT_BY_MAIL else token


class Record:
    """A course's tables, within one transaction of its `CourseFile`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self.connection.execute(statement, values)

    def _column(self, query: str, *values: object) -> list[Any]:
        return [value for (value,) in self._run(query, *values)]

    def _value(self, query: str, *values: object) -> Any:
        """The value that a query finds, or None."""
        found = self._column(query, *values)
        return found[0] if found else None

    def _table(self, query: str) -> pd.DataFrame:
        rows = self._run(query)
        return pd.DataFrame(rows.fetchall(), columns=[name for name, *_ in rows.description])

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """If the block fails, its changes are undone and the rest of the transaction stands."""
        self._run("SAVEPOINT part")
        try:
            yield
        except Exception:
            if self.connection.in_transaction:  # a full disk may have ended it
                self._run("ROLLBACK TO part")
            raise
        self._run("RELEASE part")

    # Settings

    def setting(self, name: str) -> Any:
        return json.loads(self._value("SELECT value FROM settings WHERE name = ?", name))

    def store_settings(self, **values: object) -> None:
        for name, value in values.items():
            self._run("REPLACE INTO settings VALUES (?, ?)", name, as_json(value))

    def note_changed_past(self) -> None:
        """Tell running programs to drop the forecasts and levels that they have worked out."""
        self.store_settings(past_version=secrets.randbits(48))

    # Items

    def add_items(self, bank: Bank, questions: Sequence[Question], keys: Sequence[str]) -> None:
        groups = bank.groups or [None] * len(bank)
        for item, row in enumerate(zip(bank.items, bank.a, bank.b, bank.c, groups, strict=True)):
            self._add_item((*row, False), questions[item], keys[item])

    def add_version(self, bank: Bank) -> None:
        """New parameters for the items, in their order. Tests that are opened later use them."""
        version = self.latest_version() + 1
        for item, row in enumerate(zip(bank.a, bank.b, bank.c, strict=True)):
            self._run("INSERT INTO revisions VALUES (?, ?, ?, ?, ?)", version, item, *row)

    def latest_version(self) -> int:
        return int(self._value("SELECT ifnull(max(version), 0) FROM revisions"))

    def version_of(self, test: int) -> int:
        """That of the parameters under which it was opened."""
        return int(self._value("SELECT version FROM tests WHERE test = ?", test))

    def add_pilot(self, name: str, group: str, question: Question, key: str) -> None:
        self._add_item((name, 0, 0, 0, group, True), question, key)

    def _add_item(self, row: tuple[Any, ...], question: Question, key: str) -> None:
        item = self._value("SELECT count(*) FROM items")
        self._run(
            "INSERT INTO items (item, name, a, b, c, content_group, pilot, text, choices, image_text) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, '', '', '')",
            *(item, *row),
        )
        self.set_question(row[0], question)
        self.add_key(item, key)

    def bank(self, version: int | None = None) -> Bank:
        """By default the latest."""
        rows = self._run(
            "SELECT name, own.a, own.b, own.c, content_group "
            "FROM items JOIN parameters AS own USING (item) WHERE version = ? ORDER BY item",
            self.latest_version() if version is None else version,
        )
        names, a, b, c, groups = zip(*rows, strict=True)
        return Bank(names, a, b, c, () if groups[0] is None else groups, self.setting("bank"))

    def pilots(self) -> dict[str, str]:
        """Each pilot item's content group, or the empty text."""
        return dict(self._run("SELECT name, content_group FROM items WHERE pilot ORDER BY item"))

    def question(self, name: str, with_image: bool = False) -> Question:
        text, choices, *image = self._run(
            "SELECT text, choices, iif(?, image, NULL), image_type, image_text "
            "FROM items WHERE name = ?",
            *(with_image, name),
        ).fetchone()
        return Question(text, json.loads(choices), *image)

    def has_booklet_questions(self) -> bool:
        return (
            self._value("SELECT 1 FROM items WHERE text = '' AND image IS NULL LIMIT 1") is not None
        )

    def set_question(self, name: str, question: Question) -> None:
        self.connection.execute(
            "UPDATE items SET text = :text, choices = :choices, image = :image, "
            "image_type = :image_type, image_text = :image_text WHERE name = :name",
            question._asdict() | {"choices": json.dumps(question.choices), "name": name},
        )

    def key(self, item: int) -> str:
        """The labels of the item's right choices, by its latest key."""
        return str(
            self._value("SELECT labels FROM keys WHERE item = ? ORDER BY version DESC", item)
        )

    def add_key(self, item: int, labels: str) -> None:
        self._run("INSERT INTO keys VALUES (NULL, ?, ?, ?)", item, labels, _now())

    def correct_key(self, item: int, labels: str) -> int:
        """Gives how many marks change."""
        query = "SELECT student, test FROM marks WHERE item = ? AND mark != (instr(?, choice) > 0)"
        changed = self._run(query, item, labels).fetchall()
        self.add_key(item, labels)
        if not self._value("SELECT pilot FROM items WHERE item = ?", item):
            self.outdate_forecasts_after(changed)
        return len(changed)

    # Students

    def students(self) -> tuple[str, ...]:
        return tuple(self._column("SELECT id FROM students ORDER BY student"))

    def student_with_id(self, name: str) -> int | None:
        student: int | None = self._value("SELECT student FROM students WHERE id = ?", name)
        return student

    def _row_with_token(self, table: str, token: str) -> Any:
        """Older courses have tokens that end in - or _, and those work with that end or without."""
        stem = token.rstrip(_CUT_BY_MAIL)
        return self._run(
            f"SELECT * FROM {table} WHERE token BETWEEN ? AND ? AND rtrim(token, ?) = ?",
            *(stem, stem + "~", _CUT_BY_MAIL, stem),  # the range lets the index find it
        ).fetchone()

    def student_with_token(self, token: str) -> int | None:
        _, student = self._row_with_token("links", token) or (None, None)
        return student

    def answers_before_link_ended(self, token: str) -> dict[int, int] | None:
        """By test, how many its student had given. None if no such link has been ended."""
        if (link := self._row_with_token("ended_links", token)) is None:
            return None
        _, student, ended = link
        query = "SELECT test, count(*) FROM answers WHERE student = ? AND at <= ? GROUP BY test"
        return dict(self._run(query, student, ended))

    def add_student(self, student: int, name: str) -> None:
        """Their first test is the latest if the whole class can still sit it, and else the next."""
        latest = len(self.dates()) - 1
        query = "SELECT 1 FROM openings WHERE test = ? AND student IS NULL AND closed IS NULL"
        first_test = latest if self._value(query, latest) or self.is_taken_back() else latest + 1
        self._run(
            "INSERT INTO students (student, id, details, first_test) VALUES (?, ?, '{}', ?)",
            *(student, name, first_test),
        )
        self.renew_token(student)

    def set_id(self, student: int, name: str) -> None:
        self._run("UPDATE students SET id = ? WHERE student = ?", name, student)

    def withdraw(self, student: int) -> None:
        self._run("UPDATE students SET withdrawn = 1 WHERE student = ?", student)
        self._end_link(student)

    def reinstate(self, student: int, token: str | None = None) -> None:
        """With this token, or else a new one."""
        self._run("UPDATE students SET withdrawn = 0 WHERE student = ?", student)
        self.renew_token(student, token)

    def is_withdrawn(self, student: int) -> bool:
        return bool(self._value("SELECT withdrawn FROM students WHERE student = ?", student))

    def enrolled(self) -> dict[int, str]:
        """The ids of those who have not withdrawn."""
        return dict(
            self._run("SELECT student, id FROM students WHERE NOT withdrawn ORDER BY student")
        )

    def add_details(self, name: str, details: Mapping[str, str]) -> None:
        statement = "UPDATE students SET details = json_patch(details, ?) WHERE id = ?"
        self._run(statement, json.dumps(details), name)

    def details(self) -> list[dict[str, str]]:
        """Each student's other columns of the roster."""
        texts = self._column("SELECT details FROM students ORDER BY student")
        return [json.loads(text) for text in texts]

    def _end_link(self, student: int) -> None:
        statement = "REPLACE INTO ended_links SELECT token, student, ? FROM links WHERE student = ?"
        self._run(statement, _now(), student)
        self._run("DELETE FROM links WHERE student = ?", student)

    def renew_token(self, student: int, token: str | None = None) -> None:
        self._end_link(student)
        self._run("INSERT INTO links VALUES (?, ?)", token or _new_token(), student)

    def tokens(self) -> dict[int, str]:
        """By student. One who has withdrawn has none."""
        return dict(self._run("SELECT student, token FROM links ORDER BY student"))

    # Tests

    def dates(self) -> list[str]:
        """The ISO date of each test that has been opened."""
        return self._column("SELECT date FROM tests ORDER BY test")

    def set_date(self, test: int, date: str) -> None:
        self._run("UPDATE tests SET date = ? WHERE test = ?", date, test)

    def add_test(
        self, test: int, date: str, grid: GridShape, forecasts: Mapping[int, StoredForecast]
    ) -> None:
        version = self.latest_version()
        self._run("INSERT INTO tests VALUES (?, ?, ?, ?, ?, ?, ?, ?)", test, date, *grid, version)
        for student, (first_node, mean, weights) in forecasts.items():
            self._run(
                "INSERT INTO forecasts VALUES (?, ?, ?, ?, ?)",
                *(test, student, first_node, mean, weights.astype("<f8").tobytes()),
            )

    def outdate_forecasts_after(self, sittings: Iterable[Sequence[int]]) -> None:
        """Each is a student and a test, which is no longer as their later forecasts had it."""
        statement = "INSERT OR IGNORE INTO outdated SELECT ?, test FROM tests WHERE test > ?"
        if changed := list(sittings):
            self.connection.executemany(statement, changed)
            self.note_changed_past()

    def outdated_forecasts(self, student: int) -> list[int]:
        """Their tests."""
        return self._column("SELECT test FROM outdated WHERE student = ?", student)

    def grid_shape(self, test: int) -> GridShape:
        query = "SELECT origin, spacing, nodes, width, in_logs FROM tests WHERE test = ?"
        origin, spacing, nodes, width, in_logs = self._run(query, test).fetchone()
        return GridShape(origin, spacing, nodes, width, bool(in_logs))

    def forecast(self, test: int, student: int) -> StoredForecast:
        first_node, mean, weights = self._run(
            "SELECT first, mean, weights FROM forecasts WHERE test = ? AND student IN (?, ?) "
            "ORDER BY student DESC LIMIT 1",
            *(test, student, NEWCOMER),
        ).fetchone()
        return StoredForecast(first_node, mean, np.frombuffer(weights, "<f8").astype(float))

    def add_memory(self, test: int, memory: StoredMemory) -> None:
        consistency, practice, curve = memory
        statement = "INSERT INTO memories VALUES (?, ?, ?, ?)"
        self._run(statement, test, consistency, practice, json.dumps(curve))

    def memory(self, test: int) -> StoredMemory | None:
        query = "SELECT consistency, practice, curve FROM memories WHERE test = ?"
        for consistency, practice, curve in self._run(query, test):
            return StoredMemory(consistency, practice, json.loads(curve))
        return None

    def open_test(self, test: int, students: Iterable[int | None] = (None,)) -> None:
        """Let these students sit a test. None stands for the whole class."""
        for student in students:
            self._run("INSERT INTO openings VALUES (?, ?, ?, NULL)", test, student, _now())

    def open_tests(self) -> list[int]:
        return self._column("SELECT DISTINCT test FROM openings WHERE closed IS NULL ORDER BY test")

    def close_tests(self) -> None:
        self._run("UPDATE openings SET closed = ? WHERE closed IS NULL", _now())

    def take_back_test(self) -> None:
        """Undo the opening of the latest test. It goes altogether, unless somebody has started it."""
        test = len(self.dates()) - 1
        self._run("DELETE FROM openings WHERE test = ?", test)
        self._run("UPDATE students SET first_test = min(first_test, ?)", test)
        self._run("UPDATE starts SET make_up = 0 WHERE test = ?", test)
        if self._value("SELECT 1 FROM shown WHERE test = ? LIMIT 1", test):
            return
        with unguarded(self.connection):
            for table in ("forecasts", "outdated", "memories", "tests"):
                self._run(f"DELETE FROM {table} WHERE test = ?", test)
            self._run("UPDATE answers SET tests_opened = ? WHERE tests_opened > ?", test, test)
        self.store_settings(removed_test=test)
        self.note_changed_past()

    def is_taken_back(self) -> bool:
        """Whether the latest test waits to be opened again."""
        return bool(
            self._value("SELECT 1 FROM tests WHERE test NOT IN (SELECT test FROM openings)")
        )

    def take_back_make_ups(self, test: int) -> int:
        """Remove the test's open openings, other than its first. Gives how many there were."""
        return self._run(
            "DELETE FROM openings WHERE test = ? AND closed IS NULL "
            "AND rowid > (SELECT min(rowid) FROM openings WHERE test = ?)",
            *(test, test),
        ).rowcount

    def open_make_ups(self, student: int | None = None) -> list[int]:
        """The tests that are open again, to this student or to anyone.

        The latest test is no make-up if it was closed before anybody had answered it.
        """
        rows = self.connection.execute(
            """
            SELECT DISTINCT test FROM openings AS now
            WHERE closed IS NULL AND ifnull(student = :student, TRUE) AND (
                student IS NOT NULL OR test < (SELECT max(test) FROM tests) OR EXISTS (
                    SELECT 1 FROM openings AS past CROSS JOIN answers USING (test)
                    WHERE test = now.test AND past.closed IS NOT NULL AND at <= past.closed
                )
            )
            """,
            {"student": student},
        )
        return [test for (test,) in rows]

    def is_being_given(self, test: int) -> bool:
        """Whether the test is open, and not only as a make-up."""
        query = "SELECT closed IS NULL FROM openings WHERE test = ? ORDER BY rowid LIMIT 1"
        is_reopened = test in self.open_make_ups()
        return bool(self._value(query, test)) or (test in self.open_tests() and not is_reopened)

    # Sittings

    def sittings(self, student: int) -> list[StoredSitting]:
        """One for each test that has been opened."""
        rows = self.connection.execute(
            """
            SELECT count(position), count(choice),
                test IN (
                    SELECT test FROM openings
                    WHERE closed IS NULL AND ifnull(student, :student) = :student
                ),
                test >= (SELECT first_test FROM students WHERE student = :student)
                    OR test IN (SELECT test FROM openings WHERE student = :student),
                test IN (SELECT test FROM rushed WHERE student = :student),
                test NOT IN (SELECT test FROM openings)
            FROM tests LEFT JOIN (
                SELECT test, position, choice
                FROM shown LEFT JOIN answers USING (student, test, position) WHERE student = :student
            ) USING (test)
            GROUP BY test ORDER BY test
            """,
            {"student": student},
        )
        return [
            StoredSitting(shown, answered, *map(bool, flags)) for shown, answered, *flags in rows
        ]

    def starts(self, student: int) -> list[Start]:
        """The latest comes last."""
        query = "SELECT test, make_up FROM starts WHERE student = ? ORDER BY start"
        return [Start(test, bool(make_up)) for test, make_up in self._run(query, student)]

    def add_start(self, student: int, start: Start) -> None:
        self._run("INSERT INTO starts VALUES (NULL, ?, ?, ?)", student, *start)
        # If they take up a rushed test again, it is judged afresh when it closes.
        statement = "DELETE FROM rushed WHERE student = ? AND test = ?"
        if self._run(statement, student, start.test).rowcount:
            self.outdate_forecasts_after([(student, start.test)])

    def unfinished(self, student: int) -> list[Unfinished]:
        """Each open test that the student has not finished, the earliest first."""
        rows = self.connection.execute(
            """
            SELECT test, max(position), item, choice FROM openings LEFT JOIN (
                SELECT * FROM shown LEFT JOIN answers USING (student, test, position)
                WHERE student = :student
            ) USING (test)
            WHERE closed IS NULL AND ifnull(openings.student, :student) = :student
            GROUP BY test ORDER BY test
            """,
            {"student": student},
        )
        # Each answer is stored together with the next item. So if the last item shown has an answer,
        # the test is finished.
        return [
            Unfinished(test, position or 0, item)
            for test, position, item, choice in rows
            if choice is None
        ]

    def shown_to(self, student: int, bank_size: int) -> list[list[Shown]]:
        """By test, the scored items that the student was shown, in order."""
        by_test: list[list[Shown]] = [[] for _ in self.dates()]
        query = (
            "SELECT test, item, mark FROM marks WHERE student = ? AND item < ? "
            "ORDER BY test, position"
        )
        for test, item, mark in self._run(query, student, bank_size):
            by_test[test].append(Shown(item, mark))
        return by_test

    def pilots_shown_to(self, student: int) -> dict[int, int]:
        """The item, by test."""
        query = "SELECT test, item FROM shown JOIN items USING (item) WHERE student = ? AND pilot"
        return dict(self._run(query, student))

    def times_pilots_shown(self) -> dict[int, int]:
        """To the whole class, by item."""
        count = "SELECT count(*) FROM shown WHERE shown.item = items.item"
        return dict(self._run(f"SELECT item, ({count}) FROM items WHERE pilot ORDER BY item"))

    def set_rushed(self, sittings: Iterable[Sequence[int]]) -> None:
        """Each is a student and a test."""
        before = set(self._run("SELECT student, test FROM rushed"))
        now = set(map(tuple, sittings))
        self._run("DELETE FROM rushed")
        self.connection.executemany("INSERT INTO rushed VALUES (?, ?)", now)
        self.outdate_forecasts_after(before ^ now)

    def rushed(self, student: int) -> list[int]:
        return self._column("SELECT test FROM rushed WHERE student = ?", student)

    def add_shown(self, student: int, test: int, position: int, item: int) -> None:
        self._run("INSERT INTO shown VALUES (?, ?, ?, ?, ?)", student, test, position, item, _now())

    def choice(self, student: int, test: int, position: int) -> str | None:
        query = "SELECT choice FROM answers WHERE student = ? AND test = ? AND position = ?"
        choice: str | None = self._value(query, student, test, position)
        return choice

    def add_answer(self, student: int, test: int, position: int, choice: str) -> None:
        statement = f"INSERT INTO answers VALUES (?, ?, ?, ?, ?, {_TESTS_OPENED})"
        self._run(statement, student, test, position, choice, _now())

    def answer_count(self) -> int:
        return int(self._value("SELECT count(*) FROM answers"))

    def marks_for_forecasts(self) -> NDArray[np.int64]:
        """The scored answers, without rushed sittings, in order.

        A row is the student, test, item, mark and `tests_opened`, and whether the sitting is finished.
        """
        rows = self._run(
            """
            SELECT student, test, item, mark, tests_opened, (student, test) NOT IN (
                SELECT student, test FROM shown LEFT JOIN answers USING (student, test, position)
                WHERE choice IS NULL
            )
            FROM marks JOIN answers USING (student, test, position) JOIN items USING (item)
            WHERE NOT pilot AND (student, test) NOT IN (SELECT student, test FROM rushed)
            ORDER BY student, test, position
            """
        )
        return np.array(rows.fetchall(), np.int64).reshape(-1, 6)

    def answers(self) -> pd.DataFrame:
        """Every answer, marked by the latest key: `student,test,position,item,choice,at,mark`."""
        table = self._table(
            "SELECT * FROM marks WHERE mark IS NOT NULL ORDER BY student, test, position"
        )
        return table.astype(dict.fromkeys(["student", "test", "position", "item", "mark"], "int64"))
