from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from . import options as o
from .console import progress_bar, say, show, store, writing

if TYPE_CHECKING:
    import xarray as xr


@o.with_options(reading=o.RESPONSES)
def calibrate(
    responses: Annotated[
        str, Argument(help="CSV, TSV or xlsx: a row a student, or a row an answer.")
    ],
    out: o.Out,
    groups: Annotated[str | None, Option(help="A table item,group of content groups.")] = None,
    exclude: Annotated[list[str] | None, Option(help="An item to leave out. Repeatable.")] = None,
    model: Annotated[str, Option(help="1pl, 2pl or 3pl.")] = "2pl",
    compare_models: Annotated[
        bool, Option("--compare-models", help="Also rank all three.")
    ] = False,
    drop_aberrant: Annotated[
        bool, Option("--drop-aberrant", help="Refit without students whose answers are unlikely.")
    ] = False,
    draws: o.Draws = 1000,
    seed: o.Seed = None,
    report: o.Report = True,
    level: o.Level = 0.9,
    *,
    reading: o.Given,
) -> None:
    """Fit item parameters to one sitting's answers, and make a bank of them."""
    from ..readers.responses import read_responses

    read = read_responses(responses, **reading)
    say(*read.notes())
    with writing("calibrate", out, [responses, reading.get("key"), groups]) as folder:
        with progress_bar("Sampling") as progress:
            from ..inference import calibration

            fit = calibration.calibrate(
                read,
                groups=groups,
                exclude=exclude or (),
                model=model,
                compare_models=compare_models,
                drop_aberrant=drop_aberrant,
                draws=draws,
                seed=seed,
                level=level,
                progress=progress,
            )
        store(fit, folder / "calibration.nc", report)
        write_calibration(fit, folder)


def write_calibration(fit: "xr.DataTree", folder: Path) -> None:
    from ..data.results import table_of, write_csv
    from ..readers.bank import read_bank
    from ..report.wording import calibration_findings, sampling_summary

    for name in {"bank", "items", "students", "models"} & set(fit.children):
        write_csv(table_of(fit[name]), folder / f"{name}.csv")
    for style in ("mirt", "catr"):
        write_csv(read_bank(fit).to_frame(style), folder / f"bank_{style}.csv")
    show(table_of(fit["bank"]))
    say(*calibration_findings(fit), sampling_summary(fit))
