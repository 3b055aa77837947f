"""From what a student wrote to right, wrong or blank."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.errors import InputError, check_choice, listed
from ..data.responses import MISSING
from ..data.text import as_number, cell_text, folded, heading, is_blank
from .tables import HEADINGS, Source, Table, read_pairs

type KeySource = Source | Mapping[Any, Any]

SCORES = {
    **dict.fromkeys(["1", "true", "wahr", "vrai", "correct", "right"], 1),
    **dict.fromkeys(["0", "false", "falsch", "faux", "incorrect", "wrong"], 0),
}


def option(text: str) -> str:
    """One spelling for an answer: `b`, `B.` and `(B) text` agree, and so do `1` and `1.0`."""
    if lettered := re.fullmatch(r"\(?([A-Ja-j])(\.|\)(\s.*)?)", text):  # but not E. coli
        return lettered[1].lower()
    number = as_number(text)
    return cell_text(number) if np.isfinite(number) else folded(text)


@dataclass(frozen=True)
class Key:
    name: str
    items: dict[str, str]  # each item's name as written, by its folded name
    entries: dict[str, list[str]]  # by folded name

    def right_options(self, item: str, chosen: set[str]) -> set[str]:
        """An item's right options. An entry such as `1/2` is one option if somebody chose it."""
        if folded(item) not in self.entries:
            raise InputError(f"{self.name} has no row for {item}. Add one.")
        right: set[str] = set()
        for entry in self.entries[folded(item)]:
            parts = {option(part) for part in re.split(r"\s+or\s+|[|;,/\s]+", entry) if part}
            right |= {option(entry)} if option(entry) in chosen else parts
        return right


def read_key(source: KeySource) -> Key:
    """A table `item,key`. Several right options are `A|B`, or further rows for the item."""
    table, item, column = read_pairs(source, "key")
    key = Key(table.name, {}, {})
    for name, entry in zip(table.labels(item), table.labels(column), strict=True):
        key.items.setdefault(folded(name), name)
        key.entries.setdefault(folded(name), []).append(entry)
    return key


class Marker:
    """Marks columns of answers, by a key or as scores already."""

    def __init__(self, key: KeySource | None, missing: Iterable[object], blank: str) -> None:
        check_choice("blank", blank, ["skip", "wrong"])
        codes = [missing] if isinstance(missing, str | int | float) else missing
        self.missing = {option(cell_text(code)) for code in codes}
        self.blank_mark = 0 if blank == "wrong" else MISSING
        self.key = None if key is None else read_key(key)

    def chosen(self, text: str) -> str:
        """The option in a cell, or the empty text for a blank."""
        return "" if is_blank(text) or option(text) in self.missing else option(text)

    def options(self, table: Table, column: str) -> set[str]:
        return {self.chosen(text) for text in table.cells[column].unique()} - {""}

    def blanks(self, table: Table, column: str) -> NDArray[np.bool_]:
        return table.apply(column, lambda text: not self.chosen(text), bool)

    def scores(self, table: Table, column: str) -> NDArray[np.int8]:
        """A column that is scored already."""
        stray = sorted(self.options(table, column) - SCORES.keys())
        if not stray:
            return table.apply(
                column, lambda t: SCORES.get(self.chosen(t), self.blank_mark), np.int8
            )
        rows = table.apply(column, lambda text: self.chosen(text) == stray[0], bool)
        shown = table.cells[column][rows].iloc[0][:40]
        remedy = (
            f"If it stands for no answer, say --missing {shown}. "
            "If the answers are chosen options, give their key with --key."
        )
        if heading(column) not in HEADINGS["response"]:
            remedy += " If the column is no item, leave it out with --ignore-column."
        raise table.error(
            f"column {column} holds {shown} in {table.rows(rows)}, where 1 (right) or 0 (wrong) "
            f"is expected. {remedy}"
        )

    def mark(self, chosen: NDArray[np.object_], right: set[str]) -> NDArray[np.int8]:
        is_right = np.logical_or.reduce([chosen == option for option in right], initial=False)
        return np.where(chosen == "", self.blank_mark, is_right).astype(np.int8)

    def check_key_fits(self, table: Table, offered: set[str], right: dict[str, set[str]]) -> None:
        """Refuse a key written in other symbols than the answers, which would mark all wrong."""
        kinds = {(text.isdigit(), text.isdigit() or len(text) == 1) for text in offered}
        scored = offered <= {"0", "1"}
        alien = [
            f"{item} ({listed(sorted(options))})"
            for item, options in right.items()
            if not options & offered
            and (
                scored
                or not any((o.isdigit(), o.isdigit() or len(o) == 1) in kinds for o in options)
            )
        ]
        if alien and offered:
            raise table.error(
                f"the answers are {listed(sorted(offered))}, which cannot match the key for "
                f"{listed(alien, 4)}. Write the key in the same symbols, with A|B for two right "
                "options; or leave out --key if the answers are scored already."
            )
