"""Fit the hierarchical model to a class by expectation propagation (Minka 2001, UAI 17, 362).

Each test's likelihood is stood in for by the normal site that gives its theta the right mean and
variance, given all the other sites. The curve and the practice are then integrated exactly, the wiggle
on a grid, and the log spread and log step on a 3 by 3 Gauss-Hermite rule that follows their posterior.
The consistency is held at its posterior mean.
"""

import numpy as np

from ..irt.maths import Floats
from ..irt.timeline import Timeline
from .class_effects import PRACTICE, EffectsPrior, EffectsSite
from .class_state import TOLERANCE, Classes, ClassPrior, Normals, damping_at
from .class_students import Students, curve_column
from .compiling import kernel
from .departures import Discrete, mean_and_log_mass
from .repeats import Memory
from .sites import update_sites
from .tilt import NestedGrids
from .walk_rule import RuleNodes, average_over_rule, fit_rule

_HELD = 1e-5  # the prior SD of an effect that is held at zero


@kernel
def consistency_posterior(site: Floats, prior: Discrete) -> Discrete:
    """Given a class's site. Its weights do not sum to 1."""
    shift, precision = site
    log_weights = prior.log_weights.copy()
    for k, value in enumerate(prior.values):
        log_weights[k] += shift * value - precision * value**2 / 2
    return Discrete(prior.values, log_weights)


@kernel
def _update_departures(
    nodes: RuleNodes, students: Students, departs: Floats, damping: float
) -> float:
    """Gives the largest change of a whole move, in how far a student counts as departing."""
    share = nodes.departing_share[1]
    largest_change = 0.0
    for student, probability in enumerate(nodes.departs[1]):
        departs[student] = probability
        # Most students' answers speak against a departure. Counting them as usual halves the work.
        change = max(probability - share, 0.0) / (1 - share) - students.departing[student]
        students.departing[student] += damping * change
        largest_change = max(largest_change, abs(change))
    return largest_change


@kernel
def _members(students: Students, rows: slice) -> Students:
    return Students(
        students.precision[rows],
        students.shift[rows],
        students.design[rows],
        students.covariates[rows],
        students.departing[rows],
        students.in_gain[rows],
    )


@kernel
def _effects_prior(prior: EffectsPrior, learns_practice: bool) -> EffectsPrior:
    mean = prior.mean.copy()
    sd = prior.sd.copy()
    if not learns_practice:
        mean[PRACTICE] = 0.0
        sd[PRACTICE] = _HELD
    return EffectsPrior(mean, sd, *prior[2:])


@kernel
def _update_memory(state: Classes, prior: ClassPrior, number: int, memory: Memory) -> float:
    """Set a class's curve, practice and consistency. Gives the largest change that repeats feel."""
    effects = state.effects.mean[number]
    curve = memory.curve[number]
    posterior = consistency_posterior(state.consistency_site[number], prior.consistency)
    consistency, _ = mean_and_log_mass(posterior)
    change = max(
        abs(consistency - memory.consistency[number]),
        abs(effects[PRACTICE] - memory.practice[number]),
    )
    memory.consistency[number] = consistency
    memory.practice[number] = effects[PRACTICE]
    for test in range(len(curve)):
        now = effects[curve_column(state.students, test)]
        if test < memory.test:
            change = max(change, abs(now - curve[test]))
        curve[test] = now
    return float(change)


@kernel
def propagate(
    grids: NestedGrids,
    state: Classes,
    memory: Memory,
    timeline: Timeline,
    first_new_test: int,
    prior: ClassPrior,
    most_sweeps: int,
) -> bool:
    """Refit each class to the tests before the memory's, and give whether every class converged.

    Those from `first_new_test` on have no sites yet. The timeline may run a test further, to forecast.
    """
    for number in range(len(state.first_student) - 1):
        rows = slice(state.first_student[number], state.first_student[number + 1])
        students = _members(state.students, rows)
        within_tests = EffectsSite(
            state.within_tests.shift[number], state.within_tests.precision[number]
        )
        rule = Normals(state.rule.mean[number], state.rule.sd[number])
        effects_prior = _effects_prior(prior.effects, state.learns_practice[number])
        # A plain True or 0 would be a type of its own, for which Numba would compile again.
        update_sites(grids, state, memory, number, first_new_test, 1.0, bool(1))
        for sweep in range(most_sweeps):
            damping = damping_at(sweep)
            nodes, centred = fit_rule(
                students,
                within_tests,
                timeline,
                effects_prior,
                prior.walk,
                prior.departures,
                rule,
                damping,
            )
            departed = _update_departures(nodes, students, state.departs[rows], damping)
            average_over_rule(nodes, students, state, number)
            moved = _update_memory(state, prior, number, memory)
            renew = sweep == 0 or moved > TOLERANCE or damping < 1
            change = update_sites(grids, state, memory, number, int(np.int64(0)), damping, renew)
            if max(change, moved, departed) < TOLERANCE and centred:
                break
        else:
            return False
    return True
