"""The hierarchical model's likelihood, with each student's path summed out.

Cell by cell, the answers are tabulated by node, each student goes through forward-backward, and the
gradient is the posterior mean of the complete data's (Fisher's identity).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...irt.blanks import PROPENSITIES, PROPENSITY_SHARES
from ...irt.growth import DEPARTING_STEPS, departing_step
from ...irt.maths import Floats, Ints
from ..jit.compiling import allocating, as_index, inlined, kernel, not_inlined
from ..jit.lanes import LANES, Lanes, add, larger, load, splat, store, total
from ..repeats import LogOdds
from .forward_backward import (
    DEPARTING,
    USUAL,
    Messages,
    Transitions,
    backward,
    central_moments,
    empty_messages,
    empty_transitions,
    fill_transitions,
    forward,
    variance_of_change,
)
from .log_blanks import fill_propensities
from .log_outcomes import differentiate, fill_odds_ratios, tabulate
from .log_table import OutcomeTable, Parameters, empty_table, has_blanks
from .rows import Rows, Spans

_ANSWERS_UNSCALED = 16  # so many probabilities above 1e-19 can be multiplied without underflow


class Windows(NamedTuple):
    """The nodes of `own`, and the run of them that each student's path is summed over."""

    nodes: Floats  # evenly spaced, with one at 0
    first: Ints  # (student,) the window's first node
    width: Ints  # (student,) a multiple of LANES
    gaps: Floats  # the variance of each move between tests, in steps
    by_cell: Ints  # the students, cell by cell
    cell_starts: Ints  # (cell + 1,) where each cell starts among those


class Layout(NamedTuple):
    """A log, laid out for its likelihood."""

    windows: Windows
    rows: Rows
    spans: Spans


class Students(NamedTuple):
    """The students' posteriors, given the parameters."""

    log_likelihood: Floats  # (student,)
    departs: Floats  # (student,) the probability
    mean: Floats  # (student, test) of `own`
    variance: Floats
    third_moment: Floats  # the central one
    change_variance: Floats  # (student,) of the last theta less the first, if it was asked for

    @classmethod
    def empty(cls, students: int, tests: int = 0, with_change: bool = False) -> "Students":
        """Arrays to be filled in. With no `tests`, only the log likelihood will be."""
        mean, variance, third_moment = np.empty((3, students if tests else 0, tests))
        change_variance = np.empty(students if with_change else 0)
        return cls(
            np.empty(students), np.empty(students), mean, variance, third_moment, change_variance
        )


class Workspace(NamedTuple):
    walk: Transitions
    table: OutcomeTable
    messages: Messages
    places: Ints  # (test, position) where a student's window starts in each answer's row, or -1
    has_blanks: NDArray[np.bool_]  # (test,)
    by_propensity: Floats  # (test, propensity, node) a student's probability of each, given `own`
    log_factors: Floats  # (propensity,)


@allocating
def empty_workspace(layout: Layout, parameters: Parameters) -> Workspace:
    windows, rows, spans = layout
    _, tests, length = rows.of_answer.shape
    widest = int(windows.width.max())
    return Workspace(
        empty_transitions(len(windows.nodes), tests - 1, widest),
        empty_table(rows, spans, parameters),
        empty_messages(tests, widest),
        np.full((tests, length), -1),
        np.full(tests, False),
        np.empty((tests, len(PROPENSITIES), widest)),
        np.empty(len(PROPENSITIES)),
    )


@inlined
def members_of(windows: Windows, cell: int) -> range:
    """The places of a cell's students in `windows.by_cell`."""
    return range(windows.cell_starts[cell], windows.cell_starts[cell + 1])


