"""Freeze a class's forecast when a test opens, and read it back unchanged."""

import numpy as np

from ..adaptive.design import Design
from ..adaptive.loop import plan_course
from ..data.bank import Bank
from ..data.course_record import NEWCOMER, GridShape, Record, StoredForecast
from ..kernels.belief import Belief
from ..readers.log import stored_log
from ..readers.schedule import days_of


def add_test(record: Record, bank: Bank, design: Design, date: str) -> None:
    """Add the next test, and every student's forecast for it from all the answers so far."""
    log = stored_log(record, "The course")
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
    shape = GridShape(
        grid.origin, grid.spacing, grid.probability.shape[2], grid.width, grid.in_logs
    )
    record.add_test(len(log.tests), date, shape, forecasts)


def stored_forecast(record: Record, test: int, student: int) -> Belief:
    first_node, mean, weights = record.forecast(test, student)
    return Belief(np.array([first_node], np.int64), weights[None], np.array([mean]))
