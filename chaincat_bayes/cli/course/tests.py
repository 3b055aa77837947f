"""Open and close a course's tests, and see who has sat them."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from ...data.errors import InputError, counted, listed
from ...data.sitting_state import NOT_EXPECTED, State
from ..console import say, show
from .shared import File, opened, telling_warnings

if TYPE_CHECKING:
    from ...course.course import Course


def open_test(
    file: File,
    date: Annotated[
        str | None, Option(help="The test's date, as 2026-09-07. By default today.")
    ] = None,
    test: Annotated[int | None, Option(help="Open this past test again, as a make-up.")] = None,
    student: Annotated[
        list[str] | None, Option(help="Who may sit the make-up. Repeatable; by default all.")
    ] = None,
    undo: Annotated[
        bool, Option("--undo", help="Take back the latest test's opening, or a --test's make-up.")
    ] = False,
) -> None:
    """Freeze the class's forecast and open the next test; or open a make-up; or take either back."""
    if undo and (student or date):
        raise InputError("--undo takes no --date or --student.")
    if undo:
        _undo_open(opened(file), test)
        return
    if (student and test is None) or (date and test is not None):
        raise InputError("A make-up takes --test and any --student; a new test takes only --date.")
    with telling_warnings(), opened(file) as course:
        if test is None:
            number = course.open(date)
            dated = course.status()["date"].iloc[-1]
            say(f"Test {number} of {course.design.tests} is open, dated {dated}.")
        else:
            course.make_up(test, student or None)
            say(f"Test {test} is open again, to {', '.join(student or ['the whole class'])}.")


def _undo_open(course: "Course", make_up: int | None) -> None:
    test = course.undo_open(make_up)
    if make_up is not None:
        say(f"The make-up of test {test} is taken back. Any answers to it stay.")
        return
    say(
        f"Test {test} is taken back, and nobody has missed it. `chaincat course open` gives it again."
    )
    if answered := course.export(pilot=True).query("test == @test")["student"].nunique():
        say(
            f"The answers of {counted(answered, 'student')} stay, and they will not give them again."
        )


def _say_doubts(course: "Course") -> None:
    from ...course.learning.doubts import in_words

    say(*in_words(course.doubts()))


def close(file: File) -> None:
    """Close the open test, and any make-ups."""
    with opened(file) as course:
        course.close()
        show(course.status())
        _say_doubts(course)


def status(
    file: File,
    names: Annotated[
        bool, Option("--names", help="Also name those who have not finished.")
    ] = False,
) -> None:
    """Show the design, and who has sat what."""
    from ...course.schedule import needs_attention, what_comes_next
    from ...report.classes.this_week import named
    from ...report.wording import describe_design

    with opened(file) as course:
        say(
            f"{course.title}: {counted(len(course.students), 'student')}; "
            f"{describe_design(course.design.settings())}."
        )
        show(course.status())
        _say_doubts(course)
        with course.file.reading() as record:
            if record.is_taken_back():
                say(f"Test {len(record.dates())} was taken back, and waits to be opened.")
            say(*filter(None, [what_comes_next(record)]), *needs_attention(record, course.design))
        if names:
            sittings = course.sittings()
            behind = sittings[~sittings["state"].isin([State.FINISHED, *NOT_EXPECTED])]
            for (test, state), rows in behind.groupby(["test", "state"]):
                say(f"Test {test}, {state}: {named(rows, len(rows))}.")
        if course.pilots:
            met = course.export(pilot=True).groupby("item")["student"].nunique()
            counts = (f"{item} {met.get(item, 0):,}" for item in course.pilots)
            say(f"Students who have answered each pilot question: {listed(counts, 40)}.")


def redate(
    file: File,
    test: Annotated[int, Option(help="The test's number.")],
    date: Annotated[str, Option(help="Its date, as 2026-09-07.")],
) -> None:
    """Correct a test's date."""
    with opened(file) as course:
        course.redate(test, date)
        show(course.status())


def schedule(
    file: File,
    first: Annotated[
        str | None, Option(help="When the next test opens, as '2026-09-07 08:00'.")
    ] = None,
    every: Annotated[float, Option(help="The days from one opening to the next.")] = 7,
    open_for: Annotated[
        float | None, Option(help="The days that a test stays open. By default as --every.")
    ] = None,
    skip: Annotated[
        list[str] | None, Option(help="A day on which no test opens, as in a holiday. Repeatable.")
    ] = None,
    time_zone: Annotated[
        str | None, Option(help="Such as America/Chicago. At first this computer's.")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Go back to opening tests by hand.")] = False,
    catch_up: Annotated[
        bool, Option("--catch-up", help="Open or close what is due now, as the server does.")
    ] = False,
) -> None:
    """Show or set when the tests open and close by themselves, while the course is served."""
    from ...course.schedule import needs_attention

    changes_spacing = every != 7 or open_for is not None or skip or time_zone
    if (first is None and changes_spacing) or (first is not None) + clear + catch_up > 1:
        raise InputError("Give --first and the options for its spacing, or --clear, or --catch-up.")
    course = opened(file)
    if clear:
        course.clear_schedule()
    if first is not None:
        course.set_schedule(first, every, open_for, skip or (), time_zone)
    if catch_up:
        if not (done := course.follow_schedule()):
            return
        say(*done)
        _say_doubts(course)
    elif (table := course.schedule()).empty:
        say("No test is scheduled, so they open and close only by hand. --first sets a schedule.")
    else:
        show(table.drop(columns="zone"))
        say(f"Times are those of {table['zone'][0]}.")
        say("Tests open and close only while `chaincat course serve` runs.")
    with course.file.reading() as record:
        say(*needs_attention(record, course.design))
