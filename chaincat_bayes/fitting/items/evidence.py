"""The likelihood of some answers in NumPy, for the fits at the mode that come before sampling.

An item may have a version for each cohort, or for each part of a course. `items` has a row for each
version and item: its slope, intercept and guessing, and with partial credit its free gaps.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import pandas as pd

from ...data.log import Log
from ...data.population import LOG_SPREAD_SD, MEAN_SD, Population
from ...data.responses import MISSING
from ...irt.blanks import LEFT_BLANK
from ...irt.hierarchical import HierarchicalPriors
from ...irt.items import item_response_function
from ...irt.maths import Floats, Ints, expit
from ...irt.partial_credit import GPCM, Categories, ThresholdModel
from ...irt.quadrature import node_spacing
from ...irt.topics import Offsets
from ...kernels.jit.rows import even_nodes
from ...kernels.likelihood.growth import Students, sum_out_paths
from ...kernels.likelihood.log_table import Parameters
from ...kernels.likelihood.marginal import marginal_likelihood
from ...kernels.likelihood.runs import find_runs
from ...kernels.repeats import LogOdds
from ..item_tables import FREE_NODES, logistic_log_odds, looked_up_log_odds, table_of_log_odds
from ..layout import Answered, make_layout, rows_by_cell
from ..scalars import Scalars
from .partial_tables import table_and_chain_rule

_BY_COHORT = 2  # the first of the `Scalars`, which are the spread and the fan
_STEEPEST = 4.0  # the slope that the nodes allow for, as the items are yet to be fitted
_SPARE = 0.3  # at each end of a window, as this model's scale may differ from that of the `paths`


def _spacing(most_marks: int) -> float:
    """A little over the narrowest posterior's SD, if a mark gives an information of up to 0.5."""
    return min(0.25, 1.3 / np.sqrt(1 + 0.5 * most_marks))


def _around(theta: Floats, sd: Floats, cohort: Ints) -> tuple[Floats, Floats, float]:
    """The lows and highs of windows that hold these posteriors, and their nodes' spacing.

    Theta less its cohort's mean is `own` at the first test, and stands in for it at the later ones.
    """
    own = theta - pd.DataFrame(theta).groupby(cohort).transform("mean").to_numpy()
    reach = 4 * sd + _SPARE
    spacing = node_spacing(sd.min(), _STEEPEST, sds_apart=1.4)
    return (own - reach).min(axis=1), (own + reach).max(axis=1), spacing


