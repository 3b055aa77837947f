"""What a student is told when tests are made up, rekeyed or opened too early."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plain import chance, random_bank

import chaincat_bayes as cc

BANK = random_bank(1, 20, groups=2)
PRIORS = ["hierarchical", "chained", "filtered", "independent"]


def new_course(path, students=12, bank=BANK, **design):
    questions = pd.DataFrame({"item": bank.items, "key": "A"})
    course = cc.Course.create(path, bank, questions, seed=1, **{"length": 4, "tests": 4} | design)
    course.enrol(["me", *range(students)])
    return course


def sit(course, student, choices):
    for choice in choices:
        course.answer(student, course.next_item(student), choice)


def classmates_sit(course, random):
    for student in course.students[1:]:
        while due := course.next_item(student):
            right = random.random() < chance(BANK, int(student) / 6 - 1)[BANK.items.index(due.item)]
            course.answer(student, due, "A" if right else "B")


def twins(folder, prior):
    """Two courses whose every test is the whole bank, so that nothing changes who is asked what."""
    bank = BANK.select(np.arange(len(BANK)) < 4)
    design = {"bank": bank, "prior": prior, "max_exposure": "none"}
    return [new_course(folder / name, **design) for name in ("late.db", "on time.db")]


def sit_by_item(course, student, choices):
    for _ in choices:
        due = course.next_item(student)
        course.answer(student, due, choices[BANK.items.index(due.item)])


def give(course, tests):
    """Each test is the choices of the student `me`. The last stays open."""
    random = np.random.default_rng(1)
    for number, choices in enumerate(tests):
        if number:
            course.close()
        course.open()
        for student in course.students[1:]:
            sit_by_item(course, student, random.choice(["A", "B"], 4))
        sit_by_item(course, "me", choices)


def assert_told_alike(late, on_time):
    for course in (late, cc.Course(late.path)):
        told, expected = ([each.estimate for each in x.feedback("me")] for x in (course, on_time))
        assert_allclose(told, expected, atol=1e-3)
    if not late.design.prior.couples_classmates:  # or a score has the classmates' same test too
        assert_allclose(np.array(told)[:, 0], cc.score(late).theta.sel(student="me"), atol=1e-4)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("make_up_first", [True, False])
def test_a_level_has_every_finished_test_before_it(tmp_path, prior, make_up_first):
    late, on_time = twins(tmp_path, prior)
    give(on_time, ["BBBB", "AAAA", "ABAB"])
    give(late, ["BBBB", "", "" if make_up_first else "ABAB"])
    late.feedback("me")
    classmate = late.feedback("3")
    late.make_up(2, ["me"])
    sit_by_item(late, "me", "AAAA")
    sit_by_item(late, "me", "ABAB" * make_up_first)
    assert_told_alike(late, on_time)
    assert late.feedback("3") == classmate


@pytest.mark.parametrize("prior", PRIORS[:2])
def test_a_corrected_key_reaches_the_later_levels(tmp_path, prior):
    late, on_time = twins(tmp_path, prior)
    give(late, ["BBBB", "ABAB"])
    late.feedback("me")
    for course in (late, on_time):
        course.rekey({"i0": "B", "i1": "B"})
    give(on_time, ["BBBB", "ABAB"])
    assert_told_alike(late, on_time)


def test_half_a_make_up_changes_no_level_beside_one_that_is_finished(tmp_path):
    course = new_course(tmp_path / "course.db", 0)
    for choices in ("", "", "ABAB"):
        course.open()
        sit(course, "me", choices)
        course.close()
    course.make_up(2)
    sit(course, "me", "AAAB")
    before = course.feedback("me")
    course.make_up(1)
    sit(course, "me", "A")
    course.close()
    assert cc.Course(course.path).feedback("me") == before


@pytest.mark.parametrize("is_last", [True, False])
def test_no_level_moves_by_a_single_answer_of_a_make_up(tmp_path, is_last):
    course = new_course(tmp_path / "course.db", 0, prior="chained")
    for choices in ("ABA" if is_last else "A", "ABAB"):
        course.open()
        sit(course, "me", choices)
        course.close()
    before = course.feedback("me")[-1].estimate
    course.make_up(1)
    sit(course, "me", "A")
    course.close()
    assert_allclose(course.feedback("me")[-1].estimate, before, atol=1e-4)
    course.open()
    sit(course, "me", "ABAB")
    course.redate(3, datetime.date.today() + datetime.timedelta(100))
    assert_allclose(
        course.feedback("me")[-1].estimate.theta, cc.score(course).theta[0, 2], atol=1e-4
    )


def test_levels_follow_a_corrected_date_and_the_key_of_an_unfinished_test(tmp_path):
    course = new_course(tmp_path / "course.db", 0, prior="filtered")
    for date, choices in [("2026-01-05", "BBB"), ("2026-01-12", "ABAB")]:
        course.open(date)
        sit(course, "me", choices)
        course.close()
    key = dict.fromkeys(course.export().query("test == 1")["item"], "B")
    for correct in (lambda: course.rekey(key), lambda: course.redate(2, "2026-09-07")):
        before = course.feedback("me")[-1].estimate.theta
        correct()
        after = course.feedback("me")[-1].estimate.theta
        assert abs(after - before) > 0.01
        assert_allclose(after, cc.score(course).theta[0, 1], atol=1e-4)


def test_a_running_program_and_a_fresh_one_tell_a_student_the_same(tmp_path):
    course, _ = twins(tmp_path, "hierarchical")
    course.open()
    course.close()
    give(course, ["ABAB"])
    course.make_up(1)
    for student in course.students[:5]:
        sit_by_item(course, student, "AAAA")
        assert course.feedback("me") == cc.Course(course.path).feedback("me")


@pytest.mark.parametrize("was_closed", [True, False])
def test_an_opening_that_nobody_used_leaves_no_trace(tmp_path, run, was_closed):
    hasty, patient = (new_course(tmp_path / name) for name in ("hasty.db", "patient.db"))
    for course in (hasty, patient):
        course.open("2026-09-07")
        classmates_sit(course, np.random.default_rng(1))
        course.close()
    hasty.open("2026-12-07")
    if was_closed:
        hasty.close()
    assert "Test 2 is taken back" in run("course", "open", hasty.path, "--undo")[1]
    assert "taken back already" in run("course", "open", hasty.path, "--undo")[1]
    for course in (hasty, patient):
        course.make_up(1, ["me"])
        sit(course, "me", "AAAA")
        course.close()
        course.enrol(["late"])
        assert course.open("2026-09-14") == 2
        sit(course, "me", "ABAB")
    assert hasty.sittings().equals(patient.sittings())
    assert hasty.status().equals(patient.status())
    assert hasty.feedback("me") == patient.feedback("me")


def test_an_opening_that_some_used_keeps_their_answers_and_is_missed_by_nobody(
    tmp_path, run, random
):
    course = new_course(tmp_path / "course.db", tests=3)
    for date in ("2026-09-07", "2026-09-14"):
        course.open(date)
        classmates_sit(course, random)
        course.close()
    course.open("2026-09-15")
    sit(course, "1", "AAAA")
    sit(course, "2", "AB")
    course.close()
    course.enrol(["late"])
    assert "answers of 2 students stay" in run("course", "open", course.path, "--undo")[1]
    assert set(course.sittings().query("test == 3").state) == {"finished", "not open yet"}
    assert cc.settings(cc.class_summary(course))["gain_tests"] == [1, 2]
    assert (
        "Test 3 is not open yet" in run("course", "report", course.path, "-o", tmp_path / "out")[1]
    )
    for mistake in (course.undo_open, lambda: course.make_up(3, ["me"])):
        with pytest.raises(cc.InputError, match=r"taken back already|not open yet"):
            mistake()
    assert (course.open("2026-09-21"), course.status().date.iloc[-1]) == (3, "2026-09-21")
    assert (course.next_item("1"), course.next_item("2").position) == (None, 3)
    assert cc.class_summary(course).being_given.sel(given=3)
    course.close()
    assert course.sittings().set_index(["test", "student"]).state[3, "late"] == "missed"


def test_a_make_up_is_taken_back_while_the_test_stays_open(tmp_path):
    course = new_course(tmp_path / "course.db")
    course.open()
    course.close()
    course.open()
    course.make_up(1)
    with pytest.raises(cc.InputError, match="A make-up is open"):
        course.undo_open()
    assert course.undo_open(1) == 1
    assert course.status().open.tolist() == [False, True]
    with pytest.raises(cc.InputError, match="No make-up of test 2"):
        course.undo_open(2)
    classmates_sit(course, np.random.default_rng(1))
    with pytest.raises(cc.InputError, match="it has been given"):
        course.undo_open()
