"""What a replay shows, in sentences. Its students are real, so no true theta is known."""

import xarray as xr

from ..data.errors import counted


def is_replay(result: xr.Dataset | xr.DataTree) -> bool:
    return "correlation" in result


def kind_of(result: xr.Dataset | xr.DataTree) -> str:
    return "replay" if is_replay(result) else str(result.attrs.get("kind"))


def replay_verdict(result: xr.Dataset) -> list[str]:
    last = result.isel(scenario=0, test=-1)
    items = float(result["item_use"].sum())
    return [
        f"After {items:.3g} of the {result.sizes['item']} items, the estimates of these "
        f"{counted(result.sizes['student'], 'student')} correlate {float(last['correlation']):.2f} "
        f"with those from the full test, and differ from them by an RMS of {float(last['rmse']):.2f}.",
        "The full test has errors of its own, and shares these answers. So the errors against the "
        "true theta are larger, and a replay cannot tell how often the intervals hold it.",
    ]
