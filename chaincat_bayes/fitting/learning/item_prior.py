"""What is believed of a course's items before its class has answered them.

A known item has its bank's values and errors. For each of the others,

    log a = common log slope + own
    intercept = common intercept + its topic's + its wave's - label effect * label + own

Every term is normal. A wave is the items that were first asked at one test, and the waves' terms have a
linear trend. That lets later questions be harder as a whole, so that growth is told only by items that
were asked in more than one test. The label is -1, 0 or 1 for easy, medium or hard.

One unknown says how much students guess. It moves each item's c evenly over a range, which runs from 0
to a little over one in its number of choices.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from ...data.attendance import Flags
from ...data.bank import Bank
from ...data.text import places_among
from ...irt.items import Logistic
from ...irt.maths import Floats, Ints
from ...irt.topics import Topics
from ..classes.laplace import Posterior
from ..items.table_errors import error_root

COMMON_SLOPE = 1.25
COMMON_SLOPE_SD = 0.35  # of its logarithm, as is the next
OWN_SLOPE_SD = 0.4
COMMON_INTERCEPT_SD = 1.0
_TOPIC_SD = 0.5
_WAVE_SD = 0.5
_UNLINKED_WAVE_SD = 4.0  # so that the class is taken to have stayed as it was
_WAVE_TREND_SD = 0.4  # from one test to the next
_LABEL_EFFECT = (0.8, 0.5)  # its mean and SD
_OWN_INTERCEPT_SD = 1.25  # before the answers have told of it
_OWN_INTERCEPT_WEIGHT = 4.0  # that value counts as much as so many items that are known exactly
_MOST_GUESSING = 1.1  # times one in the number of choices


class ItemPrior(NamedTuple):
    """The log slopes and then the intercepts are mean + root @ z[:-1], and z[-1] sets the guessing."""

    mean: Floats
    root: Floats
    least_guessing: Floats  # (item,)
    guessing_range: Floats
    is_own_intercept: Flags  # by z. The SD of these is learnt

    @classmethod
    def of(cls, bank: Bank, answers: Ints, wave: Ints, unlinked: Sequence[int] = ()) -> Self:
        """`answers` and `wave` are by item. An item's wave is the test at which it was first asked.

        The `unlinked` tests asked nothing but their own wave.
        """
        assert bank.to_learn
        known, choices, label, _ = bank.to_learn
        items = len(bank)
        places = places_among(bank.items, known.items) if known else np.zeros(0, int)
        is_new = ~np.isin(range(items), places)

        common = (np.log(COMMON_SLOPE), 0.0)
        if known:
            common = (np.log(known.a).mean(), np.mean(known.model.intercept))
        mean = np.array([np.full(items, common[0]), common[1] - _LABEL_EFFECT[0] * label])
        least_guessing = np.zeros(items)
        most_guessing = _MOST_GUESSING / choices
        roots = []
        if known:
            mean[:, places] = np.log(known.a), known.model.intercept
            least_guessing[places], most_guessing[places] = _guessing_ends(known)
            roots.append(_root_of_known(known, places, answers))
        roots.append(_root_of_new(bank, is_new, label, wave, unlinked))
        root = np.hstack(roots)
        # The new items' own intercepts are the root's last columns, and the guessing follows them.
        is_own_intercept = np.zeros(root.shape[1] + 1, bool)
        is_own_intercept[root.shape[1] - is_new.sum() : -1] = True
        guessing_range = most_guessing - least_guessing
        return cls(mean.ravel(), root, least_guessing, guessing_range, is_own_intercept)

    @property
    def size(self) -> int:
        return len(self.is_own_intercept)

    @property
    def guessing_place(self) -> int:
        return self.size - 1

    def guessing(self, z: Floats) -> Floats:
        """Each item's c, from the last z."""
        return np.asarray(self.least_guessing + self.guessing_range * ndtr(z))

    def items(self, z: Floats) -> Floats:
        """By any leading axes and item: the slope, the intercept and the guessing."""
        log_slope, intercept = np.split(self.mean + z[..., :-1] @ self.root.T, 2, axis=-1)
        return np.stack([np.exp(log_slope), intercept, self.guessing(z[..., -1:])], axis=-1)

    def gradient(self, z: Floats, items: Floats, by_items: Floats) -> Floats:
        """In z, from that in the `items`."""
        by_slope, by_intercept, by_guessing = np.moveaxis(by_items, -1, 0)
        by_logs_and_intercepts = np.concatenate([items[..., 0] * by_slope, by_intercept], axis=-1)
        density = np.exp(-(z[..., -1:] ** 2) / 2) / np.sqrt(2 * np.pi)
        by_last = density * (by_guessing @ self.guessing_range)[..., None]
        return np.concatenate([by_logs_and_intercepts @ self.root, by_last], axis=-1)

    def variances(self, earlier: Floats, posterior: Posterior) -> Floats:
        """The prior variances of z, given its posterior under the `earlier` ones.

        That of the items' own intercepts takes one of MacKay's (1992) steps towards the value that the
        answers make likeliest, with the intercepts integrated out.
        """
        own = self.is_own_intercept
        mean = posterior.mean[0, : self.size]
        variance = posterior.sd[0, : self.size] ** 2
        well_determined = np.sum(1 - variance[own] / earlier[own])
        squares = mean[own] @ mean[own]
        learnt = (squares + _OWN_INTERCEPT_WEIGHT) / (well_determined + _OWN_INTERCEPT_WEIGHT)
        return np.where(own, learnt, 1.0)


