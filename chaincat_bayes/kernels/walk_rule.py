"""Average over the log spread and log step, by a 3 by 3 Gauss-Hermite rule that follows them."""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from ..irt.timeline import Timeline
from .class_effects import EffectsPrior, EffectsSite, fit_effects
from .class_moments import Moments, add_moments
from .class_state import Classes, Normals, damping_at
from .class_students import Blocks, Students, curve_column, in_blocks
from .compiling import inlined, kernel
from .departures import Discrete, fit_departures
from .gaussian_class import (
    departure_log_bayes_factors,
    sum_students_out,
    walk_links,
    with_sites_at_zero,
)

_MOST_RECENTRINGS = 60
_LARGE_CLASS = 60
_MOST_MOVE = 0.1  # of a node, in logs. Under a wide posterior, thetas would feel a larger one
# The three-point Gauss-Hermite rule has nodes at 0 and +-sqrt(3), with weights 4 to 1. Dividing by
# the normal density that it assumes gives an outer node exp(3/2) / 4 of the middle one's weight.
_OUTER_NODE = np.sqrt(3.0)
_LOG_OUTER_WEIGHT = 1.5 - np.log(4.0)


@inlined
def _recentre(
    log_density: Floats, prior: Normals, rule: Normals, damping: float, slack: float
) -> bool:
    """One Newton step, from differences between the rule's nodes. Gives whether it fitted already."""
    fitted = True
    for axis in range(2):
        low, middle, high = log_density[:, 1] if axis == 0 else log_density[1, :]
        distance = _OUTER_NODE * rule.sd[axis]
        gradient = (high - low) / (2 * distance)
        curvature = max((2 * middle - low - high) / distance**2, 0.5 / prior.sd[axis] ** 2)
        mean = rule.mean[axis] + min(max(gradient / curvature, -0.7), 0.7)
        reach = 10 * prior.sd[axis]
        mean = min(max(mean, prior.mean[axis] - reach), prior.mean[axis] + reach)
        sd = 1 / np.sqrt(curvature)
        fitted &= abs(mean - rule.mean[axis]) < 0.3 * slack * sd
        fitted &= abs(np.log(sd / rule.sd[axis])) < 0.165 * slack
        outer_move = abs(mean - rule.mean[axis]) + _OUTER_NODE * abs(sd - rule.sd[axis])
        fitted &= outer_move < _MOST_MOVE
        rule.mean[axis] += damping * (mean - rule.mean[axis])
        rule.sd[axis] *= (sd / rule.sd[axis]) ** damping
    return fitted


class RuleNodes(NamedTuple):
    """The class at each (log spread, log step) of the rule, which are the first two axes."""

    log_density: Floats
    links: Floats
    effects: Floats  # padded like a design
    covariance: Floats
    departs: Floats  # (log step, student) the probability, at the middle spread
    departing_share: Floats  # (log step,)


@kernel
def _is_large(students: Students) -> bool:
    """Whether a class shows its spread so well that averaging over it would change no theta."""
    count = 0
    for precisions in students.precision:
        for precision in precisions:
            if precision > 0:
                count += 1
                break
    return count >= _LARGE_CLASS


@kernel
def _mix_kinds(students: Students, blocks: Blocks, departures: Discrete, nodes: RuleNodes) -> None:
    """So far each student has counted as a fixed share of each kind. Put in the true mixture."""
    for j in range(3):
        log_factors = departure_log_bayes_factors(nodes.links[1, j], blocks, nodes.effects[1, j])
        log_evidence, share, departs = fit_departures(log_factors, departures)
        nodes.departing_share[j] = share
        for student in range(len(students.departing)):
            log_evidence -= students.departing[student] * log_factors[student]
            nodes.departs[j, student] = departs[student]
        for i in range(3):
            nodes.log_density[i, j] += log_evidence


