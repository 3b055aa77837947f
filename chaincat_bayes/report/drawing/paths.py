"""Small drawings of single students' paths. Hundreds of them are too many for Matplotlib."""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ...irt.maths import Floats
from .labels import short_labels

_LEFT, _RIGHT, _TOP, _BOTTOM = 23, 165, 6, 90  # in the 170 by 108 box of templates/path.html
_DOT = "h0"
_CROSS = "m-2-2l4 4m0-4l-4 4"


class Path(NamedTuple):
    student: str
    summary: str
    band: str
    line: str
    class_line: str
    overlay: str
    dots: str
    missed: str
    crosses: str
    levels: list[tuple[float, str]]
    ends: tuple[str, str]


def with_name(student: str, name: str) -> str:
    return f"{name} ({student})" if name else student


def student_paths(scores: xr.Dataset, most: int = 1000) -> list[Path]:
    """The first students' `theta` between `lower` and `upper`, all on one scale.

    Any `chained_theta` is a dashed line, and any `own_theta` is crosses. A test that was not `sat` is
    an open dot, unless it is `excused`. The class's line is its `curve_theta`, or else the mean.
    """
    class_line = scores.get("curve_theta", scores["theta"].mean("student")).to_numpy()
    scores = scores.isel(student=slice(most)).transpose("student", "test", ...)
    found = {str(name): values.to_numpy() for name, values in scores.items()}
    theta, lower, upper, sat = (found[name] for name in ("theta", "lower", "upper", "sat"))
    has_dot = sat | ~found.get("excused", np.zeros_like(sat))
    names = found.get("name", np.full(len(sat), ""))
    tests = short_labels(scores["test"].to_numpy(), 12)

    # A few wide bands are cut short, or they would flatten every path.
    low = int(np.floor(min(theta.min(), np.quantile(lower, 0.02))))
    high = int(np.ceil(max(theta.max(), np.quantile(upper, 0.98))))
    x = np.linspace(_LEFT, _RIGHT, len(tests)).round(1).tolist()
    ticks = range(low, high + 1, -(-(high - low) // 4))

    def height(values: ArrayLike) -> list[float]:
        share = (np.clip(values, low, high) - low) / (high - low)
        return list((_BOTTOM + share * (_TOP - _BOTTOM)).round(1).tolist())

    def points(values: Floats, xs: list[float] = x) -> str:
        return " ".join(f"{left},{up}" for left, up in zip(xs, height(values), strict=True))

    def marks(shape: str, values: Floats, drawn: Iterable[object]) -> str:
        places = compress(zip(x, height(values), strict=True), drawn)
        return "".join(f"M{left} {up}{shape}" for left, up in places)

    return [
        Path(
            student=with_name(str(student), names[k]),
            summary=f"From {theta[k, 0]:z.1f} to {theta[k, -1]:z.1f}, last interval "
            f"{lower[k, -1]:z.1f} to {upper[k, -1]:z.1f}; sat {sat[k].sum()} of {len(tests)} tests.",
            band=f"{points(upper[k])} {points(lower[k, ::-1], x[::-1])}",
            line=points(theta[k]),
            class_line=points(class_line),
            overlay=points(found["chained_theta"][k]) if "chained_theta" in found else "",
            dots=marks(_DOT, theta[k], has_dot[k]),
            missed=marks(_DOT, theta[k], has_dot[k] & ~sat[k]),
            crosses=marks(_CROSS, found["own_theta"][k], sat[k]) if "own_theta" in found else "",
            levels=list(zip(height(ticks), map(str, ticks), strict=True)),
            ends=(tests[0], tests[-1] if len(tests) > 1 else ""),
        )
        for k, student in enumerate(scores["student"].to_numpy())
    ]
