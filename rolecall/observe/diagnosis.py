"""What looks wrong in a run, found from its events without a model."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from rolecall.journal.events import Event
from rolecall.observe.usage import usage_of
from rolecall.observe.why.record import RunRecord
from rolecall.observe.why.report import report
from rolecall.observe.why.stops import limit_reached, until, waits_of
from rolecall.text import brief
from rolecall.values import json_text

_MIN_REPEATS = 3


@dataclass(frozen=True, slots=True)
class Finding:
    """`seq` and `step` are the number and key of the event where it first shows. Not all are a `problem`."""

    kind: str
    seq: int
    step: str
    role: str
    text: str
    problem: bool = True


class _EventIndex(RunRecord):
    def __init__(self, events: list[Event], status: str) -> None:
        super().__init__(events)
        self.all, self.status = events, status

    @cached_property
    def idle(self) -> dict[str, Event]:
        """The roles that never acted, each with the event that introduced it."""
        arrivals = self.of_kinds("run_started", "joined")
        return {r["name"]: e for e in arrivals for r in e.target["roles"] if r["name"] not in self.actors}


def diagnose(events: list[Event], status: str = "") -> list[Finding]:
    """The problems in the order in which they began, then the notes. `status` is the store's."""
    run = _EventIndex(events, status)
    findings = [finding for check in _CHECKS for finding in check(run)]
    return sorted(findings, key=lambda finding: (not finding.problem, finding.seq))


def _at(kind: str, event: Event, text: str, *, problem: bool = True) -> Finding:
    return Finding(kind, event.seq, event.key, event.role, text, problem)


def _grouped(events: Iterable[Event], by: Callable[[Event], Hashable]) -> Iterable[list[Event]]:
    groups: defaultdict[Hashable, list[Event]] = defaultdict(list)
    for event in events:
        groups[by(event)].append(event)
    return groups.values()


def _times(events: list[Event]) -> str:
    return "once" if len(events) == 1 else f"{len(events)} times"


def _quoted(text: Any) -> str:
    return f'"{brief(json_text(text), 160)}"'


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return sorted(((str(key), _canonical(item)) for key, item in value.items()), key=lambda pair: pair[0])
    return value


def _repeated_calls(run: _EventIndex) -> Iterator[Finding]:
    results = {re.sub(r"observation(\d+)$", r"action\1", e.key): e.text for e in run.kinds["observation"]}
    # Calls are not a loop if the turn published a new message between them.
    said: defaultdict[str, set[str]] = defaultdict(set)
    progress: dict[int, int] = {}
    for event in run.events:
        turn = event.key.rpartition("/")[0]
        if event.kind == "message":
            said[turn].add(event.message.content)
        elif event.kind == "action":
            progress[event.seq] = len(said[turn])

    def sameness(event: Event) -> Hashable:
        call = event.name, repr(_canonical(event.args)), results.get(event.key)
        return event.key.rpartition("/")[0], progress[event.seq], call

    for group in _grouped(run.kinds["action"], sameness):
        if len(group) >= _MIN_REPEATS:
            first = group[0]
            call = f"{first.name}({brief(json_text(first.args), 120) if first.args else ''})"
            text = f"{first.role} called {call} {_times(group)} in one turn, each time with the same result"
            yield _at("loop", first, f"{text}: {_quoted(results.get(first.key, ''))}")


def _repeated_messages(run: _EventIndex) -> Iterator[Finding]:
    waking = (event for event in run.kinds["message"] if event.role and event.data.get("woke"))
    for group in _grouped(waking, lambda e: (e.role, e.message.content, tuple(e.woke))):
        if len(group) >= _MIN_REPEATS:
            first = group[0]
            text = f"{first.role} woke {', '.join(first.woke)} with the same message {_times(group)}"
            yield _at("loop", first, f"{text}: {_quoted(first.message.content)}")


def _failing_tools(run: _EventIndex) -> Iterator[Finding]:
    for group in _grouped(run.kinds["observation"], lambda event: event.name):
        failed = [event for event in group if event.error]
        in_a_row = any(a.error and b.error for a, b in pairwise(group))
        if in_a_row or len(failed) >= _MIN_REPEATS:
            text = f"{group[0].name} failed in {len(failed)} of {len(group)} calls."
            usual = max(_grouped(failed, lambda event: event.text), key=len)
            yield _at("failing_tool", failed[0], f"{text} Most often: {_quoted(usual[0].text)}")


def _unreadable_replies(run: _EventIndex) -> Iterator[Finding]:
    for group in _grouped(run.kinds["unreadable"], lambda event: event.role):
        text = f"{group[0].role}'s reply could not be read {_times(group)}."
        yield _at("unreadable", group[0], f"{text} It was told: {_quoted(group[0].reason)}")
    cut = (event for event in run.kinds["model_result"] if event.data.get("finish_reason") == "length")
    for group in _grouped(cut, lambda event: event.role):
        yield _at(
            "unreadable",
            group[0],
            f"{group[0].role}'s reply was cut off at its length limit {_times(group)}.",
        )


