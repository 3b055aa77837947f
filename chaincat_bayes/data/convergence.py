"""Whether a posterior's draws can be trusted (Vehtari et al. 2021, Bayesian Analysis 16, 667)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

MAX_RHAT = 1.01
MIN_ESS = 400

type Diagnostics = Mapping[str, Any]  # as the attributes of a result's `sample_stats`


def diagnose(posterior: xr.Dataset, divergences: int) -> dict[str, Any]:
    """The worst R-hat and ESS of any parameter, whose they are, and the number of divergences."""
    import arviz_stats  # it takes seconds to load, and a bank from a table never needs it

    # An anchor is fixed, and has no diagnostics.
    varying = posterior.max(["chain", "draw"]) != posterior.min(["chain", "draw"])
    with np.errstate(invalid="ignore", divide="ignore"):
        measures = {
            "rhat": arviz_stats.rhat(posterior),
            "ess_bulk": arviz_stats.ess(posterior, method="bulk"),
            "ess_tail": arviz_stats.ess(posterior, method="tail", prob=(0.05, 0.95)),
        }
    found: dict[str, Any] = {"divergences": divergences}
    for measure, values in measures.items():
        sign = 1 if measure == "rhat" else -1  # a high R-hat is bad, and a low ESS
        badness = (sign * values).fillna(np.inf).where(varying, -np.inf).max()
        worst = max(badness, key=lambda variable: float(badness[variable]))
        found[measure] = sign * float(badness[worst])
        found[f"{measure}_of"] = worst
    return found


def faults(found: Diagnostics) -> list[str]:
    """What fails the checks, in words."""
    lines = [f"{found['divergences']} divergences"] if found["divergences"] else []
    if not found["rhat"] <= MAX_RHAT:
        lines.append(f"R-hat of {found['rhat_of']} is {found['rhat']:.3f}, above {MAX_RHAT}")
    for kind in ("bulk", "tail"):
        size = found[f"ess_{kind}"]
        if not size >= MIN_ESS:
            lines.append(f"{kind} ESS of {found[f'ess_{kind}_of']} is {size:.0f}, below {MIN_ESS}")
    return lines
