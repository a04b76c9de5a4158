"""Calling hooks, and recording what they gave so that a resumed run can skip them."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, NoReturn, Protocol

from rolecall.errors import Blocked, ConfigError
from rolecall.journal.codec import Codec
from rolecall.journal.events import RESULT_KINDS, Data
from rolecall.limits import StopReason
from rolecall.model_types import StandIn
from rolecall.runtime.actor import Guard
from rolecall.runtime.context import RunContext
from rolecall.runtime.deliveries import start_deliveries
from rolecall.runtime.held_events import SkipToAnswer
from rolecall.runtime.hooks import Hook, hooks_for
from rolecall.runtime.scope import Scope

# A system prompt that is a function is recorded as the hooks are.
HookName = Literal["on_input", "on_model", "on_tool", "on_output", "system_prompt"]


class Record(Protocol):
    """Writes the hooks' result: as an event of its own, or as the result of the tool call that they made."""

    def __call__(self, result: Data, tool_key: str = "") -> None: ...


def block(scope: Scope, reason: str) -> NoReturn:
    """End the run with the stop reason `blocked`."""
    scope.note("cut_short", reason=StopReason.blocked.value, in_step=False, text=reason)
    scope.run.status.halt(StopReason.blocked)


def hook_call(scope: Scope, name: HookName, guards: Iterable[Guard] | None = None) -> HookCall | None:
    """The hooks to go through here, or None if there are none.

    On resume the journal decides: a call that finished with hooks keeps their result, and one that
    finished without them gets none.
    """
    key = scope.next_key(name)
    hooks = hooks_for(name, scope.guards if guards is None else guards, scope.running_hooks)
    is_recorded = scope.replay and scope.replay.has_hooks(key)
    return (
        HookCall(scope, name, key, hooks) if is_recorded or (hooks and not _was_passed(scope, key)) else None
    )


def _was_passed(scope: Scope, key: str) -> bool:
    """Whether the recorded run got past this point without hooks: it has finished something later."""
    if scope.replay is None or scope.replay.has_hooks(key):
        return False
    later = scope.replay.still_to_come(scope.key)
    return any(
        event.kind not in RESULT_KINDS and event.kind not in ("answer", "permission") for event in later
    )


