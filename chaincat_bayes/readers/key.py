"""Read a key: a table `item,key`, or one row or one column of right options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from ..data.errors import InputError, listed
from ..data.text import cell_text, folded, heading
from .tables import HEADINGS, Source, read_pairs, read_rows

type KeySource = Source | Mapping[Any, Any] | Sequence[object]

_TITLES = (*HEADINGS["key"], "x", "answers", "keys")  # R heads a vector x


@dataclass(frozen=True)
class Key:
    name: str
    items: dict[str, str]  # each item's name as written, by its folded name
    entries: dict[str, list[str]]  # by folded name
    in_order: tuple[str, ...] = ()  # the entries of a key that names no items

    @classmethod
    def of(cls, name: str, items: Sequence[str], entries: Sequence[str]) -> Self:
        key = cls(name, {}, {})
        for item, entry in zip(items, entries, strict=True):
            key.items.setdefault(folded(item), item)
            key.entries.setdefault(folded(item), []).append(entry)
        return key

    def for_columns(self, columns: Sequence[str]) -> Self:
        """A key that names no items is for these, in order."""
        if not self.in_order:
            return self
        if len(columns) != len(self.in_order):
            raise InputError(
                f"{self.name} has {len(self.in_order)} answers and no item names, but {len(columns)} "
                f"columns could be items: {listed(columns, 40)}. Give it the columns item and key."
            )
        return self.of(self.name, columns, self.in_order)

    def entries_of(self, item: str) -> list[str]:
        if self.in_order:
            raise InputError(f"{self.name} names no items. Give it the columns item and key.")
        if folded(item) not in self.entries:
            raise InputError(f"{self.name} has no row for {item}. Add one.")
        return self.entries[folded(item)]


def read_key(source: KeySource) -> Key:
    """Several right options are `A|B`, or further rows for the item."""
    if isinstance(source, Sequence) and not isinstance(source, str):
        return Key("The key", {}, {}, tuple(map(cell_text, source)))
    if not isinstance(source, Mapping | pd.Series):
        name, rows = read_rows(source, "key")
        if key := _without_headings(name, rows):
            return key
    table, item, column = read_pairs(source, "key")
    return Key.of(table.name, list(table.labels(item)), list(table.labels(column)))


def _without_headings(name: str, rows: list[list[str]]) -> Key | None:
    """The key, if it is a single row or column, or a row under the items' names."""
    if not rows or {heading(text) for row in rows[:20] for text in row} & set(
        HEADINGS["item"][:-1]
    ):
        is_transposed = len(rows) == 2 and len(rows[0]) > 2 and heading(rows[1][0]) in _TITLES
        if not is_transposed:
            return None
    columns = [list(column) for column in zip(*rows, strict=True)]
    if (
        len(columns) == 2 and heading(rows[0][1]) in _TITLES
    ):  # R's row names, or none that are items'
        labels, entries = columns[0][1:], columns[1][1:]
        is_counter = labels == [str(k + 1) for k in range(len(labels))]
        return Key(name, {}, {}, tuple(entries)) if is_counter else Key.of(name, labels, entries)
    if len(columns) == 1 or len(rows) == 1:
        entries = columns[0] if len(columns) == 1 else rows[0]
        entries = entries[heading(entries[0]) in _TITLES :]
        if len(entries) == 1 and re.fullmatch(r"[A-Za-z1-9]{3,}", entries[0]):
            entries = list(entries[0])
        return Key(name, {}, {}, tuple(entries)) if entries and all(entries) else None
    if len(rows) == 2:
        is_label = heading(rows[0][0]) in ("", "rownames", *HEADINGS["student"], *HEADINGS["item"])
        items, entries = (row[is_label:] for row in rows)
        return Key.of(name, items, entries) if all(entries) else None
    return None
