"""Which items are faulty, and how much students guess. Each item's own parameters are summed out.

Three accounts of each item are compared:

- sound: its key is chosen along an ordinary curve;
- miskeyed: it is some other option that is;
- flat: its key is chosen along a curve with no slope to speak of, or a falling one.

Under each, the remaining options are chosen in unknown shares, which are Dirichlet. A student's theta
is what their other answers say. What is ordinary is learnt from all the items together: the guessing,
the mean slope, the mean and SD of the intercepts, and the share of wrong keys.

The guessing is estimated here, and not in the joint fit. More of it leaves each item's parameters less
sure and far from normal, so Laplace's approximation finds about half of what there is.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from ...data.bank import Bank
from ...data.learnt_items import flattening
from ...data.text import places_among
from ...irt.items import Logistic, item_response_function
from ...irt.maths import Floats, Ints
from ...irt.quadrature import normal_weights
from .item_prior import (
    COMMON_INTERCEPT_SD,
    COMMON_SLOPE,
    COMMON_SLOPE_SD,
    OWN_SLOPE_SD,
    ItemPrior,
)

_FLAT_SHARE = 0.02
_FLAT_SLOPES = np.array([-0.6, -0.3, -0.1, 0.0, 0.1])
_FLAT_INTERCEPT_SD = 1.7
_CONCENTRATION = 0.8  # of the Dirichlet. A question often has one wrong option that draws most
_UNLIKE_THE_REST = 0.1  # the share of items with a c of their own, or off their bank's curve

# These are the values that are summed over.
_MISKEYED_SHARES = np.array([0.015, 0.05, 0.3])  # the last is for a column of keys that has slipped
_MISKEYED_WEIGHTS = np.array([0.6, 0.38, 0.02])
_GUESSING_Z = np.arange(-2.7, 2.8, 0.3)
_ASYMPTOTES = np.array([0, 0.015, 0.04, 0.08, 0.12, 0.16, 0.2, 0.25, 0.32, 0.4, 0.48, 0.55])
_MEAN_LOG_SLOPE_Z = np.arange(-2.4, 2.5, 0.6)
_MEAN_INTERCEPTS = np.arange(-3, 3.1, 0.5)
_INTERCEPT_SDS = np.array([0.8, 1.2, 1.7, 2.4])
_THETAS = np.arange(-4, 4.1, 0.2)  # the bins, about the mean of the answers' thetas


class FirstAnswers(NamedTuple):
    """Each student's first answer to each item that they met."""

    item: Ints
    option: Ints  # 0 if it is right by the key, and otherwise from 1
    theta: Floats  # the posterior mean, with the topic's offset
    variance: Floats

    def left_out(self, items: Logistic) -> "FirstAnswers":
        """With each theta as it would be without that answer, by one of Newton's steps."""
        answered = items[self.item]
        chance = answered.probability(self.theta)
        information = answered.information(self.theta)
        # The score is (x - P) P' / (P Q), and the information is P' ** 2 / (P Q).
        pearson_residual = ((self.option == 0) - chance) / np.sqrt(chance * (1 - chance) + 1e-12)
        score = pearson_residual * np.sqrt(information)
        # One answer is never taken to hold more than half of what is known of its student.
        variance = self.variance / np.maximum(1 - self.variance * information, 0.5)
        return self._replace(theta=self.theta - variance * score, variance=variance)


class Review(NamedTuple):
    flat: Floats  # by item, the posterior probability
    miskeyed: Floats
    better_option: Ints  # by item, the likeliest true key, numbered as in `FirstAnswers`
    guessing_z: float  # the posterior mean, as `ItemPrior` has it

    @property
    def faulty(self) -> Floats:
        return self.flat + self.miskeyed


class _Curves:
    """Some curves at the bins of theta, each flattened by the thetas' posterior variance."""

    def __init__(self, slope: Floats, intercept: Floats, c: Floats, variance: float) -> None:
        slope, intercept, c = (values[..., None] for values in (slope, intercept, c))
        logit = (slope * _THETAS + intercept) * flattening(slope**2 * variance)
        chance = np.clip(item_response_function(logit, c), 1e-9, 1 - 1e-9)
        self._log_chances = np.log(np.concatenate([chance, 1 - chance], axis=-1))

    def log_likelihood(self, chose: Floats) -> Floats:
        """By option and curve, if that option follows it. `chose` counts by option and bin."""
        counts = np.hstack([chose, chose.sum(axis=0) - chose])
        return np.asarray(np.tensordot(counts, self._log_chances, (-1, -1)))


class _Accounts:
    """An item's likelihood under each account, with its slope and intercept summed out."""

    def __init__(self, variance: float, most_answers: float) -> None:
        # The nodes are about two standard errors apart for the item with the most answers.
        spacing = np.clip(4 / np.sqrt(most_answers), 0.1, 0.3)
        log_slopes = np.log(COMMON_SLOPE) + np.arange(-1.7, 1.5, spacing)
        intercepts = np.arange(-7, 7.1, spacing)
        slopes = np.exp(log_slopes)[:, None]
        self._ordinary = _Curves(slopes, intercepts, _ASYMPTOTES[:, None, None], variance)
        self._flat = _Curves(_FLAT_SLOPES[:, None], intercepts, np.zeros(1), variance)
        mean_log_slopes = np.log(COMMON_SLOPE) + COMMON_SLOPE_SD * _MEAN_LOG_SLOPE_Z
        self._slope_weights = normal_weights(log_slopes, mean_log_slopes[:, None], OWN_SLOPE_SD)
        self._intercept_weights = normal_weights(
            intercepts, _MEAN_INTERCEPTS[:, None, None], _INTERCEPT_SDS[:, None]
        ).reshape(-1, len(intercepts))
        self._flat_weights = normal_weights(intercepts / _FLAT_INTERCEPT_SD) / len(_FLAT_SLOPES)

    def log_ordinary(self, chose: Floats, asymptote_weights: Floats) -> Floats:
        """By option, guessing, mean slope, and the intercepts' mean and SD as one axis."""
        log_likelihood = self._ordinary.log_likelihood(chose)
        greatest = log_likelihood.max(axis=(1, 2, 3), keepdims=True)
        likelihood = np.exp(np.maximum(log_likelihood - greatest, -200))
        by_asymptote = self._slope_weights @ likelihood @ self._intercept_weights.T
        return np.asarray(
            np.log(np.einsum("gc,ocsi->ogsi", asymptote_weights, by_asymptote, optimize=True))
            + greatest
        )

    def log_flat(self, chose: Floats) -> float:
        return float(logsumexp(self._flat.log_likelihood(chose)[0], b=self._flat_weights))


