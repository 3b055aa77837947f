"""What the checks found, as tables and in plain words."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import pdtrc

from ...data.errors import counted, listed
from .dimensions import has_more_dimensions, on_loadings, parallel_components
from .predictive import ABERRANT_LEVEL, FAMILY_LEVEL

MOSTLY_ANSWERED = 0.75  # with this share of the cells filled, blanks may well be omissions

_MANY_UNSEEN = 0.1  # of the pairs of items


def dependent_pairs(checks: xr.Dataset) -> pd.DataFrame:
    """Pairs whose residuals go together, and which of each to drop.

    That is the item in more such pairs, or else the less informative. Few drops mend them all.
    """
    first, second = np.nonzero(np.triu(checks["q3_family_p"].to_numpy() < FAMILY_LEVEL))
    names = checks["item"].to_numpy()
    information = checks["item_information"].to_numpy()
    pairs = list(zip(first.tolist(), second.tolist(), strict=True))
    drop: dict[tuple[int, int], str] = {}
    while left := [pair for pair in pairs if pair not in drop]:
        times = Counter(item for pair in left for item in pair)
        worst = max(times, key=lambda item: (times[item], -information[item]))
        drop |= {pair: names[worst] for pair in left if worst in pair}
    table = pd.DataFrame({"item": names[first], "other_item": names[second]})
    table["q3"], table["expected"] = (
        checks[name].to_numpy()[first, second] for name in ("q3", "q3_expected")
    )
    return table.assign(drop=[drop[pair] for pair in pairs]).sort_values("q3", ascending=False)


def item_flags(checks: xr.Dataset) -> dict[str, list[str]]:
    flags: dict[str, list[str]] = {item: [] for item in checks["item"].to_numpy()}
    for item in checks["item"].to_numpy()[checks["item_family_p"] < FAMILY_LEVEL]:
        flags[item].append("misfit")
    for pair in dependent_pairs(checks).itertuples():
        flags[pair.item].append(f"dependent with {pair.other_item}")
        flags[pair.other_item].append(f"dependent with {pair.item}")
    return flags


def is_adaptive(checks: xr.Dataset) -> bool:
    """Whether these are the score tests, which have no replicates to refer to."""
    return "reference" not in checks


def findings(checks: xr.Dataset) -> list[str]:
    misfits = checks["item"].to_numpy()[checks["item_family_p"] < FAMILY_LEVEL]
    item_fit = "Every item follows its modelled curve."
    if len(misfits):
        item_fit = f"These items do not follow their modelled curves: {listed(misfits, 15)}."
    if untested := int(checks["item_p"].isnull().sum()):
        item_fit = item_fit.replace("Every item", "Every item that could be checked")
        item_fit += f" {counted(untested, 'item')} had too few answers."
    enough = checks["theta"].to_numpy()[checks["information"] >= 4]
    precision = "Nowhere do these items together give a standard error of theta under 0.5."
    if len(enough) > 1:
        reach = f"from theta {enough[0]:z.1f} to {enough[-1]:z.1f}"
        precision = f"These items together give a standard error under 0.5 {reach}."
    if "aberrant" not in checks:
        return [*_on_pairs(checks), item_fit, precision]
    return [
        *on_extreme_scores(checks),
        *_on_pairs(checks),
        item_fit,
        f"{counted(int(checks['aberrant'].sum()), 'student')} gave an unlikely pattern of answers; "
        f"chance alone gives {'up to' if is_adaptive(checks) else 'about'} "
        f"{ABERRANT_LEVEL * checks.sizes['student']:.0f}.",
        f"The reliability is {_against(checks, 'reliability', 2)}. {precision}",
    ]


def on_extreme_scores(checks: xr.Dataset) -> list[str]:
    """Those that far more students got than the model expects. A count is taken as Poisson."""
    causes = {
        "none right": "Blank or unserious sheets may have been marked wrong. Look at those rows.",
        "all right": "The key may be among the rows, or have got out. Look at those rows.",
    }
    lines = []
    for score, cause in causes.items() if "score" in checks.coords else ():
        observed, expected = (
            float(checks[name].sel(score=score)) for name in ("score_observed", "score_expected")
        )
        is_many = observed > 1.5 * expected and observed - expected >= max(
            0.01 * checks.sizes["student"], 5
        )
        if is_many and pdtrc(observed - 1, expected) < FAMILY_LEVEL / 10:
            lines.append(
                f"{counted(int(observed), 'student')} got {score}, where the model expects "
                f"{expected:.0f}. {cause}"
            )
    return lines


def _against(checks: xr.Dataset, name: str, digits: int) -> str:
    observed = f"{float(checks['observed'].sel(statistic=name)):z.{digits}f}"
    if is_adaptive(checks):
        return observed
    low, high = checks["reference"].sel(statistic=name).to_numpy()
    return f"{observed}, where the model gives {low:z.{digits}f} to {high:z.{digits}f}"


def _on_pairs(checks: xr.Dataset) -> list[str]:
    if checks["q3"].isnull().all():
        return ["Too few students answered any two items together to check pairs or dimensions."]
    dependence = _dependence(checks)
    if is_adaptive(checks):
        cannot = (
            "The number of dimensions cannot be checked on these answers, and KR-20 and item-rest "
            "correlations would mislead: which items a student answered goes with their theta, as in "
            "an adaptive test or a course. Those need one sitting of fixed forms."
        )
        if checks.attrs["share_answered"] >= MOSTLY_ANSWERED and "aberrant" in checks:
            cannot = (
                "The number of dimensions cannot be checked on these answers, as their blanks go with "
                "theta. If weak students skipped items, those may also seem to depend on each other, "
                "and --blank wrong allows every check."
            )
        return [cannot, dependence]
    p = checks["p_value"].to_series()
    kept = parallel_components(checks)
    components = counted(kept, "component")
    has_more = has_more_dimensions(checks)
    if has_more and kept < 2:
        components = f"only {components}, so any further dimension is weak"
    elif not has_more and kept > 1:
        components += ", but it compares with unrelated items, and not with one dimension"
    return [
        f"{'There is more than one dimension' if has_more else 'One dimension is enough'}: the first "
        f"eigenvalue is {float(checks['eigenvalue'][0]):.1f} and the second "
        f"{_against(checks, 'second_eigenvalue', 2)}. Parallel analysis keeps {components}."
        + _on_unseen_pairs(checks),
        *on_loadings(checks),
        f"The model {'misses' if p['srmsr'] < FAMILY_LEVEL else 'reproduces'} the correlations between "
        f"items: the SRMSR is {_against(checks, 'srmsr', 3)}.",
        dependence,
    ]


def _pairs_checked(checks: xr.Dataset) -> tuple[int, int]:
    """How many pairs of items had enough answers, and how many pairs there are."""
    return int(checks["q3"].notnull().sum()) // 2, math.comb(checks.sizes["item"], 2)


def _on_unseen_pairs(checks: xr.Dataset) -> str:
    """Their correlations are filled in, so they can show no second dimension."""
    checked, pairs = _pairs_checked(checks)
    unseen = pairs - checked
    if unseen < _MANY_UNSEEN * pairs:
        return ""
    return (
        f" But {unseen / pairs:.0%} of the pairs of items were too seldom answered together, and were "
        "given the correlations of one dimension."
    )


def _dependence(checks: xr.Dataset) -> str:
    pairs = dependent_pairs(checks)
    if pairs.empty:
        checked, possible = _pairs_checked(checks)
        among = f", among the {counted(checked, 'pair')} with enough answers"
        is_all = checked == possible
        return f"No two items depend on each other beyond theta{'' if is_all else among}."
    named = listed(
        (f"{row.item} and {row.other_item} (Yen's Q3 {row.q3:.2f})" for row in pairs.itertuples()),
        4,
    )
    return (
        f"Answers depend on each other in {counted(len(pairs), 'pair')} of items: {named}. To part "
        f"them, leave out {listed(pairs['drop'].unique(), 15)} with --exclude."
    )
