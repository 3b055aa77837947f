"""Moodle's GIFT format, as in `::name:: A question {=right ~wrong #feedback}`.

A blank line parts two questions. The characters ~ = # { } : are taken literally after a backslash.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from ...data.errors import InputError
from ...data.questions.formulas import formulas_in, latex_fault
from .foreign import TRUE_AND_FALSE, Foreign, Text
from .moodle import category_path, text_in

# While a question is parsed, each escaped character is one of Unicode's private ones.
_ESCAPED = dict(zip("\\:#={}~n", "\ue000\ue001\ue002\ue003\ue004\ue005\ue006\ue007", strict=True))
_UNESCAPED = str.maketrans("".join(_ESCAPED.values()), "\\:#={}~\n")
_CATEGORY = re.compile(r"\s*\$CATEGORY:", re.IGNORECASE)
_FEEDBACK = re.compile(r"(?<!&)#|#(?!\w+;)")  # the # of an entity such as &#39; starts none
_QUESTION = re.compile(
    r"(?:::(?P<name>.*?)::)?(?P<before>[^{}]*)(?:{(?P<answers>[^{}]*)}(?P<after>[^{}]*))?",
    re.DOTALL,
)
_FORMAT = re.compile(r"\s*\[(html|moodle|plain|markdown)\]")
_WEIGHT = re.compile(r"\s*%(-?[0-9]+(?:[.,][0-9]*)?)%")
_TO_ESCAPE = r"If it is part of the text, put a \ before it."


def is_gift(text: str) -> bool:
    return bool(re.search(r"{\s*([~=#]|(T|F|TRUE|FALSE)\s*[#}])", text))


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Each question or category, with the number of its first line. Comments are left out."""
    lines = [pair for pair in enumerate(text.split("\n"), 1) if not re.match(r"\s*//", pair[1])]

    def kind(pair: tuple[int, str]) -> int | None:
        """Lines of one kind are one block. A category is one line, even with no blank after it."""
        number, line = pair
        if _CATEGORY.match(line):
            return number
        return 0 if line.strip() else None

    for found, block in groupby(lines, kind):
        if found is not None:
            numbers, texts = zip(*block, strict=True)
            yield numbers[0], "\n".join(texts).strip()


def _masked(block: str) -> str:
    """In a formula, a command such as \\nu is no new line."""
    formulas = [range(*formula.span()) for formula in formulas_in(block)]

    def mask(escape: re.Match[str]) -> str:
        place = escape.start()
        command = re.match(r"\\n[a-zA-Z]+", block[place:])
        is_in_formula = any(place in each for each in formulas)
        if command and is_in_formula and not latex_fault(rf"\({command[0]} x\)"):
            return escape[0]
        return _ESCAPED[escape[1]]

    return re.sub(r"\\([\\:#={}~n])", mask, block)


def _format_and_rest(masked: str, default: str) -> tuple[str, str]:
    stated = _FORMAT.match(masked)
    return (stated[1], masked[stated.end() :]) if stated else (default, masked)


def _text(masked: str, default_format: str) -> Text:
    format, rest = _format_and_rest(masked, default_format)
    return text_in(rest.strip().translate(_UNESCAPED), format)


