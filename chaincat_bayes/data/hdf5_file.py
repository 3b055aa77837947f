"""Write netCDF straight to disk, though HDF5 crashes the process if one of its writes fails."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import xarray as xr


class _Unfailing(io.RawIOBase):
    """A file that notes a `failure`, such as a full disk, and goes on in memory."""

    def __init__(self, file: io.FileIO) -> None:
        self._file: io.FileIO | io.BytesIO = file
        self.failure: OSError | None = None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer) or 0

    def write(self, content: Any) -> int:
        rest = memoryview(content)
        while rest:
            rest = rest[self._change(lambda file, rest=rest: file.write(rest)) :]
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        return self._change(lambda file: file.truncate(size))

    def _change(self, change: Callable[..., int]) -> int:
        try:
            return change(self._file)
        except OSError as error:
            self.failure = error
            place = self._file.tell()
            self._file.seek(0)
            self._file = io.BytesIO(self._file.read())
            self._file.seek(place)
            return change(self._file)


def write_netcdf(result: xr.Dataset | xr.DataTree, path: Path) -> None:
    """To an empty file. A failure or Ctrl-C is raised only when HDF5 has closed it."""

    def write() -> None:
        with path.open("r+b", buffering=0) as on_disk:
            file = _Unfailing(on_disk)
            result.to_netcdf(file, engine="h5netcdf")
        if file.failure:
            raise file.failure

    with ThreadPoolExecutor(1) as pool:  # Ctrl-C reaches only the main thread
        pool.submit(write).result()
