"""Sum the students of class_students.py out, given the spread and the step.

With normal sites the model is a linear mixed one. With P the diagonal of a student's precisions, h
their shifts and D their designs,

    own | effects ~ N(C (h - P D effects), C),   where C = (Q + P)^-1.

Q is the random walk's precision matrix. It is tridiagonal, and is kept as the walk's `links`: one over
the first value's variance, then one over each step's, and a zero. So

    Q[t, t] = links[t] + links[t + 1]        Q[t, t - 1] = -links[t]

A student counts in part as a usual one and in part as one who departs, each kind with its own links.
"""

from typing import NamedTuple

import numpy as np

from ..irt.growth import departing_step
from ..irt.maths import Floats
from .class_effects import EffectsSite
from .class_students import DEPARTING, USUAL, Blocks, curve_column
from .compiling import inlined, kernel, not_inlined
from .lanes import LANES, Lanes, LanesArray, highest, lane, lanes_array, log, splat, total

_FACTORS_A_LOG = 8  # so many of a determinant's can be multiplied without underflow


class Path(NamedTuple):
    """One block's `own`, by test, once it is filtered."""

    shift: LanesArray  # from the tests so far
    smoother_gain: LanesArray  # the regression of own[t] on own[t + 1]
    variance_given_next: LanesArray


@kernel
def empty_path(tests: int) -> Path:
    return Path(lanes_array((tests,)), lanes_array((tests,)), lanes_array((tests,)))


@kernel
def walk_links(spread: float, step: float, gaps: Floats) -> Floats:
    """By kind of student, the links of a walk over one test more than `gaps`."""
    links = np.zeros((2, len(gaps) + 2))
    links[USUAL, 0] = links[DEPARTING, 0] = 1 / spread**2
    for test in range(len(gaps)):
        links[USUAL, test + 1] = 1 / (step**2 * gaps[test])
        links[DEPARTING, test + 1] = 1 / (departing_step(step) ** 2 * gaps[test])
    return links


@inlined
def filter_path(links: Floats, precision: LanesArray, shift: LanesArray, path: Path) -> Lanes:
    """An information filter. Gives the log evidence, (h' C h + log |Q| + log |C|) / 2."""
    evidence = filtered_shift = gain = splat(0.0)
    determinant = splat(1.0)  # |Q| |C|, since the last logarithm
    for test in range(len(shift)):
        variance = 1 / (links[test] * (1 - gain) + links[test + 1] + precision[test])
        filtered_shift = shift[test] + gain * filtered_shift
        gain = links[test + 1] * variance
        path.shift[test] = filtered_shift
        path.variance_given_next[test] = variance
        path.smoother_gain[test] = gain
        evidence += filtered_shift * filtered_shift * variance
        determinant *= links[test] * variance
        if (test + 1) % _FACTORS_A_LOG == 0 or test + 1 == len(shift):
            evidence += log(determinant)
            determinant = splat(1.0)
    return 0.5 * evidence


@inlined
def _add_outer(sums: EffectsSite, v: LanesArray, size: int, shift: Lanes, precision: Lanes) -> None:
    """Add shift * v and precision * v v' to a site in lanes, for the first `size` effects."""
    for row in range(np.uint64(size)):
        sums.shift[row] += shift * v[row]
        scaled = precision * v[row]
        for column in range(row + np.uint64(1)):
            sums.precision[row, column] += scaled * v[column]


@kernel
def _no_sums(blocks: Blocks) -> EffectsSite:
    effects = blocks.design.shape[2]
    return EffectsSite(lanes_array((effects,)), lanes_array((effects, effects)))


@kernel
def _with_sums(site: EffectsSite, sums: EffectsSite) -> EffectsSite:
    """A new site: this one, plus every lane's."""
    effects = len(sums.shift)
    both = EffectsSite(np.zeros(effects), np.zeros((effects, effects)))
    for row in range(effects):
        both.shift[row] = site.shift[row] + total(sums.shift[row])
        for column in range(row + 1):
            added = total(sums.precision[row, column])
            both.precision[row, column] = site.precision[row, column] + added
    return both


