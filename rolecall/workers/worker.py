"""The worker, which carries out submitted runs.

Runs use the caller's event loop. Temporal's side has a thread of its own, so that heartbeats go on while
a role blocks that loop.
"""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

import anyio
from anyio.from_thread import BlockingPortal

from rolecall.errors import RolecallError, describe
from rolecall.limits import Limits
from rolecall.runtime.budgets.shared import Budget
from rolecall.runtime.hooks import Hook
from rolecall.runtime.lifecycle import OnEvent
from rolecall.runtime.options import Journal, RunOptions, checked_options, release
from rolecall.runtime.storage import opened
from rolecall.runtime.threads import in_thread
from rolecall.workers.attempt import GaveUp, WorkerContext, background_tasks, log
from rolecall.workers.targets import Targets, check_capacity, check_name
from rolecall.workers.temporal import DEFAULT_QUEUE, TemporalConnection, task_queue

# isort: split
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import UpdateActivityOptionsRequest
from temporalio.client import AsyncActivityCancelledError, Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import PollerBehaviorSimpleMaximum
from temporalio.worker import Worker as TemporalWorker

from rolecall.workers.leased_attempt import LeasedAttempt
from rolecall.workers.workflow import ACTIVITY, GAVE_UP, Outcome, Supervisor

_MAX_BLOCKED = 300.0  # seconds for which the runs' loop may be blocked before other workers get its runs
_TICK = 0.1


