"""Pilot questions: one in each test, which is stored and never scored."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..data.course_record import Record
from ..data.question import Question


def pilot_place(seed: int, student: int, test: int, length: int) -> int:
    """How many scored questions come before it. Each place is as likely, so none gives it away."""
    return int(np.random.default_rng([seed, student, test]).integers(length + 1))


def next_pilot(record: Record, student: int) -> int:
    """Of those that the student has met least, the one that the class has."""
    by_student = Counter(record.pilots_shown_to(student).values())
    by_class = record.times_pilots_shown()
    return min(by_class, key=lambda item: (by_student[item], by_class[item]))


def pilot_giveaway(scored: Sequence[Question], pilots: Sequence[Question]) -> str:
    """What marks out some pilot questions from all the scored ones; or the empty text."""
    if {bool(question.text) for question in pilots} - {bool(question.text) for question in scored}:
        return "one kind has its text on the page, and the other in a booklet"
    if {tuple(question.choices) for question in pilots} - {tuple(each.choices) for each in scored}:
        return "no scored question has the same number of choices, with the same labels"
    return ""
