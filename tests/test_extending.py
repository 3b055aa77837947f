"""Priors, selection rules and item models from outside the package, each against a built-in twin."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import information, made_up_marks, random_bank
from scipy.special import expit
from scipy.stats import norm

import chaincat_bayes as cc
from chaincat_bayes.adaptive import design, selection

BANK = random_bank(3, 24, guessing=True, groups=3)
RUN = {"students": 40, "tests": 3, "seed": 1, "keep_log": True}


@dataclass(frozen=True)
class PapersRule(cc.NormalPrior):
    width: float = 0.5

    def next_forecast(self, last):
        return last.theta, np.where(last.sat, self.width, last.forecast_sd)


class Optimistic(cc.Chained):
    def next_forecast(self, last):
        return last.theta + 2, self.sigma


@dataclass(frozen=True)
class FourPL(cc.ItemModel):
    c: object
    d: object

    def probability(self, theta):
        return self.c + (self.d - self.c) * cc.expit(self.a * (theta - self.b))


def four_pl_bank(d):
    return cc.Bank.from_model(BANK.items, FourPL(BANK.a, BANK.b, BANK.c, d), BANK.groups)


@pytest.fixture(scope="module")
def log():
    return cc.simulated_log(cc.simulate(BANK, absence=0.2, **RUN))


def test_a_new_prior_is_honoured_everywhere(log):
    twin = cc.Chained(sigma=0.4, first_sigma=1)
    own, built_in = (cc.simulate(BANK, prior=p, **RUN) for p in (PapersRule(0.4), twin))
    assert_allclose(own.theta, built_in.theta, atol=1e-4)
    assert cc.settings(own)["prior"] == "PapersRule"
    scores = cc.score(log, BANK, prior=PapersRule(), width=0.4)
    assert_allclose(scores.theta, cc.score(log, BANK, prior=twin).theta, atol=1e-4)
    elpd = cc.rank_priors(log, BANK, rivals={"own": PapersRule(0.4), "twin": twin}).elpd
    assert elpd.sel(prior="own") == pytest.approx(elpd.sel(prior="twin").item(), abs=1e-3)
    swept = cc.sweep(BANK, {"width": [0.1, 0.4]}, prior=PapersRule(), **RUN)
    assert_allclose(swept.rmse.sel(width=0.4), own.rmse)


def test_a_subclass_of_chained_is_not_swapped_for_it_or_stored_as_it(log, tmp_path):
    absent = cc.simulate(BANK, prior=Optimistic(), absence=0.95, **RUN)
    assert_allclose(absent.theta.median("student")[0], [0, 2, 4], atol=1e-4)
    found = cc.plan(BANK, {"length": [3]}, prior=Optimistic(), tests=3, students=20, seed=1)
    assert found.rmse.min() > 2
    with pytest.raises(cc.InputError, match="not 'Optimistic'"):
        cc.recommended_design(found)
    chosen = cc.recommended_design(found, prior=Optimistic())
    assert type(cc.make_design(chosen, sigma=0.5).prior) is Optimistic
    questions = pd.DataFrame({"item": BANK.items, "key": "A"})
    for store in (
        chosen.to_toml,
        lambda: cc.Course.create(tmp_path / "c", BANK, questions, design=chosen),
    ):
        with pytest.raises(cc.InputError, match="as they are code"):
            store()
    assert not list(tmp_path.iterdir())
    with pytest.raises(cc.InputError, match="Optimistic forecast means from"):
        cc.simulate(BANK, prior=Optimistic(), tests=30, students=5)


def test_a_prior_that_pools_is_given_one_class_at_a_time():
    class ClassMean(cc.NormalPrior):
        couples_classmates = True

        def next_forecast(self, last):
            return last.theta.mean(), 1.0

    result = cc.simulate(BANK, prior=ClassMean(), class_size=10, **RUN)
    scores = cc.score(cc.simulated_log(result), BANK, prior=ClassMean())
    assert_allclose(scores.theta, result.theta[0], atol=1e-6)


def test_the_typed_options_are_the_dataclasses_fields():
    assert set(design.PriorOptions.__annotations__) == {"prior", *design.prior_option_names()}
    own = {option.name for option in fields(cc.Design)}
    assert set(design.DesignOptions.__annotations__) == own | set(design.prior_option_names())


@pytest.mark.parametrize("options", [{}, {"balance": True, "best_of": 2, "target_sd": 0.5}])
def test_a_python_rule_gives_what_the_compiled_one_does(monkeypatch, options):
    def at_the_eap(examinee, bank):
        return information(bank, examinee.weights @ examinee.nodes)

    monkeypatch.setitem(selection.RULES, "registered", at_the_eap)
    options = RUN | options | {"prior": "filtered", "max_exposure": 2, "absence": 0.2}
    compiled = cc.simulate(BANK, **options)
    for rule in (at_the_eap, "registered"):
        xr.testing.assert_allclose(cc.simulate(BANK, selection=rule, **options), compiled)


@given(st.lists(st.floats(), min_size=24, max_size=24), st.integers(1, 30))
def test_no_merits_serve_a_barred_item(merits, best_of):
    rules = {"max_exposure": 2, "cool_down": 1, "balance": True, "best_of": best_of, "length": 3}
    weights = {"g0": 1, "g1": 1, "g2": 0}
    student = cc.Stepper(
        BANK, selection=lambda *_: merits, weights=weights, tests=5, seed=1, **rules
    )
    met = np.zeros((5, 24), int)
    for test in range(5):
        if test:
            student.next_test()
        while item := student.next_item():
            met[test, BANK.items.index(item)] += 1
            student.answer(1)
    assert (met.sum(axis=1) == 3).all()
    assert (met[1:] + met[:-1]).max() == 1
    assert met.sum(axis=0).max() <= 2
    assert not met[:, 2::3].any()


@pytest.mark.parametrize("returned", [3, "i3", None, [1.0, 2.0]])
def test_a_rule_that_gives_no_merits_is_refused(returned):
    with pytest.raises(cc.InputError, match="one number for each of the bank's 24 items"):
        cc.Stepper(BANK, selection=lambda *_: returned).next_item()


@pytest.mark.parametrize("rule", ["information", "weighted-information"])
def test_a_4pl_that_never_slips_is_the_3pl(rule):
    class Tabulated(cc.Logistic):
        """Not `Logistic` itself, so its log odds come from a table, as the 4PL's do."""

    twin = cc.Bank.from_model(BANK.items, Tabulated(BANK.a, BANK.b, BANK.c), BANK.groups)
    banks = (four_pl_bank(1.0), twin, BANK)
    general, tabulated, tuned = (cc.simulate(bank, selection=rule, **RUN) for bank in banks)
    assert (general.asked == tuned.asked).all()
    assert_allclose(general.hindsight_theta, tabulated.hindsight_theta, atol=1e-6)
    assert_allclose(general.hindsight_theta, tuned.hindsight_theta, atol=1e-3)


