"""Results on disk: what they say of themselves, and writing them whole or not at all."""

import json
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .errors import InputError, check_count
from .text import guarded

FORMAT_VERSION = 1
_PACKAGE_VERSION = version("chaincat_bayes")

type Result = xr.Dataset | xr.DataTree


def settle_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one that the result will record."""
    if seed is None:
        return secrets.randbelow(10**9)
    check_count("seed", seed, 0, 2**63 - 1)
    return int(seed)


def provenance(kind: str, settings: Mapping[str, Any], seed: int | None = None) -> dict[str, Any]:
    """A result's attributes. The settings are one JSON text, as netCDF holds no None or dict."""
    return {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "package_version": _PACKAGE_VERSION,
        "settings": json.dumps(settings, default=lambda value: np.asarray(value).tolist()),
    } | ({} if seed is None else {"seed": seed})


def settings(result: Result) -> dict[str, Any]:
    """The settings that a result was made with."""
    return dict(json.loads(result.attrs["settings"]))


def load(path: str | os.PathLike[str], *, groups: Sequence[str] | None = None) -> Result:
    """Read a saved result: a tree if it holds draws, else a Dataset. `groups` reads only those."""
    try:
        with xr.open_datatree(Path(path), engine="h5netcdf") as tree:
            if tree.attrs.get("format_version", 0) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {tree.attrs['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}. Upgrade chaincat_bayes."
                )
            if not tree.children:
                return tree.to_dataset().load()
            unwanted = [name for name in tree.children if groups and name not in groups]
            return tree.drop_nodes(unwanted).load()
    except OSError:
        problem = "is not a netCDF result" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {problem}. Check the path.") from None


def save(result: Result, path: str | os.PathLike[str]) -> None:
    result.to_netcdf(Path(path), engine="h5netcdf")


def as_dataset(table: pd.DataFrame, dim: str) -> xr.Dataset:
    """A table as a Dataset that netCDF can hold, where missing text is empty."""

    def plain(column: Any) -> Any:
        numeric = pd.api.types.is_numeric_dtype(column)
        return column.to_numpy() if numeric else column.fillna("").to_numpy(object)

    return xr.Dataset(
        {name: (dim, plain(table[name])) for name in table}, {dim: plain(table.index)}
    )


def table_of(result: Any, *dims: str) -> pd.DataFrame:
    """A tidy table of a Dataset or a tree's group, with its dimensions as the first columns."""
    dataset = result.to_dataset() if isinstance(result, xr.DataTree) else result
    return dataset.reset_coords(drop=True).to_dataframe(list(dims) or None).reset_index()


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table whose text stays text in a spreadsheet, and reads back unchanged."""
    table = table.copy()
    for column in table.select_dtypes(["object", "str", "category"]):
        text = table[column].astype("category")
        table[column] = text.cat.rename_categories(
            lambda v: guarded(v) if isinstance(v, str) else v
        )
    table.to_csv(path, index=False, float_format="%.8g", lineterminator="\n")


@contextmanager
def output_folder(folder: Path, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` if the block ends without an error."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    read = [Path(str(name)) for name in inputs if name is not None and os.path.isfile(str(name))]
    try:
        with tempfile.TemporaryDirectory(prefix=".chaincat-", dir=existing) as scratch:
            yield Path(scratch)
            moves = {file: folder / file.name for file in Path(scratch).iterdir()}
            for target in filter(Path.exists, moves.values()):
                if target.is_dir() or any(map(target.samefile, read)):
                    raise InputError(
                        f"Writing {target} would replace an input or a folder. Choose another -o."
                    )
            folder.mkdir(parents=True, exist_ok=True)
            for file, target in moves.items():
                file.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Choose another folder with -o."
        ) from None
