"""When a course's tests open and close by themselves.

A schedule has a window for each test. Each of its moments is acted on once, so it never undoes what the
instructor has done by hand since. A window that passes while nothing serves the course opens no test,
so that nobody has missed one.
"""

import datetime
from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pandas as pd
import tzlocal

from ..adaptive.design import Design
from ..data.errors import InputError, check_number, listed
from ..readers.logs.schedule import iso_date
from ..store.record import Record
from . import openings

type Moment = str | datetime.date
type Span = tuple[datetime.datetime, datetime.datetime]
_SHOWN = "%a %Y-%m-%d %H:%M"


class Window(NamedTuple):
    test: int  # from 1
    opens: datetime.datetime
    closes: datetime.datetime


class Step(NamedTuple):
    at: datetime.datetime
    is_opening: bool
    window: Window


class Schedule(NamedTuple):
    zone: ZoneInfo
    windows: list[Window]
    steps_taken: int  # each window has two: its opening and its closing

    @classmethod
    def of(cls, record: Record) -> Self | None:
        if (stored := record.setting("schedule")) is None:
            return None
        zone = ZoneInfo(stored["zone"])
        windows = [
            Window(test, _moment(opens, zone), _moment(closes, zone))
            for test, opens, closes in stored["windows"]
        ]
        return cls(zone, windows, stored["steps_taken"])

    def store(self, record: Record) -> None:
        windows = [[test, a.isoformat(), b.isoformat()] for test, a, b in self.windows]
        stored = {"zone": self.zone.key, "windows": windows, "steps_taken": self.steps_taken}
        record.store_settings(schedule=stored)

    @property
    def is_in_a_window(self) -> bool:
        return self.steps_taken % 2 == 1

    @property
    def next_step(self) -> Step | None:
        if self.steps_taken == 2 * len(self.windows):
            return None
        window = self.windows[self.steps_taken // 2]
        at = window.closes if self.is_in_a_window else window.opens
        return Step(at, not self.is_in_a_window, window)

    def step_due(self, now: datetime.datetime) -> Step | None:
        step = self.next_step
        return step if step and step.at <= now else None

    def table(self) -> pd.DataFrame:
        rows = [(test, f"{a:{_SHOWN}}", f"{b:{_SHOWN}}") for test, a, b in self.windows]
        return pd.DataFrame(rows, columns=["test", "opens", "closes"]).assign(zone=self.zone.key)


def time_zone(name: str | None) -> ZoneInfo:
    """By default this computer's."""
    try:
        return ZoneInfo(name or tzlocal.get_localzone_name() or "UTC")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"There is no time zone {name}. Give --time-zone as America/Chicago or Europe/Berlin."
        ) from None


def _moment(given: Moment, zone: ZoneInfo) -> datetime.datetime:
    """A day alone stands for its start."""
    try:
        moment = datetime.datetime.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"A time must be like '2026-09-07 08:00', not {given!r}.") from None
    iso_date(moment)
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def _tests_given(record: Record) -> int:
    return len(record.dates()) - record.is_taken_back()


def regular_windows(
    first: Moment, every: float, open_for: float, skip: Sequence[Moment], zone: ZoneInfo, tests: int
) -> list[Span]:
    """The lengths are in days. They go by the clock, so summer time moves no test."""
    check_number("every", every, 0.0001, 366)
    check_number("open_for", open_for, 0.0001, every)
    start = _moment(first, zone)
    skipped = set(map(iso_date, skip))
    starts = (start + datetime.timedelta(days=every * number) for number in count())
    kept = list(islice((each for each in starts if iso_date(each) not in skipped), tests))
    days = {iso_date(start + datetime.timedelta(days=every * k)) for k in range(tests + len(skip))}
    if strays := sorted(skipped - days):
        raise InputError(f"No test would open on {listed(strays)}. To --skip one, give its day.")
    return [(opens, opens + datetime.timedelta(days=open_for)) for opens in kept]


def tests_to_come(record: Record, design: Design) -> int:
    if not (left := design.tests - _tests_given(record)):
        raise InputError(f"All {design.tests} tests of this course have been given.")
    return left


def set_schedule(
    record: Record, moments: Sequence[Span], zone: ZoneInfo, now: datetime.datetime
) -> None:
    """For the next tests, in order. One that the schedule has opened keeps its time of closing."""
    given = _tests_given(record)
    windows = [Window(test, *span) for test, span in enumerate(moments, given + 1)]
    first = windows[0]
    if first.closes <= now:
        raise InputError(
            f"Test {first.test} would have closed already, on {first.closes:{_SHOWN}}. Give the time "
            "of the next test, and not of the course's first."
        )
    earlier = Schedule.of(record)
    under_way = []
    if earlier and earlier.is_in_a_window and given and record.is_being_given(given - 1):
        _, opens, closes = earlier.windows[earlier.steps_taken // 2]
        if first.opens < closes:
            raise InputError(
                f"Test {given} is open until {closes:{_SHOWN}}. Let --first be then or later, or close "
                "that test now."
            )
        under_way = [Window(given, opens.astimezone(zone), closes.astimezone(zone))]
    Schedule(zone, [*under_way, *windows], steps_taken=len(under_way)).store(record)


def take_step(record: Record, design: Design, now: datetime.datetime) -> list[str] | None:
    """Act on the next moment, and say what was done. None if that moment has not come."""
    schedule = Schedule.of(record)
    if schedule is None or (step := schedule.step_due(now)) is None:
        return None
    schedule._replace(steps_taken=schedule.steps_taken + 1).store(record)
    given = _tests_given(record)
    if not step.is_opening:
        is_its_own = 0 < given <= step.window.test and record.is_being_given(given - 1)
        return _close(record, design) if is_its_own else []
    if given >= step.window.test:  # it was opened by hand
        return []
    if step.window.closes <= now:
        return [
            f"The window from {step.window.opens:{_SHOWN}} passed while the course was not served, so "
            "no test was given in it. To give every test, set the schedule again."
        ]
    closed = _close(record, design) if record.open_tests() else []
    today = iso_date(now.astimezone(schedule.zone))
    test = openings.open_next(record, design, max([today, *record.dates()[:given]]))
    return [*closed, f"Test {test} is open until {step.window.closes:{_SHOWN}}."]


def what_comes_next(record: Record) -> str:
    """For a student's page and for `status`. It is empty if nothing is scheduled."""
    schedule = Schedule.of(record)
    if schedule is None:
        return ""
    given = _tests_given(record)

    def in_words(moment: datetime.datetime) -> str:
        return f"{moment:%A} {moment.day} {moment:%B at %H:%M %Z}"

    coming = schedule.windows[schedule.steps_taken // 2 :]
    if given and record.is_being_given(given - 1):
        own = next((window for window in coming if window.test >= given), None)
        if own is None:
            return ""
        # A test that was opened by hand, before the schedule's first, lasts until that one opens.
        is_displaced = own.test > given and not (own is coming[0] and schedule.is_in_a_window)
        return f"Test {given} closes on {in_words(own.opens if is_displaced else own.closes)}."
    later = (window for window in coming[schedule.is_in_a_window :] if window.test > given)
    following = next(later, None)
    return f"Test {given + 1} opens on {in_words(following.opens)}." if following else ""


def _close(record: Record, design: Design) -> list[str]:
    tests = [test + 1 for test in record.open_tests()]
    openings.close_all(record, design)
    return [f"Test {listed(tests)} has closed."]
