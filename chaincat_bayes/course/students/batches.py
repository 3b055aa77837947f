"""Requests that arrive together share one transaction, and so one wait for the disk.

The work runs on the event loop, one piece at a time, so there is nothing to race. It never waits
inside SQLite, which would hold up every student.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from ...data.errors import BusyError
from ...store.record import Record

_LOCK_SECONDS = 3  # how long a request waits for another program's lock
_RETRY_SECONDS = 0.02


class _Job(NamedTuple):
    work: Callable[[Record], Any]
    outcome: asyncio.Future[Any]
    deadline: float


class Batches:
    """`transaction` is a course file's `reading` or `writing`."""

    def __init__(self, transaction: Callable[[float], AbstractContextManager[Record]]) -> None:
        self._transaction = transaction
        self._waiting: list[_Job] = []

    async def do[Outcome](self, work: Callable[[Record], Outcome]) -> Outcome:
        """Gives the work's outcome only when its transaction has ended and the file is closed."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run)
        outcome: asyncio.Future[Outcome] = loop.create_future()
        self._waiting.append(_Job(work, outcome, time.monotonic() + _LOCK_SECONDS))
        return await outcome

    def _run(self) -> None:
        jobs = [job for job in self._waiting if not job.outcome.cancelled()]
        self._waiting = []
        try:
            with self._transaction(0) as record:
                outcomes = [_attempt(job, record) for job in jobs]
        except BusyError as error:
            now = time.monotonic()
            self._waiting = [job for job in jobs if job.deadline > now]
            jobs = [job for job in jobs if job.deadline <= now]
            outcomes = [error] * len(jobs)
        except Exception as error:
            outcomes = [error] * len(jobs)
        for job, outcome in zip(jobs, outcomes, strict=True):
            if isinstance(outcome, Exception):
                job.outcome.set_exception(outcome)
            else:
                job.outcome.set_result(outcome)
        if self._waiting:
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._run)


def _attempt(job: _Job, record: Record) -> object:
    """One request's error is its outcome, and spares the others. The disk's error ends them all."""
    try:
        with record.all_or_none():
            return job.work(record)
    except sqlite3.DatabaseError:
        raise
    except Exception as error:
        return error
