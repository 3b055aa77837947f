"""Selection, simulation, scoring and the stepwise object."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import REFERENCE, chance, exact_posterior, information, random_bank

import chaincat_bayes as cc

PRIORS = ["independent", "chained", "filtered", "hierarchical"]


def test_the_stepper_follows_catr():
    for _, rows in pd.read_csv(REFERENCE / "catr_chain.csv").groupby("student"):
        student = cc.Stepper("fci-standin", prior="chained", sigma=0.3, max_exposure=3)
        for row in rows.itertuples():
            if row.test > student.test:
                assert student.next_item() is None
                student.next_test()
            assert student.next_item() == student.next_item() == row.item
            assert_allclose(student.answer(row.response)[:2], [row.theta, row.sd], atol=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([8, 300]), st.booleans(), st.floats(-9, 9))
def test_the_item_asked_is_the_most_informative_of_those_allowed(seed, size, guessing, mean):
    bank, random = random_bank(seed, size, guessing), np.random.default_rng(seed)
    student = cc.Stepper(
        bank, prior="chained", sigma=0.8, mean=mean, length=4, tests=3, max_exposure=2
    )
    uses = np.zeros(size)
    for test in range(3):
        allowed = uses < 2
        while (item := student.next_item()) is not None:
            best = np.where(allowed, information(bank, student.estimate().theta), -1).argmax()
            assert item == bank.items[best]
            allowed[best], uses[best] = False, uses[best] + 1
            student.answer(random.integers(2))
        if test < 2:
            student.next_test()


def test_ties_go_by_the_banks_order():
    student = cc.Stepper(cc.Bank(list("zyxw"), 1.5, [1, 0, 0, 0]), length=3, prior="chained")
    asked = [(student.next_item(), student.answer(0))[0] for _ in range(3)]
    assert asked == ["y", "x", "w"]


def test_a_simulee_takes_the_textbooks_steps():
    bank = random_bank(2, 40, guessing=True)
    result = cc.simulate(
        bank, prior="chained", sigma=0.5, tests=3, students=4, seed=1, keep_log=True
    )
    for student in range(4):
        own, start = result.isel(scenario=0, student=student), 0.0
        for test in range(3):
            items, answers, theta = own.asked.values[test], own.response.values[test], start
            for position, item in enumerate(items):
                worth = information(bank, theta)
                worth[items[:position]] = -1
                assert item == worth.argmax()
                taken = slice(position + 1)
                theta, sd, *_ = exact_posterior(bank, items[taken], answers[taken], start, 0.5)
            assert_allclose([own.theta[test], own.posterior_sd[test]], [theta, sd], atol=1e-4)
            start = theta


def test_answers_are_drawn_from_the_model_and_independently():
    bank = random_bank(3, 6, guessing=True)
    result = cc.simulate(
        bank, prior="chained", length=6, scenario=[0.7, 0.7], students=40_000, seed=2, keep_log=True
    ).isel(scenario=0)
    by_item = np.take_along_axis(result.response.values, result.asked.values.argsort(), axis=-1)
    assert_allclose(by_item.mean(axis=(0, 1)), chance(bank, 0.7), atol=0.007)
    correlations = np.corrcoef(by_item.reshape(40_000, -1).T)
    assert abs(correlations - np.eye(12)).max() < 0.02


@pytest.mark.parametrize("prior", PRIORS)
def test_scoring_a_simulations_log_gives_its_estimates_and_summaries(standin, prior):
    result = cc.simulate(
        standin, prior=prior, students=300, seed=3, level=0.8, absence=0.1, keep_log=True
    )
    scores = cc.score(cc.simulated_log(result), standin, prior=prior, level=0.8)
    assert float(scores.sat.mean()) == pytest.approx(0.9, abs=0.02)
    result = result.isel(scenario=0)
    assert_allclose(scores.theta, result.theta, atol=1e-6)
    assert_allclose(scores.sd, result.posterior_sd, atol=1e-6)
    truth = result.true_theta.values
    error, inside = result.theta.values - truth, (scores.lower <= truth) & (truth <= scores.upper)
    assert_allclose(result.coverage, inside.mean("student"))
    assert_allclose(result.bias, error.mean(axis=0))
    assert_allclose(result.sd, error.std(axis=0))
    assert_allclose(result.rmse, np.sqrt((error**2).mean(axis=0)))
    met = (result.asked.values[..., None] == np.arange(30)).any(axis=2)
    assert_allclose(result.item_use, met.mean(axis=0))
    assert list(result.repeats) == list(np.bincount(met.sum(axis=1).ravel(), minlength=10))


@pytest.mark.parametrize("prior", PRIORS)
def test_the_stepper_repeats_a_simulee(standin, prior):
    design = {"prior": prior, "balance": True, "max_exposure": 3, "seed": 4}
    result = cc.simulate(standin, students=1, keep_log=True, **design)
    student = cc.Stepper(standin, **design)
    for test, rows in cc.simulated_log(result).groupby("test"):
        if test > 1:
            student.next_test()
        for row in rows.itertuples():
            assert student.next_item() == row.item
            estimate = student.answer(row.response)
        if prior != "hierarchical":  # whose score also takes in what this test says of the class
            assert estimate.theta == pytest.approx(result.theta.sel(test=test).item(), abs=1e-9)


@pytest.mark.parametrize("prior", PRIORS)
def test_threads_do_not_change_a_result_and_the_seed_does(standin, prior):
    def run(seed, threads):
        return cc.simulate(
            standin, prior=prior, balance=True, students=4200, seed=seed, threads=threads
        )

    xr.testing.assert_identical(run(5, 1), run(5, 2))
    assert not run(5, 2).theta.equals(run(6, 2).theta)


def test_intervals_cover_when_the_prior_is_the_truth(standin, random):
    walks = np.cumsum(random.normal(0, [1, *[0.25] * 4], (20_000, 5)), axis=1)
    result = cc.simulate(standin, prior="filtered", scenario=walks, seed=7)
    assert_allclose(result.coverage, 0.9, atol=0.008)
    assert_allclose(result.rmse, np.sqrt((result.posterior_sd**2).mean("student")), rtol=0.02)


def test_a_missed_test_takes_its_step_and_a_late_joiner_starts_from_the_first_sigma(standin):
    rows = [("early", 1, "Q13", 1), ("late", 2, "Q13", 1), ("early", 3, "Q30", 0)]
    log = pd.DataFrame(rows, columns=["student", "test", "item", "response"])
    early = cc.score(log, standin, prior="filtered").sel(student="early")
    assert list(early.sat) == [True, False, True]
    assert_allclose(early.sd[1], np.hypot(early.sd[0], 0.25), atol=1e-5)
    chained = cc.score(log, standin, prior="chained", first_sigma=1).theta
    assert_allclose(chained.sel(student="late", test=2), chained.sel(student="early", test=1))


def test_the_stepper_refuses_steps_out_of_turn(standin):
    student = cc.Stepper(standin, length=1, tests=1)
    with pytest.raises(cc.InputError, match="No item is due"):
        student.answer(1)
    student.next_item()
    with pytest.raises(cc.InputError, match="not 'B'"):
        student.answer("B")
    with pytest.raises(cc.InputError, match="are over"):
        student.next_test()


def test_given_paths_keep_their_ids_and_their_tests_order(standin):
    rows = [(who, f"Week {week}", week / 10) for who in ("007", "b") for week in (10, 2, 1)]
    paths = pd.DataFrame(rows, columns=["student", "test", "theta"])
    result = cc.simulate(standin, scenario=paths, seed=1)
    assert_allclose(result.true_theta.sel(student="007")[0], [0.1, 0.2, 1.0])
    with pytest.raises(cc.InputError, match="has 3 tests, and the design 9"):
        cc.simulate(standin, scenario=paths, tests=9)
    with pytest.raises(cc.InputError, match="student b lacks"):
        cc.simulate(standin, scenario=paths[:-1])


def test_the_classroom_is_as_described(standin):
    paths = cc.simulate(standin, prior="chained", students=40_000, seed=8).true_theta.values[0]
    start, gain = paths[:, 0], paths[:, -1] - paths[:, 0]
    assert_allclose(
        [start.mean(), start.std(), gain.mean(), gain.std()], [-0.4, 0.9, 0.8, 0.4], atol=0.015
    )
    moves = abs(np.diff(paths)) > 1e-12
    assert set(moves.sum(axis=1)) == {1, 8}
    assert_allclose(moves[moves.sum(axis=1) == 1].sum(axis=0) / 40_000, 1 / 16, atol=0.005)
