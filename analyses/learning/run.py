"""Can a course start with no bank? The findings are in README.md.

python -m analyses.learning.run [classes] [second_term] [real] [through_a_file] [speed]
"""

import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.common import keep, measure_process, real_data, side_by_side
from chaincat_bayes.course.learning.doubts import is_named
from chaincat_bayes.data.bank import ToLearn

from .loop import questions_table, sit_course, sit_test
from .situations import CHOICES, REPEATS, SITUATIONS, Questions, Students

HERE = Path(__file__).parent
FIRST_SEED = 4000  # the priors and thresholds were set on lower seeds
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
    true_b = students.on_own_scale(questions.b)
    review = sat.as_of_last_test.review
    named = np.array(
        list(
            accumulate(
                sat.faulty, lambda was, now: is_named(now, was), initial=np.zeros_like(is_sound)
            )
        )
    )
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
        "b_held": (abs(fit.bank.b - true_b) < Z * fit.bank.errors[1])[is_sound].mean(),
        "guessing": fit.items.bank.c.mean(),
        "false_alarm": named[:, is_sound].any(),
        "sound_set_aside": fit.items.is_set_aside[is_sound].sum(),
    }
    if not is_sound.all():
        is_right_option = review.better_option[0] == 3 and review.miskeyed[0] > review.flat[0]
        return row | {
            "miskeyed_named": named[-1, 0],
            "with_its_key": named[-1, 0] and is_right_option,
            "flat_named": named[-1, 1],
        }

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


def classes(count=50):
    jobs = [(name, FIRST_SEED + seed) for name in SITUATIONS for seed in range(count)]
    keep(summarised(side_by_side(one_class, *zip(*jobs, strict=True))), HERE / "classes.csv")


def two_terms(seed):
    """The second class is 0.3 stronger, and starts from the first one's table."""
    first, design = made("repeats", seed)
    questions = first.questions
    learnt = sat_by(first, unknown(questions), **design).as_of_last_test.bank
    table = cc.read_bank(learnt.learning(None).provisional().to_frame())
    second = Students(first.random, questions, first.count, **REPEATS)
    second.own += 0.3
    each = np.ones(len(table), int)
    sat = sat_by(second, table.learning(ToLearn(table, CHOICES * each, 0 * each)), **design)
    true_b = first.on_own_scale(questions.b)
    row = {"situation": "two_terms"}
    for term, bank in {"first": learnt, "second": sat.as_of_last_test.bank}.items():
        row[f"{term}_b_correlation"] = np.corrcoef(bank.b, true_b)[0, 1]
        row[f"{term}_b_mse"] = ((bank.b - true_b) ** 2).mean()
        row[f"{term}_b_held"] = (abs(bank.b - true_b) < Z * bank.errors[1]).mean()
    error = sat.as_of[0] - first.on_own_scale(second.own)
    row["improved"] = row["second_b_correlation"] > row["first_b_correlation"]
    return row | {"second_held_as_of": (abs(error) < Z * sat.as_of[1]).mean()}


def second_term(count=20):
    rows = side_by_side(two_terms, range(FIRST_SEED, FIRST_SEED + count))
    keep(summarised(rows).dropna(axis=1), HERE / "second_term.csv")


def one_replay(name, marks, bank, seed):
    random = np.random.default_rng(seed)
    marks = marks[random.choice(len(marks), 100, replace=False)]
    row = {"situation": name}
    for label, items in {"learnt": cc.Bank.unknown(bank.items), "bank": bank}.items():
        sat = sit_course(
            items,
            lambda student, _, item: 1 - marks[student, item],
            np.ones((len(marks), 3), bool),
            None,
            random,
            max_exposure=1,
        )
        (gain,), (sd,) = sat.in_hindsight.gain(np.ones(len(marks), bool))
        row[f"{label}_gain"] = gain
        row[f"{label}_holds_zero"] = abs(gain) < Z * sd
        row[f"{label}_correlation"] = np.corrcoef(sat.as_of[0][:, -1], marks.sum(axis=1))[0, 1]
        if items.to_learn:
            row["set_aside"] = sat.as_of_last_test.items.is_set_aside.sum()
    return row


