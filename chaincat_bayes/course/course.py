"""A course as its instructor runs it."""

import datetime
import json
import os
import re
import secrets
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self, Unpack

import pandas as pd

from ..adaptive.design import DesignOptions, DesignSource, make_design
from ..adaptive.feasibility import feasible
from ..data import course_file as stored
from ..data.bank import STANDIN, BankSource, read_bank
from ..data.errors import InputError, check_count, listed
from ..data.marking import KeySource, read_key
from ..data.questions import read_questions, right_labels
from ..data.results import settle_seed
from ..data.roster import read_roster
from ..data.tables import Source
from ..data.text import cell_text, folded
from .desk import Desk, Due, now
from .feedback import THRESHOLDS, Result, checked_thresholds
from .forecasts import freeze

SYNTHETIC_WARNING = (
    f"{STANDIN} is a synthetic bank: its numbers describe no real question, so this course's "
    "scores will mean nothing. Calibrate a bank on real answers before testing real students."
)


def _checked_date(date: str | datetime.date | None, before: list[str], after: list[str]) -> str:
    """A test's date, given those of the tests next to it, if any."""
    today = datetime.date.today()
    try:
        day = datetime.date.fromisoformat(str(date or today)[:10])
    except ValueError:
        raise InputError(f"--date must be like 2026-09-07, not {date!r}.") from None
    if (dates := [*before, day.isoformat(), *after]) != sorted(dates):
        raise InputError(
            f"The tests' dates would run {listed(dates)}. Give another --date, or correct an earlier "
            "one with `chaincat course redate`."
        )
    if (day - today).days > 366:
        raise InputError(f"{day} is over a year ahead. Check the year.")
    return day.isoformat()


