"""Which new items would help a bank most."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.design import Design, DesignOptions, DesignSource, make_design
from ..adaptive.feasibility import feasible
from ..adaptive.loop import Progress
from ..data.bank import RANGES, Bank
from ..data.errors import InputError, check_count, check_number
from ..data.results import as_dataset, provenance, settle_seed
from ..irt.items import Logistic
from ..readers.banks.bank import BankSource, read_bank
from .race import first_round, measures
from .run import DEFAULT_CLASS_SIZE, MAX_CLASS_SIZE
from .scenarios import MAX_SITTINGS, ScenarioSource
from .simulation import simulate

ANY_GROUP = "any"
_IDLE_SHARE = 0.005  # of the tests; an item in fewer is as good as unused
_MOST_TRIES = 4
_JUDGES = 2000  # simulees whose answers judge the candidates
_CHECKPOINTS_APART = 5  # additions. The last is a checkpoint too
_NOISY_CHECKPOINTS_APART = 10
_FEWEST_TO_SHARE = 5  # additions, whose change in the RMSE is then well above its noise
_LEAST_SAVING = 1e-12


def _best_by_group(
    bank: Bank,
    design: Design,
    run: xr.Dataset,
    a: float,
    c: float,
    idle: Sequence[tuple[str, float]] = (),
) -> dict[str, tuple[float, float]]:
    """For each group, the error variance that its best new item would save, and that item's b.

    A new item would replace the group's weakest in a test, as often as the design lets it. Items near
    the `idle` ones, which were tried and went unused, are passed over.
    """
    run = run.isel(student=slice(_JUDGES // run.sizes["scenario"] + 1))
    asked = run["asked"].to_numpy().reshape(-1, design.tests, run.sizes["position"])
    truth, theta, sd = (
        run[name].to_numpy().reshape(asked.shape[:2])
        for name in ("true_theta", "theta", "posterior_sd")
    )
    times = min(
        int(design.max_exposure or design.tests), -(-design.tests // (design.cool_down + 1))
    )
    low, high = np.quantile(truth, [0.02, 0.98])
    difficulties = np.unique(np.linspace(low, high, 41).round(1)) + 0.0  # which turns -0 into 0
    # An item is picked for its information at the estimate, and helps by that at the truth.
    old_items = bank.model[asked]
    old_at_truth = old_items.information(truth[..., None])
    old_at_estimate = old_items.information(theta[..., None])
    candidates = Logistic(a, difficulties[:, None, None], c)
    new_at_truth = candidates.information(truth)
    new_at_estimate = candidates.information(theta)
    # One more unit of information takes about this much from a student's squared error.
    weight = sd**2 * (sd**2 + (theta - truth) ** 2)
    found = {}
    for group in bank.group_names if design.balance else [ANY_GROUP]:
        within = (asked >= 0) & (np.array(bank.groups)[asked] == group if design.balance else True)
        weakest_at_truth = np.where(within, old_at_truth, np.inf).min(axis=-1)
        weakest_at_estimate = np.where(within, old_at_estimate, np.inf).min(axis=-1)
        is_picked = new_at_estimate > weakest_at_estimate
        savings = weight * np.maximum(new_at_truth - weakest_at_truth, 0) * is_picked
        total = np.sort(savings, axis=-1)[..., -times:].sum(axis=(1, 2))
        for b in (b for name, b in idle if name == group):
            total[abs(difficulties - b) < 0.25] = 0
        found[group] = (float(total.max()) / len(asked), float(difficulties[total.argmax()]))
    return found


def _with_item(bank: Bank, group: str, a: float, b: float, c: float) -> Bank:
    name = next(f"new {k}" for k in range(1, len(bank) + 2) if f"new {k}" not in bank.items)
    groups = (*bank.groups, group) if bank.groups else ()
    # It is a right-or-wrong item, so it has no gaps between thresholds.
    new = {"a": a, "b": b, "c": c, "top_mark": 1}
    longer = {key: np.append(old, new.get(key, 0)) for key, old in bank.model.parameters().items()}
    return Bank.from_model(
        (*bank.items, name), bank.model.with_parameters(longer), groups, bank.name
    )


@dataclass
class _Search:
    """Imagined items have the slope `a` and the asymptote `c`."""

    bank: Bank
    design: Design
    a: float
    c: float
    students: int  # the simulees at a checkpoint
    few: int  # and between checkpoints
    additions: int
    options: dict[str, Any]  # the rest of those of `simulate`
    idle: list[tuple[str, float]] = field(
        default_factory=list
    )  # the group and b of each unused try

    @property
    def _interpolates_firsts(self) -> bool:
        """Whether even the change that one item makes is taken as its share of several items'.

        Where classmates are coupled, a new item changes every student's later tests. Its simulated
        change is then noisy, and that share is the more accurate. Under other priors, simulating is.
        """
        is_noisy = self.design.prior.couples_classmates
        return is_noisy and self.few < self.students and self.additions >= _FEWEST_TO_SHARE

    def _is_checkpoint(self, added: int) -> bool:
        if self._interpolates_firsts:
            return added == self.additions or added % _NOISY_CHECKPOINTS_APART == 0
        return added in (1, self.additions) or added % _CHECKPOINTS_APART == 0

    def _run(self, bank: Bank, students: int) -> xr.Dataset:
        return simulate(bank, design=self.design, students=students, keep_log=True, **self.options)

    @cached_property
    def _with_no_new_item(self) -> xr.Dataset:
        return self._run(self.bank, self.students)

    def add_items(self, progress: Progress | None) -> pd.DataFrame:
        """By addition, from 0: the item, its expected `saving`, and the `measures` with it."""
        bank = self.bank
        latest = self._with_no_new_item
        steps = [{"new_group": "", "a": np.nan, "b": np.nan, "saving": 0.0} | measures(latest)]
        for added in range(1, self.additions + 1):
            students = self.students if self._is_checkpoint(added) else self.few
            for _try in range(_MOST_TRIES):
                best = _best_by_group(bank, self.design, latest, self.a, self.c, self.idle)
                group, (saving, b) = max(best.items(), key=lambda pair: pair[1])
                larger = _with_item(bank, group, self.a, b, self.c)
                tried = self._run(larger, students)
                if tried["item_use"].isel(item=-1).mean() >= _IDLE_SHARE:
                    break
                self.idle.append((group, b))
            latest = tried
            bank = larger
            measured = measures(latest) if students == self.students else {}
            steps.append({"new_group": group, "a": self.a, "b": b, "saving": saving} | measured)
            if progress:
                progress(added, self.additions)
        return _interpolated(pd.DataFrame(steps))

    def by_group(self, steps: pd.DataFrame) -> pd.DataFrame:
        """Each group's best first item, and the RMSE with it. The `steps` are those of `add_items`."""
        best = _best_by_group(self.bank, self.design, self._with_no_new_item, self.a, self.c)
        first_addition = (
            steps[1:2].query("simulated").set_index(["new_group", "b"])["rmse"].to_dict()
        )
        # Information is no guide if a promising item went unused, or if the additions hardly helped.
        fall = steps["rmse"].iloc[0] - steps["rmse"].iloc[-1]
        is_a_guide = not self.idle and fall > 2 * steps["rmse_se"].iloc[0]
        interpolates = self._interpolates_firsts and is_a_guide
        rows = {}
        for group, (saving, b) in best.items():
            if interpolates:
                rmse = np.interp(saving, _saved_so_far(steps), steps["rmse"])
            elif (group, b) in first_addition:
                rmse = first_addition[group, b]
            else:
                larger = _with_item(self.bank, group, self.a, b, self.c)
                rmse = measures(self._run(larger, self.students))["rmse"]
            rows[group] = {"first_a": self.a, "first_b": b, "first_rmse": rmse}
        table = pd.DataFrame.from_dict(rows, "index")
        return table.assign(first_simulated=not interpolates)


