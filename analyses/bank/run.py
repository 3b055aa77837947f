"""How many new items make nine balanced, capped tests of five as good as pre-post?"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.common import keep
from chaincat_bayes.data.results import table_of
from chaincat_bayes.report.drawing.style import GREY, legend_below, panels, styled
from chaincat_bayes.studies.race import measures

HERE = Path(__file__).parent
BANK = cc.read_bank("fci-standin")
SHARES = pd.Series(BANK.groups).value_counts().to_dict()
DESIGN = {"balance": True, "max_exposure": 3, "weights": SHARES}

# The course, its pre-post rival, and the measure by which each rule is judged.
RULES: dict[str, tuple[dict[str, Any], dict[str, Any], str]] = {
    "the paper's": (
        {"prior": "chained", "scenario": "paper"},
        {"sigma": 0.6, "scenario": "paper"},
        "rmse_as_of",
    ),
    "ours": ({"prior": "hierarchical"}, {"prior": "hierarchical"}, "rmse"),
}


def with_items(added: pd.DataFrame) -> cc.Bank:
    new = added.rename(columns={"new_group": "group"}).assign(
        item=lambda rows: "new " + rows.index.astype(str)
    )
    return cc.read_bank(
        pd.concat([BANK.to_frame(), new[["item", "a", "b", "group"]]], ignore_index=True)
    )


def main() -> None:
    answers, steps, firsts = [], [], []
    with styled():
        figure, axes = panels(2, 2, 3)
        for axis, (rule, (course, rival, measure)) in zip(axes, RULES.items(), strict=True):
            goal = measures(cc.pre_post(BANK, students=20_000, seed=2, **rival))[measure]
            for a in (2.3, 1.8):
                gaps = cc.bank_gaps(
                    BANK,
                    additions=30,
                    discrimination=a,
                    students=4000,
                    thorough=True,
                    seed=1,
                    **DESIGN,
                    **course,
                )
                table = table_of(gaps.drop_dims("group"))
                axis.plot(table.added, table[measure], "o-", ms=3, label=f"New items with a = {a}")
                needed = next(iter(table.added[table[measure] <= goal]), np.nan)
                grown = with_items(table[1 : int(np.nan_to_num(needed, nan=30)) + 1])
                fresh = measures(cc.simulate(grown, students=20_000, seed=2, **DESIGN, **course))[
                    measure
                ]
                answers.append((rule, a, goal, table[measure][0], needed, fresh))
                if a == 2.3:
                    steps.append(
                        table[["added", "new_group", "b"]].assign(rmse=table[measure], rule=rule)
                    )
                    firsts.append(table_of(gaps.drop_dims("added")).assign(rule=rule))
            axis.axhline(goal, color=GREY, ls="--", label="Pre-post on the 30 items")
            axis.set(
                title=f"Under {rule.replace('ours', 'our')} rule (synthetic bank)",
                xlabel="New items",
                ylabel="RMSE",
            )
        legend_below(figure, axes[0])
        figure.savefig(HERE / "additions.png")
    columns = ["rule", "a", "pre_post_rmse", "rmse_before", "items_needed", "rmse_after_fresh_seed"]
    keep(pd.DataFrame(answers, columns=columns), HERE / "answer.csv")
    keep(pd.concat(steps), HERE / "additions.csv")
    keep(pd.concat(firsts), HERE / "by_group.csv")


if __name__ == "__main__":
    main()
