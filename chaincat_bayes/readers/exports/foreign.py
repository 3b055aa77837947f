"""Know a tool's export by its shape, when its headings are in another language."""

import re
from collections.abc import Sequence

from ...data.text import folded, heading
from ..marking.renaming import pattern_of
from ..tables.table import HEADINGS

EXPORT_IN_ENGLISH = (
    "Exports are known by their English headings, so set the tool to English and export it again."
)
_FEWEST = 3  # questions


def tool_behind(headings: Sequence[str]) -> str:
    """The tool whose shape these headings surely have, in words; or the empty text."""

    def count(pattern: str) -> int:
        return sum(bool(re.fullmatch(pattern, each, re.DOTALL)) for each in headings)

    if count(r"\D{1,8}\d+( ?/ ?|\.\.)\d+[.,]\d\d") >= _FEWEST:
        return "a Moodle quiz"
    if count(r"\d{3,}: \D.*") >= _FEWEST and count(r"\d+[.,]\d.*") >= _FEWEST:
        return "a Canvas quiz"
    # Each question's text comes again in the headings of its points and its feedback.
    names = list(map(folded, headings))
    triples = zip(names, names[1:], names[2:], strict=False)
    repeated = [
        text for text, *others in triples if " " in text and all(_quotes(x, text) for x in others)
    ]
    return "a Google or Microsoft Forms quiz" if len(repeated) >= 2 else ""


def _quotes(name: str, text: str) -> bool:
    return bool(re.fullmatch(rf"\w+ [-\u2013] {re.escape(text)}|{re.escape(text)} \[.+\]", name))


def may_be_translated(headings: Sequence[str]) -> bool:
    """Whether several words take turns through the numbered headings, or many are unknown words."""
    patterns = [pattern_of(folded(each)) for each in headings if re.search(r"\d", each)]
    changes = sum(this != last for this, last in zip(patterns[1:], patterns, strict=False))
    words = {re.sub(r"[\W_\d]+", "", pattern) for pattern in patterns}
    takes_turns = 2 <= len(words) <= 8 and changes >= _FEWEST * len(words) - 1
    known = {name for names in HEADINGS.values() for name in names}
    unnumbered = [heading(each) for each in headings if not re.search(r"\d", each)]
    is_unknown = not known & {*unnumbered, *words}
    return is_unknown and len(unnumbered) >= (3 if takes_turns else 6)
