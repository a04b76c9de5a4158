"""Carries an environment's messages: publishing them, and private questions in the middle of a turn."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from rolecall.environment.routing import Routes
from rolecall.errors import ConfigError, OutputError
from rolecall.messages import Message, with_new_id
from rolecall.roles.memory import Memory, remember
from rolecall.roles.role import Role, take_turn
from rolecall.runtime.gate import record_message
from rolecall.runtime.scope import Scope, current_scope, scope_if_any
from rolecall.runtime.spans import TimedOut, gather, within
from rolecall.runtime.state import ActiveRun, Part, Stateful

Accept = Callable[[Message], object]


class Router(Routes):
    """All that the framework keeps and does for one Environment."""

    part: Part[Any]  # the handle on that Environment

    def __init__(self) -> None:
        super().__init__()
        self.history: list[Message] = []
        self.seqs: dict[str, int] = {}  # of each message in the history, by id; -1 if it is not of this run
        self.on_message: Callable[[Message], None] | None = None  # if the Environment overrides it
        self.initial_state: dict[str, Any] | None = None  # its own fields before its first run, for clones
        self._on_message_thread = 0

        # For the length of a run.
        self.active_run: ActiveRun | None = None
        self.team_scope: Scope | None = None  # the scope in which the team is running
        self.screen: Callable[[Message, Accept, str], None] | None = None  # the way through `on_input` hooks
        self.tolerates_errors = False
        self.echoes: dict[str, list[Any]] = {}  # by role; see echoes.py
        self.awaited: dict[str, list[str]] = {}  # by role, those whose replies it is waiting for

    @property
    def in_on_message(self) -> bool:
        return self._on_message_thread == threading.get_ident()

    @property
    def is_idle(self) -> bool:
        return not any(
            role.rc.turn_state or role.rc.inbox.waking_round() is not None for role in self.roles.values()
        )

    def has(self, message: Message) -> bool:
        return message.id in self.seqs

    def wake(self, role: Stateful) -> None:
        if self.on_wake and self.team_scope and isinstance(role, Role):
            self.team_scope.run.loop.call(self.on_wake, role)

    def admit(self, message: Message, accept: Accept, reader: str = "") -> None:
        """Take a message from outside the run, such as a UI's. It is for one `reader`, or else is routed."""
        if self.team_scope and self.screen:
            self.team_scope.run.loop.call(self.screen, message, accept, reader)
        else:
            accept(message)

    def send(self, message: Message) -> Message:
        """`publish`, from any thread."""
        if scope := scope_if_any() or self.team_scope:
            return scope.run.loop.call(self.publish, message, scope)
        return self.publish(message, None)

    def publish(
        self, message: Message, scope: Scope | None, *, deliver: bool = True, **facts: Any
    ) -> Message:
        """Record a message and deliver it. Returns the message that stands: on resume, the recorded one."""
        route, seq = self.route(message, scope.role if scope else ""), -1
        if scope:
            event = record_message(
                scope, message, round=scope.round, **(route.facts() if deliver else {}), **facts
            )
            seq, message = event.seq, cast(Message, event.message)
            # A resumed run has delivered it already, and is now calling its tool again.
            if self.seqs.get(message.id) == seq:
                return message
        self.seqs[message.id] = seq
        self.history.append(message)
        if deliver:
            self.deliver(route, message, seq, scope.round if scope else 0)
        if self.on_message:
            outer, self._on_message_thread = self._on_message_thread, threading.get_ident()
            try:
                self.on_message(message)
            finally:
                self._on_message_thread = outer
        return message

    async def ask(
        self, asker: str, draft: Message, names: list[str], output: Any, timeout: float | None, memory: Memory
    ) -> dict[str, Message]:
        """`Role.ask`. The question and its replies go into the asker's `memory`."""
        roles, scope = [self.named(name, asker) for name in names], current_scope()
        draft = (with_new_id(draft) if self.has(draft) else draft).model_copy(
            update={"send_to": frozenset(names)}
        )
        await scope.wait_for_order("message", scope.peek_key("message"))
        question = self.publish(draft, scope, deliver=False, asked=names)
        remember(memory, question)
        for name in names:
            if circle := self._chain_of_waits(name, asker):
                chain = " → ".join([asker, *circle])
                raise ConfigError(f"{asker} cannot ask {name}: they would wait on each other ({chain}).")
        self.awaited.setdefault(asker, []).extend(names)
        with scope.run.activity.waiting(asker):
            answers = await gather(
                [partial(self._answer, role, asker, question, output, timeout) for role in roles]
            )
        replies = {name: reply for name, reply in zip(names, answers, strict=True) if reply is not None}
        memory.add_batch(replies.values())
        return replies

    async def _answer(
        self, role: Role, asker: str, question: Message, output: Any, timeout: float | None
    ) -> Message | None:
        def send_back(reply: Message) -> Message:
            reply = reply.model_copy(update={"send_to": frozenset({asker})})
            reply = self.publish(reply, current_scope(), deliver=False, heard=[asker])
            remember(role.rc.memory, reply)
            return reply

        branch, awaited = current_scope(), self.awaited[asker]
        scope, team = branch.branch(branch.key_of(role.name)), self.team_scope or branch
        # A colleague answers under its own hooks, permissions and limits, not the asker's.
        scope.guards, scope.limits, scope.meters, scope.in_step = team.guards, team.limits, team.meters, True
        tolerate = Exception if self.tolerates_errors else OutputError
        turn = partial(
            take_turn, role, scope, asked=question, output=output, publish=send_back, tolerate=tolerate
        )
        try:
            return (await within(timeout, turn)).reply
        except TimedOut:
            branch.note("note", text=f"{role.name} did not answer {asker} within {timeout:g} s.")
            return None
        finally:
            awaited.remove(role.name)

    def _chain_of_waits(self, name: str, asker: str) -> list[str] | None:
        """The unanswered questions that lead from a role back to the asker."""
        if name == asker:
            return [name]
        chains = (self._chain_of_waits(other, asker) for other in self.awaited.get(name, ()))
        return next(([name, *chain] for chain in chains if chain), None)
