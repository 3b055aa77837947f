"""Search designs for the shortest that is good enough."""

import itertools
import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.design import (
    DESIGN_OPTIONS,
    Design,
    DesignOptions,
    make_design,
    prior_option_names,
)
from ..adaptive.feasibility import feasible
from ..adaptive.loop import Progress
from ..adaptive.normal_priors import Independent
from ..adaptive.priors import Prior
from ..data.bank import Bank
from ..data.errors import InputError, check_count, check_number, listed
from ..data.results import as_dataset, as_json, provenance, settle_seed
from ..readers.banks.bank import BankSource, read_bank
from .race import Measures, Trial, race
from .run import DEFAULT_CLASS_SIZE, MAX_CLASS_SIZE
from .scenarios import MAX_SITTINGS, ScenarioSource, make_scenarios
from .simulation import LEARNING_CLASS_SIZE
from .sweeps import pre_post

MAX_DESIGNS = 5000
_SIZES = (4000, DEFAULT_CLASS_SIZE)  # the simulees, and those in a class
_LEARNING_SIZES = (2 * LEARNING_CLASS_SIZE, LEARNING_CLASS_SIZE)
_LEARNING = {"prior": "hierarchical", "balance": False}
_SEARCHED = {"length": (3, 5, 8, 10, 12, 15), "prior": ("hierarchical", "filtered", "chained")}


def _candidates(
    bank: Bank, over: Mapping[str, Sequence[Any]], fixed: dict[str, Any], tests: int
) -> list[Design]:
    of_priors = {"prior", *prior_option_names(fixed.get("prior"), *over.get("prior", ()))}
    known = {*DESIGN_OPTIONS, *of_priors}
    if unknown := [name for name in over if name not in known or name in fixed]:
        raise InputError(
            f"Cannot search over {listed(unknown)}: it is no design option, or is also fixed."
        )
    lengths = over.get("length", [fixed.get("length", 1)])
    usual: dict[str, Sequence[Any]] = {**_SEARCHED, "tests": sorted({3, 5, 7, 9, tests})}
    if any(np.ndim(length) for length in lengths):
        del usual["tests"]
    if of_priors & (fixed.keys() | over.keys()):
        del usual["prior"]
    axes = {name: values for name, values in usual.items() if name not in fixed} | dict(over)
    choices = [[{name: value} for value in values] for name, values in axes.items()]
    if not {"balance", "max_exposure"} & (axes.keys() | fixed.keys()):
        choices.append([{}, {"balance": bool(bank.groups), "max_exposure": "auto"}])
    if not 0 < np.prod([len(choice) for choice in choices]) <= MAX_DESIGNS:
        raise InputError(
            f"A search takes 1 to {MAX_DESIGNS:,} designs. Change the lists of values."
        )
    return [
        make_design(**fixed, **{name: value for part in parts for name, value in part.items()})
        for parts in itertools.product(*choices)
    ]


