"""No answer is marked, and no column given a role, by a guess."""

import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

import chaincat_bayes as cc
from chaincat_bayes.readers.questions.sources import questions_in
from chaincat_bayes.readers.questions.table import questions_for


@pytest.fixture
def file(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(
    ("key", "answers", "marks"),
    [
        ("Aa", ["AA", "Aa", "aa", "NA"], [0, 1, 0, -1]),
        ("mg", ["mg", "Mg", "mG", "2mg"], [1, 0, 0, 0]),
        ("g", ["g", "G", "m", "M"], [1, 0, 0, 0]),
        ("paris", ["Paris", "Rome"], [1, 0]),
        ("b", ["B", "b", "(B) text", "C.", "na"], [1, 1, 1, 0, -1]),
        ("1", ["1", "1,000", "10"], [1, 0, 0]),
        ("1", ["1,000", "10"], [0, 0]),
        ("2.50", ["2.5", "2.50", "2.500"], [0, 1, 0]),
        ("2", ["2", "2.0", "3"], [1, 1, 0]),
        ("(a) only", ["(a) only", "(a) and (b)", "neither"], [1, 0, 0]),
        ("K", ["K", "Na", "Mg", "Cl", ""], [1, 0, 0, 0, -1]),
        ("Na", ["K", "Na", "C"], [0, 1, 0]),
        ("+", ["+", "-", "zero"], [1, 0, 0]),
        ("B;D", ["B", "D", "A", "B;D", "B"], [1, 1, 0, 0, 1]),
        ("B;D", ["B;D", "B;C", "B", "B;D"], [1, 0, 0, 1]),
        ("red;blue", ["red", "blue", "red;green", "blue;green"], [0, 0, 0, 0]),
        ("1/2", ["1", "2", "1/2", "1"], [0, 0, 1, 0]),
        ("red or blue", ["red", "blue", "green"], [1, 1, 0]),
        ("red wine", ["red", "wine", "beer"], [0, 0, 0]),
        ("|v|", ["|v|", "v", "2v"], [1, 0, 0]),
        ("True", ["TRUE", "true", "False"], [1, 1, 0]),
    ],
)
def test_options_are_distinct_if_their_texts_are(key, answers, marks, is_long):
    table = pd.DataFrame({"id": range(len(answers)), "Q1": answers, "Q2": "x"})
    table = table.melt("id", var_name="item", value_name="response") if is_long else table
    assert list(cc.read_responses(table, key={"Q1": key, "Q2": "x"}).marks[:, 0]) == marks


def test_a_key_that_may_be_a_fraction_or_two_options_is_refused():
    with pytest.raises(cc.InputError, match=r"write 1\|2"):
        cc.read_responses(pd.DataFrame({"id": [*"abc"], "Q1": [1, 2, 3]}), key={"Q1": "1/2"})


@pytest.mark.parametrize("column", [[0, 1.67, 1.67, 0], [0, 2, 2, 0], [0, 1, 2, 2], [0, 9, 10, 7]])
def test_points_are_never_called_a_code_for_no_answer(column):
    table = pd.DataFrame({"id": [*"abcd"], "Q1": column, "Q2": column})
    with pytest.raises(cc.InputError, match="right_from=1") as refusal:
        cc.read_responses(table)
    assert "missing" not in str(refusal.value)
    marks = cc.read_responses(table, right_from=1).marks
    assert list(marks[:, 0]) == [points == max(column) for points in column]


ITEMS = {"id": [*"abcd"], "Q1": [1, 0, 1, 0], "Q2": [1, 1, 0, 0], "Q3": [0, 1, 1, 1]}


@pytest.mark.parametrize("name", ["flipped", "post"])
def test_a_column_of_0_and_1_among_numbered_items_is_asked_about(name):
    table = pd.DataFrame(ITEMS | {name: [0, 1, 0, 1]})
    for read in (cc.read_responses, cc.read_log):
        with pytest.raises(cc.InputError, match=f"ignore_columns='{name}' if so"):
            read(table)
        assert len(read(table, ignore_columns=name).items) == 3
        assert len(read(table, keep_columns=name).items) == 4


def test_columns_whose_roles_are_clear_need_no_asking():
    more = {"first_gen": 1, "Covalent1": 0, "cov_age": 1, "Notes": None, "Q4": None, "Score1": 1}
    more |= {"Covalent2": 1, "Score2": 0}
    items = cc.read_responses(pd.DataFrame(ITEMS | more)).items
    assert items[3:] == ("Covalent1", "Q4", "Score1", "Covalent2", "Score2")


def test_a_row_of_averages_is_no_student(file):
    read = cc.read_responses(file("id,Q1,Q2\na,1,0\nb,0,0\nAverage,0.5,0\n"))
    assert read.students == ("a", "b")
    assert "summary of the others: row 4" in " ".join(read.notes())


def test_namesakes_go_by_their_ids(file):
    long = "Student,ID,test,item,response\nAl Kim,71,1,Q1,1\nAl Kim,94,1,Q1,0\nBo,85,1,Q1,1\n"
    assert cc.read_log(file(long)).students == ("71", "94", "85")
    assert cc.read_responses(file("Student,ID,Q1\nAl,7,1\nAl,2,0\n")).students == ("7", "2")
    by_answer = "id,student,item,response\n1,al,Q1,1\n2,al,Q2,0\n3,bo,Q1,1\n4,bo,Q2,1\n"
    assert cc.read_responses(file(by_answer)).students == ("al", "bo")


@pytest.mark.parametrize(
    "text",
    ["key\nB\nA\nC\n", "B\nA\nC\n", "B,A,C\n", "BAC\n", "Q3,Q1,Q2\nC,B,A\n",
     "item,Q1,Q2,Q3\nkey,B,A,C\n",
     '"","x"\n"1","B"\n"2","A"\n"3","C"\n', '"item" "key"\n"1" "Q1" "B"\n"2" "Q2" "A"\n"3" "Q3" "C"\n'],
)  # fmt: skip
def test_a_key_may_be_one_column_or_one_row(file, text):
    answers = file("id,gender,Q1,Q2,Q3\na,f,B,A,A\nb,m,C,A,C\n")
    assert cc.read_responses(answers, key=file(text, "key.csv")).marks.tolist() == [
        [1, 1, 0],
        [0, 1, 1],
    ]


def test_a_key_without_names_must_have_as_many_answers_as_there_are_items(file):
    with pytest.raises(cc.InputError, match="has 2 answers and no item names, but 3 columns"):
        cc.read_responses(file("id,Q1,Q2,Q3\na,B,A,A\n"), key=["B", "A"])


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_rs_write_table(file, separator):
    bank = cc.read_bank(file('"a" "b"\n"Q1" 1.2 -0.9\n"Q2" 0.9 0.5\n'.replace(" ", separator)))
    assert (bank.items, list(bank.b)) == (("Q1", "Q2"), [-0.9, 0.5])
    answers = "Q1 Q2 Q3\n1 1 0 NA\n2 0 1 1\n".replace(" ", separator)
    assert cc.read_responses(file(answers)).marks.tolist() == [[1, 0, -1], [0, 1, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,a,b,PAR3\nQ1,1,0,0.2\n", "PAR3 could be a parameter"),
        ("item,a,b,slip\nQ1,1,0,0.05\n", "slip could be a parameter"),
        ("item,a,b,chance\nQ1,1,0,25%\n", "chance could be a parameter"),
        ("item,a1,d,logit(u)\nQ1,1,0,2.2\nQ2,1,0,Inf\n", "could be a parameter"),
        ("item,a1,d,b\nQ1,2,1,0.5\n", "contradict each other"),
        ("item,a,b,intercept\nQ1,2,1,2\n", "contradict each other"),
        ("item,a,b,c,g\nQ1,1,0,0.2,0.1\n", "each give the guessing"),
        ("item,a,b\nQ1,1,0,0.2\nQ2,1.5,1,0.1\n", "no heading"),
    ],
)
def test_no_parameter_of_a_bank_is_dropped(file, text, message):
    with pytest.raises(cc.InputError, match=message):
        cc.read_bank(file(text))


def test_a_bank_may_hold_a_logit_of_guessing_and_columns_that_are_no_parameters(file):
    bank = cc.read_bank(
        file("item,a1,d,b,logit(g),se_a,page\nQ1,2,-1,0.5,-1.386,0.1,7\nQ2,1,0,0,-Inf,0.1,8\n")
    )
    assert_allclose([bank.b, bank.c], [[0.5, 0], [0.2, 0]], atol=1e-3)


def read_questions(source, items):
    return questions_for(questions_in(source), items)


def workbook(path, *cells):
    book = openpyxl.Workbook()
    book.active.append(["item", "key", *"ABCDEFG"[: len(cells)]])
    book.active.append(["Q1", "A", *(value for value, _ in cells)])
    for place, (_, number_format) in enumerate(cells, 3):
        book.active.cell(2, place).number_format = number_format
    book.save(path)
    return path


def test_students_see_what_the_instructor_saw(tmp_path):
    cells = [
        (True, "General"),
        (0.25, "0%"),
        (2.5, "0.00"),
        (1250, "#,##0"),
        (0.1 + 0.2, "General"),
    ]
    (question,), _ = read_questions(workbook(tmp_path / "q.xlsx", *cells), ["Q1"])
    assert list(question.choices.values()) == ["TRUE", "25%", "2.50", "1,250", "0.3"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ((0.5, "# ?/?"), "cell E2 has a format"),
        ((pd.Timestamp("2026-01-02"), "d-mmm"), "cell E2 has a format"),
        (
            (CellRichText("m/s", TextBlock(InlineFont(vertAlign="superscript"), "2")), "General"),
            "cell E2",
        ),
        (("=1+1", "General"), "cell E2 is a formula whose result is not stored"),
    ],
)
def test_a_cell_that_students_would_see_otherwise_is_refused(tmp_path, cell, message):
    with pytest.raises(cc.InputError, match=message):
        read_questions(workbook(tmp_path / "q.xlsx", ("x", "@"), ("y", "@"), cell), ["Q1"])


