"""From what a student wrote to a mark, or a blank."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...data.credit import RIGHT_OR_WRONG, ROUNDING, Credit
from ...data.errors import InputError, check_choice, check_number, counted, listed
from ...data.option_text import as_list
from ...data.responses import MISSING
from ...data.text import as_number, cell_text, folded, heading, is_blank
from ...irt.maths import Floats
from ...irt.partial_credit import MOST_MARKS
from ..tables.table import HEADINGS, Table, counts_of
from .key import Key, read_key
from .options import MARK_WORDS, find_options, loosely, right_options

BLANK = -2  # a question that was put and not answered. One that was not put is MISSING
_USUAL_CODE = re.compile(r"-\d+|9|([6-9])\1+|9+[78]|\D+")  # for no answer

type Marks = NDArray[np.int8]


class MarkedItem(NamedTuple):
    marks: Marks
    chosen: pd.Categorical | None = None  # the empty text for a blank
    right: frozenset[str] = frozenset()
    points: Floats | None = None  # if the marks came from points, and not from a key or 1 and 0
    credit: Credit = RIGHT_OR_WRONG


def recoded(column: pd.Categorical, option_of: Mapping[str, str]) -> pd.Categorical:
    """A text that has no option stays as it is."""
    if all(text == option for text, option in option_of.items()):
        return column
    texts = np.array([option_of.get(text, text) for text in column.categories], object)
    codes, options = pd.factorize(texts)
    return pd.Categorical.from_codes(codes[column.codes], pd.Index(options, dtype=object))


def _codes(given: Any) -> frozenset[str]:
    codes = [given] if isinstance(given, int | float) else as_list(given)
    return frozenset(loosely(cell_text(code)) for code in codes)


@dataclass(frozen=True)
class Marker:
    """Marks columns of answers: by a key, by their points, or as they stand."""

    key: Key | None
    missing: frozenset[str]
    blank: str  # "auto", "skip" or "wrong"
    right_from: float | None
    wrong: frozenset[str]  # codes for a wrong answer, beside 0
    partial_credit: bool = False  # whether a plain table's numbers are points
    is_typed: bool = True  # or else a tool wrote each option in one way

    @classmethod
    def of(cls, options: Mapping[str, Any], known: Iterable[str]) -> Self:
        if unknown := options.keys() - set(known):
            raise TypeError(
                f"Unknown option {listed(sorted(unknown))}; there are {listed(known, 30)}."
            )
        check_choice("blank", blank := options.get("blank", "auto"), ["auto", "skip", "wrong"])
        if (right_from := options.get("right_from")) is not None:
            check_number("right_from", right_from, 0.01, 1)
        missing, wrong = (_codes(options.get(name)) for name in ("missing", "wrong"))
        if both := missing & wrong:
            raise InputError(f"{listed(both)} cannot be both --missing and --wrong.")
        key = None if options.get("key") is None else read_key(options["key"])
        partial_credit = bool(options.get("partial_credit")) and right_from is None
        return cls(key, missing, blank, right_from, wrong, partial_credit)

    def settled(self, marks: Marks) -> Marks:
        """The marks, with each blank made missing or wrong, as the user chose."""
        return np.where(marks == BLANK, np.int8(0 if self.blank == "wrong" else MISSING), marks)

    def values(self, table: Table, column: str) -> dict[str, int]:
        """How often a column holds each text, `loosely`, that is no blank."""
        counts: dict[str, int] = {}
        for text, count in counts_of(table.columns[column]).items():
            if not (is_blank(text) or loosely(text) in self.missing):
                counts[self._value(text)] = counts.get(self._value(text), 0) + count
        return counts

    def _value(self, text: str) -> str:
        return "0" if loosely(text) in self.wrong else loosely(text)

    def by_key(self, item: str, column: pd.Categorical, entries: list[str]) -> MarkedItem:
        assert self.key is not None
        counts = counts_of(column)
        keys = [part for entry in entries for part in (entry, *entry.split("|"))]
        option_of = find_options(counts, keys, self.missing, self.is_typed)
        right = right_options(entries, option_of, counts, f"{self.key.name}: the key of {item}")
        chosen = recoded(column, option_of)
        marks = [BLANK if option == "" else option in right for option in chosen.categories]
        return MarkedItem(np.array(marks, np.int8)[chosen.codes], chosen, frozenset(right))

    def by_points(
        self, table: Table, item: str, points: Floats, possible: Floats | float, is_stated: bool
    ) -> MarkedItem:
        """One item's marks, where NaN is a blank. Unless `is_stated`, `possible` is the most earned."""
        is_empty = np.isnan(points)
        is_partial = (points > 0) & (points < possible - ROUNDING)
        if self.right_from is not None or not is_partial.any():
            is_right = (points > 0) & (points >= (self.right_from or 1) * possible - ROUNDING)
            return MarkedItem(np.where(is_empty, BLANK, is_right).astype(np.int8), points=points)
        most = float(np.nanmax(possible))
        # A question may be worth more to one student than to another, and points may be negative.
        earned = most * np.nan_to_num(points / np.maximum(possible, ROUNDING)).clip(0, 1)
        if (credit := Credit.of(np.unique(earned), most, is_stated)) is None:
            partly = listed(f"{x:g}" for x in np.unique(points[is_partial]))
            raise table.error(
                f"{item[:80]} has partial credit that is too fine: {partly} of {most:g} points, which "
                f"takes over {MOST_MARKS} even steps. Round them; or say what share of the points "
                "counts as right, such as --right-from 1; or leave the question out with "
                "--ignore-column."
            )
        marks = np.where(is_empty, np.int8(BLANK), credit.marks_for(earned))
        return MarkedItem(marks, points=points, credit=credit)

    def by_own_points(self, table: Table, item: str, points: Floats) -> MarkedItem:
        """From a plain table, which does not say what points were possible."""
        most = float(np.nanmax(points, initial=0))
        marked = self.by_points(table, item, points, most, is_stated=False)
        if self.right_from is not None or marked.credit.top_mark > 1:
            return marked
        return marked._replace(credit=Credit(1, most or 1.0))

    def as_scored(self, table: Table, column: str, beside: Sequence[str] = ()) -> MarkedItem:
        """An item's column of 1 and 0, or of points."""
        points = self.points_in(table, column, beside)
        return (
            self.as_ones(table, column)
            if points is None
            else self.by_own_points(table, column, points)
        )

    def as_ones(self, table: Table, column: str) -> MarkedItem:
        """A column of 1 and 0, or of words for them."""
        marks = {value: MARK_WORDS[value] for value in self.values(table, column)}
        by_row = table.apply(column, lambda text: marks.get(self._value(text), BLANK), np.int8)
        return MarkedItem(by_row, credit=Credit())

    def points_in(self, table: Table, column: str, beside: Sequence[str] = ()) -> Floats | None:
        """A column's points, where those were expected; or None if it has only 1 and 0.

        A refusal's advice also suits the columns `beside` it.
        """
        values = self.values(table, column)
        strays = sorted(values.keys() - MARK_WORDS.keys())
        if not strays:
            return None
        numbers = {value: as_number(value) for value in values}
        # A code stands apart from the other numbers: beside 7 or 10, a 9 is points.
        largest = max(
            (x for value, x in numbers.items() if x > 0 and not _USUAL_CODE.fullmatch(value)),
            default=0,
        )
        is_code = [
            bool(_USUAL_CODE.fullmatch(value)) and not 0 < numbers[value] <= 2 * largest
            for value in strays
        ]
        are_points = np.isfinite(list(numbers.values())).all() and not any(is_code)
        expects_points = self.partial_credit or self.right_from is not None
        if are_points and expects_points:
            return table.apply(column, lambda text: numbers.get(self._value(text), np.nan), float)

        words = [value for value in strays if expects_points and not np.isfinite(numbers[value])]
        stray = strays[is_code.index(True)] if any(is_code) else [*words, *strays][0]
        rows = table.apply(column, lambda text: loosely(text) == stray, bool)
        shown = table.cells[column][rows].iloc[0][:40]
        remedy = "If the answers are chosen options, give their key with --key."
        has_both_marks = {MARK_WORDS.get(value) for value in values} >= {0, 1}
        if any(is_code) and (has_both_marks or stray[-1].isdigit()) and rows.mean() < 0.5:
            code = shown if stray[-1].isdigit() else repr(shown)
            as_codes = f"say --missing {code}; or for a wrong one, --wrong {code}"
            remedy = f"If it stands for no answer, {as_codes}. {remedy}"
        elif are_points and min(numbers.values()) == 0:
            others = {value for other in beside for value in self.values(table, other)}
            everywhere = sorted({*strays, *filter(str.isdecimal, others)} - MARK_WORDS.keys())
            remedy = f"{_on_points(everywhere)} {remedy}"
        elif values.keys() == {"1", "2"}:
            remedy = f"If 1 is right and 2 is wrong, say --wrong 2. {remedy}"
        if heading(column) not in HEADINGS["response"]:
            remedy += " If the column is no item, leave it out with --ignore-column."
        expected = "a number of points" if expects_points else "1 (right) or 0 (wrong)"
        raise table.error(
            f"column {column} holds {shown} in {table.rows(rows)}, where {expected} is expected. "
            f"{remedy}"
        )


