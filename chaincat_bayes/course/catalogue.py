"""A course's items as a running program keeps them. It is made afresh whenever they change."""

import numpy as np

from ..adaptive.design import Design
from ..adaptive.grid import grid_on
from ..adaptive.selector import Selector
from ..store.record import Record
from ..store.record.tests import GridShape
from .forecasts import RevisedForecasts


class Version:
    """One version of the items' parameters, and what is worked out from it.

    Attributes:
        bank: What answers are judged by.
        learnt: The items' posterior, if the course was learning them.
        is_unlearnt: Whether nothing was known of any item yet.
    """

    def __init__(self, record: Record, number: int, design: Design) -> None:
        self.learnt = record.learnt_items(number)
        self.bank = self.learnt.predictive() if self.learnt else record.bank(number)
        self.is_unlearnt = False
        if self.learnt and not record.bank_to_learn().is_known.any():
            self.is_unlearnt = number <= record.last_version_before_answers()
        self.revised = RevisedForecasts(self.bank, design)
        self._design = design
        self._selectors: dict[GridShape, Selector] = {}

    def selector(self, shape: GridShape) -> Selector:
        if shape not in self._selectors:
            self._selectors[shape] = Selector(self.bank, self._design, grid_on(self.bank, *shape))
        return self._selectors[shape]

    def selector_for(self, shape: GridShape, sitting: list[int]) -> Selector:
        """The `sitting` is the seed, the student and the test. It fixes their draw of the items."""
        if self.learnt is None:
            return self.selector(shape)
        return self.selector(shape).exploring(
            self.learnt.to_select_by(np.random.default_rng(sitting), 1)
        )


class Catalogue:
    """Attributes:
    names: By number. The `scored` items come first, and then the pilots.
    booklet: What the page calls each.
    retired: Their numbers.
    """

    def __init__(self, record: Record, design: Design) -> None:
        self.stamp = record.setting("items_stamp")
        self.names = record.item_names()
        self.scored = len(self.names) - len(record.pilots())
        self.booklet: dict[str, str] = record.setting("booklet")
        self.retired = record.retired()
        self.learns_items: bool = record.setting("learns_items")
        self._design = design
        self._versions: dict[int, Version] = {}

    def version(self, record: Record, number: int) -> Version:
        if number not in self._versions:
            self._versions[number] = Version(record, number, self._design)
        return self._versions[number]

    def version_of(self, record: Record, test: int) -> Version:
        return self.version(record, record.version_of(test))
