"""The students of a course."""

from collections.abc import Collection, Sequence

import pandas as pd

from ..data.errors import listed
from ..data.text import plain_id
from .tables import HEADINGS, Source, read_table

MAX_STUDENTS = 20_000


def read_roster(
    source: Source | Sequence[object], column: str | None, enrolled: Collection[str]
) -> dict[str, dict[str, str]]:
    """The filled cells of the other columns, by student."""
    if isinstance(source, Sequence) and not isinstance(source, str):
        source = pd.DataFrame({"student": source})
    table = read_table(source, "roster", HEADINGS["student"])
    column = table.require("student", column, nameable=True)
    table.check_ids(column)
    ids = table.unique_labels(column)
    everyone = pd.Index([*enrolled, *ids]).unique()
    # A spreadsheet strips the zeros of 007, which would enrol that student a second time.
    alike = everyone[everyone.map(plain_id).duplicated(keep=False)]
    if len(alike):
        raise table.error(
            f"the ids {listed(sorted(alike))} differ only in case, spacing or leading zeros, counting "
            "those who are enrolled. Spell each one way."
        )
    if len(everyone) > MAX_STUDENTS:
        raise table.error(f"a course holds up to {MAX_STUDENTS:,} students. Split the class.")
    return {
        name: {heading: text for heading, text in row.items() if text and heading != column}
        for name, row in zip(ids, table.cells.to_dict("records"), strict=True)
    }