def plan(
    bank: BankSource,
    over: Mapping[str, Sequence[Any]] | None = None,
    *,
    target: float | None = None,
    scenario: ScenarioSource = "classroom",
    students: int | None = None,
    class_size: int | None = None,
    absence: float = 0.0,
    consistency: float | None = None,
    practice: float | None = None,
    learn_items: bool = False,
    seed: int | None = None,
    progress: Progress | None = None,
    **fixed: Any,
) -> xr.Dataset:
    """Simulate many designs on the same simulees, and recommend the one with the fewest items.

    It searches over `length`, `tests` and `prior`, each with and without balancing. All are capped,
    unless `max_exposure` says otherwise. A design that is unlikely to win stops after a few classes.

    Args:
        bank: Anything that `read_bank` takes.
        over: Other values to search over, or further options, as `{"length": [3, 5, 8]}`.
        target: The RMSE to reach. By default it is the best pre-post's.
        scenario, students, class_size, absence, consistency, practice, seed, progress: As for
            `simulate`. By default there are 4,000 simulees in classes of 200.
        learn_items: As for `simulate`. There are then by default 160 simulees in classes of 80, under
            the hierarchical prior and with no balancing. Pre-post has to learn the items too.
        **fixed: Options of `make_design` that all designs share.

    Returns:
        By `design`: its settings; its `items`; the `rmse` and `coverage` at the first and last tests,
        in hindsight for `hierarchical`; both `as_of` each test; `gain_sd`, which may be NaN off the
        frontier; `repeat_share`; how many `students` it met; `pre_post_rmse` under the same
        estimator; and whether it is on the `frontier` and is `recommended`. `recommended_design` gives
        the design itself.
    """
    if target is not None:
        check_number("target", target, 0.01, 10)
    bank = read_bank(bank)
    seed = settle_seed(seed)
    fixed = {name: value for name, value in fixed.items() if value is not None}
    usual_students, usual_size = _LEARNING_SIZES if learn_items else _SIZES
    students = usual_students if students is None else students
    class_size = usual_size if class_size is None else class_size
    if learn_items:
        fixed = {
            name: value for name, value in _LEARNING.items() if name not in (over or {})
        } | fixed
    course = make_scenarios(scenario, 1, None, seed).with_habits(consistency, practice)
    common: dict[str, Any] = {
        "scenario": scenario,
        "absence": absence,
        "consistency": consistency,
        "practice": practice,
        "learn_items": learn_items,
        "seed": seed,
    }
    check_count("students", students, 1, MAX_SITTINGS)
    check_count("class_size", class_size, 1, MAX_CLASS_SIZE)
    trial = Trial(students, class_size, common)
    designs = {}
    refused = []
    for candidate in _candidates(bank, over or {}, fixed, course.paths[0].shape[1]):
        try:
            make_scenarios(scenario, 1, candidate.tests, seed)
            design = feasible(bank, candidate, protect=True)
            designs[as_json(design.settings())] = design
        except InputError as error:
            refused.append(str(error))
    if not designs:
        raise InputError(f"None of the {len(refused)} designs can run. {refused[0]}")

    priors = {as_json(design.prior.settings()): design.prior for design in designs.values()}
    baselines = {text: _baseline(bank, prior, trial) for text, prior in priors.items()}
    of_pre_post = pd.DataFrame(
        [baselines[as_json(design.prior.settings())] for design in designs.values()]
    )
    goal = of_pre_post["pre_post_rmse"].min() if target is None else target
    raced = race(bank, list(designs.values()), trial, goal, progress)
    table = pd.concat([pd.DataFrame(map(_columns, designs.values())), raced, of_pre_post], axis=1)
    table["design_json"] = list(designs)
    for name in ("frontier", "recommended"):  # they go last
        table[name] = table.pop(name)
    table = table.sort_values(["items", "rmse"], ignore_index=True)
    table["items"] = pd.to_numeric(table["items"], downcast="integer")
    kept = {"target": goal, "target_is_pre_post": target is None, "pre_post_items": 2 * len(bank)}
    kept |= {
        "students": students,
        "class_size": class_size,
        "learn_items": learn_items,
        "scenarios": course.names,
        "absence": absence,
    }
    kept |= course.habit_settings()
    kept |= {"refused": len(refused), "bank": bank.name, "synthetic_bank": bank.synthetic}
    return as_dataset(table, "design").assign_attrs(provenance("plan", kept, seed))


def _columns(design: Design) -> dict[str, Any]:
    used = design.settings()
    return {
        "prior": design.prior.name,
        "length": ",".join(map(str, np.ravel(design.length))),
        "tests": design.tests,
        "balance": design.balance,
        "max_exposure": design.max_exposure or np.nan,
    } | {
        name: used[name]
        for name in ("sigma", "step", "cool_down", "selection", "best_of", "target_sd")
        if name in used
    }


def _baseline(bank: Bank, prior: Prior, trial: Trial) -> Measures:
    # A link that is tuned for a week is too tight for a whole course, so it may also be left out.
    rivals = [prior] if prior.couples_classmates else [prior, Independent()]
    runs = [partial(pre_post, bank, prior=rival) for rival in rivals]
    found = [trial.measured(run, prior, trial.students) for run in runs]
    best = int(np.argmin([each["rmse"] for each in found]))
    of_best = trial.with_gain_sd(runs[best], found[best])
    return {f"pre_post_{name}": of_best[name] for name in ("rmse", "rmse_se", "gain_sd")}


def recommended_design(result: xr.Dataset, **options: Unpack[DesignOptions]) -> Design:
    """The design that a plan recommends.

    Args:
        result: A result of `plan`.
        **options: Options to lay over it. A plan records a prior or a selection rule of your own
            only by name, so give that again here.

    Returns:
        A design, which `simulate` and a course take as `design=`.
    """
    stored = json.loads(result["design_json"][result["recommended"]].item())
    stored.setdefault("max_exposure", "none")  # plans of 0.1.0 stored nothing for no cap
    if options.get("prior") not in (None, stored["prior"]):
        stored = {name: value for name, value in stored.items() if name in DESIGN_OPTIONS}
    return make_design(**stored | options)
