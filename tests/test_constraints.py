"""Content balancing, exposure caps, and the proof that a design cannot run dry."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import information, random_bank

import chaincat_bayes as cc
from chaincat_bayes.adaptive.feasibility import most_per_test


def asked(bank, students=200, **design):
    design = {"prior": "chained", "seed": 1} | design
    return cc.simulate(bank, students=students, keep_log=True, **design).asked.values[0]


def group_numbers(bank):
    return np.array([bank.group_names.index(group) for group in bank.groups])


def groups_allowed(shares, counts):
    """The paper's rule, in its own steps."""
    unvisited = [g for g, share in enumerate(shares) if share and not counts[g]]
    gaps = [
        share - count / sum(counts) if share else -9
        for share, count in zip(shares, counts, strict=True)
    ]
    return unvisited or [g for g, gap in enumerate(gaps) if gap >= max(gaps) - 1e-9]


@pytest.mark.parametrize("weights", [None, [3, 3, 0, 1, 1]])
def test_balancing_follows_the_papers_rule(standin, weights):
    group = group_numbers(standin)
    shares = np.divide(weights or np.bincount(group), sum(weights or [30]))
    named = weights and dict(zip(standin.group_names, weights, strict=True))
    for test in group[asked(standin, 30, length=10, balance=True, weights=named)].reshape(-1, 10):
        assert shares[test[0]] > 0
        for position in range(1, 10):
            assert test[position] in groups_allowed(
                shares, np.bincount(test[:position], minlength=5)
            )


def test_the_papers_example(standin):
    groups = np.array(standin.groups)[asked(standin, 8000, length=6, tests=1, balance=True)[:, 0]]
    assert set(groups[:, 0]) == set(groups[:, 5]) == {"Kinds of forces"}
    for position in range(1, 5):  # the other four come in a random order
        assert_allclose(
            np.unique(groups[:, position], return_counts=True)[1] / 8000, [0.25] * 4, atol=0.02
        )


def test_the_best_item_of_the_chosen_group_is_asked(random):
    bank = random_bank(1, 60, groups=4)
    student, free = cc.Stepper(bank, length=20, balance=True, seed=1), np.ones(60, bool)
    while (name := student.next_item()) is not None:
        item = bank.items.index(name)
        rivals = free & (np.array(bank.groups) == bank.groups[item])
        assert item == np.where(rivals, information(bank, student.estimate().theta), 0).argmax()
        free[item] = False
        student.answer(random.integers(2))


@pytest.mark.parametrize(("length", "cap"), [(5, 3), (10, 5), (15, 9)])
def test_the_automatic_cap_is_the_papers(standin, length, cap):
    design = {"length": length, "balance": True}
    assert cc.Stepper(standin, max_exposure="auto", **design).design.max_exposure == cap
    with pytest.raises(cc.InputError, match=f"The group .* Use max_exposure={cap} or more"):
        cc.simulate(standin, max_exposure=cap - 1, **design)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(1, 14))
def test_the_most_that_a_group_gives_is_that_of_trying_every_tie(weights, length):
    shares, groups = [weight / sum(weights) for weight in weights], range(len(weights))
    states = {tuple(int(g == first) for g in groups) for first in groups}
    for _ in range(length - 1):
        states = {
            tuple(count + (g == chosen) for g, count in enumerate(counts))
            for counts in states
            for chosen in groups_allowed(shares, counts)
        }
    assert most_per_test(tuple(shares), length) == list(np.max(list(states), axis=0))


@settings(max_examples=300)
@given(st.data())
def test_an_accepted_design_never_runs_dry(data):
    draw = data.draw
    bank = random_bank(
        draw(st.integers(0, 99)), draw(st.integers(6, 40)), groups=draw(st.integers(1, 4))
    )
    weights = {group: draw(st.integers(0, 3)) for group in bank.group_names}
    design = {
        "length": (lengths := draw(st.lists(st.integers(1, 7), min_size=1, max_size=8))),
        "cool_down": draw(st.sampled_from([0, 0, 1, 2])),
        "selection": draw(st.sampled_from(["information", "information", "variance", "random"])),
        "best_of": draw(st.sampled_from([1, 1, 3])),
        "target_sd": draw(st.sampled_from([None, None, 0.35])),
        "max_exposure": draw(st.sampled_from(["auto", "auto", None, 1, 2, 4])),
        **draw(st.sampled_from([{}, {"balance": True}, {"balance": True, "weights": weights}])),
    }
    try:
        cap = cc.Stepper(bank, prior="chained", **design).design.max_exposure
    except cc.InputError:
        assume(False)
    met = (asked(bank, 60, **design)[..., None] == np.arange(len(bank))).sum(axis=2)
    assert (met.sum(axis=2) >= (np.minimum(lengths, 3) if design["target_sd"] else lengths)).all()
    assert (met.sum(axis=2) <= lengths).all()
    for apart in range(1, design["cool_down"] + 1):
        assert not (met[:, apart:] & met[:, :-apart]).any()
    assert met.max() == 1
    assert met.sum(axis=1).max() <= (cap or len(lengths))
    if design.get("balance"):
        group = group_numbers(bank)
        shares = list(weights.values()) if "weights" in design else np.bincount(group)
        for test in asked(bank, 5, **design).reshape(-1, max(lengths)):
            test = group[test[test >= 0]]
            for position in range(1, len(test)):
                counts = np.bincount(test[:position], minlength=len(shares))
                assert test[position] in groups_allowed(np.divide(shares, sum(shares)), counts)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"g0": 1, "g1": 1, "Optics": 1}, "names Optics"),
        ({"g0": 1}, "leaves out g1"),
        ({"g0": -1, "g1": 2}, "0 or more"),
        ({"g0": 1, "g1": 0}, "g0 has 4 items, but one test can need 5"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(cc.InputError, match=message):
        cc.simulate(random_bank(1, 8, groups=2), balance=True, weights=weights)


def test_a_cool_down_that_cannot_be_kept_is_refused_with_the_one_that_can(standin):
    with pytest.raises(cc.InputError, match=r"Second law could run out.*cool_down=2 or less"):
        cc.simulate(standin, balance=True, cool_down=3)
    assert (
        cc.Stepper(standin, balance=True, cool_down=2, max_exposure="auto").design.max_exposure == 3
    )
