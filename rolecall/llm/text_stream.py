"""Gives a run's listeners a reply while it is being written."""

from __future__ import annotations

from typing import Any

from rolecall.runtime.scope import Scope


class TextStream:
    """Gives listeners a reply's text. `ahead` says that the call has not been made yet."""

    def __init__(self, scope: Scope, *, ahead: bool = False) -> None:
        # With `on_output` hooks only the answer streams, once it has passed. A hook's own calls never do.
        self.is_wanted = scope.run.log.wants_text and not scope.held and not scope.running_hooks
        self._scope = scope
        self._key = "" if not self.is_wanted else scope.peek_key() if ahead else scope.last_key()

    def __call__(self, text: str, **more: Any) -> None:
        if self.is_wanted:
            self._scope.run.log.stream_text(self._scope.role, self._key, {"text": text, **more})

    def restart(self) -> None:
        self("", restart=True)
