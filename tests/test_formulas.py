"""LaTeX in questions."""

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from math_core import LatexToMathML

import chaincat_bayes as cc
from chaincat_bayes.data.questions.formulas import as_html, formulas_in
from chaincat_bayes.data.questions.mathml import formula_html


def course_of(folder, text, choices="1|2"):
    questions = pd.DataFrame(
        {"item": ["x", "y"], "key": ["B", "A|B"], "text": text, "choices": choices}
    )
    return cc.Course.create(
        folder / "course.db", cc.Bank(["x", "y"], 1, 0), questions, length=1, tests=1
    )


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5, and the other $10.",
        "From $5-$10, or $20,000/$30,000",
        "5$/kg or 10$/kg",
        "US$5 or US$ 10",
        "Between $.50-$.75",
        "At $5/kg, what is the cost ($)?",
        "A loss of -$5 or $-10",
        "$ 5 and $ 6",
        "It costs $5 (in US$).",
        "Between $5 and 10$",
        'Pay $3 per kg ("$" is dollars)',
        "Price ($) by cost ($), at $5 per m^2 or $6",
    ],
)
def test_a_price_stays_a_price(text):
    assert as_html(text).unescape() == text


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        (r"At $5 a kg, $\frac{1}{2}m$ costs $6.", [r"$\frac{1}{2}m$"]),
        (r"9.8 m/s$^2$, $2 mgh$ and \$3", ["$^2$", "$2 mgh$"]),
        (r"\( a<b \), \[x\] and $$y$$", [r"\( a<b \)", r"\[x\]", "$$y$$"]),
        (r"3$\times$10$^8$, $-$5 and 2$x$", [r"$\times$", "$^8$", "$-$", "$x$"]),
        (r"$ x = \pi $ in $[0, 1)$ at $at$", [r"$ x = \pi $", "$[0, 1)$", "$at$"]),
        (r"$5, \(\pi\) or $6", [r"\(\pi\)"]),
        (r"$x$-axis and $\$5 + x$", ["$x$", r"$\$5 + x$"]),
    ],
)
def test_formulas_are_found_beside_prices(text, formulas):
    assert [match[0] for match in formulas_in(text)] == formulas
    assert as_html(text).count("<math") == len(formulas)


def test_a_formula_is_mathml_and_loses_nothing_to_a_percent_sign():
    assert "<mfrac><mn>1</mn><mn>2</mn></mfrac>" in as_html(r"$\frac{1}{2}$")
    assert BeautifulSoup(as_html("$50% x$"), "html.parser").get_text() == "50%x"


PIECES = [
    "$",
    "$$",
    r"\(",
    r"\)",
    r"\text{",
    r"\href{",
    r"\color{",
    "}",
    "<img src=x>",
    '"',
    "&",
    "x",
    " ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_becomes_markup(text):
    for tag in BeautifulSoup(as_html(text), "html.parser").find_all():
        assert tag.name in ("span", "wbr") or tag.name.startswith("m")
        assert not {"src", "href"} & tag.attrs.keys()


@pytest.mark.parametrize(
    "choices",
    [
        ["$m|v|^2$", r"$\frac12 m|v|^2$", "$P(A|B)$"],
        ["$5", "$10"],
        ["$-5", "$-10"],
        ["5$", "6$"],
        ["$5", "US$", "none"],
        ["$-$5 N", "$+$5 N"],
    ],
)
def test_a_bar_in_a_formula_parts_no_choices(tmp_path, choices):
    course = course_of(tmp_path, "Which?", "|".join(choices))
    assert list(course.question("x").choices.values()) == choices


def test_a_formula_that_cannot_be_shown_is_refused_by_item(tmp_path):
    with pytest.raises(cc.InputError, match=r"x has a formula .*\$\\fraq12\$ \(Unknown command"):
        course_of(tmp_path, r"What is $\fraq12$?")
    with pytest.raises(cc.InputError, match=r"\\pi \(it is not clear where"):
        course_of(tmp_path, r"What is $2 \pi?")
    assert not list(tmp_path.iterdir())


def test_the_preview_marks_the_latest_keys_and_is_private(run, tmp_path):
    course = course_of(tmp_path, "Is $x<2$ <b>?", "no|yes|maybe")
    course.rekey({"x": "C"})
    assert run("course", "preview", course.path, "-o", tmp_path / "out")[0] == 0
    file = tmp_path / "out/preview.html"
    page = BeautifulSoup(file.read_text(), "html.parser")
    assert [key.parent.b.get_text() for key in page.select("label strong")] == ["C", "A", "B"]
    assert page.legend.get_text() == "Is x<2 <b>?"
    assert page.legend.math
    assert file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        (r"$\phase{30}$", "do not draw"),
        (r"$a \\ b$", "a new line needs"),
        (r"$\eqref{one}$", "cannot refer"),
        (r"$\textcolor{white}{x}$", "too pale"),
        (r"$\vertoverlay{x}$", "misplace"),
    ],
)
def test_a_formula_that_would_be_drawn_wrong_is_refused(tmp_path, formula, reason):
    with pytest.raises(cc.InputError, match=reason):
        course_of(tmp_path, formula)


TERMS = ["x", "+", "=", "-", "2", r"\frac{a}{b}", r"\text{ a b <c> }", r"\left(y+1\right)", r"\,"]


@given(st.lists(st.sampled_from(TERMS), min_size=1, max_size=30).map(" ".join), st.booleans())
def test_cutting_a_formula_into_lines_keeps_every_symbol_in_order(latex, is_displayed):
    whole = LatexToMathML().convert_with_local_state(latex, displaystyle=is_displayed)
    cut = formula_html(latex, is_displayed)
    assert (
        BeautifulSoup(cut, "html.parser").get_text()
        == BeautifulSoup(whole, "html.parser").get_text()
    )
