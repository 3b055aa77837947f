"""A student's results among the four levels. The frame is the same for every student and week."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...irt.maths import Floats
from ..feedback import LEVELS, Result

# In the 340 by 218 box of templates/levels.html.
_LEFT = 96
_RIGHT = 336
_ZONE_HEIGHT = 48
_MOST_NUMBERED = 12  # tests


class Mark(NamedTuple):
    """One test's result: a dot, on a bar over its interval."""

    x: float
    y: float
    top: float
    bottom: float


class LevelPicture(NamedTuple):
    zones: list[tuple[str, int]]  # each level's name and top edge, from the highest down
    numbers: list[tuple[int, float]]  # tests, and their places along the foot
    marks: list[Mark]
    radius: float


def height_in_zones(theta: Floats, thresholds: Sequence[float]) -> Floats:
    """From 0 to 4, with the thresholds at 1, 2 and 3.

    The outer levels have no far end, so there the scale tapers off. No two thetas share a height.
    """
    low, _, high = thresholds
    inner = np.interp(theta, thresholds, [1, 2, 3])
    beyond = (theta - np.clip(theta, low, high)) / ((high - low) / 2)
    return np.asarray(inner + 0.9 * beyond / (1 + abs(beyond)))


def level_picture(
    results: Sequence[Result], thresholds: Sequence[float], tests: int
) -> LevelPicture:
    """`tests` is the number in the whole course."""
    step = (_RIGHT - _LEFT) / tests

    def x(test: int) -> float:
        return round(_LEFT + (test - 0.5) * step, 1)

    thetas = np.array([(each.theta, each.upper, each.lower) for _, each, _, _ in results])
    ys = np.round(_ZONE_HEIGHT * (len(LEVELS) - height_in_zones(thetas, thresholds)), 1).tolist()
    every = -(-tests // _MOST_NUMBERED)
    return LevelPicture(
        zones=[(name, place * _ZONE_HEIGHT) for place, name in enumerate(reversed(LEVELS))],
        numbers=[(test, x(test)) for test in range(1, tests + 1, every)],
        marks=[Mark(x(result.test), *y) for result, y in zip(results, ys, strict=True)],
        radius=round(float(np.clip(step / 3, 2, 6)), 1),
    )
