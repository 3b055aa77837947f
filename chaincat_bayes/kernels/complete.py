"""A shortcut to the marginal likelihood, for a matrix with no blanks and items with no guessing.

There a student's likelihood depends on theta only through the sum of the slopes of their right
answers. The integral over theta is a smooth function of that one score, so it is computed at
evenly spaced scores, and read off for each student by cubic Hermite interpolation.
"""

import numpy as np

from .compiling import Floats, Ints, kernel, step
from .lanes import LANES, exp, highest, larger, load, splat, store, total
from .marginal import Runs, answer_chances, log_likelihood

_APART = 0.2  # between scores; the interpolation is then good to 1e-6 a student
_MOST_LOGIT = 60.0  # tuning can stray further, where chances round off and the shortcut is wrong


@step
def _posterior(nodes: Floats, log_base: Floats, score: float, out: Floats) -> tuple[float, float]:
    """The log integral at a score, and the mean of theta, which is its slope. Fills in the weights."""
    peaks, masses, moments = splat(-np.inf), splat(0.0), splat(0.0)
    for k in range(0, len(nodes), LANES):
        peaks = larger(peaks, load(log_base, k) + load(nodes, k) * splat(score))
    peak = highest(peaks)
    for k in range(0, len(nodes), LANES):
        weight = exp(load(log_base, k) + load(nodes, k) * splat(score) - splat(peak))
        store(out, k, weight)
        masses, moments = masses + weight, moments + weight * load(nodes, k)
    for k in range(0, len(nodes), LANES):
        store(out, k, load(out, k) * splat(1 / total(masses)))
    return peak + np.log(total(masses)), total(moments) / total(masses)


@step
def _read_off(
    runs: Runs, run_score: Floats, curve: Floats, weights: Floats, by_run: Floats
) -> None:
    """Spread students over the scores' values and slopes, and sum their mean theta by run."""
    for student in range(len(runs.student_start) - 1):
        sixes, place = runs.runs[runs.student_start[student] : runs.student_start[student + 1]], 0.0
        for six in range(len(sixes)):
            for k in range(6):
                place += run_score[sixes[six, k]]
        low = np.uint64(place)
        high, t = low + np.uint64(1), place - low
        rise = t * t * (3 - 2 * t)
        weights[low, 0] += 1 - rise
        weights[high, 0] += rise
        weights[low, 1] += t * (1 - t) ** 2
        weights[high, 1] += t * t * (t - 1)
        theta = 6 * t * (1 - t) * (curve[high, 0] - curve[low, 0]) / _APART
        theta += (1 - t) * (1 - 3 * t) * curve[low, 1] + t * (3 * t - 2) * curve[high, 1]
        for six in range(len(sixes)):
            for k in range(6):
                by_run[sixes[six, k]] += theta


@kernel
def complete_log_likelihood(
    runs: Runs, right: Floats, nodes: Floats, parameters: Floats
) -> tuple[float, Floats]:
    """As `log_likelihood`, for positive slopes. `right` counts each item's right answers."""
    slope, intercept, width = parameters[0], parameters[1], len(nodes)
    chances, log_base = answer_chances(nodes, parameters), -0.5 * nodes * nodes
    log_base -= np.log(np.exp(log_base).sum())
    for k in range(width):  # the chance of getting every item wrong
        pending = 1.0
        for item in range(len(slope)):
            if pending * chances[2 * item, k] < 1e-250:
                log_base[k], pending = log_base[k] + np.log(pending), 1.0
            pending *= chances[2 * item, k]
        log_base[k] += np.log(pending)

    run_score, by_run = np.zeros(len(runs.answers)), np.zeros(len(runs.answers))
    for run in range(len(run_score)):
        for answer in runs.answers[run]:
            run_score[run] += slope[answer // 2] / _APART if answer % 2 else 0.0
    scores = int(slope.sum() / _APART) + 3
    curve, weights, posteriors = (
        np.empty((scores, 2)),
        np.zeros((scores, 2)),
        np.empty((scores, width)),
    )
    for k in range(scores):
        curve[k, 0], curve[k, 1] = _posterior(nodes, log_base, k * _APART, posteriors[k])
    _read_off(runs, run_score, curve, weights, by_run)

    result, students, gradient = (
        (right * intercept).sum(),
        np.zeros(width),
        np.zeros_like(parameters),
    )
    for k in range(scores):
        on_value, on_slope = weights[k, 0], _APART * weights[k, 1]
        result += on_value * curve[k, 0] + on_slope * curve[k, 1]
        for node in range(0, width, LANES):
            share = splat(on_value) + splat(on_slope) * (load(nodes, node) - splat(curve[k, 1]))
            store(students, node, load(students, node) + share * load(posteriors, k * width + node))
    for run in range(len(run_score)):
        for answer in runs.answers[run]:
            if answer % 2:
                gradient[0, answer // 2] += by_run[run]
    for item in range(len(slope)):
        gradient[1, item] = right[item]
        for k in range(width):
            gradient[0, item] -= students[k] * chances[2 * item + 1, k] * nodes[k]
            gradient[1, item] -= students[k] * chances[2 * item + 1, k]
    return result, gradient


@kernel
def fused_marginal(
    parameters: Floats, nodes: Floats, right: Floats, answers: Ints, sixes: Ints, starts: Ints
) -> tuple[Floats, Floats]:
    """The marginal likelihood as a PyTensor graph calls it. An empty `right` forbids the shortcut."""
    runs, slope = Runs(answers, sixes, starts), parameters[0]
    if (
        len(right)
        and slope.min() > 0
        and (slope * nodes[-1] + np.abs(parameters[1])).max() < _MOST_LOGIT
    ):
        value, gradient = complete_log_likelihood(runs, right, nodes.copy(), parameters.copy())
    else:
        value, gradient = log_likelihood(runs, nodes.copy(), parameters.copy())
    return np.array(value), gradient
