"""A quick look at the items before sampling: which cannot be fitted, and how sharp the rest are."""

import numpy as np

from ..data.population import Population
from ..fitting.items.evidence import OneSitting
from ..fitting.items.modal_fit import ItemBelief, ModalFit
from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats, Ints
from ..irt.quadrature import node_spacing
from ..kernels.jit.rows import even_nodes
from ..kernels.likelihood.marginal import marginal_likelihood
from ..kernels.likelihood.runs import Runs
from .posteriors import Posteriors

THETA_LIMIT = 6.0  # in SDs; a normal has 2e-9 of its mass beyond

NOTHING = "measures nothing"
LITTLE = "measures little"
REVERSED = "reversed"
MAY_BE_REVERSED = "may be reversed"


def theta_nodes(
    marks: Ints, items: ItemModel, sds_apart: float = 1.0, population: Population | None = None
) -> Floats:
    """Spaced by the narrowest posterior that any student could have. By default theta ~ N(0, 1)."""
    _, mean, sd = population or Population.normal(0)
    low = min((mean - THETA_LIMIT * sd).min(), -THETA_LIMIT)
    high = max((mean + THETA_LIMIT * sd).max(), THETA_LIMIT)
    information = np.sort(items.information(np.linspace(-4, 4, 33)[:, None]), axis=1)
    longest = int((marks >= 0).sum(axis=1).max(initial=1))
    narrowest = (sd.min() ** -2 + information[:, -longest:].sum(axis=1).max()) ** -0.5
    spacing = node_spacing(narrowest, abs(items.a).max(), sds_apart)
    return even_nodes(low, high, spacing)


def marginal_log_likelihood(
    runs: Runs, table: Floats, nodes: Floats, population: Population
) -> tuple[float, Floats]:
    """The marginal log likelihood, and its gradient in the items' table."""
    weights = population.weights(nodes)
    by_student, by_table, _ = marginal_likelihood(table, weights, population.cohort, *runs)
    return float(by_student.sum()), by_table


def quick_fit(marks: Ints) -> Logistic:
    """The 2PL at its posterior mode, with slopes that are free to be negative."""
    evidence = OneSitting(marks, np.zeros(len(marks), int), by_cohort=False, is_anchored=False)
    fit = ModalFit(evidence, ItemBelief.vague(marks.shape[1], learns_guessing=False))
    items = fit.items(fit.mode())
    return items if (items.a > 0).mean() >= 0.5 else Logistic(-items.a, -items.b)


def constant_items(marks: Ints) -> list[str]:
    """For each item, why its answers show nothing; or the empty text."""
    any_right = (marks == 1).any(axis=0)
    any_wrong = (marks == 0).any(axis=0)
    faults = [~any_right & ~any_wrong, ~any_wrong, ~any_right]
    return np.select(
        faults, ["unanswered", "constant: all right", "constant: all wrong"], ""
    ).tolist()


def free_slopes(marks: Ints) -> tuple[Floats, Floats]:
    """Each item's slope, neither pooled nor kept positive, and its standard error if it is near 0.

    That is 1 / sqrt(P (1 - P) sum of (EAP - their mean)^2), over the item's students, with the prior's
    1 added. In an adaptive test an item's students are alike, which makes it large.
    """
    items = quick_fit(marks)
    nodes = theta_nodes(marks, items)
    eap = Posteriors.of(marks, items, Population.normal(len(marks)), nodes).mean
    errors = []
    for column in marks.T:
        own = column >= 0
        errors.append((1 + own.sum() * column[own].var() * eap[own].var()) ** -0.5)
    return items.a, np.array(errors)


def judge_slopes(slope: Floats, error: Floats) -> list[str]:
    """What is wrong with each, or the empty text. Slopes are often called very low under 0.35."""
    at_most = slope + 1.645 * error
    may_be_zero = abs(slope) < np.maximum(2.33 * error, 0.1)
    verdicts = {  # the first that holds is given
        NOTHING: may_be_zero & (abs(slope) + 1.645 * error < 0.5),
        # In a small class a sound item can lean the wrong way, so it must do so by a standard error.
        REVERSED: slope < -error,
        MAY_BE_REVERSED: slope < 0,
        LITTLE: (slope < 0.35) & (at_most < 0.65),
    }
    return np.select(list(verdicts.values()), list(verdicts), "").tolist()
