"""A course's design: its prior, its tests, and the rules for choosing their items."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypedDict

from ..data.errors import InputError, check_choice, check_count, flag, listed
from ..data.log import MAX_TESTS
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
    length: int | None
    tests: int | None
    max_exposure: int | Literal["auto"] | None
    balance: bool | None
    weights: Mapping[str, float] | None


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
    length: int = 5
    tests: int = 9
    max_exposure: int | Literal["auto"] | None = None  # times that one student may meet one item
    balance: bool = False
    weights: Mapping[str, float] | None = None  # of the content groups; by default their sizes

    def __post_init__(self) -> None:
        check_count("length", self.length, 1, 10_000)
        check_count("tests", self.tests, 1, MAX_TESTS)
        if self.max_exposure not in (None, "auto"):
            check_count("max_exposure", self.max_exposure, 1, 10_000)
        if not isinstance(self.balance, bool):
            raise InputError(f"balance must be true or false, not {self.balance!r}.")
        if self.weights is not None and not self.balance:
            raise InputError("--weights sets the shares for content balancing. Add --balance.")

    @property
    def lengths(self) -> tuple[int, ...]:
        return (self.length,) * self.tests

    def settings(self) -> dict[str, Any]:
        """The options that make this design."""
        own = {option.name: getattr(self, option.name) for option in fields(self)}
        return {k: v for k, v in (own | self.prior.settings()).items() if v is not None}


def make_design(design: DesignSource = None, **options: Any) -> Design:
    """A design from a TOML file or another design, if any, with these options laid over it."""
    known = DesignOptions.__annotations__
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"Unknown option {listed(unknown)}; a design has {listed(known, 20)}.")
    given = {name: value for name, value in options.items() if value is not None}
    if design is None:
        base = {}
    else:
        base = (design if isinstance(design, Design) else _read_design(Path(design))).settings()
    if given.get("prior", base.get("prior")) != base.get("prior"):
        base = {k: v for k, v in base.items() if k not in PriorOptions.__annotations__}
    if given.get("balance") is False:
        base.pop("weights", None)
    merged = base | given
    prior = make_prior(**{name: merged.pop(name, None) for name in PriorOptions.__annotations__})
    return Design(prior, **merged)


def _read_design(path: Path) -> Design:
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
