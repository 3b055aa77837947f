"""Whether a posterior's draws can be trusted (Vehtari et al. 2021, Bayesian Analysis 16, 667)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from .mixing import mixing

MAX_RHAT = 1.01
MIN_ESS = 400
_AT_ONCE = 100_000  # numbers, which a core's cache holds

type Diagnostics = Mapping[Any, Any]  # as the attributes of a result's `sample_stats`


def diagnose(posterior: xr.Dataset, divergences: int) -> dict[str, Any]:
    """The worst R-hat and ESS of any parameter, whose they are, and the number of divergences."""
    names = []
    blocks = []
    for name, variable in posterior.items():
        by_parameter = variable.transpose(..., "chain", "draw").to_numpy()
        by_parameter = by_parameter.reshape(-1, *by_parameter.shape[-2:])
        varying = by_parameter[np.ptp(by_parameter, axis=(1, 2)) != 0]  # an anchor is fixed
        names += [str(name)] * len(varying)
        blocks.append(varying)
    draws = np.concatenate(blocks, dtype=float)
    parts = [
        mixing(part) for part in np.array_split(draws, draws.size // _AT_ONCE + 1) if len(part)
    ]
    found: dict[str, Any] = {"divergences": divergences}
    for measure, sign in {"rhat": 1, "ess_bulk": -1, "ess_tail": -1}.items():
        # A high R-hat is bad, and a low ESS. Draws that never moved are as bad as can be.
        values = np.concatenate([part[measure] for part in parts] or [np.full(1, np.nan)])
        badness = np.where(np.isnan(values), np.inf, sign * values)
        found[measure] = sign * float(badness.max())
        found[f"{measure}_of"] = names[badness.argmax()] if names else "every parameter"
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
