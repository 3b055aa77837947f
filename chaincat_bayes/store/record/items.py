"""The queries on a course's items: their parameters, questions and keys."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.bank import Bank
from ...data.questions.question import Question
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

    def latest_version(self) -> int:
        return int(self._value("SELECT ifnull(max(version), 0) FROM revisions"))

    def version_of(self, test: int) -> int:
        """That of the parameters under which it was opened."""
        return int(self._value("SELECT version FROM tests WHERE test = ?", test))

    def add_pilot(self, name: str, group: str, question: Question, key: str) -> None:
        self._add_item((name, group, True, 0, 0, 0, None, None, None), question, key)

    def _add_item(self, row: tuple[Any, ...], question: Question, key: str) -> None:
        item = self._value("SELECT count(*) FROM items")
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
