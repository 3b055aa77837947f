"""The fused likelihood against plain quadrature and against R's mirt."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import REFERENCE, made_up_marks, marginal_log_likelihoods, random_bank

import chaincat_bayes as cc
from chaincat_bayes.inference.screening import quick_fit, theta_nodes
from chaincat_bayes.kernels.complete import complete_log_likelihood, fused_marginal
from chaincat_bayes.kernels.marginal import find_runs, log_likelihood

REAL_SETS = ["fci_sphere", "psvtr", "ecpe", "lsat7", "sat12"]


def read_real(folder, name):
    if name == "sat12":
        return cc.read_responses(folder / "sat12_raw.csv", key=folder / "sat12_key.csv")
    return cc.read_responses(folder / f"{name}.csv")


def mirt_items(name):
    return pd.read_csv(REFERENCE / "mirt_items.csv").query("data == @name")


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 7, 30, 200]),
    st.booleans(),
    st.sampled_from([0, 0.2, 0.9]),
)
def test_value_and_gradient_match_plain_quadrature(seed, size, guessing, missing):
    bank = random_bank(seed, size, guessing)
    marks = made_up_marks(bank, 25, seed, missing)[0].fillna(-1).to_numpy(np.int8)
    parameters = np.stack([bank.a, -bank.a * bank.b, bank.c])
    nodes = theta_nodes(marks, *parameters[:2])
    value, gradient = log_likelihood(find_runs(marks), nodes, parameters)
    assert value == pytest.approx(marginal_log_likelihoods(marks, *parameters).sum(), abs=1e-3)
    direction = np.random.default_rng(seed).normal(size=parameters.shape) * [[1], [1], [guessing]]
    ahead, behind = (
        marginal_log_likelihoods(marks, *(parameters + nudge * direction)).sum()
        for nudge in (1e-7, -1e-7)
    )
    assert (gradient * direction).sum() == pytest.approx(
        (ahead - behind) / 2e-7, rel=1e-3, abs=5e-3
    )


@given(st.integers(0, 10**6), st.sampled_from([1, 7, 30, 200]))
def test_the_shortcut_for_complete_answers_is_the_general_routine(seed, size):
    bank = random_bank(seed, size)
    marks = made_up_marks(bank, 100, seed)[0].to_numpy(np.int8).copy()
    marks[:2] = [[0], [1]]
    parameters, runs = np.stack([bank.a, -bank.a * bank.b, bank.c]), find_runs(marks)
    nodes = theta_nodes(marks, *parameters[:2])
    general = log_likelihood(runs, nodes, parameters)
    short = complete_log_likelihood(runs, marks.sum(axis=0, dtype=float), nodes, parameters)
    assert short[0] == pytest.approx(general[0], abs=1e-4)
    assert_allclose(short[1][:2], general[1][:2], atol=1e-3)


def test_absurd_slopes_never_look_likely():
    marks = made_up_marks(random_bank(1, 5), 50, seed=1)[0].to_numpy(np.int8)
    data = (np.linspace(-6, 6, 40), marks.sum(axis=0, dtype=float), *find_runs(marks))
    for slope in (9.0, 300.0):
        assert not fused_marginal(np.outer([slope, 0, 0], np.ones(5)), *data)[0] > -50


def test_a_very_long_test_does_not_underflow():
    bank = random_bank(1, 1900)
    marks = np.random.default_rng(1).integers(0, 2, (3, 1900)).astype(np.int8)
    parameters = np.stack([bank.a, -bank.a * bank.b, bank.c])
    value, _ = log_likelihood(find_runs(marks), theta_nodes(marks, *parameters[:2]), parameters)
    assert value == pytest.approx(marginal_log_likelihoods(marks, *parameters).sum(), abs=1e-3)


@pytest.mark.parametrize("name", REAL_SETS)
def test_the_likelihood_at_mirts_values_is_mirts(real_data, name):
    marks, items = read_real(real_data, name).marks, mirt_items(name)
    parameters = np.stack([items.slope, items.intercept, 0 * items.slope])
    nodes = theta_nodes(marks, *quick_fit(marks), sds_apart=1.1)
    expected = pd.read_csv(REFERENCE / "mirt_fit.csv", index_col="data").loglik[name]
    assert_allclose(log_likelihood(find_runs(marks), nodes, parameters)[0], expected, atol=0.05)


@pytest.mark.parametrize("name", REAL_SETS)
def test_posterior_means_are_near_mirts(real_data, name):
    means = cc.calibrate(read_real(real_data, name), seed=1)["posterior"].mean(["chain", "draw"])
    items = mirt_items(name)
    slopes = (means["a"].values - items.slope) / items.slope_se
    intercepts = (means["intercept"].values - items.intercept) / items.intercept_se
    assert (abs(np.concatenate([slopes, intercepts])) <= 1).mean() >= 0.9
