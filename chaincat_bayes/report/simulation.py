"""The report of a simulation."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..data.results import settings, table_of
from ..studies.sweeps import average_rmse
from .drawing.item_use import item_use_section
from .drawing.labels import short_labels
from .drawing.page import Section
from .drawing.style import (
    BLUE,
    GREY,
    INK,
    RED,
    label_tests,
    legend_below,
    legend_labels,
    panels,
    plot_of,
)
from .wording import describe_hindsight


def verdict(result: xr.Dataset) -> list[str]:
    averages = average_rmse(result)
    level = settings(result)["level"]
    summary = (
        f"The RMSE, averaged over tests and scenarios, is {float(averages['overall_rmse']):.3f} "
        f"(Monte Carlo error {float(averages['overall_se']):.4f}). The {level:.0%} intervals hold "
        f"the true theta {float(result['coverage'].mean()):.1%} of the time."
    )
    return [summary, *describe_hindsight(result)]


def replay_sections(result: xr.Dataset) -> list[Section]:
    by_test = result[["correlation", "rmse", "bias"]].isel(scenario=0, drop=True)
    names = {"rmse": "RMS difference", "bias": "mean difference"}
    text = "Each student's estimate as of each test, beside their estimate from all the items."
    return [
        Section("Beside the full test", text, plot_replay, table_of(by_test).rename(columns=names)),
        item_use_section(result),
    ]


@plot_of("simulation")
def plot_replay(result: xr.Dataset) -> Figure:
    """The students' last estimates against those from the full test."""
    last = result.isel(scenario=0, test=-1, student=slice(3000))
    figure, (axis,) = panels(1, 1, 3.4)
    axis.plot(last["true_theta"], last["theta"], ".", color=BLUE, alpha=0.35)
    axis.axline((0, 0), slope=1, color=GREY, lw=0.8)
    axis.set(xlabel="Estimate from the full test", ylabel="Estimate from the design")
    return figure


def sections(result: xr.Dataset) -> list[Section]:
    table = average_rmse(result)[["time_averaged_rmse", "time_averaged_se"]]
    table = table.assign(result[["bias", "coverage"]].mean("test"))
    return [
        Section("Over all the tests", table=table_of(table)),
        Section("True and estimated paths", plot=plot_simulated_paths),
        Section(
            "Error and coverage by test",
            "Bias is the mean of estimate minus truth. The dashed line is the intervals' own level.",
            plot_errors,
        ),
        item_use_section(result),
    ]


@plot_of("simulation")
def plot_simulated_paths(result: xr.Dataset) -> Figure:
    """The true and the estimated paths, by scenario."""
    titles = short_labels(result["scenario"].to_numpy()[:12], 20)
    shown = [(title, result.isel(scenario=place)) for place, title in enumerate(titles)]
    if len(shown) == 1:  # there is room for some single simulees
        name, only = shown[0]
        shown[0] = (f"{name}: mean", only)
        shown += [
            (f"Simulee {who}", only.sel(student=[who])) for who in only["student"].to_numpy()[:5]
        ]
    figure, axes = panels(len(shown), 4 if len(shown) > 6 else 3, 2.3, sharey=True)
    for axis, (title, part) in zip(axes, shown, strict=True):
        _draw_path(axis, part)
        axis.set(title=title, ylabel="Theta")
        axis.tick_params(labelleft=True)
    legend_below(figure, axes[0])
    return figure


def _draw_path(axis: Axes, part: xr.Dataset) -> None:
    x = label_tests(axis, part["test"])
    mean = part[["theta", "true_theta", "posterior_sd"]].mean("student", skipna=False)
    low, high = (mean["theta"] + side * mean["posterior_sd"] for side in (-1, 1))
    axis.plot(x, mean["true_theta"], color=INK, label="True")
    axis.plot(x, mean["theta"], "o-", color=BLUE, label="Estimated")
    if "hindsight_theta" in part:
        axis.plot(
            x,
            part["hindsight_theta"].mean("student", skipna=False),
            "--",
            color=RED,
            label="In hindsight",
        )
    axis.fill_between(x, low, high, color=BLUE, alpha=0.15, lw=0, label="One posterior SD")


@plot_of("simulation")
def plot_errors(result: xr.Dataset) -> Figure:
    """The RMSE, bias and coverage, by test and scenario."""
    level = settings(result)["level"]
    figure, axes = panels(3, 3)
    for axis, measure, title in zip(
        axes, ("rmse", "bias", "coverage"), ("RMSE", "Bias", "Coverage"), strict=True
    ):
        x = label_tests(axis, result["test"])
        for place, label in enumerate(legend_labels(result["scenario"].to_numpy())):
            axis.plot(x, result[measure].isel(scenario=place), "o-", label=label)
        axis.set_title(title)
    axes[0].set_ylim(0, 1.08 * float(result["rmse"].max()))
    axes[1].axhline(0, color=GREY, lw=0.8)
    axes[2].axhline(level, color=GREY, lw=0.8, ls="--")
    axes[2].set_ylim(np.clip(float(result["coverage"].min()) - 0.1, 0, level - 0.2), 1.01)
    axes[2].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if result.sizes["scenario"] > 1:
        legend_below(figure, axes[0])
    return figure
