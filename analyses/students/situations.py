"""Synthetic classes with known truth. They are drawn without the package, to check it independently.

Each situation gives the true thetas, by student and test, and a log on the bank `fci-standin`.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import chaincat_bayes as cc

BANK = cc.read_bank("fci-standin").to_frame()
A, B = BANK["a"].to_numpy(), BANK["b"].to_numpy()
NODES = np.linspace(-6, 6, 121)


def paths(random, students, shape, gain=0.8, gain_sd=0.4):
    """True thetas by student and test. `shape` is the share of the gain made by each test."""
    start = random.normal(-0.4, 0.9, (students, 1))
    return start + random.normal(gain, gain_sd, (students, 1)) * np.asarray(shape)


def answer(
    random,
    theta,
    length=5,
    cap=99,
    consistency=0.0,
    practice=0.0,
    recall=None,
    guessing=0.0,
    ahead=0.0,
    groups=None,
):
    """A log of maximum-information tests. A first meeting with an item is exactly the bank's curve,
    above a lower asymptote of `guessing`, which may be by item.

    `recall(last_mark, tests_since)` is the probability of simply giving the last answer again.
    `ahead` is what an item's topic adds to theta, by student, test and item. Given the items' `groups`,
    no group is asked twice in a test.
    """
    students, tests = theta.shape
    ahead = np.broadcast_to(ahead, (students, tests, len(A)))
    who, rows = np.arange(students), []
    leaning, uses = random.normal(size=(students, len(A))), np.zeros((students, len(A)), int)
    last_mark, last_test = np.zeros(uses.shape, bool), np.zeros(uses.shape, int)
    belief, blur = np.exp(-(NODES**2) / 2), np.exp(-((NODES[:, None] - NODES) ** 2) / 0.18)
    belief = np.tile(belief, (students, 1))
    for test in range(tests):
        barred = uses >= cap
        for position in range(length):
            belief /= belief.sum(axis=1, keepdims=True)
            chance = expit(A * ((belief @ NODES)[:, None] - B))
            item = np.where(barred, -1, A**2 * chance * (1 - chance)).argmax(axis=1)
            lasting, fresh = leaning[who, item], random.normal(size=students)
            luck = ndtr(consistency**0.5 * lasting + (1 - consistency) ** 0.5 * fresh)
            helped = theta[:, test] + ahead[who, test, item] + practice * (uses[who, item] > 0)
            floor = np.broadcast_to(guessing, len(A))[item]
            right = luck < floor + (1 - floor) * expit(A[item] * (helped - B[item]))
            if recall:
                before = last_mark[who, item]
                copies = random.random(students) < recall(before, test - last_test[who, item])
                right = np.where(copies & (uses[who, item] > 0), before, right)
                last_mark[who, item], last_test[who, item] = right, test
            curve = expit(A[item, None] * (NODES - B[item, None]))
            belief *= np.where(right[:, None], curve, 1 - curve)
            barred[who, item], uses[who, item] = True, uses[who, item] + 1
            if groups is not None:
                barred |= groups == groups[item, None]
            columns = {"student": who + 1, "test": test + 1, "position": position + 1}
            columns |= {"item": BANK["item"].to_numpy()[item], "response": right.astype(int)}
            rows.append(pd.DataFrame(columns))
        belief = belief @ blur
    return pd.concat(rows).sort_values(["student", "test", "position"], ignore_index=True)


def repeats(random):
    theta = paths(random, 400, np.linspace(0, 1, 9))
    return theta, answer(random, theta, consistency=0.5)


def practice_only(random):
    theta = paths(random, 400, np.linspace(0, 1, 9), gain=0.0, gain_sd=0.2)
    return theta, answer(random, theta, cap=3, consistency=0.4, practice=0.4)


def volunteers(random):
    theta = paths(random, 300, [0, 1], gain_sd=0.6)
    log, stays = answer(random, theta, 30), random.random(300) < expit(2 * (theta[:, 1] - 1))
    return theta, log[(log["test"] == 1) | stays[log["student"] - 1]]


def one_falls(random):
    theta = paths(random, 200, np.linspace(0, 1, 9))
    theta[:10] = np.linspace(1, -1.5, 9)
    return theta, answer(random, theta, cap=2)


def last_test_rushed(random):
    theta = paths(random, 200, np.linspace(0, 1, 9))
    log = answer(random, theta, cap=2)
    rushed = (log["student"] <= 40) & (log["test"] == 9)
    seconds = np.where(rushed, random.uniform(1, 3, len(log)), random.lognormal(3.6, 0.5, len(log)))
    guess = (random.random(len(log)) < 0.2).astype(int)
    return theta, log.assign(response=log["response"].mask(rushed, guess), rt=seconds.round(1))
