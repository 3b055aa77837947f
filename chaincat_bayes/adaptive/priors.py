"""What is believed about a student when a test starts.

A prior holds settings only. What it remembers of a class lives in a `Forecaster`, which it starts.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, NamedTuple, Self

from ..data.bank import Bank
from ..data.log import Answers, Log
from ..irt.maths import Floats, Ints
from ..irt.timeline import Timeline
from ..kernels.loop.belief import Belief, Grid, condition_on_answers
from ..kernels.repeats import Memory
from .grid import Extent

SD_RANGE = (0.01, 10.0)
MEAN_RANGE = (-20.0, 20.0)


class Calendar(NamedTuple):
    """A course as its prior sees it."""

    bank: Bank
    lengths: Sequence[int]  # the most answers that each test can have
    timeline: Timeline
    left_blank: Ints | None = None  # as a `Log` has them

    @classmethod
    def of(cls, log: Log, bank: Bank) -> Self:
        lengths = [answers.asked.shape[1] for answers in log.answers]
        return cls(bank, lengths, log.timeline, log.left_blank)


class Forecaster(ABC):
    """Whole classes on their way through a course: a Bayesian filter, one test at a time."""

    grid: Grid  # that of the belief which it gave last

    @abstractmethod
    def forecast(self) -> Belief:
        """A new belief for the next test, from the earlier tests only: the predictive."""

    @abstractmethod
    def update(self, answers: Answers, posterior: Belief) -> Belief:
        """Take in a test, where `posterior` is the forecast given each student's own answers.

        Gives the belief as of that test, from everybody's answers so far: the filtered.
        """

    def memory(self) -> Memory | None:
        """What an answer in the next test depends on. With None it follows the bank's curve."""
        return None

    def observe(self, answers: Answers, log_predictive: Floats | None = None) -> Belief:
        """Forecast a recorded test, condition on its answers, and update.

        `log_predictive`, if given, gets the log probability of the answers up to each position.
        """
        belief = self.forecast()
        condition_on_answers(self.grid, belief, *answers, self.memory(), log_predictive)
        return self.update(answers, belief)


class Prior(ABC):
    """What each test starts from. Pass one as `prior=`, or among the `rivals=` of `compare`.

    For a prior of your own, subclass `NormalPrior` if its forecasts are normal: see
    docs/extending.md. For any other shape subclass this, as `Filtered` does. Make it a dataclass,
    and its fields become options.

    Attributes:
        name: What results call it. By default it is the class's name.
        couples_classmates: Whether a student's forecast depends on their classmates' answers.
    """

    name: ClassVar[str]
    couples_classmates: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    @property
    def recalls_answers(self) -> bool:
        """Whether a repeat depends on the earlier answers to its item."""
        return False

    @abstractmethod
    def extent(self, calendar: Calendar) -> Extent:
        """The grid that this prior needs."""

    @abstractmethod
    def start(self, calendar: Calendar, grid: Grid, students: int, class_size: int) -> Forecaster:
        """The forecaster of whole classes that have sat nothing yet."""

    @classmethod
    def option_names(cls) -> list[str]:
        return [option.name for option in fields(cls)] if is_dataclass(cls) else []

    def settings(self) -> dict[str, Any]:
        """The prior's name and options, as a result records them."""
        return {"prior": self.name} | {name: getattr(self, name) for name in self.option_names()}