@kernel
def fit_rule(
    students: Students,
    within_tests: EffectsSite,
    timeline: Timeline,
    effects_prior: EffectsPrior,
    walk_prior: Normals,
    departures: Discrete,
    rule: Normals,
    damping: float,
) -> tuple[RuleNodes, bool]:
    """Move the rule to the posterior of the spread and step. Also gives whether it got there."""
    tests = len(timeline.gaps) + 1
    effects = curve_column(students, tests)
    nodes = RuleNodes(
        log_density=np.full((3, 3), -np.inf),
        links=np.empty((3, 3, 2, tests + 1)),
        effects=np.zeros((3, 3, students.design.shape[2])),
        covariance=np.zeros((3, 3, effects, effects)),
        departs=np.empty((3, len(students.shift))),
        departing_share=np.empty(3),
    )
    blocks = in_blocks(students, tests)
    at_zero = with_sites_at_zero(blocks, within_tests)
    is_large = _is_large(students)
    for attempt in range(_MOST_RECENTRINGS):
        for i, j in np.ndindex(3, 3):
            if i != 1 and j != 1 and is_large:  # these serve only to average over the spread
                continue
            log_spread = rule.mean[0] + rule.sd[0] * _OUTER_NODE * (i - 1)
            log_step = rule.mean[1] + rule.sd[1] * _OUTER_NODE * (j - 1)
            spread_z = (log_spread - walk_prior.mean[0]) / walk_prior.sd[0]
            step_z = (log_step - walk_prior.mean[1]) / walk_prior.sd[1]
            links = walk_links(np.exp(log_spread), np.exp(log_step), timeline.gaps)
            site, log_evidence = sum_students_out(links, blocks, at_zero)
            posterior = (nodes.effects[i, j, :effects], nodes.covariance[i, j])
            log_evidence += fit_effects(site, effects_prior, timeline.break_sd, *posterior)
            for kind, test in np.ndindex(links.shape):
                nodes.links[i, j, kind, test] = links[kind, test]
            nodes.log_density[i, j] = log_evidence - 0.5 * (spread_z**2 + step_z**2)
        _mix_kinds(students, blocks, departures, nodes)
        slack = 1.6 if is_large else 1.0  # where the posterior is narrow, its ends matter less
        if _recentre(nodes.log_density, walk_prior, rule, min(damping, damping_at(attempt)), slack):
            return nodes, True
    return nodes, False


@kernel
def _no_moments(shape: tuple[int, ...]) -> Moments:
    return Moments(np.zeros(shape), np.zeros(shape))


@kernel
def _set_normals(moments: Moments, mean: Floats, sd: Floats) -> None:
    for at in np.ndindex(moments.mean.shape):
        mean[at] = moments.mean[at]
        sd[at] = np.sqrt(max(float(moments.square[at] - moments.mean[at] ** 2), 0.0))


@kernel
def _node_weights(log_density: Floats, is_large: bool) -> Floats:
    """They sum to 1. NumPy's max and sum are slow to compile."""
    peak = -np.inf
    for i, j in np.ndindex(3, 3):
        if i == 1 or not is_large:
            peak = max(peak, float(log_density[i, j]))
    weights = np.zeros((3, 3))
    mass = 0.0
    for i, j in np.ndindex(3, 3):
        if i == 1 or not is_large:
            log_weight = log_density[i, j] + _LOG_OUTER_WEIGHT * ((i != 1) + (j != 1))
            weights[i, j] = np.exp(log_weight - peak)
            mass += float(weights[i, j])
    for i, j in np.ndindex(3, 3):
        weights[i, j] /= mass
    return weights


@kernel
def average_over_rule(nodes: RuleNodes, students: Students, state: Classes, number: int) -> None:
    """Set one class's thetas, effects and gains to the mixture over the rule's nodes."""
    weights = _node_weights(nodes.log_density, _is_large(students))
    tests = nodes.links.shape[-1] - 1
    blocks = in_blocks(students, tests)
    thetas = _no_moments((len(students.shift), tests))
    effects = _no_moments((nodes.covariance.shape[-1],))
    gains = _no_moments((students.in_gain.shape[1],))
    for i, j in np.ndindex(3, 3):
        weight = float(weights[i, j])
        if weight == 0:
            continue
        mean = nodes.effects[i, j]
        covariance = nodes.covariance[i, j]
        add_moments(nodes.links[i, j], blocks, mean, covariance, weight, thetas, gains)
        for effect in range(len(covariance)):
            effects.mean[effect] += weight * mean[effect]
            effects.square[effect] += weight * (mean[effect] ** 2 + covariance[effect, effect])

    first = state.first_student[number]
    _set_normals(thetas, state.theta.mean[first:], state.theta.sd[first:])
    _set_normals(effects, state.effects.mean[number], state.effects.sd[number])
    _set_normals(gains, state.gain.mean[number], state.gain.sd[number])
