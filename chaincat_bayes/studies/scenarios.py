"""True paths of theta for simulees to follow."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from ..data.bank import Bank
from ..data.errors import InputError, check_count, check_number, listed
from ..irt.maths import Floats, Ints
from ..irt.repeats import Habits
from ..irt.topics import MOST_TOPICS, Topics
from ..readers.logs.schedule import order_tests
from ..readers.marking.long_form import numbered, numbered_students
from ..readers.tables.table import HEADINGS, Source, read_table

DEFAULT_STUDENTS = 1000
MAX_SITTINGS = 200_000_000
MAX_THETA = 30
_MEAN_GAIN = 0.8
CLASSROOM_HABITS = Habits(consistency=0.4, practice=0.15)  # assumptions, for by-topic too

type Paths = Callable[[np.random.Generator, int, int], Floats]  # gives (student, test)
type ScenarioSource = (
    Source | Paths | ArrayLike | Scenarios | Sequence[ScenarioSource] | Mapping[str, ScenarioSource]
)


def classroom(random: np.random.Generator, students: int, tests: int) -> Floats:
    """A class as varied as real ones. Half gain steadily, and half in one step at a later test."""
    # Each stream gives one row a student, so adding students leaves the first ones as they were.
    for_sizes, for_shapes = random.spawn(2)
    start, gain = (for_sizes.standard_normal((students, 2)) * [0.9, 0.4] + [-0.4, _MEAN_GAIN]).T
    # A shape is the share of the gain that has been made by each test.
    sudden = np.triu(np.ones((tests, tests)))[1:]
    steady = np.tile(np.linspace(0, 1, tests), (max(tests - 1, 1), 1))
    shapes = np.vstack([steady, sudden])
    chosen = (for_shapes.random(students) * len(shapes)).astype(np.intp)
    paths = shapes.T[:, chosen]
    paths *= gain
    paths += start
    return np.asarray(paths.T)


def by_topic(random: np.random.Generator, students: int, tests: int) -> Floats:
    """The starts and gains of `classroom`, all made steadily. `Scenarios.ahead` has the topics."""
    start, end = classroom(random, students, 2).T
    return np.asarray(start[:, None] + np.outer(end - start, np.linspace(0, 1, tests)))


def _progression(shape: str, first: float, last: float) -> tuple[str, Paths]:
    def paths(random: np.random.Generator, students: int, tests: int) -> Floats:
        # The paper does not place its step; between tests 4 and 5 of 9 reproduces its figures.
        stepped = np.arange(tests) >= max(tests // 2, 1)
        done = stepped if shape == "step" else np.linspace(0, 1, tests)
        return np.broadcast_to(first + (last - first) * done, (students, tests))

    return (f"constant {first:g}" if first == last else f"{shape} {first:g} to {last:g}"), paths


_RISES = [
    *[("linear", first, first + 1) for first in (0, -0.5, -1)],
    *[("step", first, first + 0.5) for first in (0, -0.5)],
]
_PAPER = dict(_progression(*path) for path in [("", 0, 0), ("", 1, 1), *_RISES])
_MIRRORS = dict(
    _progression(shape, 0 - first, 0 - last)
    for shape, first, last in [("", 0, 0), ("", 1, 1), *_RISES]
)
SCENARIOS: dict[str, dict[str, Paths]] = {
    "classroom": {"classroom": classroom},
    "by-topic": {"by-topic": by_topic},
    "paper": _PAPER,
    "paper-falling": _MIRRORS,
}
_SINGLE = {name: paths for family in SCENARIOS.values() for name, paths in family.items()}


class Scenarios(NamedTuple):
    names: list[str]
    students: Ints | NDArray[np.object_]  # their ids
    paths: list[Floats]  # one (student, test) array a scenario
    habits: list[Habits]
    taught_by_topic: Collection[str] = ()  # some of the names

    def ahead(self, scenario: int, bank: Bank) -> Floats:
        """By test and item, what its topic truly adds to theta. Its mean over the items is 0.

        Topics are taught in the bank's order, each for a share of the course that is its share of the
        items. A topic makes the class's whole mean gain while it is taught.
        """
        tests = self.paths[scenario].shape[1]
        if self.names[scenario] not in self.taught_by_topic:
            return np.zeros((tests, len(bank)))
        topics = Topics.of(bank.groups, len(bank))
        if not topics.names:
            raise InputError(
                f"The scenario by-topic needs a bank with 2 to {MOST_TOPICS} content groups. Add a "
                f"column `group` to {bank.name}."
            )
        progress = np.linspace(0, 1, tests)[:, None]
        begins = np.cumsum(topics.shares) - topics.shares
        taught = np.clip((progress - begins) / topics.shares, 0, 1)
        return np.ascontiguousarray(_MEAN_GAIN * (taught - progress)[:, topics.of_item])

    def habit_settings(self) -> dict[str, list[float]]:
        """`consistency` and `practice` by scenario, as a result records them."""
        return {name: [getattr(habits, name) for habits in self.habits] for name in Habits._fields}

    def with_habits(self, consistency: float | None, practice: float | None) -> "Scenarios":
        """None leaves each scenario's own."""
        given = {}
        if consistency is not None:
            check_number("consistency", consistency, 0, 1)
            given["consistency"] = float(consistency)
        if practice is not None:
            check_number("practice", practice, -3, 3)
            given["practice"] = float(practice)
        return self._replace(habits=[habits._replace(**given) for habits in self.habits])


