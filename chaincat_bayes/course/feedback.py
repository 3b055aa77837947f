"""What a student is told of their progress."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..adaptive.estimates import Estimate
from ..data.errors import InputError
from ..data.option_text import between_commas
from ..irt.maths import Floats

LEVELS = ("Beginning", "Developing", "Proficient", "Advanced")
THRESHOLDS = (-1.0, 0.0, 1.0)
# These are shares of the questions right, for a course whose scale is one class's own.
PERCENT_THRESHOLDS = (40.0, 60.0, 80.0)
_PERCENTS = (5, 99)
_LIKE_PERCENTS = 15  # thresholds that are all above this were not meant as thetas
FEWEST_SHOWN = 2  # answers; what a single one does to a level would tell whether it was right
SURE = 2 / 3  # a level is named alone only if it is twice as likely as all the others together


class Result(NamedTuple):
    test: int
    estimate: Estimate
    sat: bool
    level: str


def checked_thresholds(thresholds: Sequence[float | str], in_percent: bool = False) -> list[float]:
    try:
        values = np.array([str(each).rstrip("% ") for each in between_commas(thresholds)], float)
    except ValueError:
        values = np.empty(0)
    is_valid = values.shape == (3,) and np.isfinite(values).all() and (np.diff(values) > 0).all()
    if in_percent and not (is_valid and (np.clip(values, *_PERCENTS) == values).all()):
        raise InputError(
            "This course's levels go by the percent of its questions right. So the thresholds must be "
            f"three rising numbers from {_PERCENTS[0]} to {_PERCENTS[1]}, such as 40,60,80; not "
            f"{thresholds}."
        )
    if is_valid and not in_percent and (values[0] > _LIKE_PERCENTS or "%" in str(thresholds)):
        raise InputError(
            "This course has a calibrated bank, so its levels go by theta and not by percent right. "
            f"Give three thetas, such as -1,0,1; not {thresholds}."
        )
    if not is_valid:
        raise InputError(
            f"The thresholds must be three rising numbers, such as -1,0,1; not {thresholds}."
        )
    return list(values.tolist())


def level_probabilities(theta: float, sd: float, thresholds: Sequence[float]) -> Floats:
    below = [NormalDist(theta, sd).cdf(threshold) for threshold in thresholds]
    return np.diff([0, *below, 1])


def likely_levels(theta: float, sd: float, thresholds: Sequence[float]) -> tuple[str, ...]:
    """The likeliest level; or, if that is not sure enough, the run of levels that is."""
    probabilities = level_probabilities(theta, sd, thresholds)
    likeliest_first = np.argsort(-probabilities)
    is_enough = np.cumsum(probabilities[likeliest_first]) >= SURE
    needed = likeliest_first[: int(is_enough.argmax()) + 1]
    return LEVELS[needed.min() : needed.max() + 1]


def levels_in_words(levels: Sequence[str]) -> str:
    return " or ".join(levels) if len(levels) < 3 else f"{levels[0]} to {levels[-1]}"


def levels_in_percent(levels: Sequence[str], percents: Sequence[float]) -> str:
    """The range of a run of levels, as "40 to 80%"."""
    edges = [0, *percents, 100]
    low = edges[LEVELS.index(levels[0])]
    high = edges[LEVELS.index(levels[-1]) + 1]
    if (low == 0) == (high == 100):
        return f"{low:g} to {high:g}%"
    return f"over {low:g}%" if low else f"under {high:g}%"


def level_of(estimate: Estimate, thresholds: Sequence[float]) -> str:
    """As `Course.feedback` gives it."""
    low, *higher = likely_levels(estimate.theta, estimate.sd, thresholds)
    return f"Uncertain: between {low} and {higher[-1]}" if higher else low
