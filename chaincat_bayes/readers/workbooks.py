"""The cells of an Excel workbook."""

import itertools
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import openpyxl
import pandas as pd
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.rich_text import CellRichText

from ..data.errors import InputError, listed
from ..data.text import cell_text
from .limits import HEAD_ROWS, UNSHOWN, check_bytes, check_shape


def read_workbook(path: Path, sheet: str | None, as_shown: bool) -> pd.DataFrame:
    """Each cell's value as text; or `as_shown`, what Excel shows of it."""
    text_of = _shown if as_shown else _value
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(f"{path}, unpacked,", sum(part.file_size for part in archive.infolist()))
        rows: list[list[str]] = []
        formulas = []
        for row in _rows(path, sheet, as_shown, data_only=False):
            formulas += [(len(rows), k) for k, cell in enumerate(row) if cell.data_type == "f"]
            rows.append([text_of(cell) for cell in row])
            check_shape(path, len(rows), len(row))
        results = list(_rows(path, sheet, as_shown, data_only=True)) if formulas else []
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise InputError(
            f"{path} is not an Excel workbook. Save it again as .xlsx or CSV."
        ) from None
    for number, place in formulas:
        cell = results[number][place]
        if cell.value is None and cell.data_type == "n":  # an empty result has the type of text
            raise InputError(
                f"{path}: cell {cell.coordinate} is a formula whose result is not stored. Open the "
                "workbook in a spreadsheet program, and save it."
            )
        rows[number][place] = text_of(cell)
    return pd.DataFrame(itertools.zip_longest(*rows, fillvalue=""), dtype=object).T


def _rows(
    path: Path, wanted: str | None, as_shown: bool, data_only: bool
) -> Iterator[tuple[ReadOnlyCell, ...]]:
    # Reading only is far quicker, but does not see every superscript.
    book = openpyxl.load_workbook(path, not as_shown, data_only=data_only, rich_text=as_shown)
    with closing(book):
        for sheet in book.worksheets:
            if as_shown:
                check_shape(path, sheet.max_row, sheet.max_column)
            else:
                sheet.reset_dimensions()  # some writers state a wrong size, which would cut it short
        filled = [
            sheet.title
            for sheet in book.worksheets
            if any(any(row) for row in sheet.iter_rows(max_row=HEAD_ROWS, values_only=True))
        ]
        if filled and wanted not in filled and (wanted or len(filled) > 1):
            raise InputError(
                f"{path} has the sheets {listed(filled)}. Name one: {path}#{filled[0]}"
            )
        if filled:
            yield from book[wanted or filled[0]].iter_rows()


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
