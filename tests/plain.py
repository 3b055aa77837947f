"""Slow, plainly right twins of the kernels, and made-up data. They share no code with the package."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import BeautifulSoup
from scipy.special import expit, log_expit, logsumexp

import chaincat_bayes as cc

AWKWARD = Path(__file__).parent / "files/awkward"
REFERENCE = Path(__file__).parent / "files/reference"


def random_bank(seed, size, guessing=False, groups=0):
    random = np.random.default_rng(seed)
    return cc.Bank(
        [f"i{k}" for k in range(size)],
        a=random.uniform(0.4, 2.8, size),
        b=random.normal(0, 1.3, size),
        c=random.uniform(0, 0.3, size) if guessing else 0.0,
        groups=[f"g{k % groups}" for k in range(size)] if groups else (),
    )


def made_up_marks(bank, students, seed, missing=0.0):
    random = np.random.default_rng(seed)
    theta = random.standard_normal(students)
    marks = (random.random((students, len(bank))) < chance(bank, theta[:, None])).astype(float)
    marks[random.random(marks.shape) < missing] = np.nan
    return pd.DataFrame(marks, columns=bank.items), theta


def one_students_log(bank, tests):
    """`tests` is a list of (item places, answers)."""
    rows = [
        ("s", test + 1, bank.items[item], int(answer))
        for test, (items, answers) in enumerate(tests)
        for item, answer in zip(items, answers, strict=True)
    ]
    return pd.DataFrame(rows, columns=["student", "test", "item", "response"])


def chance(bank, theta):
    return bank.c + (1 - bank.c) * expit(bank.a * (theta - bank.b))


def information(bank, theta):
    p, wrong = chance(bank, theta), (1 - bank.c) * expit(-bank.a * (theta - bank.b))
    return (bank.a * expit(bank.a * (theta - bank.b))) ** 2 * wrong / p


def log_likelihood(bank, items, answers, theta):
    total = np.zeros_like(theta)
    for item, right in zip(items, answers, strict=True):
        logit, c = bank.a[item] * (theta - bank.b[item]), bank.c[item]
        if not right:
            total += np.log(1 - c) + log_expit(-logit)
        else:
            total += np.log(c + (1 - c) * expit(logit)) if c else log_expit(logit)
    return total


def summarise(theta, log_density):
    """Mean, SD, and the 5% and 95% points."""
    weights = np.exp(log_density - logsumexp(log_density))
    mean = weights @ theta
    ends = np.interp([0.05, 0.95], np.cumsum(weights) - weights / 2, theta)
    return np.array([mean, np.sqrt(weights @ (theta - mean) ** 2), *ends])


def exact_posterior(bank, items, answers, mean, sd):
    reach = min(10 * sd + sd**2 * bank.a[items].sum(), 10 * sd + abs(mean) + 30)
    theta = mean + np.linspace(-reach, reach, 30_001)
    prior = -0.5 * ((theta - mean) / sd) ** 2
    return summarise(theta, prior + log_likelihood(bank, items, answers, theta))


def exact_filter(bank, tests, steps):
    theta = np.linspace(-9, 9, 1501)
    belief, results = -0.5 * theta**2, []
    for (items, answers), step in zip(tests, [0, *steps], strict=True):
        if step:
            belief = logsumexp(belief - 0.5 * ((theta[:, None] - theta) / step) ** 2, axis=1)
        belief = belief + log_likelihood(bank, items, answers, theta)
        results.append(summarise(theta, belief))
    return np.array(results)


def marginal_log_likelihoods(marks, slope, intercept, guessing=0.0):
    theta = np.linspace(-8, 8, 1601)
    logit = theta[:, None] * slope + intercept
    right = np.log(guessing + (1 - guessing) * expit(logit))
    wrong = np.log(1 - guessing) + log_expit(-logit)
    prior = -0.5 * theta**2 - logsumexp(-0.5 * theta**2)
    return logsumexp((marks == 1) @ right.T + (marks == 0) @ wrong.T + prior, axis=1)


def estimates_of(scores):
    """One student's theta, sd, lower and upper, a row a test."""
    return scores[["theta", "sd", "lower", "upper"]].isel(student=0).to_dataarray().T.to_numpy()


def both_right(p, q, ratio):
    """The joint probability of two events that have this odds ratio, by bisection."""
    low, high = np.maximum(p + q - 1, 0), np.minimum(p, q)
    for _ in range(60):
        both = (low + high) / 2
        is_over = both * (1 - p - q + both) > ratio * (p - both) * (q - both)
        low, high = np.where(is_over, low, both), np.where(is_over, both, high)
    return both


def chance_of_repeat(bank, item, thetas, earlier_marks, consistency, practice, omits=None):
    """P(right) at the last of these thetas, given the marks at the others, by the docs' equations.

    A mark of 2 is a blank, and `omits` has each earlier meeting's rates for wrong and right answers.
    """
    a, b, c = bank.a[item], bank.b[item], bank.c[item]
    right = [c + (1 - c) * expit(a * (x + practice * (k > 0) - b)) for k, x in enumerate(thetas)]
    for meeting, mark in enumerate(earlier_marks[:12]):
        correlation = 0.99 * consistency / (1 + 0.45 * meeting * consistency)
        ratio = ((1 + correlation) / (1 - correlation)) ** (4 / 3)
        if_wrong, if_right = omits[meeting] if mark == 2 else (1 - mark, mark)
        p = np.clip(right[meeting], 1e-9, 1 - 1e-9)
        for later in range(meeting + 1, len(right)):
            both = both_right(p, right[later], ratio)
            with_mark = if_right * both + if_wrong * (right[later] - both)
            right[later] = np.clip(with_mark / (if_right * p + if_wrong * (1 - p)), 0, 1)
    return right[-1]


def likelihood_with_memory(bank, tests, own, curve, consistency, practice):
    """Of the last of one student's `tests`, each (items, answers), at theta = own + curve."""
    total = np.ones_like(own)
    for item, right in zip(*tests[-1], strict=True):
        met = [
            (t, marks[list(items).index(item)])
            for t, (items, marks) in enumerate(tests)
            if item in items
        ]
        thetas, marks = [own + curve[t] for t, _ in met], [mark for _, mark in met]
        p = chance_of_repeat(bank, item, thetas, marks[:-1], consistency, practice)
        total = total * (p if right else 1 - p)
    return total


def assert_in_words(report):
    """A report shows none of the names and values that are meant for programs."""
    page = BeautifulSoup(report.read_text(), "html.parser")
    assert page.select_one("h1 + .subject + .verdict p")
    assert not re.search(r"-0\.0+\b", page.main.get_text(" "))
    cells = {cell.get_text() for cell in page.select("td, th")}
    assert not {cell for cell in cells if re.fullmatch(r"True|False|nan|[a-z0-9]+(_[a-z]+)+", cell)}
