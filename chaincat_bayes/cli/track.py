"""The two commands that sample from a log."""

from typing import Annotated

from typer import Option

from ..readers.log import bank_for
from . import options as o
from .console import progress_bar, say, show, store, writing


@o.with_options(reading=o.LOG)
def track(
    log: o.LogArgument,
    out: o.Out,
    bank: Annotated[
        str | None, Option(help=f"{o.BANK_HELP} Without one, items are estimated.")
    ] = None,
    draws: o.Draws = 1000,
    seed: o.Seed = None,
    report: o.Report = True,
    level: o.Level = 0.9,
    scale: o.Scale = 1.0,
    *,
    reading: o.Given,
) -> None:
    """Find every student's path and the class's gain, in hindsight."""
    from ..data.results import table_of, write_csv
    from ..readers.bank import read_bank
    from ..readers.log import read_log
    from ..report.wording import describe_gain, describe_run, sampling_summary

    read = read_log(log, **reading)
    items = read_bank(bank, scale=scale) if bank and scale != 1 else bank
    with writing("track", out, [log, bank, reading.get("key")]) as folder:
        with progress_bar("Sampling") as progress:
            from ..inference import tracking

            fit = tracking.track(
                read, items, draws=draws, seed=seed, level=level, progress=progress
            )
        store(fit, folder / "track.nc", report)
        scores = fit["scores"].to_dataset().drop_dims("item")
        write_csv(table_of(scores, "student", "test"), folder / "scores.csv")
        for name in {"gain", "bank"} & set(fit.children):
            write_csv(table_of(fit[name]), folder / f"{name}.csv")
        say(*describe_run(fit), describe_gain(fit))
        show(table_of(fit["gain"]))
        say(sampling_summary(fit))


@o.with_options(reading=o.LOG)
def compare(
    log: o.LogArgument,
    out: o.Out,
    bank: o.LogsBank = None,
    draws: o.Draws = 1000,
    seed: o.Seed = None,
    report: o.Report = True,
    level: o.Level = 0.9,
    scale: o.Scale = 1.0,
    *,
    reading: o.Given,
) -> None:
    """Rank the priors by how well they predict each next test, and estimate the chain's sigma."""
    from ..data.results import table_of, write_csv
    from ..readers.bank import read_bank
    from ..readers.log import read_log
    from ..report.wording import describe_ranking, describe_run, ranking_table, sampling_summary

    read = read_log(log, **reading)
    items = read_bank(bank_for(read, bank), scale=scale)
    with writing("compare", out, [log, bank, reading.get("key")]) as folder:
        with progress_bar("Comparing") as progress:
            from ..inference import comparison

            result = comparison.compare(
                read, items, draws=draws, seed=seed, level=level, progress=progress
            )
        store(result, folder / "comparison.nc", report)
        write_csv(ranking_table(result), folder / "comparison.csv")
        write_csv(table_of(result["sigma"]), folder / "sigma.csv")
        say(*describe_run(result), describe_ranking(result))
        show(ranking_table(result).drop(columns="learnt_settings"))
        show(table_of(result["sigma"]))
        say(sampling_summary(result))
