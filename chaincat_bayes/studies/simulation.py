"""Run a design on simulees whose true theta is known."""

from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from ..adaptive.design import Design, DesignOptions, DesignSource, make_design
from ..adaptive.feasibility import feasible
from ..adaptive.grid import plain_weights
from ..adaptive.loop import Chain, Progress, chunks, in_threads, nothing_seen, plan_course
from ..data.bank import Bank
from ..data.errors import InputError, check_count, check_level, check_number
from ..data.log import Answers
from ..data.results import provenance, settle_seed
from ..kernels.compiling import Floats, Ints
from ..kernels.ranking import Items
from ..kernels.sitting import Simulees, sit
from ..kernels.streams import student_keys
from ..kernels.summaries import soft_steps
from ..kernels.tally import count_covered, count_uses
from ..readers.bank import BankSource, read_bank, read_item_draws
from .hindsight import Hindsight
from .scenarios import Scenarios, ScenarioSource, make_scenarios

DEFAULT_CLASS_SIZE = 200
MAX_LOGGED = 200_000_000


class TrueItems(NamedTuple):
    """The items that simulees answer, if they are not those that the test believes in."""

    items: Items  # whole banks, end to end
    bank_of: Ints  # (student,)


class _Totals(NamedTuple):
    """Sums over some simulees."""

    error: Floats  # (test,)
    squared_error: Floats  # (test,)
    covered: Floats  # (test,)
    uses: Ints  # (test, item)
    repeats: Ints  # (times,) student and item pairs that met so many times


class _Run:
    """The arrays that a simulation fills, a chunk at a time. Tests come before students in them."""

    def __init__(
        self,
        bank: Bank,
        design: Design,
        scenarios: Scenarios,
        class_size: int | None,
        seed: int,
        level: float,
        logged: bool,
    ) -> None:
        self.bank, self.design, self.scenarios, self.level = bank, design, scenarios, level
        self.calendar, self.grid, self.rules = plan_course(
            bank, design, len(scenarios.names) * len(scenarios.students)
        )
        self.roots = np.random.SeedSequence(seed).generate_state(len(scenarios.names), np.uint64)
        shape = (len(scenarios.names), design.tests, len(scenarios.students))
        self.true_theta, self.theta, self.sd = np.empty(shape), np.empty(shape), np.empty(shape)
        self.hindsight = Hindsight(shape, class_size) if class_size else None
        self.true_items = TrueItems(self.rules.items, np.zeros(shape[2], np.int64))
        self.absence = 0.0
        log_shape = (*shape, max(design.lengths) if logged else 0)
        if np.prod(log_shape) > MAX_LOGGED:
            raise InputError(f"--keep-log holds up to {MAX_LOGGED:,} answers. Lower --students.")
        self.log = Answers(np.full(log_shape, -1, np.int16), np.full(log_shape, -1, np.int8))

    def fill(self, job: tuple[int, slice]) -> _Totals:
        scenario, rows = job
        grid, rules, tests = self.grid, self.rules, self.design.tests
        students = rows.stop - rows.start
        keys = student_keys(self.roots[scenario], rows.start, rows.stop)
        truth, theta, sd = (a[scenario, :, rows] for a in (self.true_theta, self.theta, self.sd))
        truth[:] = self.scenarios.paths[scenario][rows].T
        covered, uses = np.zeros(tests), np.zeros((tests, len(self.bank)), np.int64)
        at_least = np.zeros(tests + 1, np.int64)  # pairs that have met so many times, or more
        class_size, given = self.hindsight.class_size if self.hindsight else 1, []
        bank_start = len(self.bank) * self.true_items.bank_of[rows]
        chain = Chain(self.design.prior, self.calendar, grid, students, class_size)
        seen, steps = nothing_seen(rules, students), soft_steps(grid.width)
        for test, length in enumerate(self.design.lengths):
            shape = (students, length)
            answers = Answers(np.empty(shape, np.int16), np.empty(shape, np.int8))
            belief = chain.forecast()
            simulees = Simulees(keys, truth[test], self.true_items.items, bank_start, self.absence)
            sit(grid, belief, rules, seen, simulees, test, answers)
            belief = chain.update(answers, belief)

            given.append(answers)
            theta[test] = belief.mean
            plain = belief._replace(weights=plain_weights(grid, belief))
            covered[test] = count_covered(grid, plain, steps, truth[test], self.level, sd[test])
            count_uses(answers.asked, seen.uses, uses[test], at_least)
            if self.log.asked.size:
                self.log.asked[scenario, test, rows, :length] = answers.asked
                self.log.right[scenario, test, rows, :length] = answers.right
        if self.hindsight:
            self.hindsight.fill(scenario, rows, chain.history, self.calendar, given)
        at_least[0] = seen.uses.size
        repeats = -np.diff(at_least, append=0)
        error = theta - truth
        return _Totals(
            error.sum(axis=1), np.einsum("ts,ts->t", error, error), covered, uses, repeats
        )

    def dataset(self, totals: _Totals) -> xr.Dataset:
        students = len(self.scenarios.students)
        bias, mean_square = totals.error / students, totals.squared_error / students
        each, by_test = ("scenario", "test", "student"), ("scenario", "test")
        result = xr.Dataset(
            {
                "true_theta": (each, self.true_theta),
                "theta": (each, self.theta),
                "posterior_sd": (each, self.sd),
                "bias": (by_test, bias),
                "sd": (by_test, np.sqrt(np.maximum(mean_square - bias**2, 0))),
                "rmse": (by_test, np.sqrt(mean_square)),
                "coverage": (by_test, totals.covered / students),
                "item_use": ((*by_test, "item"), totals.uses / students),
                "repeats": (("scenario", "times"), totals.repeats),
            },
            coords={
                "scenario": self.scenarios.names,
                "student": np.asarray(self.scenarios.students),
                "test": np.arange(1, self.design.tests + 1),
                "times": np.arange(self.design.tests + 1),
                **self.bank.coords(),
            },
        )
        if self.hindsight:
            result = result.merge(
                self.hindsight.dataset(result["true_theta"], self.level), compat="override"
            )
        if self.log.asked.size:
            result["asked"] = ((*each, "position"), self.log.asked)
            result["response"] = ((*each, "position"), self.log.right.astype(np.float32))
            result["response"] = result["response"].where(result["asked"] >= 0)
            result["position"] = np.arange(1, self.log.asked.shape[-1] + 1)
        return result.transpose("scenario", "student", "test", ...)


