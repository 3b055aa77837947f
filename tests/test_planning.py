import re
import tomllib

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from plain import exact_posterior, made_up_marks

import chaincat_bayes as cc
from chaincat_bayes.report.wording import recommendation
from chaincat_bayes.studies.race import measures
from chaincat_bayes.studies.run import Run
from chaincat_bayes.studies.scenarios import make_scenarios


def test_the_plan_recommends_the_fewest_items_that_reach_the_target(standin):
    over, common = (
        {"length": [3, 10, 31], "tests": [3, 5]},
        {"students": 400, "class_size": 40, "seed": 1},
    )
    found = cc.plan(standin, over, target=0.36, **common)
    table = found.to_dataframe()
    assert (len(table), cc.settings(found)["refused"]) == (24, 12)
    beaten = [
        ((table["items"] <= row.items) & (table.rmse < row.rmse)).any()
        for row in table.itertuples()
    ]
    assert list(table.frontier) == [not flag for flag in beaten]
    best = table[table.recommended].iloc[0]
    assert best["items"] == table[table.rmse <= 0.36]["items"].min()
    again = cc.simulate(standin, design=cc.recommended_design(found), **common)
    assert best.rmse == pytest.approx(float(again.hindsight_rmse[0, [0, -1]].mean()))
    ends = cc.pre_post(standin, prior="hierarchical", **common)
    assert best.pre_post_rmse == pytest.approx(float(ends.hindsight_rmse.mean()))


@pytest.mark.parametrize("target", [0.2, 0.42])
def test_a_race_picks_what_simulating_every_design_in_full_would(standin, target):
    common = {"students": 1600, "class_size": 100, "seed": 4, "tests": 3, "balance": False}
    lengths = [2, 4, 6, 10]
    found = cc.plan(standin, {"length": lengths}, target=target, prior="hierarchical", **common)
    in_full = [
        measures(cc.simulate(standin, length=length, **common))["rmse"] for length in lengths
    ]
    best = next((place for place, rmse in enumerate(in_full) if rmse <= target), 3)
    assert list(found.recommended) == [place == best for place in range(4)]
    assert float(found.rmse[best]) == pytest.approx(in_full[best])
    assert (found.students[best], found.students[0]) == (1600, 200)
    assert abs(found.rmse - in_full).max() < 3 * found.rmse_se.max()
    assert "stopped early, after as few as 200" in cc.methods_paragraph(found)


