"""Files as people really have them."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from plain import AWKWARD

import chaincat_bayes as cc
from chaincat_bayes.data.results import write_csv
from chaincat_bayes.readers.tables import limits
from chaincat_bayes.readers.tables.sheets import read_sheet

CLEAN = cc.read_responses(AWKWARD / "clean.csv")
LOG = "student,test,item,response\nJürgen,1,Q13,1\nJürgen,2,Q30,0\n007,2,Q13,1\n"
SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "tabs in UTF-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "a true minus": lambda text: text.replace(",-", ",\u2212").encode(),
    "title": lambda text: f"Mechanics, autumn\n\nExported 2026-09-07\n{text}".encode(),
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n").encode(),
    "spaces": lambda text: text.replace(",", " , ").replace("\n", ",\n").encode(),
    "joined": lambda text: (text + text.splitlines()[0]).encode(),
}


def assert_as_clean(read):
    assert (read.students, read.items) == (CLEAN.students, CLEAN.items)
    assert_array_equal(read.marks, CLEAN.marks)


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def test_the_clean_file_is_read_as_it_stands():
    frame = pd.read_csv(AWKWARD / "clean.csv", dtype={"student": str}, index_col=0)
    assert CLEAN.students == tuple(frame.index)
    assert CLEAN.students[6] == "007"
    assert_array_equal(CLEAN.marks, frame)


@pytest.mark.parametrize("name", ["long", "extra_columns", "survey_header", "letters"])
def test_other_layouts_give_the_clean_result(name):
    key = AWKWARD / "key.csv" if name == "letters" else None
    read = cc.read_responses(AWKWARD / f"{name}.csv", key=key)
    assert_as_clean(read)
    assert list(read.left_out) == (
        ["Section", "Submitted", "Total"] if name == "extra_columns" else []
    )


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_reader_takes_every_way_of_saving(file, way):
    def saved(text, name="table.csv"):
        return file(SAVED_AS[way](text), name)

    key = saved((AWKWARD / "key.csv").read_text(), "key.csv")
    assert_as_clean(cc.read_responses(saved((AWKWARD / "letters.csv").read_text()), key=key))
    assert_as_clean(cc.read_responses(saved((AWKWARD / "clean.csv").read_text())))
    bank = cc.read_bank(saved("item,a,b,group\nQ1,2.0,0.5,Kräfte\nQ2,0.8,-1.5,kräfte\n"))
    assert (list(bank.a), list(bank.b), bank.groups) == ([2, 0.8], [0.5, -1.5], ("Kräfte",) * 2)
    log = cc.read_log(saved(LOG))
    assert (log.students, log.counts.tolist()) == (("Jürgen", "007"), [[1, 1], [0, 1]])


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Autumn term"])
    book.active.append(["Student ID", *CLEAN.items])
    for student, marks in zip(CLEAN.students, CLEAN.marks.tolist(), strict=True):
        book.active.append([int(student), *marks])
        book.active.cell(book.active.max_row, 1).number_format = "000"
    book.save(tmp_path / "book.xlsx")
    assert_as_clean(cc.read_responses(tmp_path / "book.xlsx"))
    book.create_sheet("post").append(["more"])
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(cc.InputError, match="has the sheets Sheet, post"):
        cc.read_responses(tmp_path / "book.xlsx")
    assert_as_clean(cc.read_responses(f"{tmp_path}/book.xlsx#Sheet"))


def test_frames_arrays_and_xarray():
    frame = pd.DataFrame(CLEAN.marks, CLEAN.students, CLEAN.items)
    labelled = xr.DataArray(frame, dims=["student", "item"])
    for source in (frame, frame.astype(bool), frame.astype("Int8"), labelled, labelled.T):
        assert_as_clean(cc.read_responses(source))
    assert cc.read_responses(np.array([[1, np.nan], [0, 1]])).marks.tolist() == [[1, -1], [0, 1]]


@pytest.mark.parametrize(
    ("name", "key", "words"),
    [
        ("letters", "key_typo.csv", ["Q2", "Q02x"]),
        ("letters", None, ["key="]),
        ("stray_code", None, ["Q5", "holds 9 in row", "missing=9"]),
        ("repeated_id", None, ["003", "more than once"]),
        ("clean", "key.csv", ["scored already"]),
    ],
)
def test_refusals_name_the_cause(name, key, words):
    with pytest.raises(cc.InputError) as refusal:
        cc.read_responses(AWKWARD / f"{name}.csv", key=key and AWKWARD / key)
    assert all(word in str(refusal.value) for word in [f"{name}.csv", *words])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("id,Q1,Q1\na,1,0\n", "more than one column"),
        ("item,s1,s2\nQ1,1,0\nQ2,0,1\n", "Transpose"),
        ("id,Q1,Q2\nKEY,1,1\na,0,1\n", "row 2 is a key"),
        ("id,Q1,Q2\n1.23457E+11,1,1\n", "rounded the id"),
        ("1,0,1\n0,1,1\n", "Add a header"),
        ("id,Q1,Q2\na,1,0\nb,1,0,1\n", "no heading"),
        ("id,Q1,Q2,Q3\na,1,0,2\nb,0,1,3\n", "Q3 holds 2"),
        ("id,Q1,Q2\na,1,0\n,0,1\n", "empty in row 3"),
        ('id,Q1,Q2\n"a,1,0\nb,0,1\n', "stray quote"),
        ("student,test,item,response\na,1,Q1,1\na,2,Q1,0\n", "several tests"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a text table"),
    ],
)
def test_broken_tables_are_refused(file, text, message):
    with pytest.raises(cc.InputError, match=message):
        cc.read_responses(file(text))


def test_a_file_past_the_limit_is_refused_unread(file):
    with open(path := file(""), "wb") as huge:
        huge.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(cc.InputError, match="limit of 250 MB"):
        cc.read_log(path)


def test_blanks_codes_and_keys_with_two_right_options(file):
    path = file("id,Q1,Q2\na,A,\nb,9,c\nc,,\nd,b.,(D) 5\n")
    key = {"q1": "a|B", "Q2": ["C", "D"]}
    skipped = cc.read_responses(path, key=key, missing=[9])
    assert (skipped.marks.tolist(), skipped.blanks) == ([[1, -1], [-1, 1], [-1, -1], [1, 1]], 2)
    wrong = cc.read_responses(path, key=key, missing=[9], blank="wrong")
    assert wrong.marks.tolist() == [[1, 0], [0, 1], [-1, -1], [1, 1]]


@pytest.mark.parametrize("name", ["mirt", "catr", "excel_de"])
def test_banks_from_other_tools(name):
    bank = cc.read_bank(AWKWARD / f"bank_{name}.csv")
    assert bank.items == ("Q1", "Q2")
    assert_allclose([bank.a, bank.b, bank.c], [[2, 0.8], [0.5, -1.5], [0, 0]])


@pytest.mark.parametrize("style", ["chaincat", "mirt", "catr"])
def test_a_bank_goes_out_and_comes_back(style):
    bank = cc.Bank(["x", "y"], [2, 0.8], [0.5, -1.5], [0.2, 0])
    again = cc.read_bank(bank.to_frame(style), scale=1.702)
    assert_allclose([again.a / 1.702, again.b, again.c], [bank.a, bank.b, bank.c])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,a,b\nQ1,-1,0\n", "Q1 has -1"),
        ("item,a,b\nQ1,1,\n", "column b needs a number in row 2"),
        ("item,a,b,c,d\nQ1,1,0,0,0.9\n", "upper asymptote"),
        ("item,a\nQ1,1\n", "needs the columns"),
    ],
)
def test_bad_banks_are_refused(file, text, message):
    with pytest.raises(cc.InputError, match=message):
        cc.read_bank(file(text))


def test_awkward_logs():
    assert cc.read_log(AWKWARD / "log_week_labels.csv").tests == ("Week 1", "Week 2", "Week 10")
    with pytest.raises(cc.InputError, match="no item Q31"):
        cc.score(AWKWARD / "log_unknown_item.csv", "fci-standin")
    with pytest.raises(cc.InputError, match="student s1, test 1, item Q13 is both right and wrong"):
        cc.read_log(AWKWARD / "log_conflict.csv")


def log_of(tests, **columns):
    return pd.DataFrame({"id": "s", "wave": tests, "item": "Q1", "resp": 1, **columns})


@pytest.mark.parametrize(
    "ordered",
    [
        ("pre", "mid", "post"),
        ("Pre-test", "Quiz 2", "quiz 11", "Final"),
        ("-1", "0.5", "10"),
        ("30.09.2026", "07.10.2026"),
        ("9/30/2026", "10/7/2026", "1/4/2027"),
    ],
)
def test_tests_go_in_their_natural_order(ordered):
    assert cc.read_log(log_of(ordered[::-1])).tests == ordered


@pytest.mark.parametrize(
    "names", [["Forces", "Energy"], ["Quiz 1", "Midterm", "Quiz 2"], ["1/2/2026", "2/1/2026"]]
)
def test_an_unclear_order_is_refused_until_it_is_stated(names):
    with pytest.raises(cc.InputError, match=r"test_order=|2026-09-07"):
        cc.read_log(log_of(names))
    dates = pd.date_range("2026-09-07", periods=len(names), freq="7D")[::-1]
    assert cc.read_log(log_of(names, date=dates)).tests == tuple(names[::-1])


@given(st.lists(st.text("'=+-@<b>\",;10é", min_size=1, max_size=6), min_size=1, unique=True))
def test_ids_stay_text_in_a_spreadsheet_and_come_back_unchanged(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("ids") / "log.csv"
    write_csv(pd.DataFrame({"student": ids, "test": 1, "item": "Q1", "response": 1}), path)
    written = pd.read_csv(path, dtype=str, keep_default_na=False).student
    assert not written.str.match("[=+@-]").any()
    assert cc.read_log(path).students == tuple(ids)


def test_dates_that_contradict_the_tests_numbers_are_refused():
    with pytest.raises(cc.InputError, match="test 2 is dated before 1"):
        cc.read_log(log_of([1, 2], date=["2026-09-07", "2025-09-14"]))


def test_guessing_goes_by_many_names(file):
    for name in ("guess", "c_param", "Lower asymptote"):
        assert cc.read_bank(file(f"item,a,b,{name}\nQ1,1,0,0.25\n")).c[0] == 0.25


def test_a_log_keeps_choices_times_and_the_students_background(file):
    text = (
        "student,test,item,response,rt,gender\n007,1,Q1,B,12.5,f\n008,1,Q1,C,3,m\n007,2,Q1,A,8,f\n"
    )
    log = cc.read_log(file(text), key={"Q1": "A"})
    kept = log.details[["student", "test", "choice", "rt"]].values.tolist()
    assert kept == [["007", "1", "B", "12.5"], ["008", "1", "C", "3"], ["007", "2", "A", "8"]]
    assert log.background.to_dict() == {"gender": {"007": "f", "008": "m"}}


def test_responses_keep_the_students_background(file):
    wide = cc.read_responses(file("id,gender,Q1,Q2\ns2,f,1,0\ns10,m,0,1\n"))
    long = cc.read_responses(file("id,gender,item,response\ns10,m,Q1,0\ns2,f,Q1,1\ns2,f,Q2,0\n"))
    for read in (wide, long):
        assert read.background.to_dict() == {"gender": {"s2": "f", "s10": "m"}}
        assert list(read.select(students=np.array([1])).background.gender) == ["m"]


@pytest.mark.parametrize("far", ["D1048576", "XFD3", "XFD1048576"])
def test_a_formatted_empty_cell_costs_a_workbook_nothing(tmp_path, far):
    book = openpyxl.Workbook()
    for row in [["item", "key", "a", "b"], ["Q1", "A", 1, 0.5], ["Q2", "B", 2, -1]]:
        book.active.append(row)
    book.active[far].number_format = "0.00"
    book.save(tmp_path / "book.xlsx")
    for as_shown in (True, False):
        cells = read_sheet(str(tmp_path / "book.xlsx"), as_shown)
        assert cells.values.tolist()[1:] == [["Q1", "A", "1", "0.5"], ["Q2", "B", "2", "-1"]]
