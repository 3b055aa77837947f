"""What the studies share."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import chaincat_bayes as cc


def real_data() -> Path | None:
    folder = os.environ.get("CHAINCAT_DATA")
    if not folder:
        print("Skipping the real answers: set CHAINCAT_DATA to their folder (docs/data.md).")
    return Path(folder) if folder else None


def random_bank(size: int, seed: int = 1) -> cc.Bank:
    """A synthetic bank in five groups."""
    random = np.random.default_rng(seed)
    names, groups = [f"i{k}" for k in range(size)], [f"g{k % 5}" for k in range(size)]
    return cc.Bank(names, random.uniform(0.7, 2.3, size), random.normal(0, 1, size), groups=groups)


def generated_answers(
    bank: cc.Bank, students: int, each: int | None = None, seed: int = 1
) -> pd.DataFrame:
    """Synthetic answers of N(0, 1) students to every item, or to `each` of them at random."""
    random = np.random.default_rng(seed)
    chance = bank.probability(random.standard_normal(students))
    marks = pd.DataFrame(random.random(chance.shape) < chance, columns=bank.items).astype("Int8")
    return marks.mask(random.random(chance.shape).argsort(axis=1) >= (each or len(bank)))


def side_by_side(work: Callable[..., dict[str, Any]], *arguments: Iterable[Any]) -> pd.DataFrame:
    """Each job has a process and a core of its own."""
    os.environ["NUMBA_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return pd.DataFrame(pool.map(work, *arguments))


def keep(table: pd.DataFrame, path: Path) -> None:
    """Print a result and save it beside its study."""
    table.to_csv(path, index=False, float_format="%.4g")
    print(f"\n{path.name}\n{table.to_string(index=False, float_format=lambda x: f'{x:.4g}')}")


class Usage(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float


def measure_process(arguments: Sequence[object]) -> Usage:
    """Run Python with these arguments."""
    return measure([sys.executable, *arguments])


def measure(words: Sequence[object], **options: Any) -> Usage:
    """Run a command as a process of its own. The options are those of `subprocess`."""
    # A small go-between starts it, as a child is charged with the memory of whoever forks it.
    script = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, time.perf_counter() - began, used.ru_maxrss / 1000)"
    )
    command = [sys.executable, "-c", script, *map(str, words)]
    return Usage(*map(float, subprocess.check_output(command, **options).split()))
