"""Who a log's students are: each one's cohort, class, covariates and attendance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..irt.cohorts import Predictors
from ..irt.maths import Ints
from .attendance import PATTERNS, Attendance, Flags
from .errors import InputError, counted, listed
from .log import NOT_GIVEN, Log
from .text import as_number, folded, heading, natural_key
from .traits import Trait, require_trait

MAX_COHORTS = 20
MAX_CLASSES = 1000
MAX_CATEGORIES = 60  # of one covariate
NEARLY_ALL = 0.9  # the share of students that makes a class one cohort's, or a cohort one class
_FEWEST_NUMBERS = 7  # a column with fewer distinct numbers may hold codes, so they are categories


@dataclass(frozen=True, eq=False)
class Composition:
    """Arrays are by student.

    Attributes:
        by: The column that names the cohorts. Without one, everybody is in one nameless cohort.
        cohorts: Their names, the reference first.
        classes: Their names, if there are several.
        adjusted: The columns from which the `covariates` were made. Those are centred.
        remarks: Sentences on how the columns were read.
    """

    by: str | None
    cohorts: tuple[str, ...]
    cohort: Ints
    classes: tuple[str, ...]
    in_class: Ints
    adjusted: tuple[str, ...]
    covariates: pd.DataFrame
    attendance: Attendance
    remarks: tuple[str, ...]

    @cached_property
    def cells(self) -> tuple[Predictors, Ints]:
        """The distinct rows of the `predictors`, and each student's place among them."""
        return self.predictors.cells()

    @classmethod
    def of(
        cls,
        log: Log,
        by: str | Sequence[str] | None = None,
        reference: object = None,
        adjust: Iterable[str] = (),
    ) -> Self:
        attendance = Attendance.of(log.counts > 0)
        method = require_trait(log, by, "--by") if by else None
        if method is None and reference is not None:
            raise InputError("--reference names one of the cohorts of --by, so give that too.")
        cohorts = _cohorts(log, method, attendance, reference) if method else [""]
        cohort = pd.Index(cohorts).get_indexer(
            method.values if method else [""] * len(log.students)
        )

        adjusted = [require_trait(log, name, "--adjust") for name in _each_once(adjust)]
        covariates = pd.DataFrame(index=range(len(log.students)))
        remarks = [
            remark for trait in [method, *adjusted] if trait for remark in trait.remarks(log)
        ]
        for trait in adjusted:
            if trait.name == log.class_column:
                raise InputError(
                    f"Classes are allowed for already. Leave out --adjust {trait.name!r}."
                )
            columns, remark = _covariates(log, trait)
            covariates = covariates.join(columns - columns.mean())
            remarks.append(remark)

        # If the cohorts are the classes, then their differences are what was asked for.
        has_classes = log.classes and not (method and method.name == log.class_column)
        classes = sorted(set(log.classes), key=natural_key) if has_classes else []
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{log.name} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Take a "
                f"part of them, or say --ignore-column {log.class_column!r}."
            )
        in_class = pd.Index(classes).get_indexer(log.classes) if classes else np.zeros_like(cohort)
        found = cls(
            method.name if method else None,
            tuple(cohorts),
            cohort,
            tuple(classes),
            in_class,
            tuple(trait.name for trait in adjusted),
            covariates,
            attendance,
            tuple(remarks),
        )
        found._check_separable()
        return found

    @cached_property
    def _attendance_covariates(self) -> pd.DataFrame:
        table = pd.DataFrame(self.attendance.covariates(self.cohort), columns=PATTERNS)
        return table.loc[:, table.any()]

    @property
    def patterns(self) -> list[str]:
        """The patterns of attendance that need an offset."""
        return list(self._attendance_covariates)

    @cached_property
    def predictors(self) -> Predictors:
        covariates = self.covariates.to_numpy(float)
        attendance = self._attendance_covariates.to_numpy(float)
        return Predictors(self.cohort, self.in_class, self._subclass, covariates, attendance)

    @cached_property
    def compared(self) -> list[int]:
        """The named cohorts that have a gain, by number."""
        return [
            number
            for number, name in enumerate(self.cohorts)
            if name != NOT_GIVEN and self.attendance.spans_the_course(self.cohort == number)
        ]

    @cached_property
    def in_comparison(self) -> Flags:
        """The students whom the cohorts' gains are about."""
        return self.attendance.in_headline(self.cohort) & np.isin(self.cohort, self.compared)

    @cached_property
    def _subclass(self) -> Ints:
        return np.unique(self.in_class * len(self.cohorts) + self.cohort, return_inverse=True)[1]

    @cached_property
    def subclasses(self) -> list[str]:
        """Each cohort within each class, if classes hold several cohorts."""
        if not self.classes:
            return []
        sizes = pd.crosstab(self.in_class[self.in_comparison], self.cohort[self.in_comparison])
        if sizes.max(axis=1).sum() >= NEARLY_ALL * self.in_comparison.sum():
            return []
        _, first = np.unique(self._subclass, return_index=True)
        return [f"{self.classes[self.in_class[k]]}: {self.cohorts[self.cohort[k]]}" for k in first]

    def _check_separable(self) -> None:
        if not (self.by and self.adjusted):
            return
        these = np.isin(self.cohort, self.compared)
        covariates = np.column_stack([np.ones(these.sum()), self.predictors.covariates[these]])
        with_cohorts = np.column_stack([covariates, self.cohort[these, None] == self.compared])
        added_rank = np.linalg.matrix_rank(with_cohorts) - np.linalg.matrix_rank(covariates)
        if added_rank < len(self.compared) - 1:
            raise InputError(
                f"A student's {self.by} follows from their {' and '.join(self.adjusted)}, so the one "
                "cannot be told from the other. Leave that column out of --adjust."
            )


