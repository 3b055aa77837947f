"""Freeze a class's forecast when a test opens, and read it back unchanged."""

from collections.abc import Sequence

import numpy as np

from ..adaptive.design import Design
from ..adaptive.loop import plan_course
from ..adaptive.memory import students_memory
from ..data.bank import Bank
from ..data.course_record import NEWCOMER, GridShape, Record, Shown, StoredForecast, StoredMemory
from ..data.log import Log
from ..irt.repeats import Habits
from ..kernels.belief import Belief
from ..kernels.repeats import Memory
from ..readers.log import stored_log
from ..readers.schedule import days_of


def note_rushed(record: Record) -> Log:
    """Store which sittings were rushed, for the students' pages. Gives the log without them."""
    log = stored_log(record, "The course")
    if log.rushed is not None:
        record.set_rushed(np.argwhere(log.rushed).tolist())
    return log.without_rushed()


def add_test(record: Record, bank: Bank, design: Design, date: str) -> None:
    """Add the next test, and every student's forecast for it from all the answers so far."""
    log = note_rushed(record)
    test = len(log.tests)
    calendar, grid = plan_course(bank, design, days=days_of([*record.dates(), date]))
    students = [*range(len(log.students)), NEWCOMER]
    chain = design.prior.start(calendar, grid, len(students), len(students))
    for answers in log.answers:
        chain.observe(answers.with_a_newcomer())
    belief = chain.forecast()
    forecasts = {
        student: StoredForecast(int(belief.first[row]), belief.mean[row], belief.weights[row])
        for row, student in enumerate(students)
    }
    grid = chain.grid
    shape = GridShape(
        grid.origin, grid.spacing, grid.probability.shape[2], grid.width, grid.in_logs
    )
    record.add_test(test, date, shape, forecasts)
    if memory := chain.memory():
        curve = memory.curve[0, : test + 1].tolist()
        record.add_memory(test, StoredMemory(memory.consistency[0], memory.practice[0], curve))


def stored_forecast(record: Record, test: int, student: int) -> Belief:
    first_node, mean, weights = record.forecast(test, student)
    return Belief(np.array([first_node], np.int64), weights[None], np.array([mean]))


def stored_memory(record: Record, bank: Bank, earlier: Sequence[Sequence[Shown]]) -> Memory | None:
    """For the test that follows these `earlier` ones of a student's."""
    stored = record.memory(len(earlier))
    if stored is None:
        return None
    answers = [[(item, mark) for item, mark in test if mark is not None] for test in earlier]
    return students_memory(bank, answers, stored.curve, Habits(stored.consistency, stored.practice))
