"""The hierarchical model with students summed out. models/hierarchical.py is its textbook form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from threadpoolctl import threadpool_limits

from ..adaptive.hierarchical import Hierarchical
from ..data.errors import InputError
from ..data.log import Log
from ..kernels.compiling import Floats
from ..kernels.growth import Lattice, fused_growth
from ..readers.bank import BankSource
from ..readers.log import LogSource, read_log
from .density import Density
from .fused import Fused
from .growth_items import ItemKnowledge, check_linked, item_rows, read_items
from .item_model import ItemPriors, partly_centred
from .lattice import fitted_lattice, open_lattice
from .students import parameter_draws
from .whitening import whiten_in_place


@dataclass(frozen=True)
class Growth:
    """A log, what is known of its items, and the priors."""

    log: Log
    known: ItemKnowledge
    prior: Hierarchical
    item_priors: ItemPriors

    def model(self, lattice: Lattice) -> Any:
        coords = {"test": self.log.test_labels, "item": self.log.items}
        with pm.Model(coords=coords) as model:
            if self.known.bank is None:  # the first test anchors the scale
                start, spread = (
                    pt.constant(0.0, dtype=float),
                    pm.Deterministic("spread", pt.ones(())),
                )
            else:
                start = pm.Normal("raw_start", self.prior.mean, self.prior.mean_sd)
                spread = _log_normal("spread", *self.prior.spread_prior)
            step = _log_normal("step", *self.prior.step_prior)
            curve = pm.Deterministic("curve", start + self._rise(), dims="test")
            items = item_rows(self.log, self.known, self.item_priors)
            parameters = pt.concatenate([curve, pt.stack([spread, step]), items.ravel()])
            items_free = np.array([int(self.known.kind != "fixed")])
            pm.Potential("responses", Fused(fused_growth)(parameters, items_free, *lattice)[0])
        return model

    def _rise(self) -> Any:
        """The curve less its start, with the drift summed out of the rises and recovered after."""
        wiggle = _log_normal("wiggle", *self.prior.wiggle_prior)
        drift_sd = self.prior.drift_sd_in_hindsight(len(self.log.tests))
        break_variance = self.log.timeline.break_sd**2
        # Cov(rises) = wiggle^2 I + drift_sd^2 11' + diag(break_variance). The last two terms are
        # fixed, so along their eigenvectors the rises are independent whatever the wiggle.
        variances, axes = np.linalg.eigh(drift_sd**2 + np.diag(break_variance))
        sd = pt.sqrt(wiggle**2 + pytensor.shared(np.maximum(variances, 0)))
        noise = np.sqrt(5 / np.median(np.maximum(self.log.counts.sum(axis=0), 1)))
        along_axes = partly_centred("raw_rises", sd, noise, shape=sd.shape)
        rises = pt.dot(pytensor.shared(axes), along_axes)

        # Given the rises, the drift is the mean of a normal sample under a normal prior.
        weights = 1 / (wiggle**2 + pytensor.shared(break_variance))
        precision = weights.sum() + pytensor.shared(np.float64(drift_sd**-2))
        drift_mean = (weights * rises).sum() / precision
        pm.Deterministic("drift", drift_mean + pm.Normal("raw_drift") / pt.sqrt(precision))
        return pt.concatenate([pt.zeros(1), pt.cumsum(rises)])

    def points(self, posterior: xr.Dataset) -> Floats:
        """Draws as the kernel's parameter vectors, (chain, draw, parameter)."""
        scales = [posterior[name].to_numpy()[..., None] for name in ("spread", "step")]
        shape, bank = scales[0].shape[:2], self.known.bank
        if "a" in posterior or bank is None:
            items = parameter_draws(posterior).reshape(*shape, -1)
        else:
            items = np.tile(bank.parameters().ravel(), (*shape, 1))
        return np.concatenate([posterior["curve"].to_numpy(), *scales, items], axis=-1)

    def wide_lattice(self, spacing: float) -> Lattice:
        return open_lattice(self.log, 0.0 if self.known.bank is None else self.prior.mean, spacing)

    def pilot_lattice(self) -> Lattice:
        """A lattice that fits the Laplace approximation, which is found on a coarse and wide one."""
        wide = self.wide_lattice(0.15)
        density = Density(self.model(wide), dense=True)
        with threadpool_limits(1):
            whiten_in_place(density)
        around = np.random.default_rng(0).normal(0, 1.3, (1, 24, len(density.shift)))
        return fitted_lattice(self.log, wide, self.points(density.posterior(around))[0])


def _log_normal(name: str, median: float, log_sd: float) -> Any:
    return pm.LogNormal(name, np.log(median), log_sd)


def read_growth(
    log: Log, bank: BankSource | None, prior: Hierarchical | None, item_priors: ItemPriors | None
) -> Growth:
    known = read_items(log.bank if bank is None else bank)
    if not isinstance(prior, Hierarchical | None):
        raise InputError("The growth model's priors are given as prior=Hierarchical(...).")
    if item_priors and known.bank:
        raise InputError("Item priors are for a log with no bank. Leave one of them out.")
    if log.counts.any(axis=0).sum() < 2:
        raise InputError(f"{log.name} has answers to fewer than two tests, so no growth to follow.")
    log = log.as_sat()
    if known.bank is None:
        check_linked(log)
    numbered = log if known.bank is None else log.on(known.bank)
    return Growth(numbered, known, prior or Hierarchical(), item_priors or ItemPriors())


def build_growth_model(
    log: LogSource,
    bank: BankSource | None = None,
    *,
    prior: Hierarchical | None = None,
    item_priors: ItemPriors | None = None,
) -> Any:
    """The `pm.Model` of the class's curve, spread and step, with every student's path summed out."""
    growth = read_growth(read_log(log), bank, prior, item_priors)
    return growth.model(growth.pilot_lattice())