def _on_points(strays: list[str]) -> str:
    """One or two whole numbers beside 0 and 1 may be points, or codes that would turn 1 wrong."""
    as_points = (
        "they are points, say --partial-credit; or --right-from 1, so that less than an item's most "
        "is wrong."
    )
    if len(strays) > 2 or not all(map(str.isdecimal, strays)):
        return f"If {as_points}"
    codes = " ".join(f"--wrong {value}" for value in strays)
    return (
        f"""If 1 is right, and {" or ".join(strays)} is a code such as "don't know", say {codes}. """
        f"Only if {as_points}"
    )


def counted_as_right(marked: Mapping[str, MarkedItem], marker: Marker) -> str:
    """Sentences for the summary."""
    items_by_rule = defaultdict(list)
    partly_right = 0
    unearned = []
    items_by_credit = defaultdict(list)
    for item, (marks, chosen, _, points, credit) in marked.items():
        if credit.top_mark > 1:
            items_by_credit[credit.described()].append(item)
        elif points is None:
            by_whom = "the key's options" if marker.key else "the export's right answers"
            items_by_rule["1 or true" if chosen is None else by_whom].append(item)
        elif (marks == 1).any():
            earned = points[marks == 1]
            or_more = " or more" if earned.max() > earned.min() else ""
            items_by_rule[f"a score of {earned.min():g}{or_more}"].append(item)
            partly_right += int(((marks == 0) & (points > 0)).sum())
        elif (marks == 0).any():
            unearned.append(item)
    *rarer, usual = sorted(items_by_rule, key=lambda rule: len(items_by_rule[rule])) or ["nothing"]
    exceptions = "".join(f"{rule} in {listed(items_by_rule[rule], 12)}; " for rule in rarer)
    rules = f"{exceptions}{'elsewhere ' if rarer else ''}{usual}"
    sentences = [f"Counted as right: {rules}."]
    if marker.partial_credit and marker.right_from is None and not marker.key:
        # Under a bank, an item's one score may prove to be part of its points.
        sentences = [f"Where an item has only one score besides 0, that is {rules}."]
    if items_by_credit:
        kinds = (f"{levels} in {listed(items, 12)}" for levels, items in items_by_credit.items())
        sentences = [f"Partial credit: {'; '.join(kinds)}.", *sentences * bool(items_by_rule)]
    if marker.wrong:
        sentences.append(f"Counted as wrong, as asked: {listed(sorted(marker.wrong))}.")
    if partly_right:
        sentences.append(f"Counted as wrong: {counted(partly_right, 'partly right answer')}.")
    if unearned:
        sentences.append(
            f"Nobody was right on {listed(unearned)}. If it was worth no points, leave it out with "
            "--ignore-column."
        )
    return " ".join(sentences)


