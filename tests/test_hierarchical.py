"""The hierarchical prior on the fast path. test_growth.py holds it against the full posterior."""

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import exact_posterior, log_likelihood, random_bank
from scipy.linalg import block_diag
from scipy.special import expit, logit, logsumexp, softmax
from scipy.stats import multivariate_normal, norm

import chaincat_bayes as cc
from chaincat_bayes.adaptive import class_fit
from chaincat_bayes.adaptive.grid import nested_grids
from chaincat_bayes.kernels import lanes
from chaincat_bayes.kernels.class_effects import EffectsPrior, EffectsSite, fit_effects
from chaincat_bayes.kernels.class_moments import Moments, add_moments, empty_smoothed, set_thetas
from chaincat_bayes.kernels.class_state import Normals
from chaincat_bayes.kernels.class_students import Students, in_blocks
from chaincat_bayes.kernels.departures import Discrete, fit_departures
from chaincat_bayes.kernels.gaussian_class import (
    add_sites_at_zero,
    compare_kinds,
    empty_paths,
    fill_links,
    sum_students_out,
)
from chaincat_bayes.kernels.tilt import tilt

DESIGN = {"balance": True, "max_exposure": 3}
NO_MEMORY = {"consistency": 0, "practice": 0}


@pytest.fixture(scope="module")
def log(standin):
    return cc.simulated_log(cc.simulate(standin, students=40, seed=1, keep_log=True, **DESIGN))


@given(
    st.integers(0, 999),
    st.sampled_from([1, 5, 900]),
    st.booleans(),
    st.floats(-5, 5),
    st.floats(0.02, 5),
)
def test_tilted_moments_are_exact(seed, size, guessing, mean, sd):
    bank, items = random_bank(seed, size, guessing), np.arange(size, dtype=np.int16)
    right = (np.random.default_rng(seed).random(size) < [0, 0.5, 1][seed % 3]).astype(np.int8)
    log_chance, first, second, _ = tilt(nested_grids(bank, size, 0.0, 0.02), items, right, mean, sd)
    exact = exact_posterior(bank, items, right, mean, sd)
    assert_allclose([mean + first, np.sqrt(second - first**2)], exact[:2], atol=1e-4)
    theta, apart = np.linspace(*(exact[0] + 14 * exact[1] * np.array([-1, 1])), 2001, retstep=True)
    joint = norm.logpdf(theta, mean, sd) + log_likelihood(bank, items, right, theta)
    assert log_chance == pytest.approx(logsumexp(joint) + np.log(apart), abs=1e-4)


@numba.njit
def exp_and_log(x):
    return lanes.lane(lanes.exp(lanes.splat(x)), 3), lanes.lane(
        lanes.log(lanes.splat(np.exp(x))), 5
    )


@given(st.floats(-690, 690))
def test_the_lanes_exp_and_log_are_numpys(x):
    assert_allclose(exp_and_log(x), [np.exp(x), np.log(np.exp(x))], rtol=1e-12, atol=1e-15)


@given(st.integers(0, 999), st.integers(1, 300), st.sampled_from([1, 30]))
def test_departures_are_summed_over_their_share(seed, students, spread):
    log_factors = np.random.default_rng(seed).normal(0, spread, students)
    shares, weights = np.array([0.01, 0.1, 0.5]), np.array([0.6, 0.3, 0.1])
    each = np.logaddexp(np.log1p(-shares), np.log(shares) + log_factors[:, None])
    joint = np.log(weights) + each.sum(axis=0)
    share = softmax(joint) @ shares
    padded = np.append(log_factors, np.zeros(-students % lanes.LANES))
    found = fit_departures(padded, Discrete(shares, np.log(weights)))
    assert_allclose(found[:2], [logsumexp(joint), share], atol=1e-8)
    assert_allclose(found[2][:students], expit(logit(share) + log_factors), atol=1e-8)


@numba.njit
def fit_in_blocks(links, sites, prior, break_sd, thetas, gains):
    """Blocks exist only in compiled code."""
    blocks = in_blocks(sites, len(break_sd) + 1)
    tests, size, count = blocks.design.shape
    paths = empty_paths(tests, size, count)
    site = EffectsSite(np.zeros(size), np.zeros((size, size)))
    add_sites_at_zero(blocks, paths, site)
    evidence = sum_students_out(links, blocks, paths, site)
    effects, covariance = np.zeros(size), np.zeros((size, size))
    evidence += fit_effects(site, prior, break_sd, effects, covariance)
    moments = Moments(lanes.lanes_array((tests, count)), lanes.lanes_array((tests, count)))
    smoothed = empty_smoothed(tests, size, count)
    add_moments(links, blocks, paths, smoothed, effects, covariance, 1.0, moments, gains)
    set_thetas(moments, blocks.student, thetas)
    log_factors = np.zeros(count * lanes.LANES)
    compare_kinds(links, blocks, effects, paths, log_factors)
    return evidence, effects, log_factors


