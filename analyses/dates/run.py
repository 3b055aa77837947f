"""Do estimates stay right whatever the calendar? All classes are synthetic."""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

import chaincat_bayes as cc
from analyses.common import keep
from chaincat_bayes.fitting.classes.class_fit import ClassFit

HERE = Path(__file__).parent
BANK = cc.read_bank("fci-standin")
START = pd.Timestamp("2026-01-05 09:00")
# The days on which a course's tests fall, before any gap.
RHYTHMS = {
    "same day": np.arange(5) / 24,
    "daily": np.arange(5.0),
    "weekly": 7.0 * np.arange(8),
    "fortnightly": 14.0 * np.arange(6),
}
GAPS = (0, 21, 30, 365)  # days
# Over the gap: the class's change, and the SD of a student's own.
CHANGES = {"forgets": (-0.3, 0.1), "forgets unevenly": (-0.5, 0.4), "learns": (0.5, 0.3)}
NODES = np.linspace(-7, 7, 281)


def course(
    random: np.random.Generator,
    students: int,
    rhythm: str,
    gap: int,
    change: str,
    first: bool = False,
) -> tuple[NDArray[np.float64], pd.DatetimeIndex]:
    """True thetas and dates. The class gains 1 at its rhythm.

    A gap follows that, and then two more tests; or it comes `first`, after one earlier test.
    """
    days = RHYTHMS[rhythm]
    gain = random.normal(1, 0.3, (students, 1))
    theta = random.normal(-0.4, 0.9, (students, 1)) + gain * np.linspace(0, 1, len(days))
    if gap and first:
        theta = np.hstack([theta[:, :1], theta + random.normal(*CHANGES[change], (students, 1))])
        days = np.append(0, gap + days)
    elif gap:
        after = theta[:, -1:] + random.normal(*CHANGES[change], (students, 1))
        theta = np.hstack([theta, after, after + 0.1 * gain])
        days = np.append(days, days[-1] + gap + days[:2])
    return theta, START + pd.to_timedelta(days, "D")


def dated_log(theta: NDArray[np.float64], dates: pd.DatetimeIndex, seed: int) -> pd.DataFrame:
    """Tests of five items, chosen under a prior that knows nothing of time."""
    run = cc.simulate(BANK, prior="filtered", scenario=theta, seed=seed, keep_log=True)
    log = cc.simulated_log(run)
    return log.assign(date=dates[log["test"] - 1])


def forecasts(
    log: pd.DataFrame, **prior: float
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """For each test, the students' means and SDs from the earlier tests."""
    read = cc.read_log(log).on(BANK)
    students = len(read.students)
    fit = ClassFit(cc.Hierarchical(**prior).priors(), BANK, read.timeline, np.zeros(students, int))
    yield np.zeros(students), np.ones(students)
    for answers in read.answers[:-1]:
        fit.add(answers)
        fit.refit()
        yield fit.forecast()


def immediate(
    log: pd.DataFrame, test: int, mean: NDArray[np.float64], sd: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Rows of theta, lower and upper: the forecast for a test, given each student's own answers."""
    z = (NODES - mean[:, None]) / sd[:, None]
    weights = np.exp(-0.5 * z**2)
    for _, rows in log[log["test"] == test].groupby("position"):
        item = rows["item"].cat.codes.to_numpy()[:, None]
        sign = 2 * rows["response"].to_numpy()[:, None] - 1
        weights *= expit(sign * BANK.a[item] * (NODES - BANK.b[item]))
    weights /= weights.sum(axis=1, keepdims=True)
    below = np.cumsum(weights, axis=1) - weights / 2
    ends = [np.interp([0.05, 0.95], row, NODES) for row in below]
    return np.vstack([weights @ NODES, np.transpose(ends)])


def errors(
    students: int, rhythm: str, gap: int, change: str, seed: int, first: bool = False
) -> list[dict[str, object]]:
    """One class's bias and coverage, by view and test."""
    theta, dates = course(np.random.default_rng(seed), students, rhythm, gap, change, first)
    log = dated_log(theta, dates, seed)
    as_of = cc.score(log, BANK)[["theta", "lower", "upper"]].to_dataarray().to_numpy()
    rows = []
    for test, (truth, forecast) in enumerate(zip(theta.T, forecasts(log), strict=True)):
        views = {"immediate": immediate(log, test + 1, *forecast), "as_of": as_of[..., test]}
        for view, (estimate, lower, upper) in views.items():
            covered = (lower <= truth) & (truth <= upper)
            bias = np.mean(estimate - truth)
            rows.append({"view": view, "test": test + 1, "bias": bias, "coverage": covered.mean()})
    return rows


def accuracy() -> None:
    gaps = [(0, "", False), *itertools.product(GAPS[1:], CHANGES, [False, True])]
    rows = []
    for (students, classes), rhythm, (gap, change, first) in itertools.product(
        [(200, 3), (30, 10)], RHYTHMS, gaps
    ):
        found = [errors(students, rhythm, gap, change, 2000 + k, first) for k in range(classes)]
        by_test = pd.DataFrame(itertools.chain(*found)).groupby(["view", "test"]).mean()
        row = {"students": students, "rhythm": rhythm, "gap": gap, "change": change, "first": first}
        for view in ("immediate", "as_of"):
            row[f"{view}_worst_bias"] = by_test["bias"][view].abs().max()
            row[f"{view}_least_coverage"] = by_test["coverage"][view].min()
        rows.append(row)
    keep(pd.DataFrame(rows), HERE / "accuracy.csv")


def speed() -> None:
    def seconds(log: pd.DataFrame) -> float:
        began = time.process_time()
        cc.track(log, BANK, seed=1)
        return time.process_time() - began

    rows = []
    for rhythm, gap in [("same day", 60), ("daily", 365), ("weekly", 180)]:
        log = dated_log(*course(np.random.default_rng(1), 200, rhythm, gap, "forgets"), seed=1)
        if not rows:
            seconds(log)  # to compile
        dated, undated = seconds(log), seconds(log.drop(columns="date"))
        rows.append((rhythm, gap, dated, undated, dated / undated))
    columns = ["rhythm", "gap", "cpu_seconds", "undated_cpu_seconds", "ratio"]
    keep(pd.DataFrame(rows, columns=columns), HERE / "speed.csv")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["accuracy", "speed"]:
        {"accuracy": accuracy, "speed": speed}[name]()
