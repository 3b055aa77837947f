"""A course with no bank: the fit of items and class together, and what the course does with it."""

import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from scipy.special import expit

import chaincat_bayes as cc
from analyses.learning.loop import questions_table, sit_test
from analyses.learning.situations import REPEATS, Questions, Students
from chaincat_bayes.adaptive.priors import Calendar
from chaincat_bayes.data.bank import ToLearn
from chaincat_bayes.data.learnt_items import LearntItems
from chaincat_bayes.fitting.learning.item_prior import ItemPrior
from chaincat_bayes.fitting.learning.review import FirstAnswers, review
from chaincat_bayes.report.classes.course import verdict


def make(path, count=40, items=20, bank=None, seed=1, faults=None, **options):
    random = np.random.default_rng(seed)
    students = Students(random, Questions.drawn(random, items, **faults or {}), count, **REPEATS)
    course = cc.Course.create(path, bank, questions_table(students.questions), seed=seed, **options)
    course.enrol(range(count))
    return course, students


def give(course, students, tests=1):
    for _ in range(tests):
        sit_test(course, students, course.open() - 1)
        course.close()


def page(course, student):
    with course.file.reading() as record:
        text = BeautifulSoup(course.pages.home(record, student), "html.parser").get_text(" ")
    return " ".join(text.split())


@pytest.fixture(scope="module")
def term(tmp_path_factory):
    """Four tests of eight for 70 students. Q1 is miskeyed."""
    path = tmp_path_factory.mktemp("term") / "course.db"
    course, students = make(path, 70, faults={"miskeyed": 1}, tests=4, length=8)
    give(course, students, 4)
    return course, students


def copy_of(course, tmp_path):
    course.backup(tmp_path / "copy.db")
    return cc.Course(tmp_path / "copy.db")


def hindsight_fit(log, bank, **options):
    prior = cc.Hierarchical(**options)
    return prior.in_hindsight(Calendar.of(log, bank), log.answers, len(log.students), thorough=True)


def test_with_every_item_known_exactly_the_joint_fit_is_the_class_fit(standin):
    run = cc.simulate(standin, students=50, tests=5, keep_log=True, seed=3)
    log = cc.read_log(cc.simulated_log(run)).on(standin)
    each = np.ones(len(standin), int)
    joint = hindsight_fit(log, standin.learning(ToLearn(standin, each, 0 * each, each < 0)))
    plain = hindsight_fit(log, standin)
    everyone = np.ones(50, bool)
    assert_allclose(joint.bank.b, standin.b, atol=1e-9)
    assert_allclose(joint.paths.mean, plain.paths.mean, atol=0.08)
    assert_allclose(joint.paths.sd.mean(), plain.paths.sd.mean(), rtol=0.03)
    assert_allclose(joint.gain(everyone), plain.gain(everyone), atol=0.03)


def test_the_joint_fit_agrees_with_sampling_the_items_and_the_class(term):
    course, _ = term
    summary = cc.class_summary(course)
    fit = cc.track(course, seed=1)
    draws = fit["posterior"]["theta"]
    first = draws.isel(test=0)
    own_scale = (draws - first.mean("student")) / first.std("student")
    sample = ["chain", "draw"]
    assert np.sqrt(((own_scale.mean(sample) - summary["theta"]) ** 2).mean()) < 0.08
    assert float(summary["sd"].mean()) == pytest.approx(
        float(own_scale.std(sample).mean()), rel=0.08
    )
    gain = (own_scale.isel(test=-1) - own_scale.isel(test=0)).mean("student")
    assert float(summary["gain_theta"]) == pytest.approx(float(gain.mean()), abs=0.07)
    assert float(summary["gain_sd"]) == pytest.approx(float(gain.std()), rel=0.25)


