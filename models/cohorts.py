"""The growth model with classes, cohorts and a covariate, as a textbook states it.

    theta[i, t] = curve[cohort(i), t] + start[i] + gain[i] progress[t] + fan[cohort(i), t] own[i, t]

`cc.track(by=, adjust=)` has the same posterior. The students' own walks, their repeats and
`approximate` are those of hierarchical.py. Where classes hold several cohorts, `track` adds class
effects of the same form for each cohort within each class.
Run it for a fit to a simulated study: python -m models.cohorts
"""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import chaincat_bayes as cc
from analyses.cohorts.situations import confounded
from models.hierarchical import add_students, attendance, centred, topics


def build(log: cc.Log, bank: cc.Bank, by: str, adjust: str, approximate: bool = False) -> pm.Model:
    asked, right = log.on(bank).stacked()  # each (student, test, position)
    student, test, _ = where = np.nonzero(asked >= 0)
    answers = pd.DataFrame({"student": student, "test": test, "item": asked[where]})
    answers["right"] = right[where]
    cohort, cohorts = pd.factorize(log.background[by])
    in_class, classes = pd.factorize(pd.Series(log.classes))
    covariate = log.background[[adjust]].astype(float)
    covariates = ((covariate - covariate.mean()) / covariate.std()).to_numpy()
    left_or_joined = pd.DataFrame(attendance(log.counts > 0), dtype=float)
    left_or_joined -= left_or_joined.groupby(cohort).transform("mean")
    progress = np.linspace(0, 1, len(log.tests))
    students = len(log.students)
    gaps = log.gaps

    coords = {"student": log.students, "test": log.test_labels, "covariate": [adjust]}
    with pm.Model(coords=coords | {"cohort": cohorts, "class": classes}) as model:
        start = pm.Normal("start", 0, 1, dims="cohort")
        drift = pm.Normal("drift", 0, max(0.2, 1 / len(gaps)), dims="cohort")
        wiggle = pm.LogNormal("wiggle", np.log(0.12), 0.85)
        ahead, from_topics = topics(bank, gaps, len(cohorts))
        rise_sd = pt.sqrt(wiggle**2 + from_topics + log.timeline.break_sd**2)
        rises = drift[:, None] + rise_sd * pm.Normal("raw_rises", shape=(len(cohorts), len(gaps)))
        curve = pt.cumsum(pt.concatenate([start[:, None], rises], axis=1), axis=1)
        pm.Deterministic("curve", curve, dims=("cohort", "test"))

        offset = pm.Normal("offset", 0, 0.7, shape=(len(cohorts), 2))
        extra_start = (left_or_joined.to_numpy() * offset[cohort]).sum(axis=1)
        extra_start += class_effects("class_start", median_sd=0.4)[in_class]
        extra_start += pt.dot(covariates, pm.Normal("start_effect", 0, 1, dims="covariate"))
        extra_gain = class_effects("class_gain", median_sd=0.2)[in_class]
        extra_gain += pt.dot(covariates, pm.Normal("gain_effect", 0, 1, dims="covariate"))
        expected = curve[cohort] + extra_start[:, None] + extra_gain[:, None] * progress

        spread = pm.LogNormal("spread", 0, 0.5, dims="cohort")
        step = pm.LogNormal("step", np.log(max(0.12, 0.33 / np.sqrt(len(gaps)))), 0.75)
        first = spread[cohort] * pm.Normal("raw_first", shape=students)
        practice = pm.Normal("practice", 0.05, 0.2)  # hold it at 0 for one form sat twice
        fan = pm.LogNormal("fan", 0, 0.25, dims="cohort")
        ahead = ahead[cohort]
        if len(bank.group_names) > 1:
            emphasis = pm.Normal("raw_emphasis", shape=(len(classes), len(bank.group_names)))
            emphasis = centred(pm.LogNormal("class_topic_sd", np.log(0.15), 0.75) * emphasis, bank)
            ahead += emphasis[in_class, None] * (progress[:, None] - 0.5)
        add_students(
            answers, bank, gaps, expected, ahead, first, fan[cohort], step, practice, approximate
        )
    return model


def class_effects(name: str, median_sd: float) -> pt.TensorVariable:
    sd = pm.LogNormal(f"{name}_sd", np.log(median_sd), 0.75)
    return pm.Deterministic(name, sd * pm.Normal(f"raw_{name}", dims="class"), dims="class")


if __name__ == "__main__":
    table, _ = confounded(np.random.default_rng(1), classes=6, size=10, length=10)
    study = build(cc.read_log(table), cc.read_bank("fci-standin"), "method", "prepared")
    trace = pm.sample(model=study, chains=4, target_accept=0.95, random_seed=1)
    print(az.summary(trace, var_names=["curve", "class_gain_sd", "gain_effect"]))