@pytest.mark.parametrize(
    "choices",
    ["m|v|²|½m|v|²|mv", "|x| | x | 2x", "P(A|B)|P(B)", "a|x|^2|b", "ln|x| + C|e^x", "<a|b>|0"],
)
def test_choices_that_hold_a_bar_are_refused(choices):
    with pytest.raises(cc.InputError, match=r"seems to hold a \|"):
        read_questions(pd.DataFrame({"item": ["Q1"], "key": "A", "choices": choices}), ["Q1"])


def test_a_questions_key_may_be_a_text_that_differs_from_another_in_case():
    table = pd.DataFrame(
        {"item": ["Q1", "Q2"], "key": ["aa", True], "choices": ["AA|aa|Aa", "false|true"]}
    )
    assert read_questions(table, ["Q1", "Q2"])[1] == ["B", "B"]


def test_a_numbered_key_goes_by_the_items_numbers(file):
    answers = file("id,Q3,Q2,Q1\na,C,A,A\n")
    assert cc.read_responses(
        answers, key=file("No,Answer\n1,B\n2,A\n3,C\n", "k.csv")
    ).marks.tolist() == [[1, 1, 0]]
    with pytest.raises(cc.InputError, match="not in the order of their numbers"):
        cc.read_responses(answers, key=list("BAC"))
    with pytest.raises(cc.InputError, match="several versions"):
        cc.read_responses(answers, key=file("version,item,key\nA,Q1,B\nB,Q1,C\n", "k.csv"))


def test_a_c_that_is_the_intercept_is_no_guessing(file):
    bank = cc.read_bank(file("item,a,c,b\nQ1,1.2,0.6,-0.5\nQ2,0.9,0.18,-0.2\n"))
    assert list(bank.c) == [0, 0]
