"""How a program knows that the file is still the one that it saw before.

Each change adds a numbered revision with a random stamp. An older copy, put over the course, lacks
the latest stamps.

A copy may also land in the middle of a change, whose pages are then written on top of it, the newest
stamp among them. So revisions go into two tables by turns. A change writes to only one, and the other
is then the copy's, which lacks the stamp before.
"""

import sqlite3

TABLES = ("even_revisions", "odd_revisions")

type Revisions = list[tuple[int, int]]  # a number and a stamp from each table


def add_tables(connection: sqlite3.Connection) -> None:
    for table in TABLES:
        connection.execute(f"CREATE TABLE {table} (number INTEGER PRIMARY KEY, stamp INTEGER)")
    start_afresh(connection)


def start_afresh(connection: sqlite3.Connection) -> None:
    """Make this a file that descends from no other."""
    for number, table in enumerate(TABLES):
        connection.execute(f"DELETE FROM {table}")
        connection.execute(f"INSERT INTO {table} VALUES (?, random())", [number])


def is_kept(connection: sqlite3.Connection) -> bool:
    """Older formats have none."""
    query = "SELECT count(*) FROM sqlite_master WHERE name IN (?, ?)"
    return bool(connection.execute(query, TABLES).fetchone()[0])


def latest(connection: sqlite3.Connection) -> Revisions:
    queries = (f"SELECT ifnull(max(number), -1), stamp FROM {table}" for table in TABLES)
    return [connection.execute(query).fetchone() for query in queries]


def add_revision(connection: sqlite3.Connection) -> None:
    number = max(number for number, _ in latest(connection)) + 1
    connection.execute(f"INSERT INTO {TABLES[number % 2]} VALUES (?, random())", [number])


def descends_from(connection: sqlite3.Connection, seen: Revisions) -> bool:
    return is_kept(connection) and all(
        connection.execute(f"SELECT 1 FROM {table} WHERE number = ? AND stamp = ?", row).fetchone()
        for table, row in zip(TABLES, seen, strict=True)
    )


def is_unbroken(connection: sqlite3.Connection) -> bool:
    """A file that mixes the pages of two states has a gap between its two latest revisions."""
    (even, _), (odd, _) = latest(connection)
    return abs(even - odd) == 1
