"""The hierarchical model's likelihood, with each student's path summed out by forward-backward.

Parameters come as one vector: the class's curve by test, the spread, the step, and then all slopes,
all intercepts and all guessing chances.
"""

from typing import NamedTuple

import numpy as np

from .compiling import Floats, Ints, kernel, step
from .lanes import LANES, load, ramp, splat, store, total
from .marginal import answer_chances, item_gradient

_REACH = 12  # SDs; no step is longer


class Lattice(NamedTuple):
    """A log on evenly spaced nodes, of which each student uses a window at each test."""

    nodes: Floats
    first: Ints  # (student, test)
    width: Ints  # (student,), a multiple of LANES
    answers: Ints  # (student, test, position) 2 * item + mark, or -1
    gaps: Floats


class _Tables(NamedTuple):
    opening: Floats  # (node,) the first test's prior
    taps: Floats  # (gap, 3, move): the chance of a move; reversed; reversed times its squared z
    band: Ints  # (gap, 2) the least and greatest move
    chances: Floats  # (answer, node)


@kernel
def _tables(parameters: Floats, lattice: Lattice, nodes: Floats) -> tuple[_Tables, Floats]:
    """Also the mean z and mean squared z of the first prior and of each step, on these nodes."""
    tests, size, spacing = len(lattice.gaps) + 1, len(nodes), nodes[1] - nodes[0]
    taps, band = np.zeros((tests - 1, 3, 2 * size + 1)), np.empty((tests - 1, 2), np.int64)
    opening, expected = np.zeros(size), np.zeros((tests, 2))
    for test in range(tests):
        if test:
            row, lowest = taps[test - 1, 0], -size * spacing
            centre = parameters[test] - parameters[test - 1]
            sd = parameters[tests + 1] * np.sqrt(lattice.gaps[test - 1])
        else:
            row, lowest, centre, sd = opening, nodes[0], parameters[0], parameters[tests]
        low = int(min(max((centre - _REACH * sd - lowest) / spacing, 0), len(row) - 1))
        high = int(min(max((centre + _REACH * sd - lowest) / spacing + 1, 0), len(row) - 1))
        for k in range(low, high + 1):
            row[k] = np.exp(-0.5 * ((lowest + k * spacing - centre) / sd) ** 2)
        mass = row.sum() if test else sd * np.sqrt(2 * np.pi) / spacing
        for k in range(low, high + 1):
            z, row[k] = (lowest + k * spacing - centre) / sd, row[k] / mass
            if test:
                expected[test, 0] += row[k] * z
                expected[test, 1] += row[k] * z * z
                taps[test - 1, 1, 2 * size - k] = row[k]
                taps[test - 1, 2, 2 * size - k] = row[k] * z * z
        if test:
            band[test - 1, 0], band[test - 1, 1] = low - size, high - size
    expected[0, 1] = 1.0
    items = parameters[tests + 2 :].copy().reshape(3, -1)
    return _Tables(opening, taps, band, answer_chances(nodes, items)), expected


@step
def _likelihood(lattice: Lattice, tables: _Tables, student: int, test: int, out: Floats) -> float:
    """One test's likelihood in a student's window, and the log of a factor taken out of it."""
    answers, removed, scale = lattice.answers[student, test], 0.0, 1.0
    for start in range(0, len(answers), 16):
        masses = splat(0.0)
        for node in range(0, lattice.width[student], LANES):
            product = load(out, node) * splat(scale) if start else splat(1.0)
            place = lattice.first[student, test] + node
            for answer in answers[start : start + 16]:
                if answer >= 0:
                    product = product * load(tables.chances, answer * len(lattice.nodes) + place)
            store(out, node, product)
            masses = masses + product
        if start + 16 < len(answers):
            removed, scale = removed + np.log(total(masses)), 1 / total(masses)
    return removed


