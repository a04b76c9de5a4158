"""What a failure means: whether to wait, to change the request, or to give up, and with what advice."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rolecall.errors import ContextOverflow, ModelError, ModelSlip, ToolsRejected
from rolecall.llm.client.failures import Failure, PromptCut, Unreachable


@dataclass(frozen=True)
class Verdict:
    """What to do about a failure: `error` and `advice` are for when the call gives up.

    A `retryable` failure may be cured by waiting, and an `adaptable` one by a change to the request.
    `by_setup` means that the key, credit, model name or address is at fault, and `by_media` a picture or a file.
    `patience` multiplies the waits.
    """

    error: type[ModelError] = ModelError
    advice: str = ""
    retryable: bool = False
    adaptable: bool = False
    by_setup: bool = False
    by_media: bool = False
    patience: float = 1


_QUOTA_CODES = {
    "insufficient_quota",
    "billing_hard_limit_reached",
    "billing_not_active",
    "exceeded_current_quota_error",
    "insufficient_user_quota",
    "arrearage",
    "1113",
}
_SPENT = (
    r"credit balance is too low|reached your .{0,30}usage limits|enforced_spend_limit"  # Anthropic
    r"|PerDayPer|free allocated quota"  # Gemini's daily quota, and DashScope's free one
)
# DashScope words its limit on tokens a minute as OpenAI words spent credit, with a link to this heading.
_DASHSCOPE_THROTTLE = r"#token-limit|allocated quota exceeded|Throttling\.AllocationQuota"
_TO_OUTLAST_A_MINUTE = 16  # times the usual waits
_THROTTLED = r"rate.?limit|throttl|too many requests|tokens per min"
_BAD_KEY = r"(invalid|incorrect).api.?key|api.key.(not valid|invalid)"
_MODERATED = r"moderat|flagged|content.(polic|filter)"
_NO_MODEL = (
    r"model.not.(found|exist)|(invalid|unknown|no such) model|not a valid model|模型不存在"
    r"|model\b.{0,100}(does not exist|not found|has been (deprecated|decommissioned|retired))"
    r"|supported (API )?model names are"
)
_SLIP = r"tool_use_failed|(failed to parse|error parsing) (tool call|input at pos)"
_OVERFLOW = (
    r"context.length.exceeded|exceed_context_size|maximum context length|maximum prompt length"
    r"|input token count.{0,80}exceeds the maximum|reduce the length of the messages|range of input length"
    r"|exceed\w* .{0,30}context (size|window|length|limit)|(prompt|input) (is )?too long"
    r"|(longer|greater) than the .{0,20}(context|model) length|exceeded model token limit"
    r"|context (size|window) .{0,12}exceed|prompt exceeds max length|超长|超过.{0,8}(长度|上下文)"
)
_UNSUPPORTED = r"not (currently )?(support|allow|enabled|available|permitted)|n't support|unsupported"
_TOOLS = r"\b(tools|tool[ _](use|call\w*)|function[ _]call\w*)\b"
_NO_TOOLS = (
    rf"({_UNSUPPORTED}|unrecognized|unknown (field|param)|no endpoints found that support)"
    rf"[\w\s:'\"`]{{0,36}}{_TOOLS}(?![.\[]\w)|{_TOOLS}['\"`]?( \w+){{0,3}} ({_UNSUPPORTED})"
    r"|--jinja|enable-auto-tool-choice|'tools' extra inputs|不支持.{0,6}(工具|函数|tool|function)"
)
_NO_MEDIA = (
    r"image|\bvision|multi-?modal|mmproj|content.{0,30}must be a string|图片"
    r"|\bpdfs?\b|['\"`.](input_)?file\b|\bdocument\b|should be \W?input text"
    r"|invalid_file|file you uploaded|unsupported.(file|mime|media)"
)
_MEDIA_ADVICE = (
    "The model rejected an image or a file. Use one that takes images and files, or leave them out."
)
_WANTS_RESPONSES = (
    r"(use|only (supported|available) (in|on|via)) (the )?\W?(/?v1/responses|responses api)"
    r"|not a chat model"
)
_RESPONSES_ADVICE = (
    "This model needs the Responses API: use OpenAIResponses, or put openai-responses: before its name."
)
_CUT_ADVICE = "Give it a larger context window. For Ollama, set OLLAMA_CONTEXT_LENGTH and restart it."
_THROTTLE_ADVICE = "Raise max_retries=, or set max_concurrency=."
_KEY_ADVICE = "Check {env}_API_KEY or api_key=, and that the key is for this server and model."
_URL_ADVICE = "Check {env}_BASE_URL or base_url= (it usually ends in /v1), and the model's name."


def judge(failure: Failure, *, tools: bool = False, media: bool = False) -> Verdict:
    """Classify a failure by the first rule that fits. `tools` and `media` say what the request held."""
    status = failure.status
    if isinstance(failure, PromptCut):
        return Verdict(ContextOverflow, _CUT_ADVICE)
    if not status:
        return Verdict(
            advice=failure.advice, retryable=failure.retry, by_setup=isinstance(failure, Unreachable)
        )

    def says(pattern: str) -> bool:
        return (status in (400, 403, 404, 413, 415, 422) or status >= 500) and failure.says(pattern)

    if status == 429 and failure.says(_DASHSCOPE_THROTTLE) and not failure.says(_SPENT):
        return Verdict(advice=_THROTTLE_ADVICE, retryable=failure.retry, patience=_TO_OUTLAST_A_MINUTE)
    if status == 402 or failure.codes & _QUOTA_CODES or (status in (400, 403, 429) and failure.says(_SPENT)):
        return Verdict(
            advice="The account's credit or quota is spent. Add credit, or use another key.", by_setup=True
        )
    if excess_over_rate_limit(failure):
        advice = "No wait can help: one request is larger than the account's rate limit."
        return Verdict(ContextOverflow, advice, adaptable=True)
    if status in (408, 409, 429) or says(_THROTTLED):
        return Verdict(advice=_THROTTLE_ADVICE, retryable=failure.retry)
    rules = (
        (status == 403 and says(_MODERATED), Verdict(advice="The provider refused this content.")),
        (status in (401, 403) or says(_BAD_KEY), Verdict(advice=_KEY_ADVICE, by_setup=True)),
        (says(_SLIP), Verdict(ModelSlip)),
        (says(_OVERFLOW) or status == 413, Verdict(ContextOverflow, adaptable=True)),
        (tools and says(_NO_TOOLS), Verdict(ToolsRejected, 'Use ReAct(protocol="text").', adaptable=True)),
        (wants_responses_api(failure), Verdict(advice=_RESPONSES_ADVICE, adaptable=True, by_setup=True)),
        (media and says(_NO_MEDIA), Verdict(advice=_MEDIA_ADVICE, by_media=True)),
        (says(_NO_MODEL), Verdict(advice="Check the model's name in {env}_MODEL or model=.", by_setup=True)),
        (status in (404, 405) or status < 400, Verdict(advice=_URL_ADVICE, by_setup=True)),
        (status >= 500, Verdict(retryable=failure.retry and status != 501, adaptable=True)),
    )
    return next((verdict for fits, verdict in rules if fits), Verdict(adaptable=status in (400, 422)))


def wants_responses_api(failure: Failure) -> bool:
    return failure.status in (400, 404) and failure.says(_WANTS_RESPONSES)


def excess_over_rate_limit(failure: Failure) -> int:
    """By how many tokens one request is larger than all that the account may use in a minute."""
    found = re.search(
        r"tokens per min.{0,20}Limit:? (\d{1,12}), Requested:? ~?(\d{1,12})", failure.said, re.I
    )
    return max(int(found[2]) - int(found[1]), 0) if found else 0


def stated_window(failure: Failure) -> int | None:
    """The longest prompt that the server takes, where an overflow error names it."""
    found = re.search(
        r"(?:context (?:length|size)(?: is| of)? \(?|input length should be \[1, |\(I?TPM\): Limit )(\d{3,9})",
        failure.said,
    )
    return int(found[1]) if found else None
