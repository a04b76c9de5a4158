"""Runs a graph. A step starts the moment its inputs exist, and a failed step blocks only what needs it."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import anyio

from rolecall.errors import describe
from rolecall.graph.shape import Node, Shape
from rolecall.limits import StopReason
from rolecall.messages import json_text
from rolecall.runtime.scope import Scope, TaskGroup, current_scope, gather, leaf_error
from rolecall.text import brief

CONCURRENCY = 16
_WAITING_TASKS = 64  # further steps wait in a queue: thousands of idle tasks slow the garbage collector
_SHOWN = 2000  # characters of a result in its step's event; the whole is in the message or tool result


@dataclass(frozen=True, slots=True)
class Done:
    value: Any


@dataclass(frozen=True, slots=True)
class Failed:
    """A step that gave no result. With `sends_back` a loop goes round again on it; a `final` one is not retried."""

    text: str
    reason: StopReason = StopReason.error
    sends_back: bool = False
    final: bool = False
    value: Any = None  # if set, a step whose `when` tests this result is not blocked


Outcome = Done | Failed
Status = Literal["done", "failed", "skipped", "blocked"]


class Execution:
    """One run of a graph. `perform` does a step; if it raises, the rest finish and `run` then raises that."""

    def __init__(
        self,
        name: str,
        nodes: Sequence[Node],
        perform: Callable[[Node], Awaitable[Outcome]],
        values: Mapping[str, Any],
        concurrency: int = CONCURRENCY,
    ) -> None:
        self.name, self.nodes, self._perform = name, {node.id: node for node in nodes}, perform
        self.values = dict(values)  # the inputs, and then each step's latest result
        self.status: dict[str, Status] = {}
        self.failures: dict[str, Failed] = {}
        self.ran_out: list[str] = []  # the last steps of loops that reached their `max`
        self.sent_back: dict[str, tuple[str, str]] = {}  # for a step that runs again: by which, with what
        self.shape = Shape(nodes)
        self._waiting = {step: len(needs) for step, needs in self.shape.needs.items()}
        self._attempts: Counter[str] = Counter()
        self._passes: Counter[str] = Counter()
        self._errors: dict[str, Exception] = {}
        self._slots = anyio.Semaphore(concurrency, fast_acquire=True)
        self._places: dict[str, str] = {}  # of the errors in items
        self._overdraft = 0
        self._ready: deque[tuple[Node, Scope]] = deque()
        self._spare_tasks = concurrency + _WAITING_TASKS

    async def run(self) -> None:
        self._scope = current_scope()
        async with TaskGroup() as self._crew:
            for step in [step for step, count in self._waiting.items() if not count]:
                self._start(step)
        for step in self.nodes:
            if step in self._errors:
                self._scope.run.blamed = self._errors[step], self._places.get(step) or f'Step "{step}"'
                raise self._errors[step]
        for step in self.nodes:
            if step not in self.status:
                self.status[step] = "blocked"
                await self._finish(self._branch(step), step, "blocked", "")

    async def each(self, node: Node, jobs: Sequence[Callable[[], Awaitable[Outcome]]]) -> Outcome:
        """Within a step, run one job for each item, in the graph's slots. The results keep the items' order."""

        async def item(index: int) -> Outcome | Exception:
            label, scope = f"{node.id}[{index}]", current_scope()
            async with self._slot(scope, label, self._attempts[node.id]):
                try:
                    outcome = await jobs[index]()
                except Exception as error:  # the other items finish first
                    scope.note("error", text=describe(error), graph=self.name, step=label)
                    return error
                await self._finish(scope, label, *_shown(outcome), self._attempts[node.id])
            return outcome

        self._free_slot()
        try:
            outcomes = await gather([partial(item, index) for index in range(len(jobs))])
        finally:
            with anyio.CancelScope(shield=True):
                await self._take_slot(recorded=not self._scope.run.caught_up)
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Exception):
                self._places[node.id] = f'Step "{node.id}" (item {index})'
                raise outcome
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Failed):
                return Failed(f"Item {index}: {outcome.text}", outcome.reason, outcome.sends_back)
        return Done([outcome.value for outcome in outcomes if isinstance(outcome, Done)])

    def _branch(self, step: str) -> Scope:
        self._attempts[step] += 1
        return self._scope.branch(self._scope.key_of(f"{step}#{self._attempts[step]}"))

    def _start(self, step: str) -> None:
        self._ready.append((self.nodes[step], self._branch(step)))
        self._start_ready()

    def _start_ready(self) -> None:
        # On resume the journal decides which step is next, so each needs its task.
        while self._ready and (self._spare_tasks > 0 or self._scope.tape):
            self._spare_tasks -= 1
            self._crew.start(self._task, *self._ready.popleft())

    async def _task(self, node: Node, scope: Scope) -> None:
        try:
            await self._step(node, scope)
        finally:
            self._spare_tasks += 1
            self._start_ready()

    @asynccontextmanager
    async def _slot(self, scope: Scope, step: str, attempt: int) -> AsyncIterator[None]:
        # In line first: on resume, a step that had not started must not take the slot of one that had.
        recorded = await scope.wait_in_line("step_started", scope.key)
        await self._take_slot(recorded=recorded is not None)
        try:
            if recorded is None:
                scope.run.check()
            scope.mark("step_started", scope.key, graph=self.name, step=step, attempt=attempt)
            yield
        finally:
            self._free_slot()

    async def _take_slot(self, *, recorded: bool) -> None:
        """A paused step gave up its slot, and on resume it keeps it. So what is on record must not wait."""
        if recorded and not self._slots.value:
            self._overdraft += 1
        else:
            await self._slots.acquire()

    def _free_slot(self) -> None:
        if self._overdraft:
            self._overdraft -= 1
        else:
            self._slots.release()

    async def _finish(self, scope: Scope, step: str, status: Status, text: str, attempt: int = 0) -> None:
        await scope.wait_in_line("step_finished", scope.key)
        facts = {"graph": self.name, "step": step, "attempt": attempt or self._attempts[step]}
        scope.mark("step_finished", scope.key, **facts, status=status, text=text)

    async def _step(self, node: Node, scope: Scope) -> None:
        with scope:
            try:
                outcome = await self._outcome(node, scope)
                again = self._goes_back(node, outcome)
            except Exception as caught:
                error = self._errors[node.id] = leaf_error(caught)  # type: ignore[assignment]
                # Not finished, so that a resumed run tries the step again.
                scope.note("error", text=describe(error), graph=self.name, step=node.id)
                return
            await self._finish(scope, node.id, *_shown(outcome))
        if again:
            self._go_back(
                node, outcome.text if isinstance(outcome, Failed) else json_text(self.values[node.id])
            )
            return
        freed = self.shape.dependents[node.id]
        self.status[node.id] = "failed" if isinstance(outcome, Failed) else "done" if outcome else "skipped"
        if isinstance(outcome, Failed):
            freed = [other for other in freed if outcome.value and self._tests(other, node.id)]
            if freed:
                self.values[node.id] = outcome.value
            else:
                self.failures[node.id] = outcome
        for other in freed:
            self._waiting[other] -= 1
            if not self._waiting[other]:
                self._start(other)

    def _tests(self, step: str, other: str) -> bool:
        when = self.nodes[step].when
        return when is not None and any(path[0] == other for path in when.references)

    async def _outcome(self, node: Node, scope: Scope) -> Outcome | None:
        """None for a step that is skipped: by its `when`, or because every result that it works on was."""
        if node.when:
            runs = node.when.holds(self.values)
        else:
            runs = not node.uses or any(self.status[other] != "skipped" for other in node.uses)
        if not runs:
            self.values.pop(node.id, None)
            return None
        async with self._slot(scope, node.id, self._attempts[node.id]):
            outcome = await self._perform(node)
        if isinstance(outcome, Done):
            self.values[node.id] = outcome.value
        return outcome

    def _goes_back(self, node: Node, outcome: Outcome | None) -> bool:
        loop = node.loop
        if loop is None or outcome is None or (isinstance(outcome, Failed) and not outcome.sends_back):
            return False
        self._passes[node.id] += 1
        if isinstance(outcome, Done) and loop.until and loop.until.holds(self.values):
            return False
        if self._passes[node.id] < loop.max:
            return True
        if loop.until and isinstance(outcome, Done):
            self.ran_out.append(node.id)
        return False

    def _go_back(self, last: Node, why: str) -> None:
        assert last.loop
        body = self.shape.bodies[last.id]
        for step in body:
            self.sent_back[step] = last.id, why
            if step != last.id:
                del self.status[step]
                self._passes.pop(step, None)  # a loop inside this one starts afresh
                for other in self.shape.dependents[step]:
                    self._waiting[other] += 1
        self.ran_out = [step for step in self.ran_out if step not in body]
        self._start(last.loop.back_to)


def _shown(outcome: Outcome | None) -> tuple[Status, str]:
    match outcome:
        case Done(value):
            text = json_text(value)
            return "done", text if len(text) <= _SHOWN else brief(text, _SHOWN)
        case Failed(text):
            return "failed", text
    return "skipped", ""
