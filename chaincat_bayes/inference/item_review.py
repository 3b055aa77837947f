"""What a calibration settles before it samples: which items are usable, which anchors hold, and DIF."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..adaptive.hierarchical import Hierarchical
from ..checks.screening import NOTHING, REVERSED, constant_items, free_slopes, judge_slopes
from ..data.attendance import Flags
from ..data.errors import InputError, listed
from ..data.log import NOT_GIVEN
from ..data.population import Population
from ..data.text import check_excluded, folded, natural_key, places_among
from ..irt.items import ItemModel
from ..irt.maths import Floats
from ..readers.sample import Sample
from .evidence import Evidence, OneSitting, SeveralTests
from .invariance import FEWEST_ANSWERS, Comparison, compare_items
from .known_items import ItemKnowledge
from .links import check_cohorts_linked, check_tests_linked
from .modal_fit import ModalFit

MIN_ITEMS = 3
FEWEST_TO_LINK = 50  # answers, for a new item to enter an existing bank
ENOUGH_TO_LINK = 150  # with these, a typical item's b has a standard error of about 0.2
TOO_FEW = "too few answers yet"
NEW_STUDENTS = "new"  # the name of a cohort that is set against a bank
_MOST_COMPARED = 3000  # items times cohorts


class Differences(NamedTuple):
    """The items that were compared, and the cohorts' means with and without allowing for them."""

    table: pd.DataFrame
    all_alike: Floats
    freed: Floats

    @property
    def flagged(self) -> pd.DataFrame:
        return self.table[self.table["flagged"]]


class Review(NamedTuple):
    known: ItemKnowledge  # the anchors that hold, and the items to estimate
    left_out: dict[str, str]  # the reason, by item
    doubts: dict[str, str]  # of items that stay
    drift: Differences | None = None
    dif: Differences | None = None
    # Where the fits at the mode put one sitting's items and students, if it has anchors or cohorts.
    rough: tuple[ItemModel, Population] | None = None


def review_items(
    sample: Sample, known: ItemKnowledge, exclude: Sequence[str], level: float
) -> Review:
    """`known` has any anchors, and as new all the sample's other items."""
    name = sample.responses.name
    check_excluded(name, known.items, exclude)
    _check_spellings(name, known)
    left_out = _unusable(sample, known, exclude)
    _check_enough(sample, known, left_out)
    known = known.without(list(left_out))
    # Anchors that nobody answered would only slow the fits.
    answered = _answers(sample, known.items) > 0
    unasked = list(compress(known.items, ~answered))
    if sample.course and known.bank is None:
        check_tests_linked(sample.course.with_items(known.items))
    if sample.by:
        check_cohorts_linked(sample.with_items(known.items), known.anchors)

    drift = None
    if known.bank:
        drift = _drift(sample, known.without(unasked), level)
        known = known.freeing(list(drift.flagged["item"]))
    verdicts = dict(
        zip(known.new, judge_slopes(*_slopes(sample, known.without(unasked))), strict=True)
    )
    left_out |= {item: why for item, why in verdicts.items() if why in (REVERSED, NOTHING)}
    _check_enough(sample, known, left_out)
    known = known.without(list(left_out))
    doubts = {item: verdicts[item] for item in known.new if verdicts[item]}
    if sample.course or not (known.bank or sample.by):
        return Review(known, left_out, doubts, drift)

    dif, rough = _dif(sample, known.without(unasked), level)
    return Review(known, left_out, doubts, drift, dif if sample.by else None, rough)


def _answers(sample: Sample, items: Sequence[str]) -> Floats:
    return np.asarray((sample.responses.with_items(items).marks >= 0).sum(axis=0))


def _check_spellings(name: str, known: ItemKnowledge) -> None:
    anchors = {natural_key(folded(item)): item for item in known.anchors}
    for item in known.new:
        if twin := anchors.get(natural_key(folded(item))):
            raise InputError(
                f"{name} has {item}, where the bank has {twin}. Spell the bank's items as it does, and "
                "give new items clearly new names."
            )


