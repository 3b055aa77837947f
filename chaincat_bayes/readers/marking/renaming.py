"""Patterns of item names, in which # stands for a number, and * beside other text for any text."""

import re
from collections.abc import Mapping, Sequence

from ...data.errors import InputError
from ...data.text import folded

EVERY_ITEM = "*"  # to rename it is to number the items in their order


def number_in(name: str, pattern: str) -> str | None:
    """What # or * stands for in this name; the empty text for neither; None if it does not match."""
    expression = re.escape(folded(pattern)).replace(r"\#", r"(\d+)")
    if pattern != EVERY_ITEM:
        expression = expression.replace(r"\*", "(.+)")
    match = re.fullmatch(expression, " ".join(name.split()), re.IGNORECASE)
    return match and "".join(match.groups()[:1])


def pattern_of(name: str) -> str:
    """A name with # for its last number: Q12 gives Q#."""
    return re.sub(r"\d+(?=\D*$)", "#", name)


def renamed(name: str, renames: Mapping[str, str]) -> str:
    for old, new in renames.items():
        if folded(name) == folded(old):
            return new
        if (number := number_in(name, old)) is not None:
            return re.sub(r"[#*]", lambda _: number, new)
    return name


def in_their_order(names: Sequence[str], renames: Mapping[str, str]) -> list[str]:
    if (pattern := renames.get(EVERY_ITEM)) is None:
        return list(names)
    if "#" not in pattern:
        raise InputError("To number the items in their order, say --rename '*=Q#'.")
    return [pattern.replace("#", str(place + 1)) for place in range(len(names))]


def families(names: Sequence[str]) -> dict[str, set[int]]:
    """The numbers that each pattern has among these names."""
    found: dict[str, set[int]] = {}
    for name in names:
        if numbers := re.findall(r"\d+", name):
            found.setdefault(folded(pattern_of(name)), set()).add(int(numbers[-1]))
    return found


def without_phase(pattern: str) -> str:
    return re.sub(r"[_. -]*(pre|post)(test)?[_. -]*", "", pattern, flags=re.IGNORECASE)


def common_pattern(patterns: Sequence[str]) -> str:
    """What several tests' patterns call their items: t0_q# and t1_q# give q#."""
    first = patterns[0]
    common = without_phase(first)
    if common == first:
        words = [re.split(r"[_. -]+", folded(pattern)) for pattern in patterns]
        differing = [word for word in words[0] if not all(word in each for each in words)]
        for word in differing:
            if not re.search("[#*]", word):
                alone = rf"^{re.escape(word)}[_. -]+|[_. -]+{re.escape(word)}(?![^_. -])"
                common = re.sub(alone, "", common, flags=re.IGNORECASE)
    return "Q#" if common == "#" else common
