"""The marginal likelihood of a response matrix (Bock and Aitkin 1981, Psychometrika 46, 443).

    L[i] = sum over nodes q of  population[cohort(i), q] * product over answers of P(answer | q)

The items are a `table` of probabilities by node, as outcomes.py lays it out, so any item model will do.
"""

import numpy as np

from ...irt.maths import Floats, Ints
from ..jit.compiling import inlined, kernel, signed
from ..jit.lanes import LANES, add, load, splat, store, total
from ..jit.rows import aligned_zeros
from ..summaries import moments, node_at
from .outcomes import outcome_probabilities, table_gradient
from .runs import BATCH, Runs

_NEGLIGIBLE = 1e-9  # of a posterior; it is left out of the gradient, but not of the likelihood
_TOGETHER = 8  # students side by side, so that one's arithmetic hides another's waits


@inlined
def _row_starts(batch: Ints, width: int) -> tuple[int, int, int, int, int, int]:
    return (
        batch[0] * width, batch[1] * width, batch[2] * width,
        batch[3] * width, batch[4] * width, batch[5] * width,
    )  # fmt: skip


@inlined
def _multiply(source: Floats, scale: float, factors: Floats, batch: Ints, out: Floats) -> float:
    """out = scale * source * the batch's six rows of `factors`. Gives the sum of `out`."""
    a, b, c, d, e, f = _row_starts(batch, len(out))
    sums = splat(0.0)
    for node in range(0, len(out), LANES):
        first = load(factors, a + node) * load(factors, b + node) * load(factors, c + node)
        second = load(factors, d + node) * load(factors, e + node) * load(factors, f + node)
        product = first * second * (load(source, node) * scale)
        store(out, node, product)
        sums += product
    return float(total(sums))


@inlined
def add_to_batch(
    source: Floats, scale: float, counts: Floats, batch: Ints, first: int, end: int
) -> None:
    """Add scale * source to the batch's six rows of `counts`, from node `first` to `end`."""
    starts = _row_starts(batch, len(source))
    for node in range(first, end, LANES):
        scaled = load(source, node) * scale
        for row in range(BATCH):
            add(counts, starts[row] + node, scaled)


@inlined
def _support(joint: Floats, mass: float) -> tuple[int, int]:
    """The first node and the end of those where a posterior is not negligible."""
    first = len(joint)
    end = 0
    for node in range(0, len(joint), LANES):
        counts = total(load(joint, node)) > _NEGLIGIBLE * mass
        first = min(first, node if counts else first)
        end = node + LANES if counts else end
    return first, end


@inlined
def fill_run_likelihoods(runs: Runs, by_outcome: Floats, by_run: Floats) -> None:
    ones = by_outcome[-1]
    for run in range(len(by_run)):
        _multiply(ones, 1.0, by_outcome, runs.outcomes[run], by_run[run])


@inlined
def fill_joint(
    runs: Runs, student: int, prior: Floats, by_run: Floats, joint: Floats
) -> tuple[float, float]:
    """joint = prior * likelihood / exp(log_scale). Gives its sum, and log_scale."""
    first = runs.first_batch[student]
    log_scale = 0.0
    mass = _multiply(prior, 1.0, by_run, runs.batches[first], joint)
    for batch in range(first + 1, runs.first_batch[student + 1]):
        rescale = 1.0
        if mass < 1e-50:  # a long test would underflow
            rescale = 1 / mass
            log_scale += np.log(mass)
        mass = _multiply(joint, rescale, by_run, runs.batches[batch], joint)
    return mass, log_scale