@kernel
def with_sites_at_zero(blocks: Blocks, site: EffectsSite) -> EffectsSite:
    """Add what the sites would say of the effects were every `own` zero: D' h and D' P D."""
    sums = _no_sums(blocks)
    _add_at_zero(blocks, sums)
    return _with_sums(site, sums)


@not_inlined
def _add_at_zero(blocks: Blocks, sums: EffectsSite) -> None:
    count, tests = blocks.shift.shape
    for block in range(count):
        share = blocks.share[block, USUAL] + blocks.share[block, DEPARTING]
        for test in range(tests):
            size = curve_column(blocks, test) + 1
            shift = share * blocks.shift[block, test]
            precision = share * blocks.precision[block, test]
            _add_outer(sums, blocks.design[block, test], size, shift, precision)


@kernel
def sum_students_out(
    links: Floats, blocks: Blocks, at_zero: EffectsSite
) -> tuple[EffectsSite, float]:
    """Take D' P C h and D' P C P D from a site `with_sites_at_zero`. Also gives the log evidence."""
    _, tests, effects = blocks.design.shape
    sums = _no_sums(blocks)
    evidence = _sum_out(links, blocks, sums, empty_path(tests), lanes_array((effects,)))
    return _with_sums(at_zero, sums), evidence


@not_inlined
def _sum_out(
    links: Floats, blocks: Blocks, sums: EffectsSite, path: Path, carried: LanesArray
) -> float:
    """`carried` is the rows of P D, filtered as the shifts are."""
    count, tests = blocks.shift.shape
    evidence = splat(0.0)
    for block in range(count):
        precision = blocks.precision[block]
        for kind in (USUAL, DEPARTING):
            share = blocks.share[block, kind]
            if highest(share) == 0:
                continue
            evidence += share * filter_path(links[kind], precision, blocks.shift[block], path)
            for effect in range(len(carried)):
                carried[effect] = splat(0.0)
            gain = splat(0.0)
            for test in range(tests):
                size = curve_column(blocks, test) + 1
                design = blocks.design[block, test]
                for effect in range(np.uint64(size)):
                    carried[effect] = gain * carried[effect] + precision[test] * design[effect]
                weight = -share * path.variance_given_next[test]
                _add_outer(sums, carried, size, weight * path.shift[test], weight)
                gain = path.smoother_gain[test]
    return float(total(evidence))


@inlined
def own_shifts(blocks: Blocks, block: int, effects: Floats, out: LanesArray) -> None:
    """out = h - P D effects."""
    for test in range(len(out)):
        design = blocks.design[block, test]
        explained = splat(0.0)
        for effect in range(np.uint64(curve_column(blocks, test) + 1)):
            explained += design[effect] * effects[effect]
        out[test] = blocks.shift[block, test] - blocks.precision[block, test] * explained


@kernel
def departure_log_bayes_factors(links: Floats, blocks: Blocks, effects: Floats) -> Floats:
    """How much likelier each student's sites are if they depart. Padded with zeros."""
    count, tests = blocks.shift.shape
    found = np.zeros(count * LANES)
    _compare_kinds(links, blocks, effects, empty_path(tests), lanes_array((tests,)), found)
    return found


@not_inlined
def _compare_kinds(
    links: Floats, blocks: Blocks, effects: Floats, path: Path, shifts: LanesArray, found: Floats
) -> None:
    for block in range(len(blocks.student)):
        own_shifts(blocks, block, effects, shifts)
        usual = filter_path(links[USUAL], blocks.precision[block], shifts, path)
        departing = filter_path(links[DEPARTING], blocks.precision[block], shifts, path)
        for k in range(LANES):
            found[int(lane(blocks.student[block], k))] = lane(departing - usual, k)
