"""Run a design on simulees whose true theta is known."""

from typing import Unpack

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.design import DesignOptions, DesignSource, make_design
from ..adaptive.loop import Progress
from ..data.errors import InputError, check_level, check_number
from ..data.results import Result, settle_seed
from ..readers.banks.bank import BankSource, items_in_table, read_bank
from .run import Run
from .scenarios import SCENARIOS, ScenarioSource, make_scenarios
from .simulees import TrueItems

# A class that learns its items takes far longer to fit, so by default there are fewer simulees.
LEARNING_CLASS_SIZE = 80
LEARNING_STUDENTS = 320


def simulate(
    bank: BankSource,
    *,
    design: DesignSource = None,
    scenario: ScenarioSource = "classroom",
    students: int | None = None,
    class_size: int | None = None,
    absence: float = 0.0,
    consistency: float | None = None,
    practice: float | None = None,
    true_items: BankSource | TrueItems | None = None,
    learn_items: bool = False,
    seed: int | None = None,
    level: float = 0.9,
    keep_log: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DesignOptions],
) -> xr.Dataset:
    """Simulate a course of adaptive tests on students whose true theta is known.

    Args:
        bank: Anything that `read_bank` takes. "fci-standin" is synthetic.
        design: A design or its file.
        scenario: "classroom", "by-topic", "paper", or true paths: see docs/designs.md.
        students: Simulees in each scenario; by default 1,000.
        class_size: By default 200 under the hierarchical prior. Under any prior it adds hindsight.
        absence: The probability of missing a test. An absent simulee is judged by the forecast.
        consistency, practice: How far the simulees repeat their answer to an item, and how much theta
            it adds to have met it. By default 0.4 and 0.15 in "classroom" and "by-topic",
            and otherwise 0.
        true_items: Other items for the simulees to answer, while the test believes `bank`. Given a
            calibration, each class answers one of its posterior draws.
        learn_items: Take the bank as the truth, and let each class start without knowing it. Thetas are
            then on each class's own scale, and by default there are 320 simulees in classes of 80.
        seed: A seed gives the same result on any number of threads. By default it is fresh.
        level: The probability in the central intervals.
        keep_log: Whether to keep every answer.
        threads: By default one a core.
        progress: Called with the work done and the work in all.
        **options: Those of `make_design`, such as `prior`, `length`, `tests` and `max_exposure`.

    Returns:
        By scenario, student and test: `true_theta`, the EAP `theta` and `posterior_sd`. By scenario
        and test: the errors' `bias`, `sd` and `rmse`, the intervals' `coverage`, and the answers'
        `repeat_share`. `item_use` is the share of simulees who got each item, and `repeats` counts the
        pairs of student and item that met so many `times`. With `keep_log`, each item `asked` and its
        `response`, which are -1 and NaN where nothing was asked; `simulated_log` gives them as a table.
        With classes, the hierarchical model's smoothed `hindsight_theta` with its SD, RMSE and
        coverage, and each class's `gain` beside its `true_gain`. Those are of its followed students.
    """
    check_level(level)
    check_number("absence", absence, 0, 0.95)
    bank = read_bank(bank)
    seed = settle_seed(seed)
    chosen = make_design(design, **options)
    if learn_items:
        class_size = LEARNING_CLASS_SIZE if class_size is None else class_size
    tests_stated = design is not None or options.get("tests") is not None or np.ndim(chosen.length)
    if learn_items and students is None and isinstance(scenario, str) and scenario in SCENARIOS:
        students = LEARNING_STUDENTS
    scenarios = make_scenarios(scenario, students, chosen.tests if tests_stated else None, seed)
    scenarios = scenarios.with_habits(consistency, practice)
    run = Run(
        bank,
        chosen,
        scenarios,
        seed,
        class_size,
        absence,
        true_items=true_items,
        learn_items=learn_items,
        level=level,
        keep_log=keep_log,
    )
    run.advance(len(scenarios.students), threads, progress)
    return run.result()


def repeat_share(simulation: Result) -> float:
    """Of all a simulation's answers, the share that are repeats."""
    pairs = simulation["repeats"].to_numpy().sum(axis=0)  # by the times that they met
    answers = pairs @ np.arange(len(pairs))
    return float((answers - pairs[1:].sum()) / max(answers, 1))


def simulated_log(simulation: xr.Dataset) -> pd.DataFrame:
    """A simulation's answers as a log.

    Args:
        simulation: A result of `simulate` with `keep_log=True`.

    Returns:
        A table `student,test,position,item,response`, with a `class` if there were several.
    """
    if "asked" not in simulation:
        raise InputError("This simulation kept no answers. Run it with keep_log=True.")
    asked = simulation["asked"].transpose("scenario", "student", "test", "position")
    scenario, student, test, position = where = np.nonzero(asked.to_numpy() >= 0)
    ids = [str(name) for name in asked["student"].to_numpy()]
    names = asked["scenario"].to_numpy()
    if len(names) > 1:
        ids = [f"{name}/{student_id}" for name in names for student_id in ids]
    log = pd.DataFrame(
        {
            "student": pd.Categorical.from_codes(scenario * asked.sizes["student"] + student, ids),
            "test": asked["test"].to_numpy()[test],
            "position": position + 1,
            "item": pd.Categorical.from_codes(
                asked.to_numpy()[where], simulation["item"].to_numpy()
            ),
            "response": simulation["response"]
            .transpose(*asked.dims)
            .to_numpy()[where]
            .astype(np.int8),
        }
    )
    if "full_points" in simulation.coords:  # the bank takes points, and not its marks
        items = simulation["item"].coords.to_dataset().to_dataframe()
        worth = items["full_points"].to_numpy() / items_in_table(items).top_marks
        log["response"] = (log["response"] * worth[log["item"].cat.codes]).round(3)
    if "class" in simulation.dims and len(names) * simulation.sizes["class"] > 1:
        log["class"] = (
            scenario * simulation.sizes["class"] + simulation["in_class"].to_numpy()[student]
        )
    return log
