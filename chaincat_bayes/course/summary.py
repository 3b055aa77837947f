"""How a class is doing, for its instructor."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.hierarchical import ClassFit, Hierarchical
from ..adaptive.priors import Calendar
from ..data.bank import chance_right
from ..data.errors import check_level
from ..data.log import Log
from ..data.results import as_dataset, provenance
from ..kernels.compiling import Floats
from ..readers.log import read_log
from .course import Course


def class_summary(course: Course, level: float = 0.9) -> xr.Dataset:
    """Participation, the class's curve and gain, results by content group, and each student's path.

    All are in hindsight under the hierarchical model, by its fast approximation.
    """
    check_level(level)
    log, bank, z = read_log(course).as_sat(), course.bank, NormalDist().inv_cdf((1 + level) / 2)
    prior = course.design.prior if isinstance(course.design.prior, Hierarchical) else Hierarchical()
    calendar = Calendar.of(log, bank)
    fit = ClassFit.of(prior, calendar, log.answers, len(log.students))
    variables: dict[str, Any] = {"sat": (("student", "test"), log.counts > 0)}
    parts = {"": fit.paths, "curve_": np.array(fit.curve)[:, 0], "gain_": np.array(fit.gain)[:, 0]}
    for name, part in parts.items():
        mean, sd = np.array(part)
        ends = {"theta": mean, "sd": sd, "lower": mean - z * sd, "upper": mean + z * sd}
        dims = ("student", "test")[2 - mean.ndim :]
        variables |= {name + end: (dims, values) for end, values in ends.items()}
    used = {
        "level": level,
        "notes": log.notes(),
        "title": course.title,
        "synthetic_bank": bank.synthetic,
    }
    result = xr.Dataset(
        variables, {"student": np.array(log.students, object), "test": log.test_labels}
    )
    result = result.merge(
        as_dataset(course.status().set_index("test").loc[log.test_labels], "test")
    )
    return result.merge(_by_group(course, log, fit.paths[0])).assign_attrs(
        provenance("course", used)
    )


def _by_group(course: Course, log: Log, theta: Floats) -> xr.Dataset:
    """Adaptive tests hold the share right near a half, so each is set beside the share expected."""
    (asked, right), bank = log.stacked(), course.bank
    student, test, _ = where = np.nonzero(asked >= 0)
    item = asked[where]
    logit = bank.a[item] * (theta[student, test] - bank.b[item])
    expected = chance_right(logit, bank.c[item])
    rows = pd.DataFrame(
        {"right": right[where], "expected": expected, "variance": expected * (1 - expected)}
    )
    groups = rows.groupby(np.array(bank.groups or ["all items"] * len(bank), object)[item])
    mean, count = groups.mean(), groups.size()
    table = {"answers": count, "share_right": mean["right"], "share_expected": mean["expected"]}
    return as_dataset(
        pd.DataFrame(table | {"share_se": np.sqrt(mean["variance"] / count)}), "group"
    )
