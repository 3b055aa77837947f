"""The hierarchical model's students, when each test's evidence is a normal curve.

Such a curve, a site, is exp(shift * x - precision * x^2 / 2), where x = own + design . effects. The
effects are those of class_effects.py. For a test with no repeats, x is theta.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats, Tensor
from .class_effects import FIRST_COVARIATE
from .compiling import inlined, kernel
from .lanes import LANES, LanesArray, gather, lanes_array, load, padded, splat, total

USUAL, DEPARTING = 0, 1


class Students(NamedTuple):
    """Their sites may have tests to come. A precision is zero where a test was not sat."""

    precision: Floats  # (student, test)
    shift: Floats
    design: Floats  # (student, test, effect), padded to a multiple of LANES
    covariates: Floats  # (student, covariate)
    departing: Floats  # (student,) how far each counts as one who departs, from 0 to 1
    in_gain: Floats  # (student, gain) each one's weight in each of the class's mean gains


class Blocks(NamedTuple):
    """The same in blocks of LANES students, one to a lane, so that a block is worked on at once."""

    precision: LanesArray  # (block, test)
    shift: LanesArray
    design: LanesArray  # (block, test, effect)
    covariates: LanesArray  # (block, covariate)
    share: LanesArray  # (block, USUAL or DEPARTING) how far each counts as of that kind
    in_gain: LanesArray  # (block, gain)
    student: LanesArray  # (block,) who is in each lane. Spare lanes hold student 0, with no share


@inlined
def curve_column(students: Students | Blocks, test: int) -> int:
    """The effect that is the curve at a test. That test's design has no later column."""
    return int(FIRST_COVARIATE + students.covariates.shape[1] + test)


@inlined
def offset_of(covariates: Floats, effects: Floats, zero: Tensor) -> Tensor:
    """What a student's or a block's covariates add to the curve. `zero` is of the answer's kind."""
    offset = zero
    for k in range(len(covariates)):
        offset += covariates[k] * effects[FIRST_COVARIATE + k]
    return offset


@inlined
def design_times(students: Students, student: int, test: int, effects: Floats) -> float:
    """x less `own`. `effects` is padded like a design."""
    _, tests, width = students.design.shape
    row = (student * tests + test) * width
    sums = splat(0.0)
    for column in range(0, curve_column(students, test) + 1, LANES):
        sums += load(students.design, row + column) * load(effects, column)
    return float(total(sums))


@kernel
def _seating(departing: Floats) -> tuple[Floats, Floats]:
    """Each lane's student, and whether it has one.

    Those who depart at all come first, so that most blocks have only usual students.
    """
    student_in = np.zeros(padded(len(departing)))
    is_taken = np.zeros(len(student_in))
    place = 0
    for wanted in (True, False):
        for student in range(len(departing)):
            if (departing[student] > 0) == wanted:
                student_in[place] = student
                is_taken[place] = 1.0
                place += 1
    return student_in, is_taken


@kernel
def in_blocks(students: Students, tests: int) -> Blocks:
    """With the sites of this many tests."""
    student_in, is_taken = _seating(students.departing)
    count = len(student_in) // LANES
    _, all_tests, width = students.design.shape
    covariates = students.covariates.shape[1]
    gains = students.in_gain.shape[1]
    blocks = Blocks(
        precision=lanes_array((count, tests)),
        shift=lanes_array((count, tests)),
        design=lanes_array((count, tests, curve_column(students, tests))),
        covariates=lanes_array((count, covariates)),
        share=lanes_array((count, 2)),
        in_gain=lanes_array((count, gains)),
        student=lanes_array((count,)),
    )
    for block in range(count):
        student = blocks.student[block] = load(student_in, block * LANES)
        departing = gather(students.departing, student)
        blocks.share[block, DEPARTING] = load(is_taken, block * LANES) * departing
        blocks.share[block, USUAL] = load(is_taken, block * LANES) * (1 - departing)
        for k in range(covariates):
            blocks.covariates[block, k] = gather(students.covariates, student * covariates + k)
        for gain in range(gains):
            blocks.in_gain[block, gain] = gather(students.in_gain, student * gains + gain)
        for test in range(tests):
            site = student * all_tests + test
            blocks.precision[block, test] = gather(students.precision, site)
            blocks.shift[block, test] = gather(students.shift, site)
            for effect in range(curve_column(students, test) + 1):
                blocks.design[block, test, effect] = gather(students.design, site * width + effect)
    return blocks