class HookCall:
    """One pass through the hooks of one kind, recorded so that a resumed run can skip it.

    The hooks' own code runs in a branch. The calls that they let through are made in the caller's scope,
    and so have the same keys as without hooks.
    """

    def __init__(self, scope: Scope, name: HookName, key: str, hooks: Sequence[Hook] = ()) -> None:
        self.scope, self.name, self.key, self.hooks = scope, name, key, hooks
        self.call_errors: list[Exception] = []  # these are results, and are recorded
        self.inside = inside = scope.branch(key)
        if scope.actor and not isinstance(scope.actor.llm, StandIn):
            inside.llm = scope.actor.llm
        inside.actor, inside.held, inside.call = None, None, key

    async def call(self, hook: object, function: Callable[..., Any], *args: Any) -> Any:
        """Call a hook's method, or a prompt function, with the context as its first or second argument."""
        with self.inside.reentered() as scope:
            scope.running_hooks = (*scope.running_hooks, hook)
            result = function(*args[:1], RunContext(), *args[1:])
            return await result if inspect.isawaitable(result) else result

    async def around(self, value: Any, innermost: Callable[..., Awaitable[Any]]) -> Any:
        """Go through `on_model` or `on_tool` hooks. Keywords given to `proceed` reach `innermost`."""

        async def proceed(depth: int, earlier: dict[str, Any], value: Any, **options: Any) -> Any:
            options = earlier | options
            if depth < len(self.hooks):
                hook, rest = self.hooks[depth], partial(proceed, depth + 1, options)
                return await self.call(hook, getattr(hook, self.name), value, rest)
            with self.scope.reentered() as scope:
                scope.windows = self.inside.windows
                return await innermost(value, **options)

        return await proceed(0, {}, value)

    async def record(
        self,
        job: Callable[[], Awaitable[Data]],
        digest: str = "",
        finish: Callable[[Data, Record], None] = lambda result, record: record(result),
        request: Data | None = None,
    ) -> Data:
        """Run a job and record what it gives, or return the recorded result. `finish` may write more.

        `digest` is that of the `request`, the call that the hooks are given.
        """
        with self.scope.run.waiting():
            result = await self._replayed(digest, request or {})
            if result is None:
                result = await self._perform(job, digest, finish)
        if "replaced" in result:
            raise SkipToAnswer(result["replaced"])
        return result

    async def _replayed(self, digest: str, request: Data) -> Data | None:
        scope, replay = self.scope, self.scope.replay
        if replay is None:
            return None
        if end := replay.hook_end(self.key, digest, request, scope.peek_key()):
            calls = {
                scope.key_of(f"{series}{number}{again}")
                for series in ("", "on_tool", "permission")  # a tool's fallback has hooks of its own
                for number in range(scope.counters.get(series, -1) + 1, end.counters.get(series, -1) + 1)
                for again in ("", "+")
            }
            scope.counters.update(end.counters)
            calls.add(scope.peek_key())  # a question that they asked before a pause, and did not ask again
            return await replay.play_hooks(end, calls)
        replay.withdraw_question(scope.peek_key())  # they may now block that call, or change it
        # If they had let a call through, the log is waiting for it, and they must run again at once.
        if not (replay.starts(scope.peek_key()) or replay.has("permission", scope.peek_key("permission"))):
            await replay.wait_until_next("hook_result", self.key)
        from rolecall.runtime.replay.hook_log import HookLog  # slow to import, and only a resume needs it

        self.inside.replay = HookLog(*replay.record_of(self.key), replay.playback, outer=replay)
        start_deliveries(self.inside)
        return None

    async def _perform(
        self, job: Callable[[], Awaitable[Data]], digest: str, finish: Callable[[Data, Record], None]
    ) -> Data:
        scope, run = self.scope, self.scope.run
        if not (scope.replay and scope.replay.has_hooks(self.key)):
            facts = {"name": self.name, "digest": digest, **scope.cleanup_facts()}
            run.log.emit("hook_call", scope.role, self.key, facts)
            run.flush_soon()  # a reply that was held back until now must outlast a crash in the hooks
        counters = scope.counters.copy()

        def record(result: Data, tool_key: str = "") -> None:
            # Changes must be written in order, so those of a reply that is held back wait for a later event.
            if not (scope.held and scope.held.is_reply(result)):
                result = result | scope.changes(tentative="error" in result)
            scope.emit("tool_result" if tool_key else "hook_result", tool_key or self.key, result)

        async def end(result: Data) -> None:
            if scope.replay:
                await scope.replay.wait_until_drained()
            self.inside.stop_recording_changes()
            used = {series: n for series, n in scope.counters.items() if counters.get(series) != n}
            finish(result | {"hook": self.key, "counters": used}, record)
            run.flush_soon()

        with self.inside.recording_changes():
            try:
                result = await job()
            except Blocked as blocked:
                result = {"blocked": str(blocked)}
            except SkipToAnswer as skip:
                result = {"replaced": skip.verdict}
            except Exception as error:
                if not any(error is known for known in self.call_errors):
                    # A retry or a replanner must not go on without the hook.
                    scope.fail_run(error, scope.role or self.name)
                await end(Codec.encode_error(error, scope.secrets))
                raise
            await end(result)
        return result


async def computed_prompt(scope: Scope, function: Callable[[RunContext], Any]) -> str:
    """What a `system_prompt` function gives. It is recorded, since it may hold such things as the date."""
    call = HookCall(scope, "system_prompt", scope.next_key("system_prompt"))

    async def job() -> Data:
        text = await call.call(function, function)
        if not isinstance(text, str):
            raise ConfigError(f"{scope.role}'s system_prompt function must return a text, not {text!r}.")
        return {"text": text}

    result = await (job() if _was_passed(scope, call.key) else call.record(job))
    if "blocked" in result:
        block(scope, result["blocked"])
    return str(result["text"])
