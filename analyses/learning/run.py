"""Can a course start with no bank? The findings are in README.md.

python -m analyses.learning.run [classes] [second_term] [real] [through_a_file] [speed]
"""

import sys
from pathlib import Path

import numpy as np

import chaincat_bayes as cc
from analyses.common import keep, side_by_side

from .loop import sit_course
from .situations import SITUATIONS, Questions, Students

HERE = Path(__file__).parent
FIRST_SEED = 3000  # the priors and thresholds were set on seeds below 100
Z = 1.645


def made(name, seed):
    of_questions, of_students, design = SITUATIONS[name]
    random = np.random.default_rng([seed, list(SITUATIONS).index(name)])
    return Students(random, Questions.drawn(random, **of_questions), **of_students), design


def sat_by(students, bank, **design):
    key = students.questions.key
    return sit_course(bank, students.choose, students.is_present, key, students.random, **design)


def unknown(questions):
    return cc.Bank.unknown(questions.names, questions.groups)


def one_class(name, seed):
    students, design = made(name, seed)
    questions = students.questions
    sat = sat_by(students, unknown(questions), **design)
    truth = students.on_own_scale(students.theta)
    fit = sat.in_hindsight
    (gain,), (gain_sd,) = fit.gain(np.ones(students.count, bool))
    gain_error = gain - (truth[:, -1] - truth[:, 0]).mean()
    on_the_page = abs(sat.on_the_page[0] - truth) < Z * sat.on_the_page[1]
    as_of = abs(sat.as_of[0] - truth) < Z * sat.as_of[1]
    is_sound = (questions.a > 0) & (questions.key == 0)
    review = sat.as_of_last_test.review
    is_named = review.faulty > 0.9
    row = {
        "situation": name,
        "hindsight_mse": ((fit.paths.mean - truth) ** 2).mean(),
        "last_mse": ((sat.as_of[0] - truth)[:, -1] ** 2).mean(),
        "held_on_the_page": on_the_page[:, 1:].mean(),
        "held_as_of": as_of.mean(),
        **{f"held_at_{test + 1}": share for test, share in enumerate(as_of.mean(axis=0))},
        "held_in_hindsight": (abs(fit.paths.mean - truth) < Z * fit.paths.sd).mean(),
        "gain_bias": gain_error,
        "gain_mse": gain_error**2,
        "gain_sd": gain_sd,
        "gain_held": abs(gain_error) < Z * gain_sd,
        "b_correlation": np.corrcoef(fit.items.bank.b[is_sound], questions.b[is_sound])[0, 1],
        "guessing": fit.items.bank.c.mean(),
        "false_alarm": is_named[is_sound].any(),
        "sound_set_aside": fit.items.is_set_aside[is_sound].sum(),
    }
    if not is_sound.all():
        is_right_option = review.better_option[0] == 3 and review.miskeyed[0] > review.flat[0]
        named = {"miskeyed_named": is_named[0], "with_its_key": is_named[0] and is_right_option}
        return row | named | {"flat_named": is_named[1]}

    twins, _ = made(name, seed)
    bank = cc.Bank(questions.names, questions.a, questions.b, questions.c, questions.groups)
    with_bank = sat_by(twins, bank, **design)
    unit = students.theta[:, 0].std()
    return row | {
        "banks_hindsight_mse": ((with_bank.in_hindsight.paths.mean - twins.theta) ** 2).mean()
        / unit**2,
        "banks_last_mse": ((with_bank.as_of[0] - twins.theta)[:, -1] ** 2).mean() / unit**2,
    }


def summarised(rows):
    groups = rows.astype(dict.fromkeys(rows.columns[1:], float)).groupby("situation", sort=False)
    table = groups.mean().assign(classes=groups.size())
    squares = table.filter(like="_mse")
    table[squares.columns] = np.sqrt(squares)
    by_test = table.filter(like="held_at_")
    table = table.drop(columns=by_test.columns).rename(columns=lambda x: x.replace("_mse", "_rmse"))
    table = table.assign(least_held=by_test.min(axis=1), most_held=by_test.max(axis=1))
    if "banks_hindsight_rmse" in table:
        table["ratio"] = table["hindsight_rmse"] / table["banks_hindsight_rmse"]
    return table.reset_index()


def classes(count=40):
    jobs = [(name, FIRST_SEED + seed) for name in SITUATIONS for seed in range(count)]
    keep(summarised(side_by_side(one_class, *zip(*jobs, strict=True))), HERE / "classes.csv")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (classes,)}
    for name in sys.argv[1:] or parts:
        parts[name]()