@given(st.integers(0, 999), st.sampled_from([1, 3, 8, 11]), st.integers(1, 10))
def test_normal_sites_give_the_dense_normal_posterior(seed, students, tests):
    random = np.random.default_rng(seed)
    gaps, seen = random.uniform(0.3, 3, tests - 1), random.normal(size=(students, tests))
    precision, time = random.uniform(0.5, 5, seen.shape), np.cumsum([0, *gaps])
    break_sd, departs = random.choice([0, 0.1, 0.9], tests - 1), random.random(students) < 0.4
    effects, covariate = tests + 2, random.normal(size=(students, 1))  # practice, covariate, curve
    of_theta = np.zeros((students, tests, 16))
    of_theta[..., 1], of_theta[..., 2:effects] = covariate, np.eye(tests)
    design = of_theta + random.normal(0, 0.3, of_theta.shape) * np.tri(tests, 16, 2)
    in_gain = random.random((students, 1))
    sites = Students(precision, precision * seen, design, covariate, 1.0 * departs, in_gain)
    prior = EffectsPrior(
        np.array([0.1, 0]),
        np.array([0.2, 0.7]),
        1.0,
        0.2,
        np.repeat([0.05, 0.4], [5, 11]),
        np.log(np.repeat([0.3 / 5, 0.7 / 11], [5, 11])),
    )
    to_gain = np.kron(in_gain[:, 0], np.eye(tests)[-1] - np.eye(tests)[0])
    to_x, to_theta = (
        np.hstack([rows[..., :effects].reshape(-1, effects), np.eye(seen.size)])
        for rows in (design, of_theta)
    )

    def dense(spread, step):
        steps = np.where(departs, 2 * step + 0.5, step)
        own = [spread**2 + sd**2 * np.minimum.outer(time, time) for sd in steps]
        before, parts = 0.1 * np.eye(to_x.shape[1])[0], []
        for wiggle, log_weight in [(0.05, np.log(0.3)), (0.4, np.log(0.7))]:
            bends = np.cumsum([0, *(wiggle**2 + break_sd**2)])
            curve = 1 + 0.04 * np.outer(range(tests), range(tests)) + np.minimum.outer(bends, bends)
            joint = block_diag(np.diag(prior.sd**2), curve, *own)
            noisy = to_x @ joint @ to_x.T + np.diag(1 / precision.ravel())
            gain = joint @ to_x.T @ np.linalg.inv(noisy)
            mean = to_theta @ (before + gain @ (seen.ravel() - to_x @ before))
            square = to_theta @ (joint - gain @ to_x @ joint) @ to_theta.T + np.outer(mean, mean)
            log_weight += multivariate_normal.logpdf(seen.ravel(), to_x @ before, noisy)
            parts.append((log_weight, mean, square))
        evidence = logsumexp([part[0] for part in parts])
        return evidence, *(sum(np.exp(p[0] - evidence) * p[k] for p in parts) for k in (1, 2))

    offsets = []
    for spread, step in [(0.7, 0.1), (1.4, 0.3)]:
        links = np.empty((2, tests + 1))
        fill_links(spread, step, gaps, links)
        thetas, gains = np.zeros((2, *seen.shape)), np.zeros((2, 1))
        ours, found, log_factors = fit_in_blocks(
            links, sites, prior, break_sd, Normals(*thetas), Moments(*gains)
        )
        evidence, mean, square = dense(spread, step)
        offsets.append(ours - evidence)
        for student, rest in enumerate(seen - design[..., :effects] @ found):
            fixed = spread**2 + np.diag(1 / precision[student])
            usual, departing = (
                multivariate_normal.logpdf(rest, cov=fixed + sd**2 * np.minimum.outer(time, time))
                for sd in (step, 2 * step + 0.5)
            )
            assert log_factors[student] == pytest.approx(departing - usual, abs=1e-7)
        sd = np.sqrt(np.diag(square) - mean**2)
        assert_allclose(thetas.reshape(2, -1), [mean, sd], atol=1e-7)
        assert_allclose(gains[:, 0], [to_gain @ mean, to_gain @ square @ to_gain], atol=1e-7)
    assert offsets[0] == pytest.approx(offsets[1], abs=1e-7)


def test_with_nothing_left_to_learn_it_is_the_filter(standin, log):
    fixed = {
        "spread_prior": (1, 0.001),
        "step_prior": (0.25, 0.001),
        "wiggle_prior": (0.001, 0.001),
    }
    known = cc.score(
        log, standin, mean_sd=0.001, drift_sd=0.001, memory=False, departures=0, **fixed
    )
    filtered = cc.score(log, standin, prior="filtered")
    # The filter is exact. Here the earlier tests are normal sites, which lose a little skew.
    gaps = abs(known[["theta", "sd"]] - filtered[["theta", "sd"]]).to_dataarray()
    assert gaps.max() < 0.04
    assert gaps.mean() < 0.004


def test_a_score_uses_no_later_test_and_no_other_class(standin, log):
    scores = cc.score(log, standin)
    changed = log.assign(response=log.response.where(log.test <= 4, 1 - log.response))
    assert_allclose(cc.score(changed, standin).theta[:, :4], scores.theta[:, :4])
    others = changed.assign(student="x" + log.student.astype(str), **{"class": "b"})
    both = cc.score(pd.concat([log.assign(**{"class": "a"}), others], ignore_index=True), standin)
    assert_allclose(both.theta[:40], scores.theta)