def test_results_and_scores_cover_the_truth_on_the_classs_own_scale(term):
    course, students = term
    truth = students.on_own_scale(students.theta)[:, :4]
    results = np.array([[each.estimate for each in course.feedback(k)] for k in range(70)])
    scores = cc.score(course)
    for lower, upper in [(results[..., 2], results[..., 3]), (scores.lower, scores.upper)]:
        assert 0.82 < ((lower < truth) & (truth < upper)).mean() < 0.97
    assert_allclose(results[:, 0, 0].mean(), 0, atol=0.01)
    assert_allclose(scores.theta[:, -1], results[:, -1, 0], atol=0.05)


def test_a_wrong_key_is_named_does_not_count_and_is_mended(term, tmp_path, run):
    course, students = term
    (doubt,) = course.doubts()
    assert (doubt.item, doubt.key, doubt.better_key) == ("Q1", "B", "A")
    assert doubt.in_words() in verdict(cc.class_summary(course))
    assert "The key of Q1 looks wrong" in run("course", "status", course.path)[1]
    assert cc.read_bank(course.learnt_bank()).left_out == ("Q1",)

    course = copy_of(course, tmp_path)
    before = [course.feedback(k)[-1].estimate.sd for k in range(70)]
    shown_under = course.parameters()
    course.rekey({"Q1": "A"})
    assert course.doubts() == []
    assert np.mean([course.feedback(k)[-1].estimate.sd for k in range(70)]) < np.mean(before)
    true_b = students.on_own_scale(students.questions.b[0])
    assert course.bank.b[0] == pytest.approx(true_b, abs=2.5 * course.bank.errors[1, 0])
    pd.testing.assert_frame_equal(course.parameters(), shown_under)


def test_the_next_term_starts_from_the_export_and_goes_on_learning(term, tmp_path, run):
    course, first = term
    assert run("course", "export", course.path, "-o", tmp_path / "out")[0] == 0
    table, posterior = (cc.read_bank(tmp_path / "out" / f"bank.{end}") for end in ("csv", "nc"))
    assert table.is_provisional
    assert (tmp_path / "out" / "questions.csv").read_text().splitlines()[1] == "Q1,B,,4,Topic 1"
    assert posterior.is_provisional
    assert_allclose(table.b, posterior.b, atol=1e-3)
    assert np.corrcoef(table.b, first.questions.b[1:])[0, 1] > 0.9

    questions = first.questions._replace(key=0 * first.questions.key)
    second = Students(np.random.default_rng(2), questions, 50)
    following = cc.Course.create(tmp_path / "next.db", table, questions_table(questions), length=8)
    following.enrol(range(50))
    sit_test(following, second, following.open() - 1)
    assert len(following.feedback(0)) == 1  # with a bank, a result comes at once
    following.close()
    give(following, second, 2)
    assert np.median(following.bank.errors[1, :-1] / table.errors[1]) < 0.97
    assert following.bank.items[-1] == "Q1"


def test_a_result_waits_for_the_first_close_and_is_a_share_of_the_questions(tmp_path):
    course, students = make(tmp_path / "course.db", count=15, tests=2, length=10)
    sit_test(course, students, course.open() - 1)
    assert course.feedback(0) == []
    assert "once test 1 has closed" in page(course, 0)
    course.close()
    assert re.search(
        r"you would probably get [\w ]+% of this course's questions right", page(course, 0)
    )
    sit_test(course, students, course.open() - 1)
    assert len(course.feedback(0)) == 2
    with pytest.raises(cc.InputError, match="percent of its questions"):
        course.set_thresholds([-1, 0, 1])


@pytest.mark.parametrize(("shift", "levels"), [(-3.5, "Advanced"), (3.0, "Beginning")])
def test_levels_do_not_rank_a_class_against_itself(tmp_path, shift, levels):
    course, students = make(tmp_path / "course.db", count=25, tests=2, length=10)
    students.questions.b[:] += shift
    give(course, students)
    assert np.mean([levels in course.feedback(k)[0].level for k in range(25)]) > 0.75


