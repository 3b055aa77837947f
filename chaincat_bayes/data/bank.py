"""An item bank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .errors import InputError, check_choice, listed
from .text import folded

MAX_ITEMS = 10_000
RANGES = {"a": (0.001, 20.0), "b": (-100.0, 100.0), "c": (0.0, 0.9)}
STANDIN = "fci-standin"
STANDIN_NOTE = "fci-standin is a synthetic bank for simulation. It cannot score real FCI answers."


def chance_right(logit: NDArray[np.float64], guessing: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(guessing + (1 - guessing) * (1 + np.tanh(logit / 2)) / 2)


@dataclass(frozen=True, eq=False, init=False)
class Bank:
    """Items with P(right) = c + (1 - c) / (1 + exp(-a (theta - b))), and their content groups."""

    items: tuple[str, ...]
    a: NDArray[np.float64]
    b: NDArray[np.float64]
    c: NDArray[np.float64]
    groups: tuple[str, ...]  # one an item, or none
    name: str

    def __init__(
        self,
        items: Sequence[str],
        a: ArrayLike,
        b: ArrayLike,
        c: ArrayLike = 0.0,
        groups: Sequence[str] = (),
        name: str = "The bank",
    ) -> None:
        vars(self).update(items=tuple(map(str, items)), groups=tuple(map(str, groups)), name=name)
        if not 1 <= len(self) <= MAX_ITEMS:
            raise InputError(f"{name} has {len(self):,} items; a bank holds 1 to {MAX_ITEMS:,}.")
        if len(again := pd.Index(self.items)[pd.Index(self.items).map(folded).duplicated()]):
            raise InputError(f"{name} lists {listed(again)} more than once. Keep one row an item.")
        if len(self.groups) not in (0, len(self)):
            raise InputError(f"{name} has {len(self)} items but {len(self.groups)} group labels.")
        for parameter, values in {"a": a, "b": b, "c": c}.items():
            vars(self)[parameter] = self._checked(parameter, np.array(values, float))

    def _checked(self, parameter: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if values.shape not in ((), (len(self),)):
            raise InputError(f"{self.name} has {len(self)} items but {values.size} of {parameter}.")
        values, (low, high) = values * np.ones(len(self)), RANGES[parameter]
        if len(bad := np.flatnonzero(~((low <= values) & (values <= high)))):
            found = listed(f"{self.items[item]} has {values[item]:g}" for item in bad)
            raise InputError(
                f"{self.name}: {parameter} must be from {low:g} to {high:g}, but {found}. "
                "Correct or remove such items."
            )
        return values

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        return f"<Bank of {len(self)} items: {STANDIN_NOTE if self.synthetic else self.name}>"

    @property
    def synthetic(self) -> bool:
        return self.name == STANDIN

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.groups))

    def probability(self, theta: ArrayLike) -> NDArray[np.float64]:
        """The chance of a right answer, with a last axis for the items."""
        logit = self.a * (np.asarray(theta, float)[..., None] - self.b)
        return chance_right(logit, self.c)

    def parameters(self) -> NDArray[np.float64]:
        """Rows of slopes, intercepts and guessing, as the likelihoods take them."""
        return np.stack([self.a, -self.a * self.b, self.c])

    def coords(self) -> dict[str, Any]:
        """The items and their parameters, as coordinates of a result."""
        table = self.to_frame()
        return {name: ("item", table[name].to_numpy()) for name in table}

    def to_frame(self, style: str = "chaincat") -> pd.DataFrame:
        """The bank as a table: ours, mirt's `a1,d,g,u`, or catR's `a,b,c,d`.

        Only ours has the content groups: R's packages take the other two as matrices of numbers.
        """
        styles: dict[str, dict[str, Any]] = {
            "chaincat": {"a": self.a, "b": self.b} | ({"c": self.c} if self.c.any() else {}),
            "mirt": {"a1": self.a, "d": -self.a * self.b, "g": self.c, "u": 1.0},
            "catr": {"a": self.a, "b": self.b, "c": self.c, "d": 1.0},
        }
        check_choice("style", style.lower(), styles)
        groups = {"group": self.groups} if self.groups and style.lower() == "chaincat" else {}
        return pd.DataFrame({"item": self.items} | styles[style.lower()] | groups)
