"""Classes that guess, skip questions or catch up. They are drawn without the package."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from analyses.students.situations import BANK, A, B, answer, paths

WEEKS = np.linspace(0, 1, 9)


class Made(NamedTuple):
    theta: np.ndarray  # (student, test)
    log: pd.DataFrame
    sample: pd.DataFrame | None = None  # to calibrate its bank on; or else it has the true one
    guessing: np.ndarray | float = 0.0


def chance(theta, guessing=0.0):
    """P(right), with a last axis for the items."""
    return guessing + (1 - guessing) * expit(A * (theta[..., None] - B))


def one_sitting(random, students, guessing=0.0):
    right = chance(random.standard_normal(students), guessing)
    return pd.DataFrame((random.random(right.shape) < right).astype(int), columns=BANK["item"])


def low_and_guessing(random, by_item=False, consistency=0.4):
    guessing = random.uniform(0.08, 0.32, len(A)) if by_item else 0.2
    theta = paths(random, 200, WEEKS, gain=1.0) - 0.9
    log = answer(random, theta, cap=3, consistency=consistency, guessing=guessing)
    return Made(theta, log, one_sitting(random, 1000, guessing), guessing)


def small_bank(random):
    theta = paths(random, 200, WEEKS)
    return Made(theta, answer(random, theta, cap=3, consistency=0.4), one_sitting(random, 100))


def pre_and_post(random, theta, consistency=0.4, guessing=0.0):
    """Everybody is given all 30 items, each in an order of their own."""
    log = answer(random, theta, 30, consistency=consistency, guessing=guessing)
    return log.drop(columns="position")


def blanked(log, is_blank):
    return log.assign(response=log["response"].astype("Int64").mask(is_blank))


def leaves_blanks(random, students=300, consistency=0.4):
    """A quarter of the wrong answers are left out before teaching, and a twentieth after it."""
    theta = paths(random, students, [0, 1])
    log = pre_and_post(random, theta, consistency)
    rate = np.where(log["test"] == 1, 0.25, 0.05) * (log["response"] == 0)
    return Made(theta, blanked(log, random.random(len(log)) < rate))


def blanks_at_random(random, students=300):
    theta = paths(random, students, [0, 1])
    log = pre_and_post(random, theta)
    return Made(
        theta, blanked(log, random.random(len(log)) < np.where(log["test"] == 1, 0.12, 0.03))
    )


def habits_of_blanks(random, students=300):
    """Half never skip, the rest differ widely in how often, and a tenth run out of time."""
    theta = paths(random, students, [0, 1])
    log = pre_and_post(random, theta).sample(frac=1, random_state=random)
    student = log["student"] - 1
    habit = random.uniform(0, 0.8, students) * (random.random(students) < 0.5)
    rate = habit[student] * np.where(log["test"] == 1, 1, 0.3) * np.where(log["response"], 0.1, 1)
    reached = np.where(
        random.random((students, 2)) < 0.1, random.integers(15, 30, (students, 2)), 30
    )
    is_late = log.groupby(["student", "test"]).cumcount() >= reached[student, log["test"] - 1]
    log = blanked(log, is_late | (random.random(len(log)) < rate))
    return Made(theta, log.sort_values(["student", "test"], kind="stable"))


def skips_or_guesses(random, students=300):
    """Of what they do not know, they leave out 30% and later 5%. A fifth of their guesses are right."""
    theta = paths(random, students, [0, 1])
    log = pre_and_post(random, theta)
    knows = log["response"] == 1
    is_blank = ~knows & (random.random(len(log)) < np.where(log["test"] == 1, 0.3, 0.05))
    log["response"] = knows | (random.random(len(log)) < 0.2)
    return Made(theta, blanked(log, is_blank), guessing=0.2)


def _skipping(random, students, logit):
    """`logit` of a blank is a function of a table with a row for each answer."""
    theta = paths(random, students, [0, 1])
    log = pre_and_post(random, theta)
    student = log["student"] - 1
    item = pd.Index(BANK["item"]).get_indexer(log["item"])
    answers = log.assign(
        theta=theta[student, log["test"] - 1],
        b=B[item],
        habit=random.normal(size=students)[student],
        quirk=random.normal(size=len(B))[item],
    )
    rate = expit(logit(answers) - 1.4 * (log["test"] == 2))
    return Made(theta, blanked(log, random.random(len(log)) < rate))


def skips_hard_items(random, students=300):
    """Whether or not they know the answer."""
    return _skipping(random, students, lambda x: -2.3 + 0.9 * x.b)


def the_weak_skip(random, students=300):
    """Any question, whether or not they know its answer."""
    return _skipping(random, students, lambda x: -2.7 - x.theta)


def skips_for_every_reason(random, students=300):
    def logit(x):
        return -3.5 + 1.8 * (x.response == 0) + 0.4 * (x.b - x.theta + x.quirk) + 1.3 * x.habit

    return _skipping(random, students, logit)


def gains_vary(random, students=300, consistency=0.5):
    theta = paths(random, students, [0, 1], gain_sd=0.7)
    return Made(theta, pre_and_post(random, theta, consistency))


def weak_catch_up(random, students=300, consistency=0.4):
    theta = paths(random, students, [0, 1], gain_sd=0.25)
    theta[:, 1] -= 0.35 * (theta[:, 0] + 0.4)
    return Made(theta, pre_and_post(random, theta, consistency))


def start_apart(random, students=400):
    """Two methods gain alike, but one's students start 1 lower. A fifth of guesses are right."""
    is_behind = np.arange(students) % 2 == 0
    theta = paths(random, students, [0, 1]) - np.where(is_behind, 0.7, -0.3)[:, None]
    log = pre_and_post(random, theta, guessing=0.2)
    log["method"] = np.where(is_behind, "behind", "ahead")[log["student"] - 1]
    return Made(theta, log, one_sitting(random, 1000, 0.2), 0.2)


SITUATIONS = {
    "low_and_guessing": low_and_guessing,
    "leaves_blanks": leaves_blanks,
    "small_bank": small_bank,
    "gains_vary": gains_vary,
    "weak_catch_up": weak_catch_up,
    "asymptotes by item": partial(low_and_guessing, by_item=True),
    "blanks at random": blanks_at_random,
    "habits of blanks": habits_of_blanks,
    "skips or guesses": skips_or_guesses,
    "skips hard items": skips_hard_items,
    "the weak skip": the_weak_skip,
    "skips for every reason": skips_for_every_reason,
    "gains_vary at 0.8": partial(gains_vary, consistency=0.8),
    "low_and_guessing at 0.8": partial(low_and_guessing, consistency=0.8),
}
