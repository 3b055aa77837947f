"""The report of a scored log."""

import xarray as xr
from matplotlib.figure import Figure

from ..data.results import settings, table_of
from .class_gain import ClassGain
from .item_use import item_use_section
from .page import Section
from .paths import student_paths
from .style import BLUE, GREY, label_tests, panels
from .wording import means_by_test


def sections(scores: xr.Dataset) -> list[Section]:
    sittings = scores["sat"].sum("student")
    return [
        Section(
            "The class",
            "Each estimate uses the answers up to and including its test. Estimates lean towards "
            "their prior, so the change in their mean can understate the class's gain.",
            _overview(scores),
            table_of(means_by_test(scores)),
        ),
        item_use_section(scores["item_use"].weighted(sittings).mean("test")),
        paths_section(scores, settings(scores)["level"]),
    ]


def paths_section(scores: xr.Dataset, level: float, overlay: xr.DataArray | None = None) -> Section:
    paths = student_paths(scores, overlay)
    text = f"Theta by test, with its {level:.0%} interval. An open dot is a missed test."
    text += "" if overlay is None else " The dashed line is the paper's chained estimate."
    if len(paths) < scores.sizes["student"]:
        text += f" These are the first {len(paths):,} students; scores.csv has them all."
    return Section("Each student", text, paths=paths)


def flagged_sections(gain: ClassGain) -> list[Section]:
    text = (
        "A student who departs from the class rises or falls far more than the rest do. A rushed "
        "sitting counts as missed, and its answers stay in the record."
    )
    table = gain.flagged()
    return [Section("Students to look at", text, table=table)] if len(table) else []


def _overview(scores: xr.Dataset) -> Figure:
    figure, (paths, precision) = panels(2, 2, 3, width_ratios=[3, 2])
    x = label_tests(paths, scores["test"])
    means = means_by_test(scores)
    paths.plot(x, scores["theta"][:150].T, color=GREY, lw=0.5, alpha=0.35)
    paths.plot(x, means["theta"], "o-", color=BLUE, lw=2)
    paths.set(title="Students (grey) and the mean of those who sat", ylabel="Estimated theta")
    precision.plot(label_tests(precision, scores["test"]), means["sd"], "o-")
    precision.set(
        title="Expected error",
        ylabel="Mean posterior SD",
        ylim=(0, 1.1 * float(scores["sd"].mean("student").max())),
    )
    return figure
