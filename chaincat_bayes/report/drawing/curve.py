"""The figure of a class's curve."""

import xarray as xr
from matplotlib.figure import Figure

from ...data.errors import InputError
from ...data.results import Result, settings
from .style import BLUE, RED, label_tests, legend_below, panels, plot_of


@plot_of("track", "comparison", "course")
def plot_curve(result: Result) -> Figure:
    """The class's curve in hindsight, with its interval, beside any mean of the paper's estimate."""
    level = settings(result)["level"]
    if isinstance(result, xr.DataTree):
        draws = result["curve" if "curve" in result.children else "posterior"].dataset["curve"]
        if "cohort" in draws.dims:
            raise InputError("This track has a curve for each cohort. Use plot_cohorts.")
        curve = draws.mean(["chain", "draw"])
        lower, upper = draws.quantile([(1 - level) / 2, (1 + level) / 2], ["chain", "draw"])
    elif "curve_theta" not in result:
        raise InputError("This class has no answers yet.")
    else:
        curve, lower, upper = (result[f"curve_{name}"] for name in ("theta", "lower", "upper"))
    figure, (axis,) = panels(1, 1, 3.2)
    x = label_tests(axis, curve["test"])
    axis.plot(x, curve, "o-", color=BLUE, label="The class's curve, in hindsight")
    axis.fill_between(x, lower, upper, color=BLUE, alpha=0.15, lw=0, label=f"{level:.0%} interval")
    if len(x) == 1:  # one test gives a band no width
        axis.vlines(x, lower, upper, color=BLUE, alpha=0.3, lw=6)
    if isinstance(result, xr.DataTree):
        scores = result["scores"].to_dataset()
        chained = scores["chained_theta"].where(scores["sat"]).mean("student")
        axis.plot(x, chained, "s--", color=RED, label="Mean chained estimate (sigma 0.3)")
    axis.set_ylabel("Theta")
    legend_below(figure, axis)
    return figure
