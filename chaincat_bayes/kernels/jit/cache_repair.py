"""A power cut can leave a file of Numba's cache empty or cut short, and Numba fails on reading it."""

import functools
import os
import pickle
from contextlib import suppress
from pathlib import Path


@functools.cache
def discard_broken_files(folder: str) -> None:
    """What they held is then compiled again. A whole file ends as every pickle does."""
    for path in Path(folder).glob("*.nb[ic]"):
        with suppress(OSError):
            with path.open("rb", buffering=0) as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
                is_whole = file.read() == pickle.STOP
            if not is_whole:
                path.unlink()
