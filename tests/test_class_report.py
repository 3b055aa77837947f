"""What an instructor is told of their class."""

import itertools

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from numpy.testing import assert_allclose
from plain import assert_in_words, chance, random_bank
from scipy.optimize import brentq

import chaincat_bayes as cc
from chaincat_bayes.adaptive.estimates import weighted_likelihood_estimates
from chaincat_bayes.course.attention import in_lowest_share
from chaincat_bayes.course.students.level_picture import height_in_zones
from chaincat_bayes.readers.logs.roster import name_in
from chaincat_bayes.report.classes.this_week import not_done, sittings_of, this_week, to_help
from chaincat_bayes.store.record import Record

BANK = random_bank(1, 40, groups=2)
QUESTIONS = pd.DataFrame({"item": BANK.items, "key": "A"})


def sit(course, student, theta, random, most=99):
    """Those who are wrong mostly choose C."""
    for _ in range(most):
        if due := course.next_item(student):
            is_right = random.random() < chance(BANK, theta)[BANK.items.index(due.item)]
            course.answer(student, due, "A" if is_right else random.choice(list("BCCCD")))


@pytest.fixture(scope="module")
def term(tmp_path_factory):
    """Five closed tests, and a sixth that two have finished. The class rises from 0 to 0.6."""
    random = np.random.default_rng(1)
    paths = {f"s{k}": random.normal(0, 0.4) + np.linspace(0, 0.6, 6) for k in range(24)}
    paths |= {"low": np.full(6, -2.0), "falls": np.linspace(1.8, -1.8, 6), "gone": np.ones(2)}
    path = tmp_path_factory.mktemp("term") / "course.db"
    course = cc.Course.create(path, BANK, QUESTIONS, title="Mechanics", length=10, tests=6, seed=1)
    course.enrol(
        pd.DataFrame({"student": list(paths), "First name": "Given", "Surname": list(paths)})
    )
    for test in range(5):
        if test == 3:
            course.enrol(["late"])
            paths["late"] = np.full(6, 0.5)
        course.open(f"2026-09-{1 + 7 * test:02}")
        for student, theta in paths.items():
            if test < len(theta):
                sit(course, student, theta[test], random)
        course.close()
    closed = cc.class_summary(course)
    course.open("2026-10-06")
    unanswered = cc.class_summary(course)
    for student, most in [("s0", 10), ("s1", 10), ("s2", 3)]:
        sit(course, student, paths[student][5], random, most)
    return course, closed, unanswered, cc.class_summary(course)


def test_the_open_test_is_there_before_anyone_answers_and_is_not_missed(term):
    course, closed, unanswered, now = term
    assert list(not_done(sittings_of(closed)).student) == ["gone"]
    assert set(not_done(sittings_of(unanswered)).state) == {"not started"}
    assert not_done(sittings_of(now)).state.value_counts().to_dict() == {
        "not started": 25,
        "under way": 1,
    }
    assert sittings_of(now).values.tolist() == course.sittings().values.tolist()
    assert list(now.state.sel(student="late")[2:4]) == ["not enrolled", "finished"]
    assert course.status().not_started.tolist() == [0, 0, 1, 1, 1, 25]
    assert "3 missed tests" in " ".join(cc.read_log(course).notes())
    for name in ("gain_theta", "gain_sd", "points", "followed"):
        assert_allclose(now[name], closed[name])


def test_those_who_need_help_are_named_lowest_first(term):
    table = to_help(term[3]).set_index("student")
    assert table.index[0] == "low"
    assert table.why["falls"] == "low; falling behind since test 1"
    assert table.why["gone"] == "missed the last 3 tests"
    assert "late" not in table.index
    assert len(table) <= 6
    assert table.theta.is_monotonic_increasing


def test_the_gain_in_points_is_that_of_the_students_posteriors(term, random):
    closed = term[1].sel(student=term[1].followed)
    theta = random.normal(closed.theta, closed.sd, (2000, *closed.theta.shape))
    percent = 100 * chance(BANK, theta[..., [0, -1], None]).mean(axis=(0, 1, 3))
    assert_allclose(
        [closed.points_before, closed.points], [percent[0], np.diff(percent)[0]], atol=0.1
    )
    raised = theta[..., -1, None] + float(closed.gain_upper - closed.gain_theta)
    assert_allclose(closed.points_upper, 100 * chance(BANK, raised).mean() - percent[0], atol=0.1)


def test_the_wrong_options_are_counted_by_each_students_latest_answer(term):
    course, *_, now = term
    latest = course.export().drop_duplicates(["student", "item"], keep="last")
    counts = latest.query("response == 0").groupby(["item", "choice"]).size()
    assert now.wrong_students[0] == counts.max()
    for row in now[["wrong_item", "wrong_choice", "wrong_students", "wrong_of"]].to_pandas().values:
        assert list(row[1:]) == ["C", counts[row[0], "C"], (latest["item"] == row[0]).sum()]


