"""ReAct: the model chooses each step, from the role's tools and Actions."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from rolecall.actions.action import Action, FinalAnswer
from rolecall.actions.calls import call_tools
from rolecall.actions.toolset import NO_TOOLS
from rolecall.errors import ConfigError, OutputError
from rolecall.limits import StopReason
from rolecall.llm.asking import OUTPUT_TRIES
from rolecall.llm.calling import text_of
from rolecall.llm.replies import Calls, Final, Retry
from rolecall.messages import Message, json_text, to_message
from rolecall.model_types import ChatMessage, ModelResponse, ToolCall
from rolecall.roles.modes.base import Deferred, Means, Thinker
from rolecall.roles.modes.react.dialogue import Dialogue
from rolecall.roles.modes.react.prompts import WORDS
from rolecall.runtime.scope import current_scope

if TYPE_CHECKING:
    from rolecall.roles.role import Role

_UNREADABLE_IN_A_ROW = 4


@dataclass(frozen=True)
class ReAct:
    """How a role reasons with its model.

    `protocol="auto"` uses native tool calls, and text if the server rejects them. `prompt` replaces the
    instructions, and may hold `{tools}` and `{tool_names}`. `style` picks a baseline. A tool's result
    is cut to `max_observation` characters in the prompt, and kept whole in the journal.
    """

    protocol: Literal["auto", "native", "text"] = "auto"
    language: Literal["en", "zh"] = "en"
    prompt: str | None = None
    examples: str | Sequence[str] = ()
    style: Literal["react", "direct", "cot", "act_only"] = "react"
    max_observation: int = 20_000

    def __post_init__(self) -> None:
        choices = {
            "protocol": ("auto", "native", "text"),
            "language": tuple(WORDS),
            "style": ("react", "direct", "cot", "act_only"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ConfigError(
                    f"ReAct's {name} is one of {', '.join(allowed)}, not {getattr(self, name)!r}."
                )
        if self.max_observation < 1:
            raise ConfigError("ReAct's max_observation is a number of characters, at least 1.")

    def _thinker(self, role: Role) -> Thinker:
        if len(role.actions) == 1 and self.style == "react" and not role._has_tools():
            return Thinker(role)
        return Reasoner(role, self)


class CallTools(Means):
    """The tool calls of one reply."""

    calls: Any
    toolset: Any
    outcomes: Any = None

    async def run(self, *args: Any, **kwargs: Any) -> str:
        self.outcomes = await call_tools(self.toolset, self.calls)
        return "\n".join(outcome.text for outcome in self.outcomes)


class Repeats:
    """Counts how often a call has given the same result since anything new was learned."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str, str]] = set()
        self._counts: Counter[tuple[str, str, str]] = Counter()

    def count(self, calls: Sequence[ToolCall], results: list[str]) -> int:
        pairs = {
            (call.name, json_text(dict(sorted(call.args.items()))), result)
            for call, result in zip(calls, results, strict=True)
        }
        if not pairs <= self._seen:
            self._seen |= pairs
            self._counts.clear()
        self._counts.update(pairs)
        return max(self._counts[pair] for pair in pairs)


