"""Turn a file into a rectangle of cells, numbered as a spreadsheet shows them."""

import csv
import io
import itertools
import logging
import os
import re
from collections import Counter
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from ...data.errors import InputError
from ...data.files import readable
from .limits import HEAD_ROWS, MAX_BYTES, check_bytes, check_shape

_HEAD_CHARACTERS = 200_000
ZIP = b"PK\x03\x04"  # a file is known by its first bytes, as its name may have been changed
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"

# Our own message says when a file is no text.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def read_bytes(name: str, path: str, wanted: str) -> bytes:
    """A file's content, within the limit. Messages call it `name`, and say what was `wanted`."""
    file = readable(os.path.expanduser(path), wanted)
    try:
        check_bytes(name, file.stat().st_size)
        with file.open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}. Check the path.") from None
    check_bytes(name, len(content))
    return content


def text_of(content: bytes) -> str:
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def read_sheet(name: str, as_shown: bool = False) -> pd.DataFrame:
    """Every cell of a file. `book.xlsx#Sheet` names one sheet of a workbook."""
    in_workbook = re.fullmatch(r"(.+\.xls[xm]?)(?:#(.+))?", name, re.IGNORECASE)
    path = Path(os.path.expanduser(in_workbook[1] if in_workbook else name))
    content = read_bytes(name, str(path), "a table")
    if content.startswith(_OLD_WORKBOOK):
        raise InputError(
            f"{name} is a workbook of Excel 2003, or has a password. Save it as .xlsx or CSV."
        )
    if content.startswith(ZIP):
        from .workbooks import read_workbook

        cells = read_workbook(path, content, in_workbook and in_workbook[2], as_shown)
    elif path.suffix.lower() in (".sav", ".zsav", ".dta"):
        cells = _read_statistical(path)
    else:
        cells = _read_delimited(name, text_of(content))
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return cells


def _read_statistical(path: Path) -> pd.DataFrame:
    """SPSS or Stata: the codes, and not their labels. A code that is declared missing is a blank."""
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        _, about = read(path, metadataonly=True)
        check_shape(path, about.number_rows or 0, about.number_columns or 0)
        values, _ = read(path)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it again, or as CSV.") from None
    header = pd.DataFrame([values.columns], columns=values.columns, dtype=object)
    return pd.concat([header, values.astype(object)])


def _read_delimited(name: str, text: str) -> pd.DataFrame:
    if "\0" in text:
        raise InputError(f"{name} is not a text table. Save it as CSV UTF-8 or as .xlsx.")
    if re.match(r"\s*(;.*\s*)*&INST", text[:10_000], re.IGNORECASE):
        raise InputError(
            f"{name} is a Winsteps control file, whose answers are in fixed columns. Save them as a "
            "table, with a row a student and a column an item."
        )
    if text.startswith("```"):  # a table that was copied from a chat
        text = "\n" + text.partition("\n")[2].rstrip().removesuffix("```")
    try:
        delimiter, head = _delimiter(text)
        if _has_row_names(head):
            text = '""' + delimiter + text
        width = max(map(len, head), default=0) + 1
        check_shape(name, text.count("\n"), width - 1)
        return pd.read_csv(
            io.BytesIO(text.encode()),
            sep=delimiter,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        detail = str(error).split("C error: ")[-1].strip()
        raise InputError(
            f"{name} is not a regular table ({detail}). Look for a stray quote or delimiter."
        ) from None


def _delimiter(text: str) -> tuple[str, list[list[str]]]:
    """A text table's delimiter, and its first rows as that splits them."""
    heads = {delimiter: _head(text, delimiter) for delimiter in "\t;,|"}
    delimiter = max(heads, key=lambda candidate: _regularity(heads[candidate]))
    if len(heads[delimiter]) > 1 and len(heads[delimiter][0]) == 1:
        # R's write.table parts its cells by spaces. A list of names has spaces too, but fewer.
        spaced = [row for row in _head(text, " ") if row]
        is_table = len(set(map(len, spaced))) == 1 or _has_row_names(spaced)
        if is_table and (len(spaced[0]) > 2 or text.startswith('"')):
            return " ", spaced
    return delimiter, heads[delimiter]


def _has_row_names(head: list[list[str]]) -> bool:
    """R's write.table gives them no heading, so that its first row is one cell short."""
    header, *rows = [row for row in head if row] or [[]]
    if not rows or any(len(row) != len(header) + 1 for row in rows) or not head[0]:
        return False
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or not any(row[-1] for row in rows):
        return False
    # If the first heading names the first column, it is the last one's heading that is lacking.
    has_own_names = header[0].lower() in ("item", "id", "student")
    return not has_own_names or all(row[0] == row[1] for row in rows) or names[0] == "1"


def _head(text: str, delimiter: str) -> list[list[str]]:
    start = text[: _HEAD_CHARACTERS * (1 if "\n" in text[: _HEAD_CHARACTERS // 4] else 25)]
    rows = csv.reader(io.StringIO(start), delimiter=delimiter, skipinitialspace=True)
    try:
        head = list(itertools.islice(rows, HEAD_ROWS + 1))
    except csv.Error:  # an endless field: a wrong delimiter, or a quote that the parser will name
        return []
    return head if len(start) == len(text) else head[:-1]  # the last may be cut short


def _regularity(rows: list[list[str]]) -> tuple[float, int]:
    """The share of the rows that split into the commonest number of cells, and that number."""
    widths = Counter(len(row) for row in rows if row)
    shares = ((count / widths.total(), width) for width, count in widths.items() if width > 1)
    return max(shares, default=(0, 0))
