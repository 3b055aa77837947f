"""How far a student got with one test of a course."""

from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    FINISHED = "finished"
    RUSHED = "rushed"  # finished, but so fast that it does not count
    UNDER_WAY = "under way"
    NOT_STARTED = "not started"  # and still open to them
    UNFINISHED = "unfinished"  # it closed while they were under way
    MISSED = "missed"
    NOT_ENROLLED = "not enrolled"  # it closed before they joined
    NOT_OPEN = "not open yet"  # its opening was taken back


PENDING = (State.NOT_STARTED, State.UNDER_WAY)
NOT_EXPECTED = (State.NOT_ENROLLED, State.NOT_OPEN)


class StoredSitting(NamedTuple):
    shown: int  # questions, any pilot included
    answered: int
    is_open: bool
    was_enrolled: bool
    is_rushed: bool
    is_taken_back: bool

    @property
    def is_finished(self) -> bool:
        """Each answer is stored together with the next question, so only the last leaves none due."""
        return 0 < self.shown == self.answered

    @property
    def state(self) -> State:
        if self.is_open and not self.is_finished:
            return State.UNDER_WAY if self.shown else State.NOT_STARTED
        if self.is_finished:
            return State.RUSHED if self.is_rushed else State.FINISHED
        if self.is_taken_back:
            return State.NOT_OPEN
        if self.shown:
            return State.UNFINISHED
        return State.MISSED if self.was_enrolled else State.NOT_ENROLLED
