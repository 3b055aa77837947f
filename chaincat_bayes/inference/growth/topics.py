"""The topics' part of `track`'s result."""

import numpy as np
import xarray as xr

from ...checks.bank_fit import misfit_sd
from ...checks.blanks import typical_omissions
from ...checks.topics import DRAWS, TopicDraws, errors_of_asking, topic_tables
from ...data.bank import Bank
from ...irt.cohorts import TOPIC_EFFECTS, progress_through, topic_offsets
from ...irt.maths import Floats
from ...irt.topics import Offsets
from ...readers.banks.posterior import item_draws
from ..models.growth.model import Growth
from ..tables import by_draw
from .students import StudentDraws


def topic_results(
    growth: Growth,
    posterior: xr.Dataset,
    drawn: StudentDraws,
    bank: Bank,
    paths: tuple[Floats, Floats],
    level: float,
) -> dict[str, xr.Dataset]:
    """Of the students whose gain is reported. `paths` are the thetas' means and SDs."""
    if not growth.topics.names:
        return {}
    log = growth.log
    students = growth.students
    these = students.attendance.in_headline(np.zeros_like(students.cohort))
    cells, cell = students.cells
    progress = progress_through(len(growth.log.tests))
    every = max(len(drawn.theta) // DRAWS, 1)
    thetas = drawn.theta[::every, these]
    offsets = [
        topic_offsets(cells, effects, progress)
        for effects in by_draw(posterior, TOPIC_EFFECTS)[::every]
    ]
    if not growth.fixed_items:
        bank = Bank.from_model(bank.items, item_draws(posterior).point_estimate())
    typical = (typical_offsets(growth, posterior), typical_omissions(posterior))
    sd = misfit_sd(log, bank, *paths, *typical)
    errors = errors_of_asking(log, bank, growth.topics, sd, len(thetas))
    draws = TopicDraws.of(
        growth.topics,
        (
            (draw.items, theta, by_cell[cell[these]] + error)
            for draw, theta, by_cell, error in zip(
                growth.draws(posterior, about=DRAWS), thetas, offsets, errors, strict=True
            )
        ),
    )
    return topic_tables(growth.log, growth.topics, draws, level, growth.known.bank is not None)


def typical_offsets(growth: Growth, posterior: xr.Dataset) -> Offsets:
    """The posterior means, by cohort."""
    log = growth.log
    if "topic" not in posterior:
        return Offsets.zero(len(log.students), len(log.tests), len(log.items))
    means = posterior["topic"].mean(["chain", "draw"]).to_numpy()
    return Offsets(growth.topics, means.reshape(-1, *means.shape[-2:]), growth.students.cohort)
