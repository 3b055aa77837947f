from pathlib import Path
from typing import Any

from typer import Context

from . import options as o
from .console import progress_bar, say, show, store, writing


def score(
    context: Context,
    log: o.LogArgument,
    out: o.Out,
    bank: o.LogsBank = None,
    report: o.Report = True,
    level: o.Level = 0.9,
    scale: o.Scale = 1.0,
    threads: o.Threads = None,
    prior: o.PriorName = None,
    sigma: o.Sigma = None,
    first_sigma: o.FirstSigma = None,
    step: o.Step = None,
    mean: o.Mean = None,
    design: o.DesignFile = None,
    key: o.Key = None,
    missing: o.Missing = None,
    blank: o.Blank = None,
    student_column: o.Column = None,
    test_column: o.Column = None,
    item_column: o.Column = None,
    response_column: o.Column = None,
    date_column: o.Column = None,
    test_order: o.TestOrder = None,
) -> None:
    """Estimate each student's proficiency as of each test."""
    from ..adaptive import scoring
    from ..readers.bank import read_bank

    with writing("score", out, [log, bank, key, design]) as folder:
        with progress_bar("Scoring") as progress:
            result = scoring.score(
                log,
                read_bank(bank, scale=scale) if bank else None,
                design=design,
                level=level,
                threads=threads,
                progress=progress,
                **o.given(context, scoring.ScoreOptions),
            )
        store(result, folder / "scores.nc", report)
        write_scores(result, folder)


def write_scores(result: Any, folder: Path) -> None:
    from ..data.results import table_of, write_csv
    from ..report.wording import describe_run, means_by_test

    write_csv(table_of(result.drop_dims("item"), "student", "test"), folder / "scores.csv")
    say(*describe_run(result), "Means over the students who sat each test:")
    show(table_of(means_by_test(result)))
