"""Know a student again, although their id is typed another way."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ...data.errors import InputError, listed, naming
from ...data.log import Log
from ...data.text import folded, plain_id
from ...data.traits import find_trait
from ...irt.maths import Ints
from ..tables.table import HEADINGS, Table

ONE_FILE_A_TEST = (
    "Each file is taken as one test. If groups have files of their own, join those into one for each "
    "test, with a column that names the group."
)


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
                f"{naming(sets, noun='case')}."
            )
    student_of, _ = pd.MultiIndex.from_arrays([plain, spellings.where(is_apart, "")]).factorize()
    return student_of[spelling_of], list(spellings.groupby(student_of).first()), remarks


def check_same_students(log: Log) -> None:
    """Refuse a file for each test, if the files are about different people."""
    from scipy.sparse.csgraph import connected_components  # a single file's score need not load it

    sat = (log.counts > 0).astype(int)
    _, part = connected_components(sat.T @ sat)
    if 1 < len(set(part)) < len(part):
        tests = np.array(log.tests)
        raise InputError(
            f"{log.name}: nobody who sat {listed(tests[part == part[0]])} sat "
            f"{listed(tests[part != part[0]])}. {ONE_FILE_A_TEST}"
        )
    # A response's id is new each time, unlike its student's.
    witnesses = [name for name in HEADINGS["student"] if name != "responseid"]
    for name in [*witnesses, *_naming_columns(log)]:
        trait = find_trait(log, name)
        if (
            trait
            and _are_small_numbers(trait.values, log)
            and not _are_small_numbers(log.students, log)
        ):
            continue  # it only counts the rows
        if trait and trait.changed.sum() > (sat.sum(axis=1) > 1).sum() / 2:
            raise InputError(
                f"{log.name}: column {trait.name} differs between tests for most students with the "
                f"same id, so the ids may be row numbers. Match by --student-column {trait.name!r}; "
                "or if the ids are right, leave it out with --ignore-column."
            )


def _are_small_numbers(names: Iterable[str], log: Log) -> bool:
    return all(name.isdecimal() and int(name) <= 2 * len(log.students) for name in names)


def _naming_columns(log: Log) -> list[str]:
    """If the ids are small numbers: the columns that give each student one value, as ids do."""
    if not _are_small_numbers(log.students, log):
        return []
    found = []
    sittings = log.details.drop_duplicates(["student", "test"])
    for column in sittings.columns.drop(["student", "test", "item", "choice"], errors="ignore"):
        is_one_to_a_student = not sittings.duplicated(["test", column]).any()
        comes_again = sittings[column].duplicated(keep=False).mean() > 0.5
        if is_one_to_a_student and comes_again and len(log.students) > 5:
            found.append(column)
    return found
