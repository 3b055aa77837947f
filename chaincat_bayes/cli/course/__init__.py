"""`chaincat course`: everything that an instructor does."""

from collections.abc import Callable

from typer import Typer

from . import files, questions, serving, students, tests

app = Typer(no_args_is_help=True, help="Give the tests to a real class. A course is one file.")


def _add(heading: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(command.__name__.removesuffix("_test"), rich_help_panel=heading)(command)


_add("Questions", questions.new, questions.preview, questions.add, questions.retire)
_add("Corrections", questions.rekey, questions.reword, questions.levels, tests.redate)
_add(
    "Students", students.enrol, students.links, students.revoke, students.withdraw, students.rename
)
_add(
    "Tests", tests.schedule, tests.open_test, tests.close, tests.status, serving.serve, serving.demo
)
_add("To take away", files.report, files.grades, files.export, files.backup, files.restore)
