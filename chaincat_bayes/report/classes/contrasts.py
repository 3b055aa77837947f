"""What a track says of its cohorts and its raw scores, in sentences and tables."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...checks.raw_gain import IF_BLANKS_WRONG
from ...data.errors import counted, listed
from ...data.results import settings, table_of
from .class_gain import ClassGain
from .topics import advice, on_the_gain

_ENDS = ["estimate", "lower", "upper"]
_COLUMNS = {
    "cohorts": ["cohort", "measure", *_ENDS, "students"],
    "contrasts": ["cohort", "versus", "measure", *_ENDS],
    "topic_contrasts": ["cohort", "versus", "group", "measure", *_ENDS],
    "classes": ["class", "measure", *_ENDS, "students", "cohort"],
    "spread": ["cohort", "measure", *_ENDS, "students"],
    "blanks": ["test", "measure", *_ENDS, "share_blank"],
}
_IN_WORDS = {
    "start": "start, theta",
    "theta": "gain, theta",
    "cohens_d": "latent d",
    "percent_correct": "points",
    "normalised": "Hake's g",
    "first_sd": "first SD",
    "last_sd": "last SD",
    "gain_on_start": "slope of gain on start",
    "omits_wrong": "of wrong answers, left blank",
    "omits_right": "of right answers, left blank",
    "would_be_wrong": "of blanks, would be wrong",
}
_RAW_IN_WORDS = {
    "first_percent": "first %",
    "last_percent": "last %",
    "points_se": "its SE",
    "first_if_blanks_wrong": "first %, blanks wrong",
    "last_if_blanks_wrong": "last %, blanks wrong",
    "normalised": "raw g",
    "cohens_d": "raw d",
}


def cohort_tables(fit: xr.DataTree) -> dict[str, pd.DataFrame]:
    """Those that it has of its tables by cohort, class or test, by file name."""
    tables = {}
    for name in filter(fit.children.__contains__, _COLUMNS):
        dims = [column for column in _COLUMNS[name] if column in fit[name].dims]
        tables[name] = table_of(fit[name], *dims).filter(_COLUMNS[name])
    return tables | ({"raw": table_of(fit["raw"])} if "raw" in fit.children else {})


def in_words(table: pd.DataFrame) -> pd.DataFrame:
    """A table to be read, in which the model's d cannot be taken for the raw one."""
    if "measure" in table:
        return table.assign(measure=table["measure"].map(_IN_WORDS))
    return table.rename(columns=_RAW_IN_WORDS)


def opening(fit: xr.DataTree) -> list[str]:
    """The sentences that a track opens with."""
    of_cohorts = _cohort_sentences(fit) if "cohorts" in fit.children else []
    of_raw = [*_raw_sentences(fit), *settings(fit)["blank_findings"]]
    of_cohorts += _topic_sentences(fit) if "topic_contrasts" in fit.children else []
    return [
        *of_cohorts,
        ClassGain.of_track(fit).headline(),
        *on_the_gain(fit),
        *of_raw,
        *advice(fit),
    ]


def _with_interval(row: xr.Dataset, measure: str, digits: int = 2, called: str = "") -> str:
    estimate, lower, upper = (
        f"{float(row[end].sel(measure=measure)):z.{digits}f}" for end in _ENDS
    )
    return f"{estimate} ({called}{lower} to {upper})"


