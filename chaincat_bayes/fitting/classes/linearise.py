"""The class likelihood's gradient and curvature near a point, and its students' posteriors there.

A small class's come from differences across its posterior, at two points a parameter. A large class
knows its parameters so well that one point will do. Its curvature is then taken from how its students'
gradients vary. Those are called scores, as in a score test (Berndt, Hall, Hall and Hausman 1974).

The topics' terms are held still here, and the quadratics leave them out. with_topics.py adds them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...irt.maths import Floats
from ...kernels.likelihood.growth import Students
from .laplace import Quadratic, without_negative_curvature
from .likelihood import ClassLikelihood

_SDS_COVERED = 3.5  # of each posterior of `own`, by its student's window
_LEAST_VARIANCE = 1e-4
_LEAST_REACH = 1.2  # of a window beyond each posterior's mean, so that a departure can show


class Averaged(NamedTuple):
    """Over the points centre + axes @ z, where z is a standard normal."""

    log_likelihood: Floats  # (student,)
    scores: Floats  # (student, parameter) in all but the topics' terms
    by_terms: Floats  # (class, term)
    consistency: Floats  # (student,)
    scores_by_axis: Floats  # (class, parameter, axis) the slope of the class's gradient in z
    theta: Floats  # (student, test) the posterior mean
    theta_by_axis: Floats  # (student, test, axis) its slope in z
    variance: Floats  # (student, test) all but the part that those slopes give
    log_variance_by_axis: Floats  # (student, test, axis)
    third_moment: Floats
    departs: Floats  # (student,)
    change_variance: Floats  # (student,) of the last theta less the first, given the vector
    low: Floats  # (student,) the range of `own` that their window should cover
    high: Floats


class Changes(NamedTuple):
    """Of each student's last theta less their first, over the same points."""

    mean: Floats  # (student,)
    by_axis: Floats  # (student, axis) its slope in z
    variance: Floats  # (student,) given the vector


@lru_cache(maxsize=256)
def _points(axes: int) -> Floats:
    """By point and axis. Together they have the first three moments of a standard normal."""
    if axes == 0:
        return np.zeros((1, 0))
    angles = 2 * np.pi * np.outer(range(axes), range(axes)) / axes
    points = np.cos(angles) + np.sin(angles)  # Hartley's matrix, whose columns are orthogonal
    return np.vstack([points, -points])


def range_of_own(students: Students) -> tuple[Floats, Floats]:
    """The lows and the highs that their windows should cover, over all the tests."""
    reach = np.maximum(_SDS_COVERED * np.sqrt(students.variance), _LEAST_REACH)
    return (students.mean - reach).min(axis=-1), (students.mean + reach).max(axis=-1)


def average_along(
    likelihood: ClassLikelihood, centre: Floats, axes: Floats, with_change: bool = False
) -> Averaged:
    """`axes` is by class, parameter and axis. With no axes, the centre is the only point."""
    points = _points(axes.shape[-1])
    vectors = centre + np.moveaxis(axes @ points.T, -1, 0)
    found = likelihood(vectors, with_change)
    scores, by_terms, parameters, students, _ = found
    theta, variance, third_moment = likelihood.moments_of_theta(found)
    mean = theta.mean(axis=0)
    apart = theta - mean

    def slopes_of(by_point: Floats) -> Floats:
        return np.asarray(np.moveaxis(by_point, 0, -1) @ (points / len(points)))

    theta_by_axis = slopes_of(apart)
    unexplained = (apart**2).mean(axis=0) - np.vecdot(theta_by_axis, theta_by_axis)
    low, high = range_of_own(students)
    return Averaged(
        log_likelihood=students.log_likelihood.mean(axis=0),
        scores=scores.mean(axis=0),
        by_terms=by_terms.mean(axis=0),
        consistency=parameters.consistency.mean(axis=0),
        scores_by_axis=slopes_of(likelihood.log.sum_by_class(scores, axis=1)),
        theta=mean,
        theta_by_axis=theta_by_axis,
        variance=variance.mean(axis=0) + np.maximum(unexplained, 0),
        log_variance_by_axis=slopes_of(np.log(variance + _LEAST_VARIANCE)),
        third_moment=(third_moment + 3 * apart * variance).mean(axis=0),
        departs=students.departs.mean(axis=0),
        change_variance=students.change_variance.mean(axis=0),
        low=low.min(axis=0),
        high=high.max(axis=0),
    )


def changes_along(likelihood: ClassLikelihood, centre: Floats, axes: Floats) -> Changes:
    """As `average_along`, but with no gradients, which take a third of the time."""
    points = _points(axes.shape[-1])
    found = [likelihood.changes(centre + axes @ point) for point in points]
    means, variances = np.stack(found, axis=1)
    return Changes(means.mean(axis=0), means.T @ points / len(points), variances.mean(axis=0))


def by_differences(
    likelihood: ClassLikelihood, centre: Floats, root: Floats, with_change: bool = False
) -> tuple[Quadratic, Averaged]:
    """`root` is the Cholesky factor of a covariance. Its last axis moves only the forecast."""
    others = slice(likelihood.terms.size, None)
    found = average_along(likelihood, centre, root[..., others][..., :-1], with_change)
    gradient = likelihood.log.sum_by_class(found.scores)
    curvature = -found.scores_by_axis @ np.linalg.inv(root[:, others, others])[:, :-1]
    return Quadratic(centre[:, others], gradient, without_negative_curvature(curvature)), found


def by_both(
    likelihood: ClassLikelihood, centre: Floats, root: Floats
) -> tuple[Quadratic, Averaged]:
    """The mean of the curvatures by differences and by scores, for a class that left blanks.

    Its likelihood is far from quadratic in their rates, and Newton's steps swing under either alone.
    """
    quadratic, found = by_differences(likelihood, centre, root)
    of_scores = likelihood.log.sum_by_class(found.scores[:, :, None] * found.scores[:, None])
    return quadratic._replace(curvature=(quadratic.curvature + of_scores) / 2), found


def by_scores(likelihood: ClassLikelihood, centre: Floats) -> tuple[Quadratic, Averaged]:
    found = average_along(likelihood, centre, np.zeros((*centre.shape, 0)))
    log = likelihood.log
    gradient = log.sum_by_class(found.scores)
    # These are sums of squares about each class's mean. A student with no answers has no score.
    by_class = np.split(found.scores, log.class_starts[1:])
    curvature = np.array([scores.T @ scores for scores in by_class])
    mean = gradient / log.sum_by_class(likelihood.has_answers)[:, None]
    curvature -= gradient[:, :, None] * mean[:, None]
    return Quadratic(centre[:, likelihood.terms.size :], gradient, curvature), found
