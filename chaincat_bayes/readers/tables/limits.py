"""How large a file may be."""

from ...data.errors import InputError

MAX_BYTES = 250_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 100_000_000
HEAD_ROWS = 200  # the delimiter and the header are found in this many rows
UNSHOWN = "\ufffc"  # stands for a workbook's cell whose look plain text cannot keep


def check_bytes(name: object, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds more than the limit of {MAX_BYTES // 10**6} MB. Split it.")


def check_shape(name: object, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows and {columns:,} columns; the limits are {MAX_COLUMNS:,} "
            f"columns and {MAX_CELLS:,} cells. Split it, or use one row an answer."
        )
