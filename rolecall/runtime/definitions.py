"""A run of a YAML SOP stores the files' text, and can be told to finish on that."""

from __future__ import annotations

from collections.abc import Sequence

from rolecall.errors import ConfigError
from rolecall.journal.events import Event
from rolecall.runtime.target import Target


def definition_to_follow(events: Sequence[Event], asked: bool) -> dict[str, str] | None:
    """A run that has once gone on with its stored definition keeps to it. None means today's."""
    if not (
        asked or any(event.kind == "run_resumed" and "stored_definition" in event.data for event in events)
    ):
        return None
    if "definition" not in events[0].data:
        raise ConfigError(
            f"Run {events[0].run_id} has no stored definition. Only a run of an SOP from a YAML file stores one."
        )
    return dict(events[0].definition)


def target_for(target: Target, events: Sequence[Event], asked: bool = False) -> Target:
    definition = definition_to_follow(events, asked)
    return target if definition is None else target.as_defined(definition)
