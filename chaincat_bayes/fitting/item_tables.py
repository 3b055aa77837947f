"""The items' log odds by node, as the kernels take them."""

from functools import lru_cache

import numpy as np

from ..data.bank import Bank
from ..irt.items import ItemModel
from ..irt.maths import Floats
from ..kernels.repeats import LogOdds

_BEYOND_ITEMS = 8.0  # this far from every difficulty, log odds are as good as straight


def log_odds_nodes(is_linear: bool, low: float, high: float, count: int) -> Floats:
    """The thetas at which to tabulate log odds. Two are enough for straight lines."""
    return np.array([0.0, 1.0]) if is_linear else np.linspace(low, high, count)


def log_odds_table(items: ItemModel, nodes: Floats) -> LogOdds:
    table = np.ascontiguousarray(items[:, None].log_odds(nodes))
    return LogOdds(float(nodes[0]), float(nodes[1] - nodes[0]), table)


@lru_cache(maxsize=2)  # every class of a simulation asks for the same
def banks_log_odds(bank: Bank) -> LogOdds:
    ends = (bank.b.min() - _BEYOND_ITEMS, bank.b.max() + _BEYOND_ITEMS)
    return log_odds_table(bank.model, log_odds_nodes(bank.model.is_linear, *ends, count=801))
