"""The queries on what a course's students were shown, and what they answered."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...data.sitting_state import StoredSitting
from .tests import TestQueries

_TESTS_OPENED = "(SELECT count(*) FROM tests)"


class Shown(NamedTuple):
    """An item that a student was shown. Its mark is None until they answer."""

    item: int
    mark: int | None


class Unfinished(NamedTuple):
    """Where a student stands in an open test. The item is None until they start it."""

    test: int
    position: int
    item: str | None


class Start(NamedTuple):
    """A student's start of a test, or their return to it."""

    test: int
    is_make_up: bool


class SittingQueries(TestQueries):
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
            SELECT test, max(position), name, choice FROM openings LEFT JOIN (
                SELECT test, position, name, choice
                FROM shown JOIN items USING (item) LEFT JOIN answers USING (student, test, position)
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
        self._run(
            "INSERT INTO shown VALUES (?, ?, ?, ?, ?)", student, test, position, item, self._now()
        )

    def choice(self, student: int, test: int, position: int) -> str | None:
        query = "SELECT choice FROM answers WHERE student = ? AND test = ? AND position = ?"
        choice: str | None = self._value(query, student, test, position)
        return choice

    def add_answer(self, student: int, test: int, position: int, choice: str) -> None:
        statement = f"INSERT INTO answers VALUES (?, ?, ?, ?, ?, {_TESTS_OPENED})"
        self._run(statement, student, test, position, choice, self._now())

    def choices(self) -> list[tuple[int, int, int, str]]:
        """Each answer's student, test, item and label, the earliest test first."""
        return self._run(
            "SELECT student, test, item, choice "
            "FROM shown JOIN answers USING (student, test, position) ORDER BY test"
        ).fetchall()

    def set_results(self, results: Iterable[tuple[int, int, float, float]]) -> None:
        """Each is a student, a test, a theta and its SD."""
        self._run("DELETE FROM results")
        self.connection.executemany("INSERT INTO results VALUES (?, ?, ?, ?)", results)
        self.note_changed_past()

    def result(self, student: int, test: int) -> tuple[float, float] | None:
        query = "SELECT theta, sd FROM results WHERE student = ? AND test = ?"
        found: tuple[float, float] | None = self._run(query, student, test).fetchone()
        return found

    def last_version_before_answers(self) -> int:
        """That of the first test that anybody has answered, or else the latest."""
        query = "SELECT version FROM tests WHERE test = (SELECT min(test) FROM answers)"
        version = self._value(query)
        return self.latest_version() if version is None else int(version)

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
