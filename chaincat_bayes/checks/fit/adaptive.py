"""Checks that hold when a student's answers decided which items they got.

Replicated answers to the same cells are then no reference, as able students got the hard items. But
a residual, mark - E(mark | theta), averaged over theta's posterior, has a mean of zero however items
were chosen from earlier answers. So has the product of two. Sums of those are score tests (Glas 1999,
Psychometrika 64, 273), whose variance is taken between students.
"""

from collections import defaultdict

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, ndtr

from ...data.sittings import as_answers
from ...irt.items import ItemModel
from ...irt.maths import Floats, Ints
from .curves import Curves
from .posteriors import Posteriors
from .predictive import ABERRANT_LEVEL, Variables
from .statistics import BIN_EDGES, reliability

_LEAST_EXPLAINED = 0.003  # the share of theta's variance, for a selection to matter
_FEWEST = 50  # students, for the test of an item or a pair
_FEWEST_IN_BIN = 5
_NUMBERS_AT_ONCE = 2_000_000


def is_selected(marks: Ints, theta: Floats) -> bool:
    """Whether which items a student answered goes with their theta, by an analysis of variance."""
    answered = sparse.csr_array(marks >= 0)
    answers = answered.sum(axis=0)
    is_partial = (answers > 0) & (answers < len(marks))
    if not (is_partial.any() and theta.std() > 0):
        return False
    sums = ((theta - theta.mean()) / theta.std() @ answered)[is_partial]
    between = sums**2 / answers[is_partial]
    by_chance = 1 - answers[is_partial] / len(marks)  # what each would be, on average
    explained = (between - by_chance).sum() / answers.sum()
    # The items of one booklet go together, so the one that stands out most is what is tested.
    p = is_partial.sum() * chdtrc(1, (between / by_chance).max())
    return bool(explained > _LEAST_EXPLAINED and p < 0.01)


def item_checks(marks: Ints, items: ItemModel, posteriors: Posteriors) -> Variables:
    """Local dependence and item fit, under the names that `check_fit` gives them."""
    sums = _sums(marks, items, posteriors)
    return {
        **_pairs(sums),
        **_items(sums),
        **_curves(sums, items.top_marks),
        "eap": ("student", posteriors.mean),
    }


def student_checks(marks: Ints, items: ItemModel, posteriors: Posteriors) -> Variables:
    """Reliability and person fit, for one sitting. A normal reference for l_z is cautious."""
    eap = posteriors.mean
    student, item = map(np.ascontiguousarray, np.nonzero(marks >= 0))
    start = np.searchsorted(student, np.arange(len(marks) + 1))
    fit = Curves(items, start, item).person_fit(marks[student, item], eap)
    return {
        "statistic": ["reliability"],
        "observed": ("statistic", [reliability(eap, posteriors.variance)]),
        "person_fit": ("student", fit),
        "person_p": ("student", ndtr(fit)),
        "aberrant": ("student", ndtr(fit) < ABERRANT_LEVEL),
    }


