"""`chaincat course`: everything that an instructor does."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from ..data.errors import InputError, check_count, counted, listed
from ..data.sitting_state import NOT_EXPECTED, State
from . import options as o
from .console import say, show, store, writing

if TYPE_CHECKING:
    from ..course.course import Course

app = Typer(no_args_is_help=True, help="Give the tests to a real class. A course is one file.")

File = Annotated[Path, Argument(help="The course file.")]
Student = Annotated[str, Argument(help="The student's id.")]
Port = Annotated[int, Option(help="The port to listen on.")]
_THRESHOLDS = (
    "What parts the four levels: three thetas, or percents right in a course with no bank."
)


def _open(file: Path) -> "Course":
    from ..course.course import Course

    return Course(file)


def _say_doubts(course: "Course") -> None:
    from ..course.learning.doubts import in_words

    say(*in_words(course.doubts()))


@contextmanager
def _telling_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield
    say(*(f"Warning: {warning.message}" for warning in caught))


@app.command()
@o.with_options(design=o.DESIGN)
def new(
    file: File,
    questions: Annotated[
        str,
        Option(
            help="GIFT, Aiken, Moodle XML, Canvas's QTI, or a table item,key,text,choices,group."
        ),
    ],
    bank: Annotated[
        str | None, Option(help=f"{o.BANK_HELP} Questions that it lacks are learnt from the class.")
    ] = None,
    students: Annotated[
        int,
        Option(help="The class's likely size, for the outlook of a course that learns its items."),
    ] = 30,
    learn_items: Annotated[
        bool | None, Option(help="By default, if the bank lacks some or was learnt by a course.")
    ] = None,
    pilot: Annotated[
        str | None, Option(help="Such a table of uncalibrated questions. Each test gets one.")
    ] = None,
    title: Annotated[str, Option(help="Shown on the students' page.")] = "Progress check",
    thresholds: Annotated[str | None, Option(help=f"{_THRESHOLDS} -1,0,1 or 40,60,80.")] = None,
    seed: o.Seed = None,
    scale: o.Scale = 1.0,
    *,
    design: o.Given,
) -> None:
    """Make a course file from its questions, any bank, and a design."""
    from ..course.course import Course
    from ..readers.banks.bank import read_bank
    from ..report.wording import describe_design

    check_count("students", students, 1, 100_000)
    known = None if bank is None else read_bank(bank, scale=scale)
    options = {"pilot": pilot, "title": title, "thresholds": thresholds, "seed": seed, **design}
    options["learn_items"] = learn_items
    with _telling_warnings(), Course.create(file, known, questions, **options) as course:
        items = course.bank.items
        worded = sum(bool(course.question(item).text) for item in items)
        say(f"Made {file}: {describe_design(course.design.settings())}.")
        say(f"{worded} of its {len(items)} questions have text; any others need a paper booklet.")
        if course.learns_items:
            unknown = items[len(known) :] if known else ()
            what = "its questions"
            if known and unknown and not known.is_provisional:
                what = "the questions that the bank lacks"
            say(f"It will learn {what} from the class's answers, each time a test closes.")
            if unknown:
                say(f"These have no parameters yet: {listed(unknown, 20)}.")
            say(*course.outlook(students).in_words(), "For another class size, give --students.")
        if course.pilots:
            say(f"Each test also holds one unscored question, from {listed(course.pilots)}.")


@app.command()
@o.with_options(reading=o.STUDENT_COLUMN)
def enrol(
    file: File,
    roster: Annotated[str, Argument(help="A table with a column student.")],
    *,
    reading: o.Given,
) -> None:
    """Add students, at any time. Those already enrolled keep their links."""
    with _telling_warnings(), _open(file) as course:
        new = course.enrol(roster, **reading)
        say(f"Enrolled {counted(len(new), 'new student')}{': ' if new else ''}{listed(new)}.")
        say(f"The course has {len(course.students):,}.")


@app.command()
def links(
    file: File,
    base_url: Annotated[
        str, Option(help="Where students reach the page, as https://tests.example.edu.")
    ],
    out: o.Out,
) -> None:
    """Write each student's personal link, for a mail merge."""
    from ..data.results import write_csv

    with _open(file) as course, writing("course links", out, [file]) as folder:
        write_csv(course.links(base_url), folder / "links.csv")
        say("A link is its student's password: send each to that student alone.")


@app.command()
def revoke(file: File, student: Student) -> None:
    """End a student's link at once, and make a new one."""
    with _open(file) as course:
        course.revoke(student)
    say(f"The old link of {student} no longer works. `chaincat course links` gives the new one.")


@app.command()
def withdraw(
    file: File,
    student: Student,
    undo: Annotated[bool, Option("--undo", help="Bring them back, with a new link.")] = False,
) -> None:
    """Take a student out of the counts and the report, and end their link. Their answers stay."""
    if undo:
        _open(file).reinstate(student)
        say(f"{student} is enrolled again. `chaincat course links` gives their new link.")
    else:
        _open(file).withdraw(student)
        say(f"{student} has withdrawn, and their link no longer works. --undo brings them back.")


