"""A question as a student sees it."""

from typing import NamedTuple


class Question(NamedTuple):
    text: str
    choices: dict[str, str]  # the text by label; empty texts beside a paper booklet
    image: bytes | None
    image_type: str | None
    image_text: str
