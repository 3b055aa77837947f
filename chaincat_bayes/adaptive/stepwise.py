"""One student's course, an answer at a time."""

import datetime
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Unpack

import numpy as np

from ..data.errors import InputError, check_level
from ..data.log import Answers
from ..data.results import settle_seed
from ..kernels.belief import Belief, Grid, replay
from ..kernels.sitting import Rules, choose, note_all_asked, note_start
from ..kernels.streams import student_keys
from ..readers.bank import BankSource, read_bank
from ..readers.log import LogSource, read_log
from ..readers.schedule import days_of, iso_date
from .design import DesignOptions, DesignSource, make_design
from .feasibility import feasible
from .grid import estimates
from .loop import Chain, nothing_seen, plan_course


class Estimate(NamedTuple):
    theta: float
    sd: float
    lower: float
    upper: float


@lru_cache(100_000)
def student_key(seed: int, number: int) -> np.uint64:
    """The random stream of the simulee with this number, under this seed."""
    root = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    return np.uint64(student_keys(root, number, number + 1)[0])


class Sitting:
    """One student at one test. It knows only its forecast and that student's own answers."""

    def __init__(
        self,
        grid: Grid,
        rules: Rules,
        start: Belief,
        key: np.uint64,
        met: list[list[int]],
        right: Sequence[int],
        length: int,
    ) -> None:
        """`met` has the items of each earlier test, then of this one, whose marks are `right`."""
        self._grid, self._rules, self._belief, self._key = grid, rules, start, key
        self._seen, self._test, self._length = nothing_seen(rules, 1), len(met) - 1, length
        self.asked, self.right = list(met[-1]), list(right)
        rows = [
            (item, test, place)
            for test, items in enumerate(met)
            for place, item in enumerate(items)
        ]
        note_all_asked(rules, self._seen, np.array(rows, np.int64).reshape(-1, 3))
        note_start(grid, start, rules, self._seen)
        replay(
            grid, start, np.array([self.asked[: len(right)]], np.int16), np.array([right], np.int8)
        )

    def due(self) -> int | None:
        """The item that awaits an answer, choosing one if need be; None once the test is complete."""
        position = len(self.right)
        if position == len(self.asked) < self._length:
            item = choose(
                self._grid,
                self._belief,
                self._rules,
                self._seen,
                0,
                self._key,
                self._test,
                position,
            )
            if item >= 0:
                note_all_asked(
                    self._rules, self._seen, np.array([[item, self._test, position]], np.int64)
                )
                self.asked.append(item)
        return self.asked[position] if position < len(self.asked) else None

    def answer(self, right: int) -> None:
        item = self.asked[len(self.right)]
        replay(self._grid, self._belief, np.array([[item]], np.int16), np.array([[right]], np.int8))
        self.right.append(right)

    def estimate(self, level: float) -> Estimate:
        return Estimate(*(float(row[0]) for row in estimates(self._grid, self._belief, level)))


def one_of(belief: Belief, student: int) -> Belief:
    """A copy of one student's belief."""
    rows = [student]
    return Belief(belief.first[rows], belief.weights[rows], belief.mean[rows])


class Stepper:
    """Drives one student through the steps that `simulate` takes, with the same options.

        student = Stepper(bank, prior="chained")
        while (item := student.next_item()) is not None:
            student.answer(ask(item))
        student.estimate()
        student.next_test()

    With the class's `log` so far, it starts at the next test, as `student` (a newcomer if the log
    lacks that id), and the hierarchical prior learns from the whole class. `dates` are those of the
    next tests, as "2026-09-07"; a test without one follows an ordinary gap. `seed` matters only to
    a design with random choices, such as content balancing.
    """

    def __init__(
        self,
        bank: BankSource,
        *,
        design: DesignSource = None,
        log: LogSource | None = None,
        student: object = None,
        dates: Sequence[str | datetime.date] = (),
        seed: int | None = None,
        **options: Unpack[DesignOptions],
    ) -> None:
        self.bank, self.seed = read_bank(bank), settle_seed(seed)
        self.design = feasible(self.bank, make_design(design, **options))
        self._number, self._size = 0, 1
        past, days = self._read_class(log, str(student))
        coming = [dates] if isinstance(dates, str | datetime.date) else dates
        days += list(days_of([iso_date(date) for date in coming]))
        if (np.diff(days) < 0).any():
            raise InputError("The dates must be in order, and none before the log's last test.")
        lengths = [test.asked.shape[1] for test in past] + [*self.design.lengths[len(past) :]]
        calendar, self._grid, self._rules = plan_course(self.bank, self.design, 1, lengths, days)
        self._chain = Chain(self.design.prior, calendar, self._grid, self._size, self._size)
        self._met: list[list[int]] = []
        self._start_test()
        for answers in past:
            self._end_test(answers, [item for item in answers.asked[self._number] if item >= 0])

    def _read_class(
        self, source: LogSource | None, student: str
    ) -> tuple[list[Answers], list[float]]:
        if source is None:
            return [], []
        log = read_log(source).on(self.bank)
        if log.classes or len(log.tests) >= self.design.tests:
            raise InputError(f"{log.name} must hold one class, and fewer tests than the design's.")
        self._number, self._size = (*log.students, student).index(student), len(log.students) + 1
        if any(
            (test.asked[self._number :][:1] >= 0).sum() > n
            for test, n in zip(log.answers, self.design.lengths, strict=False)
        ):
            raise InputError(
                f"{log.name}: {student} sat a test longer than the design's. Raise --length."
            )
        return [answers.with_a_newcomer() for answers in log.answers], list(log.days)

    @property
    def test(self) -> int:
        """The test now being sat, from 1."""
        return len(self._met) + 1

    def _start_test(self) -> None:
        self._start, length = self._chain.forecast(), self.design.lengths[len(self._met)]
        own, key = one_of(self._start, self._number), student_key(self.seed, self._number)
        self._sitting = Sitting(self._grid, self._rules, own, key, [*self._met, []], [], length)

    def _end_test(self, answers: Answers, met: list[int]) -> None:
        replay(self._grid, self._start, *answers)
        self._chain.update(answers, self._start)
        self._met.append([int(item) for item in met])
        self._start_test()

    def next_item(self) -> str | None:
        """The item now due, the same until it is answered; None once this test is complete."""
        item = self._sitting.due()
        return None if item is None else self.bank.items[item]

    def answer(self, correct: bool | int) -> Estimate:
        """Take the answer to the item now due, and give the new estimate."""
        if correct not in (0, 1):
            raise InputError(
                f"An answer is right (1 or True) or wrong (0 or False), not {correct!r}."
            )
        if len(self._sitting.asked) == len(self._sitting.right):
            raise InputError("No item is due. Call next_item(), or next_test() if that gives None.")
        self._sitting.answer(int(correct))
        return self.estimate()

    def estimate(self, level: float = 0.9) -> Estimate:
        """The EAP, posterior SD and central interval, from the forecast and this test's answers."""
        check_level(level)
        return self._sitting.estimate(level)

    def next_test(self) -> None:
        """End this test, even if it is unfinished or was missed, and start the next."""
        if self.test == self.design.tests:
            raise InputError(
                f"All {self.test} tests of the design are over. Plan more with tests=."
            )
        asked, right = self._sitting.asked, self._sitting.right
        shape = (self._size, max(len(right), 1))
        answers = Answers(np.full(shape, -1, np.int16), np.zeros(shape, np.int8))
        answers.asked[self._number, : len(right)] = asked[: len(right)]
        answers.right[self._number, : len(right)] = right
        self._end_test(answers, asked)
