"""A self-contained HTML page of text, figures and tables. All text is escaped."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from ...data.questions.mathml import STYLE_SHEET
from .paths import Path
from .style import PAGE_WIDTH, for_a_phone
from .tables import readable

_TEMPLATES = Environment(
    loader=PackageLoader("chaincat_bayes.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Section:
    """`plot` draws its figure from the report's result. `marked` is a row of the table to stand out."""

    title: str
    text: str = ""
    plot: Callable[[Any], Figure] | None = None
    table: pd.DataFrame | None = None
    points: Sequence[str] = ()
    paths: Sequence[Path] = ()
    marked: int | None = None


class Images(NamedTuple):
    """A figure too dense for a phone has no `narrow` form, and scrolls there."""

    wide: str
    narrow: str | None


def _as_url(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()


def _images(plot: Callable[[Any], Figure], result: Any) -> Images:
    with for_a_phone():
        figure = plot(result)
    if figure.get_figwidth() == PAGE_WIDTH:
        return Images(_as_url(figure), None)
    return Images(_as_url(plot(result)), _as_url(figure))


def render(result: Any, sections: Sequence[Section], **head: object) -> str:
    """`head` is the page's `title`, `subject`, `date`, `verdict` and any `caution`."""
    return _TEMPLATES.get_template("report.html").render(
        head,
        sections=sections,
        version=result.attrs["package_version"],
        images=lambda plot: _images(plot, result),
        readable=readable,
        formula_style=STYLE_SHEET,
    )
