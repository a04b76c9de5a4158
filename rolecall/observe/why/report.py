"""Puts together the reasons for one role."""

from __future__ import annotations

from collections.abc import Iterator

from rolecall.journal.events import Event, parent_of
from rolecall.observe.why.graphs import StepRecord
from rolecall.observe.why.record import RunRecord, no_such_role
from rolecall.observe.why.routing import Routing
from rolecall.observe.why.steps import step_line, steps_of
from rolecall.observe.why.stops import ending, open_waits, waiting
from rolecall.observe.why.turns import turn_line
from rolecall.observe.why.wording import abridged, counted, quoted, sentence
from rolecall.text import printable


def explain(events: list[Event], role_name: str) -> str:
    """A sentence on whether the role acted, and then a line for each reason."""
    return report(RunRecord(events), role_name)


def report(run: RunRecord, name: str) -> str:
    if name not in run.names and not _steps_called(run, name):
        hints = [*_offered_as_tool(run, name), *_left_out_by_changes(run)]
        return printable(" ".join([no_such_role(name, run.names), *hints]))
    return printable("\n".join([_headline(run, name), *(f"- {reason}" for reason in _reasons(run, name))]))


def _steps_called(run: RunRecord, name: str) -> list[StepRecord]:
    """A step that has no role goes by its own id, as it does when an SOP reports its failure."""
    steps = (step for step in run.steps if step.id == name and "undoes" not in step.announced.data)
    return [step for step in steps if not step.outline.get("role")]


def _headline(run: RunRecord, name: str) -> str:
    if name not in run.names:
        return f"{name} is a step with no role of its own."
    if turns := run.turns_of(name):
        return f"{name} took {counted(len(turns), 'turn')}."
    return f"{name} {'acted' if name in run.actors else 'did not act'}."


def _reasons(run: RunRecord, name: str) -> Iterator[str]:
    routing, has_acted = Routing(run, name), name in run.actors
    steps = steps_of(run, name)
    if not steps and not has_acted:
        steps = _steps_called(run, name)

    def line_for(turn: Event) -> str:
        return turn_line(run, turn, in_chat=parent_of(turn.key) in routing.chats)

    yield from routing.subscriptions()
    yield from routing.handoffs()
    yield from abridged(routing.turns, "turns", line_for)
    yield from abridged(steps, "steps", lambda step: step_line(run, step, name))
    yield from () if routing.turns or steps else _waits(run, name)
    yield from routing.unread()
    yield from routing.open_join()
    yield from routing.missed()
    if routing.in_team and not routing.turns:
        yield from routing.never_woken()
    elif run.steps and not (has_acted or steps or routing.chats):
        yield "No step names it."
        yield from _left_out_by_changes(run)
    for last in (event for event in routing.published if "ends" in event.data):
        yield f"{quoted(last.message)} ended the team's work."
    if text := ending(run):
        yield sentence(text)


def _left_out_by_changes(run: RunRecord) -> Iterator[str]:
    for label, is_new in dict.fromkeys((change.label, change.is_new) for change in run.changes):
        yield (
            f'The run follows the change "{label}", so it lacks any step that this removed.'
            if is_new
            else f'The run was already past the change "{label}", so it lacks any step that this added.'
        )


def _waits(run: RunRecord, name: str) -> Iterator[str]:
    """For a role that is in no turn, such as an executor whose tool a plan calls."""
    for event in open_waits(run, ""):
        if event.role == name:
            yield sentence(f"It {waiting(event)}")


def _offered_as_tool(run: RunRecord, name: str) -> Iterator[str]:
    """A delegate joins a run only when it is called."""
    for call in run.kinds["model_call"]:
        if any(spec.get("function", {}).get("name") == name for spec in call.data.get("tools") or ()):
            yield f"{call.role} had a tool of that name. A role that is given as a tool joins when it is called."
            return
