"""Names that fit a figure, and can still be told apart."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ...irt.maths import Floats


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


def label_spots(curves: Floats, labels: Sequence[str]) -> dict[int, tuple[float, float]]:
    """Where to name each curve of shares that is ever over 0.08, as shares of the panel's sides.

    The highest curve chooses first. Each takes the spot where it stands highest above the others,
    among those at which its label covers no other.
    """
    x = np.linspace(0, 1, 4 * curves.shape[1] - 3)
    shares = np.array([np.interp(x, x[::4], curve) for curve in curves])
    known = np.nan_to_num(shares, nan=-1)
    half_widths = [0.02 + 0.018 * len(label) for label in labels]
    spots: dict[int, tuple[float, float]] = {}
    for place in np.argsort(-known.max(axis=1))[: (known.max(axis=1) > 0.08).sum()].tolist():
        own = known[place]
        others = np.delete(known, place, axis=0)
        clearance = abs(others - own).min(axis=0, initial=0.15)
        merit = np.where(own >= 0, own + 3 * clearance, -np.inf)
        margin = half_widths[place] - 0.04
        merit[(x < margin) | (x > 1 - margin)] -= 5
        for other, (across, up) in spots.items():
            is_beside = abs(x - across) < half_widths[place] + half_widths[other]
            merit[is_beside & (abs(own - up) < 0.09)] -= 10
        spots[place] = (float(x[merit.argmax()]), float(own[merit.argmax()]))
    return spots
