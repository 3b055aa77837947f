"""The hierarchical prior on the fast path. test_growth.py holds it against the full posterior."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import exact_posterior, log_likelihood, random_bank
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

import chaincat_bayes as cc
from chaincat_bayes.adaptive import hierarchical
from chaincat_bayes.adaptive.grid import nested_grids
from chaincat_bayes.irt.timeline import Timeline
from chaincat_bayes.kernels.gaussian_class import (
    CurvePrior,
    Moments,
    Sites,
    add_moments,
    class_curve,
    walk_links,
)
from chaincat_bayes.kernels.tilt import tilt

DESIGN = {"balance": True, "max_exposure": 3}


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


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 10))
def test_normal_sites_give_the_dense_normal_posterior(seed, students, tests):
    random = np.random.default_rng(seed)
    gaps, seen = random.uniform(0.3, 3, tests - 1), random.normal(size=(students, tests))
    precision = random.uniform(0.5, 5, seen.shape)
    sites, time = Sites(precision, precision * seen), np.cumsum([0, *gaps])
    timeline = Timeline(gaps, break_sd=random.choice([0, 0.1, 0.9], tests - 1))
    prior = CurvePrior(1.0, 0.2, np.array([0.05, 0.4]), np.log([0.3, 0.7]))
    to_gain = np.tile(np.eye(tests)[-1] - np.eye(tests)[0], students) / students

    def dense(spread, step):
        parts, shared = [], np.minimum.outer(time, time)
        for wiggle, log_weight in zip(prior.wiggles, prior.log_weights, strict=True):
            bends = np.cumsum([0, *(wiggle**2 + timeline.break_sd**2)])
            curve = 1 + 0.04 * np.outer(range(tests), range(tests)) + np.minimum.outer(bends, bends)
            joint = np.kron(np.ones((students,) * 2), curve) + np.kron(
                np.eye(students), spread**2 + step**2 * shared
            )
            noisy = joint + np.diag(1 / precision.ravel())
            mean = joint @ np.linalg.solve(noisy, seen.ravel())
            square = joint - joint @ np.linalg.solve(noisy, joint) + np.outer(mean, mean)
            parts.append(
                (log_weight + multivariate_normal.logpdf(seen.ravel(), cov=noisy), mean, square)
            )
        evidence = logsumexp([part[0] for part in parts])
        return evidence, *(
            sum(np.exp(part[0] - evidence) * part[k] for part in parts) for k in (1, 2)
        )

    offsets = []
    for spread, step in [(0.7, 0.1), (1.4, 0.3)]:
        links, curve, covariance = (
            walk_links(spread, step, gaps),
            np.zeros(tests),
            np.zeros((tests,) * 2),
        )
        evidence, mean, square = dense(spread, step)
        offsets.append(class_curve(links, sites, timeline, prior, curve, covariance) - evidence)
        sums = np.zeros((2, *seen.shape))
        gain = add_moments(links, sites, curve, covariance, 1.0, Moments(*sums))
        assert_allclose(sums.reshape(2, -1), [mean, np.diag(square)], atol=1e-7)
        assert_allclose(gain, [to_gain @ mean, to_gain @ square @ to_gain], atol=1e-7)
    assert offsets[0] == pytest.approx(offsets[1], abs=1e-7)


def test_with_nothing_left_to_learn_it_is_the_filter(standin, log):
    fixed = {
        "spread_prior": (1, 0.001),
        "step_prior": (0.25, 0.001),
        "wiggle_prior": (0.001, 0.001),
    }
    known = cc.score(log, standin, mean_sd=0.001, drift_sd=0.001, **fixed)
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


def test_the_headline_figures(standin):
    result = cc.simulate(standin, students=10_000, class_size=200, seed=2, **DESIGN).mean()
    assert result.rmse <= 0.41
    assert result.hindsight_rmse <= 0.33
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
    result = cc.pre_post(standin, prior="hierarchical", students=4000, class_size=10, seed=5)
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
    monkeypatch.setattr(hierarchical, "MOST_SWEEPS", 1)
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
    pooled, alone = (
        cc.simulate(standin, prior=prior, students=600, class_size=3, length=30, seed=1)
        for prior in ("hierarchical", "independent")
    )
    assert abs(pooled.theta - alone.theta).max() < 2
    assert pooled.rmse.mean() < alone.rmse.mean() - 0.03
