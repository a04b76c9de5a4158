"""A model call: through the hooks, then through the gate."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Protocol

from rolecall.errors import ConfigError
from rolecall.journal.events import Data, EventKind
from rolecall.llm.client.sent import recording_sent
from rolecall.llm.content import text_of
from rolecall.llm.prompt_log import PromptLog
from rolecall.llm.run_models import attach, model_for, name_of_model
from rolecall.llm.spending import Spending
from rolecall.llm.text_stream import ReplyStream
from rolecall.model_types import Model, ModelRequest, ModelResponse, ToolCall
from rolecall.questions import Reply
from rolecall.runtime.asking import ask_person
from rolecall.runtime.gate import Effect, pass_gate
from rolecall.runtime.hook_calls import HookCall, block, hook_call
from rolecall.runtime.scope import Scope, current_scope, scope_if_any
from rolecall.text import estimate_tokens, short_hash
from rolecall.values import json_text

_HOOKS_PROMPT = {"role": "user", "content": "(The prompt of a hook's own call is not stored.)"}
_IF_ANY = ("cache_read_tokens", "cache_write_tokens", "provider")  # fields of a reply that events may lack


class ToolsInPrompt(Protocol):
    """Tools that a system prompt describes in words. Hooks see them in `request.tools` all the same."""

    @property
    def specs(self) -> Sequence[dict[str, Any]]: ...

    def leave_out(self, names: Collection[str], prompt: str) -> str: ...


def check_messages(request: ModelRequest) -> None:
    """For a request that the user's code has made."""
    advice = 'A ModelRequest takes a list of dicts such as {"role": "user", "content": "Hello."}'
    if not isinstance(request.messages, list | tuple):
        raise ConfigError(f"{advice}, not a {type(request.messages).__name__}.")
    for index, message in enumerate(request.messages):
        if not isinstance(message, dict):
            raise ConfigError(f"{advice}, and messages[{index}] is a {type(message).__name__}.")
        if not isinstance(message.get("role"), str):
            raise ConfigError(f'{advice}, and messages[{index}] has no "role".')
        if not isinstance(content := message.get("content"), str | list | None):
            raise ConfigError(
                f"{advice}, and the content of messages[{index}] is a {type(content).__name__}."
            )


async def call_model(
    llm: Model | None,
    request: ModelRequest,
    in_prompt: ToolsInPrompt | None = None,
    stream: ReplyStream | None = None,
) -> ModelResponse:
    """Ask a model within the run's budget. For a human role, the person is asked."""
    scope = current_scope(lambda: text_of(request.messages[-1]))
    if scope.actor and scope.actor.is_human:
        return await _ask_human(request)
    hooks, stream = hook_call(scope, "on_model"), stream or ReplyStream()
    result = await (
        _send_through(hooks, llm, request, in_prompt, stream) if hooks else _send(scope, llm, request, stream)
    )
    if request.tools or in_prompt:
        scope.withheld_tools = frozenset(result.get("withheld_tools", ()))
    return _response(result)


async def _send_through(
    hooks: HookCall,
    llm: Model | None,
    request: ModelRequest,
    in_prompt: ToolsInPrompt | None,
    stream: ReplyStream,
) -> Data:
    scope, callers_llm = hooks.scope, llm
    request = replace(request, role=scope.role, tools=list(in_prompt.specs if in_prompt else request.tools))
    # A resumed run is compared with what the code asked, since a hook may add what changes, such as the time.
    asked = PromptLog.of(scope, request, "asked")
    data = asked.add(scope, request)
    digest, offered = asked.digest, _tool_names(request)
    withheld: set[str] = set()

    async def send(edited: ModelRequest, llm: Model | None = None) -> ModelResponse:
        nonlocal withheld
        if not isinstance(edited, ModelRequest) or not isinstance(llm, Model | None):
            raise ConfigError("In on_model, proceed takes a ModelRequest, and a model as llm=.")
        check_messages(edited)
        withheld = offered - _tool_names(edited)
        if in_prompt:
            messages = [
                {**m, "content": in_prompt.leave_out(withheld, text_of(m))} if m["role"] == "system" else m
                for m in edited.messages
            ]
            schema = None if withheld else edited.output_schema  # a planner's names the tools too
            edited = replace(edited, messages=messages, tools=(), tool_choice=None, output_schema=schema)
        try:
            result = await _send(current_scope(), llm or callers_llm, edited, stream, digest)
        except Exception as error:
            hooks.call_errors.append(error)
            raise
        return _response(result)

    async def job() -> Data:
        response = await hooks.around(request, send)
        result = _reply_data(response, "on_model", scope.run.seed + hooks.key)
        stream.replace(scope, _response(result))
        return result | ({"withheld_tools": sorted(withheld)} if withheld else {})

    result = await hooks.record(job, digest, request=data)
    if "blocked" in result:
        block(scope, result["blocked"])
    return result


