"""The SQLite file that holds a course: transactions, backups and migrations.

course_schema.sql describes its tables, and course_record.py reads and writes them.
"""

import itertools
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from .course_record import Record
from .errors import BusyError, InputError, StorageError
from .files import FilePath, is_database

APPLICATION_ID = 0x43434154  # "CCAT"
_PATIENCE = 20.0  # seconds
_APPEND_ONLY = ("keys", "forecasts", "shown", "answers")


def _add_memories(connection: sqlite3.Connection) -> None:
    """Format 2. A test that was opened under format 1 has no memory, so its results stay."""
    # What a repeat in this test depends on, frozen with its forecasts. The curve is a JSON list.
    connection.execute(
        "CREATE TABLE memories (test INTEGER PRIMARY KEY REFERENCES tests, "
        "consistency REAL NOT NULL, practice REAL NOT NULL, curve TEXT NOT NULL)"
    )
    # The sittings that were found to be rushed when a test was last opened or closed.
    connection.execute(
        "CREATE TABLE rushed (student INTEGER NOT NULL REFERENCES students, "
        "test INTEGER NOT NULL REFERENCES tests, PRIMARY KEY (student, test))"
    )
    # Format 1 stored nothing for a design with no cap, and the default is now a cap.
    connection.execute(
        "UPDATE settings SET value = json_insert(value, '$.max_exposure', 'none') WHERE name = 'design'"
    )


def _add_pilots(connection: sqlite3.Connection) -> None:
    """Format 3. Pilot items are numbered after the bank's, and their a, b and c mean nothing."""
    connection.execute("ALTER TABLE items ADD COLUMN pilot INTEGER NOT NULL DEFAULT 0")
    connection.execute("CREATE INDEX shown_by_item ON shown (item)")


def _add_enrolment(connection: sqlite3.Connection) -> None:
    """Format 4. When each student joined and whether they withdrew, and the order of their sittings."""
    connection.execute("ALTER TABLE students ADD COLUMN withdrawn INTEGER NOT NULL DEFAULT 0")
    connection.execute("ALTER TABLE students ADD COLUMN first_test INTEGER NOT NULL DEFAULT 0")
    # Those who were enrolled when a test opened have a forecast of their own for it.
    connection.execute(
        "UPDATE students SET first_test = (SELECT count(*) FROM tests) "
        "- (SELECT count(*) FROM forecasts WHERE student = students.student "
        "AND test IN (SELECT test FROM tests))"
    )
    # A row each time that a student starts a test or takes it up again.
    connection.execute(
        "CREATE TABLE starts (start INTEGER PRIMARY KEY, student INTEGER NOT NULL REFERENCES students, "
        "test INTEGER NOT NULL REFERENCES tests, make_up INTEGER NOT NULL)"
    )
    connection.execute("CREATE INDEX starts_by_student ON starts (student)")
    connection.execute(
        "INSERT INTO starts SELECT NULL, student, test, "
        "ifnull(max(at) > (SELECT min(closed) FROM openings WHERE test = shown.test), 0) "
        "FROM shown GROUP BY student, test ORDER BY max(at), test"
    )


# Entry 0 takes a file from format 1 to format 2, and so on. A new file starts at format 1 and takes
# every step, so new and migrated files are alike. A step must use `execute`: `executescript` commits.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [
    _add_memories,
    _add_pilots,
    _add_enrolment,
]


def format_version() -> int:
    """The format that this release writes."""
    return 1 + len(MIGRATIONS)


