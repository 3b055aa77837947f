"""Students' paths, given one draw of the class's parameters: their posteriors by node, or a draw."""

import numpy as np

from ...irt.maths import Floats, Ints
from ..jit.compiling import inlined, kernel
from ..jit.lanes import LANES, load, splat, store, total
from ..repeats import LogOdds
from ..summaries import node_at
from .forward_backward import DEPARTING, backward, moves_from
from .growth import Layout, Workspace, empty_workspace, filter_student, members_of, start_cell
from .log_table import Parameters

_NEGLIGIBLE = 1e-12  # of a posterior, at one node


@inlined
def _add_moved(weights: Floats, width: int, lowest: float, stretch: float, summed: Floats) -> None:
    """Move each node's weight to `lowest` + `stretch` * node, which must be at least 1.

    It is shared among four nodes by cubic interpolation, which keeps the first three moments.
    """
    for node in range(width):
        if weights[node] < _NEGLIGIBLE:
            continue
        place = lowest + stretch * node
        whole = int(place)
        x = place - whole
        summed[whole - 1] -= weights[node] * x * (x - 1) * (x - 2) / 6
        summed[whole] += weights[node] * (x + 1) * (x - 1) * (x - 2) / 2
        summed[whole + 1] -= weights[node] * (x + 1) * x * (x - 2) / 2
        summed[whole + 2] += weights[node] * (x + 1) * x * (x - 1) / 6


@kernel
def add_posteriors(
    layout: Layout,
    items: LogOdds,
    parameters: Parameters,
    lowest: Floats,
    stretch: Floats,
    summed: Floats,
    departs: Floats,
) -> None:
    """Add each posterior to `summed`, (student, test, node), and each P(departing) to `departs`.

    A window's first node goes to `lowest` there, and its nodes lie `stretch` apart. Both are by student
    and test.
    """
    work = empty_workspace(layout, parameters)
    for cell in range(len(parameters.mean)):
        start_cell(layout, items, parameters, cell, work)
        for member in members_of(layout.windows, cell):
            student = layout.windows.by_cell[member]
            width = layout.windows.width[student]
            filter_student(layout, student, work)
            backward(work.walk, width, work.messages)
            departs[student] += work.messages.shares[DEPARTING]
            for test, smoothed in enumerate(work.messages.smoothed):
                at = (student, test)
                _add_moved(smoothed, width, lowest[at], stretch[at], summed[at])


@inlined
def _draw_nodes(work: Workspace, width: int, uniforms: Floats, path: Ints) -> None:
    """After `forward`, draw a student's kind, and then their nodes from the last test back."""
    kind = int(uniforms[-1] < work.messages.shares[DEPARTING])
    walk = work.walk
    weights = work.messages.later[0]
    for test in range(len(path) - 1, -1, -1):
        masses = splat(0.0)
        for node in range(0, width, LANES):
            weight = load(work.messages.filtered[kind, test], node)
            if test < len(path) - 1:  # a move back is as likely as one forward
                weight *= load(walk.moves, moves_from(walk, kind, test, path[test + 1], node))
            store(weights, node, weight)
            masses += weight
        path[test] = node_at(weights, width, uniforms[test] * total(masses))


@kernel
def draw_paths(
    layout: Layout, items: LogOdds, parameters: Parameters, uniforms: Floats
) -> tuple[Ints, Floats]:
    """Each student's nodes, counted in their window; and their log likelihoods.

    `uniforms` are random numbers: for each student, one a test and one more.
    """
    work = empty_workspace(layout, parameters)
    paths = np.full(layout.rows.of_answer.shape[:2], 0)
    log_likelihood = np.zeros(len(paths))
    for cell in range(len(parameters.mean)):
        start_cell(layout, items, parameters, cell, work)
        for member in members_of(layout.windows, cell):
            student = layout.windows.by_cell[member]
            log_likelihood[student] = filter_student(layout, student, work)
            _draw_nodes(work, layout.windows.width[student], uniforms[student], paths[student])
    return paths, log_likelihood