def _each_once(names: Iterable[str]) -> list[str]:
    return list({heading(name): name for name in names}.values())


def _cohorts(log: Log, trait: Trait, attendance: Attendance, reference: object) -> list[str]:
    names = sorted(set(trait.values), key=lambda name: (name == NOT_GIVEN, natural_key(name)))
    if len(names) > MAX_COHORTS:
        raise InputError(
            f"{log.name}: column {trait.name} has {len(names):,} values ({listed(names, 4)}), and --by "
            f"takes up to {MAX_COHORTS}. Group them; or, for a number, use `track --adjust`."
        )
    sizes = {
        name: (trait.values == name).sum()
        for name in names
        if name != NOT_GIVEN and attendance.spans_the_course(trait.values == name)
    }
    if len(sizes) < 2:
        when = " both early and late in the course" if len(log.tests) > 1 else ""
        raise InputError(
            f"{log.name}: --by needs two cohorts with answers{when}, and "
            f"column {trait.name} gives {counted(len(sizes), 'such cohort')}, among {listed(names)}."
        )
    first = max(sizes, key=sizes.__getitem__)
    if reference is not None:
        first = {folded(name): name for name in sizes}.get(folded(str(reference)), "")
        if not first:
            raise InputError(f"--reference must be one of {listed(sizes, 20)}, not {reference!r}.")
    return [first, *(name for name in names if name != first)]


def _covariates(log: Log, trait: Trait) -> tuple[pd.DataFrame, str]:
    """A column as a standardised number or as indicators, and a sentence that says which."""
    values = pd.Series(trait.values)
    is_given = values != NOT_GIVEN
    numbers = values.map(as_number).astype(float)
    counts = values.value_counts()
    if values[is_given].nunique() < 2:
        raise InputError(
            f"{log.name}: column {trait.name} does not vary. Leave it out of --adjust."
        )
    if numbers.nunique() < _FEWEST_NUMBERS:
        if len(counts) > MAX_CATEGORIES:
            raise InputError(
                f"{log.name}: column {trait.name} has {len(counts):,} values, and --adjust takes up to "
                f"{MAX_CATEGORIES} categories. Group them."
            )
        commonest, *others = counts.index
        indicators = {f"{trait.name}: {name}": values == name for name in others}
        remark = f"Adjusted for {trait.name}, as {len(counts)} categories beside {commonest}."
        return pd.DataFrame(indicators, dtype=float), remark
    if len(stray := values[is_given & ~np.isfinite(numbers)]):
        raise InputError(
            f"{log.name}: column {trait.name} holds numbers, but {stray.iloc[0]!r} for student "
            f"{log.students[stray.index[0]]}. Give a number, or leave the cell empty."
        )
    columns = {trait.name: ((numbers - numbers.mean()) / numbers.std()).fillna(0.0)}
    if not is_given.all():
        columns[f"{trait.name}: {NOT_GIVEN}"] = ~is_given
    remark = (
        f"Adjusted for {trait.name}, as a number from {numbers.min():g} to {numbers.max():g}. Its "
        f"effects are for one SD, which is {numbers.std():.3g}."
    )
    return pd.DataFrame(columns, dtype=float), remark
