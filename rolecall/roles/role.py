"""The Role, and its one loop: observe, then think and act until done, then publish."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Unpack

from rolecall.actions.action import FinalAnswer
from rolecall.actions.tool import Tool
from rolecall.errors import ConfigError, RunError
from rolecall.messages import Message, names_of
from rolecall.roles.acting import checked_todo, index_of_todo, is_traced, run_todo, stops_at_max_steps
from rolecall.roles.context import Briefing, TurnState
from rolecall.roles.delegate import delegate_tool
from rolecall.roles.memory import remember
from rolecall.roles.modes.named import policy_for
from rolecall.roles.modes.policy import InternalAction
from rolecall.roles.optional_names import optional_name
from rolecall.roles.outgoing import as_own_message, publish_answer, send
from rolecall.roles.setup import RoleSetup
from rolecall.roles.target import RoleTarget, put_in_inbox
from rolecall.roles.turns import OpenTurn, Tolerated
from rolecall.runtime.mailbox import deliver_messages
from rolecall.runtime.options import RunOptions
from rolecall.runtime.runner import run
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.target import Out, Target


async def take_turn(
    role: Role,
    scope: Scope,
    *,
    asked: Message | None = None,
    output: Any = None,
    publish: Callable[[Message], Message | None] | None = None,
    alone: bool = False,
    tolerate: Tolerated = (),
    briefing: Callable[[], Briefing] = Briefing,
) -> TurnState:
    """Give a role one turn, on its inbox or on what it is `asked`."""

    async def observe_think_act() -> Message | None:
        if role.rc.router:  # a teammate may be waiting for what the user has sent meanwhile
            await deliver_messages(scope)
        if not await role._observe():
            return None
        return as_own_message(role, await role._react())

    async with OpenTurn(role, scope, asked, output, alone, tolerate, briefing) as turn:
        if answer := await turn.answer(observe_think_act):
            try:
                turn.state.reply = publish(answer) if publish else publish_answer(role, answer)
            except Exception as error:
                turn.fail(error)
    return turn.state


class Role(RoleSetup[Out]):
    """An agent with a memory of messages and a `_think`/`_act` loop.

    Configure one with keywords, or subclass it, declare fields, and override `_observe`, `_think` or `_act`.
    Any keyword that `Role` does not know sets a subclass's field, or becomes a plain attribute.

    `name`, `profile`, `goal`, `constraints` and `desc` make up the system prompt, and `system_prompt` replaces
    it. `mode` is how the role thinks, "react" by default. `max_react_loop` is how many Actions a turn may run,
    1 by default. `output` is the type of its answer. `permissions` allows, denies or asks about its tool calls.

    In a team, `watch` names the Actions or roles whose messages wake it, and `watch_all` waits until each has
    sent one. It remembers what it `listen`s to, but does not wake for it. `handoffs` lists the roles that its
    model may give the conversation to. With `is_human`, a person answers in place of a model.

    `memory_tokens` bounds the history in its prompt, and `long_term` keeps facts from one run to the next.
    """

    async def _observe(self) -> int:
        """Move the inbox into `rc.news` and memory, and return how much is new. With 0, the role takes no turn."""
        rc = self.rc
        if rc.turn_state and rc.turn_state.unobserved:
            rc.news, rc.turn_state.unobserved = rc.turn_state.unobserved, []
        else:
            rc.news = [
                message for item in rc.inbox.take(rc.memory) for message in (*item.joined, item.message)
            ]
        return len(rc.news)

    async def _think(self) -> bool | None:
        """Choose the next Action, and put it in `rc.todo`. The turn ends if this returns False or leaves it None."""
        rc = self.rc
        rc.todo = await ((rc.turn_state and rc.turn_state.policy) or policy_for(self)).next()
        rc.action_position.note_choice(index_of_todo(self))
        return rc.todo is not None

    async def _act(self) -> Any:
        """Run `rc.todo`, and return a Message, a text or any other value, or None to stay silent.

        The result becomes a Message. Only the last one of a turn is published.
        """
        todo = self.rc.todo
        message = as_own_message(self, await run_todo(self, todo))
        if message is not None and not isinstance(todo, InternalAction):
            remember(self.rc.memory, message)
        return message

    async def _react(self) -> Message | None:
        """Think and act until there is an answer, nothing to do, or `max_react_loop` Actions have run."""
        rc, scope = self.rc, current_scope()
        turn = rc.turn_state or TurnState()
        policy = turn.policy = policy_for(self)
        result = said = None  # what the last todo gave, and what the last one that is not internal did
        actions_run = 0
        while policy.may_act(actions_run):
            if rc.todo is not rc.action_position.kept_todo:
                rc.todo = None
            if await self._think() is False or rc.todo is None:
                return said if turn.cut else result
            todo = rc.todo = checked_todo(self, rc.todo)
            if stops_at_max_steps(self, todo, actions_run):
                return said
            if traced := is_traced(todo):
                scope.note("action", name=todo.name, args={})
            result = as_own_message(self, await self._act())
            if traced:
                scope.note("observation", name=todo.name, text=result.content if result else "", error=False)
            if not isinstance(todo, InternalAction):
                said, actions_run = result, actions_run + 1
                if result is not None:
                    remember(rc.memory, result)
            policy.acted(todo, result)
            if isinstance(todo, FinalAnswer):
                break
        return result

    def publish_message(self, message: Message | str | None) -> None:
        """Send a message now, without waiting for the turn to end."""
        if own := as_own_message(self, message):
            send(self, own)

    def put_message(self, message: Message | str) -> None:
        """Put a message in this role's own inbox, for its next turn."""
        put_in_inbox(self, Message(message) if isinstance(message, str) else message)

    async def ask(
        self, message: str | Message, to: Any, *, output: Any = None, timeout: float | None = None
    ) -> dict[str, Message]:
        """Put a private question to other roles, all at once, and return their replies by name.

        With `output`, each reply's `instruct_content` has that type. A role that stays silent, gives no
        valid reply or runs out of time is left out.
        """
        rc = self.rc
        if rc.router is None or rc.turn_state is None:
            raise ConfigError(f"{self.name} can ask other roles only during its own turn in a Team.")
        names = list(dict.fromkeys(names_of(to)))
        if not names:
            return {}
        current_scope(lambda: f"{names}{message}")  # before the question gets its id from the scope
        question = as_own_message(self, message)
        assert question is not None
        return await rc.router.ask(self.name, question, names, output, timeout, rc.memory)

    def get_memories(self, k: int = 0) -> list[Message]:
        """The last `k` messages in its memory, or all of them if `k` is 0."""
        return self.rc.memory.get(k)

    async def run(
        self, with_message: str | Message | None = None, **options: Unpack[RunOptions]
    ) -> Message | None:
        """Take one turn and return its message. Raises `RunError` if a limit left it without an answer."""
        if with_message is None and self.rc.inbox.waking_round() is None:
            return None
        result = await run(self, with_message, **options)
        if result.reply is None and not result.ok:
            why = [e.text for e in result.events if e.kind == "cut_short" and e.reason == "blocked"]
            raise RunError(
                " ".join([f"{self.name} stopped without an answer: {result.stop.value}.", *why]), result
            )
        return result.reply

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """This role as a tool for another. Each call goes to a fresh clone, inside the caller's run."""
        about = ". ".join(filter(None, (f"Give a task to {self._setting}", self.goal)))
        return delegate_tool(self, self.clone, name or self.name, description or about)

    @optional_name
    def dump_state(self) -> dict[str, Any]:
        """Return its fields, its memory and all that its model has seen, as versioned JSON data for `load_state`."""
        from rolecall.runtime.sessions.dumps import dump_state  # slow to import

        return dump_state(self.__rolecall_target__())

    @optional_name
    def load_state(self, data: Mapping[str, Any] | str | bytes) -> None:
        """Restore what `dump_state` returned, given as a dict or as JSON text. This replaces the role's own past."""
        from rolecall.runtime.sessions.dumps import load_state

        load_state(self.__rolecall_target__(), data)

    def __rolecall_target__(self) -> Target[Out]:
        return RoleTarget(self, take_turn)
