"""The topics' part of `track`'s result."""

import numpy as np
import xarray as xr

from ...checks.topics import DRAWS, TopicDraws, topic_tables
from ...irt.cohorts import TOPIC_EFFECTS, progress_through, topic_offsets
from ...irt.topics import Offsets
from ..models.growth.model import Growth
from ..tables import by_draw
from .students import StudentDraws


def topic_groups(
    growth: Growth, posterior: xr.Dataset, drawn: StudentDraws, level: float
) -> dict[str, xr.Dataset]:
    """Of the students whose gain is reported."""
    if not growth.topics.names:
        return {}
    students = growth.students
    these = students.attendance.in_headline(np.zeros_like(students.cohort))
    cells, cell = students.cells
    progress = progress_through(len(growth.log.tests))
    every = max(len(drawn.theta) // DRAWS, 1)
    kept = zip(
        growth.draws(posterior, about=DRAWS),
        drawn.theta[::every],
        by_draw(posterior, TOPIC_EFFECTS)[::every],
        strict=True,
    )
    draws = TopicDraws.of(
        growth.topics,
        (
            (draw.items, theta[these], topic_offsets(cells, effects, progress)[cell[these]])
            for draw, theta, effects in kept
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
