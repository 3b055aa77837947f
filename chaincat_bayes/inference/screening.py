"""A quick look at the items before sampling: which cannot be fitted, and how sharp the rest are."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from ..kernels.compiling import Floats, Ints
from ..kernels.lanes import padded
from ..kernels.marginal import find_runs, log_likelihood

THETA_LIMIT = 6.0  # N(0, 1) has 2e-9 of its mass beyond


def theta_nodes(marks: Ints, slope: Floats, intercept: Floats, sds_apart: float = 1.0) -> Floats:
    """Nodes for theta, spaced by the narrowest posterior that any student could have."""
    chance = expit(np.linspace(-4, 4, 33)[:, None] * slope + intercept)
    information = np.sort(slope**2 * chance * (1 - chance), axis=1)
    longest = int((marks >= 0).sum(axis=1).max(initial=1))
    narrowest = (1 + information[:, -longest:].sum(axis=1).max()) ** -0.5
    spacing = sds_apart * min(narrowest, 1.2 / abs(slope).max(), 0.6)
    return np.linspace(-THETA_LIMIT, THETA_LIMIT, padded(int(2 * THETA_LIMIT / spacing) + 1))


def quick_fit(marks: Ints) -> tuple[Floats, Floats]:
    """The 2PL's modal slopes, free to be negative, and intercepts."""
    answered = (marks >= 0).sum(axis=0)
    start = np.stack(
        [np.ones(len(answered)), logit(((marks == 1).sum(axis=0) + 1) / (answered + 2))]
    )
    runs, nodes = find_runs(marks), theta_nodes(marks, 1.5 * start[0], start[1])
    # The prior leans to positive slopes, which also fixes the direction of the scale.
    centre, sd = np.array([[1.0], [0.0]]), np.array([[1.0], [3.0]])
    unit = 1 / np.sqrt(answered / 6 + 1)  # about one standard error

    def loss(scaled: Floats) -> tuple[float, Floats]:
        point = scaled.reshape(start.shape) * unit
        value, gradient = log_likelihood(runs, nodes, np.vstack([point, np.zeros(len(answered))]))
        distance = (point - centre) / sd
        return 0.5 * (distance**2).sum() - value, ((distance / sd - gradient[:2]) * unit).ravel()

    found = minimize(loss, (start / unit).ravel(), jac=True, method="L-BFGS-B").x
    slope, intercept = found.reshape(start.shape) * unit
    return slope * (1 if (slope > 0).mean() >= 0.5 else -1), intercept


def screen_items(marks: Ints) -> tuple[list[str], Ints]:
    """Why each item cannot go into a bank, or the empty text; and the places of doubtful ones."""
    right, wrong = (marks == 1).any(axis=0), (marks == 0).any(axis=0)
    reasons = np.select(
        [~right & ~wrong, ~wrong, ~right],
        ["unanswered", "constant: all right", "constant: all wrong"],
        "",
    ).astype(object)
    if not len(varying := np.flatnonzero(right & wrong)):
        return list(reasons), varying
    slope, answered = quick_fit(marks[:, varying])[0], (marks[:, varying] >= 0).sum(axis=0)
    share = (marks[:, varying] == 1).sum(axis=0) / answered
    # In a small class a sound item can lean the wrong way, so it must do so by a standard error.
    clearly = slope < -1 / np.sqrt(1 + answered * share * (1 - share))
    reasons[varying[clearly]] = "reversed"
    return list(reasons), varying[(slope < 0) & ~clearly]
