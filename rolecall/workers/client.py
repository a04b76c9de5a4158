"""Submits runs to workers."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict

import anyio

from rolecall.errors import ConfigError, RolecallError
from rolecall.journal.store import RunInfo
from rolecall.runtime.options import Journal
from rolecall.runtime.storage import opened
from rolecall.workers import orders
from rolecall.workers.runs import NotServed, Runs, Submission
from rolecall.workers.targets import check_name
from rolecall.workers.temporal import DEFAULT_QUEUE, Route, TemporalConnection, address_for

_WAIT_FOR_WORKER = 10.0  # seconds, as one may just be starting


class Client(Runs, anyio.AsyncContextManagerMixin):
    """Submits runs to `Worker`s through Temporal, and follows them. Use it in `async with`.

    Any client on the same journal can follow, answer or cancel any run. `address` and `namespace` are
    Temporal's, and `queue` must be the workers' own. If a worker is silent for `takeover` seconds, the runs
    submitted here go to another.
    """

    def __init__(
        self,
        journal: Journal,
        *,
        queue: str = DEFAULT_QUEUE,
        address: str | None = None,
        namespace: str | None = None,
        takeover: float = 3.5,
    ) -> None:
        if not 1 <= takeover < math.inf:
            raise ConfigError(f"takeover= is 1 or more seconds, not {takeover!r}.")
        self._journal, self._takeover = journal, float(takeover)
        self._queue = check_name("A queue's name", queue)
        self._temporal = TemporalConnection(address, namespace)

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Client]:
        await self._temporal.connect()
        try:
            async with opened(self.journal, create=True) as self._store:
                yield self
        finally:
            self._store = None

    async def _submit(self, submission: Submission, need_worker: bool) -> None:
        temporal, run_id = self._temporal, submission.run_id
        route = Route(temporal.address, temporal.namespace, self._queue, submission.name, self._takeover)
        await self._refuse_if_session_is_paused(submission)
        if need_worker and not await temporal.is_served(route) and not await self._exists(run_id):
            await self._await_worker(route)
        meta = submission.meta | {"temporal": asdict(route)}
        info = await self._in_store(orders.store_submission, run_id, meta, submission.order)
        if not info.events:
            await self._wake(info)

    async def _await_worker(self, route: Route) -> None:
        with anyio.move_on_after(_WAIT_FOR_WORKER):
            while not await self._temporal.is_served(route):
                await anyio.sleep(0.25)
            return
        raise NotServed(
            f'No worker serves "{route.name}" on queue "{route.queue}" at {route.address}, so nothing was '
            f"submitted. Check the name, or start one: rolecall worker {route.name}=TARGET"
        )

    def _check_is_ours(self, info: RunInfo) -> None:
        _route(info)

    async def _remind(self, info: RunInfo) -> None:
        """Start the run's workflow if its submitter died before doing so. Ignores a Temporal outage."""
        route, found = _route(info), None
        with suppress(RolecallError):
            if not (found := await self._temporal.workflow_status(route, info.run_id)):
                await self._temporal.wake(route, info.run_id)
        if isinstance(found, str):
            raise RolecallError(f"Run {info.run_id} was given up. {found} Then resume the run.")

    async def _wake(self, info: RunInfo) -> None:
        try:
            await self._temporal.wake(_route(info), info.run_id)
        except RolecallError as error:
            raise RolecallError(
                f"{error} All is stored: when it is back, resume run {info.run_id}."
            ) from None


async def wake(info: RunInfo) -> None:
    """Have the workers look at a submitted run, for which an answer has been stored."""
    route = _route(info)
    temporal = TemporalConnection(address_for(route), route.namespace)
    await temporal.connect()
    await temporal.wake(route, info.run_id)


def client_for(journal: Journal, info: RunInfo) -> Client:
    """A client of the server that a run was submitted to."""
    route = _route(info)
    return Client(journal, queue=route.queue, address=address_for(route), namespace=route.namespace)


def _route(info: RunInfo) -> Route:
    if "temporal" not in info.meta:
        raise ConfigError(f"Run {info.run_id} was not submitted to workers.")
    return Route(**{name: info.meta["temporal"][name] for name in Route.__dataclass_fields__})
