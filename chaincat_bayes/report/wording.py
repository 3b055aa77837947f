"""How a run describes itself, in the terminal and at the top of its report."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.design import prior_option_names
from ..adaptive.hierarchical import Hierarchical
from ..data.bank import STANDIN_NOTE
from ..data.errors import counted, listed
from ..data.results import Result, settings, table_of


def describe_prior(used: dict[str, Any]) -> str:
    usual = Hierarchical().settings()
    options = []
    for name in prior_option_names():
        if used.get(name) is not None and not np.array_equal(used[name], usual.get(name, [])):
            values = " and ".join(f"{x:g}" for x in np.ravel(used[name]))
            options.append(f"{name.replace('_', ' ')} {values}")
    return f"{used['prior']} prior" + (f" ({', '.join(options)})" if options else "")


def describe_design(used: dict[str, Any]) -> str:
    length = used["length"]
    each = ", ".join(map(str, length)) + " items" if np.ndim(length) else counted(length, "item")
    parts = [f"{counted(used['tests'], 'test')} of {each}"]
    if "target_sd" in used:
        parts[0] += f" at most, stopping at an SD of {used['target_sd']:g}"
    if used["selection"] != "information":
        parts.append(f"chosen by {used['selection']}")
    if used["best_of"] > 1:
        parts.append(f"picked among the best {used['best_of']}")
    if used["cool_down"]:
        parts.append(f"no item again within {counted(used['cool_down'], 'test')}")
    if used["balance"]:
        parts.append("content balanced")
    if "max_exposure" in used:
        parts.append(f"an item at most {counted(used['max_exposure'], 'time')} a student")
    elif used["tests"] > 1 and not used["cool_down"]:
        parts.append("items free to repeat")
    return ", ".join([*parts, describe_prior(used)])


def describe_run(result: Result) -> list[str]:
    used = settings(result)
    lines = list(used.get("notes", []))
    if result.attrs["kind"] == "simulation":
        classes = f", in classes of {used['class_size']:,}" if used.get("class_size") else ""
        classes += f", {used['absence']:.0%} absent from each test" if used.get("absence") else ""
        lines.append(
            f"{counted(result.sizes['student'], 'simulee')} a scenario{classes}; "
            f"{describe_design(used)}. Seed {result.attrs['seed']}."
        )
    elif result.attrs["kind"] == "plan":
        lines.append(
            f"Each design met {used['students']:,} simulees in classes of {used['class_size']:,} "
            f"({listed(used['scenarios'])}); {used['refused']} more could not run. "
            f"Seed {result.attrs['seed']}."
        )
    elif result.attrs["kind"] == "scores":
        lines.append(f"Scored under the {describe_prior(used)}.")
    return lines + ([STANDIN_NOTE] if used.get("synthetic_bank") else [])


def means_by_test(scores: xr.Dataset) -> xr.Dataset:
    """Mean theta and SD over the students who sat each test, and their number."""
    means = scores[["theta", "sd"]].where(scores["sat"]).mean("student")
    return means.assign(students=scores["sat"].sum("student"))


def describe_hindsight(result: xr.Dataset) -> list[str]:
    if "gain" not in result:
        return []
    truth = result["true_gain"]
    mean = result[["hindsight_rmse", "hindsight_coverage", "gain"]].mean()
    covered = (result["gain_lower"] <= truth) & (truth <= result["gain_upper"])
    return [
        f"In hindsight, with all tests known, the RMSE is {float(mean['hindsight_rmse']):.3f} and the "
        f"coverage {float(mean['hindsight_coverage']):.1%}.",
        f"The class's gain is estimated as {float(mean['gain']):.3f} on average, and is truly "
        f"{float(truth.mean()):.3f}. Its interval holds the truth in {int(covered.sum()):,} of "
        f"{covered.size:,} classes.",
    ]


def sampling_summary(fit: xr.DataTree) -> str:
    found = fit["sample_stats"].attrs
    return (
        f"Converged: R-hat at most {found['rhat']:.3f}, ESS at least {found['ess_bulk']:.0f} (bulk) "
        f"and {found['ess_tail']:.0f} (tail), no divergences. Seed {fit.attrs['seed']}."
    )


def _gain_sentence(level: float, *gain: xr.DataArray) -> str:
    estimate, lower, upper = map(float, gain)
    return (
        f"From the first test to the last, these students gained {estimate:.2f} in theta "
        f"({level:.0%} interval {lower:.2f} to {upper:.2f})."
    )


def describe_gain(fit: xr.DataTree) -> str:
    gain = fit["gain"].to_dataset().sel(measure="theta")
    return _gain_sentence(settings(fit)["level"], gain["estimate"], gain["lower"], gain["upper"])


def describe_class_gain(summary: xr.Dataset) -> str:
    if summary.sizes["test"] < 2:
        return "A gain needs a second test."
    ends = (summary[f"gain_{end}"] for end in ("theta", "lower", "upper"))
    return _gain_sentence(settings(summary)["level"], *ends)


def ranking_table(result: xr.DataTree) -> pd.DataFrame:
    return table_of(result["comparison"].to_dataset().drop_dims(["student", "test", "bin"]))


def describe_ranking(result: xr.DataTree) -> str:
    best, *tied = ranking_table(result).query("tied")["prior"]
    ties = f"Within two standard errors of it: {'; '.join(tied)}." if tied else "No rival is tied."
    return f"Best at predicting the next test: {best}. {ties}"


def calibration_findings(fit: xr.DataTree) -> list[str]:
    """What a calibration found, the most pressing first."""
    items = table_of(fit["items"])
    students = table_of(fit["students"])
    pressing = items[~items["in_bank"] | items["flags"].str.contains("miskeyed|reversed")]
    lines = [
        f"{row.item} is {'in' if row.in_bank else 'kept out of'} the bank, and is flagged: {row.flags}."
        for row in pressing.itertuples()
    ]
    removed = students["student"][students["flags"].str.startswith("removed")]
    if len(removed):
        lines.append(f"Removed as aberrant, with reasons in students.csv: {listed(removed, 20)}.")
    if "models" in fit.children:
        best, *tied = table_of(fit["models"]).query("tied")["model"].str.upper()
        lines.append(
            f"The {best} predicts best"
            + (f", tied with the {' and '.join(tied)}." if tied else ".")
        )
    used = (
        f"The bank is the {settings(fit)['model'].upper()} fit of {items['in_bank'].sum():,} items."
    )
    return [used, *lines, *fit["checks"]["findings"].to_numpy()]


def frontier_table(plan: xr.Dataset) -> pd.DataFrame:
    return table_of(plan).query("frontier").drop(columns=["design", "design_json", "frontier"])


def recommendation(plan: xr.Dataset) -> str:
    used = settings(plan)
    best = table_of(plan).query("recommended").iloc[0]
    goal = f"an RMSE of {used['target']:.3f}"
    goal += (
        f", that of pre-post with {used['pre_post_items']} items"
        if used["target_is_pre_post"]
        else ""
    )
    design = f"{describe_design(json.loads(best['design_json']))}: {best['items']:g} items in all"
    error = f"RMSE {best['rmse']:.3f} (Monte Carlo error {best['rmse_se']:.3f})"
    if best["rmse"] <= used["target"]:
        return f"To reach {goal}, the shortest design is {design}, {error}."
    return f"No design reaches {goal}; the closest is {design}, {error}."
