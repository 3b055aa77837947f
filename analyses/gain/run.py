"""The gain of classes that guess, skip questions or catch up. See README.md."""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.common import keep, real_data, side_by_side
from analyses.gain import situations
from chaincat_bayes.adaptive.priors import Calendar
from chaincat_bayes.course import hindsight
from chaincat_bayes.fitting.items.evidence import OneSitting
from chaincat_bayes.inference.models.guessing import with_model_settled
from chaincat_bayes.inference.models.known_items import ItemKnowledge

HERE = Path(__file__).parent
CLASSES = {  # how many are given to `track`
    "low_and_guessing": 30,
    "leaves_blanks": 60,
    "small_bank": 30,
    "gains_vary": 40,
    "weak_catch_up": 100,
    "asymptotes by item": 20,
    "blanks at random": 60,
    "gains_vary at 0.8": 100,
    "low_and_guessing at 0.8": 20,
}
FIRST_SEED = 1000  # the model was built on seeds below 100


def bank_of(made, seed):
    """The README's way: through the table that `calibrate` writes."""
    if made.sample is None:
        true = cc.read_bank("fci-standin")
        return cc.Bank(true.items, true.a, true.b, made.guessing)
    table = cc.calibrate(made.sample, seed=seed)["bank"].to_dataset().to_dataframe()
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "bank.csv"))
        return cc.read_bank(Path(folder, "bank.csv"))


def truth_of(made, bank):
    first, last = ends = made.theta[:, [0, -1]].T
    in_bank = situations.BANK["item"].isin(bank.items)
    before, after = 100 * situations.chance(ends, made.guessing)[..., in_bank].mean(axis=(1, 2))
    return {
        "theta": np.mean(last - first),
        "cohens_d": np.mean(last - first) / np.sqrt(ends.var(axis=1, ddof=1).mean()),
        "percent_correct": after - before,
        "first_sd": first.std(ddof=1),
        "last_sd": last.std(ddof=1),
        "gain_on_start": np.polyfit(first, last - first, 1)[0],
    }


def one_class(name, seed):
    made = situations.SITUATIONS[name](np.random.default_rng(seed))
    bank = bank_of(made, seed)
    fit = cc.track(made.log[made.log["item"].isin(bank.items)], bank, seed=seed)
    spread = fit["spread"].to_dataset().isel(cohort=0).to_dataframe()
    found = pd.concat([fit["gain"].to_dataset().to_dataframe(), spread])
    row = {"situation": name}
    for measure, value in truth_of(made, bank).items():
        estimate, lower, upper = found.loc[measure, ["estimate", "lower", "upper"]]
        row |= {f"{measure}_error": estimate - value, f"{measure}_held": lower <= value <= upper}
    scores = fit["scores"].to_dataset()
    held = (scores["lower"] <= made.theta) & (made.theta <= scores["upper"])
    return row | {
        "half_width": (found["upper"] - found["lower"])["theta"] / 2,
        "thetas_held": float(held.mean()),
        "by_nuts": fit["sample_stats"].attrs["sampler"] == "NUTS",
    }


def gains():
    rows = []
    for name, classes in CLASSES.items():
        found = side_by_side(one_class, [name] * classes, range(FIRST_SEED, FIRST_SEED + classes))
        summary = {"situation": name, "classes": classes, "error_sd": found["theta_error"].std()}
        rows.append(summary | found.mean(numeric_only=True).to_dict())
        keep(pd.DataFrame(rows), HERE / "gains.csv")


def one_with_blanks(name, seed):
    """By the fast fit, which is quick enough to try each way of reading the blanks."""
    made = situations.SITUATIONS[name](np.random.default_rng(seed))
    bank = bank_of(made, seed)
    row = {"situation": name}
    for blank in ("auto", "skip", "wrong"):
        log = cc.read_log(made.log, blank=blank).on(bank)
        students = len(log.students)
        fit = cc.Hierarchical().in_hindsight(Calendar.of(log, bank), log.answers, students)
        (gain,), (sd,) = fit.gain(np.ones(students, bool))
        error = gain - np.diff(made.theta).mean()
        row |= {f"{blank}_error": error, f"{blank}_held": abs(error) < 1.645 * sd}
    return row


