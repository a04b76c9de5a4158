"""The Environment: where roles meet, and where a world keeps its state."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterable
from typing import Any, ClassVar, Self, Unpack

from pydantic import ConfigDict, Field

from rolecall.actions.tool import Tool
from rolecall.environment.questions import ask_roles
from rolecall.environment.routing import Router
from rolecall.errors import ConfigError
from rolecall.messages import Message
from rolecall.roles.role import Role
from rolecall.runtime.gate import record_message
from rolecall.runtime.result import RunResult
from rolecall.runtime.runner import RunOptions
from rolecall.runtime.scope import Scope, scope_if_any
from rolecall.runtime.state import Stateful, fresh


class Environment(Stateful):
    """Carries messages between roles. Subclass it to hold a world's state, and override `on_message`."""

    model_config = ConfigDict(ignored_types=(Tool,))

    desc: str = ""
    router: Router = Field(default_factory=Router, exclude=True, repr=False)

    _base_fields: ClassVar[frozenset[str]] = frozenset({"desc", "router"})

    def __init__(self, desc: str | None = None, roles: Iterable[Role] = (), **fields: Any) -> None:
        super().__init__(**fields, **({} if desc is None else {"desc": desc}))
        if inspect.iscoroutinefunction(self.on_message):
            raise ConfigError(
                f"{type(self).__name__}.on_message must be a plain def: it runs inside a publish."
            )
        self.add_roles(roles)

    @property
    def roles(self) -> dict[str, Role]:
        """The roles, by name."""
        return self.router.roles

    @property
    def history(self) -> list[Message]:
        """What has been published. A role reading it sees no private message that is not its own."""
        scope, messages = scope_if_any(), self.router.history
        if scope is None or not scope.role or self.router.in_hook == threading.get_ident():
            return list(messages)
        return [m for m in messages if not m.send_to or scope.role in m.send_to or m.sent_from == scope.role]

    @property
    def is_idle(self) -> bool:
        return not any(
            role.rc._in_turn or role.rc._waking_round() is not None for role in self.roles.values()
        )

    def add_roles(self, roles: Iterable[Role]) -> None:
        """Add all of the roles, or none."""
        new: dict[str, Role] = {}
        for role in roles:
            if not isinstance(role, Role):
                raise ConfigError(
                    f"Expected a Role, and got {role!r}.{' Add ().' if isinstance(role, type) else ''}"
                )
            if role.name in new or role.name in self.roles:
                raise ConfigError(f'Two roles are named "{role.name}". Give each its own name=.')
            if role.rc._run is not None and role.rc.env is not None:
                raise ConfigError(f"{role.name} is at work in another team. Hire {role.name}.clone().")
            new[role.name] = role
        for role in new.values():
            role.rc.env = self
        self.roles.update(new)
        self._rewire()

    def add_role(self, role: Role) -> None:
        self.add_roles([role])

    def on_message(self, message: Message) -> None:
        """Called with every message, private ones too, before any role reads it."""

    def publish_message(self, message: Message) -> None:
        """Deliver a message to those it is addressed to, or else to those who watch or listen to it."""
        if not isinstance(message, Message):
            raise ConfigError(f"publish_message takes a Message, not {type(message).__name__}.")
        scope = scope_if_any()
        actor = scope.actor if scope and self.router.in_hook != threading.get_ident() else None
        if actor and actor.rc.env is self and actor.rc._in_turn:
            actor.publish_message(message)
        else:
            self._send(message)

    def _send(self, message: Message) -> None:
        if scope := scope_if_any() or self.router.stage:  # the caller may be outside the run, such as a UI
            scope.run.on_loop(self._publish, message, scope)
        else:
            self._publish(message, None)

    async def run(self, **options: Unpack[RunOptions]) -> RunResult:
        """Let the roles work on what has been published, until all is quiet."""
        from rolecall.environment.team import Team

        return await Team(env=self).run(**options)

    def _publish(
        self, message: Message, scope: Scope | None, *, deliver: bool = True, **facts: Any
    ) -> Message:
        """Record a message and deliver it. Returns the message that stands: on resume, the recorded one."""
        router = self.router
        route = router.route(message, scope.role if scope else "")
        seq = -1
        if scope:
            reached = route.facts() if deliver else {}
            event = record_message(scope, message, round=scope.round, **reached, **facts)
            seq, message = event.seq, event.message
        if message.id in router.known and seq >= 0 and router.known[message.id] == seq:
            return message  # by a tool that a resumed run calls again
        router.known[message.id] = seq
        router.history.append(message)
        if deliver:
            router.deliver(route, message, seq, scope.round if scope else 0)
        if type(self).on_message is not Environment.on_message:
            outer, router.in_hook = router.in_hook, threading.get_ident()
            try:
                self.on_message(message)
            finally:
                router.in_hook = outer
        return message

    def _has(self, message: Message) -> bool:
        return message.id in self.router.known

    def _rewire(self) -> None:
        self.router.index = None

    def _wake(self, role: Role) -> None:
        if self.router.wake and self.router.stage:
            self.router.stage.run.on_loop(self.router.wake, role)

    async def _ask(self, asker: Role, question: Any, to: Any, output: Any, timeout: float | None) -> Any:
        return await ask_roles(self, asker, question, to, output, timeout)

    def _fill(self, twin: Self, twins: dict[int, Any]) -> None:
        twin.router = Router()
        self._fill_clone(twin, self.router.unused, twins)

    def _texts(self) -> dict[str, Any]:
        return {"desc": self.desc}

    def _books(self) -> dict[str, list[Any]]:
        echoes = [[name, *row] for name, row in self.router.echoes.items()]
        return {"history": self.router.history, "echoes": echoes}

    def _restore_books(self, books: dict[str, list[Any]]) -> None:
        self.router.history = books.get("history", [])
        self.router.echoes = {name: row for name, *row in books.get("echoes", ())}
        self.router.known = dict.fromkeys((message.id for message in self.router.history), -1)

    def _claim(self, run: Any) -> bool:
        router = self.router
        if router.run is run:
            return False
        if router.run is not None:
            raise ConfigError("This team is already in another run. Give each run its own: team.clone().")
        router.run, router.echoes = run, {}
        if router.unused is None:
            router.unused = fresh(self._all_state(), {})
        for role in self.roles.values():
            if role.rc._run is None:  # it may have been in another team since it was hired
                role.rc.env = self
        self._rewire()
        return True

    def _release(self) -> None:
        self.router.run = None
        self.router.known = dict.fromkeys(self.router.known, -1)