def as_logistic(items: Floats) -> Logistic:
    """From the form that `ItemPrior.items` gives."""
    slope, intercept, guessing = np.moveaxis(items, -1, 0)
    return Logistic(slope, -intercept / slope, guessing)


def _guessing_ends(known: Bank) -> tuple[Floats, Floats]:
    """The bounds of a uniform distribution with each c's mean and SD."""
    error = 0.0 if known.errors is None else np.nan_to_num(known.errors[2])
    half_width = np.minimum(np.sqrt(3) * error, np.minimum(known.c, 0.9 - known.c))
    return known.c - half_width, known.c + half_width


def _root_of_known(known: Bank, places: Ints, answers: Ints) -> Floats:
    items = len(answers)
    # An item that is provisional keeps its error even while nobody is asked it, so that it is explored.
    asked = np.maximum(answers[places], 1) if known.is_provisional else answers[places]
    own = error_root(known, asked, most_items=len(known) if known.is_provisional else None)
    if own is None:
        return np.zeros((2 * items, 0))
    root = np.zeros((2 * items, own.shape[1]))
    root[np.concatenate([places, items + places])] = own
    return root


def _root_of_new(
    bank: Bank, is_new: Flags, label: Floats, wave: Ints, unlinked: Sequence[int]
) -> Floats:
    """The items' own intercepts come last."""
    common = is_new[:, None]
    own = np.arange(len(bank))[:, None] == np.flatnonzero(is_new)
    topics = Topics.of(bank.groups, len(bank))
    in_topic = topics.is_in[:, : len(topics.names)]
    later_waves = np.unique(wave)[1:]
    wave_sd = np.where(np.isin(later_waves, unlinked), _UNLINKED_WAVE_SD, _WAVE_SD)
    of_slopes = np.hstack([COMMON_SLOPE_SD * common, OWN_SLOPE_SD * own])
    of_intercepts = common * np.hstack(
        [
            COMMON_INTERCEPT_SD * common,
            _TOPIC_SD * in_topic,
            wave_sd * (wave[:, None] == later_waves),
            _WAVE_TREND_SD * (wave - wave.min())[:, None],
            _LABEL_EFFECT[1] * label[:, None],
            _OWN_INTERCEPT_SD * own,
        ]
    )
    return np.block(
        [[of_slopes, np.zeros(of_intercepts.shape)], [np.zeros(of_slopes.shape), of_intercepts]]
    )
