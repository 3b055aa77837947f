"""Which students depart from their class, when the share who do is unknown."""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from .compiling import kernel
from .lanes import LANES, exp, load, log, smaller, splat, store, total

_SURE = 30.0  # a log Bayes factor that leaves no doubt
_FACTORS_A_LOG = 16  # so many of that size can be multiplied without overflow


class Discrete(NamedTuple):
    """A distribution, as the values that are summed over."""

    values: Floats
    log_weights: Floats


@kernel
def mean_and_log_mass(weighted: Discrete) -> tuple[float, float]:
    """Of weights that need not sum to 1."""
    peak = -np.inf
    for log_weight in weighted.log_weights:
        peak = max(peak, log_weight)
    mass = moment = 0.0
    for k, value in enumerate(weighted.values):
        weight = np.exp(weighted.log_weights[k] - peak)
        mass += weight
        moment += weight * value
    return moment / mass, peak + np.log(mass)


@kernel
def fit_departures(log_bayes_factors: Floats, shares: Discrete) -> tuple[float, float, Floats]:
    """The log evidence against a class with no departures, the share's posterior mean, and each
    student's probability of departing at that share. The students are padded with zeros.

    evidence = sum over shares of P(share) * product over students of (1 - share + share * factor)
    """
    starts = range(0, len(log_bayes_factors), LANES)
    factors = np.zeros(len(log_bayes_factors))
    beyond_sure = splat(0.0)
    for start in starts:
        log_factor = load(log_bayes_factors, start)
        capped = smaller(log_factor, splat(_SURE))
        store(factors, start, exp(capped))
        beyond_sure += log_factor - capped
    log_weights = np.zeros(len(shares.values))
    for k, share in enumerate(shares.values):
        log_products = splat(0.0)
        products = splat(1.0)  # since the last logarithm
        for start in starts:
            products *= 1 - share + share * load(factors, start)
            if (start // LANES + 1) % _FACTORS_A_LOG == 0:
                log_products += log(products)
                products = splat(1.0)
        log_weights[k] = shares.log_weights[k] + total(log_products + log(products))
    share, log_evidence = mean_and_log_mass(Discrete(shares.values, log_weights))
    departs = np.zeros(len(factors))
    for start in starts:
        departing = share * load(factors, start)
        store(departs, start, departing / (1 - share + departing))
    return log_evidence + total(beyond_sure), share, departs
