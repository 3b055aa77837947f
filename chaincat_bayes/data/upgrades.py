"""Give a result of an earlier release what today's have, so that no report need know of it.

Nothing that was stored is changed or dropped.
"""

import json

import numpy as np
import xarray as xr

_ENDS = ("estimate", "lower", "upper")


def upgrade(result: xr.DataTree) -> None:
    if "settings" not in result.attrs:
        return
    result.attrs.setdefault("date", "Undated")
    used = json.loads(result.attrs["settings"])
    added = _upgrade_kind(result, used.get("findings", []))
    if missing := {name: value for name, value in added.items() if name not in used}:
        result.attrs["settings"] = json.dumps(used | missing)


def _upgrade_kind(result: xr.DataTree, findings: list[str]) -> dict[str, object]:
    """Add the variables that its kind lacks. Returns defaults for the settings that it may lack."""
    match result.attrs.get("kind"):
        case "calibration":  # in 0.2.0 its only findings were those on the link
            return {"link_findings": findings, "model_findings": []}
        case "track":
            if "students" not in result.children and "gain" in result.children:
                result["students"] = _all_followed(result["scores"].dataset["student"])
                result["repeats"] = _no_repeats()
                result["everyones_gain"] = result["gain"].to_dataset()
            return {"findings": [], "effects": ["practice"], "blank_findings": []}
        case "course" if "theta" in result:
            if "followed" not in result:
                result.update(_all_followed(result.dataset["student"]))
                result.update(_no_repeats().rename({end: f"repeats_{end}" for end in _ENDS}))
                for name in ("theta", "sd", "lower", "upper"):
                    result[f"everyones_gain_{name}"] = result.dataset.get(f"gain_{name}", np.nan)
            return {"findings": [], "gain_tests": result["test"].to_numpy().tolist()}
    return {}


def _all_followed(students: xr.DataArray) -> xr.Dataset:
    """In 0.1.0 the gain was everyone's, and nobody was flagged."""
    followed = xr.ones_like(students, bool)
    return xr.Dataset({"followed": followed, "flags": xr.full_like(students, "", object)})


def _no_repeats() -> xr.Dataset:
    """In 0.1.0 every answer counted as a first meeting, so both habits were held at zero."""
    values = {"estimate": 0.0, "lower": np.nan, "upper": np.nan}
    habits = np.array(["consistency", "practice"], object)
    return xr.Dataset(
        {end: ("quantity", [value] * 2) for end, value in values.items()}, {"quantity": habits}
    )
