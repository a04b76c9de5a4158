"""The one gate that every model call, tool call, question and wait passes."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING

import anyio

from rolecall.errors import RolecallError, ToolError
from rolecall.journal.codec import Codec
from rolecall.journal.events import (
    RESULT_KINDS,
    USERS_CALLS,
    Data,
    EventKind,
    parent_of,
    places_around,
)
from rolecall.redaction import BLANK
from rolecall.runtime.cleanup import note_cancellation, repeat_caught_cancellation
from rolecall.runtime.copying import copy_data
from rolecall.runtime.deliveries import start_deliveries
from rolecall.runtime.held_events import SkipToAnswer
from rolecall.runtime.held_results import HeldResult
from rolecall.runtime.lines import parked
from rolecall.runtime.run import Run
from rolecall.runtime.scope import Scope
from rolecall.runtime.tasks import Suspended
from rolecall.runtime.timeouts import cancelled_by
from rolecall.values import json_text

if TYPE_CHECKING:
    from rolecall.runtime.replay.log import ReplayLog

_POLL = 0.01  # seconds


@dataclass(slots=True)
class Effect:
    """Something that must not be done twice. `request` and what `perform` returns are event data."""

    kind: EventKind
    request: Data
    perform: Callable[[], Awaitable[Data]]
    digest: str = ""  # of the request, to notice changed code
    admit: Callable[[], Awaitable[None]] | None = None  # checks the limits
    # For an effect that is unsafe to repeat and was interrupted: its result, or None to perform it again.
    interrupted: Callable[[], Awaitable[Data | None]] | None = None
    # If set, the result goes here for hooks to pass, and is not recorded.
    held: list[HeldResult] | None = None
    is_delegate: bool = False  # it only runs a role, so if it is unfinished a resume follows it inside
    key: str = field(default="", init=False)

    @property
    def result_kind(self) -> EventKind:
        return "embedding_result" if self.kind == "embedding_call" else RESULT_KINDS[self.kind]


async def pass_gate(scope: Scope, effect: Effect) -> Data:
    """Perform an effect within the run's limits and record it, or return its recorded result."""
    activity, replay = scope.run.activity, scope.replay
    key = effect.key = scope.next_key()
    activity.calls.add(key)
    try:
        with scope.run.waiting():
            if scope.key in activity.suspended_places:
                raise Suspended
            result = await _play(scope, replay, effect) if replay else None
            if result is None:
                _use_spare_reply(scope, effect)
                return await _perform(scope, effect)
        if "replaced" in result:
            raise SkipToAnswer(result["replaced"])
        return result
    except Suspended:
        if "~" in key:
            await _let_siblings_finish(scope.run, key)
        raise
    except anyio.get_cancelled_exc_class():
        note_cancellation(scope.run, key)
        for cancel in activity.on_call_cancelled.get(key, ()):
            cancel()
        raise
    finally:
        activity.calls.discard(key)
        activity.on_call_cancelled.pop(key, None)


async def _play(scope: Scope, replay: ReplayLog, effect: Effect) -> Data | None:
    """The result from the journal, or from a person if the call was interrupted. None means: perform it."""
    key = effect.key
    try:
        result = await replay.play(effect.kind, key, effect.request, effect.digest)
    except anyio.get_cancelled_exc_class():
        replay.never_again(key)
        raise
    finally:  # also if the recorded result is an error
        if effect.held is not None and (unchecked := replay.unchecked_result(key)):
            effect.held.append(HeldResult(scope.role, key, unchecked.data, is_stored=True))
    if result is None and effect.interrupted and replay.may_have_run(key, effect.digest):
        return await _settle_interrupted(scope, effect)
    return result


def _use_spare_reply(scope: Scope, effect: Effect) -> None:
    """If a resume has set aside the reply to this very request, have the effect give that."""
    if not scope.run.replay:
        return
    spares = scope.run.replay.playback.spare_replies
    if reply := spares.take(effect.key, scope.role, effect.request, effect.digest):

        async def give() -> Data:
            return reply

        effect.perform, effect.admit = give, None


async def _let_siblings_finish(run: Run, key: str) -> None:
    """Before a task of the user's own is suspended, wait for the calls of the tasks beside it.

    Their task group would cancel them, and `asyncio.gather` would leave them behind.
    """
    activity, place, quiet_polls = run.activity, key.partition("~")[0], 0
    around = [key, *places_around(key)]
    # `K?1` is about `K`.
    activity.suspended_calls.update(around, (place.rpartition("?")[0] for place in around))
    while quiet_polls < 2 and not run.status.failure:  # twice, since a task may be between two calls
        with parked():
            await anyio.sleep(_POLL)
        busy = any(other.startswith(place) for other in activity.calls - activity.suspended_calls)
        quiet_polls = 0 if busy else quiet_polls + 1
    # Code that takes the exception for a result, as `return_exceptions=True` does, must not go on with it.
    activity.suspended_places.update(parent_of(place) for place in around if "~" in place.rpartition("/")[2])


async def _perform(scope: Scope, effect: Effect) -> Data:
    run, key, replay = scope.run, effect.key, scope.replay
    named = {"name": effect.request["name"]} if effect.kind in USERS_CALLS else {}
    is_followed = bool(replay and replay.follows(key))  # its start is on record, and so is part of its work
    if not is_followed:
        await _start_or_drop(scope, effect)
    try:
        try:
            result = await (
                _run_users_code(scope, effect) if named or _may_ask_code(effect, run) else effect.perform()
            )
        except Exception:
            await _catch_up(scope, is_followed)
            raise
        await _catch_up(scope, is_followed)
        if run.pace:
            await run.pace(key)
    except anyio.get_cancelled_exc_class():
        if not (is_followed and replay and not replay.drained):
            unfinished = {**named, "unfinished": True, "error": "Cancelled; its outcome is unknown."}
            unfinished |= cancelled_by(scope, key)
            scope.emit(effect.result_kind, key, unfinished | (scope.changes(tentative=True) if named else {}))
        raise
    except Exception as error:
        _store(scope, effect, named | Codec.encode_error(error, scope.secrets if named else None))
        raise
    _store(scope, effect, result)
    return result


