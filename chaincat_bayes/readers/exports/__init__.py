"""The files that other tools export. To add one, write its module and list it here."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..tables.table import Table
from . import (
    blackboard,
    brightspace,
    canvas,
    google,
    gradescope,
    microsoft,
    moodle,
    qualtrics,
    research,
    zipgrade,
)
from .layout import Export


class Format(NamedTuple):
    name: str
    recognises: Callable[[Sequence[str]], bool]  # by the headings, as `heading` gives them
    read: Callable[[Table], Export | None]  # None, if its cells show that it is no such file


QUALTRICS = Format("a Qualtrics export", qualtrics.recognises, qualtrics.read)
OF_ANSWERS = (
    Format("a Canvas Classic Quiz", canvas.is_classic, canvas.read_classic),
    Format("a Canvas New Quiz", canvas.is_new, canvas.read_new),
    Format("a Moodle quiz", moodle.recognises, moodle.read),
    Format("a Google Forms quiz", google.is_quiz, google.read_quiz),
    Format("a Google Forms sheet", google.is_sheet, google.read_sheet),
    Format("a Microsoft Forms export", microsoft.recognises, microsoft.read),
    QUALTRICS,
    Format("a ZipGrade export", zipgrade.recognises, zipgrade.read),
    Format("a Gradescope export", gradescope.recognises, gradescope.read),
    Format("a Blackboard test", blackboard.recognises, blackboard.read),
    Format("a Brightspace quiz", brightspace.is_quiz, brightspace.read_quiz),
    Format("an Item Response Warehouse table", research.is_warehouse, research.read_warehouse),
    Format("a table of response patterns", research.is_patterns, research.read_patterns),
)
OF_ROSTERS = (
    Format("a Canvas gradebook", canvas.is_gradebook, canvas.read_gradebook),
    Format("a Brightspace gradebook", brightspace.is_gradebook, brightspace.read_gradebook),
    QUALTRICS,
)
