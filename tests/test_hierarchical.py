"""The hierarchical prior on the fast path. test_growth.py holds it against the full posterior."""

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import exact_posterior, log_likelihood, random_bank
from scipy import stats
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

import chaincat_bayes as cc
from chaincat_bayes.adaptive.grid import estimates, grid_on, make_grid, nested_grids, skewed
from chaincat_bayes.adaptive.priors import Calendar
from chaincat_bayes.data.log import Answers
from chaincat_bayes.fitting import layout as layout
from chaincat_bayes.fitting.classes import newton
from chaincat_bayes.fitting.classes.class_fit import ClassFit
from chaincat_bayes.fitting.classes.laplace import Quadratic, posterior_of, with_secant
from chaincat_bayes.fitting.classes.likelihood import vectors_prior
from chaincat_bayes.irt.distributions import Beta, Normal
from chaincat_bayes.irt.hierarchical import Effect, effects
from chaincat_bayes.irt.timeline import timeline
from chaincat_bayes.kernels.jit import lanes
from chaincat_bayes.kernels.likelihood.tilt import tilt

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
    exponential = lanes.exp(lanes.splat(x))
    return lanes.highest(exponential), lanes.highest(lanes.log(lanes.splat(np.exp(x))))


@given(st.floats(-690, 690))
def test_the_lanes_exp_and_log_are_numpys(x):
    assert_allclose(exp_and_log(x), [np.exp(x), np.log(np.exp(x))], rtol=1e-12, atol=1e-15)


@given(st.floats(0.5, 1e4), st.floats(0.5, 1e4), st.floats(-4, 4))
def test_a_betas_quantiles_are_scipys(alpha, beta, z):
    found = Beta(alpha, beta).at(np.array(z))
    assert norm.ppf(stats.beta.cdf(found, alpha, beta)) == pytest.approx(z, abs=0.003)


@given(st.floats(-0.8, 0.8), st.floats(0.3, 1.2))
def test_a_skewed_belief_is_pearsons(standin, skewness, sd):
    grid = grid_on(standin, -12.0, 0.1, 240, 240, False)
    belief = skewed(grid, np.array([0.4]), np.array([sd]), np.array([skewness]))
    ends = stats.pearson3.ppf([0.05, 0.95], skewness, 0.4, sd)
    assert_allclose(estimates(grid, belief, 0.9).only(), [0.4, sd, *ends], atol=2e-3)


def test_an_effect_knows_items_by_name_and_may_not_take_a_variables_name(standin, log, monkeypatch):
    answered = layout.Answered.of(np.array([[[1, 0, -1]]]), np.zeros((1, 1, 3)), recalls=False)
    given = (["x", "y"], cc.Hierarchical().priors(), np.ones(1, bool))
    monkeypatch.setattr(layout, "effects", lambda at, _: {"leak": Effect(at.is_item("y"), None)})
    assert answered.effects(*given)["leak"].predictor.ravel().tolist() == [True, False, False]
    monkeypatch.setattr(layout, "effects", lambda at, _: {"step": Effect(at.test, Normal(0, 1))})
    with pytest.raises(ValueError, match="variable step already"):
        cc.score(log, standin)


@given(st.integers(0, 999), st.integers(1, 6))
def test_a_normal_likelihood_gives_the_dense_mixture_over_the_wiggle(seed, tests):
    random = np.random.default_rng(seed)
    break_sd = random.choice([0, 0.1, 0.9], tests - 1)
    seen, noise = random.normal(size=tests), random.uniform(0.01, 1, tests)
    parts = []
    for z in np.arange(-3.0, 3.7, 0.6):
        bends = np.cumsum([0, *((0.12 * np.exp(0.85 * z)) ** 2 + break_sd**2)])
        prior = 1 + 0.04 * np.outer(range(tests), range(tests)) + np.minimum.outer(bends, bends)
        gain = prior @ np.linalg.inv(prior + np.diag(noise))
        log_weight = multivariate_normal.logpdf(seen, cov=prior + np.diag(noise)) - z**2 / 2
        mean = gain @ seen
        parts.append((log_weight, mean, prior - gain @ prior + np.outer(mean, mean)))
    evidence = logsumexp([part[0] for part in parts])
    mean, square = (sum(np.exp(p[0] - evidence) * p[k] for p in parts) for k in (1, 2))

    centre = random.normal(size=tests)
    likelihood = Quadratic(centre[None], ((seen - centre) / noise)[None], np.diag(1 / noise)[None])
    found = posterior_of(
        likelihood, vectors_prior(cc.Hierarchical().priors(), 0, break_sd[None] ** 2)
    )
    assert_allclose(found.mean[0], mean, atol=1e-8)
    assert_allclose(found.covariance[0], square - np.outer(mean, mean), atol=1e-8)


