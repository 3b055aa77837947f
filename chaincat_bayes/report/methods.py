"""A methods paragraph. Every sentence is read from the result, so that it is true of that run."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import xarray as xr

from ..adaptive.design import prior_option_names
from ..checks.fit.findings import is_adaptive
from ..data.errors import counted
from ..data.results import Result, settings
from ..irt.partial_credit import THRESHOLD_MODELS
from ..readers.banks.posterior import UNTHINNED, unthinned
from .power_verdict import power_verdict
from .replay import kind_of
from .wording import describe_design, describe_habits

_ITEM_MODELS = {
    "1pl": "the one-parameter logistic model, with one slope for all items (Birnbaum, 1968)",
    "2pl": "the two-parameter logistic model (Birnbaum, 1968)",
    "2pl+c": "the logistic model with one lower asymptote for all items (Birnbaum, 1968)",
    "3pl": "the three-parameter logistic model (Birnbaum, 1968)",
    "gpcm": "the generalised partial credit model (Muraki, 1992)",
    "graded": "the graded response model (Samejima, 1969)",
}
_SAMPLERS = {
    "NUTS": "the No-U-Turn sampler (Hoffman & Gelman, 2014)",
    "split HMC": "split Hamiltonian Monte Carlo (Shahbaba et al., 2014)",
}
_PRIORS = {
    "independent": "a normal prior that ignores earlier tests",
    "chained": "a normal prior centred on the student's last estimate (Yasuda et al., 2024)",
    "filtered": "the student's last posterior, widened by a normal step (Kitagawa, 1987)",
    "hierarchical": (
        "a prior from a dynamic item response model (Wang et al., 2013), in which students walk at "
        "random around a class curve, and whose class-level posterior was taken by the Laplace "
        "approximation"
    ),
}
_ITEMS_AS = {
    "fixed": "The bank's item parameters were taken as exact.",
    "uncertain": "The bank's item parameters were taken as uncertain, with a joint normal prior.",
}
_ITEMS_FROM = {
    "earlier tests": "The items were learnt from the same answers, as of each test.",
    "log": "The items had first been estimated from all the tests, and were then held fixed.",
}


def _in_a_list(parts: list[str]) -> str:
    return " and ".join(parts) if len(parts) < 3 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def _item_model(name: str) -> str:
    """A name such as `gpcm and 3pl` is that of the items with partial credit, and of the rest."""
    first, _, rest = name.partition(" and ")
    if first not in THRESHOLD_MODELS:
        return _ITEM_MODELS[first]
    return f"{_ITEM_MODELS[first]}, and any right-or-wrong ones by {_ITEM_MODELS[rest or '2pl']}"


def _listed_priors(priors: Mapping[Any, str]) -> str:
    each = "; ".join(f"{name} ~ {distribution}" for name, distribution in priors.items())
    return f"The priors were: {each}." if each else ""


def _sampling(fit: xr.DataTree) -> list[str]:
    found = fit["sample_stats"].attrs
    sizes = unthinned(fit).sizes
    on_thinning = ""
    if UNTHINNED in fit.children:
        for_students = sizes["chain"] * fit["posterior"].sizes["draw"]
        on_thinning = f"The students' thetas were drawn at {for_students:,} of them."
    sampler = _SAMPLERS[found.get("sampler", "NUTS")]
    return [
        _listed_priors(fit["log_prior"].attrs if "log_prior" in fit.children else {}),
        f"The posterior was drawn by {sampler} in {sizes['chain']} chains, of which "
        f"{sizes['chain'] * sizes['draw']:,} draws in all were kept (seed {fit.attrs['seed']}).",
        on_thinning,
        f"Rank-normalised R-hat was at most {found['rhat']:.3f}, and the bulk and tail effective "
        f"sample sizes at least {found['ess_bulk']:.0f} and {found['ess_tail']:.0f} (Vehtari et al., "
        f"2021), with {counted(int(found['divergences']), 'divergent transition')}.",
    ]


def _growth_model(fit: xr.DataTree) -> str:
    terms = {
        "fan": "a gain that may depend on the start (fan)",
        "departures": "a share of students who depart from their class (departures)",
        "consistency": "dependence between a student's answers to one item (consistency)",
        "practice": "a practice effect",
        "topic": "a curve for each topic",
        "omits_known": "blanks as a third outcome (omits)",
        "offset": "offsets for students who left or joined late",
        "class_gain": "random effects of classes on the start and the gain",
        "subclass_gain": "those of cohorts within classes",
    }
    present = [words for name, words in terms.items() if name in fit["posterior"]]
    constants = fit.children.get("constant_data", xr.DataTree()).dataset
    if "gaps" in constants and (constants["gaps"] > 1).any():
        present.append("wider changes across breaks in the calendar")
    allowed = _in_a_list(present)
    return (
        "Growth followed a dynamic item response model (Wang et al., 2013), in which students walk at "
        "random around a curve. They start with an SD of spread, and move by an SD of step from "
        "test to test. The curve rises by drift on average, with an SD of wiggle. The students' "
        "paths were integrated out by quadrature."
        + (f" The model allowed for {allowed}." if allowed else "")
    )


def _calibration(fit: xr.DataTree) -> list[str]:
    used = settings(fit)
    checks = fit["checks"].to_dataset()
    items = counted(int(fit["items"]["in_bank"].sum()), "item")
    if used["model"] == "own":
        lines = [f"{items} were calibrated by a PyMC model of {used['item_model']} items."]
    elif used.get("anchor"):
        roles = fit["items"]["role"].to_numpy()[fit["items"]["in_bank"].to_numpy()]
        anchors = counted(int((roles == "anchor").sum()), "anchor")
        lines = [f"The answers were linked to an earlier bank through {anchors}."]
        if new := int((roles == "new").sum()):
            lines.append(
                f"It gained {counted(new, 'item')}, fitted by {_item_model(used['model'])}."
            )
    else:
        lines = [f"{items} were calibrated by {_item_model(used['model'])}."]
    if used["model_findings"]:
        lines.append(
            "A penalised likelihood ratio test, for a shared lower asymptote, chose that model."
        )
    if "categories" in fit.children:
        lines.append(f"{counted(fit['categories'].sizes['item'], 'item')} had partial credit.")
    if left_out := int((~fit["items"]["in_bank"]).sum()):
        lines.append(
            f"Left out, for the reasons in the table of items: {counted(left_out, 'item')}."
        )
    if "curve" in fit["posterior"] and used["model"] != "own":
        lines.append(_growth_model(fit))
    else:
        students = counted(fit["observed_data"].sizes["student"], "student")
        lines.append(
            f"The likelihood of the answers of {students} was marginal over {_population(used)}, by "
            "quadrature (Bock & Aitkin, 1981)."
        )
        if empty := int(fit["observed_data"].to_dataset().to_dataarray().isnull().sum()):
            lines.append(f"It skipped {counted(empty, 'cell')} that had no mark.")
        if used.get("drop_aberrant"):
            lines.append("Any students whose answers were unlikely under a first fit were removed.")
    if "log_slope_sd" in fit["posterior"] and used["model"] != "own":
        lines.append("An item's intercept is -a b, and log a ~ N(log_slope_mean, log_slope_sd).")
    if "between" in fit["posterior"].dims:
        lines.append(
            "With partial credit, b is the thresholds' mean, and a gap is a (b_k+1 - b_k)."
        )
    lines += _sampling(fit)
    if is_adaptive(checks):
        lines.append("Item fit and local dependence were judged by score tests.")
    else:
        lines.append(
            "Dimensionality, item and person fit, and local dependence by Q3 (Yen, 1984) were judged "
            "by posterior predictive checks (Sinharay et al., 2006)."
        )
    return lines + _further_analyses(fit)


def _population(used: dict[str, Any]) -> str:
    if used["model"] == "own":
        return "the normal distribution of theta that the model gave them"
    if used.get("by"):
        return f"a normal theta for each {used['by']}"
    return "a normal theta of learnt mean and SD" if used.get("anchor") else "theta ~ N(0, 1)"


def _further_analyses(fit: xr.DataTree) -> list[str]:
    has_partial_credit = "categories" in fit.children
    statistic = "M2* (Cai & Hansen, 2013)" if has_partial_credit else "M2"
    by_group = {
        "dif": "Items with enough answers were tested for DIF, and any that showed it were freed.",
        "raw_scores": "Raw scores were converted to theta by their EAP (Thissen et al., 1995).",
        "bifactor": "A bifactor model (Gibbons & Hedeker, 1992) was fitted beside it.",
        "models": "Item models were compared by PSIS leave-one-student-out (Vehtari et al., 2017).",
    }
    lines = [line for group, line in by_group.items() if group in fit.children]
    if "m2" in fit.children.get("overall_fit", ()):
        lines.insert(
            0,
            f"Overall fit was tested at the posterior means by {statistic}, a limited-information "
            "statistic (Maydeu-Olivares & Joe, 2006), on the students who answered every item.",
        )
    return lines


def _track(fit: xr.DataTree) -> list[str]:
    used = settings(fit)
    sizes = fit["scores"].sizes
    lines = [
        f"{counted(sizes['student'], 'student')} were tracked over {counted(sizes['test'], 'test')}.",
        _growth_model(fit),
        _ITEMS_AS.get(used["items"])
        or f"The items were estimated with it, by {_item_model(used.get('model') or '2pl')}.",
    ]
    if new := used.get("new_items"):
        lines.append(f"Another {counted(new, 'item')} had no parameters, which were estimated too.")
    if used["items"] == "estimated":
        lines.append("Theta had a mean of 0 and an SD of 1 at the first test.")
    return [*lines, *_sampling(fit), *_gains(fit), *_cohorts(fit)]


def _gains(fit: xr.DataTree) -> list[str]:
    if "gain" not in fit.children:
        return []
    followed = counted(int(fit["students"]["followed"].sum()), "student")
    lines = [
        f"The gain is that of the {followed} who sat tests both early and late: in theta, as a latent "
        "d, in expected points, and normalised (Hake, 1998)."
    ]
    if "consistency" in fit["posterior"] and "practice" not in fit["posterior"]:
        lines.append(
            "It includes any practice on repeated items, which could not be told from growth."
        )
    return lines


def _cohorts(fit: xr.DataTree) -> list[str]:
    used = settings(fit)
    lines = []
    if used.get("adjust"):
        lines.append(f"The start and the gain were adjusted for {_in_a_list(used['adjust'])}.")
    if used.get("by"):
        lines.append(f"Each cohort of {used['by']} had its own curve and spread.")
        if "class_gain" not in fit["posterior"]:
            lines.append("Students were taken to be independent, with no effects of classes.")
    if "factorial" in fit.children:
        lines.append(
            "A main contrast is averaged over the other columns in their overall mix. Nothing was "
            "corrected for the number of contrasts."
        )
    return lines


def _comparison(result: xr.DataTree) -> list[str]:
    return [
        "Priors were ranked by the log probability that each gave to a test's answers from the "
        "earlier tests alone, with standard errors clustered by student.",
        _ITEMS_FROM["log"] if "bank" in result.children else "",
        "The sigmas of the chained prior (Yasuda et al., 2024) were then estimated, with the items "
        "taken as exact.",
        _listed_priors(settings(result)["priors"]),
        *_sampling(result),
    ]


def _prior_settings(used: dict[str, Any]) -> str:
    given = {name: used[name] for name in prior_option_names() if used.get(name) is not None}
    each = "; ".join(f"{name} {json.dumps(value)}" for name, value in given.items())
    return f"The prior's settings were: {each}." if each else ""


def _scoring(used: dict[str, Any]) -> list[str]:
    prior = _PRIORS.get(used["prior"], f"the prior {used['prior']}")
    return [
        "Each estimate is a posterior mean (EAP; Bock & Mislevy, 1982), found by quadrature from the "
        f"answers up to and including its test. Each test started from {prior}.",
        _ITEMS_FROM.get(
            "earlier tests" if used.get("learn_items") else used.get("items_from", ""), ""
        ),
        _prior_settings(used),
    ]


def _simulation(result: xr.Dataset) -> list[str]:
    used = settings(result)
    return [
        f"For each of {counted(result.sizes['scenario'], 'scenario')}, the answers of "
        f"{counted(result.sizes['student'], 'simulee')} of known theta were drawn from the item model "
        f"(seed {result.attrs['seed']}). The design was {describe_design(used)}.",
        *_scoring(used),
    ]


def _replay(result: xr.Dataset) -> list[str]:
    used = settings(result)
    return [
        f"The recorded answers of {counted(result.sizes['student'], 'student')} were replayed under "
        f"a design of {describe_design(used)} (seed {result.attrs['seed']}), and its estimates were "
        "set against those from the full test.",
        *_scoring(used),
    ]


def _plan(result: Result) -> list[str]:
    used = settings(result)
    sentences = [
        f"The designs were simulated on a common set of {counted(used['students'], 'simulee')} (seed "
        f"{result.attrs['seed']}), and judged by the RMSE of the posterior mean (EAP; Bock & Mislevy, "
        "1982) at the first and last tests. A design with the hierarchical prior was judged in "
        "hindsight, and any other as of each test.",
        f"The bank was {used['bank']}{', which is synthetic' if used['synthetic_bank'] else ''}. The "
        f"simulees followed the scenario {_in_a_list(used['scenarios'])}, in classes of "
        f"{min(used['class_size'], used['students']):,}.",
        *describe_habits(used),
        f"The baseline was pre-post: the whole bank twice, or {used['pre_post_items']} items.",
    ]
    designs = result["designs"] if isinstance(result, xr.DataTree) else result
    if "students" in designs and (fewest := int(designs["students"].min())) < used["students"]:
        sentences.append(
            f"A design stopped early, after as few as {fewest:,} of them, if it would not have been "
            "recommended even with an RMSE two Monte Carlo errors lower (with the finite population "
            "correction)."
        )
    if isinstance(result, xr.DataTree) and "gaps" in result:
        gaps = result["gaps"].to_dataset()
        slope = float(gaps["first_a"][0])
        sentences.append(
            f"Imagined items with a slope of {slope:.2f} were then tried, each at the "
            "difficulty where its information would save the most error."
        )
        if "simulated" in gaps and not gaps["simulated"].all():
            sentences.append("The errors after some of the additions were interpolated.")
    return sentences


def _power(result: xr.Dataset) -> list[str]:
    return [
        *power_verdict(result),
        "Classes were taken as the units that are assigned to methods (Raudenbush, 1997). Each "
        f"design's errors of measurement were found by simulation (seed {result.attrs['seed']}). Power "
        "came from a normal approximation to the classes' mean estimates among the students who stay, "
        "with the SD of the classes' gains learnt from the study itself under a log-normal prior.",
    ]


def _course(summary: xr.Dataset) -> list[str]:
    if "theta" not in summary:
        return ["Nothing has been estimated yet."]
    return [
        "Each level is a posterior mean (EAP; Bock & Mislevy, 1982), given all the tests so far. The "
        f"levels and the gain come from {_PRIORS['hierarchical'].removeprefix('a prior from ')}.",
        "Some or all of the items were learnt with it."
        if settings(summary).get("learn_items")
        else "",
        _prior_settings(settings(summary)),
    ]


_METHODS: dict[str, Callable[[Any], list[str]]] = {
    "calibration": _calibration,
    "track": _track,
    "comparison": _comparison,
    "scores": lambda scores: _scoring(settings(scores)),
    "simulation": _simulation,
    "replay": _replay,
    "plan": _plan,
    "power": _power,
    "course": _course,
}


def _software(result: Result) -> str:
    """The versions are those of the run, which a result of an early release did not record."""
    versions = json.loads(result.attrs.get("software", "{}"))
    is_sampled = "sample_stats" in getattr(result, "children", ())
    cited = {"PyMC": " (Abril-Pla et al., 2023)"}
    names = [name for name in versions if is_sampled or name not in ("PyMC", "nutpie")]
    if is_sampled and result["sample_stats"].attrs.get("sampler") != "NUTS":
        names = [name for name in names if name != "nutpie"]
    others = _in_a_list([f"{name} {versions[name]}{cited.get(name, '')}" for name in names])
    ours = f"The software was chaincat_bayes {result.attrs['package_version']}"
    return f"{ours}, with {others}." if others else f"{ours}."


def describe_methods(result: Result) -> str:
    lines = _METHODS[kind_of(result)](result)
    if level := settings(result).get("level"):
        lines.append(f"Intervals are central {100 * level:g}% posterior intervals.")
    return " ".join(filter(None, [*lines, _software(result)]))
