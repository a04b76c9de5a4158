"""Running tool calls: the check, the permission, the gate, the tries, and the observation."""

from __future__ import annotations

import inspect
import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio

from rolecall.actions.cache import Identity, key_of
from rolecall.actions.permissions import Call, verdict
from rolecall.actions.tool import Tool
from rolecall.actions.toolset import Toolset
from rolecall.errors import JournalError, ToolError, describe
from rolecall.limits import StopReason
from rolecall.messages import json_text
from rolecall.model_types import ToolCall
from rolecall.questions import Approve, Refuse, Reply
from rolecall.redaction import BLANK
from rolecall.runtime.budget import count_tool_call
from rolecall.runtime.gate import Data, Effect, ask_person, digest_of, pass_gate
from rolecall.runtime.scope import Scope, current_scope, gather, leaf_error
from rolecall.text import brief

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 5.0  # seconds
_EDITS = 3  # tries that a person gets at valid arguments


class NotAllowed(ToolError):
    """The permissions, or a person, stopped a call."""


class OutcomeUnknown(ToolError):
    """A blocking tool was abandoned, and may yet take effect."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a call went: `text` is for the model, `value` and `error` for code."""

    text: str
    value: Any = None
    error: Exception | None = None


async def call_tool(tool: Tool, args: dict[str, Any], timeout: float | None = None) -> Any:
    """One call from code, whose failure is raised."""
    scope = current_scope(lambda: tool.name + json_text(args))
    scope.note("action", name=tool.name, args=args)
    outcome = await _outcome(tool if timeout is None else tool.model_copy(update={"timeout": timeout}), args)
    scope.note("observation", name=tool.name, text=outcome.text, error=outcome.error is not None)
    if outcome.error:
        raise outcome.error
    if scope.run.keeper and not scope.in_call and not isinstance(outcome.value, str):
        try:
            scope.run.keeper.require_storable(outcome.value, f"The result of {tool.name}")
        except JournalError as error:
            warnings.warn(f"{error} After a resume, your code would get it as text.", stacklevel=1)
    return outcome.value


async def call_tools(toolset: Toolset, calls: Sequence[ToolCall]) -> list[Outcome]:
    """A model's calls, all at once. The outcomes are in call order, and a failure is one of them."""
    scope = current_scope()
    outcomes: dict[int, Outcome] = {}

    async def one(index: int) -> None:
        call = calls[index]
        found = toolset.tools.get(call.name)
        if found is None:
            outcomes[index] = _failed(ToolError(toolset.unknown(call.name)))
        elif call.raw is not None:
            problem = (
                f"The arguments are cut off or not a JSON object, so nothing ran: {brief(call.raw, 200)}"
            )
            outcomes[index] = _failed(ToolError(problem))
        else:
            outcomes[index] = await _outcome(found, call.args)

    for call in calls:
        scope.note("action", name=call.name, args=call.args)
    try:
        await (one(0) if len(calls) == 1 else gather([partial(one, index) for index in range(len(calls))]))
    finally:
        for index, call in enumerate(calls):
            if outcome := outcomes.get(index):
                scope.note("observation", name=call.name, text=outcome.text, error=outcome.error is not None)
            else:
                scope.next_key("observation")
    return [outcomes[index] for index in range(len(calls))]


def _failed(error: Exception) -> Outcome:
    return Outcome(f"Error: {describe(error)}", error=error)


async def _outcome(tool: Tool, args: dict[str, Any]) -> Outcome:
    scope = current_scope()
    try:
        checked = tool.signature.check(args)
        match await _permission(scope, tool, args, checked):
            case Reply(text):
                return Outcome(text, text)
            case Approve(edited) if edited is not None:
                args = args | edited
                checked = tool.signature.check(args)
                await _verdict(scope, tool, checked)
    except ToolError as error:
        return _failed(error)
    try:
        result = await pass_gate(scope, _effect(scope, tool, args, checked))
    except Exception as error:
        if tool.fallback and not isinstance(error, OutcomeUnknown):
            scope.note(
                "note", text=f"{tool.name} failed ({describe(error)}), so {tool.fallback.name} is tried."
            )
            return await _outcome(tool.fallback, args)
        return _failed(error)
    if "error" in result:
        return _failed(ToolError(result["error"]))
    return Outcome(result["text" if "text" in result else "value"], result["value"])


