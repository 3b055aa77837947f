"""The tables of where a class stands in each topic. `track` and the class report share them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from ...data.attendance import Flags, a_third_of
from ...data.bank import Bank
from ...data.log import Log
from ...data.results import Result, intervals_by_measure, table_within
from ...irt.gains import percent_by_topic
from ...irt.items import ItemModel
from ...irt.maths import Floats, Ints
from ...irt.topics import MOST_TOPICS, Topics
from .reteach import readings

DRAWS = 400  # so many are enough for the tables
_LEAST_ANSWERS_A_STUDENT = 0.05  # for a topic to count as asked in a test
_NEIGHBOURS_WEIGHT = 0.5  # roughly, that of the next test's answers in a test's offsets


class TopicDraws(NamedTuple):
    """A class's means, each by draw, test and topic."""

    theta: Floats
    percent_correct: Floats  # as expected on all the topic's items
    of_bank: Floats  # the same for the bank's own students, had they this class's thetas

    @classmethod
    def of(cls, topics: Topics, draws: Iterable[tuple[ItemModel, Floats, Floats]]) -> Self:
        """A draw is the items, the thetas by student and test, and the offsets that go with those."""
        found = []
        for items, theta, offsets in draws:
            in_topics = theta[..., None] + offsets
            percent = percent_by_topic(items, topics, in_topics)
            of_bank = percent_by_topic(items, topics, theta[..., None])
            found.append([values.mean(axis=0) for values in (in_topics, percent, of_bank)])
        return cls(*np.array(found).swapaxes(0, 1))


def _answers_by_item(log: Log) -> Ints:
    """By test and item."""
    by_test = (asked[asked >= 0] for asked, _ in log.answers)
    return np.array([np.bincount(items, minlength=len(log.items)) for items in by_test])


def errors_of_asking(log: Log, bank: Bank, topics: Topics, misfit_sd: float, count: int) -> Floats:
    """Draws, by test and topic, of the error of judging a whole topic by the items that were asked.

    Each item lies off its topic by N(0, `misfit_sd`) for this class. An offset weighs those amounts by
    the items' shares of the answers' information, where the whole topic weighs them alike.
    """
    tests = np.arange(len(log.tests))
    nearby = _NEIGHBOURS_WEIGHT ** abs(tests[:, None] - tests)
    information = nearby @ _answers_by_item(log) * bank.a**2 + 1e-9
    as_asked = information / (information @ topics.is_in)[:, topics.of_item]
    alike = 1 / np.bincount(topics.of_item)[topics.of_item]
    misfits = np.random.default_rng(0).normal(0, misfit_sd, (count, len(bank), 1))
    return np.asarray((as_asked - alike) @ (misfits * topics.is_in))


def _is_asked(log: Log, topics: Topics) -> Flags:
    """By test and topic."""
    sitters = (log.counts > 0).sum(axis=0)[:, None]
    return np.asarray(_answers_by_item(log) @ topics.is_in > _LEAST_ANSWERS_A_STUDENT * sitters)


def spans_the_course(log: Log, topics: Topics) -> Flags:
    """By topic, whether it was asked in the first test, and again in the last third of the tests."""
    is_asked = _is_asked(log, topics)
    return np.asarray(is_asked[0] & is_asked[-a_third_of(len(log.tests)) :].any(axis=0))


def topic_tables(
    log: Log, topics: Topics, draws: TopicDraws, level: float, has_bank: bool = True
) -> dict[str, xr.Dataset]:
    """`topics` has the curves, from each one's first test on. `topic_standing` has where they end."""
    has_started = np.cumsum(_is_asked(log, topics), axis=0) > 0
    theta, percent, of_bank = (np.where(has_started, values, np.nan) for values in draws)
    measures = {"theta": theta, "percent_correct": percent}
    curves = intervals_by_measure(measures, ("test", "group"), level).transpose("group", ...)

    first = has_started.argmax(axis=0)
    peak = np.nan_to_num(percent.mean(axis=0), nan=-1).argmax(axis=0)
    each = np.arange(topics.size)
    now = percent[:, -1]
    in_points = {
        "now": now,
        "rise": now - percent[:, first, each],
        "since_peak": now - percent[:, peak, each],
        "against_others": now - of_the_others(now, topics.shares * has_started[-1]),
        "against_bank": now - (of_bank[:, -1] if has_bank else np.nan),
    }
    tests = np.array(log.tests, object)
    spans = spans_the_course(log, topics)
    by_topic = readings(in_points) | {
        "first_test": np.where(has_started[-1], tests[first], ""),
        "peak_test": np.where(has_started[-1], tests[peak], ""),
        "spans": spans,
        "answers": _answers_by_item(log).sum(axis=0) @ topics.is_in,
    }
    standing = intervals_by_measure(in_points, ("group",), level)
    standing = standing.assign({name: ("group", values) for name, values in by_topic.items()})
    standing["last_test"] = log.tests[-1]
    if spans.any():
        rises = (theta[:, -1] - theta[:, 0])[:, spans]
        gain = np.average(rises, axis=1, weights=topics.shares[spans])
        ends = intervals_by_measure({"theta": gain}, (), level).isel(measure=0, drop=True)
        standing = standing.assign({f"spanned_gain_{end}": ends[end] for end in ends})
    names = {"group": np.array(topics.names, object)}
    return {
        "topics": curves.assign_coords(names | {"test": log.test_labels}),
        "topic_standing": standing.assign_coords(names),
    }


def of_the_others(percent: Floats, weights: Floats) -> Floats:
    """By draw and topic, the weighted mean of the other topics. It is NaN if none has any weight."""
    of_others = (1 - np.eye(len(weights))) * weights
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(percent) @ of_others.T / of_others.sum(axis=1))


def tables_in(result: Result) -> Mapping[str, xr.Dataset]:
    """The `topic_tables` of a track or a class summary; none if it has no topics."""
    tables = {name: table_within(result, name) for name in ("topics", "topic_standing")}
    return {name: table for name, table in tables.items() if table is not None}


def on_too_many_groups(bank: Bank) -> list[str]:
    if (count := len(bank.group_names)) <= MOST_TOPICS:
        return []
    return [f"The items have {count} groups, and only up to {MOST_TOPICS} get curves of their own."]