class Course:
    """One class's adaptive tests, kept in one SQLite file. `Course.create` makes the file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._file = Path(path), stored.connect(path)
        self.bank, self.title = stored.stored_bank(self._file), stored.setting(self._file, "title")
        self.design = make_design(**stored.setting(self._file, "design"))
        self.desk = Desk(self._file, self.bank, self.design)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __fspath__(self) -> str:
        """So a course serves as a log, like its file."""
        return str(self.path)

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        bank: BankSource,
        questions: Source,
        *,
        title: str = "Progress check",
        thresholds: Sequence[float] = THRESHOLDS,
        design: DesignSource = None,
        seed: int | None = None,
        **options: Unpack[DesignOptions],
    ) -> Self:
        """Store a design, a bank and its questions (`item,key`, and any `text,choices,image,alt`).

        `thresholds` are the three thetas that part the four levels of the feedback.
        """
        bank, levels = read_bank(bank), checked_thresholds(thresholds)
        chosen, (asked, keys) = (
            feasible(bank, make_design(design, **options)),
            read_questions(questions, bank.items),
        )
        with stored.creating(Path(path)) as file:
            name = STANDIN if bank.synthetic else "the course's bank"
            stored.store_settings(
                file,
                design=chosen.settings(),
                seed=settle_seed(seed),
                bank=name,
                title=title,
                thresholds=levels,
            )
            for item, (question, key) in enumerate(zip(asked, keys, strict=True)):
                numbers = [
                    bank.a[item],
                    bank.b[item],
                    bank.c[item],
                    bank.groups[item] if bank.groups else None,
                ]
                words = [question.text, json.dumps(question.choices), *question[2:]]
                file.execute(
                    f"INSERT INTO items VALUES ({', '.join('?' * 11)})",
                    [item, bank.items[item], *numbers, *words],
                )
                file.execute("INSERT INTO keys VALUES (NULL, ?, ?, ?)", [item, key, now()])
        if bank.synthetic:
            warnings.warn(SYNTHETIC_WARNING, stacklevel=2)
        return cls(path)

    @property
    def students(self) -> tuple[str, ...]:
        return stored.stored_students(self._file)

    def _number(self, student: object) -> int:
        row = self._file.execute(
            "SELECT student FROM students WHERE id = ?", [cell_text(student)]
        ).fetchone()
        if row is None:
            raise InputError(f"{self.path} has no student {student}. Check the id, or enrol them.")
        return int(row[0])

    def enrol(
        self, roster: Source | Sequence[object], student_column: str | None = None
    ) -> list[str]:
        """Add a roster's students at any time, and give those who are new. Nobody is removed.

        Its other columns, such as names and addresses, are kept for the table of links.
        """
        with stored.transaction(self._file):
            known = frozenset(self.students)
            details = read_roster(roster, student_column, known)
            new = [name for name in details if name not in known]
            for number, name in enumerate(new, len(known)):
                self._file.execute("INSERT INTO students VALUES (?, ?, '{}')", [number, name])
                self.revoke(name)
            rows = [(json.dumps(columns), name) for name, columns in details.items()]
            self._file.executemany(
                "UPDATE students SET details = json_patch(details, ?) WHERE id = ?", rows
            )
        return new

    def revoke(self, student: object) -> None:
        """End a student's link at once, and give them a new one."""
        self._file.execute(
            "REPLACE INTO links VALUES (?, ?)", [secrets.token_urlsafe(24), self._number(student)]
        )

    def links(self, base_url: str) -> pd.DataFrame:
        """Each student's personal link, with the roster's other columns, for a mail merge."""
        if not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", base_url):
            raise InputError(
                f"--base-url must be like https://tests.example.edu, not {base_url!r}."
            )
        rows = self._file.execute(
            "SELECT id, token, details FROM students JOIN links USING (student) ORDER BY student"
        ).fetchall()
        table = pd.DataFrame(
            [(name, f"{base_url.rstrip('/')}/s/{token}") for name, token, _ in rows],
            columns=["student", "link"],
        )
        details = pd.DataFrame([json.loads(row[2]) for row in rows])
        return table.join(details.rename(columns={"link": "link in the roster"}))

    def open(self, date: str | datetime.date | None = None) -> int:
        """Freeze the forecast and open the next test, dated today unless told. Gives its number."""
        with stored.transaction(self._file):
            dates = stored.stored_dates(self._file)
            if still_open := self.status().query("open")["test"].tolist():
                raise InputError(f"Test {listed(still_open)} is still open. Close it first.")
            if len(dates) == self.design.tests:
                raise InputError(f"All {len(dates)} tests of this course have been given.")
            freeze(self._file, self.bank, self.design, _checked_date(date, dates[-1:], []))
            self._file.execute(
                "INSERT INTO openings VALUES (?, NULL, ?, NULL)", [len(dates), now()]
            )
        return len(dates) + 1

    def redate(self, test: int, date: str | datetime.date) -> None:
        """Correct a test's date. Scores follow it; stored forecasts stay."""
        with stored.transaction(self._file):
            dates = stored.stored_dates(self._file)
            check_count("test", test, 1, len(dates))
            day = _checked_date(date, dates[: test - 1][-1:], dates[test:][:1])
            self._file.execute("UPDATE tests SET date = ? WHERE test = ?", [day, test - 1])

    def make_up(self, test: int, students: Sequence[object] | None = None) -> None:
        """Open a past test again until `close`, to these students or all who have not finished it."""
        with stored.transaction(self._file):
            lengths = list(self.design.lengths[: len(stored.stored_dates(self._file))])
            if not lengths:
                raise InputError("No test has been given yet, so there is none to make up.")
            check_count("test", test, 1, len(lengths))
            lengths.append(lengths.pop(test - 1))
            feasible(
                self.bank, replace(self.design, length=lengths, tests=len(lengths), min_length=None)
            )
            names = [students] if isinstance(students, str) else students
            numbers = [None] if names is None else [self._number(name) for name in names]
            self._file.executemany(
                "INSERT INTO openings VALUES (?, ?, ?, NULL)",
                [(test - 1, n, now()) for n in numbers],
            )

            if done := [
                n
                for n in names or []
                if not any(due.test == test for due in self.desk.waiting(self._number(n)))
            ]:
                raise InputError(f"Test {test} has been finished already by {listed(done)}.")

    def close(self) -> None:
        """Close every open test. The answers of a half-finished one count."""
        if not self._file.execute(
            "UPDATE openings SET closed = ? WHERE closed IS NULL", [now()]
        ).rowcount:
            raise InputError("No test is open.")

    def status(self) -> pd.DataFrame:
        """By test: its date, whether it is open to anyone, and how many students got how far."""
        table = pd.read_sql(
            """
            SELECT test + 1 AS test, date,
                test IN (SELECT test FROM openings WHERE closed IS NULL) AS open,
                count(waiting = 0 OR NULL) AS finished,
                count(waiting > 0 OR NULL) AS unfinished,
                (SELECT count(*) FROM students) - count(waiting) AS not_started
            FROM tests LEFT JOIN (
                SELECT test, sum(mark IS NULL) AS waiting FROM marks GROUP BY student, test
            ) USING (test) GROUP BY test
            """,
            self._file,
        )
        return table.astype({"open": bool})

    def rekey(self, key: KeySource) -> dict[str, int]:
        """Correct some keys. Gives, for each item whose key changed, how many marks change with it."""
        given, changed = read_key(key), {}
        number = {folded(name): item for item, name in enumerate(self.bank.items)}
        if unknown := [name for plain, name in given.items.items() if plain not in number]:
            raise InputError(f"{given.name}: the course has no item {listed(unknown)}.")
        with stored.transaction(self._file):
            for item in (number[plain] for plain in given.items):
                name = self.bank.items[item]
                labels = right_labels(given, name, self.desk.question(name).choices)
                (old,) = self._file.execute(
                    "SELECT labels FROM keys WHERE item = ? ORDER BY version DESC", [item]
                ).fetchone()
                if labels != old:
                    query = (
                        "SELECT count(*) FROM marks WHERE item=? AND mark != (instr(?, choice)>0)"
                    )
                    (changed[name],) = self._file.execute(query, [item, labels]).fetchone()
                    self._file.execute(
                        "INSERT INTO keys VALUES (NULL, ?, ?, ?)", [item, labels, now()]
                    )
        return changed

    def reword(self, questions: Source) -> None:
        """Correct the texts and images from a whole table of questions. `rekey` corrects keys."""
        asked, _ = read_questions(questions, self.bank.items)
        with stored.transaction(self._file):
            for name, question in zip(self.bank.items, asked, strict=True):
                if question.choices.keys() != (labels := self.desk.question(name).choices.keys()):
                    raise InputError(
                        f"{name} must keep its choices {listed(labels, 26)}, which answers refer to."
                    )
                self._file.execute(
                    "UPDATE items SET text = ?, choices = ?, image = ?, image_type = ?, "
                    "image_text = ? WHERE name = ?",
                    [question.text, json.dumps(question.choices), *question[2:], name],
                )

    def set_thresholds(self, thresholds: Sequence[float]) -> None:
        stored.store_settings(self._file, thresholds=checked_thresholds(thresholds))

    def export(self) -> pd.DataFrame:
        """Every answer as a log, marked by the latest key."""
        with stored.transaction(self._file, "DEFERRED"):
            rows, students, dates = (
                stored.stored_answers(self._file),
                self.students,
                stored.stored_dates(self._file),
            )
        return pd.DataFrame(
            {
                "student": [students[k] for k in rows["student"]],
                "test": rows["test"] + 1,
                "position": rows["position"] + 1,
                "item": [self.bank.items[k] for k in rows["item"]],
                "response": rows["mark"],
                "choice": rows["choice"],
                "date": [dates[k] for k in rows["test"]],
                "answered_at": rows["at"],
            }
        )

    def next_item(self, student: object) -> Due | None:
        """The question now due, the same until it is answered; None if the student has none."""
        return self.desk.start(self._number(student))

    def answer(self, student: object, due: Due, choice: str) -> None:
        """Record a choice for a question from `next_item`. Sent again, it changes nothing."""
        if not self.desk.answer(self._number(student), due.test, due.position, choice):
            raise InputError(
                f"Question {due.position} of test {due.test} is not open to {student}."
            )

    def feedback(self, student: object) -> list[Result]:
        """What the student is shown: by test, an estimate and a level."""
        return self.desk.feedback(self._number(student))
