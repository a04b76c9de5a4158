"""Takes messages through `on_input` and `on_output` hooks."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Protocol, runtime_checkable

from rolecall.errors import ConfigError
from rolecall.journal.events import Data
from rolecall.messages import Message, files_of, output_of, with_text
from rolecall.model_types import Model, StandIn
from rolecall.runtime.actor import Guard
from rolecall.runtime.held_events import HeldEvents, SkipToAnswer
from rolecall.runtime.hook_calls import HookCall, Record, block, hook_call
from rolecall.runtime.hooks import hooks_for, with_hooks
from rolecall.runtime.scope import Scope
from rolecall.runtime.tasks import leaf_error
from rolecall.values import json_text


@runtime_checkable
class _Reader(Protocol):
    """A guard that is a role."""

    @property
    def llm(self) -> Model: ...


async def screen_input(scope: Scope, message: Message, guards: Sequence[Guard]) -> Message:
    """The message as the hooks pass it on. If they block it, the run ends."""
    call = hook_call(scope, "on_input", guards)
    if call:
        _ask_as_readers(call.inside, [guard for guard in guards if guard not in scope.guards])
    return await _screen(scope, message, call)


def _ask_as_readers(inside: Scope, readers: Sequence[Guard]) -> None:
    """No turn has begun, yet a hook's own call may quote the message.

    So it passes the hooks of the message's readers, and goes to the role's own model if only one role reads.
    """
    inside.guards = with_hooks(inside.guards, *(reader.hooks for reader in readers))
    models = [reader.llm for reader in readers if isinstance(reader, _Reader)]
    if len(models) == 1 and not isinstance(models[0], StandIn):
        inside.llm = models[0]


async def screen_output(scope: Scope, message: Message) -> Message:
    """`screen_input` for an answer that is no turn's, such as an SOP's result."""
    return await _screen(scope, message, hook_call(scope, "on_output"))


async def _screen(scope: Scope, message: Message, call: HookCall | None) -> Message:
    if call is None:
        return message
    return _passed(scope, message, await call.record(lambda: _through_hooks(call, message)))


class OutputScreen:
    """Made at the start of a turn, to keep its answer from the events until hooks have passed it."""

    def __init__(self, scope: Scope, answer_tool: str | None) -> None:
        self._scope = scope
        has_hooks = scope.guards and hooks_for("on_output", scope.guards, scope.running_hooks)
        scope.held = self._held = (
            HeldEvents(scope.run.log, scope.role, scope.key, self._take_snapshot, answer_tool)
            if has_hooks
            else None
        )
        self._state_at_reply: dict[str, Data] | None = None
        self._recorded_verdict: Data | None = None

    def _take_snapshot(self) -> None:
        if checkpointer := self._scope.run.checkpointer:
            self._state_at_reply = checkpointer.changes.snapshot(self._scope.windows)

    async def unchecked_answer(self, find: Callable[[], Awaitable[Message | None]]) -> Message | None:
        """What `find` gives. An answer that hooks replaced was never stored, so on resume it is empty."""
        try:
            return await find()
        except (SkipToAnswer, BaseExceptionGroup) as caught:
            skip = leaf_error(caught)
            if not isinstance(skip, SkipToAnswer):
                raise
            self._recorded_verdict = skip.verdict
            return Message()

    @property
    def applies(self) -> bool:
        return bool(self._recorded_verdict) or _has_output_hooks(self._scope)

    async def screen(self, answer: Message) -> Message:
        """The answer as the hooks pass it on."""
        scope, verdict = self._scope, self._recorded_verdict
        call = hook_call(scope, "on_output")
        if call is None:
            return _passed(scope, answer, verdict or {})

        async def job() -> Data:
            return verdict or await _through_hooks(call, answer)

        def finish(result: Data, record: Record) -> None:
            changed = {name: value for name, value in result.items() if name in ("message", "blocked")}
            if self._held and changed:
                self._held.replace(
                    answer.content, result["message"].content if "message" in result else "", changed
                )
                # A resumed turn skips the code that followed the replaced reply, so its changes are kept.
                if scope.run.checkpointer and self._state_at_reply is not None:
                    scope.run.checkpointer.changes.make_due_since(self._state_at_reply, scope.windows)
            record(result)

        try:
            passed = _passed(scope, answer, await call.record(job, finish=finish))
        finally:
            self.release(notify=False)  # if the hooks did not finish: the reply is paid for, but unchecked
        if self._held and scope.run.log.wants_text and not scope.running_hooks:
            scope.run.log.stream_text(scope.role, call.key, {"text": passed.content})
            if passed.instruct_content is not None and passed.content == json_text(output_of(passed)):
                with suppress(ValueError):
                    scope.run.log.stream_text(
                        scope.role, call.key, {"value": json.loads(passed.content)}, "partial"
                    )
        return passed

    def release(self, *, notify: bool = True) -> None:
        if self._held:
            self._held.release(notify=notify)


def _has_output_hooks(scope: Scope) -> bool:
    return bool(scope.held or (scope.replay and scope.replay.has_hooks(scope.peek_key("on_output"))))


def withholds_answer(scope: Scope, tool: str) -> bool:
    """Whether to skip the call of a tool that gives the answer, since its events would get ahead of the hooks."""
    recorded = scope.replay.last_start(scope.peek_key()) if scope.replay else None
    # A recorded call is from before the hooks were added.
    was_called = recorded and recorded.kind == "tool_call" and recorded.name == tool
    return _has_output_hooks(scope) and not was_called


async def _through_hooks(call: HookCall, message: Message) -> Data:
    """An input goes from the outermost hook inwards, and an answer comes the other way."""
    passed = message
    for hook in call.hooks if call.name == "on_input" else reversed(call.hooks):
        returned = await call.call(hook, getattr(hook, call.name), passed)
        if not isinstance(returned, Message | str):
            raise ConfigError(f"{type(hook).__name__}.{call.name} must return the message, not {returned!r}.")
        passed = _edited(passed, returned)
    return {} if vars(passed) == vars(message) else {"message": passed}


def _passed(scope: Scope, message: Message, verdict: Data) -> Message:
    if "blocked" in verdict:
        block(scope, verdict["blocked"])
    passed: Message = verdict.get("message", message)
    return passed


def _edited(old: Message, returned: Message | str) -> Message:
    """The old message with a hook's changes. It keeps its id, sender and addressees unless they were set."""
    if isinstance(returned, str):
        changes: Data = {"content": returned}
    else:
        names = returned.model_fields_set - {"id"} | {"images", "instruct_content"}
        names |= {"files"} if files_of(old) else set()
        changes = {name: getattr(returned, name) for name in names}
    new = old.model_copy(update=changes)
    if old.instruct_content is None or old.content != json_text(output_of(old)):
        return new
    # The text is the typed value's JSON, so what was removed from one must go from the other too.
    if new.instruct_content is not None and new.instruct_content is not old.instruct_content:
        return new.model_copy(update={"content": json_text(output_of(new))})
    with suppress(ValueError):
        typed = new.model_copy(update={"instruct_content": old.instruct_content})
        return typed if new.content == old.content else with_text(typed, new.content)
    return new.model_copy(update={"instruct_content": None})
