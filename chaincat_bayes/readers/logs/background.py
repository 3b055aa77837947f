"""Give a log's students their classes, and the columns of a roster."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...data.errors import InputError, listed, naming
from ...data.log import NOT_GIVEN, Log
from ...data.text import check_spellings, heading, is_blank, plain_id
from ...data.traits import Trait, crossed, find_trait, require_trait
from ..tables.table import HEADINGS, Source
from .roster import open_roster

# No class spans two values of these.
_HOLD_CLASSES = (
    *("semester", "term", "quarter", "academicyear", "schoolyear", "institution", "school"),
    *("campus", "site", "course", "instructor", "teacher"),
)
_MAY_HOLD_CLASSES = ("year", "cohort", "method", "treatment", "condition")
_PERSONAL = re.compile(r"gender|sex|female|male|race|ethnicity|firstgen.*|pell|urm|major|age.*")
_COUNTED_LABEL = re.compile(
    r"((s|sec|sect|section|class|period|p)\W*)?\d{1,3}|[a-z]", re.IGNORECASE
)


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


def with_classes(log: Log, named: str | Sequence[str] | None) -> Log:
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
            check_spellings(pd.unique(trait.values), f"{log.name}: column {trait.name}")
            found = trait if named else _told_apart(log, trait)
            remarks += found.remarks(log)
        else:
            remarks.append(
                f"Column {found.name} gives the classes. If {trait.name} says who was taught "
                f"together, say --class-column {trait.name!r}."
            )
    return replace(
        log,
        classes=tuple(found.values) if found else (),
        class_column=found.name if found else "",
        are_classes_stated=bool(named),
        remarks=tuple(dict.fromkeys([*log.remarks, *remarks])),
    )


def _recur_under(classes: np.ndarray, other: Trait) -> bool:
    """Whether a class's name comes again, for several students, under another value of that column."""
    is_given = (classes != NOT_GIVEN) & (other.values != NOT_GIVEN)
    sizes = pd.crosstab(classes[is_given], other.values[is_given])
    is_sizeable = sizes.ge(np.maximum(0.15 * sizes.sum(axis=1), 3), axis=0)
    return bool(other.is_steady and (is_sizeable.sum(axis=1) > 1).any())


def _told_apart(log: Log, classes: Trait) -> Trait:
    """Section 1 in the fall is not section 1 in the spring."""
    for name in _HOLD_CLASSES:
        if (other := find_trait(log, name)) and _recur_under(classes.values, other):
            classes = crossed([other, classes])
    for name in _MAY_HOLD_CLASSES:
        _ask_if_numbered_within(log, classes.name, classes.values, name)
    return classes


def check_classes_under(log: Log, columns: Sequence[str]) -> None:
    """These columns give the cohorts, each of which may have numbered its own classes."""
    for name in columns if log.classes and not log.are_classes_stated else ():
        if not _PERSONAL.fullmatch(heading(name)):
            _ask_if_numbered_within(log, log.class_column, np.array(log.classes, object), name)


def _ask_if_numbered_within(log: Log, column: str, classes: np.ndarray, name: str) -> None:
    other = find_trait(log, name)
    own_labels = {label.rpartition(" / ")[2] for label in set(classes) - {NOT_GIVEN}}
    if other and all(map(_COUNTED_LABEL.fullmatch, own_labels)) and _recur_under(classes, other):
        columns = column.replace(" / ", ",")
        raise InputError(
            f"{log.name}: the same {column} has students of more than one {other.name}. If each "
            f"{other.name} numbers its own classes, say --class-column '{other.name},{columns}'. If "
            f"they were taught together, say --class-column '{columns}'."
        )
