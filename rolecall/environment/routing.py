"""Who gets a message. The cost depends on who it reaches, never on how many roles there are."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rolecall.errors import ConfigError, suggest
from rolecall.messages import NOBODY, Message
from rolecall.roles.fields import watch_lists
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


class Routes(Anchor):
    """An environment's roles, with an index of who watches what."""

    def __init__(self) -> None:
        super().__init__()
        self.roles: dict[str, Role] = {}
        self.on_wake: Callable[[Role], None] | None = None  # set while a scheduler runs
        self._index: dict[str, list[tuple[Role, int]]] | None = None

    def rewire(self) -> None:
        """Call when the roles, or what one of them watches, have changed."""
        self._index = None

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
