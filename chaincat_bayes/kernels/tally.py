"""A simulation's bookkeeping."""

import numpy as np

from .belief import Belief, Grid
from .compiling import Floats, Ints, step
from .summaries import moments, weight_below


@step
def count_covered(
    grid: Grid, belief: Belief, steps: Floats, truth: Floats, level: float, sd: Floats
) -> int:
    """How many students' central intervals hold their true theta. Also fills in their SDs."""
    covered = 0
    for student in range(len(truth)):
        mass, _, spread = moments(belief.weights, student)
        sd[student] = grid.spacing * spread
        point = (truth[student] - grid.origin) / grid.spacing - belief.first[student]
        below = weight_below(belief.weights, student, steps, point)
        covered += abs(2 * below - mass) <= level * mass
    return covered


@step
def count_uses(asked: Ints, uses: Ints, by_item: Ints, by_times: Ints) -> None:
    """Count one test's answers by their item, and by how many times the student has now met it."""
    for student in range(len(asked)):
        for item in asked[student]:
            if item >= 0:
                by_item[np.uint64(item)] += 1
                by_times[uses[student, np.uint64(item)]] += 1
