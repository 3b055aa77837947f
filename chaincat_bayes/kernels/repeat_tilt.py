"""The tilted distribution, a cavity times a test's likelihood, when the test has repeats.

A repeat's probability must be worked out from its history at every node, so nodes are dear. A site that
is nearly right shows where the tilted distribution is, and eight Gauss-Hermite nodes there are as good
as tilt.py's rough grid (Naylor and Smith 1982, Applied Statistics 31, 214). The working is kept on a
tape, from which repeat_sites.py takes its slopes.
"""

from typing import NamedTuple

import numpy as np

from ..irt.quadrature import node_spacing
from .compiling import inlined
from .lanes import Lanes, exp, load, total
from .repeats import NORMAL_NODES, NORMAL_WEIGHTS, Memory, Tape, likelihood_of, recall
from .tilt import NestedGrids, tilt

_GAP = float(np.diff(NORMAL_NODES).mean())  # in SDs
_IS_OUTERMOST = 1.0 * (abs(NORMAL_NODES) == NORMAL_NODES.max())
# The end nodes' share of a normal is tripled by a guess that is 0.45 SD off, or 7% too narrow.
_MOST_OUTERMOST = 3 * float(NORMAL_WEIGHTS @ _IS_OUTERMOST)


class Normal(NamedTuple):
    mean: float
    sd: float


@inlined
def tilt_on_grid(grids: NestedGrids, memory: Memory, student: int, cavity: Normal) -> Normal:
    """For any test, wherever the tilted distribution is."""
    places = slice(memory.test * memory.history.length, (memory.test + 1) * memory.history.length)
    asked = memory.history.asked[student, places]
    right = memory.history.right[student, places]
    tilted = tilt(grids, asked, right, cavity.mean, cavity.sd, memory, student)
    return Normal(cavity.mean + tilted.first, np.sqrt(tilted.second - tilted.first**2))


@inlined
def tilt_at_nodes(
    grids: NestedGrids, memory: Memory, student: int, cavity: Normal, guess: Normal, tape: Tape
) -> tuple[Normal, Lanes, bool]:
    """Put the test on the tape, at the nodes of the rule for a `guess` at the tilted distribution.

    Gives that distribution, its weights at the nodes, and whether the guess was near enough for them.
    """
    history = memory.history
    z = load(NORMAL_NODES, 0)
    theta = guess.mean + guess.sd * z
    # The rule integrates against the guess, so its density is divided out.
    in_cavity = (theta - cavity.mean) * (1 / cavity.sd)
    weights = load(NORMAL_WEIGHTS, 0) * exp(0.5 * (z * z - in_cavity * in_cavity))
    steepest = 1.0
    for position in range(history.length):
        place = memory.test * history.length + position
        item = history.asked[student, place]
        if item >= 0:
            meeting = recall(memory, student, history.first[student, place], theta, tape, position)
            weights *= likelihood_of(meeting, history.right[student, place])
            steepest = max(steepest, grids.slope[item])

    mass = total(weights)
    mean_z = total(weights * z) / mass
    sd_z = np.sqrt(total(weights * z * z) / mass - mean_z**2)
    weights /= mass
    tilted = Normal(guess.mean + guess.sd * mean_z, guess.sd * sd_z)

    # The nodes must be as close as a grid's would be, and leave little beyond their ends.
    is_fine = _GAP * guess.sd < node_spacing(tilted.sd, steepest, grids.sds_apart)
    is_wide = total(weights * load(_IS_OUTERMOST, 0)) < _MOST_OUTERMOST
    return tilted, weights, is_fine and is_wide and mass > 1e-250  # a long test can underflow
