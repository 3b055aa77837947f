"""The probability of a repeated answer, and its derivatives. irt/repeats.py has the model.

A student's answers stand in one row, test after test, and an answer's `place` is its column.
"""

from typing import NamedTuple

import numpy as np

from ..irt.items import log_odds_with_guessing
from ..irt.maths import Floats, Ints
from ..irt.repeats import LOGITS_SQUARED, Leaning, Meeting, after_answer, meet, meet_first
from .jit.compiling import inlined, kernel
from .jit.lanes import Lanes, clip, exp, filled, floor, gather, larger

MOST_LOG_ODDS = 40.0  # beyond this an answer is taken to be no surer


class LogOdds(NamedTuple):
    """The items' log odds. Those of logistic items are computed, and any other model's looked up."""

    logistic: Floats  # (item, 3) slope, intercept and guessing; no rows for another model
    table: Floats  # (item, node) taken to be straight between nodes, and beyond the last
    origin: float  # the first node
    spacing: float


class History(NamedTuple):
    """Students' answers, each (student, place), with the meetings of each item linked."""

    asked: Ints
    right: Ints
    first: Ints  # the place of the student's first meeting with this item
    following: Ints  # the place of their next one, or -1
    length: int  # places in a test


class Memory(NamedTuple):
    """All that the probability of a repeat depends on, besides theta."""

    test: int  # the one being sat; only earlier ones are recalled
    items: LogOdds
    history: History
    in_class: Ints  # (student,)
    curve: Floats  # (class, test)
    consistency: Floats  # (class,)
    practice: Floats


@kernel
def link_meetings(history: History, items: int, start: int) -> None:
    """Link the answers from place `start` on to the meetings before them."""
    latest = np.full(items + 1, -1)  # item -1, which is no answer, has the spare last one
    for student, asked in enumerate(history.asked):
        for place in range(start):
            latest[asked[place]] = place
        for place in range(start, len(asked)):
            item = asked[place]
            if item >= 0 and latest[item] >= 0:
                history.first[student, place] = history.first[student, latest[item]]
                history.following[student, latest[item]] = place
            latest[item] = place
        for item in asked:
            latest[item] = -1


@inlined
def first_meeting(memory: Memory, student: int, item: int) -> int:
    """The place where a student first met an item in an earlier test, or -1."""
    first = -1
    for place in range(memory.test * memory.history.length - 1, -1, -1):
        first = place if memory.history.asked[student, np.uint64(place)] == item else first
    return first


@inlined
def log_odds_at(items: LogOdds, item: int, theta: Lanes) -> tuple[Lanes, Lanes]:
    """An item's log odds, and their slope in theta."""
    if len(items.logistic):
        a = items.logistic[np.uint64(item), 0]
        guessing = items.logistic[np.uint64(item), 2]
        log_odds = a * theta + items.logistic[np.uint64(item), 1]
        slope = filled(theta, a)
        if guessing > 0:
            odds = exp(log_odds)
            slope *= odds / (guessing + odds)
            log_odds = log_odds_with_guessing(log_odds, guessing)
    else:
        nodes = items.table.shape[1]
        position = (theta - items.origin) * (1 / items.spacing)
        node = clip(floor(position), 0.0, nodes - 2.0)
        below = gather(items.table, node, item * nodes)
        rises = gather(items.table, node, item * nodes + 1) - below
        log_odds = below + (position - node) * rises
        slope = rises * (1 / items.spacing)
    return clip(log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS), slope


@inlined
def likelihood_of(meeting: Meeting, mark: int) -> Lanes:
    """The probability of this mark. Its floor lets sixteen be multiplied without underflow."""
    return larger(meeting.right if mark else meeting.wrong, 1e-19)


@inlined
def recall(memory: Memory, student: int, first: int, theta: Lanes) -> Meeting:
    """The present meeting with the item that was first met at place `first`.

    Each earlier answer is judged at today's theta, less what the class has gained since.
    """
    history = memory.history
    marks = history.right[student]
    following = history.following[student]
    number = memory.in_class[student]
    curve = memory.curve[number]
    consistency = memory.consistency[number]
    item = history.asked[student, first]
    own = theta - curve[memory.test]
    leaning = Leaning(filled(theta, 0.0), filled(theta, consistency))
    # Unsigned numbers spare Numba's checks for negative ones, and put place -1 after all others.
    length = np.uint64(history.length)
    now = np.uint64(memory.test) * length
    practice = 0.0
    place = np.uint64(first)
    meetings = np.uint64(0)
    while True:
        is_earlier = place < now
        place = min(place, now)
        helped = own + (curve[place // length] + practice)
        log_odds, _ = log_odds_at(memory.items, item, helped)
        meeting = meet(log_odds, leaning, consistency) if meetings else meet_first(log_odds)
        if not is_earlier:
            return meeting
        leaning = after_answer(leaning, meeting, marks[place])
        practice = memory.practice[number]
        place = np.uint64(np.int64(following[place]))
        meetings += np.uint64(1)


@inlined
def step_back(
    meeting: Meeting, variance: Lanes, mark: int, by_logit: Lanes, by_leaning: Leaning
) -> tuple[Lanes, Leaning, Lanes]:
    """The chain rule, back through `after_answer` and `meet`.

    It takes a quantity's derivatives in this meeting's logit and in the leaning after it. It gives
    those in the bank's log odds, in the leaning before it, and directly in the consistency.
    """
    gain = variance * meeting.sharpening
    information = meeting.right * meeting.wrong
    by_gain = by_leaning.mean * (mark - meeting.right)
    by_gain -= 2 * by_leaning.variance * gain * information
    by_gain *= LOGITS_SQUARED
    by_right = by_leaning.mean + by_leaning.variance * gain * (meeting.wrong - meeting.right)
    by_logit -= LOGITS_SQUARED * gain * information * by_right

    by_log_odds = by_logit * meeting.sharpening
    by_log_sharpening = by_gain * gain + by_logit * meeting.logit
    by_consistency = 0.5 * meeting.sharpening * meeting.sharpening * by_log_sharpening
    by_variance = by_leaning.variance + by_gain * meeting.sharpening - by_consistency
    return by_log_odds, Leaning(by_leaning.mean + by_log_odds, by_variance), by_consistency
