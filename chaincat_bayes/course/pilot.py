"""Pilot questions: one in each test, which is stored and never scored."""

import itertools
import re
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..adaptive.stepwise import Sitting
from ..data.bank import Bank
from ..data.errors import listed
from ..data.questions.question import Question
from ..data.text import folded
from ..readers.questions.table import Pilot
from ..store.record import Record


def is_pilots_turn(sitting: Sitting, bank: Bank, random: np.random.Generator) -> bool:
    """With r scored questions to come it has one chance in r + 1, so that each place is as likely.

    A stopping rule leaves r unknown. So the rest of the test is rehearsed, which uses up the sitting.
    """
    estimate = sitting.estimate(0.9)
    chance = bank.probability(random.normal(estimate.theta, estimate.sd, 1))[0]
    to_come = 0
    while (item := sitting.due()) is not None:
        sitting.answer(int(random.random() < chance[item]))
        to_come += 1
    return random.random() < 1 / (to_come + 1)


def next_pilot(record: Record, student: int) -> int:
    """Of those that the student has met least, the one that the class has met least."""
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


def _series(name: str) -> tuple[str, int] | None:
    """K12 is number 12 of the series K."""
    match = re.fullmatch(r"(.*?)(\d+)", name)
    return (match[1], int(match[2])) if match else None


def booklet_labels(scored: Sequence[str], pilots: Sequence[str]) -> dict[str, str]:
    """What the page calls each question of a paper booklet. No label marks out a pilot question.

    Q13 is question 13, unless that would give two items one number. Pilot questions whose names do
    not fit follow the last of a series. With no series to follow, all the questions are numbered.
    """
    labels = {item: re.sub(r"^\D*0*(\d+)$", r"\1", item) for item in (*scored, *pilots)}
    if len({labels[item] for item in scored}) < len(scored):
        labels = {item: item for item in labels}
    last_of: dict[str, int] = {}
    for stem, number in filter(None, (_series(labels[item]) for item in scored)):
        last_of[stem] = max(number, last_of.get(stem, 0))
    places = [_series(labels[item]) for item in pilots]
    do_fit = all(place and place[0] in last_of for place in places)
    if not pilots or (do_fit and len(set(labels.values())) == len(labels)):
        return labels
    if not last_of:
        # The same names always give the same order, which mixes the two kinds.
        mixed = sorted(labels, key=lambda item: zlib.crc32(item.encode()))
        return {item: str(mixed.index(item) + 1) for item in labels}
    for item, stem in zip(pilots, itertools.cycle(last_of)):
        last_of[stem] += 1
        labels[item] = f"{stem}{last_of[stem]}"
    return labels


def pilot_warnings(bank: Bank, scored: Sequence[Question], pilots: Sequence[Pilot]) -> list[str]:
    found = []
    if giveaway := _giveaway(scored, [each.question for each in pilots]):
        found.append(f"Students can tell the pilot questions apart: {giveaway}.")
    names = [each.name for each in pilots]
    labels = booklet_labels(bank.items, names)
    usual = booklet_labels(bank.items, []) | {name: name for name in names}
    questions = [*scored, *(each.question for each in pilots)]
    on_paper = [item for item, question in zip(labels, questions, strict=True) if not question.text]
    if any(
        labels[item] not in (usual[item], re.sub(r"^\D*0*", "", usual[item])) for item in on_paper
    ):
        moved = [f"{item} is {labels[item]}" for item in on_paper if labels[item] != usual[item]]
        found.append(
            f"In the booklet, number the questions as the page does: {listed(moved, len(moved))}."
        )
    groups = set(map(folded, bank.groups))
    if groups and (
        new := {each.group for each in pilots if each.group and folded(each.group) not in groups}
    ):
        found.append(f"The bank has no group {listed(sorted(new))}, which will be a new one.")
    return found
