"""Summary tables of draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def bank_table(posterior: xr.Dataset) -> pd.DataFrame:
    items = posterior[[name for name in ("a", "b", "c", "intercept") if name in posterior]]
    mean, sd = (table(("chain", "draw")).to_dataframe() for table in (items.mean, items.std))
    # The mean of b itself is dragged far out by the draws in which a slope is small.
    bank = pd.DataFrame({"a": mean.a, "b": -mean.intercept / mean.a, "a_sd": sd.a, "b_sd": sd.b})
    if "c" in mean:
        bank["c"], bank["c_sd"] = mean.c, sd.c
    return bank


def intervals(draws: Mapping[str, Any], level: float) -> pd.DataFrame:
    """Each quantity's mean and central interval."""
    ends = [(1 - level) / 2, (1 + level) / 2]
    rows = [[float(np.mean(values)), *np.quantile(values, ends)] for values in draws.values()]
    return pd.DataFrame(rows, list(draws), ["estimate", "lower", "upper"])
