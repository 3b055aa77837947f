"""What a track learnt of the questions that were left blank, as a table and in words."""

import numpy as np
import xarray as xr

from ...data.log import Log
from ...data.results import evenly_spread, intervals_by_measure
from ...fitting.layout import Answered
from ...irt.blanks import LEFT_BLANK, OMITS_BY_TEST, OMITS_SHARED, Omissions
from ...irt.items import ItemModel
from ...irt.maths import Floats
from ...irt.repeats import Habits, earlier_meetings, given_history_and_blanks
from ...irt.topics import Offsets

MEASURES = ("omits_wrong", "omits_right", "would_be_wrong")
_MOST_TESTS_NAMED = 3
_DRAWS = 100  # about so many are enough for the table


def omissions_by_draw(draws: xr.Dataset) -> list[Omissions]:
    """One chain after another. There are none if no blank was learnt from."""
    if "omits_unknown" not in draws:
        return []
    tests = draws["test"].to_numpy()
    by_test = draws[list(OMITS_BY_TEST)].reindex(test_with_blanks=tests, fill_value=0)
    rates = [by_test[name].to_numpy().reshape(-1, len(tests)) for name in OMITS_BY_TEST]
    return list(map(Omissions, *rates, *(draws[name].to_numpy().ravel() for name in OMITS_SHARED)))


def typical_omissions(draws: xr.Dataset) -> Omissions | None:
    """At the posterior medians."""
    names = [name for name in ("test", *OMITS_BY_TEST, *OMITS_SHARED) if name in draws.variables]
    if "omits_unknown" not in names:
        return None
    return omissions_by_draw(draws[names].median(["chain", "draw"]))[0]


def typical_habits(draws: xr.Dataset) -> Habits:
    return Habits(**{name: float(draws[name].median()) for name in Habits._fields if name in draws})


def blank_shares(
    log: Log,
    items: ItemModel,
    theta: Floats,
    habits: Habits,
    omissions: Omissions,
    offsets: Offsets,
) -> Floats:
    """By test, each of the MEASURES over the whole class. `theta` is by student and test.

    They are the shares of the wrong and of the right answers that were left blank, and the share of the
    blanks that would have been wrong.
    """
    # A blank is a matter of an item's first step alone.
    answered = Answered.in_log(log)
    student, test, _ = where = np.nonzero((answered.asked >= 0) & (answered.asked == answered.item))
    item = answered.item[where]
    marks = answered.marks[where]
    earlier = earlier_meetings(student, item)
    helped = theta[student, test] + habits.practice * (earlier >= 0).any(axis=0)
    helped += offsets.at(student, test, item)
    chances = given_history_and_blanks(
        items.steps(item), helped, marks, student, test, earlier, habits.consistency, omissions
    )
    is_blank = marks == LEFT_BLANK
    blanks = np.bincount(test, is_blank, len(log.tests))
    wrong_blanks = np.bincount(test, is_blank * chances, len(log.tests))
    right = np.bincount(test, marks == 1, len(log.tests))
    wrong = log.counts.sum(axis=0) - right
    left_out = [wrong_blanks, blanks - wrong_blanks, wrong_blanks]
    out_of = [wrong + wrong_blanks, right + blanks - wrong_blanks, blanks]
    return np.asarray(np.divide(left_out, np.maximum(out_of, 1e-9)))


def blanks_table(
    log: Log, items: ItemModel, posterior: xr.Dataset, offsets: Offsets, level: float
) -> xr.Dataset | None:
    """By test that has blanks, and by measure: the `estimate` and its `lower` and `upper` ends."""
    by_draw = omissions_by_draw(posterior)
    if log.left_blank is None or not by_draw:
        return None
    thetas = posterior["theta"].to_numpy().reshape(len(by_draw), *log.counts.shape)
    habits = typical_habits(posterior)
    kept = evenly_spread(len(by_draw), _DRAWS)
    shares = [blank_shares(log, items, thetas[k], habits, by_draw[k], offsets) for k in kept]
    by_measure = dict(zip(MEASURES, np.swapaxes(shares, 0, 1), strict=True))
    table = intervals_by_measure(by_measure, ("test",), level).assign_coords(test=log.test_labels)
    blanks = (log.left_blank >= 0).sum(axis=(0, 2))
    share_blank = blanks / np.maximum(blanks + log.counts.sum(axis=0), 1)
    return table.assign(share_blank=("test", share_blank)).isel(test=blanks > 0)


def blank_findings(table: xr.Dataset | None) -> list[str]:
    """In sentences that stand beside the raw figures."""
    if table is None:
        return []
    wrong = table.sel(measure="would_be_wrong")
    most_first = np.argsort(-table["share_blank"].to_numpy(), kind="stable")
    named = [wrong.isel(test=place) for place in np.sort(most_first[:_MOST_TESTS_NAMED])]
    parts = [
        f"{float(row['share_blank']):.0%} of test {row['test'].item()}, of which "
        f"{float(row['estimate']):.0%} ({float(row['lower']):.0%} to {float(row['upper']):.0%}) "
        "would have been wrong"
        for row in named
    ]
    others = "; blanks.csv has the other tests" if len(most_first) > len(named) else ""
    return [
        f"Students left blank {'; and '.join(parts)}{others}. The model's figures rest on that. It is "
        "learnt from who left out which questions, and cannot be checked. To see how much it matters, "
        "run again with --blank wrong and with --blank skip."
    ]
