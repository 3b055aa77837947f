"""Read a bank from a table or a posterior, and its content groups."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..data.bank import STANDIN, Bank
from ..data.errors import InputError, check_number, listed
from ..data.results import Result, is_netcdf, load
from ..data.text import as_number, folded, heading
from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats
from .posterior import bank_from_posterior, item_draws
from .tables import HEADINGS, ROW_NAMES, Source, Table, read_pairs, read_table


def _spellings(letter: str, *words: str) -> tuple[str, ...]:
    endings = ("", "par", "param", "parameter", "est", "hat")
    return tuple(name + ending for name in (letter, *words) for ending in endings)


_A = _spellings("a", "a1", "discrimination", "slope")
_B = _spellings("b", "difficulty")
_C = _spellings("c", "g", "guess", "guessing", "pseudoguessing", "lower", "lowerasymptote")

_ERRORS = ("a_sd", "b_sd", "c_sd")

type BankSource = Bank | Source | xr.DataTree


def read_bank(
    source: BankSource, *, scale: float = 1.0, item_model: type[ItemModel] = Logistic
) -> Bank:
    """Read an item bank.

    Args:
        source: A table, as a file or DataFrame: ours (`item,a,b`, with `c` and `group` if any),
            mirt's (`a1,d,g,u` or `a,b,g,u`) or catR's (`a,b,c,d`). Or a calibration, or any other
            converged posterior with `a` and `b` by item, as a tree or a `.nc` file. Or
            `"fci-standin"`, the built-in synthetic bank.
        scale: Multiplies the discriminations. Give 1.702 for those on the normal-ogive scale.
        item_model: The class of the items in a posterior of your own model.

    Returns:
        The bank. From a posterior it has the parameters' means, but b = mean(a b) / mean(a).
    """
    check_number("scale", scale, 0.1, 10)
    if isinstance(source, Bank):
        bank = source
    elif isinstance(source, str) and source == STANDIN:
        table = read_bank(Path(__file__).with_name("fci_standin.csv"))
        bank = Bank.from_model(table.items, table.model, table.groups, STANDIN)
    elif isinstance(source, xr.DataTree):
        bank = _from_result(source, item_model, "The calibration")
    elif is_netcdf(source):
        result = load(source, groups=["bank", "items"])
        if "bank" not in result:
            result = load(source, groups=["posterior", "sample_stats", "constant_data"])
        bank = _from_result(result, item_model, os.fspath(source))
    else:
        bank = _from_table(read_table(source, "bank", [*HEADINGS["item"], *_A, *_B, "d"]))
        bank = bank.leaving_out(_left_out_beside(source, bank))
    if item_model is not Logistic and not isinstance(bank.model, item_model):
        raise InputError(
            f"item_model is for a posterior of your own model, and not for {bank.name}."
        )
    if scale == 1:
        return bank
    scaled = replace(bank.model, a=bank.a * scale)
    errors = None if bank.errors is None else bank.errors * [[scale], [1], [1]]
    rescaled = Bank.from_model(bank.items, scaled, bank.groups, bank.name)
    return rescaled.leaving_out(bank.left_out).with_errors(errors)


def _left_out_beside(source: Source, bank: Bank) -> list[str]:
    """The items that `calibrate` left out, if its items.csv lies beside this very bank."""
    if isinstance(source, pd.DataFrame):
        return []
    try:
        table = read_table(Path(source).with_name("items.csv"), "items")
        items = table.labels(table.require("item"))
        in_bank = table.apply(table.require("inbank"), lambda text: folded(text) == "true", bool)
    except InputError:  # there is none, or it is somebody else's
        return []
    return list(items[~in_bank]) if set(items[in_bank]) == set(bank.items) else []


def read_item_draws(source: BankSource) -> ItemModel | None:
    """The posterior draws of the items, each parameter as (draw, item), if the source has any."""
    tree = load(source, groups=["posterior", "bank"]) if is_netcdf(source) else source
    if not isinstance(tree, xr.DataTree) or "b" not in tree.children.get("posterior", ()):
        return None
    posterior = tree["posterior"].to_dataset()
    if "bank" in tree.children:  # the posterior may have more items, or another order
        posterior = posterior.sel(item=tree["bank"]["item"])
    draws = item_draws(posterior)
    return draws if np.ptp(draws.b, axis=0).any() else None


def _from_result(result: Result, item_model: type[ItemModel], name: str) -> Bank:
    if not isinstance(result, xr.DataTree):
        raise InputError(f"{name} holds no bank. Use the result of a calibration that converged.")
    if "bank" not in result.children:
        return bank_from_posterior(result, item_model, name)
    table = result["bank"].to_dataset().to_dataframe()
    bank = Bank(
        list(table.index), table.a, table.b, table.get("c", 0.0), table.get("group", ()), name
    ).with_errors(table.reindex(columns=_ERRORS).to_numpy().T)
    if "items" not in result.children:
        return bank
    in_bank = result["items"]["in_bank"].to_series()
    return bank.leaving_out(in_bank.index[~in_bank])


def _from_table(table: Table) -> Bank:
    slope = table.find(*_A)
    difficulty = table.find(*_B)
    intercept = table.find("intercept", "d")
    if slope is None or not (difficulty or intercept):
        raise table.error(
            f"a bank needs the columns item, a and b, or mirt's a1 and d; "
            f"it has {listed(table.cells.columns, 12)}."
        )
    if table.find("itemmodel"):
        raise table.error(
            "these items are a model of your own, which is code. Use cc.Bank.from_model, or "
            "cc.read_bank(fit, item_model=...)."
        )
    if table.find("a2"):
        raise table.error("column a2 is a second dimension. Only one is supported.")
    # Beside b, catR's d is the upper asymptote. Without b, mirt's d is the intercept.
    beside_b = table.find("d") if difficulty and not table.find("a1") else None
    upper = table.find("u") or beside_b
    if upper and (short := table.numbers(upper, blank=1.0) != 1).any():
        raise table.error(
            f"column {upper}, the upper asymptote, is not 1 in {table.rows(short)}. Four-parameter "
            "items are not supported. If the column is an intercept, head it `intercept`."
        )
    a = table.numbers(slope)
    guessing = table.find(*_C)
    b = table.numbers(difficulty) if difficulty else -table.numbers(str(intercept)) / (a + (a == 0))
    named = table.column("item") or table.find(heading(ROW_NAMES), "name", "id", "label")
    first = table.cells.columns[0]
    if named is None and np.isnan(pd.to_numeric(table.apply(first, str), errors="coerce")).all():
        named = first if first not in (slope, difficulty, table.column("group")) else None
    items = list(table.unique_labels(named)) if named else [str(k + 1) for k in range(len(a))]
    group = table.column("group")
    groups = _one_spelling(table.labels(group)) if group and any(table.cells[group]) else []
    c = table.numbers(guessing, blank=0.0) if guessing else 0.0
    return Bank(items, a, b, c, groups, table.name).with_errors(_errors(table))


def _errors(table: Table) -> Floats | None:
    """The standard errors of a table of ours. An unknown one is NaN."""
    columns = [table.find(heading(name)) for name in _ERRORS]
    unknown = np.full(len(table.cells), np.nan)
    errors = [table.apply(column, as_number, float) if column else unknown for column in columns]
    return np.array(errors) if any(columns) else None


def _one_spelling(names: NDArray[np.object_]) -> list[str]:
    spelling = {folded(name): name for name in names[::-1]}
    return [spelling[folded(name)] for name in names]


def read_groups(
    source: Source | Mapping[Any, Any], items: Sequence[str], optional: Collection[str] = ()
) -> dict[str, str]:
    """Content groups by item, from a table `item,group`. It may list further items, and lack some."""
    table, item, group = read_pairs(source, "group")
    names = table.unique_labels(item)
    group_of = dict(zip(map(folded, names), _one_spelling(table.labels(group)), strict=True))
    if lacking := [name for name in items if folded(name) not in group_of and name not in optional]:
        unused = [name for name in names if folded(name) not in set(map(folded, items))]
        hint = f" It lists {listed(unused)}, which match no item." if unused else ""
        raise table.error(f"no group for {listed(lacking)}.{hint} Give every item a row.")
    return {name: group_of[folded(name)] for name in items if folded(name) in group_of}
