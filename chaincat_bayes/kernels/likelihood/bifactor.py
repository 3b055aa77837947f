"""The bifactor model's marginal likelihood (Gibbons and Hedeker 1992, Psychometrika 57, 423).

Given the general factor, each group's answers depend only on its own specific one. So

    L[i] = sum over q of  general[q] * product over groups of
           (sum over r of  specific[r] * product over the group's answers of P(answer | q, r))

A table's nodes are the pairs (q, r), with r running fastest.
"""

import numpy as np

from ...irt.maths import Floats, Ints
from ..jit.compiling import inlined, kernel, signed
from ..jit.lanes import LANES, load, splat, store, total
from ..jit.rows import aligned_zeros
from .marginal import add_to_batch, count_outcomes, fill_joint, fill_run_likelihoods, items_in
from .outcomes import outcome_probabilities, table_gradient
from .runs import Runs

_LEAST = 1e-300


@inlined
def _sum_out_specific(joint: Floats, node: int, specific_nodes: int) -> float:
    sums = splat(0.0)
    for place in range(node * specific_nodes, (node + 1) * specific_nodes, LANES):
        sums += load(joint, place)
    return max(float(total(sums)), _LEAST)


@kernel
def bifactor_likelihood(
    table: Floats,
    general: Floats,
    specific: Floats,
    groups: Ints,
    outcomes: Ints,
    batches: Ints,
    first_batch: Ints,
) -> tuple[Floats, Floats]:
    """Each student's log likelihood, and the gradient of their sum in the `table`.

    `general` and `specific` are the nodes' weights, and the second has a multiple of LANES. The `Runs`
    have a row for each student in each of so many `groups`.
    """
    runs = Runs(outcomes, batches, first_batch)
    count = groups.item()
    width = table.shape[1]
    items = items_in(table, runs)
    by_outcome = outcome_probabilities(table, items)
    by_run = aligned_zeros(len(outcomes), width)
    fill_run_likelihoods(runs, by_outcome, by_run)
    prior = np.empty(width)
    for place in range(width):
        prior[place] = specific[place % len(specific)]

    log_likelihood = np.zeros((len(first_batch) - 1) // count)
    run_counts = aligned_zeros(len(by_run), width)
    joints = aligned_zeros(count, width)
    by_group = np.empty((count, len(general)))
    posterior = np.empty(len(general))
    for student in range(len(log_likelihood)):
        for node in range(len(general)):
            posterior[node] = general[node]
        for group in range(count):
            _, log_scale = fill_joint(runs, student * count + group, prior, by_run, joints[group])
            mass = 0.0
            for node in range(len(general)):
                by_group[group, node] = _sum_out_specific(joints[group], node, len(specific))
                posterior[node] *= by_group[group, node]
                mass += posterior[node]
            mass = max(mass, _LEAST)
            log_likelihood[student] += log_scale + np.log(mass)
            for node in range(len(general)):
                posterior[node] /= mass

        for group in range(count):
            joint = joints[group]
            for node in range(len(general)):
                scale = posterior[node] / by_group[group, node]
                for place in range(node * len(specific), (node + 1) * len(specific), LANES):
                    store(joint, place, load(joint, place) * scale)
            row = student * count + group
            for batch in range(first_batch[row], first_batch[row + 1]):
                add_to_batch(joint, 1.0, run_counts, batches[batch], signed(0), width)
    outcome_counts = aligned_zeros(len(by_outcome), width)
    count_outcomes(runs, run_counts, outcome_counts)
    return log_likelihood, table_gradient(by_outcome, outcome_counts, items)
