"""The event: one thing that happened in a run. docs/reference/events.md lists the kinds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

from rolecall.values import json_line

EventKind = Literal[
    "run_started", "run_resumed", "run_finished", "joined", "child_run", "call_dropped", "checkpoint",
    "turn_started", "turn_finished", "message", "put", "cut_short", "error", "timed_out", "rejoined",
    "time_up", "thought", "action", "observation", "note", "unreadable", "shortening", "text", "clock",
    "reasoning", "partial",
    "model_call", "model_result", "model_retry", "model_fallback", "model_adapted",
    "embedding_call", "embedding_result", "tool_call", "tool_result", "effect_call", "effect_result",
    "question", "answer", "hook_call", "hook_result", "tool_changes", "unchecked_result",
    "graph", "plan", "step_started", "step_finished", "stage_finished", "permission", "changed",
    "wait", "wait_result", "sent", "read", "version",
]  # fmt: skip
LiveKind = Literal["text", "reasoning", "partial"]  # listeners get these, and they are not kept
LIVE_KINDS = get_args(LiveKind)
Data = dict[str, Any]

# An effect is two events: the request, and then its result.
RESULT_KINDS: dict[EventKind, EventKind] = {
    "model_call": "model_result",
    "tool_call": "tool_result",
    "effect_call": "effect_result",
    "question": "answer",
    "wait": "wait_result",
}
ATTEMPT_KINDS = ("model_retry", "model_fallback", "model_adapted")  # a request to a model that is made again
USERS_CALLS = frozenset({"tool_call", "effect_call"})  # the effects that run users' code
OUTSIDE = "~@"  # starts the part of a key for what came from outside the run
UNDO = "(undo)"  # the part of a key for the undos of an SOP that has failed
_RESULTS = frozenset(RESULT_KINDS.values())


class Event(NamedTuple):
    """An immutable record of one thing that happened in a run, such as a message or a model call.

    The fields that belong to its `kind` are in `data`, and can also be read as attributes, as in `event.text`.
    `seq` counts from 0 within a run, and `time` is in seconds since the epoch. `key` is the place in the run,
    such as `Writer#2/0`: the first call in Writer's second turn.
    """

    seq: int
    kind: EventKind
    time: float
    role: str
    key: str
    data: Data

    def __getattr__(self, name: str) -> Any:
        try:
            return self.data[name]
        except KeyError:
            raise AttributeError(f"A {self.kind} event has no {name!r}; it has {list(self.data)}") from None

    def to_json(self) -> str:
        """One line of JSON, with the six fields. Messages and other objects are given as their fields."""
        data = {name: value for name, value in self.data.items() if name != "state"}
        return json_line(self._asdict() | {"data": data})


def in_force(events: list[Event]) -> list[Event]:
    """A run's events, without those that a resume or a fork has set aside."""
    void = {seq for event in events if event.kind == "run_resumed" for seq in event.data.get("void", ())}
    return [event for event in events if event.seq not in void] if void else events


def is_result(event: Event) -> bool:
    """Whether an event settles a call. One that was cancelled leaves it open."""
    return event.kind in _RESULTS and "unfinished" not in event.data


def places_around(key: str) -> Iterator[str]:
    """The keys that enclose this one, outermost first."""
    end = key.find("/")
    while end > 0:
        yield key[:end]
        end = key.find("/", end + 1)


def parent_of(key: str) -> str:
    return key.rpartition("/")[0]


def outermost_of(key: str) -> str:
    """The top-level turn or step that a key lies in."""
    return key.partition("/")[0]


def is_under(key: str, place: str) -> bool:
    """Whether a key is `place` or lies inside it. Everything lies inside the run's root, ""."""
    return not place or key == place or key.startswith(place + "/")


def prompt_of(events: Sequence[Event], call: Event) -> dict[str, Any]:
    """The whole request of a `model_call`, which stores only what it adds to the request before it."""
    chain = [call]
    for event in reversed(events):
        if "base" not in chain[-1].data:
            break
        if event.seq < chain[-1].seq and event.kind == "model_call" and event.key == chain[-1].base:
            chain.append(event)
    messages: list[dict[str, Any]] = []
    tools: list[dict[str, Any]] = []
    for event in reversed(chain):
        messages[event.data.get("keep", 0) :] = event.messages
        tools = event.data.get("tools", tools)
    return {"messages": messages, "tools": tools, "output_schema": call.data.get("output_schema")}


def finished_event(last: Event | None, stop: str, **facts: Any) -> Event:
    """A `run_finished` event at the last event's time, so that the wait since is not counted as running."""
    data = {"stop": stop, "reply": None, "pending": [], "early": True, **facts}
    return Event(last.seq + 1 if last else 0, "run_finished", last.time if last else 0.0, "", "", data)