class Reasoner(Thinker):
    """One ReAct turn."""

    def __init__(self, role: Role, mode: ReAct) -> None:
        super().__init__(role)
        self.mode = mode
        self.started = self.circling = False
        self.steps = self.unreadable = self.invalid = 0
        self.queue: deque[tuple[Action, list[int]]] = deque()
        self.doing: list[int] = []  # the places in the reply of the calls that the todo makes
        self.final: tuple[str, ChatMessage] | None = None  # the answer, and the reply that gave it

    @cached_property
    def dialogue(self) -> Dialogue:
        return Dialogue(self.role, self.mode, self.toolset)

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats()

    async def next(self) -> Action | None:
        role = self.role
        if role.is_human and not role.actions:
            return Deferred(answer=role._ask_the_person)
        if not self.started:
            uses_tools = self.mode.style in ("react", "act_only")
            self.toolset = await role._toolset(with_actions=True) if uses_tools else NO_TOOLS
            self.started = True
            if not self.toolset:
                return Deferred(answer=self._answer)
        elif self.doing:  # an overridden `_think` asks again, and so has turned the last todo down
            self._gathered(["Not done."] * len(self.doing))
        return await self._decide()

    async def _answer(self) -> Any:
        todo = await self._decide()
        return todo and await todo.run()

    async def _decide(self) -> Action | None:
        await self.role._recall()
        while not self.queue:
            if self.circling:
                return None
            if self.steps >= self._max_steps():
                return await self._wrap_up()
            self.steps += 1
            reading, response = await self.dialogue.ask()
            self.unreadable = self.unreadable + 1 if isinstance(reading, Retry) else 0
            match reading:
                case Calls():
                    self._line_up(reading, response)
                case Final():
                    if answer := self._accept(reading, response):
                        return answer
                case Retry(reason):
                    self.dialogue.ask_again(response, reason)
                    if self.unreadable >= _UNREADABLE_IN_A_ROW:
                        self._give_up(f"{self.unreadable} unreadable replies in a row")
        todo, self.doing = self.queue.popleft()
        return todo

    def _max_steps(self) -> float:
        """A turn that a limit has already cut short stays so when the run is resumed with a higher one."""
        scope = current_scope()
        recorded = scope.tape and scope.tape.note(scope.peek_key("cut_short"))
        return (recorded and recorded.data.get("limit")) or scope.limits.max_steps or float("inf")

    def _give_up(self, text: str) -> None:
        self.circling = True
        self.cut_short(StopReason.repetition, text=text)

    def _accept(self, reading: Final, response: ModelResponse) -> FinalAnswer | None:
        answer: Any = reading.text
        if output := self.dialogue.output:
            try:
                answer = to_message(output.read(reading.text))
            except ValueError as error:
                self.invalid += 1
                if self.invalid >= OUTPUT_TRIES:
                    problem = f"No valid {output.name} in {self.invalid} replies. The last: {error}"
                    raise OutputError(problem) from None
                self.dialogue.ask_again(response, output.again(error, self.mode.language))
                return None
        content = answer.content if isinstance(answer, Message) else answer
        self.final = content, self.dialogue.as_answer(reading, response)
        return FinalAnswer(answer=answer)

    def _line_up(self, reading: Calls, response: ModelResponse) -> None:
        """The tools run together, and then each plain Action is a todo of its own."""
        toolset, calls = self.toolset, reading.calls
        self.reply = reading, response
        self.results: dict[int, str] = {}
        plain = toolset.offered.keys() - toolset.tools.keys()
        if tools := [index for index, call in enumerate(calls) if call.name not in plain]:
            self.queue.append((CallTools(calls=[calls[index] for index in tools], toolset=toolset), tools))
        self.queue += [(toolset.offered[c.name], [i]) for i, c in enumerate(calls) if c.name in plain]

    def acted(self, todo: Action, message: Message | None) -> None:
        text, role = message.content if message else "", self.role
        if isinstance(todo, FinalAnswer):
            if self.final and self.final[0] == text:
                role.rc.memory._conversation(role.name, without=message).add(self.final[1])
            return
        self._taken += not isinstance(todo, Means)
        if not self.doing or self._taken >= self.acts:  # the turn's last Action stays what the role said
            return
        texts = [outcome.text for outcome in todo.outcomes or ()] if isinstance(todo, CallTools) else []
        # An overridden `_act` may have changed the results, or given its own in their place.
        if not texts or (message is not None and text != "\n".join(texts)):
            texts = [text] * len(self.doing)
        role.rc.memory._conversation(role.name, without=message)
        self._gathered(texts)

    def _gathered(self, texts: list[str]) -> None:
        """Take the results of the calls in hand. After a reply's last, show them all to the model."""
        self.results.update(zip(self.doing, texts, strict=False))
        self.doing = []
        if self.queue:
            return
        (reading, response), words = self.reply, self.dialogue.words
        results = [self.results.get(index, "") for index in range(len(reading.calls))]
        count, limit = self.repeats.count(reading.calls, results), current_scope().limits.max_repeats
        warn_at = max(2, limit - 1) if limit else float("inf")
        remark = words.repeated if count >= warn_at else ""
        if self.steps >= self._max_steps() and count <= warn_at:
            remark = words.wrap_up
        self.dialogue.add_results(reading, response, results, remark)
        if count > warn_at:
            self._give_up(f"{reading.calls[0].name} gave the same result {count} times")

    async def _wrap_up(self) -> FinalAnswer | None:
        self.cut_short(StopReason.max_steps, limit=self.steps)
        chat, plea = self.dialogue.chat, self.dialogue.words.wrap_up
        if not text_of(chat.messages[-1]).endswith(plea):
            chat.tell(plea)
        reading, response = await self.dialogue.ask(offer_tools=False)
        self.invalid = 0
        return self._accept(reading, response) if isinstance(reading, Final) else None
