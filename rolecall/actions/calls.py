"""One tool call: its hooks, the check of its arguments, its permission, the gate, and its fallback."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import anyio

from rolecall.actions.attempts import (
    OutcomeUnknown,
    ToolSettings,
    invoke,
    note_failure,
    result_data,
    shown_to_model,
)
from rolecall.actions.call_rules import CallRules, rules_for_next_call
from rolecall.actions.earlier_signatures import earlier_signature
from rolecall.actions.permissions import PermissionRequest, rules_for, verdict
from rolecall.actions.wrappers import bound_values, layers_of
from rolecall.errors import Blocked, ConfigError, JournalError, ToolError
from rolecall.journal.events import Data
from rolecall.limits import StopReason
from rolecall.model_types import ToolCall
from rolecall.questions import Approve, Refuse, Reply
from rolecall.runtime.actor import Permissions
from rolecall.runtime.asking import (
    ask_about_interrupted,
    ask_person,
    was_asked_about_interrupted,
    was_asked_to_approve,
    was_started_unasked,
)
from rolecall.runtime.budget import count_tool_call
from rolecall.runtime.digests import digest_of
from rolecall.runtime.gate import Effect, pass_gate
from rolecall.runtime.held_results import HeldResult
from rolecall.runtime.hook_calls import HookCall, Record, block, hook_call
from rolecall.runtime.keys import keys_in
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.tasks import Suspended
from rolecall.runtime.verdicts import Decide, recorded_verdict, verdict_after_pause
from rolecall.values import Shown, json_text, raw_json_text

DELEGATE = "__rolecall_delegate__"  # an attribute of the function of a tool that only runs a role
_EDITS = 3  # tries that a person gets at valid arguments
_SUPERSEDED = {"error": "A hook made another call instead.", "superseded": True}


class NotAllowed(ToolError):
    """The permissions, a hook or a person stopped a call."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    """How a call went: `text` and `attachments` are for the model, `value` and `error` for code."""

    text: str
    value: Any = None
    error: Exception | None = None
    attachments: tuple[str, ...] = ()  # the URLs of pictures and PDFs

    @property
    def shown(self) -> Shown:
        return Shown(self.text, self.attachments)


def failure(error: Exception) -> ToolResult:
    return ToolResult(f"Error: {shown_to_model(error)}", error=error)


def _result(data: Data) -> ToolResult:
    if "error" in data:
        return failure(ToolError(data["error"]))
    text = data["text" if "text" in data else "value"]
    return ToolResult(text, data["value"], attachments=tuple(data.get("attachments", ())))


async def call_tool(tool: ToolSettings, args: dict[str, Any]) -> Any:
    """One call from code, whose failure is raised."""
    return (await result_of_call(tool, args)).value


async def result_of_call(tool: ToolSettings, args: dict[str, Any]) -> ToolResult:
    scope = current_scope(lambda: tool.name + raw_json_text(args))
    rules = rules_for_next_call(scope, by_model=False)
    scope.note("action", name=tool.name, args=args)
    result = await run_call(tool, ToolCall(tool.name, args), rules, {tool.name: tool})
    scope.note("observation", name=tool.name, text=result.text, error=result.error is not None)
    if result.error:
        raise result.error
    if not scope.call and not isinstance(result.value, str):
        try:
            scope.run.require_storable(result.value, f"The result of {tool.name}")
        except JournalError as error:
            warnings.warn(
                f"{error} After a resume, your code would get it as text or plain data.", stacklevel=1
            )
    return result


async def run_call(
    tool: ToolSettings, call: ToolCall, rules: CallRules, others: Mapping[str, ToolSettings]
) -> ToolResult:
    """Make a call. A hook may turn it into a call to one of the `others`."""
    scope = current_scope()
    if hooks := hook_call(scope, "on_tool"):
        return await _through_hooks(hooks, call, rules, others)
    return await _checked_call(scope, tool, call.args, rules, None)


async def _through_hooks(
    hooks: HookCall, call: ToolCall, rules: CallRules, tools: Mapping[str, ToolSettings]
) -> ToolResult:
    """What the hooks hand back is recorded in place of the tool's own result."""
    held: list[HeldResult] = []
    hooks.inside.held_results = (*hooks.scope.held_results, held)

    # A call's key comes from its order, so a hook's concurrent calls take turns, and none follows a pause.
    one_at_a_time, is_paused = anyio.Lock(fast_acquire=True), False

    async def proceed(edited: ToolCall) -> Any:
        nonlocal is_paused
        if not isinstance(edited, ToolCall) or edited.name not in tools:
            raise ConfigError(f"In on_tool, proceed takes a ToolCall for one of {', '.join(tools)}.")
        scope = current_scope()
        scope.held_results = hooks.inside.held_results
        async with one_at_a_time:
            if is_paused:
                raise Suspended
            try:
                result = await _checked_call(scope, tools[edited.name], edited.args, rules, held)
            except Suspended:
                is_paused = True
                raise
        # The tool's result is not stored yet, so a worker that is shutting down must let the hooks finish.
        hooks.inside.in_unrepeatable_call = True
        if result.error:
            hooks.call_errors.append(result.error)
            raise result.error
        return result.value

    async def job() -> Data:
        try:
            # A copy, so that a hook which edits the arguments in place does not rewrite the model's reply.
            return result_data(
                call.name, await hooks.around(replace(call, args=copy.copy(call.args)), proceed)
            )
        except (Blocked, ToolError) as error:
            shown = NotAllowed(str(error)) if isinstance(error, Blocked) else error
            hooks.call_errors.append(shown)
            raise shown from error.__cause__

    def finish(data: Data, record: Record) -> None:
        if not held:
            return record(data)
        *earlier, last = held
        for result in earlier:
            hooks.scope.emit("tool_result", result.key, {"name": result.data["name"]} | _SUPERSEDED)
        record(data | {name: last.data[name] for name in ("name", "cached") if name in last.data}, last.key)

    request = {"name": call.name, "args": call.args}
    try:
        return _result(await hooks.record(job, digest_of(hooks.scope, request), finish, request))
    except Exception as error:
        return failure(error)


