"""The calendar may widen an interval, and must never bend an estimate."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import chaincat_bayes as cc
from analyses.dates.run import course, dated_log, errors, forecasts, immediate
from analyses.live.run import new_course


@pytest.fixture(scope="module")
def log(standin):
    return cc.simulated_log(cc.simulate(standin, students=20, tests=5, seed=1, keep_log=True))


def on_days(log, days):
    dates = pd.Timestamp("2026-01-05 09:00") + pd.to_timedelta(days, "D")
    return log.assign(date=dates[log.test - 1])


@pytest.mark.parametrize("rhythm", ["same day", "daily", "weekly", "fortnightly"])
@pytest.mark.parametrize("gap", [0, 60, 365])
def test_estimates_hold_at_every_test_whatever_the_calendar(rhythm, gap):
    found = pd.DataFrame(errors(400, rhythm, gap, "forgets", seed=1))
    assert found.bias.abs().max() < 0.3
    assert found.coverage.min() > 0.82


def test_a_students_page_is_right_after_a_long_gap(tmp_path, standin):
    random = np.random.default_rng(1)
    theta, dates = course(random, 60, "daily", 180, "forgets")
    plain = {"memory": False, "departures": 0, "topics": False}  # as the study's arithmetic has it
    live, _ = new_course(tmp_path / "course.db", 60, tests=6, **plain, max_exposure="none")
    for test in range(6):
        live.open(dates[test])
        for student, chances in enumerate(standin.probability(theta[:, test]), 1):
            while due := live.next_item(student):
                right = random.random() < chances[standin.items.index(due.item)]
                live.answer(student, due, "A" if right else "B")
        live.close()
    shown = np.array([live.feedback(student)[-1].estimate for student in live.students])
    assert abs(np.mean(shown[:, 0] - theta[:, 5])) < 0.3

    # The study's own arithmetic, and a Stepper that is told the date, give what the page shows.
    answers = live.export().astype({"item": pd.CategoricalDtype(standin.items)})
    *_, forecast = forecasts(answers, **plain)
    assert_allclose(immediate(answers, 6, *forecast).T, shown[:, [0, 2, 3]], atol=0.02)
    stepper = cc.Stepper(
        standin, log=answers[answers.test < 6], student="1", dates=[dates[5]], design=live.design
    )
    for right in answers.query("student == '1' and test == 6").response:
        stepper.next_item()
        stepper.answer(right)
    assert_allclose(stepper.estimate(), shown[0], atol=1e-3)


@given(
    st.lists(st.sampled_from([0, 0.04, 1, 7, 14, 40, 365]), min_size=4, max_size=4),
    st.integers(1, 4),
    st.sampled_from(["hierarchical", "filtered"]),
)
def test_no_score_depends_on_a_later_test_or_date(standin, log, gaps, known, prior):
    whole = on_days(log, np.cumsum([0, *gaps]))
    early = cc.score(whole[whole.test <= known], standin, prior=prior)
    late = cc.score(whole, standin, prior=prior).sel(test=early.test)
    assert_allclose([early.theta, early.sd], [late.theta, late.sd], atol=1e-4)


@pytest.mark.parametrize("apart", [1 / 24, 1, 7, 14])
def test_evenly_spaced_tests_score_as_undated_ones(standin, log, apart):
    dated = cc.score(on_days(log, apart * np.arange(5)), standin)
    assert_allclose(dated.theta, cc.score(log, standin).theta, atol=1e-12)


def test_the_time_of_day_changes_nothing(standin, log):
    timed, plain = (
        cc.score(on_days(log, days), standin)
        for days in ([0, 0.04, 59, 59.04, 60.3], [0, 0, 59, 59, 60])
    )
    assert_allclose(timed.theta, plain.theta, atol=1e-12)


def test_hindsight_follows_tests_an_hour_and_a_year_apart(standin):
    theta, dates = course(np.random.default_rng(2), 60, "same day", 365, "forgets")
    fit = cc.track(dated_log(theta, dates, seed=2), standin, topics=False, draws=1000, seed=1)
    assert fit["sample_stats"].attrs["attempts"] == 1
    assert "across breaks in the calendar" in cc.methods_paragraph(fit)
    assert_allclose(fit["scores"]["theta"].mean("student"), theta.mean(axis=0), atol=0.2)


def test_a_break_is_named_and_a_late_test_is_none(log):
    notes = cc.read_log(on_days(log, [0, 7, 17, 24, 13_000])).notes()
    assert notes[-1] == "Breaks, across which less is assumed: 12,976 days before test 5."


def test_a_mistyped_year_is_refused(run, tmp_path, log):
    live, _ = new_course(tmp_path / "course.db", 1)
    status, printed = run("course", "open", live.path, "--date", "1026-09-07")
    assert (status, "Check the year" in printed) == (2, True)
    for date in ("1026-09-07", "07.09.1026", "9999-01-01"):
        with pytest.raises(cc.InputError, match=f"{date}.*check the year"):
            cc.read_log(log.assign(date=np.where(log.test == 1, date, "2026-09-14")))