def _drawn_items(
    source: BankSource, bank: Bank, students: int, class_size: int, seed: int
) -> TrueItems:
    truth, draws = read_bank(source), read_item_draws(source)
    if truth.items != bank.items:
        raise InputError(f"The true items ({truth.name}) must be the bank's, in the same order.")
    a, b, c = truth.a[None], truth.b[None], truth.c[None]
    if draws is not None:
        a, b, c = (
            np.reshape(np.asarray(draws.get(x, 0 * draws["a"])), (-1, len(bank))) for x in "abc"
        )
    by_class = np.random.default_rng([seed, 2**32]).integers(
        len(a), size=-(-students // class_size)
    )
    return TrueItems(
        Items(a.flatten(), b.flatten(), c.flatten()), np.repeat(by_class, class_size)[:students]
    )


def simulate(
    bank: BankSource,
    *,
    design: DesignSource = None,
    scenario: ScenarioSource = "classroom",
    students: int | None = None,
    class_size: int | None = None,
    absence: float = 0.0,
    true_items: BankSource | TrueItems | None = None,
    seed: int | None = None,
    level: float = 0.9,
    keep_log: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DesignOptions],
) -> xr.Dataset:
    """Simulate a course of adaptive tests.

    `bank` is a table, a calibration, or `"fci-standin"`, which is synthetic. The design comes from
    the options in docs/designs.md, such as `prior`, `sigma`, `length`, `tests`, `balance` and
    `max_exposure`, laid over a `design` file if there is one. `scenario` is `"classroom"`,
    `"paper"`, or true paths; each has `students` simulees, by default 1,000. Each misses a test
    with the chance `absence`, and is then judged by the forecast. Given a calibration as
    `true_items`, each class answers a posterior draw of the items while the test believes `bank`.

    The result holds `true_theta`, `theta` and `posterior_sd` by scenario, student and test; the
    errors' `bias`, `sd` and `rmse` and the intervals' `coverage` by scenario and test; `item_use`,
    the share of simulees who got each item; and `repeats`, how many pairs of student and item met
    so many `times`. With `keep_log` it has each item `asked` and its `response`, which are -1 and
    NaN where nothing was asked; `simulated_log` gives them as a table.

    Under the hierarchical prior simulees sit in classes of `class_size`, by default 200. Then, or
    under any prior if `class_size` is given, the hierarchical model also looks back on all tests:
    `hindsight_theta` with its SD, RMSE and coverage, and each class's `gain` beside its `true_gain`.
    """
    check_level(level)
    check_number("absence", absence, 0, 0.95)
    bank, seed, chosen = read_bank(bank), settle_seed(seed), make_design(design, **options)
    tests_stated = design is not None or options.get("tests") is not None or np.ndim(chosen.length)
    scenarios = make_scenarios(scenario, students, chosen.tests if tests_stated else None, seed)
    chosen = feasible(bank, make_design(chosen, tests=scenarios.paths[0].shape[1]))
    if class_size is not None or chosen.prior.couples_classmates:
        check_count(
            "class_size", DEFAULT_CLASS_SIZE if class_size is None else class_size, 1, 100_000
        )
        class_size = min(class_size or DEFAULT_CLASS_SIZE, len(scenarios.students))
    run = _Run(bank, chosen, scenarios, class_size, seed, level, keep_log)
    run.absence = float(absence)
    if isinstance(true_items, TrueItems):
        run.true_items = true_items
    elif true_items is not None:
        run.true_items = _drawn_items(
            true_items, bank, len(scenarios.students), class_size or 1, seed
        )
    parts = chunks(len(scenarios.students), class_size or 1, run.grid)
    jobs = [(place, rows) for place in range(len(scenarios.names)) for rows in parts]
    done = in_threads(run.fill, jobs, threads, progress)
    by_scenario = (np.reshape(f, (-1, len(parts), *f[0].shape)) for f in zip(*done, strict=True))
    result = run.dataset(_Totals(*(field.sum(axis=1) for field in by_scenario)))
    settings = chosen.settings() | {"bank": bank.name, "synthetic_bank": bank.synthetic}
    return result.assign_attrs(
        provenance(
            "simulation",
            settings
            | {
                "level": level,
                "class_size": class_size,
                "absence": absence,
                "noisy_bank": true_items is not None,
            },
            seed,
        )
    )


def simulated_log(simulation: xr.Dataset) -> pd.DataFrame:
    """The answers of a simulation made with `keep_log`, as a log that `score` reads."""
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
    if "class" in simulation.dims and len(names) * simulation.sizes["class"] > 1:
        log["class"] = (
            scenario * simulation.sizes["class"] + simulation["in_class"].to_numpy()[student]
        )
    return log
