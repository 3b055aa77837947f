"""The report of a plan."""

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ..data.results import Result, settings, table_of
from .page import Section
from .style import GREY, INK, RED, group_of, legend_below, panels, plot_of
from .wording import describe_design, frontier_table, recommendation


def sections(result: xr.Dataset | xr.DataTree) -> list[Section]:
    """`result` is a plan, or a tree of `designs` and the bank's `gaps`."""
    designs = _designs(result)
    found = [
        Section("Recommendation", recommendation(designs)),
        Section(
            "Items against error",
            "The RMSE is at the first and last tests, which pre-post has too, from each prior's best "
            "estimate once the course is over. The as-of columns are over all tests, as students "
            "would be told at the time. The gain's SD is the joint model's, for one class.",
            plot_frontier(result),
            _telling_columns(frontier_table(designs)),
        ),
    ]
    if isinstance(result, xr.DataTree):
        gaps = result["gaps"].to_dataset()
        found += [
            Section(
                "What each group lacks",
                f"The one new item that would help most, and the error with it, under "
                f"{describe_design(settings(gaps))}.",
                table=table_of(gaps.drop_dims("added")),
            ),
            Section(
                "As items are added",
                figure=plot_additions(result),
                table=table_of(gaps[["new_group", "a", "b", "rmse", "rmse_as_of"]]),
            ),
        ]
    return found


def _telling_columns(table: pd.DataFrame) -> pd.DataFrame:
    dull = [name for name in ("cool_down", "selection", "best_of") if table[name].nunique() == 1]
    table = table.drop(columns=[*dull, "pre_post_rmse_se", "pre_post_gain_sd", "recommended"])
    return table.dropna(axis=1, how="all").rename(columns={"max_exposure": "cap"})


def _designs(result: Result) -> xr.Dataset:
    return result["designs"].to_dataset() if isinstance(result, xr.DataTree) else result


@plot_of("plan")
def plot_frontier(result: Result) -> Figure:
    """Each design's error against its number of items, with pre-post and the recommendation."""
    designs = _designs(result)
    figure, (axis,) = panels(1, 1, 3.6)
    table = table_of(designs)
    used = settings(designs)
    for (prior, rows), marker in zip(table.groupby("prior"), "os^v", strict=False):
        axis.plot(rows["items"], rows["rmse"], marker, alpha=0.55, label=prior)
    edge = table[table["frontier"]]
    best = table[table["recommended"]]
    axis.errorbar(
        edge["items"], edge["rmse"], 2 * edge["rmse_se"], color=INK, lw=1, label="Frontier"
    )
    axis.plot(
        best["items"], best["rmse"], "o", color=RED, ms=13, fillstyle="none", label="Recommended"
    )
    axis.plot(
        used["pre_post_items"],
        table["pre_post_rmse"].min(),
        "*",
        color=RED,
        ms=11,
        label="Pre-post",
    )
    axis.axhline(used["target"], color=GREY, ls="--", lw=1, label="Target")
    axis.set(xlabel="Items in the course", ylabel="RMSE at the first and last tests")
    legend_below(figure, axis, 7)
    return figure


@plot_of("gaps", "plan")
def plot_additions(result: Result) -> Figure:
    """The error as the items that the bank lacks are added."""
    gaps = result if "added" in result.dims else group_of(result, "gaps", "Use bank_gaps.")
    figure, (axis,) = panels(1, 1, 2.4)
    axis.errorbar(gaps["added"], gaps["rmse"], 2 * gaps["rmse_se"], marker="o", elinewidth=0.8)
    axis.set(xlabel="New items", ylabel="RMSE at the first and last tests")
    axis.locator_params(axis="x", integer=True)
    return figure
