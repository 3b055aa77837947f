"""Read a key: a table `item,key`, or one row or one column of right options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ...data.errors import InputError, listed
from ...data.text import cell_text, folded, heading, natural_key
from ..tables.table import HEADINGS, Source, read_pairs, read_rows
from .renaming import pattern_of

type KeySource = Source | Mapping[Any, Any] | Sequence[object]
type Rows = list[list[str]]

_TITLES = (*HEADINGS["key"], "x", "answers", "keys")  # R heads a vector x


@dataclass(frozen=True)
class Key:
    name: str
    items: dict[str, str]  # each item's name as written, by its folded name
    entries: dict[str, list[str]]  # by folded name
    in_order: tuple[str, ...] = ()  # the entries of a key that names no items
    is_numbered: bool = False

    @classmethod
    def of(cls, name: str, items: Sequence[str], entries: Sequence[str]) -> Self:
        key = cls(name, {}, {})
        for item, entry in zip(items, entries, strict=True):
            key.items.setdefault(folded(item), item)
            key.entries.setdefault(folded(item), []).append(entry)
        return key

    def for_columns(self, columns: Sequence[str]) -> Self:
        """A key that names no items is for these: by their numbers if it has any, or else in order."""
        if not self.in_order:
            return self
        if len(columns) != len(self.in_order):
            raise InputError(
                f"{self.name} has {len(self.in_order)} answers and no item names, but {len(columns)} "
                f"columns could be items: {listed(columns, 40)}. Give it the columns item and key."
            )
        by_number = sorted(columns, key=natural_key)
        is_one_series = len({pattern_of(column) for column in columns}) == 1
        if is_one_series and by_number != list(columns) and not self.is_numbered:
            raise InputError(
                f"{self.name} names no items, and the columns are not in the order of their numbers. "
                "Give it the columns item and key."
            )
        return self.of(self.name, by_number if is_one_series else columns, self.in_order)

    def entries_of(self, item: str) -> list[str]:
        if self.in_order:
            raise InputError(f"{self.name} names no items. Give it the columns item and key.")
        if folded(item) not in self.entries:
            raise InputError(f"{self.name} has no row for {item}. Add one.")
        return self.entries[folded(item)]


def read_key(source: KeySource) -> Key:
    """Several right options are `A|B`, or further rows for the item, or a column `key2`."""
    if isinstance(source, np.ndarray | Sequence) and not isinstance(source, str):
        return Key("The key", {}, {}, tuple(map(cell_text, source)))
    if not isinstance(source, Mapping | pd.Series):
        name, rows = read_rows(source, "key")
        for shape in (_a_row_under_names, _two_columns, _one_line) if rows else ():
            if key := shape(name, rows):
                return key
    table, item, column = read_pairs(source, "key")
    if (version := table.find("version", "form")) and table.cells[version].nunique() > 1:
        raise table.error("it has several versions. Mark each version's answers with its own key.")
    items = list(table.labels(item))
    entries = list(table.labels(column))
    for other in table.cells:
        if other != column and re.fullmatch(r"key\d|alt(ernate|ernative)?key", heading(other)):
            items += list(table.labels(item)[table.filled(other)])
            entries += list(table.apply(other, str)[table.filled(other)])
    return Key.of(table.name, items, entries)


def _names_its_items(rows: Rows) -> bool:
    """Whether a heading such as `item` is there, under any title."""
    return any(heading(text) in HEADINGS["item"] for row in rows[:20] for text in row)


def _a_row_under_names(name: str, rows: Rows) -> Key | None:
    if len(rows) != 2 or len(rows[0]) < 3:
        return None
    items, entries = rows
    if heading(entries[0]) in _TITLES or heading(items[0]) in (
        "",
        "rownames",
        *HEADINGS["student"],
    ):
        items, entries = items[1:], entries[1:]
    return Key.of(name, items, entries) if all(entries) and not _names_its_items([items]) else None


def _two_columns(name: str, rows: Rows) -> Key | None:
    """Items or their numbers, and answers, under no heading or an unusual one."""
    if len(rows[0]) != 2 or len(rows) < 2 or _names_its_items(rows):
        return None
    if heading(rows[0][1]) in _TITLES:
        rows = rows[1:]
    elif not all(re.search(r"\d", item) for item, _ in rows):
        return None
    items, entries = zip(*rows, strict=True)
    if items == tuple(str(k + 1) for k in range(len(items))):
        return Key(name, {}, {}, entries, is_numbered=True)
    return Key.of(name, items, entries) if all(entries) else None


def _one_line(name: str, rows: Rows) -> Key | None:
    """One row or one column of answers; or one text, such as BBDA."""
    if (len(rows) > 1 and len(rows[0]) > 1) or _names_its_items(rows):
        return None
    entries = [text for row in rows for text in row]
    if heading(entries[0]) in _TITLES:
        entries.pop(0)
    if len(entries) == 1 and re.fullmatch(r"([A-Za-z1-9] ?){3,}", entries[0]):
        entries = list(entries[0].replace(" ", ""))
    return Key(name, {}, {}, tuple(entries)) if entries and all(entries) else None
