"""From answers to a bank."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Unpack

import numpy as np
import pandas as pd
import xarray as xr

from ...adaptive.hierarchical import Hierarchical
from ...adaptive.loop import Progress
from ...checks.items.item_findings import calibration_findings
from ...checks.items.links import are_cohorts_linked
from ...data.errors import InputError, check_choice, check_level
from ...data.option_text import as_list
from ...data.results import as_dataset, provenance, settle_seed
from ...data.text import places_among
from ...fitting.items.routing import were_routed
from ...irt.partial_credit import THRESHOLD_MODELS
from ...irt.topics import Offsets
from ...readers.banks.bank import BankSource, GroupsSource
from ...readers.logs.log import LogOptions
from ...readers.sample import Sample, SampleSource, read_sample
from ..growth.teaching_to_items import item_changes
from ..models.guessing import guessing_findings
from ..models.item_priors import AUTO, MODELS, PARTIAL_MODELS, ItemPriors
from ..models.known_items import ItemKnowledge, read_items
from ..sampling.sample import SamplingOptions, check_sampling
from . import model_comparison
from .bifactor_fit import BIFACTOR, check_groups, fit_bifactor
from .course_fit import fit_course
from .item_posterior import was_fitted_to
from .item_review import review_items
from .link_findings import link_findings
from .sitting_fit import SittingFit
from .tables import aberrant_students, content_groups, item_tables, student_table


def calibrate(
    responses: SampleSource,
    *,
    anchor: BankSource | None = None,
    by: str | Sequence[str] | None = None,
    reference: object = None,
    groups: GroupsSource | None = None,
    model: str | None = None,
    keep: str | Iterable[str] = (),
    priors: ItemPriors | None = None,
    drop_aberrant: bool = False,
    compare_models: bool = False,
    draws: int | None = None,
    chains: int = 4,
    seed: int | None = None,
    level: float = 0.9,
    progress: Progress | None = None,
    **reading: Unpack[LogOptions],
) -> xr.DataTree:
    """Fit item parameters to some answers, with theta integrated out.

    It samples the marginal posterior of the items (Bock and Aitkin 1981), and then runs `check`.
    Items that are constant or reversed, or that measure nothing, stay out of the fit and the bank.

    Args:
        responses: Anything that `read_responses` takes. Or several tests, as `read_log` takes them,
            which are fitted by the model of `track`.
        anchor: A bank, on whose scale the other items are put. A table fixes its items, and a
            calibration keeps their uncertainty. A course file brings its own. With none, theta is
            N(0, 1) in the reference cohort, or at the first test.
        by: A column whose values are cohorts. Each gets its own mean and spread, and each item is
            tested for DIF. It is for one sitting. Several columns are crossed. Without it, booklets
            that went to unequal groups get their own means and spreads; "none" pools them.
        reference: The cohort that the others are set against. By default it is the largest.
        groups: Content groups, as a table `item,group` or a dict.
        model: "auto", the default, is the 2PL, with one lower asymptote for all the items if the
            answers show guessing. New items follow anchors that have guessing. Or "1pl", "2pl", "2pl+c"
            (that shared asymptote) or "3pl". "bifactor" gives the default bank, and beside it a fit
            with a specific factor for each of the `groups`. Items with partial credit are GPCM items
            under all of those. "gpcm" and "graded" choose their model, make the rest 2PL, and say that
            a plain table's numbers are points.
        keep: Items that stay in the bank whatever their slopes. They keep their flags.
        priors: The items' priors.
        drop_aberrant: Refit once, without the students whose answers are unlikely.
        compare_models: Also fit the other models to the same items, and rank them in the group
            `models`.
        draws: In each chain, on the first try. By default, enough to pass the checks of `sample`.
        chains, seed, progress: As for `sample`.
        level: The probability in the central intervals.
        **reading: The options of `read_log`, such as `key`, `roster`, and the items to `exclude`.

    Returns:
        An ArviZ tree, which also serves as a bank. It holds every student's answers, so pass on only
        its `item_posterior`. `posterior` has `a`, `b` and `intercept`. `bank` and `items` are the
        summary tables, and `checks` is as `check` gives it. A fixed form adds `raw_scores` and
        `overall_fit`. Chosen options add `options`.
        `anchor` adds `drift` and `by` adds `dif`; either adds `cohorts`. "bifactor" adds the tables
        `loadings`, `bifactor`, `subscores` and `added_value`, and the draws `bifactor_posterior`.

        One sitting also has the table `students`, and their draws `theta`. Its `log_likelihood` is by
        student, so `az.loo` leaves out one student. If a large fit's draws were thinned, the items' are
        all in `unthinned_posterior`.

    Raises:
        ConvergenceError: If the draws fail their checks.
    """
    check_level(level)
    check_sampling(draws, chains)
    excluded = as_list(reading.pop("exclude", None))
    read = read_sample(responses, anchor, by, reference, reading, model)
    is_bifactor = model == BIFACTOR
    if is_bifactor and (read.course or anchor is not None or (read.by and not read.is_by_booklet)):
        raise InputError("--model bifactor is for one sitting, with no --anchor and no --by.")
    if is_bifactor and read.responses.top_marks.max() > 1:
        raise InputError("--model bifactor is for right-or-wrong items. Say --right-from.")
    given = _items_given(read, anchor, AUTO if is_bifactor else model)
    on_pooling = _reasons_to_pool(read, given) if read.is_by_booklet else []
    if on_pooling:
        read = read.pooled()
    fingerprints = read.fingerprints()
    if given.draws is not None and was_fitted_to(anchor, fingerprints):
        raise InputError(
            "The anchors' calibration was fitted to these same answers, which would count twice. Give "
            "only the new students; or give all the answers, with the bank from before them."
        )
    if read.course and (drop_aberrant or compare_models):
        raise InputError(
            f"{read.responses.name} holds several tests, and --drop-aberrant and --compare-models are "
            "for one sitting."
        )
    seed = settle_seed(seed)
    priors = priors or ItemPriors()
    sampling = SamplingOptions(draws=draws, chains=chains, seed=seed, progress=progress)

    changed = []
    if log := read.course:
        one_cohort = np.zeros(len(log.students), np.int64)
        no_topics = Offsets.zero(len(log.students), len(log.tests), len(log.items))
        changed = item_changes(log, one_cohort, given, Hierarchical(), no_topics, level).flagged
        read = read.early_only(changed) if changed else read

    removed = pd.DataFrame({"person_fit": [], "person_p": [], "why": []})
    aberrant = removed
    for may_remove in [True, False] if drop_aberrant else [False]:
        sample = read.with_rows(~pd.Index(read.responses.students).isin(removed.index))
        review = review_items(sample, given, excluded, level, as_list(keep))._replace(
            changed=changed
        )
        group_of = content_groups(read, given, review.known.items, groups)
        if is_bifactor:
            check_groups(list(group_of.values()))
        used = [item for item in review.known.items if item not in review.unused]
        sample = sample.with_rows(sample.responses.with_items(used).present)
        if sample.course:
            fitted = fit_course(sample.with_items(used), review.known, priors, sampling)
            break
        sitting = SittingFit(sample.with_items(used), review)
        fitted = sitting.run(priors, level, sampling)
        aberrant = aberrant_students(sitting.responses, fitted)
        if not may_remove or aberrant.empty:
            break
        removed = aberrant

    fit = fitted.tree
    for name, table in item_tables(read, sample, given, review, fitted, group_of, level).items():
        fit[name] = table
    if not sample.course:
        students = student_table(read, review.known.items, fit, aberrant, removed)
        fit["students"] = as_dataset(students, "student")
    if is_bifactor:
        added = fit_bifactor(sample.responses, group_of, fit, priors, level, sampling)
        for name, table in added.items():
            fit[name] = table
    fit["fitted_to"] = xr.Dataset({"fingerprint": ("row", fingerprints)})
    model = review.known.model_name
    if compare_models:
        others = {rival.model_name: rival for rival in _rivals(sitting.known)}
        others.pop(model, None)
        fits = {name: sitting.draws(x, priors, level, sampling)[0] for name, x in others.items()}
        ranked = model_comparison.compare_models(fits | {model: fit})
        fit["models"] = as_dataset(ranked.set_index("model"), "model")
    settings = {
        "model": model,
        "model_findings": guessing_findings(review.known, fitted.bank.get("c", pd.Series(0)).max()),
        "priors": priors.described(),
        "level": level,
        "draws": draws,
        "chains": chains,
        "exclude": excluded,
        "keep": as_list(keep),
        "drop_aberrant": drop_aberrant,
        "responses": read.responses.name,
        "anchor": given.bank and given.bank.name,
        "synthetic_bank": bool(given.bank and given.bank.synthetic),
        "by": read.by,
        "link_findings": link_findings(sample, given, review, fit, level) + on_pooling,
        "notes": read.notes,
    }
    fit.attrs = provenance("calibration", settings, seed)
    findings = calibration_findings(fit)
    fit.attrs = provenance("calibration", settings | {"findings": findings}, seed)
    checks = fit["checks"].to_dataset().drop_vars("findings")
    fit["checks"] = checks.assign(findings=("finding", np.array(findings, object)))
    return fit


def _rivals(known: ItemKnowledge) -> list[ItemKnowledge]:
    """The same items under each model of right-or-wrong items, and under each of partial credit."""
    top_marks = known.categories.top_marks[len(known.anchors) :]
    names = MODELS if (top_marks == 1).any() else ("1pl", "2pl")
    rivals = [known._replace(new_model=name) for name in names]
    if known.bank and known.bank.model.outcomes > 2:
        return rivals
    return rivals + [known._replace(partial_model=model) for model in THRESHOLD_MODELS.values()]


def _reasons_to_pool(sample: Sample, given: ItemKnowledge) -> list[str]:
    """A finding, if the booklets that were found should share one distribution after all."""
    if not are_cohorts_linked(sample.with_items(given.items), given.anchors):
        return ["The booklets share no items, so their students are taken to be alike."]
    present = sample.responses.present
    if were_routed(sample.responses.marks[present], sample.cohort[present]):
        return [
            "Earlier answers seem to have chosen each student's later items, as in a multistage test, "
            "so all students share one mean and spread."
        ]
    return []


def _items_given(sample: Sample, anchor: BankSource | None, model: str | None) -> ItemKnowledge:
    known = read_items(sample.log.known_bank if anchor is None and sample.log else anchor)
    if known.bank:
        known.bank.require_built_in("Linking")
    model = model or AUTO
    check_choice("model", model, [AUTO, *MODELS, *PARTIAL_MODELS, BIFACTOR])
    items = sample.responses.items
    new = compress(items, places_among(known.anchors, items) < 0)
    return known._replace(new=tuple(new)).choosing(
        model, {**known.credits, **sample.responses.credits}
    )
