"""A normal prior times one test's likelihood, integrated on nodes fitted to that prior.

The loop's grid is planned for priors known in advance. Here they are parameters, and can be any.
"""

import numpy as np

from .compiling import Floats, Ints, kernel, step
from .lanes import LANES, exp, highest, larger, ramp, smaller, splat, total
from .ranking import Items

_SMALL = 1e-100


@step
def tilt(
    items: Items, asked: Ints, right: Ints, mean: float, sd: float
) -> tuple[float, float, float, float]:
    """The answers' log probability, and the posterior's first three moments about `mean`."""
    precision, steepest = 1 / sd**2, 1.0
    for item in asked:
        if item >= 0:
            precision, steepest = precision + items.a[item] ** 2 / 4, max(steepest, items.a[item])
    spacing = 0.9 / max(np.sqrt(precision), steepest)
    mass = first = second = third = 0.0
    log_unit, outermost = 0.0, larger(ramp() - splat(LANES - 2), splat(0.0))
    for side in (1.0, -1.0):
        for start in range(0, 100_000, LANES):  # outwards, until nothing is left
            offset = (ramp() + splat(start + 0.5)) * splat(side * spacing)
            log_prior = offset * offset * splat(-0.5 / sd**2)
            log_scale = -0.5 * (start * spacing / sd) ** 2 if start * spacing > 20 * sd else 0.0
            weight = exp(log_prior - splat(log_scale))
            for position in range(len(asked)):
                item = asked[position]
                if item < 0:
                    continue
                logit = (offset + splat(mean - items.b[item])) * splat(items.a[item])
                odds = exp(smaller(larger(logit, splat(-50.0)), splat(50.0)))
                chance = (
                    odds + splat(items.c[item]) if right[position] else splat(1 - items.c[item])
                )
                weight = weight * chance / (splat(1.0) + odds)
                if position % 8 == 7 and highest(weight) < _SMALL:
                    log_scale += np.log(highest(weight))
                    weight = weight / splat(highest(weight))
            if mass == 0:
                log_unit = log_scale
            elif log_scale > log_unit:
                by, log_unit = np.exp(log_unit - log_scale), log_scale
                mass, first, second, third = mass * by, first * by, second * by, third * by
            elif log_scale < log_unit:
                weight = weight * splat(np.exp(log_scale - log_unit))
            mass, first = mass + total(weight), first + total(weight * offset)
            second += total(weight * offset * offset)
            third += total(weight * offset * offset * offset)
            if not total(weight * outermost) > 1e-8 * mass:
                break
    log_chance = log_unit + np.log(mass * spacing / (sd * np.sqrt(2 * np.pi)))
    return log_chance, first / mass, second / mass, third / mass


@step
def _chain(items: Items, asked: Ints, right: Ints, sigmas: Floats, gradient: Floats) -> float:
    result = 0.0
    for student in range(len(asked)):
        eap, by_sigma, by_first, which = 0.0, 0.0, 0.0, 1
        for test in range(asked.shape[1]):
            if asked[student, test, 0] < 0:
                continue
            sd = sigmas[which]
            log_chance, m1, m2, m3 = tilt(
                items, asked[student, test], right[student, test], eap, sd
            )
            result += log_chance
            gradient[0] += m1 / sd**2 * by_sigma
            gradient[1] += m1 / sd**2 * by_first
            gradient[which] += m2 / sd**3 - 1 / sd
            # The new EAP depends on the sigmas through the old one, and through this prior's SD.
            carried, direct = (m2 - m1 * m1) / sd**2, (m3 - m1 * m2) / sd**3
            by_sigma = carried * by_sigma + direct * (1 - which)
            by_first = carried * by_first + direct * which
            eap, which = eap + m1, 0
    return result


@kernel
def fused_chain(sigmas: Floats, bank: Floats, asked: Ints, right: Ints) -> tuple[Floats, Floats]:
    """The log likelihood of the paper's chain and its gradient, for (sigma, first sigma).

    `bank` has rows a, b and c. The answers are (student, test, position).
    """
    gradient = np.zeros(2)
    if not (sigmas.min() > 1e-4 and sigmas.max() < 100):
        return np.array(-np.inf), gradient
    return np.array(
        _chain(Items(bank[0], bank[1], bank[2]), asked, right, sigmas, gradient)
    ), gradient
