"""From a server's error to a change in the request. A cure gives the quirks to try next, or None."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from rolecall.errors import ContextOverflow, ToolsRejected
from rolecall.llm.client.failures import Failure
from rolecall.llm.client.quirks import Attempt, Quirks, least
from rolecall.llm.client.verdicts import Verdict, excess_over_rate_limit, stated_window

Cure = Callable[[Quirks, Failure, Attempt], Quirks | None]
REFUSED = (
    r"not (currently )?(support|allow|permit|accept|available|recogni|implement)|n't support|unsupported"
    r"|unrecogni|unknown|unexpected|unavailable|extra.(inputs|forbidden)|deprecated|only|must be"
    r"|invalid|不支持"
)
_TOO_LARGE = r"too (large|big|high)|at most|less than|range|exceed|maximum|greater than|between|<=|>|范围"
# Without its limit, a reply could exceed the run's budget.
_NEVER_DROPPED = ("max_tokens", "max_completion_tokens", "max_output_tokens", "stream", "system")
_USEFUL_REPLY = 512  # tokens


def adapt(
    quirks: Quirks,
    failure: Failure,
    verdict: Verdict,
    attempt: Attempt,
    history_faults: Mapping[str, str],
    own_cures: Sequence[Cure],
) -> Quirks | None:
    """The quirks to try next, if the failure points to one. The last two arguments are the API's own."""
    history = partial(_history, history_faults)
    cures: Sequence[Cure] = (_smaller_cap, history, _format, _streaming, *own_cures, _drop)
    if verdict.error is ContextOverflow:
        cures = (_cap_within_rate_limit,) if excess_over_rate_limit(failure) else (_cap_overflows,)
    elif verdict.error is ToolsRejected:  # it may reject tools only along with another parameter
        cures = (_streaming, *own_cures, _drop)
    tried = (cure(quirks, failure, attempt) for cure in cures if verdict.adaptable)
    return next((other for other in tried if other and other != quirks), None)


def refuses(failure: Failure, name: str) -> bool:
    """Whether the error rejects this parameter. A plain word, such as "stop", must be marked as a name."""
    word = re.escape(name)
    if "_" in name or name == "temperature":
        named = rf"(?<!\w){word}(?!\w)"
    else:
        named = (
            rf"['\"`]{word}\\?['\"`]|(:|parameter|argument|field) {word}\b|\b{word} (param|seq|is (not|un))"
            rf"|(?<![\w.]){word}: extra"
        )
    return failure.says(named) and failure.says(REFUSED)


def _cap_within_rate_limit(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    """A rate limit counts the longest reply that a request allows, as well as its prompt."""
    room = (attempt.cap or 0) - excess_over_rate_limit(failure)
    return replace(quirks, room=room) if room >= _USEFUL_REPLY and quirks.room is None else None


def _cap_overflows(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    """Leave out `max_tokens` if the error says that it and the prompt together exceed the context window."""
    blamed = failure.says(
        r"max_(completion_|new_|output_)?tokens|[1-9]\d* (tokens )?(in|for) the (completion|output)"
        r"|output tokens"
    )
    if attempt.cap and blamed:
        return replace(
            quirks.plus("no_cap"), omit_cap_from=least(quirks.omit_cap_from, stated_window(failure))
        )
    return None


def _smaller_cap(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    cap = attempt.cap
    if (
        not cap
        or not failure.says(r"max_?(completion_|new_|output_?)?tokens")
        or not failure.says(_TOO_LARGE)
    ):
        return None
    numbers = map(int, re.findall(r"(?<![\w.-])\d{3,9}(?![\w-])", failure.message, re.ASCII))
    if most := max((number for number in numbers if _USEFUL_REPLY <= number < cap), default=None):
        return (
            replace(quirks, most_tokens=most)
            if not quirks.most_tokens
            else replace(quirks, omit_cap_from=most)
        )
    return replace(quirks, omit_cap_from=cap) if cap > _USEFUL_REPLY else None


def _history(faults: Mapping[str, str], quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    flags = (flag for flag, pattern in faults.items() if flag not in quirks.flags and failure.says(pattern))
    return next(map(quirks.plus, flags), None)


def _format(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    if not attempt.format or not failure.says(
        r"(response|text|output(_config)?).?format|json.?(schema|object|mode)|schema|structured.output|grammar"
    ):
        return None
    if attempt.format != "json_schema":
        return quirks.plus("no_json_mode")
    this_schema = failure.says(
        r"invalid (json )?schema|schema conversion|grammar|additionalProperties|\$ref|format\.schema|too complex"
    )
    return quirks.plus("bad_schema" if this_schema else "no_json_schema")


def _streaming(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    if not attempt.params.get("stream"):
        demanded = (
            r"non-?stream|only supports? stream|stream\W{0,3}(must be|=|is required)|enable.{0,8}stream"
        )
        return quirks.plus("stream") if failure.says(demanded) else None
    if "stream_options" in attempt.params and failure.says("stream_options|include_usage"):
        return quirks.without_parameter("stream_options", attempt)
    refused = failure.says(r"(?<![\w-])stream(ing)?\b") and failure.says(REFUSED)
    return quirks.plus("no_stream") if refused else None


def _drop(quirks: Quirks, failure: Failure, attempt: Attempt) -> Quirks | None:
    names = (name for name in attempt.params if name not in _NEVER_DROPPED and refuses(failure, name))
    return next((quirks.without_parameter(name, attempt) for name in names), None)
