"""What a model's server does not take, learned from its errors, and the parameters that follow from it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rolecall.errors import ContextOverflow, ToolsRejected
from rolecall.llm.openai_chat.failures import Failure, Verdict, stated_window
from rolecall.model_types import ModelRequest

Params = dict[str, Any]
_CAPS = ("max_tokens", "max_completion_tokens")
_REFUSED = (
    r"not (currently )?(support|allow|permit|accept|available|recogni|implement)|n't support|unsupported"
    r"|unrecogni|unknown|unexpected|unavailable|extra.(inputs|forbidden)|deprecated|only|must be"
    r"|invalid|不支持"
)
_TOO_LARGE = r"too (large|big|high)|at most|less than|range|exceed|maximum|greater than|between|<=|>|范围"

# Each flag names a change that encode.py makes to the history, with the error text that calls for it.
_HISTORY = {
    "need_reasoning": r"missing.{0,4}reasoning_content|reasoning_content.{0,40}(passed back|is missing)",
    "need_signature": r"missing.{0,6}thought.?signature",
    "no_echo": rf"^(?=.*(reasoning_content|reasoning_details|\Wreasoning['\"`]|extra_content|signature))"
    rf"(?=.*({_REFUSED}|corrupt))",
    "short_ids": r"tool.call.ids?.{0,120}length|tool_calls?\W.{0,12}id\W.{0,12}too long"
    r"|tool_use.id.{0,30}pattern",
    "no_user_after_tool": r"role \W?user\W? after role \W?tool",
    "fold_system": r"system\W? (role|message|prompt)s? .{0,12}(not |un)support|support \W?system"
    r"|roles must alternate|developer instruction is not enabled|only user and assistant roles",
}
# Flags that last for one call, and are not remembered for the next.
_THIS_CALL = frozenset({"bad_schema", "no_cap", "skip_stop"})


@dataclass(frozen=True)
class Quirks:
    """The changes that a server needs made to requests.

    `most_tokens` is the largest `max_tokens` that it takes. A `max_tokens` of `omit_cap_from` or more is
    more than the model can write, so it is not sent.
    """

    flags: frozenset[str] = frozenset()
    most_tokens: int | None = None
    omit_cap_from: int | None = None

    def plus(self, flag: str) -> Quirks:
        return replace(self, flags=self.flags | {flag})

    def learn(self, other: Quirks) -> Quirks:
        """These quirks and those of `other`, without the flags that last for one call."""
        return Quirks(
            (self.flags | other.flags) - _THIS_CALL,
            least(self.most_tokens, other.most_tokens),
            least(self.omit_cap_from, other.omit_cap_from),
        )

    def params(self, request: ModelRequest, own: Mapping[str, Any], stream: bool) -> Params:
        """The request's body, except model, messages and tools. `own` is what the user set on the model."""
        flags, params = self.flags, dict(own)
        name = _CAPS[(_CAPS[1] in params) != ("rename_cap" in flags)]
        cap = least(request.max_tokens, self.most_tokens, *(params.pop(each, None) for each in _CAPS))
        if (
            cap is not None
            and "no_cap" not in flags
            and (self.omit_cap_from is None or cap < self.omit_cap_from)
        ):
            params[name] = max(cap, 1)
        if request.temperature is not None:
            params["temperature"] = request.temperature
        if request.tools and request.tool_choice is not None:
            params["tool_choice"] = _tool_choice(request.tool_choice)
        if request.stop and "skip_stop" not in flags:
            params["stop"] = list(request.stop)
        schema = request.output_schema
        if schema is not None and not request.tools and (mode := self.json_mode(schema)):
            details = {mode: {"name": "output", "schema": schema}} if mode == "json_schema" else {}
            params["response_format"] = {"type": mode, **details}
        if "stream" in flags or (stream and "no_stream" not in flags):
            params = {"stream": True, "stream_options": {"include_usage": True}} | params
        return {name: value for name, value in params.items() if f"drop {name}" not in flags}

    def json_mode(self, schema: Mapping[str, Any]) -> str | None:
        """The type of `response_format` to ask for."""
        if "drop response_format" in self.flags:
            return None
        if not self.flags & {"no_json_schema", "bad_schema"}:
            return "json_schema"
        # json_object would force an object on a reply that must be a list or a number.
        return "json_object" if schema.get("type") == "object" else None

    def adapt(self, failure: Failure, verdict: Verdict, sent: Params) -> Quirks | None:
        """The quirks to try next, if the failure points to one."""
        cures: tuple[Cure, ...] = (_smaller_cap, _history, _format, _streaming, _rename_cap, _drop)
        if verdict.error is ContextOverflow:
            cures = (_cap_overflows,)
        elif verdict.error is ToolsRejected:  # it may reject tools only along with another parameter
            cures = (_streaming, _drop)
        tried = (cure(self, failure, sent) for cure in cures if verdict.adaptable)
        return next((quirks for quirks in tried if quirks and quirks != self), None)


