"""Take simulees through a course, and gather what came of it."""

import itertools
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from ..adaptive.design import Design
from ..adaptive.feasibility import feasible
from ..adaptive.grid import plain_weights
from ..adaptive.hierarchical import Hierarchical
from ..adaptive.loop import Progress, chunks, in_threads, plan_course
from ..adaptive.selector import Selector
from ..data.bank import Bank
from ..data.errors import InputError, check_count
from ..data.log import Answers
from ..data.results import provenance
from ..fitting.learning.joint import FEWEST_FOR_A_SCALE
from ..irt.maths import Floats, Ints
from ..kernels.loop.streams import student_keys
from ..kernels.loop.tally import count_covered, count_uses
from ..kernels.summaries import sine_integrals
from ..readers.banks.bank import BankSource
from .hindsight import Hindsight
from .scenarios import Scenarios
from .simulees import SimulatedClasses, TrueItems, drawn_items

DEFAULT_CLASS_SIZE = 200
MAX_CLASS_SIZE = 100_000
MAX_LOGGED = 200_000_000


class _Totals(NamedTuple):
    """Sums over some simulees."""

    error: Floats  # (test,)
    squared_error: Floats  # (test,)
    covered: Floats  # (test,)
    uses: Ints  # (test, item)
    first_meetings: Ints  # (test,)
    repeats: Ints  # (times,) student and item pairs that met so many times


def on_own_scale(theta: Floats) -> Floats:
    """One class's thetas by test and student, where they had a mean of 0 and an SD of 1 at first."""
    if not np.ptp(theta[0]):
        raise InputError("--learn-items needs classes whose students differ at the first test.")
    return np.asarray((theta - theta[0].mean()) / theta[0].std())


def _to_learn(bank: Bank, design: Design, students: int, class_size: int) -> Bank:
    """The same items, with nothing known of them."""
    if not isinstance(design.prior, Hierarchical):
        raise InputError("--learn-items needs the hierarchical prior. Leave out --prior.")
    if min(class_size, students % class_size or class_size) < FEWEST_FOR_A_SCALE:
        raise InputError(
            f"--learn-items needs {FEWEST_FOR_A_SCALE} students or more in each class, the last "
            "included. Change --students or --class-size."
        )
    return Bank.unknown(bank.items, bank.groups, bank.name)


