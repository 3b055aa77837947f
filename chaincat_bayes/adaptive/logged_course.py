"""Take a log through the loop: its answers stand in for the sittings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.bank import Bank
from ..data.log import Answers, Log
from ..irt.maths import Floats, Ints
from .estimates import Estimates
from .grid import estimates, make_grid
from .loop import chunks
from .priors import Calendar, Forecaster, Prior


class Predictions(NamedTuple):
    log_probability: Floats  # (student, test, position) of the answers so far, given earlier tests
    eap: Floats  # (student, test) as of each test

    @property
    def by_test(self) -> Floats:
        return self.log_probability[..., -1]


class LoggedCourse:
    """A log, already numbered by its bank, under one prior."""

    def __init__(self, log: Log, bank: Bank, prior: Prior) -> None:
        self._log = log
        self._prior = prior
        self._calendar = Calendar.of(log, bank)
        self._grid = make_grid(bank, prior.extent(self._calendar))

    def batches(self) -> list[Ints]:
        """Sets of students that can be filtered apart from each other."""
        if self._prior.couples_classmates:
            return self._log.class_members()
        everyone = np.arange(len(self._log.students))
        return [everyone[rows] for rows in chunks(len(everyone), 1, self._grid)]

    def _tests(self, rows: Ints) -> tuple[Forecaster, list[Answers]]:
        calendar = self._calendar
        if calendar.left_blank is not None:
            calendar = calendar._replace(left_blank=calendar.left_blank[rows])
        forecaster = self._prior.start(calendar, self._grid, len(rows), len(rows))
        return forecaster, [Answers(asked[rows], right[rows]) for asked, right in self._log.answers]

    def filtered(self, rows: Ints, level: float) -> Iterator[Estimates]:
        """A batch's estimates as of each test."""
        forecaster, tests = self._tests(rows)
        for answers in tests:
            belief = forecaster.observe(answers)
            yield estimates(forecaster.grid, belief, level)

    def predictions(self) -> Predictions:
        shape = (len(self._log.students), len(self._log.tests))
        found = Predictions(np.empty((*shape, max(self._calendar.lengths))), np.empty(shape))
        for rows in self.batches():
            forecaster, tests = self._tests(rows)
            for test, answers in enumerate(tests):
                length = answers.asked.shape[1]
                log_predictive = np.empty((len(rows), length))
                belief = forecaster.observe(answers, log_predictive)
                found.log_probability[rows, test, :length] = log_predictive
                found.log_probability[rows, test, length:] = log_predictive[:, -1:]
                found.eap[rows, test] = belief.mean
        return found
