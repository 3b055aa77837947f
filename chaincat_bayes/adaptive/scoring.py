"""Score a course's recorded answers."""

from typing import Unpack

import numpy as np
import xarray as xr

from ..data.bank import BankSource, read_bank
from ..data.errors import check_level
from ..data.log import Answers, LogOptions, LogSource, read_log
from ..data.results import provenance
from ..kernels.belief import replay
from .design import DesignSource, PriorOptions, make_design
from .grid import Estimates, estimates, make_grid
from .loop import Chain, Progress, chunks, in_threads
from .priors import Calendar


class ScoreOptions(PriorOptions, LogOptions, total=False):
    pass


def score(
    log: LogSource,
    bank: BankSource,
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

    The result holds `theta` (the EAP), `sd`, and the central interval's `lower` and `upper`, by
    student and test. Where `sat` is false they are the forecast, as there were no `answers`.
    `item_use` is the share of each test's sittings that held each item.
    """
    check_level(level)
    rest = dict(options)
    of_prior = {name: rest.pop(name, None) for name in PriorOptions.__annotations__}
    prior, bank = make_design(design, **of_prior).prior, read_bank(bank)
    log = read_log(log, **rest).on(bank)  # type: ignore[arg-type]
    calendar = Calendar(bank, [answers.asked.shape[1] for answers in log.answers], log.gaps)
    grid = make_grid(bank, prior.extent(calendar))
    scores = np.empty((len(Estimates._fields), len(log.students), len(log.tests)))

    def fill(rows: slice) -> None:
        students = rows.stop - rows.start
        chain = Chain(prior, calendar, grid, students, students)
        for test, recorded in enumerate(log.answers):
            answers = Answers(recorded.asked[rows], recorded.right[rows])
            belief = chain.forecast()
            replay(grid, belief, *answers)
            scores[:, rows, test] = estimates(grid, chain.update(answers, belief), level)

    class_size = len(log.students) if prior.couples_classmates else 1
    in_threads(fill, chunks(len(log.students), class_size, grid), threads, progress)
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
