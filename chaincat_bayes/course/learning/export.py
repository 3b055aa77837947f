"""What a course has learnt of its items, for the next term."""

import numpy as np
import pandas as pd
import xarray as xr

from ...adaptive.design import Design
from ...data.results import as_dataset, provenance
from ...store.record import Record
from ..forecasts import counting_for
from .refits import fitted

_DRAWS = 1000


def bank_so_far(record: Record, design: Design) -> xr.DataTree:
    """As `calibrate` writes a bank.nc. Retired and faulty items are left out."""
    dates = record.dates()
    marks = counting_for(len(dates), record.marks_for_forecasts())
    fit = fitted(record, design, marks, dates, len(dates)).fit
    in_bank = ~fit.items.is_set_aside
    in_bank[record.retired()] = False
    bank = fit.items.bank.select(in_bank).provisional()
    draws = fit.item_draws(_DRAWS)[:, in_bank]
    parameters = draws.parameters() | {"intercept": draws.intercept}
    posterior = xr.Dataset(
        {name: (("chain", "draw", "item"), values[None]) for name, values in parameters.items()},
        {"chain": [0], "draw": range(_DRAWS), "item": np.array(bank.items, object)},
    )
    settings = {"model": "learnt in a course", "synthetic_bank": bank.synthetic}
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs=provenance("bank", settings)),
            "posterior": posterior,
            "bank": as_dataset(bank.to_frame().set_index("item"), "item"),
            "items": as_dataset(pd.DataFrame({"in_bank": in_bank}, fit.items.bank.items), "item"),
        }
    )


def parameters_by_test(record: Record) -> pd.DataFrame:
    """The items as they were known when each test opened, and whether answers to them counted then."""
    tables = [pd.DataFrame(columns=["test", "item"])]
    for test in range(len(record.dates())):
        version = record.version_of(test)
        learnt = record.learnt_items(version)
        table = (
            record.bank(version).to_frame().drop(columns=["group", "provisional"], errors="ignore")
        )
        tables.append(table.assign(test=test + 1, counted=~learnt.is_set_aside if learnt else True))
    return pd.concat(tables, ignore_index=True)
