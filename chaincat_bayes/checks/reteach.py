"""When a topic is called low, behind the bank's students, or slipping. docs/topics.md has the rules."""

from collections.abc import Mapping

import numpy as np

from ..data.attendance import Flags
from ..data.log import NOT_GIVEN
from ..irt.maths import Floats

UNNAMED = ("", NOT_GIVEN)  # items with no group have a curve, but nobody is told to work on them
# These four are in points. A bank's topics often differ by ten for any class, which calls for nothing.
_FAR_BELOW = 13.0
_BELOW = 6.0
BEHIND = 5.0
_SLIPPED = 5.0
_SURE = 2.2  # so many posterior SDs below zero must a difference be, for its topic to be named
_SURELY_SLIPPED = 2.7  # this is more, as a topic's best test was picked for being high


def readings(in_points: Mapping[str, Floats]) -> dict[str, Flags]:
    """By topic, whether it is `low`, `below_bank` and `slipping`. The points are by draw and topic."""

    def is_under(measure: str, points: float, sds: float = _SURE) -> Flags:
        draws = in_points[measure]
        return np.asarray(draws.mean(axis=0) <= -np.maximum(points, sds * draws.std(axis=0)))

    now = in_points["now"].mean(axis=0)
    is_below_every_other = (now[:, None] > now - _BELOW).sum(axis=1) == 1
    below_bank = is_under("against_bank", BEHIND)
    is_low = is_under("against_others", _BELOW) & (is_below_every_other | below_bank)
    return {
        "low": is_low | is_under("against_others", _FAR_BELOW),
        "below_bank": below_bank,
        "slipping": is_under("since_peak", _SLIPPED, _SURELY_SLIPPED),
    }
