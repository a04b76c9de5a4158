"""A place in a run: who is acting, under which model and limits, and how its effects are named.

Keys come from the place and never from a run-wide counter, so that the same code names the same effect
the same way whatever else runs beside it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from random import Random
from typing import TYPE_CHECKING, Any, NoReturn, Self

import anyio

from rolecall.errors import describe
from rolecall.journal.events import LIVE_KINDS, OUTSIDE, Data, Event, EventKind
from rolecall.limits import Limits
from rolecall.messages import id_source
from rolecall.model_types import Model, StandIn
from rolecall.redaction import Secrets, secrets_of
from rolecall.runtime.actor import Actor, Guard
from rolecall.runtime.budget import Meter
from rolecall.runtime.budgets.shared import Budget
from rolecall.runtime.cleanup import has_caught_cancellation, stop_being_handled
from rolecall.runtime.held_events import HeldEvents
from rolecall.runtime.held_results import HeldResult
from rolecall.runtime.keys import keys_in
from rolecall.runtime.run import Run
from rolecall.runtime.tasks import Suspended, leaf_error
from rolecall.text import short_hash

if TYPE_CHECKING:
    from rolecall.runtime.replay.log import ReplayLog

_scope: ContextVar[Scope | None] = ContextVar("rolecall_scope", default=None)
_heard: ContextVar[Run | None] = ContextVar("rolecall_heard", default=None)


class Scope:
    """One sequential line of work. Enter it with `with`; concurrent work takes a `branch` each."""

    # Who is acting.
    role = ""
    actor: Actor | None = None
    within_turns: tuple[str, ...] = ()  # the roles whose turns enclose this place
    stage = ""  # the key under which the innermost Role, Team or SOP was started
    round = 0  # of the messages published here: their distance from the user's

    # What it may do.
    llm: Model | None = None
    limits: Limits
    caller_limits: Limits | None = None  # what the caller of `run` set, which overrides any target's own
    meters: tuple[Meter, ...] = ()
    budgets: tuple[Budget, ...] = ()  # shared with other runs; one may be listed twice
    guards: tuple[Guard, ...] = ()  # outermost first
    withheld_tools: frozenset[str] = frozenset()  # those that a hook took out of the last request

    # What it is inside of.
    in_step = False  # a turn that is cut short here fails its step, and does not stop the run
    call = ""  # the key of the innermost tool, `effect` or hook, whose code a resumed run skips
    windows: tuple[str, ...] = ()  # the keys of the places around it whose changes to the state are recorded
    in_unrepeatable_call = False  # one that is not idempotent
    cleans_up_after: BaseException | None = None  # the stop whose `finally` block started this work
    running_hooks: tuple[object, ...] = ()  # these do not see the calls that they make themselves
    held: HeldEvents | None = None  # a turn with `on_output` hooks
    held_results: tuple[list[HeldResult], ...] = ()  # a list for each call whose `on_tool` hooks are running

    replay: ReplayLog | None = None
    random: Random | None = None
    task: object = None

    def __init__(self, run: Run, key: str = "") -> None:
        self.run, self.key = run, key
        self.counters: dict[str, int] = {}  # the last number given out in each series of keys

    @property
    def stage_data(self) -> dict[str, str]:
        """Event data that tells a joined run's events from those of the run around it."""
        return {"stage": self.stage} if self.stage else {}

    def given_model(self, llm: Model | None = None) -> Model | None:
        """`llm`, else the role's model, else the run's."""
        for model in (llm, self.actor.llm if self.actor else None, self.llm):
            if model is not None and not isinstance(model, StandIn):
                return model
        return None

    def next_key(self, series: str = "") -> str:
        """Effects count in the unnamed series; the others can come and go without renaming them."""
        count = self.counters[series] = self.counters.get(series, -1) + 1
        return f"{self.key}/{series}{count}" if self.key else f"{series}{count}"

    def peek_key(self, series: str = "") -> str:
        return self.key_of(f"{series}{self.counters.get(series, -1) + 1}")

    def last_key(self) -> str:
        """The key of the latest effect."""
        return self.key_of(str(self.counters.get("", 0)))

    def key_of(self, name: str) -> str:
        name = name.replace("%", "%25").replace("/", "%2F").replace("~", "%7E")
        return f"{self.key}/{name}" if self.key else name

    def branch(self, key: str | None = None) -> Scope:
        child = object.__new__(Scope)
        child.__dict__ = self.__dict__.copy()
        child.key, child.counters, child.random = self.next_key() if key is None else key, {}, None
        child.cleans_up_after = stop_being_handled(self.run) or self.cleans_up_after
        return child

    def __enter__(self) -> Self:
        self.task = self.run.loop.current_task()
        self._tokens = _scope.set(self), id_source.set(self._message_id)
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        _scope.reset(self._tokens[0])
        id_source.reset(self._tokens[1])
        del self._tokens
        if self.replay and kind is None and not self.run.status.failure:
            self.replay.closed(self.key)

    @contextmanager
    def reentered(self) -> Iterator[Scope]:
        """Go on in this scope from further inside it, perhaps from another task."""
        view = self.branch(self.key)
        view.counters, view.random = self.counters, self.random
        view.__enter__()
        try:
            yield view
        finally:
            view.replay = None  # leaving the view does not end the scope
            view.__exit__(None)

    def _message_id(self) -> str:
        return short_hash(self.run.seed + self.next_key("id"))

    def emit(self, kind: EventKind, key: str, data: Data) -> None:
        if not (self.held and self.held.hold(kind, key, data)):
            self.run.log.emit(kind, self.role, key, data)

    def note(self, kind: EventKind, /, **data: Any) -> Data:
        """Write an event that only informs. Code that runs again does not write it twice, and gets the first's data."""
        key = self.next_key(kind)
        if self.replay and (recorded := self.replay.note(key)):
            return recorded.data
        self.emit(kind, key, data)
        return data

    def stream_text(self, text: str) -> None:
        """Give listeners a text that comes from the latest call, unless they had it before a resume."""
        if not self.replay or self.replay.drained:
            self.run.log.stream_text(self.role, self.last_key(), {"text": text})

    def mark(self, kind: EventKind, key: str, /, **data: Any) -> Event:
        """Write an event whose order matters. On resume, the recorded one is returned in its place."""
        if self.replay and (recorded := self.replay.take(kind, key)):
            return recorded
        if self.held:
            self.held.release()
        return self.run.log.emit(kind, self.role, key, data | self.facts_for_resume())

    def facts_for_resume(self) -> Data:
        """Data for every event whose order matters."""
        return self.cleanup_facts() | self.changes() if self.run.checkpointer else {}

    def fail_run(self, error: Exception, culprit: str) -> NoReturn:
        """End the run with an error that no retry, `on_error` or role's code can catch."""
        if self.held:
            self.held.release(notify=False)
        self.run.status.blamed = error, culprit
        self.note("error", text=describe(error))
        self.run.status.fail(error)
        raise Suspended

    def cleanup_facts(self) -> Data:
        """Event data that marks what code does while it is being stopped."""
        if not self.run.is_stored or OUTSIDE in self.key:
            return {}
        stop = stop_being_handled(self.run) or self.cleans_up_after
        if stop is None:
            return {"cleanup": True} if has_caught_cancellation() else {}
        # Once a timeout is on record, a resume stops the work again, so its clean-up is ordinary work.
        is_on_record = any(limit.recorded_stop is stop for limit in self.run.activity.time_limits.values())
        return {} if is_on_record else {"cleanup": True}

    def changes(self, *, tentative: bool = False) -> Data:
        """Data for an event whose order matters: what tools and hooks have changed in the state by now."""
        checkpointer = self.run.checkpointer
        return checkpointer.changes.take(self.windows, tentative=tentative) if checkpointer else {}

    def start_recording_changes(self) -> None:
        if checkpointer := self.run.checkpointer:
            checkpointer.changes.open(self.key, self.windows)
            self.windows = (*self.windows, self.key)

    def stop_recording_changes(self, error: BaseException | None = None) -> None:
        checkpointer = self.run.checkpointer
        if not (checkpointer and self.windows[-1:] == (self.key,)):
            return
        if self.actor and (member := checkpointer.parts.find(self.actor.part.owner)):
            checkpointer.watcher.touched.add(member.label)
        is_suspended = error is not None and isinstance(leaf_error(error), Suspended)
        checkpointer.changes.close(self.key, self.windows, runs_again=is_suspended)
        self.windows = self.windows[:-1]

    @contextmanager
    def recording_changes(self) -> Iterator[None]:
        """Around code that a resumed run skips."""
        self.start_recording_changes()
        try:
            yield
        except BaseException as error:
            self.stop_recording_changes(error)
            raise
        self.stop_recording_changes()

    @property
    def secrets(self) -> Secrets:
        """The run's keys, with those that the role at work has now."""
        secrets = self.run.secrets
        if self.actor:
            secrets.update((*secrets_of(self.actor.part), *keys_in(self.actor.part.all_state(), most=1000)))
        return secrets

    def learn_keys(self) -> None:
        """Before an event is written: the role may have been given a key since the last one."""
        if (
            self.actor
            and (known := self.run.keyring.known) is not None
            and (state := self.actor.part.all_state())
        ):
            known.update(keys_in(state, most=100))

    async def wait_for_order(self, kind: EventKind, key: str) -> Event | None:
        """On resume, wait until all that came before this event has happened again, and return it."""
        return await self.replay.wait_until_next(kind, key) if self.replay else None

    def decide(self, kind: EventKind, series: str, choose: Callable[[], Data | None]) -> Data | None:
        """Decide something about the next call, and record it so that a resumed run decides the same.

        `choose` gives the event's data, or None if there is nothing to do.
        """
        key = self.next_key(series)
        if self.replay and (recorded := self.replay.note(key)):
            return recorded.data
        if self.replay and self.replay.starts(self.peek_key()):  # the call was made with nothing decided
            return None
        if (data := choose()) is not None:
            self.emit(kind, key, data)
        return data

    def was_noted_by_first_release(self, kind: EventKind) -> bool:
        """Whether the next note of this kind is on record already, from version 0.1."""
        return bool(self.replay and self.replay.was_noted_by_first_release(self.peek_key(kind)))

    def step_ran_in_first_release(self, *, otherwise: bool) -> bool:
        """Whether the step in this scope ran, if version 0.1 has recorded that it did or that it was skipped."""
        ran = self.replay.step_ran_in_first_release(self.key) if self.replay else None
        return otherwise if ran is None else ran

    def was_made_by_older_release(self, digest: Callable[[], str]) -> bool:
        """Whether the next call is on record as finished, by a release that may have ruled on it otherwise."""
        return bool(self.replay and self.replay.was_made_by_older_release(self.peek_key(), digest))

    @property
    def max_steps(self) -> float:
        """A turn that the limit has already cut short stays so when the run is resumed with a higher one."""
        recorded = self.replay and self.replay.note(self.peek_key("cut_short"))
        return (recorded and recorded.data.get("limit")) or self.limits.max_steps or math.inf

    async def sleep(self, seconds: float) -> None:
        """A pause that a resumed run does not sit through again."""
        if self.run.is_live:
            await anyio.sleep(seconds)