def _saved_so_far(steps: pd.DataFrame) -> pd.Series:
    return steps["saving"].clip(lower=_LEAST_SAVING).cumsum()


def _interpolated(steps: pd.DataFrame) -> pd.DataFrame:
    """Fill in the measures between checkpoints, in proportion to the items' expected savings."""
    figures = steps.drop(columns=["new_group", "a", "b", "saving"])
    filled = figures.set_index(_saved_so_far(steps)).interpolate("index").reset_index(drop=True)
    return steps.assign(**filled, simulated=steps["rmse"].notna())


def balanced_if_possible(bank: Bank, design: Design) -> Design:
    """The design with content balancing, under which each group has needs of its own."""
    try:
        return feasible(bank, replace(design, balance=True))
    except InputError:
        return design


def bank_gaps(
    bank: BankSource,
    *,
    design: DesignSource = None,
    additions: int = 10,
    discrimination: float | None = None,
    scenario: ScenarioSource = "classroom",
    students: int = 4000,
    class_size: int | None = None,
    consistency: float | None = None,
    practice: float | None = None,
    thorough: bool = False,
    seed: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DesignOptions],
) -> xr.Dataset:
    """Find the items that a bank lacks, by adding imagined right-or-wrong ones where each helps most.

    It is a greedy search, which simulates a few classes after each addition. All the simulees take the
    course only after some, as docs/designs.md says, and the other errors are interpolated by the items'
    information. The cap and the groups' shares stay as they began.

    Args:
        bank: Anything that `read_bank` takes.
        design: A design or its file. Without balancing, groups make no difference.
        additions: How many items to add.
        discrimination: The new items' `a`. By default it is the bank's highest, which its writers
            have shown that they can reach.
        thorough: Whether to interpolate nothing. That is always so on paths of your own, or with
            fewer than four classes.
        scenario, students, class_size, consistency, practice, seed, progress: As for `simulate`.
        **options: Those of `make_design`.

    Returns:
        By `added`, from 0: the item's `new_group`, `a` and `b`, the errors as `plan` defines
        them, and whether those were `simulated`. By `group`: the `first_a` and `first_b` of the one
        item that the group lacks most, the `first_rmse` with it, and whether that was
        `first_simulated`.
    """
    bank = read_bank(bank)
    bank.require_built_in("Adding imagined items")
    seed = settle_seed(seed)
    a = float(bank.a.max()) if discrimination is None else discrimination
    c = float(np.median(bank.c))
    check_count("additions", additions, 0, 500)
    check_count("students", students, 1, MAX_SITTINGS)
    if class_size is not None:
        check_count("class_size", class_size, 1, MAX_CLASS_SIZE)
    check_number("discrimination", a, *RANGES["a"])
    chosen = feasible(bank, make_design(design, **options))
    if chosen.balance and chosen.weights is None:
        chosen = replace(chosen, weights=dict(Counter(bank.groups)))

    of_runs: dict[str, Any] = {"scenario": scenario, "class_size": class_size, "seed": seed}
    of_runs |= {"consistency": consistency, "practice": practice}
    few = first_round(students, class_size or DEFAULT_CLASS_SIZE, scenario)
    few = students if thorough else few
    search = _Search(bank, chosen, a, c, students, few, additions, of_runs)
    steps = search.add_items(progress)
    by_addition = steps.drop(columns=["items", "saving"])
    result = as_dataset(by_addition, "added").merge(as_dataset(search.by_group(steps), "group"))
    kept = chosen.settings() | {"bank": bank.name, "synthetic_bank": bank.synthetic}
    return result.assign_attrs(provenance("gaps", kept, seed))
