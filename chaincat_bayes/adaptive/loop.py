"""Set up a course for the loop, and share its students among threads."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from ..data.bank import Bank
from ..data.errors import check_count
from ..fitting.classes.class_fit import LARGE_CLASS
from ..irt.timeline import timeline
from ..kernels.loop.belief import Grid
from .design import Design
from .grid import make_grid
from .priors import Calendar

type Progress = Callable[[int, int], None]  # called with the work done and the work in all

_CHUNK_NUMBERS = 250_000  # near a core's own cache, and enough that threads seldom need the GIL
_NUMBERS_AN_ANSWER = 3
# A few large classes are fitted mostly in NumPy, so a second thread would only wait for the GIL.
_FITTED_TOGETHER = 1200  # students


def plan_course(
    bank: Bank, design: Design, lengths: Sequence[int] = (), days: Iterable[float] = ()
) -> tuple[Calendar, Grid]:
    """What a feasible design runs on. `lengths` and `days` are those known already."""
    every_day = np.array([*days, *[np.nan] * design.tests])[: design.tests]
    calendar = Calendar(bank, lengths or design.lengths, timeline(every_day))
    return calendar, make_grid(bank, design.prior.extent(calendar))


def chunks(
    students: int, class_size: int, grid: Grid, lengths: Sequence[int] = (1,)
) -> list[slice]:
    """Runs of whole classes. They do not depend on the threads, and so neither do the results."""
    # A class's beliefs take about a fifth of the grid. Its fit keeps some numbers for each answer, or
    # for each pair of tests if those are more.
    of_fit = max(_NUMBERS_AN_ANSWER * sum(lengths), len(lengths) ** 2)
    width = grid.width if class_size == 1 else grid.width // 5 + of_fit
    numbers = students * (width + len(grid.probability) // 8)
    # Classes are fitted one at a time, so their chunk need not stay in the cache.
    most = _CHUNK_NUMBERS if class_size == 1 else 2 * _CHUNK_NUMBERS
    count = 2 * math.ceil(numbers / (2 * most))  # even, so that threads end together
    # One small class in a chunk, such as a remainder, would put all of it on the slower fit.
    are_all_large = class_size >= LARGE_CLASS and students % class_size == 0
    if are_all_large and students <= _FITTED_TOGETHER:
        count = 1
    size = class_size * math.ceil(students / (count * class_size))
    return [slice(start, min(start + size, students)) for start in range(0, students, size)]


def in_threads[Job, Done](
    work: Callable[[Job], Done],
    jobs: Iterable[Job],
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Done]:
    """Do short jobs on several threads. An interrupt drops those that have not started."""
    threads = numba.config.NUMBA_NUM_THREADS if threads is None else threads
    check_count("threads", threads, 1, 1024)
    jobs = list(jobs)
    done = []
    pool = ThreadPoolExecutor(threads)
    try:
        for result in pool.map(work, jobs):
            done.append(result)
            if progress:
                progress(len(done), len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)
    return done
