from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from . import options as o
from .console import progress_bar, say, show, writing


def calibrate(
    context: Context,
    responses: Annotated[
        str, Argument(help="CSV, TSV or xlsx: a row a student, or a row an answer.")
    ],
    out: o.Out,
    groups: Annotated[str | None, Option(help="A table item,group of content groups.")] = None,
    exclude: Annotated[list[str] | None, Option(help="An item to leave out. Repeatable.")] = None,
    model: Annotated[str, Option(help="2pl.")] = "2pl",
    draws: o.Draws = 1000,
    seed: o.Seed = None,
    level: o.Level = 0.9,
    key: o.Key = None,
    missing: o.Missing = None,
    blank: o.Blank = None,
    student_column: o.Column = None,
    item_column: o.Column = None,
    response_column: o.Column = None,
    ignore_columns: o.IgnoreColumns = None,
) -> None:
    """Fit item parameters to one sitting's answers, and make a bank of them."""
    from ..data.responses import ResponseOptions, read_responses

    read = read_responses(responses, **o.given(context, ResponseOptions))
    say(*read.notes())
    with writing(out, [responses, key, groups]) as folder:
        with progress_bar("Sampling") as progress:
            from ..inference import calibration

            fit = calibration.calibrate(
                read,
                groups=groups,
                exclude=exclude or (),
                model=model,
                draws=draws,
                seed=seed,
                level=level,
                progress=progress,
            )
        write_calibration(fit, folder)


def write_calibration(fit: Any, folder: Path) -> None:
    from ..data.bank import read_bank
    from ..data.results import save, table_of, write_csv
    from ..report.wording import sampling_summary

    for name in ("bank", "items", "students"):
        write_csv(table_of(fit[name]), folder / f"{name}.csv")
    for style in ("mirt", "catr"):
        write_csv(read_bank(fit).to_frame(style), folder / f"bank_{style}.csv")
    save(fit, folder / "calibration.nc")
    show(table_of(fit["bank"]))
    for item in table_of(fit["items"]).query("flags != ''").itertuples():
        say(f"{item.item}{'' if item.in_bank else ' is kept out of the bank'}: {item.flags}.")
    say(sampling_summary(fit))
