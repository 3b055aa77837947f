"""The selection and stopping rules, each against a slow and plain version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain import chance, information, log_likelihood, random_bank

import chaincat_bayes as cc

THETA = np.linspace(-9, 9, 3001)


def posterior(bank, items, answers, sd):
    log_weights = -0.5 * (THETA / sd) ** 2 + log_likelihood(bank, items, answers, THETA)
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def variance(weights):
    return THETA**2 @ weights / weights.sum(axis=0) - (THETA @ weights / weights.sum(axis=0)) ** 2


def merits(rule, bank, weights):
    if rule == "information":
        return information(bank, weights @ THETA)
    if rule == "weighted-information":
        return weights @ information(bank, THETA[:, None])
    right = weights[:, None] * chance(bank, THETA[:, None])
    return -sum(part.sum(axis=0) * variance(part) for part in (right, weights[:, None] - right))


def one_test(bank, students, **design):
    design = {"prior": "independent", "tests": 1, "seed": 1} | design
    result = cc.simulate(bank, students=students, keep_log=True, **design).isel(scenario=0, test=0)
    return result.asked.values, result.response.values, result


@pytest.mark.parametrize("rule", ["information", "weighted-information", "variance"])
@pytest.mark.parametrize(
    ("size", "length", "guessing"), [(25, 6, False), (25, 6, True), (400, 400, False)]
)
@pytest.mark.parametrize("best_of", [1, 3])
def test_each_rule_asks_its_best_items(rule, size, length, guessing, best_of):
    bank, ranks = random_bank(size, size, guessing), []
    asked, right, _ = one_test(
        bank, 8 if size < 100 else 2, selection=rule, length=length, best_of=best_of
    )
    for items, answers in zip(asked, right, strict=True):
        for position in range(6):
            worth = merits(rule, bank, posterior(bank, items[:position], answers[:position], 1))
            worth[items[:position]] = -np.inf
            ranks.append((worth > worth[items[position]] + 1e-7).sum())
    assert set(ranks) == set(range(best_of))


def test_random_picks_are_even():
    bank = random_bank(1, 10)
    for position in one_test(bank, 20_000, selection="random", length=3)[0].T:
        assert_allclose(np.bincount(position) / 20_000, 0.1, atol=0.008)
    first = one_test(bank, 20_000, best_of=4, length=1)[0][:, 0]
    assert_allclose(
        np.bincount(first, minlength=10)[np.argsort(-information(bank, 0))[:4]] / 20_000,
        0.25,
        atol=0.012,
    )


@pytest.mark.parametrize(("sigma", "target"), [(1, 0.45), (0.3, 0.3), (0.4, 0.35)])
def test_a_test_stops_at_the_first_length_that_is_precise_enough(standin, sigma, target):
    asked, right, result = one_test(
        standin, 30, sigma=sigma, target_sd=target, min_length=2, length=12
    )
    for items, answers in zip(asked, right, strict=True):
        length = (items >= 0).sum()
        gained = [
            1 / variance(posterior(standin, items[:n], answers[:n], sigma)) - sigma**-2
            for n in range(2, length + 1)
        ]
        enough = np.array(gained) + min(sigma**-2, 0.5 / target**2) >= target**-2
        assert not enough[:-1].any()
        assert enough[-1] or length == 12
    assert (result.posterior_sd.values[asked[:, -1] < 0] <= target).all()


def test_a_tight_prior_alone_does_not_end_a_test(standin):
    student = cc.Stepper(standin, prior="chained", target_sd=0.3, min_length=1, length=30)
    count = 0
    while student.next_item():
        student.answer(count % 2)
        count += 1
    assert 5 <= count < 12
