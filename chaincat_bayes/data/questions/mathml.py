"""One formula as MathML that browsers draw alike, with the help of mathml.css.

Chromium does not draw `menclose`, puts a combining accent over the symbol before its own, and never
breaks a formula between lines. What cannot be put right is refused.
"""

import re
import unicodedata
from pathlib import Path

from bs4 import BeautifulSoup, Tag
from markupsafe import Markup
from math_core import LatexError, LatexToMathML

STYLE_SHEET = Markup(Path(__file__).with_suffix(".css").read_text())

_TO_MATHML = LatexToMathML(fancy_error=False)
_LONG = 12  # symbols; fewer fit a phone at twice the size
_ENCLOSURES = {
    "box": "boxed",
    "actuarial": "annuity",
    "updiagonalstrike": "cancel",
    "downdiagonalstrike": "back-cancel",
    "updiagonalstrike downdiagonalstrike": "cross-cancel",
}
_DRAWN_ACCENTS = {
    ("mover", "\N{COMBINING LOW LINE}"): "overline",
    ("munder", "\N{COMBINING LOW LINE}"): "underline",
    ("mover", "\N{COMBINING CIRCUMFLEX ACCENT}"): "widehat",
}
_SPACING_ACCENTS = {
    "\N{COMBINING RIGHT ARROW ABOVE}": ("\N{RIGHTWARDS ARROW}", "font-size:60%"),
    "\N{COMBINING THREE DOTS ABOVE}": ("\N{DOT ABOVE}" * 3, "letter-spacing:-.2em"),
    "\N{COMBINING FOUR DOTS ABOVE}": ("\N{DOT ABOVE}" * 4, "letter-spacing:-.2em"),
}
# Chromium does not stretch these two, which would then seem to be over the middle letter alone.
_LONG_ARROWS = {
    "\N{RIGHTWARDS ARROW}": "\N{LONG RIGHTWARDS ARROW}",
    "\N{LEFT RIGHT ARROW}": "\N{LONG LEFT RIGHT ARROW}",
}
_SLASH = "\N{COMBINING LONG SOLIDUS OVERLAY}"
_SPACE = "\N{NO-BREAK SPACE}"
_BREAKS_AFTER = set(
    "=<>+,;\u2212\u00b1\u00d7\u00b7\u22c5\u2248\u2260\u2261\u2264\u2265\u2192\u21d2\u27f9"
)
_PALEST = 0.8  # of white's brightness


class FormulaError(ValueError):
    """A formula that would not be drawn as it was meant."""


def formula_html(latex: str, is_displayed: bool) -> Markup:
    # To LaTeX, % starts a comment, which would silently drop the rest of 50% of x.
    latex = re.sub(r"(?<!\\)%", r"\\%", latex)
    try:
        mathml = _TO_MATHML.convert_with_local_state(latex, displaystyle=is_displayed)
    except LatexError as error:
        raise FormulaError(re.sub(r"^\d+:\s*", "", str(error)).rstrip(".")) from None
    math = BeautifulSoup(mathml, "html.parser").find_all("math")[0]
    if re.search(r"\\\\|\\newline", latex) and not math.find("mtable"):
        raise FormulaError(r"a new line needs an environment, such as \begin{aligned}")
    if math.find("a"):
        raise FormulaError("a question cannot refer to an equation's label")
    _draw_enclosures(math)
    _draw_accents(math)
    _lengthen_labelled_arrows(math)
    _draw_slashes(math)
    _adapt_colours(math)
    kind = "formula displayed" if is_displayed else "formula"
    parts = Markup("<wbr>").join(map(_scrolling, _parts(math)))
    return Markup('<span class="{}">{}</span>').format(kind, parts)


def _draw_around(element: Tag, shape: str) -> None:
    """The style sheet draws the shape, as the element's border or background."""
    element.name = "mrow"
    element.attrs = {"class": shape}


def _draw_enclosures(math: Tag) -> None:
    for stroke in math.select("menclose > [class^=menclose-]"):
        stroke.decompose()
    for enclosure in math.find_all("menclose"):
        notation = str(enclosure["notation"])
        if notation not in _ENCLOSURES:
            raise FormulaError(f"browsers do not draw its {notation} sign")
        _draw_around(enclosure, _ENCLOSURES[notation])


