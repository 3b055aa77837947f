"""How long a large export takes to read, beside pandas' own time for the file."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.common import keep
from analyses.reading import layouts

HERE = Path(__file__).parent


def least_seconds(read, path: Path) -> float:
    return min(timeit.repeat(lambda: read(path), number=1, repeat=5))


if __name__ == "__main__":
    quiz = layouts.made_up(np.random.default_rng(1), students=5000, questions=60, options=5)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.csv")
        for layout in layouts.WITH_MARKS:
            path.write_bytes(layouts.as_csv(layout(quiz)))
            ours, theirs = least_seconds(cc.read_responses, path), least_seconds(pd.read_csv, path)
            rows.append((layout.__name__, ours, theirs, ours / theirs))
    keep(pd.DataFrame(rows, columns=["layout", "seconds", "pandas", "ratio"]), HERE / "speed.csv")