def real(count=30):
    """The bank is of every other student, and the samples are of the rest."""
    if not (data := real_data()):
        return
    rows = []
    for name in ("ecpe", "psvtr"):
        answers = cc.read_responses(data / f"{name}.csv")
        marks = pd.DataFrame(answers.marks, columns=answers.items)
        bank = cc.read_bank(cc.calibrate(marks[::2], keep=answers.items, seed=1))
        others = marks[1::2][list(bank.items)].to_numpy()
        seeds = range(FIRST_SEED, FIRST_SEED + count)
        rows.append(side_by_side(one_replay, *([x] * count for x in (name, others, bank)), seeds))
    keep(summarised(pd.concat(rows)).dropna(axis=1), HERE / "real.csv")


def one_file(seed):
    """What the students' pages, `score` and the class report give, with guessing and a wrong key."""
    students, _ = made("faulty", seed)
    truth = students.on_own_scale(students.theta)
    with tempfile.TemporaryDirectory() as folder:
        table = questions_table(students.questions)
        course = cc.Course.create(Path(folder, "course.db"), None, table, seed=seed)
        course.enrol(range(students.count))
        held = []
        for test in range(truth.shape[1]):
            sit_test(course, students, course.open() - 1)
            course.close()
            *_, lower, upper = np.transpose(
                [course.feedback(k)[-1].estimate for k in range(students.count)]
            )
            held.append((lower < truth[:, test]) & (truth[:, test] < upper))
        summary = cc.class_summary(course)
        scores = cc.score(course)
        named = {doubt.item: doubt.better_key for doubt in course.doubts()}
        outlook = course.outlook(students.count)
    gain = (truth[:, -1] - truth[:, 0]).mean()
    return {
        "situation": "faulty",
        "held_on_the_page": np.mean(held),
        "held_by_score": float(((scores.lower < truth) & (truth < scores.upper)).mean()),
        "held_in_hindsight": float(((summary.lower < truth) & (truth < summary.upper)).mean()),
        "hindsight_mse": float(((summary.theta - truth) ** 2).mean()),
        "gain_held": bool(summary.gain_lower < gain < summary.gain_upper),
        "with_its_key": named.get("Q1") == "A",
        "outlook_of_a_student": outlook.student_theta / (Z * float(summary.sd[:, -1].mean())),
        "outlook_of_the_gain": outlook.gain_theta / (Z * float(summary.gain_sd)),
    }


def through_a_file(count=8):
    rows = side_by_side(one_file, range(FIRST_SEED, FIRST_SEED + count))
    keep(summarised(rows).dropna(axis=1), HERE / "through_a_file.csv")


def speed():
    """The last two tests of 300 students on 100 questions, beside a course that has the true bank."""
    random = np.random.default_rng(FIRST_SEED)
    questions = Questions.drawn(random, 100, guessing=0.15, miskeyed=1)
    bank = cc.Bank(questions.names, questions.a, questions.b, questions.c, questions.groups)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        courses = {}
        for name, known in {"learnt": None, "bank": bank}.items():
            students = Students(random, questions, 300, **REPEATS)
            course = cc.Course.create(Path(folder, f"{name}.db"), known, questions_table(questions))
            course.enrol(range(300))
            for test in range(8):
                sit_test(course, students, course.open() - 1)
                if test < 7:
                    course.close()
            courses[name] = (course, students)
        for name, (course, students) in courses.items():
            row = {"items": name}
            for command in ("close", "open"):
                used = measure_process(["-m", "chaincat_bayes", "course", command, course.path])
                row[f"{command}_cpu_seconds"] = used.cpu_seconds
            began = time.process_time()
            sit_test(course, students, 8)
            row["answer_ms"] = 1000 * (time.process_time() - began) / (300 * 5)
            began = time.process_time()
            for student in range(300):
                with course.file.reading() as record:
                    course.pages.home(record, student)
            rows.append(row | {"home_page_ms": 1000 * (time.process_time() - began) / 300})
    keep(pd.DataFrame(rows), HERE / "speed.csv")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (classes, second_term, real, through_a_file, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
