"""A model call, through the gate."""

from __future__ import annotations

import time
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from rolecall.errors import ConfigError
from rolecall.journal.events import Event
from rolecall.limits import StopReason
from rolecall.llm.base import LLM
from rolecall.messages import json_text
from rolecall.model_types import ChatMessage, ModelRequest, ModelResponse, OnText, ToolCall
from rolecall.questions import Reply
from rolecall.runtime.budget import Hold, Meter, Quote, try_reserve
from rolecall.runtime.gate import Data, Effect, ask_person, digest_of, pass_gate
from rolecall.runtime.scope import Scope, current_scope, short_hash
from rolecall.text import estimate_tokens

_IMAGE_TOKENS = 1000
_MORE_ROOM = 4  # times the cap that a reply ran into


class Inherited(LLM):
    """The `llm` of a role or Action without one of its own: whichever model serves it at the time."""

    async def complete(self, request: ModelRequest, on_text: OnText | None = None) -> ModelResponse:
        from rolecall.runtime.lifecycle import in_a_run

        return await in_a_run(lambda: call_model(self, request))

    def __repr__(self) -> str:
        return "<the run's model>"


INHERITED = Inherited()


def model_for(scope: Scope, llm: LLM | None) -> LLM:
    """The model given, else the role's, else the run's, else the one in the settings."""
    for model in (llm, scope.actor and scope.actor.llm, scope.llm):
        if model is not None and model is not INHERITED:
            return model
    if Inherited not in scope.run.shared:
        from rolecall.llm.openai_chat import OpenAIChat

        scope.run.shared[Inherited] = OpenAIChat()
    default: LLM = scope.run.shared[Inherited]
    return default


def text_of(message: ChatMessage) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "[image]") for part in content)


def tokens_of(message: ChatMessage) -> int:
    content = message.get("content")
    images = sum("text" not in part for part in content) if isinstance(content, list) else 0
    calls = "".join(c["function"]["name"] + c["function"]["arguments"] for c in message.get("tool_calls", ()))
    return 4 + estimate_tokens(text_of(message) + calls) + images * _IMAGE_TOKENS


@dataclass(slots=True)
class _Trail:
    """A conversation's last request, so that the next is recorded, hashed and sized by what it adds."""

    run: object
    key: str = ""
    messages: list[ChatMessage] = field(default_factory=list)
    sums: list[tuple[str, int]] = field(default_factory=lambda: [("", 0)])  # digest and tokens of each prefix
    tools: Any = ()
    tools_sum: tuple[str, int] = ("", 0)

    def extend(self, scope: Scope, request: ModelRequest) -> tuple[Data, str, int]:
        old, new = self.messages, request.messages
        keep = len(old)
        if new[:keep] != old:
            keep = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new))
        data: Data = {"base": self.key, "keep": keep} if self.key else {}
        data["messages"] = new[keep:] if self.key else new
        del self.sums[keep + 1 :]
        for message in new[keep:]:
            digest, tokens = self.sums[-1]
            self.sums.append((digest_of(scope, [digest, message]), tokens + tokens_of(message)))
        if request.tools != self.tools or (request.tools and not self.key):
            self.tools = request.tools
            data["tools"] = list(request.tools)
            self.tools_sum = digest_of(scope, data["tools"]), estimate_tokens(json_text(data["tools"]))
        if request.output_schema:
            data["output_schema"] = request.output_schema
        self.messages, self.key = new, ""
        digest, tokens = self.sums[-1]
        tools_digest, tools_tokens = self.tools_sum if request.tools else ("", 0)
        return data, digest and short_hash(digest + tools_digest), tokens + tools_tokens


@dataclass(slots=True)
class _Experience:
    """What this run has learned of a model, to make its next reservation cover the call."""

    prices: tuple[float, float] | None = None
    extra_input: int = 0  # tokens that the server counted beyond our estimate
    long_reply: int = 0  # the longest reply that ignored its cap
    wanted: int | None = None  # a cap for replies, once the usual one has been too low


