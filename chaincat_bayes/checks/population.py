"""Run the checks on a class, which need not be like the sample that the items were fitted to."""

import numpy as np
import xarray as xr
from scipy.optimize import minimize

from ..data.responses import Responses
from ..data.results import provenance
from ..irt.items import ItemModel
from ..irt.maths import Floats
from ..kernels.runs import find_runs
from .findings import findings
from .predictive import check_fit
from .screening import standard_normal_likelihood, theta_nodes


def run_checks(
    responses: Responses, draws: ItemModel, seed: int, mean: float = 0.0, sd: float = 1.0
) -> xr.Dataset:
    """The checks and their findings for students from N(mean, sd). `draws` are (draw, item)."""
    checks = check_fit(responses, draws.standardised(mean, sd), seed)
    for name in ("eap", "curve_theta", "theta"):
        checks[name] = mean + sd * checks[name]
    for name in ("information", "information_band", "item_information"):
        checks[name] = checks[name] / sd**2
    checks.attrs |= {"class_mean": mean, "class_sd": sd}
    checks["findings"] = ("finding", np.array(findings(checks), object))
    return checks.assign_attrs(provenance("checks", {"responses": responses.name}, seed))


def fit_population(responses: Responses, items: ItemModel) -> tuple[float, float]:
    """A class's modal mean and SD, under mean ~ N(0, 3) and log SD ~ N(0, 0.7)."""
    runs = find_runs(responses.marks)
    nodes = theta_nodes(responses.marks, items.standardised(0, 2))

    def loss(point: Floats) -> float:
        mean, log_sd = point
        table = items.table(mean + np.exp(log_sd) * nodes)
        log_likelihood, _ = standard_normal_likelihood(runs, table, nodes)
        return float(0.5 * ((mean / 3) ** 2 + (log_sd / 0.7) ** 2) - log_likelihood)

    mean, log_sd = minimize(loss, [0.0, 0.0], method="L-BFGS-B", bounds=[(-8, 8), (-2, 1.5)]).x
    return float(mean), float(np.exp(log_sd))
