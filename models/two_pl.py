"""The two-parameter logistic model as a textbook states it, with one theta a student.

`cc.calibrate` has the same posterior, but integrates theta out. Copy this file to try a variant.
Run it for a fit to made-up answers: python models/two_pl.py
"""

import arviz as az
import numpy as np
import pymc as pm
from numpy.typing import NDArray


def build(marks: NDArray[np.int8]) -> pm.Model:
    """`marks` is (student, item): 1 right, 0 wrong, -1 not answered."""
    student, item = np.nonzero(marks >= 0)
    with pm.Model(coords={"student": range(len(marks)), "item": range(marks.shape[1])}) as model:
        log_slope_mean = pm.Normal("log_slope_mean", 0, 0.7)
        log_slope_sd = pm.LogNormal("log_slope_sd", np.log(0.35), 0.5)
        a = pm.LogNormal("a", log_slope_mean, log_slope_sd, dims="item")
        intercept = pm.Normal("intercept", 0, 3, dims="item")
        pm.Deterministic("b", -intercept / a, dims="item")

        theta = pm.Normal("theta", 0, 1, dims="student")
        logit = a[item] * theta[student] + intercept[item]
        pm.Bernoulli("responses", logit_p=logit, observed=marks[student, item])
    return model


if __name__ == "__main__":
    random = np.random.default_rng(1)
    logits = 1.3 * (random.normal(size=(300, 1)) - np.linspace(-1.5, 1.5, 10))
    answers = (random.logistic(size=logits.shape) < logits).astype(np.int8)
    print(
        az.summary(pm.sample(model=build(answers), chains=4, random_seed=1), var_names=["a", "b"])
    )
