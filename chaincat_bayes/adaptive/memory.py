"""What the loop recalls of students' earlier answers and of their class, as the kernels take it."""

from collections.abc import Sequence

import numpy as np

from ..data.bank import Bank
from ..data.log import Answers
from ..fitting.item_tables import banks_log_odds
from ..irt.maths import Floats, Ints
from ..irt.repeats import MOST_RECALLED, Habits, odds_ratio
from ..irt.topics import Topics
from ..kernels.repeats import RECALLED_AT_ONCE, History, Memory, link_meetings


def empty_history(students: int, tests: int, length: int) -> History:
    shape = (students, tests * length)
    return History(
        asked=np.full(shape, -1, np.int16),
        right=np.zeros(shape, np.int8),
        first=np.tile(np.arange(shape[1], dtype=np.int32), (students, 1)),
        following=np.full(shape, -1, np.int32),
        length=length,
    )


def add_to_history(history: History, test: int, answers: Answers) -> slice:
    """Gives the test's places. Its repeats count as first meetings until `link_meetings`."""
    places = slice(test * history.length, test * history.length + answers.asked.shape[1])
    history.asked[:, places] = answers.asked
    history.right[:, places] = answers.right
    return places


def make_memory(
    bank: Bank,
    test: int,
    history: History,
    in_class: Ints,
    curve: Floats,
    offsets: Floats,
    consistency: Floats,
    practice: Floats,
) -> Memory:
    """The last four are by class. A memory has working rows, so threads cannot share one."""
    has_topics = offsets.shape[-1] > 1
    return Memory(
        test,
        banks_log_odds(bank),
        history,
        in_class,
        np.ascontiguousarray(curve, float),
        np.ascontiguousarray(offsets, float),
        Topics.of(bank.groups if has_topics else (), len(bank)).of_item,
        consistency,
        practice,
        odds_ratios=odds_ratio(consistency[:, None], np.arange(MOST_RECALLED)),
        thetas=np.empty(RECALLED_AT_ONCE),
        chances=np.empty((MOST_RECALLED + 1, RECALLED_AT_ONCE)),
    )


def only(memory: Memory, student: int) -> Memory:
    """The memory of one student, who is then number 0."""
    asked, right, first, following, length = memory.history
    row = [student]
    history = History(asked[row], right[row], first[row], following[row], length)
    return memory._replace(
        history=history,
        in_class=memory.in_class[row],
        thetas=memory.thetas.copy(),
        chances=memory.chances.copy(),
    )


def students_memory(
    bank: Bank,
    earlier: Sequence[Sequence[tuple[int, int]]],
    curve: Sequence[float],
    habits: Habits,
    offsets: Sequence[Sequence[float]] = (),
) -> Memory:
    """From one student's (item, mark) at each earlier test.

    The `curve` and any topics' `offsets` are by test, up to the present one.
    """
    history = empty_history(1, len(earlier), max([1, *map(len, earlier)]))
    for test, answers in enumerate(earlier):
        add_to_history(history, test, Answers(*np.reshape(answers, (-1, 2)).T[:, None]))
    link_meetings(history, len(bank), 0)
    consistency, practice = np.array(habits, float)[:, None]
    in_class = np.zeros(1, np.int64)
    by_topic = np.array([offsets]) if offsets else np.zeros((1, len(curve), 1))
    return make_memory(
        bank, len(earlier), history, in_class, np.array([curve]), by_topic, consistency, practice
    )
