"""A calibration's items alone: a bank that can be passed on, as it says nothing of any student."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...data.errors import InputError
from ...data.results import is_netcdf, load, provenance, settings
from ...irt.partial_credit import THRESHOLD_MODELS
from ...readers.banks.posterior import thresholds_name, unthinned

_PARAMETERS = ("a", "b", "c", "intercept", *map(thresholds_name, THRESHOLD_MODELS.values()))
_SETTINGS = ("model", "priors", "level", "synthetic_bank")


def item_posterior(fit: xr.DataTree) -> xr.DataTree:
    """The items of a calibration, with nothing about any student. `calibrate` writes it as `bank.nc`.

    Args:
        fit: A result of `calibrate`, fresh or loaded.

    Returns:
        A tree that serves wherever the calibration does as a bank. `posterior` has the items' draws,
        `bank` their summary, and `items` says which were left out. `fitted_to` has the number of
        students and one checksum of all their answers, so that those are not counted twice.
    """
    if not isinstance(fit, xr.DataTree) or fit.attrs.get("kind") != "calibration":
        raise InputError("item_posterior takes a result of calibrate.")
    if "bank" not in fit.children:
        raise InputError("For a model of your own, pass on read_bank(fit).to_frame().")
    bank = fit["bank"].to_dataset()
    posterior = unthinned(fit)
    parameters = [name for name in _PARAMETERS if name in posterior]
    used = {name: value for name, value in settings(fit).items() if name in _SETTINGS}
    groups = {
        "/": xr.Dataset(attrs=provenance("bank", used, fit.attrs["seed"])),
        "posterior": posterior[parameters].sel(item=bank["item"]).drop_attrs(),
        "bank": bank,
        "items": fit["items"].to_dataset()[["in_bank"]],
    }
    if len(fingerprints := _fingerprints_in(fit)):
        checksum = _checksum(fingerprints.sum())
        groups["fitted_to"] = xr.Dataset({"rows": len(fingerprints), "checksum": checksum})
    return xr.DataTree.from_dict(groups)


def _checksum(total: np.integer) -> str:
    """Of a sum of fingerprints. The sums themselves of two banks could differ by one student's."""
    return hashlib.sha256(str(total).encode()).hexdigest()


def _fitted_to(source: object) -> xr.Dataset:
    tree = load(source, groups=["fitted_to"]) if is_netcdf(source) else source
    if isinstance(tree, xr.DataTree) and "fitted_to" in tree.children:
        return tree["fitted_to"].to_dataset()
    return xr.Dataset()


def _fingerprints_in(source: object) -> NDArray[np.uint64]:
    """One for each student whom a whole calibration was fitted to. Anything else has none."""
    return np.asarray(_fitted_to(source).get("fingerprint", ()), np.uint64)


def was_fitted_to(anchor: object, fingerprints: NDArray[np.uint64]) -> bool:
    """Whether these students and the anchors' own overlap, by over half of the smaller group."""
    earlier = _fitted_to(anchor)
    used = _fingerprints_in(anchor)
    if "checksum" in earlier:
        rows = int(earlier["rows"])
        checksum = str(earlier["checksum"].item())
        # The checksum is that of a sum, so it finds the old students in any unbroken run of the rows.
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(fingerprints)])
        if checksum in map(_checksum, totals[rows:] - totals[:-rows]):
            return True
        used = _fingerprints_beside(anchor, checksum)
    return bool(np.isin(fingerprints, used).sum() > min(len(used), len(fingerprints)) / 2)


def _fingerprints_beside(anchor: object, checksum: str) -> NDArray[np.uint64]:
    """Those of the whole calibration, if that still lies beside its bank.nc."""
    if is_netcdf(anchor):
        with suppress(InputError):
            found = _fingerprints_in(Path(anchor).with_name("calibration.nc"))
            if _checksum(found.sum()) == checksum:
                return found
    return np.empty(0, np.uint64)
