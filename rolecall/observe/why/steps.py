"""What became of a step of a plan or an SOP."""

from __future__ import annotations

from collections.abc import Callable

from rolecall.journal.events import Event, parent_of
from rolecall.observe.why.graphs import StepRecord
from rolecall.observe.why.record import RunRecord
from rolecall.observe.why.stops import (
    NOT_YET,
    open_waits,
    the_run_stopped,
    until,
    was_resumed,
    why_unfinished,
)
from rolecall.observe.why.undos import undos_of
from rolecall.observe.why.wording import abridged, clause, counted, sentence


def steps_of(run: RunRecord, role: str) -> list[StepRecord]:
    """The steps that name a role, and those that did not come to run a nested SOP that names it."""
    # A nested SOP's place is directly inside its step, or inside an item of that step's `for_each`.
    places = {step.place for step in run.steps if step.place}
    begun = {parent_of(place) for place in places} | {parent_of(parent_of(place)) for place in places}

    def is_its(step: StepRecord) -> bool:
        if role in step.outline.get("roles", ()):
            return not step.events or step.key not in begun
        return role in step.role_names

    return [step for step in run.steps if is_its(step) and not _was_only_put_off(step)]


def step_line(run: RunRecord, step: StepRecord, role: str) -> str:
    name = f"{step.id} in {step.place}" if step.place else step.id
    if (attempt := step.key.rpartition("#")[2]) not in ("", "1"):
        name += f" (pass {attempt})"
    state = _sent_back(run, step) or _STATES[step.status](run, step)
    state += _undoing(run, step)
    if role in step.outline.get("roles", ()):
        return sentence(f"It has a step inside the step {name}, which {state}")
    return sentence(f"{'Its' if role in step.role_names else 'The'} step {name} {state}")


def _undoing(run: RunRecord, step: StepRecord) -> str:
    if not (undos := undos_of(run, step)):
        return ""
    tool, left = step.outline["undo"], [undo for undo in undos if undo.status != "done"]
    if not left:
        return f"; {'it' if step.status == 'done' else 'what it had done'} was then undone with {tool}"
    share = f"only {len(undos) - len(left)} of its {len(undos)} results" if len(left) < len(undos) else ""
    start = f"{share} could be undone" if share else "it has not been undone"
    return f"; {start}, as the undo of {left[0].id} {_STATES[left[0].status](run, left[0])}"


def _was_only_put_off(step: StepRecord) -> bool:
    """Whether it never ran, and a later version of its plan has it again."""
    return step.after_replan == "renewed" and step.status in ("never started", "blocked")


def _sent_back_by(step: StepRecord) -> StepRecord | None:
    """The last step of a loop that has gone round again since this step ended."""
    for last in step.loop_ends if step.events else ():
        since = (event for event in last.events if event.seq >= step.events[-1].seq)
        if any(event.data.get("loop") == "again" for event in since):
            return last
    return None


def _sent_back(run: RunRecord, step: StepRecord) -> str:
    if (last := _sent_back_by(step)) is None:
        return ""
    text, unmet = f"is to be done again for the loop that ends at {last.id}", _unmet_needs(run, step)
    return f"{text}: {unmet}" if unmet else text


def _done(run: RunRecord, step: StepRecord) -> str:
    facts = step.facts
    left_out = facts.get("left_out")
    if facts.get("items") == 0 and left_out:
        text = f"had nothing to do: its `when` left out every item of its `for_each` ({left_out})"
    elif facts.get("items") == 0 or (facts["text"] == "[]" and step.key not in run.busy_places):
        text = "had nothing to do: its `for_each` gave it no items"
    elif "items" in facts:
        text = f"is done, for {counted(facts['items'], 'item')}"
    else:
        text = "is done"
    return text + _loop_end(step)


def _loop_end(step: StepRecord) -> str:
    if step.facts.get("loop") != "ran_out":
        return ""
    passes = step.facts["passes"]
    return f"; its loop ran out after {passes} pass{'es' * (passes != 1)}"