def test_a_run_that_goes_on_in_stages_gives_what_simulate_does(standin):
    design = cc.make_design(tests=3, length=4)
    scenarios = make_scenarios(["classroom", "by-topic"], 160, 3, seed=1)
    run = Run(standin, design, scenarios, 1, 20, 0.1, keep_log=True)
    options = {"scenario": scenarios, "class_size": 20, "absence": 0.1, "keep_log": True}
    whole = cc.simulate(standin, design=design, seed=1, **options)
    run.advance(1)
    part = run.result()
    assert 0 < run.done < 160
    first = whole.isel({"student": slice(run.done), "class": slice(run.done // 20)})
    names = ["theta", "hindsight_theta", "gain", "response"]
    xr.testing.assert_equal(part[names], first[names])
    assert_allclose(part.rmse, ((first.theta - first.true_theta) ** 2).mean("student") ** 0.5)
    run.advance(160)
    xr.testing.assert_identical(run.result(), whole)


@pytest.mark.parametrize("students", [20, 2000])
def test_a_plan_on_few_simulees_says_that_it_is_rough(standin, students):
    found = cc.plan(standin, prior="chained", tests=3, students=students, seed=1)
    assert ("so few simulees" in recommendation(found)[0]) == (students == 20)


def test_the_luck_of_absences_makes_no_design_seem_shorter(standin):
    common = {"length": 5, "tests": 3, "balance": False, "students": 1000, "class_size": 100}
    found = cc.plan(standin, target=0.9, absence=0.2, seed=1, **common)
    assert set(found["items"].values) == {12}
    assert found.prior[found.recommended].item() == "hierarchical"


def test_paths_of_your_own_are_not_judged_by_their_first_rows(standin):
    in_order = np.repeat(np.linspace(-4, 1, 1000)[:, None], 3, axis=1)
    over = {"length": [2, 6], "balance": [False]}
    found = cc.plan(
        standin, over, scenario=in_order, tests=3, students=1000, class_size=100, seed=1
    )
    assert (found.students == 1000).all()
    assert np.isfinite(found.gain_sd[found.frontier]).all()


def test_the_command_ends_with_a_sentence_and_a_design_that_simulate_takes(run, tmp_path):
    search = [
        "--length",
        "3,5",
        "--tests",
        9,
        "--balance",
        "--max-exposure",
        "auto",
        "--cool-down",
        "0,2",
    ]
    status, printed = run(
        "plan",
        "fci-standin",
        *search,
        "--students",
        400,
        "--new-items",
        2,
        "--seed",
        1,
        "-o",
        tmp_path,
    )
    assert status == 0
    assert printed.splitlines()[-3].startswith("No design reaches an RMSE of 0.3")
    best = pd.read_csv(tmp_path / "designs.csv").query("recommended").iloc[0]
    assert (
        tomllib.loads((tmp_path / "design.toml").read_text())["max_exposure"]
        == best.max_exposure
        == 3
    )
    run(
        "simulate",
        "fci-standin",
        "--design",
        tmp_path / "design.toml",
        "--students",
        400,
        "--seed",
        1,
        "-o",
        tmp_path / "again",
    )
    assert pd.read_csv(tmp_path / "again/summary.csv").rmse.mean() == pytest.approx(
        best.rmse_as_of, abs=1e-6
    )
    assert len(pd.read_csv(tmp_path / "bank_gaps.csv")) == 5
    assert "Imagined items with a slope of" in cc.methods_paragraph(cc.load(tmp_path / "plan.nc"))


def test_a_narrow_terminal_loses_no_column_of_the_frontier(run, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    search = ["--length", 5, "--tests", 4, "--prior", "chained", "--cool-down", "0,1"]
    _, printed = run(
        "plan", "fci-standin", *search, "--students", 200, "--new-items", 0, "-o", tmp_path
    )
    best = pd.read_csv(tmp_path / "designs.csv").iloc[0]
    assert "cool" in printed
    assert re.search(rf"{best.rmse:.3f} +{best.rmse_se:.3f} +{best.gain_sd:.3f}", printed)


def test_every_design_survives_its_file(tmp_path):
    design = cc.make_design(
        length=[4, 2, 4],
        balance=True,
        weights={'Kräfte "A"': 2, "b.c": 0.5},
        target_sd=0.4,
        step_prior=(0.1, 0.3),
    )
    (tmp_path / "design.toml").write_text(design.to_toml(), "utf-8")
    assert cc.make_design(tmp_path / "design.toml") == design


def test_interpolated_errors_are_near_those_of_simulating_every_item(standin):
    design = {
        "prior": "filtered",
        "balance": True,
        "max_exposure": 3,
        "students": 20_000,
        "seed": 1,
    }
    gaps = cc.bank_gaps(standin, additions=6, **design)
    assert gaps.simulated.values.tolist() == [True, True, False, False, False, True, True]
    shares = pd.Series(standin.groups).value_counts().to_dict()

    def error_with(groups, difficulties):
        grown = cc.Bank(
            [*standin.items, *(f"new {k}" for k in range(len(groups)))],
            [*standin.a, *[2.3] * len(groups)],
            [*standin.b, *difficulties],
            groups=[*standin.groups, *groups],
        )
        return measures(cc.simulate(grown, weights=shares, **design))["rmse"]

    groups, difficulties = gaps.new_group.values[1:], gaps.b.values[1:]
    simulated = np.array([error_with(groups[:k], difficulties[:k]) for k in range(7)])
    whole_fall = simulated[0] - simulated[-1]
    assert abs(gaps.rmse.values - simulated).max() < 0.1 * whole_fall

    firsts = [
        error_with([g], [b]) for g, b in zip(gaps.group.values, gaps.first_b.values, strict=True)
    ]
    assert gaps.first_rmse.values == pytest.approx(firsts)
    assert cc.bank_gaps(standin, additions=3, thorough=True, **design).simulated.all()


def test_under_the_hierarchical_prior_each_groups_first_item_is_interpolated_too(standin):
    design = {"tests": 3, "length": 5, "balance": True, "max_exposure": 2}
    gaps = cc.bank_gaps(standin, additions=5, seed=1, **design)
    assert gaps.simulated.values.tolist() == [True, False, False, False, False, True]
    assert not gaps.first_simulated.any()
    best = gaps.isel(group=gaps.first_rmse.argmin("group"))
    assert best.first_rmse == pytest.approx(gaps.rmse[1])

    afresh = cc.bank_gaps(standin, additions=0, students=12_000, seed=2, **design)
    assert afresh.first_simulated.all()
    changes = [each.first_rmse - each.rmse[0] for each in (gaps, afresh)]
    # Such short tests are the hardest case in analyses/bank, as one group's item is overrated.
    assert np.sqrt(((changes[0] - changes[1]) ** 2).mean()) < -changes[1].min() / 3
    assert changes[0].argmax("group") == changes[1].argmax("group")


def test_with_no_additions_each_group_still_has_its_item(standin):
    gaps = cc.bank_gaps(standin, additions=0, prior="filtered", balance=True, seed=1)
    assert gaps.sizes == {"added": 1, "group": 5}
    assert (gaps.first_rmse < gaps.rmse.item()).all()


def test_the_item_that_is_lacking_is_as_good_as_the_best_by_trial(standin):
    design = {"prior": "filtered", "balance": True, "max_exposure": 3, "students": 6000, "seed": 1}
    gaps = cc.bank_gaps(standin, additions=3, **design)
    shares = pd.Series(standin.groups).value_counts().to_dict()

    def error_with(group, b):
        grown = cc.Bank(
            [*standin.items, "new"],
            [*standin.a, 2.3],
            [*standin.b, b],
            groups=[*standin.groups, group],
        )
        return measures(cc.simulate(grown, weights=shares, **design))["rmse_as_of"]

    tried = [error_with(group, b) for group in standin.group_names for b in (-1.5, -0.7, 0, 0.7)]
    before, after = gaps.rmse_as_of.values[:2]
    assert before - after > 0.8 * (before - min(tried))
    assert (gaps.rmse_as_of.diff("added") < 0).all()


def test_a_replay_uses_the_real_answers_and_reaches_the_full_test(standin):
    marks = made_up_marks(standin, 40, seed=1)[0]
    result = cc.replay(
        marks[marks.columns[::-1]], standin, prior="filtered", step=0, length=10, tests=3
    ).isel(scenario=0)
    given = np.take_along_axis(marks.to_numpy(), result.asked.values.reshape(40, -1), axis=1)
    assert (result.response.values.reshape(40, -1) == given).all()
    assert_allclose(
        result.true_theta[0, 0],
        exact_posterior(standin, np.arange(30), marks.iloc[0], 0, 1)[0],
        atol=1e-4,
    )
    assert result.rmse[0] > result.rmse[1] > 1e-4 > result.rmse[2]
    with pytest.raises(cc.InputError, match="has blanks"):
        cc.replay(marks.mask(np.eye(40, 30, dtype=bool)), standin)


def test_true_items_are_drawn_by_class_while_the_test_believes_the_bank(standin):
    shifts = xr.DataArray([[-1.0, 1.0]], dims=["chain", "draw"])
    table = standin.to_frame().set_index("item")[["a", "b"]].to_xarray()
    posterior = xr.Dataset({"a": 0 * shifts + table["a"], "b": shifts + table["b"]})
    calibration = xr.DataTree.from_dict({"bank": table, "posterior": posterior})
    design = {
        "prior": "independent",
        "length": 30,
        "tests": 1,
        "scenario": [0.0],
        "class_size": 50,
        "students": 2000,
        "seed": 1,
    }
    noisy = cc.simulate(standin, true_items=calibration, **design)
    by_class = noisy.theta.squeeze().groupby("in_class").mean().values
    assert_allclose(abs(by_class), 0.9, atol=0.2)
    assert 0.25 < (by_class > 0).mean() < 0.75
    assert_allclose(
        cc.simulate(standin, true_items=standin, **design).theta,
        cc.simulate(standin, **design).theta,
    )


def test_the_replay_command_under_the_default_prior(run, tmp_path, standin):
    made_up_marks(standin, 60, seed=1)[0].to_csv(tmp_path / "marks.csv", index=False)
    words = ["replay", tmp_path / "marks.csv", "--bank", "fci-standin", "--length", 10]
    assert run(*words, "-o", tmp_path)[0] == 0
    assert pd.read_csv(tmp_path / "summary.csv").correlation[0] > 0.9
