"""Files that could be misread. Each gives the clean file's result, or a question that leads to it."""

import csv
import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_files_by_test import answers_of

import chaincat_bayes as cc
from chaincat_bayes.data.errors import IN_COMMAND
from chaincat_bayes.fitting.items.routing import were_routed
from chaincat_bayes.inference.models.growth.building import read_growth
from chaincat_bayes.readers.logs.log import read_with_columns
from chaincat_bayes.readers.sample import read_sample

HERE = Path(__file__).parent / "files/misread"
EXPORTS = Path(__file__).parent / "files/exports"
CLEAN = cc.read_responses(HERE / "clean.csv")
TABLE = pd.read_csv(HERE / "clean.csv")
LETTERS = pd.read_csv(HERE / "clean_letters.csv")
KEY = HERE / "key.csv"


def assert_clean(read, clean=CLEAN):
    assert (read.students, read.items) == (clean.students, clean.items)
    assert_array_equal(read.marks, clean.marks)


def advice(read, source, **options):
    """The first thing that a refusal says to say, as keywords."""
    outside = IN_COMMAND.set(True)
    try:
        with pytest.raises(cc.InputError) as refusal:
            read(source, **options)
    finally:
        IN_COMMAND.reset(outside)
    words = shlex.split(re.search(r"(?:--[a-z-]+ (?:'[^']*'|\d+) ?)+", str(refusal.value))[0])
    followed = {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        name = flag[2:].replace("-", "_")
        if name in ("ignore_column", "keep_column", "wrong"):
            followed.setdefault(name + "s" * (name != "wrong"), []).append(value)
        else:
            followed[name] = float(value) if name == "right_from" else value
    return options | followed


def as_advised(read, source, **options):
    return read(source, **advice(read, source, **options))


@pytest.mark.parametrize("counter", ["", "No", "X", "...1", "id"])
@pytest.mark.parametrize("ids", ["AnonID", "Code", "Matrikelnummer"])
def test_a_row_counter_matches_nobody(tmp_path, counter, ids):
    files = [tmp_path / f"{test}.csv" for test in ("pre", "post")]
    for file in files:
        text = (HERE / f"rownames_{file.name}").read_text().replace(",AnonID", f"{counter},{ids}")
        file.write_text(text.replace(",s1", ",9001") if ids == "Matrikelnummer" else text)
    log = as_advised(cc.read_log, files)
    clean = cc.read_log([HERE / f"rownames_clean_{file.name}" for file in files])
    assert_array_equal(log.stacked(), clean.stacked())


def test_row_numbers_need_the_users_word_even_with_nothing_beside_them():
    numbered = TABLE.drop(columns="student")
    with pytest.raises(cc.InputError, match="only counts the rows"):
        cc.read_log([numbered[1:], numbered[2:]])
    assert (
        len(cc.read_log([numbered[1:], numbered[2:]], student_column="(row names)").students) == 23
    )
    with pytest.raises(cc.InputError, match="no ids but"):
        cc.read_log([cc.read_responses(numbered)] * 2)
    roster = pd.DataFrame({"id": range(1, 25), "half": ["x", "y"] * 12})
    with pytest.raises(cc.InputError, match="cannot be matched with a roster"):
        cc.calibrate(numbered, roster=roster, by="half")
    same_people = numbered.assign(id=range(1, 25))
    assert len(cc.read_log([same_people, same_people]).students) == 24
    with pytest.raises(cc.InputError, match="Nick differs between tests"):
        cc.read_log(
            [same_people.assign(Nick=names) for names in (TABLE.student, [*TABLE.student[::-1]])]
        )


def test_the_advice_on_a_code_for_dont_know_is_safe_and_the_summary_says_what_is_right():
    read = as_advised(cc.read_responses, HERE / "dont_know_is_2.csv")
    assert_clean(read)
    assert "Counted as right: 1 or true. Counted as wrong, as asked: 2." in read.notes()
    as_points = " ".join(cc.read_responses(HERE / "dont_know_is_2.csv", right_from=1).notes())
    assert "a score of 2" in as_points
    assert re.search(r"Counted as wrong: \d+ partly right answers", as_points)


def test_partly_right_answers_are_counted(real_data):
    read = as_advised(cc.read_responses, real_data / "matura.csv", ignore_columns="gymnasium")
    assert "Counted as wrong: 2,817 partly right answers." in " ".join(read.notes())


@pytest.mark.parametrize(
    "patterns",
    [
        ("I{}T1", "I{}T2"),
        ("t0_q{}", "t1_q{}"),
        ("before_{}", "after_{}"),
        ("vor{}", "nach{}"),
        ("q{}", "q{}.1"),
        ("Q{}_x", "Q{}_y"),
        ("w1_{}", "w2_{}", "w3_{}"),
        ("{}_T1", "{}_T2"),
        ("start {}", "end {}"),
        ("pre{}", "mid{}", "post{}"),
        ("fall_{}", "winter_{}", "spring_{}"),
    ],
)
def test_parallel_series_are_asked_about_however_they_are_named(patterns):
    names = range(1, 7)
    if patterns[0] in ("{}_T1", "start {}"):
        names = ["ramp", "ball", "cart", "rope", "lift", "coin"]
    waves = [np.roll(CLEAN.marks, k, axis=0) for k in range(len(patterns))]
    columns = [pattern.format(name) for pattern in patterns for name in names]
    table = pd.DataFrame(np.hstack(waves), columns=columns).assign(student=CLEAN.students)
    log = as_advised(cc.read_log, table)
    assert len(log.items) == 6
    assert_array_equal([test.right for test in log.answers], waves)
    with pytest.raises(cc.InputError, match="keep_columns=") as refusal:
        cc.read_responses(table)
    one_sitting = re.search("keep_columns='(.*?)'", str(refusal.value))[1]
    assert cc.read_responses(table, keep_columns=one_sitting).items == tuple(columns)
    assert cc.score(table, cc.Bank(columns, 1, 0), prior="chained").sizes["test"] == 1


def marks_headed(names):
    return pd.DataFrame(np.random.default_rng(0).integers(0, 2, (30, len(names))), columns=names)


def numbered(pattern, first, last):
    return [pattern.format(number) for number in range(first, last + 1)]


@pytest.mark.parametrize("second", [(1, 5), (17, 26)])
def test_a_second_test_with_only_some_of_the_items_is_asked_about(second):
    table = marks_headed(numbered("T1_Q{}", 1, 20) + numbered("T2_Q{}", *second))
    counts = as_advised(cc.read_log, table.assign(student=numbered("s{}", 1, 30))).counts
    assert counts[0].tolist() == [20, second[1] - second[0] + 1]


@pytest.mark.parametrize("addition", ["_post", ".1"])
def test_names_that_come_again_with_an_addition_are_asked_about(addition):
    names = ["ramp", "ball", "cart", "rope"]
    table = marks_headed(names + [name + addition for name in names])
    with pytest.raises(cc.InputError, match="at a second test"):
        cc.read_responses(table)
    assert len(as_advised(cc.read_responses, table).items) == 8


@pytest.mark.parametrize(
    "others", [["gen1", "gen2"], ["year1", "year2", "year3"], ["Q0_consent"], ["3*4"]]
)
def test_a_few_columns_beside_a_series_are_asked_about(others):
    table = marks_headed(numbered("Q{}", 1, 12) + others)
    with pytest.raises(cc.InputError, match=re.escape(repr(others)[1:-1])):
        cc.read_responses(table)
    assert len(as_advised(cc.read_responses, table).items) == 12


def test_a_few_new_items_beside_a_series_need_no_asking():
    names = [*numbered("Q{}", 1, 12), "N1", "N2", "pilot_1", "pilot_2"]
    assert cc.read_responses(marks_headed(names)).items == tuple(names)


def test_the_tests_of_one_table_share_plain_names():
    log = cc.read_log(HERE / "waves_t0_t1.csv", test_columns="pre=t0_q#,post=t1_q#")
    assert log.items == tuple(f"q{k}" for k in range(1, 7))
    assert len(as_advised(cc.read_log, HERE / "waves_T1_T2.csv").tests) == 2


def test_a_numbered_column_in_no_series_is_asked_about_unless_the_bank_has_it():
    assert_clean(as_advised(cc.read_responses, HERE / "numbered_background.csv"))
    table = TABLE.rename(columns={"Q6": "ramp2"})
    assert cc.score(table, cc.Bank(table.columns[1:], 1, 0), prior="chained").answers.sum() == 144


def test_real_series_need_no_asking(real_data):
    for name, items in {"math4": 30, "ctest_pre": 20, "timss": 174, "msatb": 20}.items():
        assert len(cc.read_responses(real_data / f"{name}.csv").items) == items


@pytest.mark.parametrize("label", ["KEY", "Correct answer", "Key, Answer", "Lösung"])
@pytest.mark.parametrize("layout", ["wide", "long", "numbered", "reversed"])
def test_a_row_that_is_the_key_is_never_scored(label, layout):
    table = pd.read_csv(HERE / "key_row.csv").replace("KEY", label)
    options = {"key": KEY, "student_column": "AnonCode"}
    if layout == "long":
        table = table.melt("AnonCode", var_name="item", value_name="response")
    elif layout == "numbered":
        table.insert(0, "No", range(1, 26))
        del options["student_column"]
    elif layout == "reversed":
        table = table[[*CLEAN.items, "AnonCode"]]
        del options["student_column"]
    read = cc.read_responses(table, **options)
    assert_array_equal(read.marks, CLEAN.marks)
    assert "Left out as the key" in " ".join(read.notes())


@pytest.mark.parametrize("label", ["Facit", "000000", "0"])
def test_a_perfect_first_row_with_an_odd_id_is_asked_about(label):
    with pytest.raises(cc.InputError, match="may be the key"):
        cc.read_responses(pd.read_csv(HERE / "key_row.csv").replace("KEY", label), key=KEY)


def test_rows_of_units_and_points_are_no_students_and_one_named_key_is():
    assert_clean(cc.read_responses(HERE / "units_row.csv"))
    assert_clean(cc.read_responses(pd.read_csv(HERE / "units_row.csv").assign(Notes="x")))
    assert_clean(cc.read_responses(HERE / "key_row.csv", key=KEY))
    points = pd.DataFrame([["Points Possible", *[1] * 6]], columns=TABLE.columns)
    assert_clean(cc.read_responses(pd.concat([points, TABLE], ignore_index=True)))
    named = TABLE.copy()
    named.insert(1, "surname", ["Key", "Max", *("Lee" + "e" * k for k in range(22))])
    assert_clean(cc.read_responses(named))


@pytest.mark.parametrize(
    ("name", "clean"),
    [
        ("forms_no_email.csv", "forms_clean.csv"),
        ("moodle_via_r.csv", "moodle_via_r_clean.csv"),
        ("workbook_named.xls", "workbook_clean.xlsx"),
    ],
)
def test_a_file_is_known_by_enough_of_itself(name, clean):
    assert_array_equal(cc.read_responses(HERE / name).marks, cc.read_responses(HERE / clean).marks)


def test_a_zipgrade_question_worth_nothing_is_no_item():
    read = cc.read_responses(HERE / "zipgrade_unscored_question.csv")
    assert read.left_out["Q3"] == "worth no points"
    assert_array_equal(read.marks, np.delete(CLEAN.marks, 2, axis=1))


def test_a_quiz_that_was_the_entrance_and_the_exit_test_is_two_tests():
    file = HERE / "moodle_sat_twice.csv"
    log = cc.read_log(file)
    assert (log.tests, log.counts.sum()) == (("1", "2"), 2 * 144)
    assert_array_equal(log.answers[0].right, CLEAN.marks)
    assert answers_of(cc.read_log(file, test_column="attempt")) == answers_of(log)
    missed_the_first = cc.read_log(pd.read_csv(file, dtype=str)[1:].reset_index(drop=True))
    assert missed_the_first.counts[
        missed_the_first.students.index("s101@example.org")
    ].tolist() == [0, 6]
    assert len(cc.read_log(file, attempt="last").tests) == 1
    assert len(cc.read_log(EXPORTS / "moodle_grades_attempts.csv").tests) == 1


def test_a_bank_may_have_intervals_and_an_export_of_test_responses_says_so():
    bank, clean = (cc.read_bank(HERE / name) for name in ("bank_with_intervals.csv", "bank.csv"))
    assert bank.to_frame().equals(clean.to_frame())
    with_mean = pd.concat([clean.to_frame(), pd.DataFrame({"item": ["Mean"], "a": 1.5, "b": 0})])
    assert cc.read_bank(with_mean.reset_index(drop=True)).items == clean.items
    with pytest.raises(cc.InputError, match="all 8 are previews or test responses"):
        cc.read_responses(HERE / "qualtrics_test_responses.csv")


def as_r_names(names):
    """What R's read.csv makes of headings."""
    plain = [re.sub(r"^(?![A-Za-z])", "X", re.sub(r"[^\w.]", ".", name)) for name in names]
    seen = Counter()
    for name in plain:
        yield f"{name}.{seen[name]}" if seen[name] else name
        seen[name] += 1


def rows_of(name):
    if name.endswith("xlsx"):
        return pd.read_excel(EXPORTS / name, header=None, dtype=str).fillna("").values.tolist()
    with (EXPORTS / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def marks_or_refusal(path, rows, **options):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    try:
        return cc.read_responses(path, **options).marks
    except cc.InputError as error:
        return str(error)


WITH_MARKS = [
    *("canvas_classic.csv", "canvas_new.csv", "moodle_grades.csv", "moodle_responses.csv"),
    *("google_forms.csv", "microsoft_forms.xlsx", "zipgrade_web.csv", "gradescope_bubbles.csv"),
    *("blackboard_long.csv", "brightspace.csv"),
]


@pytest.mark.parametrize("empty", ["", "NA"])
@pytest.mark.parametrize("name", WITH_MARKS)
def test_an_export_survives_a_trip_through_r(tmp_path, name, empty):
    header, *rows = rows_of(name)
    rows = [[cell or empty for cell in row] for row in rows]
    whole = cc.read_responses(EXPORTS / name).marks
    assert_array_equal(marks_or_refusal(tmp_path / "r.csv", [[*as_r_names(header)], *rows]), whole)


@pytest.mark.parametrize("name", [*WITH_MARKS, "qualtrics.csv"])
def test_no_deleted_column_makes_an_export_give_other_marks(tmp_path, name):
    options = {"key": EXPORTS / "qualtrics.key.csv"} if name == "qualtrics.csv" else {}
    rows = rows_of(name)
    whole = cc.read_responses(EXPORTS / name, **options).marks
    items = {tuple(column) for column in whole.T}
    read = 0
    for place, heading in enumerate(rows[0][:24]):
        cut = [row[:place] + row[place + 1 :] for row in rows]
        marks = marks_or_refusal(tmp_path / "cut.csv", cut, **options)
        if not isinstance(marks, str):
            read += 1
            assert {tuple(column) for column in marks.T} <= items, heading
            assert marks.shape[1] >= whole.shape[1] - 1, heading
    assert read >= 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (
            "microsoft_forms.xlsx",
            {"Points - ": "Punkte \u2013 ", "Start time": "Startzeit", "Completion time": "Ende"},
        ),
        (
            "google_forms.csv",
            {"[Score]": "[Punktzahl]", "Timestamp": "Zeitstempel", "Total score": "Summe"},
        ),
        (
            "moodle_grades.csv",
            {"Q. ": "F ", "State": "Status", "Grade": "Bewertung", "Started on": "Beginn"},
        ),
        (
            "canvas_classic.csv",
            {"n correct": "n richtig", "n incorrect": "n falsch", "score": "Punkte"},
        ),
    ],
)
def test_an_export_in_another_language_is_refused_with_that_as_the_cause(tmp_path, name, words):
    header, *rows = rows_of(name)
    for english, other in words.items():
        header = [each.replace(english, other) for each in header]
    assert "in another language" in marks_or_refusal(tmp_path / "other.csv", [header, *rows])


