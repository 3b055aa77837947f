from functools import partial

import arviz as az
import matplotlib as mpl
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plain import AWKWARD, made_up_marks, marginal_log_likelihoods, random_bank
from posteriors import assert_same_posterior
from scipy import stats

import chaincat_bayes as cc
from chaincat_bayes.data.convergence import diagnose
from chaincat_bayes.inference.models.transforms import NormalScore
from chaincat_bayes.inference.sampling.density import Density
from chaincat_bayes.inference.sampling.sample import Effort, sample_quickly
from chaincat_bayes.inference.sampling.skewed import SkewedNormal
from chaincat_bayes.inference.sampling.whitening import whiten_in_place
from chaincat_bayes.readers.banks.bank import read_item_draws
from models import two_pl

mpl.use("agg")
BANK = random_bank(11, 8)


@pytest.fixture(scope="module")
def answers():
    frame, _ = made_up_marks(BANK, 150, seed=1, missing=0.15)
    frame.iloc[0] = 1
    return frame.set_axis([f"{k:03}" for k in range(150)])


@pytest.fixture(scope="module")
def fit(answers):
    return cc.calibrate(answers, groups={item: item < "i4" for item in BANK.items}, seed=1)


def test_the_fast_and_textbook_models_have_one_posterior(answers, fit):
    model = two_pl.build(answers.fillna(-1).to_numpy(np.int8))
    textbook = cc.sample(model, whiten=False, draws=2000, seed=2)
    assert_same_posterior(
        fit, textbook, ["a", "intercept", "log_slope_mean", "log_slope_sd", "theta"]
    )


def test_the_log_likelihood_is_each_students_with_theta_integrated_out(answers, fit):
    draw = fit["posterior"].isel(chain=2, draw=17)
    plain = marginal_log_likelihoods(answers.to_numpy(), draw["a"].values, draw["intercept"].values)
    assert_allclose(fit["log_likelihood"]["responses"][2, 17], plain, atol=1e-3)


def test_the_students_table_summarises_their_draws(fit):
    theta, table = fit["posterior"]["theta"], fit["students"]
    assert_allclose(table["theta"], theta.mean(["chain", "draw"]), atol=0.05)
    assert_allclose(table["sd"], theta.std(["chain", "draw"]), rtol=0.06)
    assert (theta < table["lower"]).mean() == pytest.approx(0.05, abs=0.003)
    assert (theta > table["upper"]).mean() == pytest.approx(0.05, abs=0.003)


def test_the_saved_result_serves_arviz_and_serves_as_a_bank(fit, tmp_path):
    cc.save(fit, tmp_path / "fit.nc")
    saved = xr.load_datatree(tmp_path / "fit.nc")
    summary = az.summary(saved, coords={"student": ["007"]})
    assert {"a[i3]", "b[i3]", "theta[007]"} <= set(summary.index)
    assert az.loo(saved).p == pytest.approx(14, abs=4)  # sixteen parameters, partly pooled
    for plot in (az.plot_dist, az.plot_trace, az.plot_forest):
        plot(saved, var_names=["a"])
    az.plot_energy(saved)
    bank, means = cc.read_bank(tmp_path / "fit.nc"), fit["posterior"].mean(["chain", "draw"])
    assert_allclose(bank.b, -means["intercept"] / means["a"])
    assert bank.groups == ("True",) * 4 + ("False",) * 4


def test_a_seed_repeats_a_fit(answers, fit):
    assert cc.calibrate(answers, seed=1)["posterior"].equals(fit["posterior"])


def test_the_users_priors_are_used(answers):
    firm = cc.ItemPriors(
        slope=pm.LogNormal.dist(np.log(2), 0.01), intercept=pm.Normal.dist(1, 0.01)
    )
    bank = cc.read_bank(cc.calibrate(answers, priors=firm, seed=1))
    assert_allclose([bank.a, bank.b], [[2] * 8, [-0.5] * 8], atol=0.02)


@pytest.mark.parametrize(
    ("file", "flagged"),
    [
        ("reversed_item.csv", {"Q3": "reversed"}),
        ("constant_items.csv", {"Q9": "constant: all right", "Q10": "constant: all wrong"}),
    ],
)
def test_unusable_items_are_named_and_kept_out(file, flagged):
    frame = pd.read_csv(AWKWARD / file, dtype={"student": str}, index_col="student")
    frame.loc["ace"] = 1
    frame.loc["ace", "Q10" if "Q10" in frame else "Q3"] = 0
    fit = cc.calibrate(frame, seed=1)
    flags = fit["items"]["flags"].to_series()
    assert flags[list(flagged)].to_dict() == flagged
    assert set(frame) - set(cc.read_bank(fit).items) == set(flagged)
    by_chain = fit["posterior"]["theta"].mean("draw")
    assert (by_chain.sel(student="ace") > by_chain.max("student") - 0.1).all()


