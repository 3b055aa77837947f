"""Files that users stored must open whole in every later release. Never remake these fixtures."""

import datetime
import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import chaincat_bayes as cc

FORMAT_1 = Path(__file__).parent / "files/format1"
FORMAT_2 = Path(__file__).parent / "files/format2"
FORMAT_3 = Path(__file__).parent / "files/format3"
FORMAT_4 = Path(__file__).parent / "files/format4"
FORMAT_5 = Path(__file__).parent / "files/format5"
FORMAT_6 = Path(__file__).parent / "files/format6"
FORMAT_7 = Path(__file__).parent / "files/format7"
FORMAT_8 = Path(__file__).parent / "files/format8"
FORMAT_9 = Path(__file__).parent / "files/format9"
FORMAT_10 = Path(__file__).parent / "files/format10"
FORMAT_11 = Path(__file__).parent / "files/format11"
FIRST_RESULTS = Path(__file__).parent / "files/results_0.1.0"


def test_a_calibration_of_format_1(tmp_path):
    fit, table = cc.load(FORMAT_1 / "calibration.nc"), cc.read_bank(FORMAT_1 / "bank.csv")
    bank = cc.read_bank(FORMAT_1 / "calibration.nc")
    assert bank.items == table.items == tuple(fit["posterior"]["item"].values)
    assert_allclose([bank.a, bank.b], [table.a, table.b], rtol=1e-6)
    cc.write_report(fit, tmp_path / "report.html")
    assert cc.check(fit).findings.values[0] in (tmp_path / "report.html").read_text()


def test_a_course_of_format_1_scores_as_it_did_and_resumes(tmp_path):
    with cc.Course(shutil.copy(FORMAT_1 / "course.db", tmp_path)) as course:
        stored = cc.load(FORMAT_1 / "scores.nc")
        as_released = cc.score(course, memory=False, departures=0).theta
        # Exact integration gives these, from which the stored scores are up to 0.02.
        assert_allclose(stored.theta, [[0.784, 1.253], [-0.559, -0.472]], atol=0.025)
        assert_allclose(as_released[:, 1], [1.253, -0.472], atol=0.01)
        assert_allclose(as_released[:, 0], [0.784, -0.559], atol=0.015)
        assert course.design.max_exposure is None
        exported = pd.read_csv(FORMAT_1 / "log.csv", dtype={"student": str})
        assert course.export().values.tolist() == exported.values.tolist()
        due = course.next_item("007")
        assert (due.test, due.position) == (2, 2)
        course.answer("007", due, "A")
        assert course.next_item("007").position == 3
        assert course.feedback("008")[0].sat


def test_a_course_of_format_2_shows_what_it_did_and_resumes(tmp_path):
    """It has a repeat in a finished test, a rushed sitting, and a test under way."""
    course = cc.Course(shutil.copy(FORMAT_2 / "course.db", tmp_path))
    exported = pd.read_csv(FORMAT_2 / "log.csv", dtype={"student": str})
    assert course.export().values.tolist() == exported.values.tolist()
    for student, shown in pd.read_csv(FORMAT_2 / "feedback.csv", dtype={"student": str}).groupby(
        "student"
    ):
        results = course.feedback(student)
        assert [result.sat for result in results] == shown.sat.tolist()
        first, *later = [result.estimate.theta for result in results] - shown.theta.to_numpy()
        assert abs(first) < 1e-3
        assert_allclose(later, 0, atol=5e-3)  # it approximated a repeat's chance in another way
    due = course.next_item("001")
    assert (due.test, due.position) == (3, 2)
    course.answer("001", due, "A")
    assert course.next_item("001").position == 3


def test_a_course_of_format_3_keeps_its_pilot_answers_and_resumes(tmp_path):
    course = cc.Course(shutil.copy(FORMAT_3 / "course.db", tmp_path))
    exported = pd.read_csv(FORMAT_3 / "log_with_pilot.csv", dtype={"student": str})
    assert course.export(pilot=True).values.tolist() == exported.values.tolist()
    assert course.pilots == ("P1", "P2")
    while due := course.next_item("001"):
        course.answer("001", due, "A")
    second = course.export(pilot=True).query("student == '001' and test == 2")
    assert (len(second), second["item"].isin(course.pilots).sum()) == (4, 1)


def test_a_course_of_format_4_keeps_who_joined_and_withdrew_and_resumes(tmp_path):
    course = cc.Course(shutil.copy(FORMAT_4 / "course.db", tmp_path))
    stored = pd.read_csv(FORMAT_4 / "sittings.csv", dtype={"student": str})
    assert course.sittings().values.tolist() == stored.values.tolist()
    assert "003" in set(course.export().student) - set(course.students)
    assert course.next_item("002")[:2] == (1, 2)  # their make-up, and not test 2


def test_an_older_course_learns_who_joined_late(tmp_path):
    course = cc.Course(shutil.copy(FORMAT_2 / "course.db", tmp_path))
    assert "not enrolled" not in set(course.sittings().state)
    course.enrol(["late"])
    assert course.sittings().query("student == 'late'").state.tolist() == [
        *["not enrolled"] * 2,
        "not started",
    ]