def test_one_more_answer_changes_no_result(tmp_path):
    course, students = make(tmp_path / "course.db", count=8, tests=2)
    give(course, students)
    course.open()
    found = []
    for choice in "AB":
        course.backup(tmp_path / f"{choice}.db")
        twin = cc.Course(tmp_path / f"{choice}.db")
        twin.answer(0, twin.next_item(0), choice)
        twin.close()
        found.append(twin.feedback(0))
    assert found[0] == found[1]


def test_questions_come_and_go_under_a_running_server_beside_pilots(tmp_path):
    random = np.random.default_rng(1)
    students = Students(random, Questions.drawn(random, 26), 12)
    table = questions_table(students.questions)
    course = cc.Course.create(
        tmp_path / "c.db", None, table[:16], pilot=table[24:], tests=3, seed=1
    )
    course.enrol(range(12))
    server = cc.Course(course.path)
    sit_test(server, students, course.open() - 1, range(11))
    before = course.export(pilot=True)
    assert course.add(table[:24]) == students.questions.names[16:24]
    pd.testing.assert_frame_equal(course.export(pilot=True), before)
    course.retire(["q1", "Q2"])
    course.close()
    for test in (1, 2):
        sit_test(server, students, course.open() - 1)
        course.close()
        assert set(course.export().query(f"test > {test}")["item"]) & set(table["item"][16:24])
    course.make_up(1)
    sit_test(server, students, 0, [11])
    log = course.export(pilot=True)
    assert not log.query("test > 1 or student == '11'")["item"].isin(["Q1", "Q2"]).any()
    assert (
        log.groupby(["student", "test"])["item"].agg(lambda x: x.isin(course.pilots).sum()) == 1
    ).all()
    assert (log.groupby(["student", "test"]).size() == 6).all()
    assert cc.read_bank(course.learnt_bank()).left_out[:2] == ("Q1", "Q2")
    with pytest.warns(UserWarning, match="other questions or keys by these names: Q5"):
        assert course.add(table[4:5].assign(key="D")) == []
    with pytest.raises(cc.InputError, match="Add some first"):
        course.retire(students.questions.names[2:22])


def test_questions_that_a_bank_lacks_are_learnt_on_its_scale(tmp_path):
    random = np.random.default_rng(4)
    questions = Questions.drawn(random, 20)
    questions.b[:] += 2
    students = Students(random, questions, 60)
    students.own += 2.4
    bank = cc.Bank(questions.names[:10], questions.a[:10], questions.b[:10])
    table = questions_table(questions)
    course = cc.Course.create(tmp_path / "c.db", bank, table, tests=3, length=8, seed=1)
    course.enrol(range(60))
    give(course, students, 3)
    assert_allclose(course.bank.b[:10], bank.b, atol=1e-9)
    assert abs(np.mean(course.bank.b[10:] - questions.b[10:])) < 0.3
    theta = cc.class_summary(course)["theta"]
    assert float(theta.mean()) == pytest.approx(students.own[:, :3].mean(), abs=0.2)
    assert course.bank.groups == tuple(questions.groups)
    with pytest.raises(cc.InputError, match="go by theta"):
        course.set_thresholds("50,70,85")
    with pytest.warns(UserWarning, match="Left out"):
        assert len(cc.Course.create(tmp_path / "d.db", bank, table, learn_items=False).bank) == 10


def test_a_design_that_links_no_tests_is_told_so_and_gives_no_gain(tmp_path, run):
    random = np.random.default_rng(1)
    students = Students(random, Questions.drawn(random, 10), 20)
    table = questions_table(students.questions).assign(group=["Early"] * 5 + ["Late"] * 5)
    table.to_csv(tmp_path / "questions.csv", index=False)
    options = ["--tests", 2, "--starts", "Late=2", "--max-exposure", 1, "--students", 20]
    path = tmp_path / "c.db"
    status, said = run("course", "new", path, "--questions", tmp_path / "questions.csv", *options)
    assert status == 0
    assert "This design gives no gain" in " ".join(said.split())
    course = cc.Course(path)
    course.enrol(range(20))
    students.questions.b[5:] += 2
    give(course, students, 2)
    by_test = np.mean([[each.estimate.theta for each in course.feedback(k)] for k in range(20)], 0)
    assert abs(by_test[1] - by_test[0]) < 0.15  # the harder topic is not shown as a loss
    assert not {"gain_theta", "points"} & set(cc.class_summary(course))
    status, said = run("course", "report", path, "-o", tmp_path / "out")
    assert "There is no gain to report" in said