def _unusable(sample: Sample, known: ItemKnowledge, exclude: Sequence[str]) -> dict[str, str]:
    marks = sample.responses.with_items(known.new).marks
    reasons = dict(zip(known.new, constant_items(marks), strict=True))
    if known.bank:
        is_short = (marks >= 0).sum(axis=0) < FEWEST_TO_LINK
        reasons |= dict.fromkeys(compress(known.new, is_short), TOO_FEW)
    is_excluded = places_among(list(map(str, exclude)), known.items) >= 0
    reasons |= dict.fromkeys(compress(known.items, is_excluded), "excluded")
    return {item: why for item, why in reasons.items() if why}


def _check_enough(sample: Sample, known: ItemKnowledge, left_out: dict[str, str]) -> None:
    name = sample.responses.name
    if known.bank:
        anchors = [item for item in known.anchors if item not in left_out]
        if (shared := np.count_nonzero(_answers(sample, anchors))) < MIN_ITEMS:
            raise InputError(
                f"{name}: linking needs answers to {MIN_ITEMS} of the bank's items "
                f"({listed(anchors, 4)}), and has {shared}. An item must have the same name in both."
            )
    elif (usable := len(set(known.new) - left_out.keys())) < MIN_ITEMS:
        lost = listed(f"{item} ({why})" for item, why in left_out.items())
        raise InputError(
            f"{name}: calibration needs {MIN_ITEMS} usable items, and there are {usable}. "
            + (f"Left out: {lost}. Check the scoring." if lost else "")
        )


def _evidence(sample: Sample, known: ItemKnowledge, by_cohort: bool = False) -> Evidence:
    sample = sample.with_items(known.items)
    is_anchored = known.bank is not None
    if (log := sample.course) is None:
        return OneSitting(sample.responses.marks, sample.cohort, by_cohort, is_anchored)
    one_cohort, one_version = (np.zeros(size, np.int64) for size in log.counts.shape)
    return SeveralTests(
        log, one_cohort, one_version, Hierarchical(), is_anchored, known.has_guessing
    )


def _slopes(sample: Sample, known: ItemKnowledge) -> tuple[Floats, Floats]:
    """Those of the new items, free of sign, and their standard errors."""
    if not (known.bank or sample.course):
        return free_slopes(sample.responses.with_items(known.new).marks)
    evidence = _evidence(sample, known)
    fit = ModalFit(evidence, known.belief(), np.zeros(evidence.answers.shape, bool))
    mode = fit.mode(np.zeros(0, bool))
    new = slice(len(known.anchors), None)
    return fit.items(mode).a[new], fit.slope_errors(mode)[new]


def _differences(
    found: Comparison, cohorts: Sequence[str], known: ItemKnowledge, level: float
) -> Differences:
    means = (found.fit.means(point) for point in (found.all_alike, found.freed))
    return Differences(found.table(cohorts, known.items, level), *means)


def _drift(sample: Sample, known: ItemKnowledge, level: float) -> Differences:
    evidence = _evidence(sample, known)
    is_anchor = np.arange(len(known.items)) < len(known.anchors)
    may_shift = is_anchor & (evidence.answers >= FEWEST_ANSWERS)
    found = compare_items(ModalFit(evidence, known.belief(with_bank_errors=True), may_shift))
    return _differences(found, [NEW_STUDENTS], known, level)


def _dif(
    sample: Sample, known: ItemKnowledge, level: float
) -> tuple[Differences, tuple[ItemModel, Population]]:
    """With one cohort, nothing is compared."""
    if sample.by and len(sample.cohorts) * len(known.items) > _MOST_COMPARED:
        raise InputError(
            f"{sample.responses.name}: {len(known.items):,} items in {len(sample.cohorts)} cohorts are "
            f"past the limit of {_MOST_COMPARED:,} items times cohorts. Compare fewer at a time."
        )
    evidence = _evidence(sample, known, by_cohort=True)
    assert isinstance(evidence, OneSitting)
    found = compare_items(ModalFit(evidence, known.belief(), _comparable(sample, evidence)))
    rough = found.fit.items(found.freed), evidence.population(found.fit.students(found.freed))
    return _differences(found, sample.cohorts, known, level), rough


def _comparable(sample: Sample, evidence: Evidence) -> Flags:
    """By cohort and item, whether there are enough answers to set it against the reference."""
    has_enough = evidence.answers >= FEWEST_ANSWERS
    is_compared = np.array([name != NOT_GIVEN for name in sample.cohorts])
    is_compared[0] = False
    return np.asarray(has_enough & has_enough[0] & is_compared[:, None])