class Worker(anyio.AsyncContextManagerMixin):
    """Carries out the runs submitted to its targets: inside `async with`, or in `await serve()`.

    `targets` maps a name to a Role, Team or SOP, which is cloned for each run, or to a sync or async
    function that returns a new one. `llm`, `deps`, `hooks`, `budget` and `on_event` serve every run, and `limits`
    holds where a submission sets none. `deps_for` gives the `deps` of a run that has a caller, from the
    caller's id. `concurrency` is the most runs at once of each target. On leaving, calls under way get `grace`
    seconds to finish.
    """

    def __init__(
        self,
        targets: Mapping[str, Any],
        *,
        journal: Journal,
        llm: Any = None,
        limits: Limits | None = None,
        deps: Any = None,
        on_event: OnEvent | None = None,
        concurrency: int = 50,
        grace: float = 25.0,
        queue: str = DEFAULT_QUEUE,
        address: str | None = None,
        namespace: str | None = None,
        budget: Budget | Sequence[Budget] | None = None,
        hooks: Sequence[Hook] | None = None,
        deps_for: Callable[[str], Any] | None = None,
    ) -> None:
        check_capacity(concurrency, grace)
        self._targets, self._deps_for = Targets(targets), deps_for
        self._options = RunOptions(
            llm=llm, limits=limits, deps=deps, on_event=on_event, budget=budget, hooks=hooks
        )
        self._journal, self._concurrency, self._grace = journal, concurrency, grace
        self._queue = check_name("A queue's name", queue)
        self._temporal = TemporalConnection(address, namespace)
        self._attempts: set[LeasedAttempt] = set()
        self._stopping = threading.Event()
        self._loop_alive_at = 0.0

    async def serve(self) -> None:
        """Work until SIGTERM or SIGINT, and then leave the unfinished runs to other workers.

        Calls under way get `grace` seconds to finish, and a second signal ends that wait.
        """
        if sys.platform == "win32":  # it has Ctrl-C only, which cancels
            async with self:
                await anyio.sleep_forever()
        stop = anyio.Event()

        async def listen(signals: AsyncIterator[int]) -> None:
            async for _ in signals:
                self._leave(now=stop.is_set())
                stop.set()

        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with background_tasks() as group:
                group.start_soon(listen, signals)
                async with self:
                    await stop.wait()

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Worker]:
        await self._targets.check()
        checked_options(self._options)
        client = await self._temporal.connect()
        self._stopping.clear()
        async with opened(self._journal, create=True) as store:
            context = WorkerContext(
                store, self._journal, self._targets, self._options, self._grace, self._deps_for
            )
            async with background_tasks() as group:
                group.start_soon(self._host_temporal, client, context)
                names = ", ".join(self._targets.names)
                log.info('Serving %s on queue "%s" at %s.', names, self._queue, self._temporal.address)
                try:
                    yield self
                finally:
                    self._leave()

    def _leave(self, *, now: bool = False) -> None:
        if not self._stopping.is_set() and self._attempts:
            log.info("Handing over %d runs, within %g seconds.", len(self._attempts), self._grace)
        self._stopping.set()
        for attempt in self._attempts:
            attempt.leave(now=now)

    async def _host_temporal(self, client: Client, context: WorkerContext) -> None:
        async def pulse() -> None:
            while True:
                self._loop_alive_at = time.monotonic()
                await anyio.sleep(1)

        with anyio.CancelScope(shield=True):
            async with BlockingPortal() as portal, background_tasks() as group:
                group.start_soon(pulse)
                await in_thread(lambda: asyncio.run(self._poll(client, context, portal)))

    async def _attempt(self, attempt: LeasedAttempt) -> Outcome:
        if self._stopping.is_set():
            return True
        self._attempts.add(attempt)
        try:
            return await attempt.outcome()
        finally:
            self._attempts.discard(attempt)

    # The rest runs in Temporal's thread.

    async def _poll(self, client: Client, context: WorkerContext, portal: BlockingPortal) -> None:
        workers = [self._temporal_worker(client, name, context, portal) for name in self._targets.names]
        polling = [asyncio.create_task(worker.run()) for worker in workers]
        while not (self._stopping.is_set() or any(task.done() for task in polling)):
            await asyncio.sleep(_TICK)
        await asyncio.to_thread(lambda: portal.call(self._leave))
        await asyncio.gather(*(worker.shutdown() for worker in workers))
        for outcome in await asyncio.gather(*polling, return_exceptions=True):
            if outcome:
                raise RolecallError(f"Temporal stopped this worker: {describe(outcome)}") from outcome

    def _temporal_worker(
        self, client: Client, name: str, context: WorkerContext, portal: BlockingPortal
    ) -> Any:
        @activity.defn(name=ACTIVITY)
        async def attempt(run_id: str) -> Outcome:
            try:
                return await self._supervised(client, name, run_id, context, portal)
            except Exception as error:
                text = str(error) if isinstance(error, GaveUp) else f"Unexpected {type(error).__name__}."
                log.error("Run %s was given up. %s", run_id, text, exc_info=not isinstance(error, GaveUp))
                raise ApplicationError(text, type=GAVE_UP, non_retryable=True) from None

        # One poller and no workflow cache: Temporal hands a frozen worker a task for each open poll or
        # cached workflow, and those tasks wait for a timeout.
        return TemporalWorker(
            client,
            task_queue=task_queue(self._queue, name),
            workflows=[Supervisor],
            activities=[attempt],
            build_id=release(),
            max_concurrent_activities=self._concurrency,
            max_cached_workflows=0,
            max_concurrent_workflow_tasks=4,  # more would time out while they wait their turn here
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=timedelta(seconds=_TICK),
            graceful_shutdown_timeout=timedelta(seconds=self._grace),
            disable_eager_activity_execution=True,
        )

    async def _supervised(
        self, client: Client, name: str, run_id: str, context: WorkerContext, portal: BlockingPortal
    ) -> Outcome:
        info = activity.info()
        assert info.heartbeat_timeout
        takeover, began = info.heartbeat_timeout.total_seconds(), time.monotonic()
        try:  # after a freeze, this task may already have gone to another worker
            await client.get_async_activity_handle(task_token=info.task_token).heartbeat()
        except (RPCError, AsyncActivityCancelledError):
            return True
        attempt = LeasedAttempt(context, name, run_id, takeover, began)

        async def outcome() -> Outcome:
            started: Callable[[], Future[Outcome]] = partial(portal.start_task_soon, self._attempt, attempt)
            return await asyncio.wrap_future(await asyncio.to_thread(started))

        work, promoting = asyncio.create_task(outcome()), asyncio.create_task(_promote(client, info))
        while not work.done():
            try:
                await asyncio.wait([work], timeout=takeover / 5)
            except asyncio.CancelledError:  # Temporal no longer counts on this attempt
                asyncio.get_running_loop().run_in_executor(None, lambda: portal.call(attempt.leave))
            if time.monotonic() - self._loop_alive_at < _MAX_BLOCKED and not work.done():
                attempt.beat()
                activity.heartbeat()
        promoting.cancel()
        return work.result()


async def _promote(client: Client, info: activity.Info) -> None:
    """Have Temporal retry a run that has begun ahead of all that have not.

    The workflow does the same where a server refuses this, but its own turn may wait behind a burst of runs.
    """
    if info.attempt > 1:
        return
    request = UpdateActivityOptionsRequest(
        namespace=client.namespace,
        execution=WorkflowExecution(workflow_id=info.workflow_id or "", run_id=info.workflow_run_id or ""),
        id=info.activity_id,
    )
    request.activity_options.priority.priority_key = 1
    request.activity_options.retry_policy.maximum_attempts = 0  # without end
    request.update_mask.paths.extend(["priority.priority_key", "retry_policy.maximum_attempts"])
    with suppress(RPCError):
        await client.workflow_service.update_activity_options(request)
