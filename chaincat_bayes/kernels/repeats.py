"""The probability of a repeated answer, and its derivatives. irt/repeats.py has the model.

A student's answers stand in one row, test after test, and an answer's `place` is its column.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats, Ints
from ..irt.repeats import LOGITS_SQUARED, Leaning, Meeting, after_answer, meet, meet_first
from .compiling import inlined, kernel
from .lanes import LANES, Lanes, clip, floor, gather, larger, load, splat, store

MOST_LOG_ODDS = 40.0  # beyond this an answer is taken to be no surer

_nodes, _weights = np.polynomial.hermite_e.hermegauss(LANES)
NORMAL_NODES = _nodes  # the Gauss-Hermite rule for a standard normal
NORMAL_WEIGHTS = _weights / _weights.sum()


class LogOdds(NamedTuple):
    """The items' log odds, which are taken to be straight between nodes and beyond the last."""

    origin: float
    spacing: float
    table: Floats  # (item, node)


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
def link_meetings(history: History, items: int) -> None:
    """Fill in `first` and `following`."""
    latest = np.full(items, -1)
    for student, asked in enumerate(history.asked):
        for place, item in enumerate(asked):
            history.first[student, place] = place
            history.following[student, place] = -1
            if item < 0:
                continue
            if latest[item] >= 0:
                history.first[student, place] = history.first[student, latest[item]]
                history.following[student, latest[item]] = place
            latest[item] = place
        for item in asked:
            latest[item] = -1


@inlined
def first_meeting(memory: Memory, student: int, item: int) -> int:
    """Its place in an earlier test, or -1."""
    for place in range(memory.test * memory.history.length):
        if memory.history.asked[student, place] == item:
            return place
    return -1


@inlined
def log_odds_at(items: LogOdds, item: int, theta: Lanes) -> tuple[Lanes, Lanes]:
    """An item's log odds, and their slope in theta."""
    nodes = items.table.shape[1]
    position = (theta - items.origin) * (1 / items.spacing)
    if nodes == 2:  # one straight line
        below = splat(items.table[item, 0])
        rise = items.table[item, 1] - below
    else:
        node = clip(floor(position), 0.0, nodes - 2.0)
        below = gather(items.table, node + item * nodes)
        rise = gather(items.table, node + (item * nodes + 1)) - below
        position -= node
    log_odds = clip(below + position * rise, -MOST_LOG_ODDS, MOST_LOG_ODDS)
    return log_odds, rise * (1 / items.spacing)


@inlined
def likelihood_of(meeting: Meeting, mark: int) -> Lanes:
    """With this floor, sixteen answers can be multiplied without underflow."""
    return larger(meeting.right if mark else meeting.wrong, splat(1e-19))


class Tape(NamedTuple):
    """What `recall` notes of each meeting for the way back, the present one last."""

    values: Floats  # (meeting, 6 * LANES)
    places: Ints  # (meeting,) where the present one's is -1


@kernel
def empty_tape(meetings: int) -> Tape:
    return Tape(np.empty((meetings, 6 * LANES)), np.empty(meetings, np.int64))


@inlined
def _write_tape(tape: Tape, number: int, meeting: Meeting, variance: Lanes, slope: Lanes) -> None:
    start = number * 6 * LANES
    store(tape.values, start, meeting.right)
    store(tape.values, start + LANES, meeting.wrong)
    store(tape.values, start + 2 * LANES, meeting.logit)
    store(tape.values, start + 3 * LANES, meeting.sharpening)
    store(tape.values, start + 4 * LANES, variance)
    store(tape.values, start + 5 * LANES, slope)


@inlined
def read_tape(tape: Tape, number: int) -> tuple[Meeting, Lanes, Lanes]:
    """A meeting, the leaning's variance before it, and the slope of the bank's log odds."""
    start = number * 6 * LANES
    meeting = Meeting(
        right=load(tape.values, start),
        wrong=load(tape.values, start + LANES),
        logit=load(tape.values, start + 2 * LANES),
        sharpening=load(tape.values, start + 3 * LANES),
    )
    return meeting, load(tape.values, start + 4 * LANES), load(tape.values, start + 5 * LANES)


@inlined
def recall(
    memory: Memory, student: int, first: int, theta: Lanes, tape: Tape | None = None
) -> Meeting:
    """The present meeting with the item that was first met at place `first`.

    Each earlier answer is judged at today's theta, less what the class has gained since.
    """
    history = memory.history
    number = memory.in_class[student]
    consistency = memory.consistency[number]
    item = history.asked[student, first]
    own = theta - memory.curve[number, memory.test]
    leaning = Leaning(splat(0.0), splat(consistency))
    practice = 0.0
    place = np.int64(first)
    meetings = 0
    while True:
        is_earlier = 0 <= place < memory.test * history.length
        test = place // history.length if is_earlier else memory.test
        helped = own + (memory.curve[number, test] + practice)
        log_odds, slope = log_odds_at(memory.items, item, helped)
        meeting = meet(log_odds, leaning, consistency) if meetings else meet_first(log_odds)
        if tape is not None:
            _write_tape(tape, meetings, meeting, leaning.variance, slope)
            tape.places[meetings] = place if is_earlier else -1
        if not is_earlier:
            return meeting
        leaning = after_answer(leaning, meeting, history.right[student, place])
        practice = memory.practice[number]
        place = history.following[student, place]
        meetings += 1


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
