"""Hidden folders for work in progress, and the locks that tell a live one from an abandoned one."""

import secrets
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

_PREFIX = ".chaincat-"
_NAME_BYTES = 8
_SECONDS_TO_LOCK = 60  # a folder this young may be one whose maker has yet to lock it


def _take_lock(file: Path, patience: float, held_by: ExitStack) -> None:
    """SQLite's lock works on every system, and ends with its process, however that ends."""
    connection = held_by.enter_context(closing(sqlite3.connect(file, patience)))
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("BEGIN EXCLUSIVE")


@contextmanager
def locked(file: Path, patience: float) -> Iterator[None]:
    """Keep out any other holder of this empty file, after waiting up to `patience` seconds for one."""
    with ExitStack() as stack:
        try:
            _take_lock(file, patience, stack)
        except sqlite3.DatabaseError as error:  # some network disks have no locks, and must serve
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise TimeoutError(f"Another program has locked {file}.") from None
        yield


def _is_abandoned(scratch: Path) -> bool:
    has_been_locked = (scratch / "files").exists()
    if not has_been_locked and time.time() - scratch.stat().st_mtime < _SECONDS_TO_LOCK:
        return False
    with ExitStack() as stack:
        try:
            _take_lock(scratch / "lock", 0, stack)
        except sqlite3.DatabaseError:
            return False
    return True


def remove_abandoned(parent: Path) -> None:
    """Delete the scratch folders that killed programs left in this one."""
    for scratch in parent.glob(_PREFIX + "[0-9a-f]" * 2 * _NAME_BYTES):
        with suppress(OSError):  # it is another user's, or another program has just removed it
            if _is_abandoned(scratch):
                shutil.rmtree(scratch)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """An empty folder inside `parent`, which is gone when the block ends."""
    remove_abandoned(parent)
    scratch = parent / f"{_PREFIX}{secrets.token_hex(_NAME_BYTES)}"
    scratch.mkdir()
    try:
        with locked(scratch / "lock", 0):
            (scratch / "files").mkdir()
            yield scratch / "files"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
