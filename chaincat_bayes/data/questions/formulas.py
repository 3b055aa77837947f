"""LaTeX in a question's text, and how it is told from a price."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress

from markupsafe import Markup, escape

from .markup import pieces_of
from .mathml import FormulaError, formula_html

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
    return formula_html(match[str(match.lastgroup)], is_displayed)


def latex_fault(text: str) -> str:
    """The first formula of a stored text that cannot be shown, and why; or the empty text."""
    runs = [piece for piece in pieces_of(text) if not isinstance(piece, Markup)]
    if len(runs) > 1 and (stray := next(filter(None, map(_unclosed_formula, runs)), None)):
        return f"{stray[:80]} (it has markup inside it)"
    return next(filter(None, map(_fault_in_run, runs)), "")


def _unclosed_formula(text: str) -> str:
    for match in formulas_in(text):
        text = text.replace(match[0], " ", 1)
    opening = re.search(r"(\\[(\[]|\$\$).*", text)
    return opening[0] if opening else ""


def _fault_in_run(text: str) -> str:
    rest = text
    for match in formulas_in(text):
        rest = rest.replace(match[0], " ", 1)
        try:
            _mathml(match)
        except FormulaError as error:
            return f"{match[0][:80]} ({error})"
    if (stray := _COMMAND.search(rest)) and re.search(r"(?<!\\)\$|\\[(\[]", rest):
        return rf"{stray[0]} (it is not clear where its formula ends; put that in \( and \))"
    return ""


@functools.lru_cache(4096)
def as_html(text: str) -> Markup:
    """Formulas become MathML, which browsers draw themselves. All but `pieces_of`'s tags is escaped."""
    pieces = pieces_of(text)
    return Markup().join(
        each if isinstance(each, Markup) else _run_as_html(each) for each in pieces
    )


def _run_as_html(text: str) -> Markup:
    def plain(part: str) -> Markup:
        return escape(part.replace(r"\$", "$"))

    parts = []
    end = 0
    for match in formulas_in(text):
        shown = escape(match[0])
        with suppress(FormulaError):  # an older course may hold any text
            shown = _mathml(match)
        parts += [plain(text[end : match.start()]), shown]
        end = match.end()
    return Markup().join([*parts, plain(text[end:])])
