"""The shortest course as good as pre-post; replays on real answers; and what noise in a bank costs."""

import itertools
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.common import generated_answers, keep, real_data
from chaincat_bayes.report.wording import frontier_table
from chaincat_bayes.studies.planning import measures

HERE = Path(__file__).parent
BANK = cc.read_bank("fci-standin")
DESIGN: dict[str, Any] = {"balance": True, "max_exposure": 3}
GOAL = 0.29


def shortest() -> None:
    """Search symmetric shapes, then the neighbours of the best, and judge those on fresh simulees."""

    def search(shapes: list[list[int]], students: int, seed: int) -> pd.DataFrame:
        found = cc.plan(
            BANK,
            {"length": shapes},
            target=GOAL,
            prior="hierarchical",
            students=students,
            seed=seed,
            **DESIGN,
        )
        return frontier_table(found)[
            ["length", "items", "rmse", "rmse_se", "rmse_as_of", "pre_post_rmse", "recommended"]
        ]

    def lengths(text: str) -> list[int]:
        return [int(length) for length in text.split(",")]

    coarse = itertools.product((5, 8, 10, 12, 13, 14, 15), (1, 3, 5, 7, 9), (1, 3, 5, 7))
    table = search([[end, near, *[middle] * 5, near, end] for end, near, middle in coarse], 4000, 1)
    keep(table, HERE / "frontier.csv")
    for _ in range(3):
        best = np.array(lengths(table[table.recommended].length.item()))
        moves = [move * row for row in np.eye(9, dtype=int) for move in (-2, -1, 1, 2)]
        table = search(
            [best.tolist(), *((best + m).tolist() for m in moves if (best + m).min() > 0)], 8000, 2
        )
    finalists = [[5] * 9, *map(lengths, table.length)]
    rows = [
        {"length": ",".join(map(str, shape))}
        | measures(cc.simulate(BANK, length=shape, students=100_000, seed=3, **DESIGN))
        for shape in finalists
    ]
    rows.append(
        {"length": "pre-post"}
        | measures(cc.pre_post(BANK, prior="hierarchical", students=100_000, seed=3))
    )
    keep(pd.DataFrame(rows), HERE / "shortest.csv")


def loosened() -> None:
    """Which looser constraint would let nine tests reach the goal, and with how many items?"""
    shapes = [
        [end, near, *[middle] * 5, near, end]
        for end in (12, 15, 18, 21, 25)
        for near, middle in [(1, 1), (5, 1), (3, 3), (8, 3)]
    ]
    rows = []
    for balance, cap in [(False, 3), (True, 4), (True, 5)]:
        found = cc.plan(
            BANK,
            {"length": shapes},
            target=GOAL,
            prior="hierarchical",
            balance=balance,
            max_exposure=cap,
            students=8000,
            seed=1,
        )
        design = cc.recommended_design(found)
        fresh = measures(cc.simulate(BANK, design=design, students=100_000, seed=3))
        rows.append(
            {"balance": balance, "cap": cap, "length": ",".join(map(str, design.lengths))} | fresh
        )
    keep(pd.DataFrame(rows), HERE / "loosened.csv")


def replays() -> None:
    if (folder := real_data()) is None:
        return
    rows = []
    for name in ("fci_sphere", "psvtr", "ecpe"):
        read = cc.read_responses(folder / f"{name}.csv")
        half = np.random.default_rng(1).random(len(read.students)) < 0.5
        bank = cc.read_bank(cc.calibrate(read.select(students=half), seed=1))
        for length, selection in itertools.product((5, 10, 15), ("information", "random")):
            run = cc.replay(
                read.select(students=~half),
                bank,
                prior="independent",
                length=length,
                selection=selection,
                seed=1,
            )
            rows.append(
                (
                    name,
                    run.sizes["student"],
                    length,
                    selection,
                    run.correlation.item(),
                    run.rmse.item(),
                )
            )
    keep(
        pd.DataFrame(
            rows, columns=["data", "students", "length", "selection", "correlation", "rmse"]
        ),
        HERE / "replay.csv",
    )


def rules() -> None:
    variants: dict[str, dict[str, Any]] = {
        name: {"selection": name}
        for name in ("information", "weighted-information", "variance", "random")
    }
    variants |= {"best of 3": {"best_of": 3}, "cool-down 2": {"cool_down": 2}}
    rows = [
        {"variant": name}
        | measures(cc.simulate(BANK, students=20_000, seed=1, **DESIGN, **variant))
        for name, variant in variants.items()
    ]
    keep(pd.DataFrame(rows), HERE / "rules.csv")


def noisy_bank() -> None:
    rows, groups = [], dict(zip(BANK.items, BANK.groups, strict=True))
    for students in (100, 500, 2712):
        fit = cc.calibrate(generated_answers(BANK, students), groups=groups, seed=1)
        for label, truth in [("as the bank says", None), ("drawn from the posterior", fit)]:
            run = cc.simulate(
                fit, true_items=truth, students=18_000, class_size=30, seed=1, **DESIGN
            )
            covered = float(
                ((run.gain_lower <= run.true_gain) & (run.true_gain <= run.gain_upper)).mean()
            )
            rows.append(
                (students, label, float(run.rmse.mean()), float(run.coverage.mean()), covered)
            )
    keep(
        pd.DataFrame(
            rows, columns=["calibrated_on", "true_items", "rmse", "coverage", "gain_coverage"]
        ),
        HERE / "noisy_bank.csv",
    )


def search_time() -> None:
    rows = []
    cc.plan(BANK, length=5, tests=3, students=200)
    for lengths, tests in [
        (range(3, 8), range(3, 8)),
        (range(3, 13), range(3, 13)),
        (range(13, 23), range(3, 13)),
    ]:
        began = time.process_time()
        found = cc.plan(
            BANK,
            {"length": lengths, "tests": tests},
            prior="filtered",
            balance=False,
            students=2000,
            seed=1,
        )
        seconds, items = time.process_time() - began, 2000 * float(found["items"].sum())
        rows.append((found.sizes["design"], items, seconds, 1e6 * seconds / items))
    keep(
        pd.DataFrame(rows, columns=["designs", "items", "cpu_seconds", "microseconds_an_item"]),
        HERE / "search_time.csv",
    )


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (shortest, loosened, replays, rules, noisy_bank, search_time)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