def make_scenarios(
    source: ScenarioSource, students: int | None, tests: int | None, seed: int
) -> Scenarios:
    """Paths by name, from a table or array, or from a function; or several in a list or dict.

    Given paths set the number of tests and students; they are cycled if more students are asked.
    """
    if isinstance(source, Scenarios):
        return source
    parts = _parts(source)
    given = {name: part for name, part in parts.items() if isinstance(part, pd.DataFrame)}
    first = next(iter(given.values()), pd.DataFrame(np.zeros((DEFAULT_STUDENTS, 9))))
    count = len(first) if students is None else students
    tests = tests or first.shape[1]
    check_count("students", count, 1, MAX_SITTINGS // (tests * len(parts)))
    paths = []
    for place, (name, part) in enumerate(parts.items()):
        if name in given:
            path = given[name].to_numpy(float)[np.arange(count) % len(given[name])]
        else:
            path = np.asarray(part(np.random.default_rng([seed, place]), count, tests), float)
        if path.shape != (count, tests):
            raise InputError(
                f"Scenario {name} has {path.shape[-1]} tests, and the design {tests}. Make them agree."
            )
        if not -MAX_THETA <= path.min() <= path.max() <= MAX_THETA:
            raise InputError(
                f"Scenario {name}: every theta must be a number within {MAX_THETA} of 0."
            )
        paths.append(path)
    named = len(given) == 1 and count == len(first) and not isinstance(first.index, pd.RangeIndex)
    ids = first.index.to_numpy() if named else np.arange(1, count + 1)
    taught_by_topic = [name for name, part in parts.items() if part is by_topic]
    habits = [
        CLASSROOM_HABITS if part is classroom or part is by_topic else Habits()
        for part in parts.values()
    ]
    return Scenarios(list(parts), ids, paths, habits, taught_by_topic)


def _parts(source: ScenarioSource, name: str = "custom") -> Mapping[str, Paths | pd.DataFrame]:
    if isinstance(source, Mapping):
        found = {str(key): _parts(value) for key, value in source.items()}
        return {
            key if len(parts) == 1 else inner: part
            for key, parts in found.items()
            for inner, part in parts.items()
        }
    if isinstance(source, str) and source in SCENARIOS:
        return SCENARIOS[source]
    if isinstance(source, str) and source in _SINGLE:
        return {source: _SINGLE[source]}
    if isinstance(source, str | os.PathLike):
        if not Path(source).suffix and not Path(source).exists():
            raise InputError(
                f"--scenario {source} is no file, and none of {listed(SCENARIOS | _SINGLE, 20)}."
            )
        return {Path(source).stem: _read_paths(source)}
    if isinstance(source, Sequence) and source and all(isinstance(s, str | Path) for s in source):
        return {key: part for entry in source for key, part in _parts(entry).items()}
    if callable(source):
        return {getattr(source, "__name__", name): source}
    if isinstance(source, pd.DataFrame):
        return {name: _read_paths(source)}
    if isinstance(source, xr.DataArray) and set(source.dims) == {"student", "test"}:
        return {name: source.transpose("student", "test").to_pandas()}
    array = np.asarray(source, float)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError("A scenario's array is one path, or has the dimensions student and test.")
    return {name: pd.DataFrame(np.atleast_2d(array))}


def _read_paths(source: Source) -> pd.DataFrame:
    table = read_table(source, "scenario", [*HEADINGS["student"], *HEADINGS["test"], "theta"])
    student_of, students = numbered_students(table, table.require("student"))
    test_of, tests = numbered(table, table.require("test"))
    order, _ = order_tests(table, table.require("test"), test_of, tests)
    if (again := pd.Index(student_of * len(tests) + test_of).duplicated()).any():
        raise table.error(f"a student and test come again in {table.rows(again)}. Keep one row.")
    if len(student_of) < len(students) * len(tests):
        short = students[np.bincount(student_of).argmin()]
        raise table.error(f"student {short} lacks a theta for some tests. Give one for every test.")
    paths = np.empty((len(students), len(tests)))
    paths[student_of, test_of] = table.numbers(table.require("theta"))
    return pd.DataFrame(paths[:, order], index=pd.Index(students, dtype=object))