def test_the_outlook_is_near_what_a_class_then_gets(term):
    course, _ = term
    outlook = course.outlook(70)
    summary = cc.class_summary(course)
    assert outlook.student_theta == pytest.approx(
        1.645 * float(summary["sd"][:, -1].mean()), rel=0.25
    )
    assert outlook.gain_theta == pytest.approx(1.645 * float(summary["gain_sd"]), rel=0.3)
    assert "too few answers" in " ".join(course.outlook(5).in_words())


def test_difficulty_labels_and_the_number_of_choices_set_the_prior(tmp_path):
    table = pd.DataFrame({"item": list("uvwxyz"), "key": "A", "choices": [2, 2, 2, 5, 5, 5]})
    table["difficulty"] = ["Easy", "", "hard"] * 2
    bank = cc.Course.create(tmp_path / "c.db", None, table, tests=2, length=3).bank
    assert (np.diff(bank.b.reshape(2, 3)) > 0.4).all()
    assert_allclose(bank.c[:3] / bank.c[3:], 2.5)
    with pytest.raises(cc.InputError, match="difficulty of u is 3"):
        cc.Course.create(tmp_path / "d.db", None, table.assign(difficulty=3))
    assert not (tmp_path / "d.db").exists()


def test_a_course_goes_on_when_few_or_none_answer(tmp_path):
    course, students = make(tmp_path / "course.db", count=3, tests=3)
    course.open()
    course.close()
    sit_test(course, students, course.open() - 1, [0])
    assert course.feedback(0) == []
    course.close()
    give(course, students)
    assert [len(course.feedback(k)) for k in range(3)] == [2, 1, 1]
    assert np.isfinite(cc.class_summary(course)["gain_sd"])


@settings(max_examples=20)
@given(
    st.floats(0.5, 2),
    st.floats(-1.5, 1.5),
    st.floats(0.05, 0.4),
    st.floats(0.1, 1),
    st.floats(-0.6, 0.6),
)
def test_the_predictive_curve_is_near_the_mean_of_the_drawn_ones(a, b, log_a_sd, sd, correlation):
    bank = cc.Bank(["x"], a, b).with_errors(np.array([[a * log_a_sd], [1.0], [0.0]]))
    items = LearntItems(bank, np.array([sd]), np.array([correlation]), np.zeros(1))
    theta = b + np.array([-0.5, 0, 0.5])
    mean = items.draws(np.random.default_rng(0), 4000).probability(theta).mean(axis=0)
    assert_allclose(items.predictive().probability(theta)[:, 0], mean, atol=0.06)


def test_the_review_tells_a_wrong_key_and_a_flat_item_from_a_hard_one(random):
    theta = random.normal(size=150)
    knows = random.random((3, 150)) < expit(1.3 * (theta - np.array([[2.0], [0], [0]])))
    wrong = random.choice([1, 2, 3], 150, p=[0.7, 0.2, 0.1])  # one wrong option draws most
    hard = np.where(knows[0], 0, wrong)
    miskeyed = np.where(knows[1], 2, random.choice([0, 1, 3], 150))
    flat = np.where(random.random(150) < 0.5, 0, wrong)
    answers = FirstAnswers(
        np.repeat(range(3), 150), np.r_[hard, miskeyed, flat], np.tile(theta, 3), np.full(450, 0.01)
    )
    bank = cc.Bank.unknown(list("wxyz"))
    found = review(answers, np.full(4, 4), bank, ItemPrior.of(bank, np.ones(4), np.zeros(4)))
    assert found.faulty[0] < 0.1
    assert (found.miskeyed[1] > 0.99, found.better_option[1]) == (True, 2)
    assert found.flat[2] > 0.6
    assert 0.04 < found.faulty[3] < 0.15  # nobody has met it, so this is its prior


