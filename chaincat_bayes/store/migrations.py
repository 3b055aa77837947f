"""The formats of a course file. schema.sql is format 1, and each step here leads to the next."""

import json
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..data.questions.images import UNREADABLE, without_metadata
from . import lineage
from .connections import pragma

_APPEND_ONLY = ("keys", "forecasts", "shown", "answers")


def _guards(table: str) -> list[str]:
    return [
        f"CREATE TRIGGER no_{action}_{table} BEFORE {action} ON {table} "
        f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END;"
        for action in ("update", "delete")
    ]


def add_tables(connection: sqlite3.Connection) -> None:
    """Make an empty database a course of format 1."""
    guards = "".join(guard for table in _APPEND_ONLY for guard in _guards(table))
    schema = Path(__file__).with_name("schema.sql").read_text()
    connection.executescript(f"BEGIN; {schema} {guards} PRAGMA user_version = 1; COMMIT")


@contextmanager
def unguarded(connection: sqlite3.Connection) -> Iterator[None]:
    """Let the append-only tables change. If the block fails, its transaction must be rolled back."""
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'no_*'"
    guards = connection.execute(query).fetchall()
    for name, _ in guards:
        connection.execute(f'DROP TRIGGER "{name}"')
    yield
    for _, definition in guards:
        connection.execute(definition)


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


def _to_format_5(connection: sqlite3.Connection) -> None:
    lineage.add_tables(connection)
    _add_outdated_forecasts(connection)
    # An ended link opens nothing. It is kept so that its page can say what was saved.
    connection.execute(
        "CREATE TABLE ended_links (token TEXT PRIMARY KEY, "
        "student INTEGER NOT NULL REFERENCES students, ended TEXT NOT NULL)"
    )
    # This is the number of a test that was taken back and removed, until it is opened again.
    connection.execute("INSERT INTO settings VALUES ('removed_test', 'null')")
    _keep_booklet_numbers(connection)
    _clean_images(connection)


def _add_outdated_forecasts(connection: sqlite3.Connection) -> None:
    # An answer notes how many tests had been opened. So it came before test t was opened, counting
    # from 0, if its tests_opened is at most t.
    with unguarded(connection):
        connection.execute("ALTER TABLE answers ADD COLUMN tests_opened INTEGER")
        connection.execute(
            "UPDATE answers SET tests_opened = "
            "max(test + 1, (SELECT count(DISTINCT test) FROM openings WHERE opened < at))"
        )
    # These are the stored forecasts whose student's past has changed since.
    connection.execute(
        "CREATE TABLE outdated (student INTEGER NOT NULL REFERENCES students, "
        "test INTEGER NOT NULL REFERENCES tests, PRIMARY KEY (student, test))"
    )
    connection.execute(
        """
        INSERT OR IGNORE INTO outdated SELECT student, later.test
        FROM answers JOIN shown USING (student, test, position) JOIN keys USING (item)
        JOIN (SELECT test, min(opened) AS opened FROM openings GROUP BY test) AS later
        ON later.test > answers.test AND (later.test < tests_opened OR later.opened < keys.at)
        """
    )
    # This number changes whenever the class's past does, so that programs drop what they cached.
    connection.execute("INSERT INTO settings VALUES ('past_version', '0')")


def _keep_booklet_numbers(connection: sqlite3.Connection) -> None:
    """An older course's booklet is printed already, with the numbers that its pages showed.

    So this is the rule of format 4, and must not follow the one in course/pilot.py.
    """
    is_pilot = dict(connection.execute("SELECT name, pilot FROM items ORDER BY item"))
    labels = {item: re.sub(r"^\D*0*(\d+)$", r"\1", item) for item in is_pilot}
    pilots = [item for item in labels if is_pilot[item]]
    scored = [labels[item] for item in labels if not is_pilot[item]]
    are_distinct_numbers = len({*filter(str.isdecimal, labels.values())}) == len(labels)
    if len(set(scored)) < len(scored):
        labels = {item: item for item in labels}
    elif not all(map(str.isdecimal, scored)):
        labels |= {item: item for item in pilots}
    elif pilots and not are_distinct_numbers:
        labels |= {item: str(k) for k, item in enumerate(pilots, max(map(int, scored)) + 1)}
    connection.execute("INSERT INTO settings VALUES ('booklet', ?)", [json.dumps(labels)])


def _clean_images(connection: sqlite3.Connection) -> None:
    images = connection.execute("SELECT item, image FROM items WHERE image IS NOT NULL")
    for item, content in images.fetchall():
        with suppress(*UNREADABLE):  # a broken picture must not keep a course from opening
            statement = "UPDATE items SET image = ?, image_type = ? WHERE item = ?"
            connection.execute(statement, [*without_metadata(content), item])


def _add_versions(connection: sqlite3.Connection) -> None:
    """Format 6. The items' parameters are stored by version, and each test names the one it used."""
    connection.execute(
        "CREATE TABLE revisions (version INTEGER NOT NULL, item INTEGER NOT NULL REFERENCES items, "
        "a REAL NOT NULL, b REAL NOT NULL, c REAL NOT NULL, PRIMARY KEY (version, item))"
    )
    for guard in _guards("revisions"):
        connection.execute(guard)
    # Version 0 is what the course began with.
    connection.execute(
        "CREATE VIEW parameters AS SELECT 0 AS version, item, a, b, c FROM items WHERE NOT pilot "
        "UNION ALL SELECT version, item, a, b, c FROM revisions"
    )
    connection.execute("ALTER TABLE tests ADD COLUMN version INTEGER NOT NULL DEFAULT 0")


