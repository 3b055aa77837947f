"""Connections to SQLite, and its failures in the user's words."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..data.errors import BusyError, DamagedError, InputError, StorageError
from ..data.files import FilePath, sqlite_address
from ..data.scratch import scratch_folder

_NO_ROOM_TO_SHARE = (sqlite3.SQLITE_IOERR_SHMOPEN, sqlite3.SQLITE_IOERR_SHMSIZE)


def connect(path: Path, access: str, patience: float) -> sqlite3.Connection:
    """`access` is the query of SQLite's address, and `patience` the seconds to wait for a lock."""
    try:
        return _connect(path, access, patience, "NORMAL")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode not in _NO_ROOM_TO_SHARE:
            raise
    # A connection that shares the file with no other needs no -shm file, so a full disk can be read.
    return _connect(path, access, patience, "EXCLUSIVE")


def _connect(path: Path, access: str, patience: float, locking: str) -> sqlite3.Connection:
    address = f"{sqlite_address(path)}?{access}"
    connection = sqlite3.connect(address, uri=True, isolation_level=None, timeout=patience)
    try:
        connection.execute(f"PRAGMA locking_mode = {locking}")
        connection.execute("PRAGMA fullfsync = ON")  # macOS's fsync stops at the drive's cache
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA wal_autocheckpoint = 0")  # `CourseFile` does it, under the lock
        connection.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        connection.close()
        raise
    return connection


def pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


@contextmanager
def transaction(connection: sqlite3.Connection, kind: str) -> Iterator[None]:
    connection.execute(f"BEGIN {kind}")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        connection.rollback()


def side_files(path: Path) -> list[Path]:
    """What SQLite keeps beside a file that is in use: its write-ahead log, and that log's index."""
    return [Path(f"{path}-wal"), Path(f"{path}-shm")]


@contextmanager
def new_database(name: FilePath) -> Iterator[sqlite3.Connection]:
    """A private file that gets its name only when the block has ended, and that replaces nothing."""
    path = Path(name).absolute()
    try:
        _check_is_free(path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(path.parent.resolve()) as scratch:
            draft = scratch / "draft"
            draft.touch(mode=0o600)
            with explained(os.fspath(name)), closing(connect(draft, "mode=rw", 0)) as connection:
                yield connection
                # Closing would do this too, but would keep quiet about a full disk.
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            _check_is_free(path, name)
            draft.rename(path)
    except OSError as error:
        raise InputError(f"Cannot make {name}: {error.strerror}. Choose another name.") from None


def _check_is_free(path: Path, name: FilePath) -> None:
    if path.is_dir():
        raise InputError(f"{name} is a folder. Give the name of a new file.")
    if os.path.lexists(path):
        raise InputError(f"Cannot make {name}: File exists. Choose another name.")
    log, _ = side_files(path)
    if log.exists() and log.stat().st_size:
        raise InputError(
            f"Cannot make {name}: {log.name}, from an earlier course of that name, would be mixed "
            "into it. Move that file to where its course is now, or choose another name."
        )


def damaged(name: str, sign: object) -> DamagedError:
    return DamagedError(
        f"{name} is damaged ({sign}). Use a sound backup: `chaincat course restore` puts one in a "
        "course's place."
    )


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Put the failures of a disk or a lock in the user's words."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # faults of this code, not of the file
    except sqlite3.DatabaseError as error:
        # Python's own complaint, of text that is not UTF-8, has no code.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise BusyError(
                f"Another program has locked {name}. Close that program, and try again."
            ) from None
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise damaged(name, error) from None
        raise StorageError(
            f"Cannot use {name}: {error}. Check that its disk has room, and that it is writable, "
            "as are any files beside it that end in -wal and -shm."
        ) from None
