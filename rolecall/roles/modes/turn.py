"""What a mode is, and what it is handed."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar, overload

from rolecall.actions.toolset import Toolset
from rolecall.journal.events import EventKind
from rolecall.limits import Limits, StopReason
from rolecall.llm.asking import answer
from rolecall.llm.base import LLM
from rolecall.llm.chat import Chat
from rolecall.messages import FOLLOW_UP, Message
from rolecall.questions import Answer, QuestionKind
from rolecall.roles.context import TurnState
from rolecall.roles.fields import RoleFields, default_system_prompt, language_of, toolset_of
from rolecall.roles.memory import conversation_of
from rolecall.roles.modes.policy import Policy
from rolecall.runtime.asking import ask_person
from rolecall.runtime.context import RunContext
from rolecall.runtime.hook_calls import computed_prompt
from rolecall.runtime.mailbox import decide_to_read, deliver_messages
from rolecall.runtime.scope import current_scope
from rolecall.values import json_text

T = TypeVar("T")


class Mode(Protocol):
    """A way to think, for `Role(mode=...)`. It may serve many roles at once, so it keeps no state."""

    def policy(self, turn: Turn, /) -> Policy:
        """A new policy, for one turn."""


class Turn:
    """What a `Policy` works with: the role's new messages, conversation, tools and model during one turn.

    Every call made through it is recorded, so a policy resumes after a crash with no code of its own.
    """

    def __init__(self, role: RoleFields) -> None:
        self.role = role
        self._state = role.rc.turn_state or TurnState()
        self._scratch: Chat | None = None

    @property
    def news(self) -> list[Message]:
        """The messages that woke the role."""
        return self.role.rc.news

    @property
    def output(self) -> Any:
        """The type that the answer must have, or None."""
        return self._state.output

    @property
    def llm(self) -> LLM:
        return self.role.llm

    @property
    def context(self) -> RunContext:
        return RunContext()

    @property
    def limits(self) -> Limits:
        return current_scope().limits

    def is_out_of_steps(self, steps_taken: int) -> bool:
        """Whether `max_steps` is reached. If so, call `cut_short("max_steps", limit=steps_taken)`."""
        return steps_taken >= current_scope().max_steps

    async def tools(self, *, with_actions: bool = False) -> Toolset:
        """The role's tools as they are now. `with_actions` adds its Actions, its handoffs and its team's tools."""
        return await toolset_of(self.role, with_actions=with_actions)

    async def system_prompt(self) -> str:
        """The role's system prompt and what its team tells it, without the instructions that a mode adds."""
        prompt = self.role.system_prompt
        if callable(prompt):
            prompt = await computed_prompt(current_scope(), prompt)
        own = default_system_prompt(self.role) if prompt is None else str(prompt)
        return "\n\n".join(filter(None, (own, self._state.briefing.text)))

    def team_has_finished(self) -> bool:
        """Whether another role has ended the team's work, so that this turn should make no further call."""
        is_over = self._state.briefing.is_over
        stop = {"text": "The team has finished, so this turn stops."}
        return bool(
            is_over and current_scope().decide("note", "finished", lambda: stop if is_over() else None)
        )

    def conversation(self, *, without: Message | None = None) -> Chat:
        """All that the role's model has seen, brought up to date. It lasts from turn to turn.

        `without` is a message of the role's that the policy adds in its own words.
        """
        return conversation_of(self.role.rc.memory, self.role.name, without=without)

    async def read_follow_ups(self) -> list[Message]:
        """Add what the user has sent meanwhile to the news and the conversation. Call it just before asking the model.

        A message that no policy reads gives the role another turn.
        """
        rc, scope = self.role.rc, current_scope()
        await deliver_messages(scope)

        def waiting() -> list[str]:
            return [item.message.id for item in rc.inbox.items if FOLLOW_UP in item.message.cause_types]

        messages = rc.inbox.remove(await decide_to_read(scope, waiting))
        if messages:
            rc.memory.add_batch(messages)
            rc.news = [*rc.news, *messages]
        return messages

    async def recall(self) -> None:
        """Add the long-term memories that match `news` to the conversation, ahead of those messages."""
        role, state = self.role, self._state
        if role.long_term and self.news and not state.has_recalled:
            from rolecall.memory.long_term import notes_for  # it imports the databases, which is slow

            state.has_recalled = True
            query = "\n".join(message.content for message in self.news)
            notes = await notes_for(role.long_term, query, language_of(role))
            chat = conversation_of(role.rc.memory, role.name, before=self.news[0])
            if notes and {"role": "user", "content": notes} not in chat.messages:
                chat.tell(notes)

    @overload
    async def ask(self, prompt: str = "", *, output: type[T]) -> T: ...

    @overload
    async def ask(self, prompt: str = "", *, output: Any = None) -> Any: ...

    async def ask(self, prompt: str = "", *, output: Any = None) -> Any:
        """Ask the model, after the conversation and this turn's earlier questions. With no prompt, it answers
        the news. These exchanges are forgotten when the turn ends: the role remembers only its answer.
        """
        if self._scratch is None:
            await self.recall()
            lasting = self.conversation()
            self._scratch = Chat(list(lasting.messages), lasting.task_at)
        chat, system = self._scratch, await self.system_prompt()
        if prompt or not chat.messages or chat.messages[-1]["role"] != "user":
            chat.tell(prompt or "…")
        reply = await answer(chat, self.llm, system, output, self.role.memory_tokens, goes_on=True)
        chat.add({"role": "assistant", "content": json_text(reply) or "…"})
        return reply

    async def ask_person(self, kind: QuestionKind, text: str, args: dict[str, Any] | None = None) -> Answer:
        """Put a `Question` to a person, and return the answer. If nobody can answer now, the run pauses."""
        return await ask_person(kind, text, args=args)

    def note(self, kind: EventKind, /, **data: Any) -> None:
        """Write an event, such as `note("thought", text=...)`."""
        current_scope().note(kind, **data)

    def cut_short(self, reason: StopReason | str, **data: Any) -> None:
        """Report that the turn could not finish. `text=` says why."""
        scope = current_scope()
        self._state.cut = StopReason(reason)
        scope.note("cut_short", reason=self._state.cut.value, in_step=scope.in_step, **data)
