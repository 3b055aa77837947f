"""Who has sat what. Students who have withdrawn are not counted."""

import pandas as pd

from ..data.sitting_state import State
from ..readers.logs.roster import name_in
from ..store.record import Record


def sittings_table(record: Record) -> pd.DataFrame:
    names = list(map(name_in, record.details()))
    rows = [
        (test, student, names[number], sitting.state.value, sitting.answered)
        for number, student in record.enrolled().items()
        for test, sitting in enumerate(record.sittings(number), 1)
    ]
    table = pd.DataFrame(rows, columns=["test", "student", "name", "state", "answered"])
    return table.sort_values("test", kind="stable", ignore_index=True)


def answers_table(record: Record, with_pilots: bool) -> pd.DataFrame:
    """As a log. It has the answers of students who have withdrawn too."""
    rows = record.answers()
    students = record.students()
    dates = record.dates()
    names = record.item_names()
    if not with_pilots:
        rows = rows[rows["item"] < len(names) - len(record.pilots())].reset_index(drop=True)
    return pd.DataFrame(
        {
            "student": [students[k] for k in rows["student"]],
            "test": rows["test"] + 1,
            "position": rows["position"] + 1,
            "item": [names[k] for k in rows["item"]],
            "response": rows["mark"],
            "choice": rows["choice"],
            "date": [dates[k] for k in rows["test"]],
            "answered_at": rows["at"],
        }
    )


def participation(record: Record) -> pd.DataFrame:
    """By test. One that closed before a student joined does not count them as not started."""
    by_student = [record.sittings(student) for student in record.enrolled()]
    open_tests = record.open_tests()
    rows = []
    for test, date in enumerate(record.dates()):
        sittings = [own[test] for own in by_student]
        started = sum(sitting.shown > 0 for sitting in sittings)
        finished = sum(sitting.is_finished for sitting in sittings)
        not_started = sum(
            sitting.state in (State.NOT_STARTED, State.MISSED) for sitting in sittings
        )
        rows.append((test + 1, date, test in open_tests, finished, started - finished, not_started))
    return pd.DataFrame(
        rows, columns=["test", "date", "open", "finished", "unfinished", "not_started"]
    )
