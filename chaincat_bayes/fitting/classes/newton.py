"""Newton's method for some classes' posteriors. A class takes no more steps once it has settled."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.attendance import Flags
from ...irt.maths import Floats
from .laplace import Posterior, Quadratic, with_secant
from .likelihood import ClassLikelihood
from .linearise import Averaged, by_both, by_differences, by_scores
from .topic_terms import TopicInformation
from .with_topics import (
    Slopes,
    VectorPrior,
    add_topics,
    estimated_prior,
    posterior_with_topics,
    topic_information,
)

# This margin is added to each window of `own`. It is also the overrun that needs no further step.
SPARE = 0.4
_MOST_STEPS = 60
_MOST_STEPS_BY_SCORES = 8  # a class whose scores mislead goes on by differences
_FEW_STEPS = 3  # a large class that needs more began far from its mode, or misfits the model
_LONGEST_STEP = 1.5
# A class has settled when a step moves no parameter further than this: a z score, or else the curve.
# Under differences that may be further, as the students' estimates are extrapolated to the new mean.
_SETTLED_BY_DIFFERENCES = (0.5, 0.15)
_SETTLED_BY_SCORES = (0.35, 0.025)
_SETTLED_TERMS = 0.15  # likewise for the topics' terms, in theta
_REACH_WITH_BLANKS = 0.2  # of the differences, in posterior SDs
_LOOSER_FOR_RATES = 3.0  # a rate near 0 swings widely in its z score, and moves no estimate
_UNSETTLED = (
    "A class's fit was still moving after its last step, so its estimates are rough. Check that the "
    "bank and the prior's mean suit these students, or use `track`."
)


class Thetas(NamedTuple):
    """Students' posteriors, with their class's parameters integrated out."""

    mean: Floats  # (student, test)
    variance: Floats
    third_moment: Floats
    departs: Floats  # (student,) the probability
    with_next_rise: Floats  # (student,) the covariance of the last theta with the curve's next rise
    low: Floats  # (student,) the range of `own` that their window should cover
    high: Floats


class Likeliest(NamedTuple):
    """By class, the best place that a step has started from."""

    mean: Floats
    covariance: Floats
    log_likelihood: Floats

    def or_else(self, other: "Likeliest") -> "Likeliest":
        """Whichever is the likelier, for each class."""
        best = Likeliest(*map(np.copy, self))
        is_worse = self.log_likelihood < other.log_likelihood
        overwrite(best, is_worse, only(other, is_worse))
        return best


class _LastStep(NamedTuple):
    """By class, what one step leaves for the next."""

    quadratic: Quadratic
    likeliest: Likeliest
    information: TopicInformation
    prior: VectorPrior
    terms_moved: Flags  # whether the topics' terms went further than settled ones do


def settle(
    likelihood: ClassLikelihood,
    start: Posterior,
    ranges: tuple[Floats, Floats],
    spacing: float,
    are_large: bool,
    last: _LastStep | None = None,
    steps_taken: int = 0,
) -> tuple[Posterior, Thetas]:
    """Take a step from `start`, and then more for the classes that need them.

    `ranges` are the lows and highs of `own` that are expected to matter, by student.
    """
    log = likelihood.log
    uses_scores = are_large and steps_taken < _MOST_STEPS_BY_SCORES
    if are_large and last and steps_taken == _MOST_STEPS_BY_SCORES:  # scores may have led astray
        start = Posterior(last.likeliest.mean, last.likeliest.covariance)
    low, high = likelihood.set_windows(ranges[0] - SPARE, ranges[1] + SPARE, spacing)
    root = np.linalg.cholesky(start.covariance)
    if uses_scores:
        of_others, averaged = by_scores(likelihood, start.mean)
    elif likelihood.has_blanks:
        root *= _REACH_WITH_BLANKS
        of_others, averaged = by_both(likelihood, start.mean, root)
    else:
        of_others, averaged = by_differences(likelihood, start.mean, root)

    # A fifth of a large class's time goes on its topics' curvature and SDs. In a short fit those
    # change little, unless a topic has just been taught.
    is_short = uses_scores and steps_taken < _FEW_STEPS
    kept = last if last and is_short and not last.terms_moved.any() else None
    information = kept.information if kept else topic_information(likelihood, start.mean, averaged)
    quadratic = add_topics(start.mean, of_others, averaged.by_terms, information)
    # Scores understate the curvature of a class that misfits the model, which is slow to settle.
    if uses_scores and last and steps_taken >= _FEW_STEPS:
        quadratic = with_secant(quadratic, last.quadratic)
    prior = kept.prior if kept else estimated_prior(likelihood, quadratic)
    found = posterior_with_topics(quadratic, prior)
    slopes = Slopes.of(averaged, root, information.mix, log.in_class)
    thetas = _extrapolated(averaged, slopes, start.mean, found)

    is_cramped = (thetas.low < low - SPARE) | (thetas.high > high + SPARE)
    unsettled = _has_moved(start, found, likelihood, uses_scores)
    unsettled |= log.sum_by_class(is_cramped & likelihood.has_answers) > 0
    if unsettled.any() and steps_taken == _MOST_STEPS:
        warnings.warn(_UNSETTLED, stacklevel=2)
    elif unsettled.any():
        here = Likeliest(*start, log.sum_by_class(averaged.log_likelihood))
        likeliest = here.or_else(last.likeliest) if last else here
        terms = slice(likelihood.terms.size)
        terms_moved = (abs(found.mean - start.mean)[:, terms] > _SETTLED_TERMS).any(axis=1)
        rows = unsettled[log.in_class]
        later_found, later_thetas = settle(
            likelihood.of_classes(unsettled),
            only(_towards(start, found, steps_taken), unsettled),
            (thetas.low[rows], thetas.high[rows]),
            spacing,
            are_large,
            only(_LastStep(quadratic, likeliest, information, prior, terms_moved), unsettled),
            steps_taken + 1,
        )
        overwrite(found, unsettled, later_found)
        overwrite(thetas, rows, later_thetas)
    return found, thetas


def only[Arrays: NamedTuple](arrays: Arrays, rows: Flags) -> Arrays:
    """These rows of each array, in this tuple and in any within it."""
    parts = (part[rows] if isinstance(part, np.ndarray) else only(part, rows) for part in arrays)
    return arrays._make(parts)


def overwrite(arrays: Sequence[Floats], rows: Flags, later: Sequence[Floats]) -> None:
    """Put a later fit of some classes, or of their students, in their rows of the whole."""
    for values, later_values in zip(arrays, later, strict=True):
        values[rows] = later_values


def _extrapolated(
    averaged: Averaged, slopes: Slopes, centre: Floats, posterior: Posterior
) -> Thetas:
    """Each theta and its log variance are taken as linear in the vector."""
    mean, covariance = posterior
    log_ratio = np.matvec(averaged.log_variance_by_axis, slopes.along_axes(mean - centre))
    given_the_class = averaged.variance * np.exp(np.clip(log_ratio, -1, 1))
    vector_with_next_rise = covariance[..., -1] - covariance[..., -2]
    return Thetas(
        mean=averaged.theta + slopes.thetas_move(mean - centre),
        variance=given_the_class + slopes.thetas_variance(covariance),
        third_moment=averaged.third_moment,
        departs=averaged.departs,
        with_next_rise=slopes.thetas_move(vector_with_next_rise)[:, -1],
        low=averaged.low,
        high=averaged.high,
    )


def _has_moved(
    before: Posterior, after: Posterior, likelihood: ClassLikelihood, uses_scores: bool
) -> Flags:
    terms = likelihood.terms.size
    moved = abs(after.mean - before.mean)
    if not uses_scores:
        moved[:, terms:] = np.hypot(moved, after.sd - before.sd)[:, terms:]
    in_z, in_theta = _SETTLED_BY_SCORES if uses_scores else _SETTLED_BY_DIFFERENCES
    tolerance = np.full(moved.shape, in_theta)
    tolerance[:, :terms] = _SETTLED_TERMS
    for place, name in enumerate(likelihood.scalars, terms):
        tolerance[:, place] = in_z
        if name.startswith("omits_"):
            tolerance[:, place] *= _LOOSER_FOR_RATES
        elif name == "departures":  # its rate is near 0 only below its prior's median
            is_rare = np.maximum(before.mean[:, place], after.mean[:, place]) < 0
            tolerance[is_rare, place] *= _LOOSER_FOR_RATES
    return np.asarray((moved > tolerance)[:, :-1].any(axis=1))


def _towards(start: Posterior, aim: Posterior, steps_taken: int) -> Posterior:
    """Later steps are partial, and in the end ever shorter, so that no fit can swing for ever."""
    step = aim.mean - start.mean
    share = min(0.7, 10 / steps_taken) if steps_taken else 1.0
    length = abs(step[:, :-1]).max(axis=1, keepdims=True)
    return Posterior(
        start.mean + share * step / np.maximum(length / _LONGEST_STEP, 1),
        start.covariance + share * (aim.covariance - start.covariance),
    )