def test_absent_and_late_students_follow_the_class(standin, log):
    away = ((log.student == "1") & (log.test > 2)) | ((log.student == "2") & (log.test < 8))
    scores = cc.score(log[~away], standin)
    gone, late = scores.sel(student="1"), scores.sel(student="2")
    assert gone.sd[-1] > 1.2 * scores.sd[:, -1].median()
    assert gone.theta[-1] - gone.theta[1] > 0.3
    assert_allclose(late.theta[6], scores.theta[:, 6].mean(), atol=0.05)


def test_a_stepper_resumes_from_the_classs_log(standin, log):
    for who in ("1", "17"):
        student = cc.Stepper(standin, log=log[log.test < 7], student=who, seed=1, **DESIGN)
        for row in log[(log.student == who) & (log.test == 7)].itertuples():
            assert student.next_item() == row.item
            student.answer(row.response)
    assert cc.Stepper(standin, log=log[log.test < 7], student="new").estimate().sd > 0.6


@pytest.mark.parametrize(
    ("design", "as_of", "in_hindsight"), [(DESIGN | NO_MEMORY, 0.41, 0.33), ({}, 0.42, 0.35)]
)
def test_the_headline_figures(standin, design, as_of, in_hindsight):
    result = cc.simulate(standin, students=10_000, class_size=200, seed=2, **design)
    if not design:
        assert result.repeat_share.mean() < 0.5
        assert result.hindsight_rmse[:, [0, -1]].mean() <= 0.36
    result = result.mean()
    assert result.rmse <= as_of
    assert result.hindsight_rmse <= in_hindsight
    assert 0.86 <= result.coverage <= 0.93
    assert 0.86 <= result.hindsight_coverage <= 0.93
    assert_allclose(result.gain, result.true_gain, rtol=0.1)


@pytest.mark.parametrize("size", [1, 5])
def test_tiny_classes_are_covered(standin, size):
    assert (
        cc.simulate(standin, students=1500, class_size=size, seed=3, **DESIGN).coverage.mean()
        >= 0.87
    )


def test_the_gain_is_the_joint_models_whichever_prior_chose_the_items(standin):
    result = cc.simulate(standin, prior="chained", students=3010, class_size=30, seed=4, **DESIGN)
    assert result.sizes["class"] == 101
    assert_allclose(result.gain.mean(), result.true_gain.mean(), rtol=0.1)
    assert result.theta.mean("student").diff("test").sum() < 0.25 * result.true_gain.mean()


def test_a_small_classs_pre_post_gain_is_not_shrunk(standin):
    result = cc.pre_post(
        standin, prior="hierarchical", students=4000, class_size=10, seed=5, practice=0
    )
    assert_allclose(result.gain.mean(), result.true_gain.mean(), rtol=0.05)
    assert (
        (result.gain_lower <= result.true_gain) & (result.true_gain <= result.gain_upper)
    ).mean() > 0.86


@pytest.mark.parametrize(("size", "length"), [(1, 30), (3, 30), (30, 5)])
def test_the_fit_converges_in_small_and_very_varied_classes(standin, size, length):
    paths = np.random.default_rng(1).normal(0, 2.5, (300, 1)) + np.linspace(0, 2, 9)
    result = cc.simulate(standin, scenario=paths, class_size=size, length=length, seed=1)
    assert result.coverage.mean() > 0.75


def test_a_fit_that_does_not_converge_says_so(standin, log, monkeypatch, run, tmp_path):
    monkeypatch.setattr(class_fit, "MOST_SWEEPS", 1)
    with pytest.raises(cc.ConvergenceError, match="did not settle at test 1"):
        cc.score(log, standin)
    log.to_csv(tmp_path / "log.csv", index=False)
    status, _ = run("score", tmp_path / "log.csv", "--bank", "fci-standin", "-o", tmp_path / "out")
    assert status == 3
    assert not (tmp_path / "out").exists()
    score = ["score", tmp_path / "log.csv", "--bank", "fci-standin", "-o", tmp_path / "out"]
    assert [run(*score, "--prior", "chained")[0], run(*score)[0]] == [0, 3]
    assert [path.name for path in (tmp_path / "out").glob("[!.]*")] == ["earlier-1"]


def test_long_tests_in_tiny_classes_give_no_wild_score(standin):
    """Here a student's site can be narrower than their posterior, which has no proper cavity."""
    run = {"students": 600, "class_size": 3, "length": 30, "seed": 1} | NO_MEMORY
    alone = cc.simulate(standin, prior="independent", **run)
    assert abs(cc.simulate(standin, departures=0, **run).theta - alone.theta).max() < 2
    # One who departs, and then gets everything right, can go further, but with a wide interval.
    pooled = cc.simulate(standin, **run)
    assert (abs(pooled.theta - alone.theta) < 1.2 + 1.645 * pooled.posterior_sd).all()
    assert pooled.rmse.mean() < alone.rmse.mean() - 0.03
