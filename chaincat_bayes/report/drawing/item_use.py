"""Which items the tests used."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .labels import short_labels
from .page import Section
from .style import colour, legend_below, legend_labels, panels, plot_of

MOST_BARS = 60


def draw_item_use(axis: Axes, use: xr.DataArray) -> xr.DataArray:
    """Bars of the share of tests that held each item, group by group. Gives them as drawn."""
    use = use.isel(item=np.sort(np.argsort(-use.to_numpy(), kind="stable")[:MOST_BARS]))
    groups = use["group"].to_numpy() if "group" in use.coords else np.full(len(use), "")
    names = sorted(set(groups))
    use = use.isel(item=np.argsort(groups, kind="stable"))
    for number, (name, label) in enumerate(zip(names, legend_labels(names), strict=True)):
        places = np.flatnonzero(np.sort(groups) == name)
        axis.bar(places, use[places], color=colour(number), label=label)
    axis.set_xticks(range(len(use)), short_labels(use["item"].to_numpy(), 14), rotation=90)
    axis.set(xlim=(-0.8, len(use) - 0.2), ylim=(0, 1.02), ylabel="Share of tests with the item")
    axis.yaxis.set_major_formatter(PercentFormatter(1))
    return use


def _use(result: xr.Dataset) -> xr.DataArray:
    if "sat" in result and "scenario" not in result.dims:
        return result["item_use"].weighted(result["sat"].sum("student")).mean("test")
    return result["item_use"].mean(["scenario", "test"])


@plot_of("scores", "simulation")
def plot_item_use(result: xr.Dataset) -> Figure:
    """The share of tests that held each item, group by group."""
    figure, (axis,) = panels(1, 1, 3, dense=result.sizes["item"] > 20)
    if "group" in draw_item_use(axis, _use(result)).coords:
        legend_below(figure, axis)
    return figure


def item_use_section(result: xr.Dataset) -> Section:
    use = _use(result)
    text = "Every item was in at least 1% of the tests."
    if idle := int((use < 0.01).sum()):
        text = f"Items in fewer than 1% of the tests: {idle:,} of the {len(use):,}."
    text += f" The {MOST_BARS} most used are drawn." if len(use) > MOST_BARS else ""
    if "group" not in use.coords:
        return Section("Item use", text, plot_item_use)
    by_group = use.groupby("group")
    table = xr.Dataset({"items": by_group.count(), "share_of_answers": by_group.sum() / use.sum()})
    return Section("Item use by group", text, plot_item_use, table.to_dataframe().reset_index())
