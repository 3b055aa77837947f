"""The report of a plan."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ..data.attendance import Flags
from ..data.results import Result, settings, table_of
from .drawing.page import Section
from .drawing.style import BLUE, GREY, INK, RED, group_of, legend_below, panels, plot_of
from .wording import describe_design, frontier_table, recommendation


def verdict(result: Result) -> list[str]:
    use = "To use it, say --design design.toml."
    where = f"The file design.toml, beside this report, holds that design. {use}"
    from_python = "cc.recommended_design gives that design. The command writes it as design.toml."
    return [
        *recommendation(_designs(result)),
        where if isinstance(result, xr.DataTree) else from_python,
    ]


def sections(result: xr.Dataset | xr.DataTree) -> list[Section]:
    """`result` is a plan, or a tree of `designs` and the bank's `gaps`."""
    frontier = frontier_table(_designs(result))
    designs = Section(
        "Items against error",
        "The RMSE is at the first and last tests, which pre-post has too, from each prior's best "
        "estimate once the course is over. The columns as of each test are over all tests, as students "
        "would be told at the time. The gain's SD is the joint model's, for one class.",
        plot_frontier,
        _telling_columns(frontier),
        marked=int(frontier["recommended"].argmax()),
    )
    return [designs, *(_gap_sections(result["gaps"].to_dataset()) if "gaps" in result else [])]


def _gap_sections(gaps: xr.Dataset) -> list[Section]:
    baseline = float(gaps["rmse"][0])
    by_group = table_of(gaps.drop_dims("added")).rename(columns=lambda c: c.removeprefix("first_"))
    by_group = by_group.drop(columns="simulated", errors="ignore")
    on_error = f"One of under {2 * float(gaps['rmse_se'][0]):.3f} may be Monte Carlo error."
    if not _is_simulated(gaps, "first_simulated", "group").all():
        on_error = "Each is interpolated by the item's information, from the additions below."
    added = table_of(gaps[["new_group", "a", "b", "rmse", "rmse_as_of"]])
    added = added.rename(columns={"added": "new items", "new_group": "group"})
    for table in (by_group, added):
        table.insert(table.columns.get_loc("rmse") + 1, "change", table["rmse"] - baseline)
    on_the_rest = ""
    if not (is_simulated := _is_simulated(gaps)).all():
        added["how found"] = np.where(is_simulated, "simulated", "interpolated")
        on_the_rest = " The errors between them are interpolated by the items' information."
    found = [
        Section(
            "What each group lacks",
            "The one new item that would help each group most. New items are tried with content "
            "balancing if the bank has groups that allow it under this cap, and otherwise for the bank "
            f"as a whole. The design is {describe_design(settings(gaps))}. With no new item "
            f"that has an RMSE of {baseline:.3f}, and each change is from there. {on_error}",
            table=by_group.sort_values("rmse"),
        )
    ]
    if len(added) > 1:
        text = (
            "Each goes where its information promises most, under the same design. "
            f"Dots were simulated, and their bars are two Monte Carlo errors.{on_the_rest}"
        )
        found.append(Section("As items are added", text, plot_additions, added))
    return found


def _is_simulated(gaps: Result, flag: str = "simulated", by: str = "added") -> Flags:
    """A stored plan that has no such flag did not interpolate those errors."""
    flags = gaps[flag] if flag in gaps else np.ones(gaps.sizes[by])
    return np.asarray(flags, bool)


def _telling_columns(table: pd.DataFrame) -> pd.DataFrame:
    dull = [name for name in ("cool_down", "selection", "best_of") if table[name].nunique() == 1]
    shown = table.drop(columns=[*dull, "pre_post_rmse_se", "recommended"])
    shown.insert(0, "choice", table["recommended"].map({True: "recommended", False: ""}))
    return shown.astype({"max_exposure": "Int64"}).dropna(axis=1, how="all")


def _designs(result: Result) -> xr.Dataset:
    return result["designs"].to_dataset() if isinstance(result, xr.DataTree) else result


@plot_of("plan")
def plot_frontier(result: Result) -> Figure:
    """Each design's error against its number of items, with pre-post and the recommendation."""
    designs = _designs(result)
    figure, (axis,) = panels(1, 1, 3.6)
    table = table_of(designs)
    used = settings(designs)
    for (prior, rows), marker in zip(table.groupby("prior"), cycle("os^v"), strict=False):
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
    legend_below(figure, axis)
    return figure


@plot_of("gaps", "plan")
def plot_additions(result: Result) -> Figure:
    """The error as the items that the bank lacks are added."""
    gaps = result if "added" in result.dims else group_of(result, "gaps", "Use bank_gaps.")
    figure, (axis,) = panels(1, 1, 2.4)
    simulated = gaps.isel(added=_is_simulated(gaps))
    axis.plot(gaps["added"], gaps["rmse"], color=BLUE)
    errors = 2 * simulated["rmse_se"]
    dots: dict[str, Any] = {"fmt": "o", "color": BLUE, "elinewidth": 0.8}
    axis.errorbar(simulated["added"], simulated["rmse"], errors, label="Simulated", **dots)
    axis.axhline(gaps["rmse"].to_numpy()[0], color=GREY, ls="--", lw=1, label="With no new item")
    legend_below(figure, axis)
    axis.set(xlabel="New items", ylabel="RMSE at the first and last tests")
    axis.locator_params(axis="x", integer=True)
    return figure
