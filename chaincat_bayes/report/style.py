"""One look for every figure."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

from ..irt.maths import Ints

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
