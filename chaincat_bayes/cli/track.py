"""The two commands that sample from a log."""

from pathlib import Path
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
    design: Annotated[
        Path | None, Option(help="A design file, whose hierarchical prior's options are used.")
    ] = None,
    memory: Annotated[
        bool | None, Option(help="Whether to allow for repeated answers: yes.", show_default=False)
    ] = None,
    draws: o.Draws = 500,
    seed: o.Seed = None,
    report: o.Report = True,
    level: o.Level = 0.9,
    scale: o.Scale = 1.0,
    *,
    reading: o.Given,
) -> None:
    """Find every student's path and the class's gain, in hindsight."""
    from ..adaptive.design import make_design
    from ..adaptive.hierarchical import Hierarchical
    from ..data.results import table_of, write_csv
    from ..readers.bank import read_bank
    from ..readers.log import read_log
    from ..report.class_gain import ClassGain
    from ..report.wording import describe_run, sampling_summary

    read = read_log(log, **reading)
    items = read_bank(bank, scale=scale) if bank and scale != 1 else bank
    prior = make_design(design, prior="hierarchical", memory=memory).prior
    assert isinstance(prior, Hierarchical)
    with writing("track", out, [log, bank, design, reading.get("key")]) as folder:
        with progress_bar("Sampling") as progress:
            from ..inference import tracking

            fit = tracking.track(
                read, items, prior=prior, draws=draws, seed=seed, level=level, progress=progress
            )
        store(fit, folder / "track.nc", report)
        scores = fit["scores"].to_dataset().drop_dims("item")
        write_csv(table_of(scores, "student", "test"), folder / "scores.csv")
        for name in {"gain", "everyones_gain", "bank"} & set(fit.children):
            write_csv(table_of(fit[name]), folder / f"{name}.csv")
        gain = ClassGain.of_track(fit)
        for name, table in gain.tables().items():
            write_csv(table, folder / f"{name}.csv")
        say(*describe_run(fit), gain.headline())
        show(table_of(fit["gain"]))
        say(*gain.findings, sampling_summary(fit))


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
    from ..report.wording import (
        describe_memory,
        describe_ranking,
        describe_run,
        ranking_table,
        sampling_summary,
    )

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
        write_csv(table_of(result["repeats"]), folder / "repeats.csv")
        say(*describe_run(result), describe_ranking(result))
        show(ranking_table(result).drop(columns="learnt_settings"))
        say(*describe_memory(result))
        show(table_of(result["sigma"]))
        say(sampling_summary(result))
