"""Remake the tables and figures of arXiv:2410.18531, and test its conclusions on a bank."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import chaincat_bayes as cc
from analyses.common import keep
from analyses.paper import figures
from chaincat_bayes.data.bank import STANDIN_NOTE

METHODS = ["independent", "chained", "pre-post"]  # the paper's "CI off", "CI on" and "Pre-post"
SIGMAS = dict(zip(METHODS, [0.4, 0.3, 0.6], strict=True))
TABLE_1 = {
    "constant 0": [0.210, 0.186, 0.252],
    "constant 1": [0.531, 0.289, 0.322],
    "linear 0 to 1": [0.332, 0.233, 0.287],
    "linear -0.5 to 0.5": [0.248, 0.248, 0.260],
    "linear -1 to 0": [0.347, 0.322, 0.293],
    "step 0 to 0.5": [0.262, 0.214, 0.256],
    "step -0.5 to 0": [0.250, 0.250, 0.256],
    "all": [0.311, 0.249, 0.275],
}
TABLE_2 = {False: {5: 0.277, 10: 0.249, 15: 0.233}, True: {5: 0.317, 10: 0.269, 15: 0.233}}


def constraints(bank: cc.Bank, on: bool) -> dict[str, Any]:
    return {"balance": bool(bank.groups), "max_exposure": "auto"} if on else {}


def sigma_curves(bank: cc.Bank, **common: Any) -> dict[str, xr.Dataset]:
    curves = {name: cc.sweep(bank, prior=name, length=10, **common) for name in METHODS[:2]}
    return curves | {"pre-post": cc.sweep(bank, run=cc.pre_post, **common)}


def table_1(curves: dict[str, xr.Dataset]) -> pd.DataFrame:
    rows = []
    for scenario, published in TABLE_1.items():
        for method, value in zip(METHODS, published, strict=True):
            found = curves[method].sel(sigma=SIGMAS[method])
            part, kind = (
                (found, "overall")
                if scenario == "all"
                else (found.sel(scenario=scenario), "time_averaged")
            )
            rows.append(
                (scenario, method, value, float(part[f"{kind}_rmse"]), float(part[f"{kind}_se"]))
            )
    return pd.DataFrame(rows, columns=["scenario", "method", "published", "rmse", "se"])


def table_2(bank: cc.Bank, **common: Any) -> pd.DataFrame:
    rows = []
    for on, by_length in TABLE_2.items():
        for length, value in by_length.items():
            run = cc.simulate(
                bank, prior="chained", length=length, **constraints(bank, on), **common
            )
            found, cap = cc.average_rmse(run), cc.settings(run)["max_exposure"]
            rows.append(
                (on, length, cap, value, float(found.overall_rmse), float(found.overall_se))
            )
    return pd.DataFrame(rows, columns=["constrained", "length", "cap", "published", "rmse", "se"])


def findings(
    curves: dict[str, xr.Dataset], first: pd.DataFrame, second: pd.DataFrame, uses: list[xr.Dataset]
) -> pd.DataFrame:
    misses = pd.concat([table.rmse - table.published for table in (first, second)]).abs()
    found = {
        "largest and mean gap to the 30 published figures": f"{misses.max():.4f}, {misses.mean():.4f}"
    }
    for method, curve in curves.items():
        rmse = curve.overall_rmse.to_series()
        found[f"best sigma, {method}"] = (
            f"{rmse.idxmin()} gives {rmse.min():.4f}; {SIGMAS[method]} gives {rmse[SIGMAS[method]]:.4f}"
        )
    for name, run in zip(("unconstrained", "constrained"), uses, strict=True):
        use = run.item_use.mean(["scenario", "test"]).to_series()
        found[f"most used items, {name}"] = ", ".join(
            f"{k} {v:.0%}" for k, v in use.nlargest(7).items()
        )
        found[f"items in under 1% of tests, {name}"] = str((use < 0.01).sum())
    return pd.DataFrame(found.items(), columns=["finding", "value"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--bank", default="fci-standin", help=f"by default the stand-in. {STANDIN_NOTE}"
    )
    parser.add_argument("--students", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "-o", "--out", type=Path, help="by default results/, or out/paper with --bank"
    )
    given = parser.parse_args()
    bank = cc.read_bank(given.bank)
    out = given.out or (Path(__file__).parent / "results" if bank.synthetic else Path("out/paper"))
    out.mkdir(parents=True, exist_ok=True)
    print(bank if bank.groups else f"{bank} has no groups, so its only constraint is the cap.")

    size = {"students": given.students, "seed": given.seed}
    curves, second = (
        sigma_curves(bank, scenario="paper", **size),
        table_2(bank, scenario="paper", **size),
    )
    first = table_1(curves)
    rising = {"scenario": "linear 0 to 1", **size}
    uses = [cc.simulate(bank, prior="chained", **constraints(bank, on), **rising) for on in TABLE_2]
    typical = [
        cc.simulate(bank, prior=name, sigma=0.5, length=10, **rising) for name in METHODS[:2]
    ]
    falling = cc.simulate(bank, prior="chained", length=10, scenario="paper-falling", **size)

    keep(first, out / "table1.csv")
    keep(second, out / "table2.csv")
    keep(findings(curves, first, second, uses), out / "findings.csv")
    by_sigma = pd.DataFrame(
        {name: curve.overall_rmse.to_series() for name, curve in curves.items()}
    )
    keep(by_sigma.reset_index(), out / "sigma.csv")
    mirrored = cc.average_rmse(falling)[["time_averaged_rmse", "time_averaged_se"]]
    keep(mirrored.to_dataframe().reset_index(), out / "falling.csv")
    figures.save_all(out, typical, cc.pre_post(bank, sigma=0.5, **rising), uses, by_sigma, SIGMAS)


if __name__ == "__main__":
    main()
