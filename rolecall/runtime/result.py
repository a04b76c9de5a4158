"""What a run comes to. All of it is read from the run's events."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, Literal

from rolecall.clock import as_datetime
from rolecall.errors import ConfigError, Diverged
from rolecall.journal.events import Event, in_force, parent_of
from rolecall.limits import StopReason
from rolecall.messages import Message, output_of
from rolecall.observe.usage import Usage, usage_of
from rolecall.questions import Question, Wait
from rolecall.redaction import Secrets
from rolecall.runtime.event_list import EventList, outline_of
from rolecall.runtime.target import Out
from rolecall.text import brief


@dataclass(frozen=True, slots=True)
class Thought:
    """An entry of `RunResult.trace`: what a model reasoned before it acted, or what rolecall did on its own."""

    role: str
    text: str
    kind: Literal["thought"] = field(default="thought", repr=False)


@dataclass(frozen=True, slots=True)
class ActionStep:
    """An entry of `RunResult.trace`: a tool or Action that a role chose, with its arguments."""

    role: str
    name: str
    args: dict[str, Any]
    kind: Literal["action"] = field(default="action", repr=False)


@dataclass(frozen=True, slots=True)
class Observation:
    """An entry of `RunResult.trace`: the whole result of a tool or Action. With `error`, `text` is a failure."""

    role: str
    name: str
    text: str
    error: bool = False
    kind: Literal["observation"] = field(default="observation", repr=False)


TraceStep = Thought | ActionStep | Observation


class Memories(list[tuple[str, list[Any], int]]):
    """Each list that a role or environment held when its stage ended: its label, the list and its length."""


class RunResult(Generic[Out]):
    """The outcome of a run, however it ended. `run`, `resume` and `fork` return one, so you need not make it."""

    def __init__(
        self,
        run_id: str,
        events: list[Event] | EventList,
        stop: StopReason,
        reply: Message | None,
        pending: list[Question] | None = None,
        stage: str = "",
        waits: list[Wait] | None = None,
    ) -> None:
        self.run_id = run_id
        self.stop = stop
        """Why the run ended, as a `StopReason`."""
        self.pending = pending or []
        """The `Question`s that a paused run needs answers to."""
        self.waits = waits or []
        """A `Wait` for each signal or timer that a paused run waits for."""
        self.output: Out | None = None if reply is None else output_of(reply)
        """The answer as a typed value, or its text if it has no type. It is None if there is no answer."""
        self.answer: str | None = None if reply is None else reply.content
        """The answer as text, or None if there is no answer."""
        self.divergence: Diverged | None = None  # set by `replay`
        """After `replay`, the first place where the code differs from the record. Otherwise it is None."""
        self._reply, self._all_events, self._stage = reply, events, stage
        self._memories = Memories()
        self._secrets: Callable[[], Secrets] = Secrets

    @property
    def ok(self) -> bool:
        """Whether `stop` is `finished`. It is False for a paused run too."""
        return self.stop is StopReason.finished

    @property
    def reply(self) -> Message | None:
        """The message that `answer` and `output` come from, with its sender, addressees and files."""
        return self._reply

    @property
    def due(self) -> datetime | None:
        """When a paused run should be resumed even if nothing comes: its first timer or deadline."""
        awaited: list[Question | Wait] = [*self.pending, *self.waits]
        times = [each.due for each in awaited if each.due is not None]
        return as_datetime(min(times)) if times else None

    @cached_property
    def events(self) -> list[Event]:
        """Everything that happened, in order."""
        return in_force(all_events(self))

    @cached_property
    def messages(self) -> list[Message]:
        """The task and all that was published, private messages included."""
        published = (event for event in outline_of(self._all_events) if event.kind == "message")
        return [event.message for event in published if event.data.get("stage", "") == self._stage]

    @cached_property
    def stops(self) -> dict[str, StopReason]:
        """The roles that had a turn cut short, each with the first reason."""
        return stops_of(outline_of(self._all_events))

    @property
    def undone(self) -> list[str]:
        """The steps that a failed SOP has undone, in that order."""
        return [step for step, is_done in _undos(self.events) if is_done]

    @property
    def not_undone(self) -> list[str]:
        """The steps that a failed SOP has yet to undo, because an undo failed or is still waiting."""
        return [step for step, is_done in _undos(self.events) if not is_done]

    @cached_property
    def usage(self) -> Usage:
        """The calls, tokens, cost and time of the whole run."""
        events = self._all_events
        return events.usage() if isinstance(events, EventList) else usage_of(events)

    def usage_since(self, seq: int) -> Usage:
        """What the run has used from the event with this `seq` on, such as since a pause."""
        if not isinstance(seq, int) or seq < 0:
            raise ConfigError(
                f"usage_since takes an event's seq, which is 0 or more, not {brief(repr(seq))}."
            )
        return usage_of([event for event in self._all_events if event.seq >= seq])

    @cached_property
    def trace(self) -> list[TraceStep]:
        """What the roles thought and did, in order, as `Thought`, `ActionStep` and `Observation` values."""
        steps: list[TraceStep] = []
        for event in self.events:
            match event.kind:
                case "thought" | "note":
                    steps.append(Thought(event.role, event.text))
                case "action":
                    steps.append(ActionStep(event.role, event.name, event.args))
                case "observation":
                    steps.append(Observation(event.role, event.name, event.text, event.error))
        return steps

    def why(self, role: Any) -> str:
        """In plain words, why a role did or did not act."""
        from rolecall.observe.why import explain

        return explain(self.events, role if isinstance(role, str) else role.name)

    def __repr__(self) -> str:
        return f"RunResult(stop={self.stop.value!r}, answer={self.answer!r}, run_id={self.run_id!r})"


def is_undo_graph(event: Event) -> bool:
    """Whether an event announces the undos of an SOP that has failed."""
    return event.kind == "graph" and "undoes" in event.data


def _undos(events: list[Event]) -> Iterator[tuple[str, bool]]:
    """A step of a nested SOP is named by the path to it."""
    done = {(parent_of(e.key), e.step) for e in events if e.kind == "step_finished" and e.status == "done"}
    for graph in filter(is_undo_graph, events):
        for step in graph.steps:
            yield graph.within + step["id"], (parent_of(graph.key), step["id"]) in done


def stored_result(run_id: str, events: list[Event]) -> RunResult:
    """The result as the journal has it. A run that has not ended reads as cancelled."""
    ends = (event for event in reversed(events) if event.kind in ("run_finished", "run_resumed"))
    end = next(ends, None)
    if end is None or end.kind != "run_finished":
        return RunResult(run_id, events, StopReason.cancelled, None)
    messages = (event.message for event in reversed(in_force(events)) if event.kind == "message")
    reply = next((message for message in messages if message.id == end.reply), None)
    pending, waits = [Question(**q) for q in end.pending], [Wait(**w) for w in end.data.get("waits", ())]
    return RunResult(run_id, events, StopReason(end.stop), reply, pending, waits=waits)


# What the framework reads from a result, without making it part of RunResult's public API.


def all_events(result: RunResult) -> list[Event]:
    """With those that a resume has set aside."""
    if isinstance(result._all_events, EventList):
        return list(result._all_events)
    return result._all_events


def scrubber_of(result: RunResult) -> Callable[[str], str]:
    """Blanks the run's keys, in text that is about to be shown."""
    return result._secrets().scrub


def memories_of(result: RunResult) -> Memories:
    return result._memories


def has_ended(result: RunResult) -> bool:
    """Whether the run came to its own end. A turn that was cut short gives `stop` without ending the run."""
    end = result._all_events[-1]
    return end.kind == "run_finished" and not end.early


def stops_of(events: list[Event]) -> dict[str, StopReason]:
    stops: dict[str, StopReason] = {}
    for event in events:
        if event.kind == "cut_short" and not event.data.get("in_step"):
            stops.setdefault(event.role, StopReason(event.reason))
    return stops
