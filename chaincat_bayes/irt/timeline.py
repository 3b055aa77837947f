"""How the tests' dates enter the models.

Students learn from the teaching between two tests, which the calendar does not measure: an hour may
hold a lesson, and a summer none. So the class drifts once a test. A date matters only where it shows
a break, a gap longer than the course's usual one, and a break only adds uncertainty.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Limits on the usual gap, in days: a weekend is never a break, and more than a month always is.
SHORTEST_USUAL, LONGEST_USUAL = 3.0, 31.0
# What the longest breaks add:
BREAK_STEPS = 8.0  # to the variance of a student's own change, in ordinary steps
BREAK_SD = 1.0  # to the whole class's change, as an SD of theta


class Timeline(NamedTuple):
    """One value for each gap between tests. With no break, `gaps` is 1 and `break_sd` is 0."""

    gaps: NDArray[np.float64]  # the variance of a student's own change, in ordinary steps
    break_sd: NDArray[np.float64]  # the SD of the whole class's change, beyond its usual one

    def first(self, gaps: int) -> "Timeline":
        return Timeline(self.gaps[:gaps], self.break_sd[:gaps])


def timeline(days: NDArray[np.float64]) -> Timeline:
    """The timeline of tests on these days, of which NaN are undated.

        size of a break = max(0, 1 - usual / elapsed)

    That is 1/2 for a skipped test, and levels off at 1. The variances grow with its square. `usual`
    is the median of the earlier gaps alone, so that no later date can change an earlier score.
    """
    size = np.zeros(len(days[1:]))
    earlier: list[float] = []
    for gap, elapsed in enumerate(np.diff(days)):
        if np.isnan(elapsed):
            continue
        usual = np.clip(np.median(earlier or LONGEST_USUAL), SHORTEST_USUAL, LONGEST_USUAL)
        if elapsed > usual:
            size[gap] = 1 - usual / elapsed
        earlier.append(elapsed)
    return Timeline(gaps=1 + BREAK_STEPS * size**2, break_sd=BREAK_SD * size)
