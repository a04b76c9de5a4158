"""What a step that raised has changed, kept from the steps beside it for as long as a resume may retry it."""

from __future__ import annotations

from collections.abc import Callable

from rolecall.journal.events import is_under
from rolecall.runtime.scope import current_scope
from rolecall.runtime.spans import rejoin
from rolecall.runtime.versions import has_first_release_events_left


class HeldChanges:
    """Those of one graph's steps.

    A resume takes back an error that ended the run, such as a model's outage. A step that had seen what the
    failed one left would then have another prompt, and the run would diverge.
    """

    def __init__(self) -> None:
        self._changes: list[tuple[str, Callable[[], None]]] = []  # each with the key of its step or item

    def hold(self, change: Callable[[], None]) -> None:
        """Call it from the step that raised."""
        scope = current_scope()
        if has_first_release_events_left(scope):  # version 0.1 held nothing back, so its steps saw the change
            change()
        else:
            self._changes.append((scope.key, change))

    async def apply_in_order(self) -> None:
        """The errors in the current scope stand, since the run goes on from them: by a retry, `on_error` or undos."""
        scope = current_scope()
        if any(is_under(key, scope.key) for key, _ in self._changes):
            await rejoin(scope, "ended")  # so that on resume the same steps come before this and after it
            self.apply(scope.key)

    def apply(self, place: str = "") -> None:
        """Make the changes that are held at a place, or all of them."""
        due = [change for key, change in self._changes if is_under(key, place)]
        self._changes = [(key, change) for key, change in self._changes if not is_under(key, place)]
        for change in due:
            change()
