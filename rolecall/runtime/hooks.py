"""Hooks: users' code around inputs, model calls, tool calls and answers."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Protocol

from rolecall.bases import Setup
from rolecall.errors import ConfigError
from rolecall.messages import Message
from rolecall.model_types import Model, ModelRequest, ModelResponse, ToolCall
from rolecall.runtime.actor import Guard, HookList
from rolecall.runtime.context import RunContext

_METHODS = ("on_input", "on_model", "on_tool", "on_output")


class ProceedToModel(Protocol):
    """The type of `proceed` in `on_model`."""

    async def __call__(self, request: ModelRequest, /, *, llm: Model | None = None) -> ModelResponse: ...


class Hook(Setup):
    """Code that checks or changes a run's inputs, model calls, tool calls and answers.

    Override any of the four methods, and pass an instance in `hooks=` to a run, Team, SOP or Role. Raise
    `Blocked` to stop what a method was given. A resumed run does not call the hooks of a finished call again.
    """

    async def on_input(self, message: Message, context: RunContext) -> Message:
        """Called with a message from outside, before it is stored. Return it, or a message to use in its place."""
        return message

    async def on_model(
        self, request: ModelRequest, context: RunContext, proceed: ProceedToModel
    ) -> ModelResponse:
        """Called around each model call. Return `await proceed(request)`, or a response of your own.

        `proceed(request, llm=other)` sends the request to another model.
        """
        return await proceed(request)

    async def on_tool(
        self, call: ToolCall, context: RunContext, proceed: Callable[[ToolCall], Awaitable[Any]]
    ) -> Any:
        """Called around each tool call and its permission check. What it returns is the call's result.

        `await proceed(call)` returns the tool's value, or raises its error.
        """
        return await proceed(call)

    async def on_output(self, message: Message, context: RunContext) -> Message:
        """Called with a turn's answer, before it is published. Return it, or a message to use in its place."""
        return message


def checked_hooks(hooks: Any) -> list[Hook]:
    """What `hooks=` was given, as a list."""
    found: list[Any] = list(hooks_attribute(hooks))
    for hook in found:
        if not isinstance(hook, Hook):
            hint = " Add ()." if isinstance(hook, type) else ""
            raise ConfigError(f"hooks= takes a list of Hook instances, not {hook!r}.{hint}")
        for name in _METHODS:
            if not inspect.iscoroutinefunction(getattr(hook, name)):
                raise ConfigError(f"{type(hook).__name__}.{name} must be an async def.")
        if not any(_overrides(hook, name) for name in _METHODS):
            text = f"{type(hook).__name__} does nothing: it overrides none of {', '.join(_METHODS)}."
            warnings.warn(text, stacklevel=3)
    return found


def hooks_attribute(value: object) -> Sequence[object]:
    """The items of a Role's, Team's or SOP's `hooks`. A subclass may use that name for something else."""
    return value if isinstance(value, list | tuple) else () if value is None else (value,)


def holds_hooks(value: object) -> bool:
    """Whether a `hooks` attribute is meant for rolecall."""
    return any(
        issubclass(item if isinstance(item, type) else type(item), Hook) for item in hooks_attribute(value)
    )


def with_hooks(guards: tuple[Guard, ...], *lists: Sequence[object]) -> tuple[Guard, ...]:
    return (*guards, *(HookList(hooks) for hooks in lists if hooks))


def hooks_for(name: str, guards: Iterable[Guard], running: Sequence[object] = ()) -> list[Hook]:
    """The hooks that override a method, outermost first. One that is given at several levels counts once."""
    found: list[Hook] = []
    # A call made two hooks deep passes none, or hooks that each ask a model would multiply the calls.
    if len(running) > 1:
        return found
    for guard in guards:
        for hook in guard.hooks:
            is_new = not any(hook is other for other in (*found, *running))
            if isinstance(hook, Hook) and is_new and _overrides(hook, name):
                found.append(hook)
    return found


def _overrides(hook: Hook, name: str) -> bool:
    return name in vars(hook) or getattr(type(hook), name) is not getattr(Hook, name)
