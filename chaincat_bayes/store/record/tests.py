"""The queries on a course's tests: their dates, forecasts and openings."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..migrations import unguarded
from .items import ItemQueries

NEWCOMER = -1  # the student whose forecast serves anyone who enrols after a test has opened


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
    """What the class had shown of its repeats and its topics when a test opened."""

    consistency: float
    practice: float
    curve: list[float]  # up to and including that test
    offsets: list[list[float]]  # likewise, and by topic; empty with one topic


class TestQueries(ItemQueries):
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
        consistency, practice, *lists = memory
        statement = "INSERT INTO memories VALUES (?, ?, ?, ?, ?)"
        self._run(statement, test, consistency, practice, *map(json.dumps, lists))

    def memory(self, test: int) -> StoredMemory | None:
        query = "SELECT consistency, practice, curve, offsets FROM memories WHERE test = ?"
        for consistency, practice, *lists in self._run(query, test):
            return StoredMemory(consistency, practice, *map(json.loads, lists))
        return None

    def open_test(self, test: int, students: Iterable[int | None] = (None,)) -> None:
        """Let these students sit a test. None stands for the whole class."""
        for student in students:
            self._run("INSERT INTO openings VALUES (?, ?, ?, NULL)", test, student, self._now())

    def open_tests(self) -> list[int]:
        return self._column("SELECT DISTINCT test FROM openings WHERE closed IS NULL ORDER BY test")

    def close_tests(self, only_test: int | None = None) -> None:
        """With `only_test`, just its opening to the whole class."""
        self.connection.execute(
            "UPDATE openings SET closed = :now WHERE closed IS NULL "
            "AND (:test IS NULL OR (test = :test AND student IS NULL))",
            {"now": self._now(), "test": only_test},
        )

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
