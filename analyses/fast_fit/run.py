"""The fast fit beside `track`, on ordinary classes and on strained ones. All are synthetic."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

import chaincat_bayes as cc
from analyses.common import keep
from analyses.students.fits import in_hindsight
from analyses.students.situations import answer, paths

HERE = Path(__file__).parent
BANK = cc.read_bank("fci-standin")
SEED = 20270102  # the fit's tolerances were chosen on other seeds
NINE_TESTS = np.linspace(0, 1, 9)
# With these stated, the priors as of a test are those in hindsight, so the last estimates should agree.
PRIOR = cc.Hierarchical(drift_sd=0.2, step_prior=(0.12, 0.75))


def ordinary_class(size: int, number: int) -> tuple[np.ndarray, pd.DataFrame]:
    random = np.random.default_rng([SEED, size, number])
    theta = paths(random, size, NINE_TESTS)
    return theta, answer(random, theta, cap=3, consistency=0.4, practice=0.15)


def one_form(
    random: np.random.Generator, bank: cc.Bank, theta: np.ndarray, consistency: float
) -> pd.DataFrame:
    """Every student answers every item at every test."""
    chance = bank.probability(theta.ravel()).reshape(*theta.shape, -1)
    leaning = random.normal(size=(len(theta), 1, len(bank)))
    noise = random.normal(size=chance.shape)
    right = ndtr(consistency**0.5 * leaning + (1 - consistency) ** 0.5 * noise) < chance
    student, test, item = np.indices(right.shape).reshape(3, -1)
    columns = {"student": student + 1, "test": test + 1, "item": np.array(bank.items)[item]}
    return pd.DataFrame(columns | {"response": 1 * right.ravel()})


def strained_classes() -> Iterator[tuple[str, pd.DataFrame, cc.Bank]]:
    random = np.random.default_rng(SEED)
    for fall in (1.5, 2, 2.5):  # either a departure or a wider step explains these
        theta = paths(random, 9, NINE_TESTS)
        theta[0] = np.linspace(1, 1 - fall, 9)
        yield f"one of nine falls by {fall}", answer(random, theta, length=10), BANK
    theta = paths(random, 60, NINE_TESTS)
    theta[::5, 5:] += 3
    yield "a fifth of 60 leap by 3", answer(random, theta, length=10), BANK
    theta = paths(random, 30, [0, 0, 0, 1, 1], gain=2)
    yield "all 30 jump by 2", answer(random, theta, length=10), BANK
    theta = random.normal(0, 2.5, (30, 1)) + 2 * NINE_TESTS
    yield "30 with a spread of 2.5", answer(random, theta), BANK
    yield "40 with no spread", answer(random, np.zeros((40, 1)) + NINE_TESTS - 0.5), BANK
    theta = np.repeat(random.normal(size=(3, 1)), 8, axis=1)
    yield "3 give nearly the same answers 8 times", one_form(random, BANK, theta, 0.99), BANK
    yield "5 get everything right", one_form(random, BANK, np.full((5, 3), 9.0), 0), BANK
    guessed = cc.Bank(BANK.items[:15], BANK.a[:15], BANK.b[:15], np.full(15, 0.2))
    theta = paths(random, 3, np.linspace(0, 1, 20))
    yield "3 sit one 3PL form 20 times", one_form(random, guessed, theta, 0.8), guessed


def beside_track(log: pd.DataFrame, bank: cc.Bank) -> dict[str, float]:
    tracked = cc.track(log, bank, prior=PRIOR, seed=1)
    full = tracked["scores"].to_dataset()
    gain = tracked["posterior"]["gain"].sel(measure="theta")
    last = cc.score(log, bank, prior=PRIOR).isel(test=-1)
    fast = in_hindsight(log, bank, PRIOR)
    apart = abs(last.theta - full.theta[:, -1])
    return {
        "last_apart": float(apart.mean()),
        "last_apart_in_sds": float((apart / full.sd[:, -1]).mean()),
        "last_sd_ratio": float((last.sd / full.sd[:, -1]).mean()),
        "hindsight_apart": float(abs(fast.theta - full.theta).mean()),
        "gain_apart": abs(fast.gain - float(gain.mean())),
        "gain_sd_ratio": fast.gain_sd / float(gain.std()),
    }


def ordinary() -> None:
    rows = []
    for size, classes in {1: 10, 5: 6, 30: 4, 200: 3}.items():
        found = [beside_track(ordinary_class(size, k)[1], BANK) for k in range(classes)]
        rows.append({"size": size, "classes": classes, **pd.DataFrame(found).mean()})
    keep(pd.DataFrame(rows), HERE / "ordinary.csv")


def strained() -> None:
    rows = []
    for name, log, bank in strained_classes():
        rows.append({"case": name} | beside_track(log, bank))
        keep(pd.DataFrame(rows), HERE / "strained.csv")


def accuracy() -> None:
    rows = []
    for size, classes in {1: 300, 5: 100, 30: 40, 200: 15}.items():
        thetas, logs = zip(*(ordinary_class(size, k) for k in range(classes)), strict=True)
        scores = [cc.score(log, BANK) for log in logs]
        theta, lower, upper = (
            np.array([each[name] for each in scores]) for name in ("theta", "lower", "upper")
        )
        rmse = np.sqrt(np.mean((theta - thetas) ** 2))
        coverage = np.mean((lower < thetas) & (thetas < upper))
        rows.append({"size": size, "classes": classes, "rmse": rmse, "coverage": coverage})
    keep(pd.DataFrame(rows), HERE / "accuracy.csv")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, ordinary, strained)}
    for name in sys.argv[1:] or parts:
        parts[name]()
