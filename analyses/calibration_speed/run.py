"""How the time and memory of a calibration grow."""

import tempfile
from pathlib import Path

import pandas as pd

import chaincat_bayes as cc
from analyses.common import generated_answers, keep, measure_process, random_bank

HERE = Path(__file__).parent
STANDIN = cc.read_bank("fci-standin")


def command(answers: pd.DataFrame) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        answers.to_csv(Path(folder, "answers.csv"), index=False)
        words = ["calibrate", Path(folder, "answers.csv"), "--seed", 1, "-o", folder]
        used = measure_process(["-m", "chaincat_bayes", *words])._asdict()
        return used | {"result_megabytes": Path(folder, "calibration.nc").stat().st_size / 1e6}


def at_scale() -> None:
    cases = [
        (STANDIN, 2712),
        (STANDIN, 27_000),
        (random_bank(300), 5000),
        (random_bank(300), 50_000),
    ]
    rows = [
        {"students": students, "items": len(bank), "answers": 30 * students}
        | command(generated_answers(bank, students, each=30))
        for bank, students in cases
    ]
    table = pd.DataFrame(rows)
    keep(
        table.assign(cpu_microseconds_an_answer=1e6 * table.cpu_seconds / table.answers),
        HERE / "scale.csv",
    )


if __name__ == "__main__":
    at_scale()
