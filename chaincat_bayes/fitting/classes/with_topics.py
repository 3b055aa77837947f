"""Laplace's approximation for a whole vector: the topics' terms, and then the class's other unknowns.

To the answers, a vector looks much like the other unknowns alone, with mix @ terms added to the curve.
With L that map, and H the others' curvature, the whole curvature is L' H L + within. topic_terms.py has
`mix` and `within`. With one topic there are no terms, and L is the identity.
"""

from typing import NamedTuple, Self

import numpy as np

from ...irt.maths import Floats, Ints
from .laplace import MixturePrior, Posterior, Quadratic, posterior_of, sum_out
from .likelihood import ClassLikelihood
from .linearise import Averaged
from .topic_terms import TopicInformation

_SD_Z = np.arange(-3.0, 3.1, 0.4)  # the z scores at which the topics' two SDs are summed over


def _equivalent_others(mix: Floats, others: int) -> Floats:
    """By class, the map L. There are so many `others`."""
    classes, tests, terms = mix.shape
    linear = np.tile(np.eye(others, terms + others, terms), (classes, 1, 1))
    linear[:, -tests - 1 : -1, :terms] = mix
    return linear


def topic_information(
    likelihood: ClassLikelihood, centre: Floats, averaged: Averaged
) -> TopicInformation:
    terms = likelihood.terms
    sd = np.sqrt(averaged.variance)
    return terms.information(centre[:, : terms.size], averaged.theta, sd, averaged.consistency)


def add_topics(
    centre: Floats, others: Quadratic, by_terms: Floats, information: TopicInformation
) -> Quadratic:
    """The quadratic in the whole vector, from that in the `others` and the gradient in the terms."""
    terms = by_terms.shape[1]
    linear = _equivalent_others(information.mix, others.centre.shape[1])
    curvature = linear.mT @ others.curvature @ linear
    curvature[:, :terms, :terms] += information.within
    return Quadratic(centre, np.hstack([by_terms, others.gradient]), curvature)


class Slopes(NamedTuple):
    """When the vector moves from the centre, theta moves by (by_axis @ to_axes - to_mix) @ move.

    A term moves the thetas as its mix would, had that been added to the curve. But it is no part of
    theta, so the mix itself is taken off again.
    """

    by_axis: Floats  # (student, test, axis) of the axes that were averaged along
    to_axes: Floats  # (class, axis, parameter)
    to_mix: Floats  # (class, test, parameter)
    in_class: Ints  # (student,)

    @classmethod
    def of(cls, averaged: Averaged, root: Floats, mix: Floats, in_class: Ints) -> Self:
        classes, tests, terms = mix.shape
        others = root.shape[1] - terms
        by_axis = averaged.theta_by_axis
        to_axes = np.linalg.inv(root[:, terms:, terms:])[:, : by_axis.shape[-1]]
        to_mix = np.concatenate([mix, np.zeros((classes, tests, others))], axis=-1)
        return cls(by_axis, to_axes @ _equivalent_others(mix, others), to_mix, in_class)

    def along_axes(self, move: Floats) -> Floats:
        """By student and axis, from a move by class."""
        return np.asarray(np.matvec(self.to_axes, move)[self.in_class])

    def thetas_move(self, move: Floats) -> Floats:
        """By student and test."""
        in_mix = np.matvec(self.to_mix, move)[self.in_class]
        return np.asarray(np.matvec(self.by_axis, self.along_axes(move)) - in_mix)

    def thetas_variance(self, covariance: Floats) -> Floats:
        """By student and test, from the covariance of the move."""
        mix_with_vector = self.to_mix @ covariance
        of_mix = np.vecdot(mix_with_vector, self.to_mix)[self.in_class]
        if not self.by_axis.size:  # a large class has no axes
            return np.asarray(of_mix)
        of_axes = (self.to_axes @ covariance @ self.to_axes.mT)[self.in_class]
        mix_with_axes = (mix_with_vector @ self.to_axes.mT)[self.in_class]
        through_axes = np.vecdot(self.by_axis @ of_axes - 2 * mix_with_axes, self.by_axis)
        return np.asarray(through_axes + of_mix)


