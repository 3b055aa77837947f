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


def timed(path: Path) -> list[float]:
    """The medians of our seconds, of pandas', and of their ratio. The two take turns."""
    reads = [partial(read, path) for read in (cc.read_responses, pd.read_csv)]
    ours, theirs = np.transpose([[timeit.timeit(f, number=1) for f in reads] for _ in range(15)])
    return np.median([ours, theirs, ours / theirs], axis=1).tolist()


if __name__ == "__main__":
    quiz = layouts.made_up(np.random.default_rng(1), students=5000, questions=60, options=5)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.csv")
        for layout in layouts.WITH_MARKS:
            path.write_bytes(layouts.as_csv(layout(quiz)))
            rows.append((layout.__name__, *timed(path)))
    keep(pd.DataFrame(rows, columns=["layout", "seconds", "pandas", "ratio"]), HERE / "speed.csv")
