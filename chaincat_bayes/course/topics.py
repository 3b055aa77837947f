"""How a class does by content group, and which wrong options it chooses."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from ..data.bank import Bank
from ..data.log import Log
from ..data.questions.question import Question
from ..data.results import as_dataset
from ..fitting.classes.class_fit import ClassFit
from ..irt.repeats import Habits, earlier_meetings, given_history

_WRONG_OPTIONS = 3  # a group


def _groups(bank: Bank) -> pd.Series:
    return pd.Series(bank.groups or "all items", bank.items, object)


def by_group(bank: Bank, log: Log, fit: ClassFit) -> xr.Dataset:
    """Adaptive tests hold the share right near a half, so each is set beside the share expected."""
    asked, right = log.stacked()
    answered = asked >= 0
    student, test, _ = np.nonzero(answered)
    item = asked[answered]
    consistency, practice = (fit.estimate(name)[0] for name in Habits._fields)
    theta = fit.paths.mean[student, test] + practice * ~log.first_meetings[answered]
    marks = right[answered]
    earlier = earlier_meetings(student, item)
    chance = given_history(bank.model[item].log_odds(theta), marks, earlier, consistency)
    expected = np.where(marks, chance, 1 - chance)
    rows = pd.DataFrame(
        {"right": marks, "expected": expected, "variance": expected * (1 - expected)}
    )
    groups = rows.groupby(_groups(bank).to_numpy()[item])
    mean = groups.mean()
    table = {
        "answers": groups.size(),
        "share_right": mean["right"],
        "share_expected": mean["expected"],
        "share_se": np.sqrt(mean["variance"] / groups.size()),
    }
    return as_dataset(pd.DataFrame(table), "group")


def wrong_options(
    bank: Bank, log: Log, questions: Mapping[str, Question], keys: Mapping[str, str]
) -> xr.Dataset:
    """In each group, those that the most students chose when they last met the question."""
    rows = log.details.astype({"student": str, "test": str, "item": str})
    student = pd.Index(log.students).get_indexer(rows["student"])
    test = pd.Index(log.tests).get_indexer(rows["test"])
    counted = rows[(test >= 0) & (log.counts[student, test] > 0)]  # not the rushed
    latest = counted.drop_duplicates(["student", "item"], keep="last")
    table = latest.groupby(["item", "choice"]).size().rename("students").reset_index()
    table["of"] = table.groupby("item")["students"].transform("sum")
    table["group"] = table["item"].map(_groups(bank))
    is_wrong = [row.choice not in keys[row.item] for row in table.itertuples()]
    table = table[is_wrong].query("students > 1")  # one student's choice says nothing of a class
    table = table.sort_values(["students", "of"], ascending=[False, True], kind="stable")
    table = table.groupby("group").head(_WRONG_OPTIONS).reset_index(drop=True)
    table["question"] = [questions[item].text for item in table["item"]]
    table["text"] = [questions[row.item].choices[row.choice] for row in table.itertuples()]
    return as_dataset(table.add_prefix("wrong_"), "wrong")
