"""A simulation's bookkeeping."""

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
def count_values(values: Ints, counts: Ints) -> None:
    """Add to each count the times that its index is among the values."""
    for value in values:
        if value >= 0:
            counts[value] += 1
