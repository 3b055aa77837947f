"""The one loop: forecast, sit, update. Simulation, scoring and live tests all take these steps."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from ..data.bank import Bank
from ..data.errors import check_count
from ..data.log import Answers
from ..irt.timeline import timeline
from ..kernels.belief import Belief, Grid
from ..kernels.ranking import Items, rank_items
from ..kernels.selection import RULES
from ..kernels.sitting import NEVER, Rules, Seen
from .design import Design
from .feasibility import group_shares
from .grid import make_grid
from .priors import Calendar, Prior

type Progress = Callable[[int, int], None]  # called with the work done and the work in all

_CHUNK_NUMBERS = 250_000  # near a core's own cache, and enough that threads seldom need the GIL


class Chain:
    """Whole classes on their way through a course's tests."""

    def __init__(
        self, prior: Prior[Any], calendar: Calendar, grid: Grid, students: int, class_size: int
    ) -> None:
        self._prior, self._grid = prior, grid
        self.history = prior.begin(calendar, students, class_size)

    def forecast(self) -> Belief:
        """The belief that the next test starts from."""
        return self._prior.forecast(self._grid, self.history)

    def update(self, answers: Answers, end: Belief) -> Belief:
        """Take in a finished test, and give the belief as of that test."""
        self.history = self._prior.update(self._grid, self.history, answers, end)
        return self._prior.as_of(self._grid, self.history, end)


def plan_course(
    bank: Bank,
    design: Design,
    students: int,
    lengths: Sequence[int] = (),
    days: Iterable[float] = (),
) -> tuple[Calendar, Grid, Rules]:
    """The tables that a feasible design runs on. `lengths` and `days` are those known already."""
    every_day = np.array([*days, *[np.nan] * design.tests])[: design.tests]
    calendar = Calendar(bank, lengths or design.lengths, timeline(every_day))
    return (
        calendar,
        make_grid(bank, design.prior.extent(calendar)),
        make_rules(bank, design, students),
    )


def make_rules(bank: Bank, design: Design, students: int) -> Rules:
    shares = group_shares(bank, design)
    number = {group: place for place, group in enumerate(shares)}
    group = np.array([number.get(name, -1) for name in bank.groups] if shares else [0] * len(bank))
    pools = [np.flatnonzero(group >= 0), *(np.flatnonzero(group == k) for k in number.values())]
    # The ranking only saves time, so it spans no more than where estimates usually fall.
    middle = float(np.median(bank.b))
    items = Items(bank.a, bank.b, bank.c)
    # Finer cells take longer to rank and leave fewer choices open; this evens the two costs.
    cells = int(np.clip(np.sqrt(100 * students * sum(design.lengths) / len(bank)), 8, 2048))
    ranking = rank_items(items, pools, middle - 5, middle + 5, cells)
    return Rules(
        items,
        ranking,
        group,
        shares=np.array(list(shares.values()), float),
        cap=min(int(design.max_exposure or NEVER), NEVER),
        cool_down=int(design.cool_down),
        selection=RULES.index(design.selection),
        best_of=int(design.best_of),
        enough_precision=np.inf if design.target_sd is None else float(design.target_sd) ** -2,
        least_length=int(design.min_length or 3),
    )


def nothing_seen(rules: Rules, students: int) -> Seen:
    items = len(rules.group)
    return Seen(
        uses=np.zeros((students, items), np.uint8),
        free_from=np.zeros((students, items), np.uint8),
        from_group=np.zeros((students, len(rules.shares)), np.uint16),
        start_precision=np.zeros(students),
        merits=np.zeros(items),
    )


def chunks(students: int, class_size: int, grid: Grid) -> list[slice]:
    """Runs of whole classes. They do not depend on the threads, and so neither do the results."""
    numbers = students * (grid.width + len(grid.chance) // 8)
    count = 2 * -(-numbers // (2 * _CHUNK_NUMBERS))  # even and equal, so that threads end together
    size = class_size * -(-students // (count * class_size))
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
    jobs, done = list(jobs), []
    pool = ThreadPoolExecutor(threads)
    try:
        for result in pool.map(work, jobs):
            done.append(result)
            if progress:
                progress(len(done), len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)
    return done
