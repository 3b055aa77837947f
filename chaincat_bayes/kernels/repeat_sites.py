"""What a test with repeats says of the class's effects and of the consistency.

A repeat's logit depends on theta, on the practice, and on how far the curve has risen since each
earlier meeting. One step of Fisher scoring makes a normal curve of that dependence:

    design += B / I        B = sum of w c d,   I = sum of w c^2

over the test's answers, where w = P (1 - P), c is the logit's slope in theta, and d its slopes in the
effects. That part of the evidence goes with the student's site. The rest compares the answers within
the test, as a new item with a repeated one, and goes straight to the class.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from ..irt.repeats import Leaning, meet_first
from .class_effects import PRACTICE, EffectsSite
from .compiling import inlined, kernel, not_inlined
from .lanes import LANES, Lanes, load, splat, store, total
from .repeats import (
    NORMAL_NODES,
    NORMAL_WEIGHTS,
    Memory,
    Tape,
    empty_tape,
    log_odds_at,
    read_tape,
    recall,
    step_back,
)

SCORE, INFORMATION = 0, 1


class RepeatEvidence(NamedTuple):
    """One class's sums over its tests with repeats, and room to work."""

    within_tests: EffectsSite
    consistency: Floats  # its SCORE and INFORMATION
    tape: Tape
    slopes: Floats  # (effect,) one answer's d
    regression: Floats  # (effect,) one test's B, and then B / I


@kernel
def no_evidence(tests: int, width: int) -> RepeatEvidence:
    return RepeatEvidence(
        EffectsSite(np.zeros(width), np.zeros((width, width))),
        consistency=np.zeros(2),
        tape=empty_tape(tests),
        slopes=np.zeros(width),
        regression=np.zeros(width),
    )


@inlined
def has_repeats(memory: Memory, student: int) -> bool:
    start = memory.test * memory.history.length
    for place in range(start, start + memory.history.length):
        if memory.history.first[student, place] < place:
            return True
    return False


@inlined
def _differentiate(
    memory: Memory, student: int, curve_start: int, residual: Lanes, evidence: RepeatEvidence
) -> tuple[Lanes, Lanes]:
    """Go back along the tape. Gives the present logit's slopes in theta and in the consistency.

    It puts the mean slopes in the effects into `slopes`, and adds their scores to the class's.
    """
    tape = evidence.tape
    weights = load(NORMAL_WEIGHTS, 0)
    scores = evidence.within_tests.shift
    present = 0
    while tape.places[present] >= 0:
        present += 1
    by_theta = by_consistency = splat(0.0)
    by_leaning = Leaning(splat(0.0), splat(0.0))
    for number in range(present, -1, -1):
        meeting, variance, item_slope = read_tape(tape, number)
        place = tape.places[number]
        mark = memory.history.right[student, max(place, 0)]  # the present one's is not used
        by_logit = splat(1.0 if number == present else 0.0)
        by_log_odds, by_leaning, directly = step_back(meeting, variance, mark, by_logit, by_leaning)
        by_consistency += directly
        by_then = by_log_odds * item_slope
        by_theta += by_then

        slope = total(weights * by_then)
        score = total(weights * residual * by_then)
        if number > 0:
            evidence.slopes[PRACTICE] += slope
            scores[PRACTICE] += score
        if number < present:  # theta then = theta now + curve then - curve now
            then = curve_start + place // memory.history.length
            evidence.slopes[then] += slope
            scores[then] += score
            evidence.slopes[curve_start + memory.test] -= slope
            scores[curve_start + memory.test] -= score
    return by_theta, by_consistency + by_leaning.variance  # a leaning starts with that variance


@inlined
def _dot(left: Floats, right: Floats, size: int) -> float:
    sums = splat(0.0)
    for column in range(0, size, LANES):
        sums += load(left, column) * load(right, column)
    return float(total(sums))


@inlined
def _add_outer(site: EffectsSite, v: Floats, size: int, shift: float, precision: float) -> None:
    """Add shift * v and precision * v v' to a site, for the first `size` effects."""
    width = site.precision.shape[1]
    for column in range(0, size, LANES):
        part = load(v, column)
        store(site.shift, column, load(site.shift, column) + shift * part)
        part *= precision
        for row in range(column, size):
            place = row * width + column
            store(site.precision, place, load(site.precision, place) + v[row] * part)


@not_inlined
def add_repeats(
    memory: Memory,
    student: int,
    mean: float,
    sd: float,
    effects: Floats,
    curve_start: int,
    evidence: RepeatEvidence,
) -> None:
    """Add one student's test to the evidence, and leave B / I in its `regression`.

    Slopes are averaged over the tilted N(mean, sd), and are taken at these `effects`.
    """
    history = memory.history
    theta = mean + sd * load(NORMAL_NODES, 0)
    weights = load(NORMAL_WEIGHTS, 0)
    size = curve_start + memory.test + 1
    for column in range(0, len(evidence.regression), LANES):
        store(evidence.regression, column, splat(0.0))
    theta_score = 0.0
    theta_information = 1e-12
    for place in range(memory.test * history.length, (memory.test + 1) * history.length):
        item = history.asked[student, place]
        if item < 0:
            continue
        first = history.first[student, place]
        if first == place:
            log_odds, by_theta = log_odds_at(memory.items, item, theta)
            meeting = meet_first(log_odds)
        else:
            meeting = recall(memory, student, first, theta, evidence.tape)
        residual = history.right[student, place] - meeting.right
        informations = weights * meeting.right * meeting.wrong
        information = total(informations)
        if first < place:
            for column in range(0, size, LANES):
                store(evidence.slopes, column, splat(0.0))
            by_theta, by_consistency = _differentiate(
                memory, student, curve_start, residual, evidence
            )
            evidence.consistency[SCORE] += total(weights * residual * by_consistency)
            evidence.consistency[INFORMATION] += total(
                informations * by_consistency * by_consistency
            )
            pull = information * _dot(evidence.slopes, effects, size)
            _add_outer(evidence.within_tests, evidence.slopes, size, pull, information)
        slope = total(weights * by_theta)
        theta_score += total(weights * residual * by_theta)
        theta_information += information * slope**2
        if first < place:
            for column in range(0, size, LANES):
                added = information * slope * load(evidence.slopes, column)
                store(evidence.regression, column, load(evidence.regression, column) + added)

    for column in range(0, size, LANES):
        store(evidence.regression, column, load(evidence.regression, column) / theta_information)
    # Take back the part that goes with the student's site.
    pull = theta_score + theta_information * _dot(evidence.regression, effects, size)
    _add_outer(evidence.within_tests, evidence.regression, size, -pull, -theta_information)
