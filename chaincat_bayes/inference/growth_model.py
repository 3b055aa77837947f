"""The hierarchical model with students summed out. models/hierarchical.py is its textbook form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable
from threadpoolctl import threadpool_limits

from ..adaptive.hierarchical import Hierarchical
from ..adaptive.memory import log_odds_nodes, log_odds_table
from ..adaptive.practice import PracticeEvidence
from ..data.attendance import PATTERNS, Attendance
from ..data.errors import InputError
from ..data.log import Log
from ..irt.growth import OFFSET_SD, Walk, departing_step, departures_prior
from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats, Ints
from ..irt.repeats import Habits, earlier_meetings
from ..readers.bank import BankSource
from ..readers.log import LogSource, read_log
from ..readers.posterior import item_draws
from .density import Density
from .fused import log_likelihood_by_student
from .growth_items import ItemKnowledge, check_linked, read_items, uncertain_items
from .item_model import ItemPriors, partly_centred
from .lattice import Answered, GrowthDraw, Lattice, fitted_lattice, is_accurate, open_lattice
from .new_students import draw_answers
from .observed import Likelihood, observe_log
from .softplus import Softplus
from .whitening import whiten_in_place

_SHARE = Softplus(0.02, share=True)


@dataclass(frozen=True, eq=False)
class _GrowthLikelihood(Likelihood):
    """Its parameters are the cohorts' means, spread, step, departures, habits, and any a, b and c."""

    growth: "Growth"
    lattice: Lattice

    def log_likelihood(self, marks: Ints, *parameters: TensorVariable) -> TensorVariable:
        mean, spread, step, departures, habits, *items = parameters
        nodes = self.growth.item_nodes
        if self.growth.fixed_items:
            table = pytensor.shared(log_odds_table(self.growth.fixed_items, nodes).table)
        else:
            table = Logistic(*items)[:, None].log_odds(pytensor.shared(nodes))
        _, windows, outcomes = self.lattice.with_marks(marks)
        steps = pt.stack([step, departing_step(step)])
        data = [nodes, int(bool(items)), *windows, *outcomes]
        return log_likelihood_by_student(
            "growth", [mean, spread, steps, departures, habits, table], data
        )

    def draw(self, random: np.random.Generator, *parameters: Floats) -> Ints:
        mean, spread, step, departures, habits, *items = parameters
        answered = self.lattice.answered
        walk = Walk(float(spread), float(step), float(departures))
        theta = mean[answered.cohort] + walk.draw(random, len(answered.cohort), answered.gaps)
        student, test, _ = where = np.nonzero(answered.asked >= 0)
        model = self.growth.fixed_items or Logistic(*items)
        marks = np.zeros(answered.asked.shape, np.int8)
        by_answer = (theta[student, test], student, answered.asked[where])
        marks[where] = draw_answers(random, model, *by_answer, Habits(*habits))
        return marks


