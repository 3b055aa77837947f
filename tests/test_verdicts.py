"""What each result leads with, read as its user would."""

import itertools
import re

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from plain import random_bank

import chaincat_bayes as cc
from chaincat_bayes.checks.fit.extremes import extreme_scores
from chaincat_bayes.data.population import Population

BANK = random_bank(3, 12)


def sitting(random, theta, **columns):
    marks = random.random((len(theta), len(BANK))) < BANK.probability(theta)
    ids = [f"s{k}" for k in range(len(theta))]
    return pd.DataFrame(marks.astype(int), columns=BANK.items).assign(student=ids, **columns)


def test_a_score_compares_the_same_students(random):
    theta = np.sort(random.normal(size=200))[::-1]  # the weakest leave, and nobody grows
    scores = cc.score(
        [sitting(random, theta), sitting(random, theta[:120])], BANK, prior="filtered"
    )
    first, last = scores.theta[:120].mean("student").values
    lead, leavers, _ = cc.findings(scores)
    assert f"120 students who sat both, the mean estimate of theta went from {first:.2f}" in lead
    assert (f"to {last:.2f}" in lead, "80 students sat only 1" in leavers) == (True, True)


def test_a_plan_says_what_becomes_of_the_gain():
    plan = cc.plan("fci-standin", {"length": [5], "tests": [3]}, students=400, seed=1)
    best = plan.isel(design=plan.recommended.values.argmax())
    assert (
        f"{float(best.gain_sd / best.pre_post_gain_sd):.1f} times as wide" in cc.findings(plan)[1]
    )
    assert "counts the 0.15 from practice as gain" in cc.findings(plan)[1]
    assert "fci-standin, which is synthetic" in cc.methods_paragraph(plan)


def test_a_replay_leads_with_its_correlation_and_claims_no_truth(random, tmp_path):
    result = cc.replay(sitting(random, random.normal(size=100)), BANK, length=5, blank="wrong")
    assert f"correlate {result.correlation.item():.2f}" in cc.findings(result)[0]
    cc.write_report(result, tmp_path / "report.html")
    assert not re.search("imulat|imulee|hold the true", (tmp_path / "report.html").read_text())


def test_the_clear_contrast_leads_and_the_figure_starts_where_the_text_does(random):
    method = np.repeat(["a", "b", "c"], [130, 120, 120])
    theta = random.normal(size=370)
    prepared = random.integers(2, size=370)
    later = theta + 0.3 + 0.8 * (method == "c") + 0.8 * prepared
    tests = [sitting(random, x, method=method, prepared=prepared) for x in (theta, later)]
    tests[1] = tests[1][(theta > -0.3) | (prepared == 1)].reset_index(drop=True)
    fit = cc.track(tests, BANK, by="method", adjust="prepared", reference="a", seed=1)
    lead, second, _, headline, *_ = cc.findings(fit)
    assert ("method c gained more" in lead, "not clear" in second) == (True, True)
    assert "like the followed students of their own method and prepared" in headline
    assert "It differs, as" in headline
    start, gain = fit["cohorts"]["estimate"].sel(measure=["start", "theta"]).T.values
    drawn = [line.get_ydata() for line in cc.plot_cohorts(fit).axes[0].lines]
    assert_allclose(drawn, np.column_stack([start, start + gain]), atol=1e-6)


def test_the_expected_extreme_scores_are_those_of_many_simulees(random):
    marks = np.zeros((40_000, len(BANK)), np.int8)
    marks[::2, 5:] = -1
    drawn = random.random(marks.shape) < BANK.probability(random.normal(size=len(marks)))
    marks = np.where(marks < 0, marks, drawn).astype(np.int8)
    found = extreme_scores(marks, BANK.model, Population.normal(len(marks)))
    (_, observed), (_, expected) = found["score_observed"], found["score_expected"]
    assert (abs(np.subtract(observed, expected)) < 3 * np.sqrt(expected)).all()


def test_real_calibrations_lead_with_what_to_act_on(real_data):
    def calibrated(name, model="auto"):
        key = real_data / f"{name}_key.csv"
        return cc.calibrate(
            real_data / f"{name}_raw.csv", key=key, missing=[8], model=model, seed=1
        )

    assert cc.findings(calibrated("sat12"))[0].startswith("Check the key. Item.32")
    hci = calibrated("hci", "2pl")
    found = cc.findings(hci)
    assert found == cc.settings(hci)["findings"] == list(cc.check(hci).findings.values)
    assert "Q17 is kept out of the bank" in found[0]
    assert any("for the 19 items that are in the bank" in line for line in found)
    figure = cc.plot_options(hci)
    figure.draw_without_rendering()
    for axis in figure.axes:
        boxes = [text.get_window_extent() for text in axis.texts]
        assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert sorted(text.get_text() for text in figure.axes[16].texts) == list("ABCD")

    sphere = cc.calibrate(real_data / "fci_sphere.csv", seed=1)
    assert any(line.startswith("39 students got none right") for line in cc.findings(sphere)[:3])

    retest = real_data / "hci_retest_long.csv"
    prior, sigma = cc.findings(cc.compare(retest, hci, key=real_data / "hci_key.csv", seed=1))
    assert "chained, learnt" not in prior
    assert "Plain chained, the paper's rule, ranks" in sigma
    assert "needs a first sigma of 1." in sigma


def test_a_fit_from_sample_can_be_compared_if_it_has_a_log_likelihood(random):
    answers = sitting(random, random.normal(size=200))
    model = cc.build_item_model(answers)
    fits = {"own": cc.sample(model, seed=1), "calibrated": cc.calibrate(answers, seed=1)}
    assert cc.compare_models(fits).elpd_diff.min() > -2
    del fits["own"]["log_likelihood"]
    with pytest.raises(cc.InputError, match="compute_log_likelihood"):
        cc.compare_models(fits)
    pm.compute_log_likelihood(fits["own"], model=model, progressbar=False)
    assert cc.compare_models(fits).elpd_diff.min() > -2
