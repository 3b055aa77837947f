"""The likelihood of a response matrix with theta integrated out, and its gradient.

Students share short runs of answers: among five items there are only 32. So the chance of each run
is multiplied out once, and a student costs one multiply a run instead of one an answer. A missing
answer is simply in no run. Factors are always taken six at a time, so the inner loops are straight.
"""

from typing import NamedTuple

import numpy as np

from .compiling import Floats, Ints, kernel, step
from .lanes import LANES, exp, load, splat, store, total
from .summaries import moments

_SIX = 6
_TOGETHER = 8  # students side by side, so that one's arithmetic hides another's waits


class Runs(NamedTuple):
    """Answer 2 * item is a wrong one, and the next a right one. Spare rows of ones pad the sixes."""

    answers: Ints  # (run, 6)
    runs: Ints  # (six, 6), student after student
    student_start: Ints  # (student + 1,) each student's first six


def find_runs(marks: Ints) -> Runs:
    """Split a (student, item) matrix of 1, 0 and -1 (missing) into the runs that cost least."""
    options = (_runs_of_length(marks, length) for length in range(3, _SIX + 1))
    return min(options, key=lambda runs: 2 * len(runs.answers) + len(runs.runs))


def _runs_of_length(marks: Ints, length: int) -> Runs:
    digits = np.pad(marks + 1, ((0, 0), (0, -marks.shape[1] % length)))
    powers = 3 ** np.arange(length, dtype=np.int16)
    codes = digits.reshape(len(marks), -1, length) @ powers
    student, block = np.nonzero(codes)
    distinct, run = np.unique(block * 3**length + codes[student, block], return_inverse=True)

    run_digits = distinct[:, None] // powers % 3
    item = distinct[:, None] // 3**length * length + np.arange(length)
    answers = np.full((len(distinct) + 1, _SIX), 2 * marks.shape[1])
    answers[:-1, :length] = np.where(run_digits, 2 * item + run_digits - 1, 2 * marks.shape[1])

    counts = np.bincount(student, minlength=len(marks))
    student_start = np.cumsum([0, *np.maximum(-(-counts // _SIX), 1)])
    runs = np.full(_SIX * student_start[-1], len(distinct))
    place = np.arange(len(run)) - (np.cumsum(counts) - counts)[student]
    runs[_SIX * student_start[student] + place] = run
    return Runs(*(x.astype(np.uint32) for x in (answers, runs.reshape(-1, _SIX), student_start)))


@kernel
def _aligned_zeros(rows: int, width: int) -> Floats:
    # A vector that straddles two cache lines takes twice as long to load.
    flat = np.zeros(rows * width + LANES)
    skip = -(np.int64(flat.ctypes.data) // 8) % LANES
    return flat[skip : skip + rows * width].reshape(rows, width)


@step
def _offsets(sixes: Ints, six: int, width: int) -> tuple[int, int, int, int, int, int]:
    rows = sixes[six]
    first, second, third = rows[0] * width, rows[1] * width, rows[2] * width
    return first, second, third, rows[3] * width, rows[4] * width, rows[5] * width


@step
def _multiply(
    source: Floats, by: float, table: Floats, sixes: Ints, six: int, out: Floats
) -> float:
    """Put `source` times a number times six rows of a table into `out`, and give its sum."""
    a, b, c, d, e, f = _offsets(sixes, six, len(out))
    sums = splat(0.0)
    for k in range(0, len(out), LANES):
        first = load(table, a + k) * load(table, b + k) * load(table, c + k)
        second = load(table, d + k) * load(table, e + k) * load(table, f + k)
        product = first * second * (load(source, k) * splat(by))
        store(out, k, product)
        sums = sums + product
    return float(total(sums))


@step
def _add(source: Floats, by: float, table: Floats, sixes: Ints, six: int) -> None:
    """Add `source` times a number to six rows of a table."""
    offsets = _offsets(sixes, six, len(source))
    for k in range(0, len(source), LANES):
        scaled = load(source, k) * splat(by)
        for row in range(_SIX):
            store(table, offsets[row] + k, load(table, offsets[row] + k) + scaled)


@kernel
def answer_chances(nodes: Floats, parameters: Floats) -> Floats:
    """The chance of each answer by node, and a last row of ones."""
    width, slope, intercept, guessing = len(nodes), parameters[0], parameters[1], parameters[2]
    of_answer = _aligned_zeros(2 * len(slope) + 1, width)
    of_answer[-1] = 1.0
    for item in range(len(slope)):
        for node in range(0, width, LANES):
            odds = exp(load(nodes, node) * splat(slope[item]) + splat(intercept[item]))
            wrong = splat(1 - guessing[item]) / (splat(1.0) + odds)
            store(of_answer, 2 * item * width + node, wrong)
            store(of_answer, (2 * item + 1) * width + node, splat(guessing[item]) + odds * wrong)
    return of_answer


@kernel
def _chances(runs: Runs, nodes: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats]:
    """The standard normal's weights, and the chance of each answer and of each run, by node."""
    prior, of_answer = np.exp(-0.5 * nodes * nodes), answer_chances(nodes, parameters)
    of_run = _aligned_zeros(len(runs.answers), len(nodes))
    _fill_runs(runs, of_answer, of_run)
    return prior / prior.sum(), of_answer, of_run


@step
def _fill_runs(runs: Runs, of_answer: Floats, of_run: Floats) -> None:
    for run in range(len(of_run)):
        _multiply(of_answer[-1], 1.0, of_answer, runs.answers, run, of_run[run])


@step
def _joint(
    runs: Runs, student: int, prior: Floats, of_run: Floats, joint: Floats
) -> tuple[float, float]:
    """Fill `joint` with prior times likelihood. Gives its sum, and the log of a factor taken out."""
    first, removed = runs.student_start[student], 0.0
    mass = _multiply(prior, 1.0, of_run, runs.runs, first, joint)
    for six in range(first + 1, runs.student_start[student + 1]):
        by = 1.0
        if mass < 1e-50:
            by, removed = 1 / mass, removed + np.log(mass)
        mass = _multiply(joint, by, of_run, runs.runs, six, joint)
    return mass, removed


@step
def _count_answers(
    runs: Runs, prior: Floats, of_run: Floats, scratch: Floats, by_run: Floats, expected: Floats
) -> float:
    """The log likelihood. `expected` gets how many students gave each answer from each node."""
    students, result, pending = len(runs.student_start) - 1, 0.0, 1.0
    shares = scratch[_TOGETHER]
    for start in range(0, students, _TOGETHER):
        count = min(_TOGETHER, students - start)
        for k in range(count):
            mass, removed = _joint(runs, start + k, prior, of_run, scratch[k])
            if not pending * mass > 1e-150:  # one logarithm serves many students
                result, pending = result + np.log(pending), 1.0
            result, pending, shares[k] = result + removed, pending * mass, 1 / mass
        for k in range(count):
            for six in range(runs.student_start[start + k], runs.student_start[start + k + 1]):
                _add(scratch[k], shares[k], by_run, runs.runs, six)
    for run in range(len(by_run)):
        _add(by_run[run], 1.0, expected, runs.answers, run)
    return float(result + np.log(pending))


@kernel
def log_likelihood(runs: Runs, nodes: Floats, parameters: Floats) -> tuple[float, Floats]:
    """The log likelihood and its gradient, for parameters (slope, intercept, guessing) by item."""
    width = len(nodes)
    prior, of_answer, of_run = _chances(runs, nodes, parameters)
    scratch, by_run = _aligned_zeros(_TOGETHER + 1, width), _aligned_zeros(len(of_run), width)
    expected = _aligned_zeros(len(of_answer), width)
    result = _count_answers(runs, prior, of_run, scratch, by_run, expected)
    return result, item_gradient(nodes, parameters, of_answer, expected)


@kernel
def item_gradient(nodes: Floats, parameters: Floats, of_answer: Floats, expected: Floats) -> Floats:
    """The gradient, from how many students are expected to have given each answer at each node."""
    width, gradient = len(nodes), np.empty_like(parameters)
    for item in range(parameters.shape[1]):
        unguessed = splat(1 - parameters[2, item])
        by_slope, by_intercept, by_guessing = splat(0.0), splat(0.0), splat(0.0)
        for node in range(0, width, LANES):
            wrong, right = 2 * item * width + node, (2 * item + 1) * width + node
            p_wrong, p_right = load(of_answer, wrong), load(of_answer, right)
            surplus = load(expected, right) * p_wrong / p_right - load(expected, wrong)
            by_logit = surplus * (p_right - splat(parameters[2, item])) / unguessed
            by_slope = by_slope + by_logit * load(nodes, node)
            by_intercept, by_guessing = by_intercept + by_logit, by_guessing + surplus / unguessed
        gradient[0, item], gradient[1, item] = total(by_slope), total(by_intercept)
        gradient[2, item] = total(by_guessing)
    return gradient


@kernel
def draw_students(
    runs: Runs, nodes: Floats, parameters: Floats, random: np.random.Generator, summed: Floats
) -> tuple[Floats, Floats]:
    """Each student's log likelihood and one draw of theta. Adds their posteriors to `summed`."""
    width, spacing = len(nodes), nodes[1] - nodes[0]
    prior, _, of_run = _chances(runs, nodes, parameters)
    joint = _aligned_zeros(1, width)
    log_likelihoods, theta = np.empty(len(summed)), np.empty(len(summed))
    for student in range(len(summed)):
        mass, removed = _joint(runs, student, prior, of_run, joint[0])
        log_likelihoods[student] = removed + np.log(mass)
        target, below, drawn = random.random() * mass, 0.0, 0
        for node in range(width - 1):
            below += joint[0, node]
            drawn += below < target
        for node in range(0, width, LANES):
            place = student * width + node
            store(summed, place, load(summed, place) + load(joint, node) * splat(1 / mass))
        # Blur the node into a continuous draw, and shrink it so that mean and SD stay exact.
        _, mean, sd = moments(joint, 0)
        blur = min(0.5, sd)
        point = mean + (drawn - mean) * np.sqrt(1 - (blur / sd) ** 2)
        theta[student] = nodes[0] + spacing * (point + blur * random.standard_normal())
    return log_likelihoods, theta
