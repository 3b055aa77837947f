"""Which of a log's empty cells are questions that a student was given, reached and left blank.

Only those can say anything of theta. A table also has empty cells for a booklet that a student did not
get, for the items that an adaptive test did not choose, and for the end of a test that ran out of time.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...data.attendance import Flags
from ...data.log import Answers, Log, stacked
from ...data.responses import MAX_CELLS, MAX_ITEMS
from ...irt.maths import Ints
from ..booklets import booklets_in

_NOT_REACHED = 4  # so many blanks in a row, at the end of a sitting
_FEWEST_STUDENTS = 5  # in a class or booklet that shows by its silence that it lacked an item
_LEAST_BLANK = 0.01  # of a form's cells. Fewer cannot matter
_MOST_BLANK = 0.6
_NEARLY_ALL = 0.8  # of a form's items, which somebody must have answered


def reached_blanks(tests: Sequence[Answers]) -> Ints:
    """By student and test, the items left blank before any run of blanks at the end.

    The `tests` have every row of each sitting in order, and a mark below 0 for a blank.
    """
    asked, marks = stacked(tests)
    is_blank = (asked >= 0) & (marks < 0)
    answers_to_come = np.cumsum(((asked >= 0) & (marks >= 0))[..., ::-1], axis=-1)[..., ::-1]
    at_the_end = is_blank & (answers_to_come == 0)
    not_reached = at_the_end & (at_the_end.sum(axis=-1, keepdims=True) >= _NOT_REACHED)
    return _closed_up(np.where(is_blank & ~not_reached, asked, np.int16(-1)))


def with_blanks_on_forms(log: Log) -> Log:
    """Of `left_blank`, keep those on a form that the student's class and booklet were given."""
    if log.left_blank is None:
        return log
    tests = range(len(log.tests))
    is_kept = np.stack([_on_a_form(log, test, log.left_blank[:, test]) for test in tests], axis=1)
    log = log.without_blanks(~is_kept)
    return log if log.left_blank is None else replace(log, left_blank=_closed_up(log.left_blank))


def _closed_up(items: Ints) -> Ints:
    """With each sitting's padding last, and no more of it than is needed."""
    return np.sort(items)[..., ::-1][..., : (items >= 0).sum(axis=-1).max()].copy()


def _on_a_form(log: Log, test: int, left_blank: Ints) -> Flags:
    """For each of a test's blanks, whether it is to be kept."""
    asked = log.answers[test].asked
    sat = asked[:, 0] >= 0
    items = np.union1d(asked, -1)
    if len(items) > MAX_ITEMS or len(items) * len(asked) > MAX_CELLS:  # no form is so large
        return np.zeros(left_blank.shape, bool)
    students = np.arange(len(asked))[:, None]
    answered = np.zeros((len(asked), len(items)), bool)
    answered[students, np.searchsorted(items, asked)] = asked >= 0
    is_blank = np.isin(left_blank, items[1:]) & sat[:, None]
    if not is_blank.any():
        return is_blank

    booklet = booklets_in(answered[:, 1:], sat, log.background, _FEWEST_STUDENTS)
    groups = pd.DataFrame({"class": log.classes or "", "booklet": booklet}, range(len(asked)))
    group = groups.groupby(list(groups), dropna=False).ngroup().to_numpy()
    was_given = pd.DataFrame(answered).groupby(group).any().to_numpy(copy=True)
    was_given[np.bincount(group, sat) < _FEWEST_STUDENTS] = True
    is_blank &= was_given[group[:, None], np.searchsorted(items, left_blank * is_blank)]
    return is_blank & _look_skipped(answered.sum(axis=1)[sat], is_blank.sum(axis=1)[sat])


def _look_skipped(answers: Ints, blanks: Ints) -> bool:
    """Whether a test's blanks were its students' choice, and enough to matter. Counts are by sitting.

    A test that chose some of its items for each student has one usual length, and nobody answers all.
    """
    given = answers + blanks
    share_blank = blanks.sum() / given.sum()
    has_usual_length = np.bincount(answers[blanks > 0]).max(initial=0) > max(len(answers) / 2, 2)
    somebody_finished = (answers >= _NEARLY_ALL * given).any()
    return bool(
        _LEAST_BLANK <= share_blank <= _MOST_BLANK and somebody_finished and not has_usual_length
    )
