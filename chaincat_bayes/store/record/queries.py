"""What all of a course's queries share, and its settings."""

import datetime
import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from ...data.results import as_json


class Queries:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def _now(self) -> str:
        return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self.connection.execute(statement, values)

    def _column(self, query: str, *values: object) -> list[Any]:
        return [value for (value,) in self._run(query, *values)]

    def _value(self, query: str, *values: object) -> Any:
        """The value that a query finds, or None."""
        found = self._column(query, *values)
        return found[0] if found else None

    def _table(self, query: str) -> pd.DataFrame:
        rows = self._run(query)
        return pd.DataFrame(rows.fetchall(), columns=[name for name, *_ in rows.description])

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """If the block fails, its changes are undone and the rest of the transaction stands."""
        self._run("SAVEPOINT part")
        try:
            yield
        except Exception:
            if self.connection.in_transaction:  # a full disk may have ended it
                self._run("ROLLBACK TO part")
            raise
        self._run("RELEASE part")

    def setting(self, name: str) -> Any:
        return json.loads(self._value("SELECT value FROM settings WHERE name = ?", name))

    def store_settings(self, **values: object) -> None:
        for name, value in values.items():
            self._run("REPLACE INTO settings VALUES (?, ?)", name, as_json(value))

    def note_changed_past(self) -> None:
        """Tell running programs to drop the forecasts and levels that they have worked out."""
        self.store_settings(past_version=secrets.randbits(48))

    def outdate_forecasts_after(self, sittings: Iterable[Sequence[int]]) -> None:
        """Each is a student and a test, which is no longer as their later forecasts had it."""
        statement = "INSERT OR IGNORE INTO outdated SELECT ?, test FROM tests WHERE test > ?"
        if changed := list(sittings):
            self.connection.executemany(statement, changed)
            self.note_changed_past()