@app.command()
def rename(
    file: File, student: Student, new_id: Annotated[str, Argument(help="The right id.")]
) -> None:
    """Correct a student's id. Their link and their answers stay theirs."""
    _open(file).rename(student, new_id)
    say(f"{student} is now {new_id}.")


@app.command()
def preview(file: File, out: o.Out) -> None:
    """Write every question as students will see it, with its key marked."""
    with _open(file) as course, writing("course preview", out, [file]) as folder:
        course.preview(folder / "preview.html")
        say("The preview shows the keys: keep it from the students.")


@app.command("open")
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
        _undo_open(_open(file), test)
        return
    if (student and test is None) or (date and test is not None):
        raise InputError("A make-up takes --test and any --student; a new test takes only --date.")
    with _telling_warnings(), _open(file) as course:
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


@app.command()
def close(file: File) -> None:
    """Close the open test, and any make-ups."""
    with _open(file) as course:
        course.close()
        show(course.status())
        _say_doubts(course)


@app.command()
def status(
    file: File,
    names: Annotated[
        bool, Option("--names", help="Also name those who have not finished.")
    ] = False,
) -> None:
    """Show the design, and who has sat what."""
    from ..report.classes.this_week import named
    from ..report.wording import describe_design

    with _open(file) as course:
        say(
            f"{course.title}: {counted(len(course.students), 'student')}; "
            f"{describe_design(course.design.settings())}."
        )
        show(course.status())
        _say_doubts(course)
        with course.file.reading() as record:
            if record.is_taken_back():
                say(f"Test {len(record.dates())} was taken back, and waits to be opened.")
        if names:
            sittings = course.sittings()
            behind = sittings[~sittings["state"].isin([State.FINISHED, *NOT_EXPECTED])]
            for (test, state), rows in behind.groupby(["test", "state"]):
                say(f"Test {test}, {state}: {named(rows, len(rows))}.")
        if course.pilots:
            met = course.export(pilot=True).groupby("item")["student"].nunique()
            counts = (f"{item} {met.get(item, 0):,}" for item in course.pilots)
            say(f"Students who have answered each pilot question: {listed(counts, 40)}.")


@app.command()
def rekey(
    file: File, key: Annotated[str, Argument(help="A table item,key of the items to correct.")]
) -> None:
    """Correct keys. Every answer is marked again; stored forecasts stay as they were."""
    with _open(file) as course:
        changed = course.rekey(key)
    for item, marks in changed.items():
        say(f"{item}: {counted(marks, 'mark')} changed.")
    if not changed:
        say("No key changed.")


@app.command()
def reword(
    file: File,
    questions: Annotated[str, Argument(help="The table, or some of its rows, corrected.")],
) -> None:
    """Correct the questions' texts and images."""
    with _telling_warnings(), _open(file) as course:
        course.reword(questions)
        say("The texts and images are replaced. Keys change only with `chaincat course rekey`.")


@app.command()
def add(
    file: File,
    questions: Annotated[str, Argument(help="A table of questions. Those it has are skipped.")],
) -> None:
    """Add questions. They are asked from the next test on, and learnt from the answers."""
    with _telling_warnings(), _open(file) as course:
        new = course.add(questions)
        say(f"Added {counted(len(new), 'question')}{': ' if new else ''}{listed(new, 20)}.")


@app.command()
def retire(
    file: File,
    items: Annotated[list[str], Argument(help="The questions' names.")],
    undo: Annotated[bool, Option("--undo", help="Ask them again.")] = False,
) -> None:
    """Stop asking some questions, at once. Their answers so far still count."""
    _open(file).retire(items, undo)
    say(f"{'In use again' if undo else 'No longer asked'}: {listed(items, 20)}.")


@app.command()
def redate(
    file: File,
    test: Annotated[int, Option(help="The test's number.")],
    date: Annotated[str, Option(help="Its date, as 2026-09-07.")],
) -> None:
    """Correct a test's date."""
    with _open(file) as course:
        course.redate(test, date)
        show(course.status())


@app.command()
def levels(file: File, thresholds: Annotated[str, Option(help=_THRESHOLDS)]) -> None:
    """Set the thresholds between Beginning, Developing, Proficient and Advanced."""
    with _open(file) as course:
        course.set_thresholds(thresholds)
        unit = "percent right" if course.has_percent_levels else "in theta"
    say(f"The levels now part at {thresholds.replace('%', '')} {unit}.")


