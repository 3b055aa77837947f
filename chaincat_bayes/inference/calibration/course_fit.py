"""The posterior of a calibration on several tests. It is `track`'s model, with items to estimate."""

import numpy as np
import xarray as xr

from ...adaptive.hierarchical import Hierarchical
from ...checks.classes.blanks import blank_shares, typical_habits, typical_omissions
from ...checks.fit.population import fit_population, run_checks, run_score_checks
from ...checks.fit.posteriors import Posteriors
from ...data.composition import Composition
from ...data.log import Log
from ...irt.topics import Offsets
from ...kernels.likelihood.growth import Layout
from ...readers.banks.posterior import item_draws
from ...readers.sample import Sample
from ..growth.sampling import sample_growth
from ..growth.students import draw_students
from ..models.growth.means import ClassPriors
from ..models.growth.model import Growth
from ..models.growth.windows import smooth
from ..models.item_priors import ItemPriors
from ..models.known_items import ItemKnowledge
from ..sampling.sample import SamplingOptions, prior_group
from ..tables import bank_table, cohorts_table
from .sitting_fit import Fitted

_STUDENT_DRAWS = 400  # for the students' posteriors, and their mean at each test


def fit_course(
    sample: Sample, known: ItemKnowledge, priors: ItemPriors, sampling: SamplingOptions
) -> Fitted:
    sample = sample.with_items(known.items)
    log = sample.course
    assert log is not None
    assert sample.sittings is not None
    growth = Growth(log, Composition.of(log), known, Hierarchical(), priors, ClassPriors())
    tree, model, layout = sample_growth(growth, sampling)
    posterior = tree["posterior"].to_dataset()
    seed = sampling["seed"]
    for name, group in prior_group(model, seed).items():
        tree[name] = group
    tree["cohorts"] = _by_test(log, growth, posterior, layout, seed)

    weights, lowest, spacing, *_ = smooth(layout, growth.draws(posterior, most=100), of_theta=True)
    nodes = np.arange(weights.shape[-1])
    theta = lowest.ravel()[sample.sittings, None] + np.outer(
        spacing.ravel()[sample.sittings], nodes
    )
    posteriors = Posteriors(theta, weights.reshape(-1, weights.shape[-1])[sample.sittings])
    is_asked = (sample.responses.marks >= 0).any(axis=0)
    asked = sample.responses.select(items=is_asked)
    items = item_draws(posterior)[:, is_asked]
    test = sample.sittings % len(log.tests)
    if log.answers[0].counts.sum() > 0.9 * np.sum(asked.marks >= 0):
        # The later tests repeat the first, so that one sitting can be checked in full.
        first = asked.select(students=test == 0)
        population = fit_population(first.marks, items.point_estimate())
        tree["checks"] = run_checks(first, items, population, seed)
    else:
        raised_by = np.zeros(len(log.tests))
        if omissions := typical_omissions(posterior):
            # The checks know nothing of blanks, which raise the log odds of the other answers.
            means = lowest + spacing * (weights @ nodes)
            estimates = item_draws(posterior).point_estimate()
            habits = typical_habits(posterior)
            no_topics = Offsets.zero(len(log.students), len(log.tests), len(log.items))
            omits_wrong, omits_right, _ = blank_shares(
                log, estimates, means, habits, omissions, no_topics
            )
            raised_by = np.log((1 - omits_right) / (1 - omits_wrong)) / items.a.mean()
        as_answered = posteriors._replace(theta=theta + raised_by[test, None])
        tree["checks"] = run_score_checks(asked, items, as_answered, seed, is_one_sitting=False)
    return Fitted(tree, bank_table(posterior, known.credits), posteriors, item_draws(posterior), 1)


def _by_test(
    log: Log, growth: Growth, posterior: xr.Dataset, layout: Layout, seed: int
) -> xr.Dataset:
    """The mean and spread of the students who sat each test."""
    draws = growth.draws(posterior, most=_STUDENT_DRAWS)
    theta = draw_students(layout, growth.topics, draws, seed).theta
    sat = log.counts > 0
    tests = np.flatnonzero(sat.any(axis=0))
    among = [theta[:, sat[:, test], test].astype(float) for test in tests]
    mean = np.column_stack([values.mean(axis=1) for values in among])
    spread = np.column_stack([values.std(axis=1) for values in among])
    # As for a cohort, the mean is that of the population that these students stand for.
    mean += np.random.default_rng(seed).normal(0, spread / np.sqrt(sat.sum(axis=0)[tests]))
    names = [f"test {log.tests[test]}" for test in tests]
    return cohorts_table(names, sat.sum(axis=0)[tests], mean, spread)
