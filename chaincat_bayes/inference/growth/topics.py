"""The topics' part of `track`'s result."""

import numpy as np
import xarray as xr

from ...checks.classes.bank_fit import misfit_sd
from ...checks.classes.blanks import typical_omissions
from ...checks.classes.topics import DRAWS, TopicDraws, errors_of_asking, topic_tables
from ...data.bank import Bank
from ...data.results import evenly_spread
from ...fitting.layout import by_class
from ...irt.maths import Floats
from ...irt.topics import Offsets
from ...readers.banks.posterior import item_draws
from ..models.growth.model import Growth
from .students import StudentDraws


def topic_results(
    growth: Growth,
    posterior: xr.Dataset,
    drawn: StudentDraws,
    bank: Bank,
    paths: tuple[Floats, Floats],
    typical: Offsets,
    level: float,
) -> dict[str, xr.Dataset]:
    """Of the students whose gain is reported. `paths` are the thetas' means and SDs."""
    if not growth.topics.names:
        return {}
    log = growth.log
    students = growth.students
    these = students.attendance.in_headline(np.zeros_like(students.cohort))
    cells, cell = students.cells
    thetas = drawn.theta[np.ix_(evenly_spread(len(drawn.theta), DRAWS), these)]
    if not growth.fixed_items:
        bank = Bank.from_model(bank.items, item_draws(posterior).point_estimate())
    sd = misfit_sd(log, bank, *paths, typical, typical_omissions(posterior))
    errors = errors_of_asking(log, bank, growth.topics, sd, len(thetas))
    kept = growth.draws(posterior, most=DRAWS)
    by_cell = (by_class(draw.parameters.topics, len(cells.cohort)) for draw in kept)
    offsets = (values[cell[these]] + error for values, error in zip(by_cell, errors, strict=True))
    items = (draw.items for draw in kept)
    draws = TopicDraws.of(growth.topics, zip(items, thetas, offsets, strict=True))
    return topic_tables(growth.log, growth.topics, draws, level, growth.known.bank is not None)


def typical_offsets(growth: Growth, posterior: xr.Dataset) -> Offsets:
    """The posterior means, by cohort."""
    log = growth.log
    if "topic" not in posterior:
        return Offsets.zero(len(log.students), len(log.tests), len(log.items))
    means = posterior["topic"].mean(["chain", "draw"]).to_numpy()
    return Offsets(growth.topics, means.reshape(-1, *means.shape[-2:]), growth.students.cohort)
