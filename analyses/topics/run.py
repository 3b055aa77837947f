"""Are the topics' curves right, and is the advice? The findings are in README.md.

python -m analyses.topics.run [classes] [tracked] [students] [balance] [cohorts] [real] [speed]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import chaincat_bayes as cc
from analyses.gain.run import keep, side_by_side
from analyses.students.situations import A, B
from chaincat_bayes.checks.topics import tables_in
from chaincat_bayes.course import hindsight
from chaincat_bayes.course.topics import by_topic

from .situations import NAMES, SITUATIONS, TOPIC

HERE = Path(__file__).parent
BANK = cc.read_bank("fci-standin")
FIRST_SEED = 2000  # the model and its thresholds were set on seeds below 100
SIZES = (40, 200)


def true_percent(in_topics):
    """By test and topic."""
    by_item = 100 * expit(A * (in_topics[..., TOPIC] - B)).mean(axis=0)
    return by_item @ (np.eye(len(NAMES))[TOPIC] / np.bincount(TOPIC))


def judged(made, gain, theta, tables):
    """`gain` is an estimate and its interval, and `theta` is by student and test."""
    true_gain = (made.theta[:, -1] - made.theta[:, 0]).mean()
    row = {
        "gain_error": gain[0] - true_gain,
        "gain_held": gain[1] <= true_gain <= gain[2],
        "students_mse": ((theta - made.theta) ** 2).mean(),
    }
    if not tables:
        return row
    percent = true_percent(made.in_topics)
    for measure, truth in {
        "theta": made.in_topics.mean(axis=0),
        "percent_correct": percent,
    }.items():
        curves = tables["topics"].sel(measure=measure, group=NAMES)
        estimate, lower, upper = (
            curves[end].to_numpy().T for end in ("estimate", "lower", "upper")
        )
        shown = np.isfinite(estimate)
        row[f"{measure}_mse"] = ((estimate - truth)[shown] ** 2).mean()
        row[f"{measure}_held"] = ((lower <= truth) & (truth <= upper))[shown].mean()
    now = tables["topics_now"].sel(group=NAMES)
    first_named = now["estimate"].sel(measure="now").where(now["low"], np.inf).to_numpy().argmin()
    lowest, next_lowest = np.sort(percent[-1])[:2]
    has_fallen = percent[-1] < percent.max(axis=0) - 1
    return row | {
        "shown": shown.mean(),
        "lowest_by": next_lowest - lowest,
        "lowest_named_first": now["low"].any().item() and first_named == percent[-1].argmin(),
        "any_low": now["low"].any().item(),
        "any_named": (now["low"] | now["below_bank"] | now["slipping"]).any().item(),
        "slipping_found": (now["slipping"] & has_fallen).any().item(),
        "slipping_false": (now["slipping"] & ~has_fallen).any().item(),
    }


def by_fast_fit(made, topics=True):
    """As the class report has it."""
    log = cc.read_log(made.log).on(BANK)
    fit = hindsight.fitted(cc.Hierarchical(topics=topics), BANK, log)
    (mean,), (sd,) = fit.gain(np.ones(len(log.students), bool))
    tables = tables_in(by_topic(BANK, log, fit, 0.9))
    return judged(made, mean + np.array([0, -1.645, 1.645]) * sd, fit.paths.mean, tables)


def one_class(name, students, seed, balance=False):
    made = SITUATIONS[name](np.random.default_rng([seed, students]), students, balance=balance)
    row = {"situation": name, "students": students} | by_fast_fit(made)
    early = by_fast_fit(made.until(3))
    one_curve = by_fast_fit(made, topics=False)
    row |= {f"{key}_at_3": early[key] for key in ("gain_error", "gain_held")}
    return row | {f"{key}_one_curve": value for key, value in one_curve.items()}


def summarised(rows, *keys):
    groups = rows.groupby(list(keys), sort=False)
    table = groups.mean().assign(classes=groups.size(), gain_error_sd=groups["gain_error"].std())
    squares = table.filter(like="_mse")
    table[squares.columns] = np.sqrt(squares)
    return table.rename(columns=lambda name: name.replace("_mse", "_rmse")).reset_index()


def each_class(work, names, count, *more, first=FIRST_SEED):
    jobs = [
        (name, students, seed, *more)
        for name in names
        for students in SIZES
        for seed in range(first, first + count)
    ]
    return side_by_side(work, *zip(*jobs, strict=True))


def classes(count=100):
    rows = each_class(one_class, SITUATIONS, count)
    keep(summarised(rows, "situation", "students"), HERE / "classes.csv")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (classes,)}
    for name in sys.argv[1:] or parts:
        parts[name]()
