"""The sections of a track's report on its cohorts, its classes and its raw scores."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ..data.results import settings
from .contrasts import cohort_tables, in_words
from .page import Section
from .style import GREY, PALETTE, label_tests, legend_below, panels

_MOST_NAMED_CLASSES = 60
_MARKERS = "os^Dv"
_DASHES = ("-", "--", ":")  # for more cohorts than colours


def cohort_sections(fit: xr.DataTree) -> list[Section]:
    if "cohorts" not in fit.children:
        return []
    tables = cohort_tables(fit)
    used = settings(fit)
    return [
        Section(
            "The contrasts",
            "Each is the cohort minus the one that it is set against. The latent d is the gain in "
            "theta over the SD of true thetas within the cohorts, so it is larger than a d of raw "
            "scores. Points are of percent correct, as expected on all the items. A difference is "
            f"the effect of the {used['by']} only if that was assigned at random.",
            table=in_words(tables["contrasts"]),
        ),
        Section(
            "The cohorts",
            "The figures are for students like each cohort's followed ones, in an average class. "
            "The curves also count those who left or joined late. Their bands are "
            f"{used['level']:.0%} intervals of a curve's level, and can overlap where gains differ.",
            _curves(fit),
            in_words(tables["cohorts"]),
        ),
    ]


def raw_sections(fit: xr.DataTree) -> list[Section]:
    if "raw" not in fit.children:
        return []
    text = (
        "The observed percent correct of the students who sat both the first and the last test. "
        "Nothing is adjusted, and the standard error takes the students to be independent."
    )
    return [Section("Raw scores", text, table=in_words(cohort_tables(fit)["raw"]))]


def class_sections(fit: xr.DataTree) -> list[Section]:
    if "classes" not in fit.children:
        return []
    table = cohort_tables(fit)["classes"]
    starts, gains = (table[table["measure"] == measure] for measure in ("start", "theta"))
    gains = gains.drop(columns="measure").rename(columns={"estimate": "gain"})
    gains.insert(1, "start", starts["estimate"].to_numpy())
    text = (
        f"The gain of each class's followed students, in theta, with its {settings(fit)['level']:.0%} "
        "interval. That of a small class leans towards the others'."
    )
    figure = _class_gains(gains, _compared(fit), settings(fit)["by"])
    return [Section("Each class's gain", text, figure, gains)]


def _compared(fit: xr.DataTree) -> list[str]:
    return list(fit["cohorts"]["cohort"].to_numpy()) if "cohorts" in fit.children else []


def _curves(fit: xr.DataTree) -> Figure:
    used = settings(fit)
    figure, (axis,) = panels(1, 1, 3.4)
    x = label_tests(axis, fit["posterior"]["test"])
    ends = [(1 - used["level"]) / 2, (1 + used["level"]) / 2]
    for place, name in enumerate(_compared(fit)):
        curve = fit["posterior"]["curve"].sel(cohort=name)
        turn, colour = divmod(place, len(PALETTE))
        style: dict[str, Any] = {
            "color": PALETTE[colour],
            "ls": _DASHES[turn],
            "marker": _MARKERS[place % len(_MARKERS)],
        }
        axis.plot(x, curve.mean(["chain", "draw"]), label=_label(used["by"], name), **style)
        band = curve.quantile(ends, ["chain", "draw"])
        axis.fill_between(x, *band, color=PALETTE[colour], alpha=0.15, lw=0)
    axis.set_ylabel("Theta")
    legend_below(figure, axis)
    return figure


def _label(by: str, cohort: str) -> str:
    return f"{by.lstrip('_')[:20]}: {cohort[:30]}"  # Matplotlib drops a label that starts with _


def _class_gains(gains: pd.DataFrame, cohorts: list[str], by: str | None) -> Figure:
    place = pd.Index(cohorts).get_indexer(gains.get("cohort", [""] * len(gains)))
    gains = gains.assign(place=place).sort_values(["place", "gain"], ignore_index=True)
    figure, (axis,) = panels(1, 1, 3.4)
    for number, rows in gains.groupby("place"):
        colour = GREY if by and number < 0 else PALETTE[max(number, 0) % len(PALETTE)]
        label = _label(by, cohorts[number]) if by and number >= 0 else "Mixed, or another"
        axis.vlines(rows.index, rows["lower"], rows["upper"], color=colour, lw=1)
        marker = _MARKERS[max(number, 0) % len(_MARKERS)]
        axis.plot(rows.index, rows["gain"], marker, color=colour, label=label)
    axis.axhline(0, color=GREY, lw=0.8)
    named = gains["class"].str[:14][: len(gains) if len(gains) <= _MOST_NAMED_CLASSES else 0]
    axis.set_xticks(np.arange(len(named)), named, rotation=90 if named.str.len().sum() > 70 else 0)
    axis.set(xlabel="Class", ylabel="Gain in theta")
    if by:
        legend_below(figure, axis)
    return figure
