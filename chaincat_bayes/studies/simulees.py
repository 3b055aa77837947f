"""Simulees at a test: the items that they truly meet, and the answers that they give."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..adaptive.selector import Selector
from ..data.bank import Bank
from ..data.errors import InputError
from ..data.log import Answers
from ..irt.items import ItemModel, Logistic
from ..irt.maths import Floats, Ints
from ..kernels.belief import Belief, condition_on_answers
from ..kernels.ranking import LogisticItems
from ..kernels.sitting import Simulees, note_start, sit
from ..kernels.streams import ABSENCE_SLOT, Keys, uniforms
from ..readers.bank import BankSource, read_bank, read_item_draws


class TrueItems(NamedTuple):
    """The items that simulees answer, which need not be those that the test believes in."""

    model: ItemModel  # of one bank, or of several end to end
    bank_start: Ints  # (student,) where each one's bank starts


def drawn_items(
    source: BankSource, bank: Bank, students: int, class_size: int, seed: int
) -> TrueItems:
    """For each class, one posterior draw of the items; or for all, the values of another bank."""
    truth = read_bank(source)
    if truth.items != bank.items:
        raise InputError(f"The true items ({truth.name}) must be the bank's, in the same order.")
    draws = read_item_draws(source) or truth.model[None]
    random = np.random.default_rng([seed, 2**32])
    draw_of_class = random.integers(len(draws.a), size=-(-students // class_size))
    draw_of_student = np.repeat(draw_of_class, class_size)[:students]
    if not np.ndim(draws.parameters().get("c", [])):  # a 2PL's posterior has no c
        draws = replace(draws, **{"c": np.zeros_like(draws.a)})
    return TrueItems(draws.map(np.ravel), len(bank) * draw_of_student)


class SimulatedClasses:
    """Some simulees on their way through a course."""

    def __init__(self, selector: Selector, keys: Keys, items: TrueItems, absence: float) -> None:
        self._selector = selector
        self._keys = keys
        self._items = items
        self._absence = absence
        self.exposure = selector.nothing_asked(len(keys))

    def sit(self, belief: Belief, theta: Floats, test: int, length: int) -> Answers:
        """Give one test to simulees of these true thetas, conditioning `belief` as they answer."""
        students = len(self._keys)
        present = np.ones(students, bool)
        if self._absence:
            present = uniforms(self._keys, test, np.full(students, ABSENCE_SLOT)) >= self._absence
        answers = Answers(
            np.empty((students, length), np.int16), np.empty((students, length), np.int8)
        )
        selector = self._selector
        model = self._items.model
        if type(model) is Logistic and selector.python_rule is None:
            items = LogisticItems(model.a, model.b, model.c)
            simulees = Simulees(self._keys, theta, items, self._items.bank_start)
            sit(
                selector.grid,
                belief,
                selector.rules,
                self.exposure,
                simulees,
                present,
                test,
                *answers,
            )
            return answers

        note_start(selector.grid, belief, selector.rules, self.exposure)
        asked = np.where(present, 0, -1).astype(np.int16)
        for position in range(length):
            selector.ask(belief, self.exposure, self._keys, test, position, asked)
            probability = model[self._items.bank_start + np.maximum(asked, 0)].probability(theta)
            right = (uniforms(self._keys, test, asked.astype(int)) < probability).astype(np.int8)
            condition_on_answers(selector.grid, belief, asked[:, None], right[:, None], None)
            answers.asked[:, position] = asked
            answers.right[:, position] = right
        return answers
