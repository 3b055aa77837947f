"""What Moodle's two formats share: its categories, and the formats of its texts."""

import re

from .foreign import Text

# Every export's path starts with some of these, which no teacher chose.
_NO_TOPIC = re.compile(r"\$\w+\$|top|Default( for .*)?")
_HAS_HTML = re.compile(r"</[a-z]\w*>|<(br|hr|img)\b[^<>]*>|&#?\w+;", re.IGNORECASE)
_FORMATS = {"plain": "plain", "plain_text": "plain", "html": "html", "markdown": "markdown"}


def category_path(text: str) -> list[str]:
    """A slash parts two categories, and a double one is part of a name."""
    parts = (part.replace("//", "/").strip() for part in re.findall("(?:[^/]|//)+", text))
    return [part for part in parts if part and not _NO_TOPIC.fullmatch(part)]


def text_in(content: str, format: str) -> Text:
    """Moodle's own format, which is the default, keeps its lines and may have HTML."""
    if format in _FORMATS:
        return Text(content, _FORMATS[format])
    if _HAS_HTML.search(content):
        return Text(re.sub(r"(?<!>)\n|\n(?!\s*<)", "<br>", content.strip()), "html")
    return Text(content)
