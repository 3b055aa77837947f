"""Patterns of item names, in which # stands for a number."""

import re
from collections.abc import Mapping, Sequence

from ..data.errors import InputError
from ..data.text import folded

EVERY_ITEM = "*"  # to rename it is to number the items in their order


def number_in(name: str, pattern: str) -> str | None:
    """What # stands for in this name; the empty text if there is no #; None if it does not match."""
    expression = r"(\d+)".join(map(re.escape, folded(pattern).split("#")))
    match = re.fullmatch(expression, folded(name))
    return match and "".join(match.groups()[:1])


def pattern_of(name: str) -> str:
    """With # for its last number."""
    return re.sub(r"\d+(?=\D*$)", "#", name)


def renamed(name: str, renames: Mapping[str, str]) -> str:
    for old, new in renames.items():
        if folded(name) == folded(old):
            return new
        if (number := number_in(name, old)) is not None:
            return new.replace("#", number)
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
        if number := number_in(name, pattern := pattern_of(name)):
            found.setdefault(folded(pattern), set()).add(int(number))
    return found


def without_phase(pattern: str) -> str:
    return re.sub(
        r"[\W_]*(pre|post)(test)?[_. -]*", "", pattern.replace("#", "0"), flags=re.I
    ).replace("0", "#")


def pre_and_post(names: Sequence[str]) -> tuple[str, str] | None:
    """Two patterns that may be the same items at two tests, such as q# and qp#, or pre# and post#."""
    found = families(names)
    for post in found:
        stems = {without_phase(post), post.replace("p#", "#")} - {post} if "pre" not in post else ()
        for pre in found.keys() - {post}:
            if without_phase(pre) in stems and len(found[pre] & found[post]) >= 3:
                return pre, post
    return None
