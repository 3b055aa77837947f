"""How a class is doing, for its instructor."""

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.estimates import normal_estimates
from ..adaptive.hierarchical import ClassFit, Hierarchical
from ..adaptive.priors import Calendar
from ..data.bank import Bank
from ..data.errors import check_level
from ..data.log import Log
from ..data.results import as_dataset, provenance
from ..irt.maths import Floats
from ..readers.log import read_log
from .course import Course


def class_summary(course: Course, level: float = 0.9) -> xr.Dataset:
    """What the class report shows, in hindsight under the hierarchical model's fast fit.

    Args:
        course: An open `Course`.
        level: The probability in the central intervals.

    Returns:
        Each student's `theta`, `sd`, `lower` and `upper` by test, and whether they `sat` it. The same
        four for the class's curve and for its gain, as `curve_theta`, `gain_theta` and so on. By
        test, the participation of `Course.status`. By content group, the `share_right` beside the
        `share_expected` from the students' thetas, and its standard error `share_se`.
    """
    check_level(level)
    log = read_log(course).as_sat()
    bank = course.bank
    prior = course.design.prior if isinstance(course.design.prior, Hierarchical) else Hierarchical()
    fit = ClassFit.in_hindsight(prior, Calendar.of(log, bank), log.answers, len(log.students))
    result = xr.Dataset(
        {"sat": (("student", "test"), log.counts > 0)},
        {"student": np.array(log.students, object), "test": log.test_labels},
    )
    for prefix, dims, (mean, sd) in [
        ("", ("student", "test"), fit.paths),
        ("curve_", ("test",), (fit.curve.mean[0], fit.curve.sd[0])),
        ("gain_", (), (fit.gain.mean[0], fit.gain.sd[0])),
    ]:
        for name, values in normal_estimates(mean, sd, level)._asdict().items():
            result[prefix + name] = (dims, values)
    participation = course.status().set_index("test").loc[log.test_labels]
    result = result.merge(as_dataset(participation, "test"))
    result = result.merge(_by_group(bank, log, fit.paths.mean))
    settings = {
        "level": level,
        "notes": log.notes(),
        "title": course.title,
        "synthetic_bank": bank.synthetic,
    }
    return result.assign_attrs(provenance("course", settings))


def _by_group(bank: Bank, log: Log, theta: Floats) -> xr.Dataset:
    """Adaptive tests hold the share right near a half, so each is set beside the share expected."""
    asked, right = log.stacked()
    answered = asked >= 0
    student, test, _ = np.nonzero(answered)
    item = asked[answered]
    expected = bank.model[item].probability(theta[student, test])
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
