"""Moodle XML: a `quiz` of `question` elements, with their images inside them."""

import base64
from functools import partial
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from markupsafe import escape

from ...data.errors import InputError
from ...data.text import as_number
from .foreign import TRUE_AND_FALSE, Foreign, Text, inner_html
from .moodle import category_path, text_in


def _image(holder: Element, source: str) -> bytes | None:
    path = unquote(source.partition("?")[0]).removeprefix("@@PLUGINFILE@@")
    for file in holder.findall("file"):
        if path == file.get("path", "/") + file.get("name", ""):
            return base64.b64decode(file.text or "")
    return None


def _text(holder: Element, format: str) -> Text:
    inside = holder.find("text")
    text = text_in("" if inside is None else inner_html(inside), holder.get("format", format))
    return text._replace(image_named=partial(_image, holder))


def _with_old_image(text: Text, question: Element) -> Text:
    """Before version 2, Moodle kept a question's image apart from its text."""
    data = "".join(question.findtext("image_base64", "").split())
    source = f"data:,{data}" if data else question.findtext("image", "").strip()
    if not source:
        return text
    content = escape(text.content) if text.format == "plain" else text.content
    return text._replace(content=f'{content}<img src="{escape(source)}">', format="html")


def _question(question: Element, category: list[str]) -> Foreign:
    name = question.findtext("name/text", "")
    kind = question.get("type", "unknown")
    if kind == "multichoice" and question.findtext("single", "").strip() in ("false", "0"):
        kind = "multichoice with several answers"
    stem = question.find("questiontext")
    if kind not in ("multichoice", "truefalse") or stem is None:
        return Foreign(name, category, other_kind=kind)
    answers = question.findall("answer")
    choices = [_text(answer, stem.get("format", "")) for answer in answers]
    credits = [as_number(answer.get("fraction", "0")) / 100 for answer in answers]
    if kind == "truefalse":
        by_word = dict(
            zip((each.content.strip().title() for each in choices), credits, strict=True)
        )
        choices = list(map(Text, TRUE_AND_FALSE))
        credits = [by_word.get(word, 0.0) for word in TRUE_AND_FALSE]
    return Foreign(name, category, _with_old_image(_text(stem, ""), question), choices, credits)


def read_moodle_xml(name: str, root: Element) -> list[Foreign]:
    if root.tag != "quiz":
        raise InputError(
            f"{name} is XML, but neither Moodle's nor QTI 1.2. Export it as one of those."
        )
    questions = []
    category: list[str] = []
    for question in root.findall("question"):
        if question.get("type") == "category":
            category = category_path(question.findtext("category/text", ""))
        elif question.findtext("hidden", "").strip() != "1":  # a hidden one has been deleted
            questions.append(_question(question, category))
    return questions
