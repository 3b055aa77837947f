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
from ..studies.simulation import repeat_share
from .replay import is_replay

_RANKING = ["elpd", "elpd_diff", "diff_se", "tied", "elpd_first_test", "learnt_settings"]
_ROUGH_ERROR = 0.05  # of an RMSE; neighbouring designs differ by about this much


def describe_prior(used: dict[str, Any]) -> str:
    usual = Hierarchical().settings()
    options = []
    for name in prior_option_names():
        if used.get(name) is not None and not np.array_equal(used[name], usual.get(name, [])):
            values = " and ".join(f"{x:g}" for x in np.ravel(used[name]))
            is_off = used[name] is False
            options.append(f"no {name}" if is_off else f"{name.replace('_', ' ')} {values}")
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
    parts += [f"{group} from test {test}" for group, test in used.get("starts", {}).items()]
    if used.get("max_exposure", "none") != "none":
        parts.append(f"an item at most {counted(used['max_exposure'], 'time')} a student")
    elif used["tests"] > 1 and not used["cool_down"]:
        parts.append("items free to repeat")
    return ", ".join([*parts, describe_prior(used)])


def describe_habits(used: dict[str, Any]) -> list[str]:
    habits = set(zip(used.get("consistency", ()), used.get("practice", ()), strict=True))
    return [
        f"{'Some' if len(habits) > 1 else 'The'} simulees are assumed to repeat their answers with a "
        f"consistency of {consistency:g}, and to gain {practice:g} from practice on an item."
        for consistency, practice in sorted(habits - {(0, 0)})
    ]


def describe_run(result: Result) -> list[str]:
    used = settings(result)
    lines = list(used.get("notes", []))
    if is_replay(result):
        lines.append(f"Replayed as {describe_design(used)}. Seed {result.attrs['seed']}.")
    elif result.attrs["kind"] == "simulation":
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
            f"Each design met up to {used['students']:,} simulees in classes of {size:,} "
            f"({listed(used['scenarios'])}).{refused} Seed {result.attrs['seed']}."
        )
    elif result.attrs["kind"] == "scores":
        lines.append(f"Scored under the {describe_prior(used)}.")
    if used.get("learn_items"):
        lines.append(
            "Each class learnt the items from its own answers. Thetas are on its own scale, with a "
            "mean of 0 and an SD of 1 at the first test."
        )
    return lines + describe_habits(used) + ([STANDIN_NOTE] if used.get("synthetic_bank") else [])


def means_by_test(scores: xr.Dataset) -> xr.Dataset:
    """Mean theta and SD over the students who sat each test, and their number."""
    means = scores[["theta", "sd"]].where(scores["sat"]).mean("student")
    return means.rename(theta="mean_theta", sd="mean_posterior_sd").assign(
        students=scores["sat"].sum("student")
    )


def scores_verdict(scores: xr.Dataset) -> list[str]:
    """A change is that of the same students, as those who leave are seldom like those who stay."""
    sat = scores["sat"].isel(test=scores["sat"].any("student").to_numpy())
    first, last = (sat["test"][end].item() for end in (0, -1))

    def mean(test: object, of: xr.DataArray) -> str:
        return f"{float(scores['theta'].sel(test=test).where(of).mean()):z.2f}"

    at_first, at_last = (sat.sel(test=test, drop=True) for test in (first, last))
    both = at_first & at_last
    if first == last:
        students = counted(int(both.sum()), "student")
        lines = [f"The mean estimate of theta is {mean(last, both)} at test {last} ({students})."]
    elif both.any():
        lines = [
            f"For the {counted(int(both.sum()), 'student')} who sat both, the mean estimate of theta "
            f"went from {mean(first, both)} at test {first} to {mean(last, both)} at test {last}."
        ]
    else:
        lines = [f"Nobody sat both test {first} and test {last}, so these means show no change."]
    for test, only in [(first, at_first & ~both), (last, at_last & ~both)]:
        if only.any():
            who = counted(int(only.sum()), "student")
            lines.append(
                f"Of those two tests, {who} sat only {test}, with a mean of {mean(test, only)}."
            )
    width = float((scores["upper"] - scores["lower"]).sel(test=last).where(at_last).mean())
    level = settings(scores)["level"]
    precision = f"good to about {width / 2:.2f} either way, with a probability of {level:.0%}"
    return [*lines, f"A student's latest estimate is {precision}."]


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


def rival_in_words(name: str) -> str:
    """`chained, learnt` must not be read as two rivals, one of them plain `chained`."""
    return name.replace(", learnt", " with learnt settings")


def describe_ranking(result: xr.DataTree) -> str:
    best, *tied = map(rival_in_words, ranking_table(result).query("tied")["prior"])
    ties = f"Within two standard errors of it: {'; '.join(tied)}." if tied else "No rival is tied."
    return f"Best at predicting the next test: {best}. {ties}"


def describe_additions(result: xr.DataTree) -> list[str]:
    """What allowing for repeats and for topics is worth, apart from the ranking."""
    ranking = result["comparison"].to_dataset()

    def change(name: str) -> str:
        elpd, error = (float(ranking[f"{name}_{part}"]) for part in ("elpd", "se"))
        return f"changes its elpd by {elpd:+z.1f} (standard error {error:.1f})"

    lines = []
    if "repeats" in result.children and result["repeats"]["estimate"].sel(quantity="share"):
        lines.append(
            "All the priors are ranked with each repeat taken as a first meeting. Allowing for "
            f"repeats, as hierarchical does by default, {change('memory')}."
        )
    if "topics_elpd" in ranking:
        lines.append(
            "All are ranked with one curve for the class. A curve for each topic, which hierarchical "
            f"has by default, {change('topics')}. It forecasts that a topic will stay where it was, "
            "so it cannot foresee a lesson."
        )
    return lines


def frontier_table(plan: xr.Dataset) -> pd.DataFrame:
    return table_of(plan).query("frontier").drop(columns=["design", "design_json", "frontier"])


def recommendation(plan: xr.Dataset) -> list[str]:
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
    if not best["rmse_se"] < _ROUGH_ERROR * best["rmse"]:
        sentence += " With so few simulees, another seed may well give another design."
    return [sentence, *_on_the_gain(best, max(used.get("practice", [0]), key=abs))]


def _on_the_gain(design: pd.Series, practice: float) -> list[str]:
    """A plan aims at each student's theta, which is not all that a pre-post design is for."""
    own, pre_post = (design.get(name, np.nan) for name in ("gain_sd", "pre_post_gain_sd"))
    if not np.isfinite(own + pre_post):
        return []
    beside = f"has a posterior SD of {own:.3f}, against {pre_post:.3f} under pre-post"
    bias = ""
    if practice:
        bias = (
            f" Pre-post also counts the {practice:g} from practice as gain, a bias beyond its SD."
        )
    if own < 1.1 * pre_post:
        return [f"That RMSE is of each student's theta. The class's gain {beside}.{bias}"]
    return [
        f"But that RMSE is of each student's theta. The class's gain is less precise: it {beside}, "
        f"so its interval is {own / pre_post:.1f} times as wide.{bias}"
    ]
