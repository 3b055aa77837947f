"""The likelihood of the paper's chain: theta[t] ~ N(EAP[t-1], sigma), theta[1] ~ N(0, first sigma).

With m1, m2, m3 the posterior's moments about a prior mean mu, and s the prior's SD:

    d log L / d mu = m1 / s^2               d log L / d s = m2 / s^3 - 1 / s
    d EAP / d mu   = (m2 - m1^2) / s^2      d EAP / d s   = (m3 - m1 m2) / s^3
"""

import numpy as np

from ...irt.maths import Floats, Ints
from ..jit.compiling import inlined, kernel
from .tilt import NestedGrids, tilt

_SIGMA, _FIRST_SIGMA = 0, 1


@inlined
def _one_student(
    grids: NestedGrids, asked: Ints, right: Ints, sigmas: Floats, gradient: Floats
) -> float:
    """The log likelihood of a student's tests. Adds its gradient to `gradient`."""
    log_likelihood = 0.0
    eap = 0.0
    eap_by_sigma = 0.0  # the EAP's derivatives
    eap_by_first_sigma = 0.0
    in_use = _FIRST_SIGMA
    for test in range(len(asked)):
        if asked[test, 0] < 0:
            continue
        sd = sigmas[in_use]
        log_evidence, m1, m2, m3 = tilt(grids, asked[test], right[test], eap, sd)
        log_likelihood += log_evidence
        gradient[_SIGMA] += m1 / sd**2 * eap_by_sigma
        gradient[_FIRST_SIGMA] += m1 / sd**2 * eap_by_first_sigma
        gradient[in_use] += m2 / sd**3 - 1 / sd

        by_mean = (m2 - m1 * m1) / sd**2
        by_sd = (m3 - m1 * m2) / sd**3
        eap_by_sigma = by_mean * eap_by_sigma + by_sd * (in_use == _SIGMA)
        eap_by_first_sigma = by_mean * eap_by_first_sigma + by_sd * (in_use == _FIRST_SIGMA)
        eap += m1
        in_use = _SIGMA
    return log_likelihood


@kernel
def chain_likelihood(
    sigmas: Floats,
    asked: Ints,
    right: Ints,
    least_sd: Floats,
    finest_spacing: Floats,
    middle: Ints,
    half_width: Ints,
    probability: Floats,
    slope: Floats,
) -> tuple[Floats, Floats]:
    """Each student's log likelihood, and the gradient of their sum in (sigma, first sigma).

    The answers are (student, test, position). The rest are the `NestedGrids`, each as an array.
    """
    contiguous = np.ascontiguousarray(probability)
    grids = NestedGrids(
        least_sd.item(),
        finest_spacing.item(),
        middle,
        half_width,
        contiguous,
        slope,
    )
    log_likelihood = np.full(len(asked), -np.inf)
    gradient = np.zeros(2)
    if sigmas.min() >= grids.least_sd and sigmas.max() < 100:
        for student in range(len(asked)):
            log_likelihood[student] = _one_student(
                grids, asked[student], right[student], sigmas, gradient
            )
    return log_likelihood, gradient


@kernel
def next_eaps(grids: NestedGrids, asked: Ints, right: Ints, mean: Floats, sd: Floats) -> Floats:
    """Each student's EAP after one test, from a normal prior of their own."""
    eap = mean.copy()
    for student in range(len(eap)):
        width = max(sd[student], grids.least_sd)
        eap[student] += tilt(grids, asked[student], right[student], mean[student], width).first
    return eap
