"""A run as text that does not change with timing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rolecall.journal.events import Event
from rolecall.messages import USER_REQUIREMENT
from rolecall.runtime.result import RunResult
from rolecall.text import clip, printable
from rolecall.values import json_text


def transcript(result: RunResult) -> str:
    """What each turn thought, did and said, for a snapshot test.

    It has no ids or times. Turns come by round and then by name, and steps after those that they need,
    whichever finished first. What ran inside a turn, such as an asked role, is indented.
    """
    ranks = _ranks(result.events)
    turns = {event.key for event in result.events if event.kind == "turn_started"}
    written: Counter[str] = Counter()  # lines so far, by the place that they are directly in
    starts: dict[str, int] = {}  # after how many lines of the place around it each place began
    lines: list[tuple[list[Any], str]] = []
    for event in filter(_is_shown, result.events):
        names = event.key.split("/")[: None if event.kind == "step_finished" else -1]
        places = ["/".join(names[:depth]) for depth in range(len(names) + 1)]
        order: list[Any] = [
            (starts.setdefault(place, written[outer]), 0, ranks.get(place, ()), _natural(name))
            for outer, place, name in zip(places, places[1:], names, strict=False)
        ]
        indent = "  " * (len(turns.intersection(places)) - 1)
        lines.append(([*order, (written[places[-1]], 1)], _line(event, indent)))
        written[places[-1]] += 1
    return "\n".join([*(line for _, line in sorted(lines)), f"stop: {result.stop.value}", ""])


def excerpt(events: Iterable[Event], most: int = 30) -> str:
    """The last of these events, as they happened, for the message of a failed assertion."""
    shown = list(filter(_is_shown, events))
    lines = [_line(event, "  ", 300) for event in shown[-most:]]
    return (
        "\n".join([f"  ... {len(shown) - most} earlier lines"] * (len(shown) > most) + lines) or "  (nothing)"
    )


def call_text(name: str, args: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={_literal(args[key])}' for key in sorted(args))})"


def _literal(value: Any) -> str:
    return repr(value) if isinstance(value, str) else json_text(value)


def _message(event: Event) -> str:
    message = event.message
    to = f" to {', '.join(sorted(message.send_to))}" if message.send_to else ""
    return f"says{to} [{message.cause_by}]: {message.content}"


_LINES: dict[str, Callable[[Event], str]] = {
    "message": _message,
    "thought": lambda e: f"thinks: {e.text}",
    "note": lambda e: f"notes: {e.text}",
    "action": lambda e: f"calls {call_text(e.name, e.args)}",
    "observation": lambda e: f"gets from {e.name}: {e.text}",
    "question": lambda e: f"asks a person: {e.question['text']}",
    "answer": lambda e: f"is told: {e.data.get('answer', '')} {e.data.get('text', '')}".rstrip(),
    "cut_short": lambda e: f"is cut short: {e.reason}",
    "error": lambda e: f"fails: {e.text}",
    "step_finished": lambda e: f"ends step {e.step}: {e.status}",
}


def _is_shown(event: Event) -> bool:
    return event.kind in _LINES


def _line(event: Event, indent: str, length: int | None = None) -> str:
    is_task = event.kind == "message" and event.message.cause_by == USER_REQUIREMENT
    who = event.role or ("user" if is_task else "run")
    text = f"{who} {_LINES[event.kind](event)}"
    return indent + printable(clip(text, length) if length else text).replace("\n", f"\n{indent}    ")


def _ranks(events: list[Event]) -> dict[str, tuple[float, ...]]:
    """Where each turn and step stands among those beside it, by key."""
    ranks: dict[str, tuple[float, ...]] = {}
    needs: dict[str, dict[str, list[str]]] = {}  # by graph and step
    depths: dict[tuple[str, str], int] = {}  # of each step's latest pass, by its place and id
    for event in events:
        if event.kind == "turn_started":
            ranks.setdefault(event.key, (event.round,))
        elif event.kind == "graph":
            needs[event.name] = {step["id"]: step["needs"] for step in event.steps}
        elif event.kind in ("step_started", "step_finished") and event.key not in ranks:
            place, steps = event.key.rpartition("/")[0], needs.get(event.graph, {})
            before = [depths.get((place, need), 0) for need in steps.get(event.step, ())]
            if (place, event.step) in depths:  # a loop's next pass follows all of the last
                before.append(depths[place, event.step] + len(steps))
            depths[place, event.step] = max(before, default=0) + 1
            ranks[event.key] = (depths[place, event.step],)
    return ranks


def _natural(name: str) -> list[Any]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]+)", name))]
