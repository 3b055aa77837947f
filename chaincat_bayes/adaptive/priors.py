"""What is believed about a student when a test starts.

A prior holds settings only. What it remembers of a class lives in a history, which `begin` makes,
`forecast` reads, and `update` replaces after each test.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..data.bank import Bank
from ..data.errors import check_number
from ..data.log import Answers, Log
from ..irt.timeline import Timeline
from ..kernels.belief import Belief, Grid, widen
from ..kernels.compiling import Floats
from .grid import (
    TAIL,
    Extent,
    furthest_mode,
    most_information,
    most_surprise,
    normal,
    steepest_pull,
)

SD_RANGE = (0.01, 10.0)
MEAN_RANGE = (-20.0, 20.0)


class Calendar(NamedTuple):
    """A course as its prior sees it."""

    bank: Bank
    lengths: Sequence[int]  # the most answers that each test can have
    timeline: Timeline

    @classmethod
    def of(cls, log: Log, bank: Bank) -> Self:
        return cls(bank, [answers.asked.shape[1] for answers in log.answers], log.timeline)


class Prior[History](ABC):
    name: ClassVar[str]
    couples_classmates: ClassVar[bool] = False

    @abstractmethod
    def extent(self, calendar: Calendar) -> Extent:
        """The grid that this prior needs."""

    @abstractmethod
    def begin(self, calendar: Calendar, students: int, class_size: int) -> History:
        """The history of whole classes that have sat nothing yet."""

    @abstractmethod
    def forecast(self, grid: Grid, history: History) -> Belief:
        """A new belief for the next test, from the earlier tests only."""

    @abstractmethod
    def update(self, grid: Grid, history: History, answers: Answers, end: Belief) -> History:
        """Take in a test. `end` is the forecast given each student's own answers."""

    def as_of(self, grid: Grid, history: History, end: Belief) -> Belief:
        """The belief at the latest test, given everybody's answers so far."""
        return end

    def settings(self) -> dict[str, Any]:
        return {"prior": self.name} | asdict(self)  # type: ignore[call-overload]


def _normal_extent(calendar: Calendar, mean: float, sds: Sequence[float], links: int) -> Extent:
    """The extent for `links` tests in a row, each starting from a normal around the last EAP."""
    bank, length, sd = calendar.bank, max(calendar.lengths), max(sds)
    centres, ends = [mean], []
    for side in (-1, 1):
        mode = furthest_mode(bank, length, mean, sd, side)
        for _ in range(links - 1):
            centres.append(mode + side * sd)  # a mean is within one SD of its mode
            mode = furthest_mode(bank, length, centres[-1], sd, side)
        ends.append(mode + side * TAIL * sd)
    # Answers are at least as likely as if theta had stayed put, or had jumped back to the start.
    surprise = max(
        min(
            most_surprise(bank, length, centre),
            most_surprise(bank, length, mean) + 0.5 * ((centre - mean) / min(sds)) ** 2,
        )
        for centre in (min(centres), max(centres))
    )
    narrowest = (min(sds) ** -2 + most_information(bank, length)) ** -0.5
    half_window = sd**2 * steepest_pull(bank, length) + TAIL * sd if links > 1 else np.inf
    return Extent(ends[0], ends[1], narrowest, half_window, surprise)


@dataclass(frozen=True)
class Independent(Prior[int]):
    """Every test starts from N(mean, sigma)."""

    sigma: float = 1.0
    mean: float = 0.0
    name: ClassVar[str] = "independent"

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma, *SD_RANGE)
        check_number("mean", self.mean, *MEAN_RANGE)

    def extent(self, calendar: Calendar) -> Extent:
        return _normal_extent(calendar, self.mean, [self.sigma], links=1)

    def begin(self, calendar: Calendar, students: int, class_size: int) -> int:
        return students

    def forecast(self, grid: Grid, history: int) -> Belief:
        return normal(grid, np.full(history, self.mean, float), np.full(history, self.sigma, float))

    def update(self, grid: Grid, history: int, answers: Answers, end: Belief) -> int:
        return history


class _Link(NamedTuple):
    mean: Floats
    sd: Floats


