"""Any result's report."""

from collections.abc import Callable
from typing import Any, cast

import xarray as xr

from ..data.errors import InputError
from ..data.files import FilePath, write_whole
from ..data.results import Result
from . import calibration, course, growth, plan, scores, simulation
from .contrasts import opening
from .page import Section, render
from .style import styled
from .wording import describe_run

_REPORTS: dict[str, tuple[str, Callable[[Any], list[Section]]]] = {
    "calibration": ("Calibration", calibration.sections),
    "simulation": ("A simulated course", simulation.sections),
    "plan": ("A plan for the course", plan.sections),
    "course": ("Class report", course.sections),
    "scores": ("Scores", scores.sections),
    "track": ("Growth", growth.track_sections),
    "comparison": ("Priors compared", growth.comparison_sections),
}


def write_report(result: Result, path: FilePath) -> None:
    """Write a result as one HTML file that needs no network.

    Args:
        result: From `calibrate`, `simulate`, `replay`, `plan`, `score`, `track`, `compare` or
            `class_summary`.
        path: The file. An earlier one is replaced.
    """
    if result.attrs.get("kind") not in _REPORTS:
        raise InputError(f"There are reports of these results only: {', '.join(_REPORTS)}.")
    title, sections = _REPORTS[result.attrs["kind"]]
    is_track = result.attrs["kind"] == "track"
    first_lines = opening(cast(xr.DataTree, result)) if is_track else describe_run(result)
    with styled():
        page = render(title, first_lines, sections(result), result.attrs["package_version"])
    write_whole(path, page.encode())
