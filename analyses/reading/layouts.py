"""Made-up answers, written as each quiz tool exports them."""

import csv
import io
import re
from itertools import chain
from typing import NamedTuple

import numpy as np

type Rows = list[list[object]]


class Quiz(NamedTuple):
    ids: list[str]
    texts: list[str]
    options: list[list[str]]  # by question
    key: list[int]
    chosen: np.ndarray  # (student, question); -1 is a blank
    points: float

    @property
    def marks(self) -> np.ndarray:
        return np.where(self.chosen < 0, -1, self.chosen == self.key)

    def answers(self, student: int) -> list[tuple[int, str, float]]:
        """Each question's place, the text that was chosen, and its points."""
        return [
            (
                k,
                self.options[k][option] if option >= 0 else "",
                self.points * (option == self.key[k]),
            )
            for k, option in enumerate(self.chosen[student])
        ]

    def right(self, question: int) -> str:
        return self.options[question][self.key[question]]

    def total(self, student: int) -> float:
        return sum(points for *_, points in self.answers(student))


AWKWARD = ["Aa", "AA", "aa", "Na", "(a) only", "(a) and (b)", "1/2", "x; y", 'say "no"', "True"]


def made_up(random, students: int, questions: int, options: int, points: float = 1.0) -> Quiz:
    chosen = random.integers(options, size=(students, questions))
    key = random.integers(options, size=questions)
    chosen = np.where(random.random(chosen.shape) < 0.4, key, chosen)
    chosen[:, 1:][random.random((students, questions - 1)) < 0.05] = -1
    return Quiz(
        [str(700_101 + k) for k in range(students)],
        [f"What is it, in case {k + 1}?" for k in range(questions)],
        [random.permutation(AWKWARD)[:options].tolist() for _ in range(questions)],
        key.tolist(),
        chosen,
        points,
    )


def _table(quiz: Quiz, before, each, after=lambda student: {}) -> Rows:
    """`before` and `after` give a student's cells by heading, and `each` a question's as pairs."""
    rows = []
    for student in range(len(quiz.ids)):
        cells = [pair for answer in quiz.answers(student) for pair in each(*answer)]
        rows.append([*before(student).items(), *cells, *after(student).items()])
    return [[name for name, _ in rows[0]], *([value for _, value in row] for row in rows)]


def canvas_classic(quiz: Quiz) -> Rows:
    return _table(
        quiz,
        lambda s: (
            {"name": f"Name {s}", "id": 5000 + s, "sis_id": quiz.ids[s], "section": "A"}
            | {"submitted": f"2026-09-14 10:{s % 60:02}:05 UTC", "attempt": 1}
        ),
        lambda k, text, got: [(f"{881 + k}: {quiz.texts[k]}", text), (quiz.points, got)],
        lambda s: {"n correct": 0, "n incorrect": 0, "score": quiz.total(s)},
    )


def canvas_new(quiz: Quiz) -> Rows:
    return _table(
        quiz,
        lambda s: {"Name": f"Name {s}", "ID": 5000 + s, "SISID": quiz.ids[s], "Attempt": 1},
        lambda k, text, got: [
            *[("ItemID", 930 + k), ("ItemType", "choice"), (quiz.texts[k], text)],
            *[("EarnedPoints", got), ("Status", "Graded")],
        ],
    )


def _moodle(quiz: Quiz, each) -> Rows:
    return _table(
        quiz,
        lambda s: (
            {"Last name": f"Name {s}", "ID number": quiz.ids[s], "Status": "Finished"}
            | {"Started": "14 September 2026  10:10 AM", "Grade/10.00": round(quiz.total(s), 2)}
        ),
        each,
    )


def moodle_grades(quiz: Quiz) -> Rows:
    return _moodle(
        quiz,
        lambda k, text, got: [(f"Q. {k + 1} /{quiz.points:.2f}", f"{got:.2f}" if text else "-")],
    )


def moodle_responses(quiz: Quiz) -> Rows:
    return _moodle(
        quiz,
        lambda k, text, _: [
            (f"Response {k + 1}", text or "-"),
            (f"Right answer {k + 1}", quiz.right(k)),
        ],
    )


def google_quiz(quiz: Quiz) -> Rows:
    return _table(
        quiz,
        lambda s: (
            {"Timestamp": "2026/09/14 10:10:05 AM UTC+1", "Total score": "0 / 0"}
            | {
                "Student ID": quiz.ids[s],
                "Student ID [Score]": "-- / 0",
                "Student ID [Feedback]": "",
            }
        ),
        lambda k, text, got: [
            (quiz.texts[k], text),
            (f"{quiz.texts[k]} [Score]", f"{got:.2f} / {quiz.points:.2f}"),
            (f"{quiz.texts[k]} [Feedback]", ""),
        ],
    )


def google_sheet(quiz: Quiz) -> Rows:
    return _table(
        quiz,
        lambda s: {
            "Timestamp": "9/14/2026 10:10:05",
            "Score": "2 / 6",
            "Your student number": quiz.ids[s],
        },
        lambda k, text, _: [(quiz.texts[k], text)],
    )


