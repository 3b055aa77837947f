"""Freeze a class's forecast when a test opens, and read it back unchanged."""

import sqlite3

import numpy as np

from ..adaptive.design import Design
from ..adaptive.grid import grid_on
from ..adaptive.loop import Chain, plan_course
from ..data.bank import Bank
from ..data.course_file import stored_dates
from ..data.log import stored_log
from ..data.schedule import gaps_between
from ..kernels.belief import Belief, Grid, replay

NEWCOMER = -1


def freeze(file: sqlite3.Connection, bank: Bank, design: Design, date: str) -> None:
    """Add a test, and every student's forecast for it from all the answers so far."""
    log, dates = stored_log(file, "The course"), [*stored_dates(file), date]
    calendar, grid, _ = plan_course(bank, design, 1, gaps=list(gaps_between(dates)))
    students, test = [*range(len(log.students)), NEWCOMER], len(log.tests)
    chain = Chain(design.prior, calendar, grid, len(students), len(students))
    for answers in log.answers:
        belief, everyone = chain.forecast(), answers.with_a_newcomer()
        replay(grid, belief, *everyone)
        chain.update(everyone, belief)
    belief = chain.forecast()
    shape = (grid.origin, grid.spacing, grid.chance.shape[2], grid.width, grid.in_logs)
    file.execute("INSERT INTO tests VALUES (?, ?, ?, ?, ?, ?, ?)", [test, date, *shape])
    file.executemany(
        "INSERT INTO forecasts VALUES (?, ?, ?, ?, ?)",
        [
            (test, student, int(first), float(mean), weights.astype("<f8").tobytes())
            for student, first, weights, mean in zip(students, *belief, strict=True)
        ],
    )


def stored_grid(file: sqlite3.Connection, bank: Bank, test: int) -> Grid:
    query = "SELECT origin, spacing, nodes, width, in_logs FROM tests WHERE test = ?"
    origin, spacing, nodes, width, in_logs = file.execute(query, [test]).fetchone()
    return grid_on(bank, origin, spacing, nodes, width, bool(in_logs))


def stored_forecast(file: sqlite3.Connection, test: int, student: int) -> Belief:
    first, mean, weights = file.execute(
        "SELECT first, mean, weights FROM forecasts WHERE test = ? AND student IN (?, ?) "
        "ORDER BY student DESC",
        [test, student, NEWCOMER],
    ).fetchone()
    return Belief(
        np.array([first], np.int64),
        np.frombuffer(weights, "<f8").astype(float)[None],
        np.array([mean]),
    )
