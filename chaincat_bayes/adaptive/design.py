"""A course's design: its prior, its tests, and the rules for choosing their items."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, TypedDict, cast

import numpy as np
import tomli_w

from ..data.errors import InputError, check_choice, check_count, check_number, flag, listed
from ..data.files import FilePath, readable
from ..data.log import MAX_TESTS
from ..data.option_text import as_length, as_starts, as_weights, word_or_number
from ..data.results import as_json
from .filtered import Filtered
from .hierarchical import Hierarchical
from .normal_priors import Chained, Independent
from .priors import Prior
from .selection import RULES, SelectionRule, rule_name

PRIORS: dict[str, type[Prior]] = {
    prior.name: prior for prior in (Independent, Chained, Filtered, Hierarchical)
}
DEFAULT_PRIOR = "hierarchical"
_FROM_TEXT = {
    "length": as_length,
    "weights": as_weights,
    "starts": as_starts,
    "max_exposure": word_or_number,
}

type DesignSource = Design | str | os.PathLike[str] | None


class PriorOptions(TypedDict, total=False):
    """For type checkers only. What counts is the fields of each prior's class."""

    prior: str | Prior | None
    sigma: float | None
    first_sigma: float | None
    step: float | None
    mean: float | None
    mean_sd: float | None
    drift_sd: float | None
    spread_prior: Sequence[float] | None
    step_prior: Sequence[float] | None
    wiggle_prior: Sequence[float] | None
    consistency_prior: Sequence[float] | None
    practice_prior: Sequence[float] | None
    memory: bool | None
    departures: float | None
    fan_prior: Sequence[float] | None
    topics: bool | None
    topic_spread_prior: Sequence[float] | None
    topic_step_prior: Sequence[float] | None


class DesignOptions(PriorOptions, total=False):
    length: int | Sequence[int] | str | None
    tests: int | None
    max_exposure: int | Literal["auto", "none", "default"] | None
    balance: bool | None
    weights: Mapping[str, float] | str | None
    starts: Mapping[str, int] | str | None
    cool_down: int | None
    selection: str | SelectionRule | None
    best_of: int | None
    target_sd: float | None
    min_length: int | None


def prior_option_names(*priors: object) -> list[str]:
    """The options of the built-in priors, and of any of these that is a `Prior`."""
    kinds = [*PRIORS.values(), *(type(prior) for prior in priors if isinstance(prior, Prior))]
    return list(dict.fromkeys(name for kind in kinds for name in kind.option_names()))


def make_prior(
    prior: str | Prior | None = None, base: Prior | None = None, **options: Any
) -> Prior:
    """A prior with these options. It is built on `base` if `prior` is None or that one's name."""
    if prior is None or (base is not None and prior == base.name):
        prior = base or DEFAULT_PRIOR
    if isinstance(prior, type):
        raise InputError(f"A prior must be an object: write {prior.__name__}(), with parentheses.")
    if not isinstance(prior, Prior):
        check_choice("prior", prior, PRIORS)
        prior = PRIORS[prior]()
    if unknown := sorted(options.keys() - prior_option_names(prior)):
        raise TypeError(f"Unknown option {listed(unknown)}. help() on this function lists them.")
    given = {name: value for name, value in options.items() if value is not None}
    for option in given.keys() - prior.option_names():
        others = [
            f"--prior {name}" for name, kind in PRIORS.items() if option in kind.option_names()
        ]
        raise InputError(
            f"The {prior.name} prior does not use {flag(option)}. Leave it out, or choose "
            f"{' or '.join(others)}."
        )
    return replace(cast(Any, prior), **given) if given else prior  # only a dataclass has options


