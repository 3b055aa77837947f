"""One adaptive test: choose an item, get an answer, condition on it, and again."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...irt.items import item_response_function
from ...irt.maths import Floats, Ints
from ...irt.repeats import Habits
from ..jit.compiling import inlined, kernel, not_inlined, signed
from ..jit.lanes import LANES, load, store
from ..repeats import Memory
from .belief import Belief, Grid, condition_with_memory, log_peak, precision_of
from .ranking import ITEM, LogisticItems, Ranking, information_at, most_informative, most_worthwhile
from .selection import (
    Criterion,
    expected_variance_reduction,
    posterior_weighted_information,
    randomesque,
    worth_of_repeat,
)
from .streams import GROUP_SLOTS, MERIT_SLOTS, Keys, luck, uniform

NEVER = 255  # a test beyond any course
DEFICIT_TIE = 1e-9
_UNVISITED = 2.0  # as a deficit, this is above any other
_NOT_STARTED = -2.0  # and this is below any other
_TOGETHER = 64  # simulees side by side, so that one's arithmetic hides another's waits
_INFORMATION = int(Criterion.INFORMATION)


class Rules(NamedTuple):
    """What decides the next item. Pool 0 is every servable item, and pool g + 1 is group g."""

    items: LogisticItems
    ranking: Ranking
    information: Floats  # (item, node), empty unless the criterion needs it
    group: Ints  # (item,)
    shares: Floats  # (group,), empty without balancing; 0 for a group that has not started
    cap: int
    cool_down: int
    criterion: int  # a `Criterion`
    values_repeats: bool  # whether a merit is multiplied by the item's `worth`
    best_of: int
    enough_precision: float  # infinite for a fixed length
    least_length: int


class Exposure(NamedTuple):
    """What each student has been asked, and room for choosing their next item."""

    uses: NDArray[np.uint8]  # (student, item)
    free_from: NDArray[np.uint8]  # (student, item) the first test that may ask it again
    from_group: NDArray[np.uint16]  # (student, group) in this test
    start_precision: Floats  # (student,) of this test's forecast
    given_merits: Floats  # (student, item), empty unless the criterion is GIVEN
    worth: Floats  # (student, item) of a repeat beside a first meeting; empty if all count alike
    pool_merits: Floats  # (item,) scratch


class Simulees(NamedTuple):
    """Who answers, and how."""

    keys: Keys
    theta: Floats  # (student,) the truth at this test
    items: LogisticItems  # as they truly are: one bank, or several end to end
    bank_start: Ints  # (student,) where each one's bank starts in `items`
    ahead: Floats  # (item,) what its topic truly adds to theta at this test
    habits: Habits


@inlined
def _deficit(share: float, count: int, per_answer: float) -> float:
    """A group's share, less its part of the test so far. Unvisited groups tie above all others."""
    deficit = share - count * per_answer if count else _UNVISITED
    return deficit if share > 0 else _NOT_STARTED


@inlined
def next_group(shares: Floats, counts: Ints, answered: int, draw: float) -> int:
    """Content balancing (Kingsbury and Zara 1989): the greatest deficit. `draw` breaks ties."""
    per_answer = 1 / answered
    greatest = -np.inf
    for group in range(len(shares)):
        greatest = max(greatest, _deficit(shares[group], counts[group], per_answer))
    tied = 0
    for group in range(len(shares)):
        tied += _deficit(shares[group], counts[group], per_answer) >= greatest - DEFICIT_TIE
    # Count the groups that come before the chosen one. There is no branch for a CPU to mispredict.
    to_skip = int(draw * tied)
    chosen = 0
    for group in range(len(shares)):
        to_skip -= _deficit(shares[group], counts[group], per_answer) >= greatest - DEFICIT_TIE
        chosen += to_skip >= 0
    return chosen


@inlined
def _uses_ranking(rules: Rules) -> bool:
    return rules.criterion == _INFORMATION and rules.best_of == 1


@inlined
def _note_worths(exposure: Exposure, memory: Memory, student: int, mean: float, sd: float) -> None:
    history = memory.history
    for place in range(memory.test * history.length):
        item = history.asked[student, place]
        is_first_meeting = (item >= 0) & (history.first[student, place] == place)
        if is_first_meeting & (exposure.free_from[student, item] < NEVER):
            exposure.worth[student, item] = worth_of_repeat(memory, student, place, mean, sd)


@not_inlined
def start_test(
    grid: Grid, belief: Belief, rules: Rules, exposure: Exposure, memory: Memory | None
) -> None:
    """Note what the stopping rule needs of the forecasts, and what each repeat would be worth."""
    if rules.enough_precision == np.inf and not rules.values_repeats:
        return
    for student in range(len(belief.mean)):
        precision = exposure.start_precision[student] = precision_of(grid, belief, student)
        if memory is not None and rules.values_repeats:
            _note_worths(exposure, memory, student, belief.mean[student], 1 / np.sqrt(precision))


