"""Items come in series, such as Q1 to Q30. A column outside them, or a twin series, is in doubt."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...data.text import folded
from ..logs.schedule import MIDDLES, phases_in
from .renaming import families, without_phase

_SHORTEST = 3  # items in a series
_NEARLY_ALL = 0.8
_OF_ITEMS = re.compile(r"([^\W_]{,2}|item|question|new|pilot)[\W_]*")  # as the start of a name
_ENDS_IN_WORD = re.compile(r"\d\D*[^\W\d_]{3}")
# Places in a course, beside those of pre and post, which are -1 and 1.
_TIMES = {"fall": -0.5, "autumn": -0.5, "winter": 0.0, "spring": 0.5, **dict.fromkeys(MIDDLES, 0.0)}


def strays(items: Sequence[str]) -> list[str]:
    """The items that belong to no series, where most of the others do."""
    stems = {item: folded(re.split(r"\d", item)[0]) for item in items if re.search(r"\d", item)}
    sizes = Counter(stems.values())
    longest = max(sizes.values(), default=0)
    shapes = {_shape(item) for item, stem in stems.items() if sizes[stem] > 1}
    with_words = set(filter(_ENDS_IN_WORD.search, items))

    def is_stray(item: str) -> bool:
        if item not in stems:
            return longest >= _SHORTEST or len(stems) > len(items) / 2
        size = sizes[stems[item]]
        if longest < _SHORTEST:
            return False
        if item in with_words and len(with_words) <= (1 - _NEARLY_ALL) * len(items):
            return True  # such as Q0_consent beside Q1 to Q30
        if longest > len(items) / 2 and not _OF_ITEMS.fullmatch(stems[item]):
            return size <= min(_SHORTEST, longest / 2)  # such as year1 to year3
        # Among many short series, such as MA1 to MA4 and MB1 to MB3, MF1 is a series of one.
        return size == 1 and (longest > len(items) / 2 or _shape(item) not in shapes)

    return list(filter(is_stray, items))


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", re.sub("[a-z]", "a", re.sub("[A-Z]", "A", name)))


def parallel_series(items: Sequence[str]) -> list[str]:
    """Patterns that may be the same items at several tests, in the likeliest order; or none."""
    series = _series_among(items)
    lead = max(series, key=lambda pattern: len(series[pattern]), default="")

    def is_twin(pattern: str) -> bool:
        if set(series[pattern].values()) & set(series[lead].values()):
            return pattern == lead and len(series[lead]) >= _SHORTEST
        shared = len(series[pattern].keys() & series[lead].keys())
        # If their names say that they are tests, one may have only some of the other's items.
        if "#" in lead and _name_tests([pattern, lead]):
            return shared >= _SHORTEST
        return shared >= max(_SHORTEST, _NEARLY_ALL * len(series[lead]))

    twins = list(filter(is_twin, series))
    if len(twins) < 2 or sum(len(series[each]) for each in twins) < _NEARLY_ALL * len(items):
        return []
    if all(map(_times_in, twins)):
        return sorted(twins, key=_times_in)
    # Several series that only letters tell apart, such as A# to D#, are the parts of one test.
    return twins if len(twins) == 2 or _name_tests(twins) else []


def second_copies(items: Sequence[str]) -> str | None:
    """The pattern of those that are other items' whole names with an addition, such as ramp_post."""
    names = set(map(folded, items))
    for pattern, own in _series_among(items).items():
        if "*" in pattern and len(own.keys() & names) >= _SHORTEST:
            return pattern
    return None


def _series_among(items: Sequence[str]) -> dict[str, dict[str, str]]:
    """Each pattern's items, keyed by what its # or * stands for in them."""
    series: dict[str, dict[str, str]] = defaultdict(dict)
    for item in items:
        for pattern, member in _patterns_of(item):
            series[pattern][member] = item
    return series


def _times_in(pattern: str) -> list[float]:
    words = re.sub(r"[\W_\d]+", " ", pattern)
    return phases_in(words) or [_TIMES[word] for word in words.split() if word in _TIMES]


def _name_tests(patterns: Sequence[str]) -> bool:
    """Whether a number tells them apart, or a word such as post."""
    are_numbered = len({re.sub(r"\d+", "0", pattern) for pattern in patterns}) == 1
    return are_numbered or any(map(_times_in, patterns))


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
