"""Pilot questions: one in each test, which is stored and never scored."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..data.bank import Bank
from ..data.course_record import Record
from ..data.errors import listed
from ..data.question import Question
from ..data.text import folded
from ..readers.questions import Pilot


def pilot_place(seed: int, student: int, test: int, length: int) -> int:
    """How many scored questions come before it. Each place is as likely, so none gives it away."""
    return int(np.random.default_rng([seed, student, test]).integers(length + 1))


def next_pilot(record: Record, student: int) -> int:
    """Of those that the student has met least, the one that the class has."""
    by_student = Counter(record.pilots_shown_to(student).values())
    by_class = record.times_pilots_shown()
    return min(by_class, key=lambda item: (by_student[item], by_class[item]))


def _giveaway(scored: Sequence[Question], pilots: Sequence[Question]) -> str:
    """What marks out some pilot questions from all the scored ones; or the empty text."""
    if {bool(question.text) for question in pilots} - {bool(question.text) for question in scored}:
        return "one kind has its text on the page, and the other in a booklet"
    if {tuple(question.choices) for question in pilots} - {tuple(each.choices) for each in scored}:
        return "no scored question has the same number of choices, with the same labels"
    return ""


def booklet_labels(scored: Sequence[str], pilots: Sequence[str]) -> dict[str, str]:
    """Q13 is question 13 of a paper booklet, unless that would give two items one number.

    Pilot questions with no such number of their own follow the last, so that no name marks them out.
    """
    labels = {item: re.sub(r"^\D*0*(\d+)$", r"\1", item) for item in (*scored, *pilots)}
    numbers = [labels[item] for item in scored]
    if len(set(numbers)) < len(numbers):
        return {item: item for item in labels}
    are_own = len(set(labels.values())) == len(labels) and all(map(str.isdecimal, labels.values()))
    if are_own or not all(map(str.isdecimal, numbers)):
        return labels | {item: item for item in pilots if not are_own}
    return labels | {item: str(k) for k, item in enumerate(pilots, max(map(int, numbers)) + 1)}


def pilot_warnings(bank: Bank, scored: Sequence[Question], pilots: Sequence[Pilot]) -> list[str]:
    found = []
    if giveaway := _giveaway(scored, [each.question for each in pilots]):
        found.append(f"Students can tell the pilot questions apart: {giveaway}.")
    labels = booklet_labels(bank.items, [each.name for each in pilots])
    on_paper = [each.name for each in pilots if not each.question.text]
    if moved := [
        f"{name} is {labels[name]}" for name in on_paper if not name.endswith(labels[name])
    ]:
        found.append(
            f"In the booklet, number the pilot questions as the page does: {listed(moved, 40)}."
        )
    groups = set(map(folded, bank.groups))
    if groups and (
        new := {each.group for each in pilots if each.group and folded(each.group) not in groups}
    ):
        found.append(f"The bank has no group {listed(sorted(new))}, which will be a new one.")
    return found
