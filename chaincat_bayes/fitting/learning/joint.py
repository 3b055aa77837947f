"""The likelihood of one class and its items together, and its Laplace approximation.

A joint vector is the items' z, as item_prior.py has them, and then the class's own vector.
"""

from typing import NamedTuple

import numpy as np

from ...irt.items import Logistic
from ...irt.maths import Floats, Tensor
from ..classes.laplace import Posterior, Quadratic, sum_out, without_negative_curvature
from ..classes.likelihood import ClassLikelihood
from ..classes.linearise import range_of_own
from ..classes.with_topics import estimated_prior, posterior_with_topics
from ..mode import find_mode
from ..recalled import RoughPaths
from .item_prior import ItemPrior, as_logistic

# Fewer students than this are left on the scale of the population that they came from.
FEWEST_FOR_A_SCALE = 5
_NUMBERS_AT_ONCE = 300_000  # points times sittings, which bounds the memory
# These only precondition the search. One answer's rough information is on its item and its test's mean,
# and the shares of that are on the guessing, on a topic's term and on a scalar.
_INFORMATION = 1 / 6
_SHARES_OF_INFORMATION = (1 / 200, 1 / 20, 1 / 50)
_SEARCH_STEPS = 60
_NUDGE = 0.02  # in rough posterior SDs


class AtPoints(NamedTuple):
    """Each has a first axis for the points. The thetas are on the scale that is reported."""

    log_likelihood: Floats
    gradient: Floats
    scale: Floats  # (point, 2) that scale's origin and the log of its unit, in the model's theta
    theta: Floats  # (point, student, test) the posterior mean
    variance: Floats
    third_moment: Floats
    departs: Floats  # (point, student)
    change_variance: Floats
    low: Floats  # (point, student) the range of `own` that their window should cover
    high: Floats


