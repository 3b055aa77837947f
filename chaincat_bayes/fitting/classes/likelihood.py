"""The hierarchical model's likelihood for some classes, as a function of one vector a class.

A class's vector has its topics' `terms`, then the z scores of its `scalars`, and then its curve less
the prior's mean. The curve runs one test past the answers, for the forecast.
"""

from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ...data.attendance import PATTERNS, Flags
from ...data.bank import Bank
from ...irt.distributions import Distribution
from ...irt.hierarchical import HierarchicalPriors
from ...irt.maths import Floats, Ints
from ...irt.timeline import Timeline
from ...kernels.likelihood.growth import Students, sum_out_paths, without_gradient
from ...kernels.likelihood.log_table import Parameters
from ...kernels.likelihood.rows import Rows
from ..item_tables import banks_log_odds, logistic_log_odds
from ..layout import Answered, by_class, make_layout, rows_by_cell, rows_by_student
from ..recalled import RoughPaths
from ..scalars import Scalars
from .laplace import MixturePrior
from .topic_terms import TopicTerms

_WIGGLE_Z = np.arange(-3.0, 3.7, 0.6)  # the z scores at which the wiggle is summed over


class ClassLog(NamedTuple):
    """What is known of some students, who are sorted by class."""

    in_class: Ints
    asked: Ints  # (student, test, position)
    right: Ints
    left_blank: Ints  # (student, test, any number) items, or -1
    tells_practice: Flags  # whether their class's answers can tell practice from growth
    attendance: Floats  # (student, pattern) the offsets' predictors; no columns if there are none

    def of_classes(self, kept: Flags) -> Self:
        log = type(self)._make(values[kept[self.in_class]] for values in self)
        return log._replace(in_class=(np.cumsum(kept) - 1)[log.in_class])

    @property
    def class_starts(self) -> Ints:
        return np.searchsorted(self.in_class, np.arange(self.in_class[-1] + 1))

    def sum_by_class(self, by_student: Floats | Flags, axis: int = 0) -> Floats:
        return np.add.reduceat(by_student, self.class_starts, axis, dtype=float)


class Evaluation(NamedTuple):
    """The arrays here have a first axis for the points."""

    scores: Floats  # (point, cell, parameter) each one's gradient, in all but the topics' terms
    by_terms: Floats  # (point, class, term)
    parameters: Parameters  # by cell
    students: Students
    by_items: Floats  # (point, item, 3) in any items that were given


