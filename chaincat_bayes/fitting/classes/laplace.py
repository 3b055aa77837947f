"""Laplace's approximation of a likelihood, under a prior that is a mixture of normals.

The log likelihood is taken to be quadratic, so each normal has a normal posterior in closed form.
Summing over them integrates the wiggle out, where maximising would drive it to zero.
Every array has a first axis for the classes, which are fitted side by side.
"""

from typing import NamedTuple

import numpy as np

from ...irt.maths import Floats


class MixturePrior(NamedTuple):
    """Normals with a mean of zero."""

    precision: Floats  # (class or 1, component, parameter, parameter)
    log_weight: Floats  # (class or 1, component) with half the precision's log determinant added

    @property
    def at_middle(self) -> Floats:
        """The precision of the middle component."""
        return self.precision[:, self.precision.shape[1] // 2]


class Quadratic(NamedTuple):
    """log likelihood(centre + x) = gradient . x - x' curvature x / 2, but for a constant."""

    centre: Floats
    gradient: Floats
    curvature: Floats

    @property
    def shift(self) -> Floats:
        """The gradient at zero."""
        return np.asarray(self.gradient + np.matvec(self.curvature, self.centre))


class Posterior(NamedTuple):
    mean: Floats  # (class, parameter)
    covariance: Floats  # (class, parameter, parameter)

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))


def posterior_of(likelihood: Quadratic, prior: MixturePrior) -> Posterior:
    """The mean and covariance of the mixture. Its mean is one of Newton's steps from the centre."""
    shift = likelihood.shift
    precision = prior.precision + likelihood.curvature[:, None]  # by class and component
    covariances = np.linalg.inv(precision)
    means = np.matvec(covariances, shift[:, None])

    _, log_determinant = np.linalg.slogdet(precision)
    log_weight = prior.log_weight + (np.vecdot(means, shift[:, None]) - log_determinant) / 2
    weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
    weight /= weight.sum(axis=1, keepdims=True)

    mean = np.vecmat(weight, means)
    apart = means - mean[:, None]
    between = (weight[..., None] * apart).mT @ apart
    return Posterior(mean, np.einsum("ck,ckij->cij", weight, covariances) + between)


class Conditional(NamedTuple):
    """Some parameters given the rest: N(intercept + slopes @ rest, covariance)."""

    intercept: Floats
    slopes: Floats
    covariance: Floats

    def joined_with(self, rest: Posterior) -> Posterior:
        """The posterior of these parameters and then the rest."""
        mean, covariance = rest
        between = self.slopes @ covariance
        own = self.covariance + between @ self.slopes.mT
        return Posterior(
            np.hstack([self.intercept + np.matvec(self.slopes, mean), mean]),
            np.block([[own, between], [between.mT, covariance]]),
        )


def sum_out(
    likelihood: Quadratic, these: slice, rest: slice, precision: Floats
) -> tuple[Quadratic, Conditional]:
    """The likelihood of the `rest`, when `these` have a normal prior with a mean of zero."""
    shift = likelihood.shift
    curvature = likelihood.curvature
    covariance = np.linalg.inv(curvature[:, these, these] + precision)
    slopes = -covariance @ curvature[:, these, rest]
    marginal = Quadratic(
        np.zeros_like(shift[:, rest]),
        shift[:, rest] + np.vecmat(shift[:, these], slopes),
        curvature[:, rest, rest] + curvature[:, rest, these] @ slopes,
    )
    return marginal, Conditional(np.matvec(covariance, shift[:, these]), slopes, covariance)


def without_negative_curvature(curvature: Floats) -> Floats:
    """Where a log likelihood curves upwards it is taken to be straight, so the prior is not undone."""
    values, axes = np.linalg.eigh((curvature + curvature.mT) / 2)
    return np.asarray((axes * np.maximum(values, 0)[:, None]) @ axes.mT)


def with_secant(likelihood: Quadratic, earlier: Quadratic) -> Quadratic:
    """Raise the curvature along the last step, if it was under half of what the gradients show.

    Newton's steps would then swing ever wider.
    """
    step = likelihood.centre - earlier.centre
    foretold = np.matvec(likelihood.curvature, step)
    along = np.maximum(np.vecdot(step, foretold), 1e-12)
    ratio = np.vecdot(step, earlier.gradient - likelihood.gradient) / along
    raised_by = np.where(ratio > 2, np.minimum(ratio - 1, 10), 0) / along
    added = raised_by[:, None, None] * foretold[:, :, None] * foretold[:, None]
    return likelihood._replace(curvature=likelihood.curvature + added)
