"""Submits runs to workers, and follows them in the journal."""

from __future__ import annotations

import json
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.lowlevel

from rolecall.backoff import backoff_delay
from rolecall.errors import ConfigError, JournalError, RolecallError, RunError, RunTaken
from rolecall.journal.codec import Codec
from rolecall.journal.events import Event, finished_event
from rolecall.journal.reading import UNDER_WAY, read_events
from rolecall.journal.recorder import call_store
from rolecall.journal.store import RunInfo, Store
from rolecall.limits import Limits
from rolecall.messages import Message
from rolecall.questions import Answer, answer_to_json
from rolecall.runtime.options import Journal, checked_options
from rolecall.runtime.result import RunResult, stored_result
from rolecall.runtime.resume import checked_answers
from rolecall.runtime.run import new_run_id
from rolecall.runtime.sessions.queue import first_under_way, refuse_if_paused, turns_ahead
from rolecall.runtime.storage import opened
from rolecall.text import brief, short_hash
from rolecall.workers import orders
from rolecall.workers.temporal import DEFAULT_QUEUE, Route, TemporalConnection, address_for, check_name

T = TypeVar("T")
_WAIT_FOR_WORKER = 10.0  # seconds, as one may just be starting
_CHECK_EVERY = 5.0  # seconds after which a run that stands still is looked up in Temporal


class Client(anyio.AsyncContextManagerMixin):
    """Use it in `async with`. Any client on the same journal can follow, answer or cancel any run.

    `takeover` is the seconds of a worker's silence after which the runs submitted here go to another.
    """

    _store: Store | None = None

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
        self._queue, self._temporal = (
            check_name("A queue's name", queue),
            TemporalConnection(address, namespace),
        )

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Client]:
        await self._temporal.connect()
        try:
            async with opened(self._journal, create=True) as self._store:
                yield self
        finally:
            self._store = None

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
    ) -> str:
        """Queue a run of the target that workers serve as `name`, and return its id.

        Submitting the same again under one `run_id` changes nothing, and another task under it is an error.
        So is a name that no worker serves, unless `need_worker` is false. `session` and `interrupt` are as in
        `run`, and a session's turns take place in the order in which they were submitted.
        """
        if not isinstance(task, str | Message | None):
            raise ConfigError(f"A task is a text or a Message, not {type(task).__name__}.")
        run_id = new_run_id() if run_id is None else check_name("A run id", run_id, slash=True)
        name, temporal, codec = check_name("A target's name", name), self._temporal, Codec()
        route = Route(temporal.address, temporal.namespace, self._queue, name, self._takeover)
        message = Message(task) if isinstance(task, str) else task
        checked_options({"journal": self._journal, "session": session, "interrupt": interrupt})
        turn = {"session": session, "interrupt": interrupt} if session else {}
        order = orders.new_order("start", _checked_limits(limits), task=codec.encode(message), **turn)
        said = order["task"] and {key: value for key, value in order["task"]["v"].items() if key != "id"}
        meta = {
            "target": name,
            "task": brief(codec.scrub(message.content), 200) if message else "",
            "temporal": asdict(route),
            "submitted": short_hash(json.dumps([name, said], sort_keys=True), 16),
        }
        if session:
            meta["session"] = session
            if not interrupt and not await self._exists(run_id):
                await self._in_store(_refuse_if_paused, session)
        if need_worker and not await temporal.is_served(route) and not await self._exists(run_id):
            await self._await_worker(route)
        if due := await self._in_store(_store_submission, run_id, meta, order):
            await self._wake(run_id, due)
        return run_id

    async def _exists(self, run_id: str) -> bool:
        return await self._in_store(lambda store: store.info(run_id)) is not None

    async def _await_worker(self, route: Route) -> None:
        with anyio.move_on_after(_WAIT_FOR_WORKER):
            while not await self._temporal.is_served(route):
                await anyio.sleep(0.25)
            return
        raise ConfigError(
            f'No worker serves "{route.name}" on queue "{route.queue}" at {route.address}, so nothing was '
            f"submitted. Check the name, or start one: rolecall worker {route.name}=TARGET"
        )

    async def events(self, run_id: str, start: int = 0, *, paused: bool = False) -> AsyncIterator[Event]:
        """The run's stored events from seq `start` on, until it ends, or with `paused` also until it pauses."""
        codec = Codec()
        async for info in self._follow(run_id, paused):
            if info.events > start:
                for event in await self._in_store(lambda store, at: store.read(run_id, at), start):
                    start = event.seq + 1
                    yield codec.decode_event(event)

    async def result(self, run_id: str, *, paused: bool = False) -> RunResult:
        """Wait until the run ends, or with `paused` also until it needs an answer.

        Raises `RunError` if it failed.
        """
        async for latest in self._follow(run_id, paused):
            info = latest
        events = await self._in_store(read_events, run_id)
        del events[info.events :]  # it may have been resumed since
        last, error = events[-1] if events else None, info.summary.get("error")
        if not last or last.kind != "run_finished" or last.stop != info.status:
            events.append(finished_event(last, info.status, error=error))
        result = stored_result(run_id, events)
        if info.status == "error":
            raise RunError(error or events[-1].data.get("error") or "The run failed.", result)
        return result

    async def _follow(self, run_id: str, paused: bool) -> AsyncIterator[RunInfo]:
        """Poll the run's state until it has stopped."""
        polls, before, still_since = 0, None, time.monotonic()
        while True:
            info = await self._in_store(_submitted, run_id)
            if (info.status, info.events) != before:
                polls, before, still_since = 0, (info.status, info.events), time.monotonic()
            is_slow = time.monotonic() - still_since > _CHECK_EVERY
            due = info.status in UNDER_WAY
            if info.status == "paused" and (paused or is_slow):
                due = (await self._in_store(orders.read_state, info)).due
            yield info
            if not due and (paused or info.status != "paused"):
                return
            if is_slow:
                still_since = time.monotonic()
                if due and info.status != "running":
                    await self._ensure_workflow(info)
            await anyio.sleep(backoff_delay(polls, 0.08, 1))
            polls += 1

    async def _ensure_workflow(self, info: RunInfo) -> None:
        """Start the run's workflow if its submitter died before doing so. Ignores a Temporal outage."""
        route, found = _route(info), None
        with suppress(RolecallError):
            if not (found := await self._temporal.workflow_status(route, info.run_id)):
                await self._temporal.wake(route, info.run_id)
        if isinstance(found, str):
            raise RolecallError(f"Run {info.run_id} was given up. {found} Then resume the run.")

    async def answer(self, run_id: str, question_id: str, answer: Answer) -> None:
        """Answer a question that the run has asked, whether or not it has paused yet."""
        info = await self._in_store(_submitted, run_id)
        if info.status == "cancelled":
            raise ConfigError(f"Run {run_id} was cancelled. To go on, use resume(answers=...).")
        await self._in_store(_put_answers, run_id, {question_id: answer})
        await self._wake(run_id, info)

    async def resume(
        self,
        run_id: str,
        *,
        answers: Mapping[str, Answer] | None = None,
        limits: Limits | None = None,
        reworded: bool = False,
        force: bool = False,
    ) -> None:
        """Queue a run again after a limit, an error, a pause or `cancel`. `limits` raises its limits.

        `reworded` keeps recorded replies whose prompts have changed. The limits of a run that a worker has
        can only be changed with `force`, which cuts its calls off.
        """
        info = await self._in_store(_submitted, run_id)
        if info.status == "running" and _checked_limits(limits) and not force:
            raise RunTaken(f"Run {run_id} is still running. Change its limits when it has stopped.")
        await self._in_store(_put_answers, run_id, answers or {})
        if info.status != "finished":
            await self._in_store(
                orders.requeue,
                run_id,
                orders.new_order("resume", _checked_limits(limits), reworded=reworded),
                force,
            )
            await self._wake(run_id, info)

    async def cancel(self, run_id: str) -> bool:
        """Stop a queued, running or paused run: it starts no further call. False if it had ended already."""
        return await self._in_store(orders.cancel, await self._in_store(_submitted, run_id))

    async def _wake(self, run_id: str, info: RunInfo) -> None:
        try:
            await self._temporal.wake(_route(info), run_id)
        except RolecallError as error:
            raise RolecallError(f"{error} All is stored: when it is back, resume run {run_id}.") from None

    async def _in_store(self, work: Callable[..., T], *args: Any) -> T:
        if self._store is None:
            raise ConfigError("The client is not open. Use `async with Client(journal) as client:`.")
        await anyio.lowlevel.checkpoint()
        return await call_store(self._store, partial(work, self._store, *args))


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


