"""The items' log odds, as the kernels take them."""

from functools import lru_cache

import numpy as np

from ..data.bank import Bank
from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats
from ..kernels.repeats import LogOdds

_BEYOND_ITEMS = 8.0  # this far from every difficulty, log odds are as good as straight
_NODES = 801


def logistic_log_odds(parameters: Floats) -> LogOdds:
    """From a row for each item: its slope, intercept and guessing."""
    return LogOdds(np.ascontiguousarray(parameters), np.zeros((0, 0)), origin=0.0, spacing=1.0)


def log_odds_of(items: ItemModel) -> LogOdds:
    if type(items) is Logistic:  # a subclass may have another curve
        columns = np.broadcast_arrays(items.a, items.intercept, items.c)
        return logistic_log_odds(np.column_stack(columns))
    ends = (items.b.min() - _BEYOND_ITEMS, items.b.max() + _BEYOND_ITEMS)
    nodes, spacing = np.linspace(*ends, _NODES, retstep=True)
    table = np.ascontiguousarray(items[:, None].log_odds(nodes))
    return LogOdds(np.zeros((0, 3)), table, float(nodes[0]), float(spacing))


@lru_cache(maxsize=2)  # every class of a simulation asks for the same
def banks_log_odds(bank: Bank) -> LogOdds:
    return log_odds_of(bank.model)
