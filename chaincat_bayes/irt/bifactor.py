"""The bifactor model, in which each item measures a general factor and its own group's specific one.

    logit P(right) = slope general + group_slope specific[group] + intercept

The factors are independent and standard normal.
"""

from typing import NamedTuple, Self

import numpy as np

from .items import item_response_function
from .maths import Floats, Tensor

_REACH = 4.2  # of the nodes, on each side
_LOGISTIC_SCALE = 1.702  # a normal ogive that is this much flatter is near the logistic curve


class Nodes(NamedTuple):
    general: Floats
    specific: Floats

    @classmethod
    def of(cls, general: int, specific: int) -> Self:
        """So many of each. The kernel needs a multiple of 8 of the second."""
        return cls(np.linspace(-_REACH, _REACH, general), np.linspace(-_REACH, _REACH, specific))

    @property
    def pairs(self) -> Floats:
        """The general factor's value at each pair of nodes, and then the specific one's."""
        return np.reshape(np.meshgrid(*self, indexing="ij"), (2, -1))


class Bifactor(NamedTuple):
    """Each has a last axis for the items."""

    slope: Tensor
    group_slope: Tensor
    intercept: Tensor

    def table(self, general: Tensor, specific: Tensor) -> Tensor:
        """P(right), by item and by pair of the two factors' values."""
        logit = self.slope[:, None] * general + self.group_slope[:, None] * specific
        return item_response_function(logit + self.intercept[:, None], 0.0)

    def indices(self, is_in: Floats) -> dict[str, Floats]:
        """Those of Rodriguez, Reise and Haviland (2016, Psychological Methods 21, 137).

        `is_in` is by item and group. Each index has a last axis: the whole test, and then each group's
        items alone. They are of the normal responses that underlie the marks.
        """
        total_sd = np.sqrt(_LOGISTIC_SCALE**2 + self.slope**2 + self.group_slope**2)
        general = self.slope / total_sd
        specific = self.group_slope / total_sd
        scales = np.column_stack([np.ones(len(is_in)), is_in])
        by_group = (specific @ is_in) ** 2
        of_specific = np.concatenate([by_group.sum(axis=-1, keepdims=True), by_group], axis=-1)
        of_general = (general @ scales) ** 2
        variance = of_general + of_specific + (1 - general**2 - specific**2) @ scales
        return {
            "explained_common_variance": general**2
            @ scales
            / ((general**2 + specific**2) @ scales),
            "omega_hierarchical": of_general / variance,
            "omega_specific": of_specific / variance,
            "omega": (of_general + of_specific) / variance,
        }
