from typing import TYPE_CHECKING, Annotated

from typer import Option

from . import options as o
from .console import progress_bar, say, show, store, writing

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# Headings that fit a terminal.
_SHORT = {
    "repeat_share": "repeats",
    "hindsight_rmse": "hindsight rmse",
    "hindsight_coverage": "hindsight coverage",
}


@o.with_options(design=o.DESIGN)
def simulate(
    bank: o.BankArgument,
    out: o.Out,
    scenario: o.Scenario = "classroom",
    students: Annotated[int | None, Option(help="Simulees in each scenario: 1,000.")] = None,
    class_size: o.ClassSize = None,
    absence: o.Absence = 0.0,
    consistency: o.Consistency = None,
    practice: o.Practice = None,
    noisy_bank: Annotated[
        bool, Option("--noisy-bank", help="Draw the true items from BANK, a bank.nc.")
    ] = False,
    learn_items: o.LearnItems = False,
    keep_log: Annotated[bool, Option("--keep-log", help="Write every answer to log.csv.")] = False,
    seed: o.Seed = None,
    report: o.Report = True,
    level: o.Level = 0.9,
    scale: o.Scale = 1.0,
    threads: o.Threads = None,
    *,
    design: o.Given,
) -> None:
    """Run a course of adaptive tests on simulees, and measure its errors."""
    from ..data.errors import InputError
    from ..readers.banks.bank import read_bank, read_item_draws
    from ..studies import simulation

    if noisy_bank and (scale != 1 or read_item_draws(bank) is None):
        raise InputError(f"--noisy-bank needs a bank.nc, unscaled; {bank} holds no such draws.")
    with writing("simulate", out, [bank, scenario, design.get("design")]) as folder:
        with progress_bar("Simulating") as progress:
            result = simulation.simulate(
                read_bank(bank, scale=scale),
                scenario=scenario,
                students=students,
                class_size=class_size,
                absence=absence,
                consistency=consistency,
                practice=practice,
                true_items=bank if noisy_bank else None,
                learn_items=learn_items,
                seed=seed,
                level=level,
                keep_log=keep_log,
                threads=threads,
                progress=progress,
                **design,
            )
        print_simulation(result, store(result, folder, report)["summary"])


def print_simulation(result: "xr.Dataset", summary: "pd.DataFrame") -> None:
    from ..data.results import table_of
    from ..report.replay import is_replay, replay_verdict
    from ..report.wording import describe_hindsight, describe_run

    measures = [name for name in result if result[name].dims == ("scenario", "test")]
    say(*describe_run(result))
    if is_replay(result):
        show(summary[["test", "items", "correlation"]].assign(rms_difference=summary["rmse"]))
        say(*replay_verdict(result))
    elif result.sizes["scenario"] == 1:
        show(summary.drop(columns=["scenario", "sd", "items"]).rename(columns=_SHORT))
    else:
        say("Averages over the tests:")
        show(table_of(result[measures].mean("test")).rename(columns=_SHORT))
    say(*describe_hindsight(result))