@inlined
def _is_precise_enough(
    grid: Grid, belief: Belief, rules: Rules, exposure: Exposure, student: int
) -> bool:
    # The forecast counts for half of the precision at most, so it can never end a test alone.
    surplus = max(exposure.start_precision[student] - rules.enough_precision / 2, 0.0)
    return precision_of(grid, belief, student) - surplus >= rules.enough_precision


@not_inlined
def _best_by_merit(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    exposure: Exposure,
    student: int,
    key: np.uint64,
    test: int,
    position: int,
    pool: int,
) -> int:
    """One of the pool's best free items, or -1. Whatever the merits, no barred item is chosen."""
    ranking = rules.ranking
    members = ranking.table[0, ranking.pool_start[pool] : ranking.pool_start[pool + 1], ITEM]
    merits = exposure.pool_merits[: len(members)]
    peak = log_peak(grid, belief, student)
    slots = MERIT_SLOTS + (position << 14)
    free = 0
    for place in range(len(members)):
        item = signed(members[place])
        if exposure.free_from[student, item] > test:
            merits[place] = -np.inf
            continue
        free += 1
        if rules.criterion == Criterion.INFORMATION.value:
            merits[place] = information_at(rules.items, item, belief.mean[student])
        elif rules.criterion == Criterion.WEIGHTED_INFORMATION.value:
            information = rules.information[item]
            merits[place] = posterior_weighted_information(grid, belief, student, information, peak)
        elif rules.criterion == Criterion.VARIANCE.value:
            merits[place] = expected_variance_reduction(grid, belief, student, item, peak)
        elif rules.criterion == Criterion.RANDOM.value:
            merits[place] = uniform(key, test, slots + item)
        else:
            merits[place] = exposure.given_merits[student, item]
        if rules.values_repeats:
            merits[place] *= exposure.worth[student, item]
    if not free:
        return -1
    draw = uniform(key, test, slots + len(rules.group))
    return signed(members[randomesque(merits, free, rules.best_of, draw)])


@inlined
def _choose(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    exposure: Exposure,
    student: int,
    key: np.uint64,
    test: int,
    position: int,
) -> int:
    """A student's next item, or -1 if the test is precise enough."""
    may_stop = rules.enough_precision < np.inf and position >= rules.least_length
    if may_stop and _is_precise_enough(grid, belief, rules, exposure, student):
        return -1
    pool = 0
    if len(rules.shares) and position:
        draw = uniform(key, test, GROUP_SLOTS + position)
        pool = 1 + next_group(rules.shares, exposure.from_group[student], position, draw)
    if _uses_ranking(rules):
        free_from = exposure.free_from[student]
        eap = belief.mean[student]
        if rules.values_repeats:
            worth = exposure.worth[student]
            return most_worthwhile(rules.items, rules.ranking, pool, eap, free_from, test, worth)
        return most_informative(rules.items, rules.ranking, pool, eap, free_from, test)
    return _best_by_merit(grid, belief, rules, exposure, student, key, test, position, pool)


@inlined
def _note_asked(
    rules: Rules, exposure: Exposure, student: int, item: int, test: int, position: int
) -> None:
    exposure.uses[student, item] += 1
    used_up = exposure.uses[student, item] >= rules.cap
    exposure.free_from[student, item] = NEVER if used_up else min(test + 1 + rules.cool_down, NEVER)
    if position == 0:
        for group in range(len(rules.shares)):
            exposure.from_group[student, group] = 0
    if len(rules.shares) and rules.group[item] >= 0:
        exposure.from_group[student, rules.group[item]] += 1


@inlined
def note_history(rules: Rules, exposure: Exposure, asked: Ints) -> None:
    """What the first student has been asked so far, as rows of item, test and position."""
    for row in range(len(asked)):
        item, test, position = asked[row]
        _note_asked(rules, exposure, 0, item, test, position)


@inlined
def _ask(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    exposure: Exposure,
    keys: Keys,
    students: range,
    test: int,
    position: int,
    asked: Ints,
) -> None:
    """`asked` has a place for each of the students, and holds -1 for those who are not sitting.

    Indices are made unsigned, here and below, to spare Numba's check for negative ones.
    """
    for k, student in enumerate(students):
        if asked[np.uint64(k)] >= 0:
            item = _choose(grid, belief, rules, exposure, student, keys[student], test, position)
            asked[np.uint64(k)] = item
            if item >= 0:
                _note_asked(rules, exposure, student, item & 0xFFFF, test, position)


