"""One sitting's answers, a student by item matrix."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .errors import counted, listed

MISSING = -1


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """Marks of 1 (right), 0 (wrong) and -1 (not answered), with how they were read."""

    name: str
    students: tuple[str, ...]
    items: tuple[str, ...]
    marks: NDArray[np.int8]  # (student, item)
    blanks: int = 0
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by column
    key: dict[str, set[str]] = field(default_factory=dict)  # the right options, by item
    chosen: dict[str, pd.Categorical] = field(default_factory=dict)  # by item, if there is a key

    def __repr__(self) -> str:
        return f"<Responses: {' '.join(self.notes())}>"

    @property
    def present(self) -> NDArray[np.bool_]:
        return np.asarray((self.marks != MISSING).any(axis=1))

    def select(self, students: Any = slice(None), items: Any = slice(None)) -> "Responses":
        """Some of the students and items, each by mask, places or slice."""
        kept = tuple(np.array(self.items, object)[items])
        return replace(
            self,
            students=tuple(np.array(self.students, object)[students]),
            items=kept,
            marks=self.marks[students][:, items],
            key={item: self.key[item] for item in kept if item in self.key},
            chosen={item: self.chosen[item][students] for item in kept if item in self.chosen},
        )

    def notes(self) -> list[str]:
        """What was read, in sentences."""
        absent = np.array(self.students, object)[~self.present]
        left_out = listed((f"{column} ({why})" for column, why in self.left_out.items()), 40)
        notes = [
            f"{counted(len(self.students), 'student')}, {counted(len(self.items), 'item')}: "
            f"{listed(self.items, 60)}.",
            f"Columns left out: {left_out or 'none'}.",
            f"Blank answers: {self.blanks:,}.",
        ]
        if len(absent):
            notes.append(f"Absent, with no answers: {listed(absent)}.")
        offered = {option for chosen in self.chosen.values() for option in chosen.categories}
        if never := sorted(offered - {""}.union(*self.key.values())):
            notes.append(
                f"Right for no item, so always wrong: {listed(never)}. "
                "Declare a code for no answer with --missing."
            )
        return notes
