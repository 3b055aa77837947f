"""Items come in series, such as Q1 to Q30. A column outside them, or a twin series, is in doubt."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..data.text import folded
from .renaming import families, without_phase
from .schedule import phases_in

_SHORTEST = 3  # items in a series
_NEARLY_ALL = 0.8


def strays(items: Sequence[str]) -> list[str]:
    """Those that belong to no series, where most of the others do."""
    stems = {item: folded(re.split(r"\d", item)[0]) for item in items if re.search(r"\d", item)}
    sizes = Counter(stems.values())
    longest = max(sizes.values(), default=0)
    in_series = [item for item, stem in stems.items() if sizes[stem] > 1]
    shapes = set(map(_shape, in_series))

    def is_stray(item: str) -> bool:
        if item not in stems:
            return longest >= _SHORTEST or len(stems) > len(items) / 2
        if sizes[stems[item]] > 1 or longest < _SHORTEST:
            return False
        # Among many short series, such as MA1 to MA4 and MB1 to MB3, MF1 is a series of one.
        is_like_the_rest = longest < len(items) / 2 and _shape(item) in shapes
        return not is_like_the_rest

    return list(filter(is_stray, items))


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", re.sub("[a-z]", "a", re.sub("[A-Z]", "A", name)))


def parallel_series(items: Sequence[str]) -> list[str]:
    """Patterns that may be the same items at several tests, in the likeliest order; or none."""
    members = defaultdict(set)
    for item in items:
        for pattern, member in _patterns_of(item):
            members[pattern].add(member)
    longest = max(members.values(), key=len, default=set())
    twins = [
        pattern
        for pattern, own in members.items()
        if len(own & longest) >= max(_SHORTEST, _NEARLY_ALL * len(longest))
    ]
    covered = [item for item in items if dict(_patterns_of(item)).keys() & set(twins)]
    if len(twins) < 2 or len(covered) < _NEARLY_ALL * len(items):
        return []
    phases = [phases_in(re.sub(r"[\W_\d]+", " ", pattern)) for pattern in twins]
    if all(phases):
        return [pattern for _, pattern in sorted(zip(phases, twins, strict=True))]
    # Several series that only letters tell apart, such as A# to D#, are the parts of one test.
    are_numbered = len({re.sub(r"\d+", "0", pattern) for pattern in twins}) == 1
    return twins if len(twins) == 2 or are_numbered or any(phases) else []


def _patterns_of(item: str) -> list[tuple[str, str]]:
    """With # for each number in turn; and with * for all but a first or last word, if it has any."""
    name = folded(item)
    found = [
        (f"{name[: number.start()]}#{name[number.end() :]}", str(int(number[0])))
        for number in re.finditer(r"\d+", name)
    ]
    if first := re.fullmatch(r"([^\W_]+[\W_]+)(\D+)", name):
        found.append((f"{first[1]}*", first[2]))
    if last := re.fullmatch(r"(\D+?)([\W_]+[^\W_]+|\d+)", name):
        found.append((f"*{last[2]}", last[1]))
    return found


def pre_and_post(items: Sequence[str]) -> list[str]:
    """Two patterns whose names say that they are two tests, such as q# and qp#; or none."""
    found = families(items)
    for post in found:
        stems = {without_phase(post), post.replace("p#", "#")} - {post} if "pre" not in post else ()
        for pre in found.keys() - {post}:
            if without_phase(pre) in stems and len(found[pre] & found[post]) >= _SHORTEST:
                return [pre, post]
    return []