@inlined
def start_cell(
    layout: Layout, items: LogOdds, parameters: Parameters, cell: int, work: Workspace
) -> None:
    """Tabulate a cell's walk and answers."""
    windows, rows, spans = layout
    spread, step, departures = parameters.spread, parameters.step, parameters.departures
    walk = (spread[cell], step[cell], departures[cell])
    if cell == 0 or walk != (spread[cell - 1], step[cell - 1], departures[cell - 1]):
        fill_transitions(*walk, windows.nodes, windows.gaps, work.walk)
    if cell == 0 or parameters.consistency[cell] != parameters.consistency[cell - 1]:
        fill_odds_ratios(parameters.consistency[cell], work.table)
    for test in range(len(work.has_blanks)):
        work.has_blanks[test] = has_blanks(parameters, cell, test)
        if work.has_blanks[test]:
            fill_propensities(parameters.omitting[cell], work.table)
    tabulate(rows, spans, windows.nodes, items, parameters, cell, work.table)


@inlined
def _multiply_answers(places: Ints, outcomes: Floats, width: int, product: Floats) -> float:
    """Set `product` to one test's likelihood by node, over a factor. Gives the factor's logarithm."""
    log_factor = 0.0
    rescale = 1.0
    for position in range(0, len(places), _ANSWERS_UNSCALED):
        masses = splat(0.0)
        for node in range(0, width, LANES):
            so_far = load(product, node) * rescale if position else splat(1.0)
            for place in places[position : position + _ANSWERS_UNSCALED]:
                if place >= 0:
                    so_far *= load(outcomes, place + node)
            store(product, node, so_far)
            masses += so_far
        if position + _ANSWERS_UNSCALED < len(places):
            log_factor += np.log(total(masses))
            rescale = 1 / total(masses)
    return log_factor


@not_inlined
def _sum_over_propensities(test: int, width: int, work: Workspace) -> float:
    """`_multiply_answers` for a test with blanks. It also fills in the test's `by_propensity`."""
    by_propensity = work.by_propensity[test]
    greatest = -np.inf
    for propensity in range(len(PROPENSITIES)):
        outcomes = work.table.likelihood[propensity]
        log_factor = _multiply_answers(
            work.places[test], outcomes, width, by_propensity[propensity]
        )
        work.log_factors[propensity] = log_factor
        greatest = max(greatest, log_factor)
    for propensity in range(len(PROPENSITIES)):
        weight = PROPENSITY_SHARES[propensity] * np.exp(work.log_factors[propensity] - greatest)
        for node in range(0, width, LANES):
            store(by_propensity[propensity], node, weight * load(by_propensity[propensity], node))
    for node in range(0, width, LANES):
        likelihood = splat(0.0)
        for propensity in range(len(PROPENSITIES)):
            likelihood += load(by_propensity[propensity], node)
        store(work.messages.likelihood[test], node, likelihood)
        normaliser = 1 / larger(likelihood, 1e-300)
        for propensity in range(len(PROPENSITIES)):
            store(
                by_propensity[propensity], node, normaliser * load(by_propensity[propensity], node)
            )
    return greatest


@inlined
def filter_student(layout: Layout, student: int, work: Workspace) -> float:
    """Run a student's forward pass, and return their log likelihood."""
    windows, rows, spans = layout
    first = windows.first[student]
    width = windows.width[student]
    log_factor = 0.0
    for test in range(len(work.places)):
        places = work.places[test]
        for position, row in enumerate(rows.of_answer[student, test]):
            places[position] = spans.start[row] + first - spans.first[row] if row >= 0 else -1
        if work.has_blanks[test]:
            log_factor += _sum_over_propensities(test, width, work)
        else:
            likelihood = work.messages.likelihood[test]
            log_factor += _multiply_answers(places, work.table.chance, width, likelihood)
    return log_factor + forward(work.walk, first, width, work.messages)


@inlined
def _add_to_answers(places: Ints, node: int, weight: Lanes, counts: Floats) -> None:
    for place in places:
        if place >= 0:
            add(counts, place + node, weight)


