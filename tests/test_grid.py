"""The grid against exact integration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import estimates_of, exact_filter, exact_posterior, one_students_log, random_bank

import chaincat_bayes as cc

PRIORS = [(0.1, 0.05), (5, 0.3), (0, 3)]
seeds = st.integers(0, 10**6)


def scored(bank, tests, **prior):
    return estimates_of(cc.score(one_students_log(bank, tests), bank, **prior))


def random_tests(bank, seed, count, length):
    random = np.random.default_rng(seed)
    return [
        (random.permutation(len(bank))[:length], random.random(length) < random.choice([0, 0.5, 1]))
        for _ in range(count)
    ]


@pytest.mark.parametrize(("mean", "sd"), PRIORS)
@pytest.mark.parametrize("size", [1, 5, 30, 1400])
@pytest.mark.parametrize("pattern", ["right", "wrong", "mixed", "easy wrong then hard right"])
def test_one_test_is_within_a_thousandth_of_exact(mean, sd, size, pattern):
    bank = random_bank(size, size)
    items = np.argsort(bank.b)
    answers = {
        "right": np.ones(size),
        "wrong": np.zeros(size),
        "mixed": np.random.default_rng(1).random(size) < bank.probability(0.4)[items],
        "easy wrong then hard right": np.arange(size) >= size / 2,
    }[pattern]
    found = scored(bank, [(items, answers)], prior="independent", mean=mean, sigma=sd)
    assert_allclose(found[0], exact_posterior(bank, items, answers, mean, sd), atol=1e-3)


@given(
    seeds,
    st.booleans(),
    st.floats(-6, 6),
    st.floats(0.01, 10),
    st.floats(0.05, 2),
    st.integers(1, 25),
)
def test_a_chain_is_exact_at_every_link(seed, guessing, mean, first_sigma, sigma, length):
    bank = random_bank(seed, 25, guessing)
    tests = random_tests(bank, seed, 4, length)
    found = scored(bank, tests, prior="chained", mean=mean, sigma=sigma, first_sigma=first_sigma)
    starts = [(mean, first_sigma), *((eap, sigma) for eap in found[:-1, 0])]
    exact = [
        exact_posterior(bank, *test, *start) for test, start in zip(tests, starts, strict=True)
    ]
    assert_allclose(found, exact, atol=1e-3)


@pytest.mark.parametrize("step", [0.02, 0.05, 0.25, 1.0])
@pytest.mark.parametrize(("length", "guessing"), [(3, False), (10, True), (120, False)])
def test_the_filter_is_exact(step, length, guessing):
    bank = random_bank(length, 120, guessing)
    tests = random_tests(bank, length, 4, length)
    found = scored(bank, tests, prior="filtered", step=step)
    assert_allclose(found, exact_filter(bank, tests, [step] * 3), atol=1e-3)


def test_a_break_stretches_the_step(standin):
    tests = random_tests(standin, 3, 4, 5)
    log = one_students_log(standin, tests)
    log["date"] = log.test.map({1: "2026-09-01", 2: "2026-09-08", 3: "2026-10-06", 4: "2026-10-13"})
    found = estimates_of(cc.score(log, standin, prior="filtered"))
    over_the_break = 0.25 * np.sqrt(1 + 8 * (1 - (7 + 3) / 28))
    assert_allclose(found, exact_filter(standin, tests, [0.25, over_the_break, 0.25]), atol=1e-3)


@pytest.mark.parametrize("size", [10, 1400])
def test_two_filtered_tests_with_no_step_are_one_test(size):
    bank = random_bank(5, size)
    items, answers = np.argsort(bank.b), np.arange(size) >= size / 2
    halves = [
        (items[: size // 2], answers[: size // 2]),
        (items[size // 2 :], answers[size // 2 :]),
    ]
    whole = scored(bank, [(items, answers)], prior="independent")
    assert_allclose(scored(bank, halves, prior="filtered", step=0)[1], whole[0], atol=1e-4)


@pytest.mark.parametrize("prior", ["independent", "chained", "filtered", "hierarchical"])
def test_shifting_the_prior_and_the_bank_shifts_the_estimates(standin, prior):
    tests = random_tests(standin, 1, 9, 5)
    moved = cc.Bank(standin.items, standin.a, standin.b + 5, groups=standin.groups)
    shifted = scored(moved, tests, prior=prior, mean=5) - [5, 0, 5, 5]
    assert_allclose(shifted, scored(standin, tests, prior=prior), atol=1e-9)


@given(
    seeds, st.booleans(), st.sampled_from(["independent", "chained", "filtered", "hierarchical"])
)
def test_a_wrong_answer_never_raises_theta_nor_a_right_one_lowers_it(seed, guessing, prior):
    student = cc.Stepper(random_bank(seed, 12, guessing), prior=prior, length=12, tests=3)
    for test, answers in enumerate(np.random.default_rng(seed).integers(0, 2, (3, 12))):
        if test:
            student.next_test()
        for right in answers:
            before = student.estimate().theta
            student.next_item()
            assert (student.answer(right).theta - before) * (1 if right else -1) >= -1e-12


def test_a_prior_past_the_stated_range_is_refused(standin):
    with pytest.raises(cc.InputError, match=r"sigma= must be a number from 0\.01 to 10"):
        cc.Stepper(standin, prior="chained", sigma=50)