class CourseFile:
    """A course on disk. Each transaction has its own connection, so any thread may start one.

    Nothing is open between transactions, except under `held_open`. A transaction waits up to
    20 seconds for another program's write lock, and then raises `BusyError`.
    """

    def __init__(self, path: FilePath) -> None:
        if not is_database(path):
            raise InputError(_not_a_course(path))
        self.name = os.fspath(path)
        self.path = Path(path).resolve()
        self._held: sqlite3.Connection | None = None
        self._held_file: os.stat_result | None = None

    @property
    def writable(self) -> bool:
        """SQLite writes two more files beside the course's, so the folder counts too."""
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    @contextmanager
    def reading(self) -> Iterator[Record]:
        """One state of the course. It neither waits for a writer nor holds one up."""
        with self._connection() as connection, _transaction(connection, "DEFERRED"):
            self._stored_version(connection)
            yield Record(connection)

    @contextmanager
    def writing(self) -> Iterator[Record]:
        """All of a block's changes or none. They are on the disk when it ends."""
        if not self.writable:
            raise StorageError(
                f"{self.name} cannot be changed: it or its folder is read-only, or it has moved."
            )
        with self._connection() as connection, _transaction(connection, "IMMEDIATE"):
            self._stored_version(connection)
            yield Record(connection)
        self._check_not_replaced()
        if self._held is None:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Move committed changes from SQLite's write-ahead log into the course file itself.

        A plain copy of the one file then holds them. What another program is in the way of stays
        safe in the log until the next checkpoint, so a failure here is no error.
        """
        with (
            suppress(sqlite3.DatabaseError, StorageError),
            closing(self._connect(patience=0)) as lock_holder,
            closing(self._connect(patience=0)) as mover,
            # Before SQLite 3.51.3, a checkpoint that races with a write can lose a page.
            _transaction(lock_holder, "IMMEDIATE"),
        ):
            mover.execute("PRAGMA wal_checkpoint(PASSIVE)")

    @contextmanager
    def held_open(self) -> Iterator[None]:
        """Keep one connection for a single-threaded server, which must call `checkpoint` itself.

        Once it is open it never waits for a lock, which would hold up every student.
        """
        if not self.writable:  # a read-only connection would never see the file change
            yield
            return
        self._held_file = self.path.stat()
        with self._connection() as self._held:
            self._held.execute("PRAGMA busy_timeout = 0")
            try:
                yield
            finally:
                self._held = self._held_file = None

    def backup(self, copy: FilePath) -> None:
        """Write one consistent state of the course to a new file, whatever else is using it."""
        with (
            _explained(self.name),
            closing(self._connect(_PATIENCE)) as source,
            _transaction(source, "DEFERRED"),
        ):
            self._stored_version(source)
            with _new_database(copy) as target:
                source.backup(target)

    def _check_not_replaced(self) -> None:
        """A held connection would go on writing to a file that has lost its name, and so is lost."""
        if self._held_file is None:
            return
        with suppress(FileNotFoundError):
            if os.path.samestat(self._held_file, self.path.stat()):
                return
        raise StorageError(f"{self.name} was moved or replaced while served. Restart the server.")

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        self._check_not_replaced()
        with (
            _explained(self.name),
            nullcontext(self._held) if self._held else closing(self._up_to_date()) as connection,
        ):
            yield connection

    def _connect(self, patience: float) -> sqlite3.Connection:
        self._check_not_replaced()
        if self.writable:
            access = "mode=rw"
        elif os.path.exists(f"{self.path}-wal"):
            access = "mode=ro"
        else:  # with "ro", SQLite would have to make its two files, and would make them read-only
            access = "immutable=1"
        return _connect(self.path, access, patience)

    def _stored_version(self, connection: sqlite3.Connection) -> int:
        if _pragma(connection, "application_id") != APPLICATION_ID:
            raise InputError(f"{self.name} is a database, but not a course file.")
        version = _pragma(connection, "user_version")
        if version > format_version():
            raise StorageError(
                f"{self.name} has format version {version}, and this release reads up to "
                f"{format_version()}. Upgrade chaincat_bayes."
            )
        return version

    def _up_to_date(self) -> sqlite3.Connection:
        """A new connection to the course in this release's format."""
        connection = self._connect(_PATIENCE)
        try:
            if self._stored_version(connection) == format_version():
                return connection
        except BaseException:
            connection.close()
            raise
        with closing(connection):
            if not self.writable:
                return _migrated_in_memory(connection)
            self._migrate_file(connection)
        return self._connect(_PATIENCE)

    def _migrate_file(self, connection: sqlite3.Connection) -> None:
        # The write lock comes first, so that no answer falls between the backup and the migration.
        with _transaction(connection, "IMMEDIATE"):
            version = self._stored_version(connection)
            if version < format_version():  # unless another process has just done it
                names = (f"{self.path}.format{version}.backup{n or ''}" for n in itertools.count())
                self.backup(next(name for name in names if not os.path.lexists(name)))
                _migrate(connection)


