"""What to know of some cohorts before trusting their contrast."""

import numpy as np
import pandas as pd

from ..data.composition import Composition
from ..data.errors import listed
from ..data.log import Log
from ..data.traits import NOT_GIVEN

_FEW_CLASSES = 8  # with fewer, their SD is mostly the prior's


def confounded_cohorts(log: Log, students: Composition) -> list[str]:
    """The compared cohorts that are one class, and the whole of it."""
    if not (students.by and log.classes):
        return []
    these = np.isin(students.cohort, students.compared) & log.counts.any(axis=1)
    pairs = pd.DataFrame({"cohort": students.cohort, "class": log.classes})[these].drop_duplicates()
    is_alone = ~pairs["cohort"].duplicated(keep=False) & ~pairs["class"].duplicated(keep=False)
    return [students.cohorts[number] for number in sorted(pairs["cohort"][is_alone])]


def cohort_findings(log: Log, students: Composition) -> list[str]:
    if not students.by:
        return []
    return [*_on_classes(log, students), *_on_attendance(students)]


def _on_classes(log: Log, students: Composition) -> list[str]:
    by = students.by
    if not log.classes:
        return [
            "No column tells classes apart, so the intervals take the students to be independent. "
            f"If each {by} had classes of its own, they are too narrow: add a column `class`, or "
            f"name one with --class-column. With one class a {by}, the {by} cannot be told from "
            "the class."
        ]
    if not students.classes:
        return [
            "These are differences between particular classes. With one class a cohort, a teaching "
            "method cannot be told from the class: from its teacher, its hour or who chose it."
        ]
    if confounded_cohorts(log, students):
        return [
            "A cohort of one class shows nothing of how its classes would differ. The intervals allow "
            "for as much as the prior, and any other classes, suggest. Only more classes can settle it."
        ]
    mostly_in_one = (
        pd.crosstab(students.in_class, students.cohort, normalize="index").max(axis=1) > 0.9
    )
    if len(students.classes) < _FEW_CLASSES and mostly_in_one.mean() > 0.5:
        return [
            f"With only {len(students.classes)} classes, the width of the intervals rests partly "
            "on the prior for how much classes differ."
        ]
    return []


def _on_attendance(students: Composition) -> list[str]:
    attendance = students.attendance
    findings = []
    leavers = []
    for number, name in enumerate(students.cohorts):
        these = students.cohort == number
        if name == NOT_GIVEN:
            continue
        if number not in students.compared:
            findings.append(f"Cohort {name} is not compared: it lacks early tests, or late ones.")
        elif not attendance.followed[these].any():
            findings.append(
                f"Nobody in cohort {name} is followed, so its gain takes its early and its late "
                "students to be alike."
            )
        leavers.append(f"{attendance.left[these].sum():,} of {these.sum():,} in {name}")
    if attendance.left.any():
        findings.append(
            f"{attendance.left.sum():,} left before the end: {listed(leavers, 20)}. The cohorts' "
            f"figures are of those who stayed, so they mislead if the {students.by} decided who did."
        )
    return findings