def _skipped(run: RunRecord, step: StepRecord) -> str:
    if "when" in step.facts:
        return f"is skipped: its `when` did not hold ({clause(step.facts['when'])})"
    if "skipped_inputs" in step.facts:
        return f"is skipped, as is all that it works on: {', '.join(step.facts['skipped_inputs'])}"
    # An older run does not say which it was. Without a skipped need, only one is possible.
    if any(need.status == "skipped" for need in step.others("needs")):
        return "is skipped: either its `when` did not hold, or all that it works on was skipped"
    return "is skipped: its `when` did not hold"


def _failed(run: RunRecord, step: StepRecord) -> str:
    facts = step.facts
    text = f"failed: {clause(facts['text'])}"
    if not facts["text"].startswith(f'The loop at step "{step.id}" ran out'):  # as with `on_max: fail`
        text += _loop_end(step)
    if facts.get("continued"):
        return f"{text}; it has `on_error: continue`, so that held up no other step"
    if testers := facts.get("tested_by"):
        return f"{text}; the `when` of {', '.join(abridged(testers, 'steps'))} deals with that"
    return text


def _blocked(run: RunRecord, step: StepRecord) -> str:
    return f"is blocked: {_unmet_needs(run, step) or 'a step before it failed'}"


def _unfinished(run: RunRecord, step: StepRecord) -> str:
    if _has_raised(run, step):
        return f"failed: {clause(step.facts['text'])}"
    cause = why_unfinished(run, step.key, run.spans.get(step.key, step.events[-1]))
    return "has not finished" if cause == NOT_YET else f"is unfinished: {cause}"


def _has_raised(run: RunRecord, step: StepRecord) -> bool:
    """A step that raises has no end, so that a resume tries it again."""
    last = step.events[-1]
    return last.kind == "error" and not was_resumed(run, step.key, last)


def _never_started(run: RunRecord, step: StepRecord) -> str:
    if step.after_replan == "dropped":
        return "never started: a replan dropped it"
    if _was_removed(run, step):
        return "never started: it was removed from the SOP while the run was stopped"
    if unmet := _unmet_needs(run, step):
        return f"never started: {unmet}"
    return f"had not started when {the_run_stopped(run.end)}" if run.end else "has not started"


def _may_be_removed(run: RunRecord, step: StepRecord) -> bool:
    """A run lists its steps once. It does not say which of them a later change took away."""
    later = (change for change in run.changes if change.seq > step.announced.seq and change.is_new)
    return not step.events and any(parent_of(change.key) == step.place for change in later)


def _was_removed(run: RunRecord, step: StepRecord) -> bool:
    return _may_be_removed(run, step) and any(other.events for other in step.dependents())


# Each gives the rest of a sentence that begins with the step's name.
_STATES: dict[str, Callable[[RunRecord, StepRecord], str]] = {
    "done": _done,
    "skipped": _skipped,
    "failed": _failed,
    "blocked": _blocked,
    "unfinished": _unfinished,
    "never started": _never_started,
}


def _unmet_needs(run: RunRecord, step: StepRecord) -> str:
    for verb, key in (("it needs", "needs"), ("it waits for the loop that ends at", "waits_for")):
        needs = (need for need in step.others(key) if not _may_be_removed(run, need))
        if unmet := [need for need in needs if _holds_up(need, step)]:
            named = abridged(unmet, "steps", lambda need: f"{need.id} ({_short_state(run, need)})")
            return f"{verb} {', '.join(named)}"
    return ""


def _holds_up(need: StepRecord, step: StepRecord) -> bool:
    """A skipped step holds up nothing, and nor does a refusal that the step's `when` tests."""
    is_met = need.status in ("done", "skipped") or step.id in need.facts.get("tested_by", ())
    return not is_met or _sent_back_by(need) is not None


def _short_state(run: RunRecord, step: StepRecord) -> str:
    if _sent_back_by(step):
        return "to be done again"
    if step.status != "unfinished":
        return step.status
    if _has_raised(run, step):
        return "failed"
    if waits := open_waits(run, step.key):
        return _short_wait(waits[0])
    return "unfinished"


def _short_wait(event: Event) -> str:
    if event.kind == "question":
        return f"waiting for a person{until(event.question.get('due'))}"
    return (f'waiting for the signal "{event.signal}"' if event.signal else "sleeping") + until(event.due)