def _add_errors(connection: sqlite3.Connection) -> None:
    """Format 7. The parameters' standard errors, which are NULL if the bank had none."""
    for table in ("items", "revisions"):
        for column in ("a_sd", "b_sd", "c_sd"):
            connection.execute(f"ALTER TABLE {table} ADD COLUMN {column} REAL")
    connection.execute("DROP VIEW parameters")
    connection.execute(
        "CREATE VIEW parameters AS "
        "SELECT 0 AS version, item, a, b, c, a_sd, b_sd, c_sd FROM items WHERE NOT pilot "
        "UNION ALL SELECT version, item, a, b, c, a_sd, b_sd, c_sd FROM revisions"
    )


def _add_topics(connection: sqlite3.Connection) -> None:
    """Format 8. A test that was opened under an earlier one has no offsets, so its results stay."""
    # Both are JSON: the topics' offsets by test and topic, and the SDs of the last test's.
    for column in ("offsets", "offsets_sd"):
        connection.execute(f"ALTER TABLE memories ADD COLUMN {column} TEXT NOT NULL DEFAULT '[]'")


def _add_closed_topics(connection: sqlite3.Connection) -> None:
    """Format 9. Students' advice rests on the offsets as of the test that was closed last.

    That setting has the test's number from 1, and its offsets and their SDs by topic.
    """
    connection.execute(
        """
        INSERT INTO settings SELECT 'closed_topics', ifnull((
            SELECT json_object('test', test, 'offsets', json_extract(offsets, '$[#-1]'),
                               'sd', json(offsets_sd))
            FROM memories WHERE test > 0 AND offsets != '[]' ORDER BY test DESC LIMIT 1
        ), 'null')
        """
    )
    rows = connection.execute(
        "SELECT test, consistency, practice, curve, offsets FROM memories"
    ).fetchall()
    connection.execute("DROP TABLE memories")
    connection.execute(
        "CREATE TABLE memories (test INTEGER PRIMARY KEY REFERENCES tests, consistency REAL NOT NULL, "
        "practice REAL NOT NULL, curve TEXT NOT NULL, offsets TEXT NOT NULL)"
    )
    connection.executemany("INSERT INTO memories VALUES (?, ?, ?, ?, ?)", rows)


def _add_learning(connection: sqlite3.Connection) -> None:
    """Format 10. A course may learn its items, and gain or retire some during the term."""
    # These had no parameters when they came. `since` is the first version that has them.
    connection.execute(
        "CREATE TABLE unknown_items (item INTEGER PRIMARY KEY REFERENCES items, "
        "since INTEGER NOT NULL, difficulty REAL NOT NULL)"
    )
    connection.execute("DROP VIEW parameters")
    connection.execute(
        "CREATE VIEW parameters AS "
        "SELECT 0 AS version, item, a, b, c, a_sd, b_sd, c_sd FROM items "
        "WHERE NOT pilot AND item NOT IN (SELECT item FROM unknown_items WHERE since > 0) "
        "UNION ALL SELECT version, item, a, b, c, a_sd, b_sd, c_sd FROM revisions"
    )
    # This is the rest of each item's posterior, in a version that was learnt.
    connection.execute(
        "CREATE TABLE learnt (version INTEGER NOT NULL, item INTEGER NOT NULL REFERENCES items, "
        "intercept_sd REAL NOT NULL, correlation REAL NOT NULL, faulty REAL NOT NULL, "
        "PRIMARY KEY (version, item))"
    )
    for guard in _guards("learnt"):
        connection.execute(guard)
    connection.execute(
        "CREATE TABLE retired (item INTEGER PRIMARY KEY REFERENCES items, at TEXT NOT NULL)"
    )
    # These are the finished sittings' estimates by the latest fit of items and class together.
    connection.execute(
        "CREATE TABLE results (student INTEGER NOT NULL REFERENCES students, "
        "test INTEGER NOT NULL REFERENCES tests, theta REAL NOT NULL, sd REAL NOT NULL, "
        "PRIMARY KEY (student, test))"
    )
    # The stamp changes whenever the items do, so that programs drop what they cached.
    connection.execute(
        "INSERT INTO settings VALUES ('learns_items', 'false'), ('is_provisional', 'false'), "
        "('percent_thresholds', 'null'), ('doubts', '[]'), ('items_stamp', '0')"
    )


def _add_schedule(connection: sqlite3.Connection) -> None:
    """Format 11. A course may have a schedule, and knows how its roster headed the ids."""
    connection.execute("""INSERT INTO settings VALUES ('schedule', 'null'), ('id_heading', '""')""")


# Entry 0 takes a file from format 1 to format 2, and so on. A new file starts at format 1 and takes
# every step, so new and migrated files are alike. A step must use `execute`: `executescript` commits.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [
    _add_memories,
    _add_pilots,
    _add_enrolment,
    _to_format_5,
    _add_versions,
    _add_errors,
    _add_topics,
    _add_closed_topics,
    _add_learning,
    _add_schedule,
]


def format_version() -> int:
    """The format that this release writes."""
    return 1 + len(MIGRATIONS)


def migrate(connection: sqlite3.Connection) -> None:
    for migration in MIGRATIONS[pragma(connection, "user_version") - 1 :]:
        migration(connection)
    connection.execute(f"PRAGMA user_version = {format_version()}")


def migrated_in_memory(stored: sqlite3.Connection) -> sqlite3.Connection:
    copy = sqlite3.connect(":memory:", isolation_level=None)
    stored.backup(copy)
    migrate(copy)
    return copy
