"""The Runner: a worker and its client in one process, which needs only a journal."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

import anyio

from rolecall.errors import ConfigError, QueueFull, suggest
from rolecall.journal.codec import Codec
from rolecall.journal.events import LIVE_KINDS, Event
from rolecall.journal.reading import UNDER_WAY
from rolecall.journal.store import RunInfo
from rolecall.limits import Limits
from rolecall.messages import Message
from rolecall.model_types import Model
from rolecall.runtime.budgets.shared import Budget
from rolecall.runtime.hooks import Hook
from rolecall.runtime.lifecycle import OnEvent
from rolecall.runtime.options import Journal, RunOptions, checked_options
from rolecall.runtime.storage import opened
from rolecall.workers import orders
from rolecall.workers.attempt import WorkerContext, background_tasks
from rolecall.workers.dispatcher import Dispatcher
from rolecall.workers.feeds import Feeds, Follower
from rolecall.workers.local_attempt import OwnDeps
from rolecall.workers.runs import NotServed, Runs, Submission, last_of
from rolecall.workers.targets import Targets, check_capacity


class Runner(Runs, anyio.AsyncContextManagerMixin):
    """Carries out submitted runs in this process, with no Temporal server. Use it in `async with`.

    It has the methods of the workers' `Client`. On entering, it takes up the runs that an earlier Runner left,
    and it wakes paused runs when their time comes. `concurrency` runs work at once, and `max_queue` more may
    wait. On leaving, calls under way get `grace` seconds to finish. `targets` and the other keywords are those
    of a `Worker`.
    """

    def __init__(
        self,
        targets: Mapping[str, Any],
        *,
        journal: Journal,
        llm: Model | None = None,
        deps: Any = None,
        deps_for: Callable[[str], Any] | None = None,
        limits: Limits | None = None,
        hooks: Sequence[Hook] | None = None,
        budget: Budget | Sequence[Budget] | None = None,
        on_event: OnEvent | None = None,
        concurrency: int = 500,
        max_queue: int = 1000,
        grace: float = 25.0,
    ) -> None:
        check_capacity(concurrency, grace)
        if type(max_queue) is not int or max_queue < 0:
            raise ConfigError(f"max_queue= is a whole number from 0, not {max_queue!r}.")
        self._targets, self._journal, self._deps_for = Targets(targets), journal, deps_for
        self._options = checked_options(
            RunOptions(llm=llm, limits=limits, deps=deps, hooks=hooks, budget=budget, on_event=on_event)
        )
        self._concurrency, self._max_queue, self._grace = concurrency, max_queue, grace
        self._feeds, self._own_deps = Feeds(), OwnDeps(can_be_made=deps_for is not None)
        self._dispatcher: Dispatcher | None = None
        self._arriving: Counter[str] = Counter()  # submissions that are being stored

    @property
    def names(self) -> list[str]:
        """The names of its targets."""
        return list(self._targets.names)

    @property
    def grace(self) -> float:
        """The seconds that calls under way get to finish when it shuts down."""
        return self._grace

    @property
    def is_open(self) -> bool:
        return self._dispatcher is not None and not self._dispatcher.is_leaving

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Runner]:
        await self._targets.check()
        try:
            async with opened(self.journal, create=True) as self._store, background_tasks() as tasks:
                context = WorkerContext(
                    self._store, self.journal, self._targets, self._options, self.grace, self._deps_for
                )
                dispatcher = Dispatcher(context, self._concurrency, self._feeds, self._own_deps)
                await dispatcher.look_for_work()
                tasks.start_soon(dispatcher.work)
                self._dispatcher = dispatcher
                try:
                    yield self
                finally:
                    self.stop()
        finally:
            self._store = self._dispatcher = None

    def stop(self) -> None:
        """Begin to shut down. Calls under way finish, and if they end a run, whoever follows it gets its result."""
        if self._dispatcher and self.is_open:
            self._dispatcher.leave()
            self._feeds.wake_all()

    def _check_it_will_go_on(self, info: RunInfo) -> None:
        if not self.is_open and info.status != "running":
            raise ConfigError(
                f"The runner is not open. Run {info.run_id} is stored, and the next will take it up."
            )

    async def submit(
        self,
        name: str,
        task: str | Message | None = None,
        *,
        run_id: str | None = None,
        limits: Limits | None = None,
        need_worker: bool = True,
        session: str | None = None,
        interrupt: bool = False,
        history: Sequence[Message] = (),
        caller: str | None = None,
        deps: Any = None,
    ) -> str:
        """Queue a run of the target `name`, and return its id, as `Client.submit` does.

        `deps` are for this run alone. Raises `NotServed` for an unknown name, and `QueueFull` if too many runs
        wait.
        """
        submission = self._submission(name, task, run_id, limits, session, interrupt, history, caller)
        if deps is not None:
            submission.meta["own_deps"] = True
        await self._submit(submission, need_worker, deps)
        return submission.run_id

    async def _submit(self, submission: Submission, need_worker: bool, deps: Any = None) -> None:
        name, run_id = submission.name, submission.run_id
        if need_worker and name not in self._targets.names:
            known = self._targets.names
            raise NotServed(
                f'This Runner has no target "{name}".{suggest(name, known)} It has: {", ".join(known)}.'
            )
        if not (self._dispatcher and self.is_open):
            raise ConfigError("The runner is not open. Use `async with Runner(...) as runner:`.")
        is_full = self._dispatcher.load + len(self._arriving) >= self._concurrency + self._max_queue
        if is_full and not await self._exists(run_id):
            raise QueueFull(
                f"{self._concurrency} runs are at work and {self._max_queue} wait, which is the most. Try again later."
            )
        self._arriving[run_id] += 1
        try:
            await self._refuse_if_session_is_paused(submission)
            meta = submission.meta | {"runner": True}
            with self._own_deps.offered(run_id, deps):
                info = await self._in_store(orders.store_submission, run_id, meta, submission.order)
        finally:
            self._arriving -= Counter([run_id])
        await self._wake(info)

    def set_deps(self, caller: str, deps: Any) -> None:
        """Give a caller's latest `deps`, for their runs to go on with after a pause or a restart."""
        self._own_deps.by_caller.keep(caller, deps)

    def _check_is_ours(self, info: RunInfo) -> None:
        if "runner" not in info.meta:
            raise ConfigError(f"Run {info.run_id} was not submitted to a Runner.")

    async def _wake(self, info: RunInfo) -> None:
        if self._dispatcher:
            self._dispatcher.take_up(info)

    def _taken_away(self, run_id: str) -> None:
        if self._dispatcher:
            self._dispatcher.drop(run_id)
        self._feeds.wake(run_id)

    async def _stopped(self, run_id: str, paused: bool) -> RunInfo:
        with self._feeds.following(run_id, wants_events=False) as follower:
            return await last_of(self._follow(run_id, paused, follower.wait))

    async def events(self, run_id: str, start: int = 0, *, paused: bool = False) -> AsyncGenerator[Event]:
        """Yield the run's events as `Client.events` does, and also each reply's pieces as they are written.

        A reply that is already under way is given from its start.
        """
        codec = Codec()
        with self._feeds.following(run_id, wants_events=True) as follower:
            async with aclosing(self._follow(run_id, paused, follower.wait)) as states:
                async for info in states:
                    async with aclosing(self._news(info, start, follower)) as news:
                        async for event in news:
                            if event.kind in LIVE_KINDS:
                                yield event
                            else:
                                start = event.seq + 1
                                yield codec.decode_event(event)

    async def _news(self, info: RunInfo, start: int, follower: Follower) -> AsyncGenerator[Event]:
        """From the journal, and from the follower's queue for as long as this process is at work on the run."""
        run_id, queue, has_waited = info.run_id, follower.events, False
        while True:
            event = queue.popleft() if queue else None
            is_live = event is not None and event.kind in LIVE_KINDS
            for earlier in await self._stored(
                run_id, start, info.events if event is None else event.seq + is_live
            ):
                start = earlier.seq + 1
                yield earlier
            if event and (is_live or event.seq >= start):
                start = start if is_live else event.seq + 1
                yield event
            if event or queue:
                continue
            if info.status not in UNDER_WAY or run_id not in self._feeds.open:
                break
            has_waited = True
            await follower.wait()
        if has_waited:  # that took the news of the run's stop, which whoever waits next must have too
            follower.wake()
