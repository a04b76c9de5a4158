"""The one gate that every model call, tool call, message and question to a person passes."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import anyio
from pydantic import BaseModel

from rolecall.errors import RolecallError, ToolError
from rolecall.journal.codec import Codec
from rolecall.journal.events import (
    RESULT_KINDS,
    USERS_CALLS,
    Data,
    Event,
    EventKind,
    parent_of,
    places_around,
)
from rolecall.messages import Message, json_text
from rolecall.questions import (
    Answer,
    Approve,
    Question,
    QuestionKind,
    Refuse,
    Reply,
    answer_from_json,
    answer_to_json,
)
from rolecall.redaction import BLANK
from rolecall.runtime.held_events import SkipToAnswer
from rolecall.runtime.held_results import HeldResult
from rolecall.runtime.run import Run
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.state import copy_data
from rolecall.runtime.tasks import Suspended
from rolecall.text import short_hash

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
    # For an effect that is unsafe to repeat: its result, given what a person says became of it.
    interrupted: Callable[[Refuse | Reply], Data] | None = None
    held: list[HeldResult] | None = (
        None  # if set, the result goes here for hooks to pass, and is not recorded
    )
    key: str = field(default="", init=False)

    @property
    def result_kind(self) -> EventKind:
        return "embedding_result" if self.kind == "embedding_call" else RESULT_KINDS[self.kind]


def digest_of(scope: Scope, value: Any) -> str:
    """A fingerprint of a request, which only a stored run needs. Keys are blanked, as in the journal."""
    if not scope.run.checkpointer:
        return ""
    try:
        text = _canonical(value)
    except (TypeError, ValueError):
        text = json_text(value)
    return short_hash(scope.run.checkpointer.codec.scrub(text))


def _comparable(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(map(json_text, value))
    if isinstance(value, BaseModel):  # by field, since its JSON would list a set in any order
        return {
            name: getattr(value, name)
            for name, field in type(value).model_fields.items()
            if not field.exclude
        }
    text = json_text(value)
    return type(value).__name__ if " at 0x" in text else text


_canonical = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=_comparable).encode


async def pass_gate(scope: Scope, effect: Effect) -> Data:
    """Perform an effect within the run's limits and record it, or return its recorded result."""
    activity, replay = scope.run.activity, scope.replay
    key = effect.key = scope.next_key()
    activity.waits[scope.role] += 1
    activity.calls.add(key)
    try:
        if replay:
            result = await _play(scope, replay, effect)
            if result is None and effect.interrupted and replay.may_have_run(key, effect.digest):
                result = await _settle_interrupted(scope, effect)
            if result is not None:
                if "replaced" in result:
                    raise SkipToAnswer(result["replaced"])
                return result
        return await _perform(scope, effect)
    except Suspended:
        # These turns are now paused, and stay counted as waiting until the run ends.
        activity.waits.update(scope.within_turns)
        if "~" in key:
            await _let_siblings_finish(scope.run, key)
        raise
    finally:
        activity.calls.discard(key)
        activity.waits[scope.role] -= 1


async def _play(scope: Scope, replay: ReplayLog, effect: Effect) -> Data | None:
    publish = partial(publish_again, scope)
    try:
        return await replay.play(effect.kind, effect.key, effect.request, effect.digest, publish)
    finally:  # also if the recorded result is an error
        if effect.held is not None and (unchecked := replay.unchecked_result(effect.key)):
            effect.held.append(HeldResult(scope.role, effect.key, unchecked.data, is_stored=True))


async def _let_siblings_finish(run: Run, key: str) -> None:
    """Before a task of the user's own is suspended, wait for the calls of the tasks beside it.

    Their task group would cancel them, and `asyncio.gather` would leave them behind.
    """
    activity, place, quiet_polls = run.activity, key.partition("~")[0], 0
    activity.suspended_calls.update((key, *places_around(key)))
    while quiet_polls < 2 and not run.status.failure:  # twice, since a task may be between two calls
        await anyio.sleep(_POLL)
        busy = any(other.startswith(place) for other in activity.calls - activity.suspended_calls)
        quiet_polls = 0 if busy else quiet_polls + 1


