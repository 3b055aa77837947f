from pathlib import Path
from typing import Annotated

from typer import Context, Option

from . import options as o
from .console import say, writing


def demo(
    context: Context,
    out: o.Out = Path("out/demo"),
    seed: Annotated[int, Option(help="The seed of every step.")] = 1,
) -> None:
    """Run the whole path on generated data: calibrate, simulate a course, score it."""
    import shlex

    import numpy as np
    import pandas as pd

    from ..data.bank import STANDIN
    from ..data.results import settle_seed, write_csv
    from ..readers.banks.bank import read_bank

    bank = read_bank(STANDIN)
    random = np.random.default_rng(settle_seed(seed))
    chance = bank.probability(random.standard_normal(600))
    answers = pd.DataFrame((random.random(chance.shape) < chance).astype(int), columns=bank.items)
    answers.insert(0, "student", [f"s{number + 1:03}" for number in answers.index])
    with writing("demo", out / "input", []) as folder:
        write_csv(answers, folder / "responses.csv")
        write_csv(bank.to_frame()[["item", "group"]], folder / "groups.csv")
    say(
        f"Generated the answers of {len(answers)} made-up students to the synthetic bank {STANDIN}."
    )

    fitted = out / "calibrate/bank.csv"
    seeded = ["--seed", seed]
    course = ["--students", 200, "--balance", "--max-exposure", "auto", "--keep-log"]
    for command, *arguments in [
        ["calibrate", out / "input/responses.csv", "--groups", out / "input/groups.csv", *seeded],
        ["simulate", fitted, *course, *seeded],
        ["score", out / "simulate/log.csv", "--bank", fitted],
    ]:
        words = [str(word) for word in (command, *arguments, "-o", out / str(command))]
        say("", f"$ chaincat {shlex.join(words)}")
        context.find_root().command.main(words, standalone_mode=False)