Cure = Callable[[Quirks, Failure, Params], Quirks | None]


def least(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)


def _tool_choice(choice: str | dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(choice, dict) or choice in ("auto", "none", "required"):
        return choice
    return {"type": "function", "function": {"name": choice}}


def _cap(sent: Params) -> int | None:
    return least(*(sent.get(name) for name in _CAPS))


def _refuses(failure: Failure, name: str) -> bool:
    """Whether the error rejects this parameter. A plain word, such as "stop", must be marked as a name."""
    word = re.escape(name)
    if "_" in name or name == "temperature":
        named = rf"(?<!\w){word}(?!\w)"
    else:
        named = (
            rf"['\"`]{word}\\?['\"`]|(:|parameter|argument|field) {word}\b|\b{word} (param|seq|is (not|un))"
        )
    return failure.says(named) and failure.says(_REFUSED)


def _cap_overflows(quirks: Quirks, failure: Failure, sent: Params) -> Quirks | None:
    """Leave out `max_tokens` if the error says that it and the prompt together exceed the context window."""
    blamed = failure.says(
        r"max_(completion_|new_)?tokens|[1-9]\d* (tokens )?(in|for) the (completion|output)|output tokens"
    )
    if _cap(sent) and blamed:
        return replace(
            quirks.plus("no_cap"), omit_cap_from=least(quirks.omit_cap_from, stated_window(failure))
        )
    return None


def _smaller_cap(quirks: Quirks, failure: Failure, sent: Params) -> Quirks | None:
    cap = _cap(sent)
    if (
        not cap
        or not failure.says(r"max_?(completion_|new_|output_?)?tokens")
        or not failure.says(_TOO_LARGE)
    ):
        return None
    numbers = map(int, re.findall(r"(?<![\w.-])\d{3,9}(?![\w-])", failure.message, re.ASCII))
    if most := max((number for number in numbers if 512 <= number < cap), default=None):
        return (
            replace(quirks, most_tokens=most)
            if not quirks.most_tokens
            else replace(quirks, omit_cap_from=most)
        )
    return replace(quirks, omit_cap_from=cap) if cap > 512 else None


def _rename_cap(quirks: Quirks, failure: Failure, sent: Params) -> Quirks | None:
    refused = any(name in sent and _refuses(failure, name) for name in _CAPS)
    return quirks.plus("rename_cap") if refused else None


def _history(quirks: Quirks, failure: Failure, sent: Params) -> Quirks | None:
    flags = (flag for flag, pattern in _HISTORY.items() if flag not in quirks.flags and failure.says(pattern))
    return next(map(quirks.plus, flags), None)


def _format(quirks: Quirks, failure: Failure, sent: Params) -> Quirks | None:
    kind = sent.get("response_format", {}).get("type")
    if not kind or not failure.says(
        r"response.?format|json.?(schema|object|mode)|schema|structured.output|grammar"
    ):
        return None
    if kind != "json_schema":
        return quirks.plus("drop response_format")
    this_schema = failure.says(r"invalid (json )?schema|schema conversion|grammar|additionalProperties|\$ref")
    return quirks.plus("bad_schema" if this_schema else "no_json_schema")


def _streaming(quirks: Quirks, failure: Failure, sent: Params) -> Quirks | None:
    if not sent.get("stream"):
        demanded = (
            r"non-?stream|only supports? stream|stream\W{0,3}(must be|=|is required)|enable.{0,8}stream"
        )
        return quirks.plus("stream") if failure.says(demanded) else None
    if "stream_options" in sent and failure.says("stream_options|include_usage"):
        return quirks.plus("drop stream_options")
    return (
        quirks.plus("no_stream")
        if failure.says(r"(?<![\w-])stream(ing)?\b") and failure.says(_REFUSED)
        else None
    )


def _drop(quirks: Quirks, failure: Failure, sent: Params) -> Quirks | None:
    # `max_tokens` is never dropped here: without it, a reply could exceed the run's budget.
    names = (name for name in sent if name not in (*_CAPS, "stream") and _refuses(failure, name))
    return next((quirks.plus(f"drop {name}") for name in names), None)


def history_quirks(quirks: Quirks) -> frozenset[str]:
    return quirks.flags.intersection(_HISTORY)
