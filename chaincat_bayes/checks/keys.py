"""Find items whose key is probably wrong."""

import numpy as np
from numpy.typing import NDArray

from ..data.responses import Responses
from ..irt.maths import Floats

_LEAST_CHOOSERS = 5


def likely_keys(responses: Responses) -> dict[str, str]:
    """For each suspect item, the wrong option that marks out able students better than its key does.

    Ability is the share right on the other items. The option must go with it by three standard
    errors; or by two, and by three more than the key does.
    """
    right = (responses.marks == 1).sum(axis=1)
    answered = (responses.marks >= 0).sum(axis=1)
    suspects = {}
    for place, item in enumerate(responses.items):
        if (chosen := responses.chosen.get(item)) is None:
            continue
        rows = (responses.marks[:, place] >= 0) & (answered > 1) & np.asarray(chosen != "")
        keyed = responses.marks[rows, place] == 1
        ability = (right[rows] - keyed) / (answered[rows] - 1)
        if len(ability) < 2 or not ability.std():
            continue
        options = sorted(set(chosen[rows]) - responses.key[item])
        choosers = {o: np.asarray(chosen[rows] == o) for o in options}
        z = {
            o: _z(ability, chose) for o, chose in choosers.items() if chose.sum() >= _LEAST_CHOOSERS
        }
        of_key = _z(ability, keyed)
        if z and z[best := max(z, key=z.__getitem__)] > max(of_key, min(3, max(2, of_key + 3))):
            suspects[item] = best.upper() if len(best) == 1 else best
    return suspects


def _z(ability: Floats, chose: NDArray[np.bool_]) -> float:
    """The point-biserial correlation, in standard errors."""
    if chose.all() or not chose.any():
        return 0.0
    return float(np.corrcoef(ability, chose)[0, 1] * np.sqrt(len(chose)))
