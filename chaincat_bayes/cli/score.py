from typing import TYPE_CHECKING

from . import options as o
from .console import progress_bar, say, show, store, writing

if TYPE_CHECKING:
    import xarray as xr


@o.with_options(prior=o.PRIOR | o.DESIGN_FILE, reading=o.LOG)
def score(
    log: o.LogArgument,
    out: o.Out,
    bank: o.LogsBank = None,
    report: o.Report = True,
    level: o.Level = 0.9,
    scale: o.Scale = 1.0,
    threads: o.Threads = None,
    *,
    prior: o.Given,
    reading: o.Given,
) -> None:
    """Estimate each student's proficiency as of each test."""
    from ..inference import scoring
    from ..readers.banks.bank import read_bank

    with writing("score", out, [*log, bank, prior.get("design"), *o.files_read(reading)]) as folder:
        with progress_bar("Scoring") as progress:
            result = scoring.score(
                log,
                read_bank(bank, scale=scale) if bank else None,
                level=level,
                threads=threads,
                progress=progress,
                **prior,
                **reading,
            )
        store(result, folder, report)
        _print_scores(result)


def _print_scores(result: "xr.Dataset") -> None:
    from ..data.results import table_of
    from ..report.wording import describe_run, means_by_test, scores_verdict

    say(*describe_run(result), "Means over the students who sat each test:")
    show(table_of(means_by_test(result)))
    say(*scores_verdict(result))
