"""The paper's chain with its sigmas unknown. models/chained.py is its textbook form."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ..adaptive.logged import Replay
from ..adaptive.priors import SD_RANGE, Chained
from ..data.bank import Bank
from ..data.log import Log
from ..kernels.tilt import fused_chain
from ..readers.bank import BankSource, read_bank
from ..readers.log import LogSource, read_log
from .fused import Fused
from .prior_set import PriorSet

SIGMAS = ("sigma", "first_sigma")


@dataclass(frozen=True)
class SigmaPriors(PriorSet):
    """Priors for the chain's two SDs, each an unnamed, positive PyMC distribution."""

    sigma: Any = field(default_factory=lambda: pm.LogNormal.dist(np.log(0.4), 0.7))
    first_sigma: Any = field(default_factory=lambda: pm.LogNormal.dist(np.log(0.8), 0.7))


def build_chain_model(
    log: LogSource, bank: BankSource, *, priors: SigmaPriors | None = None
) -> Any:
    """The `pm.Model` of theta[t] ~ N(EAP[t-1], sigma), theta[1] ~ N(0, first_sigma).

    Theta is integrated out, and every EAP is recomputed for each value of the sigmas.
    """
    bank, priors = read_bank(bank), priors or SigmaPriors()
    answers, items = read_log(log).on(bank).stacked(), np.stack([bank.a, bank.b, bank.c])
    with pm.Model() as model:
        sigmas = pt.stack([priors.variable(name) for name in SIGMAS])
        pm.Potential("responses", Fused(fused_chain)(sigmas, items, *answers)[0])
    return model


def sigma_on_grid(log: Log, bank: Bank, priors: SigmaPriors, draws: xr.Dataset) -> xr.DataArray:
    """The posterior's weights on a grid around the draws, by the scoring loop and not the sampler."""
    axes, log_prior = {}, []
    for name in SIGMAS:
        logs = np.log(draws[name].to_numpy())
        ends = np.clip(logs.mean() + np.array([-6, 5]) * logs.std(), *np.log(SD_RANGE))
        axes[name] = np.exp(np.linspace(ends[0], ends[1], 16))
        density = pm.logp(getattr(priors, name), axes[name]).eval(mode="FAST_COMPILE")
        log_prior.append(density + np.log(axes[name]))
    log_weight = np.add.outer(*log_prior) + [
        [
            Replay(log, bank, Chained(sigma, first)).predictions()[0].sum()
            for first in axes["first_sigma"]
        ]
        for sigma in axes["sigma"]
    ]
    weight = np.exp(log_weight - log_weight.max())
    return xr.DataArray(weight / weight.sum(), axes, SIGMAS)
