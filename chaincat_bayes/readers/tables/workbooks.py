"""The cells of an Excel workbook."""

import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils import get_column_letter

from ...data.errors import InputError, listed
from ...data.text import cell_text
from .limits import HEAD_ROWS, UNSHOWN, check_bytes, check_shape


def read_workbook(path: Path, content: bytes, sheet: str | None, as_shown: bool) -> pd.DataFrame:
    """Each cell's value as text; or `as_shown`, what Excel shows of it."""
    text_of = _shown if as_shown else _value
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_bytes(f"{path}, unpacked,", sum(part.file_size for part in archive.infolist()))
        rows: list[list[str]] = []
        formulas = []
        for cell in _filled_cells(path, content, sheet, as_shown, data_only=False):
            if cell.data_type == "f":
                formulas.append((cell.row, cell.column))
            _put(rows, cell, text_of(cell))
        results = _filled_cells(path, content, sheet, as_shown, data_only=True) if formulas else ()
        result_at = {(cell.row, cell.column): cell for cell in results}
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError):
        raise InputError(
            f"{path} is not an Excel workbook. Save it again as .xlsx or CSV."
        ) from None
    for row, column in formulas:
        if (row, column) not in result_at:
            raise InputError(
                f"{path}: cell {get_column_letter(column)}{row} is a formula whose result is not "
                "stored. Open the workbook in a spreadsheet program, and save it."
            )
        rows[row - 1][column - 1] = text_of(result_at[row, column])
    return pd.DataFrame(itertools.zip_longest(*rows, fillvalue=""), dtype=object).T


def _put(rows: list[list[str]], cell: ReadOnlyCell, text: str) -> None:
    """The cells must come in reading order."""
    while len(rows) < cell.row:
        rows.append([])
    rows[-1] += [""] * (cell.column - 1 - len(rows[-1]))
    rows[-1].append(text)


def _filled_cells(
    path: Path, content: bytes, wanted: str | None, as_shown: bool, data_only: bool
) -> Iterator[ReadOnlyCell]:
    """A cell that has only a format costs nothing, however far out it lies."""
    load = partial(openpyxl.load_workbook, data_only=data_only)
    with closing(load(io.BytesIO(content), read_only=True)) as book:
        title = _chosen_sheet(path, book, wanted)
        if title is None:
            return
        # Reading only is far quicker, but does not see every superscript.
        in_full = as_shown and load(io.BytesIO(content), rich_text=True)
        width = 0
        for row in book[title].iter_rows():
            filled = list(filter(_is_filled, row))
            if filled:
                width = max(width, filled[-1].column)
                check_shape(path, filled[-1].row, width)
            for cell in filled:
                yield in_full[title].cell(cell.row, cell.column) if in_full else cell


def _is_filled(cell: ReadOnlyCell) -> bool:
    """A formula's empty result has the type of text."""
    return cell.value is not None or cell.data_type == "str"


def _chosen_sheet(path: Path, book: openpyxl.Workbook, wanted: str | None) -> str | None:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers state a wrong size, which would cut it short
    filled = [
        sheet.title
        for sheet in book.worksheets
        if any(any(row) for row in sheet.iter_rows(max_row=HEAD_ROWS, values_only=True))
    ]
    if filled and wanted not in filled and (wanted or len(filled) > 1):
        raise InputError(f"{path} has the sheets {listed(filled)}. Name one: {path}#{filled[0]}")
    return (wanted or filled[0]) if filled else None


def _value(cell: ReadOnlyCell) -> str:
    text = cell_text(cell.value)
    if text.isdigit() and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))  # the id 007, kept as 7 with a format
    return text


def _shown(cell: ReadOnlyCell) -> str:
    """Where that is not plain text, `UNSHOWN` and the cell's address."""
    value = cell.value
    if isinstance(value, CellRichText):
        is_raised = any(
            getattr(getattr(run, "font", None), "vertAlign", None) in ("superscript", "subscript")
            for run in value
        )
        return UNSHOWN + cell.coordinate if is_raised else str(value)
    if cell.data_type == "e":
        return UNSHOWN + cell.coordinate
    if isinstance(value, bool):
        return str(value).upper()
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, int | float) and cell.number_format in ("General", "@"):
        return f"{value:.11g}".upper()
    plain = re.fullmatch(r"(#,##)?(0+)(?:\.(0+))?(%?)", cell.number_format)
    if not (plain and isinstance(value, int | float)):
        return UNSHOWN + cell.coordinate
    thousands, digits, decimals, percent = plain.groups(default="")
    number = Decimal(f"{value:.15g}") * (100 if percent else 1)
    rounded = number.quantize(Decimal(10) ** -len(decimals), ROUND_HALF_UP)
    return (f"{rounded:,f}" if thousands else f"{rounded:f}").zfill(len(digits)) + percent
