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

from ..irt.maths import Floats, Ints
from ..irt.repeats import Leaning
from .class_effects import PRACTICE, EffectsSite
from .compiling import inlined, kernel
from .lanes import LANES, Lanes, LanesArray, lanes_array, load, splat, store, total
from .repeats import Memory, Tape, empty_tape, read_tape, step_back

SCORE, INFORMATION = 0, 1


class RepeatEvidence(NamedTuple):
    """One class's sums over its tests with repeats, and room to work."""

    within_tests: EffectsSite  # but for the effects' scores
    scores: LanesArray  # (effect,)
    consistency: LanesArray  # its SCORE and INFORMATION
    tape: Tape
    # One answer's d is 0 but at the practice, and at the curve in each test that met its item:
    columns: Ints  # (1 + meeting,) those effects
    slopes: Floats
    regression: Floats  # (effect,) one test's B, and then B / I


@kernel
def no_evidence(length: int, tests: int, width: int) -> RepeatEvidence:
    return RepeatEvidence(
        EffectsSite(np.zeros(width), np.zeros((width, width))),
        scores=lanes_array((width,)),
        consistency=lanes_array((2,)),
        tape=empty_tape(length, tests),
        columns=np.zeros(1 + tests, np.int64),
        slopes=np.zeros(1 + tests),
        regression=np.zeros(width),
    )


@inlined
def has_repeats(memory: Memory, student: int) -> bool:
    start = memory.test * memory.history.length
    found = False
    for place in range(start, start + memory.history.length):
        found |= memory.history.first[student, place] < place
    return found


@inlined
def _note_slope(
    evidence: RepeatEvidence, entry: int, by_effect: Lanes, weights: Lanes, residuals: Lanes
) -> None:
    evidence.slopes[entry] = total(weights * by_effect)
    evidence.scores[evidence.columns[entry]] += residuals * by_effect


@inlined
def _differentiate(
    marks: Ints,
    position: int,
    curve_start: int,
    weights: Lanes,
    residuals: Lanes,
    evidence: RepeatEvidence,
) -> tuple[Lanes, Lanes]:
    """Go back along the tape. Gives the present logit's slopes in theta and in the consistency.

    It puts the mean slopes in the effects into `slopes`, and adds their scores to the class's.
    """
    tape = evidence.tape
    present = tape.present[position]
    length = len(tape.present)  # of a test
    by_theta = by_consistency = by_practice = by_now = splat(0.0)
    by_leaning = Leaning(splat(0.0), splat(0.0))
    for number in range(present, -1, -1):
        meeting, variance, item_slope = read_tape(tape, position, number)
        place = tape.places[position, number]
        by_logit = splat(1.0 if number == present else 0.0)
        by_log_odds, by_leaning, directly = step_back(
            meeting, variance, marks[place], by_logit, by_leaning
        )
        by_consistency += directly
        by_then = by_log_odds * item_slope
        by_theta += by_then
        if number > 0:
            by_practice += by_then
        evidence.columns[1 + number] = curve_start + place // length
        if number < present:  # theta then = theta now + curve then - curve now
            _note_slope(evidence, 1 + number, by_then, weights, residuals)
            by_now -= by_then
    _note_slope(evidence, 1 + present, by_now, weights, residuals)
    evidence.columns[0] = PRACTICE
    _note_slope(evidence, int(np.int64(0)), by_practice, weights, residuals)
    return by_theta, by_consistency + by_leaning.variance  # a leaning starts with that variance


@inlined
def _add_answer(
    evidence: RepeatEvidence, count: int, effects: Floats, information: float, slope: float
) -> None:
    """Add w d d' to the class's site, centred on `effects`, and w c d to B. d has `count` entries."""
    site = evidence.within_tests
    explained = 0.0
    for k in range(count):
        explained += evidence.slopes[k] * effects[evidence.columns[k]]
    for k in range(count):
        row = evidence.columns[k]
        weighted = information * evidence.slopes[k]
        evidence.regression[row] += weighted * slope
        site.shift[row] += weighted * explained
        for earlier in range(k + 1):
            site.precision[row, evidence.columns[earlier]] += weighted * evidence.slopes[earlier]


@inlined
def _take_back(
    evidence: RepeatEvidence, size: int, effects: Floats, score: float, information: float
) -> float:
    """Turn B into B / I, and take from the class the part that goes with the student's site."""
    regression = evidence.regression
    explained = splat(0.0)
    for column in range(0, size, LANES):
        store(regression, column, load(regression, column) * (1 / information))
        explained += load(regression, column) * load(effects, column)
    shift, precision = evidence.within_tests
    pull = score + information * total(explained)
    for column in range(0, size, LANES):
        part = load(regression, column)
        store(shift, column, load(shift, column) - pull * part)
        for row in range(column, size):
            place = row * len(shift) + column
            store(precision, place, load(precision, place) - regression[row] * (information * part))
    return float(total(explained))


@inlined
def add_repeats(
    memory: Memory,
    student: int,
    weights: Lanes,
    effects: Floats,
    curve_start: int,
    evidence: RepeatEvidence,
) -> float:
    """Add the test that is on the tape, leave B / I in `regression`, and give B / I . effects.

    Slopes are averaged over the tape's thetas by these `weights`, and are taken at these `effects`.
    """
    history = memory.history
    marks = history.right[student]
    for column in range(0, len(evidence.regression), LANES):
        store(evidence.regression, column, splat(0.0))
    theta_scores = splat(0.0)
    theta_information = 1e-12
    for position in range(history.length):
        place = memory.test * history.length + position
        if history.asked[student, place] < 0:
            continue
        present = evidence.tape.present[position]
        meeting, _, by_theta = read_tape(evidence.tape, position, present)
        residuals = weights * (marks[place] - meeting.right)
        informations = weights * meeting.right * meeting.wrong
        if present:
            by_theta, by_consistency = _differentiate(
                marks, position, curve_start, weights, residuals, evidence
            )
            evidence.consistency[SCORE] += residuals * by_consistency
            evidence.consistency[INFORMATION] += informations * by_consistency * by_consistency
        information = total(informations)
        slope = total(weights * by_theta)
        theta_scores += residuals * by_theta
        theta_information += information * slope**2
        if present:
            _add_answer(evidence, present + 2, effects, information, slope)
    size = curve_start + memory.test + 1
    return _take_back(evidence, size, effects, total(theta_scores), theta_information)
