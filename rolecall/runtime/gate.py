"""The one gate that every model call, tool call, message and question to a person passes."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import anyio
from pydantic import BaseModel

from rolecall.errors import RolecallError
from rolecall.journal.codec import Codec
from rolecall.journal.events import RESULT_KINDS, USERS_CALLS, Event, places_around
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
from rolecall.runtime.answers import find_answer
from rolecall.runtime.run import Run
from rolecall.runtime.scope import Scope, Suspended, current_scope, short_hash

Data = dict[str, Any]
_POLL = 0.01  # seconds


@dataclass(slots=True)
class Effect:
    """Something that must not be done twice. `request` and what `perform` returns are event data."""

    kind: str
    request: Data
    perform: Callable[[], Awaitable[Data]]
    digest: str = ""  # of the request, to notice changed code
    admit: Callable[[], Awaitable[None]] | None = None  # checks the limits
    # For an effect that is unsafe to repeat: its result, given what a person says became of it.
    interrupted: Callable[[Refuse | Reply], Data] | None = None
    key: str = field(default="", init=False)


def digest_of(scope: Scope, value: Any) -> str:
    """Only a stored run needs one. Keys are blanked first, as they are in what a resumed run reads."""
    if not scope.run.keeper:
        return ""
    try:
        text = _canonical(value)
    except (TypeError, ValueError):
        text = json_text(value)
    return short_hash(scope.run.keeper.codec.scrub(text))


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
    run, tape = scope.run, scope.tape
    key = effect.key = scope.next_key()
    run.waiting[scope.role] += 1
    run.calls.add(key)
    try:
        if tape:
            result: Data | None = await tape.play(scope, effect.kind, key, effect.request, effect.digest)
            if result is None and effect.interrupted and tape.may_have_run(key, effect.digest):
                result = await _settle_interrupted(scope, effect)
            if result is not None:
                return result
        return await _perform(scope, effect)
    except Suspended:
        run.waiting.update(scope.within_turns)  # for good
        if "~" in key:
            await _let_siblings_finish(run, key)
        raise
    finally:
        run.calls.discard(key)
        run.waiting[scope.role] -= 1


async def _let_siblings_finish(run: Run, key: str) -> None:
    """A task group of the user's own would cancel them, and `asyncio.gather` would leave them behind."""
    run.parked.update((key, *places_around(key)))
    place, quiet = key.partition("~")[0], 0
    while quiet < 2 and not run.failure:  # twice, since a task may be between two calls
        await anyio.sleep(_POLL)
        quiet = 0 if any(other.startswith(place) for other in run.calls - run.parked) else quiet + 1


async def _perform(scope: Scope, effect: Effect) -> Data:
    run, key, keeper = scope.run, effect.key, scope.run.keeper
    runs_users_code = effect.kind in USERS_CALLS
    request = {**effect.request, "digest": effect.digest} if effect.digest else effect.request
    if run.pace:
        await run.pace(key)
    run.check()
    if run.leaving and not scope.unrepeatable:  # a tool under way finishes its own calls
        raise Suspended
    if runs_users_code and scope.tape and scope.tape.starts(key):
        request["again"] = True  # it was counted the first time
    elif effect.admit:
        await effect.admit()
    run.emit(effect.kind, scope.role, key, request | keeper.changes_due() if keeper else request)
    named = {"name": request["name"]} if runs_users_code else {}
    before = None

    def record(result: Data) -> None:
        if keeper and before is not None:
            result = result | keeper.changes_since(before, key, scope.actor)
        run.emit(RESULT_KINDS[effect.kind], scope.role, key, result)

    await run.flush()
    try:
        if runs_users_code:
            before = keeper and keeper.fields_now()
            with scope.branch(key) as inside:
                inside.tape, inside.in_call = scope.tape and scope.tape.inside(key), True
                inside.unrepeatable = scope.unrepeatable or effect.interrupted is not None
                result = await effect.perform()
        else:
            result = await effect.perform()
        if run.pace:
            await run.pace(key)
    except anyio.get_cancelled_exc_class():
        before = None
        record({**named, "unfinished": True, "error": "Cancelled; its outcome is unknown."})
        raise
    except Exception as error:
        record(named | Codec.encode_error(error))
        await run.flush_result()
        raise
    record(result)
    await run.flush_result()
    return result


async def _settle_interrupted(scope: Scope, effect: Effect) -> Data | None:
    """Ask what became of a call that started and left no result. None means: run it."""
    assert scope.tape and effect.interrupted
    name, args = effect.request["name"], effect.request["args"]
    text = (
        f"The run was interrupted inside {name}({json_text(args)}) by a crash, an error or a pause, "
        "so that call may have had some of its effect. "
        "Approve to run it again, refuse if it failed, or reply with its result."
    )
    with scope.branch(f"{effect.key}?{scope.tape.starts(effect.key)}") as asking:
        asking.tape = scope.tape.inside(asking.key)
        answer = await ask_person("interrupted", text, name, args)
    if isinstance(answer, Approve):
        return None
    result = effect.interrupted(answer)
    if not scope.tape.starts(effect.key):
        scope.run.emit(
            effect.kind, scope.role, effect.key, {**effect.request, "digest": effect.digest, "again": True}
        )
    scope.run.emit(RESULT_KINDS[effect.kind], scope.role, effect.key, result)
    await scope.run.flush_result()
    return result


async def ask_person(
    kind: QuestionKind, text: str, tool: str | None = None, args: dict[str, Any] | None = None
) -> Answer:
    """Put a question to a person. If nobody can answer now, this line of work is suspended."""
    scope = current_scope(lambda: text)
    digest = digest_of(scope, [kind, tool, args] if tool else [kind, text])
    # With the call in its id, an answer can never approve another call that comes to stand in its place.
    question_id = short_hash(scope.run.seed + scope.next_key("question") + (digest if tool else ""), 4)
    question = Question(question_id, kind, scope.role, text, tool, args)

    async def perform() -> Data:
        answer = await find_answer(scope.run, question)
        if answer is None:
            scope.run.pending.append(question)
            raise Suspended
        return {"id": question.id, **answer_to_json(answer)}

    request = {"question": asdict(question)}
    return answer_from_json(await pass_gate(scope, Effect("question", request, perform, digest)))


def record_message(scope: Scope, message: Message, **facts: Any) -> Event:
    """Record a message as published. On resume the recorded message stands, whatever the code made."""
    run = scope.run
    key = scope.next_key("message")
    if scope.tape and (recorded := scope.tape.message(key, message)):
        return recorded
    if run.keeper and message.instruct_content is not None:
        run.keeper.require_storable(
            message.instruct_content, f"The instruct_content of {message.role}'s message"
        )
    return run.emit("message", message.sent_from, key, {"message": message, **facts, **scope.staged})


class EffectFailed(RolecallError):
    """A person said that an interrupted `effect` had failed."""