class Run:
    """A simulation under way. `simulate` describes its arguments.

    It fills its arrays a chunk of students at a time. Tests come before students in them.

    Attributes:
        done: How many of each scenario's simulees have taken the course.
    """

    def __init__(
        self,
        bank: Bank,
        design: Design,
        scenarios: Scenarios,
        seed: int,
        class_size: int | None,
        absence: float,
        *,
        true_items: BankSource | TrueItems | None = None,
        learn_items: bool = False,
        level: float = 0.9,
        keep_log: bool = False,
    ) -> None:
        students = len(scenarios.students)
        design = feasible(bank, replace(design, tests=scenarios.paths[0].shape[1]))
        if class_size is None and design.prior.couples_classmates:
            class_size = DEFAULT_CLASS_SIZE
        if class_size is not None:
            check_count("class_size", class_size, 1, MAX_CLASS_SIZE)
            class_size = min(class_size, students)
        settings = design.settings() | {
            "bank": bank.name,
            "synthetic_bank": bank.synthetic,
            "level": level,
            "class_size": class_size,
            "absence": absence,
            **scenarios.habit_settings(),
            "learn_items": learn_items,
            "noisy_bank": true_items is not None,
            "prior_has_hindsight": isinstance(design.prior, Hierarchical),
        }
        self.attrs = provenance("simulation", settings, seed)
        self.item_coords = bank.coords()
        self.design = design
        self.scenarios = scenarios
        self.level = level
        self.absence = absence
        self.class_size = class_size or 1

        if true_items is None:
            true_items = TrueItems(bank.model, np.zeros(students, np.int64))
        elif not isinstance(true_items, TrueItems):
            true_items = drawn_items(true_items, bank, students, self.class_size, seed)
        self.true_items = true_items
        self.bank = _to_learn(bank, design, students, self.class_size) if learn_items else bank
        self.calendar, self.grid = plan_course(self.bank, design)
        self.selector = Selector(self.bank, design, self.grid, len(scenarios.names) * students)
        if self.bank.to_learn:
            self.selector = self.selector.exploring(self.bank.model)
        self.roots = np.random.SeedSequence(seed).generate_state(len(scenarios.names), np.uint64)

        shape = (len(scenarios.names), design.tests, students)
        self.true_theta = np.empty(shape)
        self.theta = np.empty(shape)
        self.sd = np.empty(shape)
        self.hindsight = Hindsight(design.prior, shape, class_size) if class_size else None
        log_shape = (*shape, max(design.lengths) if keep_log else 0)
        if np.prod(log_shape) > MAX_LOGGED:
            raise InputError(f"--keep-log holds up to {MAX_LOGGED:,} answers. Lower --students.")
        self.log = Answers(np.full(log_shape, -1, np.int16), np.full(log_shape, -1, np.int8))
        self.totals: list[list[_Totals]] = [[] for _ in scenarios.names]  # by scenario and chunk
        self.done = 0

    def _chunks(self) -> list[slice]:
        students = len(self.scenarios.students)
        size = self.class_size
        if self.bank.to_learn:  # each class has its own items
            return [slice(start, min(start + size, students)) for start in range(0, students, size)]
        return chunks(students, size, self.grid, self.design.lengths)

    def advance(
        self, students: int, threads: int | None = None, progress: Progress | None = None
    ) -> None:
        """Go on until so many simulees are `done`, or a few more.

        The chunks are the same wherever it stops, and so the result is too.
        """
        parts = [rows for rows in self._chunks() if self.done <= rows.start < students]
        jobs = list(itertools.product(range(len(self.scenarios.names)), parts))
        with threadpool_limits(1) if self.bank.to_learn else nullcontext():
            found = in_threads(self._fill, jobs, threads, progress)
        for (scenario, rows), totals in zip(jobs, found, strict=True):
            self.totals[scenario].append(totals)
            self.done = rows.stop

    def _fill(self, job: tuple[int, slice]) -> _Totals:
        """Take some of a scenario's classes through the course."""
        scenario, rows = job
        tests = self.design.tests
        truth = self.true_theta[scenario, :, rows]
        truth[:] = self.scenarios.paths[scenario][rows].T
        on_banks_scale = truth.copy()
        if self.bank.to_learn:
            truth[:] = on_own_scale(truth)
        theta = self.theta[scenario, :, rows]
        sd = self.sd[scenario, :, rows]
        keys = student_keys(self.roots[scenario], rows.start, rows.stop)
        items = TrueItems(self.true_items.model, self.true_items.bank_start[rows])
        habits = self.scenarios.habits[scenario]
        simulees = SimulatedClasses(self.selector, keys, items, habits, self.absence)
        ahead = self.scenarios.ahead(scenario, self.bank)
        forecaster = self.design.prior.start(self.calendar, self.grid, len(keys), self.class_size)

        given = []
        covered = np.zeros(tests)
        uses = np.zeros((tests, len(self.bank)), np.int64)
        met_so_far = np.zeros(tests, np.int64)  # pairs of student and item
        at_least = np.zeros(tests + 1, np.int64)  # pairs that have met so many times, or more
        at_least[0] = simulees.exposure.uses.size
        for test, length in enumerate(self.design.lengths):
            belief = forecaster.forecast()
            answers = simulees.sit(
                forecaster, belief, on_banks_scale[test], ahead[test], test, length
            )
            belief = forecaster.update(answers, belief)

            given.append(answers)
            theta[test] = belief.mean
            grid = forecaster.grid
            integrals = sine_integrals(grid.width)
            plain = belief._replace(weights=plain_weights(grid, belief))
            covered[test] = count_covered(grid, plain, integrals, truth[test], self.level, sd[test])
            count_uses(answers.asked, simulees.exposure.uses, uses[test], at_least)
            met_so_far[test] = at_least[1]
            if self.log.asked.size:
                self.log.asked[scenario, test, rows, :length] = answers.asked
                self.log.right[scenario, test, rows, :length] = answers.right
        if self.hindsight:
            self.hindsight.fill(scenario, rows, forecaster, self.calendar, given, truth)
        error = theta - truth
        return _Totals(
            error=error.sum(axis=1),
            squared_error=np.einsum("ts,ts->t", error, error),
            covered=covered,
            uses=uses,
            first_meetings=np.diff(met_so_far, prepend=0),
            repeats=-np.diff(at_least, append=0),
        )

    def result(self) -> xr.Dataset:
        """That of `simulate`, for the simulees who are `done`."""
        students = self.done
        by_scenario = [
            [np.sum(by_chunk, axis=0) for by_chunk in zip(*of_chunks, strict=True)]
            for of_chunks in self.totals
        ]
        totals = _Totals(*map(np.array, zip(*by_scenario, strict=True)))
        bias = totals.error / students
        mean_square = totals.squared_error / students
        answers = totals.uses.sum(axis=-1)
        each = ("scenario", "test", "student")
        by_test = ("scenario", "test")
        result = xr.Dataset(
            {
                "true_theta": (each, self.true_theta[..., :students]),
                "theta": (each, self.theta[..., :students]),
                "posterior_sd": (each, self.sd[..., :students]),
                "bias": (by_test, bias),
                "sd": (by_test, np.sqrt(np.maximum(mean_square - bias**2, 0))),
                "rmse": (by_test, np.sqrt(mean_square)),
                "coverage": (by_test, totals.covered / students),
                "repeat_share": (
                    by_test,
                    (answers - totals.first_meetings) / np.maximum(answers, 1),
                ),
                "item_use": ((*by_test, "item"), totals.uses / students),
                "repeats": (("scenario", "times"), totals.repeats),
            },
            coords={
                "scenario": self.scenarios.names,
                "student": np.asarray(self.scenarios.students[:students]),
                "test": np.arange(1, self.design.tests + 1),
                "times": np.arange(self.design.tests + 1),
            },
        )
        if self.hindsight:
            result = result.merge(
                self.hindsight.dataset(result["true_theta"], self.level), compat="override"
            )
        if self.log.asked.size:
            asked, right = (values[:, :, :students] for values in self.log)
            result["asked"] = ((*each, "position"), asked)
            result["response"] = ((*each, "position"), right.astype(np.float32))
            result["response"] = result["response"].where(result["asked"] >= 0)
            result["position"] = np.arange(1, asked.shape[-1] + 1)
        result = result.transpose("scenario", "student", "test", ...)
        return result.assign_coords(self.item_coords).assign_attrs(self.attrs)
