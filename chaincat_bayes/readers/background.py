"""Give a log's students their classes, and the columns of a roster."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..data.errors import listed, naming
from ..data.log import NOT_GIVEN, Log
from ..data.text import heading, is_blank, plain_id
from ..data.traits import find_trait, require_trait
from .roster import open_roster
from .tables import HEADINGS, Source


def with_roster(log: Log, source: Source, student_column: str | None) -> Log:
    """Where the roster and the answers both give a value, the roster's counts."""
    table, id_column = open_roster(source, None, log.students)
    id_column = (student_column and table.find(heading(student_column))) or id_column
    of_classes = table.column("class")
    if not id_column and of_classes and (classes := find_trait(log, of_classes)):
        id_column = of_classes  # a row a class, which says what its students have in common
        ids = pd.Index(table.unique_labels(id_column))
        in_class, names = pd.factorize(classes.values)
        row = _rows_of(pd.Index(names), ids)[in_class]
    else:
        id_column = id_column or table.require("student")
        table.check_ids(id_column)
        row = _rows_of(pd.Index(log.students), pd.Index(table.unique_labels(id_column)))
    students = np.array(log.students, object)
    if (row < 0).all():
        raise table.error(
            f"none of its ids ({listed(table.labels(id_column), 3)}) is among those of {log.name} "
            f"({listed(students, 3)}). Use the same ids in both."
        )
    remarks = []
    if len(unlisted := students[row < 0]):
        remarks.append(f"The roster lacks {naming(unlisted)}.")
    background = log.background.reindex(pd.Index(students, name="student"))
    details = log.details
    for column in table.cells.columns.drop(id_column):
        texts = table.apply(column, lambda text: NOT_GIVEN if is_blank(text) else text)
        values = np.where(row >= 0, texts[row], NOT_GIVEN)
        if earlier := find_trait(log, column):
            values = np.where(values == NOT_GIVEN, earlier.values, values)
            differs = [
                was != NOT_GIVEN and plain_id(was) != plain_id(now)
                for was, now in zip(earlier.values, values, strict=True)
            ]
            if len(moved := students[differs]):
                remarks.append(f"The roster's {column} overrules the answers' for {naming(moved)}.")
            background = background.drop(columns=earlier.name, errors="ignore")
            details = details.drop(columns=earlier.name, errors="ignore")
        background[column] = np.where(values == NOT_GIVEN, "", values)
    return replace(log, background=background, details=details, remarks=(*log.remarks, *remarks))


def _rows_of(students: pd.Index, ids: pd.Index) -> np.ndarray:
    """Each student's place among the ids, or -1: by spelling, or else by a plain id that is unique."""
    row = pd.Series(range(len(ids)), ids.map(plain_id))
    row = row[~row.index.duplicated(keep=False)]
    plain = students.map(plain_id)
    by_plain_id = np.where(plain.duplicated(keep=False), -1, row.reindex(plain, fill_value=-1))
    return np.where(students.isin(ids), ids.get_indexer(students), by_plain_id)


def with_classes(log: Log, named: str | None) -> Log:
    """By the named column, or else the first with a usual heading that tells students apart."""
    if named:
        candidates = [require_trait(log, named, "--class-column")]
    else:
        candidates = [trait for name in HEADINGS["class"] if (trait := find_trait(log, name))]
    remarks = []
    found = None
    for trait in candidates:
        if heading(trait.name) == "class":
            trait.check_steady(log)
        if not trait.is_steady:  # it may be a section of the test, or of a book
            remarks.append(f"Column {trait.name} changes for the same student, so it is no class.")
        elif len(set(trait.values) - {NOT_GIVEN}) < 2:
            continue
        elif found is None:
            found = trait
            remarks += trait.remarks(log)
        else:
            remarks.append(
                f"Column {found.name} gives the classes. If {trait.name} says who was taught "
                f"together, say --class-column {trait.name!r}."
            )
    return replace(
        log,
        classes=tuple(found.values) if found else (),
        class_column=found.name if found else "",
        remarks=tuple(dict.fromkeys([*log.remarks, *remarks])),
    )
