"""Whom an instructor should look to: those who are low, falling behind, rushing or long absent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import ndtr

from ..data.errors import listed
from ..data.results import as_dataset
from ..data.sitting_state import State
from ..irt.maths import Floats
from .feedback import LEVELS, SURE, levels_in_words, likely_levels

LOWEST_SHARE = 0.25  # of the class
FALLEN_BY = 0.4  # theta, against the class
RECENT = 3  # tests
LONG_ABSENCE = 2  # tests in a row


def in_lowest_share(theta: Floats, sd: Floats) -> Floats:
    """By student, the probability of lying below the class's lower quartile."""
    # The class's distribution is the mean of its students' posteriors.
    nodes = np.linspace((theta - 4 * sd).min(), (theta + 4 * sd).max(), 200)
    share_below = ndtr((nodes[:, None] - theta) / sd).mean(axis=1)
    quartile = np.interp(LOWEST_SHARE, share_below, nodes)
    return np.asarray(ndtr((quartile - theta) / sd))


def _falling(against_class: Floats, tests: NDArray[Any]) -> str:
    """Both are by test that the student sat."""
    best = int(against_class.argmax())
    lost = against_class[best] - against_class[-1]
    return f"falling behind since test {tests[best]}" if lost >= FALLEN_BY else ""


def _rushing(too_fast: NDArray[np.bool_]) -> str:
    tests = np.flatnonzero(too_fast) + 1
    recent = tests[tests > len(too_fast) - RECENT]
    return f"rushed test {listed(recent)}" if len(recent) else ""


def _absent(states: NDArray[Any], answered: NDArray[Any]) -> str:
    """A test that is still open to them neither adds to an absence nor ends it."""
    last_seen = np.flatnonzero(answered).max(initial=-1)
    missed = np.isin(states[last_seen + 1 :], [State.MISSED, State.UNFINISHED]).sum()
    if missed < LONG_ABSENCE:
        return ""
    return f"missed the last {missed} tests" if last_seen >= 0 else "has not sat any test"


def _standing(summary: xr.Dataset, thresholds: Sequence[float]) -> pd.DataFrame:
    """Of the students who have sat a test, as of their latest one."""
    summary = summary.isel(student=summary["sat"].any("test").to_numpy())
    sat = summary["sat"].to_numpy()
    tests = summary["test"].to_numpy()
    against_class = (summary["theta"] - summary["curve_theta"]).to_numpy()
    latest = (np.arange(len(sat)), (sat * np.arange(len(tests))).argmax(axis=1))
    theta = summary["theta"].to_numpy()[latest]
    sd = summary["sd"].to_numpy()[latest]
    is_behind = in_lowest_share(against_class[latest], sd) >= SURE
    rows = []
    for student, own in enumerate(sat):
        likely = likely_levels(theta[student], sd[student], thresholds)
        # The lowest quarter of a strong class is not low.
        is_low = likely == LEVELS[:1] or (is_behind[student] and likely[0] in LEVELS[:2])
        falling = _falling(against_class[student, own], tests[own])
        rows.append((theta[student], levels_in_words(likely), "low" if is_low else "", falling))
    return pd.DataFrame(
        rows, summary["student"].to_numpy(), ["latest_theta", "level", "low", "falling"]
    )


def attention(summary: xr.Dataset, thresholds: Sequence[float]) -> xr.Dataset:
    """By student, their `latest_theta` and `level`, and any reasons for `attention`."""
    states = summary["state"].to_numpy()
    table = pd.DataFrame({"latest_theta": np.nan, "level": ""}, summary["student"].to_numpy())
    if "theta" in summary:
        table = _standing(summary, thresholds).reindex(table.index)
    reasons = table.filter(["low", "falling"]).fillna("")
    reasons["rushing"] = list(map(_rushing, summary["too_fast"].to_numpy()))
    reasons["absent"] = list(map(_absent, states, summary["answered"].to_numpy()))
    table["attention"] = ["; ".join(filter(None, own)) for own in reasons.to_numpy()]
    return as_dataset(table[["latest_theta", "level", "attention"]], "student")
