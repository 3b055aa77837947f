"""Small drawings of single students' paths. Hundreds of them are too many for Matplotlib."""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from ..irt.maths import Floats

_LEFT, _RIGHT, _TOP, _BOTTOM = 22, 194, 6, 88  # in the 200 by 104 box of templates/path.html


class Path(NamedTuple):
    student: str
    summary: str
    band: str
    line: str
    overlay: str
    dots: str
    missed: str
    levels: list[tuple[float, str]]
    ends: tuple[str, str]


def student_paths(
    scores: xr.Dataset, overlay: xr.DataArray | None = None, most: int = 1000
) -> list[Path]:
    """The first students' `theta` between `lower` and `upper`, all on one scale."""
    scores = scores.isel(student=slice(most)).transpose("student", "test", ...)
    theta, lower, upper, sat = (
        scores[name].to_numpy() for name in ("theta", "lower", "upper", "sat")
    )
    other = None if overlay is None else overlay.transpose("student", "test").to_numpy()[:most]
    students, tests = (
        [str(name) for name in scores[dim].to_numpy()] for dim in ("student", "test")
    )
    return draw_paths(students, tests, theta, lower, upper, sat, other)


def draw_paths(
    students: list[str],
    tests: list[str],
    theta: Floats,
    lower: Floats,
    upper: Floats,
    sat: NDArray[np.bool_],
    other: Floats | None = None,
) -> list[Path]:
    """The arrays are (student, test). `other` is a second estimate to lay over the first."""
    low = int(np.floor(lower.min()))
    high = int(np.ceil(upper.max()))
    x = np.linspace(_LEFT + 4, _RIGHT, len(tests)).round(1).tolist()

    def height(values: ArrayLike) -> list[float]:
        share = (np.asarray(values) - low) / (high - low)
        return list((_BOTTOM + share * (_TOP - _BOTTOM)).round(1).tolist())

    def points(xs: list[float], values: Floats) -> str:
        return " ".join(f"{left},{up}" for left, up in zip(xs, height(values), strict=True))

    def dots(values: Floats, drawn: Iterable[object]) -> str:
        places = compress(zip(x, height(values), strict=True), drawn)
        return "".join(f"M{left} {up}h0" for left, up in places)

    marked = range(low, high + 1, -(-(high - low) // 4))
    return [
        Path(
            student,
            f"From {theta[k, 0]:.1f} to {theta[k, -1]:.1f}, last interval {lower[k, -1]:.1f} to "
            f"{upper[k, -1]:.1f}; sat {sat[k].sum()} of {len(tests)} tests.",
            f"{points(x, upper[k])} {points(x[::-1], lower[k, ::-1])}",
            points(x, theta[k]),
            "" if other is None else points(x, other[k]),
            dots(theta[k], [True] * len(x)),
            dots(theta[k], ~sat[k]),
            list(zip(height(marked), map(str, marked), strict=True)),
            (tests[0][:14], tests[-1][:14] if len(tests) > 1 else ""),
        )
        for k, student in enumerate(students)
    ]
