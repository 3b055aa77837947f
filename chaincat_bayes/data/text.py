"""What the text in a cell means: a name, a number, or something a spreadsheet would run."""

import datetime
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import compress
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .errors import InputError, listed

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_PUNCTUATION = re.compile(r"[\W_]+")
_FORMULA = re.compile(r"'*[=+\-@]")
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\u200b\ufeff")
_BLANKS = {"", ".", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"}


def cell_text(value: object) -> str:
    """A value of any type as the text that a CSV file would hold."""
    if isinstance(value, str):
        if "\n" in value:  # the first line is stripped, so the others lose as much indentation
            value = textwrap.dedent(value)
        if value.isascii():
            return value.strip()
        return unicodedata.normalize("NFC", value.translate(_INVISIBLE)).strip()
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(value, Real) and math.isfinite(value) and value == math.floor(value):
        return str(math.floor(value))
    return str(value)


def folded(name: str) -> str:
    """A name without its letter case and extra spaces."""
    return " ".join(name.casefold().split())


def places_among(known: Sequence[str], names: Sequence[str]) -> NDArray[np.intp]:
    """Each name's place among the known ones, whatever its case; or -1."""
    place = {folded(name): number for number, name in enumerate(known)}
    return np.array([place.get(folded(str(name)), -1) for name in names], np.intp)


def check_excluded(source: str, items: Sequence[str], excluded: Sequence[str]) -> None:
    if unknown := list(compress(excluded, places_among(items, excluded) < 0)):
        raise InputError(
            f"{source} has no item {listed(unknown)} to exclude; it has {listed(items)}."
        )


def check_spellings(names: Iterable[str], where: str) -> None:
    """Ask about two names that only punctuation tells apart. That within a number counts, as in 1.1."""
    first_of: dict[str, str] = {}
    for name in names:
        words = re.sub(r"(?<=[^\W\d])[-_ ]+(?=[^\W\d])", " ", folded(name)).strip(".,;:!'\"_ ")
        if folded(first := first_of.setdefault(words, name)) != folded(name):
            raise InputError(
                f"{where} has both {first!r} and {name!r}, which differ only in punctuation. If they "
                "are one, spell it one way. If they are two, name them more clearly apart."
            )


def plain_id(name: str) -> str:
    """An id without its case and spaces, nor what a spreadsheet changes: 007 and 7.0 are both 7."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"^#?0*|\.0$", "", "".join(plain.split()))


def heading(name: str) -> str:
    """A column's name without case, spaces or punctuation: `Student_ID` is `studentid`."""
    return _PUNCTUATION.sub("", name.casefold())


def is_blank(text: str) -> bool:
    return text.casefold() in _BLANKS


def as_number(text: str) -> float:
    """The number in a cell, or NaN. A comma is a decimal mark: nothing here runs to thousands."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2013", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan


def natural_key(name: str) -> tuple[str | int, ...]:
    """Sorts Q2 before Q10."""
    return tuple(int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name)))


def guarded(text: str) -> str:
    """Text that no spreadsheet takes for a formula. `unguarded` undoes it exactly."""
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def in_order[Values](values: Values, names: Sequence[str], what: str) -> Values | ArrayLike:
    """A labelled Series as an array in the order of `names`. Anything else goes by position."""
    if not isinstance(values, pd.Series):
        return values
    if values.index.equals(pd.RangeIndex(len(values))):
        return np.asarray(values)
    labels = values.index.map(cell_text)
    if not labels.is_unique or not set(names) <= set(labels):
        raise InputError(
            f"A Series must be labelled by {what}, with each once: {listed(names)}. "
            "To go by position, give its .to_numpy()."
        )
    return np.asarray(values.set_axis(labels).loc[list(names)])