@dataclass(frozen=True)
class Growth:
    """A log, what is known of its items, and the priors."""

    log: Log
    known: ItemKnowledge
    prior: Hierarchical
    item_priors: ItemPriors

    @property
    def fixed_items(self) -> ItemModel | None:
        return self.known.bank.model if self.known.bank and not self.known.draws else None

    @cached_property
    def item_nodes(self) -> Floats:
        """The thetas at which the items' log odds are tabulated."""
        is_linear = self.known.bank is None or self.known.bank.model.is_linear
        return log_odds_nodes(is_linear, self.prior.mean - 8, self.prior.mean + 8, count=321)

    @property
    def drift_sd(self) -> float:
        return self.prior.drift_sd_in_hindsight(len(self.log.tests))

    @cached_property
    def attendance(self) -> Attendance:
        return Attendance.of(self.log.counts > 0)

    @cached_property
    def _cohorts(self) -> tuple[xr.DataArray, Ints]:
        """The covariates by cohort and pattern of attendance, and each student's cohort."""
        covariates = self.attendance.covariates(np.zeros(len(self.log.students), int))
        distinct, cohort = np.unique(covariates, axis=0, return_inverse=True)
        labelled = xr.DataArray(distinct, {"pattern": list(PATTERNS)}, ("cohort", "pattern"))
        return labelled[:, distinct.any(axis=0)], cohort

    @cached_property
    def learns_consistency(self) -> bool:
        return self.prior.memory and self.log.repeat_share > 0

    @cached_property
    def learns_practice(self) -> bool:
        log = self.log
        asked = log.stacked().asked
        student, *_ = where = np.nonzero(asked >= 0)
        is_repeat = np.zeros(asked.shape, bool)
        is_repeat[where] = (earlier_meetings(student, asked[where]) >= 0).any(axis=0)
        one_class = np.zeros(len(log.students), int)
        evidence = PracticeEvidence(one_class, len(log.items), self.known.bank is not None)
        for test, answers in enumerate(log.answers):
            evidence.add(answers, is_repeat[:, test, : answers.asked.shape[1]])
        return self.prior.memory and bool(evidence.is_enough()[0])

    def model(self, lattice: Lattice) -> pm.Model:
        coords = {"test": self.log.test_labels, "item": self.log.items}
        with pm.Model(coords=coords) as model:
            offsets, spread = self._offsets_and_spread()
            if self.known.bank is None:  # the first test anchors the scale
                start = pt.constant(0.0, dtype=float)
            else:
                start = pm.Normal("start", self.prior.mean, self.prior.mean_sd)
            step_prior = self.prior.step_prior_in_hindsight(len(self.log.tests))
            step = _log_normal("step", *step_prior, default_transform=Softplus(0.03))
            departures = pt.constant(0.0, dtype=float)
            if self.prior.departures:
                departures = pm.Beta(
                    "departures", *departures_prior(self.prior.departures), default_transform=_SHARE
                )
            curve = pm.Deterministic("curve", start + self._rise(), dims="test")
            parameters = [offsets[:, None] + curve, spread, step, departures, self._habits()]
            if self.fixed_items is None:
                items = uncertain_items(self.log, self.known, self.item_priors)
                parameters += [x for x in items.parameters().values() if np.ndim(x)]
            observe_log(self.log, _GrowthLikelihood(self, lattice), parameters)
        return model

    def _offsets_and_spread(self) -> tuple[TensorVariable, TensorVariable]:
        """How far each cohort lies from the curve, and the SD of its students' first thetas."""
        covariates, cohort = self._cohorts
        patterns = covariates["pattern"].to_numpy()
        offsets = pytensor.shared(np.zeros(len(covariates)))
        if len(patterns):
            pm.modelcontext(None).add_coord("pattern", list(patterns))
            effects = pm.Normal("raw_offset", 0, OFFSET_SD, dims="pattern")
            offsets = pt.dot(pytensor.shared(covariates.to_numpy()), effects)
        unit = 1.0
        if self.known.bank is None:  # the whole class has an SD of 1
            unit = (
                1 + pt.dot(pytensor.shared(np.bincount(cohort) / len(cohort)), offsets**2)
            ) ** -0.5
            spread = pm.Deterministic("spread", unit)
        else:
            spread = _log_normal("spread", *self.prior.spread_prior)
        if len(patterns):
            pm.Deterministic("offset", unit * effects, dims="pattern")
        return unit * offsets, spread

    def _habits(self) -> TensorVariable:
        """The consistency and the practice. One that the log says nothing of is held at zero."""
        consistency = practice = pt.constant(0.0, dtype=float)
        if self.learns_consistency:
            consistency = pm.Beta(
                "consistency", *self.prior.consistency_prior, default_transform=_SHARE
            )
        if self.learns_practice:
            practice = pm.Normal("practice", *self.prior.practice_prior)
        return pt.stack([consistency, practice])

    def _rise(self) -> TensorVariable:
        """The curve less its start, with the drift summed out of the rises and recovered after."""
        wiggle = _log_normal("wiggle", *self.prior.wiggle_prior)
        drift_sd = self.drift_sd
        break_variance = self.log.timeline.break_sd**2
        # Cov(rises) = wiggle^2 I + drift_sd^2 11' + diag(break_variance). The last two terms are
        # fixed, so along their eigenvectors the rises are independent whatever the wiggle.
        variances, axes = np.linalg.eigh(drift_sd**2 + np.diag(break_variance))
        sd = pt.sqrt(wiggle**2 + pm.Data("raw_rises_variance", np.maximum(variances, 0)))
        # A rough standard error of a rise: two means of n answers, each of information 0.4.
        noise = np.sqrt(5 / np.median(np.maximum(self.log.counts.sum(axis=0), 1)))
        along_axes = partly_centred("raw_rises", sd, noise, shape=sd.shape)
        rises = pt.dot(pytensor.shared(axes), along_axes)

        # Given the rises, the drift is the mean of a normal sample under a normal prior.
        weights = 1 / (wiggle**2 + pytensor.shared(break_variance))
        precision = weights.sum() + pytensor.shared(np.float64(drift_sd**-2))
        drift_mean = (weights * rises).sum() / precision
        pm.Deterministic("drift", drift_mean + pm.Normal("raw_drift") / pt.sqrt(precision))
        return pt.concatenate([pt.zeros(1), pt.cumsum(rises)])

    def draws(self, posterior: xr.Dataset, about: int | None = None) -> list[GrowthDraw]:
        """All the draws, one chain after another; or about so many, evenly spread."""
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        covariates, _ = self._cohorts
        mean = posterior["curve"].expand_dims(cohort=len(covariates), axis=2)
        if "offset" in posterior:
            mean = mean + xr.dot(covariates, posterior["offset"], dim="pattern")
        means = mean.to_numpy().reshape(count, len(covariates), -1)
        spread, step, departures, consistency, practice = (
            posterior[name].to_numpy().ravel().tolist() if name in posterior else [0.0] * count
            for name in ("spread", "step", "departures", "consistency", "practice")
        )
        items = self.fixed_items or item_draws(posterior)
        return [
            GrowthDraw(
                means[k].copy(),
                spread[k],
                step[k],
                departures[k],
                Habits(consistency[k], practice[k]),
                self.fixed_items or items[k],
                self.item_nodes,
            )
            for k in range(0, count, max(count // about, 1) if about else 1)
        ]

    def wide_lattice(self, spacing: float) -> Lattice:
        log = self.log
        _, cohort = self._cohorts
        answered = Answered(log.name, *log.stacked(), log.gaps, cohort, self.prior.memory)
        return open_lattice(answered, spacing)

    def pilot_lattice(self) -> Lattice:
        """A lattice that fits the Laplace approximation, which is found on a coarse and wide one."""
        density = Density(self.model(self.wide_lattice(0.25)), dense=True)
        with threadpool_limits(1):
            whiten_in_place(density)
        around = np.random.default_rng(0).normal(0, 1.3, (1, 24, len(density.shift)))
        draws = self.draws(density.groups(around)["posterior"])
        wide = self.wide_lattice(0.15)
        lattice = fitted_lattice(wide, draws)
        if is_accurate(lattice, fitted_lattice(wide, draws, slack=1.5), draws):
            return lattice
        return fitted_lattice(wide, draws, slack=1.25)


def _log_normal(name: str, median: float, log_sd: float, **more: object) -> TensorVariable:
    return pm.LogNormal(name, np.log(median), log_sd, **more)


def read_growth(
    log: Log, bank: BankSource | None, prior: Hierarchical | None, item_priors: ItemPriors | None
) -> Growth:
    known = read_items(log.bank if bank is None else bank)
    if not isinstance(prior, Hierarchical | None):
        raise InputError("The growth model's priors are given as prior=Hierarchical(...).")
    if item_priors and known.bank:
        raise InputError("Item priors are for a log with no bank. Leave one of them out.")
    log = log.without_rushed()
    if log.counts.any(axis=0).sum() < 2:
        raise InputError(f"{log.name} has answers to fewer than two tests, so no growth to follow.")
    log = log.as_sat()
    if known.bank is None:
        check_linked(log)
    numbered = log if known.bank is None else log.on(known.bank)
    return Growth(numbered, known, prior or Hierarchical(), item_priors or ItemPriors())


def build_growth_model(
    log: LogSource,
    bank: BankSource | None = None,
    *,
    prior: Hierarchical | None = None,
    item_priors: ItemPriors | None = None,
) -> pm.Model:
    """The PyMC model that `track` samples, with every student's path integrated out.

    Args:
        log, bank, prior, item_priors: As for `track`.

    Returns:
        A model of the `curve`, `spread`, `step`, `wiggle`, `drift` and `departures` of `Hierarchical`;
        of the `consistency`, `practice` and `offset` of `track`, where the log can tell them; and of
        any unknown items. The observed `responses` are by student, test and position, where -1 is no
        answer. Their log likelihood is by student. Their predictive draws are of new students, who
        are asked the same items. Paths are summed over windows that suit this log's posterior, so
        far from it the log likelihood is too low.
    """
    growth = read_growth(read_log(log), bank, prior, item_priors)
    return growth.model(growth.pilot_lattice())