def microsoft(quiz: Quiz) -> Rows:
    return _table(
        quiz,
        lambda s: (
            {"ID": s + 1, "Start time": "", "Completion time": "", "Email": "anonymous"}
            | {"Student ID": quiz.ids[s], "Points - Student ID": "", "Feedback - Student ID": ""}
        ),
        lambda k, text, got: [
            *[(quiz.texts[k], text), (f"Points - {quiz.texts[k]}", got)],
            (f"Feedback - {quiz.texts[k]}", ""),
        ],
    )


def qualtrics(quiz: Quiz) -> Rows:
    header, *rows = _table(
        quiz,
        lambda s: (
            {"StartDate": "2026-09-14", "EndDate": "2026-09-14", "Status": 0, "Finished": 1}
            | {"ResponseId": f"R_{s}", "RecipientEmail": "", "Q99": quiz.ids[s]}
        ),
        lambda k, text, _: [(f"Q{k + 1}", text)],
    )
    labels = ["Start Date", *header[1:6], "What is your student ID?", *quiz.texts]
    return [header, labels, ['{"ImportId":"x"}'] * len(header), *rows]


def zipgrade(quiz: Quiz) -> Rows:
    return _table(
        quiz,
        lambda s: {"QuizName": "Quiz", "StudentID": quiz.ids[s], "Key Version": 1},
        lambda k, text, got: [
            *[(f"Stu{k + 1}", text), (f"PriKey{k + 1}", quiz.right(k))],
            *[(f"Points{k + 1}", got), (f"Mark{k + 1}", "C" if got else "X")],
        ],
    )


def _gradescope(quiz: Quiz, each) -> Rows:
    return _table(
        quiz,
        lambda s: {"SID": quiz.ids[s], "Status": "Graded", "Total Score": 0, "Max Points": 0},
        each,
    )


def gradescope_bubbles(quiz: Quiz) -> Rows:
    return _gradescope(
        quiz,
        lambda k, text, got: [
            *[(f"Question {k + 1} Score", got), (f"Question {k + 1} Weight", quiz.points)],
            (f"Question {k + 1} Student Response(s)", text),
        ],
    )


def gradescope_scores(quiz: Quiz) -> Rows:
    return _gradescope(
        quiz,
        lambda k, text, got: [
            (f"{k + 1}: Question {k + 1} ({quiz.points} pts)", got if text else "")
        ],
    )


_BLACKBOARD = ["Question ID", "Question", "Answer", "Possible Points", "Auto Score", "Manual Score"]


def _blackboard_answers(quiz: Quiz, student: int) -> Rows:
    """Each student after the first has the questions in another order."""
    answers = quiz.answers(student)
    answers = answers[student % len(answers) :] + answers[: student % len(answers)]
    return [
        [
            f"Question ID {place}",
            f"<p>{quiz.texts[k]}</p>",
            text or "<Unanswered>",
            quiz.points,
            got,
            "",
        ]
        for place, (k, text, got) in enumerate(answers, 1)
    ]


def blackboard_long(quiz: Quiz) -> Rows:
    rows = [[name, *row] for s, name in enumerate(quiz.ids) for row in _blackboard_answers(quiz, s)]
    return [["Username", *_BLACKBOARD], *rows]


def blackboard_wide(quiz: Quiz) -> Rows:
    header = [f"{name} {k + 1}" for k in range(len(quiz.texts)) for name in _BLACKBOARD]
    rows = [[name, *chain(*_blackboard_answers(quiz, s))] for s, name in enumerate(quiz.ids)]
    return [["Username", *header], *rows]


def brightspace(quiz: Quiz) -> Rows:
    header = [
        "Org Defined ID",
        "Attempt #",
        "Q #",
        "Q Text",
        "Answer",
        "Answer Match",
        "Score",
        "Out Of",
    ]
    rows = [
        [
            name,
            1,
            k + 1,
            quiz.texts[k],
            option,
            "Checked" if option == text else "UnChecked",
            got,
            quiz.points,
        ]
        for s, name in enumerate(quiz.ids)
        for k, text, got in quiz.answers(s)
        for option in quiz.options[k]
    ]
    return [header, *rows]


WITH_MARKS = (
    *(
        canvas_classic,
        canvas_new,
        moodle_grades,
        moodle_responses,
        google_quiz,
        microsoft,
        zipgrade,
    ),
    *(gradescope_bubbles, gradescope_scores, blackboard_long, blackboard_wide, brightspace),
)
WITH_A_KEY = (google_sheet, qualtrics)


def as_csv(rows: Rows, by_excel: bool = False) -> bytes:
    """`by_excel` is as a German Excel saves it again: semicolons, decimal commas, and 1 for 1.00."""

    def resaved(cell: object) -> object:
        is_decimal = re.fullmatch(r"\d+\.\d+", str(cell))
        return f"{float(str(cell)):g}".replace(".", ",") if is_decimal else cell

    text = io.StringIO()
    cells = [list(map(resaved, row)) for row in rows] if by_excel else rows
    csv.writer(text, delimiter=";" if by_excel else ",").writerows(cells)
    return text.getvalue().encode("cp1252" if by_excel else "utf-8")
