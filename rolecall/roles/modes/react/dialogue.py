"""A ReAct turn's side of the conversation, in the native protocol or in text."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from rolecall.actions.tool import wire_name
from rolecall.actions.toolset import Toolset
from rolecall.errors import ModelSlip, ToolsRejected
from rolecall.llm.asking import output_for
from rolecall.llm.calling import call_id
from rolecall.llm.chat import Chat
from rolecall.llm.replies import Calls, Final, Reading, Retry, read_native, read_text, split_thinking
from rolecall.messages import json_text
from rolecall.model_types import ChatMessage, ModelResponse, ToolCall, assistant_message
from rolecall.roles.modes.react.prompts import WORDS, Words
from rolecall.runtime.scope import current_scope
from rolecall.text import clip, fill

if TYPE_CHECKING:
    from rolecall.roles.modes.react.mode import ReAct
    from rolecall.roles.role import Role


class Dialogue:
    """Asks the model, reads its reply, and writes down what came of it."""

    def __init__(self, role: Role, mode: ReAct, toolset: Toolset) -> None:
        self.role, self.mode, self.toolset = role, mode, toolset
        self.words = WORDS[mode.language]
        self.output = output_for(role.rc._output)
        # A type for this turn alone goes beside the question: a new system prompt would miss prefix caches.
        self._own_output = role.rc._output is role.output
        self._asked = False
        self._systems: dict[bool, str] = {}

    @property
    def chat(self) -> Chat:
        return self.role.rc.memory._conversation(self.role.name)

    @property
    def in_text(self) -> bool:
        return self.mode.protocol == "text" or self.role.rc.memory._text_protocol

    async def ask(self, *, offer_tools: bool = True) -> tuple[Reading, ModelResponse]:
        chat, in_text, output = self.chat, self.in_text, self.output
        if not chat.messages or chat.messages[-1]["role"] == "assistant":
            chat.tell(self.words.go_on)
        if output and not self._own_output and not self._asked:
            chat.remark(output.instructions(self.mode.language))
        self._asked = True
        offering = offer_tools and bool(self.toolset)
        only_json = not (offering or (in_text and self.toolset) or self.mode.style == "cot")
        try:
            response = await chat.complete(
                None,
                self._system(in_text),
                tools=self.toolset.specs if offering and not in_text else (),
                output_schema=output.server_schema if output and only_json else None,
                stop=(f"\n{self.words.observation.strip()}",) if offering and in_text else (),
                budget=self.role.memory_tokens,
            )
        except ModelSlip as slip:
            return Retry(str(slip)), ModelResponse()
        except ToolsRejected:
            if self.mode.protocol != "auto" or in_text:
                raise
            current_scope().note("note", text="The server rejects tool calls, so the text protocol is used.")
            self.role.rc.memory._text_protocol = True
            chat.messages = [_in_text(message, self.words) for message in chat.messages]
            return await self.ask(offer_tools=offer_tools)
        reading = self._read(response, labelled=(in_text and bool(self.toolset)) or self.mode.style == "cot")
        if isinstance(reading, Retry) and not offering:  # a plain sentence will do
            reading = self._read(response, labelled=False)
        if reading.thought:
            current_scope().note("thought", text=reading.thought)
        return reading, response

    def _read(self, response: ModelResponse, *, labelled: bool) -> Reading:
        toolbox, language = self.toolset.toolbox, self.mode.language
        if response.tool_calls or not labelled:
            return read_native(response, toolbox, language=language)
        reading = read_text(
            response.content, toolbox, finish_reason=response.finish_reason, language=language
        )
        if self.output and not isinstance(reading, Calls):
            # Asked for only JSON, a model may leave out the label, and the keys may look like labels.
            thought, text = split_thinking(response.content)
            if text.lstrip().startswith(("{", "[", "```")):
                with suppress(ValueError):
                    self.output.read(text)
                    reading = Final(thought, text.strip())
        return replace(
            reading, thought="\n".join(filter(None, (response.reasoning.strip(), reading.thought)))
        )

    def _system(self, in_text: bool) -> str:
        if in_text not in self._systems:
            mode, words, toolset = self.mode, self.words, self.toolset
            usual = (words.text if in_text and toolset else words.native).get(mode.style, "")
            template = usual if mode.prompt is None else mode.prompt
            examples = [mode.examples] if isinstance(mode.examples, str) else list(mode.examples)
            parts = (
                self.role._persona(),
                template and fill(template, tools=toolset.listing, tool_names=", ".join(toolset.offered)),
                self.output.instructions(mode.language) if self.output and self._own_output else "",
                "\n\n".join([words.examples, *examples]) if examples else "",
            )
            self._systems[in_text] = "\n\n".join(filter(None, parts))
        return self._systems[in_text]

    def ask_again(self, response: ModelResponse, reason: str) -> None:
        current_scope().note("unreadable", reason=reason)
        if text := split_thinking(response.content)[1].strip():
            self.chat.add(assistant_message(clip(text, 2000), echo=response.echo))
        self.chat.tell(reason)

    def as_answer(self, reading: Final, response: ModelResponse) -> ChatMessage:
        label = self.words.final if self.in_text and self.toolset else ""
        return assistant_message(label + reading.text, echo=response.echo)

    def add_results(self, reading: Calls, response: ModelResponse, results: list[str], remark: str) -> None:
        """A reply goes into the chat only together with its results, so no call is ever left unanswered."""
        chat, words = self.chat, self.words
        shown = [clip(text, self.mode.max_observation) or "(empty)" for text in results]
        if remark:  # inside the last result, since some servers take no user message after one
            shown[-1] += f"\n\n{remark}"
        if self.in_text:
            said = _written(reading.text, reading.calls, words) if response.tool_calls else reading.text
            chat.add(assistant_message(said))
            chat.tell("\n".join(words.observation + text for text in shown))
            return
        scope, names = current_scope(), self.toolset.wire_names
        place = f"{scope.run.seed}{scope.key}.{len(chat.messages)}"
        calls: dict[str, ToolCall] = {}
        for index, call in enumerate(reading.calls):
            own_id = call.id if call.id and call.id not in calls else call_id(f"{place}.{index}")
            calls[own_id] = ToolCall(
                names.get(call.name) or wire_name(call.name or "unknown"), call.args, own_id
            )
        chat.add(assistant_message(reading.text, list(calls.values()), response.echo))
        for own_id, text in zip(calls, shown, strict=True):
            chat.add({"role": "tool", "tool_call_id": own_id, "content": text})


def _written(text: str, calls: Sequence[ToolCall], words: Words) -> str:
    return "\n".join(
        filter(None, (text, *(words.action.format(c.name, c.raw or json_text(c.args)) for c in calls)))
    )


def _in_text(message: ChatMessage, words: Words) -> ChatMessage:
    """A native message as the text protocol would have had it."""
    if message["role"] == "tool":
        return {"role": "user", "content": words.observation + message["content"]}
    calls = [
        ToolCall(c["function"]["name"], raw=c["function"]["arguments"]) for c in message.get("tool_calls", ())
    ]
    return assistant_message(_written(message["content"], calls, words)) if calls else message
