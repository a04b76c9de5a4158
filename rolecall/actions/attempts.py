"""Calls a tool's function: its cache, its timeout and its retries."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import anyio

from rolecall.actions.cache import Cache, Identity, key_of
from rolecall.actions.generators import call_to_end, is_blocking
from rolecall.backoff import backoff_delay
from rolecall.errors import Blocked, ToolError, describe
from rolecall.journal.events import Data
from rolecall.runtime.scope import current_scope
from rolecall.runtime.tasks import leaf_error
from rolecall.text import without_passwords
from rolecall.values import value_data

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 5.0  # seconds


class OutcomeUnknown(ToolError):
    """A blocking tool was abandoned, and may yet take effect."""


class ToolSettings(Protocol):
    """The fields of a Tool."""

    name: str
    signature: Any
    timeout: float | None
    retries: int
    cache: Cache | None
    approval: bool | str
    idempotent: bool

    @property
    def function(self) -> Callable[..., Any]: ...

    @property
    def fallback(self) -> ToolSettings | None: ...


def result_data(name: str, value: Any) -> Data:
    return {"name": name, **value_data(value)}


def shown_to_model(error: BaseException) -> str:
    """A tool's error, without the keys and passwords that a library may have quoted in it."""
    return current_scope().secrets.scrub_error(without_passwords(describe(error)))


def note_failure(tool: ToolSettings, error: Exception, what_next: str) -> None:
    """Under `on_tool` hooks the error's text is left out, since they have not passed it."""
    scope = current_scope()
    why = "" if scope.held_results else f" ({shown_to_model(error)})"
    scope.note("note", text=f"{tool.name} failed{why}, {what_next}.")


async def invoke(tool: ToolSettings, args: dict[str, Any]) -> Data:
    """Call a tool with validated arguments, and give the event data of its result."""
    if tool.cache is None:
        return result_data(tool.name, await _with_retries(tool, args))
    # A tool that reads the run's deps may give each caller something else.
    deps = Identity(current_scope().run.deps) if tool.signature.contexts else None
    key = key_of(tool.function), deps, key_of(args)
    value, cached = await tool.cache._get(key, partial(_with_retries, tool, args))
    return result_data(tool.name, value) | {"cached": cached}


async def _with_retries(tool: ToolSettings, args: dict[str, Any]) -> Any:
    for retries in range(tool.retries):
        try:
            return await _try_once(tool, args)
        except (ToolError, Blocked):
            raise
        except Exception as error:
            note_failure(tool, error, "and is tried again")
        await anyio.sleep(backoff_delay(retries, _FIRST_BACKOFF, _LONGEST_BACKOFF))
    return await _try_once(tool, args)


async def _try_once(tool: ToolSettings, args: dict[str, Any]) -> Any:
    positional, named = tool.signature.bind(args)
    try:
        if tool.timeout is None:
            return await call_to_end(tool.function, *positional, **named)
        with anyio.move_on_after(tool.timeout):
            return await call_to_end(tool.function, *positional, **named)
    except SystemExit as error:
        raise ToolError(f"{tool.name} tried to exit the process (status {error.code}).") from None
    except BaseExceptionGroup as group:
        raise leaf_error(group) from None
    text = f"{tool.name} timed out after {tool.timeout:g} s"
    if not is_blocking(tool.function):
        raise TimeoutError(f"{text} and was cancelled.")
    raise (TimeoutError if tool.idempotent else OutcomeUnknown)(
        f"{text}. It may still be running: its outcome is unknown."
    )
