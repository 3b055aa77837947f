"""Which topics a student is told to work on.

The class must be behind in a topic, and the student's own latest answers in it must fall short of their
level. Those answers count only in blocks of three items or more, and by how many were right. A block
that is all wrong counts as if one were right, and the other way round. So whatever a student is told,
each of their marks could have been either.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..checks.reteach import UNNAMED
from ..data.bank import Bank
from ..irt.maths import Floats
from ..irt.topics import Topics

FEWEST_CLASSMATES = 10  # at a test; among fewer, one student's mark could move the offsets visibly
_MOST_NAMED = 2
_LEAST_BEHIND = 0.25  # of the class in a topic, in theta
_SURE_Z = 1.645  # and in that offset's posterior SDs
_FEWEST_IN_A_BLOCK = 3
_LATEST_BLOCKS = 2

type SatTest = tuple[float, Sequence[tuple[int, int]]]  # the theta shown, and each (item, mark)


class Advice(NamedTuple):
    test: int  # that it is as of, from 1
    topics: list[str]


def _surplus(bank: Bank, is_in_topic: Sequence[bool], tests: Sequence[SatTest]) -> float:
    """Right answers in the latest blocks, less those that the student's thetas lead one to expect."""
    by_block = []
    block: list[tuple[int, int, float]] = []  # each answer's item, mark and chance
    for theta, answers in tests:
        block += [
            (item, mark, bank.model[item].probability(theta))
            for item, mark in answers
            if is_in_topic[item]
        ]
        if len({item for item, _, _ in block}) >= _FEWEST_IN_A_BLOCK:
            _, marks, chances = np.transpose(block)
            counted = np.clip(sum(marks), 1, len(marks) - 1)
            # The expectation is of that same count, or all right on easy items would fall short.
            expected = chances.sum() + np.prod(1 - chances) - np.prod(chances)
            by_block.append(counted - expected)
            block = []
    return float(sum(by_block[-_LATEST_BLOCKS:]))


def topics_to_work_on(
    bank: Bank, offsets: Floats, offsets_sd: Floats, tests: Sequence[SatTest]
) -> list[str]:
    """At most two, with the class's weakest first. The `offsets` are the class's, by topic."""
    topics = Topics.of(bank.groups, len(bank))
    is_behind = offsets < -np.maximum(_LEAST_BEHIND, _SURE_Z * offsets_sd)
    named = [
        topics.names[topic]
        for topic in np.argsort(offsets)
        if is_behind[topic] and _surplus(bank, topics.of_item == topic, tests) < 0
    ]
    return [name for name in named if name not in UNNAMED][:_MOST_NAMED]
