"""Find the items that work differently for a cohort, late in a course, or than their bank says.

No clean items need be named. All start as alike, and the one that differs most is freed, and so on
until none differs. A freed item that no longer differs is tied again. Each item is judged as if it too
were freed, in the normal approximation at the mode. So it is set against the unflagged items, and most
of those must be sound.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..data.attendance import Flags
from ..irt.maths import Floats
from .modal_fit import SHIFT_SD, ModalFit

FEWEST_ANSWERS = 10  # on each side, for an item to be compared
# The chances that any sound item is flagged for its difficulty, and for its slope.
_FALSE_ALARM = np.array([0.055, 0.015])
_LEAST_SHIFT = 0.3  # in logits, or in slope. A smaller one does not matter, however sure it is
_MOST_REFITS = 6
ETS_DELTAS_A_LOGIT = -2.35  # Holland and Thayer (1988)


class Shifts(NamedTuple):
    """Each cell's difference, as (cell, difficulty or slope).

    That in difficulty is a log odds ratio, at the theta where it is best known. The two are then
    uncorrelated.
    """

    estimate: Floats
    error: Floats

    def excess(self) -> Floats:
        """By cell, how far it is towards being flagged, which is at 1."""
        critical = [NormalDist().inv_cdf(1 - rate / (2 * len(self.error))) for rate in _FALSE_ALARM]
        sureness = abs(self.estimate) / self.error / critical
        return np.asarray(np.where(abs(self.estimate) >= _LEAST_SHIFT, sureness, 0).max(axis=1))


class Comparison(NamedTuple):
    """Its cells are those of the fit's `may_shift`, row by row."""

    fit: ModalFit
    shifts: Shifts
    flagged: Flags
    all_alike: Floats  # the mode with no item freed
    freed: Floats  # and with the flagged ones

    def table(self, versions: Sequence[str], items: Sequence[str], level: float) -> pd.DataFrame:
        """A row a cell. The `effect` is in logits, and positive if the item is harder there."""
        version, item = np.nonzero(self.fit.may_shift)
        effect, slope = self.shifts.estimate.T
        reach, slope_reach = NormalDist().inv_cdf((1 + level) / 2) * self.shifts.error.T
        in_theta = 1 / np.maximum(self.fit.items(self.freed).a[item], 0.1)
        return pd.DataFrame(
            {
                "item": np.array(items, object)[item],
                "cohort": np.array(versions, object)[version],
                "effect": effect,
                "lower": effect - reach,
                "upper": effect + reach,
                "flagged": self.flagged,
                "ets_delta": ETS_DELTAS_A_LOGIT * effect,
                "ets_class": ets_classes(effect, self.shifts.error[:, 0]),
                "b_difference": effect * in_theta,
                "b_lower": (effect - reach) * in_theta,
                "b_upper": (effect + reach) * in_theta,
                "slope_difference": slope,
                "slope_lower": slope - slope_reach,
                "slope_upper": slope + slope_reach,
            }
        )


def as_group(table: pd.DataFrame) -> xr.Dataset:
    """A `Comparison.table` by item and cohort. A cell that was not compared has no `effect`."""
    labels = {name: table[name].unique().astype(object) for name in ("item", "cohort")}
    every_cell = pd.MultiIndex.from_product(labels.values(), names=list(labels))
    whole = table.set_index(list(labels)).reindex(every_cell)
    whole["flagged"] = whole["flagged"].eq(True)
    whole["ets_class"] = whole["ets_class"].astype(object).fillna("")
    shape = every_cell.levshape
    variables = {name: (list(labels), np.asarray(whole[name]).reshape(shape)) for name in whole}
    return xr.Dataset(variables, {name: np.asarray(values) for name, values in labels.items()})


def described(flagged: pd.DataFrame) -> str:
    """Some rows of a `Comparison.table`, in words, the largest first."""
    words = []
    for row in flagged.sort_values("effect", key=abs, ascending=False).itertuples():
        how = []
        if abs(row.effect) >= _LEAST_SHIFT:
            way = "harder" if row.effect > 0 else "easier"
            how.append(f"{way} by {abs(row.effect):.2f} logits, ETS class {row.ets_class}")
        if row.slope_lower * row.slope_upper > 0 or not how:
            how.append(f"slope {row.slope_difference:+.2f}")
        words.append(f"{row.item} ({'; '.join(how)})")
    return ", ".join(words[:12]) + (f" and {len(words) - 12} more" if len(words) > 12 else "")


def doubt_of_link(table: pd.DataFrame) -> str:
    if table["flagged"].mean() < 0.3:
        return ""
    return (
        " With so many flagged, the others may be the ones that differ, and the link is in doubt."
    )