class _TextSink:
    def __init__(self, scope: Scope, effect: Effect) -> None:
        self._scope, self._effect = scope, effect

    def __call__(self, text: str, **more: Any) -> None:
        run = self._scope.run
        data = {"text": text, **more}
        run.tell(Event(len(run.events) - 1, "text", time.time(), self._scope.role, self._effect.key, data))

    def restart(self) -> None:
        self("", restart=True)


async def call_model(llm: LLM | None, request: ModelRequest) -> ModelResponse:
    """Ask a model within the run's budget. For a human role, the person is asked."""
    scope = current_scope(lambda: text_of(request.messages[-1]))
    if scope.actor and scope.actor.is_human:
        return await _ask_human(request)
    run, model = scope.run, model_for(scope, llm)
    memo = {} if request.memo is None else request.memo
    if _Trail not in memo or memo[_Trail].run is not run.closing:
        memo[_Trail] = _Trail(run.closing)
    trail: _Trail = memo[_Trail]
    data, digest, estimate = trail.extend(scope, request)
    data["model"] = _name_of(model)
    meters = [meter for meter in scope.meters if meter.budgeted]
    hold: Hold | None = None
    spent: tuple[int, float] = (0, 0.0)

    async def admit() -> None:
        nonlocal hold
        if meters:
            hold = await _reserve(scope, meters, model, estimate)

    async def perform() -> Data:
        nonlocal spent
        await _attach(scope, model)
        asked = replace(request, role=scope.role, max_tokens=hold.reply if hold else None)
        response = await model.complete(asked, _TextSink(scope, effect) if run.wants_text else None)
        result = _result_data(response, model, estimate, run.seed + effect.key)
        spent = result["input_tokens"] + result["output_tokens"], result["cost"] or 0.0
        if hold:
            _learn(scope, meters, model, result, estimate, hold)
            if response.finish_reason == "length":
                result |= _why_cut_off(hold, model, result["output_tokens"])
        return result

    effect = Effect("model_call", data, perform, digest, admit)
    try:
        result = await pass_gate(scope, effect)
    finally:
        for meter in meters:
            if hold:
                meter.settle(hold, *spent)
    if "unfinished" in result:
        run.halt(StopReason.budget)
    if meters and hold is None:  # a recorded result teaches what it taught the first time
        known = _experience(scope, model)
        known.extra_input = max(known.extra_input, result["input_tokens"] - estimate)
    trail.key = effect.key
    if "capped" in result:
        known = _experience(scope, model)
        known.wanted = max(known.wanted or 0, result["capped"] * _MORE_ROOM)
        if run.wants_text and spent[0]:
            _TextSink(scope, effect).restart()
        return await call_model(llm, request)
    return ModelResponse(
        result["content"],
        [ToolCall(**call) for call in result.get("tool_calls", ())],
        result.get("reasoning", ""),
        result["finish_reason"],
        result["input_tokens"],
        result["output_tokens"],
        result["cost"],
        result["model"],
        result.get("echo"),
    )


def _why_cut_off(hold: Hold, model: LLM, tokens: int) -> Data:
    """A budget must never pass off half a reply as the whole."""
    if hold.tight:
        return {"unfinished": True}  # the run stops, and a resume asks again
    if hold.reply and tokens >= hold.reply * 0.9 and not getattr(model, "max_tokens", None):
        return {"capped": hold.reply}  # only its reservation was too small
    return {}


def _name_of(model: LLM) -> str:
    return str(getattr(model, "model", "") or type(model).__name__)


def call_id(place: str) -> str:
    """Nine letters and digits, the one shape that every server takes."""
    return short_hash(place, 5)[:9]


