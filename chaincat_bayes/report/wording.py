"""How a run describes itself, in the terminal and at the top of its report."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.design import prior_option_names
from ..adaptive.hierarchical import Hierarchical
from ..data.bank import STANDIN_NOTE
from ..data.errors import counted, listed, naming
from ..data.results import Result, settings, table_of
from ..studies.simulation import repeat_share

_RANKING = ["elpd", "elpd_diff", "diff_se", "tied", "elpd_first_test", "learnt_settings"]


def describe_prior(used: dict[str, Any]) -> str:
    usual = Hierarchical().settings()
    options = []
    for name in prior_option_names():
        if used.get(name) is not None and not np.array_equal(used[name], usual.get(name, [])):
            values = " and ".join(f"{x:g}" for x in np.ravel(used[name]))
            options.append(
                "no memory" if name == "memory" else f"{name.replace('_', ' ')} {values}"
            )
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
    if used.get("max_exposure", "none") != "none":
        parts.append(f"an item at most {counted(used['max_exposure'], 'time')} a student")
    elif used["tests"] > 1 and not used["cool_down"]:
        parts.append("items free to repeat")
    return ", ".join([*parts, describe_prior(used)])


def _describe_habits(used: dict[str, Any]) -> list[str]:
    habits = set(zip(used.get("consistency", ()), used.get("practice", ()), strict=True))
    return [
        f"{'Some' if len(habits) > 1 else 'The'} simulees are assumed to repeat their answers with a "
        f"consistency of {consistency:g}, and to gain {practice:g} from practice on an item."
        for consistency, practice in sorted(habits - {(0, 0)})
    ]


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
        lines.append(f"{repeat_share(result):.0%} of the answers are repeats.")
    elif result.attrs["kind"] == "plan":
        size = min(used["class_size"], used["students"])
        refused = f" Another {used['refused']:,} could not run." if used["refused"] else ""
        lines.append(
            f"Each design met {used['students']:,} simulees in classes of {size:,} "
            f"({listed(used['scenarios'])}).{refused} Seed {result.attrs['seed']}."
        )
    elif result.attrs["kind"] == "scores":
        lines.append(f"Scored under the {describe_prior(used)}.")
    return lines + _describe_habits(used) + ([STANDIN_NOTE] if used.get("synthetic_bank") else [])


def means_by_test(scores: xr.Dataset) -> xr.Dataset:
    """Mean theta and SD over the students who sat each test, and their number."""
    means = scores[["theta", "sd"]].where(scores["sat"]).mean("student")
    return means.assign(students=scores["sat"].sum("student"))


def describe_hindsight(result: xr.Dataset) -> list[str]:
    if "gain" not in result or result.sizes["test"] < 2:
        return []
    truth = result["true_gain"]
    mean = result[["hindsight_rmse", "hindsight_coverage", "gain"]].mean()
    covered = (result["gain_lower"] <= truth) & (truth <= result["gain_upper"])
    held = []
    if "learns_practice" in result and not result["learns_practice"].any() and repeat_share(result):
        held.append(
            "This design cannot tell practice from growth, so the gain includes any practice."
        )
    return [
        f"In hindsight, with all tests known, the RMSE is {float(mean['hindsight_rmse']):.3f} and the "
        f"coverage {float(mean['hindsight_coverage']):.1%}.",
        f"The class's gain is estimated as {float(mean['gain']):z.3f} on average, and is truly "
        f"{float(truth.mean()):z.3f}. Its interval holds the truth in {int(covered.sum()):,} of "
        f"{covered.size:,} classes.",
        *held,
    ]


def sampling_summary(fit: xr.DataTree) -> str:
    found = fit["sample_stats"].attrs
    return (
        f"Converged: R-hat at most {found['rhat']:.3f}, ESS at least {found['ess_bulk']:.0f} (bulk) "
        f"and {found['ess_tail']:.0f} (tail), no divergences. Seed {fit.attrs['seed']}."
    )


def ranking_table(result: xr.DataTree) -> pd.DataFrame:
    return table_of(result["comparison"].to_dataset()[_RANKING])


def describe_ranking(result: xr.DataTree) -> str:
    best, *tied = ranking_table(result).query("tied")["prior"]
    ties = f"Within two standard errors of it: {'; '.join(tied)}." if tied else "No rival is tied."
    return f"Best at predicting the next test: {best}. {ties}"


def describe_memory(result: xr.DataTree) -> list[str]:
    """What allowing for repeats is worth, apart from the ranking."""
    if "repeats" not in result.children or not result["repeats"]["estimate"].sel(quantity="share"):
        return []
    ranking = result["comparison"]
    return [
        "All the priors are ranked with each repeat taken as a first meeting. Allowing for repeats, as "
        f"hierarchical does by default, changes its elpd by {float(ranking['memory_elpd']):+z.1f} "
        f"(standard error {float(ranking['memory_se']):.1f})."
    ]


def calibration_findings(fit: xr.DataTree) -> list[str]:
    """What a calibration found, the most pressing first."""
    items = table_of(fit["items"])
    is_pressing = ~items["in_bank"] | items["flags"].str.contains("miskeyed|reversed|measures")
    pressing = items[is_pressing & (items["flags"] != "too few answers yet")]
    lines = [
        f"{listed(rows['item'], 30)} {'is' if len(rows) == 1 else 'are'} "
        f"{'in' if in_bank else 'kept out of'} the bank, and flagged: {flags}."
        for (in_bank, flags), rows in pressing.groupby(["in_bank", "flags"])
    ]
    if "students" in fit.children:
        students = table_of(fit["students"])
        if len(removed := students["student"][students["flags"].str.startswith("removed")]):
            lines.append(
                f"Removed as aberrant, with reasons in students.csv: {naming(removed, 20)}."
            )
    if "models" in fit.children:
        best, *tied = table_of(fit["models"]).query("tied")["model"].str.upper()
        lines.append(
            f"The {best} predicts best"
            + (f", tied with the {' and '.join(tied)}." if tied else ".")
        )
    others = settings(fit).get("findings", ())
    return [describe_bank(fit), *others, *lines, *fit["checks"]["findings"].to_numpy()]


def describe_bank(fit: xr.DataTree) -> str:
    used = settings(fit)
    model = used["model"].upper()
    size = counted(int(fit["items"]["in_bank"].sum()), "item")
    if used.get("anchor"):
        return f"The bank has {size}; new ones are {model}."
    return f"The bank is the {model} fit of {size}."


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
    if "repeat_share" in best:
        design += f", {best['repeat_share']:.0%} of them repeats"
    sentence = f"To reach {goal}, the shortest design is {design}, {error}."
    if best["rmse"] > used["target"]:
        sentence = f"No design reaches {goal}; the closest is {design}, {error}."
    if (more := best["items"] - used["pre_post_items"]) > 0:
        sentence += (
            f" That is {more:g} more than the {used['pre_post_items']} items of pre-post, so here "
            "adaptive tests save none."
        )
    return sentence
