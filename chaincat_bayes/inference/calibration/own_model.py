"""A user's own PyMC model. If it has `marginal_responses`, its draws become a calibration."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ...adaptive.estimates import summarise
from ...adaptive.loop import Progress
from ...checks.fit.population import posteriors_at, run_checks
from ...data.population import Population
from ...data.results import as_dataset, evenly_spread, provenance, settle_seed
from ...readers.banks.posterior import item_draws
from ...readers.sample import Sample
from ..models.known_items import ItemKnowledge
from ..models.marginal import Sitting, sittings_in
from ..sampling.density import Density
from ..sampling.nuts import Effort
from ..sampling.sample import EFFORTS, NUTS_DRAWS, by_nuts, check_sampling
from ..tables import bank_table, by_draw
from .item_review import Review
from .sitting_fit import Fitted, observed_data
from .tables import aberrant_students, item_tables, student_table

_LEVEL = 0.9
_POPULATION_DRAWS = 50


def sample(
    model: pm.Model,
    *,
    draws: int = NUTS_DRAWS,
    chains: int = 4,
    seed: int | None = None,
    whiten: bool = True,
    efforts: Sequence[Effort] = EFFORTS,
    progress: Progress | None = None,
) -> xr.DataTree:
    """Draw from a PyMC model by NUTS (Hoffman and Gelman 2014), until the draws pass every check.

    The checks are R-hat at most 1.01, bulk and tail ESS of at least 400, and no divergence. After a
    failure it tries again with more tuning, more draws and, if need be, smaller steps.

    Args:
        model: Any model of continuous parameters.
        draws: In each chain, on the first try.
        chains: At least two.
        seed: By default a fresh one.
        whiten: Sample in the coordinates of the Laplace approximation, which suits models whose
            students are integrated out. Turn it off for a model with a theta for each student.
        efforts: The tries.
        progress: Called with the draws done and the draws in all.

    Returns:
        An ArviZ tree of `posterior`, `sample_stats`, whose attributes are the diagnostics, and
        `log_prior`. That is for `az.psense`, and leaves out variables named `raw_*`.

        If the model has one `marginal_responses`, the tree is a calibration too. It then holds the
        answers, their `log_likelihood`, and the `checks`, `items` and `students` of `calibrate`. So
        `write_report`, the figures and `compare_models` take it.

    Raises:
        ConvergenceError: If the last try fails too. It holds that try's `draws`.
    """
    check_sampling(draws, chains)
    seed = settle_seed(seed)
    fit = by_nuts(Density(model, dense=whiten), draws, chains, seed, progress, efforts)
    if len(sittings := sittings_in(model)) == 1:
        _make_a_calibration(fit, model, sittings[0], seed)
    return fit


def _make_a_calibration(fit: xr.DataTree, model: pm.Model, sitting: Sitting, seed: int) -> None:
    """It gets no table `bank`, as only its posterior and its class can say what its items are."""
    responses = sitting.responses
    posterior = fit["posterior"].to_dataset()
    draws = item_draws(posterior, sitting.item_model)
    population = _population(model, sitting, posterior)
    present = responses.present
    among = population._replace(cohort=population.cohort[present])
    is_asked = (responses.marks >= 0).any(axis=0)
    checked = responses.select(students=present, items=is_asked)
    fit["checks"] = run_checks(checked, draws[:, is_asked], among, seed)
    fit["observed_data"] = observed_data(responses).rename(responses=sitting.name)
    fit["log_likelihood"] = pm.compute_log_likelihood(
        fit, model=model, var_names=[sitting.name], extend_inferencedata=False, progressbar=False
    )

    posteriors = posteriors_at(responses, draws.point_estimate(), population)
    nodes = posteriors.theta[0]
    scores = summarise(posteriors.weights, nodes[0], nodes[1] - nodes[0], _LEVEL)
    fit["students"] = as_dataset(pd.DataFrame(scores._asdict(), responses.students), "student")
    everyone = Sample(responses, np.zeros(len(present), np.int64), [])
    known = ItemKnowledge(None, None, responses.items, credits=responses.credits)
    table = bank_table(posterior, responses.credits, sitting.item_model)
    fitted = Fitted(fit, table, posteriors, draws, len(population.mean))
    tables = item_tables(everyone, everyone, known, Review(known, {}, {}, []), fitted, {}, _LEVEL)
    for name in tables.keys() - {"bank"}:
        fit[name] = tables[name]
    aberrant = aberrant_students(responses, fitted)
    students = student_table(everyone, responses.items, fit, aberrant, aberrant[:0])
    fit["students"] = as_dataset(students, "student")
    used = {
        "model": "own",
        "item_model": sitting.item_model.__name__,
        "level": _LEVEL,
        "responses": responses.name,
        "model_findings": [],
        "link_findings": [],
        "notes": responses.notes(),
    }
    fit.attrs = provenance("calibration", used, seed)


def _population(model: pm.Model, sitting: Sitting, posterior: xr.Dataset) -> Population:
    """Each cohort's mean and SD, averaged over some of the draws."""
    mean_and_sd = model.compile_fn(
        pt.stack([sitting.mean, sitting.sd]),
        inputs=model.free_RVs,
        on_unused_input="ignore",
        mode="FAST_COMPILE",
    )
    draws = by_draw(posterior, [variable.name for variable in model.free_RVs])
    some = [draws[number] for number in evenly_spread(len(draws), _POPULATION_DRAWS)]
    mean, sd = np.mean([mean_and_sd(draw) for draw in some], axis=0)
    # Students of one mean and SD are one cohort, though the model may have a value for each.
    distinct, cohort = np.unique([mean, sd], axis=1, return_inverse=True)
    return Population(cohort[sitting.cohort], *distinct)
