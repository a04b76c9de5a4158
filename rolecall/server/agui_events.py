"""A run's updates as AG-UI events."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ag_ui import core

from rolecall.server.schemas import Data
from rolecall.server.updates import Update
from rolecall.utils import json_line

Events = Iterator[core.BaseEvent]


class Translator:
    """The protocol takes text back only by a snapshot of all messages, so this keeps a copy of the client's."""

    def __init__(self, run_id: str, messages: Sequence[core.Message]) -> None:
        self._prefix, self._messages = f"{run_id}-", {message.id: message for message in messages}
        self._open: dict[str, list[str]] = {}  # the text so far of each message that is being written
        self._steps: dict[str, str] = {}  # the name of each step under way

    def of(self, update: Update) -> Events:
        data = update.data
        name = self._prefix + data.get("id", "")
        match update.type:
            case "text" if "restart" in data:
                yield from self._take_back(name)
            case "text":
                yield from self._text(name, data)
            case "message":
                yield from self._close(name)
            case "tool_call":
                yield from self._tool_call(name, data)
            case "tool_result":
                yield from self._tool_result(name, data)
            case "step_started":
                yield self._start_step(name, data["step"])
            case "step_finished" if name in self._steps:
                yield core.StepFinishedEvent(
                    step_name=self._steps.pop(name), metadata={"status": data["status"]}
                )
            case "handoff" | "wait" | "event":
                yield core.CustomEvent(name=update.type, value=json.loads(json_line(data)))

    def end(self) -> Events:
        """A run may not finish with anything open."""
        for name in list(self._open):
            yield from self._close(name)
        for step in self._steps.values():
            yield core.StepFinishedEvent(step_name=step)

    def _text(self, name: str, data: Data) -> Events:
        if name not in self._open:
            if name in self._messages:  # from a connection that broke
                yield from self._take_back(name)
            self._open[name], self._messages[name] = [], core.AssistantMessage(id=name, name=data["role"])
            yield core.TextMessageStartEvent(message_id=name, role="assistant", name=data["role"])
        self._open[name].append(data["text"])
        yield core.TextMessageContentEvent(message_id=name, delta=data["text"])

    def _close(self, name: str) -> Events:
        if name in self._open:
            self._messages[name] = self._as_it_stands(name)
            del self._open[name]
            yield core.TextMessageEndEvent(message_id=name)

    def _as_it_stands(self, name: str) -> core.Message:
        message = self._messages[name]
        return (
            message.model_copy(update={"content": "".join(self._open[name])})
            if name in self._open
            else message
        )

    def _take_back(self, name: str) -> Events:
        yield from self._close(name)
        if self._messages.pop(name, None):
            yield core.MessagesSnapshotEvent(messages=list(map(self._as_it_stands, self._messages)))

    def _tool_call(self, name: str, data: Data) -> Events:
        if name in self._messages:
            return
        call = core.FunctionCall(name=data["name"], arguments=json_line(data.get("args", {})))
        self._messages[name] = core.AssistantMessage(
            id=name, tool_calls=[core.ToolCall(id=name, function=call)]
        )
        yield core.ToolCallStartEvent(tool_call_id=name, tool_call_name=call.name, parent_message_id=name)
        yield core.ToolCallArgsEvent(tool_call_id=name, delta=call.arguments)
        yield core.ToolCallEndEvent(tool_call_id=name)

    def _tool_result(self, call: str, data: Data) -> Events:
        name, text = f"{call}-result", data.get("text", "failed" if data["failed"] else "done")
        if name not in self._messages:
            self._messages[name] = core.ToolMessage(id=name, tool_call_id=call, content=text)
            yield core.ToolCallResultEvent(message_id=name, tool_call_id=call, content=text, role="tool")

    def _start_step(self, name: str, step: str) -> core.BaseEvent:
        """Two steps under way may not have the same name."""
        self._steps[name] = f"{step} ({name[-4:]})" if step in self._steps.values() else step
        return core.StepStartedEvent(step_name=self._steps[name])
