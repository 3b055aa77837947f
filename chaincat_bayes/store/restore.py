"""Put a backup in a course's place. What it replaces is kept, and no ended link works again."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ..data.errors import DamagedError, InputError
from ..data.files import FilePath, is_database, unused_name
from . import lineage
from .connections import connect, new_database, side_files, transaction
from .course_file import CourseFile, check_is_local
from .migrations import unguarded
from .record import Record

type Links = dict[str, str | None]  # each student's token by their id; None if they have withdrawn


class Restored(NamedTuple):
    """What a restore did.

    Attributes:
        kept: Where the replaced file is now, if there was one.
        answers: How many the course has now.
        answers_before: How many it had, if it could be read.
        new_links: The students who must be sent their link again.
        not_enrolled: Those whom it had, and the backup lacks.
    """

    kept: Path | None
    answers: int
    answers_before: int | None
    new_links: list[str]
    not_enrolled: list[str]


def restore(path: FilePath, backup: FilePath, keep_links: bool) -> Restored:
    """`keep_links` takes the backup's links as they are, even any that has been ended since."""
    source = CourseFile(backup)
    target = Path(path).resolve()
    check_is_local(target, os.fspath(path))
    if target.is_dir() or (target.exists() and target.samefile(source.path)):
        raise InputError("Name the course file first, and then its backup, which is another file.")
    if target.exists() and not os.access(target, os.R_OK | os.W_OK):
        raise InputError(f"You may not change {path}. Only its owner can, unless they allow it.")
    kept = unused_name(Path(f"{target}.replaced"))
    with closing(source.copy_in_memory()) as restored:
        if is_database(target):
            with suppress(DamagedError):
                return _into_sound_course(CourseFile(path), restored, kept, keep_links)
        return _in_place_of_lost_course(target, restored, kept, keep_links)


def _into_sound_course(
    course: CourseFile, restored: sqlite3.Connection, kept: Path, keep_links: bool
) -> Restored:
    """It is one transaction, so a server goes on, and each answer is in one file or the other."""
    older = Record(restored)
    with course.writing() as record:
        if _fixed_at_creation(record) != _fixed_at_creation(older):
            raise InputError(
                f"That is a backup of another course than {course.name}: their titles, items, designs "
                "or seeds differ. To use it, restore it under a new name."
            )
        course.backup(kept)
        links = _links_in(restored if keep_links else record.connection)
        new_links, not_enrolled = _carry_over(links, older)
        answers_before = record.answer_count()
        _copy_rows(restored, record.connection)
        record.start_new_edition()
    return Restored(kept, older.answer_count(), answers_before, new_links, not_enrolled)


def _in_place_of_lost_course(
    target: Path, restored: sqlite3.Connection, kept: Path, keep_links: bool
) -> Restored:
    older = Record(restored)
    links = _links_in(restored) if keep_links else _salvaged_links(target)
    new_links, not_enrolled = _carry_over(links, older)
    lineage.start_afresh(restored)
    files = zip([*side_files(target), target], [*side_files(kept), kept], strict=True)
    for file, new_name in files:
        if file.exists():
            file.rename(new_name)
    with new_database(target) as connection:
        restored.backup(connection)
        connection.execute("PRAGMA journal_mode = WAL")
    answers = older.answer_count()
    return Restored(kept if kept.exists() else None, answers, None, new_links, not_enrolled)


def _fixed_at_creation(record: Record) -> list[object]:
    bank = record.bank()
    settings = [record.setting(name) for name in ("title", "design", "seed")]
    return [*settings, bank.items, bank.a.tolist(), bank.b.tolist(), record.pilots()]


def _links_in(connection: sqlite3.Connection) -> Links:
    return dict(
        connection.execute("SELECT id, token FROM students LEFT JOIN links USING (student)")
    )


def _salvaged_links(damaged: Path) -> Links:
    """Those of a damaged course, if their own tables are sound and not an older copy's."""
    with (
        suppress(sqlite3.DatabaseError),
        closing(connect(damaged, "mode=ro", 0)) as connection,
        transaction(connection, "DEFERRED"),
    ):
        checks = (f"PRAGMA integrity_check({table})" for table in ("students", "links"))
        are_sound = all(connection.execute(check).fetchall() == [("ok",)] for check in checks)
        if are_sound and lineage.is_unbroken(connection):
            return _links_in(connection)
    return {}


def _carry_over(links: Links, older: Record) -> tuple[list[str], list[str]]:
    """Give the backup's students the `links` that they have now, and withdraw those who have none.

    Gives the students who needed a new link, and those of `links` whom the backup lacks.
    """
    old_tokens = older.tokens()
    # A link that has not changed knows its student even under a corrected id.
    unchanged = set(old_tokens.values()) & set(links.values())
    others = {name: token for name, token in links.items() if token not in unchanged}
    new_links = []
    for student, name in enumerate(older.students()):
        if old_tokens.get(student) in unchanged:
            continue
        if name not in others:
            if student in old_tokens:
                older.renew_token(student)
                new_links.append(name)
        elif token := others.pop(name):
            older.reinstate(student, token)
        else:
            older.withdraw(student)
    return new_links, sorted(name for name, token in others.items() if token)


def _copy_rows(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    """The target keeps its own lineage."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    tables = [name for (name,) in target.execute(query) if name not in lineage.TABLES]
    with unguarded(target):
        for table in reversed(tables):  # a table refers only to those that were made before it
            target.execute(f'DELETE FROM "{table}"')
        for table in tables:
            rows = source.execute(f'SELECT * FROM "{table}"')
            places = ", ".join("?" * len(rows.description))
            target.executemany(f'INSERT INTO "{table}" VALUES ({places})', rows)
