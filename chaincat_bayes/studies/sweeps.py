"""Comparing designs: the pre-post baseline, average errors, and sweeps of settings."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import xarray as xr

from ..adaptive.design import DesignOptions
from ..adaptive.loop import Progress
from ..data.errors import InputError, check_count, listed
from ..data.log import MAX_TESTS
from ..data.results import provenance, settings, settle_seed
from ..readers.bank import BankSource, read_bank
from .scenarios import ScenarioSource, make_scenarios
from .simulation import simulate

PAPER_SIGMAS = tuple(tenths / 10 for tenths in range(1, 11))


def pre_post(
    bank: BankSource,
    *,
    prior: Any = "independent",
    scenario: ScenarioSource = "classroom",
    students: int | None = None,
    tests: int | None = None,
    length: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """Simulate the usual practice: the whole bank, at the first and last of a course's `tests`.

    With the same seed these are the simulees of `simulate`, whose other options apply.
    """
    bank, seed = read_bank(bank), settle_seed(seed)
    if tests is not None:
        check_count("tests", tests, 2, MAX_TESTS)
    course = make_scenarios(scenario, students, tests, seed)
    ends = course._replace(paths=[paths[:, [0, -1]] for paths in course.paths])
    result = simulate(
        bank, prior=prior, scenario=ends, length=length or len(bank), seed=seed, **options
    )
    return result.assign_coords(test=[1, course.paths[0].shape[1]])


def average_rmse(simulation: xr.Dataset) -> xr.Dataset:
    """The paper's two averages, each with its Monte Carlo standard error.

    `time_averaged_rmse` is the mean over tests of each test's RMSE (its equation 5), and
    `overall_rmse` the mean of that over scenarios (6). Select tests first to average only those.
    """
    rmses, influence, tests = [], xr.DataArray(0.0), simulation.sizes["test"]
    for test in range(tests):  # one at a time, as the whole may be large
        theta, truth = (
            simulation[name].isel(test=test, drop=True) for name in ("theta", "true_theta")
        )
        squared = (theta - truth) ** 2
        rmses.append(squared.mean("student") ** 0.5)
        # The delta method. A simulee's errors are correlated over tests, so the simulee is the unit.
        influence = influence + squared / (2 * rmses[-1] * tests)
    apart = influence - influence.mean("student")
    # Classmates share their curve's error, so the class is a better unit where there are enough.
    if simulation.sizes.get("class", 0) >= 20:
        apart = apart.groupby("in_class").sum().rename(in_class="student")
    variance = (
        apart.var("student", ddof=1) * apart.sizes["student"] / influence.sizes["student"] ** 2
    )
    by_scenario = xr.concat(rmses, "test").mean("test")
    return xr.Dataset(
        {
            "time_averaged_rmse": by_scenario,
            "time_averaged_se": variance**0.5,
            "overall_rmse": by_scenario.mean(),
            "overall_se": variance.sum() ** 0.5 / variance.size,
        }
    )


def sweep(
    bank: BankSource,
    over: Mapping[str, Sequence[Any]] | None = None,
    *,
    run: Callable[..., xr.Dataset] = simulate,
    seed: int | None = None,
    progress: Progress | None = None,
    **fixed: Any,
) -> xr.Dataset:
    """Simulate every combination of some settings, by default sigma from 0.1 to 1.0.

    `over` is like `{"sigma": [0.2, 0.3], "length": [5, 10]}`, and its names become dimensions.
    `run` is `simulate` or `pre_post`, and gets the other options. All runs use the same simulees
    and random numbers, so their differences are far more precise than each alone. The result has
    their summaries and `average_rmse`, but no single simulees.
    """
    swept = {name: list(values) for name, values in (over or {"sigma": PAPER_SIGMAS}).items()}
    for name, values in swept.items():
        if name not in DesignOptions.__annotations__ or name in fixed:
            raise InputError(
                f"Cannot sweep {name}. Sweep any of {listed(DesignOptions.__annotations__, 20)}, "
                "without also fixing it."
            )
        if not values or len(set(map(str, values))) < len(values):
            raise InputError(f"The values of {name} must be a list without repeats.")
    bank, seed, done = read_bank(bank), settle_seed(seed), []
    combinations = list(itertools.product(*swept.values()))
    for chosen in combinations:
        options = dict(zip(swept, chosen, strict=True))
        if "max_exposure" in options and options["max_exposure"] is None:
            options["max_exposure"] = "none"  # or a `design`'s cap would run under that label
        result = run(bank, seed=seed, **fixed, **options)
        done.append(result.drop_dims("student").assign(average_rmse(result)))
        if progress:
            progress(len(done), len(combinations))
    for name, values in reversed(swept.items()):
        plain = all(isinstance(value, Real) for value in values)
        labels = xr.DataArray(values if plain else list(map(str, values)), dims=name, name=name)
        groups = itertools.batched(done, len(values))
        done = [xr.concat(list(group), labels, join="outer", coords="minimal") for group in groups]
    common = {name: value for name, value in settings(done[0]).items() if name not in swept}
    return (
        done[0].drop_attrs().assign_attrs(provenance("sweep", common | {"over": list(swept)}, seed))
    )
