"""Rank priors by how well each predicts the next test from the earlier ones.

Leaving out one answer at a time would not do: in an adaptive log the later items give it away.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
import xarray as xr

from ..adaptive.hierarchical import Hierarchical
from ..adaptive.logged import Replay
from ..adaptive.loop import Progress, in_threads
from ..adaptive.priors import Chained, Filtered, Independent, Prior
from ..data.bank import Bank
from ..data.errors import InputError
from ..data.log import Log
from ..kernels.compiling import Floats
from ..readers.bank import BankSource
from ..readers.log import LogOptions, LogSource, bank_for, read_log

_BINS = 10


class Setting(NamedTuple):
    """The values that a rival's setting is learnt over, and their log prior weights."""

    values: Floats
    log_weights: Floats


def _scales(median: float, low: float, high: float, count: int) -> Setting:
    values = np.geomspace(low, high, count)
    return Setting(values, -0.5 * (np.log(values / median) / 0.7) ** 2)


_FIRST_SIGMA, _MEANS = _scales(0.8, 0.15, 2.5, 9), np.linspace(-2, 2, 17)
RIVALS: dict[str, tuple[Callable[..., Prior[Any]], dict[str, Setting]]] = {
    "hierarchical": (Hierarchical, {}),
    "chained": (Chained, {}),
    "chained, learnt": (Chained, {"sigma": _scales(0.4, 0.08, 2, 19), "first_sigma": _FIRST_SIGMA}),
    "filtered": (Filtered, {}),
    "filtered, learnt": (
        Filtered,
        {"step": _scales(0.25, 0.05, 1.2, 11), "first_sigma": _FIRST_SIGMA},
    ),
    "independent": (Independent, {}),
    "independent, learnt": (
        Independent,
        {"sigma": _scales(1, 0.2, 2.5, 11), "mean": Setting(_MEANS, -0.5 * _MEANS**2)},
    ),
}


def _learn(log: Log, bank: Bank, name: str) -> tuple[Floats, str]:
    """Predictions up to each answer, averaged over the settings as earlier tests favour them."""
    kind, settings = RIVALS[name]
    mixed, evidence, best = np.array(-np.inf), np.array(-np.inf), (-np.inf, "")
    for places in itertools.product(*(range(len(setting.values)) for setting in settings.values())):
        chosen = list(zip(settings.items(), places, strict=True))
        values = {option: float(setting.values[k]) for (option, setting), k in chosen}
        predicted, _ = Replay(log, bank, kind(**values)).predictions(by_answer=True)
        weight = sum(setting.log_weights[k] for (_, setting), k in chosen) + np.cumsum(
            [0.0, *predicted[..., -1].sum(axis=0)]
        )
        mixed = np.logaddexp(mixed, weight[:-1, None] + predicted)
        evidence = np.logaddexp(evidence, weight[:-1, None])
        best = max(
            best,
            (weight[-1], ", ".join(f"{k.replace('_', ' ')} {v:.2f}" for k, v in values.items())),
        )
    return mixed - evidence, best[1]


def rank_priors(
    log: LogSource,
    bank: BankSource | None = None,
    *,
    progress: Progress | None = None,
    **reading: Unpack[LogOptions],
) -> xr.Dataset:
    """Rank the priors on one log, best first, without sampling.

    `elpd` sums the log probability of each student's answers to each test but the first, given the
    class's earlier tests; `elpd_first_test` is the rest. `elpd_diff` is the distance below the best.
    Its error `diff_se` is clustered by student and holds for this class; within two is `tied`. A
    `learnt` rival averages over its settings by how well they predicted the earlier tests.
    """
    log = read_log(log, **reading)
    log = log.on(bank := bank_for(log, bank))
    if not log.counts[:, 1:].any():
        raise InputError(
            f"{log.name} has answers to one test only. A comparison needs two or more."
        )
    predicted, settings = zip(
        *in_threads(partial(_learn, log, bank), RIVALS, progress=progress), strict=True
    )
    pointwise = np.stack([each[..., -1] for each in predicted])
    by_student = pointwise[:, log.counts[:, 1:].any(axis=1), 1:].sum(axis=2)
    elpd, students = by_student.sum(axis=1), by_student.shape[1]
    gaps = by_student - by_student[elpd.argmax()]
    error = (
        np.sqrt(students * gaps.var(axis=1, ddof=1)) if students > 1 else np.full(len(elpd), np.nan)
    )
    binned = np.stack([_calibration(log, each) for each in predicted], axis=1)
    variables = {
        "elpd": ("prior", elpd),
        "elpd_diff": ("prior", elpd - elpd.max()),
        "diff_se": ("prior", error),
        "tied": ("prior", ~(elpd.max() - elpd > 2 * error)),
        "elpd_first_test": ("prior", pointwise[..., 0].sum(axis=1)),
        "learnt_settings": ("prior", np.array(settings, object)),
        "pointwise": (("prior", "student", "test"), pointwise),
    }
    tallies = zip(("answers", "expected_right", "right"), binned, strict=True)
    return xr.Dataset(
        variables | {name: (("prior", "test", "bin"), tally) for name, tally in tallies},
        coords={
            "prior": list(RIVALS),
            "student": np.array(log.students, object),
            "test": log.test_labels,
            "bin": (np.arange(_BINS) + 0.5) / _BINS,
        },
    ).sortby("elpd", ascending=False)


def _calibration(log: Log, predicted: Floats) -> Floats:
    """Answers, those expected right and those right, by test and by predicted chance."""
    asked, right = log.stacked()
    chance = np.exp(np.diff(predicted, prepend=0.0))
    chance = np.where(right, chance, 1 - chance)[asked >= 0]
    cell = np.nonzero(asked >= 0)[1] * _BINS + np.clip((chance * _BINS).astype(int), 0, _BINS - 1)
    tallies = [
        np.bincount(cell, w, len(log.tests) * _BINS) for w in (None, chance, right[asked >= 0])
    ]
    return np.reshape(tallies, (3, -1, _BINS))