def fixed_forms(students, forms):
    """Everybody is given each test's items."""
    everyone = np.arange(students.count)
    rows = [
        pd.DataFrame({"student": everyone + 1, "test": test + 1, "item": f"Q{item + 1}"}).assign(
            response=1 * (students.choose(everyone, test, np.full(students.count, item)) == 0)
        )
        for test, form in enumerate(forms)
        for item in form
    ]
    return cc.read_log(pd.concat(rows))


@pytest.mark.parametrize("guessing", [0.0, 0.22])
def test_the_guessing_of_a_small_class_is_found(guessing):
    """Laplace's approximation alone finds about half of it."""
    found = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        students = Students(random, Questions.drawn(random, 45, guessing), 80)
        log = fixed_forms(students, [range(30), range(15, 45)])
        found.append(hindsight_fit(log, cc.Bank.unknown(log.items)).bank.c.mean())
    assert np.mean(found) == pytest.approx(guessing, abs=0.05)


def test_questions_that_get_harder_each_week_do_not_pass_for_a_loss():
    """Each week's form shares three items with the last, and is harder by 0.25."""
    errors = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        students = Students(random, Questions.drawn(random, 45), 80)
        students.questions.b[:] = 0.7 * students.questions.b + 0.25 * (np.arange(45) // 5 - 4)
        log = fixed_forms(students, [range(max(5 * k - 3, 0), 5 * k + 5) for k in range(9)])
        (gain,), _ = hindsight_fit(log, cc.Bank.unknown(log.items)).gain(np.ones(80, bool))
        errors.append(gain - students.on_own_scale(students.theta)[:, -1].mean())
    assert abs(np.mean(errors)) < 0.25


def test_students_are_told_of_a_topic_that_the_class_never_knew(tmp_path):
    course, students = make(tmp_path / "course.db", 40, 30, tests=3, length=10, balance=True)
    students.ahead[:, 1::5] -= 2
    give(course, students, 3)
    told = [course.topics_to_work_on(student) for student in range(40)]
    assert np.mean([topics[:1] == ["Topic 2"] for topics in told]) > 0.6


def test_the_exported_questions_start_the_next_term_as_they_now_stand(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "ramp.png")
    table = pd.DataFrame({"item": ["a/b", "=2", "c", "d"], "key": "A", "group": list("xxyy")})
    table = table.assign(text=["Two\nlines", "=1+1", "", "?"], choices=["$|x|$|-1", "u|v|w", 3, 2])
    table.assign(image=["ramp.png", "", "", ""]).to_csv(tmp_path / "given.csv", index=False)
    course = cc.Course.create(tmp_path / "a.db", None, tmp_path / "given.csv", tests=1, length=2)
    course.rekey({"=2": "B|C"})
    course.retire("d")
    course.write_questions(tmp_path)
    again = cc.Course.create(tmp_path / "b.db", None, tmp_path / "questions.csv", tests=1, length=2)
    assert (again.bank.items, again.bank.groups) == (("a/b", "=2", "c"), ("x", "x", "y"))
    assert all(again.question(item) == course.question(item) for item in again.bank.items)
    assert again.rekey({"=2": "B|C"}) == {}


def test_simulate_and_plan_study_a_course_that_learns_its_items(standin):
    options = {"students": 60, "class_size": 30, "tests": 3, "learn_items": True, "seed": 1}
    run = cc.simulate(standin, **options)
    first = run["true_theta"].isel(scenario=0, test=0).groupby("in_class")
    assert_allclose([first.mean(), first.std()], [[0, 0], [1, 1]], atol=1e-9)
    assert_allclose(run["b"], standin.b)
    assert 0.8 < run["coverage"].mean() < 0.97
    assert run["theta"].equals(cc.simulate(standin, threads=1, **options)["theta"])
    plan = cc.plan(standin, {"length": [3, 8]}, **options | {"students": 30})
    assert plan["rmse"][0] > plan["rmse"][1]
