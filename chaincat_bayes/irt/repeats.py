"""Answers to an item that the student has met before.

Each student has a lasting leaning towards the right or the wrong answer of each item:

    right  <=>  sqrt(consistency) leaning + sqrt(1 - consistency) noise  <  probit(P(theta + practice))

The leaning and the noise are standard normal, and practice counts from the second meeting. So a first
meeting is exactly the bank's curve, and `consistency` is the tetrachoric correlation of two answers
to one item, given theta.

To estimate, each answer is conditioned on the student's earlier answers to its item. What those say
of the leaning is kept as a normal, which each answer updates (assumed-density filtering), and the
logistic curve stands in for the normal ogive.
"""

from typing import NamedTuple

import numpy as np

from .items import ItemModel
from .maths import Floats, Ints, Tensor, exp, sqrt

# The square of the logits in a probit. It is 8 / pi at P = 1/2, and grows towards the tails. With this
# value, the consistency of simulated adaptive tests is recovered without bias.
LOGITS_SQUARED = 2.7


class Habits(NamedTuple):
    """How students answer an item that they meet again. Both are 0 for students with no memory."""

    consistency: float = 0.0
    practice: float = 0.0


class Leaning(NamedTuple):
    """What is known of one. Before a first meeting it is Leaning(0, consistency)."""

    mean: Tensor  # in logits
    variance: Tensor  # as a share of the variance of a first meeting's luck


class Meeting(NamedTuple):
    """An answer's probabilities, given the earlier answers to its item."""

    right: Tensor
    wrong: Tensor
    logit: Tensor
    sharpening: Tensor  # one over the SD of the luck that is still unknown


def meet(log_odds: Tensor, leaning: Leaning, consistency: Tensor) -> Meeting:
    """logit = (the bank's log odds + E[leaning]) / sqrt(1 - consistency + Var[leaning])."""
    unknown = 1 - consistency + leaning.variance
    sharpening = sqrt(unknown) * (1 / unknown)  # 1 / sqrt, in two parts that are computed at once
    right, wrong, logit, _ = meet_first((log_odds + leaning.mean) * sharpening)
    return Meeting(right, wrong, logit, sharpening)


def meet_first(log_odds: Tensor) -> Meeting:
    """What `meet` comes to while nothing is known of the leaning: the bank's curve."""
    odds_against = exp(-log_odds)
    right = 1 / (1 + odds_against)
    return Meeting(right, odds_against * right, log_odds, 0 * log_odds + 1)


def after_answer(leaning: Leaning, meeting: Meeting, mark: Tensor) -> Leaning:
    """A surprising answer moves the leaning's mean, and an informative one shrinks its variance."""
    gain = leaning.variance * meeting.sharpening
    mean = leaning.mean + LOGITS_SQUARED * gain * (mark - meeting.right)
    variance = leaning.variance - LOGITS_SQUARED * gain * gain * meeting.right * meeting.wrong
    return Leaning(mean, variance)


def earlier_meetings(student: Ints, item: Ints) -> Ints:
    """For answers in the order given: those of the same student and item before each, the first first.

    Gives their places, by (meeting, answer), padded with -1.
    """
    order = np.lexsort((item, student))
    starts_run = (np.diff(student[order], prepend=-1) != 0) | (
        np.diff(item[order], prepend=-1) != 0
    )
    run_start = np.flatnonzero(starts_run)[np.cumsum(starts_run) - 1]
    times_met = np.arange(len(order)) - run_start
    places = np.full((times_met.max(initial=0), len(order)), -1)
    for meeting in range(len(places)):
        has_one = times_met > meeting
        places[meeting, order[has_one]] = order[run_start[has_one] + meeting]
    return places


def given_history(
    items: ItemModel, own: Floats, curve: Floats, marks: Ints, earlier: Ints, habits: Habits
) -> Meeting:
    """Each answer's probabilities. All arrays are by answer, and `earlier` is `earlier_meetings`.

    Theta is own + curve. An earlier answer is judged as if `own` had then been what it is now.
    """
    leaning = Leaning(np.zeros(len(own)), np.full(len(own), habits.consistency))
    practice = np.zeros(len(own))
    for places in earlier:
        met = places >= 0
        log_odds = items.log_odds(own + curve[places] + practice)
        updated = after_answer(leaning, meet(log_odds, leaning, habits.consistency), marks[places])
        leaning = Leaning(*np.where(met, updated, leaning))
        practice[met] = habits.practice
    return meet(items.log_odds(own + curve + practice), leaning, habits.consistency)
