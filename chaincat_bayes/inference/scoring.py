"""`score`, which loads PyMC only if it must fit a bank of its own."""

from dataclasses import replace
from typing import Any, Unpack, cast

import xarray as xr

from ..adaptive.design import DesignSource, PriorOptions, make_design, make_prior
from ..adaptive.hierarchical import Hierarchical
from ..adaptive.loop import Progress
from ..adaptive.priors import Prior
from ..adaptive.scoring import scores_as_of
from ..data.errors import InputError, check_level
from ..data.log import Log
from ..data.results import settings
from ..readers.banks.bank import BankSource, read_bank
from ..readers.logs.log import LogOptions, LogSource, bank_for, read_with_columns

_OWN_BANK = (
    "With no bank, the items were estimated from these same answers, with a mean of 0 and an SD of 1 "
    "at the first test. So the scale is this log's own, and later tests had a say in it."
)
_BLANKS_LEARNT = (
    "What a blank means was learnt from each class's answers, test by test. `track` reports it, and "
    "--blank wrong or --blank skip overrules it."
)
_BLANKS_SKIPPED = (
    "This prior skips blanks, which flatters a student who left out what they did not know."
)


class ScoreOptions(PriorOptions, LogOptions, total=False):
    pass


def score(
    log: LogSource,
    bank: BankSource | None = None,
    *,
    design: DesignSource = None,
    level: float = 0.9,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[ScoreOptions],
) -> xr.Dataset:
    """Estimate every student's theta as of each test: the filtered EAP, with no sampling.

    Args:
        log: Anything that `read_log` takes. Each of its classes is scored apart.
        bank: Anything that `read_bank` takes. A course file brings its own. With none, the items
            are first estimated by `track`, which does sample.
        design: A design or its file, whose prior is used. A course file brings its own.
        level: The probability in the central intervals.
        threads: By default one a core. The result does not depend on it.
        progress: Called with the work done and the work in all.
        **options: `prior`, as a name or a `Prior`, and that prior's options, such as `sigma`; and
            the options of `read_log`. docs/models.md describes the priors.

    Returns:
        By student and test: `theta` (the EAP), `sd`, and the interval's `lower` and `upper`. Where
        `sat` is false there were no `answers`, and these are the forecast. So it is for a sitting
        that was `rushed`, if any was. `item_use` is the share of each test's sittings that held each
        item.
    """
    check_level(level)
    given: dict[str, Any] = dict(options)
    reading = {name: given.pop(name) for name in LogOptions.__annotations__ if name in given}
    log = read_with_columns(log, bank, None, (), cast(LogOptions, reading))
    if design is None and log.design:
        design = make_design(**log.design)
    prior = make_prior(base=make_design(design).prior, **given)
    if bank is None and log.bank is None:
        fit = _fit_with_own_bank(log, prior, progress)
        bank = read_bank(fit)
        log = replace(log, remarks=(*log.remarks, _OWN_BANK, *settings(fit)["model_findings"]))
    if log.left_blank is not None:
        on_blanks = _BLANKS_LEARNT if isinstance(prior, Hierarchical) else _BLANKS_SKIPPED
        log = replace(log, remarks=(*log.remarks, on_blanks))
    return scores_as_of(log, bank_for(log, bank), prior, level, threads, progress)


def _fit_with_own_bank(log: Log, prior: Prior, progress: Progress | None) -> xr.DataTree:
    if len(log.tests) < 2:
        raise InputError(
            f"{log.name} is one test, and there is no --bank. `calibrate` makes one, and scores these "
            "students too."
        )
    from .growth.track import track

    own_priors = prior if isinstance(prior, Hierarchical) else None
    # The seed is fixed, so that a score is the same on every run.
    return track(log, prior=own_priors, seed=0, progress=progress)
