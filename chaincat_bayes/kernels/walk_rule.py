"""Average over the log spread and log step, by a 3 by 3 Gauss-Hermite rule that follows them."""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from ..irt.timeline import Timeline
from .class_effects import EffectsSite, fit_effects
from .class_moments import Moments, add_moments, empty_smoothed, set_normals, set_thetas
from .class_state import ClassPrior, Normals, damping_at
from .class_students import Blocks, Students, in_blocks
from .compiling import inlined, kernel
from .departures import Discrete, fit_departures
from .gaussian_class import (
    Paths,
    add_sites_at_zero,
    compare_kinds,
    fill_links,
    sum_students_out,
)
from .lanes import LANES, lanes_array
from .recentring import OUTER_NODE, recentre

_MOST_RECENTRINGS = 60
_LARGE_CLASS = 60
# The outer nodes have a quarter of the middle one's weight. Dividing by the normal density that the
# rule assumes makes that exp(3/2) / 4.
_LOG_OUTER_WEIGHT = 1.5 - np.log(4.0)


class RuleNodes(NamedTuple):
    """The class at each (log spread, log step) of the rule, which are the first two axes."""

    log_density: Floats
    links: Floats
    effects: Floats
    covariance: Floats
    departs: Floats  # (student,) the probability, at the middle node
    departing_share: float  # likewise


@inlined
def _is_large(precision: Floats) -> bool:
    """Whether a class shows its spread so well that averaging over it would change no theta."""
    count = 0
    for student in range(len(precision)):
        for test in range(precision.shape[1]):
            if precision[student, test] > 0:
                count += 1
                break
    return count >= _LARGE_CLASS


@kernel
def _copied(site: EffectsSite, effects: int) -> EffectsSite:
    """Of so many of its effects."""
    copy = EffectsSite(np.zeros(effects), np.zeros((effects, effects)))
    for row in range(effects):
        copy.shift[row] = site.shift[row]
        for column in range(row + 1):
            copy.precision[row, column] = site.precision[row, column]
    return copy


@kernel
def _mix_kinds(
    links: Floats,
    blocks: Blocks,
    effects: Floats,
    paths: Paths,
    departing: Floats,
    departures: Discrete,
) -> tuple[float, float, Floats]:
    """`fit_departures`, with the evidence against each student's fixed share of each kind."""
    log_factors = np.zeros(len(blocks.student) * LANES)
    compare_kinds(links, blocks, effects, paths, log_factors)
    log_evidence, share, departs = fit_departures(log_factors, departures)
    for student in range(len(departing)):
        log_evidence -= departing[student] * log_factors[student]
    return log_evidence, share, departs


@kernel
def fit_rule(
    students: Students,
    paths: Paths,
    within_tests: EffectsSite,
    timeline: Timeline,
    prior: ClassPrior,
    rule: Normals,
    damping: float,
) -> tuple[RuleNodes, bool]:
    """Move the rule to the posterior of the spread and step. Also gives whether it got there."""
    tests, size, _ = paths.design.shape
    log_density = np.zeros((3, 3))
    links = np.zeros((3, 3, 2, tests + 1))
    effects = np.zeros((3, 3, size))
    covariance = np.zeros((3, 3, size, size))
    blocks = in_blocks(students, tests)
    at_zero = _copied(within_tests, size)
    add_sites_at_zero(blocks, paths, at_zero)
    is_large = _is_large(students.precision)
    slack = 1.6 if is_large else 1.0  # where the posterior is narrow, its ends matter less
    last_moves = np.zeros((2, 3))
    attempt = 0
    while True:
        for j in range(3):
            for i in range(3):
                if i != 1 and j != 1 and is_large:  # these serve only to average over the spread
                    continue
                log_spread = rule.mean[0] + rule.sd[0] * OUTER_NODE * (i - 1)
                log_step = rule.mean[1] + rule.sd[1] * OUTER_NODE * (j - 1)
                spread_z = (log_spread - prior.walk.mean[0]) / prior.walk.sd[0]
                step_z = (log_step - prior.walk.mean[1]) / prior.walk.sd[1]
                fill_links(np.exp(log_spread), np.exp(log_step), timeline.gaps, links[i, j])
                site = _copied(at_zero, size)
                log_evidence = sum_students_out(links[i, j], blocks, paths, site)
                posterior = (effects[i, j], covariance[i, j])
                log_evidence += fit_effects(site, prior.effects, timeline.break_sd, *posterior)
                log_density[i, j] = log_evidence - 0.5 * (spread_z**2 + step_z**2)
        # So far each student has counted as a fixed share of each kind. Put in the true mixture.
        for j in (0, 2, 1):  # the middle step last, as its departures are kept
            log_evidence, share, departs = _mix_kinds(
                links[1, j], blocks, effects[1, j], paths, students.departing, prior.departures
            )
            for i in range(3):
                log_density[i, j] += log_evidence
        most = min(damping, damping_at(attempt))
        centred = recentre(log_density, prior.walk, rule, last_moves, most, slack)
        attempt += 1
        if centred or attempt == _MOST_RECENTRINGS:
            return RuleNodes(log_density, links, effects, covariance, departs, share), centred


@inlined
def _fill_weights(log_density: Floats, is_large: bool, weights: Floats) -> None:
    """They sum to 1. A large class's are all at the middle spread."""
    spreads = range(1, 2) if is_large else range(3)
    peak = -np.inf
    for i in spreads:
        peak = max(peak, max(log_density[i, 0], max(log_density[i, 1], log_density[i, 2])))
    mass = 0.0
    for i in spreads:
        for j in range(3):
            log_weight = log_density[i, j] + _LOG_OUTER_WEIGHT * ((i != 1) + (j != 1))
            weights[i, j] = np.exp(log_weight - peak)
            mass += float(weights[i, j])
    for i in spreads:
        for j in range(3):
            weights[i, j] /= mass


@kernel
def average_over_rule(
    nodes: RuleNodes,
    students: Students,
    paths: Paths,
    thetas: Normals,
    effects: Normals,
    gains: Normals,
) -> None:
    """Set one class's thetas, effects and gains to the mixture over the rule's nodes."""
    weights = np.zeros((3, 3))
    _fill_weights(nodes.log_density, _is_large(students.precision), weights)
    tests, size, count = paths.design.shape
    blocks = in_blocks(students, tests)
    smoothed = empty_smoothed(tests, size, count)
    of_thetas = Moments(lanes_array((tests, count)), lanes_array((tests, count)))
    of_effects = Moments(np.zeros(size), np.zeros(size))
    of_gains = Moments(np.zeros(len(gains.mean)), np.zeros(len(gains.mean)))
    for i in range(3):
        for j in range(3):
            weight = float(weights[i, j])
            if weight == 0:
                continue
            mean = nodes.effects[i, j]
            covariance = nodes.covariance[i, j]
            links = nodes.links[i, j]
            add_moments(
                links, blocks, paths, smoothed, mean, covariance, weight, of_thetas, of_gains
            )
            for k in range(size):
                of_effects.mean[k] += weight * mean[k]
                of_effects.square[k] += weight * (mean[k] ** 2 + covariance[k, k])
    set_thetas(of_thetas, blocks.student, thetas)
    set_normals(of_effects, effects)
    set_normals(of_gains, gains)
