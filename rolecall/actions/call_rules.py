"""Who asked for a tool call, and what it is checked against."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from rolecall.actions.permissions import permissions_in
from rolecall.runtime.actor import Permissions
from rolecall.runtime.scope import Scope

_tool_for_model: ContextVar[str] = ContextVar("rolecall_tool_for_model", default="")


@dataclass(frozen=True, slots=True)
class CallRules:
    permissions: Sequence[Permissions]
    by_model: bool
    as_in_first_release: bool  # version 0.1 asked for the call, and it checked arguments otherwise

    @contextmanager
    def running(self, tool_name: str) -> Iterator[None]:
        """Around the tool's function, for `is_called_by_model`."""
        token = _tool_for_model.set(tool_name if self.by_model else "")
        try:
            yield
        finally:
            _tool_for_model.reset(token)


def rules_for_next_call(scope: Scope, *, by_model: bool) -> CallRules:
    """Take these before the call's `action` event is written."""
    return CallRules(permissions_in(scope), by_model, scope.was_noted_by_first_release("action"))


def is_called_by_model(tool_name: str) -> bool:
    """For a tool that is running: whether a model asked for it, and so will read its result."""
    return _tool_for_model.get() == tool_name
