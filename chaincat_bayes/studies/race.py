"""Simulate many designs, and spend the most simulees on those that might be recommended."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.design import Design
from ..adaptive.loop import Progress
from ..adaptive.priors import Prior
from ..data.bank import Bank
from ..data.results import settings
from .run import Run
from .scenarios import SCENARIOS, ScenarioSource, make_scenarios
from .simulation import repeat_share, simulate
from .sweeps import average_rmse

_FIRST_SHARE = 0.1  # of the simulees, in the first round
_LATER_SHARE = 0.2  # of them, which each later round adds at least
_FEWEST_CLASSES = 2
_DOUBT = 2.0  # an unfinished design's RMSE may yet fall by so many standard errors

type Measures = dict[str, float]


def measures(run: xr.Dataset) -> Measures:
    """How a simulated course did. `rmse` is at the first and last tests, which pre-post has too.

    It is the prior's own best estimate once the course is over: in hindsight for `hierarchical`.
    """
    final = run
    if settings(run)["prior_has_hindsight"]:
        final = run.assign(theta=run["hindsight_theta"], coverage=run["hindsight_coverage"])
    ends = final.isel(test=[0, -1])
    error = average_rmse(ends)
    found = {
        "items": run["item_use"].sum(["test", "item"]).mean().round(2),
        "rmse": error["overall_rmse"],
        "rmse_se": error["overall_se"],
        "coverage": ends["coverage"].mean(),
        "rmse_as_of": run["rmse"].mean(),
        "coverage_as_of": run["coverage"].mean(),
        "gain_sd": run["gain_sd"].mean() if "gain" in run else np.nan,
    }
    return {name: float(value) for name, value in found.items()} | {
        "repeat_share": repeat_share(run)
    }


def first_round(students: int, class_size: int, scenario: ScenarioSource) -> int:
    """How many simulees it takes. A user's own paths need them all, as the first may be atypical."""
    if not (isinstance(scenario, str) and scenario in SCENARIOS):
        return students
    few = class_size * max(math.ceil(_FIRST_SHARE * students / class_size), _FEWEST_CLASSES)
    return few if 2 * few <= students else students


class Trial(NamedTuple):
    """The simulees that every design meets."""

    students: int
    class_size: int
    options: dict[str, Any]  # the rest of those of `simulate`

    @property
    def few(self) -> int:
        """The simulees of the first round. A few classes that learn their items could mislead."""
        if self.options["learn_items"]:
            return self.students
        return first_round(self.students, self.class_size, self.options["scenario"])

    def start(self, bank: Bank, design: Design) -> Run:
        """The run that `simulate` would make of all the simulees, with none of them done."""
        options = self.options
        assert not options["learn_items"]  # such designs meet all the simulees in the first round
        scenarios = make_scenarios(
            options["scenario"], self.students, design.tests, options["seed"]
        )
        scenarios = scenarios.with_habits(options["consistency"], options["practice"])
        return Run(bank, design, scenarios, options["seed"], self.class_size, options["absence"])

    def measured(self, run: Callable[..., xr.Dataset], prior: Prior, students: int) -> Measures:
        """A prior that needs no classes gets none. That is far quicker, but gives no `gain_sd`."""
        class_size = self.class_size if prior.couples_classmates else None
        found = measures(run(students=students, class_size=class_size, **self.options))
        return found | {"students": students}

    def with_gain_sd(self, run: Callable[..., xr.Dataset], found: Measures) -> Measures:
        """Add any `gain_sd` that is missing. It hardly varies from class to class, so a few will do."""
        if np.isfinite(found["gain_sd"]):
            return found
        in_classes = run(students=self.few, class_size=self.class_size, **self.options)
        return found | {"gain_sd": measures(in_classes)["gain_sd"]}


def _best(items: pd.Series, rmse: pd.Series, goal: float) -> int:
    """The design with the fewest items that reaches the goal, or else the nearest to it."""
    reaching = pd.DataFrame({"items": items, "rmse": rmse})[rmse <= goal]
    if reaching.empty:
        return int(rmse.idxmin())
    return int(reaching.sort_values(["items", "rmse"]).index[0])


def race(
    bank: Bank, designs: Sequence[Design], trial: Trial, goal: float, progress: Progress | None
) -> pd.DataFrame:
    """By design: its `measures`, and whether it is on the `frontier` and is `recommended`.

    A prior that couples classmates is slow to simulate, so its designs start with a few classes. Each
    design's RMSE is lowered by as much as the rest of the simulees might lower it. Whichever is then
    the best gets more of them. The race ends when the best has met them all.
    """
    runs = [partial(simulate, bank, design=design) for design in designs]

    def as_row(design: Design, found: Measures) -> Measures:
        if design.target_sd is None:  # the luck of absences must not make one design seem shorter
            found["items"] = round(sum(design.lengths) * (1 - trial.options["absence"]), 2)
        return found

    rows = []
    for run, design in zip(runs, designs, strict=True):
        students = trial.few if design.prior.couples_classmates else trial.students
        rows.append(as_row(design, trial.measured(run, design.prior, students)))
        if progress:
            progress(len(rows), len(designs))

    under_way: dict[int, Run] = {}
    while True:
        table = pd.DataFrame(rows)
        is_finished = table["students"] == trial.students
        # The simulees so far are a sample of them all, so the finite population correction applies.
        share_left = 1 - table["students"] / trial.students
        doubt = (_DOUBT * table["rmse_se"] * np.sqrt(share_left)).mask(is_finished, 0)
        best = _best(table["items"], table["rmse"] - doubt, goal)
        if is_finished[best]:
            break
        if best not in under_way:
            under_way[best] = trial.start(bank, designs[best])
        longer = under_way[best]
        # This run starts again from the first simulee, and goes past those that the design has met.
        a_round_more = longer.done + math.ceil(_LATER_SHARE * trial.students)
        longer.advance(max(a_round_more, int(rows[best]["students"]) + 1))
        rows[best] = as_row(designs[best], measures(longer.result()) | {"students": longer.done})

    rmse = table.sort_values(["items", "rmse"])["rmse"]
    is_frontier = rmse < rmse.cummin().shift(fill_value=np.inf)
    for place in rmse.index[is_frontier]:
        rows[place] = trial.with_gain_sd(runs[place], rows[place])
    return pd.DataFrame(rows).assign(frontier=is_frontier, recommended=table.index == best)
