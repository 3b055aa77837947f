"""Calibration against the textbook model and against other Python packages, and at scale."""

import sys
import tempfile
import time
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pandas as pd
from numpy.typing import NDArray

import chaincat_bayes as cc
from analyses.common import generated_answers, keep, measure_process, random_bank
from models import two_pl

HERE = Path(__file__).parent
STANDIN = cc.read_bank("fci-standin")

type Marks = NDArray[np.int8]
type Sampled = tuple[float, float]  # the worst bulk ESS, and CPU seconds


def worst_ess(draws: list[NDArray[np.float64]]) -> float:
    """Each array is (chain, draw, ...)."""
    return min(float(np.min(az.ess(np.asarray(x), chain_axis=0, draw_axis=1))) for x in draws)


def ours(marks: Marks, seed: int) -> Sampled:
    found = cc.sample(cc.build_item_model(marks), seed=seed)["sample_stats"].attrs
    return found["ess_bulk"], found["cpu_seconds"]


def textbook(marks: Marks, adaptation: str) -> Sampled:
    compiled = nutpie.compile_pymc_model(two_pl.build(marks))
    began = time.process_time()
    trace = nutpie.sample(
        compiled, chains=2, tune=300, draws=1000, seed=1, adaptation=adaptation, progress_bar=False
    )
    seconds = time.process_time() - began
    names = ["a", "b", "intercept", "log_slope_mean", "log_slope_sd"]
    return worst_ess([trace["posterior"][name].to_numpy() for name in names]), seconds


def dynamirt_nuts(marks: Marks) -> Sampled:
    import dynamirt

    began = time.process_time()
    fit = dynamirt.fit_mcmc(
        dynamirt.dynamirt("2PL"),
        marks.astype(float),
        mcmc_kwargs={
            "num_warmup": 300,
            "num_samples": 1000,
            "num_chains": 2,
            "progress_bar": False,
            "chain_method": "sequential",
        },
        return_deterministic=False,
    )
    draws = {k: np.asarray(v) for k, v in fit.inference.get_samples(group_by_chain=True).items()}
    seconds = time.process_time() - began
    # A chain may settle on the mirror image of the scale, which is no fault of its efficiency.
    of_items = {k: v for k, v in draws.items() if len(marks) not in v.shape[2:]}
    flipped = [
        v * np.sign(v.mean(axis=1, keepdims=True)) if "load" in k else v
        for k, v in of_items.items()
    ]
    return worst_ess(flipped), seconds


def mirt_gibbs(marks: Marks) -> Sampled:
    import mirt

    began = time.process_time()
    sampler = mirt.GibbsSampler(n_iter=3000, burnin=500, seed=1)
    fit = sampler.fit(mirt.TwoParameterLogistic(marks.shape[1]), marks.astype(int))
    seconds = time.process_time() - began
    return worst_ess([fit.chains[name][None] for name in ("discrimination", "difficulty")]), seconds


def command(answers: pd.DataFrame) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        answers.to_csv(Path(folder, "answers.csv"), index=False)
        words = ["calibrate", Path(folder, "answers.csv"), "--seed", 1, "-o", folder]
        used = measure_process(["-m", "chaincat_bayes", *words])._asdict()
        return used | {"result_megabytes": Path(folder, "calibration.nc").stat().st_size / 1e6}


def side_by_side() -> None:
    answers = generated_answers(STANDIN, 2712)
    marks = answers.to_numpy(np.int8)
    rows = {"chaincat, first": ours(marks, 1), "textbook": textbook(marks, "diag")}
    rows |= {"chaincat, second": ours(marks, 2), "dynamirt": dynamirt_nuts(marks)}
    rows |= {"mirt Gibbs": mirt_gibbs(marks), "chaincat, third": ours(marks, 3)}
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="sampler"), ["ess", "cpu_seconds"])
    table["ess_per_second"] = table.ess / table.cpu_seconds
    table["times_textbook"] = table.ess_per_second / table.ess_per_second["textbook"]
    keep(table.reset_index(), HERE / "sampling.csv")

    command(answers[:300])  # the first run compiles
    whole = pd.DataFrame([command(answers) for _ in range(3)])
    whole["dynamirt_seconds_for_1000"] = 1000 / table.ess_per_second["dynamirt"]
    whole["times_faster"] = whole.dynamirt_seconds_for_1000 / whole.cpu_seconds
    keep(whole, HERE / "command.csv")


def at_scale() -> None:
    cases = [
        (STANDIN, 2712),
        (STANDIN, 27_000),
        (random_bank(300), 5000),
        (random_bank(300), 50_000),
    ]
    rows = [
        {"students": students, "items": len(bank), "answers": 30 * students}
        | command(generated_answers(bank, students, each=30))
        for bank, students in cases
    ]
    table = pd.DataFrame(rows)
    keep(
        table.assign(cpu_microseconds_an_answer=1e6 * table.cpu_seconds / table.answers),
        HERE / "scale.csv",
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["side_by_side", "at_scale"]:
        {"side_by_side": side_by_side, "at_scale": at_scale}[part]()
