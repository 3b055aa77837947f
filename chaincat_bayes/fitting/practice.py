"""Whether a class's answers can tell practice from growth."""

import numpy as np

from ..data.attendance import Flags
from ..data.log import Answers, Log, is_a_form
from ..irt.maths import Ints


class PracticeEvidence:
    """Growth helps with every item, and practice only with those met before.

    So it takes a test with a fair number of repeats, and beside them a tenth or more of items that are
    new to students who have sat a test before. An item of an earlier form is not new to one who
    skipped it. Unless `items_known`, nor does an item count that is new to everybody: it may be easy.
    """

    def __init__(self, in_class: Ints, items: int, items_known: Flags | bool = True) -> None:
        self._in_class = in_class
        self._classes = int(in_class.max()) + 1
        self._has_sat = np.zeros(len(in_class), bool)
        self._has_met = np.zeros((len(in_class), items + 1), bool)  # the last is for no answer
        self._on_a_form = np.zeros((self._classes, items), bool)
        self._is_known = np.full((self._classes, items), items_known)
        self._new: list[Ints] = []  # for each test, by class
        self._repeated: list[Ints] = []

    def _by_item(self, cells: Ints) -> Ints:
        """Counts by class and item, of answers whose cells run through that table."""
        return np.bincount(cells, minlength=self._is_known.size).reshape(self._is_known.shape)

    def add(self, answers: Answers) -> None:
        """Take in the next test."""
        answered = answers.asked >= 0
        students = np.arange(len(answered))[:, None]
        is_repeat = self._has_met[students, answers.asked] & answered
        self._has_met[students, answers.asked] = True
        cell = self._in_class[:, None] * self._is_known.shape[1] + answers.asked
        given = self._by_item(cell[answered])
        first_meetings = self._by_item(cell[answered & ~is_repeat & self._has_sat[:, None]])
        self._new.append((first_meetings * (self._is_known & ~self._on_a_form)).sum(axis=1))
        self._repeated.append(self._by_item(cell[is_repeat]).sum(axis=1))

        in_test = given > 0
        sitters = np.bincount(self._in_class, answered[:, 0])
        is_form = is_a_form(given.sum(axis=1), sitters, in_test.sum(axis=1))
        self._on_a_form |= in_test & is_form[:, None]
        self._is_known |= in_test
        self._has_sat |= answered[:, 0]

    def is_enough(self) -> Flags:
        """For each class, whether its tests so far can tell practice from growth."""
        new = np.array(self._new)
        repeated = np.array(self._repeated)
        has_repeats = repeated > repeated.max(axis=0) / 10
        has_new = new >= (new + repeated) / 10
        return np.asarray((has_repeats & has_new).any(axis=0))


def tells_practice(log: Log, cohort: Ints, items_known: bool) -> bool:
    """Each cohort has its own curve, so only a comparison within one tells practice from growth."""
    evidence = PracticeEvidence(cohort, len(log.items), items_known)
    asked, right = log.stacked().with_blanks(log.left_blank)  # a blank was met, as an answer was
    for test in range(len(log.tests)):
        evidence.add(Answers(asked[:, test], right[:, test]))
    return bool(evidence.is_enough().any())