def test_absent_students_keep_their_rows_and_get_no_score():
    table = (
        cc.calibrate(AWKWARD / "absent_students.csv", seed=1)["students"]
        .to_dataset()
        .to_dataframe()
    )
    assert list(table.index[table.theta.isna()]) == ["002", "003", "004"]
    assert list(table.index[table["flags"] == "absent"]) == ["002", "003", "004"]


def test_sampling_tries_again_with_more_effort(answers):
    tree = cc.sample(
        cc.build_item_model(answers),
        draws=30,
        seed=1,
        efforts=[Effort(100, 1, 0.8), Effort(400, 60, 0.95)],
    )
    assert tree["sample_stats"].attrs["attempts"] == 2
    assert az.ess(tree, var_names=["a"])["a"].min() >= 400


def test_a_posterior_that_cannot_be_sampled_fails_with_its_draws():
    with pm.Model() as funnel:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("log_scale", 0, 6)))
    efforts = [Effort(100, 1, 0.8), Effort(100, 4, 0.85)]
    with pytest.raises(cc.ConvergenceError, match=r"after 2 tries: .*divergences") as failure:
        cc.sample(funnel, draws=50, whiten=False, efforts=efforts, seed=1)
    assert failure.value.draws["posterior"].sizes["draw"] == 200


