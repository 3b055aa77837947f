from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from . import options as o
from .console import progress_bar, say, show, store, writing

Scenario = Annotated[
    str, Option(help="classroom, paper, paper-falling, or a table student,test,theta.")
]


def simulate(
    context: Context,
    bank: o.BankArgument,
    out: o.Out,
    scenario: Scenario = "classroom",
    students: Annotated[int | None, Option(help="Simulees in each scenario: 1,000.")] = None,
    class_size: o.ClassSize = None,
    absence: o.Absence = 0.0,
    noisy_bank: Annotated[
        bool, Option("--noisy-bank", help="Draw the true items from BANK, a calibration.nc.")
    ] = False,
    keep_log: Annotated[bool, Option("--keep-log", help="Write every answer to log.csv.")] = False,
    seed: o.Seed = None,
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
    length: o.Length = None,
    tests: o.Tests = None,
    balance: o.Balance = None,
    weights: o.Weights = None,
    max_exposure: o.MaxExposure = None,
    cool_down: o.CoolDown = None,
    selection: o.Selection = None,
    best_of: o.BestOf = None,
    target_sd: o.TargetSd = None,
    min_length: o.MinLength = None,
) -> None:
    """Run a course of adaptive tests on simulees, and measure its errors."""
    from ..adaptive.design import DesignOptions
    from ..data.errors import InputError
    from ..readers.bank import read_bank, read_item_draws
    from ..studies import simulation

    if noisy_bank and (scale != 1 or read_item_draws(bank) is None):
        raise InputError(
            f"--noisy-bank needs a calibration.nc, unscaled; {bank} holds no such draws."
        )
    with writing("simulate", out, [bank, scenario, design]) as folder:
        with progress_bar("Simulating") as progress:
            result = simulation.simulate(
                read_bank(bank, scale=scale),
                design=design,
                scenario=scenario,
                students=students,
                class_size=class_size,
                absence=absence,
                true_items=bank if noisy_bank else None,
                seed=seed,
                level=level,
                keep_log=keep_log,
                threads=threads,
                progress=progress,
                **o.given(context, DesignOptions),
            )
        store(result, folder / "simulation.nc", report)
        write_simulation(result, folder)


def write_simulation(result: Any, folder: Path) -> None:
    from ..data.results import table_of, write_csv
    from ..report.wording import describe_hindsight, describe_run
    from ..studies.simulation import simulated_log

    measures = [name for name in result if result[name].dims == ("scenario", "test")]
    summary = table_of(
        result[measures].assign(items=result["item_use"].sum("item")), "scenario", "test"
    )
    write_csv(summary, folder / "summary.csv")
    if "gain" in result:
        by_class = result[["true_gain", "gain", "gain_sd", "gain_lower", "gain_upper"]]
        write_csv(table_of(by_class, "scenario", "class"), folder / "gains.csv")
    if "asked" in result:
        write_csv(simulated_log(result), folder / "log.csv")
    say(*describe_run(result))
    if result.sizes["scenario"] == 1:
        show(summary.drop(columns="scenario"))
    else:
        say("Averages over the tests:")
        show(table_of(result[measures].mean("test")))
    say(*describe_hindsight(result))
