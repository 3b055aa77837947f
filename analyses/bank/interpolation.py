"""How near are the errors that `bank_gaps` interpolates to those of simulating each item in full?"""

import numpy as np
import pandas as pd

import chaincat_bayes as cc
from analyses.bank.run import BANK, DESIGN, HERE, with_items
from analyses.common import keep
from chaincat_bayes.data.results import table_of
from chaincat_bayes.studies.race import measures

FRESH_SIMULEES = {"hierarchical": 32_000, "filtered": 100_000, "chained": 100_000}
CASES = [  # the prior, and changes to the design
    ("hierarchical", {"tests": 9, "length": 5}),
    ("hierarchical", {"tests": 5, "length": 15, "max_exposure": 5}),
    ("hierarchical", {"tests": 3, "length": 10, "max_exposure": 2}),
    ("hierarchical", {"tests": 3, "length": 5, "max_exposure": 2}),
    ("filtered", {"tests": 9, "length": 5}),
    ("chained", {"tests": 9, "length": 5}),
]


def changes(banks: list[cc.Bank], **options: object) -> np.ndarray:
    """In the RMSE, from the original bank's."""
    rmse = [measures(cc.simulate(bank, **options))["rmse"] for bank in [BANK, *banks]]
    return np.array(rmse[1:]) - rmse[0]


def compared(prior: str, changed: dict[str, int], seed: int = 7) -> pd.DataFrame:
    """Root mean squares over the errors that were interpolated, against fresh simulees."""
    design = DESIGN | changed | {"prior": prior}
    gaps = cc.bank_gaps(BANK, seed=seed, **design)
    added = table_of(gaps.drop_dims("group"))
    counts = added.index[~added["simulated"]]
    firsts = table_of(gaps.drop_dims("added")).query("not first_simulated")
    firsts = firsts.rename(columns={"group": "new_group", "first_a": "a", "first_b": "b"})
    banks = [with_items(added[1 : count + 1]) for count in counts]
    banks += [with_items(firsts.loc[[row]]) for row in firsts.index]
    interpolated = np.append(added["rmse"][counts], firsts["first_rmse"]) - added["rmse"][0]
    afresh = changes(banks, students=FRESH_SIMULEES[prior], seed=seed + 1, **design)
    errors = pd.DataFrame(
        {
            "change": afresh,
            "error_interpolated": interpolated - afresh,
            "error_simulated": changes(banks, students=4000, seed=seed, **design) - afresh,
        },
        pd.Index(["additions"] * len(counts) + ["firsts"] * len(firsts), name="of"),
    )
    found = ((errors**2).groupby("of").mean() ** 0.5).reset_index()
    return found.assign(prior=prior, design=f"{design['tests']} tests of {design['length']}")


if __name__ == "__main__":
    keep(pd.concat(compared(*case) for case in CASES), HERE / "interpolation.csv")