def test_a_large_bank_keeps_all_its_draws_when_the_students_are_thinned(tmp_path):
    frame, _ = made_up_marks(random_bank(3, 250), 300, seed=1, missing=0.7)
    fit = cc.calibrate(frame, model="2pl", seed=1)
    every_draw = fit["unthinned_posterior"].to_dataset()
    assert "theta" not in every_draw
    assert_allclose(
        fit["posterior"]["b"], every_draw["b"][:, : (every_draw.sizes["draw"] + 1) // 2]
    )
    assert_allclose(az.bfmi(fit)["energy"], 1, atol=0.35)
    assert "The students' thetas were drawn at 1," in cc.methods_paragraph(fit)
    cc.save(fit, tmp_path / "fit.nc")
    for source in (fit, tmp_path / "fit.nc", cc.item_posterior(fit)):
        draws = read_item_draws(source)
        assert len(draws.a) == 4 * every_draw.sizes["draw"]
        assert_allclose(draws.a.mean(axis=0), fit["bank"]["a"])


def test_split_hmc_samples_a_posterior_that_is_not_normal():
    with pm.Model() as model:
        pm.Gamma("x", 6, 2, shape=3)
        pm.MvNormal("y", [1, -2], [[1, 0.99], [0.99, 1]])
    tree = sample_quickly(Density(model, dense=True), True, 2000, 4, 1, None)
    assert tree["sample_stats"].attrs["sampler"] == "split HMC"
    draws = tree["posterior"]
    assert_allclose([draws["x"].mean(), draws["x"].std()], [3, 6**0.5 / 2], atol=0.03)
    assert_allclose(np.quantile(draws["x"], [0.01, 0.99]), [0.893, 6.554], rtol=0.04)
    assert (
        np.corrcoef([tree["sample_stats"][x].values.ravel() for x in ("energy", "lp")])[0, 1] < -0.6
    )
    assert float(draws["y"].diff("y_dim_0").std()) == pytest.approx(0.02**0.5, rel=0.03)


@given(st.integers(0, 999), st.sampled_from([-0.5, -0.2, 0.0, 0.35]))
def test_a_skewed_normal_is_found_from_a_few_of_its_draws(seed, skew):
    def log_density(x):  # that of Jones and Pewsey's distribution
        inner = np.arcsinh(x / 2) - skew
        return stats.norm.logpdf(2 * np.sinh(inner)) + np.log(np.cosh(inner) / np.hypot(2, x))

    def gradient(x):
        return (log_density(x + 1e-6) - log_density(x - 1e-6)) / 2e-6

    normals = np.random.default_rng(seed).standard_normal((80, 1))
    points = 2 * np.sinh(np.arcsinh(normals / 2) + skew)
    found = SkewedNormal.nearest(points, gradient(points))

    def in_z(z):
        point = found.point_at(np.array([z]))
        return found.in_z(np.array([z]), log_density(point).item(), gradient(point))

    for z in (-2.0, -0.5, 1.0, 2.0):
        assert found.z_of(found.point_at(z)) == pytest.approx(z)
        assert in_z(z)[1] == pytest.approx((in_z(z + 1e-4)[0] - in_z(z - 1e-4)[0]) / 2e-4, abs=1e-4)
    # At a skew of -0.5, the nearest normal leaves a mean square of about 0.15.
    quantiles = stats.norm.ppf(np.linspace(0.01, 0.99, 50))
    assert np.mean([(in_z(z)[1] + z) ** 2 for z in quantiles]) < 0.02


def test_nuts_takes_over_where_the_posterior_is_far_from_normal():
    with pm.Model() as banana:
        pm.Normal("y", pm.Normal("x") ** 2, 0.4)
    tree = sample_quickly(Density(banana, dense=True), True, None, 4, 1, None)
    assert tree["sample_stats"].attrs["sampler"] == "NUTS"
    assert float(tree["posterior"]["y"].mean()) == pytest.approx(1, abs=0.15)


@given(
    st.integers(0, 99),
    st.integers(2, 5),
    st.integers(4, 200),
    st.floats(-0.9, 0.99),
    st.floats(0, 0.6),
)
def test_the_diagnostics_are_arvizs(seed, chains, length, correlation, rejected):
    random = np.random.default_rng(seed)
    draws = random.standard_t(3, (3, chains, length))
    for k in range(1, length):
        moved = draws[..., k] + correlation * draws[..., k - 1]
        draws[..., k] = np.where(random.random(moved.shape) < rejected, draws[..., k - 1], moved)
    labelled = xr.DataArray(draws, dims=("x", "chain", "draw"))
    found = diagnose(labelled.to_dataset(name="draws"), divergences=0)
    assert_allclose(found["rhat"], az.rhat(labelled).max())
    assert_allclose(found["ess_bulk"], az.ess(labelled, method="bulk").min())
    assert_allclose(found["ess_tail"], az.ess(labelled, method="tail", prob=(0.05, 0.95)).min())


def test_whitening_finds_a_direction_that_only_a_wide_prior_fixes():
    with pm.Model() as ridge:
        x = pm.Normal("x", 0, 30, shape=2)
        pm.Normal("total", x.sum(), 0.003, observed=50.0)
    whiten_in_place(density := Density(ridge, dense=True))
    assert_allclose(density.shift, 25, atol=0.1)
    assert_allclose(np.linalg.eigvalsh(density.scale), [0.003 / 2**0.5, 30], rtol=0.02)


def test_a_banks_monte_carlo_error_is_under_a_twentieth_of_its_sd():
    marks = made_up_marks(random_bank(3, 15), 500, 1)[0]
    fits = [cc.calibrate(marks, seed=seed) for seed in range(4)]
    assert all(fit["sample_stats"].attrs["sampler"] == "split HMC" for fit in fits)
    for name in "ab":
        between_seeds = np.var([fit["bank"][name] for fit in fits], axis=0, ddof=1)
        assert np.sqrt(np.mean(between_seeds / fits[0]["bank"][f"{name}_sd"].values ** 2)) < 1 / 20


@pytest.mark.parametrize(("model", "students"), [("2pl", 40), ("3pl", 150)])
def test_small_classes_and_the_3pl_get_the_posterior_that_nuts_does(model, students):
    built = cc.build_item_model(made_up_marks(random_bank(3, 16), students, 1)[0], model=model)
    density = Density(built, dense=True)
    quick, by_nuts = (
        sample_quickly(density, is_quick, 3000, 4, 1, None) for is_quick in (True, False)
    )
    assert quick["sample_stats"].attrs["sampler"] == "split HMC"
    for name in ("a", "intercept", "c")[: int(model[0])]:
        exact = by_nuts["posterior"][name]
        z = (quick["posterior"][name] - exact.mean(["chain", "draw"])) / exact.std(
            ["chain", "draw"]
        )
        assert abs(z.mean(["chain", "draw"])).max() < 0.12
        # A slope's SD hangs on a few far draws under either sampler, so the tails are counted instead.
        ends = exact.quantile([0.05, 0.95], ["chain", "draw"])
        below = (quick["posterior"][name] < ends).mean(["chain", "draw"])
        assert abs(below - below["quantile"]).max() < 0.025
        assert abs(below.mean("item") - below["quantile"]).max() < 0.006


def test_a_prior_on_guessing_keeps_its_own_bounds():
    marks = made_up_marks(random_bank(3, 16), 150, 1)[0]
    priors = cc.ItemPriors(guessing=pm.Uniform.dist(0.1, 0.15))
    built = cc.build_item_model(marks, model="3pl", priors=priors)
    assert "c_interval__" in built.initial_point()


@given(st.floats(-5, 6), st.floats(1, 100))
def test_a_rare_shares_normal_score_is_its_quantile(z, beta):
    transform = NormalScore(beta)
    evaluated = partial(pt.TensorVariable.eval, mode="FAST_COMPILE")
    share = stats.beta(1, beta).isf(stats.norm.sf(z))
    log_slope = stats.norm.logpdf(z) - stats.beta(1, beta).logpdf(share)
    z = pt.constant(z, dtype=float)
    assert evaluated(transform.backward(z)) == pytest.approx(share, rel=1e-5)
    assert evaluated(transform.log_jac_det(z)) == pytest.approx(log_slope, abs=1e-4)
    assert evaluated(transform.forward(transform.backward(z))) == pytest.approx(z.data, abs=1e-4)


def test_the_long_tail_of_a_slope_in_a_test_of_three_items_is_found(real_data):
    """By importance sampling, P(a > 3) is 0.021. Split HMC gives 0.009."""
    marks = pd.read_csv(real_data / "lsat7.csv").iloc[:, :3]
    slopes = [cc.calibrate(marks, seed=seed)["posterior"]["a"][..., 2] for seed in range(5)]
    assert np.mean([(draws > 3).mean() for draws in slopes]) == pytest.approx(0.021, abs=0.007)