def _asymptote_weights(c: Floats) -> Floats:
    """An item's prior over `_ASYMPTOTES`, for each value `c` that the shared guessing would give it."""
    nearest = np.array([np.interp(c, _ASYMPTOTES, one) for one in np.eye(len(_ASYMPTOTES))]).T
    return np.asarray((1 - _UNLIKE_THE_REST) * nearest + _UNLIKE_THE_REST * nearest.mean(axis=0))


def _log_of_the_rest(counts: Floats) -> Floats:
    """For each option, the Dirichlet-multinomial log probability of the choices among the others."""
    by_option = gammaln(counts + _CONCENTRATION) - gammaln(_CONCENTRATION)
    total = _CONCENTRATION * (len(counts) - 1)
    others = counts.sum() - counts
    return np.asarray(by_option.sum() - by_option + gammaln(total) - gammaln(total + others))


def _calibrated_curves(bank: Bank, origin: float, variance: float) -> dict[int, _Curves]:
    """By their numbers, those of the items that a calibration has given."""
    known = bank.to_learn.known if bank.to_learn else None
    if known is None or known.is_provisional:
        return {}
    intercept = known.a * (origin - known.b)
    places = places_among(bank.items, known.items).tolist()
    return {
        place: _Curves(known.a[[item]], intercept[[item]], known.c[[item]], variance)
        for item, place in enumerate(places)
    }


def _log_hyperprior() -> Floats:
    """By guessing, mean slope and the intercepts' mean and SD, up to a constant."""
    intercept_z = np.repeat(_MEAN_INTERCEPTS / COMMON_INTERCEPT_SD, len(_INTERCEPT_SDS))
    squares = _GUESSING_Z[:, None, None] ** 2 + _MEAN_LOG_SLOPE_Z[:, None] ** 2 + intercept_z**2
    return np.asarray(-squares / 2)


def review(answers: FirstAnswers, options: Ints, bank: Bank, prior: ItemPrior) -> Review:
    """`options` is how many each item has, with all its right ones as one."""
    origin = float(answers.theta.mean())
    bins = np.abs(answers.theta[:, None] - origin - _THETAS).argmin(axis=1)
    counts = np.zeros((len(bank), options.max(initial=2), len(_THETAS)))
    np.add.at(counts, (answers.item, answers.option, bins), 1)
    variance = float(answers.variance.mean())
    accounts = _Accounts(variance, counts.sum(axis=(1, 2)).max())
    calibrated = _calibrated_curves(bank, origin, variance)
    guessing = prior.guessing(_GUESSING_Z[:, None])

    # Each item's likelihoods are over their greatest. Two of them depend on what is ordinary.
    log_posterior = _log_hyperprior()
    sound, miskeyed = np.empty((2, len(bank), *log_posterior.shape))
    flat = np.empty(len(bank))
    better_option = np.empty(len(bank), np.int64)
    for item in range(len(bank)):
        chose = counts[item, : max(options[item], 2)]
        by_key = accounts.log_ordinary(chose, _asymptote_weights(guessing[:, item]))
        if item in calibrated:
            on_its_curve = np.log1p(-_UNLIKE_THE_REST) + calibrated[item].log_likelihood(chose)
            by_key = np.logaddexp(on_its_curve[..., None, None], np.log(_UNLIKE_THE_REST) + by_key)
        of_the_rest = _log_of_the_rest(chose.sum(axis=1))
        by_key += of_the_rest[:, None, None, None]
        log_flat = accounts.log_flat(chose) + of_the_rest[0]
        greatest = max(by_key.max(), log_flat)
        by_key = np.exp(np.maximum(by_key - greatest, -200))
        sound[item] = by_key[0]
        miskeyed[item] = by_key[1:].mean(axis=0)
        flat[item] = np.exp(log_flat - greatest)
        better_option[item] = 1 + by_key[1:].sum(axis=(1, 2, 3)).argmax()

    share = _MISKEYED_SHARES[:, None, None, None, None]
    flat_part = _FLAT_SHARE * flat[:, None, None, None]
    miskeyed_part = share * miskeyed
    marginal = (1 - _FLAT_SHARE - share) * sound + miskeyed_part + flat_part
    log_posterior = log_posterior + np.log(_MISKEYED_WEIGHTS)[:, None, None, None]
    posterior = softmax(log_posterior + np.log(marginal).sum(axis=1))

    def probability(part: Floats) -> Floats:
        return np.asarray(np.einsum("mjgsi,mgsi->j", part / marginal, posterior))

    guessing_z = float(posterior.sum(axis=(0, 2, 3)) @ _GUESSING_Z)
    return Review(probability(flat_part), probability(miskeyed_part), better_option, guessing_z)
