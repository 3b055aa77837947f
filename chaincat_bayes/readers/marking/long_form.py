"""Tables with one row an answer, which both responses and logs may be."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...data.errors import listed
from ...data.text import check_spellings, folded
from ...irt.maths import Ints
from ..tables.table import Table
from .marker import MarkedItem, Marker, check_key_fits, counted_as_right
from .renaming import in_their_order, renamed


def numbered(table: Table, column: str) -> tuple[NDArray[np.intp], list[str]]:
    """Each row's place in a column's distinct names, whatever their case; and those names."""
    table.labels(column)
    codes, names = pd.factorize(table.cells[column])
    merged, _ = pd.factorize(np.array([folded(name) for name in names], object))
    return merged[codes], list(names[np.unique(merged, return_index=True)[1]])


def numbered_students(table: Table, column: str) -> tuple[NDArray[np.intp], list[str]]:
    table.check_ids(column)
    codes, students = numbered(table, column)
    if (differs := np.array(students, object)[codes] != table.labels(column)).any():
        raise table.error(
            f"the ids {students[codes[differs][0]]} and {table.labels(column)[differs][0]} "
            f"({table.rows(differs)}) differ only in case or spacing. Spell one student one way, "
            "and two students differently."
        )
    return codes, students


def with_new_names(table: Table, column: str, renames: Mapping[str, str] | None) -> Table:
    """A long table, with the items of this column renamed."""
    if not renames:
        return table
    old = list(table.cells[column].unique())
    new = dict(
        zip(old, in_their_order([renamed(name, renames) for name in old], renames), strict=True)
    )
    return Table(
        table.name, table.cells.assign(**{column: pd.Categorical(table.apply(column, new.get))})
    )


def mark_rows(
    table: Table, item: str, response: str, marker: Marker
) -> tuple[MarkedItem, dict[str, frozenset[str]], list[str]]:
    """Each row's mark and any chosen option; each item's right options; and remarks."""
    item_of, items = numbered(table, item)
    check_spellings(items, f"{table.name}: column {item}")
    if marker.key is None:
        scored = marker.as_scored(table, response, item_of)
        by_item = {response: scored}
        if scored.points is not None:
            by_item = {
                name: MarkedItem(scored.marks[item_of == k], points=scored.points[item_of == k])
                for k, name in enumerate(items)
            }
        return scored, {}, [counted_as_right(by_item, marker)]
    marks = np.empty(len(item_of), np.int8)
    chosen = np.empty(len(item_of), object)
    marked = {}
    for number, rows in pd.Series(item_of).groupby(item_of).indices.items():
        name = items[number]
        own = marker.by_key(name, table.columns[response][rows], marker.key.entries_of(name))
        marks[rows] = own.marks
        chosen[rows] = own.chosen
        marked[name] = own
    remarks = [*check_key_fits(table, marked), counted_as_right(marked, marker)]
    right = {name: own.right for name, own in marked.items()}
    return MarkedItem(marks, pd.Categorical(chosen)), right, remarks


def first_rows(
    table: Table, columns: Sequence[str], cell: Ints, marks: NDArray[np.int8]
) -> NDArray[np.bool_]:
    """Which rows are answers that no earlier row gave. Rows that contradict another are refused."""
    answered = marks >= 0
    first = answered & ~pd.Index(np.where(answered, 2 * cell + marks, -1)).duplicated()
    if (again := pd.Index(cell[first]).duplicated()).any():
        rows = answered & (cell == cell[first][again][0])
        place = listed(
            f"{folded(column)} {table.cells[column][rows].iloc[0]}" for column in columns
        )
        raise table.error(f"{place} is both right and wrong, in {table.rows(rows)}. Keep one row.")
    return np.asarray(first)


def background_columns(
    cells: pd.DataFrame, student_of: Ints, students: Sequence[str]
) -> pd.DataFrame:
    """The columns that hold one value for each student, with a row a student."""
    first_row = np.unique(student_of, return_index=True)[1]
    constant = []
    for column in cells:
        codes = cells[column].cat.codes.to_numpy()
        if (codes == codes[first_row][student_of]).all():
            constant.append(column)
    return cells[constant].iloc[first_row].astype(str).set_axis(pd.Index(students, name="student"))