def test_the_report_leads_with_this_week(term, run, tmp_path):
    course = term[0]
    assert run("course", "report", course.path, "-o", tmp_path)[0] == 0
    assert_in_words(tmp_path / "report.html")
    page = BeautifulSoup((tmp_path / "report.html").read_text(), "html.parser")
    assert page.select_one(".subject").get_text().startswith("Mechanics · ")
    opened, helped, gained, *_ = (line.get_text() for line in page.select(".verdict p"))
    assert opened == "Test 6 is open: 2 of 28 finished, 25 not started, 1 under way."
    assert "may need help: Given low (low), Given falls (falls)" in helped
    assert gained.startswith("From test 1 to test 5")
    assert "finish test 6, so it is not in the gain yet" in gained
    titles = [title.get_text() for title in page.select("h2")]
    assert titles[:3] == [
        "Who has not started or finished",
        "Who may need help",
        "The class's curve and gain",
    ]
    rows = page.select_one("[aria-label='Table: Topics']").select("tr")[1:]
    percents = [int(row.select("td")[1].get_text().split()[0]) for row in rows]
    assert percents == sorted(percents)
    assert "Test 6, under way: Given s2 (s2)." in run("course", "status", course.path, "--names")[1]


def test_a_make_up_is_called_one_and_leaves_its_test_in_the_gain(term, tmp_path):
    term[0].backup(tmp_path / "copy.db")
    course = cc.Course(tmp_path / "copy.db")
    course.close()
    before = cc.class_summary(course)
    course.make_up(6, ["s2"])
    after = cc.class_summary(course)
    assert cc.settings(after)["gain_tests"][-1] == 6
    assert after.gain_theta == before.gain_theta
    assert this_week(after)[0].startswith(
        "Test 6 is open as a make-up: 2 of 28 finished, 1 under way"
    )


def with_a_rushing(folder, monkeypatch, random, answers):
    """Of seven students, the first rushes so many answers of test 2, which is still open."""
    course = cc.Course.create(folder / "course.db", BANK, QUESTIONS, length=8, seed=1)
    course.enrol(list("abcdefg"))
    for test, pace in enumerate([40, 1]):
        if test:
            course.close()
        course.open(f"2026-09-0{test + 1}")
        for student in course.students:
            clock = itertools.count(10**5 * test, pace if student == "a" else 40)
            monkeypatch.setattr(Record, "_now", lambda _, c=clock: str(np.datetime64(next(c), "s")))
            sit(course, student, -1, random, most=answers if (student, test) == ("a", 1) else 8)
    return course


def test_a_rushed_and_unfinished_test_is_unfinished_until_it_is_made_up(
    tmp_path, monkeypatch, random
):
    course = with_a_rushing(tmp_path, monkeypatch, random, answers=5)
    course.close()
    summary = cc.class_summary(course)
    assert this_week(summary)[0] == "Test 2 has closed: 6 of 7 finished, 1 did not finish."
    assert "rushed test 2" in summary.attention.sel(student="a").item()
    course.make_up(2)
    sit(course, "a", 0, random)
    assert course.feedback("a")[-1].test == 2


def test_a_rushed_test_earns_no_point_even_before_it_closes(tmp_path, monkeypatch, random):
    course = with_a_rushing(tmp_path, monkeypatch, random, answers=8)
    assert course.grades()["points"].tolist() == [1] + [2] * 6


def test_a_class_with_no_answer_yet_has_a_report(run, tmp_path):
    course = cc.Course.create(tmp_path / "course.db", BANK, QUESTIONS)
    course.enrol(["a", "b"])
    assert (
        "nothing to report until" in run("course", "report", course.path, "-o", tmp_path / "out")[1]
    )
    course.open()
    status, printed = run("course", "report", course.path, "-o", tmp_path / "out")
    assert (status, printed.splitlines()[0]) == (
        0,
        "Test 1 is open: 0 of 2 finished, 2 not started.",
    )


@pytest.mark.parametrize("marks", [[1, 0, 1, 1, 0], [1] * 5, [0] * 5])
def test_a_tests_own_result_solves_warms_equation(marks):
    a = BANK.a[:5]

    def warm(theta):
        p = chance(BANK, theta)[:5]
        return a @ (marks - p) + (a**3 @ (p * (1 - p) * (1 - 2 * p))) / (2 * a**2 @ (p * (1 - p)))

    asked = np.array([[0, 1, 2, 3, 4, -1], [-1] * 6])
    found = weighted_likelihood_estimates(BANK.model, asked, np.array([[*marks, 1]] * 2))
    assert_allclose(found, [brentq(warm, -6, 6), np.nan], atol=0.03)


def test_the_probability_of_the_lowest_quarter_agrees_with_draws(random):
    theta, sd = random.normal(size=200), random.uniform(0.2, 0.7, 200)
    draws = random.normal(theta, sd, (4000, 200))
    expected = (draws < np.quantile(draws, 0.25, axis=1, keepdims=True)).mean(axis=0)
    assert_allclose(in_lowest_share(theta, sd), expected, atol=0.04)


@pytest.mark.parametrize("thresholds", [(-1, 0, 1), (-2, 1.4, 1.5)])
def test_a_result_is_drawn_in_its_levels_zone(thresholds):
    theta = np.linspace(-8, 8, 1001) + 1e-6
    heights = np.array([height_in_zones(each, thresholds) for each in theta])
    assert (np.diff(heights) > 0).all()
    assert list(np.floor(heights)) == list(np.digitize(theta, thresholds))


@pytest.mark.parametrize(
    ("details", "name"),
    [
        ({"Last Name": "Family", "First Name": "Given", "Email": "x"}, "Given Family"),
        ({"Student": "Family, Given", "Section": "A"}, "Family, Given"),
        ({"email": "x"}, ""),
    ],
)
def test_a_name_is_found_in_any_roster(details, name):
    assert name_in(details) == name
