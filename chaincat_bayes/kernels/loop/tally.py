"""A simulation's bookkeeping."""

import numpy as np

from ...irt.maths import Floats, Ints
from ..jit.compiling import inlined
from ..summaries import moments, weight_below
from .belief import Belief, Grid


@inlined
def count_covered(
    grid: Grid, belief: Belief, integrals: Floats, truth: Floats, level: float, sd: Floats
) -> int:
    """How many students' central intervals hold their true theta. Also fills in their SDs."""
    covered = 0
    for student in range(len(truth)):
        mass, _, sd_in_nodes = moments(belief.weights, student)
        sd[student] = grid.spacing * sd_in_nodes
        point = (truth[student] - grid.origin) / grid.spacing - belief.first[student]
        below = weight_below(belief.weights, student, integrals, point)
        covered += abs(2 * below - mass) <= level * mass
    return covered


@inlined
def count_uses(asked: Ints, uses: Ints, by_item: Ints, by_times: Ints) -> None:
    """Count one test's answers by their item, and by how many times the student has now met it."""
    for student in range(len(asked)):
        for item in asked[student]:
            if item >= 0:
                by_item[np.uint64(item)] += 1
                by_times[uses[student, np.uint64(item)]] += 1
