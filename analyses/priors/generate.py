"""Synthetic classes: from each prior's own model, and from scenarios in which ours is wrong."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import chaincat_bayes as cc
from chaincat_bayes.studies.scenarios import classroom

DESIGN = {"balance": True, "max_exposure": 3}

type Paths = NDArray[np.float64]


def stepped_log(
    bank: cc.Bank, students: int, seed: int, tests: int, theta_at: object, **prior: object
) -> pd.DataFrame:
    """Step students through a course. `theta_at(student, test, forecast)` is None for an absence."""
    random, rows = np.random.default_rng([seed, 1]), []
    for student in range(students):
        stepper = cc.Stepper(bank, tests=tests, seed=int(random.integers(2**31)), **DESIGN, **prior)
        for test in range(tests):
            if test:
                stepper.next_test()
            theta = theta_at(student, test, stepper.estimate().theta)
            while theta is not None and (item := stepper.next_item()):
                right = int(random.random() < bank.probability(theta)[bank.items.index(item)])
                stepper.answer(right)
                rows.append((str(student + 1), test + 1, item, right))
    return pd.DataFrame(rows, columns=["student", "test", "item", "response"])


def closed_loop_log(
    bank: cc.Bank, students: int, sigma: float, first_sigma: float, seed: int, tests: int = 9
) -> pd.DataFrame:
    """The paper's chain taken literally: each true theta is drawn around the last estimate."""
    random = np.random.default_rng(seed)

    def theta_at(student: int, test: int, forecast: float) -> float:
        return random.normal(forecast, sigma if test else first_sigma)

    return stepped_log(
        bank, students, seed, tests, theta_at, prior="chained", sigma=sigma, first_sigma=first_sigma
    )


def log_from_model(
    bank: cc.Bank, prior: str, students: int, seed: int, tests: int = 9
) -> pd.DataFrame:
    """A class drawn from a prior's own model, at its default settings."""
    if prior == "chained":
        return closed_loop_log(bank, students, 0.3, 0.3, seed, tests)
    random = np.random.default_rng(seed)
    paths = random.standard_normal((students, tests))
    if prior == "filtered":
        paths = np.cumsum(paths * [1, *[0.25] * (tests - 1)], axis=1)
    elif prior == "hierarchical":
        spread, step, wiggle = random.lognormal(np.log([1, 0.12, 0.12]), [0.5, 0.75, 0.85])
        curve = np.cumsum(
            [random.normal(), *random.normal(random.normal(0, 0.2), wiggle, tests - 1)]
        )
        paths = curve + np.cumsum(paths * [spread, *[step] * (tests - 1)], axis=1)
    course = cc.simulate(
        bank, prior=prior, scenario=paths, class_size=students, seed=seed, keep_log=True, **DESIGN
    )
    return cc.simulated_log(course)


def no_growth(random: np.random.Generator, students: int, tests: int) -> Paths:
    return np.repeat(random.normal(-0.4, 0.9, (students, 1)), tests, axis=1)


def whole_class_jump(random: np.random.Generator, students: int, tests: int) -> Paths:
    return no_growth(random, students, tests) + 0.8 * (np.arange(tests) >= tests // 2)


def strong_gain_most(random: np.random.Generator, students: int, tests: int) -> Paths:
    start = no_growth(random, students, tests)
    return start + (0.8 + 0.5 * (start + 0.4)) * np.linspace(0, 1, tests)


def starting_low(random: np.random.Generator, students: int, tests: int) -> Paths:
    """The classroom scenario, starting at -1.5 on average."""
    return classroom(random, students, tests) - 1.1


WRONG_MODELS = [no_growth, whole_class_jump, strong_gain_most, starting_low]
