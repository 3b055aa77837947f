"""One adaptive test: choose an item, get an answer, condition on it, and again."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .belief import Belief, Grid, condition, precision_of
from .compiling import Floats, Ints, kernel, step
from .lanes import LANES, exp, load, splat, store
from .ranking import Items, Ranking, most_informative
from .selection import among_the_best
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
    cool_down: int
    selection: int  # a place in selection.RULES
    best_of: int
    enough_precision: float  # infinite for a fixed length
    least_length: int


class Seen(NamedTuple):
    """What each student has been asked."""

    uses: NDArray[np.uint8]  # (student, item)
    free_from: NDArray[np.uint8]  # (student, item) the first test that may ask it again
    from_group: NDArray[np.uint16]  # (student, group) in this test
    start_precision: Floats  # (student,) of this test's forecast
    merits: Floats  # (item,) scratch


class Simulees(NamedTuple):
    """Who answers, and how."""

    keys: Keys
    truth: Floats  # (student,) theta at this test
    items: Items  # as they truly are: one bank, or several end to end
    bank_start: Ints  # (student,) where each one's bank starts in `items`
    absence: float  # the chance of missing a test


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
def note_start(grid: Grid, belief: Belief, rules: Rules, seen: Seen) -> None:
    """Note what the stopping rule needs of the forecasts, before a test's first answer."""
    for student in range(len(belief.mean) if rules.enough_precision < np.inf else 0):
        seen.start_precision[student] = precision_of(grid, belief, student)


@step
def choose(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    seen: Seen,
    student: int,
    key: np.uint64,
    test: int,
    position: int,
) -> int:
    """A student's next item, or -1 if the test is precise enough."""
    if rules.enough_precision < np.inf and position >= rules.least_length:
        # The forecast counts for half of the precision at most, so it can never end a test alone.
        surplus = max(seen.start_precision[student] - rules.enough_precision / 2, 0.0)
        if precision_of(grid, belief, student) - surplus >= rules.enough_precision:
            return -1
    pool, ranking, free_from = 0, rules.ranking, seen.free_from[student]
    if len(rules.shares) and position:
        draw = uniform(key, test, GROUP_SLOTS + position)
        pool = 1 + next_group(rules.shares, seen.from_group[student], position, draw)
    if rules.selection == 0 and rules.best_of == 1:
        return most_informative(rules.items, ranking, pool, belief.mean[student], free_from, test)
    members = ranking.item[0, ranking.pool_start[pool] : ranking.pool_start[pool + 1]]
    return among_the_best(
        rules.selection, rules.best_of, grid, belief, rules.items, members, free_from, seen.merits,
        student, key, test, position,
    )  # fmt: skip


@step
def note_asked(rules: Rules, seen: Seen, student: int, item: int, test: int, position: int) -> None:
    seen.uses[student, item] += 1
    rested = min(test + 1 + rules.cool_down, NEVER)
    seen.free_from[student, item] = rested if seen.uses[student, item] < rules.cap else NEVER
    for group in range(0 if position else len(rules.shares)):
        seen.from_group[student, group] = 0
    if len(rules.shares) and rules.group[item] >= 0:
        seen.from_group[student, rules.group[item]] += 1


@step
def note_all_asked(rules: Rules, seen: Seen, asked: Ints) -> None:
    """The first student's items, as rows of item, test and position."""
    for row in asked:
        note_asked(rules, seen, 0, row[0], row[1], row[2])


@step
def _draw_answers(
    simulees: Simulees, start: int, test: int, asked: Ints, right: Ints, chance: Floats
) -> None:
    items, keys, truth = simulees.items, simulees.keys[start:], simulees.truth[start:]
    bank_start = simulees.bank_start[start:]
    for k in range(len(asked)):
        item = np.uint64(bank_start[k] + max(asked[k], 0))
        chance[k] = items.a[item] * (items.b[item] - truth[k])
    for k in range(0, len(asked), LANES):
        store(chance, k, splat(1.0) / (splat(1.0) + exp(load(chance, k))))
    for k in range(len(asked)):
        guessing = items.c[np.uint64(bank_start[k] + max(asked[k], 0))]
        right[k] = uniform(keys[k], test, asked[k]) < guessing + (1 - guessing) * chance[k]


@step
def _sit_together(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    seen: Seen,
    simulees: Simulees,
    test: int,
    answers: tuple[Ints, Ints],
    scratch: Floats,
) -> None:
    (asked, right), keys = answers, simulees.keys
    for start in range(0, len(keys), len(scratch)):
        stop = min(start + len(scratch), len(keys))
        students = range(np.uint64(start), np.uint64(stop))
        for position in range(asked.shape[1]):
            item, answer = asked[:, position], right[:, position]
            for k in students:
                if position:
                    sitting = asked[k, position - 1] >= 0
                else:
                    sitting = uniform(keys[k], test, ABSENCE_SLOT) >= simulees.absence
                chosen = (
                    choose(grid, belief, rules, seen, k, keys[k], test, position) if sitting else -1
                )
                item[k] = chosen
                if chosen >= 0:
                    note_asked(rules, seen, k, chosen, test, position)
            _draw_answers(simulees, start, test, item[start:stop], answer[start:stop], scratch)
            for k in students:
                if item[k] >= 0:
                    condition(grid, belief, k, item[k], answer[k])


@kernel
def sit(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    seen: Seen,
    simulees: Simulees,
    test: int,
    answers: tuple[Ints, Ints],
) -> None:
    """Give one test to simulees, filling in the items asked and the marks, by student and position."""
    note_start(grid, belief, rules, seen)
    _sit_together(grid, belief, rules, seen, simulees, test, answers, np.zeros(_TOGETHER))
