"""What a track learnt of the questions that were left blank, as a table and in words."""

import numpy as np
import pandas as pd
import xarray as xr

from ..data.log import Log
from ..irt.blanks import OMISSIONS, chance_of_blank
from ..irt.maths import Floats

_MOST_TESTS_NAMED = 3


def rates_by_test(draws: xr.Dataset) -> Floats:
    """`omits_wrong` and `omits_right`, each by draw and test. They are 0 at a test with no blanks."""
    tests = draws["test"].to_numpy()
    if "omits_wrong" not in draws:
        return np.zeros((2, draws.sizes["chain"] * draws.sizes["draw"], len(tests)))
    rates = draws[list(OMISSIONS)].reindex(test_with_blanks=tests, fill_value=0)
    return np.reshape([rates[name] for name in OMISSIONS], (2, -1, len(tests)))


def blanks_table(log: Log, posterior: xr.Dataset, level: float) -> xr.Dataset | None:
    """By test that has blanks, and by measure: the `estimate` and its `lower` and `upper` ends.

    `would_be_wrong` is the share of the blanks that would have been wrong answers.
    """
    if log.left_blank is None or "omits_wrong" not in posterior:
        return None
    rates = posterior[list(OMISSIONS)].rename(test_with_blanks="test").drop_vars("test")
    places = pd.Index(log.test_labels).get_indexer(posterior["test_with_blanks"].to_numpy())
    blanks = (log.left_blank[:, places] >= 0).sum(axis=(0, 2))
    given = blanks + log.counts[:, places].sum(axis=0)
    wrong = [np.sum((log.answers[k].asked >= 0) & (log.answers[k].right == 0)) for k in places]

    # The wrong answers that were given are a share, 1 - omits_wrong, of those that would have been.
    is_wrong = (xr.DataArray(wrong / given, dims="test") / (1 - rates["omits_wrong"])).clip(max=1)
    is_blank = chance_of_blank(is_wrong, rates["omits_wrong"], rates["omits_right"])
    rates["would_be_wrong"] = rates["omits_wrong"] * is_wrong / is_blank
    draws = rates.to_dataarray("measure").transpose("test", "measure", ...)
    lower, upper = draws.quantile([(1 - level) / 2, (1 + level) / 2], ["chain", "draw"])
    ends = {"estimate": draws.mean(["chain", "draw"]), "lower": lower, "upper": upper}
    table = xr.Dataset({name: end.reset_coords(drop=True) for name, end in ends.items()})
    labels = [log.test_labels[place] for place in places]
    return table.assign(share_blank=("test", blanks / given)).assign_coords(test=labels)


def blank_findings(table: xr.Dataset | None) -> list[str]:
    """In sentences that stand beside the raw figures."""
    if table is None:
        return []
    wrong = table.sel(measure="would_be_wrong")
    most_first = np.argsort(-table["share_blank"].to_numpy(), kind="stable")
    named = [wrong.isel(test=place) for place in np.sort(most_first[:_MOST_TESTS_NAMED])]
    parts = [
        f"{float(row['share_blank']):.0%} of test {row['test'].item()}, of which "
        f"{float(row['estimate']):.0%} ({float(row['lower']):.0%} to {float(row['upper']):.0%}) "
        "would have been wrong"
        for row in named
    ]
    others = "; blanks.csv has the other tests" if len(most_first) > len(named) else ""
    return [
        f"Students left blank {'; and '.join(parts)}{others}. That is learnt from which students left "
        "out which questions, and the model's figures allow for it. Raw percents are of the questions "
        "answered. --blank wrong or --blank skip overrules it."
    ]
