"""The stored course."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from plain import chance, exact_posterior, random_bank

import chaincat_bayes as cc
from chaincat_bayes.course.feedback import level_of
from chaincat_bayes.store.record import Record

BANK = random_bank(1, 20, groups=2)
QUESTIONS = pd.DataFrame({"item": BANK.items, "key": "A"})


@pytest.fixture
def make(tmp_path):
    def make(name="course.db", questions=QUESTIONS, students="abc", **design):
        course = cc.Course.create(
            tmp_path / name, BANK, questions, seed=1, **{"length": 4} | design
        )
        course.enrol(list(students))
        return course

    return make


def sit(course, student, choices="ABABABABAB"):
    asked = []
    for choice in choices:
        if due := course.next_item(student):
            course.answer(student, due, choice)
            asked.append(due.item)
    return asked


def query(course, statement):
    with closing(sqlite3.connect(course.path)) as file:
        return file.execute(statement).fetchall()


@pytest.mark.parametrize(
    "design",
    [
        {"prior": "filtered", "cool_down": 1, "selection": "variance"},
        {"prior": "chained", "target_sd": 0.3, "length": 8, "best_of": 2},
        {"prior": "hierarchical", "balance": True, "max_exposure": "auto"},
        {"prior": "hierarchical", "selection": "weighted-information"},
    ],
)
def test_a_course_with_absences_repeats_the_simulator(make, design):
    design = {"length": 4, "tests": 4, "max_exposure": "none"} | design
    simulated = cc.simulate(BANK, students=6, absence=0.2, seed=1, keep_log=True, **design)
    course = make(students="123456", **design)
    for test, rows in cc.simulated_log(simulated).groupby("test"):
        course.open(f"2026-09-{7 * test:02}")
        for row in rows.sort_values("position").itertuples():  # the students take turns
            due = course.next_item(row.student)
            assert (
                due
                == cc.Course(course.path).next_item(row.student)
                == (test, row.position, row.item)
            )
            course.answer(row.student, due, "BA"[row.response])
        assert not any(course.next_item(student) for student in set(rows.student))
        course.close()
    assert_allclose(cc.score(course).theta, simulated.theta[0], atol=1e-6)


def test_a_new_course_is_capped_under_any_prior(make):
    assert make("1.db", prior="chained").design.max_exposure == 2
    assert make("2.db").design.max_exposure == 3
    assert cc.Course(make("3.db", max_exposure="none").path).design.max_exposure is None


def test_a_sitting_that_was_clicked_through_counts_as_missed(make, monkeypatch):
    course, seconds = make(students="abcdef"), [0]
    monkeypatch.setattr(Record, "_now", lambda _: str(np.datetime64(seconds[0], "s")))
    for test in range(3):
        course.open(f"2026-09-0{test + 1}")
        for student in course.students:
            for choice in "ABAA":
                seconds[0] += 2 if (student, test) == ("b", 1) else 40
                sit(course, student, choice)
        course.close()
    summary = cc.class_summary(course)
    assert summary["flags"].values.tolist() == ["", "rushed test 2", "", "", "", ""]
    assert [result.sat for result in course.feedback("b")] == [True, False, True]
    exported = course.export()
    assert len(exported) == 72
    assert_allclose(cc.score(exported, BANK).theta, cc.score(course).theta)
    stepper = cc.Stepper(BANK, log=exported[exported.test < 3], student="b", length=4)
    for row in exported.query("student == 'b' and test == 3").itertuples():
        assert stepper.next_item() == row.item
        stepper.answer(row.response)
    assert_allclose(stepper.estimate(), course.feedback("b")[-1].estimate, atol=1e-3)


def test_a_repeated_or_stale_submit_changes_nothing(make):
    course = make()
    course.open()
    first = course.next_item("a")
    course.answer("a", first, "a")
    course.answer("a", first, "A")
    with pytest.warns(UserWarning, match="keeps the answer A of a; B is not recorded"):
        course.answer("a", first, "B")
    second = course.next_item("a")
    with pytest.raises(cc.InputError, match="one of A, B, C, D, E"):
        course.answer("a", second, "AB")
    with pytest.raises(cc.InputError, match="not open"):
        course.answer("a", second._replace(position=3), "A")
    course.close()
    with pytest.raises(cc.InputError, match="not open"):
        course.answer("a", second, "A")
    assert course.export()[["position", "choice", "response"]].values.tolist() == [[1, "A", 1]]
    assert course.status().iloc[0, 2:].tolist() == [False, 0, 1, 2]


def test_classmates_change_neither_items_nor_feedback_within_a_test(make):
    together, alone = make("1.db"), make("2.db")
    for course in (together, alone):
        course.open()
        sit(course, "b")
        course.close()
        course.open()
    sit(together, "b", "AAAA")
    sit(together, "c", "AAAA")
    assert sit(together, "a") == sit(alone, "a")
    assert together.feedback("a") == alone.feedback("a")


def test_feedback_is_the_forecast_given_the_students_answers_and_waits_for_the_end(make):
    course = make()
    course.open()
    items = sit(course, "a", "AAB")
    assert course.feedback("a") == []
    items += sit(course, "a", "A")
    exact = exact_posterior(BANK, [BANK.items.index(item) for item in items], [1, 1, 0, 1], 0, 1)
    assert_allclose(course.feedback("a")[0].estimate, exact, atol=1e-3)
    course.set_thresholds([5, 6, 7])
    assert course.feedback("a")[0].level == "Beginning"
    sit(course, "b", "A")
    course.close()
    assert course.feedback("b") == []  # it would tell whether that one answer was right


def test_an_unfinished_make_up_changes_nothing_that_its_student_sees(make):
    """Their later test repeats its questions, so a memory of the make-up would show there."""
    seen = []
    for choice in "AB":
        course = make(f"{choice}.db", max_exposure="none")
        course.open()
        sit(course, "a", "AB")
        course.close()
        course.open()
        later = sit(course, "a")
        course.close()
        course.make_up(1, ["a"])
        assert sit(course, "a", choice)[0] in later
        course.close()
        seen.append(course.feedback("a"))
    assert seen[0] == seen[1]
    assert [result.test for result in seen[0]] == [2]
    course.make_up(1, ["a"])
    sit(course, "a")
    assert course.feedback("a")[1].estimate.theta < seen[0][0].estimate.theta  # once it is finished


def test_a_withdrawn_student_leaves_the_counts_and_can_come_back(make):
    course = make()
    course.open()
    sit(course, "a")
    sit(course, "b", "AA")
    old = course.links("http://x").set_index("student").link
    course.withdraw("b")
    course.withdraw("c")
    assert course.students == ("a",)
    assert course.links("http://x").values.tolist() == [["a", old["a"]]]
    assert course.status().iloc[0, 3:].tolist() == [1, 0, 0]
    assert list(cc.class_summary(course).student) == ["a"]
    assert cc.read_log(course).students == ("a", "b")  # a study keeps its leavers
    assert len(course.export()) == 6
    with pytest.raises(cc.InputError, match="b has withdrawn"):
        course.next_item("b")
    with pytest.warns(UserWarning, match="still withdrawn: b, c"):
        assert course.enrol(list("abcd")) == ["d"]
    course.reinstate("b")
    assert course.links("http://x").set_index("student").link["b"] != old["b"]
    assert course.next_item("b").position == 3
    course.close()
    course.open()
    assert len(sit(course, "d")) == 4


def test_a_corrected_id_keeps_its_link_and_answers(make):
    course = make(students=["0O7", "008"])
    course.open()
    sit(course, "0O7")
    link, results = course.links("http://x").link[0], course.feedback("0O7")
    for wrong, cause in [("8", "has a student 008 already"), (" ", "cannot be an id")]:
        with pytest.raises(cc.InputError, match=cause):
            course.rename("0O7", wrong)
    course.rename("0O7", "007")
    assert course.links("http://x").iloc[0].tolist() == ["007", link]
    assert course.feedback("007") == results
    assert set(course.export().student) == {"007"}


@pytest.mark.parametrize(
    ("theta", "sd", "level"),
    [
        (0.5, 0.3, "Proficient"),
        (1.05, 0.3, "Uncertain: between Proficient and Advanced"),
        (0, 5, "Uncertain: between Beginning and Advanced"),
    ],
)
def test_a_level_that_the_data_cannot_support_is_uncertain(theta, sd, level):
    assert level_of(cc.Estimate(theta, sd, np.nan, np.nan), [-1, 0, 1]) == level


def test_make_ups_late_joiners_and_rekeying_rescore_but_keep_the_forecasts(make):
    course = make(max_exposure=1, tests=3)
    course.open()
    first = sit(course, "a") + sit(course, "b", "A")
    course.close()
    course.open()
    course.enrol(["late"])
    later = sit(course, "late") + sit(course, "b")
    course.close()
    frozen, before = query(course, "SELECT * FROM forecasts"), cc.score(course)

    course.make_up(1, ["b", "late"])
    assert course.next_item("c") is None
    assert course.next_item("b").position == 2
    assert not set(sit(course, "late")) & set(later[:4])
    assert not set(sit(course, "b")) & set(later[4:])
    course.close()
    made_up = cc.score(course)
    assert made_up.answers.sel(test=1).values.tolist() == [4, 4, 0, 4]
    assert course.rekey({first[0]: "B", "i19": "A"}) == {
        first[0]: (course.export()["item"] == first[0]).sum()
    }
    assert cc.score(course).theta[0, 0] < made_up.theta[0, 0] != before.theta[0, 0]
    assert query(course, "SELECT * FROM forecasts") == frozen
    exported = cc.score(course.export(), BANK)
    assert_allclose(exported.theta, cc.score(course).theta.sel(student=exported.student), atol=1e-6)


def test_the_record_is_append_only_and_a_newer_file_is_refused(make):
    course = make()
    course.open()
    sit(course, "a")
    for statement in (
        "DELETE FROM answers",
        "UPDATE shown SET item = 0",
        "UPDATE forecasts SET mean = 1",
    ):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            query(course, statement)
    with pytest.raises(cc.InputError, match="File exists"):
        make()
    assert len(course.export()) == 4
    query(course, "PRAGMA user_version = 99")
    for read in (cc.Course, cc.read_log):
        with pytest.raises(cc.InputError, match=r"format version 99.*Upgrade"):
            read(course.path)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"key": "F"}, "labelled A, B, C, D, E"),
        ({"choices": "1|2|3", "key": "2"}, "labelled A, B, C"),
        ({"choices": "P(A|B)|P(A)"}, "seems to hold a"),
        ({"choices": "only"}, "2 to 26 choices"),
        ({"image": __file__}, "not a PNG"),
        ({"item": [*BANK.items[1:], "other"]}, "no row for the bank's i0"),
    ],
)
def test_bad_questions_leave_no_file(make, tmp_path, columns, message):
    with pytest.raises(cc.InputError, match=message):
        make(questions=QUESTIONS.assign(**columns))
    assert not list(tmp_path.iterdir())


def test_questions_as_instructors_write_them(make, tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "figure.png")
    table = QUESTIONS.assign(Question="Why?", A="yes", B="no", C="", key="No", image="figure.png")
    table.to_csv(tmp_path / "questions.csv", sep=";", index=False)
    course = make(questions=tmp_path / "questions.csv")
    assert course.question("i0")[:2] == ("Why?", {"A": "yes", "B": "no"})
    assert course.question("i0").image == (tmp_path / "figure.png").read_bytes()
    assert query(course, "SELECT DISTINCT labels FROM keys") == [("B",)]
    numbered = make("2.db", QUESTIONS.assign(key="2|3", choices=4))
    assert list(numbered.question("i0").choices) == ["1", "2", "3", "4"]


def test_an_instructors_week_on_the_command_line(run, tmp_path, standin):
    file, out = tmp_path / "course.db", tmp_path / "out"
    pd.DataFrame({"item": standin.items, "key": "A"}).to_csv(
        tmp_path / "questions.csv", index=False
    )
    (tmp_path / "roster.csv").write_text(
        "Student ID;Email\n007;a@example.edu\n=1+1;b@example.edu\n"
    )
    _, printed = run(
        "course", "new", file, "--bank", "fci-standin", "--questions", tmp_path / "questions.csv"
    )
    assert "scores will mean nothing" in printed
    assert "2 new students" in run("course", "enrol", file, tmp_path / "roster.csv")[1]
    assert "0 new students" in run("course", "enrol", file, tmp_path / "roster.csv")[1]
    assert run("course", "report", file, "-o", out)[0] == 2
    for week in (1, 2):
        assert f"Test {week} of 9 is open" in run("course", "open", file)[1]
        assert "still open" in run("course", "open", file)[1]
        sit(cc.Course(file), "007", "ABBAA")
        run("course", "close", file)
    for words in (["links", "--base-url", "https://x.example/t/"], ["export"], ["report"]):
        assert run("course", *words, file, "-o", out)[0] == 0
    links = pd.read_csv(out / "links.csv", dtype=str)
    assert (list(links), list(links.student)) == (["student", "link", "Email"], ["007", "'=1+1"])
    assert links.link.str.fullmatch(r"https://x\.example/t/s/[\w-]{32}").all()
    assert "<h2>Topics</h2>" in (out / "report.html").read_text()
    assert run("score", file, "-o", tmp_path / "scores")[0] == 0
    as_of, hindsight = (pd.read_csv(folder / "scores.csv") for folder in (tmp_path / "scores", out))
    assert_allclose(as_of.theta, cc.score(file).theta.values.ravel(), atol=1e-6)
    assert_allclose(hindsight.theta[1], cc.score(file, drift_sd=1).theta[0, 1], atol=0.03)
    assert cc.rank_priors(file).sizes["student"] == 2


def test_a_make_up_waits_for_the_test_under_way(make):
    course = make()
    course.open()
    sit(course, "b")
    course.close()
    course.open()
    due = course.next_item("a")
    course.make_up(1, ["a"])
    course.answer("a", due, "A")
    assert [course.next_item("a").test for _ in sit(course, "a", "AAA")][-1] == 1
    with pytest.raises(cc.InputError, match="finished already by b"):
        course.make_up(1, ["b"])


def test_opening_a_test_changes_no_result_and_mistakes_can_be_mended(make):
    course = make()
    for date in ("2026-09-07", "2026-09-14"):
        course.open(date)
        sit(course, "a")
        course.close()
    before = cc.score(course).theta
    with pytest.raises(cc.InputError, match="Check the year"):
        course.open("2962-09-21")
    course.open("2026-12-21")
    assert_allclose(cc.score(course).theta, before)
    course.redate(3, "2026-09-21")
    assert course.status().date.iloc[-1] == "2026-09-21"
    with pytest.warns(UserWarning, match="columns Notes are not used"):
        course.reword(QUESTIONS.assign(**{"Question Text": "Why?", "Notes": "x"}))
    assert course.question("i3").text == "Why?"


def test_a_second_roster_adds_to_the_first(make):
    course = make(students="x")
    course.enrol(pd.DataFrame({"student": ["007"], "email": "a@example.edu"}))
    course.enrol(pd.DataFrame({"student": ["007"], "section": "S1"}))
    assert course.links("http://x").iloc[1, 2:].tolist() == ["a@example.edu", "S1"]
    with pytest.raises(cc.InputError, match="007, 7 differ only"):
        course.enrol([7])


def test_links_keep_every_roster_column_as_text(make, run, tmp_path):
    course = make(students="x")
    roster = "student,id,Link,=2+2\nJosé,007,y,z\n"
    (tmp_path / "roster.csv").write_text(roster, "utf-8")
    run("course", "enrol", course.path, tmp_path / "roster.csv", "--student-column", "id")
    assert run("course", "links", course.path, "--base-url", "http://x", "-o", tmp_path)[0] == 0
    heading, _, row = (tmp_path / "links.csv").read_text("utf-8").splitlines()
    assert heading == "\ufeffstudent,link,student in the roster,Link in the roster,'=2+2"
    assert row.startswith("007,http://x/s/")
    assert row.endswith(",José,y,z")


def test_the_class_summary_has_the_gain_and_finds_the_weak_group(make, random):
    course = make(students=map(str, range(60)), tests=2, length=10, balance=True)
    theta = random.normal(-0.5, 0.8, (60, 1)) + np.array([0, 1])
    handicap = 0.9 * (np.array(BANK.groups) == "g1") - 0.45
    for test in range(2):
        course.open()
        for student, own in enumerate(theta[:, test]):
            while due := course.next_item(student):
                right = random.random() < chance(BANK, own - handicap)[BANK.items.index(due.item)]
                course.answer(student, due, "A" if right else "B")
        course.close()
    summary = cc.class_summary(course)
    assert abs(summary.gain_theta - 1) < 2.5 * summary.gain_sd < 0.35
    assert_allclose(summary.gain_theta, summary.theta.diff("test").mean())
    assert_allclose(summary.gain_upper - summary.gain_theta, 1.645 * summary.gain_sd, rtol=1e-3)

    assert summary.topic_standing_below_bank.to_series().to_dict() == {"g0": False, "g1": True}
    rows = course.export()
    assert list(cc.read_log(course).details.choice) == list(rows.choice)
