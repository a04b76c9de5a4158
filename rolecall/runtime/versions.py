"""Lets new code tell a run that the old code had already taken past a point."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rolecall.errors import ConfigError
from rolecall.journal.events import parent_of
from rolecall.runtime.run import Run
from rolecall.runtime.scope import Scope
from rolecall.text import short_hash

_HOOKS = ("on_model", "on_tool", "on_output", "system_prompt")
_BUILT_IN = "rolecall:"  # how the labels of rolecall's own changes since version 0.1 begin
_first_release_checks: list[Callable[[], bool]] = []


def replays_first_release() -> bool:
    """Whether a test is replaying model calls that version 0.1 recorded."""
    return any(check() for check in _first_release_checks)


@contextmanager
def first_release_when(check: Callable[[], bool]) -> Iterator[None]:
    """For the pytest plugin: inside the block, in every thread, `replays_first_release` asks this function."""
    _first_release_checks.append(check)
    try:
        yield
    finally:
        _first_release_checks.remove(check)


def has_first_release_events_left(scope: Scope) -> bool:
    """Whether a resumed run has yet to play events that version 0.1 recorded."""
    replay = scope.replay
    return bool(replay and replay.next_event.seq < replay.playback.comparer.first_release_before)


def has_gone_on(scope: Scope) -> bool:
    """Whether the recorded run did anything more in this line of work."""
    replay = scope.replay
    if replay is None:
        return False
    return replay.has_more_in(scope.key) or any(replay.has_hooks(scope.peek_key(name)) for name in _HOOKS)


def has_begun(scope: Scope, place: str) -> bool:
    """Whether the recorded run did anything at a place that the code has yet to reach."""
    return bool(scope.replay and scope.replay.has_more_in(place))


def has_ended(scope: Scope) -> bool:
    """Whether the recorded run finished the graph that is about to begin in this scope."""
    replay = scope.replay
    if replay is None:
        return False
    # Blocked steps are recorded once all others have ended.
    blocked = (e for e in replay.still_to_come(scope.key) if e.data.get("status") == "blocked")
    if any(event.kind == "step_finished" and parent_of(event.key) == scope.key for event in blocked):
        return True
    if scope.key:
        return replay.has("rejoined", scope.peek_key("ended"))
    return replay.complete or replay.has("message", scope.peek_key("message"))


def follows_new_code(scope: Scope, label: str, was_passed: Callable[[], bool]) -> bool:
    """False if the run `was_passed` here by older code, and from then on wherever the label is asked about.

    A built-in label is also False under a test's recording from 0.1, which has replies only for the old code.
    """
    if not (isinstance(label, str) and label.strip()):
        raise ConfigError(f'A change\'s label is a text such as "add-fraud-check", not {label!r}.')
    run = scope.run
    is_held_back = label.startswith(_BUILT_IN) and replays_first_release()
    if not run.is_stored:
        return not is_held_back
    key = scope.next_key(f"version:{short_hash(label, 4)}.")
    if recorded := scope.replay and scope.replay.note(key):
        return bool(recorded.is_new)
    old_sides = run.resources.singleton(_OldSides).of(run)
    is_new = not (is_held_back or label in old_sides or was_passed())
    if not is_new:
        old_sides.add(label)
    run.log.emit("version", scope.role, key, {"label": label, "is_new": is_new})
    return is_new


class _OldSides:
    """The labels of the changes whose old side a run follows. Its events are searched for them only once."""

    _labels: set[str] | None = None

    def of(self, run: Run) -> set[str]:
        if self._labels is None:
            verdicts = (event for event in run.log.events.in_memory() if event.kind == "version")
            self._labels = {event.label for event in verdicts if not event.is_new}
        return self._labels
