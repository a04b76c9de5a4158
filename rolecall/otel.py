"""A run's events as OpenTelemetry spans, under the GenAI semantic conventions."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from rolecall import __version__
from rolecall.errors import MissingExtra
from rolecall.journal.events import ATTEMPT_KINDS, Event, is_under, places_around, prompt_of
from rolecall.redaction import Secrets
from rolecall.runtime.scope import run_of_event
from rolecall.values import json_text

try:
    from opentelemetry import trace
except ImportError:
    raise MissingExtra("rolecall.otel", "otel") from None

__all__ = ["Spans"]

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_STARTS = {"turn_started": "turn", "step_started": "step", "model_call": "model", "tool_call": "tool"}
_ENDS = {"turn_finished": "turn", "step_finished": "step", "model_result": "model", "tool_result": "tool"}
_SPAN_EVENTS = ("unreadable", "cut_short", "timed_out", "question", "answer", *ATTEMPT_KINDS)
_REPLY_PARTS = (("reasoning", "reasoning"), ("content", "text"))
_Attributes = dict[str, Any]

# Events carry no run id. A context variable set at a run's first event is inherited by all of its tasks.
_traces: ContextVar[tuple[_Trace, ...]] = ContextVar("rolecall_traces", default=())


class Spans:
    """A listener for `on_event` that makes spans for the run, its turns, steps, model calls and tool calls.

    The run's span is a child of the caller's current one. One instance serves any number of runs, at once
    too. Prompts, replies, arguments, results and error messages are left out unless `content` is true;
    None leaves that to OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT. `provider` is the value of
    `gen_ai.provider.name`, which is otherwise "anthropic" or "openai", by the API that answered.
    """

    wants_text = False
    """It does not need replies piece by piece, so it does not make a model stream."""

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        *,
        content: bool | None = None,
        provider: str | None = None,
    ) -> None:
        asked = os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
        self._content, self._provider = asked if content is None else content, provider
        self._tracer = trace.get_tracer("rolecall", __version__, tracer_provider)

    def __call__(self, event: Event) -> None:
        live = tuple(each for each in _traces.get() if not each.over)
        own = next((each for each in reversed(live) if each.owner is self), None)
        if own is None or event.kind in ("run_started", "run_resumed"):
            own = _Trace(self)
            _traces.set((*live, own))
        own.take(event)


class _Trace:
    """The open spans of one run, by key. The run's own has the key ""."""

    def __init__(self, owner: Spans) -> None:
        self.owner, self.run_id = owner, ""
        self.over = self.resumed = False
        self.open: dict[str, trace.Span] = {}
        self.requests: dict[str, list[dict[str, Any]]] = {}
        self.history: Sequence[Event] = []
        self.begun: dict[str, Event] = {}
        # By turn: the tool calls of its last reply that have not started.
        self.calls: dict[str, list[dict[str, Any]]] = {}
        self.scrub = Secrets().scrub

    def take(self, event: Event) -> None:
        kind = event.kind
        self._load_resumed_run()
        if kind in ("run_started", "run_resumed"):
            self._start_run(event)
        elif kind == "run_finished":
            self._end_run(event)
        elif kind in _STARTS:
            self._start(event)
        elif kind in _ENDS:
            self._end(event)
        elif kind == "error" and (key := self._parent_key(event)):
            self._fail(self.open[key], "_OTHER", event.text)
        elif kind in _SPAN_EVENTS and (span := self.open.get(self._parent_key(event))):
            reason = {"rolecall.reason": event.reason} if kind == "cut_short" else {}
            span.add_event(f"rolecall.{kind}", reason, _nanoseconds(event))

    def _open(self, key: str, parent: str, event: Event, name: str, attributes: _Attributes) -> None:
        facts = {"gen_ai.conversation.id": self.run_id, "rolecall.key": key, **attributes}
        self.open[key] = self.owner._tracer.start_span(
            _encodable(name),
            trace.set_span_in_context(self.open[parent]) if parent in self.open else None,
            trace.SpanKind.CLIENT
            if attributes.get("gen_ai.operation.name") == "chat"
            else trace.SpanKind.INTERNAL,
            _without_empty(facts),
            start_time=_nanoseconds(event),
        )

    def _start_run(self, event: Event) -> None:
        self.run_id, name = event.data.get("run_id", ""), event.data.get("target", {}).get("name", "")
        self.resumed = event.kind == "run_resumed"
        attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": name,
            "gen_ai.agent.name": name,
            "rolecall.resumed": self.resumed or None,
            "rolecall.forked_from": event.data.get("forked_from"),
        }
        self._open("", "", event, f"invoke_workflow {name}".strip(), attributes)

    def _end_run(self, event: Event) -> None:
        if root := self.open.get(""):
            root.set_attribute("rolecall.stop", event.stop)
            if event.stop == "error":
                self._fail(root, "_OTHER", event.data.get("error", ""))
        self._close("", event)
        self.over = True
        self.requests, self.history, self.begun, self.calls = {}, [], {}, {}

    def _load_resumed_run(self) -> None:
        """A resumed run does not start its open turns and steps again, so look up where they began."""
        run = run_of_event()
        if run is None or run.id != self.run_id or not run.codec:
            return
        self.scrub = run.codec.scrub
        if self.resumed:
            self.resumed, self.history = False, run.log.events
            self.begun = {event.key: event for event in self.history if event.kind in _STARTS}
            for event in self.history:
                self._follow_calls(event)
            name = self.history[0].target["name"]
            self.open[""].update_name(_encodable(f"invoke_workflow {name}"))
            self.open[""].set_attributes(
                _without_empty({"gen_ai.workflow.name": name, "gen_ai.agent.name": name})
            )

    def _parent_key(self, event: Event) -> str:
        """The key of the innermost span that holds an event, which is opened if it began before a resume."""
        found = ""
        for outer in places_around(event.key):
            if outer not in self.open and (start := self.begun.pop(outer, None)):
                name, attributes = self._describe_span(_STARTS[start.kind], start)
                self._open(outer, found, event, name, attributes | {"rolecall.resumed": True})
            found = outer if outer in self.open else found
        return found

    def _describe_span(self, what: str, event: Event) -> tuple[str, _Attributes]:
        """A span's name and attributes, from the event that starts or ends it."""
        data = event.data
        if what == "step":
            facts = {f"rolecall.{name}": data.get(name) for name in ("graph", "step", "attempt", "status")}
            return f"step {event.step}", facts
        operation, subject, facts = {
            "turn": ("invoke_agent", event.role, {"rolecall.round": data.get("round")}),
            "tool": (
                "execute_tool",
                data.get("name"),
                {"gen_ai.tool.name": data.get("name"), "gen_ai.tool.type": "function"},
            ),
            "model": (
                "chat",
                data.get("model"),
                {"gen_ai.provider.name": self.owner._provider or _provider_of(event), **_model_facts(event)},
            ),
        }[what]
        facts |= {"gen_ai.operation.name": operation, "gen_ai.agent.name": event.role}
        if self.owner._content:
            facts |= {name: self.scrub(json_text(value)) for name, value in self._content(event)}
        return f"{operation} {subject or ''}".strip(), facts

    def _start(self, event: Event) -> None:
        name, attributes = self._describe_span(_STARTS[event.kind], event)
        attributes["gen_ai.tool.call.id"] = self._follow_calls(event)
        self._open(event.key, self._parent_key(event), event, name, attributes)

    def _follow_calls(self, event: Event) -> str | None:
        """For a tool call, the id that the model gave it. Only the model's reply has that id."""
        if event.kind not in ("model_result", "tool_call"):
            return None
        around = [key for key in places_around(event.key) if key in self.open or key in self.begun]
        turn = next((key for key in reversed(around) if key != event.key), "")
        if event.kind == "model_result":
            # A reply without calls may be a hook's or a summary, while the turn's calls are still to start.
            self.calls[turn] = list(event.data.get("tool_calls") or self.calls.get(turn, []))
            return None
        named = [call for call in self.calls.get(turn, ()) if call["name"] == event.name]
        exact = [call for call in named or self.calls.get(turn, []) if call["args"] == event.args]
        for call in exact or named:  # a hook may have edited the arguments
            self.calls[turn].remove(call)
            return str(call["id"])
        return None

    def _end(self, event: Event) -> None:
        data, (name, attributes) = event.data, self._describe_span(_ENDS[event.kind], event)
        if event.key not in self.open:  # a skipped step, or what began before a resume
            self._open(event.key, self._parent_key(event), event, name, attributes)
        self._follow_calls(event)
        self.calls.pop(event.key, None)
        span = self.open[event.key]
        span.update_name(_encodable(name))
        span.set_attributes(_without_empty(attributes))
        if data.get("unfinished"):
            span.set_attribute("rolecall.unfinished", True)
        elif data.get("error") or data.get("status") == "failed":
            raised = data.get("raised", "_OTHER").removeprefix("builtins:").replace(":", ".")
            self._fail(span, raised, data.get("error") or data["text"])
        self._close(event.key, event)

    def _close(self, key: str, event: Event) -> None:
        """End a span, after those inside it that a pause, a time limit or a cancellation has left open."""
        for inner in [other for other in reversed(self.open) if other != key and is_under(other, key)]:
            self.open[inner].set_attribute("rolecall.unfinished", True)
            self.open.pop(inner).end(_nanoseconds(event))
        if span := self.open.pop(key, None):
            span.end(_nanoseconds(event))

    def _fail(self, span: trace.Span, kind: str, text: str) -> None:
        span.set_attribute("error.type", kind)
        span.set_status(trace.StatusCode.ERROR, _encodable(self.scrub(text)) if self.owner._content else None)

    def _content(self, event: Event) -> Iterator[tuple[str, Any]]:
        data = event.data
        if event.kind == "tool_call":
            yield "gen_ai.tool.call.arguments", event.args
        elif event.kind == "tool_result" and "value" in data:
            yield "gen_ai.tool.call.result", data.get("text", event.value)
        elif event.kind == "model_call":
            if event.data.get("base") in self.requests:
                messages = self.requests.pop(event.base)[: event.keep] + event.messages
            else:
                messages = prompt_of(self.history, event)["messages"]
            self.requests[event.key] = messages
            yield "gen_ai.input.messages", [_message(message) for message in messages]
        elif event.kind == "model_result" and "content" in data:
            parts = [{"type": kind, "content": data[name]} for name, kind in _REPLY_PARTS if data.get(name)]
            parts += [
                _call(call["id"], call["name"], call.get("raw", call["args"]))
                for call in data.get("tool_calls", ())
            ]
            yield (
                "gen_ai.output.messages",
                [{"role": "assistant", "parts": parts, "finish_reason": event.finish_reason}],
            )


