"""The hierarchical growth model as a textbook states it, with one theta a student and test.

`cc.track` has nearly the same posterior, but sums the students out, for which it must approximate the
theta of an earlier answer. It also learns from blanks, and leaves out rushed sittings and any practice
or offset that a log cannot tell. Copy this file to try a variant.
Run it for a fit to a simulated class: python models/hierarchical.py
"""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import chaincat_bayes as cc


def build(log: cc.Log, bank: cc.Bank) -> pm.Model:
    asked, right = log.on(bank).stacked()  # each (student, test, position)
    student, test, _ = where = np.nonzero(asked >= 0)
    answers = pd.DataFrame({"student": student, "test": test, "item": asked[where]})
    answers["right"] = right[where]
    students = len(log.students)
    gaps = log.gaps
    with pm.Model(coords={"student": log.students, "test": log.test_labels}) as model:
        start = pm.Normal("start", 0, 1)
        drift = pm.Normal("drift", 0, max(0.2, 1 / len(gaps)))
        wiggle = pm.LogNormal("wiggle", np.log(0.12), 0.85)
        rise_sd = pt.sqrt(wiggle**2 + log.timeline.break_sd**2)
        rises = drift + rise_sd * pm.Normal("raw_rises", shape=len(gaps))
        curve = pm.Deterministic("curve", pt.cumsum(pt.concatenate([[start], rises])), dims="test")

        left_or_joined = attendance(log.counts > 0)
        offset = pm.Normal("offset", 0, 0.7, shape=2)
        expected = curve + pt.dot(left_or_joined - left_or_joined.mean(axis=0), offset)[:, None]

        spread = pm.LogNormal("spread", 0, 0.5)
        step = pm.LogNormal("step", np.log(max(0.12, 0.33 / np.sqrt(len(gaps)))), 0.75)
        first = spread * pm.Normal("raw_first", shape=students)
        practice = pm.Normal("practice", 0.05, 0.2)  # hold it at 0 if no late items are new
        fan = pm.LogNormal("fan", 0, 0.25) * pt.ones(students)
        add_students(answers, bank, gaps, expected, first, fan, step, practice)
    return model


def attendance(sat: np.ndarray) -> np.ndarray:
    """Those who left, and those who joined late, may differ from the followed students."""
    third = int(np.ceil(sat.shape[1] / 3))
    early = sat[:, :third].any(axis=1)
    late = sat[:, -third:].any(axis=1)
    return np.column_stack([~late, late & ~early])


def add_students(
    answers: pd.DataFrame,
    bank: cc.Bank,
    gaps: np.ndarray,
    expected: pt.TensorVariable,
    first: pt.TensorVariable,
    fan: pt.TensorVariable,
    step: pt.TensorVariable,
    practice: pt.TensorVariable,
) -> None:
    """Their walks from `first` on, their thetas, and their answers' likelihood.

    A few students depart, with a step of 2 step + 0.5. NUTS cannot sample a student's kind, so it is
    summed out of their likelihood, and drawn afterwards for their theta.
    """
    students = int(answers["student"].max()) + 1
    departures = pm.Beta("departures", 1, 49)
    moves = np.sqrt(gaps) * pm.Normal("raw_moves", shape=(students, len(gaps)))
    walked = pt.cumsum(pt.concatenate([pt.zeros((students, 1)), moves], axis=1), axis=1)
    own = first[:, None] + pt.stack([step, 2 * step + 0.5])[:, None, None] * walked  # by kind

    progress = np.linspace(0, 1, len(gaps) + 1)
    theta = expected + (1 + (fan[:, None] - 1) * progress) * own

    by_answer = pt.log(chance_given_earlier_answers(answers, bank, theta, practice))
    by_student = by_answer @ np.eye(students)[answers["student"]]
    log_joint = pt.log(pt.stack([1 - departures, departures]))[:, None] + by_student
    pm.Potential("responses", pt.logsumexp(log_joint, axis=0))

    departs = pm.Logistic("raw_kind", shape=students) < log_joint[1] - log_joint[0]
    pm.Deterministic(
        "theta", pt.switch(departs[:, None], theta[1], theta[0]), dims=("student", "test")
    )


def chance_given_earlier_answers(
    answers: pd.DataFrame, bank: cc.Bank, theta: pt.TensorVariable, practice: pt.TensorVariable
) -> pt.TensorVariable:
    """The probability of each mark, given the student's earlier ones to that item.

    `theta` is by kind, student and test. docs/models.md has the equations.
    """
    consistency = pm.Beta("consistency", 1, 2)
    student, test, item, right = answers[["student", "test", "item", "right"]].to_numpy().T
    meetings = answers.groupby(["student", "item"])
    times_met = meetings.cumcount().to_numpy()
    helped = theta[:, student, test] + practice * (times_met > 0)
    p = bank.c[item] + (1 - bank.c[item]) * pt.sigmoid(bank.a[item] * (helped - bank.b[item]))
    chance = pt.switch(right, p, 1 - p)

    pair = meetings.ngroup().to_numpy()
    for meeting in range(times_met.max()):
        then = np.zeros(pair.max() + 1, int)
        then[pair[times_met == meeting]] = np.flatnonzero(times_met == meeting)
        earlier = then[pair]
        correlation = 0.99 * consistency / (1 + 0.45 * meeting * consistency)
        log_ratio = 4 / 3 * pt.log((1 + correlation) / (1 - correlation))
        ratio = pt.exp(log_ratio * np.where(right == right[earlier], 1, -1))
        total = 1 + (ratio - 1) * (chance + chance[:, earlier])
        root = pt.sqrt(total**2 - 4 * ratio * (ratio - 1) * chance * chance[:, earlier])
        chance = pt.switch(times_met > meeting, 2 * ratio * chance / (total + root), chance)
    return chance


if __name__ == "__main__":
    synthetic = cc.read_bank("fci-standin")
    answers = cc.simulated_log(cc.simulate(synthetic, students=30, seed=1, keep_log=True))
    trace = pm.sample(model=build(cc.read_log(answers), synthetic), chains=4, random_seed=1)
    print(az.summary(trace, var_names=["curve", "spread", "step", "consistency", "practice"]))
