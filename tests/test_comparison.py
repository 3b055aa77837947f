"""Ranking the priors, and the posterior of the chain's sigma."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from plain import log_likelihood, random_bank
from posteriors import assert_same_posterior
from scipy.stats import norm

import chaincat_bayes as cc
from analyses.priors.generate import closed_loop_log, log_from_model
from chaincat_bayes.data.results import as_dataset, provenance
from chaincat_bayes.report.classes.comparison import verdict
from models import chained


def test_a_tests_score_is_its_answers_probability_under_the_forecast(standin):
    table = log_from_model(standin, "filtered", 6, seed=1, tests=3)
    ranking, theta = cc.rank_priors(table, standin), np.linspace(-6, 6, 2401)
    eaps = cc.score(table, standin, prior="chained").theta
    for (student, test), rows in table.groupby(["student", "test"]):
        start = eaps.sel(student=student, test=test - 1).item() if test > 1 else 0.0
        likelihood = np.exp(
            log_likelihood(
                standin, list(map(standin.items.index, rows["item"])), rows.response, theta
            )
        )
        found = ranking.pointwise.sel(prior="chained", student=student, test=test)
        assert_allclose(found, np.log(likelihood @ norm.pdf(theta, start, 0.3) * 0.005), atol=1e-5)
    later = ranking.pointwise[..., 1:].sum("test")
    assert_allclose(ranking.elpd, later.sum("student"))
    assert_allclose(ranking.diff_se, np.sqrt(6) * (later - later[0]).std("student", ddof=1))


def test_no_prediction_looks_at_classmates_answers_to_that_test_or_later(standin):
    table = log_from_model(standin, "hierarchical", 8, seed=2, tests=3)
    spoilt = (table.test == 3) | ((table.test == 2) & (table.student != "1"))
    changed = table.assign(response=table.response.where(~spoilt, 1 - table.response))
    first, second = (
        cc.rank_priors(log, standin).sortby("prior").pointwise for log in (table, changed)
    )
    assert_allclose(first.sel(student="1", test=[1, 2]), second.sel(student="1", test=[1, 2]))


@pytest.mark.parametrize("prior", ["independent", "chained", "filtered", "hierarchical"])
def test_a_prior_is_best_or_tied_on_its_own_data(standin, prior):
    ranking = cc.rank_priors(log_from_model(standin, prior, 150, seed=3), standin)
    assert ranking.tied.sel(prior=prior)
    assert not ranking.tied.all()


@pytest.mark.parametrize("sigma", [0.2, 0.3, 0.5])
def test_the_posterior_recovers_sigma(standin, sigma):
    log = closed_loop_log(standin, 150, sigma, first_sigma=0.9, seed=4)
    draws = cc.sample(cc.build_chain_model(log, standin), seed=1)["posterior"]
    for name, truth in {"sigma": sigma, "first_sigma": 0.9}.items():
        assert abs(draws[name].mean() - truth) < 3 * draws[name].std() < 0.5 * truth


def test_the_fast_and_textbook_chains_have_one_posterior(standin):
    log = cc.read_log(closed_loop_log(standin, 20, 0.5, first_sigma=0.9, seed=5, tests=3))
    fast = cc.sample(cc.build_chain_model(log, standin), seed=1)
    textbook = cc.sample(chained.build(log, standin), whiten=False, seed=2)
    assert_same_posterior(fast, textbook, ["sigma", "first_sigma"])


def test_the_command_writes_its_tables_and_ignores_logged_estimates(standin, run, tmp_path):
    table = log_from_model(standin, "hierarchical", 25, seed=6, tests=4)
    table.assign(theta=99).drop(table.query("student == '3' and test < 3").index).to_csv(
        tmp_path / "log.csv"
    )
    assert (
        run(
            "compare",
            tmp_path / "log.csv",
            "--bank",
            "fci-standin",
            "--seed",
            1,
            "-o",
            tmp_path / "out",
        )[0]
        == 0
    )
    ranking = pd.read_csv(tmp_path / "out/comparison.csv")
    assert list(ranking)[:4] == ["prior", "elpd", "elpd_diff", "diff_se"]
    assert ranking.elpd.is_monotonic_decreasing
    sigma = pd.read_csv(tmp_path / "out/sigma.csv", index_col="quantity").estimate
    assert_allclose(
        sigma[["sigma", "first_sigma"]], sigma[["sigma_on_grid", "first_sigma_on_grid"]], atol=0.015
    )
    assert sigma["paper"] == 0.3

    # With the paths' posterior means m and SDs s, E(theta - x)^2 = (m - x)^2 + s^2.
    paths, log = cc.load(tmp_path / "out/comparison.nc")["scores"].dataset, tmp_path / "log.csv"

    def rms_from(theta, counted):
        return np.sqrt(((paths.theta - theta) ** 2 + paths.sd**2).where(counted).mean()).item()

    def chained(**sigmas):
        return cc.score(log, standin, prior="chained", **sigmas).theta

    errors = {x: rms_from(chained(sigma=x), paths.sat) for x in np.arange(0.2, 1.5, 0.02)}
    assert sigma["rmse_best"] == pytest.approx(min(errors, key=errors.get), abs=0.04)
    last_eap = chained(**sigma[["sigma", "first_sigma"]]).shift(test=1)
    is_linked = paths.sat & (paths.sat.cumsum("test") > 1)
    implied = pd.read_csv(tmp_path / "out/sigma.csv", index_col="quantity").loc[
        "hierarchical_implied"
    ]
    root_mean_square = np.hypot(implied.estimate, (implied.upper - implied.lower) / 3.29)
    assert root_mean_square == pytest.approx(rms_from(last_eap, is_linked), abs=0.01)
    assert "Are the predictions calibrated?" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("tied", "from_memory", "advice"),
    [
        (False, 0, "Use the chained prior: --prior chained --sigma 0.80 --first-sigma 0.90."),
        (False, 30, "--prior hierarchical, which is the default. As a prior alone it trails"),
        (True, 0, "--prior hierarchical, which is the default. It is tied"),
        (True, -30, "--no-memory"),
    ],
)
def test_the_verdict_says_what_to_type(tied, from_memory, advice):
    ranking = pd.DataFrame(
        {
            "elpd_diff": [0, -20, -40],
            "tied": [True, tied, False],
            "learnt_settings": ["sigma 0.80, first sigma 0.90", "", ""],
        },
        ["chained, learnt", "hierarchical", "chained"],
    ).assign(elpd=0, diff_se=5, elpd_first_test=0)
    intervals = pd.DataFrame(
        [[0.8, 0.7, 0.9], [0.3, np.nan, np.nan], [0.04, 0, 0.1]],
        ["sigma", "paper", "consistency"],
        ["estimate", "lower", "upper"],
    )
    groups = {
        "/": xr.Dataset(attrs=provenance("comparison", {"level": 0.9})),
        "comparison": as_dataset(ranking, "prior").assign(memory_elpd=from_memory, memory_se=5),
        "sigma": as_dataset(intervals, "quantity"),
        "repeats": as_dataset(intervals, "quantity"),
    }
    on_prior, on_sigma = verdict(xr.DataTree.from_dict(groups))
    assert advice in on_prior
    assert "0.3 does not hold here" in on_sigma
    assert "Plain chained, the paper's rule, ranks last of 3" in on_sigma


def test_with_no_bank_one_is_fitted_and_the_verdict_says_so(run, tmp_path):
    course = cc.pre_post(random_bank(6, 12), students=80, seed=4, keep_log=True)
    both, out = tmp_path / "both.csv", tmp_path / "out"
    log = cc.simulated_log(course)
    log.pivot(index=["test", "student"], columns="item", values="response").to_csv(both)
    status, said = run("compare", both, "--draws", 500, "--seed", 1, "-o", out)
    assert status == 0
    assert re.search(r"Use the .*\nThe paper's sigma .*\n.*not wholly out of sample", said)
    own = cc.score(both)
    # At the last test, the items that `score` has learnt rest on the same answers as that bank.
    # Its scale is the sample's and not the population's, so the two agree up to a linear change.
    with_bank = cc.score(both, out / "bank.csv")
    assert np.corrcoef(own.theta[:, -1], with_bank.theta[:, -1])[0, 1] > 0.99
    assert_allclose(own.theta.mean("student"), with_bank.theta.mean("student"), atol=0.08)
    assert "learnt from the answers up to each test" in " ".join(cc.settings(own)["notes"])