async def _checked_call(
    scope: Scope,
    tool: ToolSettings,
    args: dict[str, Any],
    rules: CallRules,
    held: list[HeldResult] | None,
) -> ToolResult:
    # The tool's result or error may quote a key that is bound to it, and its instance may have a new one by now.
    scope.run.keyring.search(tool.function, _keys_bound_to)
    signature, permissions = tool.signature, rules.permissions
    if rules.as_in_first_release:  # What it refused stays refused, and what it ran has been run.
        signature = earlier_signature(signature, tool.function)
    try:
        checked = signature.check(args)
        # Version 0.1 ignored permissions that were assigned in mid-turn, and what it ran has been run.
        digest = partial(digest_of, scope, {"name": tool.name, "args": args})
        in_force = () if permissions and scope.was_made_by_older_release(digest) else permissions
        must_ask = await _verdict(scope, tool, args, checked, in_force) == "ask" or tool.approval
        # The rules may have changed since a pause. It is too late to ask about a call that has begun.
        lacks_approval = bool(must_ask) and was_started_unasked(scope, digest)
        if (must_ask and not lacks_approval) or was_asked_to_approve(scope, tool.name):
            match await _approval(scope, tool, args):
                case Reply(text):
                    return ToolResult(text, text)
                case Approve() as approval if approval.args is not None:
                    args = approval.applied_to(args)
                    checked = tool.signature.check(args)
                    await _verdict(scope, tool, args, checked, permissions)
                case _:
                    await _verdict(scope, tool, args, checked, in_force, verdict_after_pause)
    except ToolError as error:
        return failure(error)
    try:
        effect = _effect(scope, tool, args, checked, held, rules, lacks_approval=lacks_approval)
        return _result(await pass_gate(scope, effect))
    except Blocked as blocked:
        block(scope, str(blocked))
    except Exception as error:
        if tool.fallback is None or isinstance(error, OutcomeUnknown):
            return failure(error)
        note_failure(tool, error, f"so {tool.fallback.name} is tried")
    fallback = tool.fallback
    return await run_call(fallback, ToolCall(fallback.name, args), rules, {fallback.name: fallback})


