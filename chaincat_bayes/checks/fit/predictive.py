"""Set each statistic beside its values in replicated data (Sinharay, Johnson and Stern 2006).

A replicate takes one posterior draw of the items and new students, who answer the same cells. So
no rule of thumb is needed, and blanks or a small class widen the reference as they widen the noise.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit
from threadpoolctl import threadpool_limits

from ...adaptive.loop import in_threads
from ...data.population import Population
from ...irt.items import ItemModel, Logistic
from ...irt.maths import Floats, Ints
from ...irt.quadrature import normal_weights
from ...kernels.likelihood.residuals import Bins
from ..items.screening import theta_nodes
from .statistics import BIN_EDGES, Layout, Statistics

ENDS = [0.05, 0.95]
FAMILY_LEVEL = 0.05  # the chance that a fitting model has any item, or any pair, flagged
ABERRANT_LEVEL = 0.01
_AT_ONCE = 2000  # members of a family; a large bank has tens of thousands of pairs


type Variables = dict[str, Any]  # as xarray.Dataset takes them


def check_fit(marks: Ints, draws: ItemModel, population: Population, seed: int) -> Variables:
    """For a standardised class, in which everybody has an answer. `draws` are (draw, item)."""
    typical = draws.point_estimate()
    layout = Layout(marks, theta_nodes(marks, typical))
    # A pair of items costs a replicate about as much time as four answers do.
    count = int(np.clip(3e7 / (len(layout.marks) + 4 * len(layout.pairs[0])), 60, 200))
    chosen = _evenly_spread(draws, count)

    def of_replicate(number: int) -> Statistics:
        random = np.random.default_rng([seed, number])
        return layout.replicated(chosen[number], population, random)

    def of_real_answers(number: int) -> Statistics:
        return layout.statistics(layout.marks, chosen[number])

    passed = layout if typical.outcomes == 2 else layout.as_right_or_wrong()
    unrelated = passed.curves(_unrelated(passed))

    def of_unrelated(number: int) -> Floats:
        random = np.random.default_rng([seed, number])
        return passed.eigenvalues(unrelated.draw_marks(random, population.draw(random)))

    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        observed = layout.statistics(layout.marks, typical)
        replicated = _stacked(of_replicate, range(count), observed)
        # The real answers also meet draws of the items, or their own fit would flatter them.
        realised = _stacked(of_real_answers, range(0, count, 10), observed)
        by_chance = np.array(in_threads(of_unrelated, range(count, count + 30)))
        person_p = _person_p(
            replicated.eap, replicated.person_fit, observed.eap, observed.person_fit
        )
        return {
            **_whole_test(observed, realised, replicated),
            **_dimensions(observed, replicated, by_chance),
            **_pairs(layout, observed, replicated),
            **_items(observed, realised, replicated, typical.top_marks),
            "person_fit": ("student", observed.person_fit),
            "person_p": ("student", person_p),
            "aberrant": ("student", person_p < ABERRANT_LEVEL),
            "eap": ("student", observed.eap),
        }


def _evenly_spread(draws: ItemModel, count: int) -> list[ItemModel]:
    """Exactly so many, so that a table's one set of values is repeated."""
    return [draws[k] for k in np.linspace(0, len(draws.a) - 1, count).astype(int)]


def _unrelated(layout: Layout) -> Logistic:
    """Items as easy as the real ones, but with no slope to speak of: Horn's (1965) null model."""
    right = np.bincount(layout.item, layout.marks, layout.items)
    share = right / np.maximum(layout.together.diagonal(), 1)
    slope = np.full(layout.items, 1e-6)
    return Logistic(slope, -logit(np.clip(share, 1e-9, 1 - 1e-9)) / slope)


def _stacked(of: Callable[[int], Statistics], numbers: range, example: Statistics) -> Statistics:
    """Along a first axis. Each result is written straight into the stack, so none is held twice."""
    fields = [np.empty((len(numbers), *x.shape), x.dtype) for x in map(np.asarray, example)]

    def fill(place: int) -> None:
        for field, found in zip(fields, of(numbers[place]), strict=True):
            field[place] = np.asarray(found)

    in_threads(fill, range(len(numbers)))
    stacked = Statistics._make(fields)
    return stacked._replace(bins=Bins(*np.swapaxes(stacked.bins, 0, 1)))


def _p_value(realised: Floats, replicated: Floats) -> Floats:
    """How often a replicate is at least as large, over all pairs along the first axes."""
    larger = (replicated[:, None] >= realised).sum(axis=(0, 1)) / len(realised)
    return np.where(np.isnan(realised[0]), np.nan, (1 + larger) / (1 + len(replicated)))


def _family_p(observed: Floats, replicated: Floats) -> Floats:
    """How often a replicate has any one of a family that stands as far above its reference.

    This adjusts for the family's size by the distribution of its greatest z score.
    """
    observed_z = np.empty(len(observed))
    worst = np.full(len(replicated), -np.inf)
    for start in range(0, len(observed), _AT_ONCE):
        members = slice(start, start + _AT_ONCE)
        # The real data are one more replicate, if the model holds.
        pooled = np.vstack([replicated[:, members], observed[members]], dtype=float)
        z = (pooled - np.nanmean(pooled, axis=0)) / np.nanstd(pooled, axis=0)
        observed_z[members] = z[-1]
        worst = np.fmax(worst, np.fmax.reduce(z[:-1], axis=1))
    return _p_value(observed_z[None], worst[:, None])


