"""A ReAct turn's side of the conversation, in the native protocol or in text."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from rolecall.actions.action import FinalAnswer
from rolecall.actions.permissions import permissions_in, rules_for
from rolecall.actions.tool import Tool, wire_name
from rolecall.actions.toolset import NO_TOOLS
from rolecall.errors import ModelSlip, ToolsRejected
from rolecall.llm.asking import Output, output_for
from rolecall.llm.chat import Chat
from rolecall.llm.content import content_of, joined
from rolecall.llm.replies import Calls, Final, Reading, Retry, Toolbox, read_native, read_text, split_thinking
from rolecall.llm.text_stream import ReplyStream
from rolecall.model_types import ChatMessage, ModelResponse, ToolCall, assistant_message
from rolecall.roles.context import NO_BRIEFING
from rolecall.roles.modes.react.prompts import PROMPTS, Prompts
from rolecall.roles.modes.react.settings import ReActSettings
from rolecall.roles.modes.turn import Turn
from rolecall.runtime.scope import current_scope
from rolecall.runtime.screening import withholds_answer
from rolecall.text import clip, fill
from rolecall.values import Shown, json_text


class Dialogue:
    """Asks the model, reads its reply, and writes down what came of it."""

    def __init__(self, turn: Turn, mode: ReActSettings) -> None:
        self.turn, self.mode, self.prompts = turn, mode, PROMPTS[mode.language]
        self.toolset = NO_TOOLS
        self.briefing = turn.role.rc.turn_state.briefing if turn.role.rc.turn_state else NO_BRIEFING
        self.output = output_for(turn.output)
        # A type for this turn alone goes beside the question: a new system prompt would miss prefix caches.
        self._own_output = turn.output is turn.role.output
        self._asked = False
        self._stream = ReplyStream()  # of the latest reply
        self._system_prompt: tuple[object, str] = None, ""  # what it was made from, and the prompt

    @property
    def chat(self) -> Chat:
        return self.turn.conversation()

    @property
    def in_text(self) -> bool:
        return self.mode.protocol == "text" or self.chat.in_text

    @cached_property
    def _is_public(self) -> bool:
        """Only in a turn of the run's own target, and if no code of the role's can edit or address the answer."""
        scope, role = current_scope(), type(self.turn.role)
        is_own_code = (
            getattr(role, name).__module__ != "rolecall.roles.role" for name in ("_think", "_act", "_react")
        )
        return "/" not in scope.key and not scope.stage and not any(is_own_code)

    async def ask(self, *, offer_tools: bool = True) -> tuple[Reading, ModelResponse]:
        chat, in_text, output = self.chat, self.in_text, self.output
        if in_text and not self._asked and any(message["role"] == "tool" for message in chat.messages):
            self._rewrite_in_text()  # the conversation began under the native protocol
        if not chat.messages or chat.messages[-1]["role"] == "assistant":
            chat.tell(self.prompts.go_on)
        if output and not self._own_output and not self._asked:
            chat.remark(output.instructions(self.mode.language))
        self._asked = True
        offering = offer_tools and bool(self.toolset)
        only_json = not (offering or (in_text and self.toolset) or self.mode.style == "cot")
        labelled = (in_text and bool(self.toolset)) or self.mode.style == "cot"

        # The stream keeps `read`. If that held `self`, only a garbage collection could free the conversation.
        read_as = partial(_read, self.toolset.toolbox, self.mode.language, output)

        def read(response: ModelResponse) -> Reading:
            reading = read_as(response, labelled=labelled)
            if isinstance(reading, Retry) and not offering:  # a plain sentence will do
                return read_as(response, labelled=False)
            return reading

        schema = output.schema if output else None
        self._stream = ReplyStream(read, self.toolset.toolbox, labelled, schema, is_public=self._is_public)
        try:
            response = await chat.complete(
                None,
                await self._system(in_text),
                tools=self.toolset.specs if offering and not in_text else (),
                output_schema=output.server_schema if output and only_json else None,
                stop=(f"\n{self.prompts.observation.strip()}",) if offering and in_text else (),
                budget=self.turn.role.memory_tokens,
                in_prompt=self.toolset if offering and in_text else None,
                stream=self._stream,
            )
        except ModelSlip as slip:
            self._stream.withdraw()
            return Retry(str(slip)), ModelResponse()
        except ToolsRejected:
            if self.mode.protocol != "auto" or in_text:
                raise
            self.turn.note("note", text="The server rejects tool calls, so the text protocol is used.")
            chat.in_text = True
            self._rewrite_in_text()
            return await self.ask(offer_tools=offer_tools)
        reading = read(response)
        if reading.thought:
            self.turn.note("thought", text=reading.thought)
        return reading, response

    def _rewrite_in_text(self) -> None:
        self.chat.messages = [_in_text(message, self.prompts) for message in self.chat.messages]

    async def _system(self, in_text: bool) -> str:
        """Made again only when the role's `system_prompt` or tools have changed, so that prefix caches hit."""
        mode, prompts, toolset, given = self.mode, self.prompts, self.toolset, self.turn.role.system_prompt
        source = in_text, toolset, await self.turn.system_prompt() if callable(given) else given
        if source != self._system_prompt[0]:
            usual = (prompts.text if in_text and toolset else prompts.native).get(mode.style, "")
            template = usual if mode.prompt is None else mode.prompt
            examples = [mode.examples] if isinstance(mode.examples, str) else list(mode.examples)
            parts = (
                source[2] if callable(given) else await self.turn.system_prompt(),
                self.briefing.about_tools if toolset else "",
                template and fill(template, tools=toolset.listing, tool_names=", ".join(toolset.offered)),
                self.output.instructions(mode.language) if self.output and self._own_output else "",
                "\n\n".join([prompts.examples, *examples]) if examples else "",
            )
            self._system_prompt = source, "\n\n".join(filter(None, parts))
        return self._system_prompt[1]

    def ask_again(self, response: ModelResponse, reason: str) -> None:
        text = split_thinking(response.content)[1].strip()
        self.chat.ask_again(clip(text, 2000), reason, reason, response.echo)

    def reject_answer(self, response: ModelResponse, reason: str) -> None:
        self._stream.withdraw()
        self.ask_again(response, reason)

    def as_answer(self, reading: Final, response: ModelResponse) -> ChatMessage:
        label = self.prompts.final if self.in_text and self.toolset else ""
        return assistant_message(label + reading.text, echo=response.echo)

    def answer_in_call(self, reading: Calls, response: ModelResponse) -> FinalAnswer | None:
        """Take a reply that only calls the team's `finish` as an answer, if hooks are to see it before any event does.

        It stays a tool call if a permission has a say in it.
        """
        scope, tool, [call, *others] = current_scope(), self.briefing.answer_tool, reading.calls
        if others or not isinstance(tool, Tool) or not withholds_answer(scope, tool.name):
            return None
        is_offered = self.toolset.without(self.chat.withheld_tools).tools.get(call.name) is tool
        is_allowed = all(rule == "allow" for rule in rules_for(permissions_in(scope), tool.name))
        if not (is_offered and is_allowed and "answer" in call.args and callable(tool.ends_turn)):
            return None
        answer, start = json_text(call.args["answer"]), len(self.chat.messages)
        self.add_results(reading, response, [Shown(answer)], "")
        self.chat.count_as_replies(start)
        return FinalAnswer(answer=tool.ends_turn(answer))

    def add_results(self, reading: Calls, response: ModelResponse, results: list[Shown], remark: str) -> None:
        """A reply goes into the chat only together with its results, so no call is ever left unanswered."""
        chat, prompts = self.chat, self.prompts
        shown = [
            content_of(clip(text, self.mode.max_observation) or "(empty)", urls) for text, urls in results
        ]
        if remark:  # inside the last result, since some servers take no user message after one
            shown[-1] = joined([shown[-1], remark], "\n\n")
        if self.in_text:
            said = _written(reading.text, reading.calls, prompts) if response.tool_calls else reading.text
            chat.add(assistant_message(said))
            observations = (joined([prompts.observation, content]) for content in shown)
            chat.add({"role": "user", "content": joined(observations, "\n")})
            return
        names = self.toolset.wire_names
        calls: dict[str, ToolCall] = {}
        for index, call in enumerate(reading.calls):
            own_id = call.id if call.id and call.id not in calls else chat.new_call_id(index)
            calls[own_id] = ToolCall(
                names.get(call.name) or wire_name(call.name or "unknown"), call.args, own_id
            )
        chat.add(assistant_message(reading.text, list(calls.values()), response.echo))
        for own_id, content in zip(calls, shown, strict=True):
            chat.add({"role": "tool", "tool_call_id": own_id, "content": content})


