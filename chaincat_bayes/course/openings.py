"""Open and close a course's tests, date them, and take an opening back. Tests count from 1 here."""

import datetime

from ..adaptive.design import Design
from ..adaptive.feasibility import check_sat_last
from ..data.errors import InputError, check_count, listed
from ..readers.logs.schedule import iso_date
from ..store.record import Record
from .forecasts import add_test, note_rushed, note_topics, set_date
from .learning import refits
from .participation import participation


def _checked_date(date: str | datetime.date | None, before: list[str], after: list[str]) -> str:
    """A test's date, given those of the tests next to it, if any."""
    today = datetime.date.today()
    day = iso_date(date or today)
    dates = [*before, day, *after]
    if dates != sorted(dates):
        raise InputError(
            f"The tests' dates would run {listed(dates)}. Give another --date, or correct an earlier "
            "one with `chaincat course redate`."
        )
    if day > iso_date(today + datetime.timedelta(days=366)):
        raise InputError(f"{day} is over a year ahead. Check the year.")
    return day


def open_next(record: Record, design: Design, date: str | datetime.date | None) -> int:
    dates = record.dates()
    if still_open := [test + 1 for test in record.open_tests()]:
        raise InputError(f"Test {listed(still_open)} is still open. Close it first.")
    if record.is_taken_back():  # some have started it, so its forecasts stay
        test = len(dates) - 1
        set_date(record, test, _checked_date(date, dates[:test][-1:], []))
    elif len(dates) == design.tests:
        raise InputError(f"All {len(dates)} tests of this course have been given.")
    else:
        test = len(dates)
        day = _checked_date(date, dates[-1:], [])
        (refits.add_test if record.setting("learns_items") else add_test)(record, design, day)
    record.open_test(test)
    return test + 1


def close(record: Record, design: Design, only_test: int | None = None) -> None:
    """Everything that is open; or only the class's sitting of one test, and no make-up."""
    if not record.open_tests():
        raise InputError("No test is open.")
    record.close_tests(None if only_test is None else only_test - 1)
    note_rushed(record)
    (refits.note_results if record.setting("learns_items") else note_topics)(record, design)


def take_back(record: Record, test: int | None) -> int:
    """The latest test's opening, or else the open make-up of this `test`."""
    latest = len(record.dates())
    if not latest:
        raise InputError("No test has been opened, so there is nothing to take back.")
    if test is not None:
        check_count("test", test, 1, latest)
        if not record.take_back_make_ups(int(test) - 1):
            raise InputError(
                f"No make-up of test {test} is open. "
                f"To take back test {latest} itself, name no test."
            )
        return int(test)
    if record.is_taken_back() or record.setting("removed_test") == latest:
        raise InputError("The last opening has been taken back already.")
    if make_ups := [test + 1 for test in record.open_make_ups()]:
        raise InputError(
            f"A make-up is open. To take it back, add --test {make_ups[0]}. To take back "
            f"test {latest} itself, close the make-up first."
        )
    finished = participation(record)["finished"].iloc[-1]
    if finished > len(record.enrolled()) / 2:
        raise InputError(
            f"Most of the class has finished test {latest}, so it has been given. For the "
            "others, open a make-up."
        )
    record.take_back_test()
    return latest


def redate(record: Record, test: int, date: str | datetime.date) -> None:
    dates = record.dates()
    check_count("test", test, 1, len(dates))
    earlier = dates[: test - 1]
    later = dates[test:]
    set_date(record, int(test) - 1, _checked_date(date, earlier[-1:], later[:1]))


def check_make_up(record: Record, design: Design, test: int, is_for_some: bool) -> None:
    """Raise unless this test can be opened again, for some students or else for all."""
    given = len(record.dates())
    if not given:
        raise InputError("No test has been given yet, so there is none to make up.")
    check_count("test", test, 1, given)
    if is_for_some and test == given and record.is_taken_back():
        raise InputError(f"Test {test} is not open yet, so nobody can make it up.")
    check_sat_last(record.bank(), design, test, given)
