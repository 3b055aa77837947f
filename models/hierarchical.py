"""The hierarchical growth model as a textbook states it, with one theta a student and test.

`cc.track` has the same posterior, but sums the students out. It also leaves out rushed sittings, and
any practice or offset that a log cannot tell. Copy this file to try a variant.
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
        add_students(answers, bank, gaps, expected, first, step, practice)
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

    logit = logit_given_earlier_answers(answers, bank, own, expected, practice)
    by_answer = pm.logp(pm.Bernoulli.dist(logit_p=logit), answers["right"].to_numpy())
    by_student = by_answer @ np.eye(students)[answers["student"]]
    log_joint = pt.log(pt.stack([1 - departures, departures]))[:, None] + by_student
    pm.Potential("responses", pt.logsumexp(log_joint, axis=0))

    departs = pm.Logistic("raw_kind", shape=students) < log_joint[1] - log_joint[0]
    theta = expected + pt.switch(departs[:, None], own[1], own[0])
    pm.Deterministic("theta", theta, dims=("student", "test"))


def logit_given_earlier_answers(
    answers: pd.DataFrame,
    bank: cc.Bank,
    own: pt.TensorVariable,
    expected: pt.TensorVariable,
    practice: pt.TensorVariable | float,
) -> pt.TensorVariable:
    """For each answer, go through the student's earlier ones to that item, and learn their leaning.

    Theta is `own` + `expected`, each by student and test, and `own` also by kind. docs/models.md has
    the equations.
    """
    consistency = pm.Beta("consistency", 1, 2)
    student = answers["student"].to_numpy()
    own_now = own[:, student, answers["test"].to_numpy()]
    item = answers["item"].to_numpy()
    meetings = answers.groupby(["student", "item"])
    times_met = meetings.cumcount().to_numpy()

    def log_odds(test: np.ndarray, met_before: np.ndarray | bool) -> pt.TensorVariable:
        theta = own_now + expected[student, test] + practice * np.asarray(met_before, float)
        odds = pt.exp(bank.a[item] * (theta - bank.b[item]))
        return pt.log((bank.c[item] + odds) / (1 - bank.c[item]))

    mean = pt.zeros(len(answers))
    variance = pt.full(len(answers), consistency)
    for meeting in range(times_met.max()):
        then = answers[times_met == meeting].set_index(["student", "item"])
        then = then.reindex(pd.MultiIndex.from_frame(answers[["student", "item"]]), fill_value=0)
        sd = pt.sqrt(1 - consistency + variance)
        p = pt.sigmoid((log_odds(then["test"].to_numpy(), meeting > 0) + mean) / sd)
        gain = pt.switch(meeting < times_met, variance / sd, 0)
        mean += 2.7 * gain * (then["right"].to_numpy() - p)
        variance -= 2.7 * gain**2 * p * (1 - p)
    now = log_odds(answers["test"].to_numpy(), times_met > 0)
    return (now + mean) / pt.sqrt(1 - consistency + variance)


if __name__ == "__main__":
    synthetic = cc.read_bank("fci-standin")
    answers = cc.simulated_log(cc.simulate(synthetic, students=30, seed=1, keep_log=True))
    trace = pm.sample(model=build(cc.read_log(answers), synthetic), chains=4, random_seed=1)
    print(az.summary(trace, var_names=["curve", "spread", "step", "consistency", "practice"]))
