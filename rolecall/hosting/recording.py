"""Puts a program's turns, messages, calls and typed answers on the record of one run.

The program keeps its own threads and event loops, so that its roles take turns just as they would without a run.
"""

from __future__ import annotations

import asyncio
import builtins
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar, cast
from weakref import WeakKeyDictionary

import anyio

from rolecall.hosting.channel import Channel
from rolecall.hosting.failures import Failures
from rolecall.hosting.host import Host, HostedTurn, Job, check_turn, checked_message, turn_here
from rolecall.llm.base import LLM
from rolecall.messages import Message, names_of, with_new_id
from rolecall.model_types import OnText
from rolecall.runtime.context import RunContext
from rolecall.runtime.deliveries import record_message
from rolecall.runtime.scope import Scope
from rolecall.runtime.spans import TurnSpan
from rolecall.runtime.timeouts import timed_out_before, timed_out_here
from rolecall.text import short_hash

T = TypeVar("T")


@dataclass
class _Place:
    """The whole program, or one turn. Each task or thread that works in it has a scope of its own."""

    scope: Scope
    by_worker: WeakKeyDictionary[object, Scope] = field(default_factory=WeakKeyDictionary)
    span: TurnSpan | None = None
    has_awaited: asyncio.Event = field(default_factory=asyncio.Event)


