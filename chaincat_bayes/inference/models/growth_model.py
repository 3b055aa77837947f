"""The hierarchical model with students summed out. models/hierarchical.py is its textbook form."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable
from threadpoolctl import threadpool_limits

from ...adaptive.hierarchical import Hierarchical
from ...data.composition import Composition
from ...data.errors import InputError, check_choice
from ...data.log import Log
from ...data.option_text import as_list
from ...fitting.item_tables import log_odds_of, logistic_log_odds
from ...fitting.items.table_errors import error_root
from ...fitting.layout import Answered, as_arrays, make_layout, rows_by_cell
from ...fitting.practice import tells_practice
from ...fitting.recalled import ROUNDS, RoughPaths
from ...irt.blanks import LEFT_BLANK, OMISSIONS
from ...irt.cohorts import EFFECTS, expected_theta, progress_through
from ...irt.distributions import Zero
from ...irt.growth import Walk, fan_by_test
from ...irt.hierarchical import Effect, HierarchicalPriors
from ...irt.items import ItemModel, Logistic
from ...irt.maths import Floats, Ints, Tensor
from ...irt.repeats import Habits
from ...kernels.likelihood.growth import Layout
from ...kernels.likelihood.log_outcomes import Parameters
from ...kernels.likelihood.rows import Rows, find_spans
from ...readers.banks.bank import BankSource
from ...readers.banks.posterior import item_draws
from ...readers.logs.log import LogSource, read_with_columns
from ..sampling.density import Density
from ..sampling.whitening import climb, whiten_in_place
from ..tables import by_draw
from .fused import log_likelihood_by_student
from .growth_means import ClassPriors, Means
from .growth_windows import GrowthDraw, fitted_layout, is_accurate, rough_paths
from .guessing import several_tests, with_model_settled
from .item_priors import AUTO, MODELS, ItemPriors, log_slope_noise
from .known_items import ItemKnowledge, add_items, read_items
from .links import check_linked
from .new_students import draw_answers
from .observed import Likelihood, observe_log
from .prior_set import random_variable
from .softplus import Softplus

_SHARE = Softplus(0.02, share=True)
_RATE = Softplus(0.005, share=True)
_WIDE = 9.0  # a window that reaches this far assumes nothing of where a student is


class _GrowthLikelihood(Likelihood):
    """Its parameters are those of `Parameters`, and then any items'."""

    def __init__(self, growth: "Growth", layout: Layout) -> None:
        self.growth = growth
        self.layout = layout
        self.arrays = [pytensor.shared(array) for array in as_arrays(layout)]

    def move_to(self, layout: Layout) -> None:
        self.layout = layout
        for shared, array in zip(self.arrays, as_arrays(layout), strict=True):
            shared.set_value(array)

    def log_likelihood(self, marks: Ints, *values: TensorVariable) -> TensorVariable:
        growth = self.growth
        parameters, items = _split(values)
        if growth.fixed_items:
            fixed, *table = log_odds_of(growth.fixed_items)
            logistic = pytensor.shared(fixed)
        else:
            _, *table = logistic_log_odds(np.zeros((0, 3)))
            free = Logistic(*items)
            logistic = pt.stack([free.a, free.intercept, free.c * pt.ones_like(free.a)], axis=1)
        arrays = self.arrays
        if (marks != growth.answered.marks)[marks >= 0].any():
            windows = self.layout.windows
            rows = growth.rows_for(marks)
            arrays = as_arrays(
                Layout(windows, rows, find_spans(rows, windows.first, windows.width))
            )
        data = [*table, int(bool(items)), *arrays]
        return log_likelihood_by_student("growth", [*parameters, logistic], data)

    def draw(self, random: np.random.Generator, *values: Floats) -> Ints:
        growth = self.growth
        parameters, items = _split(values)
        _, cell = growth.students.cells
        asked = growth.answered.asked
        walk = Walk(parameters.spread[cell], parameters.step[0], parameters.departures[0])
        own = walk.draw(random, len(cell), growth.log.gaps)
        theta = parameters.mean[cell] + parameters.fan[cell] * own
        student, test, _ = where = np.nonzero(asked >= 0)
        predictors = growth.rows.predictors[growth.rows.of_answer[where]]
        helped = theta[student, test] + predictors @ parameters.effects[0]
        model = growth.fixed_items or Logistic(*items)
        habits = Habits(consistency=parameters.consistency[0])
        marks = np.zeros(asked.shape, np.int8)
        right = draw_answers(random, model, helped, student, asked[where], habits)
        omits = np.where(right, parameters.omits_right[0, test], parameters.omits_wrong[0, test])
        marks[where] = np.where(random.random(len(right)) < omits, LEFT_BLANK, right)
        return marks


def _split(values: Sequence[Tensor]) -> tuple[Parameters, Sequence[Tensor]]:
    count = len(Parameters._fields)
    return Parameters(*values[:count]), values[count:]


