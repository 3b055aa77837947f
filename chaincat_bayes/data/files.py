"""The gate that every file passes, other than a course's: to be read, or written whole.

Only SQLite may open a course file. When a process closes a file by any other means, POSIX drops all
its locks on that file, and two writers can then corrupt it (sqlite.org/howtocorrupt.html, 2.2).
"""

import itertools
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath

from .errors import InputError, WriteError
from .scratch import scratch_folder

type FilePath = str | os.PathLike[str]


def without_folders(name: str) -> str:
    """A file's name as a result may record it. Its folders can name a person or a project."""
    return re.split(r"[/\\]", name)[-1]


def is_on_a_network(path: PurePath) -> bool:
    """Whether a resolved path is a Windows share's. A mapped drive resolves to one."""
    return path.drive.startswith("\\\\")


def sqlite_address(path: Path) -> str:
    """SQLite refuses file://server/share, and takes file:////server/share."""
    address = path.as_uri()
    return address.replace("file://", "file:////", 1) if is_on_a_network(path) else address


def unused_name(stem: Path) -> Path:
    """The first of stem-1, stem-2, ... that names nothing."""
    names = (stem.with_name(f"{stem.name}-{number}") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def is_database(source: object) -> bool:
    """Whether this is the path of an SQLite file. SQLite itself is asked, and takes no lock."""
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):
        return False
    address = f"{sqlite_address(Path(source).resolve())}?immutable=1"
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
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder, not {wanted}. Name a file in it.")
    return Path(path)


@contextmanager
def drafted(path: FilePath, private: bool = False) -> Iterator[Path]:
    """A file that takes this one's place once it is whole. A `private` one has POSIX mode 600."""
    if belongs_to_database(path):
        raise InputError(f"{path} is a course file or other database. Choose another name.")
    target = Path(path).resolve()
    try:
        with scratch_folder(target.parent) as scratch:
            draft = scratch / "draft"
            draft.touch(0o600 if private else 0o666)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file)  # or a power cut could leave an empty file in place of the old one
            draft.replace(target)
    except OSError as error:
        raise WriteError(path, error.strerror) from None


def write_whole(path: FilePath, content: bytes, private: bool = False) -> None:
    """Write a file, or leave any earlier one as it was."""
    with drafted(path, private) as draft:
        draft.write_bytes(content)
