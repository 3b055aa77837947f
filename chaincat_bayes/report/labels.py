"""Names that fit a figure, and can still be told apart."""

from collections import Counter
from collections.abc import Iterable


def short_labels(names: Iterable[object], most: int) -> list[str]:
    """At most `most` characters each. What all the names share is the first to go."""
    whole = list(map(str, names))
    distinct = list(dict.fromkeys(whole))
    labels = _shortened(distinct, most)
    if len(set(labels)) < len(labels):
        numbers = [f" ({number})" for number in range(1, len(labels) + 1)]
        labels = [_cut(name, most - len(n)) + n for name, n in zip(distinct, numbers, strict=True)]
    label_of = dict(zip(distinct, labels, strict=True))
    return [label_of[name] for name in whole]


def _cut(name: str, most: int) -> str:
    """Without its middle, since a name tends to end in what sets it apart."""
    if len(name) <= most:
        return name
    tail = (most - 1) // 2
    return f"{name[: most - 1 - tail]}…{name[len(name) - tail :]}"


def _shared_start(names: list[str], most: int) -> int:
    """How many characters all the names start with. A short word or number is not split."""
    shared = names[0][: min(map(len, names)) - 1]  # every name keeps a character
    while not all(name.startswith(shared) for name in names):
        shared = shared[:-1]
    word = len(shared) - max(map(shared.rfind, " _-.:/")) - 1
    return len(shared) - (word if word <= most // 3 else 0)


def _shortened(names: list[str], most: int) -> list[str]:
    if len(names) < 2 or max(map(len, names)) <= most:
        return [_cut(name, most) for name in names]
    start = _shared_start(names, most)
    parts = [name[start:] for name in names]
    if max(map(len, parts)) >= most:
        end = _shared_start([part[::-1] for part in parts], most)
        parts = [f"{part[:-end]}…" for part in parts] if end > 1 else parts
    labels = [_cut(("…" if start else "") + part, most) for part in parts]
    for label, count in Counter(labels).items():
        if 1 < count < len(names):
            alike = [place for place, other in enumerate(labels) if other == label]
            for place, apart in zip(
                alike, _shortened([names[k] for k in alike], most), strict=True
            ):
                labels[place] = apart
    return labels
