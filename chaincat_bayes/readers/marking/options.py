"""Which of an item's texts are one option, which are blanks, and which its key means.

Two texts are two options. The exceptions are for a table that people typed: there `b`, `B.` and
`(B) text` are one option, if the item's options are letters, and so are `2` and `2.0`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...data.errors import InputError
from ...data.text import as_number, cell_text, folded, is_blank

MARK_WORDS = {
    **dict.fromkeys(["1", "true", "wahr", "vrai", "correct", "right"], 1),
    **dict.fromkeys(["0", "false", "falsch", "faux", "incorrect", "wrong"], 0),
}
_WRITTEN_BY_PROGRAMS = ("NA", "NaN", "nan", "#N/A", "<NA>")  # for no value, in just this case
_LETTERED = re.compile(r"\(?([A-Za-z])(?:[.)]?|\)\s(.*))", re.DOTALL)  # but not E. coli
_CODE = re.compile(r"-?\d{1,2}")
_SEVERAL = re.compile(r"\s+or\s+|[|;,/\s]+")
_MOSTLY_SINGLE = 0.25  # with a larger share of answers such as B;D, students were to choose several


def loosely(text: str) -> str:
    """Without letter case, and with a number in one spelling. 1,000 may not be 1, so it stays."""
    number = as_number(text)
    is_plain = np.isfinite(number) and not re.fullmatch(r"[+-]?[1-9]\d*,\d{3}", text)
    return cell_text(number) if is_plain else folded(text)


def find_options(
    counts: Mapping[str, int], keys: Collection[str], missing: Collection[str], is_typed: bool
) -> dict[str, str]:
    """Each of an item's texts as its option, or as the empty text if it is no answer.

    `counts` are how many gave each text, and `missing` are the codes for a blank, `loosely`.
    """
    given = {text: n for text, n in counts.items() if text and loosely(text) not in missing}
    words = {text: n for text, n in given.items() if not is_blank(text)}
    codes = _codes(words) if is_typed else {}
    is_coded = 2 * sum(words[text] for text in codes) > sum(words.values())
    option_of = dict.fromkeys(counts, "")
    for text in given:
        if text in words:
            option_of[text] = codes.get(text, text) if is_coded else text
        elif text in keys or not (is_coded or _cannot_be_an_option(text, given)):
            option_of[text] = text
    return option_of


def _cannot_be_an_option(blank: str, texts: Collection[str]) -> bool:
    """Among options that are words, Na is sodium; and beside +, - is a sign."""
    is_word = any(map(str.isalpha, blank))
    return blank in _WRITTEN_BY_PROGRAMS if is_word else "+" not in texts


def _codes(texts: Collection[str]) -> dict[str, str]:
    """Those that are a letter, a small whole number, or true or false, each in one spelling."""
    codes = {}
    for text in texts:
        if _CODE.fullmatch(number := re.sub(r"[.,]0$", "", text)):
            codes[text] = number
        elif folded(text) in MARK_WORDS:
            codes[text] = text.capitalize()
    lettered = list(filter(None, map(_LETTERED.fullmatch, texts)))
    letters = {match[1].upper() for match in lettered}
    wordings = {(match[1].upper(), folded(match[2])) for match in lettered if match[2]}
    # (a) only and (a) and (b) are two options, as are g and G beside m.
    if len(dict(wordings)) == len(wordings) and _are_labels(letters):
        codes |= {match[0]: match[1].upper() for match in lettered}
    return codes


def _are_labels(letters: Collection[str]) -> bool:
    labels = sorted(ord(letter) for letter in letters if letter <= "K")  # X may be a stray mark
    if not labels or labels[-1] <= ord("E"):
        return len(labels) >= len(letters) - len(labels)
    return len(labels) >= 3 and labels[-1] - labels[0] < len(labels) + 2


def right_options(
    entries: Sequence[str], option_of: Mapping[str, str], counts: Mapping[str, int], whose: str
) -> set[str]:
    """The options that an item's entries in a key mean. One that nobody chose stays as written."""
    chosen: Counter[str] = Counter()
    by_loose_text = defaultdict(set)
    for text, option in option_of.items():
        if option:
            chosen[option] += counts[text]
            by_loose_text[loosely(text)].add(option)
            by_loose_text[loosely(option)].add(option)

    def find(text: str) -> str | None:
        if option := option_of.get(text):
            return option
        lettered = _LETTERED.fullmatch(text)
        alike = (
            by_loose_text[loosely(text)] or by_loose_text[folded(lettered[1]) if lettered else ""]
        )
        if not alike and len(text) == 1:  # a letter, for options such as (B) text or B. text
            alike = {
                option
                for option in chosen
                if re.match(rf"\(?{re.escape(text)}[.)]\s", option, re.I)
            }
        return next(iter(alike)) if len(alike) == 1 else None

    right = set()
    for entry in entries:
        right |= {find(part) or part for part in _alternatives(entry, find(entry), chosen, whose)}
    return right


def _alternatives(entry: str, whole: str | None, chosen: Counter[str], whose: str) -> list[str]:
    """An entry may be one option, such as 1/2 or birch tree; or several, such as A|B or B;D."""
    parts = [part for part in _SEVERAL.split(entry) if part]
    are_labels = len(parts) > 1 and all(re.fullmatch(r"[A-Ka-k1-9]", part) for part in parts)
    several = sum(
        n for option, n in chosen.items() if (len(option) > 1 if are_labels else ";" in option)
    )
    # One student who marks two options does not make it a question of choosing several.
    is_multiple = several > max(_MOSTLY_SINGLE * chosen.total(), 1) or 0 < several == chosen.total()
    if are_labels and not is_multiple:
        if not re.fullmatch(r"\d[/, ]\d", entry):
            return parts
        if not whole:
            raise InputError(
                f"{whose} is {entry}, which nobody chose. If options {' and '.join(parts)} are both "
                f"right, write {'|'.join(parts)}."
            )
    if whole:
        return [entry]
    either = [part.strip() for part in re.split(r"\s+or\s+|;", entry)]
    if (
        "|" not in entry
        and not is_multiple
        and set(map(folded, either)) <= set(map(folded, chosen))
    ):
        return either
    return [part.strip() for part in entry.split("|") if part.strip()]