def scope_if_any() -> Scope | None:
    """A stage that was started in the background keeps its scopes after the run around it has ended."""
    scope = _scope.get()
    return (
        scope if scope and (not scope.run.status.over or scope.stage in scope.run.activity.stages) else None
    )


def enclosing_scope() -> Scope | None:
    """The scope whose code led here, even if its run has ended or is on another thread's loop."""
    return _scope.get()


def as_listener(run: Run, function: Callable[[Event], object]) -> Callable[[Event], None]:
    """A listener is called in the middle of a role's turn, and what it does is none of that role's doing."""

    def call(event: Event) -> None:
        if (
            not run.is_stored
            and (scope := _scope.get())
            and scope.run is run
            and event.kind not in LIVE_KINDS
        ):
            scope.learn_keys()
        tokens = _scope.set(None), id_source.set(None), _heard.set(run)
        try:
            function(event)
        finally:
            _scope.reset(tokens[0])
            id_source.reset(tokens[1])
            _heard.reset(tokens[2])

    return call


def run_of_event() -> Run | None:
    """For a listener: the run whose event it has been given."""
    scope = _scope.get()
    return scope.run if scope else _heard.get()


def current_scope(about: Callable[[], str] = str) -> Scope:
    """The current scope, which must exist.

    A task that the user started (`asyncio.gather`, a task group) gets a branch of its own, named for
    what it is `about` to do, since the order in which such tasks start is not repeatable.
    """
    scope = _scope.get()
    assert scope is not None
    if scope.task is not scope.run.loop.current_task():
        scope = scope.branch(scope.next_key(_series_of_task(scope, about()))).__enter__()
    return scope


def _series_of_task(scope: Scope, about: str) -> str:
    """Keys are blanked, since a resumed run may have the text from the journal. Version 0.1 left them in."""
    codec, as_it_is = scope.run.codec, f"~{short_hash(about, 4)}."
    if codec is None or (scope.replay and scope.replay.has_task(f"{scope.key}/{as_it_is}0")):
        return as_it_is
    return f"~{short_hash(codec.scrub(about), 4)}."