@dataclass(frozen=True)
class Chained(Prior[_Link]):
    """The paper's rule: N(mean, first_sigma) until a student has sat a test, then N(EAP, sigma)."""

    sigma: float = 0.3
    first_sigma: float | None = None  # as sigma
    mean: float = 0.0
    name: ClassVar[str] = "chained"

    def __post_init__(self) -> None:
        check_number("sigma", self.sigma, *SD_RANGE)
        check_number("first_sigma", self.opening_sigma, *SD_RANGE)
        check_number("mean", self.mean, *MEAN_RANGE)

    @property
    def opening_sigma(self) -> float:
        return self.sigma if self.first_sigma is None else self.first_sigma

    def extent(self, calendar: Calendar) -> Extent:
        sds = [self.sigma, self.opening_sigma]
        return _normal_extent(calendar, self.mean, sds, links=len(calendar.lengths))

    def begin(self, calendar: Calendar, students: int, class_size: int) -> _Link:
        return _Link(
            np.full(students, self.mean, float), np.full(students, self.opening_sigma, float)
        )

    def forecast(self, grid: Grid, history: _Link) -> Belief:
        return normal(grid, history.mean, history.sd)

    def update(self, grid: Grid, history: _Link, answers: Answers, end: Belief) -> _Link:
        if self.opening_sigma == self.sigma:
            return _Link(end.mean, history.sd)
        return _Link(end.mean, np.where(answers.asked[:, 0] >= 0, self.sigma, history.sd))


class _Walk(NamedTuple):
    students: int
    steps: Floats  # the SDs of the steps still to be taken
    pull: float  # the steepest that all the course's answers can make a log likelihood
    last: Belief | None


@dataclass(frozen=True)
class Filtered(Prior[_Walk]):
    """N(mean, first_sigma), then the whole last posterior, widened by a random step of SD `step`."""

    step: float = 0.25
    first_sigma: float = 1.0
    mean: float = 0.0
    name: ClassVar[str] = "filtered"

    def __post_init__(self) -> None:
        check_number("step", self.step, 0, SD_RANGE[1])
        check_number("first_sigma", self.first_sigma, *SD_RANGE)
        check_number("mean", self.mean, *MEAN_RANGE)

    def extent(self, calendar: Calendar) -> Extent:
        bank, lengths = calendar.bank, calendar.lengths
        steps = self.step * np.sqrt(calendar.timeline.gaps)
        variance, narrowest = self.first_sigma**2, np.inf
        for length, step in zip(lengths, [*steps, 0.0], strict=True):
            variance = 1 / (1 / variance + most_information(bank, length))
            sd = variance**0.5
            # A step is integrated against the posterior, unless it is too small to have a shape.
            narrowest = min(narrowest, max(sd * step / np.hypot(sd, step), sd / 8) if step else sd)
            variance += step**2
        widest = float(np.sqrt(self.first_sigma**2 + (steps**2).sum()))
        low, high = (
            furthest_mode(bank, max(lengths), self.mean, widest, side, len(lengths))
            + side * TAIL * widest
            for side in (-1, 1)
        )
        surprise = sum(most_surprise(bank, length, self.mean) for length in lengths)
        return Extent(low, high, narrowest, np.inf, surprise)

    def begin(self, calendar: Calendar, students: int, class_size: int) -> _Walk:
        pull = steepest_pull(calendar.bank, max(calendar.lengths)) * len(calendar.lengths)
        return _Walk(students, self.step * np.sqrt(calendar.timeline.gaps), pull, None)

    def forecast(self, grid: Grid, history: _Walk) -> Belief:
        if history.last is None:
            return Independent(self.first_sigma, self.mean).forecast(grid, history.students)
        step = history.steps[0]
        # Later answers can drag a step this far; past 37 SDs its chance is no longer a float.
        reach = min(step**2 * history.pull + 6 * step, np.inf if grid.in_logs else 37 * step)
        taps = _log_taps(step / grid.spacing, min(int(reach / grid.spacing) + 1, grid.width - 1))
        weights = widen(history.last.weights, taps, grid.in_logs)
        return Belief(history.last.first, weights, history.last.mean.copy())

    def update(self, grid: Grid, history: _Walk, answers: Answers, end: Belief) -> _Walk:
        taken = 0 if history.last is None else 1
        return history._replace(steps=history.steps[taken:], last=end)


@lru_cache(maxsize=256)
def _log_taps(sd: float, reach: int) -> Floats:
    """Log chances of a move by -reach..reach nodes: a normal, with its variance kept exact."""
    if sd < 1e-6:
        return np.zeros(1)
    squares = np.arange(-reach, reach + 1.0) ** 2
    low, high = sd, sd + 0.5
    for _ in range(50):  # sampled coarsely, a normal loses variance
        width = (low + high) / 2
        taps = np.exp(-0.5 * squares / width**2)
        low, high = (width, high) if taps @ squares < sd**2 * taps.sum() else (low, width)
    return np.asarray(-0.5 * squares / width**2 - np.log(taps.sum()))
