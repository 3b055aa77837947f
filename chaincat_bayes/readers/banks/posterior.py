"""Items from a posterior: a calibration's, or that of any PyMC model with `a` and `b` by item."""

from dataclasses import MISSING as NO_DEFAULT
from dataclasses import fields, replace

import xarray as xr

from ...data.bank import Bank
from ...data.convergence import Diagnostics, diagnose, faults
from ...data.errors import InputError, listed
from ...irt.items import ItemModel, Logistic
from ...irt.partial_credit import THRESHOLD_MODELS, ThresholdModel

# `marginal_responses` records an item model of the user's as a constant, such as item_model_FourPL.
ITEM_MODEL_PREFIX = "item_model_"
UNTHINNED = "unthinned_posterior"  # a result has this group if its `posterior` is thinned


def unthinned(tree: xr.DataTree) -> xr.Dataset:
    """The posterior with all its draws, which a large bank needs for its covariance."""
    return tree[UNTHINNED if UNTHINNED in tree.children else "posterior"].to_dataset()


def thresholds_name(model: type[ThresholdModel]) -> str:
    """That of a posterior's variable, by item and threshold, which so tells the model too."""
    return f"{model.name}_b"


def item_draws(posterior: xr.Dataset, item_model: type[ItemModel] = Logistic) -> ItemModel:
    """The items' parameters, each as (draw, item). The draws run one chain after another."""
    names = [parameter.name for parameter in fields(item_model) if parameter.name in posterior]
    dims = ("chain", "draw", _item_dimension(posterior))
    arrays = xr.broadcast(*(posterior[name] for name in names))  # a 1PL may have a single `a`
    items = posterior.sizes[dims[-1]]
    draws = [array.transpose(*dims).to_numpy().reshape(-1, items) for array in arrays]
    by_name = dict(zip(names, draws, strict=True))
    for model in THRESHOLD_MODELS.values():
        if item_model in (Logistic, model) and thresholds_name(model) in posterior:
            thresholds = posterior[thresholds_name(model)].transpose("threshold", *dims).to_numpy()
            by_draw = list(thresholds.reshape(len(thresholds), -1, items))
            found = model.from_thresholds(by_name["a"], by_draw, by_name.get("c", 0.0))
            return replace(found, c=found.guessing)
    return item_model(**by_name)


def _item_dimension(posterior: xr.Dataset) -> str:
    (name,) = set(posterior["b"].dims) - {"chain", "draw"}
    return str(name)


def bank_from_posterior(tree: xr.DataTree, item_model: type[ItemModel], name: str) -> Bank:
    """The items' point estimates, if the posterior has converged."""
    posterior = tree["posterior"].to_dataset() if "posterior" in tree.children else xr.Dataset()
    for constant in map(str, tree.children.get("constant_data", ())):
        own = constant.removeprefix(ITEM_MODEL_PREFIX)
        if own not in (constant, item_model.__name__):
            raise InputError(
                f"{name} has {own} items. Read it with read_bank(fit, item_model={own})."
            )
    parameters = fields(item_model)
    needed = [parameter.name for parameter in parameters if parameter.default is NO_DEFAULT]
    present = [parameter.name for parameter in parameters if parameter.name in posterior]
    is_by_item = set(needed) <= set(present) and posterior["b"].ndim == 3
    if not is_by_item or any(set(posterior[x].dims) - set(posterior["b"].dims) for x in present):
        raise InputError(f"{name} holds no bank: its posterior needs {listed(needed)} by item.")
    _check_nothing_is_misread(posterior, present, name)
    if failed := faults(_diagnostics(tree, posterior[present])):
        raise InputError(f"{name} holds no bank, as it has not converged: {'; '.join(failed)}.")
    items = posterior[_item_dimension(posterior)].to_numpy()
    return Bank.from_model(
        list(items), item_draws(posterior, item_model).point_estimate(), (), name
    )


def _check_nothing_is_misread(posterior: xr.Dataset, parameters: list[str], name: str) -> None:
    if "c" in parameters and posterior["c"].ndim < 3:
        raise InputError(
            f"{name} has a single c, which may or may not be the items' guessing. If it is, save it "
            "by item; if not, give it another name."
        )
    asymptotes = {"d": "an upper", "u": "an upper"}
    if "c" not in parameters:
        asymptotes |= {"g": "a lower", "guess": "a lower", "guessing": "a lower"}
    for variable in asymptotes.keys() & set(posterior) - set(parameters):
        if ((posterior[variable] > 0) & (posterior[variable] <= 1)).all():
            raise InputError(
                f"{name} has {variable}, which looks like {asymptotes[variable]} asymptote. Guessing "
                "must be named c. For an upper asymptote, see item_model in docs/extending.md."
            )


def _diagnostics(tree: xr.DataTree, items: xr.Dataset) -> Diagnostics:
    statistics = tree.children.get("sample_stats", xr.DataTree())
    if "rhat_of" in statistics.attrs:  # `sample` has checked every parameter
        return {str(name): value for name, value in statistics.attrs.items()}
    return diagnose(items, int(statistics["diverging"].sum()) if "diverging" in statistics else 0)
