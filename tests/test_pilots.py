"""Pilot questions in a course, and the bank that they grow."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kstest

import chaincat_bayes as cc
from analyses.linking import situations as made
from chaincat_bayes.course.pilot import booklet_labels

ITEMS = made.some_items(np.random.default_rng(1), 24)
BANK = ITEMS.table()[:20].assign(group=["x", "y"] * 10)
QUESTIONS = pd.DataFrame({"item": ITEMS.names, "key": "A", "group": "Y"})


def new_course(path, students, pilot=QUESTIONS, **design):
    course = cc.Course.create(path, BANK, QUESTIONS[:20], pilot=pilot, seed=1, **design)
    course.enrol(list(range(students)))
    return course


@pytest.mark.parametrize(
    "design", [{"length": 3}, {"prior": "chained", "length": 6, "target_sd": 0.28, "best_of": 2}]
)
def test_a_pilot_question_changes_no_selection_or_score(tmp_path, design):
    both = [new_course(tmp_path / "a", 6, None, **design), new_course(tmp_path / "b", 6, **design)]
    for course in both:
        for test in range(3):
            course.open(f"2026-09-0{test + 1}")
            for student in course.students:
                while due := course.next_item(student):
                    is_right = (int(student) + int(due.item[1:]) + test) % 3
                    course.answer(student, due, "A" if is_right else "B")
            course.close()
    plain, piloted = both
    columns = ["student", "test", "item", "response"]
    pd.testing.assert_frame_equal(plain.export()[columns], piloted.export()[columns])
    assert_allclose(cc.score(plain).theta, cc.score(piloted).theta)
    assert plain.feedback("2") == piloted.feedback("2")

    every = piloted.export(pilot=True)
    pilots = every[every["item"].isin(piloted.pilots)]
    assert len(pilots.drop_duplicates(["student", "test"])) == len(pilots) == 18
    assert not pilots.duplicated(["student", "item"]).any()
    assert np.ptp(pilots["item"].value_counts()) <= 1
    assert pilots.position.nunique() > 2
    assert (every.groupby(["student", "test"]).cumcount() + 1 == every.position).all()


def test_a_pilot_question_is_rekeyed_and_reworded_like_any_other(tmp_path):
    course = new_course(tmp_path / "a", 1, QUESTIONS[20:21], length=2)
    course.open()
    while due := course.next_item("0"):
        course.answer("0", due, "B")
    assert course.rekey({"Q21": "B"}) == {"Q21": 1}
    course.reword(QUESTIONS[20:21].assign(text="Why?"))
    assert course.question("Q21").text == "Why?"
    with pytest.raises(cc.InputError, match="no item Q99"):
        course.reword(QUESTIONS[19:21].assign(item=["Q1", "Q99"]))


def test_pilot_questions_need_their_own_names_and_should_look_like_the_rest(tmp_path):
    for pilot in (QUESTIONS[:20], QUESTIONS[19:]):
        with pytest.raises(cc.InputError, match="names of their own"):
            new_course(tmp_path / "a", 1, pilot)
    assert not list(tmp_path.iterdir())
    with pytest.warns(UserWarning, match="can tell the pilot questions apart"):
        new_course(tmp_path / "a", 1, QUESTIONS[20:].assign(text="Why?"))


def test_a_course_grows_its_bank_and_that_starts_the_next(tmp_path, run, random):
    course = new_course(tmp_path / "first.db", 100, tests=4, length=4)
    made.sit_course(random, course, ITEMS)
    BANK.to_csv(tmp_path / "bank.csv", index=False)
    out = tmp_path / "out"
    status, said = run(
        "calibrate", course.path, "--anchor", tmp_path / "bank.csv", "--seed", 1, "-o", out
    )
    assert status == 0
    assert "too few answers yet to be well known" in said
    assert "dimensions cannot be checked" in said
    grown = pd.read_csv(out / "bank.csv")
    assert_allclose(grown.b[2:20], ITEMS.b[2:20], rtol=1e-6)
    assert (abs(grown.b - ITEMS.b) < 3 * grown.b_sd)[20:].all()
    assert list(grown.group[20:]) == ["y"] * 4
    chosen = pd.read_csv(out / "options.csv").query("item == 'Q21'")
    assert (chosen.students.sum(), list(chosen.option[chosen.right])) == (100, ["A"])

    following = cc.Course.create(tmp_path / "next.db", out / "bank.csv", QUESTIONS, balance=True)
    assert (len(following.bank), following.open()) == (24, 1)


@pytest.mark.parametrize(
    ("pilots", "numbers"),
    [(["Q9", "Q7"], "97"), (["PilotA", "PilotB"], "45"), (["new1", "new2"], "45")],
)
def test_in_a_booklet_pilot_questions_are_numbered_like_the_rest(pilots, numbers):
    assert "".join(booklet_labels(["Q1", "Q2", "Q3"], pilots).values()) == "123" + numbers


@pytest.mark.parametrize(
    ("scored", "labels"),
    [
        (["K1", "K2", "D1"], ["K1", "K2", "D1", "K3", "D2"]),
        (["1.1", "1.2", "2.1"], ["1.1", "1.2", "2.1", "1.3", "2.2"]),
        (["ramp", "ball", "cart"], list("12345")),
    ],
)
def test_no_name_gives_a_pilot_question_away_on_the_page(tmp_path, scored, labels):
    questions = pd.DataFrame({"item": [*scored, "pilot1", "pilot2"], "key": "A"})
    with pytest.warns(UserWarning, match="number the questions as the page does: .*pilot2 is"):
        course = cc.Course.create(
            tmp_path / "a", cc.Bank(scored, 1, 0), questions, pilot=questions, length=1, tests=1
        )
    course.preview(tmp_path / "preview.html")
    shown = re.findall(r"Find question (\S+) in", (tmp_path / "preview.html").read_text())
    assert sorted(shown) == sorted(labels)


@pytest.mark.parametrize("target_sd", [0.55, 0.42])
def test_under_a_stopping_rule_each_place_is_as_likely_for_a_pilot(tmp_path, random, target_sd):
    design = {"prior": "independent", "length": 20, "target_sd": target_sd, "tests": 1}
    course = new_course(tmp_path / "a", 120, **design)
    made.sit_course(random, course, ITEMS)
    rows = course.export(pilot=True)
    length = rows.groupby("student").position.transform("max")
    is_pilot = rows["item"].isin(course.pilots)
    assert (is_pilot.sum(), length.nunique() > 3) == (120, True)
    uniform = (rows.position - random.random(len(rows))) / length
    assert kstest(uniform[is_pilot], "uniform").pvalue > 0.01


def test_questions_that_the_bank_lacks_are_named(run, tmp_path):
    BANK.to_csv(tmp_path / "bank.csv", index=False)
    QUESTIONS.to_csv(tmp_path / "all.csv", index=False)
    given = ["--bank", tmp_path / "bank.csv", "--questions", tmp_path / "all.csv"]
    assert (
        "no parameters yet: Q21, Q22, Q23, Q24." in run("course", "new", tmp_path / "a", *given)[1]
    )
    fixed = run("course", "new", tmp_path / "c", *given, "--no-learn-items")
    assert "no such item: Q21, Q22, Q23, Q24." in fixed[1]
    with_pilots = run("course", "new", tmp_path / "b", *given, "--pilot", tmp_path / "all.csv")
    assert "Left out" not in with_pilots[1]
