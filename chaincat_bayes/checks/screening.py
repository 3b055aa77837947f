"""A quick look at the items before sampling: which cannot be fitted, and how sharp the rest are."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats, Ints, expit
from ..irt.quadrature import node_spacing, normal_weights
from ..kernels.lanes import padded
from ..kernels.marginal import marginal_likelihood
from ..kernels.runs import Runs, find_runs

THETA_LIMIT = 6.0  # N(0, 1) has 2e-9 of its mass beyond


def theta_nodes(marks: Ints, items: ItemModel, sds_apart: float = 1.0) -> Floats:
    """Nodes for theta ~ N(0, 1), spaced by the narrowest posterior that any student could have."""
    information = np.sort(items.information(np.linspace(-4, 4, 33)[:, None]), axis=1)
    longest = int((marks >= 0).sum(axis=1).max(initial=1))
    narrowest = (1 + information[:, -longest:].sum(axis=1).max()) ** -0.5
    spacing = node_spacing(narrowest, abs(items.a).max(), sds_apart)
    return np.linspace(-THETA_LIMIT, THETA_LIMIT, padded(int(2 * THETA_LIMIT / spacing) + 1))


def standard_normal_likelihood(runs: Runs, table: Floats, nodes: Floats) -> tuple[float, Floats]:
    """The marginal log likelihood of N(0, 1) students, and its gradient in the items' table."""
    one_cohort = np.zeros(len(runs.first_batch) - 1, np.int64)
    population = normal_weights(nodes)[None]
    by_student, by_table, _ = marginal_likelihood(table, population, one_cohort, *runs)
    return float(by_student.sum()), by_table


def quick_fit(marks: Ints) -> Logistic:
    """The 2PL at its posterior mode, with slopes that are free to be negative."""
    answered = (marks >= 0).sum(axis=0)
    first_intercept = logit(((marks == 1).sum(axis=0) + 1) / (answered + 2))
    runs = find_runs(marks)
    nodes = theta_nodes(marks, Logistic(np.full(len(answered), 1.5), -first_intercept / 1.5))
    # Rows are slopes, then intercepts. Leaning to positive slopes also fixes the scale's direction.
    prior_mean = np.array([[1.0], [0.0]])
    prior_sd = np.array([[1.0], [3.0]])
    unit = 1 / np.sqrt(answered / 6 + 1)  # about one standard error

    def loss(scaled: Floats) -> tuple[float, Floats]:
        point = scaled.reshape(2, -1) * unit
        slope, intercept = point
        table = expit(np.outer(slope, nodes) + intercept[:, None])
        log_likelihood, by_table = standard_normal_likelihood(runs, table, nodes)
        by_logit = by_table * table * (1 - table)
        gradient = np.stack([by_logit @ nodes, by_logit.sum(axis=1)])
        z = (point - prior_mean) / prior_sd
        return 0.5 * (z**2).sum() - log_likelihood, ((z / prior_sd - gradient) * unit).ravel()

    start = np.stack([np.ones(len(answered)), first_intercept]) / unit
    mode = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B").x
    slope, intercept = mode.reshape(2, -1) * unit
    if (slope > 0).mean() < 0.5:
        slope = -slope
    return Logistic(slope, -intercept / slope)


def screen_items(marks: Ints) -> tuple[list[str], Ints]:
    """Why each item cannot go into a bank, or the empty text; and the places of doubtful ones."""
    any_right = (marks == 1).any(axis=0)
    any_wrong = (marks == 0).any(axis=0)
    reasons = np.select(
        [~any_right & ~any_wrong, ~any_wrong, ~any_right],
        ["unanswered", "constant: all right", "constant: all wrong"],
        "",
    ).astype(object)
    varying = np.flatnonzero(any_right & any_wrong)
    if not len(varying):
        return list(reasons), varying
    slope = quick_fit(marks[:, varying]).a
    answered = (marks[:, varying] >= 0).sum(axis=0)
    share = (marks[:, varying] == 1).sum(axis=0) / answered
    # In a small class a sound item can lean the wrong way, so it must do so by a standard error.
    clearly = slope < -1 / np.sqrt(1 + answered * share * (1 - share))
    reasons[varying[clearly]] = "reversed"
    return list(reasons), varying[(slope < 0) & ~clearly]
