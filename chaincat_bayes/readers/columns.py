"""Tell a wide table's items from its ids, names, dates and totals."""

import re

import numpy as np

from ..data.errors import listed
from ..data.text import as_number, folded, heading
from .marking import SCORES, Marker
from .tables import HEADINGS, ROW_NAMES, Table

_KNOWN = {
    "an id or name": "|".join(HEADINGS["student"]) + "|(first|last|given|family|sur)name|rownames"
    "|unnamed\\d*|index",
    "a date or time": "(start|end|recorded|test)?(date|time)(stamp|time)?|submitted|duration.*",
    "a total": "(raw|total|sum|test)?(score|total|sum|points|marks|grade|percent(age)?)\\d*|sc0",
    "about the student": "course|group|cohort|school|gender|sex|female|male|age|year"
    "|major|gpa|teacher|instructor|method|treatment|treated|condition|firstgen.*|pell|urm|"
    "consent|attempt|form|version|status|finished|progress|cov.+|"
    + "|".join(HEADINGS["class"] + HEADINGS["test"]),
}


def student_column(table: Table, named: str | None, marker: Marker) -> str | None:
    """The column of ids: the user's, one with a usual heading, or a first one of distinct text."""
    first = table.cells.columns[0]
    if found := table.column("student", named) or table.find(heading(ROW_NAMES)):
        table.check_ids(found)
        if (
            keys := table.apply(found, lambda text: heading(text) in ("key", "answerkey"), bool)
        ).any():
            raise table.error(
                f"{table.rows(keys)} is a key, not a student. Move it to a table item,key."
            )
        return found
    if heading(first) in HEADINGS["item"]:
        raise table.error(
            f"its rows seem to be items (column {first}). Transpose it to one row a student; or, if "
            "a row is one answer, name the answers with --response-column."
        )
    keyed = marker.key is not None and folded(first) in marker.key.items
    distinct = table.cells[first].nunique()
    return first if not keyed and distinct > max(3, 0.8 * len(table.cells)) else None


def split_columns(
    table: Table, candidates: list[str], marker: Marker, has_every_item: bool = True
) -> tuple[list[str], dict[str, str]]:
    """The item columns, and why each other column is left out.

    One test of several need not have every item of the key.
    """
    keyed = {} if marker.key is None else marker.key.items
    left_out = {
        column: reason
        for column in candidates
        for reason, pattern in _KNOWN.items()
        if folded(column) not in keyed and re.fullmatch(pattern, heading(column))
    }
    rest = [column for column in candidates if column not in left_out]
    if marker.key is None:
        items = _scored_items(table, rest, marker)
    else:
        items = _keyed(table, rest, marker, has_every_item)
    left_out |= {column: "not answers" for column in rest if column not in items}
    return items, {column: left_out[column] for column in candidates if column in left_out}


def _share_among(table: Table, column: str, marker: Marker, options: set[str]) -> float:
    """The share of a column's filled cells that hold one of these options."""
    filled = ~marker.blanks(table, column)
    among = table.apply(column, lambda text: marker.chosen(text) in options, bool)
    return float(among.sum() / filled.sum()) if filled.any() else 1.0


def _scored_items(table: Table, columns: list[str], marker: Marker) -> list[str]:
    options = {column: marker.options(table, column) for column in columns}
    few = [column for column in columns if len(options[column]) <= 10]
    scored = [
        column for column in columns if _share_among(table, column, marker, set(SCORES)) > 0.5
    ]
    if len(scored) < len(few) / 2:
        example = next(column for column in few if column not in scored)
        raise table.error(
            f"the answers are not scored 0 and 1: column {example} holds "
            f"{listed(sorted(options[example]))}. For chosen options, give their key with --key."
        )
    # A few small numbers may be partial credit or another coding, so marking must refuse them.
    coded = [c for c in few if all(np.isfinite(as_number(text)) for text in options[c])]
    return [column for column in columns if column in scored or column in coded]


def _keyed(table: Table, columns: list[str], marker: Marker, has_every_item: bool) -> list[str]:
    assert marker.key is not None
    items = [column for column in columns if folded(column) in marker.key.items]
    offered = set().union(*(marker.options(table, column) for column in items))
    unkeyed = [
        column
        for column in columns
        if column not in items
        and marker.options(table, column)
        and (not items or _share_among(table, column, marker, offered) > 0.5)
    ]
    present = set(map(folded, table.cells.columns))
    absent = [name for key, name in marker.key.items.items() if key not in present]
    faults = [f"has no row for {listed(unkeyed)}"] if unkeyed else []
    if absent and (has_every_item or unkeyed):
        faults.append(f"lists {listed(absent)}, which no column is headed")
    if faults:
        raise table.error(
            f"the key ({marker.key.name}) {', and '.join(faults)}. Make the names agree, "
            "or leave a column out with --ignore-column."
        )
    return items
