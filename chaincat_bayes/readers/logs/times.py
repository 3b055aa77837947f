"""How long answers took, and which sittings were rushed."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...data.errors import counted, listed
from ...data.text import as_number
from ...irt.maths import Floats, Ints

RAPID = 0.15  # of an item's usual time; a quicker answer is a rapid guess
_UNREAD = 5.0  # seconds, in which hardly any question can be read
_FEWEST_TIMES = 10  # for an item to have a usual time of its own


def as_duration(text: str) -> float:
    """A cell such as 12.5, 12 s, 1:05 or 0:01:05, as a number; or NaN. Only ratios of them are used."""
    seconds = 0.0
    for part in re.sub(r"\s*(s|secs?|seconds?)$", "", text, flags=re.IGNORECASE).split(":"):
        seconds = 60 * seconds + as_number(part)
    return seconds


def seconds_between(answered_at: pd.Series, sitting: Ints) -> Floats:
    """Each answer's time since the one before it. The first of a sitting has none."""
    moments = pd.to_datetime(answered_at, format="ISO8601", errors="coerce", utc=True)
    in_order = moments.reset_index(drop=True).sort_values(kind="stable")
    elapsed = in_order.groupby(sitting[in_order.index]).diff().dt.total_seconds().sort_index()
    # A sitting whose answers were all sent at one moment says nothing of their times,
    stamps = in_order.sort_index().groupby(sitting).transform("nunique")
    # and the others' moments may have been kept only to the second, or to the minute.
    resolution = 1 if moments.dt.second.any() else 60
    return np.asarray(elapsed.where(stamps > 1).clip(lower=resolution), float)


def _item_medians(answers: pd.DataFrame) -> pd.Series:
    by_item = answers.groupby("item")["seconds"]
    return by_item.median().where(by_item.size() >= _FEWEST_TIMES)


def rushed_sittings(
    student: Ints, test: Ints, item: Ints, seconds: Floats, shape: tuple[int, int]
) -> NDArray[np.bool_]:
    """By student and test, whether most of the timed answers were rapid, and at least two.

    The arrays are by answer. Usual times come from that test and those before, so no later test can
    change a score.
    """
    answers = pd.DataFrame({"student": student, "test": test, "item": item, "seconds": seconds})
    answers = answers[answers["seconds"] > 0]
    rushed = np.zeros(shape, bool)
    for number in answers["test"].unique():
        now = answers[answers["test"] == number]
        # The earlier tests show an item's usual time even if everybody rushes this one.
        medians = [_item_medians(answers[answers["test"] < end]) for end in (number, number + 1)]
        usual = now["item"].map(pd.concat(medians, axis=1).max(axis=1))
        is_rapid = now["seconds"] < RAPID * usual.fillna(now["seconds"].median())
        # Whatever the items, so is an answer that is both very quick and far quicker than before.
        earlier = answers["seconds"][answers["test"] < number].median()
        is_rapid |= (now["seconds"] < _UNREAD) & (now["seconds"] < RAPID * earlier)
        tally = is_rapid.groupby(now["student"]).agg(["sum", "mean"])
        rushed[tally.index, number] = (tally["sum"] >= 2) & (tally["mean"] > 0.5)
    return rushed


def time_notes(
    tests: Sequence[str], test: Ints, seconds: Floats, column: str = ""
) -> tuple[str, ...]:
    """What was made of the times, which are from `column` if they are a table's own."""
    usable = seconds > 0
    notes = []
    if column:
        lacking = counted(int((~usable).sum()), "answer")
        notes.append(f"Times are from the column {column}; {lacking} had none above zero.")
    medians = pd.Series(seconds[usable]).groupby(test[usable]).median()
    if quick := [tests[number] for number in medians.index[medians < RAPID * medians.max()]]:
        notes.append(
            f"The whole class answered far faster at test {listed(quick)} than at another. If they "
            "rushed, and are not named as such, delete those rows."
        )
    return tuple(notes)
