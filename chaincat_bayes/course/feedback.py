"""What a student is told of their progress."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..adaptive.estimates import Estimate
from ..data.errors import InputError

LEVELS = ("Beginning", "Developing", "Proficient", "Advanced")
THRESHOLDS = (-1.0, 0.0, 1.0)
SURE = 2 / 3  # a level is named alone only if it is twice as likely as all the others together


class Result(NamedTuple):
    test: int
    estimate: Estimate
    sat: bool
    level: str


def checked_thresholds(thresholds: Sequence[float | str]) -> list[float]:
    try:
        values = np.array(thresholds, float)
    except ValueError:
        values = np.empty(0)
    if values.shape != (3,) or not np.isfinite(values).all() or (np.diff(values) <= 0).any():
        raise InputError(
            f"The thresholds must be three rising numbers, such as -1,0,1; not {thresholds}."
        )
    return list(values.tolist())


def level_of(estimate: Estimate, thresholds: Sequence[float]) -> str:
    """The likeliest level; or, if that is not sure enough, the run of levels that is."""
    below = [NormalDist(estimate.theta, estimate.sd).cdf(threshold) for threshold in thresholds]
    probabilities = np.diff([0, *below, 1])
    likeliest_first = np.argsort(-probabilities)
    is_enough = np.cumsum(probabilities[likeliest_first]) >= SURE
    needed = likeliest_first[: int(is_enough.argmax()) + 1]
    low = LEVELS[needed.min()]
    high = LEVELS[needed.max()]
    return low if low == high else f"Uncertain: between {low} and {high}"