@contextmanager
def creating(path: FilePath) -> Iterator[Record]:
    """A new course file, which only its owner can read, and which is gone if the block fails."""
    guards = "".join(
        f"CREATE TRIGGER no_{action}_{table} BEFORE {action} ON {table} "
        f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END;"
        for table in _APPEND_ONLY
        for action in ("update", "delete")
    )
    schema = Path(__file__).with_name("course_schema.sql").read_text()
    with _new_database(path) as connection:
        connection.executescript(f"BEGIN; {schema} {guards} PRAGMA user_version = 1; COMMIT")
        with _transaction(connection, "IMMEDIATE"):
            _migrate(connection)
            yield Record(connection)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute("PRAGMA journal_mode = WAL")  # so that readers never hold up an answer


def _migrate(connection: sqlite3.Connection) -> None:
    for migration in MIGRATIONS[_pragma(connection, "user_version") - 1 :]:
        migration(connection)
    connection.execute(f"PRAGMA user_version = {format_version()}")


def _migrated_in_memory(stored: sqlite3.Connection) -> sqlite3.Connection:
    copy = sqlite3.connect(":memory:", isolation_level=None)
    stored.backup(copy)
    _migrate(copy)
    return copy


def _connect(path: Path, access: str, patience: float) -> sqlite3.Connection:
    address = f"{path.as_uri()}?{access}"
    connection = sqlite3.connect(address, uri=True, isolation_level=None, timeout=patience)
    try:
        connection.execute(
            "PRAGMA fullfsync = ON"
        )  # macOS's plain fsync stops at the drive's cache
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA wal_autocheckpoint = 0")  # `checkpoint` does it, under the lock
        connection.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def _new_database(name: FilePath) -> Iterator[sqlite3.Connection]:
    path = Path(name).absolute()
    if path.is_dir():
        raise InputError(f"{name} is a folder. Give the name of a new file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot make {name}: {error.strerror}. Choose another name.") from None
    try:
        with _explained(os.fspath(name)), closing(_connect(path, "mode=rw", 0)) as connection:
            yield connection
    except BaseException:
        path.unlink()
        raise


@contextmanager
def _transaction(connection: sqlite3.Connection, kind: str) -> Iterator[None]:
    connection.execute(f"BEGIN {kind}")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        connection.rollback()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Put the failures of a disk or a lock in the user's words."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise  # faults of this code, not of the file
    except sqlite3.DatabaseError as error:
        code = error.sqlite_errorcode & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise BusyError(
                f"Another program has locked {name}. Close that program, and try again."
            ) from None
        if code == sqlite3.SQLITE_CORRUPT:
            raise StorageError(f"{name} is damaged ({error}). Use a backup.") from None
        raise StorageError(
            f"Cannot use {name}: {error}. Check that its disk has room, and that it is writable, "
            "as are any files beside it that end in -wal and -shm."
        ) from None


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _not_a_course(path: FilePath) -> str:
    if os.path.exists(path) and not os.access(path, os.R_OK):
        return f"You may not read {path}. Only its owner can, unless they allow it."
    problem = "is not a course file" if os.path.exists(path) else "does not exist"
    return f"{path} {problem}. Make a course with `chaincat course new`."
