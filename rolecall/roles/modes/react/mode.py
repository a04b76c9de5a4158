"""ReAct: the model chooses each step, from the role's tools and Actions."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rolecall.actions.action import Action, FinalAnswer
from rolecall.limits import StopReason
from rolecall.llm.asking import TRIES, answer
from rolecall.llm.content import text_of
from rolecall.llm.replies import Calls, Final, Retry
from rolecall.llm.text_stream import stream_answer
from rolecall.messages import Message, to_message
from rolecall.model_types import ChatMessage, ModelResponse
from rolecall.roles.fields import has_tools, may_have_tools
from rolecall.roles.modes.by_order import BoundedPolicy, OnlyAction
from rolecall.roles.modes.policy import InternalAction, LazyAnswer, Policy
from rolecall.roles.modes.react.dialogue import Dialogue
from rolecall.roles.modes.react.results import CallTools, Repeats, split_like
from rolecall.roles.modes.react.settings import ReActSettings
from rolecall.roles.modes.turn import Turn
from rolecall.roles.transfer_tools import HANDOFF
from rolecall.runtime.scope import current_scope
from rolecall.values import Shown, json_text, shown

_UNREADABLE_IN_A_ROW = 4


@dataclass(frozen=True)
class ReAct(ReActSettings):
    """The default mode: the model reasons, calls tools and reads their results until it has an answer.

    `protocol="auto"` uses native tool calls, and text if the server rejects them. `prompt` replaces the
    instructions, and may hold `{tools}` and `{tool_names}`. `examples` are added to the system prompt. `style`
    may be "direct", "cot" or "act_only", which are simpler modes to compare with. A tool's result is cut to
    `max_observation` characters in the prompt, and kept whole in the journal.
    """

    def policy(self, turn: Turn) -> Policy:
        if len(turn.role.actions) == 1 and self.style == "react" and not has_tools(turn.role):
            return OnlyAction(turn)  # there is nothing to choose, so no model is asked
        return ReActPolicy(turn, self)


class ReActPolicy(BoundedPolicy):
    """Asks the model, hands out the calls in its reply as todos, and shows it their results."""

    def __init__(self, turn: Turn, mode: ReAct) -> None:
        super().__init__(turn)
        self.mode = mode
        self.started = self.gave_up = False
        self.steps = self.unreadable = self.invalid = self.actions_run = 0
        # Each todo comes with the positions, in the model's reply, of the calls that it makes.
        self.queue: list[tuple[Action, list[int]]] = []
        self.in_hand: list[int] = []  # those of the current todo
        self.todo: Action | None = None
        self.final: tuple[str, ChatMessage] | None = None  # the answer, and the reply that gave it
        self.last_word: FinalAnswer | None = None  # the answer of a tool that ends the turn

    @cached_property
    def dialogue(self) -> Dialogue:
        return Dialogue(self.turn, self.mode)

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats()

    @property
    def uses_tools(self) -> bool:
        return self.mode.style in ("react", "act_only")

    async def next(self) -> Action | None:
        role = self.turn.role
        if role.is_human and not role.actions:
            return LazyAnswer(work=self._persons_answer)
        if not self.started:
            self.started = True
            if not (self.uses_tools and may_have_tools(role) and await self._has_own_tools()):
                return LazyAnswer(work=self._models_answer)
        elif self.in_hand:  # an overridden `_think` asks again, and so has turned the last todo down
            self._take_results([Shown("Not done.")] * len(self.in_hand))
        return await self._decide()

    async def _has_own_tools(self) -> bool:
        """Tools that only come with the turn are no reason to ask a model for a role that has its own `_act`."""
        offered = (await self.turn.tools(with_actions=True)).offered.values()
        return any(all(action is not tool for tool in self.dialogue.briefing.tools) for action in offered)

    async def _persons_answer(self) -> Any:
        chat = self.turn.conversation()
        if not chat.messages or chat.messages[-1]["role"] != "user":
            chat.tell("…")
        reply = await answer(chat, None, "", self.turn.output)
        return None if reply == "" else reply

    async def _models_answer(self) -> Any:
        while isinstance(todo := await self._decide(), CallTools):
            await todo.run()
            self._take_results(self._results_in_hand(todo, None))
        return todo and await todo.run()

    async def _decide(self) -> Action | None:
        await self.turn.recall()
        while True:
            if self.last_word:
                return self.last_word
            if self.turn.team_has_finished():
                self.stopped()
                self.queue.clear()
                return FinalAnswer()
            if self.queue:
                self.todo, self.in_hand = self.queue.pop(0)
                return self.todo
            if self.gave_up:
                return None
            if self.uses_tools:
                self.dialogue.toolset = await self.turn.tools(with_actions=True)
            if self.turn.is_out_of_steps(self.steps):
                return await self._wrap_up()
            self.steps += 1
            await self.turn.read_follow_ups()
            reading, response = await self.dialogue.ask()
            self.unreadable = self.unreadable + 1 if isinstance(reading, Retry) else 0
            match reading:
                case Calls():
                    self.last_word = self.dialogue.answer_in_call(reading, response)
                    if not self.last_word:
                        self._queue_calls(reading, response)
                case Final():
                    if final := self._accept(reading, response):
                        return final
                case Retry(reason):
                    self.dialogue.ask_again(response, reason)
                    if self.unreadable >= _UNREADABLE_IN_A_ROW:
                        self._give_up(f"{self.unreadable} unreadable replies in a row")

    def _give_up(self, text: str) -> None:
        self.gave_up = True
        self.turn.cut_short(StopReason.repetition, text=text)

    def _accept(self, reading: Final, response: ModelResponse) -> FinalAnswer | None:
        """An answer of the wrong type is asked for again as a further step, in which tools may be called."""
        final: Any = reading.text
        if output := self.dialogue.output:
            try:
                final = to_message(output.read(reading.text))
            except ValueError as error:
                self.invalid += 1
                if self.invalid >= TRIES:
                    raise output.failure(error) from None
                self.dialogue.reject_answer(response, output.again(error, self.mode.language))
                return None
        content = final.content if isinstance(final, Message) else final
        self.final = content, self.dialogue.as_answer(reading, response)
        return FinalAnswer(answer=final)

    def _queue_calls(self, reading: Calls, response: ModelResponse) -> None:
        """The tools run together, and then each plain Action is a todo of its own."""
        toolset, calls = self.dialogue.toolset.without(self.dialogue.chat.withheld_tools), reading.calls
        self.reply = reading, response
        self.results: dict[int, Shown] = {}
        plain = toolset.offered.keys() - toolset.tools.keys()
        if tools := [index for index, call in enumerate(calls) if call.name not in plain]:
            self.queue.append((CallTools(calls=[calls[index] for index in tools], toolset=toolset), tools))
        self.queue += [(toolset.offered[c.name], [i]) for i, c in enumerate(calls) if c.name in plain]

    def stopped(self) -> None:
        """Show the model the calls of its last reply that did finish, or it would make them again."""
        if not (self.in_hand or self.queue):
            return
        if self.in_hand and isinstance(self.todo, CallTools):
            self.results |= {
                self.in_hand[index]: result.shown for index, result in self.todo.finished.items()
            }
        if self.results:
            (reading, response), unfinished = self.reply, self.dialogue.prompts.unfinished
            results = [self.results.get(index, Shown(unfinished)) for index in range(len(reading.calls))]
            self.dialogue.add_results(reading, response, results, "")

    def acted(self, todo: Action, message: Message | None) -> None:
        if isinstance(todo, FinalAnswer):
            if self.final and self.final[0] == (message.content if message else ""):
                self.turn.conversation(without=message).add(self.final[1])
            elif self.last_word:  # the conversation has it already, as a call and its result
                self.turn.conversation(without=message)
            return
        self.actions_run += not isinstance(todo, InternalAction)
        # The result of the turn's last Action is its answer, and so is not shown as an observation.
        if self.in_hand and self.may_act(self.actions_run):
            self.turn.conversation(without=message)
            self._take_results(self._results_in_hand(todo, message))

    def _results_in_hand(self, todo: Action, message: Message | None) -> list[Shown]:
        """The result of each call in hand. An overridden `_act` may have edited their texts, or given its own."""
        results = [result.shown for result in todo.outcomes or ()] if isinstance(todo, CallTools) else []
        if not results:
            return [shown(message or "")] * len(self.in_hand)
        texts = [result.text for result in results]
        if message is None or message.content == "\n".join(texts):
            return results
        merged = self.dialogue.prompts.merged if message.content else ""
        edited = zip(split_like(message.content, texts), results, strict=True)
        return [result._replace(text=text) if text else Shown(merged) for text, result in edited]

    def _take_results(self, in_hand: list[Shown]) -> None:
        """Take the results of the calls in hand. After a reply's last, show them all to the model."""
        self.results.update(zip(self.in_hand, in_hand, strict=False))
        self._end_if_called_for()
        self.in_hand = []
        if self.queue:
            return
        (reading, response), prompts = self.reply, self.dialogue.prompts
        results = [self.results.get(index, Shown("")) for index in range(len(reading.calls))]
        if self.last_word:
            return self.dialogue.add_results(reading, response, results, "")
        count, limit = self.repeats.count(reading.calls, results), self.turn.limits.max_repeats
        warn_at = max(2, limit - 1) if limit else math.inf
        remark = prompts.repeated if count >= warn_at else ""
        if self.turn.is_out_of_steps(self.steps) and count <= warn_at:
            remark = prompts.wrap_up
        self.dialogue.add_results(reading, response, results, remark)
        if count > warn_at:
            self._give_up(f"{reading.calls[0].name} gave the same result {count} times")

    def _end_if_called_for(self) -> None:
        """The first call that succeeds, of a tool with `ends_turn`, gives the turn's answer."""
        todo, too_late = self.todo, Shown(self.dialogue.prompts.too_late)
        if not isinstance(todo, CallTools):
            return
        for index, call, result in zip(self.in_hand, todo.calls, todo.outcomes or (), strict=False):
            if result.error or not (ending := todo.toolset.tools[call.name].ends_turn):
                continue
            if self.last_word is None:
                said = ending(result.value) if callable(ending) else result.value
                self.last_word = FinalAnswer(answer=said)
                if said is not None and getattr(said, "cause_by", None) != HANDOFF:
                    stream_answer(current_scope(), json_text(said))
            elif any(todo.toolset.tools[call.name] is tool for tool in self.dialogue.briefing.tools):
                self.results[index] = too_late
        while self.last_word and self.queue:
            self.results |= dict.fromkeys(self.queue.pop()[1], too_late)

    async def _wrap_up(self) -> FinalAnswer | None:
        self.turn.cut_short(StopReason.max_steps, limit=self.steps)
        chat, request = self.dialogue.chat, self.dialogue.prompts.wrap_up
        if not text_of(chat.messages[-1]).endswith(request):
            chat.tell(request)
        reading, response = await self.dialogue.ask(offer_tools=False)
        self.invalid = 0
        return self._accept(reading, response) if isinstance(reading, Final) else None
