"""The paper's chain as a textbook states it: theta[t] ~ N(EAP[t-1], sigma), sigma unknown.

`cc.compare` has the same posterior, but integrates theta out. Every student must have sat every
test here. Run it for a fit to a simulated class: python models/chained.py
"""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import chaincat_bayes as cc

NODES = np.linspace(-6, 6, 121)


def build(log: cc.Log, bank: cc.Bank) -> pm.Model:
    chances = bank.probability(NODES).T  # (item, node)
    with pm.Model(coords={"student": log.students}) as model:
        sigma = pm.LogNormal("sigma", np.log(0.4), 0.7)
        eap = pt.zeros(len(log.students))
        sd = pm.LogNormal("first_sigma", np.log(0.8), 0.7)
        for test, (item, right) in enumerate(log.on(bank).answers):
            theta = eap + sd * pm.Normal(f"raw_theta_{test}", dims="student")
            known = pm.math.sigmoid(bank.a[item] * (theta[:, None] - bank.b[item]))
            pm.Bernoulli(f"test_{test}", bank.c[item] + (1 - bank.c[item]) * known, observed=right)

            # The EAP that the next test starts from depends on the answers and on the sigmas.
            likelihood = np.where(right[..., None], chances[item], 1 - chances[item]).prod(axis=1)
            weights = likelihood * pt.exp(-0.5 * ((NODES - eap[:, None]) / sd) ** 2)
            eap = (weights * NODES).sum(axis=1) / weights.sum(axis=1)
            sd = sigma
    return model


if __name__ == "__main__":
    synthetic = cc.read_bank("fci-standin")
    course = cc.simulate(synthetic, prior="chained", tests=3, students=50, seed=1, keep_log=True)
    model = build(cc.read_log(cc.simulated_log(course)), synthetic)
    print(
        az.summary(
            pm.sample(model=model, chains=4, random_seed=1), var_names=["sigma", "first_sigma"]
        )
    )
