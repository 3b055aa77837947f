"""What is known of some items before their answers are seen, and those items in a PyMC model."""

from collections.abc import Sequence
from dataclasses import replace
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
from .item_priors import SHARED, ItemPriors, item_variables


class ItemKnowledge(NamedTuple):
    """A model's items are the bank's, and then the new ones."""

    bank: Bank | None
    draws: ItemModel | None  # of the bank's calibration, as (draw, item)
    new: tuple[str, ...] = ()
    new_model: str = "2pl"
    guessing_gain: float | None = None  # what the rule in guessing.py found, if it chose the model
    table_errors: Floats | None = None  # a root of their covariance, if they are to be kept
    misfit: Floats | None = None  # likewise, of how far the items lie off the bank for this class

    @property
    def kind(self) -> str:
        if self.bank is None:
            return "estimated"
        is_fixed = self.draws is None and self.table_errors is None and self.misfit is None
        return "fixed" if is_fixed else "uncertain"

    @property
    def anchors(self) -> tuple[str, ...]:
        return self.bank.items if self.bank else ()

    @property
    def items(self) -> tuple[str, ...]:
        return (*self.anchors, *self.new)

    @property
    def has_guessing(self) -> bool:
        return self._new_may_guess or bool(self.bank and not self.bank.model.is_linear)

    @property
    def _new_may_guess(self) -> bool:
        return self.new_model not in ("1pl", "2pl")

    @property
    def bank_shares_guessing(self) -> bool:
        """Whether the bank's items have one asymptote, which new ones can then share."""
        return bool(self.bank and self.bank.c.all() and np.ptp(self.bank.c) == 0)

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
        of_new = ItemBelief.vague(len(self.new), learns_guessing=self._new_may_guess)
        if (bank := self.bank) is None:
            return of_new
        if self.new_model == SHARED and self.bank_shares_guessing:
            of_new.guessing[:] = bank.c[0]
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
    old: ItemModel
    if known.draws:
        old = _from_draws(known.draws, known.misfit)
    elif known.kind == "uncertain":
        roots = [root for root in (known.table_errors, known.misfit) if root is not None]
        mean = np.concatenate([np.log(known.bank.a), known.bank.model.intercept])
        old = _jointly_normal(mean, np.hstack(roots), 2)
        old = replace(old, c=pytensor.shared(known.bank.c))
    else:
        old = known.bank.model.map(pytensor.shared)
    parts = [old]
    if known.new:
        pm.modelcontext(None).add_coord("new_item", known.new)
        shared = old.parameters()["c"][0] if known.bank_shares_guessing else None
        of_new = noise[len(known.bank) :]
        parts.append(item_variables(priors, of_new, known.new_model, "new_", shared))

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


def _from_draws(items: ItemModel, misfit: Floats | None) -> Logistic:
    """A calibration's posterior, as a joint normal on unbounded scales, is the prior here."""
    if not (items.a > 0).all():
        raise InputError(
            "Some draws of the slopes are not positive, so their uncertainty cannot be kept. "
            "Give read_bank(fit), which is a table of their means."
        )
    unbounded = [np.log(items.a), items.intercept]
    guessing = items.parameters()["c"]
    if np.any(guessing):
        unbounded.append(logit(np.clip(guessing, 1e-9, None)))
    draws = np.hstack(unbounded)
    root = _covariance_root(draws)
    if misfit is not None:
        root = np.hstack([root, np.pad(misfit, [(0, len(root) - len(misfit)), (0, 0)])])
    return _jointly_normal(draws.mean(axis=0), root, len(unbounded))


def _jointly_normal(mean: Floats, root: Floats, parameters: int) -> Logistic:
    """Items whose log slopes, intercepts and any logits of guessing are mean + root @ z."""
    pm.modelcontext(None).add_coord("raw_axis", range(root.shape[1]))
    z = pm.Normal("raw_items", dims="raw_axis")
    flat = pytensor.shared(mean) + pt.dot(pytensor.shared(root), z)
    rows = flat.reshape((parameters, -1))
    slope = pt.exp(rows[0])
    return Logistic(slope, -rows[1] / slope, pt.sigmoid(rows[2]) if parameters == 3 else 0.0)
