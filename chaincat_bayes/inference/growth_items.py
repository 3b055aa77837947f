"""The three ways in which a growth model can know its items."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from scipy.sparse.csgraph import connected_components
from scipy.special import logit

from ..data.bank import Bank
from ..data.errors import InputError, listed
from ..data.log import Log
from ..readers.bank import BankSource, read_bank, read_item_draws
from .item_model import ItemPriors, item_parameters, log_slope_noise


class ItemKnowledge(NamedTuple):
    bank: Bank | None
    draws: xr.Dataset | None  # of a calibration

    @property
    def kind(self) -> str:
        return "estimated" if self.bank is None else "fixed" if self.draws is None else "uncertain"


def read_items(source: BankSource | None) -> ItemKnowledge:
    if source is None:
        return ItemKnowledge(None, None)
    return ItemKnowledge(read_bank(source), read_item_draws(source))


def check_linked(log: Log) -> None:
    """Refuse a log in which growth cannot be told from difficulty."""
    if len(log.items) > MAX_ITEMS:
        raise InputError(
            f"{log.name} has more than {MAX_ITEMS:,} items to estimate. Give a --bank."
        )
    holds = np.array([np.isin(np.arange(len(log.items)), test.asked) for test in log.answers], int)
    _, part = connected_components(holds @ holds.T)
    apart = [name for k, name in enumerate(log.tests) if part[k] != part[0] and holds[k].any()]
    if apart:
        raise InputError(
            f"{log.name}: no chain of shared items connects test {log.tests[0]} with {listed(apart)}, "
            "so growth cannot be told from a change in difficulty. Give a calibrated --bank, or "
            "use some items in more than one test (different students may answer them)."
        )


def item_rows(log: Log, known: ItemKnowledge, priors: ItemPriors) -> Any:
    """Rows of slopes, intercepts and guessing, adding to the model in context any that are unknown."""
    if known.bank is None:
        asked = log.stacked().asked
        answers = np.bincount(asked[asked >= 0], minlength=len(log.items))
        return item_parameters(priors, log_slope_noise(answers, 2 * log.counts.mean()))
    if known.draws is None:
        return pytensor.shared(known.bank.parameters())
    # The calibration's posterior, as a joint normal on unbounded scales, is the prior here.
    unbounded = [np.log(known.draws["a"]), known.draws["intercept"]]
    unbounded += [logit(known.draws["c"])] if "c" in known.draws else []
    draws = np.hstack([np.reshape(np.asarray(x), (-1, len(known.bank))) for x in unbounded])
    _, spreads, axes = np.linalg.svd(draws - draws.mean(axis=0), full_matrices=False)
    root = pytensor.shared(axes.T * spreads / np.sqrt(len(draws) - 1))
    shifts = pt.dot(root, pm.Normal("raw_items", shape=root.shape[1]))
    rows = (pytensor.shared(draws.mean(axis=0)) + shifts).reshape((len(unbounded), -1))
    slope = pm.Deterministic("a", pt.exp(rows[0]), dims="item")
    intercept = pm.Deterministic("intercept", rows[1], dims="item")
    pm.Deterministic("b", -intercept / slope, dims="item")
    if "c" not in known.draws:
        return pt.stack([slope, intercept, pt.zeros_like(slope)])
    return pt.stack([slope, intercept, pm.Deterministic("c", pt.sigmoid(rows[2]), dims="item")])
