"""Waiting, failing and changing in random programs: the steps that do so, and what must hold for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from rolecall import SOP, Event, Repeat, RunContext, RunResult, Step
from rolecall.journal.events import in_force
from tests.random_programs.parts import fail, pay, take_back
from tests.random_programs.world import IGNORED, NEVER_SENT, PLENTY

# Each makes the steps that follow the step whose id it is given.
FOLLOWERS: dict[str, Callable[[str], list[dict[str, Any]]]] = {
    "wait step": lambda step: [
        {"id": f"{step}_wait", "wait": f"go {step}", "output": int, "timeout": PLENTY, "needs": [step]},
        {"id": f"{step}_pay", "tool": pay, "args": {"token": f"{step} ${{{step}_wait}}"}, "undo": take_back},
    ],
    "wait timeout": lambda step: [
        {"id": f"{step}_wait", "wait": NEVER_SENT, "timeout": "30d", "needs": [step]},
        {"id": f"{step}_pay", "tool": pay, "args": {"token": step}, "when": f"{step}_wait.timed_out"},
    ],
    "sleep step": lambda step: [{"id": f"{step}_nap", "sleep": "3d", "needs": [step]}],
    "escalation": lambda step: [
        {"id": f"{step}_ask", "approve": f"{IGNORED} ${{{step}}}", "timeout": "2d"},
        {"id": f"{step}_boss", "approve": step, "timeout": PLENTY, "when": f"{step}_ask.timed_out"},
    ],
    "on_error": lambda step: [
        {"id": f"{step}_try", "tool": fail, "args": {"token": step}, "needs": [step], "on_error": "continue"},
        {"id": f"{step}_pay", "tool": pay, "args": {"token": f"${{{step}_try.error}}"}, "undo": take_back},
    ],
    "on_max": lambda step: [
        {
            "id": f"{step}_loop",
            "tool": pay,
            "args": {"token": f"loop ${{{step}}}"},
            "undo": take_back,
            "repeat": Repeat(until=f'{step}_loop == "never"', max=2, on_max="fail"),
        }
    ],
    "fail step": lambda step: [{"id": f"{step}_stop", "fail": "Called off.", "needs": [step]}],
}
ADDED_STEP = Step(id="audit", tool=pay, args={"token": "audit"}, added="add-audit")


def check_deadlines(events: list[Event]) -> None:
    """However often a run comes back to a wait or a question, its time stays the first that it had."""
    first: dict[str, float | None] = {}
    for event in in_force(events):
        if event.kind in ("wait", "question"):
            due = event.due if event.kind == "wait" else event.question.get("due")
            assert first.setdefault(event.key, due) == due, f"The deadline of {event.key} moved."


def check_signals(events: list[Event]) -> None:
    taken = Counter(e.id for e in in_force(events) if e.kind == "wait_result" and "id" in e.data)
    assert max(taken.values(), default=1) == 1, "Two waits took one signal."


def check_undone(steps: list[Step], result: RunResult) -> None:
    """A failed SOP has taken back each step that it finished, the latest first. Any other has taken back none."""
    can_undo = {step.id for step in steps if step.undo}
    ends = [e for e in result.events if e.kind == "step_finished" and e.key.split("#")[0] == e.step]
    may_fail = {
        step.id for step in steps if step.on_error == "continue" or step.id.endswith(("_wait", "_ask"))
    }
    has_failed = result.stop == "error" or any(e.status == "failed" and e.step not in may_fail for e in ends)
    # A loop that ran out has failed, but each of its passes has done its work.
    worked = [e for e in ends if e.status == "done" or (e.status == "failed" and e.step.endswith("_loop"))]
    finished = [event.step for event in worked if event.step in can_undo]
    expected = finished[::-1] if has_failed else []
    undone = [name.split("#")[0] for name in (*result.undone, *result.not_undone)]
    assert undone == expected, f"{expected} had to be undone, and the result has {undone}."
    calls = {e.key for e in result.events if e.kind == "tool_call" and e.name == take_back.name}
    assert len(result.undone) <= len(calls) <= len(result.undone) + bool(result.not_undone), calls


class MadeForEachRun(SOP):
    """As the company does, it builds each run's SOP with recorded time and chance."""

    def for_run(self, context: RunContext) -> SOP:
        context.now()
        return SOP(
            self.name,
            self.steps,
            description=str(context.random.random()),
            max_concurrency=self.max_concurrency,
        )
