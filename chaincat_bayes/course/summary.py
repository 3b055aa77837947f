"""How a class is doing, for its instructor."""

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.class_fit import ClassFit
from ..adaptive.estimates import normal_estimates
from ..adaptive.hierarchical import Hierarchical
from ..adaptive.priors import Calendar
from ..checks.class_findings import Interval, class_findings, repeats_table, students_table
from ..data.attendance import PATTERNS, Attendance
from ..data.bank import Bank
from ..data.errors import check_level
from ..data.log import Log
from ..data.results import as_dataset, provenance
from ..irt.repeats import Habits, earlier_meetings, given_history
from ..kernels.class_effects import FIRST_COVARIATE, PRACTICE
from ..kernels.class_state import Normals
from ..readers.log import read_log
from .course import Course


def class_summary(course: Course, level: float = 0.9, *, keep_rushed: bool = False) -> xr.Dataset:
    """What the class report shows, in hindsight under the hierarchical model's fast fit.

    Args:
        course: An open `Course`.
        level: The probability in the central intervals.
        keep_rushed: Let rushed sittings count in the estimates.

    Returns:
        Each student's `theta`, `sd`, `lower` and `upper` by test, and whether they `sat` it. The same
        four for the class's curve, for the followed students' gain, and for that gain extrapolated to
        everyone, as `curve_theta`, `gain_theta`, `everyones_gain_theta` and so on. By student,
        `followed` and `flags`, and by quantity `repeats_estimate` with its ends, all as in `track`. By
        test, the participation of `Course.status`. By content group, the `share_right` beside the
        `share_expected` from the students' thetas, and its standard error `share_se`.
    """
    check_level(level)
    recorded = read_log(course, keep_rushed=keep_rushed)
    log = recorded.without_rushed().as_sat()
    bank = course.bank
    prior = course.design.prior if isinstance(course.design.prior, Hierarchical) else Hierarchical()
    fit = prior.in_hindsight(Calendar.of(log, bank), log.answers, len(log.students))
    result = xr.Dataset(
        {"sat": (("student", "test"), log.counts > 0)},
        {"student": np.array(log.students, object), "test": log.test_labels},
    )
    if log.rushed is not None and log.rushed.any():
        result["rushed"] = (("student", "test"), log.rushed)
    for prefix, dims, (mean, sd) in [
        ("", ("student", "test"), fit.paths),
        ("curve_", ("test",), _only(fit.curve)),
        ("gain_", (), _only(fit.gain)),
        ("everyones_gain_", (), _only(fit.everyones_gain)),
    ]:
        for name, values in normal_estimates(mean, sd, level)._asdict().items():
            result[prefix + name] = (dims, values)
    participation = course.status().set_index("test").loc[log.test_labels]
    result = result.merge(as_dataset(participation, "test"))
    result = result.merge(_by_group(bank, log, fit))

    attendance = Attendance.of(log.counts > 0)
    students = students_table(recorded, attendance, fit.departs)
    repeats = repeats_table(
        log, **(_habits(fit, level) if prior.memory and log.repeat_share else {})
    )
    offsets = {
        pattern: _interval(fit.effects(FIRST_COVARIATE + place), level)
        for place, pattern in enumerate(PATTERNS)
    }
    result = result.merge(as_dataset(students, "student"))
    result = result.merge(as_dataset(repeats.add_prefix("repeats_"), "quantity"))
    settings = {
        "level": level,
        "notes": recorded.notes(),
        "findings": class_findings(recorded, log, bank, fit.paths, repeats, offsets, students),
        "title": course.title,
        "synthetic_bank": bank.synthetic,
    }
    return result.assign_attrs(provenance("course", settings))


def _only(by_class: Normals) -> Normals:
    return Normals(by_class.mean[0], by_class.sd[0])


def _interval(by_class: Normals, level: float) -> Interval:
    estimate, _, lower, upper = normal_estimates(*by_class, level).only()
    return estimate, lower, upper


def _habits(fit: ClassFit, level: float) -> dict[str, Interval]:
    values = fit.prior.consistency.values
    weights = fit.consistency[0]
    below = np.cumsum(weights) - weights / 2
    lower, upper = np.interp([(1 - level) / 2, (1 + level) / 2], below, values)
    habits = {"consistency": (float(weights @ values), float(lower), float(upper))}
    if fit.learns_practice[0]:
        habits["practice"] = _interval(fit.effects(PRACTICE), level)
    return habits


def _by_group(bank: Bank, log: Log, fit: ClassFit) -> xr.Dataset:
    """Adaptive tests hold the share right near a half, so each is set beside the share expected."""
    asked, right = log.stacked()
    answered = asked >= 0
    student, test, _ = np.nonzero(answered)
    item = asked[answered]
    curve = fit.curve.mean[0, test]
    own = fit.paths.mean[student, test] - curve
    memory = fit.memory(0)
    habits = Habits(memory.consistency[0], memory.practice[0]) if memory else Habits()
    earlier = earlier_meetings(student, item)
    expected = given_history(bank.model[item], own, curve, right[answered], earlier, habits).right
    rows = pd.DataFrame(
        {"right": right[answered], "expected": expected, "variance": expected * (1 - expected)}
    )
    groups = rows.groupby(np.array(bank.groups or ["all items"] * len(bank), object)[item])
    mean = groups.mean()
    table = {
        "answers": groups.size(),
        "share_right": mean["right"],
        "share_expected": mean["expected"],
        "share_se": np.sqrt(mean["variance"] / groups.size()),
    }
    return as_dataset(pd.DataFrame(table), "group")
