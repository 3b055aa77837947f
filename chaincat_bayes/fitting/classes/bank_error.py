"""What the errors of a bank's items add to the error of one class's gain, by the delta method."""

from typing import NamedTuple

import numpy as np

from ...data.attendance import Flags
from ...data.bank import Bank
from ...irt.maths import Floats, Ints, expit
from ..items.table_errors import OF_THE_SCALE, error_root, misfit_root
from .class_fit import ClassFit


class BankError(NamedTuple):
    """SDs in theta. That of the points is divided by their slope in the last theta."""

    of_gain: float
    of_points: float


def bank_error(
    fit: ClassFit, bank: Bank, answers: Ints, counted: Flags, misfit_sd: float = 0.0
) -> BankError:
    """`answers` is by item, and the gain is the `counted` students'."""
    of_items = misfit_root(bank, fit.topics, answers, misfit_sd)
    root = of_items
    if (of_table := error_root(bank, answers)) is not None:
        root = np.hstack([root, of_table])
        of_items = root[:, :-OF_THE_SCALE]
    if not root.size:
        return BankError(0.0, 0.0)
    by_item = fit.offsets_until(fit.tests)[0][:, fit.topics.of_item]
    (first_slope, first_by_items), (last_slope, last_by_items) = (
        _share_right_derivatives(bank, fit.paths.mean[counted, test, None] + by_item[test])
        for test in (0, -1)
    )
    # An item's error moves the thetas, and also the share right at any theta. The two largely cancel,
    # and for an error of the scale they do so exactly.
    points_by_items = fit.curve_by_items(-first_slope, last_slope) + last_by_items - first_by_items
    of_points = np.linalg.norm(points_by_items @ of_items) / last_slope
    return BankError(float(np.linalg.norm(fit.curve_by_items() @ root)), float(of_points))


def _share_right_derivatives(bank: Bank, theta: Floats) -> tuple[float, Floats]:
    """Of these students' expected share right: in theta; and in the log slopes, then the intercepts.

    `theta` is by student and item.
    """
    logit = bank.a * (theta - bank.b)
    by_logit = (1 - bank.c) * expit(logit) * expit(-logit) / logit.size
    by_intercept = by_logit.sum(axis=0)
    by_log_slope = bank.a * (theta * by_logit).sum(axis=0)
    return float(by_intercept @ bank.a), np.concatenate([by_log_slope, by_intercept])
