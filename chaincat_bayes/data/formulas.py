"""LaTeX in a question's text, and how it is told from a price."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress

from markupsafe import Markup, escape
from math_core import LatexError, LatexToMathML

# Single dollars follow Pandoc's rule: no space inside either one, and no digit after the second. Beyond
# it, one that ends a word or number (US$, 5$) opens a formula only if \, ^ or _ follows, as in m$^2$.
_FORMULA = re.compile(
    r"""
    \\\$                                        # a dollar that is only a dollar
    | \\\( (?P<bracketed>.+?) \\\)
    | \\\[ (?P<displayed>.+?) \\\]
    | \$\$ (?P<doubled>[^$]+) \$\$
    | (?: (?<![^\W_])\$ | \$(?=[\\^_]) ) (?!\s)
      (?P<single>(?:\\.|[^$\\])+) (?<![\s(\[]) \$ (?!\.?\d)
    """,
    re.DOTALL | re.VERBOSE,
)
_MAY_SCROLL_FROM = 40  # characters of LaTeX; a shorter formula fits a phone
_TO_MATHML = LatexToMathML(fancy_error=False)


def formulas_in(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _FORMULA.finditer(text) if match.lastgroup)


def _mathml(match: re.Match[str]) -> Markup:
    latex = match[str(match.lastgroup)]
    is_displayed = match.lastgroup in ("displayed", "doubled")
    # To LaTeX, % starts a comment, which would silently drop the rest of 50% of x.
    escaped = re.sub(r"(?<!\\)%", r"\\%", latex)
    mathml = _TO_MATHML.convert_with_local_state(escaped, displaystyle=is_displayed)
    # Chromium draws the combining arrow of \vec to the left, where it seems to be the last letter's.
    mathml = mathml.replace(">\u20d7</mo>", ' style="font-size:60%">\u2192</mo>')
    kind = "formula displayed" if is_displayed else "formula"
    by_keyboard = Markup(' tabindex="0"' if len(latex) >= _MAY_SCROLL_FROM else "")
    return Markup('<span class="{}"{}>{}</span>').format(kind, by_keyboard, Markup(mathml))


def latex_fault(text: str) -> str:
    """The first formula that cannot be shown, and why; or the empty text."""
    for match in formulas_in(text):
        try:
            _mathml(match)
        except LatexError as error:
            reason = re.sub(r"^\d+:\s*", "", str(error)).rstrip(".")
            return f"{match[0][:80]} ({reason})"
    return ""


@functools.lru_cache(4096)
def as_html(text: str) -> Markup:
    """Formulas become MathML, which browsers draw themselves. All else is escaped."""
    parts = []
    end = 0
    for match in _FORMULA.finditer(text):
        shown = escape(match[0] if match.lastgroup else "$")
        if match.lastgroup:
            with suppress(LatexError):  # a course of 0.1.0 may hold any text
                shown = _mathml(match)
        parts += [escape(text[end : match.start()]), shown]
        end = match.end()
    return Markup().join([*parts, escape(text[end:])])
