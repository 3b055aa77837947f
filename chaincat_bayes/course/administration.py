"""Test administration: a course as its students meet it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..adaptive.design import Design
from ..adaptive.grid import estimates, grid_on, normal
from ..adaptive.loop import plan_course
from ..adaptive.memory import students_memory
from ..adaptive.normal_priors import Independent
from ..adaptive.selector import Selector
from ..adaptive.stepwise import Sitting, student_key
from ..data.bank import Bank
from ..data.course_record import Record, Shown
from ..data.errors import InputError, listed
from ..irt.repeats import Habits
from ..kernels.belief import condition_on_answers
from .feedback import Result, level_of
from .forecasts import stored_forecast, stored_memory
from .pilot import next_pilot, pilot_place

_FEWEST_SHOWN = 2  # answers; the result of a single one would tell whether it was right
_MOST_CACHED = 100_000  # results


class Due(NamedTuple):
    """The question that awaits a student, counting from 1. Its item is None until they start."""

    test: int
    position: int
    item: str | None


def _without_rushed(record: Record, student: int, by_test: list[list[Shown]]) -> list[list[Shown]]:
    rushed = record.rushed(student)
    return [[] if test in rushed else items for test, items in enumerate(by_test)]


class Administration:
    """Holds no student's state: each call reads the record, so a restart changes nothing.

    Students are their numbers here.
    """

    def __init__(self, bank: Bank, pilots: Sequence[str], design: Design, seed: int) -> None:
        self.items = (*bank.items, *pilots)
        self.lengths = [
            length + bool(pilots) for length in design.lengths
        ]  # as students count them
        self._bank = bank
        self._has_pilots = bool(pilots)
        self._design = design
        self._seed = seed
        # A test's grid and forecasts never change, so neither cache can go stale.
        self._selectors: dict[int, Selector] = {}
        self._results: dict[object, Result] = {}

    def _selector(self, record: Record, test: int) -> Selector:
        if test not in self._selectors:
            grid = grid_on(self._bank, *record.grid_shape(test))
            self._selectors[test] = Selector(self._bank, self._design, grid)
        return self._selectors[test]

    def waiting(self, record: Record, student: int) -> list[Due]:
        """Where the student stands in each open test that they have not finished."""
        return [
            Due(test + 1, position + 1, None if item is None else self.items[item])
            for test, position, item in record.unfinished(student)
        ]

    def due(self, record: Record, student: int) -> Due | None:
        """Changes nothing. A test that is under way comes first, and then the earliest."""
        waiting = self.waiting(record, student)
        if under_way := [due for due in waiting if due.item]:
            return under_way[-1]
        return waiting[0] if waiting else None

    def start(self, record: Record, student: int) -> Due | None:
        """What is due, with the first item chosen and recorded if the test was not yet begun."""
        due = self.due(record, student)
        if due and due.item is None:
            self._show_next(record, student, due.test - 1)
        return self.due(record, student)

    def answer(self, record: Record, student: int, test: int, position: int, choice: str) -> bool:
        """Record the choice if that question is due. Gives whether it has an answer, now or already."""
        items = {(due.test, due.position): due.item for due in self.waiting(record, student)}
        item = items.get((test, position))
        if item is None:
            return record.has_answer(student, test - 1, position - 1)
        label = str(choice).upper()
        choices = record.question(item).choices
        if label not in choices:
            raise InputError(f"The choice must be one of {listed(choices, 26)}.")
        record.add_answer(student, test - 1, position - 1, label)
        self._show_next(record, student, test - 1)
        return True

    def _show_next(self, record: Record, student: int, test: int) -> None:
        other_tests = record.shown_to(student, len(self._bank))
        earlier = _without_rushed(record, student, other_tests[:test])
        this_test = other_tests.pop(test)
        in_order_sat = [*other_tests, this_test]  # a make-up comes after the later tests
        sitting = Sitting(
            self._selector(record, test),
            stored_forecast(record, test, student),
            stored_memory(record, self._bank, earlier),
            student_key(self._seed, student),
            [[shown.item for shown in items] for items in in_order_sat],
            [shown.mark for shown in this_test if shown.mark is not None],
            self._design.lengths[test],
        )
        item = sitting.due()
        position = len(this_test)
        if self._has_pilots:
            place = pilot_place(self._seed, student, test, self._design.lengths[test])
            if test in record.pilots_shown_to(student):
                position += 1
            elif position == place or item is None:  # a stopping rule may end the test before it
                item = next_pilot(record, student)
        if item is not None:
            record.add_shown(student, test, position, item)

    def feedback(self, record: Record, student: int) -> list[Result]:
        """The student's path so far, from the stored forecasts and their own answers.

        It is empty while a test is under way, when a change in it would mark the last answer.
        """
        due = self.due(record, student)
        if due and due.item:
            return []
        thresholds = tuple(record.setting("thresholds"))
        if len(self._results) >= _MOST_CACHED:
            self._results.clear()
        results = []
        by_test = tuple(
            map(tuple, _without_rushed(record, student, record.shown_to(student, len(self._bank))))
        )
        for test in range(len(by_test)):
            case = (student, by_test[: test + 1], thresholds)
            results.append(self._results.get(case) or self._result(record, *case))
            self._results[case] = results[-1]
        sittings = [place for place, result in enumerate(results) if result.sat]
        return results[sittings[0] : sittings[-1] + 1] if sittings else []

    def _result(
        self,
        record: Record,
        student: int,
        by_test: Sequence[Sequence[Shown]],
        thresholds: Sequence[float],
    ) -> Result:
        """That of the last of these tests."""
        *earlier, items = by_test
        test = len(earlier)
        grid = self._selector(record, test).grid
        belief = stored_forecast(record, test, student)
        answered = [shown for shown in items if shown.mark is not None]
        sat = len(answered) >= _FEWEST_SHOWN
        if sat:
            asked = np.array([[shown.item for shown in answered]], np.int16)
            marks = np.array([[shown.mark for shown in answered]], np.int8)
            memory = stored_memory(record, self._bank, earlier)
            condition_on_answers(grid, belief, asked, marks, memory, None)
        estimate = estimates(grid, belief, 0.9).only()
        return Result(test + 1, estimate, sat, level_of(estimate, thresholds))

    def warm_up(self) -> None:
        """Load the compiled steps, so that the first student does not wait for them."""
        _, grid = plan_course(self._bank, replace(self._design, prior=Independent()))
        selector = Selector(self._bank, self._design, grid)
        for memory in (None, students_memory(self._bank, [], [0.0], Habits())):
            forecast = normal(grid, np.zeros(1), np.ones(1))
            sitting = Sitting(selector, forecast, memory, np.uint64(0), [[]], [], 1)
            sitting.due()
            sitting.answer(1)
            sitting.estimate(0.9)
