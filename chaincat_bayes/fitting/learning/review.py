"""Which items measure nothing, and which have the wrong key. Three accounts of each are compared:

- sound: its marks follow an ordinary curve;
- flat: its marks follow a curve with no slope to speak of, or a falling one;
- miskeyed: it is some other option that is chosen along an ordinary curve.

Under each, the remaining options are chosen in unknown shares, which are Dirichlet. The slope and the
intercept are summed over, and each student's theta is what their other answers say.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from ...data.attendance import Flags
from ...data.learnt_items import flattening
from ...irt.items import Logistic, item_response_function
from ...irt.maths import Floats, Ints
from ...irt.quadrature import normal_weights
from .item_prior import USUAL_SLOPE

# These are the shares of items that are taken to be flat, and to be miskeyed, before any answers.
_FLAT_SHARE = 0.02
_MISKEYED_SHARE = 0.03
_SLOPE_Z = np.linspace(-2, 2, 9)
_ORDINARY_SLOPES = USUAL_SLOPE * np.exp(0.45 * _SLOPE_Z)
_FLAT_SLOPES = np.array([-0.6, -0.3, -0.1, 0.0, 0.1])
_INTERCEPTS = np.arange(-7, 7.1, 0.25)
_INTERCEPT_SD = 1.7
_THETAS = np.arange(-4, 4.1, 0.2)  # the bins, about the mean of the answers' thetas
_CONCENTRATION = 0.8  # of the Dirichlet. A question often has one wrong option that draws most


class FirstAnswers(NamedTuple):
    """Each student's first answer to each item that they met."""

    item: Ints
    option: Ints  # 0 if it is right by the key, and otherwise from 1
    theta: Floats  # the posterior mean, with the topic's offset
    variance: Floats

    def left_out(self, items: Logistic) -> "FirstAnswers":
        """With each theta as it would be without that answer, by one of Newton's steps."""
        own = items[self.item]
        chance = own.probability(self.theta)
        information = own.information(self.theta)
        score = ((self.option == 0) - chance) * np.sqrt(
            information / (chance * (1 - chance) + 1e-12)
        )
        variance = self.variance / np.maximum(1 - self.variance * information, 0.5)
        return self._replace(theta=self.theta - variance * score, variance=variance)


class Review(NamedTuple):
    """Each is by item."""

    flat: Floats  # the posterior probability
    miskeyed: Floats
    better_option: Ints  # the likeliest true key, numbered as in `FirstAnswers`

    @property
    def faulty(self) -> Floats:
        return self.flat + self.miskeyed


def _log_dirichlet(counts: Floats, is_among: Flags) -> Floats:
    """The log probability of so many choices of each option that `is_among` the remaining ones."""
    total = _CONCENTRATION * is_among.sum(axis=-1)
    by_option = (gammaln(counts + _CONCENTRATION) - gammaln(_CONCENTRATION)) * is_among
    chosen = (counts * is_among).sum(axis=-1)
    return np.asarray(by_option.sum(axis=-1) + gammaln(total) - gammaln(total + chosen))


def _log_evidence(
    chose: Floats, met: Floats, slopes: Floats, weights: Floats, variance: float, guessing: float
) -> Floats:
    """That so many `chose` an option, of so many who `met` its item. Both have a last axis of bins."""
    slope = slopes[:, None, None]
    logit = (slope * _THETAS + _INTERCEPTS[:, None]) * flattening(slope**2 * variance)
    chance = item_response_function(logit, guessing).reshape(-1, len(_THETAS))
    log_likelihood = chose @ np.log(chance).T + (met - chose) @ np.log1p(-chance).T
    prior = np.outer(weights, normal_weights(_INTERCEPTS / _INTERCEPT_SD)).ravel()
    return np.asarray(logsumexp(log_likelihood, axis=-1, b=prior))


def review(answers: FirstAnswers, options: Ints, guessing: float) -> Review:
    """`options` is how many each item has, with all its right ones as one."""
    apart = answers.theta - answers.theta.mean()
    bins = np.abs(apart[:, None] - _THETAS).argmin(axis=1)
    chose = np.zeros((len(options), options.max(initial=2), len(_THETAS)))
    np.add.at(chose, (answers.item, answers.option, bins), 1)
    met = chose.sum(axis=1, keepdims=True)

    # These are by item, and by the option that is taken to follow the curve.
    variance = float(answers.variance.mean())
    ordinary = _log_evidence(
        chose, met, _ORDINARY_SLOPES, normal_weights(_SLOPE_Z), variance, guessing
    )
    alike = np.full(len(_FLAT_SLOPES), 1 / len(_FLAT_SLOPES))
    flat = _log_evidence(chose[:, :1], met, _FLAT_SLOPES, alike, variance, 0.0)
    each = np.arange(chose.shape[1])
    exists = each < np.maximum(options, 2)[:, None]
    of_the_rest = _log_dirichlet(
        chose.sum(axis=-1)[:, None], exists[:, None] & (each != each[:, None])
    )

    share = np.where(each == 0, 1 - _FLAT_SHARE - _MISKEYED_SHARE, _MISKEYED_SHARE)
    share = share / np.where(each == 0, 1, exists.sum(axis=1, keepdims=True) - 1)
    by_key = np.where(exists, np.log(share) + ordinary + of_the_rest, -np.inf)
    posterior = softmax(
        np.hstack([np.log(_FLAT_SHARE) + flat + of_the_rest[:, :1], by_key]), axis=1
    )
    return Review(posterior[:, 0], posterior[:, 2:].sum(axis=1), 1 + by_key[:, 1:].argmax(axis=1))
