"""A file for HDF5 to write, which crashes the process if a write fails, as on a full disk."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class _Unfailing(io.RawIOBase):
    """After a `failure` it goes on in memory."""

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


@contextmanager
def open_for_hdf5(path: Path) -> Iterator[io.RawIOBase]:
    """A failed write is raised only at the end, when HDF5 has closed the file."""
    with path.open("r+b", buffering=0) as on_disk:
        file = _Unfailing(on_disk)
        yield file
    if file.failure:
        raise file.failure
