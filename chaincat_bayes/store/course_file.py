"""A course on disk: its transactions, and the checks that it is whole and has not been replaced.

Nothing is open between transactions, and SQLite removes its write-ahead log when the last connection
closes. So a course that nobody is changing is one whole file, even while it is served.
"""

import itertools
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..data.errors import InputError, StorageError
from ..data.files import FilePath, is_database, is_on_a_network
from . import lineage
from .connections import connect, damaged, explained, new_database, pragma, side_files, transaction
from .migrations import add_tables, format_version, migrate, migrated_in_memory
from .record import Record

APPLICATION_ID = 0x43434154  # "CCAT"
PATIENCE = 20.0  # seconds


class CourseFile:
    """Each transaction has its own connection, so any thread may start one.

    A transaction waits `patience` seconds for another program's lock, and then raises `BusyError`.
    The first one checks the whole file, and raises `DamagedError` if it is not sound.
    """

    def __init__(self, path: FilePath) -> None:
        if not is_database(path):
            raise InputError(_not_a_course(path))
        self.name = os.fspath(path)
        self.path = Path(path).resolve()
        self._identity = self.path.stat()
        self._seen: lineage.Revisions = []
        self._is_checked = False

    @property
    def writable(self) -> bool:
        """SQLite writes two more files beside the course's, so the folder counts too."""
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    @contextmanager
    def reading(self, patience: float = PATIENCE) -> Iterator[Record]:
        """One state of the course. It neither waits for a writer nor holds one up."""
        seen = self._seen  # another thread may see a later state than this transaction does
        with self._connection(patience) as connection, transaction(connection, "DEFERRED"):
            self._check_lineage(connection, seen)
            self._note_lineage(connection)
            yield Record(connection)

    @contextmanager
    def writing(self, patience: float = PATIENCE) -> Iterator[Record]:
        """All of a block's changes or none. They are on the disk when it ends."""
        check_is_local(self.path, self.name)
        if not self.writable:
            raise StorageError(
                f"{self.name} cannot be changed: it or its folder is read-only, or it has moved."
            )
        with self._connection(patience) as connection:
            with transaction(connection, "IMMEDIATE"):
                self._check_lineage(connection, self._seen)
                before = lineage.latest(connection)
                yield Record(connection)
                # The file may be overwritten at any moment. This check keeps the change out of what
                # replaced it, and the next keeps a lost change from being acknowledged.
                self._check_lineage(connection, before)
                lineage.add_revision(connection)
            self.checkpoint()
            self._check_lineage(connection, before)
            self._note_lineage(connection)

    def checkpoint(self) -> None:
        """Move committed changes from the write-ahead log into the course file itself.

        What another program is in the way of stays safe in the log, so a failure here is no error.
        """
        log, _ = side_files(self.path)
        if not log.exists():
            return
        with (
            suppress(sqlite3.DatabaseError, StorageError),
            closing(self._connect(patience=0)) as lock_holder,
            closing(self._connect(patience=0)) as mover,
            # Before SQLite 3.51.3, a checkpoint that races with a write can lose a page.
            transaction(lock_holder, "IMMEDIATE"),
        ):
            mover.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def backup(self, copy: FilePath) -> None:
        """Write one consistent state of the course to a new file, whatever else is using it."""
        with self._as_stored() as source, new_database(copy) as target:
            source.backup(target)
            _check_is_sound(target, self.name)
            if lineage.is_kept(target):
                with transaction(target, "IMMEDIATE"):
                    lineage.start_afresh(target)

    def copy_in_memory(self) -> sqlite3.Connection:
        """The course in this release's format. The file stays as it is."""
        with self._as_stored() as source:
            _check_is_sound(source, self.name)
            return migrated_in_memory(source)

    def _replaced(self) -> StorageError:
        return StorageError(
            f"{self.name} was moved, replaced or overwritten while in use, so nothing more is stored "
            "in it. Restart the server, or open the course again. `chaincat course restore` is the "
            "safe way back to a backup."
        )

    def _check_identity(self) -> None:
        with suppress(FileNotFoundError):
            if os.path.samestat(self._identity, self.path.stat()):
                return
        raise self._replaced()

    def _check_lineage(self, connection: sqlite3.Connection, seen: lineage.Revisions) -> None:
        self._check_identity()
        connection.execute("PRAGMA shrink_memory")  # so that the pages are read from the disk again
        if seen and not lineage.descends_from(connection, seen):
            raise self._replaced()

    def _note_lineage(self, connection: sqlite3.Connection) -> None:
        # A read-only course may be migrated in memory, and so have new stamps at each reading.
        if self.writable:
            self._seen = lineage.latest(connection)

    @contextmanager
    def _as_stored(self) -> Iterator[sqlite3.Connection]:
        """One state of the file, in whatever format it has."""
        with (
            explained(self.name),
            closing(self._connect(PATIENCE)) as connection,
            transaction(connection, "DEFERRED"),
        ):
            self._stored_version(connection)
            yield connection

    @contextmanager
    def _connection(self, patience: float) -> Iterator[sqlite3.Connection]:
        """To the course in this release's format."""
        with explained(self.name), closing(self._connect(patience)) as connection:
            with transaction(connection, "DEFERRED"):
                is_older = self._stored_version(connection) < format_version()
                if not self._is_checked:
                    _check_is_sound(connection, self.name)
                    self._is_checked = True
            if is_older and not self.writable:
                with closing(migrated_in_memory(connection)) as copy:
                    yield copy
                return
            if is_older:
                self._check_lineage(connection, self._seen)
                self._migrate(connection)
            yield connection

    def _connect(self, patience: float) -> sqlite3.Connection:
        self._check_identity()
        log, _ = side_files(self.path)
        if self.writable:
            access = "mode=rw"
        elif log.exists():
            access = "mode=ro"
        else:  # with "ro", SQLite would have to make its two files, and would make them read-only
            access = "immutable=1"
        return connect(self.path, access, patience)

    def _stored_version(self, connection: sqlite3.Connection) -> int:
        if not pragma(connection, "page_count"):
            raise damaged(self.name, "it is empty")
        if pragma(connection, "application_id") != APPLICATION_ID:
            raise InputError(f"{self.name} is a database, but not a course file.")
        version = pragma(connection, "user_version")
        if version > format_version():
            raise StorageError(
                f"{self.name} has format version {version}, and this release reads up to "
                f"{format_version()}. Upgrade chaincat_bayes."
            )
        return version

    def _migrate(self, connection: sqlite3.Connection) -> None:
        check_is_local(self.path, self.name)
        # The write lock comes first, so that no answer falls between the backup and the migration.
        with transaction(connection, "IMMEDIATE"):
            version = self._stored_version(connection)
            if version < format_version():  # unless another process has just done it
                names = (f"{self.path}.format{version}.backup{n or ''}" for n in itertools.count())
                self.backup(next(name for name in names if not os.path.lexists(name)))
                migrate(connection)
        self.checkpoint()


