"""How long a large export takes to read, beside pandas' own time for the file."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.common import keep
from analyses.reading import layouts

HERE = Path(__file__).parent


def least_seconds(path: Path) -> list[float]:
    """Ours and pandas', which take turns."""
    reads = [partial(read, path) for read in (cc.read_responses, pd.read_csv)]
    rounds = [[timeit.timeit(read, number=1) for read in reads] for _ in range(9)]
    return np.min(rounds, axis=0).tolist()


if __name__ == "__main__":
    quiz = layouts.made_up(np.random.default_rng(1), students=5000, questions=60, options=5)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.csv")
        for layout in layouts.WITH_MARKS:
            path.write_bytes(layouts.as_csv(layout(quiz)))
            ours, theirs = least_seconds(path)
            rows.append((layout.__name__, ours, theirs, ours / theirs))
    keep(pd.DataFrame(rows, columns=["layout", "seconds", "pandas", "ratio"]), HERE / "speed.csv")