def _tool_names(request: ModelRequest) -> set[str]:
    return {spec["function"]["name"] for spec in request.tools if "function" in spec}


async def _send(
    scope: Scope, llm: Model | None, request: ModelRequest, stream: ReplyStream, digest: str = ""
) -> Data:
    model, prompt = model_for(scope, llm), PromptLog.of(scope, request)
    data = prompt.add(scope, request)
    if scope.running_hooks:  # it may quote the very text that the hook is there to remove
        data = {"messages": [_HOOKS_PROMPT]}
    data["model"], estimate = name_of_model(model), prompt.tokens
    spending, on_text = Spending(scope, model, estimate, request.max_tokens), stream.for_next_call(scope)

    key = scope.peek_key()  # not `effect.key`: that cycle would keep each prompt until a garbage collection

    async def perform() -> Data:
        await attach(scope, model)
        capped = replace(request, role=scope.role, max_tokens=spending.reply_cap or request.max_tokens)
        with recording_sent() as sent:
            response = await model.complete(capped, on_text)
        result = _reply_data(response, f"{type(model).__name__}.complete", scope.run.seed + key)
        _fill_in_usage(result, model, estimate)
        result |= spending.count(result) | ({"wire": sent} if sent else {})
        if on_text and "capped" not in result:
            on_text.finish(_response(result))
        return result

    effect = Effect("model_call", data, perform, digest or prompt.digest, spending.reserve)
    try:
        result = await pass_gate(scope, effect)
    finally:
        spending.settle()
    again = spending.must_ask_again(result)
    prompt.key = key
    return await _send(scope, llm, request, stream, digest) if again else result


def report_attempt(kind: EventKind, **data: Any) -> None:
    """For a provider: put a retry, a fallback or an adapted request among the run's events."""
    if scope := scope_if_any():
        scope.emit(kind, f"{scope.last_key()}/{kind}", data)


def call_id(place: str) -> str:
    """Nine letters and digits, the one shape that every server takes."""
    return short_hash(place, 5)[:9]


def _reply_data(response: object, source: str, place: str) -> Data:
    if not isinstance(response, ModelResponse):
        raise ConfigError(f"{source} must return a ModelResponse, not {response!r}.")
    data: Data = {"content": response.content or "", "finish_reason": response.finish_reason}
    if response.tool_calls:
        data["tool_calls"] = [
            {"name": call.name, "args": call.args, "id": call.id or call_id(f"{place}.{index}")}
            | ({} if call.raw is None else {"raw": call.raw})
            for index, call in enumerate(response.tool_calls)
        ]
    if response.reasoning:
        data["reasoning"] = response.reasoning
    if response.echo:
        data["echo"] = response.echo
    data |= {name: value for name in _IF_ANY if (value := getattr(response, name))}
    usage = {"input_tokens": response.input_tokens, "output_tokens": response.output_tokens}
    return data | usage | {"cost": response.cost, "model": response.model}


def _fill_in_usage(data: Data, model: Model, estimate: int) -> None:
    if not data["input_tokens"] or data["output_tokens"] is None:
        written = data["content"] + data.get("reasoning", "") + json_text(data.get("tool_calls", ""))
        data["estimated"] = True
        data["input_tokens"] = data["input_tokens"] or estimate
        data["output_tokens"] = data["output_tokens"] or estimate_tokens(written)
    if data["cost"] is None:
        data["cost"] = model.price(data["input_tokens"], data["output_tokens"])
    data["model"] = data["model"] or name_of_model(model)


def _response(data: Data) -> ModelResponse:
    return ModelResponse(
        data["content"],
        [ToolCall(**call) for call in data.get("tool_calls", ())],
        data.get("reasoning", ""),
        data["finish_reason"],
        data["input_tokens"],
        data["output_tokens"],
        data["cost"],
        data["model"],
        data.get("echo"),
        **{name: data[name] for name in _IF_ANY if name in data},
    )


async def _ask_human(request: ModelRequest) -> ModelResponse:
    said = []
    for message in reversed(request.messages):
        if message["role"] != "user":
            break
        said.append(text_of(message))
    answer = await ask_person("human", "\n\n".join(reversed(said)))
    return ModelResponse(answer.text if isinstance(answer, Reply) else "")