@step
def _forward(lattice: Lattice, tables: _Tables, student: int, work: Floats) -> float:
    """The log likelihood. `work[0]` gets each test's likelihood and `work[1]` the filtered beliefs."""
    width, size, first = lattice.width[student], len(lattice.nodes), lattice.first[student]
    result, pending, scale = 0.0, 1.0, 1.0
    for test in range(len(first)):
        likelihood, belief, masses = work[0, test], work[1, test], splat(0.0)
        result += _likelihood(lattice, tables, student, test, likelihood)
        for node in range(0, width, LANES):
            if test:
                predicted, before, taps = splat(0.0), work[1, test - 1], tables.taps[test - 1, 0]
                move, (least, most) = first[test] + node - first[test - 1], tables.band[test - 1]
                for k in range(max(move - most, 0), min(move + LANES - least, width)):
                    predicted = predicted + splat(before[np.uint64(k)]) * load(
                        taps, size + move - k
                    )
            else:
                predicted = load(tables.opening, first[0] + node)
            weight = predicted * splat(scale) * load(likelihood, node)
            store(belief, node, weight)
            masses = masses + weight
        mass = total(masses)
        scale, pending = 1 / mass, pending * mass
        if pending < 1e-100:
            result, pending = result + np.log(pending), 1.0
    return float(result + np.log(pending))


@step
def _backward(lattice: Lattice, tables: _Tables, student: int, work: Floats, sums: Floats) -> None:
    """Turn `work[1]` into posteriors, and add to each test's `sums` of nodes and of squared z."""
    width, size, first = lattice.width[student], len(lattice.nodes), lattice.first[student]
    last, scale = len(first) - 1, 1.0
    for test in range(last, -1, -1):
        # From here `work[0]` holds a test's likelihood times that of all later tests.
        onward, belief = work[0, test], work[1, test]
        masses, places, squares, onwards = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for node in range(0, width, LANES):
            later, squared = splat(1.0 if test == last else 0.0), splat(0.0)
            if test < last:
                after, taps = work[0, test + 1], tables.taps[test]
                move, (least, most) = first[test + 1] - first[test] - node, tables.band[test]
                for k in range(max(least - move, 0), min(most - move + LANES, width)):
                    weight, place = splat(after[np.uint64(k)]), 3 * size + 1 - move - k
                    later = later + weight * load(taps, place)
                    squared = squared + weight * load(taps, place + 2 * size + 1)
            later, filtered = later * splat(scale), load(belief, node)
            store(belief, node, filtered * later)
            store(onward, node, load(onward, node) * later)
            masses, squares = masses + filtered * later, squares + filtered * squared
            places = places + filtered * later * (ramp() + splat(first[test] + node))
            onwards = onwards + load(onward, node)
        share = 1 / total(masses)
        for node in range(0, width, LANES):
            store(belief, node, load(belief, node) * splat(share))
        sums[test, 0] += total(places) * share
        if test < last:
            sums[test + 1, 1] += total(squares) * share * scale
        scale = 1 / total(onwards)


@step
def _sum_students(
    lattice: Lattice, tables: _Tables, work: Floats, sums: Floats, opening: Floats, given: Floats
) -> float:
    """`opening` gets the first test's posteriors, and `given`, unless empty, those by answer."""
    result, size = 0.0, len(lattice.nodes)
    for student in range(len(lattice.width)):
        result += _forward(lattice, tables, student, work)
        _backward(lattice, tables, student, work, sums)
        first = lattice.first[student]
        for node in range(0, lattice.width[student], LANES):
            store(opening, first[0] + node, load(opening, first[0] + node) + load(work[1, 0], node))
            for test in range(len(first) if len(given) else 0):
                posterior = load(work[1, test], node)
                for answer in lattice.answers[student, test]:
                    if answer >= 0:
                        place = answer * size + first[test] + node
                        store(given, place, load(given, place) + posterior)
    return result


@kernel
def _work(lattice: Lattice) -> Floats:
    return np.zeros((2, lattice.first.shape[1], lattice.width.max()))


