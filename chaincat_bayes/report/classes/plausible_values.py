"""Draws of the students' thetas, as a table for analyses of the user's own."""

from os import PathLike
from typing import Any

import pandas as pd
import xarray as xr

from ...data.errors import InputError, check_count
from ...data.files import FilePath
from ...data.results import evenly_spread, load, table_of


def plausible_values(track: xr.DataTree | FilePath, count: int = 20) -> pd.DataFrame:
    """By student and test, whether they `sat` it, and the draws `pv1`, `pv2` and so on.

    Each column is one draw of every student's whole path. Do your analysis once on each, and combine
    the results by Rubin's rules. It may use only the columns that `track` was given, as classes, `by`
    or `adjust`: the effect of any other comes out too small.

    Args:
        track: A result of `track`, or its file.
        count: How many draws.
    """
    fit: Any = load(track) if isinstance(track, str | PathLike) else track
    if getattr(fit, "attrs", {}).get("kind") != "track":
        raise InputError("Plausible values come from a result of `track`.")
    theta = fit["posterior"]["theta"].transpose("chain", "draw", "student", "test")
    draws = theta.to_numpy().reshape(-1, *theta.shape[2:])
    check_count("count", count, 1, len(draws))
    far_apart = evenly_spread(len(draws), count)
    columns = {f"pv{k}": (("student", "test"), draws[draw]) for k, draw in enumerate(far_apart, 1)}
    return table_of(fit["scores"].to_dataset()[["sat"]].assign(columns), "student", "test")
