"""The hierarchical model's likelihood and its gradient, against dense forward passes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from plain import chance_of_repeat, random_bank
from scipy.special import expit, logit
from scipy.stats import norm

import chaincat_bayes as cc
from analyses.linking.situations import pre_and_post
from chaincat_bayes.fitting.item_tables import logistic_log_odds
from chaincat_bayes.fitting.layout import (
    Answered,
    as_arrays,
    make_layout,
    rows_by_cell,
    rows_by_student,
)
from chaincat_bayes.fitting.recalled import RoughPaths
from chaincat_bayes.irt.growth import smoother_weights
from chaincat_bayes.irt.topics import Topics
from chaincat_bayes.kernels.likelihood.growth_op import Expansion, growth_likelihood
from chaincat_bayes.kernels.likelihood.log_table import Parameters

OWN = np.linspace(-12, 12, 241)  # a departing student can get past 8


def effects_on(answered, items):
    tells_practice = np.ones(len(answered.asked), bool)
    return answered.effects(items, cc.Hierarchical().priors(), tells_practice)


def likelihood_of_free_items(parameters, items, layout):
    log_odds = map(np.asarray, logistic_log_odds(items))
    exactly = (np.array(1), np.array(1), *Expansion.none())
    return growth_likelihood(*parameters, *log_odds, *exactly, *as_arrays(layout))


def random_parameters(random, cells, tests, topics=1):
    by_test = random.uniform([-0.6, 0.7, 0.05, 0.01], [0.6, 1.3, 0.4, 0.2], (cells, tests, 4))
    walk = random.uniform([0.5, 0.15, 0.01, 0], [1.2, 0.25, 0.3, 0.8], (cells, 4))
    practice = random.uniform(-0.3, 0.5, (cells, 1))
    omitting = random.uniform([-0.5, -0.8, 0.1, 0], [0.5, 0.8, 1.5, 1], (cells, 4))
    offsets = random.uniform(-0.6, 0.6, (cells * topics, tests))
    return Parameters(*np.moveaxis(by_test, -1, 0), omitting, practice, *walk.T, offsets)


def plain_log_likelihood(bank, asked, marks, own_parameters, ahead, judged_at):
    """Of one student. `judged_at(theta, then, now)` is where an earlier answer is judged.

    `ahead` is by item and test.
    """
    mean, fan, unknown, known, omitting, (practice,), *walk = own_parameters
    spread, step, departures, consistency = walk
    by_easiness, by_theta, propensity_sd, lucky = omitting
    theta = mean[:, None] + fan[:, None] * OWN
    propensities, shares = hermegauss(5)

    def rates(item, theta, test, propensity):
        """Of wrong and of right answers, through the three states: known, lucky and wrong."""
        a, b, c = bank.a[item], bank.b[item], bank.c[item]
        tilt = (
            by_easiness * logit(c + (1 - c) * expit(-a * b))
            + by_theta * theta
            + propensity_sd * propensity
        )
        if_unknown, if_known = (expit(logit(rate[test]) + tilt) for rate in (unknown, known))
        if_lucky = lucky * if_unknown + (1 - lucky) * if_known
        knows, is_lucky = expit(a * (theta - b)), c * expit(-a * (theta - b))
        return if_unknown, (knows * if_known + is_lucky * if_lucky) / (knows + is_lucky)

    likelihoods = np.ones((len(asked), 5, len(OWN)))
    for now, position in np.argwhere(asked >= 0):
        item = asked[now, position]
        met = np.argwhere(asked[:now] == item)
        thetas = [judged_at(theta[then], then, now) + ahead[item, then] for then, _ in met]
        thetas.append(theta[now] + ahead[item, now])
        helped = [at + practice * (k > 0) for k, at in enumerate(thetas)]
        omits = [rates(item, at, then, 0) for at, (then, _) in zip(helped, met, strict=False)]
        p = chance_of_repeat(bank, item, thetas, marks[tuple(met.T)], consistency, practice, omits)
        omits_wrong, omits_right = rates(item, helped[-1], now, propensities[:, None])
        blank = omits_right * p + omits_wrong * (1 - p)
        by_mark = [(1 - omits_wrong) * (1 - p), (1 - omits_right) * p, blank]
        likelihoods[now] *= by_mark[marks[now, position]]
    likelihoods = shares / shares.sum() @ likelihoods
    either = 0.0
    for share, sd in [(1 - departures, step), (departures, 2 * step + 0.5)]:
        belief = norm.pdf(OWN, 0, spread) * 0.1 * likelihoods[0]
        moves = norm.pdf(OWN[:, None] - OWN, 0, sd) * 0.1
        for likelihood in likelihoods[1:]:
            belief = moves @ belief * likelihood
        either += share * belief.sum()
    return np.log(either)


@settings(max_examples=16)
@given(st.integers(0, 999), st.sampled_from([(4, 3), (2, 18)]), st.booleans(), st.booleans())
def test_the_likelihood_and_its_gradient_match_dense_passes(seed, shape, guessing, changes_much):
    random = np.random.default_rng(seed)
    tests, length = shape
    bank = random_bank(seed, length + 2, guessing)
    asked = random.random((3, tests, len(bank))).argsort()[..., :length]
    asked[0, -1, 1:] = -1
    marks = random.choice(3, asked.shape, p=[0.4, 0.4, 0.2])
    answered = Answered.of(asked, marks, recalls=True)
    effects = effects_on(answered, bank.items)
    cell, paths = np.array([1, 0, 1]), None
    topics = Topics.of([f"g{k % 3}" for k in range(len(bank))], len(bank))
    rows = rows_by_cell(answered.with_topics(topics, cell), effects, cell)
    if changes_much:
        theta, mean, fan = random.uniform(0.6, 1.4, (3, 3, tests))
        log_weight = np.cumsum(np.log(random.uniform(0.3, 0.7, (3, tests))), axis=1)
        cell, paths = np.arange(3), RoughPaths(theta, mean, fan, log_weight - log_weight[:, :1])
        rows = rows_by_student(answered.with_topics(topics, cell), effects, paths)

    def plain(arrays):
        *parameters, offsets, (a, d, c) = *arrays[:-1], arrays[-1].T
        items = cc.Bank(bank.items, a, -d / a, c * guessing)
        total = 0.0
        for student in range(3):

            def judged_at(theta, then, now, student=student):
                if not paths:
                    return theta
                rough, mean, fan, log_weight = (values[student] for values in paths)
                if_unchanged = mean[then] + fan[then] * (rough[now] - mean[now]) / fan[now]
                weight = np.exp(log_weight[now] - log_weight[then])
                return rough[then] + weight * (theta - if_unchanged)

            own = [values[cell[student]] for values in parameters]
            ahead = offsets[3 * cell[student] + np.arange(len(bank)) % 3]
            answers = (asked[student], marks[student])
            total += plain_log_likelihood(items, *answers, own, ahead, judged_at)
        return total

    centres = random.normal(0, 0.4, 3)  # windows that do not line up
    layout = make_layout(rows, cell, np.ones(tests - 1), centres - 12, centres + 12, 0.1)
    point = [*random_parameters(random, cell.max() + 1, tests, topics=3)]
    point.append(np.column_stack([bank.a, -bank.a * bank.b, bank.c]))
    by_student, *gradient = likelihood_of_free_items(point[:-1], point[-1], layout)
    assert by_student.sum() == pytest.approx(plain(point), abs=3e-4)
    nudges = [random.normal(size=values.shape) for values in point]
    ahead, behind = (
        plain([values + size * nudge for values, nudge in zip(point, nudges, strict=True)])
        for size in (1e-5, -1e-5)
    )
    rise = sum(map(np.vdot, gradient, nudges))
    assert rise == pytest.approx((ahead - behind) / 2e-5, abs=2e-3, rel=1e-4)


def test_students_who_share_rows_give_what_they_give_alone(random):
    log = cc.read_log(pre_and_post(random, 300))
    items = random.uniform([0.5, -1, 0], [2, 1, 0.3], (20, 3))
    answered = Answered.of(*log.stacked(), recalls=True)
    effects = effects_on(answered, log.items)
    low = random.uniform(-5, -4, 300)
    alike = random_parameters(random, 1, 2)
    found = []
    for cell in (np.zeros(300, int), random.permutation(300), np.arange(300)):
        rows = rows_by_cell(answered, effects, cell)
        if cell[-1] == 299:
            rows = rows_by_student(answered, effects)
        layout = make_layout(rows, cell, log.gaps, low, low + 9, 0.3)
        parameters = [np.repeat(values, cell.max() + 1, axis=0) for values in alike]
        by_student, *by_cell, by_items = likelihood_of_free_items(parameters, items, layout)
        found.append(np.hstack([by_student, *(x.sum(axis=0) for x in by_cell), by_items.ravel()]))
    assert_allclose(found[1:], [found[0]] * 2, rtol=1e-8)


@given(st.integers(0, 999))
def test_the_smoothers_weights_are_the_regressions_of_a_normal_walk(seed):
    random = np.random.default_rng(seed)
    steps = random.uniform(0.01, 1, 3)
    wandered = np.cumsum([1, *steps])
    precision = np.linalg.inv(np.minimum.outer(wandered, wandered))
    covariance = np.linalg.inv(precision + np.diag(random.uniform(0, 9, 4)))
    variance = np.diag(covariance)
    found = smoother_weights(variance[None], steps[None])[0]
    assert_allclose(found, np.diag(covariance, 1) / variance[1:])
