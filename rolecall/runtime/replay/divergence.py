"""Says in plain words how the code differs from the journal."""

from __future__ import annotations

from typing import Any

from rolecall.journal.events import RESULT_KINDS, Event
from rolecall.messages import Message
from rolecall.text import brief
from rolecall.values import json_text

_DEEDS = {
    "turn_started": "starts a turn",
    "turn_finished": "ends its turn",
    "step_started": "starts a step",
    "step_finished": "ends a step",
    "run_finished": "ends",
    "clock": "reads the clock",
    "put": "is handed a message",
    "read": "reads a message in mid-turn",
    "timed_out": "runs out of time",
    "hook_call": "calls its hooks",
    "rejoined": "has finished several things at once",
}


def divergence(event: Event, change: str) -> str:
    if event.kind == "message":
        did = saying(event.message)
    elif event.kind in RESULT_KINDS:
        did = doing(event.kind, event.data)
    else:
        did = _DEEDS.get(event.kind, f"gets a {event.kind.replace('_', ' ')}")
    return (
        f"At event {event.seq} the journal has that {event.role or 'the run'} {did}, but the code {change}."
    )


def saying(message: Message) -> str:
    to = f" to {', '.join(sorted(message.send_to))}" if message.send_to else ""
    return f'says "{brief(message.content)}"{to} ({message.cause_by})'


def doing(kind: str, request: dict[str, Any], before: dict[str, Any] | None = None) -> str:
    """A request; or, given the model call recorded in its place, where the two first differ."""
    if kind == "question":
        return f'asks a person "{brief(request["question"]["text"])}"'
    if kind == "wait":
        return f'waits for the signal "{request["signal"]}"' if request["signal"] else "sleeps"
    if kind != "model_call":
        return f"calls {request['name']}({brief(json_text(request['args']))})"
    new = [json_text(message["content"]) for message in request["messages"]]
    if before is None:
        return f'asks the model "{brief(new[-1] if new else "")}"'
    old = [json_text(message["content"]) for message in before["messages"]]
    # After a resume, one of the two may be a whole conversation and the other only its end.
    skip = request.get("keep", 0) - before.get("keep", 0)
    for now, then in zip(new[max(-skip, 0) :], old[max(skip, 0) :], strict=False):
        if now != then:
            alike = next((i for i, (a, b) in enumerate(zip(now, then, strict=False)) if a != b), None)
            start = max((min(len(now), len(then)) if alike is None else alike) - 30, 0)
            return f'asks with "{brief(now[start:])}" in place of "{brief(then[start:])}"'
    return "asks with other tools, another output type or another history"