@kernel
def ask(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    exposure: Exposure,
    keys: Keys,
    test: int,
    position: int,
    asked: Ints,
) -> None:
    """Put each student's next item in `asked`, where -1 is one who is absent or has finished."""
    _ask(grid, belief, rules, exposure, keys, range(len(keys)), test, position, asked)


@inlined
def _plain_rules(rules: Rules, shares: Floats) -> Rules:
    """Maximum information and a fixed length as constants, so that the compiler drops the rest."""
    return Rules(
        rules.items, rules.ranking, rules.information, rules.group, shares, rules.cap,
        rules.cool_down, criterion=_INFORMATION, values_repeats=False, best_of=1,
        enough_precision=np.inf, least_length=0,
    )  # fmt: skip


@not_inlined
def _ask_simulees(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    exposure: Exposure,
    keys: Keys,
    students: range,
    test: int,
    position: int,
    asked: Ints,
    memory: Memory | None,
) -> None:
    """`_ask`, compiled once for any rules and, with no `memory`, for each of the two usual cases."""
    if (
        memory is not None
        or rules.values_repeats
        or rules.enough_precision < np.inf
        or not _uses_ranking(rules)
    ):
        _ask(grid, belief, rules, exposure, keys, students, test, position, asked)
    elif len(rules.shares):
        balanced = _plain_rules(rules, rules.shares)
        _ask(grid, belief, balanced, exposure, keys, students, test, position, asked)
    else:
        unbalanced = _plain_rules(rules, rules.shares[:0])
        _ask(grid, belief, unbalanced, exposure, keys, students, test, position, asked)


@not_inlined
def _answer_simulees(
    simulees: Simulees,
    uses: Ints,
    students: range,
    test: int,
    asked: Ints,
    right: Ints,
    logit: Floats,
    probability: Floats,
) -> None:
    items = simulees.items
    consistency, practice = simulees.habits
    for k, student in enumerate(students):
        in_bank = np.uint64(max(asked[np.uint64(k)], 0))
        item = np.uint64(simulees.bank_start[student]) + in_bank
        theta = simulees.theta[student] + simulees.ahead[in_bank]
        theta += practice * (uses[student, in_bank] > 1)
        logit[np.uint64(k)] = items.a[item] * (theta - items.b[item])
        probability[np.uint64(k)] = items.c[item]
    for k in range(0, _TOGETHER, LANES):
        guessing = load(probability, k)
        store(probability, k, item_response_function(load(logit, k), guessing))
    for k, student in enumerate(students):
        draw = luck(simulees.keys[student], test, asked[np.uint64(k)], consistency)
        right[np.uint64(k)] = draw < probability[np.uint64(k)]


@inlined
def _condition(
    grid: Grid, belief: Belief, memory: Memory | None, students: range, asked: Ints, right: Ints
) -> None:
    for k, student in enumerate(students):
        item = asked[np.uint64(k)]
        if item >= 0:
            condition_with_memory(grid, belief, memory, student, item, right[np.uint64(k)])


@not_inlined
def _condition_simulees(
    grid: Grid, belief: Belief, memory: Memory | None, students: range, asked: Ints, right: Ints
) -> None:
    if memory is None and grid.width == 32 and not grid.in_logs:
        usual = Grid(grid.origin, grid.spacing, 32, False, grid.probability)  # constants unroll it
        _condition(usual, belief, memory, students, asked, right)
    else:
        _condition(grid, belief, memory, students, asked, right)


@kernel
def sit(
    grid: Grid,
    belief: Belief,
    rules: Rules,
    exposure: Exposure,
    memory: Memory | None,
    simulees: Simulees,
    present: NDArray[np.bool_],
    test: int,
    all_asked: Ints,
    all_right: Ints,
) -> None:
    """Give one test to simulees, filling in the items asked and the marks, by student and position.

    This is the tuned case: logistic items and a compiled rule. studies/simulees.py has the general one.
    """
    start_test(grid, belief, rules, exposure, memory)
    keys = simulees.keys
    asked = np.zeros(_TOGETHER, np.int16)
    right = np.zeros(_TOGETHER, np.int8)
    logit = np.zeros(_TOGETHER)
    probability = np.zeros(_TOGETHER)
    for start in range(0, len(keys), _TOGETHER):
        students = range(np.uint64(start), np.uint64(min(start + _TOGETHER, len(keys))))
        for k, student in enumerate(students):
            asked[k] = 0 if present[student] else -1
        for position in range(np.uint64(all_asked.shape[1])):
            _ask_simulees(
                grid, belief, rules, exposure, keys, students, test, signed(position), asked, memory
            )
            _answer_simulees(
                simulees, exposure.uses, students, test, asked, right, logit, probability
            )
            _condition_simulees(grid, belief, memory, students, asked, right)
            for k, student in enumerate(students):
                all_asked[student, position] = asked[k]
                all_right[student, position] = right[k]