def _draw_accents(math: Tag) -> None:
    for accented in math.select("mover[accent], munder[accentunder]"):
        accent = accented.find_all(recursive=False)[-1]
        sign = accent.get_text()
        if shape := _DRAWN_ACCENTS.get((accented.name, sign)):
            accent.decompose()
            _draw_around(accented, shape)
        elif sign in _SPACING_ACCENTS:
            accent.string, accent["style"] = _SPACING_ACCENTS[sign]
        elif sign in _LONG_ARROWS:
            accent.string = _LONG_ARROWS[sign]


def _lengthen_labelled_arrows(math: Tag) -> None:
    for arrow in math.select("mover > mo:first-child, munderover > mo:first-child"):
        if arrow.find_next_sibling("mover"):  # as \xrightarrow makes room for its label
            arrow.string = _LONG_ARROWS.get(arrow.get_text(), arrow.get_text())


def _draw_slashes(math: Tag) -> None:
    """A negated symbol that has no character of its own is struck through."""
    for symbol in math.find_all(["mi", "mn", "mo"]):
        text = symbol.get_text()
        if text.endswith(_SLASH):
            symbol.string = text.removesuffix(_SLASH)
            _draw_around(symbol.wrap(Tag(name="mrow")), "negated")
        elif any(map(unicodedata.combining, text)):
            raise FormulaError("browsers misplace one of its accents")


def _adapt_colours(math: Tag) -> None:
    """A colour is meant for white paper. On a dark page it is mixed with the page's own ink."""
    for element in math.select("[style*='color:#']"):
        style = str(element["style"])
        for code in re.findall(r"color:#(\w{6})", style):
            red, green, blue = bytes.fromhex(code)
            if (0.299 * red + 0.587 * green + 0.114 * blue) / 255 > _PALEST:
                raise FormulaError(f"the colour #{code} is too pale to read")
            is_black = max(red, green, blue) < 64
            element["style"] = style.replace(f"color:#{code}", "" if is_black else f"--own:#{code}")
            element["class"] = "ink" if is_black else "coloured"


def _is_long(math: Tag) -> bool:
    return len(math.get_text()) >= _LONG


def _parts(math: Tag) -> list[Tag]:
    """A long formula is cut after each outermost relation, sum or word, where a line may break."""
    if math.attrs.pop("display", None):
        math["displaystyle"] = "true"
    if not _is_long(math):
        return [math]
    elements = list(math.find_all(recursive=False))
    while (
        len(elements) == 1 and elements[0].has_attr("displaystyle") and elements[0].name == "mrow"
    ):
        math.attrs |= elements[0].attrs
        elements = list(elements[0].find_all(recursive=False))
    elements = [word for element in elements for word in _in_words(element)]
    parts = [Tag(name="math", attrs=math.attrs)]
    for element in elements:
        is_infix = bool(parts[-1].contents) and _is_breaking_operator(element)
        ends_word = element.name == "mtext" and element.get_text().endswith(_SPACE)
        parts[-1].append(element)
        if (is_infix or ends_word) and element is not elements[-1]:
            parts[-1].append(Tag(name="mi"))  # an empty operand keeps an operator's spacing
            parts.append(Tag(name="math", attrs=math.attrs))
    return parts


def _is_breaking_operator(element: Tag) -> bool:
    is_a_sign = element.get("lspace") == element.get("rspace") == "0"  # as in -x
    return element.name == "mo" and element.string in _BREAKS_AFTER and not is_a_sign


def _in_words(element: Tag) -> list[Tag]:
    """Plain text is cut into its words."""
    if element.name != "mtext" or element.find():
        return [element]
    words = []
    for text in re.findall(f"{_SPACE}*[^{_SPACE}]+{_SPACE}*", element.get_text()):
        words.append(Tag(name="mtext", attrs=element.attrs))
        words[-1].string = text
    return words or [element]


def _scrolling(part: Tag) -> Markup:
    """A part that may be too wide even alone can be scrolled, by keyboard too."""
    mathml = Markup(str(part))
    return Markup('<span tabindex="0">{}</span>').format(mathml) if _is_long(part) else mathml
