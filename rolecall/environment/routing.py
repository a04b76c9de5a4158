"""Who gets a message. The cost depends on who it reaches, never on how many roles there are."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rolecall.actions.action import FinalAnswer
from rolecall.errors import ConfigError, suggest
from rolecall.messages import NOBODY, USER_REQUIREMENT, Message
from rolecall.roles.fields import handoff_names, watch_lists
from rolecall.roles.handoffs import handoff_group, holder_of
from rolecall.roles.inbox import Delivery
from rolecall.roles.role import Role
from rolecall.runtime.state import Anchor

LISTEN, JOIN, WATCH = range(3)  # each outranks the one before


class Route(NamedTuple):
    """The roles that a message wakes, brings nearer to a `watch_all`, or only informs."""

    woke: list[Role]
    joining: list[Role]
    heard: list[Role]

    def facts(self) -> dict[str, list[str]]:
        facts = {}
        for name, roles in (("woke", self.woke), ("joining", self.joining), ("heard", self.heard)):
            if roles:
                facts[name] = [role.name for role in roles]
        return facts


def labels(message: Message) -> tuple[str, ...]:
    """The names under which a message can be watched."""
    return (message.cause_by, message.sent_from, *message.cause_types)


def is_from_user(message: Message) -> bool:
    return message.cause_by == USER_REQUIREMENT and not message.sent_from


class Routes(Anchor):
    """An environment's roles, with an index of who watches what."""

    def __init__(self) -> None:
        super().__init__()
        self.roles: dict[str, Role] = {}
        self.on_wake: Callable[[Role], None] | None = None  # set while a scheduler runs
        self._index: dict[str, list[tuple[Role, int]]] | None = None
        self._receivers: set[str] | None = None

    def rewire(self) -> None:
        """Call when the roles, or what one of them watches, have changed."""
        self._index = self._receivers = None

    def waits_for_handoff(self, name: str) -> bool:
        """Whether another role is the way in to this one. Of roles that hand over in a circle, the first is."""
        if self._receivers is None:
            senders = [role for role in self.roles.values() if role.rc.handoffs]
            named = {name for role in senders for name in handoff_names(role)}
            self._receivers = set()
            for role in sorted(senders, key=lambda role: role.name in named):
                if role.name not in self._receivers:
                    self._receivers |= handoff_group(role).keys() - {role.name}
        return name in self._receivers

    def watchers_of(self, role: Role) -> list[Role]:
        """The other roles that the answer of a role's model wakes."""
        index = self._build_index() if self._index is None else self._index
        found = (
            entry for label in (role.name, *FinalAnswer.__watched_as__) for entry in index.get(label, ())
        )
        return list(
            dict.fromkeys(other for other, interest in found if interest != LISTEN and other is not role)
        )

    def _build_index(self) -> dict[str, list[tuple[Role, int]]]:
        index: dict[str, list[tuple[Role, int]]] = {}
        for role in self.roles.values():
            for names, interest in zip(watch_lists(role), (WATCH, JOIN, LISTEN), strict=True):
                for name in names:
                    index.setdefault(name, []).append((role, interest))
        self._index = index
        return index

    def named(self, name: str, sender: str) -> Role:
        if name not in self.roles:
            raise ConfigError(
                f'{sender or "The user"} sent a message to "{name}".{suggest(name, self.roles)} '
                f"Roles here: {', '.join(self.roles) or 'none'}."
            )
        return self.roles[name]

    def route(self, message: Message, speaker: str) -> Route:
        interests: dict[Role, int] = {}
        if message.send_to:
            for name in sorted(message.send_to - {NOBODY}):
                role = self.named(name, message.sent_from or speaker)
                is_joined = role.watch_all and not set(watch_lists(role)[1]).isdisjoint(labels(message))
                interests[role] = JOIN if is_joined else WATCH
        else:
            index = self._build_index() if self._index is None else self._index
            for label in labels(message):
                for role, interest in index.get(label, ()):
                    # Its own message wakes a role only if it watches its own name.
                    if (
                        role.name != message.sent_from
                        or label == role.name == message.sent_from != message.cause_by
                    ):
                        interests[role] = max(interest, interests.get(role, LISTEN))
        if is_from_user(message) and not message.send_to:
            for role in [
                role for role, interest in interests.items() if role.rc.handed_to and interest == WATCH
            ]:
                del interests[role]
                interests[holder_of(role, self.roles)] = WATCH
        route = Route([], [], [])
        for role, interest in interests.items():
            if interest == LISTEN or not message.wake:
                route.heard.append(role)
            else:
                (route.woke if interest == WATCH or _completes(role, message) else route.joining).append(role)
        return route

    def deliver(self, route: Route, message: Message, seq: int, round: int) -> None:
        quiet = Delivery(seq, message, round, False)
        for role in route.joining:
            role.rc.inbox.joining.append(quiet)
        for role in (*route.heard, *route.joining):
            role.rc.inbox.items.append(quiet)
        for role in route.woke:
            rc, delivery = role.rc, Delivery(seq, message, round, True)
            if rc.inbox.joining and _completes(role, message):
                joined, rc.inbox.joining = sorted(rc.inbox.joining, key=lambda item: item.seq), []
                highest = max(round, *(item.round for item in joined))
                delivery = Delivery(seq, message, highest, True, tuple(item.message for item in joined))
            rc.inbox.items.append(delivery)
            if self.on_wake:
                self.on_wake(role)


def _completes(role: Role, message: Message) -> bool:
    arrived = {label for item in role.rc.inbox.joining for label in labels(item.message)}
    return arrived.union(labels(message)).issuperset(watch_lists(role)[1])
