import subprocess
import sys

import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from plain import AWKWARD

import chaincat_bayes as cc


def test_the_demo_runs_the_whole_path(run, tmp_path, standin):
    status, printed = run("demo", "-o", tmp_path)
    assert status == 0
    assert "synthetic" in printed
    bank = pd.read_csv(tmp_path / "calibrate/bank.csv")
    assert list(bank) == ["item", "a", "b", "a_sd", "b_sd", "group"]
    assert (abs(bank.b - standin.b) < 4 * bank.b_sd).all()
    simulated, scores = (
        cc.load(tmp_path / "simulate/simulation.nc"),
        pd.read_csv(tmp_path / "score/scores.csv"),
    )
    assert list(scores)[:6] == ["student", "test", "theta", "sd", "lower", "upper"]
    assert_allclose(scores.theta, simulated.theta.values.ravel(), atol=1e-6)
    summary = pd.read_csv(tmp_path / "simulate/summary.csv")
    assert list(summary)[:6] == ["scenario", "test", "bias", "sd", "rmse", "coverage"]
    assert_allclose(summary.rmse, simulated.rmse[0], atol=1e-6)


def test_a_log_of_several_scenarios_has_unique_ids(run, tmp_path):
    run(
        "simulate",
        "fci-standin",
        "--scenario",
        "paper",
        "--students",
        3,
        "--keep-log",
        "-o",
        tmp_path,
    )
    assert pd.read_csv(tmp_path / "log.csv").student.nunique() == 21


def test_a_design_file_is_the_same_as_its_options(run, tmp_path):
    (tmp_path / "d.toml").write_text(
        'prior = "chained"\nfirst-sigma = 1\nbalance = true\nlength = 9\n'
    )
    common = ["simulate", "fci-standin", "--seed", 1, "--length", 4, "--no-report", "-o"]
    run(*common, tmp_path / "a", "--design", tmp_path / "d.toml")
    run(*common, tmp_path / "b", "--prior", "chained", "--first-sigma", 1, "--balance")
    xr.testing.assert_equal(*(cc.load(tmp_path / name / "simulation.nc") for name in "ab"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["calibrate", AWKWARD / "stray_code.csv"], "--missing 9"),
        (["calibrate", "nowhere.csv"], "nowhere.csv: No such file"),
        (["calibrate", AWKWARD / "clean.csv", "--exclude", "Q99"], "no item Q99"),
        (
            ["simulate", "fci-standin", "--prior", "filtered", "--sigma", 0.3],
            "does not use --sigma",
        ),
        (["simulate", "fci-standin", "--prior", "chained", "--step", 0.3], "does not use --step"),
        (["simulate", "fci-standin", "--length", 31], "Lower --length"),
        (["simulate", "fci-standin", "--max-exposure", 1], "--max-exposure 2"),
        (["simulate", "fci-standin", "--max-exposure", "some"], "whole number"),
        (["simulate", "fci-standin", "--students", 10**12], "--students must be"),
        (["simulate", "fci-standin", "--balance", "--weights", "a=1,5"], "as 'A=2,B=0.5'"),
        (["simulate", AWKWARD / "bank_mirt.csv", "--length", 2, "--balance"], "no content groups"),
        (["simulate", "fci-standin", "--length", "none"], "whole number"),
        (["replay", AWKWARD / "clean.csv"], "Missing option"),
        (["score", AWKWARD / "log_conflict.csv", "--bank", "fci-standin"], "Q13"),
    ],
)
def test_bad_input_ends_with_status_2_and_writes_nothing(run, tmp_path, words, message):
    status, printed = run(*words, "-o", tmp_path / "out")
    assert status == 2
    assert message in printed
    assert not list(tmp_path.iterdir())


def test_an_unconverged_posterior_ends_with_status_3_and_no_bank(run, tmp_path):
    status, printed = run(
        "calibrate", AWKWARD / "clean.csv", "--draws", 10, "--seed", 1, "-o", tmp_path
    )
    assert status == 3
    assert "ESS" in printed
    assert [file.name for file in tmp_path.glob("[!.]*")] == ["unconverged.nc"]
    assert "a" in cc.load(tmp_path / "unconverged.nc")["posterior"]
    with pytest.raises(cc.InputError, match="holds no bank"):
        cc.read_bank(tmp_path / "unconverged.nc")


def test_an_input_is_never_overwritten(run, tmp_path):
    (log := tmp_path / "scores.csv").write_bytes(
        before := (AWKWARD / "log_week_labels.csv").read_bytes()
    )
    assert run("score", log, "--bank", "fci-standin", "-o", tmp_path)[0] == 2
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_a_result_from_a_later_release_is_refused(tmp_path):
    cc.save(xr.Dataset(attrs={"format_version": 99}), tmp_path / "new.nc")
    with pytest.raises(cc.InputError, match="Upgrade"):
        cc.load(tmp_path / "new.nc")


def test_scoring_loads_no_heavy_library(tmp_path):
    words = [
        "score",
        AWKWARD / "log_week_labels.csv",
        "--bank",
        "fci-standin",
        "--no-report",
        "-o",
        tmp_path,
    ]
    command = [sys.executable, "-X", "importtime", "-m", "chaincat_bayes", *words]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "xarray" in imported
    assert not {"pymc", "arviz", "nutpie", "matplotlib"} & set(imported)


def test_a_design_files_cap_can_be_lifted(run, tmp_path):
    (design := tmp_path / "d.toml").write_text('prior = "chained"\nmax_exposure = 2\n')
    run("simulate", "fci-standin", "--design", design, "--max-exposure", "none", "-o", tmp_path)
    assert cc.load(tmp_path / "simulation.nc").repeats.sel(times=9).item() > 0
    swept = cc.sweep("fci-standin", {"max_exposure": [2, None]}, design=design, students=50)
    assert (swept.repeats.sel(times=9) > 0).values.ravel().tolist() == [False, True]


def test_there_is_no_response_where_nothing_was_asked(standin):
    design = {"prior": "independent", "length": [12, 9], "target_sd": 0.45}
    result = cc.simulate(standin, students=50, absence=0.3, keep_log=True, seed=1, **design)
    assert (result.response.isnull() == (result.asked < 0)).all()
    assert result.response.mean() == pytest.approx(cc.simulated_log(result).response.mean())


def test_catr_gets_a_matrix_of_four_numbers(standin):
    assert list(standin.to_frame("catr")) == ["item", "a", "b", "c", "d"]