@given(st.integers(0, 999), st.integers(2, 4))
def test_a_students_moments_are_those_of_their_dense_posterior(seed, tests):
    """With the class's parameters all but fixed."""
    bank, random = random_bank(seed, 12, guessing=False), np.random.default_rng(seed)
    asked, right = np.arange(3 * tests).reshape(-1, 3), random.integers(2, size=(tests, 3))
    table = pd.DataFrame({"item": np.array(bank.items)[asked.ravel()], "response": right.ravel()})
    log = cc.read_log(table.assign(student="a", test=1 + asked.ravel() // 3)).on(bank)
    fixed = (0, 0.001, 0.001, (1, 0.001), (0.4, 0.001), (0.001, 0.001))
    prior = cc.Hierarchical(*fixed, departures=0, fan_prior=(0.7, 0.001))
    fit = prior.in_hindsight(Calendar.of(log, bank), log.answers, 1)

    own = np.linspace(-6, 6, 121)
    tested = zip(asked, right, np.linspace(1, 0.7, tests), strict=True)
    by_test = [
        np.exp(log_likelihood(bank, items, marks, fan * own)) for items, marks, fan in tested
    ]
    joint = np.diag(norm.pdf(own) * by_test[0])  # by the first theta and the latest
    for likelihood in by_test[1:]:
        joint = joint @ norm.pdf(own[:, None] - own, 0, 0.4) * likelihood
    joint /= joint.sum()

    def moments(values):
        mean = (joint * values).sum()
        variance, third = ((joint * (values - mean) ** power).sum() for power in (2, 3))
        return mean, variance**0.5, third / variance**1.5

    last = (fit.paths.mean[0, -1], fit.paths.sd[0, -1], fit.skewness[0])
    assert_allclose(last[:2], moments(0.7 * own)[:2], atol=0.01)
    assert last[2] == pytest.approx(moments(own)[2], abs=0.08)  # 0.02 SD at an interval's end
    assert_allclose(
        np.ravel(fit.gain(np.ones(1, bool))), moments(0.7 * own - own[:, None])[:2], atol=0.01
    )


@pytest.mark.parametrize(("stated", "expected"), [(2.0, 8.0), (6.0, 6.0)])
def test_a_curvature_that_is_far_too_low_is_raised_to_the_gradients(stated, expected):
    earlier, later = (
        Quadratic(np.array([[x]]), np.array([[-8 * x]]), np.array([[[stated]]])) for x in (1.0, 0.5)
    )
    assert with_secant(later, earlier).curvature.item() == pytest.approx(expected)


def test_a_large_classs_shortcut_gives_what_differences_give(standin):
    log = cc.read_log(cc.simulated_log(cc.simulate(standin, students=200, seed=7, keep_log=True)))
    log = log.on(standin)
    quick, thorough = (
        cc.Hierarchical().in_hindsight(Calendar.of(log, standin), log.answers, 200, thorough=each)
        for each in (False, True)
    )
    assert abs(quick.paths.mean - thorough.paths.mean).mean() < 0.02
    assert (quick.paths.sd / thorough.paths.sd).mean() == pytest.approx(1, abs=0.06)
    assert_allclose(*(fit.gain(np.ones(200, bool)) for fit in (quick, thorough)), atol=0.012)


@pytest.mark.parametrize("seed", range(3))
def test_a_large_classs_shortcut_follows_a_topic_that_was_just_taught(seed):
    random = np.random.default_rng(seed)
    names = [f"Q{k}" for k in range(60)]
    bank = cc.Bank(names, np.full(60, 1.7), np.zeros(60), groups=list("abcde") * 12)
    theta = random.normal(0, 0.5, (300, 1))
    in_class = np.zeros(300, int)
    fits = [
        ClassFit(
            cc.Hierarchical().priors(), bank, timeline(np.full(4, np.nan)), in_class, None, each
        )
        for each in (False, True)
    ]
    for test in range(4):
        asked = np.tile(15 * test + np.arange(15, dtype=np.int16), (300, 1))
        ahead = (test == 3) * np.where(asked % 5 == 0, 1.2, -0.3)
        right = random.logistic(size=asked.shape) < 1.7 * (theta + ahead)
        for fit in fits:
            fit.add(Answers(asked, right.astype(np.int8)))
            fit.refit()
    quick, thorough = (np.array(fit.offsets)[:, 0, -1, 0] for fit in fits)
    assert_allclose(quick, thorough, rtol=0.06)


@pytest.mark.parametrize(("tests", "length"), [(5, 15), (3, 15)])
def test_paths_that_are_carried_from_test_to_test_give_what_fresh_ones_do(standin, tests, length):
    course = cc.simulate(standin, students=600, length=length, tests=tests, seed=5, keep_log=True)
    log = cc.read_log(cc.simulated_log(course).drop(columns="class")).on(standin)
    fresh = cc.Hierarchical().in_hindsight(Calendar.of(log, standin), log.answers, 200)
    carried = course.isel(scenario=0).sel(student=list(map(int, log.students)))
    assert abs(carried.hindsight_theta - fresh.paths.mean).mean() < 0.01
    assert_allclose(carried.gain, fresh.gain(np.ones(600, bool)).mean, atol=0.01)


def test_a_fit_starts_from_the_rise_that_its_newest_test_showed(standin, random):
    """The class jumps by 1 at its third test, which no forecast expected."""
    theta = random.normal(0, 0.8, (300, 1)) + np.array([-0.5, -0.5, 0.5])
    options = {"prior": "independent", "length": 10, "max_exposure": 1, "keep_log": True, "seed": 1}
    course = cc.simulate(standin, scenario=theta, consistency=0, practice=0, **options)
    log = cc.read_log(cc.simulated_log(course)).on(standin)
    prior = cc.Hierarchical()
    calendar = Calendar.of(log, standin)
    forecaster = prior.start(calendar, make_grid(standin, prior.extent(calendar)), 300, 300)
    fit = forecaster.fit
    anticipate = fit.anticipate
    starts = []

    def watched(*beliefs):
        anticipate(*beliefs)
        starts.append(fit.curve.mean[0, -1])

    fit.anticipate = watched
    for test, answers in enumerate(log.answers):
        forecaster.observe(answers)
        assert starts[test] == pytest.approx(fit.curve.mean[0, test], abs=0.12)
    assert starts[2] - starts[1] > 0.75


@pytest.mark.parametrize(("mean", "guessing"), [(2, 0.2), (3, 0.2), (5, 0.0), (-4, 0.0)])
def test_a_class_far_from_its_forecast_is_found(random, mean, guessing):
    names = [f"Q{number}" for number in range(30)]
    bank = cc.Bank(names, np.full(30, 1.3), random.normal(mean, 0.5, 30), np.full(30, guessing))
    theta = np.repeat(random.normal(mean, 1, (200, 1)), 2, axis=1)
    course = cc.simulate(bank, scenario=theta, length=10, seed=1)
    assert abs(course.bias).max() < 0.2


def test_a_class_that_changes_little_gets_no_paths_from_one_beside_it(standin):
    random = np.random.default_rng(1)
    in_class = np.arange(1200) // 200
    steps = np.linspace(0.1, 0.4, 6)[in_class, None] * random.standard_normal((1200, 5))
    paths = random.standard_normal((1200, 1)) + np.cumsum(steps, axis=1)
    options = {"length": 15, "consistency": 0.4, "seed": 1, "keep_log": True}
    course = cc.simulate(standin, scenario=paths, prior="chained", **options).isel(scenario=0)
    asked, right = course.asked.values, course.response.values.astype(np.int8)

    def last_thetas(rows):
        classes = in_class[rows] - in_class[rows][0]
        fit = ClassFit(cc.Hierarchical().priors(), standin, timeline(np.full(6, np.nan)), classes)
        for test in range(5):
            fit.add(Answers(asked[rows, test], right[rows, test]))
            fit.refit()
        return fit.paths.mean[:, -1]

    alone = np.hstack([last_thetas(slice(first, first + 200)) for first in range(0, 1200, 200)])
    apart = abs(last_thetas(slice(None)) - alone)
    assert np.bincount(in_class, apart).max() / 200 < 0.005


def test_a_classs_gain_does_not_depend_on_the_classes_fitted_beside_it(standin):
    """At this length some classes are fitted again by their rough paths once, and others twice."""
    course = cc.simulate(standin, students=2000, length=15, tests=5, seed=3, keep_log=True)
    log = cc.read_log(cc.simulated_log(course).drop(columns="class")).on(standin)

    def gains(rows):
        tests = [Answers(test.asked[rows], test.right[rows]) for test in log.answers]
        fit = cc.Hierarchical().in_hindsight(Calendar.of(log, standin), tests, 200)
        return np.array(fit.gain(np.ones(len(fit.in_class), bool)))

    alone = np.hstack([gains(slice(first, first + 200)) for first in range(0, 2000, 200)])
    assert_allclose(gains(slice(None)), alone, rtol=0.005)


def test_an_effect_that_is_added_in_one_place_reaches_score_and_track(standin, monkeypatch):
    """Students tire: an answer in the second half of a test is as if their theta were 1 lower."""

    def with_fatigue(answer, priors):
        return effects(answer, priors) | {"fatigue": Effect(answer.position >= 5, Normal(0, 1))}

    random = np.random.default_rng(1)
    theta = random.normal(size=(60, 1, 1)) + np.array([[0], [0.3], [0.6]])
    asked = random.permuted(np.tile(range(30), (60, 1)), axis=1).reshape(60, 3, 10)
    right = random.random(asked.shape) < standin.model[asked].probability(
        theta - (np.arange(10) >= 5)
    )
    student, test, _ = np.indices(asked.shape).reshape(3, -1) + 1
    log = pd.DataFrame({"student": student, "test": test, "response": 1 * right.ravel()})
    log["item"] = np.array(standin.items)[asked.ravel()]

    def bias(scores):
        return float(scores["theta"][:, -1].mean()) - theta[:, -1].mean()

    assert bias(cc.score(log, standin)) < -0.35
    monkeypatch.setattr(layout, "effects", with_fatigue)
    fit = cc.track(log, standin, topics=False, seed=1)
    assert float(fit["posterior"]["fatigue"].mean()) == pytest.approx(-1, abs=0.25)
    assert_allclose([bias(cc.score(log, standin)), bias(fit["scores"])], 0, atol=0.2)


def test_with_nothing_left_to_learn_it_is_the_filter(standin, log):
    fixed = {
        "spread_prior": (1, 0.001),
        "step_prior": (0.25, 0.001),
        "wiggle_prior": (0.001, 0.001),
        "topics": False,
    }
    known = cc.score(
        log, standin, mean_sd=0.001, drift_sd=0.001, memory=False, departures=0, **fixed
    )
    filtered = cc.score(log, standin, prior="filtered")
    # The filter's nodes are fine, and the fit's are as far apart as the answers allow.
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
    paths = np.random.default_rng(1).normal(0, 2.5, (150, 1)) + np.linspace(0, 2, 9)
    result = cc.simulate(standin, scenario=paths, class_size=size, length=length, seed=1)
    assert result.coverage.mean() > 0.75


@pytest.mark.parametrize("size", [1, 9, 120])
@pytest.mark.parametrize("answers", ["all right", "all wrong", "the same", "reversed", "none"])
def test_strained_logs_give_finite_scores_within_the_steps_allowed(
    standin, size, answers, monkeypatch
):
    random = np.random.default_rng(size)
    habit = random.random((size, 1, 30)) < standin.probability(random.normal(size=size))[:, None]
    marks = {
        "all right": np.ones((size, 6, 30)),
        "all wrong": np.zeros((size, 6, 30)),
        "the same": np.repeat(habit, 6, axis=1),
        "reversed": np.ones((size, 6, 30)) * (np.arange(6) % 2)[:, None],
        "none": np.where(np.arange(6)[:, None] == 4, habit, np.nan),
    }[answers]
    student, test, item = np.indices(marks.shape).reshape(3, -1)
    log = pd.DataFrame({"student": student + 1, "test": test + 1, "response": 1.0 * marks.ravel()})
    log["item"] = np.array(standin.items)[item]
    steps = []
    settle = newton.settle
    monkeypatch.setattr(newton, "settle", lambda *given: steps.append(given[-1]) or settle(*given))
    scores = cc.score(log, standin)
    assert np.isfinite(scores[["theta", "sd", "lower", "upper"]].to_dataarray()).all()
    assert max(steps, default=0) < 40
    if answers.startswith("all"):
        assert (scores.theta * (1 if answers == "all right" else -1) > 2).all()


@pytest.mark.filterwarnings("error")
def test_a_student_who_misfits_very_steep_items_stays_among_them():
    names, difficulty = [f"I{k}" for k in range(30)], np.linspace(-2, 2, 30)
    log = pd.DataFrame(
        {"student": "s", "test": 1, "item": names, "response": 1 * (difficulty > 0.3)}
    )
    assert abs(cc.score(log, cc.Bank(names, 20, difficulty)).theta.item()) < 4


@pytest.mark.filterwarnings("error")
def test_the_answers_overrule_a_vague_prior_that_is_far_away(standin, log):
    near, far = (cc.score(log, standin, mean=mean, mean_sd=10).theta for mean in (0, 15))
    assert abs(far - near).mean() < 0.05


def test_long_tests_in_tiny_classes_give_no_wild_score(standin):
    run = {"students": 240, "class_size": 3, "length": 30, "seed": 1} | NO_MEMORY
    alone = cc.simulate(standin, prior="independent", **run)
    assert abs(cc.simulate(standin, departures=0, **run).theta - alone.theta).max() < 2
    # One who departs, and then gets everything right, can go further, but with a wide interval.
    pooled = cc.simulate(standin, **run)
    assert (abs(pooled.theta - alone.theta) < 1.2 + 1.645 * pooled.posterior_sd).all()
    assert pooled.rmse.mean() < alone.rmse.mean() - 0.03
