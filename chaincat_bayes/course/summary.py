"""How a class is doing, for its instructor."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray

from ..adaptive.class_fit import ClassFit
from ..adaptive.estimates import normal_estimates, weighted_likelihood_estimates
from ..adaptive.hierarchical import Hierarchical
from ..adaptive.priors import Calendar
from ..checks.class_findings import Interval, class_findings, repeats_table, students_table
from ..data.attendance import PATTERNS, Attendance
from ..data.bank import Bank
from ..data.course_record import Record
from ..data.errors import InputError, check_level, counted
from ..data.log import Log
from ..data.results import as_dataset, provenance
from ..data.sitting_state import PENDING, State
from ..irt.gains import percent_correct
from ..kernels.class_effects import FIRST_COVARIATE, PRACTICE
from ..kernels.class_state import Normals
from ..readers.log import log_and_states, read_log
from ..readers.roster import name_in
from .attention import attention
from .course import Course
from .participation import participation
from .topics import by_group, wrong_options


def class_summary(course: Course, level: float = 0.9, *, keep_rushed: bool = False) -> xr.Dataset:
    """What the class report shows, in hindsight under the hierarchical model's fast fit.

    Students who have withdrawn are left out. Before the first answer it has only the first two groups
    of variables below.

    Args:
        course: An open `Course`.
        level: The probability in the central intervals.
        keep_rushed: Let rushed sittings count in the estimates.

    Returns:
        By student: their `name` in the roster, any reasons for `attention`, and their `latest_theta`
        and `level`, which are of the last test that they sat.

        By student and test `given`, which is each one opened: the `state` and the number `answered`,
        as in `Course.sittings`, and whether it was `too_fast`. By that test, whether it is
        `being_given`, and not closed or a make-up.

        By student and test: `theta`, `sd`, `lower` and `upper`; whether they `sat` it, or are
        `excused`; and `own_theta`, from that test's answers alone.

        The first four of those for the class's curve, for the followed students' gain, and for that
        gain extrapolated to everyone, as `curve_theta`, `gain_theta`, `everyones_gain_theta` and so on.
        The gain as percent correct: `points_before`, and `points` with `points_lower` and
        `points_upper`. It leaves out a third or later test that some have still to finish.

        By student, `followed` and `flags`, and by quantity `repeats_estimate` with its ends, all as in
        `track`. By test, the participation of `Course.status`.

        By content group, the `share_right` beside the `share_expected` from the students' thetas, and
        its standard error `share_se`. By `wrong` option of those chosen most: `wrong_item`,
        `wrong_choice`, and how many `wrong_students` chose it of the `wrong_of` who met the item.
    """
    check_level(level)
    bank = course.bank
    with course.file.reading() as record:
        everyone, states = log_and_states(record, course.file.name)
        if not record.enrolled():
            raise InputError(f"{everyone.name} has no students, or they have all withdrawn.")
        if not everyone.tests:
            raise InputError(f"There is nothing to report until {everyone.name} has opened a test.")
        is_enrolled = np.isin(range(len(everyone.students)), list(record.enrolled()))
        recorded = everyone.of_students(is_enrolled)
        result = _sittings(record, recorded, states[is_enrolled])
        recorded = read_log(recorded, keep_rushed=keep_rushed)
        status = participation(record).set_index("test")
        thresholds = record.setting("thresholds")
        questions = {item: record.question(item) for item in bank.items}
        keys = {item: record.key(number) for number, item in enumerate(bank.items)}

    settings: dict[str, Any] = {"level": level, "notes": [], "findings": []}
    if recorded.without_rushed().counts.any():
        recorded = recorded.up_to_last_answer()
        log = recorded.without_rushed().as_sat()
        prior = (
            course.design.prior if isinstance(course.design.prior, Hierarchical) else Hierarchical()
        )
        fit = _fitted(prior, bank, log)
        last = result.sel(given=log.test_labels[-1])
        is_pending = last["being_given"] and np.isin(last["state"], PENDING).any()
        gain, of_gain = _gain(prior, bank, recorded, fit, bool(is_pending), level)
        parts = [
            _paths(bank, log, fit, level),
            gain,
            as_dataset(status.loc[log.test_labels], "test"),
            by_group(bank, log, fit),
            wrong_options(bank, log, questions, keys),
        ]
        result = xr.merge([result, *parts])
        settings |= of_gain | {"notes": recorded.notes_on_use()}
    if withdrawn := int(np.sum(~is_enrolled)):
        settings["notes"].append(
            f"Left out, as they have withdrawn: {counted(withdrawn, 'student')}."
        )
    settings |= {"title": course.title, "synthetic_bank": bank.synthetic}
    return result.merge(attention(result, thresholds)).assign_attrs(provenance("course", settings))


def _sittings(record: Record, recorded: Log, states: NDArray[Any]) -> xr.Dataset:
    details = record.details()
    names = [name_in(details[student]) for student in record.enrolled()]
    answered = [
        [each.answered for each in record.sittings(student)] for student in record.enrolled()
    ]
    too_fast = np.zeros(states.shape, bool) if recorded.rushed is None else recorded.rushed
    # The file itself learns of a rushed sitting only at `close`.
    states = np.where(too_fast & (states == State.FINISHED), State.RUSHED.value, states)
    return xr.Dataset(
        {
            "name": ("student", np.array(names, object)),
            "state": (("student", "given"), states),
            "answered": (("student", "given"), answered),
            "too_fast": (("student", "given"), too_fast),
            "being_given": ("given", list(map(record.is_being_given, range(len(recorded.tests))))),
            "given_date": ("given", np.array(record.dates(), object)),
        },
        {"student": np.array(recorded.students, object), "given": recorded.test_labels},
    )


def _fitted(prior: Hierarchical, bank: Bank, log: Log) -> ClassFit:
    return prior.in_hindsight(Calendar.of(log, bank), log.answers, len(log.students))


def _estimates(
    prefix: str, dims: tuple[str, ...], normals: Normals, level: float
) -> dict[str, Any]:
    found = normal_estimates(*normals, level)
    return {prefix + name: (dims, values) for name, values in found._asdict().items()}


def _paths(bank: Bank, log: Log, fit: ClassFit, level: float) -> xr.Dataset:
    dims = ("student", "test")
    own = np.column_stack(
        [weighted_likelihood_estimates(bank.model, *test) for test in log.answers]
    )
    variables = {
        "sat": (dims, log.counts > 0),
        "excused": (dims, log.excused),
        "own_theta": (dims, own),
    }
    if log.rushed is not None and log.rushed.any():
        variables["rushed"] = (dims, log.rushed)
    variables |= _estimates("", dims, fit.paths, level)
    variables |= _estimates("curve_", ("test",), _only(fit.curve), level)
    return xr.Dataset(variables, {"test": log.test_labels})


def _gain(
    prior: Hierarchical, bank: Bank, recorded: Log, fit: ClassFit, is_pending: bool, level: float
) -> tuple[xr.Dataset, dict[str, Any]]:
    """Its variables and its settings. `is_pending` is whether some have still to finish the last test.

    Those students have not left, and the few who sat it early are no guide to the class. So that test
    is left out of the gain, if two others remain.
    """
    log = recorded.without_rushed().as_sat()
    open_test = log.test_labels[-1] if is_pending else None
    if is_pending and log.counts[:, :-1].any(axis=0).sum() >= 2:
        recorded = recorded.between(0, recorded.tests.index(log.tests[-1])).up_to_last_answer()
        log = recorded.without_rushed().as_sat()
        fit = _fitted(prior, bank, log)
    students = students_table(recorded, Attendance.of(log.counts > 0), fit.departs)
    repeats = repeats_table(
        log, **(_habits(fit, level) if prior.memory and log.repeat_share else {})
    )
    offsets = {
        pattern: _interval(fit.effects(FIRST_COVARIATE + place), level)
        for place, pattern in enumerate(PATTERNS)
        if open_test != log.test_labels[-1]
    }
    gains = _estimates("gain_", (), _only(fit.gain), level)
    gains |= _estimates("everyones_gain_", (), _only(fit.everyones_gain), level)
    parts = [
        xr.Dataset(gains | _in_points(bank, fit, level)),
        as_dataset(students, "student"),
        as_dataset(repeats.add_prefix("repeats_"), "quantity"),
    ]
    return xr.merge(parts), {
        "findings": class_findings(recorded, log, bank, fit.paths, repeats, offsets, students),
        "gain_tests": log.test_labels,
        "open_test": open_test,
    }


def _in_points(bank: Bank, fit: ClassFit, level: float) -> dict[str, float]:
    """The ends of the interval move every student's last theta as those of the gain move their mean."""
    nodes, weights = hermegauss(15)

    def percent(test: int, shift: float = 0.0) -> float:
        theta = fit.paths.mean[:, test, None] + shift + fit.paths.sd[:, test, None] * nodes
        by_student = percent_correct(bank.model, theta) @ weights / weights.sum()
        return float(fit.headline_mean(by_student)[0])

    gain, lower, upper = _interval(fit.gain, level)
    before = percent(0)
    return {
        "points_before": before,
        "points": percent(-1) - before,
        "points_lower": percent(-1, lower - gain) - before,
        "points_upper": percent(-1, upper - gain) - before,
    }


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
