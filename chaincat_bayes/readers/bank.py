"""Read a bank from a table or a posterior, and its content groups."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..data.bank import STANDIN, Bank
from ..data.errors import InputError, check_number, listed
from ..data.results import load
from ..data.text import folded, heading
from .tables import HEADINGS, ROW_NAMES, Source, Table, read_pairs, read_table


def _spellings(letter: str, *words: str) -> tuple[str, ...]:
    endings = ("", "par", "param", "parameter", "est", "hat")
    return tuple(name + ending for name in (letter, *words) for ending in endings)


_A, _B = _spellings("a", "a1", "discrimination", "slope"), _spellings("b", "difficulty")
_C = _spellings("c", "g", "guess", "guessing", "pseudoguessing", "lower", "lowerasymptote")

type BankSource = Bank | Source | xr.DataTree


def read_bank(source: BankSource, *, scale: float = 1.0) -> Bank:
    """Read a table, a calibration, or `"fci-standin"`, the built-in synthetic bank.

    The table is ours (`item,a,b`, with `c` and `group` if any), mirt's (`a1,d,g,u` or `a,b,g,u`)
    or catR's (`a,b,c,d`). Give `scale=1.702` for slopes on the normal-ogive scale.
    """
    check_number("scale", scale, 0.1, 10)
    if isinstance(source, Bank):
        bank = source
    elif isinstance(source, str) and source == STANDIN:
        bank = replace(read_bank(Path(__file__).with_name("fci_standin.csv")), name=STANDIN)
    elif isinstance(source, xr.DataTree):
        bank = _from_result(source, "The calibration")
    elif isinstance(source, str | os.PathLike) and Path(source).suffix == ".nc":
        bank = _from_result(load(source, groups=["bank"]), os.fspath(source))
    else:
        bank = _from_table(read_table(source, "bank", [*HEADINGS["item"], *_A, *_B, "d"]))
    return bank if scale == 1 else replace(bank, a=bank.a * scale)


def read_item_draws(source: BankSource) -> xr.Dataset | None:
    """The posterior draws of the items, if the source is a calibration."""
    tree = source
    if isinstance(source, str | os.PathLike) and Path(source).suffix == ".nc":
        tree = load(source, groups=["posterior"])
    if not isinstance(tree, xr.DataTree) or "a" not in tree.children.get("posterior", ()):
        return None
    return tree["posterior"].to_dataset().drop_dims("student", errors="ignore")


def _from_result(result: xr.Dataset | xr.DataTree, name: str) -> Bank:
    if not isinstance(result, xr.DataTree) or "bank" not in result.children:
        raise InputError(f"{name} holds no bank. Use the result of a calibration that converged.")
    table = result["bank"].to_dataset().to_dataframe()
    return Bank(
        list(table.index), table.a, table.b, table.get("c", 0.0), table.get("group", ()), name
    )


def _from_table(table: Table) -> Bank:
    slope, difficulty, intercept = table.find(*_A), table.find(*_B), table.find("intercept", "d")
    if slope is None or not (difficulty or intercept):
        raise table.error(
            f"a bank needs the columns item, a and b, or mirt's a1 and d; "
            f"it has {listed(table.cells.columns, 12)}."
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
    a, guessing = table.numbers(slope), table.find(*_C)
    b = table.numbers(difficulty) if difficulty else -table.numbers(str(intercept)) / (a + (a == 0))
    named = table.column("item") or table.find(heading(ROW_NAMES), "name", "id", "label")
    first = table.cells.columns[0]
    if named is None and np.isnan(pd.to_numeric(table.apply(first, str), errors="coerce")).all():
        named = first if first not in (slope, difficulty, table.column("group")) else None
    items = list(table.unique_labels(named)) if named else [str(k + 1) for k in range(len(a))]
    group = table.column("group")
    groups = _one_spelling(table.labels(group)) if group and any(table.cells[group]) else []
    c = table.numbers(guessing, blank=0.0) if guessing else 0.0
    return Bank(items, a, b, c, groups, table.name)


def _one_spelling(names: NDArray[np.object_]) -> list[str]:
    spelling = {folded(name): name for name in names[::-1]}
    return [spelling[folded(name)] for name in names]


def read_groups(source: Source | Mapping[Any, Any], items: Sequence[str]) -> list[str]:
    """The content group of each item, from a table `item,group` that may list further items."""
    table, item, group = read_pairs(source, "group")
    names = table.unique_labels(item)
    group_of = dict(zip(map(folded, names), _one_spelling(table.labels(group)), strict=True))
    if lacking := [name for name in items if folded(name) not in group_of]:
        unused = [name for name in names if folded(name) not in set(map(folded, items))]
        hint = f" It lists {listed(unused)}, which match no item." if unused else ""
        raise table.error(f"no group for {listed(lacking)}.{hint} Give every item a row.")
    return [group_of[folded(name)] for name in items]
