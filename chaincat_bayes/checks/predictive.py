"""Set each statistic beside its values in replicated data (Sinharay, Johnson and Stern 2006).

A replicate takes one posterior draw of the items and new students, who answer the same cells. So
no rule of thumb is needed, and blanks or a small class widen the reference as they widen the noise.
"""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit
from threadpoolctl import threadpool_limits

from ..adaptive.loop import in_threads
from ..data.responses import Responses
from ..kernels.compiling import Floats
from .statistics import BIN_EDGES, Layout, Statistics

ENDS = [0.05, 0.95]
FAMILY_LEVEL = 0.05  # the chance that a fitting model has any item, or any pair, flagged
ABERRANT_LEVEL = 0.01


def check_fit(responses: Responses, draws: Floats, nodes: Floats, seed: int) -> xr.Dataset:
    """`draws` is (draw, slope or intercept or guessing, item). Every student must have an answer."""
    layout, typical = Layout(responses.marks, nodes), draws.mean(axis=0)
    count = int(np.clip(3e7 / len(layout.marks), 60, 200))
    draws = draws[np.linspace(0, len(draws) - 1, count).astype(int)]
    shares = np.bincount(layout.item, layout.marks, layout.items) / np.maximum(
        layout.together.diagonal(), 1
    )
    unrelated = np.stack([0 * shares, np.log((shares + 1e-9) / (1 - shares + 1e-9)), 0 * shares])

    def replicated(job: tuple[int, Floats]) -> Statistics:
        return layout.statistics(
            layout.replicate(job[1], np.random.default_rng([seed, job[0]])), job[1]
        )

    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        seen = layout.statistics(layout.marks, typical)
        again = _stack(in_threads(replicated, enumerate(draws)))
        # The real answers also meet draws of the items, or their own fit would flatter them.
        realised = _stack(
            in_threads(lambda draw: layout.statistics(layout.marks, draw), draws[::10])
        )
        by_chance = _stack(in_threads(replicated, enumerate([unrelated] * 30, count)))
        p_person = _person_p(again.eap, again.person_fit, seen.eap, seen.person_fit)
        parts = [
            _whole_test(seen, realised, again),
            _dimensions(seen, again, by_chance),
            _pairs(layout, seen, again),
            _items(seen, realised, again),
            _information(draws, layout),
            {"person_fit": ("student", seen.person_fit), "person_p": ("student", p_person)},
            {"aberrant": ("student", p_person < ABERRANT_LEVEL), "eap": ("student", seen.eap)},
        ]
    items = np.array(responses.items, object)
    coords = {"item": items, "other_item": items, "student": np.array(responses.students, object)}
    variables = {name: values for part in parts for name, values in part.items()}
    return xr.Dataset(variables, coords | {"end": ["lower", "upper"]}, {"replicates": count})


def _stack(many: list[Statistics]) -> Any:
    return Statistics._make(np.array(field) for field in zip(*many, strict=True))


def _p_value(realised: Floats, again: Floats) -> Floats:
    """How often a replicate is at least as large, over all pairs along the first axes."""
    larger = (again[:, None] >= realised).mean(axis=1).sum(axis=0)
    return np.where(np.isnan(realised[0]), np.nan, (1 + larger) / (1 + len(again)))


def _family_p(seen: Floats, again: Floats) -> Floats:
    """How often a replicate has any one of a family that stands as far above its reference."""
    pooled = np.vstack([again, seen])  # the real data are one more replicate, if the model holds
    z = (pooled - np.nanmean(pooled, axis=0)) / np.nanstd(pooled, axis=0)
    worst = np.nan_to_num(z[:-1], nan=-np.inf).max(axis=1, initial=-np.inf)
    return _p_value(z[-1:], worst[:, None])