async def _perform(scope: Scope, effect: Effect) -> Data:
    run, key, checkpointer = scope.run, effect.key, scope.run.checkpointer
    runs_users_code = effect.kind in USERS_CALLS
    request = {**effect.request, "digest": effect.digest} if effect.digest else effect.request
    if run.pace:
        await run.pace(key)
    run.status.check()
    if run.status.handing_over and not scope.in_unrepeatable_call:  # a tool under way finishes its own calls
        raise Suspended
    if runs_users_code and scope.replay and scope.replay.starts(key):
        request["again"] = True  # it was counted the first time
    elif effect.admit:
        await effect.admit()
    if effect.kind == "question" and checkpointer:
        # The run may now pause or wait for long, and a tool that has run must not have to run again.
        for held in chain.from_iterable(scope.held_results):
            held.store_unchecked(run)
    scope.emit(effect.kind, key, request | checkpointer.take_changes() if checkpointer else request)
    await run.flush()
    named = {"name": request["name"]} if runs_users_code else {}
    before = checkpointer.snapshot() if checkpointer and runs_users_code else None

    def state_changes() -> Data:
        if not checkpointer or before is None:
            return {}
        checkpointer.notice_changes(before)
        return checkpointer.take_changes(key, scope.actor)

    try:
        result = await (_run_users_code(scope, effect) if runs_users_code else effect.perform())
        if run.pace:
            await run.pace(key)
    except anyio.get_cancelled_exc_class():
        unfinished = {**named, "unfinished": True, "error": "Cancelled; its outcome is unknown."}
        scope.emit(effect.result_kind, key, unfinished)
        raise
    except Exception as error:
        await _store(scope, effect, named | Codec.encode_error(error), state_changes())
        raise
    await _store(scope, effect, result, state_changes())
    return result


async def _run_users_code(scope: Scope, effect: Effect) -> Data:
    if effect.kind == "tool_call" and scope.run.replay and BLANK in json_text(effect.request["args"]):
        name = effect.request["name"]
        raise ToolError(f"{name} did not run: its arguments held a key, which the journal does not keep.")
    with scope.branch(effect.key) as inside:
        inside.replay, inside.in_call = scope.replay and scope.replay.inside(effect.key), True
        inside.in_unrepeatable_call = scope.in_unrepeatable_call or effect.interrupted is not None
        return await effect.perform()


async def _store(scope: Scope, effect: Effect, result: Data, state_changes: Data) -> None:
    run = scope.run
    if effect.held is None:
        scope.emit(effect.result_kind, effect.key, result | state_changes)
        await run.flush_result()
        return
    if state_changes:  # written now, before hooks can add changes of their own
        scope.emit("tool_changes", f"{effect.key}/changes", state_changes)
    as_given = copy_data(result, {}) if run.is_stored else result  # hooks may edit the value in place
    effect.held.append(HeldResult(scope.role, effect.key, as_given, len(run.log.events)))


async def _settle_interrupted(scope: Scope, effect: Effect) -> Data | None:
    """Ask what became of a call that started and left no result. None means: run it."""
    assert scope.replay and effect.interrupted
    name, args, starts = effect.request["name"], effect.request["args"], scope.replay.starts(effect.key)
    text = (
        f"The run was interrupted inside {name}({json_text(args)}) by a crash, an error or a pause, "
        "so that call may have had some of its effect. "
        "Approve to run it again, refuse if it failed, or reply with its result."
    )
    with scope.branch(f"{effect.key}?{starts}") as asking:
        asking.replay = scope.replay.inside(asking.key)
        answer = await ask_person("interrupted", text, name, args)
    if isinstance(answer, Approve):
        return None
    result = effect.interrupted(answer)
    if not starts:
        scope.emit(effect.kind, effect.key, {**effect.request, "digest": effect.digest, "again": True})
    await _store(scope, effect, result, {})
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


async def ask_person(
    kind: QuestionKind, text: str, tool: str | None = None, args: dict[str, Any] | None = None
) -> Answer:
    """Put a question to a person. If nobody can answer now, this line of work is suspended."""
    scope = current_scope(lambda: text)
    run, digest = scope.run, digest_of(scope, [kind, tool, args] if tool else [kind, text])
    # The call is part of the id, so that an answer can never approve another call made in its place.
    question_id = short_hash(run.seed + scope.next_key("question") + (digest if tool else ""), 4)
    question = Question(question_id, kind, scope.role, text, tool, args)

    async def perform() -> Data:
        answer = await run.questions.find_answer(question, can_pause=run.checkpointer is not None)
        if answer is None:
            run.questions.pending.append(question)
            raise Suspended
        return {"id": question.id, **answer_to_json(answer)}

    request = {"question": asdict(question)}
    return answer_from_json(await pass_gate(scope, Effect("question", request, perform, digest)))


def record_message(scope: Scope, message: Message, **facts: Any) -> Event:
    """Record a message as published. On resume the recorded message stands, whatever the code made."""
    run, key = scope.run, scope.next_key("message")
    if scope.replay and (recorded := scope.replay.message(key, message)):
        return recorded
    if message.instruct_content is not None:
        run.require_storable(message.instruct_content, f"The instruct_content of {message.role}'s message")
    if scope.held:
        scope.held.release()
    return run.log.emit("message", message.sent_from, key, {"message": message, **facts, **scope.stage_data})


def publish_again(scope: Scope, event: Event) -> None:
    """Deliver a message that a tool or a hook published, since a resumed run skips their code."""
    if scope.actor and "asked" not in event.data:
        with scope.branch(parent_of(event.key)) as inside:
            inside.counters["message"] = int(event.key.rpartition("message")[2]) - 1
            scope.actor.deliver(event.message)
            inside.replay = None  # the call may have published more, so this does not end its scope


class EffectFailed(RolecallError):
    """A person said that an interrupted `effect` had failed."""