class ClassLikelihood:
    """Called with vectors by point and class, once its windows are set.

    Args:
        in_cells: Whether students with the same parameters are one cell, and so share their rows of
            answers. That is quicker. Otherwise each student is a cell, and has a score of their own.

    Attributes:
        paths: By which earlier answers are judged, if some class's students change much.
        terms: The topics'.
        scalars: The priors of the vector's entries between those and the curve, by name and in order.
        has_answers: By student. One who has none changes nothing for the rest.
    """

    def __init__(
        self,
        log: ClassLog,
        bank: Bank,
        timeline: Timeline,
        priors: HierarchicalPriors,
        paths: RoughPaths | None = None,
        in_cells: bool = False,
    ) -> None:
        self.log = log
        self._bank = bank
        self._items = banks_log_odds(bank)
        self._timeline = timeline
        self._gaps = timeline.gaps[: max(log.asked.shape[1] - 1, 0)]
        self.priors = priors
        self.paths = paths
        top_marks = bank.model.top_marks
        answered = Answered.of(log.asked, log.right, priors.recalls, log.left_blank, top_marks)
        topics = priors.topics(bank.groups, len(bank))
        answered = answered.with_topics(topics, log.in_class)
        self.terms = TopicTerms(topics, self._items, self._gaps, answered)
        effects = answered.effects(bank.items, priors, log.tells_practice)
        self._scalars = Scalars(priors, answered, effects)
        self.has_answers = np.asarray((log.asked[..., 0] >= 0).any(axis=1))
        self._cell: Ints | slice = slice(None)  # by student
        self._examples: Ints | slice = slice(None)  # by cell, one of its students
        if in_cells:
            kinds = np.column_stack([log.in_class, self.has_answers, log.attendance])
            _, self._examples, self._cell = np.unique(
                kinds, axis=0, return_index=True, return_inverse=True
            )
        self._answered = answered
        self._effects = effects
        self.has_blanks = self._scalars.has_blanks
        self.has_repeats = bool((answered.previous >= 0).any())
        offsets = dict.fromkeys(PATTERNS[: log.attendance.shape[1]], priors.offset)
        self.scalars: dict[str, Distribution] = self._scalars.priors | offsets

    @cached_property
    def _rows(self) -> Rows:
        """They are slow to lay out, and a fit may go on with only some `of_classes`."""
        if isinstance(self._cell, slice):
            return rows_by_student(self._answered, self._effects, self.paths)
        return rows_by_cell(self._answered, self._effects, self._cell, self.paths)

    def with_paths(self, paths: RoughPaths) -> Self:
        """Its windows must be set again."""
        other = copy(self)
        other.paths = paths
        vars(other).pop("_rows", None)
        return other

    def of_classes(self, kept: Flags) -> Self:
        if kept.all():
            return self
        rows = kept[self.log.in_class]
        paths = self.paths and RoughPaths(*(values[rows] for values in self.paths))
        return type(self)(self.log.of_classes(kept), self._bank, self._timeline, self.priors, paths)

    def set_windows(self, low: Floats, high: Floats, spacing: float) -> tuple[Floats, Floats]:
        """Sum each student's `own` over this range at least. Gives the ranges that are used."""
        cell = np.arange(len(low))[self._cell]
        self._layout = make_layout(self._rows, cell, self._gaps, low, high, spacing)
        nodes, first, width, *_ = self._layout.windows
        return nodes[first], nodes[first + width - 1]

    def parameters(self, vectors: Floats) -> tuple[Parameters, Floats]:
        """By cell: the parameters, and the derivatives of those of `Scalars` in their z scores.

        The `vectors` are by class, or by point and class. The cells then come once for each point.
        """
        classes, size = vectors.shape[-2:]
        vectors = vectors.reshape(-1, size)
        first_rows = np.arange(0, len(vectors), classes)
        row = np.add.outer(first_rows, self.log.in_class[self._examples])  # (point, cell)
        terms, others = np.split(vectors, [self.terms.size], axis=1)
        z, attendance_z, curve = np.split(others, [len(self._scalars.priors), len(self.scalars)], 1)
        attendance = self.log.attendance[self._examples]
        by_attendance = np.vecdot(attendance, self.priors.offset.at(attendance_z)[row])
        mean = self.priors.start.mean + curve[row.ravel(), :-1] + by_attendance.reshape(-1, 1)
        return self._scalars.parameters(z, row.ravel(), mean, self.terms.offsets(terms))

    def __call__(
        self, vectors: Floats, with_change: bool = False, items: Floats | None = None
    ) -> Evaluation:
        """Any `items` stand in for the bank's: by point and item, a slope, intercept and guessing."""
        points, classes, _ = vectors.shape
        students, tests, _ = self.log.asked.shape

        def by_point(values: Floats) -> Floats:
            return values.reshape(points, len(values) // points, *values.shape[1:])

        in_a_row, slopes = self.parameters(vectors)
        gradient_in_a_row = Parameters(*(np.zeros(values.shape) for values in in_a_row))
        parameters = Parameters(*map(by_point, in_a_row))
        gradient = Parameters(*map(by_point, gradient_in_a_row))
        found = Students(*map(by_point, Students.empty(points * students, tests, with_change)))
        by_items = np.zeros((points, 0, 3) if items is None else items.shape)
        for point in range(points):
            sum_out_paths(
                self._layout,
                self._items if items is None else logistic_log_odds(items[point]),
                Parameters(*[values[point] for values in parameters]),
                Students(*[values[point] for values in found]),
                Parameters(*[values[point] for values in gradient]),
                by_items[point],
            )

        by_scalars = by_point(self._scalars.gradient(gradient_in_a_row) * slopes)
        by_shift = gradient.mean.sum(axis=-1, keepdims=True)
        by_patterns = self.log.attendance[self._examples] * self.priors.offset.sd * by_shift
        by_forecast = np.zeros(by_shift.shape)
        scores = np.concatenate([by_scalars, by_patterns, gradient.mean, by_forecast], axis=-1)
        # With no answers they are zero already, apart from truncation error.
        scores[:, ~self.has_answers[self._examples]] = 0
        by_terms = self.terms.gradient(by_class(gradient_in_a_row.topics, points * classes))
        return Evaluation(scores, by_point(by_terms), parameters, found, by_items)

    def changes(self, vectors: Floats) -> tuple[Floats, Floats]:
        """By student, the mean and variance of their last theta less their first, given the vectors."""
        parameters, _ = self.parameters(vectors)
        students, tests, _ = self.log.asked.shape
        found = Students.empty(students, tests, with_change=True)
        without_gradient(self._layout, self._items, parameters, found)
        theta = parameters.mean[self._cell] + parameters.fan[self._cell] * found.mean
        return theta[:, -1] - theta[:, 0], found.change_variance

    def moments_of_theta(self, found: Evaluation) -> tuple[Floats, Floats, Floats]:
        """The mean, the variance and the third central moment, by point, student and test."""
        fan = found.parameters.fan[:, self._cell]
        _, _, own, variance, third_moment, _ = found.students
        return (
            found.parameters.mean[:, self._cell] + fan * own,
            variance * fan * fan,
            third_moment * fan * fan * fan,
        )

    def rough_paths(
        self, vectors: Floats, theta: Floats, variance: Floats, used: RoughPaths | None = None
    ) -> RoughPaths:
        """From a rough fit: its `vectors` by class, and its thetas' means and variances.

        If `theta` and `variance` lack the last test, they are forecast for it. `used` are any paths
        that the rough fit was itself made with.
        """
        parameters, _ = self.parameters(vectors)
        mean = parameters.mean[self._cell]
        fan = parameters.fan[self._cell]
        step_variance = np.outer(parameters.step[self._cell] ** 2, self._gaps)
        if theta.shape != mean.shape:
            rise = mean[:, -1] - mean[:, -2]
            theta = np.column_stack([theta, theta[:, -1] + rise])
            variance = np.column_stack([variance, variance[:, -1] + step_variance[:, -1]])
        sat = self.log.asked[..., 0] >= 0
        had_paths = used.changes_much if used else False
        in_class = self.log.in_class
        return RoughPaths.of(theta, variance, mean, fan, step_variance, sat, in_class, had_paths)

    def gradient_in_items(self, vectors: Floats) -> Floats:
        """Of all the classes' log likelihood, in logistic items' log slopes and then intercepts."""
        found = self(vectors[None], items=self._items.logistic[None])
        by_slope, by_intercept, _ = found.by_items[0].T
        return np.concatenate([self._bank.a * by_slope, by_intercept])

    @cached_property
    def prior_without_topics(self) -> MixturePrior:
        """It is the same at each of Newton's steps."""
        return self.prior(from_topics=np.zeros(1))

    def prior(self, from_topics: Floats) -> MixturePrior:
        """`from_topics` is what they add to the variance of each rise: one value, or one a class."""
        from_breaks = np.append(self._timeline.break_sd, 0.0)[: self.log.asked.shape[1]] ** 2
        return vectors_prior(self.priors, len(self.scalars), np.add.outer(from_topics, from_breaks))


def vectors_prior(priors: HierarchicalPriors, scalars: int, added: Floats) -> MixturePrior:
    """Of so many scalars, and the curve. It has a component for each value of the wiggle.

    `added` is the variance of the curve's rises beyond the wiggle's, by class and gap.
    """
    variance = added[:, None] + priors.wiggle.at(_WIGGLE_Z)[:, None] ** 2
    covariance = priors.curve_covariance(variance)
    precision = np.tile(np.eye(scalars + covariance.shape[-1]), (*variance.shape[:2], 1, 1))
    precision[..., scalars:, scalars:] = np.linalg.inv(covariance)
    _, log_determinant = np.linalg.slogdet(covariance)
    return MixturePrior(precision, -(log_determinant + _WIGGLE_Z**2) / 2)