@pytest.mark.parametrize("has_column", [True, False])
def test_booklets_that_went_to_unequal_groups_give_the_right_bank(has_column):
    table = pd.read_csv(HERE / "booklets.csv")
    answers = table if has_column else table.drop(columns="booklet")
    fit = cc.calibrate(answers, anchor=HERE / "booklets_anchors.csv", seed=1)
    assert_allclose(cc.read_bank(fit).b, cc.read_bank(HERE / "booklets_true_bank.csv").b, atol=0.2)
    assert "dif" not in fit.children


@pytest.mark.parametrize(
    ("given_by", "has_own_means"),
    [
        ("chance", False),
        ("school", True),
        ("grade", True),
        ("first stage", False),
        ("half of the first stage", False),
        ("first stage or chance", False),
        ("stop rule", False),
    ],
)
def test_booklets_get_their_own_means_only_if_their_groups_differ_beforehand(
    given_by, has_own_means, random
):
    theta = random.normal(size=600)
    marks = random.random((600, 24)) < cc.expit(1.5 * (theta[:, None] - random.normal(size=24)))
    coin = random.random(600) < 0.5
    did_well = marks[:, :8].sum(axis=1) > 4
    is_second = {
        "chance": coin,
        "school": theta + random.normal(size=600) > 0,
        "grade": theta + random.normal(0, 0.6, size=600) > 0,
        "first stage": did_well,
        "half of the first stage": marks[:, :8:2].sum(axis=1) > 2,
        "first stage or chance": np.where(random.random(600) < 0.8, did_well, coin),
        "stop rule": marks[:, 5:8].any(axis=1),
    }[given_by]
    gets_middle = ~is_second & (given_by != "stop rule")
    was_given = np.repeat(np.column_stack([theta < 9, gets_middle, is_second]), 8, axis=1)
    is_answered = was_given & (random.random(marks.shape) > 0.02)
    answers = np.where(is_answered, marks, np.nan)
    sample = read_sample(answers, None, None, None, {})
    is_kept = sample.is_by_booklet and not were_routed(sample.responses.marks, sample.cohort)
    assert is_kept == has_own_means
    assert not is_kept or abs(np.corrcoef(sample.cohort, is_second)[0, 1]) > 0.999
    assert not read_sample(answers, None, "none", None, {}).is_by_booklet