def _whole_test(observed: Statistics, realised: Statistics, replicated: Statistics) -> Variables:
    def figures(found: Statistics) -> Floats:
        q3 = found.q3 if found.q3.shape[-1] else np.full((*found.q3.shape[:-1], 1), np.nan)
        mean = q3.mean(axis=-1, where=np.isfinite(q3), dtype=float)
        spans = [np.nanmin(q3, axis=-1), mean, np.nanmax(q3, axis=-1)]
        second = found.eigenvalues[..., 1]
        return np.stack([second, found.srmsr, *spans, found.reliability], axis=-1)

    # A draw of the items fits worse than their mean. That much is taken off the replicates too, so
    # that the reference is for the SRMSR as reported.
    by_drawing = np.mean(realised.srmsr**2) - observed.srmsr**2
    replicated = replicated._replace(srmsr=np.sqrt(np.maximum(replicated.srmsr**2 - by_drawing, 0)))
    return {
        "statistic": ["second_eigenvalue", "srmsr", "q3_min", "q3_mean", "q3_max", "reliability"],
        "observed": ("statistic", figures(observed)),
        "reference": (("end", "statistic"), np.quantile(figures(replicated), ENDS, axis=0)),
        "p_value": ("statistic", _p_value(figures(observed)[None], figures(replicated))),
    }


def _dimensions(observed: Statistics, replicated: Statistics, by_chance: Floats) -> Variables:
    return {
        "component": np.arange(1, len(observed.eigenvalues) + 1),
        "eigenvalue": ("component", observed.eigenvalues),
        "eigenvalue_reference": (
            ("end", "component"),
            np.quantile(replicated.eigenvalues, ENDS, axis=0),
        ),
        "eigenvalue_parallel": ("component", np.quantile(by_chance, 0.95, axis=0)),
    }


def _pairs(layout: Layout, observed: Statistics, replicated: Statistics) -> Variables:
    def square(by_pair: Floats) -> tuple[tuple[str, str], Floats]:
        matrix = np.full((layout.items, layout.items), np.nan)
        matrix[layout.pairs] = matrix[layout.pairs[::-1]] = by_pair
        return ("item", "other_item"), matrix

    return {
        "q3": square(observed.q3),
        "q3_expected": square(replicated.q3.mean(axis=0, where=np.isfinite(replicated.q3))),
        "q3_family_p": square(_family_p(observed.q3, replicated.q3)),
    }


def _items(
    observed: Statistics, realised: Statistics, replicated: Statistics, top_marks: Ints
) -> Variables:
    """The curves are of the share of the marks."""
    count, right, expected, _, theta = observed.bins
    possible = count * top_marks[:, None]
    # The band is for a replicate's misses, laid around the probabilities of the real students.
    misses = (replicated.bins.right - replicated.bins.expected) / np.sqrt(replicated.bins.answers)
    z = np.sqrt(np.nanmean(misses**2, axis=0) / count) * np.array([-1.645, 1.645])[:, None, None]
    z /= top_marks[:, None]
    # A cube root makes a chi-square nearly normal, so that items can be compared.
    family_p = _family_p(
        np.cbrt(realised.item_misfit.mean(axis=0)), np.cbrt(replicated.item_misfit)
    )
    by_bin = ("item", "bin")
    return {
        "item_misfit": ("item", observed.item_misfit),
        "item_p": ("item", _p_value(realised.item_misfit, replicated.item_misfit)),
        "item_family_p": ("item", family_p),
        "curve_students": (by_bin, count),
        "curve_theta": (by_bin, theta / count),
        "curve_observed": (by_bin, right / possible),
        "curve_modelled": (by_bin, expected / possible),
        "curve_band": (("end", *by_bin), np.clip(expected / possible + z, 0, 1)),
    }


def _person_p(eaps: Floats, fits: Floats, eap: Floats, fit: Floats) -> Floats:
    """The share of replicated students of like theta whose answers are as unlikely."""
    p = np.ones(len(fit))
    edges = [-1.5, *BIN_EDGES, 1.5]
    replicated_bin = np.digitize(eaps, edges)
    own_bin = np.digitize(eap, edges)
    for place in np.unique(own_bin):
        peers = np.sort(fits[replicated_bin == place])
        below = np.searchsorted(peers, fit[own_bin == place] + 1e-9)
        p[own_bin == place] = (1 + below) / (1 + len(peers))
    return p


def information(every_draw: ItemModel) -> Variables:
    """Test information by theta, and each item's mean over N(0, 1) students."""
    draws = _evenly_spread(every_draw, 200)
    theta = np.linspace(-4, 4, 81)
    curves = []
    by_item = np.zeros(len(draws[0].a))
    for items in draws:
        by_theta = items.information(theta[:, None])
        curves.append(by_theta.sum(axis=1))
        by_item += normal_weights(theta) @ by_theta / len(draws)
    return {
        "theta": theta,
        "information": ("theta", np.mean(curves, axis=0)),
        "information_band": (("end", "theta"), np.quantile(curves, ENDS, axis=0)),
        "item_information": ("item", by_item),
    }
