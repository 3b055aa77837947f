"""The likelihood of some answers in NumPy, for the fits at the mode that come before sampling.

An item may have a version for each cohort, or for each part of a course. A table of the items has a
row for each version and item.
"""

from abc import ABC, abstractmethod

import numpy as np

from ..adaptive.hierarchical import Hierarchical
from ..adaptive.memory import log_odds_nodes
from ..data.log import Log
from ..data.population import LOG_SPREAD_SD, MEAN_SD, Population
from ..data.responses import MISSING
from ..irt.growth import departing_step
from ..irt.items import Logistic, item_response_function
from ..irt.maths import Floats, Ints, expit
from ..irt.repeats import MOST_CONSISTENCY
from ..kernels.growth import growth_likelihood
from ..kernels.lanes import padded
from ..kernels.marginal import marginal_likelihood
from ..kernels.runs import find_runs
from .lattice import Answered, make_lattice


def _spacing(longest_test: int) -> float:
    """A little over the narrowest posterior's SD, if an answer gives an information of up to 0.5."""
    return min(0.25, 1.3 / np.sqrt(1 + 0.5 * longest_test))


class Evidence(ABC):
    """Answers, as a function of the items' table and of a vector that describes the `students`."""

    answers: Ints  # (version, item) how many students gave one
    nodes: Floats  # the thetas of the table
    prior_mean: Floats  # of the students' vector
    prior_sd: Floats  # 0 where it sets the scale

    @abstractmethod
    def means(self, students: Floats) -> Floats:
        """Of theta, with a first axis for the cohorts."""

    @abstractmethod
    def table(self, logit: Floats, guessing: Floats) -> Floats:
        """What the likelihood needs of the items, from their logits by row and node."""

    @abstractmethod
    def log_likelihood(self, table: Floats, students: Floats) -> tuple[float, Floats, Floats]:
        """With its gradients in the two."""


class OneSitting(Evidence):
    """The students' vector is the cohorts' means, then their log SDs."""

    def __init__(self, marks: Ints, cohort: Ints, by_cohort: bool, is_anchored: bool) -> None:
        cohorts = int(cohort.max()) + 1
        versions = np.arange(cohorts if by_cohort else 1)
        is_own = cohort[:, None] * by_cohort == versions
        by_version = np.where(is_own[:, :, None], marks[:, None], np.int8(MISSING))
        self._runs = find_runs(by_version.reshape(len(marks), -1))
        self._cohort = cohort.astype(np.int64)
        self.answers = (by_version >= 0).sum(axis=0)
        spacing = _spacing(int((marks >= 0).sum(axis=1).max()))
        self.nodes = np.linspace(-8, 8, padded(int(16 / spacing)))
        is_learnt = (np.arange(cohorts) > 0) | is_anchored
        self.prior_mean = np.zeros(2 * cohorts)
        self.prior_sd = np.concatenate([MEAN_SD * is_learnt, LOG_SPREAD_SD * is_learnt])

    def population(self, students: Floats) -> Population:
        mean, log_sd = students.reshape(2, -1)
        return Population(self._cohort, mean, np.exp(log_sd))

    def means(self, students: Floats) -> Floats:
        return self.population(students).mean

    def table(self, logit: Floats, guessing: Floats) -> Floats:
        return np.asarray(item_response_function(logit, guessing))

    def log_likelihood(self, table: Floats, students: Floats) -> tuple[float, Floats, Floats]:
        _, mean, sd = population = self.population(students)
        weights = population.weights(self.nodes)
        by_student, by_table, by_weights = marginal_likelihood(
            table, weights, self._cohort, *self._runs
        )
        counts = by_weights * weights
        excess = counts - weights * counts.sum(axis=1, keepdims=True)
        z = (self.nodes - mean[:, None]) / sd[:, None]
        by_students = np.concatenate([(excess * z).sum(axis=1) / sd, (excess * z**2).sum(axis=1)])
        return float(by_student.sum()), by_table, by_students


class SeveralTests(Evidence):
    """The growth model without its classes and covariates, and with a free mean at each test.

    The students' vector is the means by cohort and test, the log spreads by cohort, the log step,
    the logit of the consistency, and the practice. `version` is by test.
    """

    def __init__(
        self,
        log: Log,
        cohort: Ints,
        version: Ints,
        prior: Hierarchical,
        is_anchored: bool,
        has_guessing: bool,
    ) -> None:
        asked, right = log.stacked()
        answered = Answered(log.name, asked, right, log.gaps, cohort, cohort, prior.memory)
        reach = np.full(len(asked), 6.0)
        _, windows, outcomes = make_lattice(answered, -reach, reach, _spacing(asked.shape[-1]))
        outcomes = outcomes._replace(item=version[outcomes.test] * len(log.items) + outcomes.item)
        self._lattice = (*windows, *outcomes)
        self._departures = np.array(float(prior.departures))
        self._shape = (int(cohort.max()) + 1, len(log.tests))

        student, test, _ = where = np.nonzero(asked >= 0)
        met = np.zeros((version.max() + 1, len(log.items)), np.int64)
        meetings = np.unique([version[test], asked[where], student], axis=1)
        np.add.at(met, tuple(meetings[:2]), 1)
        self.answers = met
        self.nodes = log_odds_nodes(not has_guessing, -8, 8, count=161)

        mean_sd = np.full(self._shape, MEAN_SD)
        log_spread_sd = np.full(self._shape[0], LOG_SPREAD_SD)
        if not is_anchored:
            mean_sd[0, log.counts[cohort == 0].any(axis=0).argmax()] = log_spread_sd[0] = 0
        step, log_step_sd = prior.step_prior_in_hindsight(len(log.tests))
        practice, practice_sd = np.multiply(prior.practice_prior, prior.memory)
        self.prior_mean = np.r_[0 * mean_sd.ravel(), 0 * log_spread_sd, np.log(step), -1, practice]
        self.prior_sd = np.r_[mean_sd.ravel(), log_spread_sd, log_step_sd, 1.5, practice_sd]

    def means(self, students: Floats) -> Floats:
        """By cohort and test."""
        return students[: np.prod(self._shape)].reshape(self._shape)

    def table(self, logit: Floats, guessing: Floats) -> Floats:
        return np.asarray(Logistic(1.0, 0.0, guessing).log_odds(logit))

    def log_likelihood(self, table: Floats, students: Floats) -> tuple[float, Floats, Floats]:
        means = self.means(students)
        spread = np.exp(students[means.size : -3])
        log_step, logit, practice = students[-3:]
        steps = _steps(log_step)
        share = expit(logit)
        habits = np.array([MOST_CONSISTENCY * share, practice])
        by_student, by_means, by_spread, by_steps, _, by_habits, by_table = growth_likelihood(
            means, spread, steps, self._departures, habits, table, self.nodes, np.array(1),
            *self._lattice,
        )  # fmt: skip
        steps_by_log = (_steps(log_step + 1e-6) - _steps(log_step - 1e-6)) / 2e-6
        by_logit = by_habits[0] * habits[0] * (1 - share)
        by_students = np.r_[
            by_means.ravel(), by_spread * spread, by_steps @ steps_by_log, by_logit, by_habits[1]
        ]
        return float(by_student.sum()), by_table, by_students


def _steps(log_step: float) -> Floats:
    """The usual students', and the departing ones'."""
    return np.array([np.exp(log_step), departing_step(np.exp(log_step))])
