import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain import chance, exact_posterior, random_bank

import chaincat_bayes as cc
from analyses.paper import run as paper


def test_pre_post_matches_enumerating_every_pattern():
    bank, items = random_bank(4, 6), np.arange(6)
    patterns = np.array(list(itertools.product([0, 1], repeat=6)))
    eaps = np.array([exact_posterior(bank, items, pattern, 0, 0.6)[0] for pattern in patterns])
    result = cc.pre_post(bank, sigma=0.6, scenario="linear 0 to 1", students=100_000, seed=1)
    for test, theta in [(1, 0.0), (9, 1.0)]:
        weights = np.where(patterns, chance(bank, theta), 1 - chance(bank, theta)).prod(axis=1)
        exact = [weights @ eaps - theta, np.sqrt(weights @ (eaps - theta) ** 2)]
        found = result.sel(test=test).squeeze()
        assert_allclose([found.bias, found.rmse], exact, atol=0.004)


def test_pre_post_meets_the_simulees_of_the_course(standin):
    course, ends = (run(standin, students=50, seed=2) for run in (cc.simulate, cc.pre_post))
    assert_allclose(ends.true_theta, course.true_theta.sel(test=[1, 9]))


def test_the_falling_paths_mirror_the_rising(standin):
    rising, falling = (
        cc.simulate(standin, prior="chained", scenario=name, students=1).true_theta
        for name in ("paper", "paper-falling")
    )
    assert_allclose(falling, -rising)
    assert list(rising.sel(scenario="step 0 to 0.5")[0]) == [0] * 4 + [0.5] * 5


def test_monte_carlo_errors_are_the_spread_between_seeds(standin):
    runs = [
        cc.average_rmse(
            cc.simulate(standin, prior="chained", scenario="paper", students=200, seed=seed)
        )
        for seed in range(120)
    ]
    for kind in ("overall", "time_averaged"):
        spread = np.std([run[f"{kind}_rmse"] for run in runs], axis=0)
        assert_allclose(np.mean([run[f"{kind}_se"] for run in runs], axis=0), spread, rtol=0.2)


def test_a_sweep_is_its_runs_on_common_random_numbers(standin, tmp_path):
    fixed = {"prior": "chained", "students": 500, "seed": 3}
    over = {"sigma": [0.3, 0.301], "length": [5, 10], "max_exposure": [None, "auto"]}
    swept = cc.sweep(standin, over, **fixed)
    assert swept.rmse.dims == ("sigma", "length", "max_exposure", "scenario", "test")
    alone = cc.simulate(standin, sigma=0.301, length=5, max_exposure="auto", **fixed)
    assert_allclose(swept.rmse.sel(sigma=0.301, length=5, max_exposure="auto"), alone.rmse)
    assert abs(swept.overall_rmse.diff("sigma")).max() < swept.overall_se.min() / 4
    cc.save(swept, tmp_path / "sweep.nc")
    assert cc.load(tmp_path / "sweep.nc").equals(swept)
    with pytest.raises(cc.InputError, match="Cannot sweep colour"):
        cc.sweep(standin, {"colour": [1]})


def test_the_papers_thirty_figures(standin):
    size = {"scenario": "paper", "students": 10_000, "seed": 1}
    curves = paper.sigma_curves(standin, **size)
    tables = paper.table_1(curves), paper.table_2(standin, **size)
    gaps = np.concatenate([abs(table.rmse - table.published) for table in tables])
    assert len(gaps) == 30
    assert gaps.max() <= 0.025
    assert gaps.mean() <= 0.008
    assert curves["chained"].overall_rmse.idxmin() == 0.3
    for method, sigma in paper.SIGMAS.items():
        assert (
            curves[method].overall_rmse.sel(sigma=sigma)
            <= curves[method].overall_rmse.min() + 0.003
        )


def test_the_papers_figure_4(standin):
    run = cc.simulate(standin, prior="chained", scenario="linear 0 to 1", students=10_000, seed=1)
    use = run.item_use.mean(["scenario", "test"]).to_series()
    assert use[["Q13", "Q25", "Q26", "Q30"]].min() > 0.9
    assert use[["Q17", "Q18"]].sum() > 0.95
