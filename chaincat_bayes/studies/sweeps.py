"""Comparing designs: the pre-post baseline, average errors, and sweeps of settings."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import xarray as xr

from ..adaptive.design import DESIGN_OPTIONS, prior_option_names
from ..adaptive.loop import Progress
from ..adaptive.priors import Prior
from ..data.errors import InputError, check_count, listed
from ..data.log import MAX_TESTS
from ..data.results import provenance, settings, settle_seed
from ..readers.banks.bank import BankSource, read_bank
from .scenarios import ScenarioSource, make_scenarios
from .simulation import simulate

PAPER_SIGMAS = tuple(tenths / 10 for tenths in range(1, 11))


def pre_post(
    bank: BankSource,
    *,
    prior: str | Prior = "independent",
    scenario: ScenarioSource = "classroom",
    students: int | None = None,
    tests: int | None = None,
    length: int | None = None,
    seed: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """Simulate the usual practice: the whole bank, at the first and last of a course's tests.

    Args:
        bank, scenario, students, seed: As for `simulate`. The same seed gives the same simulees.
        prior: By default N(0, 1) both times.
        tests: How many tests the course would have had, which sets the scenario's paths.
        length: The items in each of the two tests. By default all.
        **options: The other options of `simulate`.

    Returns:
        What `simulate` does, for those two tests.
    """
    bank = read_bank(bank)
    seed = settle_seed(seed)
    if tests is not None:
        check_count("tests", tests, 2, MAX_TESTS)
    course = make_scenarios(scenario, students, tests, seed)
    ends = course._replace(paths=[paths[:, [0, -1]] for paths in course.paths])
    result = simulate(
        bank, prior=prior, scenario=ends, length=length or len(bank), seed=seed, **options
    )
    return result.assign_coords(test=[1, course.paths[0].shape[1]])


def average_rmse(simulation: xr.Dataset) -> xr.Dataset:
    """The paper's two averages of the error (arXiv:2410.18531, equations 5 and 6).

    Args:
        simulation: A result of `simulate`. Select tests first, to average only those.

    Returns:
        By scenario, `time_averaged_rmse`, the mean over tests of each test's RMSE; and
        `overall_rmse`, its mean over scenarios. `time_averaged_se` and `overall_se` are their Monte
        Carlo standard errors.
    """
    rmses = []
    influence = xr.Variable((), 0.0)  # a plain variable spares xarray's aligning of labels
    tests = simulation.sizes["test"]
    for test in range(tests):  # one at a time, as the whole may be large
        theta, truth = (
            simulation.variables[name].isel(test=test) for name in ("theta", "true_theta")
        )
        squared = (theta - truth) ** 2
        rmses.append(squared.mean("student") ** 0.5)
        # The delta method. A simulee's errors are correlated over tests, so the simulee is the unit.
        influence = influence + squared / (2 * rmses[-1] * tests)
    apart = influence - influence.mean("student")
    # Classmates share their curve's error, so the class is a better unit where there are enough.
    if simulation.sizes.get("class", 0) >= 20:
        by_student = xr.DataArray(apart, {"in_class": simulation.variables["in_class"]})
        apart = by_student.groupby("in_class").sum().rename(in_class="student").variable
    variance = (
        apart.var("student", ddof=1) * apart.sizes["student"] / influence.sizes["student"] ** 2
    )
    by_scenario = xr.Variable.concat(rmses, "test").mean("test")
    return xr.Dataset(
        {
            "time_averaged_rmse": by_scenario,
            "time_averaged_se": variance**0.5,
            "overall_rmse": by_scenario.mean(),
            "overall_se": variance.sum() ** 0.5 / variance.size,
        },
        simulation["theta"].isel(test=0, student=0, drop=True).coords,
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
    """Simulate every combination of some settings, on the same simulees and random numbers.

    Differences between the runs are therefore far more precise than each run alone.

    Args:
        bank: Anything that `read_bank` takes.
        over: The settings, as `{"sigma": [0.2, 0.3], "length": [5, 10]}`. By default it is the
            paper's sweep of sigma from 0.1 to 1.0.
        run: `simulate` or `pre_post`.
        seed, progress: As for `simulate`.
        **fixed: The other options of `run`.

    Returns:
        The runs' summaries and `average_rmse`, with a dimension for each name in `over`. It has no
        single simulees.
    """
    swept = {name: list(values) for name, values in (over or {"sigma": PAPER_SIGMAS}).items()}
    known = [*DESIGN_OPTIONS, *prior_option_names(fixed.get("prior"))]
    for name, values in swept.items():
        if name not in known or name in fixed:
            raise InputError(
                f"Cannot sweep {name}. Sweep any of {listed(known, 30)}, without also fixing it."
            )
        if not values or len(set(map(str, values))) < len(values):
            raise InputError(f"The values of {name} must be a list without repeats.")
    bank = read_bank(bank)
    seed = settle_seed(seed)
    done = []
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