def _whole_test(seen: Statistics, realised: Any, again: Any) -> dict[str, Any]:
    def figures(found: Any) -> Floats:
        q3 = found.q3 if found.q3.shape[-1] else np.full((*found.q3.shape[:-1], 1), np.nan)
        spans = [summary(q3, axis=-1) for summary in (np.nanmin, np.nanmean, np.nanmax)]
        second = found.eigenvalues[..., 1]
        return np.stack([second, found.srmsr, *spans, found.reliability], axis=-1)

    # A draw of the items fits worse than their mean. That much is taken off the replicates too, so
    # that the reference is for the SRMSR as reported.
    by_drawing = np.mean(realised.srmsr**2) - seen.srmsr**2
    again = again._replace(srmsr=np.sqrt(np.maximum(again.srmsr**2 - by_drawing, 0)))
    return {
        "statistic": ["second_eigenvalue", "srmsr", "q3_min", "q3_mean", "q3_max", "reliability"],
        "observed": ("statistic", figures(seen)),
        "reference": (("end", "statistic"), np.quantile(figures(again), ENDS, axis=0)),
        "p_value": ("statistic", _p_value(figures(seen)[None], figures(again))),
    }


def _dimensions(seen: Statistics, again: Any, by_chance: Any) -> dict[str, Any]:
    return {
        "component": np.arange(1, len(seen.eigenvalues) + 1),
        "eigenvalue": ("component", seen.eigenvalues),
        "eigenvalue_reference": (
            ("end", "component"),
            np.quantile(again.eigenvalues, ENDS, axis=0),
        ),
        "eigenvalue_parallel": ("component", np.quantile(by_chance.eigenvalues, 0.95, axis=0)),
    }


def _pairs(layout: Layout, seen: Statistics, again: Any) -> dict[str, Any]:
    def square(by_pair: Floats) -> tuple[Any, Floats]:
        matrix = np.full((layout.items, layout.items), np.nan)
        matrix[layout.pairs] = matrix[layout.pairs[::-1]] = by_pair
        return ("item", "other_item"), matrix

    return {
        "q3": square(seen.q3),
        "q3_expected": square(np.nanmean(again.q3, axis=0)),
        "q3_family_p": square(_family_p(seen.q3, again.q3)),
    }


def _items(seen: Statistics, realised: Any, again: Any) -> dict[str, Any]:
    count, right, expected, _, theta = np.moveaxis(seen.curves, -1, 0)
    # The band is for a replicate's misses, laid around the chances of the real students.
    misses = (again.curves[..., 1] - again.curves[..., 2]) / np.sqrt(again.curves[..., 0])
    z = np.sqrt(np.nanmean(misses**2, axis=0) / count) * np.array([-1.645, 1.645])[:, None, None]
    # A cube root makes a chi-square nearly normal, so that items can be compared.
    family_p = _family_p(np.cbrt(realised.item_misfit.mean(axis=0)), np.cbrt(again.item_misfit))
    by_bin = ("item", "bin")
    return {
        "item_misfit": ("item", seen.item_misfit),
        "item_p": ("item", _p_value(realised.item_misfit, again.item_misfit)),
        "item_family_p": ("item", family_p),
        "curve_students": (by_bin, count),
        "curve_theta": (by_bin, theta / count),
        "curve_observed": (by_bin, right / count),
        "curve_modelled": (by_bin, expected / count),
        "curve_band": (("end", *by_bin), np.clip(expected / count + z, 0, 1)),
    }


def _person_p(eaps: Floats, fits: Floats, eap: Floats, fit: Floats) -> Floats:
    """The share of replicated students of like theta whose answers are as unlikely."""
    p, edges = np.ones(len(fit)), [-1.5, *BIN_EDGES, 1.5]
    replicated_bin, own_bin = np.digitize(eaps, edges), np.digitize(eap, edges)
    for place in np.unique(own_bin):
        peers = np.sort(fits[replicated_bin == place])
        below = np.searchsorted(peers, fit[own_bin == place] + 1e-9)
        p[own_bin == place] = (1 + below) / (1 + len(peers))
    return p


def _information(draws: Floats, layout: Layout) -> dict[str, Any]:
    theta = np.linspace(-4, 4, 81)
    curves, by_item = [], np.zeros(layout.items)
    for slope, intercept, guessing in draws:
        known = expit(theta[:, None] * slope + intercept)
        chance = guessing + (1 - guessing) * known
        each = (slope * known) ** 2 * (1 - chance) / np.maximum(chance, 1e-300)
        curves.append(each.sum(axis=1))
        by_item += np.average(each, axis=0, weights=np.exp(-0.5 * theta**2)) / len(draws)
    return {
        "theta": theta,
        "information": ("theta", np.mean(curves, axis=0)),
        "information_band": (("end", "theta"), np.quantile(curves, ENDS, axis=0)),
        "item_information": ("item", by_item),
    }
