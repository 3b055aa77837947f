"""Random numbers that depend only on who draws them and what for.

A draw is a hash (SplitMix64's) of a student's key, a test and a slot. No state is carried, so the
order of work and the number of threads cannot matter, and two designs that put the same item to
the same simulee in the same test get the same answer.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from ...irt.maths import Floats, Ints
from ..jit.compiling import inlined, kernel

type Keys = NDArray[np.uint64]

# An answer's slot is its item. Other choices count from these.
ABSENCE_SLOT = 1 << 20
LEANING_SLOTS = 1 << 21
GROUP_SLOTS = 1 << 24
MERIT_SLOTS = 1 << 28
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

# The normal distribution as tables, which are several times as quick as its functions.
_QUANTILES = np.array([NormalDist().inv_cdf((k + 0.5) / 4096) for k in range(4096)])
_CDF_NODES = np.linspace(-6, 6, 1201)
_CDF = np.array([NormalDist().cdf(z) for z in _CDF_NODES])


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def student_keys(root: np.uint64, start: int, stop: int) -> Keys:
    """The keys of the students numbered from `start` up to `stop`."""
    keys = np.empty(stop - start, np.uint64)
    for student in range(start, stop):
        keys[student - start] = _mix(root + np.uint64(student + 1) * _GOLDEN)
    return keys


@inlined
def uniform(key: np.uint64, test: int, slot: int) -> float:
    """A number in [0, 1)."""
    bits = _mix(key + np.uint64((test << 32) + slot + 1) * _GOLDEN)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@kernel
def uniforms(keys: Keys, test: int, slots: Ints) -> Floats:
    """One number for each student, from a slot of their own."""
    numbers = np.empty(len(keys))
    for student in range(len(keys)):
        numbers[student] = uniform(keys[student], test, slots[student])
    return numbers


@inlined
def luck(key: np.uint64, test: int, item: int, consistency: float) -> float:
    """A uniform number: the answer is right if it is below P(right). See irt/repeats.py."""
    fresh = uniform(key, test, item)
    if consistency == 0:
        return fresh
    noise = _QUANTILES[np.uint64(fresh * len(_QUANTILES))]
    leaning = _QUANTILES[np.uint64(uniform(key, 0, LEANING_SLOTS + item) * len(_QUANTILES))]
    z = np.sqrt(consistency) * leaning + np.sqrt(1 - consistency) * noise
    position = (z - _CDF_NODES[0]) * (1 / (_CDF_NODES[1] - _CDF_NODES[0]))
    node = int(position)
    below = _CDF[np.uint64(node)]
    return float(below + (position - node) * (_CDF[np.uint64(node + 1)] - below))


@kernel
def lucks(keys: Keys, test: int, items: Ints, consistency: float) -> Floats:
    """One for each student, with an item of their own."""
    numbers = np.empty(len(keys))
    for student in range(len(keys)):
        numbers[student] = luck(keys[student], test, items[student], consistency)
    return numbers