def _checked_limits(limits: Limits | None) -> Limits | None:
    if not isinstance(limits, Limits | None):
        raise ConfigError(f"limits= takes Limits(...), not {limits!r}.")
    return limits


# These block, and take the store first.


def _submitted(store: Store, run_id: str) -> RunInfo:
    info = store.info(check_name("A run id", run_id, slash=True))
    if info is None:
        raise JournalError(f'The journal has no run "{run_id}". `rolecall runs` lists them.')
    _route(info)
    return info


def _refuse_if_paused(store: Store, session: str) -> None:
    """A turn that pauses only later makes the submitted run fail with the same words."""
    ahead = turns_ahead(store, session, None)
    if ahead and ahead[-1].status == "paused" and not first_under_way(store, ahead):
        refuse_if_paused(session, stored_result(ahead[-1].run_id, read_events(store, ahead[-1].run_id)))


def _store_submission(
    store: Store, run_id: str, meta: dict[str, Any], order: dict[str, Any]
) -> RunInfo | None:
    """Store a submission, or complete one that was cut off. Returns the run if it has yet to start."""
    try:
        writer = store.create(run_id, meta, [])
    except JournalError:
        if not store.info(run_id):
            raise
    else:
        writer.release(orders.QUEUED)
    info = store.info(run_id)
    if info is None or any(info.meta.get(key) != meta.get(key) for key in ("submitted", "session")):
        raise ConfigError(f'The journal has a run "{run_id}" with another target or task. Choose another id.')
    if info.events:
        return None
    orders.add_order(store, run_id, order, first=True)
    return info


def _put_answers(store: Store, run_id: str, answers: Mapping[str, Answer]) -> None:
    if not answers:
        return
    scrub = Codec().scrub
    for key, answer in checked_answers(stored_result(run_id, read_events(store, run_id)), answers).items():
        try:
            text = json.dumps(answer_to_json(answer), ensure_ascii=False)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"An answer's arguments must be JSON values: {error}.") from None
        store.put_answer(run_id, key, json.loads(scrub(text)))
