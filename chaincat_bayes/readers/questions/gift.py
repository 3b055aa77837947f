"""Moodle's GIFT format, as in `::name:: A question {=right ~wrong #feedback}`.

A blank line parts two questions. The characters ~ = # { } : are taken literally after a backslash.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from ...data.errors import InputError
from ...data.questions.formulas import formulas_in
from .foreign import TRUE_AND_FALSE, Foreign, Text
from .moodle import category_path, text_in

# While a question is parsed, each escaped character is one of Unicode's private ones.
_ESCAPED = dict(zip("\\:#={}~n", "\ue000\ue001\ue002\ue003\ue004\ue005\ue006\ue007", strict=True))
_UNESCAPED = str.maketrans("".join(_ESCAPED.values()), "\\:#={}~\n")
_LATEX_FROM_N = re.compile(r"\\(nu|neq?|nabla|neg|not|notin)(?![a-zA-Z])")
_QUESTION = re.compile(
    r"(?:::(?P<name>.*?)::)?(?P<before>[^{}]*)(?:{(?P<answers>[^{}]*)}(?P<after>[^{}]*))?",
    re.DOTALL,
)
_FORMAT = re.compile(r"\s*\[(html|moodle|plain|markdown)\]")
_WEIGHT = re.compile(r"\s*%(-?[0-9]+(?:\.[0-9]*)?)%")
_TO_ESCAPE = r"If it is part of the text, put a \ before it."


def is_gift(text: str) -> bool:
    return bool(re.search(r"{\s*([~=#]|(T|F|TRUE|FALSE)\s*[#}])", text))


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Each question or category, with the number of its first line. Comments are left out."""
    lines = [pair for pair in enumerate(text.split("\n"), 1) if not re.match(r"\s*//", pair[1])]

    def kind(pair: tuple[int, str]) -> int | None:
        """Lines of one kind are one block. A category is one line, even with no blank after it."""
        number, line = pair
        if line.lstrip().startswith("$CATEGORY:"):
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
        is_latex = _LATEX_FROM_N.match(block, place) and any(place in each for each in formulas)
        return escape[0] if is_latex else _ESCAPED[escape[1]]

    return re.sub(r"\\([\\:#={}~n])", mask, block)


def _format_and_rest(masked: str, default: str) -> tuple[str, str]:
    stated = _FORMAT.match(masked)
    return (stated[1], masked[stated.end() :]) if stated else (default, masked)


def _text(masked: str, default_format: str) -> Text:
    format, rest = _format_and_rest(masked, default_format)
    return text_in(rest.strip().translate(_UNESCAPED), format)


def _split_choices(answers: str, where: str) -> list[str]:
    """Each with its = or ~. An = that was not escaped would silently make another right choice."""
    by_line = re.split(r"\n\s*(?=[=~])", answers)
    has_a_line_each = sum(line.startswith("=") for line in by_line) > 0 and len(by_line) > 1
    if has_a_line_each and not any(re.search(r"\s~\S", line) for line in by_line):
        choices = by_line
    else:
        choices = re.split("(?=[=~])", answers)
        choices = choices[1:] if not choices[0] else choices
        right = [choice for choice in choices if choice.startswith("=")]
        if len(right) > 1 or any(re.search(r"\S$", each) and "#" in each for each in choices[:-1]):
            raise InputError(
                f"{where}: it is not clear whether each = and ~ starts a choice. {_TO_ESCAPE}"
            )
        if len(by_line) > 1 and len(by_line) == len(choices) - 1 and right:
            raise InputError(f"{where}: a line of its choices has a second = or ~. {_TO_ESCAPE}")
    if choices[0][0] not in "=~":
        raise InputError(f"{where}: its first choice has no = or ~ before it.")
    return choices


def _choice(masked: str, format: str) -> tuple[Text, float]:
    """Its text, without its feedback, and its share of the marks."""
    credit = float(masked[0] == "=")
    rest = masked[1:]
    if weight := _WEIGHT.match(rest):
        credit = float(weight[1]) / 100
        rest = rest[weight.end() :]
    without_feedback, *_ = re.split(r"(?<!&)#|(?<=&)#(?!\w+;)", rest)
    return _text(without_feedback, format), credit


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
    after = (parts["after"] or "").rstrip()
    stem = parts["before"] + (f"_____{after}" if after else "")
    text = _text(stem, "moodle")
    truth = re.fullmatch(r"(T|F|TRUE|FALSE)\s*(#.*)?", answers or "", re.DOTALL | re.IGNORECASE)
    if truth:
        credits = [float(word[0] == truth[1][0].upper()) for word in TRUE_AND_FALSE]
        return Foreign(name, category, text, list(map(Text, TRUE_AND_FALSE)), credits)
    if kind := _other_kind(answers):
        return Foreign(name, category, other_kind=kind)
    format, _ = _format_and_rest(stem, "moodle")
    marked = _split_choices(answers, where)
    choices, shares = zip(*(_choice(each, format) for each in marked), strict=True)
    if not any(each.startswith("=") for each in marked) and sum(x > 0 for x in shares) > 1:
        return Foreign(name, category, other_kind="multiple answers")
    return Foreign(name, category, text, choices, shares)


def read_gift(name: str, text: str) -> list[Foreign]:
    questions = []
    category: list[str] = []
    for line, block in _blocks(text):
        if block.startswith("$CATEGORY:"):
            category = category_path(block.removeprefix("$CATEGORY:"))
        else:
            questions.append(_question(block, category, f"{name}, line {line}"))
    return questions
