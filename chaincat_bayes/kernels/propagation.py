"""Fit the hierarchical model to a class by expectation propagation (Minka 2001, UAI 17, 362).

Each test's likelihood is stood in for by the normal site that gives its theta the right mean and
variance, given all the other sites. The curve and the practice are then integrated exactly, the wiggle
on a grid, and the log spread and log step on a 3 by 3 Gauss-Hermite rule that follows their posterior.
The consistency is held at its posterior mean.
"""

from typing import NamedTuple

import numpy as np

from ..irt.maths import Floats
from ..irt.timeline import Timeline
from .class_effects import PRACTICE, EffectsSite
from .class_state import TOLERANCE, Classes, ClassPrior, Normals, damping_at, log_site
from .class_students import Students, curve_column
from .compiling import inlined, kernel, not_inlined
from .departures import Discrete, mean_and_log_mass
from .gaussian_class import empty_paths
from .lanes import LANES, padded
from .repeats import Memory
from .sites import Sites, update_sites
from .tilt import NestedGrids
from .walk_rule import average_over_rule, fit_rule


class Posterior(NamedTuple):
    """One class's part of `Classes`."""

    theta: Normals
    departs: Floats
    effects: Normals
    gain: Normals


@inlined
def _update_departures(
    found: Floats, share: float, departs: Floats, departing: Floats, damping: float
) -> float:
    """Gives the largest change of a whole move, in how far a student counts as departing."""
    largest_change = 0.0
    for student in range(len(departs)):
        departs[student] = found[student]
        # Most students' answers speak against a departure. Counting them as usual halves the work.
        change = max(found[student] - share, 0.0) / (1 - share) - departing[student]
        departing[student] += damping * change
        largest_change = max(largest_change, abs(change))
    return largest_change


@kernel
def _fit_given_sites(
    students: Students,
    within_tests: EffectsSite,
    timeline: Timeline,
    prior: ClassPrior,
    rule: Normals,
    found: Posterior,
    damping: float,
) -> bool:
    """Fill in a class's posterior. Gives whether its rule and its departures were right already."""
    tests = len(timeline.gaps) + 1
    paths = empty_paths(tests, curve_column(students, tests), padded(len(found.departs)) // LANES)
    nodes, centred = fit_rule(students, paths, within_tests, timeline, prior, rule, damping)
    departed = _update_departures(
        nodes.departs, nodes.departing_share, found.departs, students.departing, damping
    )
    average_over_rule(nodes, students, paths, found.theta, found.effects, found.gain)
    return centred and departed < TOLERANCE


@kernel
def _mean_consistency(site: Floats, prior: Discrete) -> float:
    log_weights = np.zeros(len(prior.values))
    for k in range(len(log_weights)):
        log_weights[k] = prior.log_weights[k] + log_site(site[0], site[1], prior.values[k])
    mean, _ = mean_and_log_mass(Discrete(prior.values, log_weights))
    return mean


@inlined
def _update_memory(
    memory: Memory, number: int, curve: Floats, practice: float, consistency: float
) -> float:
    """Set those of one class. Gives the largest change that repeats feel."""
    change = abs(consistency - memory.consistency[number])
    change = max(change, abs(practice - memory.practice[number]))
    memory.consistency[number] = consistency
    memory.practice[number] = practice
    for test in range(memory.curve.shape[1]):
        if test < memory.test:
            change = max(change, abs(curve[test] - memory.curve[number, test]))
        memory.curve[number, test] = curve[test]
    return float(change)


@not_inlined
def propagate(
    grids: NestedGrids,
    state: Classes,
    memory: Memory,
    timeline: Timeline,
    first_new_test: int,
    prior: ClassPrior,
    without_practice: ClassPrior,
    most_sweeps: int,
) -> bool:
    """Refit each class to the tests before the memory's, and give whether every class converged.

    Those from `first_new_test` on have no sites yet. The timeline may run a test further, to forecast.
    A class that cannot tell practice from growth has the prior `without_practice`.
    """
    everyone = state.students
    curve_start = curve_column(everyone, int(np.int64(0)))
    for number in range(len(state.first_student) - 1):
        members = range(state.first_student[number], state.first_student[number + 1])
        rows = slice(members.start, members.stop)
        students = Students(
            everyone.precision[rows],
            everyone.shift[rows],
            everyone.design[rows],
            everyone.covariates[rows],
            everyone.departing[rows],
            everyone.in_gain[rows],
        )
        found = Posterior(
            Normals(state.theta.mean[rows], state.theta.sd[rows]),
            state.departs[rows],
            Normals(state.effects.mean[number], state.effects.sd[number]),
            Normals(state.gain.mean[number], state.gain.sd[number]),
        )
        effects = found.effects.mean
        rule = Normals(state.rule.mean[number], state.rule.sd[number])
        within_tests = EffectsSite(
            state.within_tests.shift[number], state.within_tests.precision[number]
        )
        consistency_site = state.consistency_site[number]
        class_prior = prior if state.learns_practice[number] else without_practice
        sites = Sites(
            grids,
            everyone,
            state.theta,
            state.matched_at,
            memory,
            members,
            effects,
            within_tests,
            consistency_site,
        )

        # A plain True or 0 would be a type of its own, for which Numba would compile again.
        update_sites(sites, first_new_test, 1.0, bool(1))
        for sweep in range(most_sweeps):
            damping = damping_at(sweep)
            settled = _fit_given_sites(
                students, within_tests, timeline, class_prior, rule, found, damping
            )
            consistency = _mean_consistency(consistency_site, prior.consistency)
            curve = effects[curve_start:]
            moved = _update_memory(memory, number, curve, effects[PRACTICE], consistency)
            renew = sweep == 0 or moved > TOLERANCE or damping < 1
            change = update_sites(sites, int(np.int64(0)), damping, renew)
            if change < TOLERANCE and moved < TOLERANCE and settled:
                break
        else:
            return False
    return True
