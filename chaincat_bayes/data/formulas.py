"""LaTeX in a question's text, and how it is told from a price."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress

from markupsafe import Markup, escape
from math_core import LatexError, LatexToMathML

_DELIMITED = re.compile(
    r"""
    \\\$                                        # a dollar that is only a dollar
    | \\\( (?P<bracketed>.+?) \\\)
    | \\\[ (?P<displayed>.+?) \\\]
    | \$\$ (?P<doubled>[^$]+) \$\$
    | \$ (?P<single>(?:\\[^(\[]|[^$\\])+) \$    # unless these are two prices
    """,
    re.DOTALL | re.VERBOSE,
)
_COMMAND = re.compile(r"\\[a-zA-Z]+")
_PROSE = re.compile(r"\s(and|or|to|per|for|the|of|is|than)\s|[(\[\"]$")
_MAY_SCROLL_FROM = 12  # symbols; fewer fit a phone at twice the size
_TO_MATHML = LatexToMathML(fancy_error=False)


def _is_formula(before: str, between: str, after: str) -> bool:
    """Whether what stands `between` two single dollars is LaTeX."""
    if re.match(r"[\\^_]|[-+<>=]$", between):  # no price starts so: m$^2$, $\pm$5, $-$5
        return True
    if before[-1:].isalnum():  # 2$x$, but not 5$/kg or US$5
        return between.isalpha()
    if _COMMAND.search(between) and not between.lstrip()[0].isdigit():
        return True
    if between != between.strip() or re.match(r"\.?\d", after):  # Pandoc's rule: $5 and $6, $5-$6
        return False
    if re.search(r"[\\^_=]", between):
        return True
    opened, closed = (sum(map(between.count, brackets)) for brackets in ("([", ")]"))
    has_lone_bar = between.count("|") == 1 and not opened  # it parts two choices
    return opened == closed and not has_lone_bar and not _PROSE.search(between)


def formulas_in(text: str) -> Iterator[re.Match[str]]:
    start = 0
    while match := _DELIMITED.search(text, start):
        start = match.end()
        if match["single"] and not _is_formula(
            text[: match.start()], match["single"], text[start:]
        ):
            start = match.start() + 1  # the second dollar may yet open one
        elif match.lastgroup:
            yield match


def _mathml(match: re.Match[str]) -> Markup:
    is_displayed = match.lastgroup in ("displayed", "doubled")
    # To LaTeX, % starts a comment, which would silently drop the rest of 50% of x.
    latex = re.sub(r"(?<!\\)%", r"\\%", match[str(match.lastgroup)])
    mathml = _TO_MATHML.convert_with_local_state(latex, displaystyle=is_displayed)
    # Chromium draws the combining arrow of \vec to the left, where it seems to be the last letter's.
    marked_up = Markup(mathml.replace(">\u20d7</mo>", ' style="font-size:60%">\u2192</mo>'))
    kind = "formula displayed" if is_displayed else "formula"
    by_keyboard = Markup(' tabindex="0"' if len(marked_up.striptags()) >= _MAY_SCROLL_FROM else "")
    return Markup('<span class="{}"{}>{}</span>').format(kind, by_keyboard, marked_up)


def latex_fault(text: str) -> str:
    """The first formula that cannot be shown, and why; or the empty text."""
    rest = text
    for match in formulas_in(text):
        rest = rest.replace(match[0], " ", 1)
        try:
            _mathml(match)
        except LatexError as error:
            reason = re.sub(r"^\d+:\s*", "", str(error)).rstrip(".")
            return f"{match[0][:80]} ({reason})"
    if (stray := _COMMAND.search(rest)) and re.search(r"(?<!\\)\$|\\[(\[]", rest):
        return rf"{stray[0]} (it is not clear where its formula ends; put that in \( and \))"
    return ""


@functools.lru_cache(4096)
def as_html(text: str) -> Markup:
    """Formulas become MathML, which browsers draw themselves. All else is escaped."""

    def plain(part: str) -> Markup:
        return escape(part.replace(r"\$", "$"))

    parts = []
    end = 0
    for match in formulas_in(text):
        shown = escape(match[0])
        with suppress(LatexError):  # a course of 0.1.0 may hold any text
            shown = _mathml(match)
        parts += [plain(text[end : match.start()]), shown]
        end = match.end()
    return Markup().join([*parts, plain(text[end:])])
