"""Results on disk: what they say of themselves, and writing them whole or not at all."""

import datetime
import functools
import json
import os
import platform
import secrets
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from .errors import InputError, check_count
from .files import FilePath, drafted, readable, without_folders, write_whole
from .hdf5_file import write_netcdf
from .text import guarded
from .upgrades import upgrade

FORMAT_VERSION = 1
_PACKAGE_VERSION = version("chaincat_bayes")
_FILE_SETTINGS = ("responses", "log", "bank", "anchor")

type Result = xr.Dataset | xr.DataTree


def settle_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that the result will record."""
    if seed is None:
        return secrets.randbelow(10**9)
    check_count("seed", seed, 0, 2**63 - 1)
    return int(seed)


def as_json(value: object) -> str:
    """JSON for settings. NumPy's types become plain ones, and any other object its description."""

    def plain(part: object) -> object:
        if isinstance(part, np.ndarray | np.generic | range):
            return np.asarray(part).tolist()
        return dict(part) if isinstance(part, Mapping) else repr(part)

    return json.dumps(value, default=plain)


@functools.cache
def _software() -> str:
    """The versions that a methods paragraph gives, as JSON."""
    libraries = {name: version(name) for name in ("PyMC", "nutpie", "NumPy", "Numba")}
    return json.dumps({"Python": platform.python_version()} | libraries)


def provenance(kind: str, settings: Mapping[str, Any], seed: int | None = None) -> dict[str, Any]:
    """A result's attributes. The settings are one JSON text, as netCDF holds no None or dict."""
    files = {name: without_folders(settings[name]) for name in _FILE_SETTINGS if settings.get(name)}
    return {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "package_version": _PACKAGE_VERSION,
        "software": _software(),
        "date": datetime.date.today().isoformat(),
        "settings": as_json({**settings, **files}),
    } | ({} if seed is None else {"seed": seed})


def settings(result: Result) -> dict[str, Any]:
    """The settings that a result was made with.

    Args:
        result: Any result of this package, fresh or loaded.

    Returns:
        Its options by name, with `notes` on what was read. The seed is `result.attrs["seed"]`.
    """
    return dict(json.loads(result.attrs["settings"]))


def is_netcdf(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike) and Path(source).suffix == ".nc"


def load(path: FilePath, *, groups: Sequence[str] | None = None) -> Result:
    """Read a saved result. One of an earlier release is given what today's reports need of it.

    Args:
        path: A `.nc` file from `save` or from a command.
        groups: Read only these groups of a tree.

    Returns:
        A tree if the result holds draws, and otherwise a Dataset.
    """
    try:
        with xr.open_datatree(readable(path, "a netCDF result"), engine="h5netcdf") as tree:
            if tree.attrs.get("format_version", 0) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {tree.attrs['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}. Upgrade chaincat_bayes."
                )
            unwanted = [name for name in tree.children if groups and name not in groups]
            has_groups = bool(tree.children)
            result = tree.drop_nodes(unwanted).load()
    except OSError:
        problem = "is not a netCDF result" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.") from None
    upgrade(result)
    return result if has_groups else result.to_dataset()


def is_personal(result: Result) -> bool:
    """Whether it holds anything by student."""
    groups = result.subtree if isinstance(result, xr.DataTree) else [result]
    return any("student" in group.dims for group in groups)


def save(result: Result, path: FilePath) -> None:
    """Write a result as netCDF, whole or not at all.

    Args:
        result: Any Dataset or tree.
        path: The file, usually ending in `.nc`. An earlier one is replaced. On Linux and macOS,
            only its owner can read one that holds anything by student.
    """
    with drafted(path, private=is_personal(result)) as draft:
        write_netcdf(result, draft)


def as_dataset(table: pd.DataFrame, dim: str) -> xr.Dataset:
    """A table as a Dataset that netCDF can hold, where missing text is empty."""

    def plain(column: pd.Series | pd.Index) -> ArrayLike:
        numeric = pd.api.types.is_numeric_dtype(column)
        return np.asarray(column) if numeric else np.asarray(column.fillna(""), object)

    return xr.Dataset(
        {name: (dim, plain(table[name])) for name in table}, {dim: plain(table.index)}
    )


def table_of(result: Any, *dims: str) -> pd.DataFrame:
    """A tidy table of a Dataset or a tree's group, with its dimensions as the first columns."""
    dataset = result.to_dataset() if isinstance(result, xr.DataTree) else result
    return dataset.reset_coords(drop=True).to_dataframe(list(dims) or None).reset_index()


def evenly_spread(draws: int, most: int) -> list[int]:
    """The indices of at most `most` of so many draws, evenly spaced."""
    count = min(draws, most)
    return [place * draws // count for place in range(count)]


def intervals_by_measure(
    draws: Mapping[str, ArrayLike], dims: tuple[str, ...], level: float
) -> xr.Dataset:
    """Means and central intervals, by `dims` and measure. The draws run along their first axis."""
    by_measure = np.stack(list(draws.values()), axis=-1)
    lower, upper = np.quantile(by_measure, [(1 - level) / 2, (1 + level) / 2], axis=0)
    ends = {"estimate": by_measure.mean(axis=0), "lower": lower, "upper": upper}
    variables = {name: ((*dims, "measure"), values) for name, values in ends.items()}
    return xr.Dataset(variables, {"measure": np.array(list(draws), object)})


def flattened(tables: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Tables by measure in one, for a result that is no tree. Each name starts with its table's."""
    renamed = (
        table.rename({name: f"{prefix}_{name}" for name in [*table, "measure"]})
        for prefix, table in tables.items()
    )
    return xr.merge(renamed)


def table_within(result: Result, name: str) -> xr.Dataset | None:
    """A tree's group, or a table that was `flattened`; None if the result lacks it."""
    if isinstance(result, xr.DataTree):
        return result[name].to_dataset() if name in result.children else None
    prefix = f"{name}_"
    own = [str(each) for each in result.variables if str(each).startswith(prefix)]
    return result[own].rename({each: each.removeprefix(prefix) for each in own}) if own else None


def write_csv(table: pd.DataFrame, path: FilePath, private: bool = False) -> None:
    """Write a table whose text stays text in a spreadsheet, and reads back unchanged.

    One with a column `student` or `key` is always private.
    """
    table = table.rename(columns=_guarded_if_text)
    for column in table.select_dtypes(["object", "str", "category"]):
        table[column] = table[column].astype("category").cat.rename_categories(_guarded_if_text)
    text = table.to_csv(index=False, float_format="%.8g", lineterminator="\n")
    # Without a byte-order mark, Excel reads anything beyond ASCII in the local code page.
    content = text.encode("ascii" if text.isascii() else "utf-8-sig")
    write_whole(path, content, private=private or "student" in table or "key" in table)


def _guarded_if_text(value: object) -> object:
    return guarded(value) if isinstance(value, str) else value