@dataclass(frozen=True)
class Growth:
    """A log, who its students are, what is known of its items, and the priors."""

    log: Log
    students: Composition
    known: ItemKnowledge
    prior: Hierarchical
    item_priors: ItemPriors
    class_priors: ClassPriors
    paths: RoughPaths | None = None  # by which earlier answers are judged, if students change much

    @property
    def fixed_items(self) -> ItemModel | None:
        known = self.known
        return known.bank.model if known.bank and known.kind == "fixed" and not known.new else None

    @cached_property
    def priors(self) -> HierarchicalPriors:
        priors = self.prior.priors(in_hindsight_on=len(self.log.tests))
        return priors if self.log.repeat_share else priors._replace(consistency=Zero())

    @cached_property
    def answered(self) -> Answered:
        return Answered.of(*self.log.stacked(), self.prior.memory, self.log.left_blank)

    @cached_property
    def _tests_with_blanks(self) -> Ints:
        return self.answered.tests_with_blanks

    @cached_property
    def effects(self) -> dict[str, Effect]:
        tells = tells_practice(self.log, self.students.cohort, self.known.bank is not None)
        return self.answered.effects(
            self.log.items, self.priors, np.full(len(self.log.students), tells)
        )

    @cached_property
    def rows(self) -> Rows:
        return self.rows_for(self.answered.marks)

    def rows_for(self, marks: Ints) -> Rows:
        _, cell = self.students.cells
        answered = self.answered._replace(marks=marks.astype(np.int64))
        return rows_by_cell(answered, self.effects, cell, self.paths)

    def model(self, likelihood: _GrowthLikelihood) -> pm.Model:
        """theta[i, t] = mean[cell(i), t] + fan[cohort(i), t] own[i, t], and `own` is a random walk."""
        coords = {"test": self.log.test_labels, "item": self.log.items}
        priors = self.priors
        cells, _ = self.students.cells
        with pm.Model(coords=coords) as model:
            has_bank = self.known.bank is not None
            means = Means(self.log, self.students, priors, self.class_priors, has_bank)
            mean, spread = means.by_cell(cells)
            values = {
                "spread": spread,
                "fan": random_variable(
                    "fan", priors.fan, dims=("cohort",) * bool(self.students.by)
                ),
                "step": random_variable("step", priors.step, default_transform=Softplus(0.03)),
            }
            for name in ("departures", "consistency"):
                values[name] = random_variable(
                    name, getattr(priors, name), default_transform=_SHARE
                )
            values |= {name: self._effect(name) for name in self.effects} | self._omissions()
            parameters = self._parameters(mean, values, pytensor.shared)
            items = [] if self.fixed_items else self._items().parameters().values()
            answered = self.answered
            marks = np.where(answered.asked >= 0, answered.marks, -1)
            observe_log(self.log, likelihood, [*parameters, *filter(np.ndim, items)], marks)
        return model

    def _parameters(
        self, mean: Tensor, values: Mapping[str, Tensor], as_data: Callable[[Tensor], Tensor]
    ) -> Parameters:
        """By cell, from the model's variables or from one draw of them. A missing one is 0."""
        cells, _ = self.students.cells
        tests = len(self.log.tests)
        cohort = as_data(cells.cohort)
        every_cell = as_data(np.ones(len(cells.cohort)))
        none_by_test = as_data(np.zeros((len(cells.cohort), tests)))
        onto_tests = as_data(np.eye(tests)[self._tests_with_blanks])
        omits = [values[name] @ onto_tests if name in values else 0.0 for name in OMISSIONS]
        columns = zip(self.effects, np.eye(len(self.effects)), strict=True)
        effects = sum(values.get(name, 0.0) * column for name, column in columns)
        progress = as_data(progress_through(tests))
        return Parameters(
            mean=mean,
            fan=fan_by_test(values["fan"].ravel()[cohort], progress),
            omits_wrong=none_by_test + omits[0],
            omits_right=none_by_test + omits[1],
            effects=every_cell[:, None] * effects,
            spread=values["spread"].ravel()[cohort],
            step=every_cell * values["step"],
            departures=every_cell * values.get("departures", 0.0),
            consistency=every_cell * values.get("consistency", 0.0),
        )

    def _omissions(self) -> dict[str, TensorVariable]:
        """The rates at which answers are left blank, for each test that has blanks."""
        tests = [self.log.test_labels[test] for test in self._tests_with_blanks]
        if not tests:
            return {}
        pm.modelcontext(None).add_coord("test_with_blanks", tests)
        options = {"dims": "test_with_blanks", "default_transform": _RATE}
        return {name: random_variable(name, self.priors.omits, **options) for name in OMISSIONS}

    def _effect(self, name: str) -> TensorVariable:
        """One that touches no answer is left out."""
        predictor, prior = self.effects[name]
        is_felt = np.any(predictor * (self.answered.asked >= 0))
        return random_variable(name, prior if is_felt else Zero())

    def _items(self) -> Logistic:
        noise = log_slope_noise(self.log.answers_by_item, 2 * self.log.counts.mean())
        return add_items(self.known, self.item_priors, noise)

    def draws(self, posterior: xr.Dataset, about: int | None = None) -> list[GrowthDraw]:
        """All the draws, one chain after another; or about so many, evenly spread."""
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        cells, _ = self.students.cells
        progress = progress_through(len(self.log.tests))
        walk = ("spread", "fan", "step", "departures", "consistency")
        values = by_draw(posterior, [*EFFECTS, *walk, *self.effects, *OMISSIONS])
        items = self.fixed_items or item_draws(posterior)

        def draw(number: int) -> GrowthDraw:
            mean = np.ascontiguousarray(expected_theta(cells, values[number], progress))
            parameters = self._parameters(mean, values[number], np.asarray)
            return GrowthDraw(parameters, self.fixed_items or items[number])

        return list(map(draw, range(0, count, max(count // about, 1) if about else 1)))

    def wide_layout(self, spacing: float) -> Layout:
        _, cell = self.students.cells
        reach = np.full(len(cell), _WIDE)
        return make_layout(self.rows, cell, self.log.gaps, -reach, reach, spacing)


class GrowthModel:
    """The PyMC `model` and its `density`, on a layout that can be changed without compiling again."""

    def __init__(self, growth: Growth) -> None:
        self.growth = growth
        self.likelihood = _GrowthLikelihood(growth, growth.wide_layout(0.25))
        self.model = growth.model(self.likelihood)

    @cached_property
    def density(self) -> Density:
        return Density(self.model, dense=True)

    def fit_layout(self) -> None:
        """Move from the coarse and wide layout to one that fits the Laplace approximation."""
        density = self.density
        # In a large study a student's window varies little from draw to draw, so fewer will do.
        count = np.clip(200_000 // self.growth.log.counts.size, 8, 24)
        around = np.random.default_rng(0).normal(0, 1.3, (1, count, len(density.shift)))
        with threadpool_limits(1):
            climb(density, steps=100)
            # Whitening takes a gradient a parameter, which is too many for the wide layout.
            self._fit_windows_to_mode()
            whiten_in_place(density)
            for _ in range(ROUNDS if self.growth.priors.recalls else 0):
                paths = rough_paths(self.likelihood.layout, self._mode())
                if not paths.changes_much.any():
                    break
                self.growth = self.likelihood.growth = replace(self.growth, paths=paths)
                self._fit_windows_to_mode()
                climb(density)
                density.is_whitened = False
            if not density.is_whitened:
                whiten_in_place(density)
        wide = self.growth.wide_layout(0.15)
        draws = self.growth.draws(density.groups(around)["posterior"])
        layout = fitted_layout(wide, draws)
        if not is_accurate(layout, fitted_layout(wide, draws, slack=1.5), draws):
            layout = fitted_layout(wide, draws, slack=1.25)
        self.likelihood.move_to(layout)

    def _mode(self) -> GrowthDraw:
        at_shift = np.zeros((1, 1, len(self.density.shift)))
        return self.growth.draws(self.density.groups(at_shift)["posterior"])[0]

    def _fit_windows_to_mode(self) -> None:
        wide = self.growth.wide_layout(0.15)
        self.likelihood.move_to(fitted_layout(wide, [self._mode()], slack=1.25))


def read_growth(
    log: Log,
    bank: BankSource | None,
    by: str | Sequence[str] | None = None,
    reference: object = None,
    adjust: Iterable[str] = (),
    prior: Hierarchical | None = None,
    item_priors: ItemPriors | None = None,
    class_priors: ClassPriors | None = None,
    model: str = AUTO,
) -> Growth:
    known = read_items(log.bank if bank is None else bank)
    check_choice("model", model, [AUTO, *MODELS])
    if model != AUTO and known.bank:
        raise InputError("--model is for a log with no bank. Leave one of them out.")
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
        known = known._replace(new=log.items, new_model=model)
        known = with_model_settled(known, several_tests(log, students.cohort, is_anchored=False))
    elif known.draws is None:
        known = known._replace(table_errors=error_root(known.bank, log.answers_by_item))
    priors = (prior or Hierarchical(), item_priors or ItemPriors(), class_priors or ClassPriors())
    return Growth(log, students, known, *priors)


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
    model: str = AUTO,
) -> pm.Model:
    """The PyMC model that `track` samples, with every student's path integrated out.

    Args:
        log, bank, by, reference, adjust, prior, item_priors, class_priors, model: As for `track`.

    Returns:
        A model of the `curve`, `spread`, `fan`, `step`, `wiggle`, `drift` and `departures` of
        `Hierarchical`; of the other variables of `track`, where the log has need of them; and of any
        unknown items. The observed `responses` are by student, test and position, where -1 is no answer
        and 2 a blank that is learnt from. Their log likelihood is by student. Their predictive draws
        are of new students in the same classes, who are asked the same items. Paths are summed over
        windows that suit this log's posterior, so far from it the log likelihood is too low.
    """
    read = read_with_columns(log, bank, by, adjust, {})
    growth = read_growth(
        read, bank, by, reference, as_list(adjust), prior, item_priors, class_priors, model
    )
    built = GrowthModel(growth)
    built.fit_layout()
    return built.model
