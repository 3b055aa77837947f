"""Move a three-point Gauss-Hermite rule towards the posterior that it has just evaluated."""

import numpy as np

from ..irt.maths import Floats
from .class_state import Normals
from .compiling import inlined, not_inlined

OUTER_NODE = np.sqrt(3.0)  # in SDs; the middle one is at the mean
_FURTHEST = 0.7  # that a mean moves at once, in logs, as a parabola holds only nearby
# The rule fits if its mean would move less than so many SDs, its SD by less than this share, and a
# node by less than so much in logs. Under a wide posterior, thetas would feel a larger move.
_MOST_SHIFT = 0.3
_MOST_STRETCH = 0.165
_MOST_MOVE = 0.06
_FIRST_SHARE = 0.6
_LEAST_SHARE = 0.1
_MEAN_MOVE, _WIDTH_MOVE, _SHARE = range(3)


@inlined
def _share_to_take(mean_move: float, width_move: float, last: Floats, most: float) -> float:
    """Aitken's relaxation (Irons and Tuck 1969), from the `last` such moves and the share taken.

    The log step's posterior falls steeply on its right, and whole moves would swing to and fro.
    """
    share = _FIRST_SHARE
    if last[_SHARE] > 0:
        mean_change = mean_move - last[_MEAN_MOVE]
        width_change = width_move - last[_WIDTH_MOVE]
        undone = -(last[_MEAN_MOVE] * mean_change + last[_WIDTH_MOVE] * width_change)
        share = last[_SHARE] * undone / (mean_change**2 + width_change**2) if undone > 0 else 1.0
    last[_MEAN_MOVE] = mean_move
    last[_WIDTH_MOVE] = width_move
    last[_SHARE] = min(max(share, _LEAST_SHARE), most)
    return float(last[_SHARE])


@not_inlined
def recentre(
    log_density: Floats, prior: Normals, rule: Normals, last: Floats, most: float, slack: float
) -> bool:
    """Take at `most` this share of Newton's move on each axis. Gives whether the rule fitted.

    `last` is by axis, and starts at zero. `slack` multiplies what counts as fitting.
    """
    fitted = True
    for axis in range(2):
        low = log_density[0, 1] if axis == 0 else log_density[1, 0]
        middle = log_density[1, 1]
        high = log_density[2, 1] if axis == 0 else log_density[1, 2]
        old_mean = rule.mean[axis]
        old_sd = rule.sd[axis]
        distance = OUTER_NODE * old_sd
        gradient = (high - low) / (2 * distance)
        curvature = max((2 * middle - low - high) / distance**2, 0.5 / prior.sd[axis] ** 2)
        mean = old_mean + min(max(gradient / curvature, -_FURTHEST), _FURTHEST)
        reach = 10 * prior.sd[axis]
        mean = min(max(mean, prior.mean[axis] - reach), prior.mean[axis] + reach)
        sd = 1 / np.sqrt(curvature)

        mean_move = mean - old_mean
        width_move = OUTER_NODE * (sd - old_sd)
        fitted &= abs(mean_move) < _MOST_SHIFT * slack * sd
        fitted &= abs(np.log(sd / old_sd)) < _MOST_STRETCH * slack
        fitted &= abs(mean_move) + abs(width_move) < _MOST_MOVE * slack
        share = _share_to_take(mean_move, width_move, last[axis], most)
        rule.mean[axis] += share * mean_move
        rule.sd[axis] *= (sd / old_sd) ** share
    return fitted
