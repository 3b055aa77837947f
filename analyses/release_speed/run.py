"""This code's speed beside that of release 0.1.0, on synthetic data. It needs the git history.

Each version runs in a process of its own, and the two take turns at every case.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.common import generated_answers, keep, random_bank
from analyses.students.situations import answer, paths

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
RELEASE = "2851aec"
BANK = cc.read_bank("fci-standin")
LOOP = {"length": 10, "threads": 1, "seed": 1}


def track(log: pd.DataFrame, bank: cc.Bank | None, seed: int) -> object:
    """Seed 0 is the round that compiles, for which a few students will do."""
    return cc.track(log if seed else log[log["student"] <= 20], bank, seed=seed)


def cases() -> dict[str, tuple[int, Callable[[int], object]]]:
    """Each case's number of rounds, and its work as a function of a seed."""
    complete = generated_answers(BANK, 2712)
    sparse = generated_answers(random_bank(60), 1000, each=20)
    random = np.random.default_rng(1)
    theta = paths(random, 200, np.linspace(0, 1, 9))
    capped, uncapped = (answer(random, theta, cap=cap, consistency=0.4) for cap in (3, 9))
    pre_post = answer(random, theta[:150, [0, -1]], 30, consistency=0.4)
    chained = LOOP | {"prior": "chained", "students": 100_000}
    return {
        "chained loop": (15, lambda _: cc.simulate(BANK, **chained)),
        "hierarchical loop": (7, lambda _: cc.simulate(BANK, students=4000, **LOOP)),
        "calibrate, complete": (3, lambda seed: cc.calibrate(complete, seed=seed)),
        "calibrate, sparse": (3, lambda seed: cc.calibrate(sparse, seed=seed)),
        "track": (1, lambda seed: track(capped, BANK, seed)),
        "track, no cap": (1, lambda seed: track(uncapped, BANK, seed)),
        "track, no bank": (1, lambda seed: track(pre_post, None, seed)),
    }


def work() -> None:
    """Run each case that is named on standard input, and print its CPU-seconds."""
    known = cases()
    for line in sys.stdin:
        seed, name = line.rstrip().split(" ", 1)
        began = time.process_time()
        known[name][1](int(seed))
        print(time.process_time() - began, flush=True)


def worker(*folders: object) -> subprocess.Popen[str]:
    command = [sys.executable, "-P", __file__, "--work"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, text=True, **pipes)


def compare(names: list[str]) -> pd.DataFrame:
    # A fixed folder, so that the release's compiled kernels are found again.
    released = ROOT / "out" / RELEASE
    if not released.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "chaincat_bayes"], cwd=ROOT)
        released.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
    rounds = {name: count for name, (count, _) in cases().items() if name in names or not names}
    rows = []
    with worker(released, ROOT) as old, worker(ROOT) as new:
        for name, count in rounds.items():
            for seed in range(count + 1):  # the first round compiles
                seconds = []
                for process in (old, new):
                    print(seed, name, file=process.stdin, flush=True)
                    seconds.append(float(process.stdout.readline()))
                if seed:
                    rows.append((name, *seconds, seconds[0] / seconds[1]))
    columns = ["case", "release_cpu_seconds", "cpu_seconds", "speed_against_release"]
    return pd.DataFrame(rows, columns=columns).groupby("case", sort=False).median().reset_index()


if __name__ == "__main__":
    if sys.argv[1:] == ["--work"]:
        work()
    else:
        table = pd.concat([pd.read_csv(HERE / "speed.csv"), compare(sys.argv[1:])])
        keep(table.drop_duplicates("case", keep="last"), HERE / "speed.csv")