def ets_classes(effect: Floats, error: Floats) -> list[str]:
    """A is negligible, B moderate and C large (Zieky 1993). They judge each item on its own."""
    delta, error = abs(ETS_DELTAS_A_LOGIT) * np.array([abs(effect), error])
    is_large = (delta >= 1.5) & (delta - 1 > 1.645 * error)
    is_moderate = (delta >= 1) & (delta > 1.96 * error)
    return list(np.select([is_large, is_moderate], ["C", "B"], "A"))


def compare_items(fit: ModalFit) -> Comparison:
    flagged = np.zeros(fit.may_shift.sum(), bool)
    point = all_alike = fit.mode(flagged)
    if not len(flagged):
        return Comparison(fit, Shifts(*np.empty((2, 0, 2))), flagged, point, point)
    tried = [flagged]
    while True:
        normal = _ShiftsNormal(fit, point)
        chosen = normal.stepwise(flagged)
        if len(tried) > _MOST_REFITS or any(np.array_equal(chosen, each) for each in tried):
            return Comparison(fit, normal.each_freed(flagged), flagged, all_alike, point)
        flagged = chosen
        tried.append(flagged)
        point = fit.mode(flagged, point)


class _ShiftsNormal:
    """log p(shifts) = pull . shifts - shifts' precision shifts / 2, with all else integrated out."""

    def __init__(self, fit: ModalFit, point: Floats) -> None:
        whole = fit.precision(point)
        _, gradient = fit.log_posterior(point)
        rest, shifts = slice(fit.unshifted), slice(fit.unshifted, None)
        regression = np.linalg.solve(whole[rest, rest], whole[rest, shifts])
        self.precision = whole[shifts, shifts] - whole[shifts, rest] @ regression
        self.pull = gradient[shifts] - gradient[rest] @ regression + self.precision @ point[shifts]
        self.version = np.nonzero(fit.may_shift)[0]

    def each_freed(self, flagged: Flags) -> Shifts:
        """Each cell's shifts, were it free beside the flagged cells and no others."""
        cells = len(flagged)
        free = np.repeat(flagged, 2)
        covariance_of_free = np.linalg.inv(self.precision[np.ix_(free, free)])
        mean_of_free = covariance_of_free @ self.pull[free]

        coupling = self.precision[:, free].reshape(cells, 2, -1)
        through_free = coupling @ covariance_of_free @ coupling.transpose(0, 2, 1)
        precision = _blocks(self.precision) - through_free
        pull = self.pull.reshape(cells, 2) - coupling @ mean_of_free
        precision[flagged] = np.linalg.inv(_blocks(covariance_of_free))
        pull[flagged] = np.vecdot(precision[flagged], mean_of_free.reshape(-1, 1, 2))
        # Far from an item's own mode its curvature may be negative. None is truly below the prior's.
        curvatures, axes = np.linalg.eigh(precision)
        covariance = (axes / np.maximum(abs(curvatures), 1)[:, None]) @ axes.transpose(0, 2, 1)

        slope, intercept = (np.vecdot(covariance, pull[:, None]) * SHIFT_SD).T
        (of_slope, between), (_, of_intercept) = (covariance * np.outer(SHIFT_SD, SHIFT_SD)).T
        best_known_at = -between / of_slope
        harder_by = -(intercept + slope * best_known_at)
        variances = [of_intercept + between * best_known_at, of_slope]
        return Shifts(np.column_stack([harder_by, slope]), np.sqrt(np.column_stack(variances)))

    def stepwise(self, flagged: Flags) -> Flags:
        """Free the cell that differs most, or tie the one that differs least, until neither is due."""
        flagged = flagged.copy()
        for _ in range(2 * len(flagged)):
            excess = self.each_freed(flagged).excess()
            # Were half of a version's items freed, nothing would say which half had moved.
            has_room = 2 * (np.bincount(self.version, flagged) + 1) < np.bincount(self.version)
            to_free = np.where(~flagged & has_room[self.version], excess, 0)
            to_tie = np.where(flagged, excess, np.inf)
            if to_free.max() > 1:
                flagged[to_free.argmax()] = True
            elif to_tie.min() < 1:
                flagged[to_tie.argmin()] = False
            else:
                break
        return flagged


def _blocks(matrix: Floats) -> Floats:
    """The 2 by 2 blocks on its diagonal."""
    cells = len(matrix) // 2
    return matrix.reshape(cells, 2, cells, 2)[np.arange(cells), :, np.arange(cells)]
