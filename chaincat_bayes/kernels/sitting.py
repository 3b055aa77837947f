"""One adaptive test: choose an item, get an answer, condition on it, and again."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .belief import Belief, Grid, condition, precision_of
from .compiling import Floats, Ints, kernel, side_step, step
from .lanes import LANES, exp, load, splat, store
from .ranking import Items, Ranking, most_informative
from .selection import among_the_best
from .streams import ABSENCE_SLOT, GROUP_SLOTS, Keys, uniform

NEVER = 255  # a test beyond any course
GAP_TIE = 1e-9
_TOGETHER = 64  # simulees stepped side by side, so that one's arithmetic hides another's waits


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
def by_table(rules: Rules) -> bool:
    """Whether the item is the one of most information, which the ranking finds."""
    return rules.selection == 0 and rules.best_of == 1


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
    if by_table(rules):
        return most_informative(rules.items, ranking, pool, belief.mean[student], free_from, test)
    members = ranking.table[0, ranking.pool_start[pool] : ranking.pool_start[pool + 1], 0]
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
def _ask(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    seen: Seen,
    keys: Keys,
    students: range,
    test: int,
    position: int,
    asked: Ints,
) -> None:
    """`asked` has a place for each of the students, and holds -1 for those who are not sitting."""
    for k, student in enumerate(students):
        if asked[np.uint64(k)] >= 0:
            item = asked[np.uint64(k)] = choose(
                grid, belief, rules, seen, student, keys[student], test, position
            )
            if item >= 0:
                note_asked(rules, seen, student, item & 0xFFFF, test, position)


@side_step
def _ask_all(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    seen: Seen,
    keys: Keys,
    students: range,
    test: int,
    position: int,
    asked: Ints,
) -> None:
    items, ranking, group, shares = rules.items, rules.ranking, rules.group, rules.shares
    cap, cool_down = rules.cap, rules.cool_down
    if not (by_table(rules) and rules.enough_precision == np.inf):
        _ask(grid, belief, rules, seen, keys, students, test, position, asked)
    elif len(shares):  # the same call, but with constants that let the compiler drop unused rules
        usual = Rules(items, ranking, group, shares, cap, cool_down, 0, 1, np.inf, 0)
        _ask(grid, belief, usual, seen, keys, students, test, position, asked)
    else:
        usual = Rules(items, ranking, group, shares[:0], cap, cool_down, 0, 1, np.inf, 0)
        _ask(grid, belief, usual, seen, keys, students, test, position, asked)


@side_step
def _answer_all(
    simulees: Simulees, students: range, test: int, asked: Ints, right: Ints, chance: Floats
) -> None:
    items, keys, truth, bank_start = (
        simulees.items,
        simulees.keys,
        simulees.truth,
        simulees.bank_start,
    )
    for k, student in enumerate(students):
        item = np.uint64(bank_start[student] + max(asked[np.uint64(k)], 0))
        chance[np.uint64(k)] = items.a[item] * (items.b[item] - truth[student])
        chance[np.uint64(k + _TOGETHER)] = items.c[item]
    for k in range(0, _TOGETHER, LANES):
        guessing = load(chance, k + _TOGETHER)
        store(chance, k, guessing + (splat(1.0) - guessing) / (splat(1.0) + exp(load(chance, k))))
    for k, student in enumerate(students):
        right[np.uint64(k)] = (
            uniform(keys[student], test, asked[np.uint64(k)]) < chance[np.uint64(k)]
        )


@step
def _condition(grid: Grid, belief: Belief, students: range, asked: Ints, right: Ints) -> None:
    for k, student in enumerate(students):
        if asked[np.uint64(k)] >= 0:
            condition(grid, belief, student, asked[np.uint64(k)], right[np.uint64(k)])


@side_step
def _condition_all(grid: Grid, belief: Belief, students: range, asked: Ints, right: Ints) -> None:
    if (
        grid.width == 32 and not grid.in_logs
    ):  # the usual window: as a constant, it unrolls the loop
        _condition(
            Grid(grid.origin, grid.spacing, 32, False, grid.chance), belief, students, asked, right
        )
    else:
        _condition(grid, belief, students, asked, right)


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
    keys, scratch = simulees.keys, np.zeros(2 * _TOGETHER)
    asked, right = np.zeros(_TOGETHER, np.int16), np.zeros(_TOGETHER, np.int8)
    for start in range(0, len(keys), _TOGETHER):
        students = range(np.uint64(start), np.uint64(min(start + _TOGETHER, len(keys))))
        for k, student in enumerate(students):
            asked[k] = -1 if uniform(keys[student], test, ABSENCE_SLOT) < simulees.absence else 0
        for position in range(np.uint64(answers[0].shape[1])):
            _ask_all(
                grid, belief, rules, seen, keys, students, test, int(np.int64(position)), asked
            )
            _answer_all(simulees, students, test, asked, right, scratch)
            _condition_all(grid, belief, students, asked, right)
            for k, student in enumerate(students):
                answers[0][student, position], answers[1][student, position] = asked[k], right[k]
