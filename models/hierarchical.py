"""The hierarchical growth model as a textbook states it, with one theta a student and test.

`cc.track` has the same posterior, but sums the students out. Copy this file to try a variant.
Run it for a fit to a simulated class: python models/hierarchical.py
"""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import chaincat_bayes as cc


def build(log: cc.Log, bank: cc.Bank) -> pm.Model:
    asked, right = log.on(bank).stacked()  # each (student, test, position)
    student, test, _ = where = np.nonzero(asked >= 0)
    item = asked[where]
    students = len(log.students)
    gaps = log.gaps
    with pm.Model(coords={"student": log.students, "test": log.test_labels}) as model:
        start = pm.Normal("start", 0, 1)
        drift = pm.Normal("drift", 0, max(0.2, 1 / len(gaps)))
        wiggle = pm.LogNormal("wiggle", np.log(0.12), 0.85)
        rise_sd = pt.sqrt(wiggle**2 + log.timeline.break_sd**2)
        rises = drift + rise_sd * pm.Normal("raw_rises", shape=len(gaps))
        curve = pm.Deterministic("curve", pt.cumsum(pt.concatenate([[start], rises])), dims="test")

        spread = pm.LogNormal("spread", 0, 0.5)
        step = pm.LogNormal("step", np.log(0.2), 0.5)
        sds = pt.concatenate([[spread], step * np.sqrt(gaps)])
        own = pt.cumsum(sds * pm.Normal("raw_moves", shape=(students, len(gaps) + 1)), axis=1)
        theta = pm.Deterministic("theta", curve + own, dims=("student", "test"))

        known = pm.math.sigmoid(bank.a[item] * (theta[student, test] - bank.b[item]))
        pm.Bernoulli("responses", bank.c[item] + (1 - bank.c[item]) * known, observed=right[where])
    return model


if __name__ == "__main__":
    synthetic = cc.read_bank("fci-standin")
    answers = cc.simulated_log(cc.simulate(synthetic, students=30, seed=1, keep_log=True))
    trace = pm.sample(model=build(cc.read_log(answers), synthetic), chains=4, random_seed=1)
    print(az.summary(trace, var_names=["curve", "spread", "step"]))
