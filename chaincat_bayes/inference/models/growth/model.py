"""The hierarchical model with students summed out. models/hierarchical.py is its textbook form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable

from ....adaptive.hierarchical import Hierarchical
from ....data.composition import Composition
from ....data.log import Log
from ....fitting.item_tables import log_odds_of, logistic_log_odds
from ....fitting.layout import Answered, as_arrays, as_rows, make_layout, rows_by_cell
from ....fitting.practice import tells_practice
from ....fitting.recalled import RoughPaths
from ....irt.blanks import LEFT_BLANK, OMITS_BY_TEST, OMITS_SHARED, PROPENSITY_SHARES
from ....irt.cohorts import (
    EFFECTS,
    TOPIC_EFFECTS,
    Predictors,
    expected_theta,
    progress_through,
    topic_offsets,
)
from ....irt.distributions import Zero
from ....irt.growth import Walk, fan_by_test
from ....irt.hierarchical import Effect, HierarchicalPriors
from ....irt.items import ItemModel, Logistic
from ....irt.maths import Floats, Ints, Tensor
from ....irt.repeats import Habits
from ....irt.topics import Topics
from ....kernels.likelihood.growth import Layout
from ....kernels.likelihood.log_table import Parameters
from ....kernels.likelihood.rows import Rows, find_spans
from ....readers.banks.posterior import item_draws
from ...tables import by_draw
from ..fused import log_likelihood_by_student
from ..item_priors import ItemPriors, log_slope_noise
from ..known_items import ItemKnowledge, add_items
from ..new_students import draw_answers
from ..observed import Likelihood, observe_log
from ..prior_set import random_variable
from ..softplus import Softplus
from .means import ClassPriors, Means, coords_of
from .topic_curves import TopicCurves
from .windows import GrowthDraw

_SHARE = Softplus(0.02, share=True)
_RATE = Softplus(0.005, share=True)
_WIDE = 9.0  # a window that reaches this far assumes nothing of where a student is


class GrowthLikelihood(Likelihood):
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
        helped += parameters.topics[growth.answered.offset_row[where], test]
        model = growth.fixed_items or Logistic(*items)
        habits = Habits(consistency=parameters.consistency[0])
        marks = np.zeros(asked.shape, np.int8)
        right = draw_answers(random, model, helped, student, asked[where], habits)
        omits_wrong, omits_right = parameters.omissions().rates(model[asked[where]], helped, test)
        by_sitting = random.choice(len(PROPENSITY_SHARES), asked.shape[:2], p=PROPENSITY_SHARES)
        propensity = by_sitting[student, test]
        omits = np.where(right, omits_right, omits_wrong)[propensity, np.arange(len(right))]
        marks[where] = np.where(random.random(len(right)) < omits, LEFT_BLANK, right)
        return marks


def _split(values: Sequence[Tensor]) -> tuple[Parameters, Sequence[Tensor]]:
    count = len(Parameters._fields)
    return Parameters(*values[:count]), values[count:]


def _as_vector(values: Mapping[str, Tensor], names: Sequence[str]) -> Tensor:
    """These scalars in a row, whether they are numbers or variables. A missing one is 0."""
    columns = zip(names, np.eye(len(names)), strict=True)
    return sum(values.get(name, 0.0) * column for name, column in columns)


@dataclass(frozen=True)
class Growth:
    """A log, who its students are, what is known of its items, and the priors."""

    log: Log
    students: Composition
    known: ItemKnowledge
    prior: Hierarchical
    item_priors: ItemPriors
    class_priors: ClassPriors
    groups: Sequence[str] = ()  # by item, if they are to be the topics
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
    def topics(self) -> Topics:
        return self.priors.topics(self.groups, len(self.log.items))

    @cached_property
    def answered(self) -> Answered:
        answered = Answered.of(*self.log.stacked(), self.prior.memory, self.log.left_blank)
        _, cell = self.students.cells
        return answered.with_topics(self.topics, cell)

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

    def model(self, likelihood: GrowthLikelihood) -> pm.Model:
        """theta[i, t] = mean[cell(i), t] + fan[cohort(i), t] own[i, t], and `own` is a random walk."""
        coords = {"test": self.log.test_labels, "item": self.log.items}
        priors = self.priors
        cells, _ = self.students.cells
        with pm.Model(coords=coords | coords_of(self.students)) as model:
            has_bank = self.known.bank is not None
            of_topics = TopicCurves(
                self.log, self.students, self.topics, priors, self.class_priors, has_bank
            ).variables()
            from_topics = None
            if of_topics:
                from_topics = (
                    pytensor.shared(np.float64(self.topics.share_of_steps))
                    * model["topic_step"] ** 2
                )
            means = Means(self.log, self.students, priors, self.class_priors, has_bank, from_topics)
            mean, spread = means.by_cell(cells)
            # As data, a median that depends on the course's length needs no compiling of its own.
            step = priors.step._replace(
                median=pm.Data("step_median", np.float64(priors.step.median))
            )
            values = {
                "spread": spread,
                "fan": random_variable(
                    "fan", priors.fan, dims=("cohort",) * bool(self.students.by)
                ),
                "step": random_variable("step", step, default_transform=Softplus(0.03)),
            }
            for name in ("departures", "consistency"):
                values[name] = random_variable(
                    name, getattr(priors, name), default_transform=_SHARE
                )
            values |= {name: self._effect(name) for name in self.effects} | self._omissions()
            values |= of_topics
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
        omits = [values[name] @ onto_tests if name in values else 0.0 for name in OMITS_BY_TEST]
        progress = as_data(progress_through(tests))
        return Parameters(
            mean=mean,
            fan=fan_by_test(values["fan"].ravel()[cohort], progress),
            omits_unknown=none_by_test + omits[0],
            omits_known=none_by_test + omits[1],
            omitting=every_cell[:, None] * _as_vector(values, OMITS_SHARED),
            effects=every_cell[:, None] * _as_vector(values, list(self.effects)),
            spread=values["spread"].ravel()[cohort],
            step=every_cell * values["step"],
            departures=every_cell * values.get("departures", 0.0),
            consistency=every_cell * values.get("consistency", 0.0),
            topics=as_rows(
                topic_offsets(Predictors(*map(as_data, cells)), values, progress)
            ).copy(),
        )

    def _omissions(self) -> dict[str, TensorVariable]:
        """The rates at which answers are left blank, for each test that has blanks; and their tilts."""
        tests = [self.log.test_labels[test] for test in self._tests_with_blanks]
        if not tests:
            return {}
        pm.modelcontext(None).add_coord("test_with_blanks", tests)
        options = {"dims": "test_with_blanks", "default_transform": _RATE}
        rates = {
            name: random_variable(name, self.priors.omits, **options) for name in OMITS_BY_TEST
        }
        transforms = {"omits_sd": {"default_transform": Softplus(0.1)}}
        return rates | {
            name: random_variable(name, getattr(self.priors, name), **transforms.get(name, {}))
            for name in OMITS_SHARED
        }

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
        omissions = (*OMITS_BY_TEST, *OMITS_SHARED)
        values = by_draw(posterior, [*EFFECTS, *TOPIC_EFFECTS, *walk, *self.effects, *omissions])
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
