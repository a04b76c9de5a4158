"""Why a turn or a step did not finish, and why the run stopped."""

from __future__ import annotations

from collections.abc import Callable

from rolecall.clock import time_text
from rolecall.journal.events import Data, Event, is_result, is_under, parent_of
from rolecall.observe.why.record import RunRecord
from rolecall.observe.why.wording import clause, trouble
from rolecall.questions import Wait

NOT_YET = "it has not finished"
_LIMIT_FIELDS = {"timeout": ("max_seconds",), "budget": ("max_tokens", "max_cost")}


def why_unfinished(run: RunRecord, key: str, since: Event) -> str:
    """A clause on the turn or step at `key`, which has no end after the event `since`."""
    if found := _first_stop(run, key, since):
        return found
    if waits := open_waits(run, key):
        return f"it {waiting(waits[0])}"
    if run.end:
        return f"it had not finished when {the_run_stopped(run.end)}"
    return NOT_YET


def the_run_stopped(end: Event) -> str:
    return f"the run stopped ({end.stop})" if end.data.get("early") else "the run ended"


def open_waits(run: RunRecord, place: str) -> list[Event]:
    """The `question` and `wait` events at a place that are still waiting."""
    begun: dict[str, Event] = {}
    for event in run.of_kinds("question", "answer", "wait", "wait_result"):
        if is_result(event):
            begun.pop(event.key, None)
        elif event.kind in ("question", "wait") and is_under(event.key, place):
            begun[event.key] = event
    if run.end:
        return [event for event in begun.values() if _is_pending(event, run.end)]
    return [event for event in begun.values() if not _first_stop(run, event.key, event)]


def _is_pending(event: Event, end: Event) -> bool:
    if event.kind == "question":
        return any(question["id"] == event.question["id"] for question in end.pending)
    return Wait(event.role, event.signal, event.due) in waits_of(end)


def waits_of(end: Event) -> list[Wait]:
    """The signals and times that a stopped run waits for."""
    return [Wait(**wait) for wait in end.data.get("waits", ())]


def waiting(event: Event) -> str:
    """What a role does at a `question` or a `wait`, as in "sleeps until ..."."""
    if event.kind == "question":
        return f"waits for {_an_answer(event.question)}"
    return str(Wait(event.role, event.signal, event.due))


def _an_answer(question: Data) -> str:
    return f"an answer{until(question.get('due'))} to: {clause(question['text'])}"


def until(due: float | None) -> str:
    return "" if due is None else f" until {time_text(due)}"


def was_resumed(run: RunRecord, key: str, failure: Event) -> bool:
    """Whether a resume has gone on with the work at a key since it failed."""
    resumed = next((event for event in run.kinds["run_resumed"] if event.seq > failure.seq), None)
    return resumed is not None and any(e.seq > resumed.seq and is_under(e.key, key) for e in run.events)


def _failure_at(run: RunRecord, key: str) -> tuple[int, str] | None:
    """The error or the block that ended the work at a key: its seq, and a clause on it."""
    fatal = run.end.data.get("error") if run.end else None
    for event in reversed(run.of_kinds("error", "cut_short")):
        if not is_under(event.key, key) or was_resumed(run, key, event):
            continue
        is_error = event.kind == "error"
        if (is_error and parent_of(event.key) == key) or event.data.get("reason") == "blocked":
            return event.seq, trouble(event)
        if is_error and event.text == fatal:  # any other from further inside may have been caught
            who = f"the step {event.step}" if "step" in event.data else event.role
            return event.seq, f"{who} failed inside it ({clause(event.text)})"
    return None


def _first_stop(run: RunRecord, key: str, since: Event) -> str:
    """The first of these to happen: the work failed, or the work around it ended."""
    stops = [failure] if (failure := _failure_at(run, key)) else []
    for event in run.of_kinds(*_ENDS_AROUND):
        place = parent_of(event.key) if event.kind == "timed_out" else event.key
        # A call that was cancelled with the whole run is `unfinished`, and explains nothing.
        if event.seq > since.seq and key.startswith(f"{place}/") and "unfinished" not in event.data:
            stops.append((event.seq, f"it had not finished when {_ENDS_AROUND[event.kind](event)}"))
            break
    return min(stops)[1] if stops else ""


def _call_ended(event: Event) -> str:
    outcome = f"failed ({clause(event.error)})" if "error" in event.data else "ended"
    return f"the call of {event.name} {outcome}"


_ENDS_AROUND: dict[str, Callable[[Event], str]] = {
    "timed_out": lambda event: f"a time limit of {event.seconds:g} s ran out",
    "turn_finished": lambda event: f"{event.role}'s turn around it ended",
    "step_finished": lambda event: f"the step {event.step} ended",
    "tool_result": _call_ended,
    "effect_result": _call_ended,
}


def limit_reached(run: RunRecord) -> str:
    """The limit that stopped the run, or "" if none did.

    The events have only the run's limits. A role, or a run inside this one, may have tighter ones.
    """
    assert run.end
    stop, began = run.end.stop, run.of_kinds("run_started", "run_resumed")[-1]
    if stop not in _IS_THE_RUNS_OWN:
        return ""
    notes = (event for event in run.kinds["note"] if "budget" in event.data and event.seq > began.seq)
    if stop == "budget" and (shared := next(notes, None)):
        return f'the shared budget "{shared.budget}"' if shared.budget else "a shared budget"
    fields = _LIMIT_FIELDS.get(stop, (stop,))
    given = " or ".join(f"{name}={run.limits[name]}" for name in fields if run.limits.get(name) is not None)
    if not given:
        return f"a role's or an inner run's own {' or '.join(fields)}"
    return given if _IS_THE_RUNS_OWN[stop](run) else f"the run's {given}, or a role's or an inner run's own"


def _has_one_role(run: RunRecord) -> bool:
    return run.events[0].target["kind"] == "role" and len(run.names) == 1 and not run.kinds["joined"]


def _has_made_all_calls(run: RunRecord) -> bool:
    calls = sum("again" not in event.data for event in run.kinds["tool_call"])
    return bool(calls >= run.limits["max_tool_calls"])


def _has_had_all_rounds(run: RunRecord) -> bool:
    target = run.events[0].target
    if target["kind"] != "team" or "group_chat" in target:  # a role's own `max_rounds` counts only in a Team
        return True
    waking = (event for event in run.kinds["message"] if "woke" in event.data and "stage" not in event.data)
    return any(event.data.get("round", 0) >= run.limits["max_rounds"] for event in waking)


# For each stop reason that is a limit: whether it is certain that the run's own limit was reached.
_IS_THE_RUNS_OWN: dict[str, Callable[[RunRecord], bool]] = {
    "timeout": lambda run: True,
    "budget": _has_one_role,
    "max_tool_calls": _has_made_all_calls,
    "max_rounds": _has_had_all_rounds,
}


def ending(run: RunRecord) -> str:
    """A clause on a run that has work left, or else ""."""
    end = run.end
    if end is None:
        return "The run has not ended" if run.has_begun else ""
    if not end.data.get("early"):
        return ""
    limit = limit_reached(run)
    blocks = [event.text for event in run.kinds["cut_short"] if event.reason == end.stop == "blocked"]
    details = [
        end.data.get("error"),
        *blocks[-1:],
        *(f"waiting for {_an_answer(question)}" for question in end.pending),
        *(f"{wait.role or 'a step'} {wait}" for wait in waits_of(end)),
    ]
    start = f"The run stopped early: {end.stop}" + (f" ({limit})" if limit else "")
    return "; ".join([start, *(clause(detail) for detail in details if detail)])
