"""QTI 1.2, as Canvas exports a quiz or a course. An archive's files are only ever looked up in it."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from markupsafe import escape

from ...data.errors import InputError
from ...data.questions.images import MAX_IMAGE_BYTES
from ...data.text import as_number
from ..tables.limits import check_bytes
from .foreign import Foreign, Text, inner_html, parsed_xml

_MOST_FILES = 20_000
# The first two are Canvas's names, and the others are Common Cartridge's.
_TAKEN = re.compile(
    r"multiple_choice_question|true_false_question|cc\.(multiple_choice|true_false).*"
)
_UNNAMED = ("", "Group", "Unfiled Questions", "Imported Questions")
_FILE_BASE = re.compile(r"^\$IMS[-_]CC[-_]FILEBASE\$/|^(\.\./)+")

type ImageNamed = Callable[[str], bytes | None]


def _field(holder: Element, label: str) -> str:
    """From an item's or a bank's own metadata."""
    for path in ("{*}qtimetadata/*", "{*}itemmetadata/{*}qtimetadata/*"):
        for field in holder.findall(path):
            if field.findtext("{*}fieldlabel", "").strip() == label:
                return field.findtext("{*}fieldentry", "").strip()
    return ""


def _text(materials: Sequence[Element], image_named: ImageNamed) -> Text:
    parts = [part for material in materials for part in material]
    if len(parts) == 1 and parts[0].tag.endswith("mattext") and not _is_html(parts[0]):
        return Text(parts[0].text or "")
    return Text("".join(map(_as_html, parts)), "html", image_named)


def _is_html(part: Element) -> bool:
    return part.get("texttype") == "text/html" or len(part) > 0


def _as_html(part: Element) -> str:
    kind = part.tag.rpartition("}")[2]
    if kind == "matimage":
        return f'<img src="{escape(part.get("uri", ""))}">'
    if kind in ("mataudio", "matvideo"):
        return f"<{kind.removeprefix('mat')}></{kind.removeprefix('mat')}>"
    text = inner_html(part)
    return f"<div>{text if _is_html(part) else escape(text)}</div>"


def _credits(item: Element, idents: Sequence[str]) -> list[float]:
    """From the conditions that give a score for just choosing an option. Others only give feedback."""
    scores = dict.fromkeys(idents, 0.0)
    for condition in item.findall("{*}resprocessing/{*}respcondition"):
        setting = condition.find("{*}setvar")
        if setting is None or setting.get("action", "Set") not in ("Set", "Add"):
            continue
        chosen = condition.findall("{*}conditionvar/{*}varequal")
        for equal in chosen + condition.findall("{*}conditionvar/{*}or/{*}varequal"):
            scores[(equal.text or "").strip()] = as_number((setting.text or "").strip())
    most = max(scores.values(), default=0.0)
    return [scores[ident] / most if most > 0 else 0.0 for ident in idents]


def _stem(item: Element) -> list[Element]:
    in_a_choice = set(item.findall(".//{*}response_label//{*}material"))
    return [
        each for each in item.findall("{*}presentation//{*}material") if each not in in_a_choice
    ]


def _question(
    item: Element, category: Sequence[str], image_named: ImageNamed, by_ident: Mapping[str, Element]
) -> Foreign:
    """In Canvas's New Quizzes, a question may follow a passage, which is an item of its own."""
    name = item.get("title", "")
    passage = _field(item, "parent_stimulus_item_ident")
    stem = [*(_stem(by_ident[passage]) if passage in by_ident else ()), *_stem(item)]
    text = _text(stem, image_named)
    responses = item.findall("{*}presentation//{*}response_lid")
    kind = _field(item, "question_type") or _field(item, "cc_profile")
    has_one_choice = len(responses) == 1 and responses[0].get("rcardinality", "Single") == "Single"
    if not has_one_choice or (kind and not _TAKEN.fullmatch(kind)):
        words = kind.removesuffix("_question").replace("_", " ")
        return Foreign(name, category, text, other_kind=words or "other")
    if passage and passage not in by_ident:
        return Foreign(name, category, text, other_kind="on a passage that the file lacks")
    labels = responses[0].findall(".//{*}response_label")
    choices = [_text(label.findall(".//{*}material"), image_named) for label in labels]
    credits = _credits(item, [label.get("ident", "") for label in labels])
    return Foreign(name, category, text, choices, credits)