async def _verdict(scope: Scope, tool: Tool, checked: dict[str, Any]) -> str:
    found = (
        await verdict(scope.permissions, Call(scope.role, tool.name, checked))
        if scope.permissions
        else "allow"
    )
    if found == "deny":
        raise NotAllowed(f"Permission denied: {scope.role} may not make this call to {tool.name}.")
    return found


async def _permission(
    scope: Scope, tool: Tool, args: dict[str, Any], checked: dict[str, Any]
) -> Approve | Reply | None:
    if await _verdict(scope, tool, checked) == "allow" and not tool.approval:
        return None
    reason = f" {tool.approval}" if isinstance(tool.approval, str) else ""
    text, slip = f"May {scope.role or 'the run'} call {tool.name}({json_text(args)})?{reason}", ""
    for _ in range(_EDITS):
        answer = await ask_person("tool", slip + text, tool.name, args)
        if isinstance(answer, Refuse):
            raise NotAllowed(f"A person refused this call to {tool.name}. {answer.reason}".strip())
        try:
            if isinstance(answer, Approve) and answer.args:
                tool.signature.check(args | answer.args)
            return answer
        except ToolError as error:  # the person's slip, so the person hears of it
            slip = f"That edit was not used. {error}\n"
    raise NotAllowed(f"The call to {tool.name} did not run. {slip}".strip())


def _effect(scope: Scope, tool: Tool, args: dict[str, Any], checked: dict[str, Any]) -> Effect:
    async def admit() -> None:
        if not count_tool_call(scope.meters):
            scope.run.halt(StopReason.max_tool_calls)

    async def perform() -> Data:
        if scope.run.tape and BLANK in json_text(args):
            raise ToolError(
                f"{tool.name} did not run: its arguments held a key, which the journal does not keep."
            )
        result: Data = {"name": tool.name}
        attempt = partial(_keep_trying, scope, tool, checked)
        if tool.cache:
            # A tool that reads the run's deps may give each caller something else.
            deps = Identity(scope.run.deps) if tool.signature.contexts else None
            key = key_of(tool.function), deps, key_of(checked)
            result["value"], result["cached"] = await tool.cache._get(key, attempt)
        else:
            result["value"] = await attempt()
        if not isinstance(result["value"], str):
            result["text"] = json_text(result["value"])
        return result

    def interrupted(answer: Refuse | Reply) -> Data:
        if isinstance(answer, Reply):
            return {"name": tool.name, "value": answer.text}
        return {
            "name": tool.name,
            "error": f"{tool.name} was interrupted and failed. {answer.reason}".strip(),
        }

    request = {"name": tool.name, "args": args}
    return Effect(
        "tool_call",
        request,
        perform,
        digest_of(scope, request),
        admit,
        None if tool.idempotent else interrupted,
    )


async def _keep_trying(scope: Scope, tool: Tool, checked: dict[str, Any]) -> Any:
    for attempt in range(tool.retries):
        try:
            return await _try_once(scope, tool, checked)
        except ToolError:
            raise
        except Exception as error:
            current_scope().note("note", text=f"{tool.name} failed ({describe(error)}), and is tried again.")
        await anyio.sleep(
            min(_FIRST_BACKOFF * 2 ** min(attempt, 10), _LONGEST_BACKOFF) * random.uniform(0.5, 1)
        )
    return await _try_once(scope, tool, checked)


async def _try_once(scope: Scope, tool: Tool, checked: dict[str, Any]) -> Any:
    positional, named = tool.signature.bind(checked)
    try:
        if tool.timeout is None:
            return await scope.run.call(tool.function, *positional, **named)
        with anyio.move_on_after(tool.timeout):
            return await scope.run.call(tool.function, *positional, **named)
    except SystemExit as error:
        raise ToolError(f"{tool.name} tried to exit the process (status {error.code}).") from None
    except BaseExceptionGroup as group:
        raise leaf_error(group) from None
    text = f"{tool.name} timed out after {tool.timeout:g} s"
    if inspect.iscoroutinefunction(tool.function):
        raise TimeoutError(f"{text} and was cancelled.")
    raise (TimeoutError if tool.idempotent else OutcomeUnknown)(
        f"{text}. It may still be running: its outcome is unknown."
    )
