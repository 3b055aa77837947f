"""The full posterior of a class's growth."""

from collections.abc import Iterable, Sequence
from typing import Unpack, cast

import numpy as np
import xarray as xr

from ...adaptive.design import DesignSource, make_design
from ...adaptive.hierarchical import Hierarchical
from ...adaptive.loop import Progress
from ...checks.classes.blanks import blank_findings, blanks_table, typical_omissions
from ...checks.classes.class_findings import (
    Interval,
    bank_findings,
    class_findings,
    gap_findings,
    repeats_table,
    students_table,
)
from ...checks.classes.cohort_findings import cohort_findings, confounded_cohorts
from ...checks.classes.raw_gain import raw_findings, raw_table
from ...data.composition import Composition
from ...data.errors import check_level, spelt
from ...data.log import NOT_GIVEN
from ...data.option_text import as_list
from ...data.results import as_dataset, provenance, settle_seed
from ...fitting.items.invariance import as_group
from ...irt.repeats import Habits
from ...readers.banks.bank import BankSource, GroupsSource, read_bank
from ...readers.banks.posterior import UNTHINNED
from ...readers.logs.log import LogOptions, LogSource, read_with_columns
from ..models.growth.building import read_growth
from ..models.growth.means import ClassPriors
from ..models.growth.windows import enough_to_smooth, smooth
from ..models.guessing import guessing_findings
from ..models.item_priors import AUTO, ItemPriors
from ..sampling.sample import SamplingOptions, check_sampling, prior_group, thinning
from ..tables import bank_table, intervals
from .groups import add_gains, by_chain, data_groups, scores_group
from .sampling import sample_growth
from .students import draw_students
from .teaching_to_items import item_changes
from .topics import topic_results, typical_offsets


