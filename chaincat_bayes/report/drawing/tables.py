"""A table as a reader should see it. The CSV files keep the names that programs use."""

from typing import NamedTuple

import numpy as np
import pandas as pd

MOST_ROWS = 2000

# Any other name only loses its underscores.
_IN_WORDS = {
    "a_sd": "SD of a",
    "b_sd": "SD of b",
    "c_sd": "SD of c",
    "b_difference": "difference in b",
    "slope_difference": "difference in slope",
    "ets_delta": "ETS delta",
    "ets_class": "ETS class",
    "item_rest": "item-rest r",
    "mean_sd": "SD of the mean",
    "sd": "SD",
    "mean_posterior_sd": "mean posterior SD",
    "pre_post_gain_sd": "SD of pre-post's gain",
    "q3": "Yen's Q3",
    "q3_min": "lowest Yen's Q3",
    "q3_mean": "mean Yen's Q3",
    "q3_max": "highest Yen's Q3",
    "srmsr": "SRMSR",
    "elpd_diff": "elpd less the best's",
    "diff_se": "its SE",
    "elpd_se": "SE of the elpd",
    "elpd_first_test": "elpd of the first test",
    "rmse": "RMSE",
    "rmse_se": "its Monte Carlo error",
    "rmse_as_of": "RMSE as of each test",
    "coverage_as_of": "coverage as of each test",
    "time_averaged_rmse": "RMSE",
    "time_averaged_se": "its Monte Carlo error",
    "pre_post_rmse": "pre-post's RMSE",
    "gain_sd": "SD of the gain",
    "max_exposure": "cap",
    "cool_down": "cool-down",
    "target_sd": "target SD",
    "repeat_share": "share of repeats",
    "rmse_best": "RMSE-best",
    "hierarchical_implied": "implied by the hierarchical fit",
    "paper": "the paper's",
}
_OF_OUR_NAMES = ("statistic", "quantity")  # the cells of any other column may be the user's text


class Readable(NamedTuple):
    headings: list[str]
    is_number: list[bool]
    rows: list[list[str]]
    left_out: int  # rows


def _in_words(name: str) -> str:
    if name in _IN_WORDS:
        return _IN_WORDS[name]
    return name if " " in name else name.replace("_", " ")


def cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:z.3f}"
    return str(value)


def readable(table: pd.DataFrame) -> Readable:
    shown = table.head(MOST_ROWS)
    columns = [
        [_in_words(value) if name in _OF_OUR_NAMES else cell(value) for value in values]
        for name, values in shown.items()
    ]
    return Readable(
        headings=[_in_words(str(name)) for name in shown.columns],
        is_number=[dtype.kind in "iuf" for dtype in shown.dtypes],
        rows=list(map(list, zip(*columns, strict=True))),
        left_out=len(table) - len(shown),
    )