def _log_evidence(information: Floats, shift: Floats, variances: Floats) -> Floats:
    """Of independent parameters with these prior variances, which replace the last axis."""
    inflation = 1 + variances[:, None] * information[..., None, :]
    explained = variances[:, None] * shift[..., None, :] ** 2 / inflation
    return np.asarray((explained - np.log(inflation)).sum(axis=-1) / 2)


def _prior_variances(likelihood: ClassLikelihood, of_terms: Quadratic) -> tuple[Floats, Floats]:
    """By class, the posterior means of topic_spread^2 and topic_step^2.

    The steps are summed out along the eigenvectors of their curvature, and then the starts likewise.
    """
    of_starts = likelihood.priors.topic_spread.at(_SD_Z) ** 2
    of_steps = likelihood.priors.topic_step.at(_SD_Z) ** 2
    starts = likelihood.terms.contrast_count
    _, shift, curvature = of_terms

    information, axes = np.linalg.eigh(curvature[:, starts:, starts:])
    information = np.maximum(information, 0)
    steps_shift = np.vecmat(shift[:, starts:], axes)
    by_step_sd = _log_evidence(information, steps_shift, of_steps)

    with_steps = (curvature[:, :starts, starts:] @ axes)[:, None]
    steps_variance = 1 / (information[:, None] + 1 / of_steps[:, None])  # (class, SD, axis)
    slopes = with_steps * steps_variance[:, :, None]
    starts_shift = shift[:, None, :starts] - np.matvec(slopes, steps_shift[:, None])
    starts_curvature = curvature[:, None, :starts, :starts] - slopes @ with_steps.mT
    information, axes = np.linalg.eigh(starts_curvature)
    by_both = _log_evidence(np.maximum(information, 0), np.vecmat(starts_shift, axes), of_starts)

    log_weight = by_both + by_step_sd[..., None] - np.add.outer(_SD_Z**2, _SD_Z**2) / 2
    weight = np.exp(log_weight - log_weight.max(axis=(1, 2), keepdims=True))
    weight /= weight.sum(axis=(1, 2), keepdims=True)
    return weight.sum(axis=1) @ of_starts, weight.sum(axis=2) @ of_steps


class VectorPrior(NamedTuple):
    """By class, given the estimates of the topics' two SDs."""

    of_terms: Floats  # (class, term) their variances
    of_others: MixturePrior


def estimated_prior(likelihood: ClassLikelihood, quadratic: Quadratic) -> VectorPrior:
    """The `quadratic` is in the whole vector."""
    classes = len(quadratic.centre)
    size = likelihood.terms.size
    for_all = likelihood.prior_without_topics
    if not size:
        by_class = MixturePrior(*(np.repeat(values, classes, axis=0) for values in for_all))
        return VectorPrior(np.zeros((classes, 0)), by_class)
    of_terms, _ = sum_out(quadratic, slice(size, None), slice(size), for_all.at_middle)
    start_variance, step_variance = _prior_variances(likelihood, of_terms)
    is_start = np.arange(size) < likelihood.terms.contrast_count
    return VectorPrior(
        np.where(is_start, start_variance[:, None], step_variance[:, None]),
        likelihood.prior(from_topics=likelihood.terms.topics.share_of_steps * step_variance),
    )


def posterior_with_topics(quadratic: Quadratic, prior: VectorPrior) -> Posterior:
    """`posterior_of` the whole vector."""
    size = prior.of_terms.shape[1]
    if not size:
        return posterior_of(quadratic, prior.of_others)
    precision = np.eye(size) / prior.of_terms[:, None]
    of_others, given_others = sum_out(quadratic, slice(size), slice(size, None), precision)
    return given_others.joined_with(posterior_of(of_others, prior.of_others))