def test_a_course_of_format_5_keeps_its_make_up_ended_link_and_undone_opening(tmp_path):
    course = cc.Course(shutil.copy(FORMAT_5 / "course.db", tmp_path))
    stored = pd.read_csv(FORMAT_5 / "sittings.csv", dtype={"student": str}, keep_default_na=False)
    assert course.sittings().values.tolist() == stored.values.tolist()
    told = [result.estimate.theta for result in course.feedback("002")]
    assert_allclose(told, cc.score(course).theta.sel(student="002")[:2], atol=1e-4)
    with course.file.reading() as record:
        ended = (FORMAT_5 / "ended_link.txt").read_text().strip()
        assert record.answers_before_link_ended(ended) == {0: 4, 1: 4}
    assert (course.open("2026-09-21"), course.next_item("001")[:2]) == (3, (3, 2))


def test_a_migrated_course_counts_a_make_up_in_the_later_levels(tmp_path):
    """Its student 002 finishes a make-up of test 1, and then test 2, which was open before."""
    course = cc.Course(shutil.copy(FORMAT_4 / "course.db", tmp_path))
    while due := course.next_item("002"):
        course.answer("002", due, "A")
    with course.file.reading() as record:
        assert record.outdated_forecasts(record.student_with_id("002")) == [1]


def test_each_test_of_format_6_keeps_the_parameters_that_it_was_opened_under(tmp_path):
    """Every difficulty was raised by 1 after test 1. Both tests were answered all right."""
    course = cc.Course(shutil.copy(FORMAT_6 / "course.db", tmp_path))
    with course.file.reading() as record:
        assert [record.version_of(test) for test in (0, 1)] == [0, 1]
        first, second = record.bank(0), record.bank(1)
    assert_allclose(second.b, first.b + 1)
    assert_allclose(course.bank.b, second.b)
    log = course.export().query("student == '001'")
    told = [result.estimate.theta for result in course.feedback("001")]
    by_version = [cc.score(log, bank, prior="independent").theta[0] for bank in (first, second)]
    assert_allclose(told, [by_version[0][0], by_version[1][1]], atol=1e-3)


def test_a_course_of_format_7_keeps_its_banks_errors_and_an_older_one_has_none(tmp_path):
    course = cc.Course(shutil.copy(FORMAT_7 / "course.db", tmp_path / "7.db"))
    assert_allclose(course.bank.errors, cc.read_bank(FORMAT_7 / "bank.csv").errors)
    assert course.next_item("001")[:2] == (1, 2)
    assert cc.Course(shutil.copy(FORMAT_6 / "course.db", tmp_path / "6.db")).bank.errors is None


@pytest.mark.parametrize("folder", [FORMAT_8, FORMAT_9])
def test_a_course_with_topics_keeps_its_starts_its_students_levels_and_its_advice(tmp_path, folder):
    course = cc.Course(shutil.copy(folder / "course.db", tmp_path))
    told = pd.read_csv(folder / "told.csv", dtype={"student": str}, keep_default_na=False)
    assert_allclose([course.feedback(each)[-1].estimate.theta for each in told.student], told.theta)
    assert course.design.starts == {"Waves": 2}
    advice = [" ".join(course.topics_to_work_on(each)) for each in told.student]
    assert set(advice) - {""} == {"Waves"}
    assert folder == FORMAT_8 or advice == told.topics.tolist()  # format 8's was as of a later test


def test_a_course_of_format_10_keeps_what_it_had_learnt_and_goes_on(tmp_path):
    """It had no bank. After test 1, Q13 and Q14 were added and Q3 was retired. Test 3 is open."""
    course = cc.Course(shutil.copy(FORMAT_10 / "course.db", tmp_path))
    told = pd.read_csv(FORMAT_10 / "told.csv")
    results = [course.feedback(each)[-1] for each in told.student]
    assert_allclose([result.estimate.theta for result in results], told.theta)
    assert [result.level for result in results] == told.level.tolist()
    stored = pd.read_csv(FORMAT_10 / "parameters.csv")
    pd.testing.assert_frame_equal(course.parameters()[stored.columns], stored, check_dtype=False)
    while due := course.next_item(0):
        course.answer(0, due, "A")
    course.close()
    assert len(course.feedback(0)) == 3
    bank = cc.read_bank(course.learnt_bank())
    assert (bank.left_out, bank.items[-2:]) == (("Q3",), ("Q13", "Q14"))


def test_a_course_of_format_11_keeps_its_schedule_its_markup_and_its_rosters_ids(tmp_path):
    """The schedule has opened test 1, which one student has finished."""
    course = cc.Course(shutil.copy(FORMAT_11 / "course.db", tmp_path))
    assert course.question("Q1").text == "[html]Which is <b>not</b> 1?"
    assert course.grades("blackboard")["Student ID"].tolist() == ["001", "002"]
    assert course.follow_schedule(datetime.datetime(2027, 1, 11, 15, tzinfo=datetime.UTC)) == [
        "Test 1 has closed.",
        "Test 2 is open until Mon 2027-01-18 08:00.",
    ]
    assert course.grades()["tests_finished"].tolist() == [1, 0]


@pytest.mark.parametrize("name", ["class.nc", "track.nc"])
def test_a_result_of_the_first_release_is_upgraded_whole_and_reported(tmp_path, name):
    result = cc.load(FIRST_RESULTS / name)
    for group in xr.load_datatree(FIRST_RESULTS / name).subtree:
        loaded = result[group.name] if group.name else result
        assert all(values.equals(loaded[key]) for key, values in group.data_vars.items())
    assert "Nobody is left out." in cc.findings(result)[0]
    cc.write_report(result, tmp_path / "report.html")
    assert "Undated" in (tmp_path / "report.html").read_text()
