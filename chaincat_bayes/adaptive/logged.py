"""Take a log through the loop: its answers stand in for the sitting."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.bank import Bank
from ..data.log import Answers, Log
from ..kernels.belief import replay
from ..kernels.compiling import Floats, Ints
from .grid import log_mass, make_grid
from .loop import Chain, chunks
from .priors import Calendar, Prior


class Replay:
    """A log, already numbered by its bank, under one prior."""

    def __init__(self, log: Log, bank: Bank, prior: Prior[Any]) -> None:
        self.log, self.prior = log, prior
        self.calendar = Calendar.of(log, bank)
        self.grid = make_grid(bank, prior.extent(self.calendar))

    def batches(self) -> list[Ints]:
        """Sets of students that can be replayed apart from each other."""
        if self.prior.couples_classmates:
            return self.log.class_members()
        everyone = np.arange(len(self.log.students))
        return [everyone[rows] for rows in chunks(len(everyone), 1, self.grid)]

    def tests(self, rows: Ints) -> Iterator[tuple[int, Chain, Answers]]:
        """Each test in turn. The caller takes the forecast, conditions it, and updates the chain."""
        chain = Chain(self.prior, self.calendar, self.grid, len(rows), len(rows))
        for test, answers in enumerate(self.log.answers):
            yield test, chain, Answers(answers.asked[rows], answers.right[rows])

    def predictions(self, by_answer: bool = False) -> tuple[Floats, Floats]:
        """The log probability of each test's answers under its forecast, and the EAP after them.

        Both are (student, test). `by_answer` gives the first a last axis: up to each position.
        """
        shape, longest = (len(self.log.students), len(self.log.tests)), max(self.calendar.lengths)
        parts = [slice(k, k + 1) for k in range(longest)] if by_answer else [slice(None)]
        predicted, eap = np.empty((*shape, len(parts))), np.empty(shape)
        for rows in self.batches():
            for test, chain, answers in self.tests(rows):
                belief = chain.forecast()
                before = log_mass(self.grid, belief)
                for place, part in enumerate(parts):
                    replay(
                        self.grid,
                        belief,
                        answers.asked[:, part].copy(),
                        answers.right[:, part].copy(),
                    )
                    predicted[rows, test, place] = log_mass(self.grid, belief) - before
                eap[rows, test] = belief.mean
                chain.update(answers, belief)
        return predicted if by_answer else predicted[..., 0], eap