@app.command()
def export(file: File, out: o.Out) -> None:
    """Write every answer as a log, the bank as it is known so far, and the questions in use."""
    from ..data.results import save, write_csv
    from ..readers.banks.bank import read_bank

    with _open(file) as course, writing("course export", out, [file]) as folder:
        write_csv(course.export(), folder / "log.csv")
        if course.pilots:
            write_csv(course.export(pilot=True), folder / "log_with_pilot.csv")
        bank = course.bank
        if course.learns_items:
            learnt = course.learnt_bank()
            save(learnt, folder / "bank.nc")
            write_csv(course.parameters(), folder / "parameters.csv")
            bank = read_bank(learnt)
            if faulty := [item for item in bank.left_out if item in course.items_in_use]:
                say(f"Left out of the bank, as they may be faulty: {listed(faulty, 20)}.")
        write_csv(bank.to_frame(), folder / "bank.csv")
        course.write_questions(folder)
        say("questions.csv has the keys: keep it from the students.")


@app.command()
def backup(
    file: File, copy: Annotated[Path, Argument(help="The copy's name, which must be new.")]
) -> None:
    """Copy the whole course, safely even while students are answering."""
    _open(file).backup(copy)
    say(f"Wrote {copy}. It is a course file too, and holds the keys and the links.")


@app.command()
def restore(
    file: File,
    backup: Annotated[Path, Argument(help="The backup, which stays as it is.")],
    keep_links: Annotated[
        bool, Option("--keep-links", help="Use the backup's links, even any that were ended since.")
    ] = False,
) -> None:
    """Put a backup in the course's place, even while it is served. What it replaces is kept."""
    from ..course.course import Course

    done = Course.restore(file, backup, keep_links=keep_links)
    before = "" if done.answers_before is None else f", where it had {done.answers_before:,}"
    say(f"Restored {file} from {backup}. It has {counted(done.answers, 'answer')}{before}.")
    if done.kept is None:
        say(f"There was no file {file}, so it is a new one. If that name is mistyped, delete it.")
    else:
        say(f"What it replaced is kept as {done.kept.name}, beside it.")
    if done.answers_before is None:
        say("If the course is being served, restart the server.")
    if done.not_enrolled:
        say(f"Not in the backup, so enrol them again: {listed(done.not_enrolled, 40)}.")
    if done.renamed:
        pairs = (f"{old} to {new}" for new, old in done.renamed.items())
        say(f"Ids are as in the backup, so rename again: {listed(pairs, 40)}.")
    if done.new_links:
        say(
            f"New links, as the old ones may have been ended: {listed(done.new_links)}. Send them "
            "out from `chaincat course links`. If no link was ever ended, restore again with "
            "--keep-links instead."
        )
    if open_tests := Course(file).status().query("open")["test"].tolist():
        say(f"Test {listed(open_tests)} is open, as it was in the backup.")


@app.command()
@o.with_options(reading=o.KEEP_RUSHED)
def report(file: File, out: o.Out, level: o.Level = 0.9, *, reading: o.Given) -> None:
    """Report on the class: whom to remind and to help, the gain, topics, and each student."""
    from ..course.summary import class_summary
    from ..data.results import settings
    from ..report.classes.course import verdict
    from ..report.wording import describe_run

    with _open(file) as course, writing("course report", out, [file]) as folder:
        summary = class_summary(course, level, **reading)
        store(summary, folder, report=True)
        findings = settings(summary)["findings"] if "theta" in summary else []
        say(*verdict(summary), *findings, *describe_run(summary))


def _serve(course: "Course", host: str, port: int, first_link: bool = False) -> None:
    try:
        from ..course.students import web
    except ModuleNotFoundError as error:
        raise InputError(
            f"The page needs {error.name}. Install chaincat_bayes with its extra [web]."
        ) from None

    def ready(bound: int) -> None:
        address = f"http://{f'[{host}]' if ':' in host else host}:{bound}"
        if host not in ("127.0.0.1", "::1", "localhost"):
            say("Warning: links cross the network unencrypted. See docs/instructor.md for HTTPS.")
        if not course.file.writable:
            say("Warning: the course file or its folder is read-only, so no answer can be stored.")
        if first_link:
            say(f"Sit the open test as a simulated student: {course.links(address)['link'][0]}")
        print(f"Serving on {address} until Ctrl-C.", flush=True)

    gc.freeze()
    gc.set_threshold(10_000)  # a server runs for weeks, and must sweep little and often
    web.serve(course, host, port, ready)


@app.command()
def serve(
    file: File,
    port: Port = 8000,
    host: Annotated[
        str, Option(help="The address to listen on. The default is this machine only.")
    ] = "127.0.0.1",
) -> None:
    """Serve the students' page."""
    with _open(file) as course:
        _serve(course, host, port)


@app.command()
def demo(file: File = Path("out/demo-course.db"), port: Port = 8000) -> None:
    """Serve a made-up course with four simulated weeks behind it."""
    from ..course.demo import demo_course

    say("The demo's questions and students are made up, and its bank is synthetic.")
    with _open(file) if file.exists() else demo_course(file) as course:
        if not all(student.startswith("simulated-") for student in course.students or [""]):
            raise InputError(
                f"{file} is not a demo course. Name a new file, or use `course serve`."
            )
        say(f"For the instructor's view: chaincat course report {file} -o out/class")
        _serve(course, "127.0.0.1", port, first_link=True)