class JointLikelihood:
    """Called with joint vectors by point, once the windows of `of_class` are set.

    Args:
        scale_test: With no known item, the test at which the class has a mean of 0 and an SD of 1.
    """

    def __init__(self, of_class: ClassLikelihood, items: ItemPrior, scale_test: int | None) -> None:
        self.of_class = of_class
        self.items = items
        self.scale_test = scale_test if of_class.has_answers.sum() >= FEWEST_FOR_A_SCALE else None
        self._class_precision = _usual_precision(of_class)
        self._axes = self._rough_axes()

    @property
    def size(self) -> int:
        return len(self._axes)

    def _evaluate(self, vectors: Floats, with_change: bool) -> AtPoints:
        z, of_class = np.split(vectors, [self.items.size], axis=1)
        items = self.items.items(z)
        found = self.of_class(of_class[:, None], with_change, items)
        by_z = self.items.gradient(z, items, found.by_items)
        gradient = np.hstack([by_z, found.by_terms[:, 0], found.scores.sum(axis=1)])

        students = found.students
        theta, variance, third_moment = self.of_class.moments_of_theta(found)
        origin, unit = self._scale(theta, variance)
        per_unit = 1 / unit[:, None, None]
        return AtPoints(
            students.log_likelihood @ self.of_class.has_answers,
            gradient,
            np.column_stack([origin, np.log(unit)]),
            (theta - origin[:, None, None]) * per_unit,
            variance * per_unit**2,
            third_moment * per_unit**3,
            students.departs,
            students.change_variance * per_unit[..., 0] ** 2,
            *range_of_own(students),
        )

    def _scale(self, theta: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """By point, the mean and the SD that the students are expected to have had at first.

        The model's theta is standardised in the population that they came from. A small class says
        little of that population's mean and SD, so results are standardised in the sample.
        """
        if self.scale_test is None:
            return np.zeros(len(theta)), np.ones(len(theta))
        at_first = (slice(None), self.of_class.has_answers, self.scale_test)
        students = self.of_class.has_answers.sum()
        within = variance[at_first].mean(axis=1) * (1 - 1 / students)
        return theta[at_first].mean(axis=1), np.sqrt(theta[at_first].var(axis=1) + within)

    def _batches(self, vectors: Floats) -> list[Floats]:
        count = -(-len(vectors) * self.of_class.log.asked[..., 0].size // _NUMBERS_AT_ONCE)
        return np.array_split(vectors, min(count, len(vectors)))

    def __call__(self, vectors: Floats, with_change: bool = False) -> AtPoints:
        batches = [self._evaluate(batch, with_change) for batch in self._batches(vectors)]
        return AtPoints(*map(np.concatenate, zip(*batches, strict=True)))

    def items_at(self, vectors: Floats, scale: Floats) -> Logistic:
        """On the scale that is reported. `scale` is as `AtPoints` has it."""
        items = as_logistic(self.items.items(vectors[..., : self.items.size]))
        origin: Tensor = scale[..., :1]
        unit: Tensor = np.exp(scale[..., 1:])
        return items.standardised(origin, unit)

    def offsets_at(self, vectors: Floats, scale: Floats) -> Floats:
        """The topics', likewise, by test and topic."""
        terms = self.of_class.terms
        offsets = terms.offsets(vectors[..., self.items.size :][..., : terms.size])
        return np.asarray(offsets / np.exp(scale[..., 1, None, None]))

    def rough_paths(self, vector: Floats) -> RoughPaths:
        """Given this vector, and in the model's own theta."""
        z, of_class = np.split(vector[None], [self.items.size], axis=1)
        found = self.of_class(of_class[:, None], items=self.items.items(z))
        (theta,), (variance,), _ = self.of_class.moments_of_theta(found)
        return self.of_class.rough_paths(of_class, theta, variance)

    def _rough_axes(self) -> Floats:
        """A root of a rough posterior covariance, from the numbers of answers alone."""
        asked = self.of_class.log.asked
        root = self.items.root
        by_item = _INFORMATION * np.bincount(asked[asked >= 0], minlength=len(root) // 2)
        by_test = _INFORMATION * (asked >= 0).sum(axis=(0, 2))
        on_guessing, on_a_term, on_a_scalar = by_test.sum() * np.array(_SHARES_OF_INFORMATION)
        guessing = self.items.guessing_place
        precision = np.eye(self.items.size + len(self._class_precision))
        precision[:guessing, :guessing] += root.T @ (np.tile(by_item, 2)[:, None] * root)
        precision[guessing, guessing] += on_guessing
        of_terms = [on_a_term] * self.of_class.terms.size
        of_scalars = [on_a_scalar] * len(self.of_class.scalars)
        of_class = np.diag([*of_terms, *of_scalars, *by_test, 0])
        precision[guessing + 1 :, guessing + 1 :] = self._class_precision + of_class
        return np.asarray(np.linalg.inv(np.linalg.cholesky(precision)).T)

    def mode(self, guessing_z: float, start: Floats | None = None) -> Floats:
        """The mode given the guessing, with the variance components at their prior medians."""
        centre = np.zeros(self.size) if start is None else start.copy()
        centre[self.items.guessing_place] = guessing_z
        is_free = np.arange(self.size) != self.items.guessing_place

        def log_posterior(step: Floats) -> tuple[float, Floats]:
            vector = centre + self._axes @ step
            found = self._evaluate(vector[None], with_change=False)
            z, of_class = np.split(vector, [self.items.size])
            pull = np.concatenate([z, self._class_precision @ of_class])
            value = found.log_likelihood[0] - vector @ pull / 2
            return value, (found.gradient[0] - pull) @ self._axes

        step = find_mode(log_posterior, np.zeros(self.size), 1.0 * is_free, steps=_SEARCH_STEPS)
        return np.asarray(centre + self._axes @ step)

    def derivatives(self, vector: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The likelihood's curvature; and the Jacobians of the scale, thetas and their log variances.

        All are forward differences along the rough axes. A Jacobian has the vector as its last axis.
        """
        points = np.vstack([vector, vector + _NUDGE * self._axes.T])
        batches = (self._evaluate(batch, with_change=False) for batch in self._batches(points))
        kept = [
            (found.gradient, found.scale, found.theta, np.log(found.variance)) for found in batches
        ]
        of_gradient, *along_axes = (
            np.moveaxis(values[1:] - values[0], 0, -1) / _NUDGE
            for values in map(np.concatenate, zip(*kept, strict=True))
        )
        to_steps = np.linalg.inv(self._axes)
        (in_steps,) = without_negative_curvature(-(self._axes.T @ of_gradient)[None])
        of_scale, of_theta, of_variance = (values @ to_steps for values in along_axes)
        return to_steps.T @ in_steps @ to_steps, of_scale, of_theta, of_variance

    def posterior(self, quadratic: Quadratic, item_variances: Floats) -> Posterior:
        """The items are summed out, which leaves the same problem as a class with a bank has."""
        items = slice(self.items.size)
        others = slice(self.items.size, None)
        of_class, given_class = sum_out(quadratic, items, others, np.diag(1 / item_variances))
        prior = estimated_prior(self.of_class, of_class)
        return given_class.joined_with(posterior_with_topics(of_class, prior))


def _usual_precision(likelihood: ClassLikelihood) -> Floats:
    """The prior precision of a class's vector, with the wiggle and the topics' SDs at their medians."""
    terms = likelihood.terms
    priors = likelihood.priors
    is_start = np.arange(terms.size) < terms.contrast_count
    sd = np.where(is_start, priors.topic_spread.median, priors.topic_step.median)
    (others,) = likelihood.prior_without_topics.at_middle
    precision = np.pad(others, (terms.size, 0))
    precision[: terms.size, : terms.size] = np.diag(sd**-2)
    return precision
