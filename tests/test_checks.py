"""The checks of a calibration, and the choice of item model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import (
    AWKWARD,
    REFERENCE,
    chance,
    exact_posterior,
    information,
    made_up_marks,
    random_bank,
)
from scipy.stats import multivariate_normal, norm
from test_marginal import REAL_SETS, mirt_items, read_real

import chaincat_bayes as cc
from analyses.linking import situations as made
from analyses.linking.run import reviewed
from chaincat_bayes.checks.fit.adaptive import item_checks
from chaincat_bayes.checks.fit.findings import dependent_pairs
from chaincat_bayes.checks.fit.posteriors import Posteriors
from chaincat_bayes.checks.fit.statistics import Layout
from chaincat_bayes.checks.fit.tetrachoric import tetrachoric
from chaincat_bayes.checks.items.keys import likely_keys
from chaincat_bayes.checks.items.screening import free_slopes, judge_slopes, quick_fit
from chaincat_bayes.data.population import Population
from chaincat_bayes.kernels.likelihood.residuals import pair_sums

BANK = random_bank(21, 12)


@given(st.floats(-0.7, 0.9), st.floats(-1, 1), st.floats(-1, 1))
def test_tetrachoric_inverts_the_bivariate_normal(rho, h, k):
    both = multivariate_normal.cdf([h, k], cov=[[1, rho], [rho, 1]])
    counts = 1e9 * np.array([[1], [norm.cdf(h)], [norm.cdf(k)], [both]])
    assert tetrachoric(*counts)[0] == pytest.approx(rho, abs=2e-3)


def test_tetrachorics_near_one_are_found_beside_ordinary_ones(random):
    rho = np.append(random.uniform(-0.3, 0.8, 16), [-0.95, 0.95, 0.99])
    h = random.uniform(-1.5, 1.5, len(rho))
    k = np.where(abs(rho) > 0.9, np.sign(rho) * h, random.uniform(-1.5, 1.5, len(rho)))
    both = [
        multivariate_normal.cdf(x, cov=[[1, r], [r, 1]]) for *x, r in zip(h, k, rho, strict=True)
    ]
    counts = 1e9 * np.array([np.ones(len(rho)), norm.cdf(h), norm.cdf(k), both])
    assert_allclose(tetrachoric(*counts), rho, atol=1e-3)


def test_statistics_with_blanks_match_plain_formulas():
    bank = random_bank(3, 6, guessing=True)
    marks = made_up_marks(bank, 60, seed=1, missing=0.2)[0]
    checks, rows = cc.check(marks, bank, seed=1), marks.to_numpy()
    scale = checks.attrs["class_mean"], checks.attrs["class_sd"]
    own = [np.flatnonzero(~np.isnan(row)) for row in rows]
    eap = np.array(
        [
            exact_posterior(bank, items, row[items], *scale)[0]
            for items, row in zip(own, rows, strict=True)
        ]
    )
    p = chance(bank, eap[:, None])
    assert_allclose(checks.q3, (marks - p).corr().mask(np.eye(6, dtype=bool)), atol=1e-4)
    log_odds = np.where(np.isnan(rows), np.nan, np.log(p / (1 - p)))
    l_z = np.nansum((rows - p) * log_odds, axis=1) / np.sqrt(
        np.nansum(p * (1 - p) * log_odds**2, axis=1)
    )
    assert_allclose(checks.person_fit, l_z, atol=1e-3)
    rests = [
        exact_posterior(bank, items[1:], row[items[1:]], *scale)[0]
        for items, row in zip(own, rows, strict=True)
        if items[0] == 0
    ]
    first = checks.isel(item=0)
    assert_allclose((first.curve_theta * first.curve_students).sum(), np.sum(rests), atol=1e-3)


@pytest.mark.parametrize("name", REAL_SETS)
def test_q3_and_srmsr_at_mirts_values_are_mirts(real_data, name):
    items, expected = (
        mirt_items(name),
        pd.read_csv(REFERENCE / "mirt_fit.csv", index_col="data").loc[name],
    )
    found = cc.check(read_real(real_data, name), items, seed=1).observed.to_series()
    spans = ["q3_min", "q3_mean", "q3_max"]
    assert_allclose(found[spans], expected[spans], atol=0.01)
    assert found["srmsr"] == pytest.approx(expected["srmsr"], abs=0.002)


@pytest.mark.parametrize("missing", [0, 0.15])
def test_a_fitting_model_is_seldom_faulted_with_or_without_blanks(missing):
    alarms, aberrant = [], []
    for seed in range(20):
        checks = cc.check(made_up_marks(BANK, 300, seed, missing)[0], BANK, seed=seed)
        whole = checks.p_value.sel(statistic=["second_eigenvalue", "srmsr"]).values
        alarms += [*whole, checks.q3_family_p.min(), checks.item_family_p.min()]
        aberrant.append(checks.aberrant.mean())
    assert np.mean(np.array(alarms) < 0.05) <= 0.12  # 5% is due, and 80 tests vary by 2.5%
    assert np.mean(aberrant) == pytest.approx(0.01, abs=0.004)


def test_a_class_unlike_the_calibration_sample_is_no_misfit():
    harder = cc.Bank(BANK.items, 0.7 * BANK.a, (BANK.b + 1) / 0.7)  # as N(-1, 0.7) meets the bank
    runs = [cc.check(made_up_marks(harder, 400, seed)[0], BANK, seed=seed) for seed in range(20)]
    scales = [[checks.attrs["class_mean"], checks.attrs["class_sd"]] for checks in runs]
    assert_allclose(np.mean(scales, axis=0), [-1, 0.7], atol=0.03)
    p_values = [checks.p_value.sel(statistic=["second_eigenvalue", "srmsr"]) for checks in runs]
    assert np.mean(np.array(p_values) < 0.05) <= 0.15  # 5% is due, and 40 tests vary by 3.5%


def test_sound_items_are_seldom_called_reversed_in_a_small_class(standin):
    classes = (made_up_marks(standin, 25, seed)[0].to_numpy(np.int8) for seed in range(40))
    verdicts = (set(judge_slopes(*free_slopes(marks))) for marks in classes)
    assert sum(bool(found & {"reversed", "measures nothing"}) for found in verdicts) <= 2


def test_planted_faults_are_found(standin, random):
    marks, theta = made_up_marks(standin, 800, seed=1)
    marks["Q4"] = marks["Q4"].where(random.random(800) < 0.6, marks["Q1"])
    dipped = np.where(abs(theta) < 0.6, 0.2, 0.5 + 0.3 * np.sign(theta))
    marks["Q5"] = (random.random(800) < dipped) * 1
    checks = cc.check(marks.mask(random.random(marks.shape) < 0.15), seed=1)
    assert list(dependent_pairs(checks).iloc[0][["item", "other_item", "drop"]]) == [
        "Q1",
        "Q4",
        "Q4",
    ]
    assert checks.item_family_p.sel(item="Q5") < 0.05
    assert "leave out Q4" in " ".join(checks.findings.values)


def test_a_second_dimension_is_found():
    halves = [made_up_marks(BANK, 600, seed)[0] for seed in (1, 2)]
    checks = cc.check(halves[0].iloc[:, :6].join(halves[1].iloc[:, 6:]), BANK, seed=1)
    assert checks.p_value.sel(statistic="second_eigenvalue") < 0.01
    assert "Parallel analysis keeps 2" in checks.findings.values[0]


def test_aberrant_students_are_removed_only_on_request_and_are_named(run, tmp_path):
    marks = made_up_marks(BANK, 300, seed=2)[0]
    marks.iloc[0] = (np.median(BANK.b) < BANK.b) * 1
    marks.set_axis(["=1+1", "<b>", *range(298)]).to_csv(tmp_path / "marks.csv")
    run("calibrate", tmp_path / "marks.csv", "--drop-aberrant", "--seed", 1, "-o", tmp_path)
    row = pd.read_csv(tmp_path / "students.csv", index_col=0).loc["'=1+1"]
    assert row["flags"].startswith("removed as aberrant: missed")
    assert np.isnan(row.theta)
    assert row.person_p < 0.01
    page = (tmp_path / "report.html").read_text()
    assert page.index("Findings") < page.index("Removed as aberrant") < page.index("<h2>Items")
    assert "=1+1" not in page
    assert (
        cc.calibrate(tmp_path / "marks.csv", seed=1)["students"]["flags"][0]
        .item()
        .startswith("aberrant")
    )


def test_pairs_never_answered_together_are_missing():
    read = cc.read_responses(AWKWARD / "never_together.csv")
    apart = ((read.marks >= 0).T @ (read.marks >= 0).astype(int)) == 0
    assert apart.any()
    checks = cc.check(read, seed=1)
    assert (np.isnan(checks.q3) == (apart | np.eye(8, dtype=bool))).all()
    assert f"{apart.sum() / 56:.0%} of the pairs" in " ".join(checks.findings.values)


def test_a_wrong_key_is_named_and_a_right_one_is_not():
    key = pd.read_csv(AWKWARD / "key.csv", index_col="item")["key"]
    assert likely_keys(cc.read_responses(AWKWARD / "letters.csv", key=key)) == {}
    wrong = key.to_dict() | {"Q2": "A"}
    assert likely_keys(cc.read_responses(AWKWARD / "letters.csv", key=wrong)) == {"Q2": key["Q2"]}


def test_sat12s_last_item_is_probably_miskeyed(real_data):
    assert likely_keys(read_real(real_data, "sat12")) == {"Item.32": "3"}


def test_slopes_stay_sane_with_forty_students(standin):
    bank = cc.read_bank(cc.calibrate(made_up_marks(standin, 40, seed=3)[0], seed=1))
    assert len(bank) >= 28
    assert 0.4 < bank.a.min() < bank.a.max() < 3


def test_leaving_out_students_picks_the_model_that_made_the_answers():
    truth = cc.Bank(BANK.items[:8], np.tile([1.2, 3.0], 4), np.linspace(-0.5, 1.5, 8), 0.22)
    priors = cc.ItemPriors(guessing=pm.Beta.dist(20, 80))  # eight items say little of guessing
    fit = cc.calibrate(
        made_up_marks(truth, 1200, seed=4)[0],
        model="3pl",
        priors=priors,
        compare_models=True,
        seed=1,
    )
    assert list(fit["models"]["model"]) == ["2pl+c", "3pl", "2pl", "1pl"]  # the truth has one c
    assert not fit["models"]["tied"][-1]
    for name in "abc":
        assert (
            abs(fit["bank"][name] - getattr(truth, name)) < 3.5 * fit["bank"][f"{name}_sd"]
        ).all()


def test_information_and_reliability_match_plain_formulas():
    bank = random_bank(4, 10, guessing=True)
    marks = made_up_marks(bank, 200, seed=1)[0]
    checks = cc.check(marks, bank, seed=1)
    assert_allclose(checks.information, information(bank, checks.theta.values[:, None]).sum(axis=1))
    scale = checks.attrs["class_mean"], checks.attrs["class_sd"]
    eap, sd, *_ = np.transpose(
        [exact_posterior(bank, np.arange(10), row, *scale) for row in marks.values]
    )
    reliability = checks.observed.sel(statistic="reliability")
    assert reliability == pytest.approx(eap.var() / (eap.var() + np.mean(sd**2)), abs=1e-4)


def test_the_1pl_recovers_its_one_slope_and_the_difficulties():
    truth = cc.Bank(BANK.items, 1.6, np.linspace(-1.5, 1.5, 12))
    found = cc.calibrate(made_up_marks(truth, 800, seed=1)[0], model="1pl", seed=1)["bank"]
    assert np.ptp(found["a"].values) < 1e-12
    assert abs(found["a"][0] - 1.6) < 3 * found["a_sd"][0] < 0.2
    assert (abs(found["b"] - truth.b) < 3.5 * found["b_sd"]).all()
    assert found["b_sd"].max() < 0.12


def adaptive_checks(standin, random, **options):
    answers = made.adaptive_once(random, made.Items(standin.a, standin.b), **options)
    return cc.check(answers.dropna(axis=1, how="all"), standin, seed=1)


def test_sound_adaptive_answers_get_no_false_finding(standin, random):
    runs = [adaptive_checks(standin, random) for _ in range(20)]
    assert all("cannot be checked" in checks.findings.values[0] for checks in runs)
    alarms = [[checks.q3_family_p.min(), checks.item_family_p.min()] for checks in runs]
    assert np.mean(np.array(alarms) < 0.05) <= 0.15  # 5% is due, and 40 tests vary by 3.5%


def test_dependence_is_found_in_adaptive_answers(standin, random):
    pairs = dependent_pairs(adaptive_checks(standin, random, twin=(12, 25)))
    assert list(pairs.iloc[0][["item", "other_item"]]) == ["Q13", "Q26"]


def test_the_score_checks_match_plain_integrals_and_find_a_bent_curve(random):
    marks, theta = made_up_marks(BANK, 1500, seed=1)
    marks["i0"] = (random.random(1500) < np.where(abs(theta) < 0.7, 0.2, 0.7)) * 1
    nodes, fitted = np.linspace(-6, 6, 97), quick_fit(marks.to_numpy(np.int8))
    posteriors = Posteriors.of(marks.to_numpy(), fitted, Population.normal(1500), nodes)
    found = item_checks(marks.to_numpy(np.int8), fitted, posteriors)
    residuals = marks.to_numpy()[:, None] - 1 / (1 + np.exp(fitted.a * (fitted.b - nodes[:, None])))
    weights = norm.pdf(nodes) * (1 - abs(residuals)).prod(axis=2)
    weights /= weights.sum(axis=1, keepdims=True)
    products = np.einsum("sq,sqi,sqj->ij", weights, residuals, residuals)
    assert found["q3"][1][2, 5] == pytest.approx(
        products[2, 5] / np.sqrt(products[2, 2] * products[5, 5])
    )
    assert found["item_family_p"][1].argmin() == 0
    assert found["item_family_p"][1][0] < 1e-4


def test_sound_items_in_adaptive_tests_are_seldom_kept_out(standin, random):
    items = made.Items(standin.a, standin.b)
    reviews = [reviewed(made.adaptive_once(random, items)) for _ in range(20)]
    reasons = [why for review in reviews for why in review.left_out.values()]
    assert reasons.count("reversed") + reasons.count("measures nothing") <= 1


def test_coin_flips_stay_out_of_the_bank_and_a_weak_item_is_named(random):
    marks, theta = made_up_marks(BANK, 3000, seed=1)
    marks["i98"] = (random.random(3000) < 1 / (1 + np.exp(-0.25 * theta))) * 1
    review = reviewed(marks.assign(i99=random.integers(2, size=3000)))
    assert review.left_out == {"i99": "measures nothing"}
    assert review.doubts == {"i98": "measures little"}


def test_the_classical_statistics_match_their_formulas():
    marks = made_up_marks(BANK, 200, seed=1)[0]
    fit, total = cc.calibrate(marks, seed=1), marks.sum(axis=1)
    rests = [marks[item].corr(total - marks[item]) for item in marks]
    assert_allclose(fit["items"]["item_rest"], rests, atol=1e-6)
    assert fit["checks"]["kr20"] == pytest.approx(12 / 11 * (1 - marks.var().sum() / total.var()))


@pytest.mark.parametrize("by_column", [True, False])
def test_a_stacked_matrix_is_checked_on_its_first_test(random, by_column):
    pre, post = made.pre_and_post(random, 150, easier_by=[3] * 6, consistency=0.8)
    stacked = pd.concat({"post": post, "pre": pre}, names=["test"]).reset_index()
    ids = "s" + stacked.pop("id").astype(str) + "_" + stacked["test"]
    stacked = stacked if by_column else stacked.drop(columns="test").assign(id=ids)
    checks = cc.check(stacked, seed=1)
    assert list(checks.student) == list(map(str, range(151, 301)) if by_column else ids[150:])


def test_lopsided_items_in_a_two_stage_test_are_seldom_called_misfits(random):
    alarms = []
    for _ in range(15):
        items = made.some_items(random, 24)
        items.b[8:16] -= 1.5
        answers = made.sitting(random, items, random.normal(size=200))
        is_able = answers.iloc[:, :8].sum(axis=1).to_numpy()[:, None] > 4
        answers = answers.where((np.arange(24) < 8) | (is_able == (np.arange(24) < 16)))
        alarms.append(cc.check(answers, items.table(), seed=1).item_family_p.min() < 0.05)
    assert sum(alarms) <= 2


def test_the_pair_sums_of_complete_answers_are_those_of_the_general_kernel(random):
    marks = random.integers(2, size=(40, 6)).astype(np.int8)
    layout = Layout(marks, np.linspace(-6, 6, 32))
    residual = random.normal(size=marks.size)
    general = pair_sums(6 * np.arange(41), layout.item, layout.marks, residual, layout._pair_of, 15)
    assert_allclose(layout._pair_sums(layout.marks, residual), general.T)
