"""One student's course, an answer at a time."""

from typing import NamedTuple, Unpack

import numpy as np

from ..data.bank import BankSource, read_bank
from ..data.errors import InputError, check_level
from ..data.log import Answers
from ..data.results import settle_seed
from ..kernels.belief import condition
from ..kernels.sitting import choose
from ..kernels.streams import student_keys
from .design import DesignOptions, DesignSource, make_design
from .feasibility import feasible
from .grid import estimates
from .loop import Chain, nothing_seen, plan_course


class Estimate(NamedTuple):
    theta: float
    sd: float
    lower: float
    upper: float


class Stepper:
    """Drives one student through the steps that `simulate` takes, with the same options.

        student = Stepper(bank, prior="chained")
        while (item := student.next_item()) is not None:
            student.answer(ask(item))
        student.estimate()
        student.next_test()

    `seed` matters only to a design with random choices, such as content balancing.
    """

    def __init__(
        self,
        bank: BankSource,
        *,
        design: DesignSource = None,
        seed: int | None = None,
        **options: Unpack[DesignOptions],
    ) -> None:
        self.bank, self.seed = read_bank(bank), settle_seed(seed)
        self.design = feasible(self.bank, make_design(design, **options))
        calendar, self._grid, self._rules = plan_course(self.bank, self.design, 1)
        self._chain = Chain(self.design.prior, calendar, self._grid, 1, 1)
        self._seen = nothing_seen(self._rules, 1)
        root = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)[0]
        self._key = student_keys(root, 0, 1)[0]
        self._start_test(1)

    def _start_test(self, test: int) -> None:
        self.test, self.answered = test, 0
        self._belief, self._due = self._chain.forecast(), -1
        shape = (1, self.design.lengths[test - 1])
        self._answers = Answers(np.full(shape, -1, np.int16), np.zeros(shape, np.int8))

    def next_item(self) -> str | None:
        """The item now due, the same until it is answered; None once this test is complete."""
        if self._due < 0 and self.answered < self._answers.asked.size:
            theta = self._belief.mean[0]
            self._due = choose(
                self._rules, self._seen, 0, self._key, theta, self.test - 1, self.answered
            )
        return None if self._due < 0 else self.bank.items[self._due]

    def answer(self, correct: bool | int) -> Estimate:
        """Take the answer to the item now due, and give the new estimate."""
        if correct not in (0, 1):
            raise InputError(
                f"An answer is right (1 or True) or wrong (0 or False), not {correct!r}."
            )
        if self._due < 0:
            raise InputError("No item is due. Call next_item(), or next_test() if that gives None.")
        condition(self._grid, self._belief, 0, self._due, int(correct))
        self._answers.asked[0, self.answered] = self._due
        self._answers.right[0, self.answered] = correct
        self.answered, self._due = self.answered + 1, -1
        return self.estimate()

    def estimate(self, level: float = 0.9) -> Estimate:
        """The EAP, posterior SD and central interval, given the answers so far."""
        check_level(level)
        return Estimate(*(float(row[0]) for row in estimates(self._grid, self._belief, level)))

    def next_test(self) -> None:
        """End this test, even if it is unfinished or was missed, and start the next."""
        if self.test == self.design.tests:
            raise InputError(
                f"All {self.test} tests of the design are over. Plan more with tests=."
            )
        self._chain.update(self._answers, self._belief)
        self._start_test(self.test + 1)
