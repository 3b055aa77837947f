"""A course's design: its prior, its tests, and the rules for choosing their items."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict

import numpy as np

from ..data.errors import InputError, check_choice, check_count, check_number, flag, listed
from ..data.files import FilePath, readable
from ..data.log import MAX_TESTS
from ..kernels.selection import RULES
from .hierarchical import Hierarchical
from .priors import Chained, Filtered, Independent, Prior

PRIORS: dict[str, Any] = {
    prior.name: prior for prior in (Independent, Chained, Filtered, Hierarchical)
}
DEFAULT_PRIOR = "hierarchical"

type DesignSource = Design | str | os.PathLike[str] | None


class PriorOptions(TypedDict, total=False):
    prior: str | Prior[Any] | None
    sigma: float | None
    first_sigma: float | None
    step: float | None
    mean: float | None
    mean_sd: float | None
    drift_sd: float | None
    spread_prior: Sequence[float] | None
    step_prior: Sequence[float] | None
    wiggle_prior: Sequence[float] | None


class DesignOptions(PriorOptions, total=False):
    length: int | Sequence[int] | None
    tests: int | None
    max_exposure: int | Literal["auto", "none"] | None
    balance: bool | None
    weights: Mapping[str, float] | None
    cool_down: int | None
    selection: str | None
    best_of: int | None
    target_sd: float | None
    min_length: int | None


def make_prior(prior: str | Prior[Any] | None = None, **options: Any) -> Prior[Any]:
    """A prior from its name and options. An option that it would not use is refused."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(prior, Prior):
        return make_prior(**prior.settings() | given) if given else prior
    name = DEFAULT_PRIOR if prior is None else prior
    check_choice("prior", name, PRIORS)
    uses = {key: [option.name for option in fields(kind)] for key, kind in PRIORS.items()}
    for option in given:
        if option not in uses[name]:
            others = [f"--prior {key}" for key in uses if option in uses[key]]
            raise InputError(
                f"The {name} prior does not use {flag(option)}. Leave it out"
                + (f", or choose {' or '.join(others)}." if others else ".")
            )
    return PRIORS[name](**given)


@dataclass(frozen=True)
class Design:
    prior: Prior[Any] = field(default_factory=make_prior)
    length: int | Sequence[int] = 5  # or one for each test; the greatest, given a `target_sd`
    tests: int = 9
    max_exposure: int | Literal["auto"] | None = None  # times that one student may meet one item
    balance: bool = False
    weights: Mapping[str, float] | None = None  # of the content groups; by default their sizes
    cool_down: int = 0  # tests that must pass before an item comes again
    selection: str = RULES[0]
    best_of: int = 1  # pick at random among this many of the best items
    target_sd: float | None = None  # stop a test at this posterior SD
    min_length: int | None = None  # but not before this many items; by default 3

    def __post_init__(self) -> None:
        check_count("tests", self.tests, 1, MAX_TESTS)
        if len(self.lengths) != self.tests:
            raise InputError(
                f"--length lists {len(self.lengths)} tests, but --tests is {self.tests}."
            )
        for length in self.lengths:
            check_count("length", length, 1, 10_000)
        check_count("cool_down", self.cool_down, 0, MAX_TESTS)
        check_choice("selection", self.selection, RULES)
        check_count("best_of", self.best_of, 1, 10_000)
        if self.target_sd is not None:
            check_number("target_sd", self.target_sd, 0.01, 10)
        if self.min_length is not None:
            check_count("min_length", self.min_length, 1, max(self.lengths))
            if self.target_sd is None:
                raise InputError("--min-length is for stopping on precision. Add --target-sd.")
        if self.max_exposure not in (None, "auto"):
            check_count("max_exposure", self.max_exposure, 1, 10_000)
        if not isinstance(self.balance, bool):
            raise InputError(f"balance must be true or false, not {self.balance!r}.")
        if self.weights is not None and not self.balance:
            raise InputError("--weights sets the shares for content balancing. Add --balance.")

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(np.ravel(np.array(self.length, object))) * (
            1 if np.ndim(self.length) else self.tests
        )

    def settings(self) -> dict[str, Any]:
        """The options that make this design."""
        own = {option.name: getattr(self, option.name) for option in fields(self)}
        return {k: v for k, v in (own | self.prior.settings()).items() if v is not None}

    def to_toml(self) -> str:
        """The text of a design file."""

        def written(value: Any) -> str:
            if isinstance(value, Mapping):
                return (
                    "{ "
                    + ", ".join(f"{written(k)} = {written(v)}" for k, v in value.items())
                    + " }"
                )
            return json.dumps(np.asarray(value).tolist(), ensure_ascii=False)

        return "".join(f"{name} = {written(value)}\n" for name, value in self.settings().items())


def make_design(design: DesignSource = None, **options: Any) -> Design:
    """A design from a TOML file or another design, if any, with these options laid over it.

    An option of None is not given. `max_exposure="none"` lifts the design's cap.
    """
    known = DesignOptions.__annotations__
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"Unknown option {listed(unknown)}; a design has {listed(known, 20)}.")
    given = {name: value for name, value in options.items() if value is not None}
    if design is None:
        base = {}
    else:
        base = (design if isinstance(design, Design) else _read_design(design)).settings()
    if given.get("prior", base.get("prior")) != base.get("prior"):
        base = {k: v for k, v in base.items() if k not in PriorOptions.__annotations__}
    if given.get("balance") is False:
        base.pop("weights", None)
    if np.ndim(given.get("length", 0)):
        base["tests"] = len(given["length"])
    merged = base | given
    if merged.get("max_exposure") == "none":
        del merged["max_exposure"]
    prior = make_prior(**{name: merged.pop(name, None) for name in PriorOptions.__annotations__})
    return Design(prior, **merged)


def _read_design(source: FilePath) -> Design:
    path = readable(source, "a design file")
    try:
        stored = tomllib.loads(path.read_text("utf-8-sig"))
        return make_design(**{key.replace("-", "_"): value for key, value in stored.items()})
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not TOML in UTF-8: {error}. Write lines like length = 5."
        ) from None
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from None
