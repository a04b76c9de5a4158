"""Carries an environment's messages: publishing them, and private questions in the middle of a turn."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, cast

from rolecall.environment.routing import Route, Routes
from rolecall.errors import ConfigError, OutputError
from rolecall.journal.events import Event
from rolecall.messages import Message, with_new_id
from rolecall.roles.memory import Memory, remember
from rolecall.roles.role import Role, take_turn
from rolecall.runtime.deliveries import (
    delivery_facts,
    from_outside,
    record_message,
    scope_in,
    skip_follow_ups,
)
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.spans import gather
from rolecall.runtime.stages import kept_end
from rolecall.runtime.state import Part, Stateful
from rolecall.runtime.timeouts import TimedOut, within

Accept = Callable[[Message], object]


class TeamRules(Protocol):
    """What a Team adds to who watches what."""

    def reroute(self, message: Message, route: Route) -> Route: ...

    def ends(self, message: Message) -> bool: ...


@dataclass
class Progress:
    """How far a team has got with its task. All but `is_over` is for a GroupChat."""

    is_over: bool = False
    speaker: str = ""  # the latest
    spoke_at: int = 0  # the length of the history when it was chosen
    silences: int = 0  # turns in a row that ended without a message


class Router(Routes):
    """All that the framework keeps and does for one Environment."""

    part: Part[Any]  # the handle on that Environment

    def __init__(self) -> None:
        super().__init__()
        self.history: list[Message] = []
        self.seqs: dict[str, int] = {}  # of each message in the history, by id; -1 if it is not of this run
        self.on_message: Callable[[Message], None] | None = None  # if the Environment overrides it
        self._on_message_thread = 0
        self.rules: TeamRules | None = None  # those of the Team that last ran it
        self.progress = Progress()
        self.moderators_memory = Memory()  # of the model that chooses a GroupChat's speakers

        # For the length of a run.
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

    def seq_of(self, message: Message) -> int:
        return self.seqs[message.id]

    def route(self, message: Message, speaker: str) -> Route:
        route = super().route(message, speaker)
        return self.rules.reroute(message, route) if self.rules else route

    def end_work(self) -> None:
        """What has not been read by now is only remembered."""
        self.progress.is_over = True
        for role in self.roles.values():
            role.rc.inbox.quieten()

    def wake(self, role: Stateful) -> None:
        if self.on_wake and self.team_scope and isinstance(role, Role):
            self.team_scope.run.loop.call(self.on_wake, role)

    def admit(self, message: Message, accept: Accept, reader: str = "") -> None:
        """Take a message from outside the run, such as a UI's. It is for one `reader`, or else is routed."""
        if self.team_scope and self.screen:
            self.team_scope.run.loop.call(self.screen, message, accept, reader)
        else:
            from_outside(self.active_run, partial(accept, message))

    def send(self, message: Message) -> Message:
        """`publish`, from any thread."""
        if scope := scope_in(self.active_run):
            return scope.run.loop.call(self.publish, message, scope)
        return from_outside(
            self.active_run, lambda: self.publish(message, scope_in(self.active_run)), self.team_scope
        )

    def publish(
        self, message: Message, scope: Scope | None, *, deliver: bool = True, **facts: Any
    ) -> Message:
        """Record a message and deliver it. Returns the message that stands: on resume, the recorded one."""
        route, seq = self.route(message, scope.role if scope else ""), -1
        if scope:
            follows = self.in_on_message and scope.counters.get("id", 0) + 1
            facts |= delivery_facts(
                scope, self.part, is_read=bool(self.on_message), quiet=not deliver, follows=follows
            )
            if self.team_scope and self.rules and not self.progress.is_over and self.rules.ends(message):
                facts["ends"] = True
            event = record_message(
                scope, message, round=scope.round, **(route.facts() if deliver else {}), **facts
            )
            seq, message = event.seq, cast(Message, event.data["message"])
            if "ends" in event.data:
                self.end_work()
            # A resumed run has delivered it already, and is now calling its tool again.
            if self.seqs.get(message.id) == seq:
                skip_follow_ups(scope)
                return message
        self._spread(message, route if deliver else None, seq, scope.round if scope else 0)
        return message

    def publish_again(self, event: Event) -> None:
        message = event.message
        if "ends" in event.data:
            self.end_work()
        if self.seqs.get(message.id) != event.seq:
            route = None if "quiet" in event.data else self.route(message, "")
            self._spread(message, route, event.seq, event.data.get("round", 0))

    def _spread(self, message: Message, route: Route | None, seq: int, round: int) -> None:
        self.seqs[message.id] = seq
        self.history.append(message)
        if route:
            self.deliver(route, message, seq, round)
        if self.on_message:
            outer, self._on_message_thread = self._on_message_thread, threading.get_ident()
            try:
                self.on_message(message)
            finally:
                self._on_message_thread = outer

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
        with scope.run.waiting():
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

        async def turn() -> Message | None:
            if end := await kept_end(scope):
                return (
                    next((m for m in reversed(self.history) if m.id == end.reply), None)
                    if end.reply
                    else None
                )
            state = await take_turn(
                role, scope, asked=question, output=output, publish=send_back, tolerate=tolerate
            )
            return state.reply

        try:
            return await within(timeout, turn)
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
