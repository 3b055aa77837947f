"""The hierarchical model with students summed out. models/hierarchical.py is its textbook form."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable
from threadpoolctl import threadpool_limits

from ..adaptive.hierarchical import Hierarchical
from ..data.errors import InputError
from ..data.log import Log
from ..irt.growth import Walk
from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats, Ints
from ..kernels.growth import Lattice
from ..readers.bank import BankSource
from ..readers.log import LogSource, read_log
from ..readers.posterior import item_draws
from .density import Density
from .fused import log_likelihood_by_student
from .growth_items import ItemKnowledge, check_linked, read_items, uncertain_items
from .item_model import ItemPriors, partly_centred
from .lattice import GrowthDraw, fitted_lattice, open_lattice, outcomes_of
from .observed import Likelihood, observe_log
from .whitening import whiten_in_place


@dataclass(frozen=True, eq=False)
class _GrowthLikelihood(Likelihood):
    """Its parameters are the curve, spread and step; then a, b and c, unless the items are fixed."""

    asked: Ints
    lattice: Lattice
    fixed_items: ItemModel | None

    def log_likelihood(self, marks: Ints, *parameters: TensorVariable) -> TensorVariable:
        curve, spread, step, *items = parameters
        lattice = self.lattice._replace(outcomes=outcomes_of(self.asked, marks))
        if self.fixed_items:
            table = pytensor.shared(self.fixed_items.table(lattice.nodes))
        else:
            table = Logistic(*items).table(pytensor.shared(lattice.nodes))
        items_free = int(self.fixed_items is None)
        data = [items_free, *lattice]
        return log_likelihood_by_student("growth", [curve, spread, step, table], data)

    def draw(self, random: np.random.Generator, *parameters: Floats) -> Ints:
        curve, spread, step, *items = parameters
        walk = Walk(curve, float(spread), float(step))
        theta = walk.draw_paths(random, len(self.asked), self.lattice.gaps)
        model = self.fixed_items or Logistic(*items)
        return model[self.asked].draw_marks(random, theta[..., None])


@dataclass(frozen=True)
class Growth:
    """A log, what is known of its items, and the priors."""

    log: Log
    known: ItemKnowledge
    prior: Hierarchical
    item_priors: ItemPriors

    @property
    def fixed_items(self) -> ItemModel | None:
        return self.known.bank.model if self.known.bank and not self.known.draws else None

    @property
    def drift_sd(self) -> float:
        return self.prior.drift_sd_in_hindsight(len(self.log.tests))

    def model(self, lattice: Lattice) -> pm.Model:
        coords = {"test": self.log.test_labels, "item": self.log.items}
        with pm.Model(coords=coords) as model:
            if self.known.bank is None:  # the first test anchors the scale
                start = pt.constant(0.0, dtype=float)
                spread = pm.Deterministic("spread", pt.ones(()))
            else:
                start = pm.Normal("start", self.prior.mean, self.prior.mean_sd)
                spread = _log_normal("spread", *self.prior.spread_prior)
            step = _log_normal("step", *self.prior.step_prior)
            curve = pm.Deterministic("curve", start + self._rise(), dims="test")
            parameters = [curve, spread, step]
            if self.fixed_items is None:
                items = uncertain_items(self.log, self.known, self.item_priors)
                parameters += items.parameters().values()
            likelihood = _GrowthLikelihood(self.log.stacked().asked, lattice, self.fixed_items)
            observe_log(self.log, likelihood, parameters)
        return model

    def _rise(self) -> TensorVariable:
        """The curve less its start, with the drift summed out of the rises and recovered after."""
        wiggle = _log_normal("wiggle", *self.prior.wiggle_prior)
        drift_sd = self.drift_sd
        break_variance = self.log.timeline.break_sd**2
        # Cov(rises) = wiggle^2 I + drift_sd^2 11' + diag(break_variance). The last two terms are
        # fixed, so along their eigenvectors the rises are independent whatever the wiggle.
        variances, axes = np.linalg.eigh(drift_sd**2 + np.diag(break_variance))
        sd = pt.sqrt(wiggle**2 + pm.Data("raw_rises_variance", np.maximum(variances, 0)))
        # A rough standard error of a rise: two means of n answers, each of information 0.4.
        noise = np.sqrt(5 / np.median(np.maximum(self.log.counts.sum(axis=0), 1)))
        along_axes = partly_centred("raw_rises", sd, noise, shape=sd.shape)
        rises = pt.dot(pytensor.shared(axes), along_axes)

        # Given the rises, the drift is the mean of a normal sample under a normal prior.
        weights = 1 / (wiggle**2 + pytensor.shared(break_variance))
        precision = weights.sum() + pytensor.shared(np.float64(drift_sd**-2))
        drift_mean = (weights * rises).sum() / precision
        pm.Deterministic("drift", drift_mean + pm.Normal("raw_drift") / pt.sqrt(precision))
        return pt.concatenate([pt.zeros(1), pt.cumsum(rises)])

    def draws(self, posterior: xr.Dataset, about: int | None = None) -> list[GrowthDraw]:
        """All the draws, one chain after another; or about so many, evenly spread."""
        curve = posterior["curve"].to_numpy().reshape(-1, len(self.log.tests))
        spread = posterior["spread"].to_numpy().ravel()
        step = posterior["step"].to_numpy().ravel()
        items = self.fixed_items or item_draws(posterior)
        stride = max(len(curve) // about, 1) if about else 1
        return [
            GrowthDraw(
                Walk(curve[k], float(spread[k]), float(step[k])), self.fixed_items or items[k]
            )
            for k in range(0, len(curve), stride)
        ]

    def wide_lattice(self, spacing: float) -> Lattice:
        return open_lattice(self.log, 0.0 if self.known.bank is None else self.prior.mean, spacing)

    def pilot_lattice(self) -> Lattice:
        """A lattice that fits the Laplace approximation, which is found on a coarse and wide one."""
        wide = self.wide_lattice(0.15)
        density = Density(self.model(wide), dense=True)
        with threadpool_limits(1):
            whiten_in_place(density)
        around = np.random.default_rng(0).normal(0, 1.3, (1, 24, len(density.shift)))
        return fitted_lattice(self.log, wide, self.draws(density.groups(around)["posterior"]))


def _log_normal(name: str, median: float, log_sd: float) -> TensorVariable:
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
) -> pm.Model:
    """The PyMC model that `track` samples, with every student's path integrated out.

    Args:
        log, bank, prior, item_priors: As for `track`.

    Returns:
        A model of the `curve`, `spread`, `step`, `wiggle` and `drift` of `Hierarchical`, and of any
        unknown items. The observed `responses` are by student, test and position, where -1 is no
        answer. Their log likelihood is by student. Their predictive draws are of new students, who
        are asked the same items. Paths are summed over windows that suit this log's posterior, so
        far from it the log likelihood is too low.
    """
    growth = read_growth(read_log(log), bank, prior, item_priors)
    return growth.model(growth.pilot_lattice())
