"""Score a course's recorded answers."""

from typing import Unpack

import numpy as np
import xarray as xr

from ..data.errors import check_level
from ..data.results import provenance
from ..kernels.belief import replay
from ..kernels.compiling import Ints
from ..readers.bank import BankSource
from ..readers.log import LogOptions, LogSource, bank_for, read_log
from .design import DesignSource, PriorOptions, make_design
from .grid import Estimates, estimates
from .logged import Replay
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
    """Estimate every student's theta as of each test.

    `log` is a long table `student,test,item,response`, read with the options of `read_log`. The
    prior comes from `prior`, `sigma`, `first_sigma`, `step` and `mean`, or from a `design` file.
    A course file is a log too, and brings its own bank and prior.

    The result holds `theta` (the EAP), `sd`, and the central interval's `lower` and `upper`, by
    student and test. Where `sat` is false they are the forecast, as there were no `answers`.
    `item_use` is the share of each test's sittings that held each item.
    """
    check_level(level)
    rest = dict(options)
    of_prior = {name: rest.pop(name, None) for name in PriorOptions.__annotations__}
    log = read_log(log, **rest)  # type: ignore[arg-type]
    if design is None and log.design:
        design = make_design(**log.design)
    prior, bank = make_design(design, **of_prior).prior, bank_for(log, bank)
    log = log.on(bank)
    course = Replay(log, bank, prior)
    scores = np.empty((len(Estimates._fields), len(log.students), len(log.tests)))

    def fill(rows: Ints) -> None:
        for test, chain, answers in course.tests(rows):
            belief = chain.forecast()
            replay(course.grid, belief, *answers)
            scores[:, rows, test] = estimates(course.grid, chain.update(answers, belief), level)

    in_threads(fill, course.batches(), threads, progress)
    counts = log.counts
    uses = [np.bincount(test.asked[test.asked >= 0], minlength=len(bank)) for test in log.answers]
    variables = dict(zip(Estimates._fields, scores, strict=True), sat=counts > 0, answers=counts)
    settings = prior.settings() | {"bank": bank.name, "synthetic_bank": bank.synthetic}
    return xr.Dataset(
        {name: (("student", "test"), values) for name, values in variables.items()}
        | {
            "item_use": (
                ("test", "item"),
                np.divide(uses, np.maximum((counts > 0).sum(axis=0), 1)[:, None]),
            )
        },
        coords={
            "student": np.array(log.students, object),
            "test": log.test_labels,
            **bank.coords(),
        },
        attrs=provenance("scores", settings | {"level": level, "notes": log.notes()}),
    )
