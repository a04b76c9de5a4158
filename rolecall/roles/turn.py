"""What surrounds a role's loop: waiting its turn, its limits, its events, and signing what it says."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from rolecall.errors import describe
from rolecall.limits import Limits, StopReason, layered
from rolecall.llm.asking import Output, ask, output_for
from rolecall.messages import Message, cause_fields, output_of, said_again, to_message
from rolecall.roles.modes.base import cut_short
from rolecall.runtime.budget import Meter
from rolecall.runtime.scope import Scope, Suspended, TimedOut, current_scope, leaf_error, within

if TYPE_CHECKING:
    from rolecall.roles.role import Role


def signed(role: Role, result: Any) -> Message | None:
    """A result as the role's message, with what was left unset filled from the role and its todo."""
    if result is None:
        return None
    rc = role.rc
    if not isinstance(result, Message):
        cause = {} if rc.todo is None else cause_fields(rc.todo)
        return to_message(result, role=role.profile or role.name, sent_from=role.name, **cause)
    message = result
    if sent := rc._published.get(message.id):
        if (sent.content, sent.send_to) == (message.content, message.send_to):
            return sent
        message = said_again(message)
    elif rc._memory._is_old(message) or (rc.env is not None and rc.env._has(message)):
        message = said_again(message) if message.sent_from == role.name else _passed_on(message, role.name)
    given, missing = message.model_fields_set, {}
    if "role" not in given:
        missing["role"] = role.profile or role.name
    if "sent_from" not in given:
        missing["sent_from"] = role.name
    # `cause_by=type(todo)` means the todo, also when that is a bare Action with a name of its own.
    if rc.todo is not None and (
        "cause_by" not in given or message.cause_by == type(rc.todo).__name__ != rc.todo.name
    ):
        missing.update(cause_fields(rc.todo))
    return message.model_copy(update=missing) if missing else message


def _passed_on(message: Message, name: str) -> Message:
    """Another's words as a new message. Addressees stay if the role has put others in its own place."""
    send_to = None if not message.send_to or name in message.send_to else message.send_to
    return Message(
        message.content, instruct_content=message.instruct_content, images=message.images, send_to=send_to
    )


def act_as(role: Role, scope: Scope, *, alone: bool = False) -> Limits | None:
    """Put a scope under a role's name, permissions and limits. Returns the limits that are the role's own."""
    scope.role, scope.actor = role.name, role
    if role.permissions is not None:
        scope.permissions = (*scope.permissions, role.permissions)
    if role.limits is None or alone:  # alone, its limits are the run's
        return None
    scope.limits = layered(scope.limits, role.limits, scope.given)
    own = Limits(**{name: getattr(scope.limits, name) for name in role.limits.model_fields_set})
    meter = scope.run.shared.setdefault((Meter, role.name), Meter(own, scope.run.usage._of(role.name)))
    scope.meters = scope.meters if meter in scope.meters else (*scope.meters, meter)
    return own


async def take_turn(
    role: Role,
    scope: Scope,
    *,
    asked: Message | None = None,
    output: Any = None,
    publish: Callable[[Message], Message | None] | None = None,
    alone: bool = False,
    tolerate: type[Exception] | tuple[()] = (),
) -> Message | None:
    """Give a role one turn, on its inbox or on what it is `asked`, and publish the turn's message.

    A failure of a type to `tolerate` only cuts the turn short.
    """
    rc, run = role.rc, scope.run
    own = act_as(role, scope, alone=alone)
    scope.within_turns = (*scope.within_turns, role.name)
    recorded = await scope.wait_in_line("turn_started", scope.key)
    rc._lock = rc._lock or anyio.Lock(fast_acquire=True)
    async with rc._lock:
        if rc._stuck:
            raise Suspended
        if recorded is None:
            run.check()
        with scope:
            began = _open(role, scope, asked, output, recorded.seq if recorded else len(run.events))
            try:
                try:
                    reply = await within(own.max_seconds if own else None, partial(_work, role))
                except TimedOut:
                    reply = None
                    cut_short(role, StopReason.timeout)
                except Exception as caught:
                    reply = None
                    _failed(role, scope, leaf_error(caught), tolerate)
                if scope.tape:
                    await scope.tape.wait_for_end(scope)
                try:
                    reply = reply and (publish or partial(publish_reply, role))(reply)
                except Exception as caught:
                    reply = None
                    _failed(role, scope, caught, tolerate)
            except BaseException as error:
                rc._stuck = isinstance(leaf_error(error), Suspended)
                raise
            finally:
                rc.todo, rc._thinker, rc._in_turn, rc._arrived = None, None, False, []
                rc._published = {}
                if not rc._stuck:
                    run.turn_closed(role.name)
            scope.mark(
                "turn_finished",
                scope.key,
                reply=reply and reply.id,
                seconds=time.monotonic() - began,
                **scope.staged,
            )
    if run.recorder:
        if run.keeper and not run.open_turns and not scope.stage and "/" not in scope.key and run.caught_up:
            run.keeper.checkpoint()
        await run.flush()
    return reply


def _open(role: Role, scope: Scope, asked: Message | None, output: Any, seq: int) -> float:
    rc = role.rc
    highest = rc._take(seq, leave_waking=asked is not None)
    if asked is None:
        scope.round = min(highest + 1, scope.limits.max_rounds or highest + 1)
    else:
        rc._memory.add(asked)
        rc._arrived = [asked]
    rc._in_turn, rc._cut, rc._output = True, None, output or role.output
    rc._recalled, rc._memory._old = False, len(rc._memory)
    scope.run.open_turns[role.name] += 1
    scope.mark("turn_started", scope.key, round=scope.round, news=[message.id for message in rc._arrived])
    return time.monotonic()


async def _work(role: Role) -> Message | None:
    if not await role._observe():
        return None
    reply = signed(role, await role._react())
    output = output_for(role.rc._output)
    return await _typed(role, reply, output) if reply and output else reply


async def _typed(role: Role, reply: Message, output: Output) -> Message:
    """The reply with the type asked for, whatever the role's own code made."""
    given = output_of(reply)
    try:
        value = output.adapter.validate_python(given)
    except ValueError:
        try:
            value = output.read(reply.content, typed_by_person=role.is_human)
        except ValueError:
            value = await ask(None, f"Restate this as JSON:\n\n{reply.content}", None, role.rc._output)
    if value is given:
        return reply
    typed = to_message(value)
    return reply.model_copy(update={"content": typed.content, "instruct_content": typed.instruct_content})


def publish_reply(role: Role, message: Message) -> Message:
    scope = current_scope()
    recorded = scope.tape and scope.tape.peek("message", scope.peek_key("message"))
    role._send(message)
    if recorded and recorded.message.id == message.id:  # it stands, and a fork may have edited it
        message = recorded.message
    role.rc._memory._put(message)
    return message


def _failed(role: Role, scope: Scope, error: BaseException, tolerate: type[Exception] | tuple[()]) -> None:
    run = scope.run
    if not (run.blamed and run.blamed[0] is error):
        run.blamed = error, role.name
        scope.note("error", text=describe(error))
    if not isinstance(error, tolerate):
        raise error
    cut_short(role, StopReason.error, text=describe(error))
