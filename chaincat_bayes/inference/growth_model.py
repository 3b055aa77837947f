"""The hierarchical model with students summed out. models/hierarchical.py is its textbook form."""

from collections.abc import Iterable, Sequence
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
from ..checks.raw_gain import start_apart
from ..data.composition import Composition
from ..data.errors import InputError
from ..data.log import Log
from ..data.option_text import as_list
from ..irt.cohorts import EFFECTS, Predictors, expected_theta, progress_through
from ..irt.growth import Walk, departing_step, departures_prior
from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats, Ints
from ..irt.repeats import Habits, earlier_meetings
from ..readers.bank import BankSource
from ..readers.log import LogSource, read_with_columns
from ..readers.posterior import item_draws
from .density import Density
from .fused import log_likelihood_by_student
from .growth_means import ClassPriors, Means
from .item_priors import ItemPriors, log_slope_noise
from .known_items import ItemKnowledge, add_items, read_items
from .lattice import Answered, GrowthDraw, Lattice, fitted_lattice, is_accurate, open_lattice
from .links import check_linked
from .new_students import draw_answers
from .observed import Likelihood, observe_log
from .prior_set import log_normal
from .softplus import Softplus
from .tables import by_draw
from .whitening import climb, whiten_in_place

_SHARE = Softplus(0.02, share=True)


class _GrowthLikelihood(Likelihood):
    """Its parameters are the cells' means, the spreads, step, departures, habits, and any items'."""

    def __init__(self, growth: "Growth", lattice: Lattice) -> None:
        self.growth = growth
        self.lattice = lattice
        self.arrays = [pytensor.shared(x) for x in (*lattice.windows, *lattice.outcomes)]

    def move_to(self, lattice: Lattice) -> None:
        self.lattice = lattice
        for shared, values in zip(self.arrays, (*lattice.windows, *lattice.outcomes), strict=True):
            shared.set_value(values)

    def log_likelihood(self, marks: Ints, *parameters: TensorVariable) -> TensorVariable:
        mean, spread, step, departures, habits, *items = parameters
        nodes = self.growth.item_nodes
        if self.growth.fixed_items:
            table = pytensor.shared(log_odds_table(self.growth.fixed_items, nodes).table)
        else:
            table = Logistic(*items)[:, None].log_odds(pytensor.shared(nodes))
        arrays = self.arrays
        if (marks != self.lattice.answered.right)[marks >= 0].any():
            _, windows, outcomes = self.lattice.with_marks(marks)
            arrays = [*windows, *outcomes]
        steps = pt.stack([step, departing_step(step)])
        data = [nodes, int(bool(items)), *arrays]
        return log_likelihood_by_student(
            "growth", [mean, spread, steps, departures, habits, table], data
        )

    def draw(self, random: np.random.Generator, *parameters: Floats) -> Ints:
        mean, spread, step, departures, habits, *items = parameters
        answered = self.lattice.answered
        walk = Walk(spread[answered.cohort], float(step), float(departures))
        theta = mean[answered.cell] + walk.draw(random, len(answered.cell), answered.gaps)
        student, test, _ = where = np.nonzero(answered.asked >= 0)
        model = self.growth.fixed_items or Logistic(*items)
        marks = np.zeros(answered.asked.shape, np.int8)
        by_answer = (theta[student, test], student, answered.asked[where])
        marks[where] = draw_answers(random, model, *by_answer, Habits(*habits))
        return marks