def _result_data(response: ModelResponse, model: LLM, estimate: int, place: str) -> Data:
    if not isinstance(response, ModelResponse):
        raise ConfigError(f"{type(model).__name__}.complete must return a ModelResponse, not {response!r}.")
    data: Data = {"content": response.content or "", "finish_reason": response.finish_reason}
    if response.tool_calls:
        data["tool_calls"] = [
            {"name": call.name, "args": call.args, "id": call.id or call_id(f"{place}.{index}")}
            | ({} if call.raw is None else {"raw": call.raw})
            for index, call in enumerate(response.tool_calls)
        ]
    data.update({name: value for name in ("reasoning", "echo") if (value := getattr(response, name))})
    tokens_in, tokens_out = response.input_tokens, response.output_tokens
    if not tokens_in or tokens_out is None:
        data["estimated"] = True
        tokens_in = tokens_in or estimate
        written = data["content"] + response.reasoning + json_text(data.get("tool_calls", ""))
        tokens_out = tokens_out or estimate_tokens(written)
    cost = model.price(tokens_in, tokens_out) if response.cost is None else response.cost
    name = response.model or _name_of(model)
    return data | {"input_tokens": tokens_in, "output_tokens": tokens_out, "cost": cost, "model": name}


async def _attach(scope: Scope, model: LLM) -> None:
    run = scope.run
    if (LLM, id(model)) not in run.shared:
        run.shared[LLM, id(model)] = model
        run.cleanups.append(model.detach)
        await model.attach()
        if run.keeper:
            run.keeper.codec.secrets.update(model._secrets())


def _experience(scope: Scope, model: LLM) -> _Experience:
    run, key = scope.run, (_Experience, id(model))
    if key not in run.shared:
        known = run.shared[key] = _Experience()
        if run.tape and run.usage.cost and model.price(1, 1) is None:  # resumed: go by what was paid
            rate = run.usage.cost / max(run.usage.tokens, 1)
            known.prices = rate, rate
    found: _Experience = run.shared[key]
    return found


async def _reserve(scope: Scope, meters: list[Meter], model: LLM, estimate: int) -> Hold:
    known = _experience(scope, model)
    if known.prices is None and any(meter.limits.max_cost is not None for meter in meters):
        per_input, per_output = model.price(10_000, 0), model.price(0, 10_000)
        if per_input is not None and per_output is not None:
            known.prices = per_input / 10_000, per_output / 10_000
    while True:
        scope.run.check()
        longest = getattr(model, "max_tokens", None) or known.wanted
        quote = Quote(estimate + known.extra_input, known.prices, longest)
        quote.min_reply = max(quote.min_reply, known.long_reply)
        match try_reserve(meters, quote):
            case Hold() as hold:
                return hold
            case Meter() as meter:
                await meter.wait_for_a_call_to_end()
            case None:
                scope.run.halt(StopReason.budget)


def _learn(scope: Scope, meters: list[Meter], model: LLM, result: Data, estimate: int, hold: Hold) -> None:
    known, tokens_in, tokens_out = _experience(scope, model), result["input_tokens"], result["output_tokens"]
    known.extra_input = max(known.extra_input, tokens_in - estimate)
    if hold.reply is not None and tokens_out > hold.reply:
        known.long_reply = max(known.long_reply, tokens_out)
    if known.prices is None and any(meter.limits.max_cost is not None for meter in meters):
        rate = (result["cost"] or 0.0) / max(tokens_in + tokens_out, 1)
        known.prices = rate, rate
        if result["cost"] is None:
            text = (
                f"The price of {result['model']} is unknown, so max_cost does not count its calls. "
                "Give OpenAIChat prices=, or set max_tokens."
            )
            scope.run.emit("note", scope.role, "", {"text": text})
            warnings.warn(text, stacklevel=1)


async def _ask_human(request: ModelRequest) -> ModelResponse:
    said = []
    for message in reversed(request.messages):
        if message["role"] != "user":
            break
        said.append(text_of(message))
    answer = await ask_person("human", "\n\n".join(reversed(said)))
    return ModelResponse(answer.text if isinstance(answer, Reply) else "")
