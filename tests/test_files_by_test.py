"""A file for each test, or one wide file: reading them, and matching their students."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import chaincat_bayes as cc
from chaincat_bayes.data.composition import Composition

PRE = "id,section,Q1,Q2,Q3\n007,A,1,0,\nann,A,0,0,1\nbo,B,1,1,0\n"
POST = "id,section,Q1,Q2,Q3\n007,A,1,1,1\nann,A,0,1,1\ncy,B,1,0,0\n"


@pytest.fixture
def files(tmp_path):
    def files(**texts):
        for name, text in texts.items():
            (tmp_path / f"fci_{name}.csv").write_text(text)
        return [tmp_path / f"fci_{name}.csv" for name in texts]

    return files


def answers_of(log):
    asked, right = log.stacked()
    return {
        (log.students[student], log.tests[test], log.items[asked[student, test, place]]): mark
        for (student, test, place), mark in np.ndenumerate(right)
        if asked[student, test, place] >= 0
    }


def notes_of(log):
    return " ".join(log.notes())


@given(st.integers(0, 999), st.integers(2, 4))
def test_every_layout_gives_the_same_answers(seed, tests):
    random = np.random.default_rng(seed)
    cells = pd.MultiIndex.from_product(
        [list("abcdef"), map(str, range(1, tests + 1)), ["Q1", "Q2", "Q3"]]
    )
    long = cells.to_frame(index=False, name=["student", "test", "item"])
    long["response"] = random.integers(0, 2, len(long))
    long = long[(random.random(len(long)) < 0.7) | (long.student == "a")]
    wide = long.pivot(index=["student", "test"], columns="item", values="response").reset_index()
    by_test = [rows.drop(columns="test").reset_index(drop=True) for _, rows in wide.groupby("test")]
    mixed = [
        long[long.test == "1"].reset_index(drop=True),
        cc.read_responses(by_test[1]),
        *by_test[2:],
    ]
    expected = long.set_index(["student", "test", "item"]).response.to_dict()
    for source in (wide[::-1].reset_index(drop=True), by_test, mixed):
        assert answers_of(cc.read_log(source)) == expected


def test_students_are_matched_and_counted(files):
    log = cc.read_log(files(pre=PRE, post=POST))
    assert (log.tests, log.students) == (("pre", "post"), ("007", "ann", "bo", "cy"))
    assert log.classes == ("A", "A", "B", "B")
    assert "2 sat both tests, 2 sat one (1 only test pre, 1 only test post)" in notes_of(log)
    log = cc.read_log(files(week1=PRE, week2=POST, week10="id,Q1\n007,1\n"))
    assert "1 sat all the tests, 1 sat some, 2 sat one" in notes_of(log)


def test_ids_that_are_typed_another_way_are_one_student(files):
    clean = answers_of(cc.read_log(files(pre=PRE, post=POST)))
    retyped = (
        POST.replace("007", "7")
        .replace("ann", "A NN")
        .replace("id,section,Q1", "Student ID,Section,q1")
    )
    log = cc.read_log(files(pre=PRE, post=retyped))
    assert (answers_of(log), log.classes) == (clean, ("A", "A", "B", "B"))
    assert "taken as one student, in 2 cases: 007 and 7, ann and A NN" in notes_of(log)


def test_items_and_sections_that_are_typed_another_way_are_the_same(files):
    clean = cc.read_log(files(pre=PRE.replace(",A,", ",1,"), post=POST.replace(",A,", ",1,")))
    retyped = POST.replace(",A,", ",01,").replace("Q", "Q0") + "cy,B,1,0,0\n"
    log = cc.read_log(files(pre=PRE.replace(",A,", ",1,"), post=retyped))
    assert (answers_of(log), log.classes) == (answers_of(clean), ("1", "1", "B", "B"))


def test_sections_are_found_beside_a_course_and_may_have_a_roster():
    table = study(**{"class": "PHYS101", "Section Number": [1, 2] * 10})
    methods = pd.DataFrame({"section number": [2, 1], "method": ["new", "old"]})
    log = cc.read_log(table, roster=methods)
    assert (log.classes, list(log.background.method)) == (("1", "2") * 5, ["old", "new"] * 5)


def test_alike_ids_in_one_test_are_never_merged(files):
    log = cc.read_log(files(pre=PRE + "7,B,0,0,0\n", post=POST))
    assert len(log.students) == 5
    assert "kept apart, as they sat the same test, in 1 case: 007 and 7" in notes_of(log)
    with pytest.raises(
        cc.InputError, match=r"ann and Ann \(row 5 of test pre\) differ only in case"
    ):
        cc.read_log(files(pre=PRE + "Ann,B,0,0,0\n", post=POST))


def test_one_key_serves_forms_with_different_items(files):
    sources = files(pre="id,Q1,Q2\na,B,\nb,C,A\n", post="id,Q2,Q3\na,A,D\nb,,\n")
    found = answers_of(cc.read_log(sources, key={"Q1": "B", "Q2": "A", "Q3": "C"}, blank="wrong"))
    assert found == {
        **{
            ("a", "pre", "Q1"): 1,
            ("a", "pre", "Q2"): 0,
            ("b", "pre", "Q1"): 0,
            ("b", "pre", "Q2"): 1,
        },
        **{("a", "post", "Q2"): 1, ("a", "post", "Q3"): 0},
    }
    (wide,) = files(both="id,test,Q1,Q2\na,pre,1,\na,post,,1\n")
    assert len(answers_of(cc.read_log(wide, blank="wrong"))) == 2


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"post": POST, "pre": PRE}, "their names suggest pre, post"),
        (
            {"a_pre": PRE, "a_post": POST, "b_pre": PRE, "b_post": POST},
            "join those into one for each",
        ),
        ({"a1": PRE, "a2": POST, "b1": "id,Q1\nz,1\n"}, "nobody who sat a1, a2 sat b1"),
        (
            {"pre": "id,email,Q1\n1,a,1\n2,b,0\n", "post": "id,email,Q1\n1,b,1\n2,a,0\n"},
            "row numbers",
        ),
        ({"pre": PRE, "post": POST + "ann,A,1,1,1\n"}, r"post.csv: student ann has rows 3, 5"),
        (
            {"pre": PRE, "post": POST.replace("0,1,1", "0,9,1")},
            "post.csv: column Q2 holds 9 in row 3",
        ),
        ({"pre": "Q1,Q2\n1,0\n", "post": "Q1,Q2\n1,1\n"}, "no column of ids"),
        ({"pre": PRE, "post": "id,test,Q1\na,1,1\na,2,0\n"}, "holds several tests"),
        ({"pre": PRE, "post": "id,Q1\nann,\n"}, "post.csv: none of its columns"),
    ],
)
def test_unclear_files_are_refused(files, texts, message):
    with pytest.raises(cc.InputError, match=message):
        cc.read_log(files(**texts))


def study(students=10, **columns):
    """A wide pre-post table. Each column lists its values at the pre-test, then at the post-test."""
    ids = [f"s{k}" for k in range(students)]
    tests = ["pre"] * students + ["post"] * students
    return pd.DataFrame({"id": ids * 2, "test": tests, "Q1": 1, "Q2": 0, **columns})


def test_a_value_that_changes_or_is_missing_has_a_stated_outcome():
    pre = ["x", "x", "x", "X", "y", "y", "y", "y", "", "NA"]
    post = ["y", "x", "", "x", "y", "y", "y", "y", "y", ""]
    students = Composition.of(cc.read_log(study(method=pre + post)[::-1]), "Method")
    assert [students.cohorts[k].lower() for k in students.cohort][::-1] == [
        *"xxxxyyyyy",
        "(not given)",
    ]
    assert (students.cohorts[0], len(students.compared)) == ("y", 2)
    assert "its first value counts, for 1 student: s0" in students.remarks[0]
    assert "counts as (not given), for 1 student: s9" in students.remarks[1]


def test_a_column_that_changes_for_many_is_no_class():
    shuffled = [*"AAAAABBBBB", *"ABABABABAB"]
    with pytest.raises(cc.InputError, match="class changes between tests for 4 students"):
        cc.read_log(study(**{"class": shuffled}))
    assert not cc.read_log(study(**{"class": shuffled}), ignore_columns=["class"]).classes
    assert "section changes for the same student, so it is no class" in notes_of(
        cc.read_log(study(section=shuffled))
    )
    assert cc.read_log(study(room=shuffled[:10] * 2), class_column="room").classes == (
        *"AAAAABBBBB",
    )


def test_a_roster_adds_columns_and_overrules_the_answers(files):
    roster = pd.DataFrame(
        {"ID": [7, "ANN", "bo", "zed"], "Section": ["C", "", "B", "D"], "sex": [*"fmfm"]}
    )
    log = cc.read_log(files(pre=PRE, post=POST), roster=roster)
    assert log.classes == ("C", "A", "B", "B")
    assert list(log.background.sex) == ["f", "m", "f", ""]
    assert "The roster lacks 1 student: cy." in notes_of(log)
    assert "overrules the answers' for 1 student: 007." in notes_of(log)
    with pytest.raises(cc.InputError, match="none of its ids"):
        cc.read_log(log, roster=roster[3:].reset_index(drop=True))


def test_covariates_are_numbers_or_categories():
    gpa = [2.0, 2.2, 2.4, 2.6, 2.8, 3.0, 3.2, 3.4, 3.6, None]
    log = cc.read_log(study(gpa=gpa * 2, school=[1, 2, 3, 1, 1] * 4))
    covariates = Composition.of(log, adjust=["gpa", "school"]).covariates
    assert list(covariates) == ["gpa", "gpa: (not given)", "school: 2", "school: 3"]
    assert_allclose(covariates.gpa, [*(np.arange(9) - 4) / 7.5**0.5, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "teacher"}, "columns about students are method, school, year, gpa"),
        ({"by": "year"}, "needs two cohorts"),
        ({"by": "method", "reference": "z"}, "must be one of 0, 1"),
        ({"reference": "x"}, "give that too"),
        ({"by": "method", "adjust": "school"}, "method follows from their school"),
        ({"adjust": "gpa"}, "holds numbers, but 'high' for student s9"),
    ],
)
def test_cohorts_that_cannot_be_compared_are_refused(options, message):
    table = study(
        method=[0, 1] * 10, school=[*"abcdababab"] * 2, year=1, gpa=[*range(9), "high"] * 2
    )
    with pytest.raises(cc.InputError, match=message):
        cc.track(table, **options)


def test_excluded_items_are_skipped_with_a_note(files, standin):
    sources = files(pre=PRE, post=POST)
    scores = cc.score(sources, standin, exclude=["q1"])
    without = [pd.read_csv(source, dtype=str).drop(columns="Q1") for source in sources]
    assert_allclose(scores.theta, cc.score(without, standin).theta)
    assert "Skipped, as asked: Q1." in cc.settings(scores)["notes"]
    with pytest.raises(cc.InputError, match="no item Q9 to exclude"):
        cc.read_log(sources, exclude="Q9")
