"""Classes whose topics differ. They are drawn without the package."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from analyses.students.situations import BANK, answer, paths

WEEKS = np.linspace(0, 1, 9)
TESTS = np.arange(1, 10)[:, None]
TOPIC, NAMES = pd.factorize(BANK["group"])
SHARES = np.bincount(TOPIC) / len(TOPIC)


class Made(NamedTuple):
    in_topics: np.ndarray  # (student, test, topic) the true thetas
    log: pd.DataFrame
    misfit: np.ndarray | float = 0.0  # by item, how far it lies above its topic for this class

    @property
    def theta(self):
        """On the whole bank."""
        return self.in_topics @ SHARES

    def until(self, test):
        return Made(self.in_topics[:, :test], self.log[self.log["test"] <= test], self.misfit)


def _taught(random, theta, ahead, balance=False, misfit=0.0):
    in_topics = theta[..., None] + ahead + np.zeros(len(NAMES))
    by_item = (in_topics - theta[..., None])[..., TOPIC] + misfit
    groups = TOPIC if balance else None
    log = answer(random, theta, cap=3, consistency=0.4, ahead=by_item, groups=groups)
    return Made(in_topics, log, misfit)


def one_dimension(random, students, **design):
    return _taught(random, paths(random, students, WEEKS), 0.0, **design)


def weak_topic(random, students, **design):
    """Nobody learns, and one topic is 1 harder for this class."""
    theta = paths(random, students, WEEKS, gain=0.0, gain_sd=0.2)
    return _taught(random, theta, -1.0 * (NAMES == "Kinds of forces"), **design)


def taught_in_turn(random, students, own_sd=0.0, **design):
    """Each topic has risen by 1.2 at the test given here, but Kinematics by only 0.4."""
    learnt_by = {"Kinematics": 2, "First law": 4, "Second law": 5, "Kinds of forces": 7}
    is_learnt = np.array([learnt_by.get(name, 8) for name in NAMES]) <= TESTS
    theta = paths(random, students, WEEKS, gain=0.0, gain_sd=0.3) - 0.2
    ahead = is_learnt * np.where(NAMES == "Kinematics", 0.4, 1.2)
    own = random.normal(0, own_sd, (students, 1, len(NAMES)))
    return _taught(random, theta, ahead + own, **design)


def forgotten(random, students, **design):
    """All gain steadily. But the First law, taught first, rises by 1 more and then falls by 1.6."""
    course = np.interp(TESTS, [1, 3, 9], [0, 1, -0.6])
    return _taught(
        random, paths(random, students, WEEKS), course * (NAMES == "First law"), **design
    )


def own_strengths(random, students, **design):
    """As `taught_in_turn`, and each student has lasting strengths and weaknesses, with an SD of 0.5."""
    return taught_in_turn(random, students, own_sd=0.5, **design)


def items_misfit(random, students, **design):
    """As `one_dimension`, but each item lies off its topic with an SD of 0.3, as at another school."""
    misfit = pd.Series(random.normal(0, 0.3, len(TOPIC)))
    misfit -= misfit.groupby(TOPIC).transform("mean")
    return one_dimension(random, students, misfit=misfit.to_numpy(), **design)


def two_methods(random, classes=10, size=25):
    """Pre and post. The reformed method gains 0.8 more in one topic, and teachers' emphases differ.

    Gives the log, and the true contrast by topic.
    """
    in_class = np.arange(classes * size) // size
    is_reformed = in_class % 2 == 1
    contrast = 0.8 * (NAMES == "Third law")
    by_class = random.normal(0, 0.15, (classes, 1)) + random.normal(0, 0.3, (classes, len(NAMES)))
    gains = by_class[in_class] + np.outer(is_reformed, contrast)
    ahead = gains[:, None, TOPIC] * np.array([0, 1])[:, None]
    log = answer(random, paths(random, len(in_class), [0, 1]), 30, consistency=0.4, ahead=ahead)
    row = log["student"] - 1
    method = np.where(is_reformed, "reformed", "lecture")
    return log.assign(**{"class": in_class[row] + 1, "method": method[row]}), contrast


SITUATIONS = {
    made.__name__: made
    for made in (one_dimension, weak_topic, taught_in_turn, forgotten, own_strengths, items_misfit)
}
