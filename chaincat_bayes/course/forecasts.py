"""Freeze a class's forecast when a test opens, and read it back unchanged."""

import numpy as np

from ..adaptive.design import Design
from ..adaptive.loop import Chain, plan_course
from ..data.bank import Bank
from ..data.course_record import NEWCOMER, GridShape, Record, StoredForecast
from ..kernels.belief import Belief, replay
from ..readers.log import stored_log
from ..readers.schedule import days_of


def add_test(record: Record, bank: Bank, design: Design, date: str) -> None:
    """Add the next test, and every student's forecast for it from all the answers so far."""
    log = stored_log(record, "The course")
    calendar, grid, _ = plan_course(bank, design, 1, days=days_of([*record.dates(), date]))
    students = [*range(len(log.students)), NEWCOMER]
    chain = Chain(design.prior, calendar, grid, len(students), len(students))
    for answers in log.answers:
        belief = chain.forecast()
        everyone = answers.with_a_newcomer()
        replay(grid, belief, *everyone)
        chain.update(everyone, belief)
    belief = chain.forecast()
    forecasts = {
        student: StoredForecast(int(belief.first[row]), belief.mean[row], belief.weights[row])
        for row, student in enumerate(students)
    }
    shape = GridShape(grid.origin, grid.spacing, grid.chance.shape[2], grid.width, grid.in_logs)
    record.add_test(len(log.tests), date, shape, forecasts)


def stored_forecast(record: Record, test: int, student: int) -> Belief:
    first_node, mean, weights = record.forecast(test, student)
    return Belief(np.array([first_node], np.int64), weights[None], np.array([mean]))