def blanks(classes=30):
    names = [name for name in situations.SITUATIONS if "blank" in name or "skip" in name]
    jobs = itertools.product(names, range(FIRST_SEED, FIRST_SEED + classes))
    found = side_by_side(one_with_blanks, *zip(*jobs, strict=True))
    means = found.groupby("situation", sort=False, as_index=False).mean()
    keep(means.assign(classes=classes), HERE / "blanks.csv")


def one_report(seed):
    """The class report's gain from a small calibration, with the bank's errors and without them."""
    made = situations.small_bank(np.random.default_rng(seed))
    bank = bank_of(made, seed)
    truth = truth_of(made, bank)
    log = cc.read_log(made.log[made.log["item"].isin(bank.items)]).on(bank)
    prior = cc.Hierarchical()
    row = {}
    for name, given in {"kept": bank, "ignored": bank.with_errors(None)}.items():
        found, _ = hindsight.gain(prior, log, hindsight.fitted(prior, given, log), None, 0.9)
        for prefix, measure in {"gain": "theta", "points": "percent_correct"}.items():
            lower, upper = (float(found[f"{prefix}_{end}"]) for end in ("lower", "upper"))
            row[f"{measure}_held_if_{name}"] = lower <= truth[measure] <= upper
    return row | {"theta_error": float(found["gain_theta"]) - truth["theta"]}


def report(classes=100):
    found = side_by_side(one_report, range(FIRST_SEED, FIRST_SEED + classes))
    keep(pd.DataFrame([{"classes": classes, **found.mean()}]), HERE / "report.csv")


def one_study(seed, has_bank):
    made = situations.start_apart(np.random.default_rng(seed))
    bank = bank_of(made, seed) if has_bank else None
    log = made.log[made.log["item"].isin(bank.items)] if bank else made.log
    fit = cc.track(log, bank, by="method", reference="ahead", seed=seed)
    contrast = fit["contrasts"].to_dataset().sel(measure="theta", cohort="behind")
    return {
        "has_bank": has_bank,
        "contrast": float(contrast["estimate"]),
        "false_winner": bool(contrast["lower"] > 0 or contrast["upper"] < 0),
    }


def methods(studies=30):
    seeds = [*range(FIRST_SEED, FIRST_SEED + studies)]
    found = side_by_side(one_study, seeds * 2, [True] * studies + [False] * studies)
    keep(
        found.groupby("has_bank", as_index=False).mean().assign(studies=studies),
        HERE / "methods.csv",
    )


def chosen_model(answers):
    responses = cc.read_responses(answers)
    evidence = OneSitting(responses.marks, np.zeros(len(responses.students), int), False, False)
    return with_model_settled(ItemKnowledge(None, None, responses.items, "auto"), evidence)


def _rmse(answers, theta, model, seed):
    fit = cc.calibrate(answers, model=model, seed=seed)
    return np.sqrt(np.mean((fit["students"]["theta"].to_numpy() - theta) ** 2))


def rule(samples=200):
    """How often the rule adds an asymptote, and what that costs where there is none."""
    rows = []
    for guessing, students in [(c, n) for c in (0.0, 0.2) for n in (100, 400, 1000)]:
        added = loss = 0
        for seed in range(FIRST_SEED, FIRST_SEED + samples):
            answers = situations.one_sitting(np.random.default_rng(seed), students, guessing)
            if chosen_model(answers).new_model != "2pl":
                added += 1
                if not guessing:
                    theta = np.random.default_rng(seed).standard_normal(students)
                    loss += _rmse(answers, theta, "auto", seed) - _rmse(answers, theta, "2pl", seed)
        row = {"guessing": guessing, "students": students, "samples": samples}
        rows.append(row | {"added": added / samples, "rmse_lost": loss / samples})
    keep(pd.DataFrame(rows), HERE / "rule.csv")


def real():
    if not (folder := real_data()):
        return
    rows = []
    for name in ("lsat7", "fci_sphere", "psvtr", "ecpe", "msatb"):
        fit = cc.calibrate(folder / f"{name}.csv", seed=1)
        gain = chosen_model(folder / f"{name}.csv").guessing_gain
        asymptote = cc.read_bank(fit).c.max()
        rows.append(
            {"data": name, "model": cc.settings(fit)["model"], "gain": gain, "c": asymptote}
        )
    keep(pd.DataFrame(rows), HERE / "real.csv")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gains, blanks, report, methods, rule, real)}
    for name in sys.argv[1:] or parts:
        parts[name]()
