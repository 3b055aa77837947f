"""From a rectangle of cells to columns of text under their headings."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...data.errors import InputError, listed
from ...data.text import cell_text, folded, heading, unguarded
from .limits import HEAD_ROWS

ROW_NAMES = "(row names)"  # R and pandas write these under an empty heading

type IsHeader = Callable[[Sequence[str]], object]


class _Column(NamedTuple):
    codes: NDArray[np.integer]
    texts: NDArray[np.object_]  # distinct, and the first is empty

    def cells(self, rows: NDArray[np.intp]) -> pd.Categorical:
        kind = pd.CategoricalDtype(pd.Index(self.texts, dtype=object))
        return pd.Categorical.from_codes(self.codes.take(rows), dtype=kind, validate=False)


def _distinct(column: pd.Series) -> tuple[NDArray[np.intp], Iterable[object]]:
    """Each cell's code, which is -1 for NaN, and the values that the codes stand for."""
    if column.dtype != object:
        return pd.factorize(column)
    # A parser makes one object for each distinct text, and addresses are far quicker to compare.
    cells = np.asarray(column)
    object_of, addresses = pd.factorize(np.frombuffer(cells.tobytes(), np.intp))
    row_of = np.empty(len(addresses), np.intp)
    row_of[object_of] = np.arange(len(cells))
    code_of, values = pd.factorize(cells[row_of])
    return code_of[object_of], values


def _as_text(cells: pd.DataFrame, text_of: Callable[[object], str]) -> list[_Column]:
    found = []
    for _, column in cells.items():
        codes, values = _distinct(column)
        numbers = {"": 0}
        merged = [0, *(numbers.setdefault(text, len(numbers)) for text in map(text_of, values))]
        found.append(
            _Column(
                np.array(merged, np.min_scalar_type(-len(numbers))).take(codes + 1),
                np.array(list(numbers), object),
            )
        )
    return found


def _in_a_file(value: object) -> str:
    return unguarded(cell_text(value))


def _framed(
    columns: Sequence[_Column], names: Sequence[str], rows: NDArray[np.intp]
) -> pd.DataFrame:
    cells = pd.DataFrame(
        dict(enumerate(column.cells(rows) for column in columns)), rows + 1, copy=False
    )
    return cells.set_axis(pd.Index(names, dtype=object), axis=1)


def distinct_names(names: Sequence[str]) -> list[str]:
    """A name that comes again gets its turn: x, x (#2), x (#3)."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[folded(name)] += 1
        distinct.append(name if seen[folded(name)] == 1 else f"{name} (#{seen[folded(name)]})")
    return distinct


def plain_name(name: str) -> str:
    """Without its turn."""
    return name.rpartition(" (#")[0] if name.endswith(")") and " (#" in name else name


def from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        names = [n if n and n not in frame.columns else ROW_NAMES for n in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    headings = [cell_text(name) for name in frame.columns]
    return _framed(
        _as_text(frame, cell_text),
        headings,
        np.arange(len(frame)),
    )


def filled_rows(sheet: pd.DataFrame) -> list[list[str]]:
    """A small sheet's text, without its empty rows and columns."""
    columns = [
        column.texts[column.codes] for column in _as_text(sheet, _in_a_file) if column.codes.any()
    ]
    return [list(row) for row in zip(*columns, strict=True) if any(row)]


def below_header(
    name: str, sheet: pd.DataFrame, headings: Sequence[str], is_header: IsHeader | None
) -> pd.DataFrame:
    every = _as_text(sheet, _in_a_file)
    places = [place for place, column in enumerate(every) if column.codes.any()]
    if not places:
        return pd.DataFrame()
    columns = [every[place] for place in places]
    is_filled = np.zeros(len(sheet), bool)
    for column in columns:
        is_filled |= column.codes > 0
    rows = np.flatnonzero(is_filled)
    head = np.column_stack([column.texts[column.codes[rows[:HEAD_ROWS]]] for column in columns])
    at = _header_row(head, headings, is_header)
    body = rows[at + 1 :]
    headers_again = body  # as where files were joined
    for column in columns:
        headers_again = headers_again[column.codes[headers_again] == column.codes[rows[at]]]
    body = body[~np.isin(body, headers_again)]

    used = [k for k, column in enumerate(columns) if head[at, k] or column.codes[body].any()]
    names = list(head[at, used])
    if all(text in ("0", "1", "") for text in names[1:]) and len(set(names)) < len(names) > 2:
        raise InputError(f"{name}: row {rows[at] + 1} holds answers. Add a header row above it.")
    names[0] = names[0] or ROW_NAMES
    if "" in names and len(body):
        nameless = used[names.index("")]
        raise InputError(
            f"{name}: column {places[nameless] + 1} has no heading, but has a value in row "
            f"{listed(body[columns[nameless].codes[body] > 0] + 1, 3)}. Add a heading, or look for an "
            "extra delimiter in that row."
        )
    return _framed([columns[k] for k in used], names, body)


def _header_row(
    head: NDArray[np.object_], headings: Sequence[str], is_header: IsHeader | None
) -> int:
    widths = (head != "").sum(axis=1)
    first_wide = int(np.argmax(widths >= min(widths.max(), max(2, 0.7 * widths.max()))))
    if is_header and is_header(list(head[first_wide])):
        return first_wide
    usual = set(headings)
    known = np.array([sum(heading(text) in usual for text in row) for row in head[:20]])
    return int(known.argmax()) if known.max() >= 2 else first_wide
