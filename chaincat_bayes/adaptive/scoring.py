"""Score a course's recorded answers."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from ..data.errors import check_level
from ..data.results import provenance
from ..irt.maths import Ints
from ..readers.bank import BankSource
from ..readers.log import LogOptions, LogSource, bank_for, read_log
from .design import DesignSource, PriorOptions, make_design, make_prior
from .estimates import Estimates
from .logged_course import LoggedCourse
from .loop import Progress, in_threads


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
        log: A long table `student,test,item,response`, or a course file.
        bank: Anything that `read_bank` takes. A course file brings its own.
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
    log = read_log(log, **reading)
    if design is None and log.design:
        design = make_design(**log.design)
    prior = make_prior(base=make_design(design).prior, **given)
    bank = bank_for(log, bank)
    notes = log.notes()
    log = log.without_rushed().on(bank)
    course = LoggedCourse(log, bank, prior)
    scores = np.empty((len(Estimates._fields), len(log.students), len(log.tests)))

    def fill(rows: Ints) -> None:
        for test, found in enumerate(course.filtered(rows, level)):
            scores[:, rows, test] = found

    in_threads(fill, course.batches(), threads, progress)
    counts = log.counts
    by_sitting = dict(zip(Estimates._fields, scores, strict=True), sat=counts > 0, answers=counts)
    if log.rushed is not None and log.rushed.any():
        by_sitting["rushed"] = log.rushed
    variables = {name: (("student", "test"), values) for name, values in by_sitting.items()}
    uses = [np.bincount(test.asked[test.asked >= 0], minlength=len(bank)) for test in log.answers]
    sittings = np.maximum((counts > 0).sum(axis=0), 1)
    variables["item_use"] = (("test", "item"), np.divide(uses, sittings[:, None]))
    coords = {"student": np.array(log.students, object), "test": log.test_labels, **bank.coords()}
    settings = prior.settings() | {"bank": bank.name, "synthetic_bank": bank.synthetic}
    settings |= {"level": level, "notes": notes}
    return xr.Dataset(variables, coords, provenance("scores", settings))