@dataclass(frozen=True)
class Growth:
    """A log, who its students are, what is known of its items, and the priors."""

    log: Log
    students: Composition
    known: ItemKnowledge
    prior: Hierarchical
    item_priors: ItemPriors
    class_priors: ClassPriors

    @property
    def fixed_items(self) -> ItemModel | None:
        bank, draws, new, _ = self.known
        return bank.model if bank and not (draws or new) else None

    @cached_property
    def item_nodes(self) -> Floats:
        """The thetas at which the items' log odds are tabulated."""
        is_linear = not (self.known.has_guessing or self.learns_guessing)
        return log_odds_nodes(is_linear, self.prior.mean - 8, self.prior.mean + 8, count=321)

    @property
    def drift_sd(self) -> float:
        return self.prior.drift_sd_in_hindsight(len(self.log.tests))

    @cached_property
    def _cells(self) -> tuple[Predictors, Ints]:
        return self.students.predictors.cells()

    @cached_property
    def learns_guessing(self) -> bool:
        """A 2PL takes guessing for slow growth among the weak, which favours a cohort that is ahead."""
        return self.known.bank is None and start_apart(self.log, self.students)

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
        # Each cohort has its own curve, so only a comparison within one tells practice from growth.
        evidence = PracticeEvidence(
            self.students.cohort, len(log.items), self.known.bank is not None
        )
        for test, answers in enumerate(log.answers):
            evidence.add(answers, is_repeat[:, test, : answers.asked.shape[1]])
        return self.prior.memory and bool(evidence.is_enough().any())

    def model(self, likelihood: _GrowthLikelihood) -> pm.Model:
        coords = {"test": self.log.test_labels, "item": self.log.items}
        with pm.Model(coords=coords) as model:
            has_bank = self.known.bank is not None
            means = Means(self.log, self.students, self.prior, self.class_priors, has_bank)
            cells, _ = self._cells
            mean, spread = means.by_cell(cells)
            step_prior = self.prior.step_prior_in_hindsight(len(self.log.tests))
            step = log_normal("step", *step_prior, default_transform=Softplus(0.03))
            departures = pt.constant(0.0, dtype=float)
            if self.prior.departures:
                departures = pm.Beta(
                    "departures", *departures_prior(self.prior.departures), default_transform=_SHARE
                )
            parameters = [mean, spread, step, departures, self._habits()]
            if self.fixed_items is None:
                parameters += [x for x in self._items().parameters().values() if np.ndim(x)]
            observe_log(self.log, likelihood, parameters)
        return model

    def _items(self) -> Logistic:
        asked = self.log.stacked().asked
        answers = np.bincount(asked[asked >= 0], minlength=len(self.log.items))
        noise = log_slope_noise(answers, 2 * self.log.counts.mean())
        items = add_items(self.known, self.item_priors, noise)
        if not self.learns_guessing:
            return items
        # One for all the items, which may well be 0.
        shared = pm.Beta("guessing", 1, 4, default_transform=Softplus(0.03, share=True))
        return Logistic(items.a, items.b, pm.Deterministic("c", shared + 0 * items.a, dims="item"))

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

    def draws(self, posterior: xr.Dataset, about: int | None = None) -> list[GrowthDraw]:
        """All the draws, one chain after another; or about so many, evenly spread."""
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        cells, _ = self._cells
        progress = progress_through(len(self.log.tests))
        effects = by_draw(posterior, EFFECTS)
        spread = posterior["spread"].to_numpy().reshape(count, -1)
        step, departures, consistency, practice = (
            posterior[name].to_numpy().ravel().tolist() if name in posterior else [0.0] * count
            for name in ("step", "departures", "consistency", "practice")
        )
        items = self.fixed_items or item_draws(posterior)
        return [
            GrowthDraw(
                expected_theta(cells, effects[k], progress),
                spread[k].copy(),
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
        _, cell = self._cells
        cohort = self.students.cohort
        answered = Answered(log.name, *log.stacked(), log.gaps, cell, cohort, self.prior.memory)
        return open_lattice(answered, spacing)


class GrowthModel:
    """The PyMC `model` and its `density`, on a lattice that can be changed without compiling again."""

    def __init__(self, growth: Growth) -> None:
        self.growth = growth
        self.likelihood = _GrowthLikelihood(growth, growth.wide_lattice(0.25))
        self.model = growth.model(self.likelihood)

    @cached_property
    def density(self) -> Density:
        return Density(self.model, dense=True)

    def fit_lattice(self) -> None:
        """Move from the coarse and wide lattice to one that fits the Laplace approximation."""
        density = self.density
        wide = self.growth.wide_lattice(0.15)
        # In a large study a student's window varies little from draw to draw, so fewer will do.
        count = np.clip(200_000 // self.growth.log.counts.size, 8, 24)
        around = np.random.default_rng(0).normal(0, 1.3, (1, count, len(density.shift)))
        with threadpool_limits(1):
            climb(density, steps=100)
            # Whitening takes a gradient a parameter, which is too many for the wide lattice.
            near_mode = self.growth.draws(density.groups(0 * around[:, :1])["posterior"])
            self.likelihood.move_to(fitted_lattice(wide, near_mode, slack=1.25))
            whiten_in_place(density)
        draws = self.growth.draws(density.groups(around)["posterior"])
        lattice = fitted_lattice(wide, draws)
        if not is_accurate(lattice, fitted_lattice(wide, draws, slack=1.5), draws):
            lattice = fitted_lattice(wide, draws, slack=1.25)
        self.likelihood.move_to(lattice)


def read_growth(
    log: Log,
    bank: BankSource | None,
    by: str | Sequence[str] | None = None,
    reference: object = None,
    adjust: Iterable[str] = (),
    prior: Hierarchical | None = None,
    item_priors: ItemPriors | None = None,
    class_priors: ClassPriors | None = None,
) -> Growth:
    known = read_items(log.bank if bank is None else bank)
    if not isinstance(prior, Hierarchical | None):
        raise InputError("The growth model's priors are given as prior=Hierarchical(...).")
    if item_priors and known.bank:
        raise InputError("Item priors are for a log with no bank. Leave one of them out.")
    log = log.without_rushed()
    if known.bank:
        log = log.on(known.bank)
    if log.counts.any(axis=0).sum() < 2:
        raise InputError(
            f"{log.name} has answers to fewer than two tests, so no growth to follow. Give a file "
            "for each test, or one with a column `test`. If a quiz's attempts were the tests, say "
            "--test-column 'attempt'."
        )
    log = log.as_sat()
    students = Composition.of(log, by, reference, adjust)
    if known.bank is None:
        check_linked(log, students)
    return Growth(
        log,
        students,
        known,
        prior or Hierarchical(),
        item_priors or ItemPriors(),
        class_priors or ClassPriors(),
    )


def build_growth_model(
    log: LogSource,
    bank: BankSource | None = None,
    *,
    by: str | Sequence[str] | None = None,
    reference: object = None,
    adjust: str | Iterable[str] = (),
    prior: Hierarchical | None = None,
    item_priors: ItemPriors | None = None,
    class_priors: ClassPriors | None = None,
) -> pm.Model:
    """The PyMC model that `track` samples, with every student's path integrated out.

    Args:
        log, bank, by, reference, adjust, prior, item_priors, class_priors: As for `track`.

    Returns:
        A model of the `curve`, `spread`, `step`, `wiggle`, `drift` and `departures` of `Hierarchical`;
        of the other variables of `track`, where the log has need of them; and of any unknown items.
        The observed `responses` are by student, test and position, where -1 is no answer. Their log
        likelihood is by student. Their predictive draws are of new students in the same classes, who
        are asked the same items. Paths are summed over windows that suit this log's posterior, so
        far from it the log likelihood is too low.
    """
    read = read_with_columns(log, bank, by, adjust, {})
    growth = read_growth(
        read, bank, by, reference, as_list(adjust), prior, item_priors, class_priors
    )
    built = GrowthModel(growth)
    built.fit_lattice()
    return built.model
