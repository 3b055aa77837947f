"""The gate that every file passes, other than a course's: to be read, or written whole.

Only SQLite may open a course file. When a process closes a file by any other means, POSIX drops all
its locks on that file, and two writers can then corrupt it (sqlite.org/howtocorrupt.html, 2.2).
"""

import os
import re
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from .errors import InputError, WriteError

type FilePath = str | os.PathLike[str]


def is_database(source: object) -> bool:
    """Whether this is the path of an SQLite file. SQLite itself is asked, and takes no lock."""
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):
        return False
    address = f"{Path(source).resolve().as_uri()}?immutable=1"
    try:
        with closing(sqlite3.connect(address, uri=True)) as connection:
            (pages,) = connection.execute("PRAGMA page_count").fetchone()
    except sqlite3.DatabaseError as error:
        # Without a lock, a database that is being written can look damaged.
        return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT
    return bool(pages)


def belongs_to_database(path: FilePath) -> bool:
    """Whether this is an SQLite file, or one of the two that SQLite keeps beside it."""
    return is_database(re.sub(r"-(wal|shm)$", "", os.path.realpath(path)))


def readable(path: FilePath, wanted: str) -> Path:
    """The path, if it is safe to open. `wanted` says what it should hold, as in "a table"."""
    if belongs_to_database(path):
        raise InputError(
            f"{path} is a course file or other database, not {wanted}. "
            "`chaincat course export` writes a course's answers and bank as tables."
        )
    return Path(path)


@contextmanager
def drafted(path: FilePath, private: bool = False) -> Iterator[Path]:
    """A file that takes this one's place once it is whole. Only its owner can read a `private` one."""
    if belongs_to_database(path):
        raise InputError(f"{path} is a course file or other database. Choose another name.")
    target = Path(path).resolve()
    draft = target.with_name(f".chaincat-{secrets.token_hex(8)}")
    try:
        draft.touch(0o600 if private else 0o666)
        yield draft
        draft.replace(target)
    except OSError as error:
        raise WriteError(path, error.strerror) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_whole(path: FilePath, content: bytes, private: bool = False) -> None:
    """Write a file, or leave any earlier one as it was."""
    with drafted(path, private) as draft:
        draft.write_bytes(content)