def two_tests(**columns):
    return [TABLE.assign(**columns), TABLE.assign(**columns)]


def test_names_that_only_punctuation_tells_apart_are_asked_about():
    topics = ["Forces", "Forces.", "Energy"]
    with pytest.raises(cc.InputError, match=r"both 'Forces' and 'Forces\.'"):
        cc.read_bank(pd.read_csv(HERE / "bank.csv").assign(group=topics * 2))
    with pytest.raises(cc.InputError, match="only in punctuation"):
        cc.calibrate(TABLE, groups=dict(zip(CLEAN.items, topics * 2, strict=True)))
    with pytest.raises(cc.InputError, match="only in punctuation"):
        cc.calibrate(TABLE.assign(unit=topics * 8), by="unit")
    grades = read_sample(
        TABLE.assign(unit=["A", "A+", "A-", "1.1", "11", "B"] * 4), None, "unit", None, {}
    )
    assert len(grades.cohorts) == 6


@pytest.mark.parametrize(("values", "last"), [([1, 2, 9], "(not given)"), ([7, 8, 9], "9")])
def test_a_code_for_no_answer_is_no_cohort_unless_it_is_one_of_a_run(values, last):
    sample = read_sample(TABLE.assign(g=values * 8), None, "g", None, {"missing": [9]})
    assert sample.cohorts == (*map(str, values[:2]), last)


def test_sections_that_recur_are_told_apart_or_asked_about():
    sections = [1, 2] * 12
    halves = np.repeat(["x", "y"], 12)
    apart = {"x / 1", "x / 2", "y / 1", "y / 2"}
    assert set(cc.read_log(two_tests(section=sections, semester=halves)).classes) == apart
    by_method = two_tests(section=sections, method=halves)
    assert set(as_advised(cc.read_log, by_method).classes) == apart
    assert set(cc.read_log(by_method, class_column="section").classes) == {"1", "2"}
    with pytest.raises(cc.InputError, match="numbers its own classes"):
        cc.track(two_tests(section=sections, arm=halves), HERE / "bank.csv", by="arm")
    by_sex = read_with_columns(two_tests(section=sections, sex=halves), None, "sex", (), {})
    assert len(read_growth(by_sex, HERE / "bank.csv", "sex").students.classes) == 2