def _keys_bound_to(function: Callable[..., Any]) -> Iterable[str]:
    return keys_in({"bound": bound_values(layers_of(function))}, most=200)


async def _verdict(
    scope: Scope,
    tool: ToolSettings,
    args: dict[str, Any],
    checked: dict[str, Any],
    permissions: Sequence[Permissions],
    on_record: Callable[[Scope, str, Decide], Awaitable[str]] = recorded_verdict,
) -> str:
    """Fixed rules are part of the code, and only what a function decides is recorded."""
    rules = rules_for(permissions, tool.name)
    decide = partial(verdict, rules, PermissionRequest(scope.role, tool.name, checked, scope.run.deps))
    if any(map(callable, rules)):
        found = await on_record(scope, digest_of(scope, {"name": tool.name, "args": args}), decide)
        found = "deny" if "deny" in rules else found
    else:
        found = await decide()
    if found == "deny":
        raise NotAllowed(f"Permission denied: {scope.role} may not make this call to {tool.name}.")
    return found


async def _approval(scope: Scope, tool: ToolSettings, args: dict[str, Any]) -> Approve | Reply:
    reason = f" {tool.approval}" if isinstance(tool.approval, str) else ""
    text, mistake = f"May {scope.role or 'the run'} call {tool.name}({json_text(args)})?{reason}", ""
    for _ in range(_EDITS):
        answer = await ask_person("tool", mistake + text, tool.name, args)
        if isinstance(answer, Refuse):
            raise NotAllowed(f"A person refused this call to {tool.name}. {answer.reason}".strip())
        try:
            if isinstance(answer, Approve) and (answer.args or answer.replace):
                tool.signature.check(answer.applied_to(args))
            return answer
        except ToolError as error:  # the person made this mistake, so the person is told, not the model
            mistake = f"That edit was not used. {error}\n"
    raise NotAllowed(f"The call to {tool.name} did not run. {mistake}".strip())


def _effect(
    scope: Scope,
    tool: ToolSettings,
    args: dict[str, Any],
    checked: dict[str, Any],
    held: list[HeldResult] | None,
    rules: CallRules,
    *,
    lacks_approval: bool,
) -> Effect:
    """An interrupted call that `lacks_approval` runs again only if a person agrees, even if it is idempotent."""

    async def perform() -> Data:
        with rules.running(tool.name):
            return await invoke(tool, checked)

    async def admit() -> None:
        if not count_tool_call(scope.meters):
            scope.run.status.halt(StopReason.max_tool_calls)

    async def interrupted() -> Data | None:
        warning = tool.approval if lacks_approval and isinstance(tool.approval, str) else ""
        match await ask_about_interrupted(tool.name, args, warning):
            case Reply(text):
                return {"name": tool.name, "value": text}
            case Refuse(reason):
                return {
                    "name": tool.name,
                    "error": f"{tool.name} was interrupted and failed. {reason}".strip(),
                }
        return None

    request = {"name": tool.name, "args": args}
    # With a cache, a timeout or further tries, the same work might not be done again.
    is_plain = not (tool.cache or tool.timeout or tool.retries)
    is_delegate = hasattr(tool.function, DELEGATE) and tool.idempotent and is_plain
    needs_person = not tool.idempotent or lacks_approval or was_asked_about_interrupted(scope)
    settle = interrupted if needs_person and not is_delegate else None
    return Effect("tool_call", request, perform, digest_of(scope, request), admit, settle, held, is_delegate)