def track(
    log: LogSource,
    bank: BankSource | None = None,
    *,
    by: str | Sequence[str] | None = None,
    reference: object = None,
    adjust: str | Iterable[str] = (),
    prior: Hierarchical | None = None,
    design: DesignSource = None,
    memory: bool | None = None,
    model: str = AUTO,
    groups: GroupsSource | None = None,
    topics: bool | None = None,
    item_priors: ItemPriors | None = None,
    class_priors: ClassPriors | None = None,
    draws: int | None = None,
    chains: int = 4,
    seed: int | None = None,
    level: float = 0.9,
    progress: Progress | None = None,
    **reading: Unpack[LogOptions],
) -> xr.DataTree:
    """Every student's path and the class's gain in hindsight: the smoothed posterior.

    The model is that of `Hierarchical`. If the log has several classes, they differ in start and gain
    by amounts that are learnt.

    Args:
        log: Anything that `read_log` takes, such as a list of a pre-test and a post-test.
        bank: A calibration keeps the items' uncertainty, and so does a table that has `a_sd` and
            `b_sd`. A course file brings its own bank. With none, the items are estimated too, with a
            mean of 0 and an SD of 1 at the first test; the tests must then share items.
        by: A column whose values are cohorts, such as teaching methods. Each has its own curve and
            spread. Several columns are crossed, into cohorts named like `lecture / f`.
        reference: The cohort that the others are set against. By default it is the largest. Of
            crossed cohorts, it may name a level of one column.
        adjust: Columns that may affect the start and the gain, and that cohorts are made alike in.
        prior: The growth model's priors.
        design: A design or its file, whose hierarchical prior's options are used.
        memory: Whether to allow for repeated answers. By default, yes.
        model: The item model, as for `calibrate`, if there is no bank.
        groups: The items' topics, as a table `item,group` or a dict. By default they are the bank's.
        topics: Whether each of those has a curve of its own. By default, yes.
        item_priors: The items' priors, if there is no bank.
        class_priors: Of how much classes differ.
        draws: In each chain, on the first try. By default, enough to pass the checks of `sample`.
        chains, seed, progress: As for `sample`.
        level: The probability in the central intervals.
        **reading: The options of `read_log`.

    Returns:
        An ArviZ tree. `posterior` has `theta`, `curve`, `spread`, `fan`, `step`, `wiggle`, `drift`,
        `departures` and `gain`; `consistency` and `practice`, if the log can tell them; and the
        `offset` of any students who left or joined late. `log_likelihood` is by student. `scores`,
        `gain`, `everyones_gain`, `repeats` and `students` are the summary tables, and
        `settings(fit)["findings"]` are in words. If a large fit's draws were thinned,
        `unthinned_posterior` has all those of the model's own variables.

        The gain is the followed students' mean of last theta minus first: in `theta`; as `cohens_d`,
        over the pooled SD of the two; in points of expected `percent_correct` on the whole bank; and
        as Hake's (1998) `normalised` gain, those points over the points that were left to gain.
        `everyones_gain` extrapolates it to all the students. `raw` has the observed percents, unless
        the tests were adaptive. `dif` has each item's change from the first tests to the last.

        `spread` has the followed students' `first_sd` and `last_sd`, and the slope `gain_on_start`.
        If questions were left blank, `blanks` has by test the shares `omits_wrong`, `omits_right` and
        `would_be_wrong`.

        Topics add `topic`, which is their offsets from the curve, and its two SDs. The table `topics`
        has the followed students' `theta` and `percent_correct` in each, and `topic_standing` where
        each ends. With `by`, `topic_contrasts` has the contrasts of their gains.

        Classes add the table `classes`, and to the posterior `class_start`, `class_gain` and their
        SDs. `adjust` adds the table `effects`, and its draws `start_effect` and `gain_effect`. `by`
        adds the tables `cohorts` and `contrasts`, their draws `cohort_start` and `cohort_gain`, and
        the dimension `cohort` to the `curve`, `spread`, `fan`, `drift` and `offset`. With several
        columns, `factorial` has their main contrasts and interactions.

    Raises:
        ConvergenceError: If the draws fail their checks.
    """
    check_level(level)
    check_sampling(draws, chains)
    if (design, memory, topics) != (None, None, None):
        chosen = make_design(design, prior=prior or "hierarchical", memory=memory, topics=topics)
        prior = cast(Hierarchical, chosen.prior)
    recorded = read_with_columns(log, bank, by, adjust, reading, model)
    growth = read_growth(
        recorded,
        bank,
        by,
        reference,
        as_list(adjust),
        prior,
        item_priors,
        class_priors,
        model,
        groups,
    )
    seed = settle_seed(seed)
    log = growth.log
    students = growth.students
    known = growth.known
    sampling = SamplingOptions(draws=draws, chains=chains, seed=seed, progress=progress)
    tree, built, layout = sample_growth(growth, sampling)
    posterior = tree["posterior"].to_dataset()
    tables = prior_group(built, seed)
    if known.bank is None or known.new:
        table = bank_table(posterior, known.credits)
        if growth.groups:
            table.insert(table.columns.get_loc("a_sd"), "group", growth.groups)
        tables["bank"] = as_dataset(table, "item")
    elif known.bank:
        recorded = recorded.within(known.bank)
    used_bank = (
        known.bank if known.bank and not known.new else read_bank(xr.DataTree.from_dict(tables))
    )
    used_bank = used_bank.with_groups(growth.groups)

    kept = thinning(posterior, log.counts.size)
    if kept["draw"].step > 1:
        tables[UNTHINNED] = posterior
    posterior = posterior.isel(kept).assign_coords(student=np.array(log.students, object))
    every_draw = growth.draws(posterior)
    drawn = draw_students(layout, growth.topics, every_draw, seed)
    posterior["theta"] = by_chain(posterior, drawn.theta, "student", "test")
    log_likelihood = by_chain(posterior, drawn.log_likelihood, "student")
    log_prior = tree["log_prior"].to_dataset().isel(kept)
    # The model sums the drift out, but its prior is one that the user chose.
    drift_sd = growth.priors.drift.sd
    of_drifts = -0.5 * ((posterior["drift"] / drift_sd) ** 2 + np.log(2 * np.pi * drift_sd**2))
    log_prior["drift"] = of_drifts.sum("cohort") if students.by else of_drifts

    smoothed = smooth(layout, enough_to_smooth(every_draw, log), of_theta=True)
    tables |= add_gains(growth, posterior, drawn, smoothed.departs, seed, level)
    topic_offsets = typical_offsets(growth, posterior)
    scores = scores_group(log, used_bank, smoothed, level)
    by_student = students_table(recorded, students.attendance, smoothed.departs)
    habits = {
        name: _interval(posterior[name], level) for name in Habits._fields if name in posterior
    }
    repeats = repeats_table(log, **habits)
    if (raw := raw_table(log, students)) is not None:
        tables["raw"] = as_dataset(raw, "cohort")
    if (blanks := blanks_table(log, used_bank.model, posterior, topic_offsets, level)) is not None:
        tables["blanks"] = blanks
    offsets = {name: _offset(posterior, students, name, level) for name in students.patterns}
    paths = (scores["theta"].to_numpy(), scores["sd"].to_numpy())
    tables |= topic_results(growth, posterior, drawn, used_bank, paths, topic_offsets, level)
    omissions = typical_omissions(posterior)
    changes = item_changes(log, students.cohort, known, growth.prior, topic_offsets, level, paths)
    if changes.table is not None:
        tables["dif"] = as_group(changes.table)
    on_model = list(map(spelt, guessing_findings(known, used_bank.c.max())))
    findings = [
        *cohort_findings(log, students),
        *_gap_findings(tables.get("spread")),
        *class_findings(
            recorded, log, used_bank, paths, topic_offsets, repeats, offsets, by_student, omissions
        ),
        *(bank_findings(known.bank) if known.bank else []),
        *raw_findings(log, raw),
        *on_model,
        *changes.findings,
    ]
    settings = growth.prior.settings() | {
        "by": students.by,
        "by_columns": list(students.levels),
        "adjust": students.adjusted,
        "effects": list(growth.effects),
        "classes": len(set(students.classes) - {NOT_GIVEN}),
        "class_priors": growth.class_priors.described(),
        "confounded": confounded_cohorts(log, students),
        "items": known.kind,
        "model": None if known.bank else known.model_name,
        "new_items": len(known.new) if known.bank else 0,
        "item_model": type(used_bank.model).__name__,
        "level": level,
        "draws": draws,
        "log": log.name,
        "bank": known.bank and known.bank.name,
        "synthetic_bank": used_bank.synthetic,
        "findings": list(map(spelt, findings)),
        "model_findings": on_model,
        "blank_findings": list(map(spelt, blank_findings(blanks))),
        "notes": list(dict.fromkeys([*recorded.notes(), *students.remarks])),
    }
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs=provenance("track", settings, seed)),
            "posterior": posterior,
            "log_likelihood": log_likelihood.to_dataset(name="responses"),
            "log_prior": log_prior,
            "sample_stats": tree["sample_stats"].to_dataset().isel(kept),
            "scores": scores,
            "repeats": as_dataset(repeats, "quantity"),
            "students": as_dataset(by_student, "student"),
            **data_groups(log, students, tree["constant_data"].to_dataset()),
            **tables,
        }
    )


def _gap_findings(spread: xr.Dataset | None) -> list[str]:
    if spread is None:
        return []
    everyone = spread.isel(cohort=0).to_dataframe()[["estimate", "lower", "upper"]].T
    slope, first_sd, last_sd = (
        tuple(everyone[name]) for name in ("gain_on_start", "first_sd", "last_sd")
    )
    return gap_findings(slope, (first_sd, last_sd))


def _offset(posterior: xr.Dataset, students: Composition, pattern: str, level: float) -> Interval:
    """How far those who left, or who joined, lie above the followed students of their own cohorts."""
    offset = posterior["offset"].sel(pattern=pattern)
    if students.by:
        has_it = students.predictors.attendance[:, students.patterns.index(pattern)] > 0
        counts = xr.DataArray(np.bincount(students.cohort, has_it), dims="cohort")
        offset = offset.weighted(counts).mean("cohort")
    return _interval(offset, level)


def _interval(draws: xr.DataArray, level: float) -> Interval:
    estimate, lower, upper = intervals({"": draws}, level).iloc[0]
    return estimate, lower, upper
