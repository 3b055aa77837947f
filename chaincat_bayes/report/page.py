"""A self-contained HTML page of text, figures and tables. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from .paths import Path

MAX_ROWS = 2000

_TEMPLATES = Environment(
    loader=PackageLoader("chaincat_bayes.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    points: Sequence[str] = ()
    paths: Sequence[Path] = ()


def _image(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.3f}"
    return str(value)


def render(title: str, opening: Sequence[str], sections: Sequence[Section], version: str) -> str:
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        opening=opening,
        sections=sections,
        version=version,
        image=_image,
        cell=_cell,
        most_rows=MAX_ROWS,
    )
