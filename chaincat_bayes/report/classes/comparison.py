"""What to do about a comparison of priors, in words."""

import xarray as xr

from ...data.errors import flag
from ...data.results import settings, table_of
from ...studies.ranking import RIVALS
from ..wording import ranking_table, rival_in_words

_DEFAULT = "hierarchical"


def verdict(result: xr.DataTree) -> list[str]:
    caution = (
        "With no bank, the items were fitted to these same answers, under the hierarchical model. So "
        "the ranking is not wholly out of sample, and may favour that prior."
    )
    has_own_bank = "bank" in result.children
    return [
        _on_the_prior(result) + _on_memory(result) + _on_topics(result),
        _on_sigma(result) + _on_the_papers_rule(result),
        *([caution] if has_own_bank else []),
    ]


def _options(name: str, learnt_settings: str) -> str:
    """As they are typed. A learnt rival's settings are like "sigma 0.51, first sigma 0.86"."""
    pairs = [words.rsplit(" ", 1) for words in learnt_settings.split(", ") if words]
    flags = [f"{flag(option.replace(' ', '_'))} {value}" for option, value in pairs]
    return " ".join([f"--prior {RIVALS[name].prior.name}", *flags])


def _on_the_prior(result: xr.DataTree) -> str:
    ranking = ranking_table(result).set_index("prior")
    best = ranking.index[0]
    default = ranking.loc[_DEFAULT]
    use_default = f"Use the {_DEFAULT} prior: --prior {_DEFAULT}, which is the default."
    behind = f"{-default['elpd_diff']:.1f} in elpd (standard error {default['diff_se']:.1f})"
    if best == _DEFAULT:
        tied = "; ".join(map(rival_in_words, ranking.index[ranking["tied"]][1:]))
        return f"{use_default} It predicts the next test best{tied and f', tied with: {tied}'}."
    if default["tied"]:
        return (
            f"{use_default} It is tied with the best ({rival_in_words(best)}), and needs no tuning."
        )
    added = result["comparison"].to_dataset()
    worth = float(added.get("memory_elpd", 0) + added.get("topics_elpd", 0))
    if default["elpd_diff"] + worth > 0:
        return (
            f"{use_default} As a prior alone it trails {rival_in_words(best)} by {behind}, but its "
            f"allowance for repeats{' and topics' * ('topics_elpd' in added)}, which the others lack, "
            f"is worth {worth:.1f}."
        )
    if best not in RIVALS:
        return f"Use your own prior, {best}: pass it as prior=. It leads the default by {behind}."
    options = _options(best, ranking["learnt_settings"][best])
    return f"Use the {RIVALS[best].prior.name} prior: {options}. It leads the default by {behind}."


def _on_memory(result: xr.DataTree) -> str:
    ranking = result["comparison"].to_dataset()
    if not ranking.get("memory_elpd", 0) < -2 * ranking.get("memory_se", 0):
        return ""
    consistency = float(result["repeats"]["estimate"].sel(quantity="consistency"))
    return (
        f" Allowing for repeats lost elpd here, as {_DEFAULT} assumes a consistency until it has seen "
        f"some, and these students' is {consistency:.2f}. With a class like them, it forecasts better "
        "under --no-memory."
    )


def _on_topics(result: xr.DataTree) -> str:
    ranking = result["comparison"].to_dataset()
    if not ranking.get("topics_elpd", 0) < -2 * ranking.get("topics_se", 0):
        return ""
    return (
        f" But that row has one curve. The default's curves for each topic predict worse here, by "
        f"{-float(ranking['topics_elpd']):.1f} in elpd, as they cannot foresee a lesson. So choose "
        "questions under --no-topics, and keep the topics for `track`."
    )


def _on_the_papers_rule(result: xr.DataTree) -> str:
    ranking = ranking_table(result).set_index("prior")
    chained = ranking.loc["chained"]
    place = ranking.index.get_loc("chained") + 1
    if place == 1:
        return ""
    rank = "last" if place == len(ranking) else f"number {place}"
    return (
        f" Plain chained, the paper's rule, ranks {rank} of {len(ranking)}: "
        f"{-chained['elpd_diff']:.1f} behind the best in elpd "
        f"(standard error {chained['diff_se']:.1f})."
    )


def _on_sigma(result: xr.DataTree) -> str:
    table = table_of(result["sigma"]).set_index("quantity")
    estimate, lower, upper = table.loc["sigma"]
    paper = table["estimate"]["paper"]
    found = (
        f"these answers put it at {estimate:.2f} ({settings(result)['level']:.0%} interval "
        f"{lower:.2f} to {upper:.2f})"
    )
    if not lower <= paper <= upper:
        return f"The paper's sigma of {paper:g} does not hold here: {found}."
    first, first_lower, first_upper = table.loc["first_sigma"]
    if first_lower <= paper <= first_upper:
        return f"The paper's sigma of {paper:g} is not ruled out here: {found}."
    return (
        f"The paper's sigma of {paper:g} is not ruled out after the first test: {found}. But that "
        f"needs a first sigma of {first:.2f} ({first_lower:.2f} to {first_upper:.2f}), where the paper "
        f"has {paper:g} there too."
    )
