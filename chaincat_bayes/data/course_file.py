"""The SQLite file that holds a course. course_schema.sql describes it."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .bank import Bank
from .errors import InputError

FORMAT_VERSION = 1
APPLICATION_ID = 0x43434154  # "CCAT"
_APPEND_ONLY = ("keys", "forecasts", "shown", "answers")


def is_course_file(source: object) -> bool:
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):
        return False
    with open(source, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def connect(path: str | os.PathLike[str]) -> sqlite3.Connection:
    if not is_course_file(path):
        problem = "is not a course file" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {problem}. Make a course with `chaincat course new`.")
    file = sqlite3.connect(path, isolation_level=None, timeout=20)
    try:
        kind, version = (
            file.execute(f"PRAGMA {p}").fetchone()[0] for p in ("application_id", "user_version")
        )
        if kind != APPLICATION_ID:
            raise InputError(f"{path} is a database, but not a course file.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade chaincat_bayes."
            )
        # An answer is on the disk before it is acknowledged.
        file.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
    except (InputError, sqlite3.DatabaseError) as error:
        file.close()
        detail = f"{path} cannot be read: {error}. It and its folder must be writable."
        raise error if isinstance(error, InputError) else InputError(detail) from None
    return file


@contextmanager
def transaction(file: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    """All of a block or none of it, against one state of the file. `DEFERRED` is for reading."""
    if file.in_transaction:
        yield
        return
    file.execute(f"BEGIN {kind}")
    try:
        yield
        file.execute("COMMIT")
    finally:
        file.rollback()


@contextmanager
def creating(path: Path) -> Iterator[sqlite3.Connection]:
    """A new file, which only its owner can read, and which is gone again if the block fails."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot make {path}: {error.strerror}. Choose another name.") from None
    guards = "".join(
        f"CREATE TRIGGER no_{action}_{table} BEFORE {action} ON {table} "
        f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END;"
        for table in _APPEND_ONLY
        for action in ("update", "delete")
    )
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as file:
            file.executescript(Path(__file__).with_name("course_schema.sql").read_text() + guards)
            with transaction(file):
                yield file
                file.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                file.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            file.execute("PRAGMA journal_mode = WAL")  # so that readers never hold up an answer
    except BaseException:
        path.unlink()
        raise


def setting(file: sqlite3.Connection, name: str) -> Any:
    return json.loads(
        file.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()[0]
    )


def store_settings(file: sqlite3.Connection, **values: Any) -> None:
    rows = [
        (name, json.dumps(value, default=lambda x: np.asarray(x).tolist()))
        for name, value in values.items()
    ]
    file.executemany("REPLACE INTO settings VALUES (?, ?)", rows)


def stored_bank(file: sqlite3.Connection) -> Bank:
    names, a, b, c, groups = zip(
        *file.execute("SELECT name, a, b, c, content_group FROM items ORDER BY item"), strict=True
    )
    return Bank(names, a, b, c, groups if groups[0] is not None else (), setting(file, "bank"))


def stored_students(file: sqlite3.Connection) -> tuple[str, ...]:
    return tuple(name for (name,) in file.execute("SELECT id FROM students ORDER BY student"))


def stored_dates(file: sqlite3.Connection) -> list[str]:
    return [date for (date,) in file.execute("SELECT date FROM tests ORDER BY test")]


def stored_answers(file: sqlite3.Connection) -> pd.DataFrame:
    """Every answer, marked by the latest key, with students, tests and items as numbers."""
    table = pd.read_sql(
        "SELECT * FROM marks WHERE mark IS NOT NULL ORDER BY student, test, position", file
    )
    return table.astype(dict.fromkeys(["student", "test", "position", "item", "mark"], "int64"))
