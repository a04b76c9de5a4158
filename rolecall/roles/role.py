"""The Role, and its one loop: observe, then think and act until done, then publish."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from rolecall.actions.action import Action, FinalAnswer
from rolecall.actions.tool import Tool, tool
from rolecall.errors import ConfigError, RunError, ToolError
from rolecall.journal.events import Event
from rolecall.limits import Limits, StopReason
from rolecall.messages import Message, output_of, said_again
from rolecall.roles.context import Delivery
from rolecall.roles.modes.base import Means, mode_of
from rolecall.roles.setup import RoleSetup
from rolecall.roles.turn import signed, take_turn
from rolecall.runtime.gate import record_message
from rolecall.runtime.runner import RunOptions, run
from rolecall.runtime.scope import current_scope, scope_if_any

_DEEPEST_DELEGATION = 5  # turns of one role inside each other


class Role(RoleSetup):
    """An agent with a memory of messages and a `_think`/`_act` loop.

    Configure one with keywords (`RoleSetup` lists them), or subclass it, declare fields, and override
    `_observe`, `_think` or `_act`.
    """

    if TYPE_CHECKING:

        def __init__(self, name: str | None = None, **fields: Any) -> None: ...

    async def _observe(self) -> int:
        """Move the inbox into `rc.news` and memory. Returning 0 means that there is no turn."""
        rc = self.rc
        if not rc._arrived:
            rc._take()
        rc.news, rc._arrived = rc._arrived, []
        return len(rc.news)

    async def _think(self) -> bool | None:
        """Set `rc.todo`. The turn ends if this returns False or leaves `rc.todo` None."""
        rc = self.rc
        rc.todo = await (rc._thinker or mode_of(self.mode)._thinker(self)).next()
        return rc.todo is not None

    async def _act(self) -> Any:
        """Run `rc.todo`. Any result becomes a Message, the turn's last is published, and None is silence."""
        rc, todo = self.rc, self.rc.todo
        message = signed(self, await _action(self, todo)._start(rc.history))
        if message is not None and not isinstance(todo, Means):
            rc.memory._put(message)
        return message

    async def _react(self) -> Message | None:
        """Think and act until there is an answer, nothing to do, or `max_react_loop` Actions have run."""
        rc, scope = self.rc, current_scope()
        thinker = rc._thinker = mode_of(self.mode)._thinker(self)
        last = said = None
        acts = 0
        while acts < thinker.acts:
            rc.todo = None
            if await self._think() is False or rc.todo is None:
                return said if rc._cut else last  # a tool's result is no answer
            todo = rc.todo = _action(self, rc.todo)
            traced = not isinstance(todo, (Means, FinalAnswer, Tool))  # those trace themselves
            if traced:
                scope.note("action", name=todo.name, args={})
            last = signed(self, await self._act())
            if traced:
                scope.note("observation", name=todo.name, text=last.content if last else "", error=False)
            if not isinstance(todo, Means):
                said, acts = last, acts + 1
                if last is not None:
                    rc.memory._put(last)
            thinker.acted(todo, last)
            if isinstance(todo, FinalAnswer):
                break
        return last

    def publish_message(self, message: Message | None) -> None:
        """Send a message now, without waiting for the turn to end."""
        if message := signed(self, message):
            self._send(message)

    def _send(self, message: Message) -> None:
        rc, scope = self.rc, scope_if_any()
        if message.id in rc._published:
            return
        if rc.env is not None:
            rc.env._send(message)
        elif scope:
            scope.run.on_loop(record_message, scope, message)
        if rc._in_turn:
            rc._published[message.id] = message

    def put_message(self, message: Message | str) -> None:
        """Put a message in this role's own inbox, for its next turn."""
        message = Message(message) if isinstance(message, str) else message
        scope = scope_if_any()
        seq = scope.run.on_loop(lambda: scope.mark("put", scope.next_key("put"))).seq if scope else -1
        self.rc._inbox.append(Delivery(seq, message, scope.round if scope else 0, message.wake))
        if self.rc.env is not None and message.wake:
            self.rc.env._wake(self)

    async def ask(
        self, message: str | Message, to: Any, *, output: Any = None, timeout: float | None = None
    ) -> dict[str, Message]:
        """Put a private question to other roles, all at once, and return their replies by name.

        With `output`, each reply's `instruct_content` has that type. A role that stays silent, gives no
        valid reply or runs out of time is left out.
        """
        if self.rc.env is None or not self.rc._in_turn:
            raise ConfigError(f"{self.name} can ask other roles only during its own turn in a Team.")
        replies: dict[str, Message] = await self.rc.env._ask(self, message, to, output, timeout)
        return replies

    def get_memories(self, k: int = 0) -> list[Message]:
        return self.rc.memory.get(k)

    async def run(
        self, with_message: str | Message | None = None, **options: Unpack[RunOptions]
    ) -> Message | None:
        """Take one turn and return its message. Raises `RunError` if a limit left it without an answer."""
        if with_message is None and self.rc._waking_round() is None:
            return None
        result = await run(self, with_message, **options)
        if result._reply is None and not result.ok:
            raise RunError(f"{self.name} stopped without an answer: {result.stop.value}.", result)
        return result._reply

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """This role as a tool for another. Each call goes to a fresh clone, inside the caller's run."""

        async def delegate(task: str) -> Any:
            scope = scope_if_any()
            if scope and scope.within_turns.count(self.name) >= _DEEPEST_DELEGATION:
                raise ToolError(f"{self.name} has been passed this task too often. Do it yourself.")
            result = await run(self.clone(), task)
            if result._reply is None:
                raise ToolError(f"{self.name} gave no answer ({result.stop.value}).")
            return output_of(result._reply)

        delegate._secrets = self._secrets  # type: ignore[attr-defined]
        about = ". ".join(filter(None, (f"Give a task to {self._setting}", self.goal)))
        # Idempotent, because a resumed run replays the calls inside it and does not repeat them.
        return tool(delegate, name=name or self.name, description=description or about, idempotent=True)

    # What `run` needs of a target.

    def _limits(self) -> Limits | None:
        return self.limits

    def _parts(self) -> dict[str, Any]:
        return {self.name: self}

    def _describe(self) -> dict[str, Any]:
        return {"kind": "role", "name": self.name, "roles": [self._profile()]}

    def _prepare(self, task: Message | None) -> Message | None:
        if task is None and self.rc._waking_round() is None:
            raise ConfigError(f"{self.name} has nothing to do: give it a task.")
        scope = scope_if_any()
        if scope and self.rc._in_turn and self.name in scope.within_turns and scope.run is self.rc._run:
            raise ConfigError(f"{self.name} cannot run inside its own turn. Run self.clone() there.")
        return said_again(task) if task is not None and task in self.rc._memory else task

    def _begin(self, task: Message | None) -> None:
        if task is not None:
            event = record_message(current_scope(), task, woke=[self.name])
            self.rc._inbox.append(Delivery(event.seq, event.message, 0, True))

    async def _perform(self, task: Message | None) -> StopReason | None:
        stage = current_scope()
        taken = not stage.key and stage.run.turns[self.name]  # before a resumed run's checkpoint
        if self.rc._waking_round() is not None and not taken:
            await take_turn(self, stage.branch(stage.key_of(f"{self.name}#1")), alone=True)
        return None

    def _reply(self, events: list[Event]) -> Message | None:
        turns = (e for e in reversed(events) if e.kind == "turn_finished" and e.role == self.name)
        reply = next((turn.reply for turn in turns), None)
        return next((e.message for e in events if e.kind == "message" and e.message.id == reply), None)


def _action(role: Role, todo: Any) -> Action:
    if isinstance(todo, Action):
        return todo
    if isinstance(todo, type) and issubclass(todo, Action):
        return todo()
    raise ConfigError(f"{role.name}'s rc.todo must be an Action, not {todo!r}.")