def test_a_4pl_is_scored_exactly(log):
    rows, theta = log.query("student == '1' and test == 2"), np.linspace(-9, 9, 3001)[:, None]
    item = [BANK.items.index(name) for name in rows["item"]]
    right = BANK.c + (0.8 - BANK.c) * expit(BANK.a * (theta - BANK.b))
    weights = norm.pdf(theta[:, 0]) * np.where(
        rows.response, right[:, item], 1 - right[:, item]
    ).prod(1)
    found = cc.score(rows, four_pl_bank(0.8), prior="independent").theta.item()
    assert found == pytest.approx(weights @ theta[:, 0] / weights.sum(), abs=1e-4)
    with pytest.raises(cc.InputError, match="has FourPL items"):
        four_pl_bank(0.8).to_frame("mirt")


def test_a_regression_and_an_upper_asymptote_are_recovered(random):
    hours = random.standard_normal(1000)
    truth = FourPL(np.full(12, 2.0), np.linspace(-1.5, 1, 12), 0.1, 0.85)
    marks = truth.draw_marks(random, (0.6 * hours + random.standard_normal(1000))[:, None])
    with pm.Model(coords={"item": [str(k + 1) for k in range(12)]}) as model:
        a, b = pm.LogNormal("a", 0.5, 0.5), pm.Normal("b", 0, 2, dims="item")
        items = FourPL(a, b, 0.1, pm.Beta("d", 8, 2))
        cc.marginal_responses(marks, items, mean=pm.Normal("effect") * hours)
    fit = cc.sample(model, draws=400, seed=1)
    for name, value in {"effect": 0.6, "d": 0.85, "a": 2.0}.items():
        draws = fit["posterior"][name]
        assert abs(draws.mean() - value) < 3 * draws.std() < 0.3 * value
    bank = cc.read_bank(fit, item_model=FourPL)
    assert_allclose(bank.b, truth.b, atol=0.25)
    assert_allclose(bank.c, 0.1)
    with pytest.raises(cc.InputError, match="item_model=FourPL"):
        cc.read_bank(fit)
    with pytest.raises(cc.InputError, match="looks like an upper asymptote"):
        cc.read_bank(fit.drop_nodes("constant_data"))


