"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from ..data.errors import InputError


def _panel(title: str) -> Any:
    return lambda help, *names, **more: Option(
        *names, help=help, rich_help_panel=title, show_default=False, **more
    )


_prior, _design, _reading = _panel("Prior"), _panel("Design"), _panel("Reading answers")

BANK_HELP = "A bank table, a calibration.nc, or fci-standin (synthetic, for simulation only)."

BankArgument = Annotated[str, Argument(help=BANK_HELP)]
BankOption = Annotated[str, Option("--bank", help=BANK_HELP)]
LogsBank = Annotated[str | None, Option("--bank", help=f"{BANK_HELP} A course has its own.")]
LogArgument = Annotated[
    str, Argument(help="A table student,test,item,response[,date], or a course.")
]
Scale = Annotated[
    float, Option(help="Multiply the bank's slopes: 1.702 for the normal-ogive scale.")
]
Out = Annotated[Path, Option("-o", "--out", help="The folder for the results.")]
Report = Annotated[bool, Option("--report/--no-report", help="Write report.html.")]
Seed = Annotated[int | None, Option(help="Makes the run repeatable. By default a fresh one.")]
Level = Annotated[float, Option(help="The probability in the central intervals.")]
Threads = Annotated[int | None, Option(help="By default one a core. Results do not depend on it.")]
ClassSize = Annotated[int | None, Option(help="Students in a class: 200 under hierarchical.")]
Absence = Annotated[float, Option(help="The chance that a simulee misses a test.")]
Draws = Annotated[int, Option(help="Draws in each of four chains, on the first try.")]

PriorName = Annotated[
    str | None, _prior("hierarchical (the default), filtered, chained or independent.")
]
Sigma = Annotated[float | None, _prior("The prior's SD: 1 for independent, 0.3 for chained.")]
FirstSigma = Annotated[
    float | None, _prior("The first test's SD: sigma for chained, 1 for filtered.")
]
Step = Annotated[
    float | None, _prior("For filtered, the SD of a student's change between tests: 0.25.")
]
Mean = Annotated[float | None, _prior("The first test's prior mean: 0.")]

DesignFile = Annotated[Path | None, _design("A TOML file of these options, which flags override.")]
Length = Annotated[str | None, _design("Items in a test: 5; or in each, as 10,3,10.", metavar="N")]
CoolDown = Annotated[int | None, _design("No item again within this many tests: 0.")]
Selection = Annotated[
    str | None, _design("information (the default), weighted-information, variance or random.")
]
BestOf = Annotated[int | None, _design("Pick at random among this many of the best items: 1.")]
TargetSd = Annotated[float | None, _design("End a test at this posterior SD, or at --length.")]
MinLength = Annotated[int | None, _design("The fewest items under --target-sd: 3.")]
Tests = Annotated[int | None, _design("Tests in the course: 9.")]
Balance = Annotated[bool | None, _design("Balance the content groups.", "--balance/--no-balance")]
Weights = Annotated[str | None, _design("The groups' shares, as 'Kinematics=2,First law=1,...'.")]
MaxExposure = Annotated[
    str | None,
    _design("Times a student may meet an item; auto is the least safe.", metavar="N|auto|none"),
]

Key = Annotated[str | None, _reading("A table item,key, when answers are chosen options.")]
Missing = Annotated[list[str] | None, _reading("A code that stands for no answer. Repeatable.")]
Blank = Annotated[str | None, _reading("skip (the default) or wrong.")]
Column = Annotated[str | None, _reading("The column's heading, if it is an unusual one.")]
IgnoreColumns = Annotated[
    list[str] | None, _reading("A column that is no item. Repeatable.", "--ignore-column")
]
TestOrder = Annotated[str | None, _reading("The tests' names in order, between commas.")]


def given(context: Context, kind: type) -> dict[str, Any]:
    """Those of a library function's options that the user typed, in the library's types."""
    typed = {
        name: value
        for name, value in context.params.items()
        if name in kind.__annotations__ and value not in (None, (), [])
    }
    return {name: _PARSERS.get(name, lambda same: same)(value) for name, value in typed.items()}


def word_or_number(text: str) -> int | str:
    text = text.strip().lower()
    return int(text) if text.isdecimal() else text


def _weights(text: str) -> dict[str, float]:
    pair = r"\s*([^=]+?)\s*=\s*(-?\d*\.?\d+)\s*(?:[,;](?!\d+\s*(?:[,;]|$))|$)"
    pairs = re.findall(pair, text)
    if re.sub(pair, "", text) or len(dict(pairs)) < len(pairs):
        raise InputError(f"--weights must name each group once, as 'A=2,B=0.5', not {text!r}.")
    return {group: float(weight) for group, weight in pairs}


_PARSERS: dict[str, Any] = {
    "length": lambda text: (
        list(map(word_or_number, text.split(","))) if "," in text else word_or_number(text)
    ),
    "max_exposure": word_or_number,
    "test_order": lambda text: text.split(","),
    "weights": _weights,
}
