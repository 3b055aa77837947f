"""How the tests' dates enter the models.

Students learn from the teaching between two tests, which the calendar does not measure: an hour may
hold a lesson, and a summer none. So the class drifts once a test. A date matters only where it shows
a break, a gap longer than the course's usual one, and a break only adds uncertainty.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# In days:
FIRST_USUAL = 14.0  # the usual gap, until the course has shown its own
LONGEST_USUAL = 31.0  # a longer gap never becomes the usual one
LEEWAY = 3.0  # a test may be this late, as across a weekend, and follow no break
# What the longest breaks add to the variance:
BREAK_STEPS = 8.0  # of a student's own change, in ordinary steps
BREAK_VARIANCE = 1.0  # of the whole class's change in theta


class Timeline(NamedTuple):
    """One value for each gap between tests. With no break, `gaps` is 1 and `break_sd` is 0."""

    gaps: NDArray[np.float64]  # the variance of a student's own change, in ordinary steps
    break_sd: NDArray[np.float64]  # the SD of the whole class's change, beyond its usual one

    def first(self, gaps: int) -> "Timeline":
        return Timeline(self.gaps[:gaps], self.break_sd[:gaps])


def timeline(days: NDArray[np.float64]) -> Timeline:
    """The timeline of tests on these days, of which NaN are undated.

        size of a break = max(0, 1 - (usual + leeway) / elapsed)

    `usual` is the median of the earlier gaps of up to a month, so no later date can change a score.
    """
    size = np.zeros(len(days[1:]))
    earlier: list[float] = []
    for gap, elapsed in enumerate(np.diff(days)):
        allowed = np.median(earlier or FIRST_USUAL) + LEEWAY
        if elapsed > allowed:
            size[gap] = 1 - allowed / elapsed
        if elapsed <= LONGEST_USUAL:
            earlier.append(elapsed)
    return Timeline(gaps=1 + BREAK_STEPS * size, break_sd=np.sqrt(BREAK_VARIANCE * size))
