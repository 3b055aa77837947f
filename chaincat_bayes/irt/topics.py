"""How far a class stands above or below its own curve in each topic.

    offset[1, g] ~ N(0, topic_spread)        offset[t, g] - offset[t-1, g] ~ N(0, topic_step)

The offsets are then centred, so that their mean over the bank's items is zero. Theta is therefore about
the whole bank, whatever mix of topics was asked. What centring takes off their steps is a change in the
whole bank, so its variance across an ordinary gap is added to that of each of the curve's rises.

The fits take the offsets by their `terms`, which are independent a priori:

    offset = time_basis @ terms @ contrasts.T

The terms are by move and contrast. The first move is to the start, with an SD of `topic_spread`.
The others are the steps.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .maths import Floats, Ints

MOST_TOPICS = 50  # a bank with more groups is given one curve
_MOST_STEPS = 250  # over all the topics, as a fit's time grows with their cube


class Topics(NamedTuple):
    """A bank's topics. With no `names`, all its items are in one, whose offset is always 0."""

    names: tuple[str, ...]
    of_item: Ints

    @classmethod
    def of(cls, groups: Sequence[str], items: int) -> Self:
        """From each item's content group, if the items have any."""
        number = {name: place for place, name in enumerate(dict.fromkeys(groups))}
        if not 2 <= len(number) <= MOST_TOPICS:
            return cls((), np.zeros(items, np.int64))
        return cls(tuple(number), np.array([number[name] for name in groups]))

    @property
    def size(self) -> int:
        return max(len(self.names), 1)

    @property
    def shares(self) -> Floats:
        """Of the bank's items."""
        return np.bincount(self.of_item) / len(self.of_item)

    @property
    def is_in(self) -> Ints:
        """By item and topic, 1 or 0."""
        return np.eye(self.size, dtype=np.int64)[self.of_item]

    @property
    def share_of_steps(self) -> float:
        """The variance of the mean of the topics' steps, over that of one step."""
        return float(self.shares @ self.shares)

    @property
    def contrasts(self) -> Floats:
        """By topic and contrast: Helmert's orthonormal contrasts, less their means over the items."""
        place = np.arange(1, self.size)
        topic = np.arange(self.size)[:, None]
        helmert = ((topic < place) - place * (topic == place)) / np.sqrt(place * (place + 1))
        return np.asarray(helmert - self.shares @ helmert)

    def time_basis(self, gaps: Floats) -> Floats:
        """By test and move, what a move adds to an offset. `gaps` are the variances of the steps.

        Where there would be too many steps, one is spread evenly over several gaps in a row.
        """
        steps = min(len(gaps), _MOST_STEPS // max(self.size - 1, 1))
        is_in_step = np.eye(steps)[np.arange(len(gaps)) * steps // max(len(gaps), 1)]
        variances = gaps[:, None] * is_in_step
        moves = variances / np.sqrt(variances.sum(axis=0))
        walked = np.vstack([np.zeros(steps), np.cumsum(moves, axis=0)])
        return np.column_stack([np.ones(len(walked)), walked])


class Offsets(NamedTuple):
    """One value of the topics' offsets, for looking up those of some answers."""

    topics: Topics
    values: Floats  # (class, test, topic)
    in_class: Ints  # (student,)

    def at(self, student: Ints, test: Ints, item: Ints) -> Floats:
        return self.values[self.in_class[student], test, self.topics.of_item[item]]

    @classmethod
    def zero(cls, students: int, tests: int, items: int) -> Self:
        return cls(Topics.of((), items), np.zeros((1, tests, 1)), np.zeros(students, np.int64))
