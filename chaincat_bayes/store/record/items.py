"""The queries on a course's items: their parameters, questions and keys."""

import json
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.bank import Bank, ToLearn
from ...data.learnt_items import LearntItems
from ...data.questions.question import Question
from ...irt.items import Logistic
from ..migrations import unguarded
from .queries import Queries


def _parameters_by_item(bank: Bank) -> list[list[float]]:
    """a, b, c and their standard errors. SQLite stores an unknown one, NaN, as NULL."""
    errors = np.full((3, len(bank)), np.nan) if bank.errors is None else bank.errors
    rows: list[list[float]] = np.column_stack([bank.a, bank.b, bank.c, *errors]).tolist()
    return rows


class ItemQueries(Queries):
    def add_items(self, bank: Bank, questions: Sequence[Question], keys: Sequence[str]) -> None:
        groups = bank.groups or [None] * len(bank)
        for item, parameters in enumerate(_parameters_by_item(bank)):
            row = (bank.items[item], groups[item], False, *parameters)
            self._add_item(row, questions[item], keys[item])

    def add_version(self, bank: Bank) -> None:
        """New parameters for the items, in their order. Tests that are opened later use them."""
        version = self.latest_version() + 1
        for item, parameters in enumerate(_parameters_by_item(bank)):
            statement = "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            self._run(statement, version, item, *parameters)
        self._note_changed_items()

    def add_learnt_version(self, learnt: LearntItems) -> None:
        self.add_version(learnt.bank)
        version = self.latest_version()
        by_item = zip(*(values.tolist() for values in learnt[1:]), strict=True)
        for item, values in enumerate(by_item):
            self._run("INSERT INTO learnt VALUES (?, ?, ?, ?, ?)", version, item, *values)

    def learnt_items(self, version: int) -> LearntItems | None:
        """None unless that version was learnt from the course's own answers."""
        query = (
            "SELECT intercept_sd, correlation, faulty FROM learnt WHERE version = ? ORDER BY item"
        )
        rows = self._run(query, version).fetchall()
        if not rows:
            return None
        return LearntItems(self.bank(version), *np.transpose(rows))

    def _note_changed_items(self) -> None:
        self.store_settings(items_stamp=secrets.randbits(48))

    def note_unknown(self, names: Sequence[str], difficulty: Sequence[float], since: int) -> None:
        statement = "INSERT INTO unknown_items SELECT item, ?, ? FROM items WHERE name = ?"
        for name, label in zip(names, difficulty, strict=True):
            self._run(statement, since, label, name)

    def insert_items(
        self,
        names: Sequence[str],
        groups: Sequence[str | None],
        questions: Sequence[Question],
        keys: Sequence[str],
    ) -> None:
        """Add scored items after the others. Any pilots' numbers move up, as theirs come last."""
        first = self._value("SELECT count(*) FROM items WHERE NOT pilot")
        self._run("PRAGMA defer_foreign_keys = ON")
        with unguarded(self.connection):
            for table in ("items", "keys", "shown"):  # by way of negative numbers, which are free
                self._run(f"UPDATE {table} SET item = -item - ? WHERE item >= ?", len(names), first)
                self._run(f"UPDATE {table} SET item = -item WHERE item < 0")
        for item, (name, group, question, key) in enumerate(
            zip(names, groups, questions, keys, strict=True), first
        ):
            self._add_item((name, group, False, 1, 0, 0, None, None, None), question, key, item)
        self._note_changed_items()

    def item_names(self) -> list[str]:
        return self._column("SELECT name FROM items ORDER BY item")

    def retired(self) -> list[int]:
        return self._column("SELECT item FROM retired ORDER BY item")

    def set_retired(self, items: Sequence[int], is_retired: bool) -> None:
        for item in items:
            if is_retired:
                self._run("INSERT OR IGNORE INTO retired VALUES (?, ?)", item, self._now())
            else:
                self._run("DELETE FROM retired WHERE item = ?", item)
        self._note_changed_items()

    def bank_to_learn(self, with_set_aside: bool = True) -> Bank:
        """The latest bank, with what a fit starts from if the course learns its items."""
        latest = self.bank()
        if not self.setting("learns_items"):
            return latest
        rows = self._run(
            "SELECT name, content_group, choices, difficulty "
            "FROM items LEFT JOIN unknown_items USING (item) WHERE NOT pilot ORDER BY item"
        )
        names, groups, choices, labels = zip(*rows, strict=True)
        difficulty = np.array(labels, float)  # NaN for an item that was known
        at_first = self.bank(version=0)
        is_known = np.isnan(difficulty)[: len(at_first)]
        known = at_first.select(is_known) if is_known.any() else None
        set_aside = None
        if len(latest) < len(names):  # some have just been added
            latest = Bank.from_model(
                names, Logistic(1.0, 0.0), groups if latest.groups else (), latest.name
            )
        elif with_set_aside and (learnt := self.learnt_items(self.latest_version())):
            set_aside = learnt.is_set_aside
        counts = np.array([len(json.loads(each)) for each in choices])
        return latest.learning(ToLearn(known, counts, np.nan_to_num(difficulty), set_aside))

    def latest_version(self) -> int:
        return int(self._value("SELECT ifnull(max(version), 0) FROM revisions"))

    def version_of(self, test: int) -> int:
        """That of the parameters under which it was opened."""
        return int(self._value("SELECT version FROM tests WHERE test = ?", test))

    def add_pilot(self, name: str, group: str, question: Question, key: str) -> None:
        self._add_item((name, group, True, 0, 0, 0, None, None, None), question, key)

    def _add_item(
        self, row: tuple[Any, ...], question: Question, key: str, item: int | None = None
    ) -> None:
        item = self._value("SELECT count(*) FROM items") if item is None else item
        self._run(
            "INSERT INTO items (item, name, content_group, pilot, a, b, c, a_sd, b_sd, c_sd, "
            "text, choices, image_text) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '', '', '')",
            *(item, *row),
        )
        self.set_question(row[0], question)
        self.add_key(item, key)

    def bank(self, version: int | None = None) -> Bank:
        """By default the latest."""
        rows = self._run(
            "SELECT name, content_group, own.a, own.b, own.c, own.a_sd, own.b_sd, own.c_sd "
            "FROM items JOIN parameters AS own USING (item) WHERE version = ? ORDER BY item",
            self.latest_version() if version is None else version,
        )
        names, groups, a, b, c, *sds = zip(*rows, strict=True)
        bank = Bank(names, a, b, c, () if groups[0] is None else groups, self.setting("bank"))
        bank = bank.provisional(self.setting("is_provisional"))
        errors = np.array(sds, float)
        return bank if np.isnan(errors).all() else bank.with_errors(errors)

    def pilots(self) -> dict[str, str]:
        """Each pilot item's content group, or the empty text."""
        return dict(self._run("SELECT name, content_group FROM items WHERE pilot ORDER BY item"))

    def question(self, name: str, with_image: bool = False) -> Question:
        text, choices, *image = self._run(
            "SELECT text, choices, iif(?, image, NULL), image_type, image_text "
            "FROM items WHERE name = ?",
            *(with_image, name),
        ).fetchone()
        return Question(text, json.loads(choices), *image)

    def has_booklet_questions(self) -> bool:
        return (
            self._value("SELECT 1 FROM items WHERE text = '' AND image IS NULL LIMIT 1") is not None
        )

    def set_question(self, name: str, question: Question) -> None:
        self.connection.execute(
            "UPDATE items SET text = :text, choices = :choices, image = :image, "
            "image_type = :image_type, image_text = :image_text WHERE name = :name",
            question._asdict() | {"choices": json.dumps(question.choices), "name": name},
        )

    def key(self, item: int) -> str:
        """The labels of the item's right choices, by its latest key."""
        return str(
            self._value("SELECT labels FROM keys WHERE item = ? ORDER BY version DESC", item)
        )

    def add_key(self, item: int, labels: str) -> None:
        self._run("INSERT INTO keys VALUES (NULL, ?, ?, ?)", item, labels, self._now())

    def correct_key(self, item: int, labels: str) -> int:
        """Gives how many marks change."""
        query = "SELECT student, test FROM marks WHERE item = ? AND mark != (instr(?, choice) > 0)"
        changed = self._run(query, item, labels).fetchall()
        self.add_key(item, labels)
        if not self._value("SELECT pilot FROM items WHERE item = ?", item):
            self.outdate_forecasts_after(changed)
        return len(changed)