@kernel
def fused_growth(
    parameters: Floats,
    items_free: Ints,
    nodes: Floats,
    first: Ints,
    width: Ints,
    answers: Ints,
    gaps: Floats,
) -> tuple[Floats, Floats]:
    """The log likelihood and its gradient, which leaves out the items unless `items_free[0]`."""
    lattice, gradient = (
        Lattice(nodes.copy(), first, width, answers, gaps),
        np.zeros(len(parameters)),
    )
    (students, tests), spacing = first.shape, nodes[1] - nodes[0]
    if not np.isfinite(parameters).all():
        return np.array(-np.inf), gradient
    tables, expected = _tables(parameters.copy(), lattice, lattice.nodes)
    sums, opening = np.zeros((tests, 2)), np.zeros(len(nodes))
    given = np.zeros((len(tables.chances) * items_free[0], len(nodes)))
    result = _sum_students(lattice, tables, _work(lattice), sums, opening, given)
    if not np.isfinite(result + sums.sum()):
        return np.array(-np.inf), gradient

    spread, step_sd = parameters[tests], parameters[tests + 1]
    for node in range(len(nodes)):
        z = (nodes[node] - parameters[0]) / spread
        gradient[0] += opening[node] * z / spread
        gradient[tests] += opening[node] * (z * z - 1) / spread
    for test in range(1, tests):
        sd, rise = step_sd * np.sqrt(gaps[test - 1]), parameters[test] - parameters[test - 1]
        z = (spacing * (sums[test, 0] - sums[test - 1, 0]) - students * rise) / sd
        by_rise = (z - students * expected[test, 0]) / sd
        gradient[test] += by_rise
        gradient[test - 1] -= by_rise
        gradient[tests + 1] += (sums[test, 1] - students * expected[test, 1]) / step_sd
    if items_free[0]:
        items = parameters[tests + 2 :].copy().reshape(3, -1)
        for k, value in enumerate(
            item_gradient(lattice.nodes, items, tables.chances, given).ravel()
        ):
            gradient[tests + 2 + k] = value
    return np.array(result), gradient


@kernel
def add_posteriors(parameters: Floats, lattice: Lattice, summed: Floats) -> float:
    """Add each window's posterior to `summed`, (student, test, node). Gives the log likelihood."""
    tables, _ = _tables(parameters, lattice, lattice.nodes)
    work, sums, result = _work(lattice), np.zeros((summed.shape[1], 2)), 0.0
    for student in range(len(summed)):
        result += _forward(lattice, tables, student, work)
        _backward(lattice, tables, student, work, sums)
        for test in range(summed.shape[1]):
            for node in range(lattice.width[student]):
                summed[student, test, node] += work[1, test, node]
    return result


@kernel
def draw_paths(
    parameters: Floats, lattice: Lattice, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """One path for each student, and each one's log likelihood."""
    # Sliding the nodes by a uniform share of their spacing makes the draws continuous.
    nodes = lattice.nodes + (random.random() - 0.5) * (lattice.nodes[1] - lattice.nodes[0])
    tables, _ = _tables(parameters, lattice, nodes)
    work, (students, tests) = _work(lattice), lattice.first.shape
    paths, log_likelihoods = np.empty((students, tests)), np.empty(students)
    for student in range(students):
        log_likelihoods[student] = _forward(lattice, tables, student, work)
        width, drawn = lattice.width[student], 0
        for test in range(tests - 1, -1, -1):
            weights, first, mass = work[1, test], lattice.first[student, test], 0.0
            for k in range(width):
                onward = (
                    1.0
                    if test == tests - 1
                    else tables.taps[test, 0, len(nodes) + drawn - first - k]
                )
                mass = weights[k] = mass + weights[k] * onward
            target, drawn = random.random() * mass, first
            for k in range(width - 1):
                drawn += weights[k] < target
            paths[student, test] = nodes[drawn]
    return paths, log_likelihoods
