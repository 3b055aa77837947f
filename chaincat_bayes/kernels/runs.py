"""A response matrix, split into short runs of answers that students share.

Five items allow only 32 runs of answers. So each run's likelihood is multiplied out once, and a
student costs one multiplication a run instead of one an answer. A missing answer is in no run.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Ints

BATCH = 6  # factors are always multiplied this many at a time, so that inner loops have no branch


class Runs(NamedTuple):
    """Outcome 2 j is a wrong answer to item j, and outcome 2 j + 1 a right one.

    Short batches are padded with one more outcome, and one more run, whose probability is 1.
    """

    outcomes: Ints  # (run, BATCH)
    batches: Ints  # (batch, BATCH) the runs of one student after another
    first_batch: Ints  # (student + 1,)


def find_runs(marks: Ints) -> Runs:
    """Split a (student, item) matrix of 1, 0 and -1 (missing) into the runs that cost least."""
    candidates = (_runs_of_length(marks, length) for length in (1, *range(3, BATCH + 1)))
    return min(candidates, key=lambda runs: 2 * len(runs.outcomes) + len(runs.batches))


def _runs_of_length(marks: Ints, length: int) -> Runs:
    # A student's answers to a block of items are a number in base 3: missing, wrong or right.
    students, items = marks.shape
    digits = np.pad(marks + 1, ((0, 0), (0, -items % length)))
    powers = 3 ** np.arange(length, dtype=np.int16)
    codes = digits.reshape(students, -1, length) @ powers
    student, block = np.nonzero(codes)
    distinct, run = np.unique(block * 3**length + codes[student, block], return_inverse=True)

    padding_outcome = 2 * items
    run_digits = distinct[:, None] // powers % 3
    item = distinct[:, None] // 3**length * length + np.arange(length)
    outcomes = np.full((len(distinct) + 1, BATCH), padding_outcome)
    outcomes[:-1, :length] = np.where(run_digits, 2 * item + run_digits - 1, padding_outcome)

    padding_run = len(distinct)
    counts = np.bincount(student, minlength=students)
    first_batch = np.cumsum([0, *np.maximum(-(-counts // BATCH), 1)])
    batches = np.full(BATCH * first_batch[-1], padding_run)
    place_in_student = np.arange(len(run)) - (np.cumsum(counts) - counts)[student]
    batches[BATCH * first_batch[student] + place_in_student] = run
    return Runs(*(x.astype(np.uint32) for x in (outcomes, batches.reshape(-1, BATCH), first_batch)))
