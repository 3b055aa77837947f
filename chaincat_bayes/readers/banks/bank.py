"""Read a bank from a table or a posterior, and its content groups."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from ...data.bank import ERRORS, STANDIN, Bank
from ...data.errors import InputError, check_number, listed
from ...data.option_text import as_list
from ...data.results import Result, is_netcdf, load
from ...data.text import folded
from ...irt.items import ItemModel, Logistic
from ...irt.partial_credit import THRESHOLD_MODELS
from ..tables.table import Source, read_pairs, read_table
from .bank_table import one_spelling, read_bank_table
from .posterior import UNTHINNED, bank_from_posterior, item_draws, unthinned

type BankSource = Bank | Source | xr.DataTree
type GroupsSource = Source | Mapping[Any, Any]


def read_bank(
    source: BankSource, *, scale: float = 1.0, item_model: type[ItemModel] = Logistic
) -> Bank:
    """Read an item bank.

    Args:
        source: A table, as a file or DataFrame: ours (`item,a,b`, with any `c`, `group` and
            thresholds `b1`, `b2` and so on), or that of mirt, catR, ltm, TAM, TestDesign or flexMIRT.
            Or a calibration, or any other converged posterior with `a` and `b` by item, as a tree or a
            `.nc` file. Or `"fci-standin"`, the built-in synthetic bank.
        scale: Multiplies the discriminations. Give 1.702 for those on the normal-ogive scale.
        item_model: The class of the items in a posterior of your own model.

    Returns:
        The bank. From a posterior it has the parameters' means, but b = mean(a b) / mean(a).
    """
    check_number("scale", scale, 0.1, 10)
    if isinstance(source, Bank):
        bank = source.learning(None) if source.to_learn else source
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
        bank = read_bank_table(source)
        bank = bank.leaving_out(_left_out_beside(source, bank))
    if item_model is not Logistic and not isinstance(bank.model, item_model):
        raise InputError(
            f"item_model is for a posterior of your own model, and not for {bank.name}."
        )
    if scale == 1:
        return bank
    errors = None if bank.errors is None else bank.errors * [[scale], [1], [1]]
    return bank.with_model(bank.model.with_slopes_times(scale)).with_errors(errors)


def reading_for[Options: Mapping[str, Any]](source: BankSource | None, options: Options) -> Options:
    """The options for reading answers to a bank, which vouches for its items and their points."""
    if source is None:
        return options
    bank = read_bank(source)
    implied: dict[str, Any] = {
        "known_items": [*as_list(options.get("known_items")), *bank.items, *bank.left_out]
    }
    if options.get("right_from") is not None and bank.model.outcomes > 2:
        raise InputError(
            f"{bank.name} has items with partial credit, which --right-from would mark right or wrong. "
            "Leave it out."
        )
    if bank.credits and options.get("right_from") is None:
        implied["partial_credit"] = True
    return cast(Options, {**options, **implied})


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
    tree = load(source, groups=["posterior", UNTHINNED, "bank"]) if is_netcdf(source) else source
    if not isinstance(tree, xr.DataTree) or "b" not in tree.children.get("posterior", ()):
        return None
    posterior = unthinned(tree)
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
    bank = Bank.from_model(list(table.index), items_in_table(table), table.get("group", ()), name)
    bank = bank.with_errors(table.reindex(columns=ERRORS).to_numpy().T)
    bank = bank.with_full_points(table.get("full_points")).provisional("provisional" in table)
    if "items" not in result.children:
        return bank
    in_bank = result["items"]["in_bank"].to_series()
    return bank.leaving_out(in_bank.index[~in_bank])


def items_in_table(table: pd.DataFrame) -> ItemModel:
    """From the columns that a result keeps of built-in items."""
    a, b = table["a"].to_numpy(), table["b"].to_numpy()
    c = np.asarray(table.get("c", 0.0))
    if "model" not in table:
        return Logistic(a, b, c)
    thresholds = table.filter(regex=r"^b\d+$").to_numpy().T
    return THRESHOLD_MODELS[table["model"].iloc[0]].from_thresholds(a, thresholds, c)


def groups_of(
    items: Sequence[str], bank: Bank | None, source: GroupsSource | None
) -> tuple[str, ...]:
    """By item, from the table if there is one, and otherwise from the bank of those items."""
    if source is None:
        return bank.groups if bank else ()
    return tuple(read_groups(source, items).values())


def read_groups(
    source: GroupsSource, items: Sequence[str], optional: Collection[str] = ()
) -> dict[str, str]:
    """Content groups by item, from a table `item,group`. It may list further items, and lack some."""
    table, item, group = read_pairs(source, "group")
    names = table.unique_labels(item)
    group_of = dict(zip(map(folded, names), one_spelling(table, group), strict=True))
    if lacking := [name for name in items if folded(name) not in group_of and name not in optional]:
        unused = [name for name in names if folded(name) not in set(map(folded, items))]
        hint = f" It lists {listed(unused)}, which match no item." if unused else ""
        raise table.error(f"no group for {listed(lacking)}.{hint} Give every item a row.")
    return {name: group_of[folded(name)] for name in items if folded(name) in group_of}
