"""Where a class stands in each topic, and what to reteach. `track` and the class report share it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from ..data.attendance import Flags, a_third_of
from ..data.errors import listed
from ..data.log import Log
from ..data.results import Result
from ..irt.gains import percent_by_topic
from ..irt.items import ItemModel
from ..irt.maths import Floats, Ints
from ..irt.topics import MOST_TOPICS, Topics

DRAWS = 400  # about so many are enough for the tables
# These four are in points. A bank's topics often differ by ten for any class, which calls for nothing.
_FAR_BELOW = 13.0
_BELOW = 6.0
_BEHIND = 5.0
_SLIPPED = 5.0
_SURE = 0.985  # the probability that a difference is negative, for a topic to be named
_TABLES = ("topics_now", "topics")  # the longer name comes first, as it starts with the other
_UNSURE = 0.05  # of the students at a test: a topic with fewer answers was as good as not asked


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
            both = np.stack(np.broadcast_arrays(in_topics, theta[..., None]))
            found.append(
                [in_topics.mean(axis=0), *percent_by_topic(items, topics, both).mean(axis=1)]
            )
        return cls(*np.array(found).swapaxes(0, 1))


def answers_by_topic(log: Log, topics: Topics) -> Ints:
    """By test and topic."""
    by_test = (topics.of_item[asked[asked >= 0]] for asked, _ in log.answers)
    return np.array([np.bincount(topic, minlength=topics.size) for topic in by_test])


def _first_asked(log: Log, topics: Topics) -> Ints:
    """By topic, its first test; or the number of tests, if it has had none."""
    is_asked = answers_by_topic(log, topics) > _UNSURE * (log.counts > 0).sum(axis=0)[:, None]
    return np.where(is_asked.any(axis=0), is_asked.argmax(axis=0), len(log.tests))


def _summarised(draws: Mapping[str, Floats], dims: tuple[str, ...], level: float) -> xr.Dataset:
    by_measure = np.stack(list(draws.values()), axis=-1)
    lower, upper = np.quantile(by_measure, [(1 - level) / 2, (1 + level) / 2], axis=0)
    ends = {"estimate": by_measure.mean(axis=0), "lower": lower, "upper": upper}
    variables = {name: ((*dims, "measure"), values) for name, values in ends.items()}
    return xr.Dataset(variables, {"measure": np.array(list(draws), object)})


def _readings(in_points: Mapping[str, Floats]) -> dict[str, Flags]:
    """By topic, whether it is `low`, `below_bank` and `slipping`. The points are by draw and topic."""

    def is_under(measure: str, points: float) -> Flags:
        draws = in_points[measure]
        return np.asarray((draws.mean(axis=0) <= -points) & ((draws < 0).mean(axis=0) >= _SURE))

    now = in_points["now"].mean(axis=0)
    stands_apart = (now[:, None] > now - _BELOW).sum(axis=1) == 1  # below every other topic
    below_bank = is_under("against_bank", _BEHIND)
    is_low = is_under("against_others", _BELOW) & (stands_apart | below_bank)
    return {
        "low": is_low | is_under("against_others", _FAR_BELOW),
        "below_bank": below_bank,
        "slipping": is_under("since_peak", _SLIPPED),
    }


def topic_tables(
    log: Log, topics: Topics, draws: TopicDraws, level: float, has_bank: bool = True
) -> dict[str, xr.Dataset]:
    """`topics` has the curves, from each topic's first test on. `topics_now` has where they end."""
    first = _first_asked(log, topics)
    tests = len(log.tests)
    has_started = (np.arange(tests)[:, None] >= first) * np.ones(draws.theta.shape, bool)
    theta, percent, of_bank = (np.where(has_started, values, np.nan) for values in draws)
    curves = _summarised({"theta": theta, "percent_correct": percent}, ("test", "group"), level)

    topic = np.arange(topics.size)
    now = percent[:, -1]
    others = (1 - np.eye(topics.size)) * topics.shares * (first < tests)
    with np.errstate(invalid="ignore"):  # a topic may be the only one that has started
        of_others = np.nan_to_num(now) @ others.T / others.sum(axis=1)
    peak = np.nan_to_num(percent.mean(axis=0), nan=-1).argmax(axis=0)
    in_points = {
        "now": now,
        "rise": now - percent[:, np.minimum(first, tests - 1), topic],
        "since_peak": now - percent[:, peak, topic],
        "against_others": now - of_others,
        "against_bank": now - of_bank[:, -1] if has_bank else now * np.nan,
    }
    standing = _summarised(in_points, ("group",), level)
    standing = standing.assign(
        {name: ("group", is_so) for name, is_so in _readings(in_points).items()}
    )
    labels = np.array([*log.tests, ""], object)
    standing["first_test"] = ("group", labels[first])
    standing["peak_test"] = ("group", labels[np.where(first < tests, peak, -1)])
    standing["answers"] = ("group", answers_by_topic(log, topics).sum(axis=0))
    names = {"group": np.array(topics.names, object)}
    return {
        "topics": curves.transpose("group", ...).assign_coords(names | {"test": log.test_labels}),
        "topics_now": standing.assign_coords(names),
    }


def as_one_table(tables: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """The `topic_tables` side by side, for a flat result. Each name starts with its table's."""
    renamed = []
    for prefix, table in tables.items():
        renamed.append(table.rename({name: f"{prefix}_{name}" for name in [*table, "measure"]}))
    return xr.merge(renamed)


def tables_in(result: Result) -> dict[str, xr.Dataset]:
    """The `topic_tables` of a track or a class summary; none if it has no topics."""
    if isinstance(result, xr.DataTree):
        return {name: result[name].to_dataset() for name in _TABLES if name in result.children}
    tables = {}
    rest = result
    for prefix in _TABLES if "topics_measure" in result.dims else ():
        names = [str(name) for name in rest.variables if str(name).startswith(f"{prefix}_")]
        tables[prefix] = rest[names].rename({name: name[len(prefix) + 1 :] for name in names})
        rest = rest.drop_vars(names)
    return tables


def topic_findings(log: Log, topics: Topics, groups: Iterable[str]) -> list[str]:
    """Which topics the gain rests on, if that is not all of them. `groups` are the items' own."""
    if (count := len(set(groups))) > MOST_TOPICS:
        return [
            f"The items have {count} groups, and only up to {MOST_TOPICS} get curves of their own."
        ]
    if not topics.names or len(log.tests) < 2:
        return []
    names = np.array(topics.names, object)
    first = _first_asked(log, topics)
    is_asked_late = answers_by_topic(log, topics)[-a_third_of(len(log.tests)) :].any(axis=0)
    is_spanned = (first == 0) & is_asked_late
    if is_spanned.all():
        return []

    def when(topic: int) -> str:
        if first[topic] == len(log.tests):
            return "not asked"
        return f"from test {log.tests[first[topic]]}" if first[topic] else "not asked late"

    others = listed(
        (f"{names[topic]} ({when(topic)})" for topic in np.flatnonzero(~is_spanned).tolist()), 20
    )
    rests = "No topic was asked from the first test to the end."
    if is_spanned.any():
        spanned = listed(names[is_spanned], 20)
        rests = f"The gain rests on what was asked from the first test to the end: {spanned}."
    return [
        f"{rests} The others count while they were asked, and are otherwise taken to have moved like "
        f"the rest: {others}."
    ]