def _sums(marks: Ints, items: ItemModel, posteriors: Posteriors) -> dict[str, Floats]:
    """Posterior means, summed over students by item or by pair of items."""
    count = marks.shape[1]
    every_asked, every_right = as_answers(marks)
    length = every_asked.shape[1]
    at_once = max(_NUMBERS_AT_ONCE // (length * max(length, posteriors.theta.shape[1])), 1)
    sums: dict[str, Floats] = defaultdict(lambda: np.zeros(()))

    def add(name: str, cell: Ints, values: Floats, cells: int) -> None:
        """A `cell` of -1 is padding. Values may have further axes."""
        kept = values[cell >= 0]
        total = np.zeros((cells, *kept.shape[1:]))
        np.add.at(total, cell[cell >= 0], kept)
        sums[name] = sums[name] + total

    for start in range(0, len(marks), at_once):
        rows = slice(start, start + at_once)
        asked = every_asked[rows].astype(np.int64)
        theta, weights = posteriors.rows(rows)
        answered = items[asked[..., None]]
        mark = every_right[rows, :, None]
        expected, variance = answered.mark_moments(theta[:, None])  # (student, position, node)
        residual = mark - expected
        weighted = residual * weights[:, None]

        products = weighted @ residual.transpose(0, 2, 1)
        is_pair = (asked[:, :, None] >= 0) & (asked[:, None] >= 0)
        pair = np.where(is_pair, asked[:, :, None] * count + asked[:, None], -1)
        squares = np.broadcast_to(np.einsum("sii->si", products)[..., None], pair.shape)
        add("together", pair, np.ones(pair.shape), count**2)
        add("product", pair, products, count**2)
        add("product_squared", pair, products**2, count**2)
        add("square", pair, squares, count**2)

        powers = theta[..., None] ** np.arange(3)  # for an intercept, a slope and a bend
        scores = weighted @ powers
        add("score", asked, scores, count)
        add("information", asked, scores[..., None] * scores[..., None, :], count)
        # The expected information is g g' / Var(mark | the other answers).
        likelihood = np.choose(mark, answered.probabilities(theta[:, None]))
        others = weights[:, None] / np.maximum(likelihood, 1e-12)
        others /= others.sum(axis=-1, keepdims=True)
        given_others = np.vecdot(others, variance + expected**2) - np.vecdot(others, expected) ** 2
        g = (others * variance) @ powers / np.sqrt(np.maximum(given_others, 1e-12))[..., None]
        add("expected_information", asked, g[..., None] * g[..., None, :], count)

        in_bin = np.digitize(theta, BIN_EDGES)[..., None] == np.arange(len(BIN_EDGES) + 1)
        by_bin = in_bin * weights[..., None]  # (student, node, bin)
        each = np.ones_like(expected)
        add("bin_students", asked, each @ by_bin, count)
        add("bin_theta", asked, (each * theta[:, None]) @ by_bin, count)
        add("bin_expected", asked, expected @ by_bin, count)
        add("bin_residual", asked, residual @ by_bin, count)
        add("bin_variance", asked, (residual @ by_bin) ** 2, count)
    return sums


def _family_p(p: Floats, tests: int) -> Floats:
    """Bonferroni's bound."""
    return np.minimum(p * tests, 1)


def _pairs(sums: dict[str, Floats]) -> Variables:
    count = len(sums["score"])
    together, product, product_squared, square = (
        sums[name].reshape(count, count)
        for name in ("together", "product", "product_squared", "square")
    )
    product = np.where((together >= _FEWEST) & ~np.eye(count, dtype=bool), product, np.nan)
    p = ndtr(-product / np.sqrt(product_squared))
    dims = ("item", "other_item")
    return {
        "q3": (dims, product / np.sqrt(square * square.T)),
        "q3_expected": (dims, 0 * product),
        "q3_family_p": (dims, _family_p(p, np.isfinite(p).sum() // 2)),
    }


def _items(sums: dict[str, Floats]) -> Variables:
    """The test of a term in theta squared, beside the item's own intercept and slope."""
    count = len(sums["score"])
    is_tested = sums["together"].reshape(count, count).diagonal() >= _FEWEST
    # The scores' own products understate the information of a lopsided item, and the expected
    # information is only approximate in an adaptive test. So the more cautious of the two counts.
    covariance = np.linalg.pinv([sums["information"], sums["expected_information"]], hermitian=True)
    bend = np.vecdot(covariance[..., 2, :], sums["score"])
    misfit = np.where(is_tested, (bend**2 / covariance[..., 2, 2]).min(axis=0), np.nan)
    p = chdtrc(1, misfit)  # the upper tail of a chi-square
    return {
        "item_misfit": ("item", misfit),
        "item_p": ("item", p),
        "item_family_p": ("item", _family_p(p, int(is_tested.sum()))),
    }


def _curves(sums: dict[str, Floats], top_marks: Ints) -> Variables:
    """Each student counts in every bin of theta, by their posterior probability of being in it."""
    students = np.where(sums["bin_students"] >= _FEWEST_IN_BIN, sums["bin_students"], np.nan)
    possible = students * top_marks[:, None]
    modelled = sums["bin_expected"] / possible
    reach = 1.645 * np.sqrt(sums["bin_variance"]) / possible
    dims = ("item", "bin")
    return {
        "curve_students": (dims, sums["bin_students"]),
        "curve_theta": (dims, sums["bin_theta"] / students),
        "curve_observed": (dims, modelled + sums["bin_residual"] / possible),
        "curve_modelled": (dims, modelled),
        "curve_band": (("end", *dims), np.clip([modelled - reach, modelled + reach], 0, 1)),
    }
