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
from ....data.attendance import Flags
from ....data.composition import Composition
from ....data.log import Answers, Log
from ....data.results import evenly_spread
from ....fitting.item_tables import (
    FREE_NODES,
    log_odds_of,
    logistic_log_odds,
    looked_up_log_odds,
    table_of_log_odds,
)
from ....fitting.layout import Answered, as_arrays, as_rows, blank_mark, make_layout, rows_by_cell
from ....fitting.practice import tells_practice
from ....fitting.recalled import RoughPaths
from ....irt.blanks import OMITS_BY_TEST, OMITS_SHARED, PROPENSITY_SHARES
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
from ....irt.maths import Floats, Ints, Tensor, is_variable
from ....irt.partial_credit import Polytomous
from ....irt.repeats import Habits
from ....irt.topics import Topics
from ....kernels.likelihood.growth import Layout
from ....kernels.likelihood.growth_op import Expansion
from ....kernels.likelihood.log_table import Parameters
from ....kernels.likelihood.rows import Rows, find_spans
from ....kernels.repeats import LogOdds
from ....readers.banks.posterior import item_draws
from ...tables import by_draw
from ..fused import log_likelihood_by_student
from ..item_priors import ItemPriors, log_slope_noise
from ..known_items import ItemKnowledge, add_items
from ..new_students import draw_answers
from ..observed import Likelihood, observe_log
from ..prior_set import random_variable
from ..transforms import NormalScore, Softplus
from .means import ClassPriors, Means, coords_of
from .topic_curves import TopicCurves
from .windows import GrowthDraw

_SHARE = Softplus(0.02, share=True)
_RARE_SHARE = NormalScore(49.0)  # it is valid for any prior, and best for the default, Beta(1, 49)
_RATE = Softplus(0.005, share=True)
_WIDE = 9.0  # a window that reaches this far assumes nothing of where a student is


class GrowthLikelihood(Likelihood):
    """Its parameters are those of `Parameters`, and then any items'."""

    def __init__(self, growth: "Growth", layout: Layout) -> None:
        self.growth = growth
        self.layout = layout
        self.arrays = [pytensor.shared(array) for array in as_arrays(layout)]
        # These keep their values. expansion.py makes functions that read others in their place.
        self.wants_value = pytensor.shared(np.array(1))
        self.expansion = [pytensor.shared(array) for array in Expansion.none()]

    def move_to(self, layout: Layout) -> None:
        self.layout = layout
        for shared, array in zip(self.arrays, as_arrays(layout), strict=True):
            shared.set_value(array)

    def log_likelihood(self, marks: Ints, *values: TensorVariable) -> TensorVariable:
        growth = self.growth
        parameters, items = _split(values)
        if growth.fixed_items:
            log_odds = log_odds_of(growth.fixed_items)
        else:
            log_odds = _free_log_odds(growth.free_items(items), growth.log.top_marks)
        logistic, table, *of_table = log_odds
        arrays = self.arrays
        if (marks != growth.observed.right)[marks >= 0].any():
            windows = self.layout.windows
            rows = growth.rows_for(marks)
            arrays = as_arrays(
                Layout(windows, rows, find_spans(rows, windows.first, windows.width))
            )
        data = [*of_table, int(bool(items)), self.wants_value, *self.expansion, *arrays]
        of_items = [x if is_variable(x) else pytensor.shared(x) for x in (logistic, table)]
        return log_likelihood_by_student("growth", [*parameters, *of_items], data)

    def draw(self, random: np.random.Generator, *values: Floats) -> Ints:
        growth = self.growth
        parameters, items = _split(values)
        _, cell = growth.students.cells
        asked = growth.observed.asked
        walk = Walk(parameters.spread[cell], parameters.step[0], parameters.departures[0])
        own = walk.draw(random, len(cell), growth.log.gaps)
        theta = parameters.mean[cell] + parameters.fan[cell] * own
        student, test, _ = where = np.nonzero(asked >= 0)
        predictors = growth.rows.predictors[growth.rows.of_answer[where]]
        helped = theta[student, test] + predictors @ parameters.effects[0]
        helped += parameters.topics[growth.answered.offset_row[where], test]
        model = growth.fixed_items or growth.free_items(items)
        habits = Habits(consistency=parameters.consistency[0])
        marks = np.zeros(asked.shape, np.int8)
        right = draw_answers(random, model, helped, student, asked[where], habits)
        first_steps = model.steps(asked[where])
        omits_wrong, omits_right = parameters.omissions().rates(first_steps, helped, test)
        by_sitting = random.choice(len(PROPENSITY_SHARES), asked.shape[:2], p=PROPENSITY_SHARES)
        propensity = by_sitting[student, test]
        omits = np.where(right, omits_right, omits_wrong)[propensity, np.arange(len(right))]
        blank = blank_mark(growth.log.top_marks)
        marks[where] = np.where(random.random(len(right)) < omits, blank, right)
        return marks


