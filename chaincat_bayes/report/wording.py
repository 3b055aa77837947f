"""How a run describes itself, in the terminal and at the top of its report."""

from typing import Any

import xarray as xr

from ..adaptive.design import PriorOptions
from ..data.bank import STANDIN_NOTE
from ..data.errors import counted
from ..data.results import Result, settings


def describe_prior(used: dict[str, Any]) -> str:
    options = [
        f"{name.replace('_', ' ')} {used[name]:g}"
        for name in PriorOptions.__annotations__
        if name != "prior" and used.get(name) is not None and (name, used[name]) != ("mean", 0)
    ]
    return f"{used['prior']} prior" + (f" ({', '.join(options)})" if options else "")


def describe_design(used: dict[str, Any]) -> str:
    parts = [f"{counted(used['tests'], 'test')} of {counted(used['length'], 'item')}"]
    parts += ["content balanced"] if used["balance"] else []
    if "max_exposure" in used:
        parts.append(f"an item at most {counted(used['max_exposure'], 'time')} a student")
    return ", ".join([*parts, describe_prior(used)])


def describe_run(result: Result) -> list[str]:
    used = settings(result)
    lines = list(used.get("notes", []))
    if result.attrs["kind"] == "simulation":
        lines.append(
            f"{counted(result.sizes['student'], 'simulee')} a scenario; {describe_design(used)}. "
            f"Seed {result.attrs['seed']}."
        )
    elif "prior" in used:
        lines.append(f"Scored under the {describe_prior(used)}.")
    return lines + ([STANDIN_NOTE] if used.get("synthetic_bank") else [])


def means_by_test(scores: xr.Dataset) -> xr.Dataset:
    """Mean theta and SD over the students who sat each test, and their number."""
    means = scores[["theta", "sd"]].where(scores["sat"]).mean("student")
    return means.assign(students=scores["sat"].sum("student"))
