"""What the checks found, as tables and in plain words."""

from collections import Counter

import numpy as np
import pandas as pd
import xarray as xr

from ..data.errors import counted, listed
from .predictive import ABERRANT_LEVEL, FAMILY_LEVEL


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


def findings(checks: xr.Dataset) -> list[str]:
    observed = checks["observed"].to_series()
    p = checks["p_value"].to_series()

    def against(name: str, digits: int) -> str:
        low, high = checks["reference"].sel(statistic=name).to_numpy()
        return "{1:.{0}f}, where the model gives {2:.{0}f} to {3:.{0}f}".format(
            digits, observed[name], low, high
        )

    above = int(
        np.cumprod(checks["eigenvalue"].to_numpy() > checks["eigenvalue_parallel"].to_numpy()).sum()
    )
    lines = [
        (
            "There is more than one dimension"
            if p["second_eigenvalue"] < FAMILY_LEVEL
            else "One dimension is enough"
        )
        + f": the first eigenvalue is {float(checks['eigenvalue'][0]):.1f} and the second "
        f"{against('second_eigenvalue', 2)}. Parallel analysis keeps {counted(above, 'component')}.",
        f"The model {'misses' if p['srmsr'] < FAMILY_LEVEL else 'reproduces'} the correlations between "
        f"items: the SRMSR is {against('srmsr', 3)}.",
        _dependence(dependent_pairs(checks)),
    ]
    if np.isnan(observed["srmsr"]):
        lines = ["Too few students answered any two items together to check pairs or dimensions."]
    misfits = checks["item"].to_numpy()[checks["item_family_p"] < FAMILY_LEVEL]
    enough = checks["theta"].to_numpy()[checks["information"] >= 4]
    return [
        *lines,
        f"These items do not follow their modelled curves: {listed(misfits, 15)}."
        if len(misfits)
        else "Every item follows its modelled curve.",
        f"{counted(int(checks['aberrant'].sum()), 'student')} gave an unlikely pattern of answers; "
        f"chance alone gives about {ABERRANT_LEVEL * checks.sizes['student']:.0f}.",
        f"The reliability is {against('reliability', 2)}. The whole bank measures to within 0.5 "
        + (f"from theta {enough[0]:.1f} to {enough[-1]:.1f}." if len(enough) else "at no theta."),
    ]


def _dependence(pairs: pd.DataFrame) -> str:
    if pairs.empty:
        return "No two items depend on each other beyond theta."
    named = listed(
        (f"{row.item} and {row.other_item} (Q3 {row.q3:.2f})" for row in pairs.itertuples()), 4
    )
    return (
        f"Answers depend on each other in {counted(len(pairs), 'pair')} of items: {named}. To part "
        f"them, --exclude each of {listed(pairs['drop'].unique(), 15)}."
    )