class Evidence(ABC):
    """Answers, as a function of the `items` and of a vector that describes the `students`."""

    categories: Categories  # of one version
    answers: Ints  # (version, item) how many students gave one
    # The prior SDs of the students' vector, whose prior mean is 0. An SD of 0 sets the scale.
    prior_sd: Floats

    @abstractmethod
    def means(self, students: Floats) -> Floats:
        """The mean thetas, with a first axis for the cohorts."""

    @abstractmethod
    def log_likelihood(self, items: Floats, students: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, and its gradients in the items and in the students' vector."""


class OneSitting(Evidence):
    """The students' vector is the cohorts' means, then their log SDs."""

    def __init__(
        self,
        marks: Ints,
        cohort: Ints,
        by_cohort: bool,
        is_anchored: bool,
        categories: Categories | None = None,
    ) -> None:
        self.categories = categories or Categories.seen_in(marks)
        cohorts = int(cohort.max()) + 1
        versions = np.arange(cohorts if by_cohort else 1)
        is_own = cohort[:, None] * by_cohort == versions
        by_version = np.where(is_own[:, :, None], marks[:, None], np.int8(MISSING))
        self._runs = find_runs(by_version.reshape(len(marks), -1), self.categories.outcomes)
        self._cohort = cohort.astype(np.int64)
        self.answers = (by_version >= 0).sum(axis=0)
        spacing = _spacing(int(((marks >= 0) @ self.categories.top_marks).max()))
        self._nodes = even_nodes(-8, 8, spacing)
        is_learnt = (np.arange(cohorts) > 0) | is_anchored
        self.prior_sd = np.concatenate([MEAN_SD * is_learnt, LOG_SPREAD_SD * is_learnt])

    def population(self, students: Floats) -> Population:
        mean, log_sd = students.reshape(2, -1)
        return Population(self._cohort, mean, np.exp(log_sd))

    def means(self, students: Floats) -> Floats:
        return self.population(students).mean

    def _table(self, items: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The items' table, and the function from a gradient in it to that in the `items`."""
        nodes = self._nodes
        if (rows_each := self.categories.outcomes - 1) > 1:
            categories = self.categories.of_versions(len(self.answers))
            item_of_row = np.arange(len(items)).repeat(rows_each)
            return table_and_chain_rule(
                items, categories, nodes, categories.model.table, item_of_row
            )
        slope, intercept, guessing = items.T[..., None]
        logit = slope * nodes + intercept

        def chain_rule(by_table: Floats) -> Floats:
            by_guessing = by_table * expit(-logit)
            by_logit = by_guessing * expit(logit) * (1 - guessing)
            return np.column_stack(
                [by_logit @ nodes, by_logit.sum(axis=1), by_guessing.sum(axis=1)]
            )

        return item_response_function(logit, guessing), chain_rule

    def log_likelihood(self, items: Floats, students: Floats) -> tuple[float, Floats, Floats]:
        nodes = self._nodes
        table, chain_rule = self._table(items)
        _, mean, sd = population = self.population(students)
        weights = population.weights(nodes)
        by_student, by_table, by_weights = marginal_likelihood(
            table, weights, self._cohort, *self._runs
        )

        counts = by_weights * weights
        excess = counts - weights * counts.sum(axis=1, keepdims=True)
        z = (nodes - mean[:, None]) / sd[:, None]
        by_students = np.concatenate([(excess * z).sum(axis=1) / sd, (excess * z**2).sum(axis=1)])
        return float(by_student.sum()), chain_rule(by_table), by_students


class SeveralTests(Evidence):
    """The hierarchical model without its classes and covariates, and with a free mean at each test.

    A free mean lets no prior on the curve pass for a change in the items. The students' vector is the
    means by cohort and test, and then the z scores of the `Scalars`: of the spread and the fan by
    cohort, and of the rest once for all. `version` is by test. Any topics' `offsets` are by cohort, and
    are taken as known. Any `paths`, the thetas' means and SDs by student and test, speed it up.
    """

    def __init__(
        self,
        log: Log,
        cohort: Ints,
        version: Ints,
        priors: HierarchicalPriors,
        is_anchored: bool,
        offsets: Offsets | None = None,
        model: type[ThresholdModel] = GPCM,
        paths: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.categories = Categories(log.top_marks, model)
        offsets = offsets or Offsets.zero(len(cohort), len(log.tests), len(log.items))
        self._offsets = offsets.values
        answered = Answered.in_log(log, priors.recalls)
        answered = answered.with_topics(offsets.topics, offsets.in_class)
        asked = answered.asked
        effects = answered.effects(log.items, priors, tells_practice=np.ones(len(asked), bool))
        rows = rows_by_cell(answered, effects, cohort)
        step, item = np.divmod(rows.item, len(log.items))
        versions = version.max() + 1
        rows = rows._replace(item=(step * versions + version[rows.test]) * len(log.items) + item)
        reach = np.full(len(asked), 6.0)
        windows = _around(*paths, cohort) if paths else (-reach, reach, _spacing(asked.shape[-1]))
        self._layout = make_layout(rows, cohort, log.gaps, *windows)
        self._shape = (int(cohort.max()) + 1, len(log.tests))
        self._scalars = Scalars(priors, answered, effects)
        self._shared = len(self._scalars.priors) - _BY_COHORT

        student, test, _ = where = np.nonzero((asked >= 0) & (answered.marks != LEFT_BLANK))
        has_met = np.zeros((versions, len(log.items), len(asked)), bool)
        has_met[version[test], answered.item[where], student] = True
        self.answers = has_met.sum(axis=-1)

        mean_sd = np.full(self._shape, MEAN_SD)
        z_sd = np.ones((self._shape[0], _BY_COHORT))
        if not is_anchored:
            mean_sd[0, log.counts[cohort == 0].any(axis=0).argmax()] = z_sd[0, 0] = 0
        self.prior_sd = np.r_[mean_sd.ravel(), z_sd.ravel(), np.ones(self._shared)]

    def means(self, students: Floats) -> Floats:
        """The mean thetas, by cohort and test."""
        return students[: np.prod(self._shape)].reshape(self._shape)

    def _log_odds(self, items: Floats) -> tuple[LogOdds, Callable[[Floats], Floats]]:
        """The kernel's, and the function from its gradient in them to that in the `items`."""
        if (steps := self.categories.outcomes - 1) == 1:
            return logistic_log_odds(items), np.asarray
        categories = self.categories.of_versions(len(self.answers))
        item_of_row = np.tile(np.arange(len(items)), steps)
        table, chain_rule = table_and_chain_rule(
            items, categories, FREE_NODES, table_of_log_odds, item_of_row
        )
        return looked_up_log_odds(table, FREE_NODES, categories.top_marks), chain_rule

    def log_likelihood(self, items: Floats, students: Floats) -> tuple[float, Floats, Floats]:
        means = self.means(students)
        own_z, shared_z = np.split(students[means.size :], [-self._shared])
        z = np.hstack([own_z.reshape(-1, _BY_COHORT), np.tile(shared_z, (len(means), 1))])
        parameters, slopes = self._scalars.parameters(
            z, np.arange(len(means)), means, self._offsets
        )
        found = Students.empty(len(self._layout.windows.first))
        gradient = Parameters(*map(np.zeros_like, parameters))
        log_odds, chain_rule = self._log_odds(items)
        by_items = np.zeros((log_odds.table if log_odds.table.size else items).shape)
        sum_out_paths(self._layout, log_odds, parameters, found, gradient, by_items)
        by_own, by_shared = np.split(self._scalars.gradient(gradient) * slopes, [_BY_COHORT], 1)
        by_students = np.r_[gradient.mean.ravel(), by_own.ravel(), by_shared.sum(axis=0)]
        return float(found.log_likelihood.sum()), chain_rule(by_items), by_students
