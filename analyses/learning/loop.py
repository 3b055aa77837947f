"""A course's own steps with no file, which is ten times as quick. `through_a_file` checks that."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from chaincat_bayes.adaptive.feasibility import feasible
from chaincat_bayes.adaptive.grid import estimates
from chaincat_bayes.adaptive.hierarchical import LearningForecaster
from chaincat_bayes.adaptive.loop import plan_course
from chaincat_bayes.adaptive.selector import Selector
from chaincat_bayes.data.log import Answers
from chaincat_bayes.fitting.learning.learning_fit import Choices, LearningFit
from chaincat_bayes.kernels.loop.belief import condition_on_answers

from .situations import CHOICES

LABELS = "ABCD"


class Sat(NamedTuple):
    on_the_page: np.ndarray  # (mean or SD, student, test) just after the student's own test
    as_of: np.ndarray  # the same, once the test has closed
    faulty: list  # by test and item, the probability at each close
    as_of_last_test: object  # the fits
    in_hindsight: object


def sit_course(bank, choose, is_present, key, random, **design):
    """`choose(students, test, items)` gives the options, of which each item's `key` is marked right."""
    design = feasible(bank, cc.make_design(tests=is_present.shape[1], **design))
    calendar, grid = plan_course(bank, design)
    count = len(is_present)
    options = np.full(len(bank), CHOICES if key is not None else 2)
    choices = Choices(np.full((count, len(bank)), -1), options)
    key = np.zeros(len(bank), int) if key is None else key
    if bank.to_learn:
        fit = LearningFit(design.prior.priors(), bank, calendar.timeline, count, choices=choices)
        forecaster = LearningForecaster(fit, calendar, grid)
    else:
        forecaster = design.prior.start(calendar, grid, count, count)
    keys = random.integers(2**63, size=count).astype(np.uint64)
    on_the_page, as_of = np.empty((2, 2, *is_present.shape))
    tests = []
    faulty = []
    exposure = None
    for test, length in enumerate(design.lengths):
        belief = forecaster.forecast()
        selector = Selector(bank, design, forecaster.grid).at(test)
        if bank.to_learn:
            selector = selector.exploring(fit.items.to_select_by(random, count))
        exposure = exposure or selector.nothing_asked(count)
        memory = forecaster.memory()
        selector.start_test(belief, exposure, memory)
        answers = Answers(np.zeros((count, length), np.int16), np.zeros((count, length), np.int8))
        who = np.flatnonzero(is_present[:, test])
        for position in range(length):
            asked = np.where(is_present[:, test], 0, -1).astype(np.int16)
            selector.ask(belief, exposure, keys, test, position, asked)
            option = (choose(who, test, asked[who]) - key[asked[who]]) % CHOICES
            first = choices.option[who, asked[who]]
            choices.option[who, asked[who]] = np.where(first < 0, option, first)
            answers.asked[:, position] = asked
            answers.right[who, position] = option == 0
            this_one = (values[:, [position]].copy() for values in answers)
            condition_on_answers(forecaster.grid, belief, *this_one, memory, None)
        on_the_page[..., test] = estimates(forecaster.grid, belief, 0.9)[:2]
        forecaster.update(answers, belief)
        as_of[..., test] = [values[:, -1] for values in forecaster.fit.paths]
        tests.append(answers)
        faulty.append(fit.items.faulty if bank.to_learn else None)
    if bank.to_learn:
        settled = bank.learning(bank.to_learn._replace(set_aside=fit.items.is_set_aside))
        calendar = calendar._replace(bank=settled)
    hindsight = design.prior.in_hindsight(calendar, tests, count, thorough=True)
    return Sat(on_the_page, as_of, faulty, forecaster.fit, hindsight)


def questions_table(questions):
    keys = [LABELS[option] for option in questions.key]
    columns = {"item": questions.names, "key": keys, "choices": CHOICES, "group": questions.groups}
    return pd.DataFrame(columns)


def sit_test(course, students, test, who=None):
    """Through a course's own file. Its students are enrolled by their numbers."""
    number = {name: item for item, name in enumerate(students.questions.names)}
    for student in np.flatnonzero(students.is_present[:, test]) if who is None else who:
        while due := course.next_item(student):
            course.answer(student, due, LABELS[students.choose(student, test, number[due.item])])
