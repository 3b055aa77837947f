"""The priors' families. PyMC samples them, and the fits at the mode take them by their z scores.

`at(z)` is the quantile that has as much probability below it as z has under a standard normal. So
whatever the family, a parameter's z score has the prior N(0, 1).
"""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .maths import Floats, expit, log_expit

_FURTHEST_Z = 6.0
_NUDGE = 1e-3


class Normal(NamedTuple):
    mean: float
    sd: float

    def at(self, z: Floats) -> Floats:
        return self.mean + self.sd * z


class LogNormal(NamedTuple):
    median: float
    log_sd: float

    def at(self, z: Floats) -> Floats:
        return self.median * np.exp(self.log_sd * z)

    def z_score(self, value: Floats) -> Floats:
        return np.log(value / self.median) / self.log_sd


class Beta(NamedTuple):
    alpha: float
    beta: float

    def at(self, z: Floats) -> Floats:
        return np.asarray(expit(np.interp(z, *_beta_quantiles(self.alpha, self.beta))))


class Zero(NamedTuple):
    """For a parameter that is left out of the model."""

    def at(self, z: Floats) -> Floats:
        return np.zeros_like(z)


type Distribution = Normal | LogNormal | Beta | Zero


def value_and_slope(prior: Distribution, z: Floats) -> tuple[Floats, Floats]:
    """The parameter at some z scores, and its derivative in them."""
    below, value, above = prior.at(np.add.outer([-_NUDGE, 0, _NUDGE], z))
    return value, (above - below) / (2 * _NUDGE)


@lru_cache(maxsize=16)
def _beta_quantiles(alpha: float, beta: float) -> tuple[Floats, Floats]:
    """A table of z scores, and of the logits of their quantiles.

    SciPy has the quantiles, but importing it would add a fifth to a short command's time.
    """
    sd = np.sqrt(1 / alpha + 1 / beta)
    edges = np.log(alpha / beta) + sd * np.linspace(-25, 25, 10_001)
    logits = (edges[1:] + edges[:-1]) / 2
    log_density = alpha * log_expit(logits) + beta * log_expit(-logits)
    below = np.cumsum(np.exp(log_density - log_density.max()))
    z = np.linspace(-_FURTHEST_Z, _FURTHEST_Z, 1201)
    shares = np.array([NormalDist().cdf(score) for score in z])
    return z, np.interp(shares * below[-1], below, edges[1:])
