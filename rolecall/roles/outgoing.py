"""What a role says: making a result its message, giving it its type, and sending it."""

from __future__ import annotations

from typing import Any

from rolecall.llm.asking import ask, output_for
from rolecall.messages import (
    Message,
    attached,
    attachments_of,
    cause_fields,
    message_from,
    output_of,
    to_message,
    with_new_id,
)
from rolecall.roles.fields import RoleFields
from rolecall.roles.memory import place_of, remember
from rolecall.runtime.deliveries import record_message
from rolecall.runtime.scope import current_scope, scope_if_any


def as_own_message(role: RoleFields, result: Any) -> Message | None:
    """A result as the role's message, with what was left unset filled from the role and its todo."""
    if result is None:
        return None
    rc = role.rc
    if not isinstance(result, Message):
        return message_from(role.name, role.profile or role.name, result, rc.todo)
    message = result
    if rc.turn_state and (sent := rc.turn_state.published.get(message.id)):
        if (sent.content, sent.send_to) == (message.content, message.send_to):
            return sent
        message = with_new_id(message)
    elif _was_said_before(role, message):
        message = with_new_id(message) if message.sent_from == role.name else _forwarded(message, role.name)
    return _with_sender_defaults(role, message)


def _was_said_before(role: RoleFields, message: Message) -> bool:
    rc = role.rc
    place = place_of(rc.memory, message)
    was_remembered = rc.turn_state and place is not None and place < rc.turn_state.remembered_before
    return bool(was_remembered or (rc.env is not None and rc.env.router.has(message)))


def _forwarded(message: Message, name: str) -> Message:
    """Forward a message. Keep `send_to` only if it no longer names the forwarding role."""
    send_to = None if not message.send_to or name in message.send_to else message.send_to
    attachments = attached(attachments_of(message))
    return Message(message.content, instruct_content=message.instruct_content, send_to=send_to, **attachments)


def _with_sender_defaults(role: RoleFields, message: Message) -> Message:
    todo, given, missing = role.rc.todo, message.model_fields_set, {}
    if "role" not in given:
        missing["role"] = role.profile or role.name
    if "sent_from" not in given:
        missing["sent_from"] = role.name
    # `cause_by=type(todo)` means the todo, also when that is a bare Action with a name of its own.
    if todo is not None and ("cause_by" not in given or message.cause_by == type(todo).__name__ != todo.name):
        missing.update(cause_fields(todo))
    return message.model_copy(update=missing) if missing else message


async def with_type(role: RoleFields, reply: Message, kind: Any, *, may_ask: bool = True) -> Message:
    """The reply with the type asked for, whatever the role's own code made. A model may have to restate it."""
    output, given = output_for(kind), output_of(reply)
    if output is None:
        return reply
    try:
        value = output.adapter.validate_python(given)
    except Exception:  # a validator of the user's may raise anything
        try:
            value = output.read(reply.content, typed_by_person=role.is_human)
        except ValueError:
            restate = f"Restate this as JSON:\n\n{reply.content}"
            value = await ask(None, restate, None, kind) if may_ask else given
    if value is given:
        return reply
    typed = to_message(value)
    return reply.model_copy(update={"content": typed.content, "instruct_content": typed.instruct_content})


def send(role: RoleFields, message: Message) -> Message:
    """Publish a message, once in a turn. Returns the one that stands, which a fork may have edited."""
    rc, scope, sent = role.rc, scope_if_any(), message
    if rc.turn_state and message.id in rc.turn_state.published:
        return message
    if rc.env is not None:
        sent = rc.env.router.send(message)
    elif scope:
        sent = scope.run.loop.call(record_message, scope, message).message
    if rc.turn_state:
        rc.turn_state.published[message.id] = message
    return sent if sent.id == message.id else message


def publish_answer(role: RoleFields, answer: Message) -> Message:
    answer = send(role, answer)
    remember(role.rc.memory, answer)
    return answer


def publish_quietly(role: RoleFields, message: Message) -> Message:
    """Put a message in the history of the role's environment, if it has one, and wake nobody."""
    router = role.rc.router
    return router.publish(message, current_scope(), deliver=False) if router else message
