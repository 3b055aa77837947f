"""An item bank."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats
from .errors import InputError, check_choice, listed
from .text import folded

MAX_ITEMS = 10_000
RANGES = {"a": (0.001, 20.0), "b": (-100.0, 100.0), "c": (0.0, 0.9)}
ERRORS = ("a_sd", "b_sd", "c_sd")
STANDIN = "fci-standin"
STANDIN_NOTE = "fci-standin is a synthetic bank for simulation. It cannot score real FCI answers."


@dataclass(frozen=True, eq=False, init=False)
class Bank:
    """Calibrated items: P(right) = c + (1 - c) / (1 + exp(-a (theta - b))) (Birnbaum 1968).

    Args:
        items: The items' names.
        a: Discriminations on the logistic scale, as one number or one an item.
        b: Difficulties.
        c: Lower asymptotes, the probabilities of a right guess.
        groups: Each item's content group, or nothing.
        name: What messages call the bank.

    `Bank.from_model` makes a bank of any other `ItemModel`. A bank that is read from a calibration
    knows the items that were `left_out` of it, and answers to those are skipped. One from a table with
    standard errors has them as `errors`, by a, b or c and by item.
    """

    items: tuple[str, ...]
    model: ItemModel
    groups: tuple[str, ...]
    name: str
    left_out: tuple[str, ...] = ()
    errors: Floats | None = None

    def __init__(
        self,
        items: Sequence[str],
        a: ArrayLike,
        b: ArrayLike,
        c: ArrayLike = 0.0,
        groups: Sequence[str] = (),
        name: str = "The bank",
    ) -> None:
        self._fill(items, Logistic(a, b, c), groups, name)

    @classmethod
    def from_model(
        cls,
        items: Sequence[str],
        model: ItemModel,
        groups: Sequence[str] = (),
        name: str = "The bank",
    ) -> Self:
        """A bank of these items, whose parameters are those of `model`."""
        bank = cls.__new__(cls)
        bank._fill(items, model, groups, name)
        return bank

    def leaving_out(self, items: Iterable[str]) -> Self:
        """The same bank, whose calibration left these other items out."""
        bank = copy(self)
        vars(bank)["left_out"] = tuple(items)
        return bank

    def with_errors(self, errors: Floats | None) -> Self:
        bank = copy(self)
        vars(bank)["errors"] = errors
        return bank

    def with_groups(self, groups: Sequence[str]) -> Self:
        bank = copy(self)
        vars(bank)["groups"] = tuple(groups)
        return bank

    def select(self, kept: NDArray[np.bool_]) -> Self:
        """Some of the items."""
        items, groups = (list(compress(names, kept)) for names in (self.items, self.groups))
        bank = self.from_model(items, self.model[kept], groups, self.name)
        return bank.with_errors(None if self.errors is None else self.errors[:, kept])

    def _fill(
        self, items: Sequence[str], model: ItemModel, groups: Sequence[str], name: str
    ) -> None:
        vars(self).update(items=tuple(map(str, items)), groups=tuple(map(str, groups)), name=name)
        if not 1 <= len(self) <= MAX_ITEMS:
            raise InputError(f"{name} has {len(self):,} items; a bank holds 1 to {MAX_ITEMS:,}.")
        names = pd.Index(self.items)
        if len(again := names[names.map(folded).duplicated()]):
            raise InputError(f"{name} lists {listed(again)} more than once. Keep one row an item.")
        if len(self.groups) not in (0, len(self)):
            raise InputError(f"{name} has {len(self)} items but {len(self.groups)} group labels.")
        checked = {key: self._checked(key, values) for key, values in model.parameters().items()}
        vars(self)["model"] = replace(model, **checked)

    def _checked(self, parameter: str, given: ArrayLike) -> Floats:
        values = np.array(given, float)
        if values.shape not in ((), (len(self),)):
            raise InputError(f"{self.name} has {len(self)} items but {values.size} of {parameter}.")
        values = values * np.ones(len(self))
        low, high = RANGES.get(parameter, (-np.inf, np.inf))
        if len(bad := np.flatnonzero(~((low <= values) & (values <= high)))):
            found = listed(f"{self.items[item]} has {values[item]:g}" for item in bad)
            raise InputError(
                f"{self.name}: {parameter} must be from {low:g} to {high:g}, but {found}. "
                "Correct or remove such items."
            )
        return values

    @property
    def a(self) -> Floats:
        return np.asarray(self.model.a)

    @property
    def b(self) -> Floats:
        return np.asarray(self.model.b)

    @property
    def c(self) -> Floats:
        return np.asarray(self.model.parameters().get("c", np.zeros(len(self))))

    @property
    def is_logistic(self) -> bool:
        """Whether these are 1PL, 2PL or 3PL items. A subclass of `Logistic` is another model."""
        return type(self.model) is Logistic

    def require_logistic(self, purpose: str) -> None:
        if not self.is_logistic:
            raise InputError(
                f"{purpose} needs 1PL, 2PL or 3PL items, and {self.name} has "
                f"{type(self.model).__name__} items."
            )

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

    def probability(self, theta: ArrayLike) -> Floats:
        """P(right | theta), with a last axis for the items."""
        return np.asarray(self.model.probability(np.asarray(theta, float)[..., None]))

    def information(self, theta: ArrayLike) -> Floats:
        """Fisher information at theta, with a last axis for the items."""
        return self.model.information(np.asarray(theta, float)[..., None])

    def coords(self) -> dict[str, Any]:
        """The items and their parameters, as coordinates of a result."""
        return {name: ("item", values) for name, values in self._columns().items()}

    def _columns(self) -> dict[str, NDArray[Any]]:
        columns = {"item": np.array(self.items, object)}
        for name, values in self.model.parameters().items():
            columns[name] = np.full(len(self), values)
        if not self.is_logistic:  # or the table would be read back as logistic items
            columns["item_model"] = np.full(len(self), type(self.model).__name__, object)
        elif not self.c.any():
            del columns["c"]
        if self.groups:
            columns["group"] = np.array(self.groups, object)
        return columns

    def to_frame(self, style: str = "chaincat") -> pd.DataFrame:
        """The bank as a table: ours, mirt's `a1,d,g,u`, or catR's `a,b,c,d`.

        Only ours has the content groups and any standard errors: R's packages take the other two as
        matrices of parameters.
        """
        style = style.lower()
        check_choice("style", style, ["chaincat", "mirt", "catr"])
        if style == "chaincat":
            errors = {} if self.errors is None else dict(zip(ERRORS, self.errors, strict=True))
            known = {name: sds for name, sds in errors.items() if not np.isnan(sds).all()}
            return pd.DataFrame(self._columns() | known)
        self.require_logistic(f"A table for {style}")
        table = pd.DataFrame({"item": self.items})
        if style == "mirt":
            return table.assign(a1=self.a, d=self.model.intercept, g=self.c, u=1.0)
        return table.assign(a=self.a, b=self.b, c=self.c, d=1.0)
