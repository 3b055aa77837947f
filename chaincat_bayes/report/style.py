"""One look for every figure."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

from ..data.errors import InputError
from ..data.results import is_netcdf, load
from ..irt.maths import Ints

type Plot[**More] = Callable[Concatenate[Any, More], Figure]

# Okabe and Ito's colours, which stay apart under colour blindness and in grey.
BLUE, ORANGE, GREEN, PINK, SKY, RED, GOLD = PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7"),
    *("#56B4E9", "#D55E00", "#8C6D1F"),
)
INK, GREY = "#1a1a1a", "#8a8a8a"

_SETTINGS: Any = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "lines.markersize": 4,
    "savefig.dpi": 160,
    "svg.fonttype": "none",
    "svg.hashsalt": "chaincat",
    "text.parse_math": False,  # an id such as $5 is text
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save figures inside this."""
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph"
        )  # the browser has the fonts that Matplotlib lacks
        yield


def plot_of[**More](*kinds: str) -> Callable[[Plot[More]], Plot[More]]:
    """Make a public plot, which takes a result of these kinds or its file, and draws it in style."""

    def decorate(draw: Plot[More]) -> Plot[More]:
        @functools.wraps(draw)
        def plot(result: Any, *more: More.args, **options: More.kwargs) -> Figure:
            result = load(result) if is_netcdf(result) else result
            if getattr(result, "attrs", {}).get("kind") not in kinds:
                raise InputError(
                    f"{draw.__name__} takes a result of the kind {' or '.join(kinds)}."
                )
            with styled():
                return draw(result, *more, **options)

        return plot

    return decorate


def group_of(result: Any, name: str, otherwise: str) -> xr.Dataset:
    """A group that a figure needs."""
    if name not in getattr(result, "children", ()):
        raise InputError(f"This result has no {name}. {otherwise}")
    group: xr.Dataset = result[name].to_dataset()
    return group


def panels(
    count: int, columns: int, height: float = 2.6, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of the page's width."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(8.5, 0.4 + rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for place in range(count, len(axes)):
        axes[place].remove()
        axes[place - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def item_panels(
    items: Sequence[str], ylabel: str, columns: int = 6, legend_rows: int = 0
) -> tuple[Figure, list[Axes]]:
    """A small panel an item, of a share against theta. Fixed margins spare seconds of layout."""
    columns = min(len(items), columns)
    rows = -(-len(items) // columns)
    above, below = 0.3 + 0.25 * legend_rows, 0.55  # inches
    height = above + below + rows * min(7.5 / columns, 3.2)
    figure = Figure(figsize=(8.5, height))
    margins = {"left": 0.08, "right": 0.99, "top": 1 - above / height, "bottom": below / height}
    grid = figure.add_gridspec(rows, columns, hspace=0.35, wspace=0.1, **margins)
    axes: list[Axes] = []
    for place, name in enumerate(items):
        axis = figure.add_subplot(grid[place], sharex=axes[0] if axes else None)
        axis.set(ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
        axis.set_title(name[: 108 // columns], size=8, pad=2, loc="center", y=1)
        axis.tick_params(labelleft=place % columns == 0, labelbottom=place >= len(items) - columns)
        axes.append(axis)
    figure.supxlabel("Theta", size=9, y=0.08 / height)
    figure.supylabel(ylabel, size=9, x=0.005)
    return figure, axes


def cohort_style(place: int) -> dict[str, Any]:
    turn, colour = divmod(place, len(PALETTE))
    dashes = ("-", "--", ":")[turn]  # for more cohorts than colours
    return {"color": PALETTE[colour], "ls": dashes, "marker": "os^Dv"[place % 5]}


def cohort_label(by: str, cohort: str) -> str:
    return f"{by.lstrip('_')[:20]}: {cohort[:30]}"  # Matplotlib drops a label that starts with _


def label_tests(axis: Axes, tests: ArrayLike) -> Ints:
    """Put the tests along the x axis, and give their places on it."""
    names = [str(name)[:14] for name in np.asarray(tests)]
    places = np.arange(len(names))
    every = -(-len(names) // 12)
    slanted: Any = {"rotation": 35, "ha": "right"} if sum(map(len, names[::every])) > 30 else {}
    axis.set_xticks(places[::every], names[::every], **slanted)
    axis.set_xlabel("Test")
    return places


def legend_below(figure: Figure, axis: Axes, columns: int = 4) -> None:
    figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=columns)