def _choice_starts(answers: str, where: str) -> list[int]:
    """The places of each choice's = or ~.

    By GIFT's rule every one starts a choice. But typists forget to escape the = in `F = ma`, and that
    would make a further right choice. So one within a line must be spaced as the first is.
    """
    places = [marker.start() for marker in re.finditer("[=~]", answers)]
    if places[0] != 0:
        raise InputError(f"{where}: its first choice has no = or ~ before it.")
    line_starts = [marker.end() - 1 for marker in re.finditer(r"(^|\n)\s*[=~]", answers)]
    within_lines = [place for place in places if place not in line_starts]
    is_packed = "#" not in answers and not re.search(r"\s[=~]", answers)

    def looks_like_text(place: int) -> bool:
        is_spaced_alike = answers[place + 1 : place + 2].isspace() == answers[1:2].isspace()
        return not (is_spaced_alike and (is_packed or answers[place - 1].isspace()))

    def are_right(among: list[int]) -> list[int]:
        return [place for place in among if answers[place] == "="]

    has_a_line_each = len(line_starts) > 1 and bool(are_right(line_starts))
    if has_a_line_each and all(answers[k] == "=" and looks_like_text(k) for k in within_lines):
        return line_starts
    # A right choice within a line is believed only if it is the one, and all share that line.
    may_be_false_key = len(are_right(places)) > 1 or len(line_starts) > 1
    if any(map(looks_like_text, within_lines)) or (are_right(within_lines) and may_be_false_key):
        raise InputError(
            f"{where}: it is not clear whether each = and ~ starts a choice. {_TO_ESCAPE}"
        )
    return places


def _choice(masked: str, format: str, where: str) -> tuple[Text, float]:
    """Its text, without its feedback, and its share of the marks."""
    credit = float(masked[0] == "=")
    rest = masked[1:]
    if weight := _WEIGHT.match(rest):
        credit = float(weight[1].replace(",", ".")) / 100
        rest = rest[weight.end() :]
    text, *feedback = _FEEDBACK.split(rest, maxsplit=1)
    if feedback and re.search(r"\b[A-G]$", text) and not feedback[0][:1].strip():  # as in C# or F#
        raise InputError(f"{where}: it is not clear whether a # starts feedback. {_TO_ESCAPE}")
    if format == "moodle" and re.search(r"\s//\s", text):
        raise InputError(f"{where}: a comment after // must have a line of its own.")
    return _text(text, format), credit


def _other_kind(answers: str | None) -> str:
    if answers is None:
        return "description"
    if not answers:
        return "essay"
    if answers.startswith("#"):
        return "numerical"
    if "~" not in answers:
        return "matching" if "->" in answers else "short answer"
    return ""


def _question(block: str, category: list[str], where: str) -> Foreign:
    parts = _QUESTION.fullmatch(_masked(block))
    if parts is None:
        raise InputError(
            f"{where}: a question needs one pair of braces, with no blank line in it, and a blank "
            rf"line after it. In a formula, write \{{ and \}}."
        )
    name = _format_and_rest(parts["name"] or "", "")[1].translate(_UNESCAPED)
    answers = parts["answers"] and parts["answers"].partition("####")[0].strip()
    after = re.sub(r"^\s*//.*", "", parts["after"] or "").rstrip()
    stem = parts["before"] + (f"_____{after}" if after else "")
    text = _text(stem, "moodle")
    truth = re.fullmatch(r"(T|F|TRUE|FALSE)\s*(#.*)?", answers or "", re.DOTALL | re.IGNORECASE)
    if truth:
        credits = [float(word[0] == truth[1][0].upper()) for word in TRUE_AND_FALSE]
        return Foreign(name, category, text, list(map(Text, TRUE_AND_FALSE)), credits)
    if kind := _other_kind(answers):
        return Foreign(name, category, text, other_kind=kind)
    format, _ = _format_and_rest(stem, "moodle")
    starts = _choice_starts(answers, where)
    marked = [answers[start:end] for start, end in pairwise([*starts, len(answers)])]
    choices, shares = zip(*(_choice(each, format, where) for each in marked), strict=True)
    if not any(each.startswith("=") for each in marked) and sum(x > 0 for x in shares) > 1:
        return Foreign(name, category, text, other_kind="multiple answers")
    return Foreign(name, category, text, choices, shares)


def read_gift(name: str, text: str) -> list[Foreign]:
    questions = []
    category: list[str] = []
    for line, block in _blocks(text):
        if heading := _CATEGORY.match(block):
            category = category_path(block[heading.end() :])
        else:
            questions.append(_question(block, category, f"{name}, line {line}"))
    return questions