def _written(text: str, calls: Sequence[ToolCall], prompts: Prompts) -> str:
    return "\n".join(
        filter(None, (text, *(prompts.action.format(c.name, c.raw or json_text(c.args)) for c in calls)))
    )


def _in_text(message: ChatMessage, prompts: Prompts) -> ChatMessage:
    """A native message as the text protocol would have had it."""
    if message["role"] == "tool":
        return {"role": "user", "content": joined([prompts.observation, message["content"]])}
    calls = [
        ToolCall(c["function"]["name"], raw=c["function"]["arguments"])
        for c in message.get("tool_calls") or ()
    ]
    return assistant_message(_written(message["content"], calls, prompts)) if calls else message


def _read(
    toolbox: Toolbox, language: str, output: Output | None, response: ModelResponse, *, labelled: bool
) -> Reading:
    if response.tool_calls or not labelled:
        return read_native(response, toolbox, language=language)
    reading = read_text(response.content, toolbox, finish_reason=response.finish_reason, language=language)
    if output and not isinstance(reading, Calls):
        # Asked for only JSON, a model may leave out the label, and the keys may look like labels.
        thought, text = split_thinking(response.content)
        if text.lstrip().startswith(("{", "[", "```")):
            with suppress(ValueError):
                output.read(text)
                reading = Final(thought, text.strip())
    return replace(reading, thought="\n".join(filter(None, (response.reasoning.strip(), reading.thought))))