def _cohort_sentences(fit: xr.DataTree) -> list[str]:
    used = settings(fit)
    cohorts = fit["cohorts"].to_dataset()
    contrasts = fit["contrasts"].to_dataset()
    interval = f"{used['level']:.0%} interval "
    tests = fit["scores"]["test"].to_numpy()
    names = cohorts["cohort"].to_numpy()
    # Names such as 0 and 1, or f and m, need their column's to be understood.
    needs_column = any(len(name) < 3 or name.isdigit() for name in names)
    called = {name: f"{used['by']} {name}" if needs_column else name for name in names}

    def path(name: str) -> str:
        row = cohorts.sel(cohort=name)
        return (
            f"{called[name]} ({counted(int(row['students']), 'student')}) started at "
            f"{_with_interval(row, 'start')} and gained {_with_interval(row, 'theta')}"
        )

    sentences = []
    in_theta = contrasts.sel(measure="theta")
    # The clearest contrast leads: the one whose interval lies furthest from zero, for its width.
    nearest_end = np.maximum(in_theta["lower"], -in_theta["upper"])
    clearness = nearest_end / (in_theta["upper"] - in_theta["lower"])
    for name in contrasts["cohort"].to_numpy()[np.argsort(-np.asarray(clearness), kind="stable")]:
        row = contrasts.sel(cohort=name)
        this, that = called[name], called[row["versus"].item()]
        gain = row.sel(measure="theta")
        verdict = f"it is not clear whether {this} or {that} gained more"
        if gain["lower"] > 0 or gain["upper"] < 0:
            verdict = f"{this} gained {'more' if gain['lower'] > 0 else 'less'} than {that}"
        sentences.append(
            f"From test {tests[0]} to {tests[-1]}, {verdict}: the difference, {this} minus {that}, is "
            f"{_with_interval(row, 'theta', called=interval)} in theta, "
            f"{_with_interval(row, 'cohens_d')} in latent d, "
            f"{_with_interval(row, 'percent_correct', 1)} in points and "
            f"{_with_interval(row, 'normalised')} in Hake's g{_allowances(used)}."
        )
    if used["confounded"] and used["classes"]:
        sentences[0] += (
            f" But with one class a cohort ({listed(map(called.get, used['confounded']))}), the method "
            "cannot be told from the class."
        )
    return [*sentences, f"In theta, {'; '.join(map(path, names))}."]


def _topic_sentences(fit: xr.DataTree) -> list[str]:
    """The largest and the smallest of each contrast's topics."""
    sentences = []
    for name, of_cohort in fit["topic_contrasts"].to_dataset().groupby("cohort"):
        table = of_cohort.squeeze("cohort")
        order = np.argsort(table["estimate"].sel(measure="theta").to_numpy())
        if len(order) < 2:
            continue
        least, most = (table.isel(group=place) for place in order[[0, -1]])
        sentences.append(
            f"By topic, {name} minus {table['versus'].item()} in theta runs from "
            f"{_with_interval(least, 'theta')} in {least['group'].item()} to "
            f"{_with_interval(most, 'theta')} in {most['group'].item()}."
        )
    return sentences


def _allowances(used: dict[str, Any]) -> str:
    words = f", adjusted for {' and '.join(used['adjust'])}" if used["adjust"] else ""
    if not used["classes"]:
        return f"{words}, with students taken as independent"
    if used["confounded"]:
        return words
    return f"{words}, allowing for the differences between {used['classes']:,} classes"


def _raw_sentences(fit: xr.DataTree) -> list[str]:
    if "raw" not in fit.children:
        return []
    raw = table_of(fit["raw"]).iloc[0]
    sizes = {"Hake's g": raw["normalised"], "d": raw["cohens_d"]}
    in_sizes = "".join(f", {name} {size:z.2f}" for name, size in sizes.items() if pd.notna(size))
    with_blanks = ""
    if "first_if_blanks_wrong" in raw:
        first, last = raw[list(IF_BLANKS_WRONG)]
        with_blanks = (
            f" That is of the questions answered. With blanks as wrong it is {first:.1f}% to "
            f"{last:.1f}%: {last - first:+z.1f} points."
        )
    return [
        f"In raw scores, the {counted(int(raw['students']), 'matched student')} went from "
        f"{raw['first_percent']:.1f}% to {raw['last_percent']:.1f}% right: "
        f"{raw['points']:+z.1f} points{in_sizes}.{with_blanks}"
    ]
