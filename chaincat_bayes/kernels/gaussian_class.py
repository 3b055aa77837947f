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

from ..irt.growth import departing_step
from ..irt.maths import Floats
from .class_effects import EffectsSite
from .class_students import DEPARTING, USUAL, Blocks, effects_at
from .compiling import inlined, kernel, not_inlined
from .lanes import LANES, Lanes, LanesArray, lane, lanes_array, log, splat, total

_FACTORS_A_LOG = 8  # so many of a determinant's can be multiplied without underflow


class Paths(NamedTuple):
    """Students' `own`, by test and block, once it is filtered.

    The last test's smoother gain is 0. So the first test can take its past from row -1, like any other.
    """

    shift: LanesArray  # from the tests so far
    design: LanesArray  # (test, effect, block) P D, filtered as the shifts are
    smoother_gain: LanesArray  # the regression of own[t] on own[t + 1]
    mean_given_next: LanesArray  # were the next, and the effects, zero
    variance_given_next: LanesArray
    own_shift: LanesArray  # h - P D effects, before filtering
    scratch: LanesArray  # (block,)


@kernel
def empty_paths(tests: int, effects: int, count: int) -> Paths:
    return Paths(
        shift=lanes_array((tests, count)),
        design=lanes_array((tests, effects, count)),
        smoother_gain=lanes_array((tests, count)),
        mean_given_next=lanes_array((tests, count)),
        variance_given_next=lanes_array((tests, count)),
        own_shift=lanes_array((tests, count)),
        scratch=lanes_array((count,)),
    )


@inlined
def fill_links(spread: float, step: float, gaps: Floats, links: Floats) -> None:
    """By kind of student, those of a walk over one test more than `gaps`."""
    links[USUAL, 0] = links[DEPARTING, 0] = 1 / spread**2
    for test in range(len(gaps)):
        links[USUAL, test + 1] = 1 / (step**2 * gaps[test])
        links[DEPARTING, test + 1] = 1 / (departing_step(step) ** 2 * gaps[test])
    links[USUAL, -1] = links[DEPARTING, -1] = 0.0


@not_inlined
def filter_paths(
    links: Floats, precision: LanesArray, shift: LanesArray, count: int, paths: Paths
) -> None:
    """An information filter, for the first `count` blocks."""
    for test in range(len(shift)):
        link_in = links[test]
        link_out = links[test + 1]
        for block in range(count):
            gain = paths.smoother_gain[test - 1, block]
            variance = 1 / (link_in * (1 - gain) + link_out + precision[test, block])
            filtered = shift[test, block] + gain * paths.shift[test - 1, block]
            paths.shift[test, block] = filtered
            paths.mean_given_next[test, block] = filtered * variance
            paths.variance_given_next[test, block] = variance
            paths.smoother_gain[test, block] = link_out * variance


@not_inlined
def filter_designs(blocks: Blocks, count: int, paths: Paths) -> None:
    """Of paths that have just been filtered."""
    for test in range(len(paths.design)):
        gain = paths.smoother_gain[test - 1]
        precision = blocks.precision[test]
        for effect in range(effects_at(blocks, test)):
            design = blocks.design[test, effect]
            before = paths.design[test - 1, effect]
            filtered = paths.design[test, effect]
            for block in range(count):
                filtered[block] = precision[block] * design[block] + gain[block] * before[block]


@inlined
def _log_evidence(links: Floats, paths: Paths, block: int) -> Lanes:
    """(h' C h + log |Q| + log |C|) / 2."""
    evidence = splat(0.0)
    determinant = splat(1.0)  # |Q| |C|, since the last logarithm
    for test in range(len(paths.shift)):
        evidence += paths.shift[test, block] * paths.mean_given_next[test, block]
        determinant *= links[test] * paths.variance_given_next[test, block]
        if (test + 1) % _FACTORS_A_LOG == 0 or test + 1 == len(paths.shift):
            evidence += log(determinant)
            determinant = splat(1.0)
    return 0.5 * evidence


@not_inlined
def _add_outer(
    site: EffectsSite,
    sign: float,
    share: LanesArray,
    v: LanesArray,
    shift: LanesArray,
    precision: LanesArray,
    scaled: LanesArray,
) -> None:
    """Add each student's share of shift * v and precision * v v'. `v` is by effect and block."""
    for row in range(len(v)):
        sums = splat(0.0)
        for block in range(len(share)):
            shared = share[block] * v[row, block]
            sums += shift[block] * shared
            scaled[block] = precision[block] * shared
        site.shift[row] += sign * total(sums)
        for column in range(row + 1):
            sums = splat(0.0)
            for block in range(len(share)):
                sums += scaled[block] * v[column, block]
            site.precision[row, column] += sign * total(sums)


@not_inlined
def add_sites_at_zero(blocks: Blocks, paths: Paths, site: EffectsSite) -> None:
    """Add what the sites would say of the effects were every `own` zero: D' h and D' P D."""
    for kind in range(2):
        share = blocks.share[kind][: blocks.in_use[kind]]
        for test in range(len(blocks.design)):
            design = blocks.design[test][: effects_at(blocks, test)]
            shift = blocks.shift[test]
            _add_outer(site, 1.0, share, design, shift, blocks.precision[test], paths.scratch)


@not_inlined
def sum_students_out(links: Floats, blocks: Blocks, paths: Paths, site: EffectsSite) -> float:
    """Take D' P C h and D' P C P D from a site that has those at zero. Gives the log evidence."""
    evidence = splat(0.0)
    for kind in range(2):
        count = blocks.in_use[kind]
        share = blocks.share[kind][:count]
        filter_paths(links[kind], blocks.precision, blocks.shift, count, paths)
        filter_designs(blocks, count, paths)
        for block in range(count):
            evidence += share[block] * _log_evidence(links[kind], paths, block)
        for test in range(len(paths.design)):
            design = paths.design[test][: effects_at(blocks, test)]
            mean = paths.mean_given_next[test]
            variance = paths.variance_given_next[test]
            _add_outer(site, -1.0, share, design, mean, variance, paths.scratch)
    return float(total(evidence))


@not_inlined
def compare_kinds(
    links: Floats, blocks: Blocks, effects: Floats, paths: Paths, log_factors: Floats
) -> None:
    """Fill in how much likelier each student's sites are if they depart: the log Bayes factor."""
    tests, count = blocks.shift.shape
    for test in range(tests):
        for block in range(count):
            explained = splat(0.0)
            for effect in range(effects_at(blocks, test)):
                explained += blocks.design[test, effect, block] * effects[effect]
            explained *= blocks.precision[test, block]
            paths.own_shift[test, block] = blocks.shift[test, block] - explained
    filter_paths(links[USUAL], blocks.precision, paths.own_shift, count, paths)
    for block in range(count):
        paths.scratch[block] = _log_evidence(links[USUAL], paths, block)
    filter_paths(links[DEPARTING], blocks.precision, paths.own_shift, count, paths)
    for block in range(count):
        log_factor = _log_evidence(links[DEPARTING], paths, block) - paths.scratch[block]
        for k in range(LANES):
            log_factors[int(lane(blocks.student[block], k))] = lane(log_factor, k)
