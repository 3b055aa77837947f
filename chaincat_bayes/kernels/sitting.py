"""One adaptive test: choose an item, get an answer, condition on it, and again."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .belief import Belief, Grid, condition
from .compiling import Floats, Ints, kernel, step
from .lanes import LANES, exp, load, splat, store
from .ranking import Items, Ranking, most_informative
from .streams import ABSENCE_SLOT, GROUP_SLOTS, Keys, uniform

NEVER = 255  # a test beyond any course
GAP_TIE = 1e-9
_TOGETHER = 32  # simulees stepped side by side, so that one's arithmetic hides another's waits


class Rules(NamedTuple):
    """What decides the next item. Pool 0 is every servable item, pool g + 1 is group g."""

    items: Items
    ranking: Ranking
    group: Ints  # (item,)
    shares: Floats  # (group,), empty without balancing
    cap: int
    absence: float  # the chance that a simulee misses a test


class Seen(NamedTuple):
    """What each student has been asked."""

    uses: NDArray[np.uint8]  # (student, item)
    free_from: NDArray[np.uint8]  # (student, item) the first test that may ask it again
    from_group: NDArray[np.uint16]  # (student, group) in this test


@step
def _gap(share: float, count: int, per_answer: float) -> float:
    return share - count * per_answer if count else 2.0  # unvisited groups tie above all others


@step
def next_group(shares: Floats, counts: Ints, answered: int, draw: float) -> int:
    """An unvisited group or else the one furthest under its share; `draw` settles ties."""
    per_answer, widest, tied = 1 / answered, -np.inf, 0
    for group in range(len(shares)):
        widest = max(widest, _gap(shares[group], counts[group], per_answer))
    for group in range(len(shares)):
        tied += _gap(shares[group], counts[group], per_answer) >= widest - GAP_TIE
    to_skip, chosen = int(draw * tied), 0
    for group in range(len(shares)):
        to_skip -= _gap(shares[group], counts[group], per_answer) >= widest - GAP_TIE
        chosen += to_skip >= 0
    return chosen


@step
def choose(
    rules: Rules, seen: Seen, student: int, key: np.uint64, theta: float, test: int, position: int
) -> int:
    """A student's next item."""
    pool = 0
    if len(rules.shares) and position:
        draw = uniform(key, test, GROUP_SLOTS + position)
        pool = 1 + next_group(rules.shares, seen.from_group[student], position, draw)
    return most_informative(rules.items, rules.ranking, pool, theta, seen.free_from[student], test)


@step
def note_asked(rules: Rules, seen: Seen, student: int, item: int, test: int, position: int) -> None:
    seen.uses[student, item] += 1
    seen.free_from[student, item] = test + 1 if seen.uses[student, item] < rules.cap else NEVER
    for group in range(0 if position else len(rules.shares)):
        seen.from_group[student, group] = 0
    if len(rules.shares) and rules.group[item] >= 0:
        seen.from_group[student, rules.group[item]] += 1


@step
def _draw_answers(
    items: Items, keys: Keys, truth: Floats, test: int, asked: Ints, right: Ints, chance: Floats
) -> None:
    for k in range(len(keys)):
        item = np.uint64(max(asked[k], 0))
        chance[k] = items.a[item] * (items.b[item] - truth[k])
    for k in range(0, len(keys), LANES):
        store(chance, k, splat(1.0) / (splat(1.0) + exp(load(chance, k))))
    for k in range(len(keys)):
        guessing = items.c[np.uint64(max(asked[k], 0))]
        right[k] = uniform(keys[k], test, asked[k]) < guessing + (1 - guessing) * chance[k]


@step
def _sit_together(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    seen: Seen,
    keys: Keys,
    truth: Floats,
    test: int,
    answers: tuple[Ints, Ints],
    scratch: Floats,
) -> None:
    asked, right = answers
    for start in range(0, len(keys), len(scratch)):
        block = slice(start, min(start + len(scratch), len(keys)))
        students = range(np.uint64(start), np.uint64(block.stop))
        for position in range(asked.shape[1]):
            item, answer = asked[:, position], right[:, position]
            for k in students:
                if position:
                    sitting = asked[k, position - 1] >= 0
                else:
                    sitting = uniform(keys[k], test, ABSENCE_SLOT) >= rules.absence
                item[k] = -1
                if sitting:
                    item[k] = chosen = choose(
                        rules, seen, k, keys[k], belief.mean[k], test, position
                    )
                    note_asked(rules, seen, k, chosen, test, position)
            _draw_answers(
                rules.items, keys[block], truth[block], test, item[block], answer[block], scratch
            )
            for k in students:
                if item[k] >= 0:
                    condition(grid, belief, k, item[k], answer[k])


@kernel
def sit(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    seen: Seen,
    keys: Keys,
    truth: Floats,
    test: int,
    answers: tuple[Ints, Ints],
) -> None:
    """Give one test to simulees, filling in the items asked and the marks, by student and position."""
    _sit_together(grid, belief, rules, seen, keys, truth, test, answers, np.zeros(_TOGETHER))
