"""The posterior of a calibration on one sitting."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...checks.fit.population import fit_population, posteriors_at, run_checks
from ...checks.fit.posteriors import Posteriors
from ...checks.items.screening import marginal_log_likelihood
from ...data.credit import credits_of
from ...data.population import Population
from ...data.responses import MISSING, Responses
from ...data.results import as_dataset
from ...data.text import folded
from ...irt.items import ItemModel
from ...irt.maths import Floats
from ...kernels.likelihood.runs import find_runs
from ...readers.banks.posterior import UNTHINNED, item_draws, unthinned
from ...readers.sample import Sample
from ..models.item_model import nodes_for, sitting_model
from ..models.item_priors import ItemPriors, is_nearly_normal
from ..models.known_items import ItemKnowledge
from ..sampling.density import Density
from ..sampling.sample import SamplingOptions, prior_group, sample_quickly, thinning
from ..tables import bank_table, cohorts_table
from .item_review import NEW_STUDENTS, Review
from .students import draw_thetas, population_draws


class Fitted(NamedTuple):
    """A calibration's draws and checks."""

    tree: xr.DataTree
    bank: pd.DataFrame  # by item of the model
    posteriors: Posteriors  # by row of the sample, at the bank's values
    draws: ItemModel  # (draw, item of the model)
    populations: int  # how many distributions of theta one sitting has


def observed_data(responses: Responses) -> xr.Dataset:
    """ArviZ's group, with NaN for no answer."""
    labels = {"student": responses.students, "item": responses.items}
    coords = {dim: np.array(names, object) for dim, names in labels.items()}
    marks = xr.DataArray(responses.marks.astype(np.float32), coords, list(coords))
    return marks.where(marks >= 0).to_dataset(name="responses")


class SittingFit:
    """An item with DIF is split: the cohort that it differs for gets a new item of its own."""

    def __init__(self, students: Sample, review: Review) -> None:
        self.sample = students
        self.review = review
        self.responses = students.responses.with_items(review.known.items)
        for item, cohort in review.split:
            self.responses = self._split(item, cohort)
        self.known = review.known._replace(
            new=self.responses.items[len(review.known.anchors) :], credits=self.responses.credits
        )
        is_learnt = students.by or review.known.bank
        self.cohorts = (students.cohorts if students.by else (NEW_STUDENTS,)) if is_learnt else ()

    def _split(self, item: str, cohort: str) -> Responses:
        marks = self.responses.marks.copy()
        column = marks[:, self.responses.items.index(item)]
        in_cohort = self.sample.cohort == self.sample.cohorts.index(cohort)
        own = np.where(in_cohort, column, np.int8(MISSING))
        column[in_cohort] = MISSING
        name = f"{item} ({self.sample.by} {cohort})"
        (credit,) = credits_of(self.responses.credits, [item])
        return replace(
            self.responses,
            items=(*self.responses.items, name),
            marks=np.column_stack([marks, own]),
            credits={**self.responses.credits, folded(name): credit},
        )

    def _population(self, posterior: xr.Dataset) -> Population:
        mean, sd = population_draws(posterior).mean(axis=(1, 2))
        return Population(self.sample.cohort, mean, sd)

    def _sample(
        self, known: ItemKnowledge, priors: ItemPriors, sampling: SamplingOptions
    ) -> tuple[xr.DataTree, pm.Model]:
        """Sample, and do so again on finer nodes if the items prove sharper than they first looked."""
        marks = self.responses.marks
        runs = find_runs(marks, known.categories.outcomes)
        if rough := self.review.rough:
            nodes = nodes_for(rough.marks, known.new_model, rough.items, rough.population)
        else:
            nodes = nodes_for(marks, known.new_model)
        nearly_normal = is_nearly_normal((marks >= 0).sum(axis=1))
        while True:
            built = sitting_model(
                self.responses, known, priors, nodes, self.cohorts, self.sample.cohort
            )
            density = Density(built, dense=True)
            tree = sample_quickly(density, nearly_normal, **sampling, items=marks.shape[1])
            posterior = tree["posterior"].to_dataset()
            items = item_draws(posterior).point_estimate()
            population = self._population(posterior)
            finer: Floats = np.linspace(nodes[0], nodes[-1], 2 * len(nodes))
            on_nodes, _ = marginal_log_likelihood(runs, items.table(nodes), nodes, population)
            on_finer, _ = marginal_log_likelihood(runs, items.table(finer), finer, population)
            if not abs(on_nodes - on_finer) > 0.05:
                return tree, built
            nodes = finer

    def draws(
        self, known: ItemKnowledge, priors: ItemPriors, level: float, sampling: SamplingOptions
    ) -> tuple[xr.DataTree, pd.DataFrame]:
        """Those of items and students, with their summaries; and the table of the items."""
        tree, built = self._sample(known, priors, sampling)
        responses = self.responses
        every_draw = tree["posterior"].to_dataset()
        items = 0 if sampling["draws"] else len(responses.items)
        kept = thinning(every_draw, len(responses.students), items)
        posterior = every_draw.isel(kept).assign_coords(
            student=np.array(responses.students, object)
        )
        population = self._population(every_draw)
        students = draw_thetas(responses.marks, population, posterior, sampling["seed"], level)
        posterior["theta"] = (("chain", "draw", "student"), students.theta)
        log_likelihood = posterior["theta"].copy(data=students.log_likelihood)
        scores = pd.DataFrame(students.estimates._asdict(), responses.students)
        constants = tree.children.get("constant_data", xr.DataTree()).to_dataset()
        groups = {
            "posterior": posterior,
            "log_likelihood": log_likelihood.to_dataset(name="responses"),
            "log_prior": tree["log_prior"].to_dataset().isel(kept),
            "sample_stats": tree["sample_stats"].to_dataset().isel(kept),
            "observed_data": observed_data(responses),
            "constant_data": constants.assign(in_cohort=("student", population.cohort)),
            "students": as_dataset(scores, "student"),
            **prior_group(built, sampling["seed"]),
        }
        if posterior.sizes["draw"] < every_draw.sizes["draw"]:
            groups[UNTHINNED] = every_draw
        if self.cohorts:
            sizes = np.bincount(population.cohort, minlength=len(self.cohorts))
            groups["cohorts"] = cohorts_table(self.cohorts, sizes, *population_draws(every_draw))
        return xr.DataTree.from_dict(groups), bank_table(every_draw, self.known.credits)

    def run(self, priors: ItemPriors, level: float, sampling: SamplingOptions) -> Fitted:
        """The draws, and their checks."""
        tree, bank = self.draws(self.known, priors, level, sampling)
        posterior = unthinned(tree)
        draws = item_draws(posterior)
        population = self._population(posterior)
        # The checks are of the bank, so they skip the answers that were split off.
        in_bank = np.isin(self.responses.items, self.review.known.items)
        is_checked = in_bank & (self.responses.marks >= 0).any(axis=0)
        checked = self.responses.select(items=is_checked)
        first_test = self.sample.first_test
        rows = checked.present if first_test is None else checked.present & first_test
        checked = checked.select(students=rows)
        items = draws[:, is_checked]
        among = population._replace(cohort=population.cohort[rows])
        if first_test is not None:
            among = fit_population(checked.marks, items.point_estimate())
        tree["checks"] = run_checks(checked, items, among, sampling["seed"])
        posteriors = posteriors_at(self.responses, draws.point_estimate(), population)
        return Fitted(tree, bank, posteriors, draws, len(population.mean))
