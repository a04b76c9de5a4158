"""Moves a conversation to another role, when a turn's answer is a handoff. `transfer_tools.py` makes such answers."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import takewhile
from typing import Any, TypeVar

from rolecall.errors import ConfigError, suggest
from rolecall.limits import StopReason
from rolecall.messages import Message, name_of
from rolecall.roles.context import Briefing, MessageRouter
from rolecall.roles.fields import RoleFields, handoff_names, language_of, summary_of_role
from rolecall.roles.inbox import Delivery
from rolecall.roles.memory import Memory, is_summarised, remember
from rolecall.roles.modes.turn import Turn
from rolecall.roles.transfer_tools import HANDOFF, transfer_tool
from rolecall.runtime.deliveries import record_message
from rolecall.runtime.scope import current_scope
from rolecall.runtime.state import Records

R = TypeVar("R", bound=RoleFields)


def holds_handoffs(value: object) -> bool:
    """Whether a value is meant as roles or their names. Any other is a program's own data."""
    if not isinstance(value, list | tuple):
        return isinstance(value, RoleFields)
    classes = (item if isinstance(item, type) else type(item) for item in value)
    has_role = any(issubclass(each, RoleFields) for each in classes)
    return has_role or all(isinstance(item, str) for item in value)


def checked_handoffs(role: RoleFields, given: Any) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    for item in items:
        if not isinstance(item, RoleFields | str):
            hint = " Add ()." if isinstance(item, type) else ""
            raise ConfigError(f"handoffs= takes a list of roles or their names, not {item!r}.{hint}")
        if name_of(item) == role.name:
            raise ConfigError(
                f"{role.name} cannot hand a conversation to itself. Give each role its own name=."
            )
    return items


def handoff_group(role: R) -> dict[str, R]:
    """A role and all that a conversation can pass to from there, by name. A name may be that of a teammate."""
    group, queue = {role.name: role}, [role]
    for member in queue:
        for item in member.rc.handoffs or ():
            found = member.rc.env.roles.get(name_of(item), item) if member.rc.env is not None else item
            if isinstance(found, str) or group.get(found.name) is found:
                continue
            if found.name in group:
                raise ConfigError(f'Two roles in {role.name}\'s handoffs are named "{found.name}".')
            group[found.name] = found
            queue.append(found)
    return group


def unknown_handoffs(role: RoleFields, roles: Mapping[str, RoleFields]) -> list[str]:
    return [
        f'{role.name} has a handoff to "{name}".{suggest(name, roles)} Roles here: {", ".join(roles)}.'
        for name in handoff_names(role)
        if name not in roles
    ]


def holder_of(role: R, roles: Mapping[str, R]) -> R:
    """Who has the conversation that began with a role."""
    passed = {role.name}
    while role.rc.handed_to in roles and role.rc.handed_to not in passed:
        role = roles[role.rc.handed_to]
        passed.add(role.name)
    return role


def with_handoffs(briefing: Briefing, role: RoleFields, roles: Mapping[str, RoleFields]) -> Briefing:
    """A turn's briefing, with a tool for each of the role's handoffs."""
    if not role.rc.handoffs:
        return briefing
    for problem in unknown_handoffs(role, roles):
        raise ConfigError(problem)
    names, language = handoff_names(role), language_of(role)
    # Then a session no longer has the early messages to pass on.
    has_forgotten = is_summarised(role.rc.memory)
    tools = [
        transfer_tool(role.name, name, summary_of_role(roles[name]), language, has_forgotten)
        for name in names
    ]
    return briefing._replace(tools=(*tools, *briefing.tools), handoffs=tuple(names))


def receiver_of(role: RoleFields, answer: Message) -> str | None:
    """The role that the answer of a turn under way hands the conversation to, if it does."""
    allowed = role.rc.turn_state.briefing.handoffs if role.rc.turn_state else ()
    if allowed and answer.cause_by == HANDOFF and len(answer.send_to) == 1:
        return next((name for name in allowed if name in answer.send_to), None)
    return None


def goes_in_circles(sender: RoleFields, message: Message) -> bool:
    """Cut the turn short if it would make the same handoff too often, with no word from the user in between."""
    turn = Turn(sender)
    limit = turn.limits.max_repeats
    since_the_user = takewhile(lambda earlier: earlier.sent_from, reversed(sender.rc.memory.get()))
    same = [
        earlier
        for earlier in since_the_user
        if (earlier.cause_by, earlier.sent_from, earlier.send_to) == (HANDOFF, sender.name, message.send_to)
        and earlier.id != message.id
    ]
    if is_circle := limit is not None and len(same) + 1 >= max(limit, 2):
        turn.cut_short(
            StopReason.repetition, text=f"the conversation keeps coming back from {min(message.send_to)}"
        )
    return is_circle


def said_in_the_open(memory: Memory, handoff: Message) -> list[Message]:
    """What a handoff's receiver learns from the sender's memory: all that is not private, since they last met."""

    def is_new(message: Message) -> bool:
        is_earlier_handoff = message.cause_by == HANDOFF and message.id != handoff.id
        return not is_earlier_handoff or handoff.send_to.isdisjoint({message.sent_from, *message.send_to})

    return [message for message in takewhile(is_new, reversed(memory.get())) if not message.send_to][::-1]


def hand_over(
    sender: RoleFields, receiver: RoleFields, message: Message, router: MessageRouter | None
) -> Message | None:
    """Publish a handoff and wake the receiver, who reads the conversation first. None if it is not made."""
    if goes_in_circles(sender, message):
        return None
    scope = current_scope()
    # In a team, the history tells what was said from what the sender only worked out.
    earlier = [each for each in said_in_the_open(sender.rc.memory, message) if not router or router.has(each)]
    facts: dict[str, Any] = {"woke": [receiver.name], "handoff": [each.id for each in earlier]}
    if router:
        message = router.publish(message, scope, deliver=False, **facts)
        seq = router.seq_of(message)
    else:
        event = record_message(scope, message, round=scope.round, **facts)
        seq, message = event.seq, event.message
    remember(sender.rc.memory, message)
    sender.rc.handed_to, receiver.rc.handed_to = receiver.name, ""
    news = tuple(each for each in sender.rc.news if not each.send_to)
    receiver.rc.inbox.items += [Delivery(seq, each, scope.round, False) for each in earlier]
    receiver.rc.inbox.items.append(Delivery(seq, message, scope.round, True, news))
    if router:
        router.wake(receiver)
    return message


def take_back(role: RoleFields, removed: Mapping[str, Records]) -> None:
    """If the code no longer has the role that had the conversation, learn what was said to it in the open."""
    rc, removed = role.rc, dict(removed)
    while records := removed.pop(rc.handed_to, None):
        rc.memory.add_batch(message for message in records.get("memory", ()) if not message.send_to)
        rc.handed_to = next(iter(records.get("handed_to", ())), "")
