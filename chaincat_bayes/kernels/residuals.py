"""One pass over a response matrix for everything that the checks of fit need."""

from typing import NamedTuple

import numpy as np

from .compiling import Floats, Ints, kernel
from .lanes import LANES, load, splat, store, total
from .marginal import answer_chances


class Residuals(NamedTuple):
    """A residual is a mark less its chance at the student's EAP."""

    students: Floats  # (EAP, posterior variance or l_z, student)
    # For items j <= k, sums over those who answered both: of marks j, k and their product; of
    # residuals j, k and their product; and of squared residuals j and k.
    pairs: Floats
    # By item and by bin of theta from the student's other answers: the count; the sums of marks,
    # of their chances given those other answers, and of their variances; and the sum of that theta.
    curves: Floats


@kernel
def residuals(
    start: Ints, answers: Ints, nodes: Floats, parameters: Floats, edges: Floats
) -> Residuals:
    """`answers` are 2 * item + mark, in the items' order; `start` has each student's first."""
    width, items = len(nodes), parameters.shape[1]
    chances, prior = answer_chances(nodes, parameters), np.exp(-0.5 * nodes * nodes)
    inverses, joint = 1 / chances, np.empty(width)
    left, right = np.ones((items, LANES)), np.ones((items, LANES))
    students, pairs = np.empty((3, len(start) - 1)), np.zeros((items, items, LANES))
    curves = np.zeros((items, len(edges) + 1, 5))
    for student in range(len(start) - 1):
        own, mass = answers[start[student] : start[student + 1]], 1.0
        for first in range(0, len(own), 16):
            masses = splat(0.0)
            for k in range(0, width, LANES):
                product = load(joint, k) * splat(1 / mass) if first else load(prior, k)
                for place in range(first, min(first + 16, len(own))):
                    product = product * load(chances, own[place] * width + k)
                store(joint, k, product)
                masses = masses + product
            mass = total(masses)
        eap = square = 0.0
        for k in range(width):
            eap, square = eap + joint[k] * nodes[k] / mass, square + joint[k] * nodes[k] ** 2 / mass

        surplus = variance = 0.0
        for place in range(len(own)):
            item, mark = own[place] // 2, own[place] % 2
            masses, moments = splat(0.0), splat(0.0)
            for k in range(0, width, LANES):
                without = load(joint, k) * load(inverses, own[place] * width + k)
                masses, moments = masses + without, moments + without * load(nodes, k)
            rest, of_own = total(moments) / total(masses), mass / total(masses)
            chance, into = of_own if mark else 1 - of_own, 0
            for edge in edges:
                into += rest > edge
            for column, value in enumerate((1.0, float(mark), chance, chance * (1 - chance), rest)):
                curves[item, into, column] += value

            logit, guessing = parameters[0, item] * eap + parameters[1, item], parameters[2, item]
            odds = np.exp(min(max(logit, -30.0), 30.0))
            chance = (guessing + odds) / (1 + odds)
            log_odds = np.log((guessing + odds) / (1 - guessing)) if guessing else logit
            residual = mark - chance
            surplus, variance = (
                surplus + residual * log_odds,
                variance + chance * (1 - chance) * log_odds**2,
            )
            left[place, 0] = left[place, 2] = right[place, 1] = right[place, 2] = mark
            left[place, 3] = left[place, 5] = right[place, 4] = right[place, 5] = residual
            left[place, 6] = right[place, 7] = residual**2
            factor = load(right, place * LANES)
            for other in range(np.uint64(place + 1)):
                cell = (own[other] // 2 * items + item) * LANES
                store(pairs, cell, load(pairs, cell) + load(left, other * LANES) * factor)
        students[0, student], students[1, student] = eap, square - eap**2
        students[2, student] = surplus / np.sqrt(max(variance, 1e-12))
    return Residuals(students, pairs, curves)
