"""Know a student again, although their id is typed another way."""

import re

import numpy as np
import pandas as pd

from ..data.errors import counted, listed
from ..data.text import folded
from ..irt.maths import Ints
from .tables import Table


def plain_id(name: str) -> str:
    """An id without its case and spaces, nor what a spreadsheet changes: 007 and 7.0 are both 7."""
    return re.sub(r"^0+|\.0$", "", "".join(name.casefold().split()))


def students_across_tests(
    table: Table, column: str, test_of: Ints
) -> tuple[Ints, list[str], list[str]]:
    """Each row's student, the students' ids as first spelt, and remarks on ids that are alike.

    Spellings of one plain id are one student, unless two of them sat the same test.
    """
    table.check_ids(column)
    table.labels(column)
    spelling_of, found = pd.factorize(table.cells[column])
    spellings = pd.Series(np.array(found, object))
    plain = spellings.map(plain_id)
    is_alike = plain.duplicated(keep=False).to_numpy()
    rows = is_alike[spelling_of]
    sat = pd.DataFrame({"spelling": spelling_of[rows], "test": test_of[rows]}).drop_duplicates()
    sat["plain"] = plain[sat["spelling"]].to_numpy()
    is_apart = plain.isin(sat["plain"][sat.duplicated(["plain", "test"])])

    apart = spellings[is_apart]
    if len(unclear := apart[apart.map(folded).duplicated(keep=False)]):
        first, second, *_ = unclear[unclear.map(folded) == folded(unclear.iloc[0])]
        raise table.error(
            f"the ids {first} and {second} ({table.rows(table.cells[column] == second)}) differ only "
            "in case or spacing. Spell one student one way, and two students differently."
        )
    remarks = []
    for these, outcome in [
        (is_alike & ~is_apart, "taken as one student"),
        (is_apart, "kept apart, as they sat the same test"),
    ]:
        if len(sets := spellings[these].groupby(plain[these], sort=False).agg(" and ".join)):
            remarks.append(
                f"Ids that differ only in case, spaces or zeros were {outcome}, in "
                f"{counted(len(sets), 'case')}: {listed(sets)}."
            )
    student_of, _ = pd.MultiIndex.from_arrays([plain, spellings.where(is_apart, "")]).factorize()
    return student_of[spelling_of], list(spellings.groupby(student_of).first()), remarks
