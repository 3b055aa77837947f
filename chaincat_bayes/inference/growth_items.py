"""The three ways in which a growth model can know its items."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.sparse.csgraph import connected_components
from scipy.special import logit

from ..data.attendance import Flags
from ..data.bank import Bank
from ..data.composition import Composition
from ..data.errors import InputError, listed
from ..data.log import Log
from ..irt.items import ItemModel, Logistic
from ..readers.bank import BankSource, read_bank, read_item_draws
from ..readers.responses import MAX_ITEMS
from .item_model import ItemPriors, item_variables, log_slope_noise
from .softplus import Softplus


class ItemKnowledge(NamedTuple):
    bank: Bank | None
    draws: ItemModel | None  # of a calibration, as (draw, item)

    @property
    def kind(self) -> str:
        return "estimated" if self.bank is None else "fixed" if self.draws is None else "uncertain"


def read_items(source: BankSource | None) -> ItemKnowledge:
    if source is None:
        return ItemKnowledge(None, None)
    return ItemKnowledge(read_bank(source), read_item_draws(source))


def check_linked(log: Log, students: Composition) -> None:
    """Refuse a log in which growth cannot be told from difficulty."""
    if len(log.items) > MAX_ITEMS:
        raise InputError(
            f"{log.name} has more than {MAX_ITEMS:,} items to estimate. Give a --bank."
        )
    items = np.arange(len(log.items))
    tests = zip(log.tests, log.answers, strict=True)
    if apart := _unconnected({name: np.isin(items, asked) for name, (asked, _) in tests}):
        raise InputError(
            f"{log.name}: no chain of shared items connects test {log.tests[0]} with {listed(apart)}, "
            "so growth cannot be told from a change in difficulty. Give a calibrated --bank, or "
            "use some items in more than one test (different students may answer them). "
            "An item must have the same name in each."
        )
    sittings = {}
    for cohort in students.compared:
        for name, (asked, _) in zip(log.tests, log.answers, strict=True):
            held = np.isin(items, asked[students.cohort == cohort])
            sittings[f"{students.cohorts[cohort]} at test {name}"] = held
    if students.by and (apart := _unconnected(sittings)):
        raise InputError(
            f"{log.name}: no chain of shared items connects {next(iter(sittings))} with "
            f"{listed(apart)}, so the cohorts' differences cannot be told from their items'. Give a "
            "calibrated --bank."
        )


def _unconnected(holds_item: Mapping[str, Flags]) -> list[str]:
    """The sets of items that no chain of shared items connects with the first. Empty ones aside."""
    sets = {name: holds for name, holds in holds_item.items() if holds.any()}
    holds = np.array(list(sets.values()), int)
    _, part = connected_components(holds @ holds.T)
    return list(compress(sets, part != part[0]))


def uncertain_items(
    log: Log, known: ItemKnowledge, priors: ItemPriors, learns_guessing: bool
) -> Logistic:
    """Add the items to the model in context: from a calibration's draws, or else from `priors`."""
    if known.draws is None:
        asked = log.stacked().asked
        answers = np.bincount(asked[asked >= 0], minlength=len(log.items))
        items = item_variables(priors, log_slope_noise(answers, 2 * log.counts.mean()))
        if not learns_guessing:
            return items
        # One for all the items, which may well be 0.
        shared = pm.Beta("guessing", 1, 4, default_transform=Softplus(0.03, share=True))
        return Logistic(items.a, items.b, pm.Deterministic("c", shared + 0 * items.a, dims="item"))

    if not (known.draws.a > 0).all():
        raise InputError(
            "Some draws of the slopes are not positive, so their uncertainty cannot be kept. "
            "Give read_bank(fit), which fixes the items."
        )
    # The calibration's posterior, as a joint normal on unbounded scales, is the prior here.
    unbounded = {"log_slope": np.log(known.draws.a), "intercept": known.draws.intercept}
    guessing = known.draws.parameters()["c"]
    if np.any(guessing):
        unbounded["logit_guessing"] = logit(np.clip(guessing, 1e-9, None))
    draws = np.hstack(list(unbounded.values()))
    _, singular_values, axes = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    covariance_root = pytensor.shared(axes.T * singular_values / np.sqrt(len(draws) - 1))
    pm.modelcontext(None).add_coord("raw_axis", range(len(singular_values)))
    z = pm.Normal("raw_items", dims="raw_axis")
    flat = pytensor.shared(draws.mean(axis=0)) + pt.dot(covariance_root, z)
    rows = flat.reshape((len(unbounded), -1))
    values = {name: rows[row] for row, name in enumerate(unbounded)}

    slope = pm.Deterministic("a", pt.exp(values["log_slope"]), dims="item")
    intercept = pm.Deterministic("intercept", values["intercept"], dims="item")
    difficulty = pm.Deterministic("b", -intercept / slope, dims="item")
    if "logit_guessing" not in values:
        return Logistic(slope, difficulty)
    guessing = pm.Deterministic("c", pt.sigmoid(values["logit_guessing"]), dims="item")
    return Logistic(slope, difficulty, guessing)
