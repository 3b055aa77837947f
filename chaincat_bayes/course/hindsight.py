"""A class's paths and gain in hindsight, by the hierarchical model's fast fit."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.polynomial.hermite_e import hermegauss

from ..adaptive.class_fit import ClassFit
from ..adaptive.estimates import normal_estimates, weighted_likelihood_estimates
from ..adaptive.hierarchical import Hierarchical
from ..adaptive.priors import Calendar
from ..checks.class_findings import Interval, class_findings, repeats_table, students_table
from ..data.attendance import PATTERNS, Attendance
from ..data.bank import Bank
from ..data.log import Log
from ..data.results import as_dataset
from ..irt.gains import percent_correct
from ..kernels.class_effects import FIRST_COVARIATE, PRACTICE
from ..kernels.class_state import Normals


def fitted(prior: Hierarchical, bank: Bank, log: Log) -> ClassFit:
    return prior.in_hindsight(Calendar.of(log, bank), log.answers, len(log.students))


def _estimates(
    prefix: str, dims: tuple[str, ...], normals: Normals, level: float
) -> dict[str, Any]:
    found = normal_estimates(*normals, level)
    return {prefix + name: (dims, values) for name, values in found._asdict().items()}


def paths(bank: Bank, log: Log, fit: ClassFit, level: float) -> xr.Dataset:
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


def gain(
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
        fit = fitted(prior, bank, log)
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

    estimate, lower, upper = _interval(fit.gain, level)
    before = percent(0)
    return {
        "points_before": before,
        "points": percent(-1) - before,
        "points_lower": percent(-1, lower - estimate) - before,
        "points_upper": percent(-1, upper - estimate) - before,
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