@inlined
def _add_expectations(
    windows: Windows,
    student: int,
    work: Workspace,
    parameters: Parameters,
    cell: int,
    gradient: Parameters,
) -> None:
    """Add a smoothed student to their answers' counts, and to the gradient in the walk."""
    width = windows.width[student]
    smoothed = work.messages.smoothed
    for test in range(len(work.places)):
        for node in range(0, width, LANES):
            weight = load(smoothed[test], node)
            if work.has_blanks[test]:
                for propensity in range(len(PROPENSITIES)):
                    share = load(work.by_propensity[test, propensity], node)
                    counts = work.table.counts[propensity]
                    _add_to_answers(work.places[test], node, weight * share, counts)
            else:
                _add_to_answers(work.places[test], node, weight, work.table.by_log_chance)

    by_log_spread = splat(0.0)
    for node in range(0, width, LANES):
        at = windows.first[student] + node
        score = load(work.walk.initial_by_log_sd, at) / load(work.walk.initial, at)
        by_log_spread += load(smoothed[0], node) * score
    gradient.spread[cell] += total(by_log_spread) / parameters.spread[cell]

    step = parameters.step[cell]
    by_log_step = work.messages.by_log_step
    gradient.step[cell] += by_log_step[USUAL] / step
    gradient.step[cell] += by_log_step[DEPARTING] * DEPARTING_STEPS / departing_step(step)

    rate = parameters.departures[cell]
    if rate > 0:
        gradient.departures[cell] += (work.messages.shares[DEPARTING] - rate) / (rate - rate**2)


@inlined
def _describe(
    windows: Windows, student: int, work: Workspace, fan: float, students: Students
) -> None:
    """Fill in a smoothed student's posterior. `fan` is that of the last test."""
    spacing = windows.nodes[1] - windows.nodes[0]
    first = windows.first[student]
    width = windows.width[student]
    students.departs[student] = work.messages.shares[DEPARTING]
    for test in range(len(work.places)):
        mean, variance, third_moment = central_moments(work.messages.smoothed[test], width)
        students.mean[student, test] = windows.nodes[first] + spacing * mean
        students.variance[student, test] = spacing**2 * variance
        students.third_moment[student, test] = spacing**3 * third_moment
    if len(students.change_variance):
        in_nodes = variance_of_change(work.walk, first, width, fan, work.messages)
        students.change_variance[student] = spacing**2 * in_nodes


@kernel
def sum_out_paths(
    layout: Layout,
    items: LogOdds,
    parameters: Parameters,
    students: Students,
    gradient: Parameters,
    by_items: Floats,
) -> None:
    """Fill in `students`, and add to the gradients of the log likelihood.

    What is not wanted may be empty: the `gradient`, `by_items`, and any of `students` but the log
    likelihood.
    """
    windows, rows, spans = layout
    work = empty_workspace(layout, parameters)
    wants_gradient = len(gradient.mean) > 0
    wants_posteriors = len(students.mean) > 0
    for cell in range(len(parameters.mean)):
        start_cell(layout, items, parameters, cell, work)
        for member in members_of(windows, cell):
            student = as_index(windows.by_cell[member])
            students.log_likelihood[student] = filter_student(layout, student, work)
            if wants_gradient or wants_posteriors:
                backward(work.walk, windows.width[student], work.messages)
            if wants_gradient:
                _add_expectations(windows, student, work, parameters, cell, gradient)
            if wants_posteriors:
                _describe(windows, student, work, parameters.fan[cell, -1], students)
        if wants_gradient:
            differentiate(
                rows, spans, windows.nodes, items, parameters, cell, work.table, gradient, by_items
            )


def without_gradient(
    layout: Layout, items: LogOdds, parameters: Parameters, students: Students
) -> None:
    """Only fill in `students`."""
    no_gradient = Parameters(*(np.empty((0, *values.shape[1:])) for values in parameters))
    sum_out_paths(layout, items, parameters, students, no_gradient, by_items=np.empty((0, 3)))
