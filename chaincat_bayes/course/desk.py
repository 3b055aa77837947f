"""A course as its students meet it. Students are their numbers here, and tests count from 1."""

import datetime
import json
import sqlite3
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..adaptive.design import Design
from ..adaptive.grid import estimates
from ..adaptive.loop import make_rules
from ..adaptive.stepwise import Estimate, Sitting, student_key
from ..data.bank import Bank
from ..data.course_file import setting, transaction
from ..data.errors import InputError, listed
from ..data.questions import Question
from ..kernels.belief import Grid, replay
from ..kernels.sitting import Rules
from .feedback import Result, level_of
from .forecasts import stored_forecast, stored_grid

_FEWEST_SHOWN = 2  # answers; the result of a single one would tell whether it was right


class Due(NamedTuple):
    """The question that awaits a student. Its item is None until they start the test."""

    test: int
    position: int
    item: str | None


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


class Desk:
    """Holds no student's state: each call reads the file, so a restart changes nothing."""

    def __init__(self, file: sqlite3.Connection, bank: Bank, design: Design) -> None:
        self._file, self.bank, self.design = file, bank, design
        self._seed, self._grids = setting(file, "seed"), dict[int, Grid]()
        self._result = lru_cache(100_000)(
            self._work_out
        )  # forecasts never change, so it cannot go stale

    @cached_property
    def _rules(self) -> Rules:
        return make_rules(self.bank, self.design, 1)

    def _grid(self, test: int) -> Grid:
        if test not in self._grids:
            self._grids[test] = stored_grid(self._file, self.bank, test)
        return self._grids[test]

    def holder(self, token: str) -> int | None:
        """The student whose link this is."""
        row = self._file.execute("SELECT student FROM links WHERE token = ?", [token]).fetchone()
        return None if row is None else int(row[0])

    def question(self, item: str, with_image: bool = False) -> Question:
        query = (
            "SELECT text, choices, iif(?, image, NULL), image_type, image_text "
            "FROM items WHERE name = ?"
        )
        text, choices, *image = self._file.execute(query, [with_image, item]).fetchone()
        return Question(text, json.loads(choices), *image)

    def due(self, student: int) -> Due | None:
        """Changes nothing. A test that is under way comes first, and then the earliest."""
        waiting = self.waiting(student)
        return next((due for due in reversed(waiting) if due.item), next(iter(waiting), None))

    def waiting(self, student: int) -> list[Due]:
        """Where the student stands in each open test that they have not finished."""
        rows = self._file.execute(
            """
            SELECT test, max(position), item, choice FROM openings LEFT JOIN (
                SELECT * FROM shown LEFT JOIN answers USING (student, test, position)
                WHERE student = :s
            ) USING (test)
            WHERE closed IS NULL AND ifnull(openings.student, :s) = :s GROUP BY test ORDER BY test
            """,
            {"s": student},
        )
        return [
            Due(test + 1, (position or 0) + 1, None if item is None else self.bank.items[item])
            for test, position, item, choice in rows.fetchall()
            if choice is None  # each answer is stored with the next item, so only the last has none
        ]

    def start(self, student: int) -> Due | None:
        """What is due, with the first item chosen and recorded if the test was not yet begun."""
        if (due := self.due(student)) is None or due.item is not None:
            return due
        with transaction(self._file):
            if (due := self.due(student)) and due.item is None:
                self._show_next(student, due.test - 1)
            return self.due(student)

    def answer(self, student: int, test: int, position: int, choice: str) -> bool:
        """Record the choice if that question is due. Gives whether it has an answer, now or already."""
        place = [student, test - 1, position - 1]
        with transaction(self._file):
            due = next((due for due in self.waiting(student) if due[:2] == (test, position)), None)
            if due is None or due.item is None:
                query = "SELECT 1 FROM answers WHERE student = ? AND test = ? AND position = ?"
                return self._file.execute(query, place).fetchone() is not None
            if (label := str(choice).upper()) not in (choices := self.question(due.item).choices):
                raise InputError(f"The choice must be one of {listed(choices, 26)}.")
            self._file.execute("INSERT INTO answers VALUES (?, ?, ?, ?, ?)", [*place, label, now()])
            self._show_next(student, test - 1)
        return True

    def _met(self, student: int) -> list[list[tuple[int, int | None]]]:
        """By test, the items shown and their marks."""
        met: list[list[tuple[int, int | None]]] = [
            [] for _ in self._file.execute("SELECT 1 FROM tests")
        ]
        query = "SELECT test, item, mark FROM marks WHERE student = ? ORDER BY test, position"
        for test, item, mark in self._file.execute(query, [student]):
            met[test].append((item, mark))
        return met

    def _show_next(self, student: int, test: int) -> None:
        met = self._met(student)
        met.append(own := met.pop(test))  # a make-up comes after the later tests that were sat
        sitting = Sitting(
            self._grid(test),
            self._rules,
            stored_forecast(self._file, test, student),
            student_key(self._seed, student),
            [[item for item, _ in items] for items in met],
            [mark for _, mark in own if mark is not None],
            self.design.lengths[test],
        )
        if (item := sitting.due()) is not None:
            self._file.execute(
                "INSERT INTO shown VALUES (?, ?, ?, ?, ?)", [student, test, len(own), item, now()]
            )

    def feedback(self, student: int) -> list[Result]:
        """The student's path so far, from the stored forecasts and their own answers.

        It is empty while a test is under way, when a change in it would mark the last answer.
        """
        with transaction(self._file, "DEFERRED"):
            due, thresholds = self.due(student), tuple(setting(self._file, "thresholds"))
            results = [
                self._result(student, test, tuple(met), thresholds)
                for test, met in enumerate([] if due and due.item else self._met(student))
            ]
        sittings = [place for place, result in enumerate(results) if result.sat]
        return results[sittings[0] : sittings[-1] + 1] if sittings else []

    def _work_out(
        self,
        student: int,
        test: int,
        met: tuple[tuple[int, int | None], ...],
        thresholds: tuple[float, ...],
    ) -> Result:
        answered = (
            np.array([pair for pair in met if pair[1] is not None], np.int16).reshape(-1, 2).T
        )
        sat, belief = answered.shape[1] >= _FEWEST_SHOWN, stored_forecast(self._file, test, student)
        if sat:
            replay(self._grid(test), belief, answered[:1].copy(), answered[1:].astype(np.int8))
        estimate = Estimate(*(float(row[0]) for row in estimates(self._grid(test), belief, 0.9)))
        return Result(test + 1, estimate, sat, level_of(estimate, thresholds))

    def warm_up(self) -> None:
        """Load the compiled steps, so that the first student does not wait for them."""
        from ..adaptive.stepwise import Stepper

        student = Stepper(self.bank, design=self.design, prior="independent")
        student.next_item()
        student.answer(True)
