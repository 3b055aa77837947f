"""The hierarchical growth model as a textbook states it, with one theta a student and test.

`cc.track` has the same posterior but for an approximation, which lets it sum the students out. Where
they change little between tests, it judges an earlier answer to an item at today's `own`. It also
learns from blanks, and leaves out rushed sittings and any practice or offset that a log cannot tell.
Copy this file to try a variant.
Run it for a fit to a simulated class: python models/hierarchical.py
"""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import chaincat_bayes as cc


def build(log: cc.Log, bank: cc.Bank, approximate: bool = False) -> pm.Model:
    """With `approximate`, it too judges earlier answers at today's `own`."""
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
        ahead, from_topics = topics(bank, gaps)
        rise_sd = pt.sqrt(wiggle**2 + from_topics + log.timeline.break_sd**2)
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
        ahead = pt.repeat(ahead, students, axis=0)
        add_students(answers, bank, gaps, expected, ahead, first, fan, step, practice, approximate)
    return model


def centred(by_topic: pt.TensorVariable, bank: cc.Bank) -> pt.TensorVariable:
    """From a last axis of topics to one of items, over which the mean is then zero."""
    by_item = by_topic[..., pd.factorize(np.array(bank.groups))[0]]
    return by_item - by_item.mean(axis=-1, keepdims=True)


def topics(bank: cc.Bank, gaps: np.ndarray, cohorts: int = 1) -> tuple:
    """By cohort, test and item, how far the item's topic lies above the curve.

    Also gives the variance of what centring takes off a step, which goes to the curve's rise.
    """
    count = len(bank.group_names)
    if count < 2:
        return pt.zeros((cohorts, len(gaps) + 1, len(bank))), 0.0
    spread = pm.LogNormal("topic_spread", np.log(0.25), 0.7)
    step = pm.LogNormal("topic_step", np.log(max(0.1, 0.28 / np.sqrt(len(gaps)))), 0.9)
    sds = pt.concatenate([[spread], step * np.sqrt(gaps)])
    moves = sds[:, None] * pm.Normal("raw_topic_moves", shape=(cohorts, len(gaps) + 1, count))
    ahead = pm.Deterministic("ahead", centred(pt.cumsum(moves, axis=1), bank))
    shares = pd.Series(bank.groups).value_counts(normalize=True)
    return ahead, step**2 * (shares**2).sum()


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
    ahead: pt.TensorVariable,
    first: pt.TensorVariable,
    fan: pt.TensorVariable,
    step: pt.TensorVariable,
    practice: pt.TensorVariable,
    approximate: bool = False,
) -> None:
    """Their walks from `first` on, their thetas, and their answers' likelihood.

    `ahead` is by student, test and item. A few students depart, with a step of 2 step + 0.5. NUTS
    cannot sample a student's kind, so it is summed out of their likelihood, and drawn afterwards for
    their theta.
    """
    students = first.type.shape[0]
    departures = pm.Beta("departures", 1, 49)
    moves = np.sqrt(gaps) * pm.Normal("raw_moves", shape=(students, len(gaps)))
    walked = pt.cumsum(pt.concatenate([pt.zeros((students, 1)), moves], axis=1), axis=1)
    own = first[:, None] + pt.stack([step, 2 * step + 0.5])[:, None, None] * walked  # by kind

    fan_by_test = 1 + (fan[:, None] - 1) * np.linspace(0, 1, len(gaps) + 1)
    theta = expected + fan_by_test * own

    # Each of these is by meeting and answer: the answer's earlier ones to its item, and then itself.
    history = histories(answers)
    student, test = (answers[name].to_numpy()[history] for name in ("student", "test"))
    today = np.tile(answers["test"], (len(history), 1))
    test_of_own = pm.Data("test_of_own", today if approximate else test)
    theta_then = expected[student, test] + fan_by_test[student, test] * own[:, student, test_of_own]
    theta_then += ahead[student, test, answers["item"].to_numpy()]

    by_answer = pt.log(chance_given_earlier_answers(answers, history, bank, theta_then, practice))
    by_student = by_answer @ np.eye(students)[answers["student"]]
    log_joint = pt.log(pt.stack([1 - departures, departures]))[:, None] + by_student
    pm.Potential("responses", pt.logsumexp(log_joint, axis=0))

    departs = pm.Logistic("raw_kind", shape=students) < log_joint[1] - log_joint[0]
    pm.Deterministic(
        "theta", pt.switch(departs[:, None], theta[1], theta[0]), dims=("student", "test")
    )


def histories(answers: pd.DataFrame) -> np.ndarray:
    """By meeting and answer, the row of that meeting with its item. Its own row fills the rest."""
    meetings = answers.groupby(["student", "item"]).indices.values()
    history = np.tile(np.arange(len(answers)), (max(map(len, meetings)), 1))
    for rows in meetings:
        for times_met, row in enumerate(rows):
            history[:times_met, row] = rows[:times_met]
    return history


def chance_given_earlier_answers(
    answers: pd.DataFrame,
    history: np.ndarray,
    bank: cc.Bank,
    theta: pt.TensorVariable,
    practice: pt.TensorVariable,
) -> pt.TensorVariable:
    """By kind and answer, the probability of its mark given the student's earlier ones to that item.

    `theta` is by kind, meeting and answer. docs/models.md has the equations.
    """
    consistency = pm.Beta("consistency", 1, 2)
    item = answers["item"].to_numpy()
    right = answers["right"].to_numpy()[history]
    helped = theta + practice * (history != history[0])
    p = bank.c[item] + (1 - bank.c[item]) * pt.sigmoid(bank.a[item] * (helped - bank.b[item]))
    chance = pt.switch(right, p, 1 - p)

    for meeting in range(len(history) - 1):
        earlier, later = chance[:, :1], chance[:, 1:]
        correlation = 0.99 * consistency / (1 + 0.45 * meeting * consistency)
        # The sign is 0, for an odds ratio of 1, once the answer has no earlier meeting left.
        sign = np.where(right[meeting + 1 :] == right[meeting], 1, -1)
        sign *= history[meeting] != history[-1]
        ratio = pt.exp(sign * 4 / 3 * pt.log((1 + correlation) / (1 - correlation)))
        total = 1 + (ratio - 1) * (later + earlier)
        root = pt.sqrt(total**2 - 4 * ratio * (ratio - 1) * later * earlier)
        chance = 2 * ratio * later / (total + root)
    return chance[:, 0]


if __name__ == "__main__":
    synthetic = cc.read_bank("fci-standin")
    answers = cc.simulated_log(cc.simulate(synthetic, students=30, seed=1, keep_log=True))
    trace = pm.sample(model=build(cc.read_log(answers), synthetic), chains=4, random_seed=1)
    print(az.summary(trace, var_names=["curve", "spread", "step", "consistency", "practice"]))
