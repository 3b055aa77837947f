"""Subscores under the bifactor model, and whether they add anything to the total.

A group's true subscore is the sum of the general factor and its own specific one, weighted by its
items' mean slopes and scaled to an SD of 1.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ..data.errors import listed
from ..data.responses import Responses
from ..data.results import as_dataset
from ..irt.bifactor import Bifactor
from ..irt.maths import Floats, Ints
from ..irt.quadrature import normal_weights

WHOLE_TEST = "(whole test)"
_ADDS_VALUE = 1.1  # the ratio of PRMSEs (Feinberg and Wainer 2014, Educational Measurement 33, 47)
_MOSTLY_GENERAL = 0.7  # of both the explained common variance and omega hierarchical
_STUDENTS_AT_ONCE = 1000


def _moments(marks: Ints, is_in: Floats, items: Bifactor, pairs: Floats, general: int) -> Floats:
    """Of some students' true subscores, given these items. `general` counts that factor's nodes.

    Gives the first and second moments, given all answers and then given the group's own. Each is by
    student and group, and the last group is the general factor.
    """
    table = np.clip(items.table(*pairs), 1e-12, 1 - 1e-12)
    general_nodes, specific_nodes = pairs.reshape(2, general, -1)
    prior = normal_weights(general_nodes[:, 0])
    found = np.zeros((2, 2, len(marks), is_in.shape[1] + 1))
    log_likelihoods, given_general = [], []
    for these in is_in.T > 0:
        log_joint = (marks[:, these] == 1) @ np.log(table[these]) - pairs[1] ** 2 / 2
        log_joint += (marks[:, these] == 0) @ np.log1p(-table[these])
        joint = np.exp(log_joint - log_joint.max(axis=1, keepdims=True))
        joint = joint.reshape(len(marks), *general_nodes.shape) + 1e-300
        slope, group_slope = items.slope[these].mean(), items.group_slope[these].mean()
        score = (slope * general_nodes + group_slope * specific_nodes) / np.hypot(
            slope, group_slope
        )
        mass = joint.sum(axis=-1)
        log_likelihoods.append(np.log(mass))
        given_general.append([np.vecdot(joint, score**power) / mass for power in (1, 2)])

    def posterior(log_likelihood: Floats) -> Floats:
        weights = prior * np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    given_all = posterior(np.sum(log_likelihoods, axis=0))
    for group, moments in enumerate(given_general):
        found[0, ..., group] = np.vecdot(moments, given_all)
        found[1, ..., group] = np.vecdot(moments, posterior(log_likelihoods[group]))
    found[..., -1] = [given_all @ general_nodes[:, 0] ** power for power in (1, 2)]
    return found


def subscore_tables(
    responses: Responses,
    groups: Sequence[str],
    reported: Sequence[str],
    draws: Sequence[Bifactor],
    pairs: Floats,
    general: int,
    total: Floats,
) -> dict[str, xr.Dataset]:
    """`subscores` and `added_value`, for the `reported` groups. `total` is each student's EAP.

    A PRMSE is the share of a true subscore's variance that an estimate explains (Haberman 2008, JEBS
    33, 204).
    """
    group, names = pd.factorize(np.array(groups, object))
    is_in = np.eye(len(names))[group]
    parts = np.array_split(responses.marks, -(-len(total) // _STUDENTS_AT_ONCE))
    by_part = [
        sum(_moments(marks, is_in, items, pairs, general) for items in draws) for marks in parts
    ]
    kept = [*(list(names).index(name) for name in reported), -1]
    (mean, square), (own_mean, own_square) = np.concatenate(by_part, axis=2)[..., kept] / len(draws)

    variance = square.mean(axis=0) - mean.mean(axis=0) ** 2
    own_variance = own_square.mean(axis=0) - own_mean.mean(axis=0) ** 2
    with_total = (total - total.mean()) @ mean / len(total)
    prmse = pd.DataFrame(
        {
            "items": [groups.count(name) for name in reported],
            "prmse_total": (with_total**2 / (total.var() * variance))[:-1],
            "prmse_own": (own_mean.var(axis=0) / own_variance)[:-1],
            "prmse_subscore": (mean.var(axis=0) / variance)[:-1],
        },
        list(reported),
    )
    prmse["adds_value"] = prmse["prmse_own"] > _ADDS_VALUE * prmse["prmse_total"]
    dims = ("student", "group")
    labels = (responses.students, [*reported, WHOLE_TEST])
    return {
        "subscores": xr.Dataset(
            {"theta": (dims, mean), "sd": (dims, np.sqrt(square - mean**2))},
            {dim: np.array(names, object) for dim, names in zip(dims, labels, strict=True)},
        ),
        "added_value": as_dataset(prmse, "group"),
    }


def bifactor_findings(fit: xr.DataTree) -> list[str]:
    if "bifactor" not in fit.children:
        return []
    whole = fit["bifactor"].to_dataset().sel(group=WHOLE_TEST)[["estimate", "lower", "upper"]]
    rows = whole.to_dataframe().drop(columns="group")
    explained, omega = (
        rows.loc[name] for name in ("explained_common_variance", "omega_hierarchical")
    )
    reading = "The total mixes it with the groups' own factors."
    if min(explained["estimate"], omega["estimate"]) >= _MOSTLY_GENERAL:
        reading = "So the total is mostly a measure of it."
    adds = fit["added_value"]["adds_value"].to_series()
    on_subscores = (
        "No subscore adds anything to the total, which predicts each about as well or better."
    )
    if adds.any():
        on_subscores = f"These subscores add to the total: {listed(adds.index[adds], 20)}."
    if adds.any() and not adds.all():
        on_subscores += f" These do not: {listed(adds.index[~adds], 20)}."
    return [
        "In the bifactor model, the general factor explains {:.0%} ({:.0%} to {:.0%}) of the common "
        "variance, and omega hierarchical is {:.2f} ({:.2f} to {:.2f}). ".format(*explained, *omega)
        + reading,
        on_subscores,
    ]