@contextmanager
def creating(path: FilePath) -> Iterator[Record]:
    """A new, private course file, which appears only if the block succeeds."""
    check_is_local(Path(path).resolve(), os.fspath(path))
    with new_database(path) as connection:
        add_tables(connection)
        with transaction(connection, "IMMEDIATE"):
            migrate(connection)
            yield Record(connection)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute("PRAGMA journal_mode = WAL")  # so that readers never hold up an answer


def check_is_local(path: Path, name: str) -> None:
    if is_on_a_network(path):
        raise InputError(
            f"{name} is on a network drive, whose locks cannot keep a course safe. Keep the course "
            "on this computer's own disk. Its backups may go to the network."
        )


def _check_is_sound(connection: sqlite3.Connection, name: str) -> None:
    (finding,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if finding != "ok":
        raise damaged(name, finding.splitlines()[-1])
    if connection.execute("PRAGMA foreign_key_check").fetchone():
        raise damaged(name, "some rows refer to others that are missing")
    if lineage.is_kept(connection) and not lineage.is_unbroken(connection):
        raise damaged(name, "it mixes an older and a newer copy")


def _not_a_course(path: FilePath) -> str:
    if os.path.exists(path) and not os.access(path, os.R_OK):
        return f"You may not read {path}. Only its owner can, unless they allow it."
    problem = "is not a course file" if os.path.exists(path) else "does not exist"
    return (
        f"{path} {problem}. Make a course with `chaincat course new`, or bring one back from a "
        "backup with `chaincat course restore`."
    )
