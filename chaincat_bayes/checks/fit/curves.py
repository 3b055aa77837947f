"""Items' curves on fine nodes, in which the checks look answers up.

Hundreds of replicates need each answer's probabilities, and there are far fewer nodes than students.
"""

import numpy as np

from ...irt.items import ItemModel
from ...irt.maths import Floats, Ints
from ...kernels.likelihood.residuals import residuals_at, standardised_sums

_REACH = 7.0  # in SDs of a standardised class
_NODES = np.linspace(-_REACH, _REACH, 449)
_SPACING = _NODES[1] - _NODES[0]


def _position(theta: Floats) -> Floats:
    """In nodes. The kernels do not check their indices, so it must lie among them."""
    within = np.clip(np.nan_to_num(theta), -_REACH, _REACH - _SPACING)
    return np.asarray((within + _REACH) / _SPACING)


class Curves:
    """The answers come one student after another, and `start` has each one's first, and then the end.

    `item` and any `marks` are by answer, and any `theta` is by student.
    """

    def __init__(self, items: ItemModel, start: Ints, item: Ints) -> None:
        self._start = start
        self._item = item
        self._chances = np.array(items[:, None].probabilities(_NODES))  # (mark, item, node)

    def draw_marks(self, random: np.random.Generator, theta: Floats) -> Ints:
        """At each student's nearest node, which adds under 0.0001 to the variance of theta."""
        place = np.repeat(np.rint(_position(theta)).astype(np.intp), np.diff(self._start))
        place += self._item * len(_NODES)
        luck = random.random(len(place))
        marks = np.zeros(len(place), np.int8)
        at_least = 0.0
        for chances in self._chances[:0:-1]:
            at_least += chances.take(place)
            marks += luck < at_least
        return marks

    def residuals(self, marks: Ints, theta: Floats) -> Floats:
        expected = np.einsum("m,min->in", range(len(self._chances)), self._chances)
        return residuals_at(self._start, self._item, marks, expected, _position(theta))

    def person_fit(self, marks: Ints, theta: Floats) -> Floats:
        """l_z: each student's log likelihood, less its mean and over its SD."""
        centred = np.log(np.maximum(self._chances, 1e-13))
        centred -= np.einsum("min,min->in", self._chances, centred)
        variances = np.einsum("min,min,min->in", self._chances, centred, centred)
        by_row = centred.reshape(-1, len(_NODES))
        return standardised_sums(
            self._start, self._item, marks, by_row, variances, _position(theta)
        )
