"""A course of made-up sums and simulated students, to try the page on."""

import datetime
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.bank import STANDIN
from ..readers.banks.bank import read_bank
from ..studies.scenarios import classroom
from .course import Course

WEEKS_PAST = 4


def demo_course(path: Path, students: int = 24, seed: int = 1) -> Course:
    """Four simulated weeks, with the fifth test open."""
    bank = read_bank(STANDIN)
    random = np.random.default_rng(seed)
    rows = []
    for item, b in zip(bank.items, bank.b, strict=True):
        x = int(14 + 6 * b + random.integers(4))
        y = int(random.integers(3, 9))
        key = random.integers(4)
        choices = "|".join(str(x * y + y * (k - key)) for k in range(4))
        rows.append((item, "ABCD"[key], f"What is {x} \N{MULTIPLICATION SIGN} {y}?", choices))
    questions = pd.DataFrame(rows, columns=["item", "key", "text", "choices"])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the page itself says so
        course = Course.create(
            path, bank, questions, title="Demo course", balance=True, max_exposure="auto", seed=seed
        )
    course.enrol([f"simulated-{number + 1:02}" for number in range(students)])
    chances = bank.probability(classroom(random, students, course.design.tests))
    for week in range(WEEKS_PAST):
        course.open(datetime.date.today() - datetime.timedelta(weeks=WEEKS_PAST - week))
        for number, student in enumerate(course.students):
            present = number == 0 or random.random() > 0.1
            while present and (due := course.next_item(student)):
                place = bank.items.index(str(due.item))
                miss = int(random.random() > chances[number, week, place])
                course.answer(student, due, "ABCD"["ABCD".index(rows[place][1]) - miss])
        course.close()
    course.open()
    return course
