"""What a run has used, counted from its events."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from rolecall.journal.events import Event


@dataclass(slots=True)
class Usage:
    """Calls, tokens, US dollars and seconds; `roles` has the same for each role.

    `cost` is None if no call had a known price, and leaves out the `unpriced_calls`. The tokens of
    `estimated_calls` are estimates, because the server reported none. `input_tokens` includes those
    that were read from the provider's prompt cache, and those written to it.
    """

    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    seconds: float = 0.0
    unpriced_calls: int = 0
    estimated_calls: int = 0
    roles: dict[str, Usage] = field(default_factory=dict)
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def tokens(self) -> int:
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens


def usage_of_role(usage: Usage, role: str) -> Usage:
    if role not in usage.roles:
        usage.roles[role] = Usage()
    return usage.roles[role]


def count_event(total: Usage, event: Event) -> None:
    data = event.data
    if event.kind == "turn_finished":
        usage_of_role(total, event.role).seconds += data["seconds"]
        return
    for usage in (total, usage_of_role(total, event.role)) if event.role else (total,):
        if event.kind == "tool_call":
            usage.tool_calls += "again" not in data
        elif event.kind == "embedding_result":
            usage.input_tokens += data.get("input_tokens", 0)
            usage.cost = (usage.cost or 0.0) + data["cost"] if data.get("cost") else usage.cost
        elif "input_tokens" in data and "reuses" not in data:
            usage.model_calls += 1
            usage.input_tokens += data["input_tokens"]
            usage.output_tokens += data["output_tokens"]
            usage.cache_read_tokens += data.get("cache_read_tokens", 0)
            usage.cache_write_tokens += data.get("cache_write_tokens", 0)
            usage.estimated_calls += data.get("estimated", False)
            usage.unpriced_calls += data["cost"] is None
            priced = usage.unpriced_calls < usage.model_calls
            usage.cost = (usage.cost or 0.0) + (data["cost"] or 0.0) if priced else None


COUNTED = frozenset({"model_result", "embedding_result", "tool_call", "turn_finished"})


def add_usage(usage: Usage, events: Iterable[Event], *, since: float | None = None) -> None:
    """`since` is the time of the event before these.

    Time in which no process had the run, such as a night's wait for an answer, is not counted.
    """
    for event in events:
        if event.kind in COUNTED:
            count_event(usage, event)
        if since is not None and event.kind != "run_resumed":
            usage.seconds += max(event.time - since, 0.0)
        since = event.time


def usage_of(events: Iterable[Event]) -> Usage:
    add_usage(usage := Usage(), events)
    return usage
