"""Synthetic answers with known truth, drawn without the package."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

NODES = np.linspace(-6, 6, 121)


class Items(NamedTuple):
    a: np.ndarray
    b: np.ndarray

    @property
    def names(self) -> list[str]:
        return [f"Q{k + 1}" for k in range(len(self.a))]

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"item": self.names, "a": self.a, "b": self.b})


def some_items(random, count: int) -> Items:
    return Items(random.uniform(0.7, 1.8, count), random.uniform(-1.5, 1.5, count))


def chances(items: Items, theta, harder_by=0.0, guessing=0.0) -> np.ndarray:
    """`harder_by` is in logits."""
    return guessing + (1 - guessing) * expit(items.a * (theta[:, None] - items.b) - harder_by)


def sitting(random, items: Items, theta, harder_by=0.0, guessing=0.0) -> pd.DataFrame:
    chance = chances(items, theta, harder_by, guessing)
    return pd.DataFrame((random.random(chance.shape) < chance).astype(int), columns=items.names)


def two_cohorts(random, harder_by=(), gap=0.5, each=500, guessing=0.0) -> pd.DataFrame:
    """Twenty items, of which the first few are so much harder for the cohort `focal`."""
    items = some_items(random, 20)
    shifts = np.pad(np.array(harder_by, float), (0, 20 - len(harder_by)))
    reference = sitting(random, items, random.normal(0, 1, each), guessing=guessing)
    focal = sitting(random, items, random.normal(gap, 1, each), shifts, guessing)
    both = [reference.assign(cohort="reference"), focal.assign(cohort="focal")]
    return pd.concat(both, ignore_index=True)


def stronger_cohort(random, students=1000, drift=(0.6, 0.6)) -> tuple[pd.DataFrame, Items]:
    """N(0.8, 0.8) students on 20 anchors and 10 new items. The first anchors' b have drifted."""
    items = some_items(random, 30)
    items.b[20:] += 0.8
    harder_by = items.a * np.pad(drift, (0, 30 - len(drift)))
    return sitting(random, items, random.normal(0.8, 0.8, students), harder_by), items


def pre_and_post(
    random, students=500, easier_by=(), gain=0.8, consistency=0.4, guessing=0.0
) -> list[pd.DataFrame]:
    """One form twice. The first few items are so many logits easier the second time."""
    items = some_items(random, 20)
    start = random.normal(-0.4, 0.9, students)
    shifts = -np.pad(np.array(easier_by, float), (0, 20 - len(easier_by)))
    leaning = random.normal(size=(students, 20))
    tests = []
    for theta, harder_by in [(start, 0.0), (start + random.normal(gain, 0.4, students), shifts)]:
        fresh = random.normal(size=leaning.shape)
        luck = ndtr(consistency**0.5 * leaning + (1 - consistency) ** 0.5 * fresh)
        marks = (luck < chances(items, theta, harder_by, guessing)).astype(int)
        tests.append(pd.DataFrame(marks, range(1, students + 1), items.names).rename_axis("id"))
    return tests


def adaptive_once(random, items: Items, students=1000, length=10, twin=None) -> pd.DataFrame:
    """Each next item is the most informative. An item's `twin` gets the same answer half the time."""
    theta = random.normal(size=students)
    answers = sitting(random, items, theta).to_numpy(copy=True)
    if twin:
        copies = random.random(students) < 0.5
        answers[copies, twin[1]] = answers[copies, twin[0]]
    who = np.arange(students)
    given = np.zeros(answers.shape, bool)
    belief = np.tile(np.exp(-(NODES**2) / 2), (students, 1))
    for _ in range(length):
        belief /= belief.sum(axis=1, keepdims=True)
        chance = chances(items, belief @ NODES)
        item = np.where(given, -1, items.a**2 * chance * (1 - chance)).argmax(axis=1)
        given[who, item] = True
        curve = chances(items, NODES).T[item]
        belief *= np.where(answers[who, item, None], curve, 1 - curve)
    return pd.DataFrame(answers, columns=items.names).where(given)


def sit_course(random, course, items: Items, consistency=0.4, practice=0.15) -> None:
    """Every student sits every test of a `cc.Course`, whose keys are all A. They gain 0.8 in all."""
    students = course.students
    tests = course.design.tests
    start = random.normal(-0.4, 0.9, (len(students), 1))
    theta = start + random.normal(0.8, 0.4, start.shape) * np.linspace(0, 1, tests)
    leaning = random.normal(size=(len(students), len(items.a)))
    has_met = np.zeros(leaning.shape, bool)
    for test in range(tests):
        course.open(str(np.datetime64("2026-01-05") + np.timedelta64(test, "W")))
        for who, student in enumerate(students):
            while due := course.next_item(student):
                item = items.names.index(due.item)
                luck = (
                    consistency**0.5 * leaning[who, item]
                    + (1 - consistency) ** 0.5 * random.normal()
                )
                helped = theta[who, test] + practice * has_met[who, item]
                has_met[who, item] = True
                is_right = ndtr(luck) < expit(items.a[item] * (helped - items.b[item]))
                course.answer(student, due, "A" if is_right else random.choice(["B", "C", "D"]))
        course.close()
