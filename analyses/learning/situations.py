"""Classes whose questions nobody has calibrated. They are drawn, and answer, without the package."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from analyses.students.situations import paths

CHOICES = 4
TOPICS = 5
WEEKS = np.linspace(0, 1, 9)


class Questions(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    wrong_shares: np.ndarray  # by item and wrong option. Option 0 is the right one
    key: np.ndarray  # the option that is marked right

    @classmethod
    def drawn(
        cls, random, count=60, guessing=0.0, miskeyed=0, flat=0, mean_b=0.0, harder_by_topic=0.0
    ):
        """The miskeyed come first, and then the flat. One wrong option often draws most."""
        a = random.lognormal(np.log(1.3), 0.3, count)
        a[miskeyed : miskeyed + flat] = 0.0
        key = 1 * (np.arange(count) < miskeyed)
        shares = random.dirichlet(np.full(CHOICES - 1, 1.5), count)
        b = random.normal(mean_b, 1, count) + harder_by_topic * (np.arange(count) % TOPICS - 2)
        return cls(a, b, np.full(count, guessing), shares, key)

    @property
    def names(self):
        return [f"Q{k + 1}" for k in range(len(self.a))]

    @property
    def groups(self):
        return [f"Topic {k % TOPICS + 1}" for k in range(len(self.a))]


@dataclass
class Students:
    random: np.random.Generator
    questions: Questions
    count: int
    consistency: float = 0.0
    practice: float = 0.0
    absence: float = 0.0
    in_turn: bool = False  # whether all the gain comes a topic at a time

    def __post_init__(self):
        random = self.random
        self.own = paths(random, self.count, WEEKS, gain=0.0 if self.in_turn else 0.8)
        self.own[:, 1:] += np.cumsum(random.normal(0, 0.08, (self.count, len(WEEKS) - 1)), axis=1)
        topic = np.arange(len(self.questions.a)) % TOPICS
        self.ahead = self.in_turn * 1.0 * (np.arange(len(WEEKS))[:, None] > 1.5 * topic + 0.5)
        self.theta = self.own + self.ahead.mean(axis=1)
        self.is_present = random.random(self.theta.shape) >= self.absence
        self._leaning = random.normal(size=(self.count, len(topic)))
        self._has_met = np.zeros(self._leaning.shape, bool)

    def choose(self, student, test, item):
        """The options that these students choose."""
        a, b, c, wrong_shares, _ = (values[item] for values in self.questions)
        theta = self.own[student, test] + self.ahead[test, item]
        theta = theta + self.practice * self._has_met[student, item]
        self._has_met[student, item] = True
        fresh = self.random.normal(size=np.shape(item))
        lasting = self._leaning[student, item]
        luck = ndtr(self.consistency**0.5 * lasting + (1 - self.consistency) ** 0.5 * fresh)
        draw = self.random.random((*np.shape(item), 1))
        wrong = 1 + (draw > np.cumsum(wrong_shares, axis=-1)[..., :-1]).sum(axis=-1)
        return np.where(luck < c + (1 - c) * expit(a * (theta - b)), 0, wrong)

    def on_own_scale(self, theta):
        """Where this class had a mean of 0 and an SD of 1 at its first test."""
        return (theta - self.theta[:, 0].mean()) / self.theta[:, 0].std()


REPEATS = {"consistency": 0.4, "practice": 0.15}
STARTS = {"starts": {f"Topic {topic + 1}": 1 + 2 * topic for topic in range(TOPICS)}}
# Each has the options of its questions, of its students and of its design.
SITUATIONS = {
    "no_repeats": ({}, {"count": 80}, {"max_exposure": 1}),
    "no_repeats_30": ({}, {"count": 30}, {"max_exposure": 1}),
    "repeats": ({}, {"count": 80, **REPEATS}, {}),
    "repeats_30": ({}, {"count": 30, **REPEATS}, {}),
    "guessing": ({"guessing": 0.2}, {"count": 80, **REPEATS}, {}),
    "thirty_items": ({"count": 30}, {"count": 80, **REPEATS}, {}),
    "fifth_absent": ({}, {"count": 80, "absence": 0.2, **REPEATS}, {}),
    "class_of_12": ({}, {"count": 12, **REPEATS}, {}),
    "all_at_once": ({"count": 30, "guessing": 0.2}, {"count": 12, "absence": 0.2, **REPEATS}, {}),
    "taught_in_turn": ({}, {"count": 80, "in_turn": True, **REPEATS}, {}),
    "harder_later": ({"harder_by_topic": 0.5, "guessing": 0.2}, {"count": 80, **REPEATS}, STARTS),
    "easy_pool": ({"mean_b": -1.5, "guessing": 0.2}, {"count": 80, **REPEATS}, {}),
    "hard_pool": ({"mean_b": 1.5, "guessing": 0.2}, {"count": 80, **REPEATS}, {}),
    "faulty": ({"miskeyed": 1, "flat": 1, "guessing": 0.15}, {"count": 80, **REPEATS}, {}),
}