@inlined
def _expectation_step(
    runs: Runs,
    population: Floats,
    cohort: Ints,
    by_run: Floats,
    joints: Floats,
    masses: Floats,
    log_likelihood: Floats,
    run_counts: Floats,
    cohort_counts: Floats,
) -> None:
    """Fill in each student's log likelihood, and add their posterior to their runs and cohort."""
    width = population.shape[1]
    for start in range(0, len(cohort), _TOGETHER):
        students = range(start, min(start + _TOGETHER, len(cohort)))
        for k, student in enumerate(students):
            prior = population[cohort[student]]
            masses[k], log_scale = fill_joint(runs, student, prior, by_run, joints[k])
            log_likelihood[student] = log_scale + np.log(masses[k])
        for k, student in enumerate(students):
            normaliser = 1 / masses[k]
            first, end = _support(joints[k], masses[k])
            for batch in range(runs.first_batch[student], runs.first_batch[student + 1]):
                add_to_batch(joints[k], normaliser, run_counts, runs.batches[batch], first, end)
            for node in range(0, width, LANES):
                add(
                    cohort_counts,
                    cohort[student] * width + node,
                    load(joints[k], node) * normaliser,
                )


@inlined
def count_outcomes(runs: Runs, run_counts: Floats, outcome_counts: Floats) -> None:
    for run in range(len(run_counts)):
        add_to_batch(
            run_counts[run],
            1.0,
            outcome_counts,
            runs.outcomes[run],
            signed(0),
            run_counts.shape[1],
        )


@inlined
def items_in(table: Floats, runs: Runs) -> int:
    """The padding outcome comes after all the items' outcomes, and the table lacks one an item."""
    return signed(runs.outcomes[-1, 0]) - len(table)


@kernel
def marginal_likelihood(
    table: Floats,
    population: Floats,
    cohort: Ints,
    outcomes: Ints,
    batches: Ints,
    first_batch: Ints,
) -> tuple[Floats, Floats, Floats]:
    """Each student's log likelihood, and the gradients of their sum in `table` and `population`.

    `population` is (cohort, node), and `cohort` gives each student's row. The rest are their `Runs`.
    """
    runs = Runs(outcomes, batches, first_batch)
    width = table.shape[1]
    population = np.maximum(population, 1e-300).copy()
    items = items_in(table, runs)
    by_outcome = outcome_probabilities(table, items)
    by_run = aligned_zeros(len(outcomes), width)
    fill_run_likelihoods(runs, by_outcome, by_run)

    log_likelihood = np.empty(len(cohort))
    run_counts = aligned_zeros(len(by_run), width)
    cohort_counts = aligned_zeros(len(population), width)
    joints = aligned_zeros(_TOGETHER, width)
    masses = np.empty(_TOGETHER)
    _expectation_step(
        runs, population, cohort, by_run, joints, masses, log_likelihood, run_counts, cohort_counts
    )
    outcome_counts = aligned_zeros(len(by_outcome), width)
    count_outcomes(runs, run_counts, outcome_counts)
    by_table = table_gradient(by_outcome, outcome_counts, items)
    return log_likelihood, by_table, cohort_counts / population


@kernel
def draw_students(
    table: Floats,
    prior: Floats,
    nodes: Floats,
    runs: Runs,
    uniforms: Floats,
    normals: Floats,
    summed: Floats,
) -> tuple[Floats, Floats]:
    """Each student's log likelihood and a draw of theta, from a random number of each kind.

    It also adds their posteriors to `summed`.
    """
    students, width = summed.shape
    spacing = nodes[1] - nodes[0]
    by_run = aligned_zeros(len(runs.outcomes), width)
    fill_run_likelihoods(runs, outcome_probabilities(table, items_in(table, runs)), by_run)
    joint = aligned_zeros(1, width)
    log_likelihood = np.empty(students)
    theta = np.empty(students)
    for student in range(students):
        mass, log_scale = fill_joint(runs, student, prior, by_run, joint[0])
        log_likelihood[student] = log_scale + np.log(mass)
        for node in range(0, width, LANES):
            add(summed, student * width + node, load(joint, node) * (1 / mass))

        drawn = node_at(joint[0], width, uniforms[student] * mass)
        # Blur it into a continuous draw, and shrink it so that the mean and SD stay exact.
        _, mean, sd = moments(joint, 0)
        blur = min(0.5, sd)
        shrunk = mean + (drawn - mean) * np.sqrt(1 - (blur / sd) ** 2)
        theta[student] = nodes[0] + spacing * (shrunk + blur * normals[student])
    return log_likelihood, theta
