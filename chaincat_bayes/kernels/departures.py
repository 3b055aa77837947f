"""Which students depart from their class, when the share who do is unknown."""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from .compiling import kernel

_SURE = 30.0  # a log Bayes factor that leaves no doubt


class Discrete(NamedTuple):
    """A prior, as the values that are summed over."""

    values: Floats
    log_weights: Floats


@kernel
def fit_departures(log_bayes_factors: Floats, shares: Discrete) -> tuple[float, float, Floats]:
    """The log evidence against a class with no departures, the share's posterior mean, and each
    student's probability of departing at that share.

    evidence = sum over shares of P(share) * product over students of (1 - share + share * factor)
    """
    capped = np.minimum(log_bayes_factors, _SURE)
    factors = np.exp(capped)
    log_weights = shares.log_weights.copy()
    for k, share in enumerate(shares.values):
        product = 1.0  # since the last logarithm
        for factor in factors:
            product *= 1 - share + share * factor
            if not 1e-200 < product < 1e200:
                log_weights[k] += np.log(product)
                product = 1.0
        log_weights[k] += np.log(product)
    weights = np.exp(log_weights - log_weights.max())
    log_evidence = log_weights.max() + np.log(weights.sum()) + (log_bayes_factors - capped).sum()
    share = (weights * shares.values).sum() / weights.sum()
    return log_evidence, share, share * factors / (1 - share + share * factors)