def check_key_fits(table: Table, marked: Mapping[str, MarkedItem]) -> list[str]:
    """Refuse a key in other symbols than the answers, which would mark all wrong. Gives remarks."""
    options = {item: set(counts_of(own.chosen)) - {""} for item, own in marked.items()}
    offered = set().union(*options.values())
    kinds = set(map(_kind, offered))
    is_scored = set(map(loosely, offered)) <= {"0", "1"}
    unchosen = [
        item for item, own in marked.items() if options[item] and not own.right & options[item]
    ]
    alien = [
        f"{item} ({listed(sorted(marked[item].right))})"
        for item in unchosen
        if not marked[item].right & offered
        and (is_scored or not kinds & set(map(_kind, marked[item].right)))
    ]
    if alien:
        raise table.error(
            f"the answers are {listed(sorted(offered))}, which cannot match the key for "
            f"{listed(alien, 4)}. Write the key in the same symbols, with A|B for two right "
            "options; or leave out --key if the answers are scored already."
        )
    remarks = [f"Nobody chose the key of {listed(unchosen)}. Check it."] if unchosen else []
    alike = [item for item, own in options.items() if len(set(map(_in_any_order, own))) < len(own)]
    if alike:
        remarks.append(
            f"Options that differ only in case, notation or order were kept apart, in {listed(alike)}. "
            "If several are right, give each in the key, as Paris|paris."
        )
    keys = {folded(option) for own in marked.values() for option in own.right}
    codes = sorted(o for o in offered if folded(o) not in keys and _kind(o) != "text")
    if codes and "text" not in set(map(_kind, keys)):
        remarks.append(
            f"Right for no item, so always wrong: {listed(codes)}. If one stands for no answer, and "
            "is no option, declare it with --missing."
        )
    return remarks


def _in_any_order(option: str) -> frozenset[str]:
    return frozenset(loosely(part.strip()) for part in option.split(";"))


def _kind(option: str) -> str:
    return "number" if option.lstrip("-").isdigit() else "letter" if len(option) == 1 else "text"
