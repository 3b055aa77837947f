"""Whom a gain is about: the students who were there at both ends of the course."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..irt.maths import Floats, Ints

PATTERNS = ("left", "joined")  # the columns of `Attendance.covariates`

type Flags = NDArray[np.bool_]


def a_third_of(tests: int) -> int:
    """How many tests count as early, and how many as late."""
    return -(-tests // 3)


class Attendance(NamedTuple):
    """Each by student. One who sat nothing is none of the three."""

    followed: Flags  # sat a test in both the first and the last third of the course
    left: Flags  # sat a test, but none in the last third
    joined: Flags  # sat one in the last third, but none in the first

    @classmethod
    def of(cls, sat: Flags) -> Self:
        """`sat` is by student and test."""
        third = a_third_of(sat.shape[1])
        early = sat[:, :third].any(axis=1)
        late = sat[:, -third:].any(axis=1)
        return cls(followed=early & late, left=sat.any(axis=1) & ~late, joined=late & ~early)

    def spans_the_course(self, these: Flags) -> bool:
        """Whether these students have a gain: some are followed, or else some left and some joined."""
        return bool(
            self.followed[these].any() or (self.left[these].any() and self.joined[these].any())
        )

    def covariates(self, group: Ints) -> Floats:
        """(student, left or joined), centred in each class or cohort, whose curve stays everyone's.

        They are zero in a group where nobody is followed. Its gain can only be found by taking the
        early students and the late ones to be alike.
        """
        present = self.followed | self.left | self.joined
        counts = present & (np.bincount(group, self.followed) > 0)[group]
        size = np.maximum(np.bincount(group, present), 1)
        centred = [
            flags - (np.bincount(group, flags) / size)[group] for flags in (self.left, self.joined)
        ]
        return np.column_stack(centred) * counts[:, None]

    def in_headline(self, group: Ints) -> Flags:
        """The students of the headline gain: the followed, or everyone in a group that has none."""
        return np.asarray(self.followed | (np.bincount(group, self.followed) == 0)[group])
