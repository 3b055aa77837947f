"""Whole commands, beside R's mirt and release 0.2.0. It needs the git history, and Rscript with mirt.

The programs take turns at each case, each in a process of its own.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.common import Usage, generated_answers, keep, measure, random_bank, real_data
from analyses.students.situations import answer, paths

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
RELEASE = "7d84238"

type Runs = dict[str, Callable[[], Usage]]  # by program


def released_code() -> Path:
    """In a fixed folder, so that its compiled kernels are found again."""
    folder = ROOT / "out" / RELEASE
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "chaincat_bayes"], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def both_versions(folder: Path, *words: object) -> Runs:
    def run(code: Path) -> Usage:
        shutil.rmtree(folder / "out", ignore_errors=True)
        command = [sys.executable, "-P", "-m", "chaincat_bayes", *words, "-o", folder / "out"]
        return measure(command, env=os.environ | {"PYTHONPATH": str(code)})

    return {"now": partial(run, ROOT), "release": partial(run, released_code())}


def opening(folder: Path, log: pd.DataFrame) -> Runs:
    """`course open` for the last test, after a class has sat the others."""
    log.to_csv(folder / "sat.csv", index=False)

    def run(code: Path) -> Usage:
        python = [sys.executable, "-P"]
        environment = os.environ | {"PYTHONPATH": str(code)}
        made = folder / f"{code.name}.db"
        if not made.exists():
            script = [*python, HERE / "sat_course.py", made, folder / "sat.csv"]
            subprocess.run(
                script, env=os.environ | {"PYTHONPATH": str(released_code())}, check=True
            )
            if code == ROOT:
                cc.Course(made).file.checkpoint()  # so that no round pays for the migration
        course = shutil.copy(made, tempfile.mkdtemp(dir=folder))
        return measure([*python, "-m", "chaincat_bayes", "course", "open", course], env=environment)

    return {"now": partial(run, ROOT), "release": partial(run, released_code())}


def first_command(commit: str) -> Usage:
    """The README's, in a fresh clone with nothing compiled. Only uv's downloads are cached."""
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder, "clone")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=clone, check=True)
        environment = {
            k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")
        }
        environment["PYTENSOR_FLAGS"] = f"base_compiledir={folder}/pytensor"
        command = [os.environ.get("UV", "uv"), "--quiet", "run", "chaincat", "demo"]
        return measure(command, cwd=clone, env=environment)


def cases(folder: Path) -> dict[str, tuple[int, Runs]]:
    """Each one's number of rounds, and its programs."""

    def saved(name: str, table: pd.DataFrame) -> Path:
        table.to_csv(folder / f"{name}.csv", index=False)
        return folder / f"{name}.csv"

    def calibration(file: Path, *checks: str) -> Runs:
        in_r = partial(measure, ["Rscript", HERE / "mirt.R", file, *checks])
        return both_versions(folder, "calibrate", file) | {"mirt": in_r}

    random = np.random.default_rng(1)
    theta = paths(random, 200, np.linspace(0, 1, 9))
    log = saved("log", answer(random, theta, cap=3, consistency=0.4, practice=0.15))
    large_bank = saved("bank", random_bank(100).to_frame())
    once = {"max_exposure": 1, "students": 200, "keep_log": True, "seed": 1}
    no_repeats = saved("no_repeats", cc.simulated_log(cc.simulate(large_bank, **once)))
    sparse = generated_answers(random_bank(300), 5000, each=30).reset_index(names="student")
    million = ["--students", 10**6, "--prior", "chained", "--no-report"]
    default = ["--students", 10_000, "--threads", 1, "--no-report"]
    large_log = answer(random, paths(random, 1000, np.linspace(0, 1, 9)), cap=3, consistency=0.4)
    scoring = ["score", saved("large_log", large_log), "--bank", "fci-standin", "--no-report"]
    first = {"now": partial(first_command, "HEAD"), "release": partial(first_command, RELEASE)}
    found = {
        "track": (3, both_versions(folder, "track", log, "--bank", "fci-standin")),
        "track, no repeats": (3, both_versions(folder, "track", no_repeats, "--bank", large_bank)),
        "compare": (3, both_versions(folder, "compare", log, "--bank", "fci-standin")),
        "simulate a million": (3, both_versions(folder, "simulate", "fci-standin", *million)),
        "simulate, default": (3, both_versions(folder, "simulate", "fci-standin", *default)),
        "score": (3, both_versions(folder, *scoring)),
        "course open": (3, opening(folder, large_log)),
        "sparse": (1, calibration(saved("sparse", sparse))),
        "first command": (1, first),
    }
    if data := real_data():
        ecpe = pd.read_csv(data / "ecpe.csv").filter(like="Item").reset_index(names="student")
        found = {"ecpe": (3, calibration(saved("ecpe", ecpe), "checks"))} | found
    return found


def compile_first(folder: Path) -> None:
    """Small runs of each kind of model, so that no round pays for compiling."""
    logs = [("compare", "log", "fci-standin"), ("track", "no_repeats", folder / "bank.csv")]
    commands = [(command, folder / f"{log}.csv", "--bank", bank) for command, log, bank in logs]
    commands.append(("simulate", "fci-standin", "--prior", "chained"))
    commands.append(("simulate", "fci-standin"))
    for each in (10, None):
        generated_answers(random_bank(20), 300, each).to_csv(folder / f"{each}.csv", index=False)
        commands.append(("calibrate", folder / f"{each}.csv"))
    for words in commands:
        for run in both_versions(folder, *words).values():
            run()


def compare(names: list[str]) -> pd.DataFrame:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        known = cases(Path(folder))
        compile_first(Path(folder))
        for name in names or known:
            rounds, programs = known[name]
            for _ in range(rounds):
                for program, run in programs.items():
                    rows.append({"case": name, "program": program} | run()._asdict())
                    print(rows[-1], flush=True)
    table = pd.DataFrame(rows).groupby(["case", "program"], sort=False).median()
    ours = table["cpu_seconds"].xs("now", level="program")
    return table.assign(ours_over_its=table["cpu_seconds"].rdiv(ours, level="case")).reset_index()


if __name__ == "__main__":
    measured = compare(sys.argv[1:])
    others = pd.read_csv(HERE / "speed.csv").query("case not in @measured.case")
    keep(pd.concat([others, measured]), HERE / "speed.csv")
