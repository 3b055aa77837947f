"""The paper's Figures 2, 3 and 4, and the curves by which it chose sigma."""

from pathlib import Path

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from chaincat_bayes import settings
from chaincat_bayes.report.drawing.item_use import draw_item_use
from chaincat_bayes.report.drawing.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    legend_below,
    panels,
    styled,
)

CONSTRAINTS = ["(a) Unconstrained", "(b) Constrained"]
LINES = {
    "true_theta": ("True theta", INK, "."),
    "theta": ("Mean estimate", ORANGE, "o"),
    "sd": ("SD", BLUE, "s"),
    "bias": ("Bias", RED, "v"),
    "rmse": ("RMSE", GREEN, "^"),
}


def figure_2(runs: list[xr.Dataset], pre_post: xr.Dataset) -> Figure:
    figure, axes = panels(2, 2, 3.3, sharey=True)
    for axis, run, title in zip(
        axes, runs, ["(a) Independent tests", "(b) Chained tests"], strict=True
    ):
        course, ends = (part[list(LINES)].mean(["scenario", "student"]) for part in (run, pre_post))
        axis.axhline(0, color=GREY, lw=0.6)
        for name, (label, colour, marker) in LINES.items():
            axis.plot(course["test"], course[name], marker=marker, color=colour, label=label)
            axis.plot([0, 10], ends[name], marker, color=colour, markerfacecolor="white", ms=5)
        axis.set_xticks(range(11), ["pre", *map(str, range(1, 10)), "post"])
        axis.set(title=title, xlabel="Test")
    axes[0].set_ylabel("Theta")
    legend_below(figure, axes[0])
    return figure


def figure_3(runs: list[xr.Dataset]) -> Figure:
    figure, axes = panels(2, 2, sharey=True)
    for axis, run, title in zip(axes, runs, CONSTRAINTS, strict=True):
        axis.bar(run["times"], run["repeats"].squeeze() / 1000)
        axis.set(
            title=title,
            xticks=run["times"],
            xlabel="Times that a simulee met an item in nine tests",
        )
    axes[0].set_ylabel("Pairs of simulee and item (thousands)")
    return figure


def figure_4(runs: list[xr.Dataset]) -> Figure:
    figure, axes = panels(2, 1)
    for axis, run, title in zip(axes, runs, CONSTRAINTS, strict=True):
        drawn = draw_item_use(axis, run["item_use"].mean(["scenario", "test"]))
        slopes = axis.twinx()
        slopes.plot(drawn["a"].to_numpy(), "D", color=INK, markerfacecolor="white")
        slopes.set(ylim=(0, 1.1 * float(drawn["a"].max())), ylabel="Discrimination (diamonds)")
        slopes.spines["right"].set_visible(True)
        axis.set_title(title)
    if "group" in runs[0].coords:
        legend_below(figure, axes[0])
    return figure


def sigma_curves(rmse: pd.DataFrame, published: dict[str, float]) -> Figure:
    figure, (axis,) = panels(1, 1, 3.3)
    for name, marker in zip(rmse, "os^", strict=True):
        axis.plot(rmse[name], marker=marker, label=name)
    chosen = [rmse[name][sigma] for name, sigma in published.items()]
    axis.plot(
        list(published.values()),
        chosen,
        "o",
        ms=12,
        color=INK,
        fillstyle="none",
        label="the paper's choice",
    )
    axis.set(xlabel="Sigma, the prior's SD", ylabel="Overall RMSE", xticks=rmse.index)
    axis.legend()
    return figure


def save_all(
    out: Path,
    typical: list[xr.Dataset],
    pre_post: xr.Dataset,
    uses: list[xr.Dataset],
    by_sigma: pd.DataFrame,
    published: dict[str, float],
) -> None:
    used = settings(pre_post)
    note = f"Bank: {Path(used['bank']).name}{' (synthetic)' if used['synthetic_bank'] else ''}"
    with styled():
        drawn = {
            "figure2": figure_2(typical, pre_post),
            "figure3": figure_3(uses),
            "figure4": figure_4(uses),
            "sigma": sigma_curves(by_sigma, published),
        }
        for name, figure in drawn.items():
            figure.suptitle(note, x=0.995, ha="right", size=7, color=GREY)
            figure.savefig(out / f"{name}.png", dpi=200)
