"""What is known of some items before their answers are seen, and those items in a PyMC model."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse
from scipy.special import logit

from ...data.bank import Bank
from ...data.errors import InputError
from ...data.text import places_among
from ...fitting.items.modal_fit import ItemBelief
from ...irt.items import ItemModel, Logistic
from ...irt.maths import Floats
from ...readers.banks.bank import BankSource, read_bank, read_item_draws
from .item_priors import ItemPriors, item_variables


class ItemKnowledge(NamedTuple):
    """A model's items are the bank's, and then the new ones."""

    bank: Bank | None
    draws: ItemModel | None  # of the bank's calibration, as (draw, item)
    new: tuple[str, ...] = ()
    new_model: str = "2pl"

    @property
    def kind(self) -> str:
        return "estimated" if self.bank is None else "fixed" if self.draws is None else "uncertain"

    @property
    def anchors(self) -> tuple[str, ...]:
        return self.bank.items if self.bank else ()

    @property
    def items(self) -> tuple[str, ...]:
        return (*self.anchors, *self.new)

    @property
    def has_guessing(self) -> bool:
        return self.new_model == "3pl" or bool(self.bank and not self.bank.model.is_linear)

    def without(self, items: Sequence[str]) -> Self:
        new = tuple(compress(self.new, places_among(items, self.new) < 0))
        if self.bank is None:
            return self._replace(new=new)
        kept = places_among(items, self.anchors) < 0
        draws = self.draws and self.draws[:, kept]
        return self._replace(bank=self.bank.select(kept), draws=draws, new=new)

    def freeing(self, anchors: Sequence[str]) -> Self:
        """With these anchors taken as new items."""
        return self.without(anchors)._replace(new=(*self.new, *anchors))

    def belief(self, with_bank_errors: bool = False) -> ItemBelief:
        """The same as a normal prior. A table's standard errors count only if asked for."""
        of_new = ItemBelief.vague(len(self.new), learns_guessing=self.new_model == "3pl")
        if (bank := self.bank) is None:
            return of_new
        mean = np.array([bank.a, bank.model.intercept])
        if self.draws is not None:
            root = _covariance_root(np.hstack([self.draws.a, self.draws.intercept]))
        elif with_bank_errors and bank.errors is not None:
            # intercept = -a b, so an error in a moves both.
            a_sd, b_sd = (sparse.diags_array(sd) for sd in np.nan_to_num(bank.errors[:2]))
            root = sparse.block_array([[a_sd, None], [-bank.b * a_sd, -bank.a * b_sd]])
        else:
            root = np.zeros((mean.size, 0))
        return ItemBelief(mean, sparse.csr_array(root), bank.c).followed_by(of_new)


def read_items(source: BankSource | None) -> ItemKnowledge:
    if source is None:
        return ItemKnowledge(None, None)
    return ItemKnowledge(read_bank(source), read_item_draws(source))


def add_items(known: ItemKnowledge, priors: ItemPriors, noise: Floats) -> Logistic:
    """Add `a`, `intercept`, `b` and any `c` to the model in context. `noise` is by item."""
    if known.bank is None:
        return item_variables(priors, noise, known.new_model)
    parts = [_from_draws(known.draws) if known.draws else known.bank.model.map(pytensor.shared)]
    if known.new:
        pm.modelcontext(None).add_coord("new_item", known.new)
        parts.append(item_variables(priors, noise[len(known.bank) :], known.new_model, "new_"))

    def joined(name: str) -> TensorVariable:
        values = [getattr(part, name) * pt.ones_like(part.a) for part in parts]
        return pm.Deterministic(name, pt.concatenate(values), dims="item")

    joined("intercept")
    return Logistic(joined("a"), joined("b"), joined("c") if known.has_guessing else 0.0)


def _covariance_root(draws: Floats) -> Floats:
    """R, where R R' is the covariance of these (draw, parameter). It has no column to spare."""
    _, singular_values, axes = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    sd = singular_values / np.sqrt(len(draws) - 1)
    return np.asarray(axes.T * sd)[:, sd > 1e-9]


def _from_draws(items: ItemModel) -> Logistic:
    """A calibration's posterior, as a joint normal on unbounded scales, is the prior here."""
    if not (items.a > 0).all():
        raise InputError(
            "Some draws of the slopes are not positive, so their uncertainty cannot be kept. "
            "Give read_bank(fit), which fixes the items."
        )
    unbounded = [np.log(items.a), items.intercept]
    guessing = items.parameters()["c"]
    if np.any(guessing):
        unbounded.append(logit(np.clip(guessing, 1e-9, None)))
    draws = np.hstack(unbounded)
    root = _covariance_root(draws)
    pm.modelcontext(None).add_coord("raw_axis", range(root.shape[1]))
    z = pm.Normal("raw_items", dims="raw_axis")
    flat = pytensor.shared(draws.mean(axis=0)) + pt.dot(pytensor.shared(root), z)
    rows = flat.reshape((len(unbounded), -1))
    slope = pt.exp(rows[0])
    return Logistic(slope, -rows[1] / slope, pt.sigmoid(rows[2]) if np.any(guessing) else 0.0)
