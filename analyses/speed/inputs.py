"""The files that are timed. A seed gives other synthetic ones of the same sizes."""

from pathlib import Path

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.cohorts.situations import confounded
from analyses.common import generated_answers, random_bank
from analyses.reading import layouts
from analyses.students.situations import answer, paths

NINE_TESTS = np.linspace(0, 1, 9)


def _term(random: np.random.Generator, students: int) -> pd.DataFrame:
    theta = paths(random, students, NINE_TESTS)
    return answer(random, theta, cap=3, consistency=0.4, practice=0.15)


def _with_blanks(random: np.random.Generator, log: pd.DataFrame) -> pd.DataFrame:
    """8% of the wrong answers are left blank, and 1% of the right."""
    is_blank = random.random(len(log)) < np.where(log["response"] == 1, 0.01, 0.08)
    return log.assign(response=log["response"].astype("Int8").mask(is_blank))


def _partial_credit_twice(random: np.random.Generator, students: int) -> pd.DataFrame:
    """Ten items whose marks are sums of three of the bank's."""
    log = answer(random, paths(random, students, [0, 1]), 30, consistency=0.4)
    log["item"] = log["item"].str[1:].astype(int) % 10
    return log.groupby(["student", "test", "item"], as_index=False)["response"].sum()


def write_synthetic(folder: Path, seed: int) -> None:
    random = np.random.default_rng(seed)
    tables = {f"term_{size}": _term(random, size) for size in (25, 200, 2000, 20_000)}
    sittings = {
        "small": (80, 30, None),
        "large": (30_000, 30, None),
        "sparse": (5000, 300, 30),
        "large_sparse": (50_000, 300, 30),
    }
    for name, (students, items, each) in sittings.items():
        marks = generated_answers(random_bank(items, seed), students, each, seed)
        tables[name] = marks.reset_index(names="id")
    study, _ = confounded(random)
    tables["study"] = study.assign(school=(study["class"] - 1) // 2)
    tables["marks_twice"] = _partial_credit_twice(random, 100)
    tables["blanks_2000"] = _with_blanks(random, tables["term_2000"])
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    quiz = layouts.made_up(random, students=5000, questions=60, options=5)
    for layout in layouts.WITH_MARKS:
        (folder / f"{layout.__name__}.csv").write_bytes(layouts.as_csv(layout(quiz)))


def write_real(folder: Path, data: Path) -> None:
    """As both programs read them: an id, any cohort, and the marks."""
    for name in ("ecpe", "psvtr", "fci_sphere", "timss", "math4", "matura", "msatb"):
        table = pd.read_csv(data / f"{name}.csv")
        others = ["id", "class", "booklet", "female", "gymnasium", "gender"]
        marks = table.drop(columns=others, errors="ignore").astype("Int8")
        if name == "msatb":
            marks["cohort"] = table["gender"]
        marks.reset_index(names="id").to_csv(folder / f"{name}.csv", index=False)
    for name in ("math4_groups", "ctest_pre", "ctest_post", "spatial_long", "lectures_long"):
        pd.read_csv(data / f"{name}.csv").to_csv(folder / f"{name}.csv", index=False)
    bank = cc.read_bank(cc.calibrate(folder / "matura.csv", model="gpcm", seed=1))
    bank.to_frame().to_csv(folder / "matura_bank.csv", index=False)