def _free_log_odds(items: ItemModel, top_marks: Ints) -> LogOdds:
    """As `log_odds_of`, for items whose parameters are variables."""
    if isinstance(items, Polytomous):
        table = table_of_log_odds(items, pytensor.shared(FREE_NODES))
        return looked_up_log_odds(np.zeros((0, 0)), FREE_NODES, top_marks)._replace(table=table)
    guessing = items.parameters()["c"] * pt.ones_like(items.a)
    logistic = pt.stack([items.a, items.intercept, guessing], axis=1)
    return logistic_log_odds(np.zeros((len(top_marks), 3)))._replace(logistic=logistic)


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

    def free_items(self, parameters: Sequence[Tensor]) -> ItemModel:
        """From the values of the `parameters()` of the model's items."""
        if self.log.top_marks.max() == 1:
            return Logistic(*parameters)
        a, b, c, top_mark, *gaps = parameters
        return self.known.partial_model(a, b, c, top_mark, tuple(gaps))

    @cached_property
    def observed(self) -> Answers:
        """The answers and then the blanks, by student, test and position."""
        return self.log.stacked().with_blanks(self.log.left_blank, blank_mark(self.log.top_marks))

    def _answered_with(self, marks: Ints) -> Answered:
        answered = Answered.of(
            self.observed.asked, marks, self.prior.memory, None, self.log.top_marks
        )
        _, cell = self.students.cells
        return answered.with_topics(self.topics, cell)

    @cached_property
    def answered(self) -> Answered:
        return self._answered_with(self.observed.right)

    @cached_property
    def _tests_with_blanks(self) -> Ints:
        return self.answered.tests_with_blanks

    @cached_property
    def _tells_practice(self) -> Flags:
        tells = tells_practice(self.log, self.students.cohort, self.known.bank is not None)
        return np.full(len(self.log.students), tells)

    @cached_property
    def effects(self) -> dict[str, Effect]:
        return self.answered.effects(self.log.items, self.priors, self._tells_practice)

    @cached_property
    def rows(self) -> Rows:
        return self.rows_for(self.observed.right)

    def rows_for(self, marks: Ints) -> Rows:
        """Those of the same items, had they these marks."""
        _, cell = self.students.cells
        answered = self._answered_with(marks)
        effects = answered.effects(self.log.items, self.priors, self._tells_practice)
        return rows_by_cell(answered, effects, cell, self.paths)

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
            transforms = {"departures": _RARE_SHARE, "consistency": _SHARE}
            for name, transform in transforms.items():
                values[name] = random_variable(
                    name, getattr(priors, name), default_transform=transform
                )
            values |= {name: self._effect(name) for name in self.effects} | self._omissions()
            values |= of_topics
            parameters = self._parameters(mean, values, pytensor.shared)
            marks = np.where(self.observed.asked >= 0, self.observed.right, -1).astype(np.int64)
            observe_log(self.log, likelihood, [*parameters, *self._item_parameters()], marks)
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

    def _item_parameters(self) -> list[Tensor]:
        """None if the items are fixed."""
        if self.fixed_items:
            return []
        noise = log_slope_noise(self.log.answers_by_item, 2 * self.log.counts.mean())
        items = add_items(self.known, self.item_priors, noise)
        return [values * pt.ones_like(items.a) for values in items.parameters().values()]

    def draws(self, posterior: xr.Dataset, most: int | None = None) -> list[GrowthDraw]:
        """All the draws, one chain after another; or at most so many, evenly spread."""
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

        return list(map(draw, evenly_spread(count, most or count)))

    def wide_layout(self, spacing: float) -> Layout:
        _, cell = self.students.cells
        reach = np.full(len(cell), _WIDE)
        return make_layout(self.rows, cell, self.log.gaps, -reach, reach, spacing)
