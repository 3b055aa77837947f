"""A class's forecasts: frozen when a test opens, and worked out again for a past that has changed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..adaptive.design import Design
from ..adaptive.filtered import Filtered
from ..adaptive.loop import plan_course
from ..adaptive.memory import students_memory
from ..data.bank import Bank
from ..data.errors import ConvergenceError
from ..data.log import Answers, Log
from ..irt.repeats import Habits
from ..kernels.belief import Belief
from ..kernels.repeats import Memory
from ..readers.log import by_student, stored_log
from ..readers.schedule import days_of
from ..store.record import NEWCOMER, GridShape, Record, Shown, StoredForecast, StoredMemory


class Forecast(NamedTuple):
    """What a test starts from. Its belief has a row for each student."""

    grid: GridShape
    belief: Belief
    habits: StoredMemory | None

    def of(self, student: int) -> "Forecast":
        """A copy for this student alone."""
        first, weights, mean = self.belief
        row = [student]
        return self._replace(belief=Belief(first[row], weights[row], mean[row]))

    def memory(self, bank: Bank, earlier: Sequence[Sequence[Shown]]) -> Memory | None:
        """Of one student, who was shown these items in the `earlier` tests."""
        if self.habits is None:
            return None
        consistency, practice, curve = self.habits
        answers = [[(item, mark) for item, mark in test if mark is not None] for test in earlier]
        return students_memory(bank, answers, curve, Habits(consistency, practice))


def _forecasts(
    bank: Bank, design: Design, dates: Sequence[str], past: Sequence[Answers], students: int
) -> Iterator[Forecast]:
    """For each date's test, from the `past` before it. A last row is for any newcomer."""
    calendar, grid = plan_course(bank, design, days=days_of(dates))
    chain = design.prior.start(calendar, grid, students + 1, students + 1)
    for test in range(len(dates)):
        if test:
            chain.observe(past[test - 1].with_a_newcomer())
        belief = chain.forecast()
        grid = chain.grid
        nodes = grid.probability.shape[2]
        shape = GridShape(grid.origin, grid.spacing, nodes, grid.width, grid.in_logs)
        habits = None
        if memory := chain.memory():
            curve = memory.curve[0, : test + 1].tolist()
            habits = StoredMemory(memory.consistency[0], memory.practice[0], curve)
        yield Forecast(shape, belief, habits)


def _class_forecasts(
    bank: Bank, design: Design, dates: Sequence[str], past: Sequence[Answers], students: int
) -> tuple[list[Forecast], bool]:
    """Also gives whether the design's own prior served, and not the filtered one."""
    try:
        return list(_forecasts(bank, design, dates, past, students)), True
    except ConvergenceError:  # a class cannot wait, and its design cannot be changed
        filtered = replace(design, prior=Filtered())
        return list(_forecasts(bank, filtered, dates, past, students)), False


def note_rushed(record: Record) -> Log:
    """Store which sittings were rushed, for the students' pages. Gives the log without them."""
    log = stored_log(record, "The course")
    if log.rushed is not None:
        record.set_rushed(np.argwhere(log.rushed).tolist())
    return log.without_rushed()


def add_test(record: Record, bank: Bank, design: Design, date: str) -> bool:
    """Add the next test, and every student's forecast for it from all the answers so far.

    Gives whether the class's fit settled.
    """
    log = note_rushed(record)
    test = len(log.tests)
    dates = [*record.dates(), date]
    forecasts, has_settled = _class_forecasts(bank, design, dates, log.answers, len(log.students))
    grid, belief, habits = forecasts[test]
    rows = {
        student: StoredForecast(int(belief.first[row]), belief.mean[row], belief.weights[row])
        for row, student in enumerate([*range(len(log.students)), NEWCOMER])
    }
    record.add_test(test, date, grid, rows)
    if habits:
        record.add_memory(test, habits)
    return has_settled


def stored_forecast(record: Record, test: int, student: int) -> Forecast:
    first_node, mean, weights = record.forecast(test, student)
    belief = Belief(np.array([first_node], np.int64), weights[None], np.array([mean]))
    return Forecast(record.grid_shape(test), belief, record.memory(test))


class RevisedForecasts:
    """Those that the tests would have had, if every make-up and corrected key had come in time."""

    def __init__(self, bank: Bank, design: Design) -> None:
        self._bank = bank
        self._design = design
        self._latest: tuple[object, list[Forecast]] = (None, [])

    def by_test(self, record: Record) -> list[Forecast]:
        """One fit serves the whole class, until its past changes again."""
        rows = record.marks_for_levels()
        dates = record.dates()
        students = len(record.students())
        case = (rows.tobytes(), dates, students)
        latest_case, forecasts = self._latest
        if case != latest_case:
            student, test, item, mark = rows.T
            past = [
                by_student(students, student[test == k], item[test == k], mark[test == k])
                for k in range(len(dates) - 1)
            ]
            forecasts, _ = _class_forecasts(self._bank, self._design, dates, past, students)
            self._latest = (case, forecasts)
        return forecasts

    def warm_up(self) -> None:
        """Load the compiled steps of a class's fit, with and without a repeat."""
        dates = ["2000-01-01"] * min(self._design.tests, 3)
        one_right_answer = by_student(1, np.array([0]), np.array([0]), np.array([1]))
        _class_forecasts(self._bank, self._design, dates, [one_right_answer] * 2, 1)