def _items(holder: Element, category: Sequence[str]) -> Iterator[tuple[Element, Sequence[str]]]:
    """Each with the titles of the quiz or bank, and of the group, that hold it."""
    for child in holder:
        kind = child.tag.rpartition("}")[2]
        if kind == "item":
            yield child, category
        elif kind in ("assessment", "objectbank", "section"):
            title = child.get("title", "").strip() or _field(child, "bank_title")
            yield from _items(child, category if title in _UNNAMED else [*category, title])


def _wording(question: Foreign) -> tuple[object, ...]:
    texts = [text.content for text in (question.text, *question.choices)]
    return (question.name, *texts, *question.credits)


def read_qti(name: str, roots: Sequence[Element], image_named: ImageNamed) -> list[Foreign]:
    """A course's export has a question again in each quiz that uses it. Its bank's copy is taken."""
    banks_first = sorted(roots, key=lambda root: root.find("{*}objectbank") is None)
    questions: dict[tuple[object, ...], Foreign] = {}
    by_ident = {
        each.get("ident", ""): each for root in roots for each in root.findall(".//{*}item[@ident]")
    }
    for root in banks_first:
        try:
            for item, category in _items(root, ()):
                question = _question(item, category, image_named, by_ident)
                identity = (item.get("ident"),) if question.other_kind else _wording(question)
                questions.setdefault(identity, question)
        except RecursionError:
            raise InputError(f"{name} has sections that are nested too deeply.") from None
    held = {each.get("ident") for root in roots for each in root.findall(".//{*}objectbank")}
    drawn_from = {each.text for root in roots for each in root.findall(".//{*}sourcebank_ref")}
    entries = (each for root in roots for each in root.findall(".//*[@sourcebank_ref]"))
    drawn_from |= {each.get("sourcebank_ref") for each in entries}
    if drawn_from - held:
        warnings.warn(
            f"{name}: a quiz draws on a question bank that the file does not hold. For those "
            "questions, export the whole course.",
            stacklevel=2,
        )
    return list(questions.values())


def _image_in(archive: zipfile.ZipFile, source: str) -> bytes | None:
    path = _FILE_BASE.sub("", unquote(source.partition("?")[0]))
    for member in archive.namelist():
        # The archive may have been unpacked and packed again, with its folder.
        if re.fullmatch(rf"([^/]+/)?(web_resources/)?{re.escape(path)}", member):
            return _read(archive, member, MAX_IMAGE_BYTES + 1)
    return None


def _read(archive: zipfile.ZipFile, member: str, most: int = -1) -> bytes:
    try:
        with archive.open(member) as file:
            return file.read(most)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InputError(f"{member} is damaged in its archive, or has a password.") from None


def read_archive(name: str, content: bytes) -> list[Foreign]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile:
        raise InputError(f"{name} is a damaged archive. Download it again.") from None
    members = [each for each in archive.infolist() if not each.filename.startswith("__MACOSX/")]
    if len(members) > _MOST_FILES:
        raise InputError(f"{name} holds more than the limit of {_MOST_FILES:,} files.")
    check_bytes(name, sum(each.file_size for each in members))
    documents = sorted(
        each.filename for each in members if each.filename.endswith((".xml", ".qti"))
    )
    # A course's export has each quiz twice. The copy in this folder has every kind of question.
    documents.sort(key=lambda member: "non_cc_assessments/" not in member)
    contents = ((member, _read(archive, member)) for member in documents)
    roots = [parsed_xml(f"{name}: {member}", xml) for member, xml in contents if is_qti(xml)]
    if not roots:
        raise InputError(
            f"{name} holds no quiz in QTI 1.2. In Canvas, use Settings, Export Course Content, Quiz."
        )
    return read_qti(name, roots, partial(_image_in, archive))


def is_qti(content: bytes) -> bool:
    return b"questestinterop" in content[:2000]
