"""The hierarchical model's students, when each test's evidence is a normal curve.

Such a curve, a site, is exp(shift * x - precision * x^2 / 2), where x = own + design . effects. The
effects are those of class_effects.py. For a test with no repeats, x is theta.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from .class_effects import FIRST_COVARIATE
from .compiling import inlined, kernel, not_inlined
from .lanes import LANES, LanesArray, clip, gather, lanes_array, load, padded, ramp, splat, total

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
    """The same in blocks of LANES students, one to a lane. Each step is taken for all the blocks."""

    precision: LanesArray  # (test, block)
    shift: LanesArray
    design: LanesArray  # (test, effect, block)
    covariates: LanesArray  # (covariate, block)
    share: LanesArray  # (USUAL or DEPARTING, block) how far each counts as of that kind
    in_gain: LanesArray  # (gain, block)
    student: LanesArray  # (block,) who is in each lane. Spare lanes hold student 0, with no share
    in_use: tuple[int, int]  # by kind, how many of the first blocks have any share of it


@inlined
def curve_column(students: Students, test: int) -> int:
    """The effect that is the curve at a test. That test's design has no later column."""
    return int(FIRST_COVARIATE + students.covariates.shape[1] + test)


@inlined
def effects_at(blocks: Blocks, test: int) -> int:
    """How many effects a test's design has: up to its `curve_column`."""
    return int(FIRST_COVARIATE + len(blocks.covariates) + test + 1)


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
def in_blocks(students: Students, tests: int) -> Blocks:
    """With the sites of this many tests. Those who depart at all come first, in a few blocks."""
    size = len(students.departing)
    student_in = np.zeros(padded(size))
    departing = 0
    usual = size
    for student in range(size):
        if students.departing[student] > 0:
            student_in[departing] = student
            departing += 1
        else:
            usual -= 1
            student_in[usual] = student
    count = padded(size) // LANES
    covariates = students.covariates.shape[1]
    gains = students.in_gain.shape[1]
    blocks = Blocks(
        precision=lanes_array((tests, count)),
        shift=lanes_array((tests, count)),
        design=lanes_array((tests, curve_column(students, tests), count)),
        covariates=lanes_array((covariates, count)),
        share=lanes_array((2, count)),
        in_gain=lanes_array((gains, count)),
        student=lanes_array((count,)),
        in_use=(count, padded(departing) // LANES),
    )
    _fill_blocks(students, student_in, blocks)
    return blocks


@not_inlined
def _fill_blocks(students: Students, student_in: Floats, blocks: Blocks) -> None:
    size, all_tests, width = students.design.shape
    tests, count = blocks.shift.shape
    covariates = len(blocks.covariates)
    gains = len(blocks.in_gain)
    for block in range(count):
        seated = blocks.student[block] = load(student_in, block * LANES)
        is_taken = clip(size - block * LANES - ramp(), 0.0, 1.0)
        blocks.share[DEPARTING, block] = is_taken * gather(students.departing, seated, 0)
        blocks.share[USUAL, block] = is_taken - blocks.share[DEPARTING, block]
        for k in range(covariates):
            blocks.covariates[k, block] = gather(students.covariates, seated * covariates, k)
        for gain in range(gains):
            blocks.in_gain[gain, block] = gather(students.in_gain, seated * gains, gain)
        for test in range(tests):
            blocks.precision[test, block] = gather(students.precision, seated * all_tests, test)
            blocks.shift[test, block] = gather(students.shift, seated * all_tests, test)
            for effect in range(curve_column(students, test) + 1):
                design = gather(
                    students.design, seated * (all_tests * width), test * width + effect
                )
                blocks.design[test, effect, block] = design
