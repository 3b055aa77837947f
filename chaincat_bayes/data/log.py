"""A course's answers, test by test."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..irt.maths import Floats, Ints
from ..irt.timeline import Timeline, timeline
from .bank import Bank
from .errors import InputError, counted, listed
from .text import folded

MAX_TESTS = 200


class Answers(NamedTuple):
    """One test's answers, each (student, position). Item -1 pads a short or missed test."""

    asked: Ints  # int16
    right: Ints  # int8

    @property
    def counts(self) -> Ints:
        return np.asarray((self.asked >= 0).sum(axis=1))

    def with_a_newcomer(self) -> "Answers":
        """One more student, who has no answers and so changes nothing for the rest."""
        spare = ((0, 1), (0, 0))
        return Answers(np.pad(self.asked, spare, constant_values=-1), np.pad(self.right, spare))


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """A course's answers, as `read_log` gives them.

    Attributes:
        students: Their ids.
        tests: The tests' names, in the order sat.
        items: The items' names.
        answers: For each test, the items asked and the marks, each by student and position.
        days: Each test's date in days since 1970, or NaN.
        rushed: By student and test, whether a sitting was far too fast, if the answers have times.
        details: A row for each answer: `student`, `test`, `item`, the `choice` if it is known, and
            the table's other columns that vary within a student, such as times.
        background: A row for each student: the columns that are constant for them, as text.
        classes: Each student's class, if the log holds several.
        bank: A course file's own bank.
        design: The options of a course file's design.
    """

    name: str
    students: tuple[str, ...]
    tests: tuple[str, ...]
    items: tuple[str, ...]
    answers: tuple[Answers, ...]
    days: Floats
    rushed: NDArray[np.bool_] | None = None
    time_notes: tuple[str, ...] = ()
    details: pd.DataFrame = field(default_factory=pd.DataFrame)
    background: pd.DataFrame = field(default_factory=pd.DataFrame)
    blanks: int = 0
    classes: tuple[str, ...] = ()
    bank: Bank | None = None
    design: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<Log: {' '.join(self.notes())}>"

    @property
    def counts(self) -> NDArray[np.intp]:
        """The number of answers, (student, test)."""
        return np.column_stack([answers.counts for answers in self.answers])

    @property
    def timeline(self) -> Timeline:
        return timeline(self.days)

    @property
    def gaps(self) -> NDArray[np.float64]:
        """From each test to the next, the variance of a student's change, in ordinary steps."""
        return self.timeline.gaps

    @property
    def test_labels(self) -> list[int] | list[str]:
        """The tests' names for a result: numbers if that is what they are, as in a simulation."""
        plain = all(re.fullmatch(r"0|[1-9][0-9]{0,9}", name) for name in self.tests)
        return [int(name) for name in self.tests] if plain else list(self.tests)

    def class_members(self) -> list[Ints]:
        everyone = pd.Series(range(len(self.students)))
        return list(
            everyone.groupby(np.array(self.classes or [""] * len(everyone))).indices.values()
        )

    def stacked(self) -> Answers:
        """All the answers as (student, test, position)."""
        longest = max(answers.asked.shape[1] for answers in self.answers)
        shape = (len(self.students), len(self.tests), longest)
        whole = Answers(np.full(shape, -1, np.int16), np.zeros(shape, np.int8))
        for test, (asked, right) in enumerate(self.answers):
            whole.asked[:, test, : asked.shape[1]] = asked
            whole.right[:, test, : asked.shape[1]] = right
        return whole

    @property
    def repeat_share(self) -> float:
        """Of the answers, the share that are to an item which the student met in an earlier test."""
        asked = np.sort(np.hstack([answers.asked for answers in self.answers]), axis=1)
        repeats = (asked[:, 1:] == asked[:, :-1]) & (asked[:, 1:] >= 0)
        return float(repeats.sum() / max((asked >= 0).sum(), 1))

    def without_rushed(self) -> "Log":
        """The answers that estimates use: a rushed sitting counts as a missed one."""
        if self.rushed is None or not self.rushed.any():
            return self
        answers = tuple(
            Answers(np.where(rushed[:, None], -1, asked), right)
            for (asked, right), rushed in zip(self.answers, self.rushed.T, strict=True)
        )
        return replace(self, answers=answers)

    def _note_on_rushed(self) -> list[str]:
        if self.rushed is None or not self.rushed.any():
            return []
        by_test = [
            f"test {test}: {'students' if rushed.sum() > 1 else 'student'} "
            + listed(np.array(self.students, object)[rushed], 50)
            for test, rushed in zip(self.tests, self.rushed.T, strict=True)
            if rushed.any()
        ]
        return [
            "Left out of the estimates as rushed, far faster than the items' usual times: "
            f"{counted(int(self.rushed.sum()), 'sitting')} ({'; '.join(by_test)})."
        ]

    def notes(self) -> list[str]:
        """What was read, in sentences."""
        counts = self.counts
        answers = int(counts.sum())
        right = sum(int(test.right[test.asked >= 0].sum()) for test in self.answers)
        notes = []
        if answers >= 50 and not 0.05 < right / answers < 0.95:
            notes.append("Nearly all answers are alike: the items cannot measure this class.")
        notes.append(
            f"{counted(len(self.students), 'student')}, {counted(answers, 'answer')}, "
            f"{self.blanks:,} blank, {counted(int((counts == 0).sum()), 'missed test')}."
        )
        notes.append(
            f"{counted(len(self.tests), 'test')}, in this order: {listed(self.tests, 20)}."
        )
        if len(self.tests) > 1:
            notes.append(f"{self.repeat_share:.0%} of the answers are repeats.")
        notes += [*self.time_notes, *self._note_on_rushed()]
        after_break = np.flatnonzero(self.timeline.break_sd)
        if len(after_break):
            days = np.diff(self.days)
            breaks = (f"{days[k]:,.0f} days before test {self.tests[k + 1]}" for k in after_break)
            notes.append(f"Breaks, across which less is assumed: {listed(breaks)}.")
        if self.classes:
            notes.append(f"{len(set(self.classes)):,} classes, by the column class.")
        return notes

    def _between(self, start: int, stop: int) -> "Log":
        """Without the other tests, which must have no answers."""
        kept = slice(start, stop)
        rushed = None if self.rushed is None else self.rushed[:, kept]
        return replace(
            self,
            tests=self.tests[kept],
            answers=self.answers[kept],
            days=self.days[kept],
            rushed=rushed,
        )

    def up_to_last_answer(self) -> "Log":
        """Without the tests at the end that nobody has sat yet."""
        return self._between(0, int(np.flatnonzero(self.counts.any(axis=0))[-1]) + 1)

    def as_sat(self) -> "Log":
        """Without the tests at either end that nobody sat, to which a gain could only be guessed."""
        sat = np.flatnonzero(self.counts.any(axis=0))
        return self._between(int(sat[0]), int(sat[-1]) + 1)

    def on(self, bank: Bank) -> "Log":
        """The same log with its items numbered as the bank's."""
        place = {folded(item): number for number, item in enumerate(bank.items)}
        if unknown := [item for item in self.items if folded(item) not in place]:
            raise InputError(
                f"{self.name}: the bank ({bank.name}) has no item {listed(unknown)}. "
                "Use the bank that these tests were given from, or delete those rows."
            )
        renumbered = np.array([*(place[folded(item)] for item in self.items), -1], np.int16)
        answers = tuple(Answers(renumbered[test.asked], test.right) for test in self.answers)
        return replace(self, items=bank.items, answers=answers)