class RecordingHost(Host):
    """Public methods are called by the program. They hand the private ones to the run's loop.

    A time limit does not stop a thread at once. So a resumed program may get a little further than it first did
    before its recorded timeout, and what it does there is left off the record.
    """

    def __init__(self, scope: Scope, channel: Channel, secret_values: Callable[[], Iterable[str]]) -> None:
        self._channel, self._root, self._secret_values = channel, _Place(scope), secret_values
        self._place = ContextVar("rolecall_hosted_place", default=self._root)
        self._ids: dict[str, str] = {}  # of the recorded messages, by the program's own ids
        self._open_spans: set[TurnSpan] = set()
        self._input = builtins.input
        self._has_fresh_failure = False
        self.main_thread: threading.Thread | None = None
        self.failures = Failures()

    @property
    def is_recording(self) -> bool:
        return True

    @property
    def llm(self) -> LLM | None:
        return cast(LLM | None, self._root.scope.given_model())

    async def call(self, job: Job[T], *, role: str = "", about: str = "") -> T:
        with self._noting_failure():
            return await self._channel.wait_for(partial(self._in_scope, self._scope_here(about), role, job))

    def read_line(self, prompt: object = "") -> str:
        """The line is read in the caller's thread, where Ctrl-C reaches it, and only if it is not on record."""
        is_needed, typed = Future[str](), Future[str]()

        def input(prompt: str) -> str:
            is_needed.set_result(prompt)
            return typed.result()

        async def ask() -> str:
            return str(await RunContext().effect(input, str(prompt), idempotent=True))

        job = partial(self._in_scope, self._scope_here(str(prompt)), "", ask)
        with self._noting_failure(), self._channel.running(job, outcome := Future[str]()):
            wait([is_needed, outcome], return_when=FIRST_COMPLETED)
            if is_needed.done():
                try:
                    typed.set_result(self._input(is_needed.result()))
                except Exception as error:
                    typed.set_exception(error)
            return outcome.result()

    @contextmanager
    def turn(self, role: str, news: Sequence[Message] = ()) -> Iterator[HostedTurn]:
        check_turn(role, news)
        for message in news:
            if message.id not in self._ids:  # it was handed to the role, and not published
                self.note_message(message, woke=[role])
        scope, span = self._channel.do(partial(self._start_turn, role, news))
        token = self._place.set(place := _Place(scope, WeakKeyDictionary({_worker(): scope}), span))
        asyncio.get_running_loop().call_soon(place.has_awaited.set)
        try:
            with super().turn(role, news) as turn:
                yield turn
                if turn.reply is not None and checked_message(turn.reply).id not in self._ids:
                    self.note_message(turn.reply)  # it was not published
        except Exception as error:
            self._channel.do(partial(self._fail_turn, span, error))
            raise
        finally:
            self._place.reset(token)
        self._channel.do(partial(self._finish_turn, scope, span, turn.reply))

    async def wait_to_publish(self) -> None:
        """A turn that has never awaited must not do so now: the next role would start without its message."""
        place = self._place.get()
        if place.span and place.has_awaited.is_set():
            await self._channel.wait_for(place.span.wait_to_publish)

    def note_message(
        self, message: Message, *, woke: Sequence[str] = (), heard: Sequence[str] = ()
    ) -> int | None:
        scope, turn = self._scope_here(checked_message(message).content), turn_here.get()
        sender = message.sent_from or (turn.role if turn else "")
        return self._channel.do(
            partial(self._record, scope, message, sender, names_of(woke), names_of(heard))
        )

    def note_failure(self, error: Exception) -> None:
        self.failures.swallowed.append(error)

    @contextmanager
    def in_every_thread(self) -> Iterator[None]:
        self.main_thread = threading.current_thread()
        with super().in_every_thread():
            yield

    def close(self) -> None:
        """On the run's loop, when the program has ended. A turn that it left open would hold up every checkpoint."""
        while self._open_spans:
            self._open_spans.pop().close(has_finished=False)

    def _called_back(self, function: OnText) -> OnText:
        loop, context = asyncio.get_running_loop(), copy_context()

        def on_programs_loop(text: str) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(function, text, context=context)

        return on_programs_loop

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """On the program's side: what it starts before it has heard of a failure does not build on that."""
        try:
            yield
        except Exception:
            self._has_fresh_failure = True
            raise

    def _scope_here(self, about: str) -> Scope:
        """A new task's scope is named for what it is about to do, since tasks may get there in any order."""
        place, worker = self._place.get(), _worker()
        if place is self._root and threading.current_thread() is self.main_thread and _is_only_task():
            place.by_worker.setdefault(worker, place.scope)
        if worker in place.by_worker:
            return place.by_worker[worker]
        scope = self._channel.do(partial(self._branch, place.scope, about))
        if not isinstance(worker, threading.Thread):  # a pool's thread takes whichever job comes next
            place.by_worker[worker] = scope
        return scope

    def _branch(self, scope: Scope, about: str) -> Scope:
        """To the runtime, a key with "~" is that of a task which the program's own code started."""
        self._note_going_on()
        return scope.branch(scope.next_key(f"~{short_hash(about, 4)}."))

    def _note_going_on(self) -> None:
        """A resume makes a failed call again, unless a note shows that later work has built on the failure."""
        if self._has_fresh_failure:
            self._root.scope.note("note", text="The program went on after an error.")
        self._has_fresh_failure = False

    def _learn_keys(self) -> None:
        """Before anything is recorded, since the program may have read its configuration just now."""
        self._root.scope.run.secrets.update(self._secret_values())

    async def _in_scope(self, scope: Scope, role: str, job: Job[T]) -> T:
        if timed_out_here(scope):
            await anyio.sleep_forever()
        self._learn_keys()
        if scope is self._root.scope:
            self._note_going_on()
        failed_before = len(self.failures)
        with scope.reentered() as view:
            view.role = role or scope.role
            try:
                result = await job()
            except Exception as error:
                self.failures.add(view.last_key(), error)
                raise
        self.failures.overcome(failed_before)
        return result

    def _start_turn(self, role: str, news: Sequence[Message]) -> tuple[Scope, TurnSpan]:
        # It is known by its news too, since teams in several threads may have roles of one name.
        ids = [self._ids[message.id] for message in news if message.id in self._ids]
        task = self._branch(self._root.scope, " ".join([role, *sorted(ids)]))
        scope = task.branch(task.key_of(role))
        scope.role = role
        span = TurnSpan(scope)
        if not timed_out_before(scope, "turn_started", scope.key):
            span.start(ids)
            self._open_spans.add(span)
        return scope, span

    def _fail_turn(self, span: TurnSpan, error: Exception) -> None:
        if span in self._open_spans:
            self._open_spans.remove(span)
            self._learn_keys()
            span.note_error(error)
            span.close(has_finished=False)

    def _finish_turn(self, scope: Scope, span: TurnSpan, reply: Message | None) -> None:
        if span in self._open_spans and not timed_out_before(scope, "turn_finished", scope.key):
            self._open_spans.remove(span)
            span.close(has_finished=True)
            span.finish(self._ids[reply.id] if reply else None)
            span.store()

    def _record(
        self, scope: Scope, said: Message, sender: str, woke: list[str], heard: list[str]
    ) -> int | None:
        if timed_out_before(scope, "message", scope.peek_key("message")):
            return None
        self._learn_keys()
        with scope.reentered() as view:
            # The record's id comes from the scope, so that a resume gives the same one.
            message = with_new_id(said).model_copy(update={"sent_from": sender})
            event = record_message(view, message, woke=woke, heard=heard)
        self._ids[said.id] = event.message.id
        return event.seq


def _worker() -> object:
    """The task that is running, or outside an event loop the thread."""
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


def _is_only_task() -> bool:
    try:
        return len(asyncio.all_tasks()) <= 1
    except RuntimeError:
        return True