@dataclass(frozen=True)
class Design:
    """A course's prior and tests, and the rules for choosing their items. `make_design` makes one.

    Args:
        prior: What each test starts from.
        length: The items in a test, or in each. Given a `target_sd`, it is the greatest length.
        tests: The number of tests.
        max_exposure: The times that one student may meet one item; "auto" is the least that is safe,
            and None is no cap. docs/designs.md says what "default" comes to.
        balance: Whether to balance the content groups (Kingsbury and Zara 1989).
        weights: The groups' shares, by name. By default they are the groups' sizes.
        cool_down: The tests that must pass before an item comes again.
        selection: "information", "weighted-information", "variance", "random", or a function of an
            `Examinee` and the bank.
        best_of: Randomesque selection: pick at random among this many of the best items.
        target_sd: Stop a test at this posterior SD.
        min_length: But not before this many items; by default 3.
        starts: By name, the first test that may ask a group. By default it is test 1.
    """

    prior: Prior = field(default_factory=make_prior)
    length: int | Sequence[int] = 5
    tests: int = 9
    max_exposure: int | Literal["auto", "default"] | None = "default"
    balance: bool = False
    weights: Mapping[str, float] | None = None
    cool_down: int = 0
    selection: str | SelectionRule = "information"
    best_of: int = 1
    target_sd: float | None = None
    min_length: int | None = None
    starts: Mapping[str, int] | None = None

    def __post_init__(self) -> None:
        check_count("tests", self.tests, 1, MAX_TESTS)
        if len(self.lengths) != self.tests:
            raise InputError(
                f"--length lists {len(self.lengths)} tests, but --tests is {self.tests}."
            )
        for length in self.lengths:
            check_count("length", length, 1, 10_000)
        check_count("cool_down", self.cool_down, 0, MAX_TESTS)
        if not callable(self.selection):
            check_choice("selection", self.selection, RULES)
        check_count("best_of", self.best_of, 1, 10_000)
        if self.target_sd is not None:
            check_number("target_sd", self.target_sd, 0.01, 10)
        if self.min_length is not None:
            check_count("min_length", self.min_length, 1, max(self.lengths))
            if self.target_sd is None:
                raise InputError("--min-length is for stopping on precision. Add --target-sd.")
        if self.max_exposure not in (None, "auto", "default"):
            check_count("max_exposure", self.max_exposure, 1, 10_000)
        if not isinstance(self.balance, bool):
            raise InputError(f"balance must be true or false, not {self.balance!r}.")
        if self.weights is not None and not self.balance:
            raise InputError("--weights sets the shares for content balancing. Add --balance.")
        if not isinstance(self.starts, Mapping | None):
            raise InputError("--starts needs a first test for some groups, as 'Energy=4,Waves=7'.")
        for test in (self.starts or {}).values():
            check_count("starts", test, 1, MAX_TESTS)

    @property
    def lengths(self) -> tuple[int, ...]:
        if np.ndim(self.length):
            return tuple(np.ravel(np.array(self.length, object)))
        return (cast(int, self.length),) * self.tests

    def settings(self) -> dict[str, Any]:
        """The design's options, as a result records them. A prior or a rule stands as its name."""
        own = {option.name: getattr(self, option.name) for option in fields(self)}
        named = self.prior.settings() | own  # a prior's option must not hide the design's
        named |= {"prior": self.prior.name, "selection": rule_name(self.selection)}
        named["max_exposure"] = self.max_exposure or "none"
        return {name: value for name, value in named.items() if value is not None}

    def storable_settings(self) -> dict[str, Any]:
        """The options from which `make_design` makes this very design again, as plain values."""
        if type(self.prior) is not PRIORS.get(self.prior.name) or callable(self.selection):
            raise InputError(
                "A file cannot hold a prior or a selection rule of your own, as they are code. "
                "Use them with `simulate`, `score` or a `Stepper`."
            )
        return dict(json.loads(as_json(self.settings())))

    def to_toml(self) -> str:
        """The text of a design file."""
        return tomli_w.dumps(self.storable_settings())


DESIGN_OPTIONS = tuple(option.name for option in fields(Design))


def make_design(design: DesignSource = None, **options: Any) -> Design:
    """Make a design from options, laid over another design if there is one.

    Args:
        design: A `Design`, or a TOML file of options.
        **options: The arguments of `Design`, and the options of its prior, such as `sigma`. The
            prior may be a name. An option of None is not given; `max_exposure="none"` lifts a cap.

    Returns:
        The design. It is checked against a bank only when it is run.
    """
    if design is None:
        design = Design()
    elif not isinstance(design, Design):
        design = _read_design(design)
    own = {name: options.pop(name) for name in DESIGN_OPTIONS if name in options}
    own = {name: value for name, value in own.items() if value is not None}
    for name, parse in _FROM_TEXT.items():
        if isinstance(own.get(name), str):
            own[name] = parse(own[name])
    own["prior"] = make_prior(own.get("prior"), design.prior, **options)
    if own.get("max_exposure") == "none":
        own["max_exposure"] = None
    if own.get("balance") is False:
        own.setdefault("weights", None)
    if np.ndim(own.get("length", 0)):
        own.setdefault("tests", len(own["length"]))
    return replace(design, **own)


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