def test_parameters_of_the_wrong_length_are_refused():
    marks = made_up_marks(BANK, 20, seed=1)[0]
    for items, mean in [(23, 0.0), (24, pytensor.shared(np.zeros(19)))]:
        with pm.Model() as model:
            cc.marginal_responses(marks, cc.Logistic(1.0, pm.Normal("b", shape=items)), mean=mean)
        with pytest.raises(AssertionError, match="do not match the responses"):
            model.compile_logp(mode="FAST_COMPILE")({"b": np.zeros(items)})


def test_any_converged_posterior_with_a_and_b_is_a_bank(random, tmp_path, log):
    def tree(shift):
        dims, noise = ("chain", "draw", "question"), random.normal(0, 0.05, (2, 4, 500, 24))
        draws = {"a": (dims, BANK.a + noise[0]), "b": (dims, BANK.b + noise[1] + shift)}
        return xr.DataTree.from_dict(
            {"posterior": xr.Dataset(draws, {"question": list(BANK.items)})}
        )

    cc.save(tree(0), tmp_path / "own.nc")
    bank = cc.read_bank(tmp_path / "own.nc")
    assert bank.items == BANK.items
    assert_allclose([bank.a, bank.b], [BANK.a, BANK.b], atol=0.01)
    noisy = cc.simulate(bank, true_items=tmp_path / "own.nc", **RUN)
    assert_allclose(noisy.rmse, cc.simulate(bank, **RUN).rmse, atol=0.1)
    with pytest.raises(cc.InputError, match="has not converged: R-hat of b"):
        cc.read_bank(tree(np.arange(4)[:, None, None]))


def test_a_variable_that_would_be_misread_as_the_slopes_is_refused():
    with pm.Model(), pytest.raises(cc.InputError, match="is not the items' a"):
        cc.marginal_responses(np.eye(4), cc.Logistic(1.702 * pm.LogNormal("a"), np.zeros(4)))
    with pm.Model(), pytest.raises(cc.InputError, match="is not the items' c"):
        cc.marginal_responses(np.eye(4), cc.Logistic(1.0, np.zeros(4)), mean=pm.Normal("c"))


@pytest.mark.parametrize(("name", "shape"), [("c", (4, 500)), ("guessing", (4, 500, 3))])
def test_a_posterior_whose_guessing_is_in_doubt_is_refused(random, name, shape):
    dims = ("chain", "draw", "item")
    draws = {x: (dims, random.normal(1, 0.1, (4, 500, 3))) for x in "ab"}
    draws[name] = (dims[: len(shape)], random.beta(20, 80, shape))
    with pytest.raises(cc.InputError, match="uessing"):
        cc.read_bank(xr.DataTree.from_dict({"posterior": xr.Dataset(draws)}))


def test_a_rule_cannot_change_the_bank_and_its_labels_count():
    def careless(examinee, bank):
        np.subtract(bank.b, examinee.theta, out=bank.b)

    def labelled(examinee, bank):
        return pd.Series(bank.b, bank.items).sort_values()

    with pytest.raises(ValueError, match="read-only"):
        cc.Stepper(BANK, selection=careless).next_item()
    assert cc.Stepper(BANK, selection=labelled).next_item() == BANK.items[BANK.b.argmax()]


def test_a_bank_of_another_model_is_not_read_back_as_logistic():
    with pytest.raises(cc.InputError, match="a model of your own"):
        cc.read_bank(four_pl_bank(1.0).to_frame())
