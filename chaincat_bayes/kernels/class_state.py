"""What the fast fit of the hierarchical model keeps of some classes."""

from typing import NamedTuple

from numba.extending import register_jitable

from ..irt.maths import Floats, Ints, Tensor
from .class_effects import EffectsPrior, EffectsSite
from .class_students import Students
from .compiling import INLINED_PART, inlined
from .departures import Discrete

TOLERANCE = 0.02  # on what one more sweep would change in any mean, SD or probability


class Normals(NamedTuple):
    mean: Floats
    sd: Floats


class ClassPrior(NamedTuple):
    effects: EffectsPrior
    walk: Normals  # of the log spread and the log step
    departures: Discrete  # of their share
    consistency: Discrete


class Classes(NamedTuple):
    """The state of some classes, whose students stand one class after another."""

    first_student: Ints  # (class + 1,)
    students: Students
    theta: Normals  # (student, test) given all the answers so far
    matched_at: Normals  # (student, test) the cavity for which each site was last worked out
    departs: Floats  # (student,) the probability
    effects: Normals  # (class, effect), padded like a design
    gain: Normals  # (class, gain)
    rule: Normals  # (class, log spread or log step) the normal that the Gauss-Hermite rule assumes
    learns_practice: Ints  # (class,)
    # What the tests with repeats have said, kept from one fit to the next:
    within_tests: EffectsSite  # with a first axis for the class
    consistency_site: Floats  # (class, shift or precision)


@register_jitable(**INLINED_PART)
def log_site(shift: Tensor, precision: Tensor, x: Tensor) -> Tensor:
    return shift * x - precision * x * x / 2


@inlined
def damping_at(iteration: int) -> float:
    """The share of an update to take. Whole ones usually do, but can overshoot for ever."""
    if iteration < 4:
        return 1.0
    return min(0.5, 10 / iteration)