def _provider_of(event: Event) -> str:
    return "anthropic" if event.data.get("provider") == "anthropic" else "openai"


def _model_facts(event: Event) -> _Attributes:
    data = event.data
    if event.kind == "model_call":
        return {
            "gen_ai.request.model": data.get("model"),
            "gen_ai.output.type": "json" if "output_schema" in data else None,
        }
    return {
        "gen_ai.response.model": data.get("model"),
        "gen_ai.response.finish_reasons": [event.finish_reason] if data.get("finish_reason") else None,
        "gen_ai.usage.input_tokens": data.get("input_tokens"),
        "gen_ai.usage.output_tokens": data.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": data.get("cache_read_tokens"),
        "gen_ai.usage.cache_creation.input_tokens": data.get("cache_write_tokens"),
        "rolecall.usage.estimated": data.get("estimated"),
        "rolecall.usage.cost": data.get("cost"),
    }


def _message(message: dict[str, Any]) -> dict[str, Any]:
    """An OpenAI-shaped message in the conventions' shape. The bytes of pictures and PDFs are left out."""
    content = message.get("content") or []
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": content or ""}]
    else:
        pieces = [{"text": content}] if isinstance(content, str) else content
        parts = [{"type": "text", "content": _text_of(piece)} for piece in pieces]
    for call in message.get("tool_calls") or ():
        arguments = call["function"]["arguments"]
        with suppress(ValueError):  # a hook or a hosted program may have given any text
            arguments = json.loads(arguments)
        parts.append(_call(call["id"], call["function"]["name"], arguments))
    return {"role": message["role"], "parts": parts}


def _text_of(piece: dict[str, Any]) -> Any:
    return piece.get("text", "[file]" if "file" in piece else "[image]")


def _call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def _without_empty(attributes: _Attributes) -> _Attributes:
    present = ((name, value) for name, value in attributes.items() if value is not None and value != "")
    return {name: _encodable(value) if isinstance(value, str) else value for name, value in present}


def _encodable(text: str) -> str:
    """One lone surrogate would make the exporter drop a whole batch."""
    return text.encode(errors="replace").decode()


def _nanoseconds(event: Event) -> int:
    return int(event.time * 1e9)
