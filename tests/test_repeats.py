"""Students who repeat their answers and practise. The classes are drawn without the package."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import (
    chance,
    chance_of_repeat,
    information,
    likelihood_with_memory,
    random_bank,
    summarise,
)
from scipy.special import expit, ndtr, ndtri
from scipy.stats import multivariate_normal

import chaincat_bayes as cc
from analyses.students import situations
from analyses.students.fits import in_hindsight
from chaincat_bayes.adaptive.grid import estimates, grid_on, normal
from chaincat_bayes.adaptive.memory import students_memory
from chaincat_bayes.irt.repeats import Habits, earlier_meetings, given_history
from chaincat_bayes.kernels.loop.belief import condition_on_answers
from chaincat_bayes.kernels.loop.ranking import LogisticItems, most_worthwhile, rank_items
from chaincat_bayes.kernels.loop.selection import worth_of_repeat
from chaincat_bayes.studies.simulees import TrueItems


def error_beside_the_exact_integral(random, met):
    bank = cc.Bank(["x"], [1.5], [0.0])
    consistency = random.uniform(0, 0.6)
    thetas, marks = random.uniform(-0.8, 0.8, met + 1), random.integers(2, size=met)
    leaning = np.linspace(-6, 6, 401)
    limit = ndtri(chance(bank, thetas + 0.2 * (np.arange(met + 1) > 0)))[:, None]
    right = ndtr((limit - consistency**0.5 * leaning) / (1 - consistency) ** 0.5)
    weights = np.exp(-(leaning**2) / 2)
    weights *= np.where(marks[:, None], right[:-1], 1 - right[:-1]).prod(axis=0)
    ours = chance_of_repeat(bank, 0, thetas, marks, consistency, 0.2)
    return abs(ours - weights @ right[-1] / weights.sum())


@pytest.mark.parametrize("met", [1, 2, 3, 4])
def test_a_repeats_chance_is_near_the_exact_integral_over_the_leaning(random, met):
    errors = [error_beside_the_exact_integral(random, met) for _ in range(200)]
    assert np.mean(errors) < 0.01
    assert np.quantile(errors, 1 if met == 1 else 0.95) < 0.04


@given(st.integers(0, 999), st.integers(2, 5), st.floats(0, 0.95))
def test_averaged_over_the_earlier_answers_a_repeat_is_the_banks_curve(seed, meetings, consistency):
    """So consistency cannot pass for a gain."""
    log_odds = np.random.default_rng(seed).normal(0, 2, meetings)
    earlier = earlier_meetings(np.zeros(meetings, int), np.zeros(meetings, int))
    patterns = np.array(list(np.ndindex((2,) * meetings)))
    joint = [given_history(log_odds, marks, earlier, consistency).prod() for marks in patterns]
    assert_allclose(joint @ patterns, expit(log_odds), atol=1e-9)


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_a_test_with_repeats_gets_the_plain_posterior(seed, guessing, in_logs):
    bank, random = random_bank(seed, 6, guessing), np.random.default_rng(seed)
    tests = [(random.permutation(6)[:4], random.integers(2, size=4)) for _ in range(4)]
    curve, habits = random.normal(0, 0.4, 4), Habits(random.uniform(0, 0.9), random.normal(0, 0.3))
    grid = grid_on(bank, -12.0, 0.1, 240, 240, in_logs)
    belief = normal(grid, np.array([0.3]), np.array([0.7]))
    memory = students_memory(
        bank, [list(zip(*test, strict=True)) for test in tests[:3]], curve, habits
    )
    asked, right = tests[3]
    condition_on_answers(
        grid, belief, asked[None].astype("i2"), right[None].astype("i1"), memory, None
    )
    theta = np.linspace(-6, 6, 6001)
    likelihood = likelihood_with_memory(bank, tests, theta - curve[3], curve, *habits)
    exact = summarise(theta, np.log(likelihood + 1e-300) - 0.5 * ((theta - 0.3) / 0.7) ** 2)
    assert_allclose(estimates(grid, belief, 0.9).only(), exact, atol=1e-3)

    # The same in NumPy, as `predictive` has it.
    item, mark = np.hstack(tests)
    earlier = earlier_meetings(np.zeros(16, int), item)
    helped = np.repeat(curve, 4) + habits.practice * (earlier >= 0).any(axis=0)
    found = given_history(bank.model[item].log_odds(helped), mark, earlier, habits.consistency)
    plain = likelihood_with_memory(bank, tests, np.zeros(1), curve, *habits)
    assert_allclose(found[12:].prod(), plain, rtol=1e-6)


@given(st.integers(0, 999), st.sampled_from([3, 40]), st.booleans(), st.sampled_from([8, 500]))
def test_the_item_asked_is_the_most_worthwhile_of_those_free(seed, size, guessing, cells):
    bank, random = random_bank(seed, size, guessing), np.random.default_rng(seed)
    items = LogisticItems(bank.a, bank.b, bank.c)
    pools = [np.arange(size), np.arange(0, size, 2)]
    ranking = rank_items(items, pools, -3.0, 3.0, cells)
    for theta in random.uniform(-4, 4, 20):
        worth = np.where(random.random(size) < 0.6, random.uniform(0, 0.85, size), 1.0)
        free_from = random.integers(1, 4, size).astype(np.uint8)
        for number, pool in enumerate(pools):
            free = pool[free_from[pool] <= 2]
            merits = (information(bank, theta) * worth)[free]
            best = free[merits.argmax()] if len(free) else -1
            assert most_worthwhile(items, ranking, number, theta, free_from, 2, worth) == best


def test_the_tuned_sitting_recalls_as_the_general_one_does(standin):
    class Same(cc.Logistic):
        """Not `Logistic` itself, so simulees answer it in NumPy."""

    def run(model):
        items = TrueItems(model(standin.a, standin.b, standin.c), np.zeros(70, int))
        return cc.simulate(standin, students=70, absence=0.1, true_items=items, seed=1)

    xr.testing.assert_allclose(run(cc.Logistic), run(Same))


def test_a_repeat_is_worth_less_the_more_students_repeat_themselves(standin):
    def worth(consistency, times):
        memory = students_memory(
            standin, [[(12, k % 2)] for k in range(times)], [0] * 9, Habits(consistency)
        )
        return worth_of_repeat(memory, 0, 0, standin.b[12], 0.05)

    # Two answers that correlate by phi hold 2 / (1 + phi) of one's information.
    phi = 2 / np.pi * np.arcsin(0.4)
    assert worth(0.4, 1) / worth(0, 1) == pytest.approx(2 / (1 + phi) - 1, abs=0.06)
    assert worth(0.8, 1) < worth(0.4, 1) > worth(0.4, 3)


@pytest.mark.parametrize("prior", ["chained", "hierarchical"])
def test_simulees_have_the_habits_that_were_asked_for(prior):
    bank = cc.Bank(["x"], [1.0], [-0.5])
    habits = {"consistency": 0.5, "practice": 0.4}
    run = cc.simulate(
        bank,
        prior=prior,
        scenario=[0.0, 0.0],
        length=1,
        students=20_000,
        seed=1,
        keep_log=True,
        **habits,
    )
    first, second = run.response[0, :, :, 0].to_numpy().T
    expected = chance(bank, np.array([0, 0.4]))
    both = multivariate_normal.cdf(ndtri(expected), cov=[[1, 0.5], [0.5, 1]])
    assert_allclose(
        [first.mean(), second.mean(), (first * second).mean()], [*expected, both], atol=0.01
    )
    assert run.repeat_share[0].values.tolist() == [0, 1]


def test_a_log_without_repeats_scores_as_if_nobody_had_a_memory(standin):
    log = cc.simulated_log(
        cc.simulate(standin, students=30, tests=4, max_exposure=1, seed=1, keep_log=True)
    )
    assert_allclose(cc.score(log, standin).theta, cc.score(log, standin, memory=False).theta)


def test_intervals_hold_for_students_who_repeat_themselves(standin):
    theta, log = situations.repeats(np.random.default_rng(5))
    covered = {
        memory: ((scores.lower < theta) & (theta < scores.upper)).mean()
        for memory in (True, False)
        for scores in [cc.score(log, standin, memory=memory)]
    }
    assert covered[False] < 0.82
    assert 0.86 < covered[True] < 0.95
    assert in_hindsight(log, standin).consistency == pytest.approx(0.5, abs=0.05)


def test_practice_is_not_taken_for_growth(standin):
    errors = []
    for seed in range(8):
        theta, log = situations.practice_only(np.random.default_rng(seed))
        fit = in_hindsight(log, standin)
        errors.append([fit.gain - (theta[:, -1] - theta[:, 0]).mean(), fit.practice - 0.4])
    assert_allclose(np.mean(errors, axis=0), 0, atol=0.05)


def test_skipped_items_of_one_form_do_not_pass_for_new_ones(standin):
    theta = situations.paths(random := np.random.default_rng(1), 100, [0, 1], gain=0.5)
    log = situations.answer(random, theta, 30, consistency=0.4)
    skipped = (log.test == 1) & (log.response == 0) & (random.random(len(log)) < 0.3)
    assert in_hindsight(log[~skipped], standin).practice == pytest.approx(0, abs=1e-4)
    assert "practice" not in cc.build_growth_model(log[~skipped], standin).named_vars


def test_the_default_design_is_capped_unless_the_cap_is_lifted(standin, tmp_path):
    def cap(**options):
        return cc.settings(cc.simulate(standin, students=2, seed=1, **options))["max_exposure"]

    assert [cap(), cap(max_exposure="none"), cap(prior="chained"), cap(length=30)] == [
        3,
        "none",
        "none",
        9,
    ]
    found = cc.plan(
        standin, {"length": [5], "tests": [9], "prior": ["chained"]}, students=200, seed=1
    )
    assert set(found.max_exposure.values) == {2, 3}
    assert (found.repeat_share < 0.7).all()
    (file := tmp_path / "design.toml").write_text(cc.make_design(max_exposure="none").to_toml())
    assert cap(design=file) == "none"


def test_priors_are_ranked_under_one_likelihood(standin):
    theta = situations.paths(random := np.random.default_rng(1), 60, np.linspace(0, 1, 5))
    log = situations.answer(random, theta, consistency=0.6)
    ranking = cc.rank_priors(log, standin, rivals={"mine": cc.Hierarchical(memory=True)})
    assert ranking.elpd.sel(prior="mine") == ranking.elpd.sel(prior="hierarchical")
    assert ranking.memory_elpd > 3 * ranking.memory_se > 0


def test_real_students_repeat_their_answers(real_data):
    """On a concept inventory taken twice, the odds ratio of 3.9 is a consistency near 0.5."""
    key = real_data / "hci_key.csv"
    responses = cc.read_responses(real_data / "hci_raw.csv", key=key)
    marks = pd.DataFrame(responses.marks, columns=responses.items).where(lambda x: x >= 0)
    bank = cc.read_bank(cc.calibrate(marks, seed=1, draws=500))
    log = cc.read_log(real_data / "hci_retest_long.csv", key=key)
    fit = in_hindsight(log, bank)
    assert 0.35 < fit.consistency < 0.65
    assert fit.practice == pytest.approx(0, abs=1e-4)
