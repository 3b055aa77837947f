"""The report of a scored log."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.figure import Figure

from ...data.errors import InputError, listed
from ...data.results import Result, settings, table_of
from ...data.text import cell_text
from ..drawing.item_use import item_use_section
from ..drawing.labels import short_labels
from ..drawing.page import Section
from ..drawing.paths import student_paths
from ..drawing.style import BLUE, GREY, RED, label_tests, panels, plot_of
from ..wording import means_by_test
from .class_gain import ClassGain


def sections(scores: xr.Dataset) -> list[Section]:
    return [
        Section(
            "The class",
            "Each estimate uses the answers up to and including its test. Estimates lean towards "
            "their prior, so the change in their mean can understate the class's gain. Each mean is "
            "of those who sat that test, who may differ from test to test.",
            plot_scores,
            table_of(means_by_test(scores)),
        ),
        item_use_section(scores),
        paths_section(scores, settings(scores)["level"]),
    ]


UNLINKED = "No shared questions link the tests, so any rise or fall here is only a guess."


def paths_section(scores: xr.Dataset, level: float) -> Section:
    paths = student_paths(scores)
    text = (
        f"Theta by test, with its {level:.0%} interval. The dotted line is the class. An open dot is a "
        "test with no answers that count."
    )
    if "chained_theta" in scores:
        text += " The dashed line is the paper's chained estimate."
    if "own_theta" in scores:
        text += " A cross is the result of that test alone, which is far less exact."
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


@plot_of("scores", "track", "comparison", "course")
def plot_students(result: Result, students: Sequence[object] | None = None) -> Figure:
    """Single students' paths with their intervals: those with these ids, or the first 24."""
    scores = result["scores"].to_dataset() if isinstance(result, xr.DataTree) else result
    if "theta" not in scores:
        raise InputError("This class has no answers yet.")
    known = list(scores["student"].to_numpy())
    named = [students] if isinstance(students, str | int) else students
    shown = known[:24] if named is None else list(map(cell_text, named))
    if not shown or set(shown) - set(known):
        raise InputError(f"students must be among {listed(known)}, not {listed(shown)}.")
    figure, axes = panels(len(shown), 4, 1.8, sharey=True)
    for axis, student, title in zip(axes, shown, short_labels(shown, 20), strict=True):
        own = scores.sel(student=student)
        x = label_tests(axis, own["test"])
        missed = ~(own["sat"] | own.get("excused", False)).to_numpy()
        axis.fill_between(x, own["lower"], own["upper"], color=BLUE, alpha=0.15, lw=0)
        axis.plot(x, own["theta"], "o-", color=BLUE)
        axis.plot(x[missed], own["theta"][missed], "o", color=BLUE, mfc="white")
        if "chained_theta" in own:
            axis.plot(x, own["chained_theta"], "--", color=RED, lw=1)
        axis.set_title(title)
    figure.supylabel("Theta", size=9)
    return figure


@plot_of("scores")
def plot_scores(scores: xr.Dataset) -> Figure:
    """The students' estimates as of each test, their mean, and their expected error."""
    figure, (paths, precision) = panels(2, 2, 3, width_ratios=[3, 2])
    x = label_tests(paths, scores["test"])
    means = means_by_test(scores)
    paths.plot(x, scores["theta"][:150].T, color=GREY, lw=0.5, alpha=0.35)
    paths.plot(x, means["mean_theta"], "o-", color=BLUE, lw=2)
    paths.set(title="Students, and the mean of those who sat", ylabel="Estimated theta")
    precision.plot(label_tests(precision, scores["test"]), means["mean_posterior_sd"], "o-")
    precision.set(
        title="Expected error",
        ylabel="Mean posterior SD",
        ylim=(0, 1.1 * float(scores["sd"].mean("student").max())),
    )
    return figure
