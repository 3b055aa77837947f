"""The commands that choose and try out a design."""

from typing import Annotated, Any

from typer import Argument, Context, Option

from . import options as o
from .console import progress_bar, say, show, store, writing
from .simulate import Scenario, write_simulation


def _values(about: str) -> Any:
    return Option(
        help=f"{about}, between commas.", rich_help_panel="To search over", show_default=False
    )


def plan(
    context: Context,
    bank: o.BankArgument,
    out: o.Out,
    target: Annotated[
        float | None, Option(help="The RMSE to reach. By default pre-post's.")
    ] = None,
    scenario: Scenario = "classroom",
    class_size: Annotated[int, Option(help="Students in a class.")] = 200,
    students: Annotated[int, Option(help="Simulees for each design.")] = 4000,
    absence: o.Absence = 0.0,
    new_items: Annotated[
        int, Option(help="How many imagined items to add, to show what is lacking.")
    ] = 10,
    seed: o.Seed = None,
    report: o.Report = True,
    scale: o.Scale = 1.0,
    length: Annotated[str | None, _values("Test lengths; by default 3,5,8,10,12,15")] = None,
    tests: Annotated[str | None, _values("Numbers of tests; by default 3,5,7,9")] = None,
    prior: Annotated[
        str | None, _values("Priors; by default hierarchical,filtered,chained")
    ] = None,
    max_exposure: Annotated[str | None, _values("Caps, auto or none")] = None,
    cool_down: Annotated[str | None, _values("Cool-downs")] = None,
    selection: Annotated[str | None, _values("Selection rules")] = None,
    balance: o.Balance = None,
    weights: o.Weights = None,
    best_of: o.BestOf = None,
    target_sd: o.TargetSd = None,
    min_length: o.MinLength = None,
    sigma: o.Sigma = None,
    first_sigma: o.FirstSigma = None,
    step: o.Step = None,
    mean: o.Mean = None,
) -> None:
    """Find the design with the fewest items that is good enough, and what the bank lacks.

    Unless --balance or --max-exposure is given, each design is tried with both and with neither.
    """
    import xarray as xr

    from ..adaptive.design import DesignOptions
    from ..data.errors import check_count
    from ..data.results import table_of, write_csv
    from ..readers.bank import read_bank
    from ..report.wording import describe_run, frontier_table, recommendation
    from ..studies import bank_gaps as gaps
    from ..studies import planning

    searched = ("length", "tests", "prior", "max_exposure", "cool_down", "selection")
    typed = {name: text for name in searched if (text := context.params[name])}
    over = {
        name: [o.word_or_number(word) for word in text.split(",")] for name, text in typed.items()
    }
    fixed = {
        name: value for name, value in o.given(context, DesignOptions).items() if name not in over
    }
    items = read_bank(bank, scale=scale)
    common: dict[str, Any] = {"scenario": scenario, "students": students, "class_size": class_size}
    check_count("new_items", new_items, 0, 500)
    with writing("plan", out, [bank, scenario]) as folder:
        with progress_bar("Simulating designs") as progress:
            found = planning.plan(
                items,
                over,
                target=target,
                absence=absence,
                seed=seed,
                progress=progress,
                **common,
                **fixed,
            )
        design = planning.recommended_design(found)
        with progress_bar("Adding items") as progress:
            lacks = gaps.bank_gaps(
                items,
                design=gaps.balanced_if_possible(items, design),
                additions=new_items,
                seed=found.attrs["seed"],
                progress=progress,
                **common,
            )
        whole = xr.DataTree.from_dict(
            {"/": xr.Dataset(attrs=found.attrs), "designs": found, "gaps": lacks}
        )
        store(whole, folder / "plan.nc", report)
        write_csv(frontier_table(found), folder / "designs.csv")
        write_csv(
            table_of(found).drop(columns=["design", "design_json"]), folder / "all_designs.csv"
        )
        write_csv(table_of(lacks.drop_dims("added")), folder / "bank_gaps.csv")
        write_csv(table_of(lacks.drop_dims("group")), folder / "new_items.csv")
        (folder / "design.toml").write_text(design.to_toml(), "utf-8")
        say(
            *describe_run(found), "The frontier of items against error at the first and last tests:"
        )
        shown = frontier_table(found).rename(columns={"max_exposure": "cap"})
        show(
            shown[["prior", "length", "tests", "balance", "cap", "items", "rmse"]].astype(
                {"cap": "Int64"}
            )
        )
    say(recommendation(found))


def replay(
    context: Context,
    responses: Annotated[str, Argument(help="A complete response matrix, as for calibrate.")],
    bank: o.BankOption,
    out: o.Out,
    seed: o.Seed = None,
    report: o.Report = True,
    scale: o.Scale = 1.0,
    prior: o.PriorName = None,
    sigma: o.Sigma = None,
    first_sigma: o.FirstSigma = None,
    step: o.Step = None,
    design: o.DesignFile = None,
    length: o.Length = None,
    tests: Annotated[int | None, Option(help="Tests in a row: 1.")] = None,
    balance: o.Balance = None,
    max_exposure: o.MaxExposure = None,
    selection: o.Selection = None,
    best_of: o.BestOf = None,
    target_sd: o.TargetSd = None,
    min_length: o.MinLength = None,
    key: o.Key = None,
    missing: o.Missing = None,
    blank: o.Blank = None,
    student_column: o.Column = None,
    ignore_columns: o.IgnoreColumns = None,
) -> None:
    """Run a design over real answers, and compare it with the full test's estimate."""
    from ..adaptive.design import DesignOptions
    from ..readers.bank import read_bank
    from ..readers.responses import ResponseOptions, read_responses
    from ..studies import replay as real_answers

    read = read_responses(responses, **o.given(context, ResponseOptions))
    say(*read.notes())
    with writing("replay", out, [responses, bank, key, design]) as folder:
        items, options = read_bank(bank, scale=scale), o.given(context, DesignOptions)
        result = real_answers.replay(read, items, design=design, seed=seed, **options)
        store(result, folder / "replay.nc", report)
        write_simulation(result, folder)