def _may_ask_code(effect: Effect, run: Run) -> bool:
    return effect.kind == "question" and run.questions.on_question is not None


async def _catch_up(scope: Scope, is_followed: bool) -> None:
    if is_followed and scope.replay:
        await scope.replay.wait_until_drained()


async def _start_or_drop(scope: Scope, effect: Effect) -> None:
    """A call may be given up before it is made, as while it waits for the budget. A resume must know that too."""
    began = time.monotonic()
    try:
        await _start(scope, effect)
    except anyio.get_cancelled_exc_class():
        if scope.run.is_stored:
            dropped = {"unfinished": True, "waited": time.monotonic() - began}
            scope.emit("call_dropped", effect.key, dropped | cancelled_by(scope, effect.key))
        raise


async def _start(scope: Scope, effect: Effect) -> None:
    run, key, checkpointer = scope.run, effect.key, scope.run.checkpointer
    request = {**effect.request, "digest": effect.digest} if effect.digest else {**effect.request}
    if run.pace:
        await run.pace(key)
    if checkpointer:  # a resume would set this call aside, and make another in its place
        await repeat_caught_cancellation()
    run.status.check()
    # A tool under way finishes its own calls, and so do the hooks without which the run has no task yet.
    if run.status.handing_over and run.status.is_open and not scope.in_unrepeatable_call:
        raise Suspended
    if effect.kind in USERS_CALLS and scope.replay and scope.replay.starts(key):
        request["again"] = True  # it was counted the first time
    elif effect.admit:
        await effect.admit()
    if checkpointer:
        scope.learn_keys()
        if effect.is_delegate:
            request["delegate"] = True
        if effect.kind in ("question", "wait"):
            # The run may now pause or wait for long, and a tool that has run must not have to run again.
            for held in chain.from_iterable(scope.held_results):
                held.store_unchecked(run)
        if checkpointer.changes.has_due and effect.kind in RESULT_KINDS:
            request |= scope.changes()
    scope.emit(effect.kind, key, request | scope.cleanup_facts())
    await run.flush()


async def _run_users_code(scope: Scope, effect: Effect) -> Data:
    if effect.kind == "tool_call" and scope.run.replay and BLANK in json_text(effect.request["args"]):
        name = effect.request["name"]
        if not (scope.replay and scope.replay.follows(effect.key)):
            raise ToolError(f"{name} did not run: its arguments held a key, which the journal does not keep.")
    with scope.branch(effect.key) as inside, inside.recording_changes():
        inside.call = effect.key
        inside.replay = (
            scope.replay.inside(effect.key) if scope.replay and effect.kind != "question" else None
        )
        inside.in_unrepeatable_call = scope.in_unrepeatable_call or effect.interrupted is not None
        if inside.replay is not scope.replay:
            start_deliveries(inside)
        result = await effect.perform()
        if effect.key in scope.run.activity.suspended_places:
            raise Suspended
        if inside.replay is not scope.replay:
            # A tool may need fewer calls than before, as when its first try now succeeds.
            inside.replay = None
        return result


def _store(scope: Scope, effect: Effect, result: Data) -> None:
    run = scope.run
    if effect.held is None:
        # Changes must be written in order, so those of a reply that is held back wait for a later event.
        is_ordered = effect.kind in RESULT_KINDS and not (scope.held and scope.held.is_reply(result))
        changes = scope.changes(tentative="error" in result) if is_ordered else {}
        scope.emit(effect.result_kind, effect.key, result | changes)
        run.flush_soon()
        return
    if changes := scope.changes(tentative=True):  # written now, before hooks can add changes of their own
        scope.emit("tool_changes", f"{effect.key}/changes", changes)
    if run.checkpointer:
        run.checkpointer.changes.withhold(effect.key, scope.windows)
    as_given = copy_data(result, {}) if run.is_stored else result  # hooks may edit the value in place
    effect.held.append(HeldResult(scope.role, effect.key, as_given, len(run.log.events)))


async def _settle_interrupted(scope: Scope, effect: Effect) -> Data | None:
    """Find out what became of a call that started and left no result. None means: run it."""
    assert scope.replay and effect.interrupted
    starts = scope.replay.starts(effect.key)
    with scope.branch(f"{effect.key}?{starts}") as asking:
        asking.replay = scope.replay.inside(asking.key)
        result = await effect.interrupted()
    if result is None:
        return None
    if not starts:
        scope.emit(effect.kind, effect.key, {**effect.request, "digest": effect.digest, "again": True})
    scope.replay.never_again(effect.key)
    _store(scope, effect, result)
    return result


async def pass_gate_once(scope: Scope, effect: Effect) -> Data:
    """`pass_gate` for a call that changes nothing, such as an embedding.

    Its place is its request, and its order is not recorded, so resumed code is free to leave it out.
    """
    effect.key = (
        scope.key_of(f"{effect.kind}:{effect.digest}") if effect.digest else scope.next_key(effect.kind)
    )
    recorded = scope.replay and scope.replay.note(effect.key)
    if recorded and recorded.kind == effect.result_kind and "error" not in recorded.data:
        return recorded.data
    return await _perform(scope, effect)


# Stored errors name this class by its module, so it stays here.
class EffectFailed(RolecallError):
    """A person said that an interrupted `effect` had failed."""