def _messages_that_woke_nobody(run: _EventIndex) -> Iterator[Finding]:
    teams = {""} if run.events[0].target["kind"] == "team" else set()
    teams |= {event.key.rpartition("/")[0] for event in run.kinds["joined"] if event.target["kind"] == "team"}
    routed = [event for event in run.kinds["message"] if event.data.get("stage", "") in teams]
    # A team's last message is expected to wake nobody, unless one of its roles never acted.
    answers = {event.data.get("stage", ""): event.message.id for event in routed if event.role}
    final_ids = {*answers.values(), run.end and run.end.reply}

    steps = {event.key for event in run.kinds["step_started"]}

    def is_lost(event: Event) -> bool:
        data, message = event.data, event.message
        if not steps.isdisjoint(accumulate(event.key.split("/"), "{}/{}".format)):
            return False  # the graph decides what comes next
        if not message.wake or message.send_to or data.get("woke") or data.get("joining"):
            return False
        return bool(run.idle) or not (data.get("heard") or message.id in final_ids)

    for group in _grouped(filter(is_lost, routed), lambda event: (event.role, event.message.cause_by)):
        first, count = group[0], "message" if len(group) == 1 else f"{len(group)} messages"
        text = f"{first.role or 'The user'}'s {count} with the cause {first.message.cause_by} woke nobody"
        yield _at("woke_nobody", first, f"{text}: {_quoted(first.message.content)}")


def _idle_roles(run: _EventIndex) -> Iterator[Finding]:
    for name, event in run.idle.items():
        yield Finding("never_acted", event.seq, event.key, name, report(run, name), run.end is not None)


def _failures(run: _EventIndex) -> Iterator[Finding]:
    for group in _grouped(run.kinds["error"], lambda event: (event.role, event.text)):
        first = group[0]
        who = f"Step {first.step}" if "step" in first.data else first.role
        yield _at("error", first, f"{who} failed {_times(group)}: {brief(first.text, 300)}")
    failed = (event for event in run.kinds["step_finished"] if event.status == "failed")
    for group in _grouped(failed, lambda event: (event.graph, event.step)):
        first = group[0]
        yield _at("failed_step", first, f"Step {first.step} failed {_times(group)}: {_quoted(first.text)}")


def _turns_cut_short(run: _EventIndex) -> Iterator[Finding]:
    cuts = (event for event in run.kinds["cut_short"] if event.reason != "error")
    for group in _grouped(cuts, lambda event: (event.role, event.reason)):
        first = group[0]
        limit = f"={first.limit}" if "limit" in first.data else ""
        detail = f": {brief(first.text, 200).rstrip('.')}" if first.data.get("text") else ""
        text = f"{first.role or 'The run'} was stopped {_times(group)} by {first.reason}{limit}{detail}."
        yield _at("loop" if first.reason == "repetition" else "limit", first, text)


def _ending(run: _EventIndex) -> Iterator[Finding]:
    place = next((event for event in reversed(run.events) if event.key), run.events[-1])
    end = run.end
    if end is None:
        crashed = run.status != "running"
        text = "The run's process died here. Resume it to go on." if crashed else "The run is still going."
        yield _at("ending", place, text, problem=crashed)
    elif end.stop == "paused":
        waits = [brief(question["text"], 120) + until(question.get("due")) for question in end.pending]
        waits += [f"{wait.role or 'A step'} {wait}" for wait in waits_of(end)]
        state = "waiting for a person" if end.pending else "paused"
        yield _at("ending", place, f"The run is {state}: {'; '.join(waits)}", problem=False)
    elif end.stop == "error" and end.data.get("error"):
        yield _at("ending", place, f"An error ended the run: {brief(end.error, 300)}")
    elif end.stop == "cancelled" and end.data.get("early"):
        yield _at("ending", place, "The run was cancelled. Resume it to go on.")
    elif end.data.get("early") and end.stop != "blocked":  # a block is reported with its reason, above
        yield _at("limit", place, f"A limit ended the run with work left: {limit_reached(run) or end.stop}.")


def _tokens(run: _EventIndex) -> Iterator[Finding]:
    usage = usage_of(run.all)
    if not usage.tokens:
        return
    spenders = sorted(usage.roles.items(), key=lambda item: -item[1].tokens)[:5]
    shares = ", ".join(f"{name} {own.tokens / usage.tokens:.0%}" for name, own in spenders if own.tokens)
    calls = (event for event in run.all if event.kind == "model_result" and "input_tokens" in event.data)
    largest = max(calls, key=lambda event: event.input_tokens + event.output_tokens)
    text = (
        f"{'About ' if usage.estimated_calls else ''}{usage.tokens:,} tokens, "
        f"{usage.input_tokens / usage.tokens:.0%} of them in prompts{shares and ': ' + shares}. "
        f"The largest of {usage.model_calls:,} calls is this one, "
        f"with {largest.input_tokens:,} in and {largest.output_tokens:,} out."
    )
    yield _at("tokens", largest, text, problem=False)


_CHECKS = (
    _repeated_calls,
    _repeated_messages,
    _failing_tools,
    _unreadable_replies,
    _messages_that_woke_nobody,
    _idle_roles,
    _failures,
    _turns_cut_short,
    _ending,
    _tokens,
)
