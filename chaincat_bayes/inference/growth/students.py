"""Draw the students' paths, which the growth model summed out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...adaptive.loop import in_threads
from ...fitting.layout import by_class, cell_of, spacing_of
from ...irt.gains import percent_correct
from ...irt.topics import Topics
from ...kernels.likelihood.growth import Layout
from ...kernels.likelihood.paths import draw_paths
from ..models.growth.windows import GrowthDraw


class StudentDraws(NamedTuple):
    theta: NDArray[np.float32]  # (draw, student, test)
    log_likelihood: NDArray[np.float32]  # (draw, student)
    percent_correct: NDArray[np.float32]  # (draw, student, first or last test) on the whole bank
    spacing: float  # of the nodes that they were drawn on


def draw_students(
    layout: Layout, topics: Topics, draws: Sequence[GrowthDraw], seed: int
) -> StudentDraws:
    students, tests, _ = layout.rows.of_answer.shape
    cell = cell_of(layout)
    found = StudentDraws(
        theta=np.empty((len(draws), students, tests), np.float32),
        log_likelihood=np.empty((len(draws), students), np.float32),
        percent_correct=np.empty((len(draws), students, 2), np.float32),
        spacing=spacing_of(layout),
    )

    def fill(number: int) -> None:
        draw = draws[number]
        random = np.random.default_rng([seed, number])
        # Sliding the nodes by a uniform share of their spacing makes the draws continuous.
        nodes = layout.windows.nodes + (random.random() - 0.5) * found.spacing
        slid = layout._replace(windows=layout.windows._replace(nodes=nodes))
        uniforms = random.random((students, tests + 1))
        paths, log_likelihood = draw_paths(slid, draw.log_odds, draw.parameters, uniforms)
        found.log_likelihood[number] = log_likelihood
        own = nodes[slid.windows.first[:, None] + paths]
        theta = draw.parameters.mean[cell] + draw.parameters.fan[cell] * own
        found.theta[number] = theta
        offsets = by_class(draw.parameters.topics, len(draw.parameters.mean))[:, [0, -1]]
        in_topics = theta[:, [0, -1], None] + offsets[cell]
        found.percent_correct[number] = percent_correct(draw.items, topics, in_topics)

    in_threads(fill, range(len(draws)))
    return found
