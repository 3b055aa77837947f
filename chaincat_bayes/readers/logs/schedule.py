"""Put a course's tests in the order in which they were sat."""

import datetime
import itertools
import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...data.errors import InputError, listed
from ...data.text import as_number, folded, heading, is_blank
from ..tables.table import Table

_PHASES = {
    **dict.fromkeys(["pre", "pretest", "pretests", "baseline", "before", "start"], -1.0),
    **dict.fromkeys(["post", "posttest", "final", "finalexam", "after", "end"], 1.0),
    **dict.fromkeys(["delayed", "delayedpost", "delayedposttest", "followup", "retention"], 2.0),
}
MIDDLES = {"mid", "midtest", "midterm", "middle"}
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})\b")
_DATE_LIKE = re.compile(
    r"\d+[./-]\d+[./-]\d+|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d{4}"
)
_EXCEL_DAYS_TO_1970 = 25_569
_YEARS = range(1900, 2200)  # any other year is a slip of the finger


def read_days(table: Table, column: str) -> NDArray[np.float64]:
    """A column of dates as days since 1970, NaN where blank."""
    texts = [text for text in table.cells[column].unique() if not is_blank(text)]
    day_first = _days_come_first(table, column, texts)
    day_of = {text: _day(text, day_first) for text in texts}
    if unread := [text for text in texts if np.isnan(day_of[text])]:
        raise table.error(
            f"column {column} holds {unread[0][:40]!r} in "
            f"{table.rows(table.cells[column] == unread[0])}. Write dates as 2026-09-07, and "
            "check the year."
        )
    return table.apply(column, lambda text: day_of.get(text, np.nan), float)


def _days_come_first(table: Table, column: str, texts: list[str]) -> bool:
    found = [match for text in texts if (match := _DAY_AND_MONTH.match(text))]
    day_first = any(int(match[1]) > 12 or match[2] == "." for match in found)
    month_first = any(int(match[3]) > 12 for match in found)
    unsure = next((match[0] for match in found if int(match[1]) != int(match[3])), None)
    if unsure and day_first == month_first:
        raise table.error(
            f"column {column} holds {unsure}, and does not show whether the day or the month comes "
            "first. Write dates as 2026-09-07."
        )
    return day_first


def _day(text: str, day_first: bool) -> float:
    number = as_number(text)
    if 20_000 < number < 80_000:
        return number - _EXCEL_DAYS_TO_1970
    if 1e8 < number < 1e10:  # seconds since 1970, as in the Item Response Warehouse
        return number / 86_400
    if not (_DATE_LIKE.search(text.casefold()) or re.fullmatch(r"(19|20)\d{6}", text)):
        return np.nan
    with warnings.catch_warnings(action="ignore"):
        day_first = day_first and bool(_DAY_AND_MONTH.match(text))
        moment = pd.to_datetime(text, dayfirst=day_first, utc=True, errors="coerce")
    if pd.isna(moment) or moment.year not in _YEARS:
        return np.nan
    return float(moment.timestamp()) / 86_400


def iso_date(date: str | datetime.date) -> str:
    """A date that the user gave as an option, as 2026-09-07."""
    try:
        day = datetime.datetime.fromisoformat(str(date)).date()
    except ValueError:
        raise InputError(f"A date must be like 2026-09-07, not {date!r}.") from None
    if day.year not in _YEARS:
        raise InputError(f"{day} cannot be a test's date. Check the year.")
    return day.isoformat()


def days_of(dates: Sequence[str]) -> NDArray[np.float64]:
    """ISO dates as days since 1970."""
    return np.array(dates, "datetime64[D]").astype(float)


def order_of_names(names: Sequence[str]) -> list[int] | None:
    """The order that names such as 3, Week 10 or pre imply, if they imply one."""
    keys: list[tuple[float, ...]] = []
    patterns = set()
    for name in names:
        if heading(name) in _PHASES:
            keys.append((_PHASES[heading(name)],))
        elif heading(name) in MIDDLES:
            keys.append((0.0,))
            patterns.add("the middle")
        elif np.isfinite(as_number(name)):
            keys.append((0.0, as_number(name)))
            patterns.add("#")
        else:
            keys.append((0.0, *map(float, re.findall(r"\d+", name))))
            patterns.add(re.sub(r"[\W_]+", "", re.sub(r"\d+", "0", folded(name))))
            if len(keys[-1]) > 2 and not re.search(r"\d+\D*[^\W\d]\D*\d", name):
                return None  # 9/7 and 10/5 could be dates written either way
    if len(patterns) > 1 or len(set(keys)) < len(keys):
        return None
    return sorted(range(len(names)), key=keys.__getitem__)


def phases_in(name: str) -> list[float]:
    """The places in a course that a name's words imply: `lecture pre` has that of a pre-test."""
    return [_PHASES[word] for word in map(heading, name.split()) if word in _PHASES]


def order_tests(
    table: Table,
    column: str,
    test_of: NDArray[np.intp],
    names: list[str],
    date_column: str | None = None,
    stated: Sequence[object] | None = None,
) -> tuple[list[int], NDArray[np.float64]]:
    """The tests' order, and their dates in that order as whole days since 1970, or NaN."""
    if date_column is None and all(_DATE_LIKE.search(name.casefold()) for name in names):
        date_column = column
    days = None if date_column is None else _test_days(table, date_column, test_of, names)
    if stated is not None:
        order = _stated_order(table, names, stated)
    elif date_column != column and (implied := order_of_names(names)) is not None:
        order = implied
    elif days is not None and len(set(days)) == len(days):
        order = list(np.argsort(days))
    else:
        raise table.error(
            f"the order of the tests in column {column} ({listed(names)}) is not clear. Number "
            "them, add a date column, or list them with --test-order."
        )
    if days is None:
        return order, np.full(len(names), np.nan)
    for before, after in itertools.pairwise(order):
        if days[after] < days[before]:
            raise table.error(
                f"test {names[after]} is dated before {names[before]}. Check the dates, "
                "or give the true order with --test-order."
            )
    return order, np.floor(days[order])


def _test_days(
    table: Table, column: str, test_of: NDArray[np.intp], names: list[str]
) -> NDArray[np.float64] | None:
    # The median, so that a make-up sitting does not move its test.
    days = pd.Series(read_days(table, column)).groupby(test_of).median().to_numpy()
    if np.isnan(days).all():
        return None
    if np.isnan(days).any():
        undated = listed(np.array(names)[np.isnan(days)])
        raise table.error(
            f"column {column} has no date for test {undated}. Date all tests or none."
        )
    return np.asarray(days)


def _stated_order(table: Table, names: list[str], stated: Sequence[object]) -> list[int]:
    places = {folded(name): place for place, name in enumerate(names)}
    order = [places[key] for name in stated if (key := folded(str(name))) in places]
    if sorted(order) != list(range(len(names))):
        raise table.error(f"--test-order must list each of its tests once: {listed(names, 20)}.")
    return order
