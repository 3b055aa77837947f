"""A flag does what was asked, and is the keyword of the same name."""

import inspect
import typing
from pathlib import Path

import pandas as pd
import pytest
import typer
from test_files_by_test import answers_of

import chaincat_bayes as cc
from chaincat_bayes.adaptive.design import DesignOptions
from chaincat_bayes.cli.main import app
from chaincat_bayes.inference.models.growth.building import read_growth

MISREAD = Path(__file__).parent / "files/misread"
API = (Path(__file__).parents[1] / "docs/api.md").read_text()
ROOT = typer.main.get_command(app)
COMMANDS = {name: command for name, command in ROOT.commands.items() if name != "course"}
COMMANDS |= {f"course {name}": each for name, each in ROOT.commands["course"].commands.items()}
FUNCTIONS = {name: name for name in COMMANDS if hasattr(cc, name.replace(" ", "_"))}


def keywords_of(function):
    found = set()
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is not parameter.VAR_KEYWORD:
            found.add(parameter.name)
        else:  # `plan` takes those of a design, without saying so in its signature
            (options,) = typing.get_args(parameter.annotation) or [DesignOptions]
            found |= options.__annotations__.keys()
    return found


@pytest.mark.parametrize("name", [*FUNCTIONS, "course new", "course restore", "course report"])
def test_every_flag_is_a_keyword_or_the_api_page_says_what_is(name):
    others = {"new": cc.Course.create, "restore": cc.Course.restore, "report": cc.class_summary}
    keywords = keywords_of(others.get(name.removeprefix("course ")) or getattr(cc, name))
    flags = [max(each.opts, key=len) for each in COMMANDS[name].params if each.opts[0][0] == "-"]
    for flag in flags:
        assert flag[2:].replace("-", "_") in keywords or f"`{flag}`" in API, flag


@pytest.mark.parametrize(
    ("as_text", "parsed"),
    [
        ({"length": "10,3"}, {"length": [10, 3]}),
        ({"length": "4", "max_exposure": "2"}, {"length": 4, "max_exposure": 2}),
        (
            {"balance": True, "weights": "A=2,B=.5"},
            {"balance": True, "weights": {"A": 2, "B": 0.5}},
        ),
    ],
)
def test_a_designs_keywords_take_the_flags_text(as_text, parsed):
    assert cc.make_design(**as_text) == cc.make_design(**parsed)


def test_the_keywords_for_reading_take_the_flags_text():
    as_text = {"test_columns": "a=t0_q#,b=t1_q#", "rename": "q#=Q#", "test_order": "b,a"}
    parsed = {"test_columns": {"a": "t0_q#", "b": "t1_q#"}, "rename": {"q#": "Q#"}}
    log = cc.read_log(MISREAD / "waves_t0_t1.csv", **as_text)
    assert (log.tests, log.items[0]) == (("b", "a"), "Q1")
    same = cc.read_log(MISREAD / "waves_t0_t1.csv", test_order=["b", "a"], **parsed)
    assert answers_of(log) == answers_of(same)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_repeated_option_is_a_list_or_is_refused(run, name):
    for option in COMMANDS[name].params:
        if option.opts[0].startswith("-") and not option.multiple:
            once = [option.opts[0]] if option.is_flag else [option.opts[0], "1"]
            status, said = run(*name.split(), *once, *once)
            assert (status, "is given 2 times" in said) == (2, True), option.name


def test_two_columns_of_by_are_crossed(run, tmp_path, monkeypatch):
    table = pd.read_csv(MISREAD / "clean.csv").assign(
        method=["a", "b"] * 12, sex=["f"] * 12 + ["m"] * 12
    )
    files = [tmp_path / name for name in ("pre.csv", "post.csv")]
    for file in files:
        table.to_csv(file, index=False)

    def stop_before_sampling(growth, _):
        raise cc.InputError(", ".join(growth.students.cohorts))

    monkeypatch.setattr("chaincat_bayes.inference.growth.track.sample_growth", stop_before_sampling)
    options = ["--bank", MISREAD / "bank.csv", "-o", tmp_path / "out"]
    _, said = run("track", *files, "--by", "method", "--by", "sex", *options)
    crossed = ["a / f", "a / m", "b / f", "b / m"]
    assert ", ".join(crossed) in said
    log = cc.read_log(files)
    assert (
        list(read_growth(log, MISREAD / "bank.csv", ["method", "sex"]).students.cohorts) == crossed
    )
