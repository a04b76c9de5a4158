"""A Runner's working side: it finds the runs that have work to do, and carries a bounded number at once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import count

import anyio

from rolecall.backoff import backoff_delay
from rolecall.clock import clock
from rolecall.errors import JournalError, RolecallError
from rolecall.journal.reading import refresh_wake_up
from rolecall.journal.recorder import call_store
from rolecall.journal.store import RunInfo
from rolecall.workers.attempt import WorkerContext, log
from rolecall.workers.feeds import Feeds
from rolecall.workers.local_attempt import LocalAttempt, OwnDeps

_LOOK_EVERY = 0.25  # seconds


@dataclass
class _Job:
    info: RunInfo
    attempt: LocalAttempt | None = None
    wait_for_slot: anyio.CancelScope | None = None
    is_woken: bool = True  # something has come since its last attempt began


class Dispatcher:
    def __init__(self, context: WorkerContext, concurrency: int, feeds: Feeds, own_deps: OwnDeps) -> None:
        self._context, self._feeds, self._own_deps = context, feeds, own_deps
        self._slots = anyio.Semaphore(concurrency, fast_acquire=True)
        self._jobs: dict[str, _Job] = {}  # by run id, at work or waiting
        # Jobs are started by `work`, so that none inherits the context variables of the request that woke it.
        self._to_start, self._new_jobs = anyio.create_memory_object_stream[_Job](math.inf)
        self.is_leaving = False

    @property
    def load(self) -> int:
        return len(self._jobs)

    def take_up(self, info: RunInfo) -> None:
        is_ours = "runner" in info.meta and info.meta["target"] in self._context.targets.names
        if job := self._jobs.get(info.run_id):
            job.is_woken = True
        elif is_ours and not self.is_leaving and not self._own_deps.are_awaited(info):
            self._jobs[info.run_id] = job = _Job(info)
            self._to_start.send_nowait(job)

    def drop(self, run_id: str) -> None:
        """Stop the calls of a run that has been taken away, or free its place in the queue."""
        if (job := self._jobs.get(run_id)) and job.attempt:
            job.attempt.leave(now=True)
        elif job and job.wait_for_slot:
            job.wait_for_slot.cancel()

    def leave(self) -> None:
        """Start no more calls. `work` returns once those under way have finished, or had their grace period."""
        self.is_leaving = True
        if self._jobs:
            log.info("Handing over %d runs, within %g seconds.", len(self._jobs), self._context.grace)
        self._to_start.close()
        for job in self._jobs.values():
            if job.attempt:
                job.attempt.leave()

    async def work(self) -> None:
        with anyio.CancelScope(shield=True), self._new_jobs:
            async with anyio.create_task_group() as jobs, anyio.create_task_group() as lookout:
                lookout.start_soon(self._keep_looking)
                async for job in self._new_jobs:
                    jobs.start_soon(self._carry, job)
                lookout.cancel_scope.cancel()

    async def _keep_looking(self) -> None:
        """For timers, and for what other processes do, such as `rolecall resume` or a Runner that dies."""
        while True:
            await clock.sleep(_LOOK_EVERY)
            try:
                await self.look_for_work()
            except JournalError as error:
                log.warning("The Runner cannot look for runs to take up. %s", error)
                await anyio.sleep(5)

    async def look_for_work(self) -> None:
        for info in await call_store(self._context.store, self._runs_with_work):
            if info.run_id not in self._jobs:
                self.take_up(info)

    def _runs_with_work(self) -> list[RunInfo]:
        store = self._context.store
        due = (store.info(run_id) for run_id in store.due(clock.now()) if run_id not in self._jobs)
        return [*store.unattended(), *(info for info in due if info and info.status != "running")]

    async def _carry(self, job: _Job) -> None:
        store, run_id = self._context.store, job.info.run_id
        try:
            waits = count()
            while job.is_woken and not self.is_leaving:
                job.is_woken = False
                again = await self._attempt(job)
                if again is None:  # an earlier turn of its session is under way
                    await anyio.sleep(backoff_delay(next(waits), 0.005, 0.1))
                elif not again:
                    await call_store(store, refresh_wake_up, store, run_id)
                job.is_woken |= again is not False
        except Exception as error:  # one run's trouble must not end the others
            log.error("Run %s was given up. %s", run_id, error, exc_info=not isinstance(error, RolecallError))
            await anyio.sleep(0 if self.is_leaving else 5)  # or it would be found again at once
        finally:
            del self._jobs[run_id]

    async def _attempt(self, job: _Job) -> bool | None:
        with anyio.CancelScope() as job.wait_for_slot:
            await self._slots.acquire()
        if job.wait_for_slot.cancelled_caught:
            return False
        try:
            if self.is_leaving:
                return True
            with self._feeds.feeding(job.info.run_id) as feed:
                job.attempt = LocalAttempt(self._context, job.info, feed, self._own_deps)
                return await job.attempt.execute()
        finally:
            job.attempt = None
            self._slots.release()
